// The macros by which source recognises a CUDA compiler, and the qualifiers that a target lacks.

#ifndef __CUDACC__
#define __CUDACC__ 1
#endif

// Half and bfloat16 kernels are usually guarded by a test of this, the strictest being `>= 800`.
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 800
#endif

// HIP source picks its device branches by this.
#ifndef __HIP_DEVICE_COMPILE__
#define __HIP_DEVICE_COMPILE__ 1
#endif

#ifndef __CUDACC_VER_MAJOR__
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 4
#define __CUDACC_VER_BUILD__ 0
#endif

#ifndef __GPU_TOOLKIT_HEADERS
#ifndef CUDA_VERSION
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
#endif
#ifndef CUDART_VERSION
#define CUDART_VERSION CUDA_VERSION
#endif
#endif

// As on Linux, unless it must agree with what NVIDIA's headers declare under NVRTC, or `long` has 32 bits.
#if defined(__GPU_TOOLKIT_HEADERS) || defined(_WIN64)
#define __GPU_INT64 long long
#else
#define __GPU_INT64 long
#endif

#ifndef __GPU_BEGIN_DEVICE_CODE
#define __GPU_BEGIN_DEVICE_CODE
#define __GPU_END_DEVICE_CODE
#endif

#ifdef __GPU_NVRTC

// Older source has `register`, and HIP source has `inline __forceinline__`.
#define register
#undef __forceinline__
#define __forceinline__ __attribute__((always_inline))
// The other compilers have this, and host headers refuse a system that they do not know.
#if !defined(__GPU_TOOLKIT_HEADERS) && !defined(_WIN64)
#define __linux__ 1
#endif
// nvcc has GNU's spellings.
#define __extension__
#define __asm__ asm
#define __asm asm
#define __volatile__ volatile
#define __volatile volatile
#define __signed__ signed
#define __const const

#else

#ifndef __forceinline__
#define __forceinline__ inline __attribute__((always_inline))
#endif
#ifndef __align__
#define __align__(bytes) __attribute__((aligned(bytes)))
#endif
#ifndef __managed__
#define __managed__ __device__
#endif
#ifndef __grid_constant__
#define __grid_constant__
#endif
#define __builtin_align__(bytes) __align__(bytes)
#define __device_builtin__
#define __inline_hint__ inline
#ifndef __maxnreg__
#define __maxnreg__(count)
#endif

#ifdef __clang__
// nvcc accepts these, at most with a warning.
#pragma clang diagnostic ignored "-Wc++11-narrowing"
#pragma clang diagnostic ignored "-Wregister"
#pragma clang diagnostic ignored "-Wreserved-user-defined-literal"
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wmissing-template-arg-list-after-template-kw"
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#pragma GCC diagnostic ignored "-Wnarrowing"
#pragma GCC diagnostic ignored "-Wregister"
#pragma GCC diagnostic ignored "-Wattributes"
#define __builtin_assume(condition) ((condition) ? (void)0 : __builtin_unreachable())
#endif
#define __assume(condition) __builtin_assume(condition)

#endif

#if defined(__GPU_NVIDIA)
#define GPU_TARGET_NVIDIA 1
#elif defined(__GPU_AMD)
#define GPU_TARGET_AMD 1
#else
#define GPU_TARGET_CPU 1
#endif
