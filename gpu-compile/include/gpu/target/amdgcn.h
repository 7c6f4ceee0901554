// AMD GPUs through hiprtc or clang, with no HIP headers.
//
// A 64-lane wavefront is presented as two warps of 32, each with its own 32-bit masks.

#if defined(__GFX7__) || defined(__GFX8__) || defined(__GFX9__)
#define __GPU_WAVEFRONT 64
#else
#define __GPU_WAVEFRONT 32
#endif

// From code object version 5, the hidden arguments start with three 32-bit block counts and three
// 16-bit block sizes.
#define __GPU_HIDDEN(type) ((const __attribute__((address_space(4))) type*)__builtin_amdgcn_implicitarg_ptr())
#define __GPU_INDEX_BLOCK(axis, number) __builtin_amdgcn_workgroup_id_##axis()
#define __GPU_INDEX_GRID_SIZE(axis, number) __GPU_HIDDEN(unsigned)[number]

#if __GPU_WAVEFRONT == 32
#define __GPU_INDEX_THREAD(axis, number) __builtin_amdgcn_workitem_id_##axis()
#define __GPU_INDEX_BLOCK_SIZE(axis, number) __GPU_HIDDEN(unsigned short)[6 + number]
#else
// src/ir/spread.rs copies a kernel whose warps wait for each other, and makes this true in the copy.
// Its blocks are twice as wide, and only the lower half of each wavefront stays.
#define __GPU_SPREADING extern "C" __GPU_ONCE_INLINE __attribute__((device, always_inline))
__GPU_SPREADING bool __gpu_is_spread() { return false; }
__GPU_SPREADING unsigned __gpu_block_size(int axis) {
    return __GPU_HIDDEN(unsigned short)[6 + axis] >> (axis == 0 && __gpu_is_spread());
}
__GPU_SPREADING unsigned __gpu_spread_rank() {
    const unsigned row = __builtin_amdgcn_workitem_id_y() + __gpu_block_size(1) * __builtin_amdgcn_workitem_id_z();
    const unsigned rank = __builtin_amdgcn_workitem_id_x() + 2 * __gpu_block_size(0) * row;
    return rank & 32 ? ~0u : rank / 64 * 32 + rank % 32;
}
__GPU_SPREADING bool __gpu_is_spare() {
    return __gpu_spread_rank() >= __gpu_block_size(0) * __gpu_block_size(1) * __gpu_block_size(2);
}
__GPU_SPREADING unsigned __gpu_spread_index(int axis) {
    const unsigned rank = __gpu_spread_rank(), row = rank / __gpu_block_size(0);
    return axis == 0 ? rank % __gpu_block_size(0) : axis == 1 ? row % __gpu_block_size(1) : row / __gpu_block_size(1);
}
#define __GPU_INDEX_THREAD(axis, number) __gpu_is_spread() ? __gpu_spread_index(number) : __builtin_amdgcn_workitem_id_##axis()
#define __GPU_INDEX_BLOCK_SIZE(axis, number) __gpu_block_size(number)
#endif
#include <gpu/target/clang.h>

// The second bound counts blocks a multiprocessor, which has no equivalent here.
constexpr unsigned __gpu_first_bound(unsigned threads, unsigned = 0, unsigned = 0) { return threads; }
#define __launch_bounds__(...) \
    __attribute__((amdgpu_flat_work_group_size(1, __gpu_first_bound(__VA_ARGS__))))

// Source that sizes its warps by these must agree with `warpSize`.
#pragma clang diagnostic ignored "-Wdeprecated-pragma"
#undef __AMDGCN_WAVEFRONT_SIZE
#undef __AMDGCN_WAVEFRONT_SIZE__
#define __AMDGCN_WAVEFRONT_SIZE 32
#define __AMDGCN_WAVEFRONT_SIZE__ 32
#ifndef __HIP_PLATFORM_AMD__
#define __HIP_PLATFORM_AMD__ 1
#endif

