// What every kernel source can use without an #include.
//
// NVRTC has the CUDA device API built in. For every other compiler it is built here, on a few
// primitives from the target's header.
//
// Nothing here is marked __device__: each compiler is told that unmarked functions are device code.
#ifndef __GPU_PRELUDE_H
#define __GPU_PRELUDE_H

#if defined(__CUDACC_RTC__)
#define __GPU_NVRTC 1
#define __GPU_NVIDIA 1
#elif defined(__NVPTX__)
#define __GPU_NVIDIA 1
#elif defined(__AMDGCN__)
#define __GPU_AMD 1
#else
#define __GPU_CPU 1
#endif

#ifndef __GPU_NVRTC
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
#endif

#define __GPU_INLINE inline __attribute__((always_inline))
// A library function. Being a template, it loses to a user's function of the same signature where
// a plain function would clash with it, and it costs nothing until it is called.
#define __GPU_FN template <int = 0> __GPU_INLINE
// The same, for one that is too long to copy into every caller.
#define __GPU_LONG_FN template <int = 0> inline

// A definition that each source of a link has.
#ifdef __GPU_LINKED
#define __GPU_ONCE __attribute__((weak))
#define __GPU_ONCE_INLINE inline
#else
#define __GPU_ONCE
#define __GPU_ONCE_INLINE
#endif

#if defined(__GPU_CPU)
#include <cpu/target.h>
#elif defined(__GPU_AMD)
#include <gpu/target/amdgcn.h>
#elif !defined(__GPU_NVRTC)
#include <gpu/target/nvptx.h>
#endif

#include <gpu/dialect.h>
#include <gpu/support.h>
#if defined(__GPU_CPU) && !defined(__clang__)
#include <cpu/edges.h>
#endif
#include <gpu/std/constants.h>
#include <gpu/std/int_types.h>

#ifndef __GPU_NVRTC
#include <gpu/vector_types.h>
#include <gpu/integer.h>
#include <gpu/math/library.h>
#include <gpu/math/special.h>
#include <gpu/atomics.h>
#include <gpu/memory.h>
#include <gpu/warp.h>
#endif

// This takes a fifth of a small kernel's time under NVRTC.
#ifndef __GPU_CALLS_NOTHING_PROMOTED
#include <gpu/math/promotion.h>
#endif
#include <gpu/hip_dialect.h>

// Programmatic dependent launch. Elsewhere no kernel starts before the one that it follows has ended.
#if defined(__GPU_NVIDIA) && __CUDA_ARCH__ >= 900
__GPU_FN void cudaGridDependencySynchronize() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
__GPU_FN void cudaTriggerProgrammaticLaunchCompletion() { asm volatile("griddepcontrol.launch_dependents;"); }
#else
__GPU_FN void cudaGridDependencySynchronize() {}
__GPU_FN void cudaTriggerProgrammaticLaunchCompletion() {}
#endif

namespace std {}

#ifdef __GPU_CPU
// A loop on one of the compiler's own atomics is a wait too.
#define __GPU_POLLED(name, ...) (__gpu_poll(false), __atomic_##name(__VA_ARGS__))
#define __atomic_load(...) __GPU_POLLED(load, __VA_ARGS__)
#define __atomic_load_n(...) __GPU_POLLED(load_n, __VA_ARGS__)
#define __atomic_exchange_n(...) __GPU_POLLED(exchange_n, __VA_ARGS__)
#define __atomic_compare_exchange_n(...) __GPU_POLLED(compare_exchange_n, __VA_ARGS__)
#define __atomic_fetch_add(...) __GPU_POLLED(fetch_add, __VA_ARGS__)
#define __atomic_fetch_or(...) __GPU_POLLED(fetch_or, __VA_ARGS__)
#endif

#endif
