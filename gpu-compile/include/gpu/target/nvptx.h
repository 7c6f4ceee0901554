// NVIDIA GPUs through clang, with no CUDA toolkit.

#define __GPU_INDEX_THREAD(axis, number) __nvvm_read_ptx_sreg_tid_##axis()
#define __GPU_INDEX_BLOCK(axis, number) __nvvm_read_ptx_sreg_ctaid_##axis()
#define __GPU_INDEX_BLOCK_SIZE(axis, number) __nvvm_read_ptx_sreg_ntid_##axis()
#define __GPU_INDEX_GRID_SIZE(axis, number) __nvvm_read_ptx_sreg_nctaid_##axis()
#include <gpu/target/clang.h>

#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

// The driver supplies these when it loads the PTX.
extern "C" {
__device__ int vprintf(const char*, const char*);
__device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);
__device__ void* malloc(size_t);
__device__ void free(void*);
}

__GPU_FN void __gpu_assert_failed(const char* text, const char* file, unsigned line, const char* in) {
    __assertfail(text, file, line, in, 1);
}

#define __GPU_BLOCK_VOTE(name, type, instruction, result)                                     \
    __GPU_FN int name(int predicate) {                                                        \
        int all;                                                                              \
        asm volatile("{ .reg .pred p; .reg ." type " r; setp.ne.s32 p, %1, 0; " instruction   \
                     " r, 0, p; " result " }" : "=r"(all) : "r"(predicate) : "memory");       \
        return all;                                                                           \
    }
__GPU_BLOCK_VOTE(__syncthreads_count, "u32", "bar.red.popc.u32", "mov.u32 %0, r;")
__GPU_BLOCK_VOTE(__syncthreads_and, "pred", "bar.red.and.pred", "selp.s32 %0, 1, 0, r;")
__GPU_BLOCK_VOTE(__syncthreads_or, "pred", "bar.red.or.pred", "selp.s32 %0, 1, 0, r;")

__GPU_FN void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
__GPU_FN void __threadfence_block() { __nvvm_membar_cta(); }
__GPU_FN void __threadfence() { __nvvm_membar_gl(); }
__GPU_FN void __threadfence_system() { __nvvm_membar_sys(); }
__GPU_FN void __trap() { __builtin_trap(); }
__GPU_FN long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }

__GPU_FN unsigned __activemask() {
    unsigned mask;
    asm volatile("activemask.b32 %0;" : "=r"(mask));
    return mask;
}

__GPU_FN unsigned __gpu_lane() { return __nvvm_read_ptx_sreg_laneid(); }
__GPU_FN unsigned __gpu_ballot(unsigned mask, int predicate) {
    return __nvvm_vote_ballot_sync(mask, predicate != 0);
}
__GPU_FN unsigned __gpu_shuffle(unsigned mask, unsigned value, int source_lane) {
    return __nvvm_shfl_sync_idx_i32(mask, value, source_lane, 31);
}
