// The instructions of NVIDIA's tensor cores that sm_80 and later have, for f16 and bf16.
//
// For other targets each is spelled out. That is slow, and is there so that the kernels built on
// them can be tested with no GPU.
#pragma once

#include "product.cuh"

#ifdef ELEMENT_BF16
#define PTX_TYPES ".f32.bf16.bf16"
#else
#define PTX_TYPES ".f32.f16.f16"
#endif

#if defined(GPU_TARGET_NVIDIA) && __CUDA_ARCH__ >= 800

__device__ __forceinline__ u32 shared_address(const void* pointer) {
    return (u32)__cvta_generic_to_shared(pointer);
}

// Starts to copy `bytes` to shared memory, and to clear the rest of 16.
__device__ __forceinline__ void start_copy(void* to, const void* from, u32 bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes)
                 : "memory");
}

__device__ __forceinline__ void close_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all but the last PENDING closed groups of this thread's copies.
template <int PENDING>
__device__ __forceinline__ void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Loads four 8 x 8 matrices, of which each lane names one row.
template <bool TRANSPOSE>
__device__ __forceinline__ void load_matrices(u32 (&to)[4], const void* row) {
#define LOAD_MATRICES(how)                                                                       \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"       \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                            \
                 : "r"(shared_address(row))                                                      \
                 : "memory")
    if constexpr (TRANSPOSE) {
        LOAD_MATRICES(".trans");
    } else {
        LOAD_MATRICES("");
    }
}

// Adds a 16 x 16 matrix times a 16 x 8 one to four sums in each lane of a warp.
__device__ __forceinline__ void multiply_matrices(float* sums, const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col" PTX_TYPES
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#else

__device__ inline void start_copy(void* to, const void* from, u32 bytes) {
    memset(to, 0, 16);
    memcpy(to, from, bytes);
}

__device__ inline void close_copies() {}

template <int PENDING>
__device__ inline void await_copies() {}

template <bool TRANSPOSE>
__device__ __attribute__((noinline)) void load_matrices(u32 (&to)[4], const void* row) {
    __shared__ const u16* rows[256];
    rows[threadIdx.x] = (const u16*)row;
    __syncwarp();
    const u32 group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    for (int i = 0; i < 4; ++i) {
        const u16* const* matrix = rows + threadIdx.x / 32 * 32 + 8 * i;
        const auto at = [&](u32 j) -> u32 { return TRANSPOSE ? matrix[j][group] : matrix[group][j]; };
        to[i] = at(pair) | at(pair + 1) << 16;
    }
    __syncwarp();
}

__device__ __attribute__((noinline)) void multiply_matrices(float* sums, const u32 (&a)[4], u32 b0,
                                                            u32 b1) {
    // For each warp: 16 lines of A, then 8 of B.
    __shared__ u32 pairs[16][24][8];
    auto& lines = pairs[threadIdx.x / 32];
    const u32 group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    for (int i = 0; i < 4; ++i) lines[group + i % 2 * 8][member + i / 2 * 4] = a[i];
    lines[16 + group][member] = b0;
    lines[16 + group][member + 4] = b1;
    __syncwarp();
    for (int i = 0; i < 4; ++i) {
        const u16* left = (const u16*)lines[group + i / 2 * 8];
        const u16* right = (const u16*)lines[16 + 2 * member + i % 2];
        for (int d = 0; d < 16; ++d) sums[i] += Element::widen(left[d]) * Element::widen(right[d]);
    }
    __syncwarp();
}

#endif
