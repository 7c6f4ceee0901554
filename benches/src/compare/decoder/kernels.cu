// The operations of a decoder, other than its products: one kernel each, all with one signature.
#include <cuda_bf16.h>

#define KERNEL(name) extern "C" __global__ void name(T* out, const T* __restrict__ a, const T* __restrict__ b, unsigned n, unsigned p)
#define EACH unsigned i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return

// The sum, or the maximum, over the block.
template <bool Max>
__device__ __forceinline__ float over_block(float x) {
    __shared__ float warps[32];
    for (int round = 0; round < 2; round++) {
        for (int step = 16; step; step /= 2) {
            float other = __shfl_xor_sync(~0u, x, step);
            x = Max ? fmaxf(x, other) : x + other;
        }
        if (round) break;
        if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = x;
        __syncthreads();
        x = threadIdx.x % 32 < blockDim.x / 32 ? warps[threadIdx.x % 32] : Max ? -3e38f : 0.0f;
    }
    return x;
}

// Weights between -0.05 and 0.05, from the seed `p`.
KERNEL(random) {
    EACH;
    unsigned x = (i + p * 0x632be5abu) * 0x9e3779b1u;
    x = (x ^ x >> 15) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    out[i] = T((x >> 8) * (0.1f / (1 << 24)) - 0.05f);
}

KERNEL(embed) { EACH; out[i] = a[*(const unsigned*)b * (size_t)n + i]; }
KERNEL(add) { EACH; out[i] = T(float(a[i]) + float(b[i])); }
KERNEL(multiply) { EACH; out[i] = T(float(a[i]) * float(b[i])); }
KERNEL(scale) { EACH; out[i] = T(float(a[i]) * 0.125f); }
KERNEL(silu) { EACH; out[i] = T(float(a[i]) / (1.0f + expf(-float(a[i])))); }
// Puts each head at position `p` of its part of a cache.
KERNEL(append) { EACH; out[(i / 64 * CONTEXT + p) * 64 + i % 64] = a[i]; }

// Turns each head by the angles of position `p`.
KERNEL(rope) {
    EACH;
    float angle = p * exp2f(i % 32 * -0.519f), other = i % 64 < 32 ? -float(a[i + 32]) : float(a[i - 32]);
    out[i] = T(float(a[i]) * __cosf(angle) + other * __sinf(angle));
}

KERNEL(rms_norm) {
    float sum = 0;
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) sum += float(a[i]) * float(a[i]);
    float factor = rsqrtf(over_block<false>(sum) / n + 1e-5f);
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) out[i] = T(float(a[i]) * factor * (1.0f + float(b[i])));
}

// A block for each row.
KERNEL(softmax) {
    float most = -3e38f, sum = 0;
    out += blockIdx.x * n, a += blockIdx.x * n;
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) most = fmaxf(most, float(a[i]));
    most = over_block<true>(most);
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) sum += expf(float(a[i]) - most);
    sum = over_block<false>(sum);
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) out[i] = T(expf(float(a[i]) - most) / sum);
}

// Writes the index of a largest element, as an integer.
KERNEL(pick) {
    float best = -3e38f, index = 0;
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x)
        if (float(a[i]) > best) best = float(a[i]), index = i;
    float most = over_block<true>(best);
    __syncthreads();
    index = over_block<true>(best == most ? index : 0);
    if (threadIdx.x == 0) *(unsigned*)out = index;
}
