#include <cuda_fp16.h>

extern "C" __global__ void plain(const float* __restrict__ x, __half* y, float4* wide, unsigned long long count) {}

using Real = float;
typedef size_t Count;
#define KERNEL(name, T) extern "C" __global__ void name(const T x[], half* const y, float4* wide, Count count = 0) {}
KERNEL(from_macro, Real)

namespace outer {
extern "C" {
__global__ void __launch_bounds__(32) inside(volatile Real* x, const __half* y, void* wide, long long count) {}
}
}

__global__ void mangled(float* x, __half* y, __half2* wide, Count count) {}

// Neither may cost the others their checks.
#if 0
extern "C" __global__ void absent(int x) {}
#endif
__device__ void overloaded(float) {}
extern "C" __global__ void overloaded(int x) {}
