// The CUDA execution model on the CPU device.
#pragma once

#include "abi.h"

#define __GPU_CPU__ 1

// No macro can express these, so they pass through to the rewrite that follows preprocessing.
#define __global__ __global__
#define __device__ __device__
#define __shared__ __shared__
#define __constant__ __constant__
#define __managed__ __managed__
#define __forceinline__ __forceinline__
#define __noinline__ __noinline__
#define __launch_bounds__(...) __launch_bounds__(__VA_ARGS__)

#define __host__
#define __grid_constant__
#define __maxnreg__(registers)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Other threads write through the same pointer during a barrier, which `restrict` would deny.
#define __restrict__
#define __restrict

#define __GPU_ALWAYS_INLINE static inline __attribute__((always_inline))

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

// Being static, these provably alias no buffer, so the compiler keeps them in registers. The rewrite
// makes `__gpu_state` `static` unless g++'s hooks, which it takes to touch no such variable, need
// them, and makes `__gpu_has_places` true or false.
#ifdef __GPU_LINKED
// Linked sources share them. The rewrite looks for this name.
static constexpr bool __gpu_is_linked = true;
#define __gpu_state __GPU_ONCE
#define __GPU_STATE __GPU_ONCE
#else
#define __GPU_STATE static
#endif
__gpu_state __thread uint3 threadIdx;
__gpu_state __thread __gpu_work* __gpu_current;
__gpu_state __thread bool __gpu_waited, __gpu_has_written;
__gpu_state __thread __gpu_place* __gpu_innermost;
__GPU_STATE __thread uint3 blockIdx;
__GPU_STATE __thread dim3 blockDim, gridDim;
__GPU_STATE __thread int __gpu_patience;
// PTX's carry flag, and where the thread's stack starts. They are kept if `__gpu_has_own` is made true.
__GPU_STATE __thread struct __gpu_own_state { bool carry; const void* stack; } __gpu_own;
static constexpr int __gpu_full_patience = 1024;
static constexpr int warpSize = 32;

__GPU_ALWAYS_INLINE __gpu_work* __gpu_publish_position() {
    __gpu_work* work = __gpu_current;
    work->block_index[0] = blockIdx.x;
    work->thread_index[0] = threadIdx.x;
    work->thread_index[1] = threadIdx.y;
    work->thread_index[2] = threadIdx.z;
    return work;
}

__GPU_ALWAYS_INLINE unsigned __gpu_wait(__gpu_operation operation, unsigned mask, unsigned value,
                                        unsigned lane) {
    const unsigned x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
    // The device learns who a thread is at its first wait.
    __gpu_work* work = __gpu_waited ? __gpu_current : __gpu_publish_position();
    __gpu_place* const innermost = __gpu_innermost;
    decltype(__gpu_own) own;
    if constexpr (__gpu_has_own) own = __gpu_own;
    const unsigned result = work->wait(work, operation, mask, value, lane);
    __asm__ volatile("" ::: "memory");
    threadIdx.x = x, threadIdx.y = y, threadIdx.z = z;
    __gpu_current = work;
    __gpu_waited = true;
    if constexpr (__gpu_has_own) __gpu_own = own;
    if (__gpu_has_places) {
        __gpu_innermost = innermost;
        __asm__ volatile("" ::: "memory");
    }
    return result;
}

#include "lockstep.h"

__GPU_ALWAYS_INLINE unsigned __gpu_lane() {
    return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize;
}
__GPU_ALWAYS_INLINE unsigned __gpu_shuffle(unsigned mask, unsigned value, int source_lane) {
    return __gpu_wait(__gpu_op_shuffle, mask, value, source_lane);
}
__GPU_ALWAYS_INLINE unsigned __gpu_ballot(unsigned mask, int predicate) {
    return __gpu_wait(__gpu_op_ballot, mask, predicate != 0, 0);
}

