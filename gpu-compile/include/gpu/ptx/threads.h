// PTX's special registers, and its instructions for warps and barriers.

namespace __gpu::ptx {

__GPU_FN unsigned read_laneid() { return __gpu_lane(); }
__GPU_FN unsigned read_warpid() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 32; }
__GPU_FN unsigned read_nwarpid() { return 32; }
// All blocks seem to share one multiprocessor.
__GPU_FN unsigned read_smid() { return 0; }
__GPU_FN unsigned read_nsmid() { return 1; }
template <int = 0> __GPU_PTX unsigned read_lanemask_eq() { return 1u << __gpu_lane(); }
__GPU_FN unsigned read_lanemask_lt() { return read_lanemask_eq() - 1; }
__GPU_FN unsigned read_lanemask_le() { return 2 * read_lanemask_eq() - 1; }
__GPU_FN unsigned read_lanemask_gt() { return ~read_lanemask_le(); }
__GPU_FN unsigned read_lanemask_ge() { return ~read_lanemask_lt(); }
__GPU_FN word read_clock64() { return clock64(); }
__GPU_FN unsigned read_clock() { return clock64(); }
__GPU_FN unsigned read_clock_hi() { return read_clock64() >> 32; }
// In nanoseconds. AMD's steady counter runs at 100 MHz.
__GPU_FN word read_globaltimer() {
#if defined(__GPU_CPU)
    return clock64();
#elif defined(__GFX8__) || defined(__GFX9__) || defined(__GFX10__)
    return 10 * __builtin_amdgcn_s_memrealtime();
#else
    constexpr unsigned get_realtime = 0x83;
    return 10 * __builtin_amdgcn_s_sendmsg_rtnl(get_realtime);
#endif
}
__GPU_FN unsigned read_globaltimer_lo() { return read_globaltimer(); }
__GPU_FN unsigned read_globaltimer_hi() { return read_globaltimer() >> 32; }

template <class M> __GPU_PTX void op_trap() { __trap(); }
template <type T, class M> __GPU_PTX void op_nanosleep(unsigned time) { __nanosleep(time); }

// ---- Warps.

template <type T, class M> __GPU_PTX words<2> op_shfl(unsigned a, unsigned b, unsigned c, unsigned mask) {
    const int lane = __gpu_lane(), by = b % 32, segment = c >> 8 & 31, last = (lane & segment) | (c % 32 & ~segment);
    const int from = __GPU_HAS(up) ? lane - by : __GPU_HAS(down) ? lane + by : __GPU_HAS(bfly) ? lane ^ by
                                                                           : (lane & segment) | (by & ~segment);
    const bool is_inside = __GPU_HAS(up) ? from >= last : from <= last;
    return {{__gpu_shuffle(mask, a, is_inside ? from : lane), is_inside}};
}
template <type T, class M> __GPU_PTX word op_vote(bool a, unsigned mask) {
    if constexpr (__GPU_HAS(ballot)) return __ballot_sync(mask, a);
    else return __GPU_HAS(all) ? __all_sync(mask, a) : __GPU_HAS(any) ? __any_sync(mask, a) : __uni_sync(mask, a);
}
template <type T, class M> __GPU_PTX words<2> op_match(storage<T> a, unsigned mask) {
    if constexpr (__GPU_HAS(any)) return {{__match_any_sync(mask, a)}};
    int all;
    return {{__match_all_sync(mask, a, &all), word(all)}};
}
template <type T, class M> __GPU_PTX word op_redux(unsigned a, unsigned mask) {
    return reduce_lanes(mask, a, [](unsigned x, unsigned y) -> unsigned {
        return __GPU_HAS(add) ? x + y : __GPU_HAS(min) ? op_min<T, M>(x, y) : __GPU_HAS(max) ? op_max<T, M>(x, y)
             : __GPU_HAS(and) ? x & y : __GPU_HAS(or) ? x | y : x ^ y;
    });
}

// ---- Barriers. Which of the sixteen it is does not matter if the whole block comes to it.

template <class M> __GPU_PTX void warp_barrier(unsigned mask) { __syncwarp(mask); }
template <class M> __GPU_PTX void block_barrier(word) { __syncthreads(); }
template <type T, class M> __GPU_PTX word block_vote(word, bool a) {
    return __GPU_HAS(popc) ? __syncthreads_count(a) : __GPU_HAS(and) ? __syncthreads_and(a) : __syncthreads_or(a);
}

// The low half of each counts the threads that have come, and the high half how often all have.
__GPU_FN unsigned* barriers() {
    static __shared__ unsigned all[16];
    return all;
}
// Each kernel starts with this, in a source that has a barrier with a count.
__GPU_FN void clear_barriers() {
    if (threadIdx.x + threadIdx.y + threadIdx.z == 0)
        for (int at = 0; at < 16; ++at) barriers()[at] = 0;
    __syncthreads();
}
template <class M> __GPU_PTX void counted_barrier(unsigned which, unsigned threads) {
    unsigned* const barrier = barriers() + which % 16;
    __threadfence_block();
    const unsigned first = __builtin_ctz(__gpu_ballot(~0u, 1));
    unsigned seen = 0;
    if (__gpu_lane() == first) {
        const auto next = [=](unsigned old) { return old % 0x10000 + 32 < threads ? old + 32 : (old | 0xffff) + 1; };
        while (!__GPU_SCOPED(compare_exchange_n, barrier, &seen, next(seen), true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
    }
    if constexpr (__GPU_HAS(sync)) {
        seen = __gpu_shuffle(~0u, seen, first);
        while ((__GPU_SCOPED(load_n, barrier, __ATOMIC_RELAXED) ^ seen) < 0x10000) __nanosleep(0);
        __threadfence_block();
    }
}

// An `mbarrier` has its phase's parity on top, and 20 bits each for the arrivals that a phase has
// and that this one still lacks. An arrival's token is the barrier as it was.
template <type T, class M> __GPU_PTX void phases_start(char* barrier, unsigned count) { *(word*)barrier = word(count) << 20 | count; }
template <type T, class M> __GPU_PTX word phases_arrive(char* barrier, unsigned count = 1) {
    const auto next = [=](word old) {
        const word left = old - count - (__GPU_HAS(arrive_drop) ? word(count) << 20 : 0);
        return left & 0xfffff ? left : (left ^ top_bit<T>) | (left >> 20 & 0xfffff);
    };
    word old = 0;
    while (!__GPU_SCOPED(compare_exchange_n, (word*)barrier, &old, next(old), true, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {}
    return old;
}
template <type T, class M> __GPU_PTX word phases_test(char* barrier, word phase) {
    return __GPU_SCOPED(load_n, (word*)barrier, __ATOMIC_ACQUIRE) >> 63 != (__GPU_HAS(parity) ? phase & 1 : phase >> 63);
}

}
