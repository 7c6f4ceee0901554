#include <iostream>

__device__ int calls;
static __device__ int own() { return STEP; }

__device__ int mirror(int value) {
    extern __shared__ int values[];
    values[threadIdx.x] = value;
    __syncthreads();
    return values[blockDim.x - 1 - threadIdx.x];
}

__device__ int warp_sum(int value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

extern "C" __device__ int step() {
    atomicAdd(&calls, 1);
    return own();
}

// Right only if the warp's lanes keep in step.
__device__ int together() {
    __shared__ volatile int ones[96];
    const int at = threadIdx.x / 32 * 48 + threadIdx.x % 32;
    ones[at] = 1;
    if (threadIdx.x % 32 < 16) ones[at + 32] = 0;
    for (int distance = 16; distance > 0; distance /= 2) ones[at] += ones[at + distance];
    return ones[threadIdx.x / 32 * 48];
}

__global__ void inner(int* out) { *out = calls; }

void report() { std::cout << "host code" << std::endl; }
