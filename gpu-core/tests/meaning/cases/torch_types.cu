#include <ATen/cuda/Atomic.cuh>
#include <torch/extension.h>

template <class scalar_t> __device__ int sums() {
    scalar_t x = 3.5f, big = 4096;
    static_assert(std::is_same_v<decltype(x + x), scalar_t> && std::is_same_v<decltype(x * 2), scalar_t>);
    static_assert(std::is_same_v<decltype(x + 1.f), float> && std::is_same_v<at::acc_type<scalar_t, true>, float>);
    x += x;
    return int(x) + int((big + scalar_t(1)) - big) + (x > 6) + (std::numeric_limits<scalar_t>::lowest() < -60000.f);
}

// launch: 1 1
// expect: 9 9 17152 3
__global__ void arithmetic(int* out) {
    at::Half h = 3.5f;
    out[0] = sums<at::Half>(), out[1] = sums<c10::BFloat16>(), out[2] = h.x, out[3] = __half2int_rz(__half(h));
}

// launch: 1 8
// expect: 1207977984 2048
__global__ void atomics(int* out) {
    gpuAtomicAdd((at::Half*)out, 1), atomicAdd((at::Half*)out + 1, at::Half(1));
    gpuAtomicAdd((uint8_t*)out + 5, 33);
}

// launch: 1 1
// expect: 0 0 0 0 0 23
__global__ void accessors(int* out) {
    int layout[6] = {0, 0, 2, 3, 3, 1};
    memcpy(layout, &out, 8);
    torch::PackedTensorAccessor32<int, 2, torch::RestrictPtrTraits> matrix;
    static_assert(sizeof matrix == sizeof layout);
    memcpy(&matrix, layout, sizeof layout);
    matrix[1][2] = matrix.size(0) * 10 + matrix.size(1);
}

torch::Tensor forward(torch::Tensor x) { return x; }