__GPU_ALWAYS_INLINE int __syncthreads_count(int predicate) {
    return __gpu_wait(__gpu_op_barrier, 0, predicate != 0, 0);
}
__GPU_ALWAYS_INLINE int __syncthreads_and(int predicate) { return !__syncthreads_count(!predicate); }
__GPU_ALWAYS_INLINE int __syncthreads_or(int predicate) { return !!__syncthreads_count(predicate); }
__GPU_ALWAYS_INLINE void __syncthreads() { __syncthreads_count(0); }
__GPU_ALWAYS_INLINE void __syncwarp(unsigned mask = ~0u) { __gpu_ballot(mask, 0); }
__GPU_ALWAYS_INLINE void __nanosleep(unsigned) { __gpu_converge(__gpu_step_poll); }

// A block runs on one operating-system thread, so only the compiler could reorder its accesses.
// A fence also makes it read memory again, so a loop with one may be a wait.
__GPU_ALWAYS_INLINE void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST), __gpu_poll(false); }
__GPU_ALWAYS_INLINE void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST), __gpu_poll(false); }
__GPU_ALWAYS_INLINE void __threadfence_system() { __threadfence(); }

__attribute__((noreturn, noinline, cold)) static void __gpu_fault(const char* assertion,
                                                                  const char* file, unsigned line) {
    __gpu_work* work = __gpu_publish_position();
    work->fault(work, assertion, file, line);
    __builtin_unreachable();
}
__attribute__((noreturn)) static inline void __trap() { __gpu_fault(nullptr, nullptr, 0); }
static inline void __brkpt() { __trap(); }

#ifndef __clang__
// What g++ calls at an edge that `edges.h` was not given.
#define __GPU_EDGE_FAULT(check, what) \
    extern "C" __GPU_ONCE __attribute__((visibility("hidden"))) void __ubsan_handle_##check { __gpu_fault(what, nullptr, 0); }
__GPU_EDGE_FAULT(shift_out_of_bounds(void*, void*, void*), "shifted by its type's width or more")
__GPU_EDGE_FAULT(divrem_overflow(void*, void*, void*), "divided an integer by zero")
__GPU_EDGE_FAULT(float_cast_overflow(void*, void*), "converted a float to an integer that cannot hold it")
extern "C" __GPU_ONCE __attribute__((visibility("hidden"))) void __ubsan_handle_builtin_unreachable(void*) { __trap(); }
#endif

#ifdef NDEBUG
#define assert(...) static_cast<void>(0)
#else
#define assert(...) \
    ((__VA_ARGS__) ? static_cast<void>(0) : __gpu_fault(#__VA_ARGS__, __FILE__, __LINE__))
#endif

extern "C" int __gpu_vdprintf(int, const char*, __builtin_va_list) __asm__("vdprintf");
extern "C" int __gpu_clock_gettime(int, long*) __asm__("clock_gettime");

// Bypasses C's buffer for standard output, which Rust programs do not flush, and its lock.
extern "C" __GPU_ONCE __attribute__((visibility("hidden"))) int printf(const char* format, ...) {
    __builtin_va_list values;
    __builtin_va_start(values, format);
    const int written = __gpu_vdprintf(1, format, values);
    __builtin_va_end(values);
    return written;
}

// One tick is a nanosecond.
static inline long long clock64() {
    constexpr int monotonic = 1;
    long time[2];
    __gpu_clock_gettime(monotonic, time);
    return time[0] * 1000000000ll + time[1];
}
static inline long clock() { return clock64(); }

// What compilers expect of a C++ runtime, which an image does not have. As on a GPU, the
// destructors of globals and of shared variables never run.
extern "C" {
__GPU_ONCE __attribute__((visibility("hidden"))) void* __dso_handle;
__GPU_ONCE __attribute__((visibility("hidden"))) int atexit(void (*)()) noexcept { return 0; }
__GPU_ONCE __attribute__((visibility("hidden"))) int __cxa_atexit(void (*)(void*), void*, void*) noexcept {
    return 0;
}
__GPU_ONCE __attribute__((visibility("hidden"))) int __cxa_thread_atexit(void (*)(void*), void*, void*) noexcept {
    return 0;
}
__GPU_ONCE __attribute__((visibility("hidden"))) void __cxa_pure_virtual() { __trap(); }
}

#include "entry.h"
