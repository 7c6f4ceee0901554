extern __device__ int calls;
__device__ int mirror(int value);
__device__ int warp_sum(int value);
extern "C" __device__ int step();
__device__ int together();

static __device__ int own() { return 7; }

extern "C" __global__ void outer(int* out) {
    const int at = blockIdx.x * blockDim.x + threadIdx.x;
    out[at] = mirror(at) + warp_sum(threadIdx.x) + step() + own() + 100000 * together();
}

template <class T> __global__ void typed(T* out) { *out = calls; }
