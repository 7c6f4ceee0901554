// `new` and `delete`, for a source that has none of its own.

#ifndef __GPU_NVRTC
#define __GPU_HEAP(brackets)                                                                          \
    __device__ inline void* operator new brackets(size_t bytes) { return malloc(bytes ? bytes : 1); } \
    __device__ inline void operator delete brackets(void* pointer) noexcept { free(pointer); }        \
    __device__ inline void operator delete brackets(void* pointer, size_t) noexcept { free(pointer); }
// Clang declares the host's by itself, and these may only be the device's.
__GPU_END_DEVICE_CODE
__GPU_HEAP() __GPU_HEAP([])
#ifdef __GPU_AMD
extern "C" __device__ __GPU_ONCE __attribute__((used)) void __cxa_pure_virtual() { __builtin_trap(); }
#endif
__GPU_BEGIN_DEVICE_CODE
#endif
