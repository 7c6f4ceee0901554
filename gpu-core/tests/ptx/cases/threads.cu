// Special registers and barriers.

#define READ(name) [] { unsigned value; asm volatile("mov.u32 %0, %%" #name ";" : "=r"(value)); return value; }()

// launch: 3 96
// expect: 69 96 2 3 0 1 0 1 5 32 31 63 -64 -32 1 1 32
__global__ void special_registers(int* out) {
    if (blockIdx.x != 2 || threadIdx.x != 69) return;
    unsigned long long before, after, size;
    asm volatile("mov.u64 %0, %%clock64; nanosleep.u32 1000;" : "=l"(before));
    asm volatile("mov.u64 %0, %%clock64; mov.u64 %1, WARP_SZ;" : "=l"(after), "=l"(size));
    const unsigned values[] = {
        READ(tid.x), READ(ntid.x), READ(ctaid.x), READ(nctaid.x), READ(tid.y), READ(ntid.z), READ(ctaid.z), READ(nctaid.y),
        READ(laneid), READ(lanemask_eq), READ(lanemask_lt), READ(lanemask_le), READ(lanemask_gt), READ(lanemask_ge),
        READ(smid) < READ(nsmid) && READ(warpid) < READ(nwarpid),
        after >= before && (READ(clock) | READ(clock_hi)) && (READ(globaltimer_lo) | READ(globaltimer_hi)), unsigned(size)};
    for (unsigned value : values) *out++ = value;
}

// launch: 1 8
// expect: 85 170 85 170 85 170 85 170
__global__ void active_lanes(int* out) {
    unsigned mask;
    if (threadIdx.x % 2) asm volatile("activemask.b32 %0; bar.warp.sync 0xaa;" : "=r"(mask));
    else asm volatile("activemask.b32 %0;" : "=r"(mask));
    out[threadIdx.x] = mask;
}

// launch: 2 96
// expect: 95 24 0 1
__global__ void whole_block_barriers(int* out) {
    __shared__ int last;
    if (threadIdx.x == 95) last = 95;
    asm volatile("bar.sync 0; barrier.sync.aligned 3;" ::: "memory");
    out[0] = last;
    asm volatile("{ .reg .pred p, q; setp.lt.u32 p, %3, 72; bar.red.popc.u32 %0, 0, !p;"
                 "bar.red.and.pred q, 0, p; selp.s32 %1, 1, 0, q; barrier.red.or.pred q, 0, p; selp.s32 %2, 1, 0, q; }"
                 : "=r"(out[1]), "=r"(out[2]), "=r"(out[3]) : "r"(threadIdx.x));
}

// The last warp hands values to the first, and the one between them takes no part.
// launch: 3 96
// expect: 32*165
__global__ void barriers_with_counts(int* out) {
    __shared__ int box[32];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int round = 1; round <= 10; ++round) {
        if (warp == 2) {
            box[31 - lane] = round;
            asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
        } else if (warp == 0) {
            asm volatile("bar.sync %0, %1;" ::"r"(1), "n"(64) : "memory");
            atomicAdd(out + lane, box[lane]);
            asm volatile("barrier.arrive 2, 64;" ::: "memory");
        }
    }
}

// Two warps swap a number in each phase. A third leaves in the first.
// launch: 2 96
// expect: 32*1012 32*12
__global__ void barriers_in_memory(int* out) {
    __shared__ unsigned long long barrier;
    __shared__ int boxes[2][64];
    const unsigned at = __cvta_generic_to_shared(&barrier), t = threadIdx.x;
    if (t == 0) asm volatile("mbarrier.init.shared.b64 [%0], 96;" ::"r"(at) : "memory");
    __syncthreads();
    if (t >= 64) {
        asm volatile("mbarrier.arrive_drop.shared.b64 _, [%0];" ::"r"(at) : "memory");
        return;
    }
    for (int phase = 0; phase < 4; ++phase) {
        boxes[phase % 2][t] = phase + t / 32 * 125;
        if (phase < 2) {
            asm volatile("{ .reg .b64 token; .reg .pred p; mbarrier.arrive.b64 token, [%0];"
                         "wait: mbarrier.test_wait.b64 p, [%0], token; @!p bra wait; }" ::"l"(&barrier) : "memory");
        } else {
            __threadfence_block();
            asm volatile("{ .reg .pred p; cp.async.mbarrier.arrive.shared.b64 [%0]; cp.async.mbarrier.arrive.noinc.shared.b64 [%0];"
                         "wait: mbarrier.test_wait.parity.shared.b64 p, [%0], %1; @!p bra wait; }" ::"r"(at), "r"(phase % 2) : "memory");
        }
        atomicAdd(out + t, boxes[phase % 2][t ^ 32]);
    }
}
