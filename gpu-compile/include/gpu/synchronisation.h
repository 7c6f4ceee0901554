// `cuda::atomic`, `cuda::barrier` and `cuda::pipeline`. Asynchronous copies are done at once.
#if !defined(__GPU_SYNCHRONISATION_H) && !defined(__GPU_TOOLKIT_HEADERS)
#define __GPU_SYNCHRONISATION_H
#include <gpu/groups.h>
#include <gpu/std/library.h>

namespace std {
enum memory_order {
    memory_order_relaxed, memory_order_consume, memory_order_acquire, memory_order_release, memory_order_acq_rel,
    memory_order_seq_cst
};
}

namespace cuda {
using std::memory_order, std::memory_order_relaxed, std::memory_order_consume, std::memory_order_acquire;
using std::memory_order_release, std::memory_order_acq_rel, std::memory_order_seq_cst;
enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_block, thread_scope_thread = 10 };

__GPU_FN void atomic_thread_fence(memory_order order, thread_scope scope = thread_scope_system) {
    if (order == memory_order_relaxed || scope == thread_scope_thread) return;
    scope == thread_scope_system ? __threadfence_system() : scope == thread_scope_device ? __threadfence() : __threadfence_block();
}

// Each operation is a relaxed one between fences. `Self::__at` gives the address.
template <class T, thread_scope Scope, class Self> class __atomic {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a portable atomic has 4 or 8 bytes");
    typedef std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long> Word;
    static __GPU_INLINE Word word(T value) { return __gpu::bits<Word>(value); }
    template <class F> __GPU_INLINE T ordered(memory_order order, F operation) const {
        if (order >= memory_order_release) atomic_thread_fence(order, Scope);
        Word old = operation((Word*)static_cast<const Self*>(this)->__at());
        if (order != memory_order_release) atomic_thread_fence(order, Scope);
        return __gpu::bits<T>(old);
    }
    template <class F> __GPU_INLINE T update(memory_order order, F next) const {
        return ordered(order, [&](Word* at) {
            for (Word seen = *(volatile Word*)at, expected;;)
                if (expected = seen; (seen = atomicCAS_system(at, expected, word(next(__gpu::bits<T>(seen))))) == expected) return seen;
        });
    }

public:
#define __GPU_ORDERED memory_order order = memory_order_seq_cst) const
    __GPU_INLINE T load(__GPU_ORDERED { return ordered(order, [](Word* at) { return __gpu::polled(at); }); }
    __GPU_INLINE T exchange(T x, __GPU_ORDERED { return ordered(order, [=](Word* at) { return atomicExch_system(at, word(x)); }); }
    __GPU_INLINE void store(T x, __GPU_ORDERED { exchange(x, order); }
    __GPU_INLINE bool compare_exchange_strong(T& expected, T x, memory_order = memory_order_seq_cst, memory_order = {}) const {
        Word wanted = word(expected);
        expected = ordered(memory_order_seq_cst, [=](Word* at) { return atomicCAS_system(at, wanted, word(x)); });
        return word(expected) == wanted;
    }
    template <class... O> __GPU_INLINE bool compare_exchange_weak(T& expected, T x, O...) const { return compare_exchange_strong(expected, x); }
    __GPU_INLINE T fetch_add(T x, __GPU_ORDERED {
        if constexpr (std::is_integral_v<T>) return ordered(order, [=](Word* at) { return atomicAdd_system(at, word(x)); });
        else return ordered(order, [=](Word* at) { return word(atomicAdd_system((T*)at, x)); });
    }
    __GPU_INLINE T fetch_sub(T x, __GPU_ORDERED { return fetch_add(-x, order); }
    __GPU_INLINE T fetch_and(T x, __GPU_ORDERED { return ordered(order, [=](Word* at) { return atomicAnd_system(at, word(x)); }); }
    __GPU_INLINE T fetch_or(T x, __GPU_ORDERED { return ordered(order, [=](Word* at) { return atomicOr_system(at, word(x)); }); }
    __GPU_INLINE T fetch_xor(T x, __GPU_ORDERED { return ordered(order, [=](Word* at) { return atomicXor_system(at, word(x)); }); }
    __GPU_INLINE T fetch_min(T x, __GPU_ORDERED { return update(order, [=](T old) { return x < old ? x : old; }); }
    __GPU_INLINE T fetch_max(T x, __GPU_ORDERED { return update(order, [=](T old) { return x > old ? x : old; }); }
    __GPU_INLINE void wait(T old, __GPU_ORDERED { while (word(load(order)) == word(old)) {} }
    __GPU_INLINE void notify_one() const {}
    __GPU_INLINE void notify_all() const {}
    __GPU_INLINE operator T() const { return load(); }
    __GPU_INLINE T operator+=(T x) const { return fetch_add(x) + x; }
    __GPU_INLINE T operator-=(T x) const { return fetch_sub(x) - x; }
    __GPU_INLINE T operator++() const { return *this += 1; }
    __GPU_INLINE T operator--() const { return *this -= 1; }
    __GPU_INLINE T operator++(int) const { return fetch_add(1); }
    __GPU_INLINE T operator--(int) const { return fetch_sub(1); }
};

template <class T, thread_scope Scope = thread_scope_system> struct atomic_ref : __atomic<T, Scope, atomic_ref<T, Scope>> {
    T* __to;
    __GPU_INLINE explicit atomic_ref(T& to) : __to(&to) {}
    __GPU_INLINE T* __at() const { return __to; }
    __GPU_INLINE T operator=(T x) const { return this->store(x), x; }
};
template <class T, thread_scope Scope = thread_scope_system> struct atomic : __atomic<T, Scope, atomic<T, Scope>> {
    mutable T __value;
    atomic() = default;
    constexpr atomic(T value) : __value(value) {}
    __GPU_INLINE T* __at() const { return &__value; }
    __GPU_INLINE T operator=(T x) { return this->store(x), x; }
};

// The word holds the phase, the arrivals that each phase takes, and those still to come, in 20 bits each.
template <thread_scope Scope> struct barrier {
    typedef unsigned long long arrival_token;
    atomic<arrival_token, Scope> __word;

    friend __GPU_INLINE void init(barrier* self, ptrdiff_t count) { self->__word.__value = arrival_token(count) << 20 | count; }
    __GPU_INLINE arrival_token arrive(ptrdiff_t count = 1) {
        arrival_token old = __word.fetch_sub(count, memory_order_acq_rel);
        if ((old & 0xfffff) == count) __word.fetch_add((1ull << 40) + (old >> 20 & 0xfffff), memory_order_release);
        return old >> 40;
    }
    __GPU_INLINE void wait(arrival_token phase) const { while (__word.load(memory_order_acquire) >> 40 == phase) {} }
    __GPU_INLINE void wait_parity(bool parity) const { while ((__word.load(memory_order_acquire) >> 40 & 1) == parity) {} }
    __GPU_INLINE void arrive_and_wait() { wait(arrive()); }
    __GPU_INLINE void arrive_and_drop() { __word.fetch_sub(1 << 20, memory_order_relaxed), arrive(); }
};

template <size_t Alignment> struct aligned_size_t {
    size_t value;
    constexpr explicit aligned_size_t(size_t value) : value(value) {}
    constexpr operator size_t() const { return value; }
};
template <class Size, class Sync> __GPU_INLINE void memcpy_async(void* to, const void* from, Size bytes, Sync&) {
    memcpy(to, from, size_t(bytes));
}
template <class Group, class Size, class Sync>
__GPU_INLINE void memcpy_async(const Group& group, void* to, const void* from, Size bytes, Sync&) {
    cooperative_groups::memcpy_async(group, (char*)to, (const char*)from, size_t(bytes));
}

enum class pipeline_role { producer, consumer };
template <thread_scope Scope, unsigned char Stages> struct pipeline_shared_state { barrier<Scope> __barriers[2 * Stages]; };

// Each stage has a barrier for its producers, and then one for its consumers. A lone thread needs neither.
template <thread_scope Scope> struct pipeline {
    barrier<Scope>* __barriers;
    unsigned __stages, __head, __tail;
    __GPU_INLINE void producer_acquire() {
        if (__barriers && __head >= __stages) __barriers[__head % __stages * 2 + 1].wait_parity(~(__head / __stages) & 1);
    }
    __GPU_INLINE void producer_commit() { if (__barriers) __barriers[__head++ % __stages * 2].arrive(); }
    __GPU_INLINE void consumer_wait() { if (__barriers) __barriers[__tail % __stages * 2].wait_parity(__tail / __stages & 1); }
    __GPU_INLINE void consumer_release() { if (__barriers) __barriers[__tail++ % __stages * 2 + 1].arrive(); }
};
template <unsigned char Pending> __GPU_INLINE void pipeline_consumer_wait_prior(pipeline<thread_scope_thread>&) {}

__GPU_FN pipeline<thread_scope_thread> make_pipeline() { return {}; }
// With no count, every thread both produces and consumes.
template <class Group, thread_scope Scope, unsigned char Stages>
__GPU_INLINE pipeline<Scope> make_pipeline(const Group& group, pipeline_shared_state<Scope, Stages>* state, size_t producers = 0) {
    for (unsigned at = group.thread_rank(); at < 2 * Stages; at += group.size())
        init(state->__barriers + at, at % 2 ? group.size() - producers : producers ? producers : group.size());
    group.sync();
    return {state->__barriers, Stages};
}
template <thread_scope Scope, unsigned char Stages>
__GPU_INLINE pipeline<Scope> make_pipeline(cooperative_groups::thread_block block, pipeline_shared_state<Scope, Stages>* state, pipeline_role role) {
    return make_pipeline(block, state, __syncthreads_count(role == pipeline_role::producer));
}

}

namespace std {
using cuda::atomic_thread_fence, cuda::atomic, cuda::atomic_ref;
}

#endif
