// Atomics. Like CUDA's, they are relaxed: order comes from fences and barriers.

#if !defined(__GPU_CPU) && defined(__MEMORY_SCOPE_DEVICE)
#define __GPU_ATOMIC(operation, scope, ...) __scoped_atomic_##operation(__VA_ARGS__, __MEMORY_SCOPE_##scope)
#else
#define __GPU_ATOMIC(operation, scope, ...) __atomic_##operation(__VA_ARGS__)
#endif

// A loop on an atomic may be waiting for a thread that, on the CPU, cannot run until this one stops.
#ifdef __GPU_CPU
#define __GPU_POLL(changed) __gpu_poll(changed)
#else
#define __GPU_POLL(changed)
#endif

// `changed` is an expression of `old` and `value`.
#define __GPU_ATOMIC_NATIVE(name, scope, T, operation, changed)                          \
    __GPU_FN T name(T* address, T value) {                                               \
        T old = __GPU_ATOMIC(operation, scope, address, value, __ATOMIC_RELAXED);        \
        __GPU_POLL(changed);                                                             \
        return old;                                                                      \
    }

// Stores `next`, an expression of `old` and `value`.
#define __GPU_ATOMIC_LOOP(name, scope, T, Word, next)                                    \
    __GPU_FN T name(T* address, T value) {                                               \
        Word seen = __GPU_ATOMIC(load_n, scope, (Word*)address, __ATOMIC_RELAXED);       \
        for (;;) {                                                                       \
            T old = __gpu::bits<T>(seen);                                                \
            Word wanted = __gpu::bits<Word, T>(next);                                    \
            if (__GPU_ATOMIC(compare_exchange_n, scope, (Word*)address, &seen, wanted, true, \
                             __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {                      \
                __GPU_POLL(true);                                                        \
                return old;                                                              \
            }                                                                            \
        }                                                                                \
    }

#define __GPU_ATOMIC_CAS(name, scope, T)                                                 \
    __GPU_FN T name(T* address, T expected, T value) {                                   \
        T old = expected;                                                                \
        __GPU_ATOMIC(compare_exchange_n, scope, address, &old, value, false,             \
                     __ATOMIC_RELAXED, __ATOMIC_RELAXED);                                \
        __GPU_POLL(old == expected && old != value);                                     \
        return old;                                                                      \
    }

// Only clang has these as single operations.
#ifdef __clang__
#define __GPU_ATOMIC_EITHER(name, scope, T, Word, operation, next) __GPU_ATOMIC_NATIVE(name, scope, T, operation, true)
#else
#define __GPU_ATOMIC_EITHER(name, scope, T, Word, operation, next) __GPU_ATOMIC_LOOP(name, scope, T, Word, next)
#endif

#define __GPU_INTEGER_ATOMICS(suffix, scope, T)                                          \
    __GPU_ATOMIC_NATIVE(atomicAdd##suffix, scope, T, fetch_add, value != 0)              \
    __GPU_ATOMIC_NATIVE(atomicAnd##suffix, scope, T, fetch_and, (old & value) != old)    \
    __GPU_ATOMIC_NATIVE(atomicOr##suffix, scope, T, fetch_or, (old | value) != old)      \
    __GPU_ATOMIC_NATIVE(atomicXor##suffix, scope, T, fetch_xor, value != 0)              \
    __GPU_ATOMIC_NATIVE(atomicExch##suffix, scope, T, exchange_n, old != value)          \
    __GPU_ATOMIC_EITHER(atomicMin##suffix, scope, T, T, fetch_min, value < old ? value : old) \
    __GPU_ATOMIC_EITHER(atomicMax##suffix, scope, T, T, fetch_max, value > old ? value : old) \
    __GPU_ATOMIC_CAS(atomicCAS##suffix, scope, T)

#define __GPU_ATOMICS(suffix, scope)                                                     \
    __GPU_INTEGER_ATOMICS(suffix, scope, int)                                            \
    __GPU_INTEGER_ATOMICS(suffix, scope, unsigned)                                       \
    __GPU_INTEGER_ATOMICS(suffix, scope, long long)                                      \
    __GPU_INTEGER_ATOMICS(suffix, scope, unsigned long long)                             \
    __GPU_ATOMIC_NATIVE(atomicSub##suffix, scope, int, fetch_sub, value != 0)            \
    __GPU_ATOMIC_NATIVE(atomicSub##suffix, scope, unsigned, fetch_sub, value != 0)       \
    __GPU_ATOMIC_CAS(atomicCAS##suffix, scope, unsigned short)                           \
    __GPU_ATOMIC_EITHER(atomicAdd##suffix, scope, float, unsigned, fetch_add, old + value) \
    __GPU_ATOMIC_EITHER(atomicAdd##suffix, scope, double, unsigned long long, fetch_add, old + value) \
    __GPU_ATOMIC_LOOP(atomicInc##suffix, scope, unsigned, unsigned, old >= value ? 0 : old + 1) \
    __GPU_ATOMIC_LOOP(atomicDec##suffix, scope, unsigned, unsigned, old == 0 || old > value ? value : old - 1) \
    __GPU_FN float atomicExch##suffix(float* address, float value) {                     \
        return __int_as_float(atomicExch##suffix((int*)address, __float_as_int(value))); \
    }

__GPU_ATOMICS(, DEVICE)
__GPU_ATOMICS(_block, WRKGRP)
__GPU_ATOMICS(_system, SYSTEM)