#ifdef __GPU_ROCM_LIBRARIES
extern "C" __device__ unsigned long long __ockl_dm_alloc(unsigned long long);
extern "C" __device__ void __ockl_dm_dealloc(unsigned long long);
__GPU_FN void* malloc(size_t bytes) { return (void*)__ockl_dm_alloc(bytes); }
__GPU_FN void free(void* pointer) { __ockl_dm_dealloc((unsigned long long)pointer); }
#else
// With no ROCm, each module that allocates has a heap of CUDA's default size. Pieces come in powers
// of two, each after 16 bytes that hold its size and, once it is free, the next of that size.
struct __gpu_heap {
    // The offset of the first free piece of each size. The high half counts changes, so that a
    // thread cannot take a list that has changed for the one it read.
    unsigned long long lists[24], used;
    alignas(16) char bytes[8 << 20];
};
template <int = 0> __GPU_INLINE __gpu_heap& __gpu_the_heap() {
    static __device__ __gpu_heap heap;
    return heap;
}
__GPU_LONG_FN void* malloc(size_t bytes) {
    __gpu_heap& heap = __gpu_the_heap();
    if (bytes > sizeof heap.bytes) return nullptr;
    const unsigned size = 64 - __builtin_clzll((bytes < 16 ? 16 : bytes) - 1);
    for (auto list = __atomic_load_n(&heap.lists[size], __ATOMIC_ACQUIRE); unsigned(list);) {
        unsigned* piece = (unsigned*)(heap.bytes + unsigned(list));
        const auto rest = (list | ~0u) + 1 + __atomic_load_n(piece - 2, __ATOMIC_RELAXED);
        if (__atomic_compare_exchange_n(&heap.lists[size], &list, rest, true, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
            return piece;
    }
    auto used = __atomic_load_n(&heap.used, __ATOMIC_RELAXED);
    do {
        if (used + 16 + (1 << size) > sizeof heap.bytes) return nullptr;
    } while (!__atomic_compare_exchange_n(&heap.used, &used, used + 16 + (1 << size), true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    unsigned* piece = (unsigned*)(heap.bytes + used + 16);
    piece[-1] = size;
    return piece;
}
__GPU_LONG_FN void free(void* pointer) {
    if (!pointer) return;
    __gpu_heap& heap = __gpu_the_heap();
    unsigned* piece = (unsigned*)pointer;
    auto* first = &heap.lists[piece[-1]];
    auto list = __atomic_load_n(first, __ATOMIC_RELAXED);
    do {
        __atomic_store_n(piece - 2, unsigned(list), __ATOMIC_RELAXED);
    } while (!__atomic_compare_exchange_n(first, &list, (list | ~0u) + 1 + ((char*)piece - heap.bytes), true,
                                          __ATOMIC_RELEASE, __ATOMIC_RELAXED));
}
#endif

#if !defined(__GPU_ROCM_LIBRARIES) && defined(__GPU_USES_PRINTF)
// Clang's buffered printf gets its space here. The tenth hidden word points to the runtime's
// buffer, which starts with the bytes used and the bytes there are.
extern "C" __device__ __GPU_ONCE __attribute__((used)) __attribute__((address_space(1))) char*
__printf_alloc(unsigned bytes) {
    unsigned* header = (unsigned*)__GPU_HIDDEN(size_t)[9];
    unsigned used = __atomic_load_n(header, __ATOMIC_RELAXED);
    do {
        if (8ull + used + bytes > header[1]) return nullptr;
    } while (!__atomic_compare_exchange_n(header, &used, used + bytes, true, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    return (__attribute__((address_space(1))) char*)((size_t)header + 8 + used);
}
#endif

__GPU_FN void __trap() { __builtin_trap(); }
__GPU_FN long long clock64() { return __builtin_readcyclecounter(); }

__GPU_FN void __gpu_assert_failed(const char* text, const char* file, unsigned line, const char* in) {
#ifdef __GPU_ROCM_LIBRARIES
    printf("%s:%u: %s: Assertion `%s` failed.\n", file, line, in, text);
#endif
    __builtin_trap();
}

__GPU_FN void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
__GPU_FN void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
__GPU_FN void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

__GPU_FN void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__GPU_FN void __syncwarp(unsigned = ~0u) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

__GPU_FN unsigned __gpu_wavefront_lane() {
    unsigned low = __builtin_amdgcn_mbcnt_lo(~0u, 0);
    return __GPU_WAVEFRONT == 64 ? __builtin_amdgcn_mbcnt_hi(~0u, low) : low;
}
__GPU_FN unsigned __gpu_wavefront_shuffle(unsigned value, int source_lane) {
    return __builtin_amdgcn_ds_bpermute(source_lane * 4, value);
}

__GPU_FN unsigned __gpu_lane() { return __gpu_wavefront_lane() & 31; }
__GPU_FN unsigned __gpu_shuffle(unsigned, unsigned value, int source_lane) {
    return __gpu_wavefront_shuffle(value, (__gpu_wavefront_lane() & 32) | (source_lane & 31));
}
__GPU_FN unsigned __gpu_ballot(unsigned mask, int predicate) {
#if __GPU_WAVEFRONT == 64
    return mask & unsigned(__builtin_amdgcn_ballot_w64(predicate != 0) >> (__gpu_wavefront_lane() & 32));
#else
    return mask & __builtin_amdgcn_ballot_w32(predicate != 0);
#endif
}
__GPU_FN unsigned __activemask() { return __gpu_ballot(~0u, 1); }

__device__ inline int __syncthreads_count(int predicate) {
    static __shared__ int count;
    // Every thread clears it, because any one of them may have returned already.
    __atomic_store_n(&count, 0, __ATOMIC_RELAXED);
    __syncthreads();
    if (predicate) __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
    __syncthreads();
    int total = count;
    __syncthreads();
    return total;
}
__GPU_FN int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
__GPU_FN int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
