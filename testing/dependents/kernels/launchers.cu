#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <thrust/device_ptr.h>
#include <thrust/execution_policy.h>
#include <thrust/scan.h>
#include <vector>

static __global__ void mark(int* out) { *out = 1; }

extern "C" void mark_one(int* out, cudaStream_t stream) { mark<<<1, 1, 0, stream>>>(out); }

extern "C" void mark_with_too_many_threads(int* out, cudaStream_t stream) { mark<<<1, 4096, 0, stream>>>(out); }

extern "C" const char* last_error() { return cudaGetErrorString(cudaGetLastError()); }

enum Sign { plus = 1, minus = -1 };
struct Input { const float* values; int count; };

static __device__ float square(float x) { return x * x; }

namespace ops {
template <class T, Sign sign, float (*step)(float)> __global__ void map(T* out, Input in, __half offset) {
    extern __shared__ float mirror[];
    mirror[in.count - 1 - threadIdx.x] = step(in.values[threadIdx.x]);
    __syncthreads();
    out[threadIdx.x] = T(int(sign) * mirror[threadIdx.x] + __half2float(offset));
}
}

template <class T> static void map_through_a_copy(T* out, const float* values, int count, cudaStream_t stream) {
    float* copy;
    cudaMallocAsync(&copy, count * sizeof(float), stream);
    cudaMemcpyAsync(copy, values, count * sizeof(float), cudaMemcpyDeviceToDevice, stream);
    cudaMemsetAsync(copy, 0, sizeof(float), stream);
    cudaFuncSetAttribute(ops::map<T, minus, square>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024);
    ops::map<T, minus, square><<<1, count, count * sizeof(float), stream>>>(out, {copy, count}, __float2half(0.5f));
    cudaFreeAsync(copy, stream);
}

extern "C" void map_to_double(double* out, const float* values, int count, cudaStream_t stream) {
    map_through_a_copy(out, values, count, stream);
}

__constant__ int weights[3];

__global__ void weigh(int* x) { x[threadIdx.x] *= weights[threadIdx.x]; }

extern "C" void weigh_and_scan(int* x) {
    const std::vector<int> own = {1, 10, 100};
    cudaMemcpyToSymbol(weights, own.data(), sizeof weights);
    weigh<<<1, 3>>>(x);
    thrust::device_ptr<int> first(x);
    thrust::inclusive_scan(thrust::device, first, first + 3, first);
}

extern "C" void narrow_and_widen(float x, float* out) {
    out[0] = __half2float(__float2half(x));
    out[1] = __bfloat162float(__float2bfloat16(x));
}
