#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

// No spelling here shows what is const, or what is a float.
#define SAXPY(name, T) extern "C" __global__ void name(T a, Source x, T* __restrict__ y, unsigned n)
typedef const float* Source;
SAXPY(saxpy, float) {
    if (threadIdx.x < n) y[threadIdx.x] += a * x[threadIdx.x];
}

enum class Mode : short { plain, twice };
struct Tag {};
struct Base : Tag { char letter; };
struct alignas(32) Settings : Base {
    double weights[2][3];
    bool is_on;
    Mode mode;
    struct { float x; } inner;
    Settings* next;
    static constexpr int count = 6;
    float4 type;
};

namespace ns {
template <class T, int N> __global__ void weigh(T* out, Settings in, bool self, size_t stream) {
    *out = (in.letter + in.weights[1][2] + in.inner.x + in.type.w + stream + N) * (in.is_on && self && in.mode == Mode::twice);
}
template __global__ void weigh<double, -2>(double*, Settings, bool, size_t);
}

__global__ void widen(float* out, const __half* x) { *out = __half2float(*x); }
__global__ void widen(float* out, const __nv_bfloat16* x) { *out = __bfloat162float(*x); }
static __global__ void load(void* to, const void* from, int64_t, uint8_t bytes) { memcpy(to, from, bytes); }

void keep() { load<<<1, 1>>>(0, 0, 0, 0); }
