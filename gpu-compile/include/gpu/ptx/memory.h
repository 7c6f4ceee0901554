// PTX's loads, stores, atomics and fences. An asynchronous copy is done at once.

namespace __gpu::ptx {

template <type T, class M> __GPU_PTX word op_cvta(word a) {
    return !__GPU_HAS(shared) ? a : __GPU_HAS(to) ? to_shared(a) : from_shared(a);
}
template <class M> __GPU_PTX word op_isspacep(word a) {
    return __GPU_HAS(shared) ? is_shared((void*)a) : __GPU_HAS(local) ? is_local((void*)a) : __isGlobal((void*)a);
}
template <type T, class M> __GPU_PTX word op_createpolicy(word = 0) { return 0; }

template <class M> __GPU_PTX void op_fence() {
    __GPU_HAS(sys) ? __threadfence_system() : __GPU_HAS(cta) ? __threadfence_block() : __threadfence();
}

template <class M> constexpr bool is_atomic = __GPU_HAS(relaxed) || __GPU_HAS(acquire) || __GPU_HAS(release) || __GPU_HAS(cv);
template <class M> constexpr int order = __GPU_HAS(acq_rel) ? __ATOMIC_ACQ_REL : __GPU_HAS(acquire) ? __ATOMIC_ACQUIRE
                                       : __GPU_HAS(release) ? __ATOMIC_RELEASE : __ATOMIC_RELAXED;
#define __GPU_SCOPED(operation, ...) \
    (__GPU_HAS(sys) ? __GPU_ATOMIC(operation, SYSTEM, __VA_ARGS__) : __GPU_ATOMIC(operation, DEVICE, __VA_ARGS__))

// A vector is aligned to its whole size.
template <type T, int N> __GPU_PTX storage<T>* elements(const volatile char* address) {
    return (storage<T>*)__builtin_assume_aligned((char*)address, N * width<T> / 8);
}
template <type T, class M, int N> __GPU_PTX words<N> op_ld(const volatile char* address) {
    storage<T>* const from = elements<T, N>(address);
    if constexpr (__GPU_HAS(cg)) {
        __GPU_POLL(true);
        clobber();
    }
    words<N> loaded;
    for (int at = 0; at < N; ++at) {
        if constexpr (is_atomic<M>) loaded.at[at] = fit<T>(__GPU_SCOPED(load_n, from + at, order<M>));
        else if constexpr (__GPU_HAS(volatile)) loaded.at[at] = fit<T>(*(volatile storage<T>*)(from + at));
        else loaded.at[at] = fit<T>(from[at]);
    }
    return loaded;
}
template <type T, class M, int N> __GPU_PTX void op_st(volatile char* address, words<N> values) {
    storage<T>* const to = elements<T, N>(address);
    for (int at = 0; at < N; ++at) {
        if constexpr (is_atomic<M>) __GPU_SCOPED(store_n, to + at, storage<T>(values.at[at]), order<M>);
        else if constexpr (__GPU_HAS(volatile)) *(volatile storage<T>*)(to + at) = values.at[at];
        else to[at] = values.at[at];
    }
}

// What an atomic instruction that the compiler lacks leaves in memory.
template <type T, class M> __GPU_PTX word updated(const char* address, word old, word b) {
    if constexpr (__GPU_HAS(inc)) return old >= b ? 0 : old + 1;
    else if constexpr (__GPU_HAS(dec)) return old == 0 || old > b ? b : old - 1;
    else if constexpr (__GPU_HAS(min)) return op_min<T, M>(old, b);
    else if constexpr (__GPU_HAS(max)) return op_max<T, M>(old, b);
    else if constexpr (T == f32) return is_shared(address) ? sum<T, with<>>(old, b) : sum<T, with<dot_ftz>>(old, b);
    else return sum<T, with<>>(old, b);
}
template <type T, class M> __GPU_PTX word op_atom(char* address, storage<T> b, storage<T> c = 0) {
    storage<T>* const at = (storage<T>*)address;
    constexpr int on_failure = __GPU_HAS(acquire) || __GPU_HAS(acq_rel) ? __ATOMIC_ACQUIRE : __ATOMIC_RELAXED;
    storage<T> old = b;
    if constexpr (__GPU_HAS(cas)) __GPU_SCOPED(compare_exchange_n, at, &old, c, false, order<M>, on_failure);
    else if constexpr (__GPU_HAS(exch)) old = __GPU_SCOPED(exchange_n, at, b, order<M>);
    else if constexpr (__GPU_HAS(and)) old = __GPU_SCOPED(fetch_and, at, b, order<M>);
    else if constexpr (__GPU_HAS(or)) old = __GPU_SCOPED(fetch_or, at, b, order<M>);
    else if constexpr (__GPU_HAS(xor)) old = __GPU_SCOPED(fetch_xor, at, b, order<M>);
    else if constexpr (__GPU_HAS(add) && !is_float<T>) old = __GPU_SCOPED(fetch_add, at, b, order<M>);
    else {
        old = __GPU_SCOPED(load_n, at, __ATOMIC_RELAXED);
        while (!__GPU_SCOPED(compare_exchange_n, at, &old, storage<T>(updated<T, M>(address, old, b)), true, order<M>, on_failure)) {}
    }
    __GPU_POLL(__GPU_HAS(cas) ? old == b && old != c : __GPU_HAS(exch) ? old != b : b != 0);
    return fit<T>(old);
}

// Bytes past `given` become zero.
template <class M> __GPU_PTX void op_cp(char* to, const char* from, unsigned bytes, unsigned given = ~0u) {
    if (given >= bytes) {
        __builtin_memcpy(__builtin_assume_aligned(to, 4), __builtin_assume_aligned(from, 4), bytes);
    } else {
        __builtin_memset(__builtin_assume_aligned(to, 4), 0, bytes);
        if (given) __builtin_memcpy(to, from, given);
    }
}
template <class M> __GPU_PTX void copy_unless(char* to, const char* from, unsigned bytes, bool ignored) {
    op_cp<M>(to, from, bytes, ignored ? 0 : bytes);
}

}
