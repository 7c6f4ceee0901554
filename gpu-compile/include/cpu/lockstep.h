// Lets a warp's lanes converge as on a GPU, in a source whose meaning depends on it: one that has
// `volatile`, or that asks which lanes are active. src/host/places.rs writes the uses of this.
#pragma once

namespace __gpu {

// g++ adds its hooks after it has dropped the stores that only they would see.
__attribute__((always_inline)) inline void fence() { __asm__ volatile("" ::: "memory"); }
template <class T> __attribute__((always_inline)) constexpr void set(T& variable, T value) {
    if (__gpu_is_hooked) fence();
    variable = value;
    if (__gpu_is_hooked) fence();
}

// A function or a loop that the thread is in.
struct place : __gpu_place {
    __attribute__((always_inline)) constexpr place(unsigned at) : __gpu_place{nullptr, 0, 0, at} {
        if (__builtin_is_constant_evaluated()) return;
        outer = __gpu_innermost;
        depth = outer ? outer->depth + 1 : 0;
        set<__gpu_place*>(__gpu_innermost, this);
    }
    __attribute__((always_inline)) constexpr void reach(unsigned next) {
        if (!__builtin_is_constant_evaluated()) set(at, next);
    }
};

// For an expression, which may be in a lambda's captures or a default argument.
__attribute__((always_inline)) constexpr void reach(unsigned at) {
    if (!__builtin_is_constant_evaluated() && __gpu_innermost) set(__gpu_innermost->at, at);
}

}  // namespace __gpu

__GPU_ALWAYS_INLINE constexpr void __gpu_leave(__gpu::place* place) {
    if (!__builtin_is_constant_evaluated()) __gpu::set(__gpu_innermost, place->outer);
}
__GPU_ALWAYS_INLINE constexpr void __gpu_repeat(__gpu::place** place) { ++(*place)->trips, (*place)->reach(0); }

__GPU_ALWAYS_INLINE unsigned __gpu_converge(__gpu_step step) {
    const unsigned long place = reinterpret_cast<unsigned long>(__gpu_innermost);
    return __gpu_wait(__gpu_op_converge, place >> 32, place, step);
}
__GPU_ALWAYS_INLINE unsigned __activemask() { return __gpu_converge(__gpu_step_ask); }

// Called by each thread that might be waiting for another: at an atomic, a fence or a sleep. A
// thread that goes on finding nothing changed soon lets others run, and any thread does in the end.
__GPU_ALWAYS_INLINE void __gpu_poll(bool changed) {
    if (__builtin_expect((__gpu_patience -= changed ? 1 : 64) >= 0, 1)) return;
    __gpu_patience = __gpu_full_patience;
    __gpu_converge(__gpu_step_poll);
}

// What the compiler calls around volatile accesses. Only a source with places defines these.
#define __GPU_HOOK extern "C" __GPU_ONCE __attribute__((used, visibility("hidden"), no_sanitize("thread")))
#ifdef __clang__

__gpu_with_places {
__GPU_HOOK void __gpu_volatile(__gpu_step step) { __gpu_converge(step); }
}

#else

// g++ calls hooks before accesses only, so lanes meet after a write at whatever access comes next.
#define __GPU_ACCESSES(bytes)                                                      \
    __GPU_HOOK void __tsan_read##bytes(void*) { __gpu_after_write(); }             \
    __GPU_HOOK void __tsan_write##bytes(void*) { __gpu_after_write(); }            \
    __GPU_HOOK void __tsan_volatile_read##bytes(void*) {                           \
        __gpu_after_write();                                                       \
        __gpu_converge(__gpu_step_read);                                           \
    }                                                                              \
    __GPU_HOOK void __tsan_volatile_write##bytes(void*) {                          \
        __gpu_after_write();                                                       \
        __gpu_converge(__gpu_step_write);                                          \
        __gpu_has_written = true;                                                  \
    }
// It turns atomics into calls too.
#define __GPU_UPDATE(bits, T, name, builtin) \
    __GPU_HOOK T __tsan_atomic##bits##_##name(volatile void* p, T value, int) { return builtin((T*)p, value, __ATOMIC_SEQ_CST); }
#define __GPU_EXCHANGE(bits, T, strength)                                                                         \
    __GPU_HOOK bool __tsan_atomic##bits##_compare_exchange_##strength(volatile void* p, void* old, T value, int, int) { \
        return __atomic_compare_exchange_n((T*)p, (T*)old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);     \
    }
#define __GPU_ATOMIC_HOOKS(bits, T)                                                                               \
    __GPU_HOOK T __tsan_atomic##bits##_load(const volatile void* p, int) { return __atomic_load_n((T*)p, __ATOMIC_SEQ_CST); } \
    __GPU_HOOK void __tsan_atomic##bits##_store(volatile void* p, T value, int) { __atomic_store_n((T*)p, value, __ATOMIC_SEQ_CST); } \
    __GPU_UPDATE(bits, T, exchange, __atomic_exchange_n) __GPU_UPDATE(bits, T, fetch_add, __atomic_fetch_add)     \
    __GPU_UPDATE(bits, T, fetch_sub, __atomic_fetch_sub) __GPU_UPDATE(bits, T, fetch_and, __atomic_fetch_and)     \
    __GPU_UPDATE(bits, T, fetch_or, __atomic_fetch_or) __GPU_UPDATE(bits, T, fetch_xor, __atomic_fetch_xor)       \
    __GPU_EXCHANGE(bits, T, strong) __GPU_EXCHANGE(bits, T, weak)

__gpu_with_places {
__GPU_ALWAYS_INLINE void __gpu_after_write() {
    if (__gpu_has_written) __gpu_has_written = false, __gpu_converge(__gpu_step_written);
}
__GPU_ACCESSES(1) __GPU_ACCESSES(2) __GPU_ACCESSES(4) __GPU_ACCESSES(8) __GPU_ACCESSES(16)
__GPU_ATOMIC_HOOKS(8, unsigned char) __GPU_ATOMIC_HOOKS(16, unsigned short)
__GPU_ATOMIC_HOOKS(32, unsigned) __GPU_ATOMIC_HOOKS(64, unsigned long)
__GPU_HOOK void __tsan_read_range(void*, long) { __gpu_after_write(); }
__GPU_HOOK void __tsan_write_range(void*, long) { __gpu_after_write(); }
__GPU_HOOK void __tsan_vptr_update(void*, void*) {}
__GPU_HOOK void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
__GPU_HOOK void __tsan_atomic_signal_fence(int) {}
__GPU_HOOK void __tsan_init() {}
}

#endif
