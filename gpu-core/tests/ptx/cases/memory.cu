// Shared memory's addresses, copies, and orders.

__device__ unsigned by_instructions(const void* pointer) {
    unsigned address;
    asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }" : "=r"(address) : "l"(pointer));
    return address;
}

// launch: 3 2 64
// expect: 2 1 4 3 1 1 1 1
__global__ void shared_addresses_have_32_bits(int* out) {
    __shared__ __align__(128) int fixed[4];
    extern __shared__ int sized[];
    const unsigned t = threadIdx.x, first = by_instructions(fixed), second = __cvta_generic_to_shared(sized + 4);
    fixed[t] = 1 + t;
    asm volatile("st.shared.u32 [%0 + -16], %1;" ::"r"(second + 4 * t), "r"(3 + t) : "memory");
    __syncthreads();
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(out[t]) : "r"((first + 4 * t) ^ 4) : "memory");
    out[2 + t] = sized[1 - t];
    out[4 + t] = __cvta_shared_to_generic(first) == fixed && __cvta_shared_to_generic(second) == sized + 4;
    out[6 + t] = first % 128 == 0 && first == __cvta_generic_to_shared(fixed);
}

__device__ int variable;
__device__ __noinline__ int space_of(const void* pointer) {
    int by_instruction;
    asm("{ .reg .pred p; isspacep.shared p, %1; selp.s32 %0, 8, 0, p; }" : "=r"(by_instruction) : "l"(pointer));
    return __isGlobal(pointer) + 2 * __isLocal(pointer) + 4 * __isShared(pointer) + by_instruction;
}

// launch: 1 64 16
// expect: 1 1 2 12 12 1
__global__ void pointers_tell_their_space(int* out) {
    __shared__ int fixed[1000];
    extern __shared__ int sized[];
    int own[4] = {};
    __syncthreads();
    const void* pointers[] = {out, &variable, own + 3, fixed + 999, sized};
    for (int i = 0; i < 5; ++i) atomicOr(out + i, space_of(pointers[i]));
    out[5] = __cvta_global_to_generic(__cvta_generic_to_global(out)) == out;
}

__device__ __align__(16) int table[4] = {1, 2, 3, 4};

// launch: 1 1
// expect: 1 2 3 4 1 0 0 0 9 9 0 0 3 4 9 2
__global__ void asynchronous_copies(int* out) {
    __shared__ __align__(16) int tile[16];
    for (int& value : tile) value = 9;
    const unsigned to = __cvta_generic_to_shared(tile);
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], %2;" ::"r"(to), "l"(table), "n"(16) : "memory");
    asm volatile("cp.async.cg.shared.global [%0 + 16], [%1], 16, %2;" ::"r"(to), "l"(table), "r"(4 + out[0]));
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global [%0 + 32], [%1], 8;"
                 "setp.eq.b32 p, %2, 0; cp.async.ca.shared::cta.global [%0 + 40], [%1], 8, p; }" ::"r"(to), "l"(table), "r"(out[0]));
    asm volatile("{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0; prefetch.global.L2 [%1];"
                 "cp.async.ca.shared.global.L2::cache_hint [%0 + 48], [%1 + 8], 8, policy; }" ::"r"(to), "l"(table));
    asm volatile("cp.async.commit_group;");
    asm volatile("cp.async.ca.shared.global [%0 + 4 * 15], [%1 + 4], 4;" ::"r"(to), "l"(table));
    asm volatile("cp.async.wait_group %0; cp.async.wait_all;" ::"n"(1) : "memory");
    for (int i = 0; i < 16; ++i) out[i] = tile[i];
}

// launch: 1 1
// expect: 4 3 2 1 3 4
__global__ void vectors(int* out) {
    int4 v;
    asm("ld.global.nc.L1::no_allocate.v4.s32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(table));
    asm volatile("st.global.cs.v4.b32 [%0], {%4, %3, %2, %1};" ::"l"(out), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
    asm volatile("{ .reg .b32 a, b; ld.cg.v2.u32 {a, b}, [%1 + 8]; st.v2.u32 [%0 + 16], {a, b}; }" ::"l"(out), "l"(table));
}

// Each block waits for the one after it.
// launch: 4 1
// expect: 4 10
__global__ void acquire_and_release(int* out) {
    for (int turn = -1; turn != 3 - blockIdx.x;) asm volatile("ld.global.acquire.gpu.b32 %0, [%1];" : "=r"(turn) : "l"(out) : "memory");
    out[1] += blockIdx.x + 1;
    if (blockIdx.x % 2) asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(out), "r"(4 - blockIdx.x) : "memory");
    else asm volatile("fence.acq_rel.gpu; membar.cta; membar.gl; membar.sys; fence.sc.cta; red.relaxed.gpu.global.add.s32 [%0], 1;" ::"l"(out) : "memory");
}

// launch: 8 64
// expect: 512 511 1140850688
__global__ void atomics_lose_nothing(int* out) {
    asm volatile("red.global.add.u32 [%0], 1; red.max.s32 [%0 + 4], %1; red.add.f32 [%0 + 8], 1.0;" ::"l"(out), "r"(blockIdx.x * 64 + threadIdx.x));
}

// launch: 1 32
// expect: 496
__global__ void volatile_accesses_keep_a_warp_in_step(int* out) {
    __shared__ int sums[64];
    sums[threadIdx.x] = threadIdx.x, sums[32 + threadIdx.x] = 0;
    __syncwarp();
    const unsigned own = __cvta_generic_to_shared(sums + threadIdx.x);
    int sum = threadIdx.x;
    for (int by = 16; by; by /= 2)
        asm volatile("{ .reg .s32 x; ld.volatile.shared.s32 x, [%2]; add.s32 %0, %0, x; st.volatile.shared.s32 [%1], %0; }"
                     : "+r"(sum) : "r"(own), "r"(own + 4 * by));
    if (threadIdx.x == 0) *out = sum;
}
