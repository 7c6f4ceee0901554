// Loads and stores with cache hints, and the C library's memory functions.

namespace __gpu {
template <class T> struct exactly { typedef T type; };

// For the hints that promise fresh data, which the compiler must not keep in a register.
template <class T> __GPU_INLINE T load_fresh(const T* address) {
    __GPU_POLL(true);
    asm volatile("" ::: "memory");
    return *address;
}
}

template <class T> __GPU_INLINE T __ldg(const T* address) { return *address; }
template <class T> __GPU_INLINE T __ldca(const T* address) { return *address; }
template <class T> __GPU_INLINE T __ldcs(const T* address) { return *address; }
template <class T> __GPU_INLINE T __ldlu(const T* address) { return *address; }
template <class T> __GPU_INLINE T __ldcg(const T* address) { return __gpu::load_fresh(address); }
template <class T> __GPU_INLINE T __ldcv(const T* address) {
    __GPU_POLL(false);
    return __gpu::load_fresh(address);
}

#define __GPU_STORE(name) \
    template <class T> __GPU_INLINE void name(T* address, typename __gpu::exactly<T>::type value) { *address = value; }
__GPU_STORE(__stwb) __GPU_STORE(__stcg) __GPU_STORE(__stcs) __GPU_STORE(__stwt)

__GPU_FN void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
__GPU_FN void* memset(void* to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }

#ifdef __GPU_CPU
__GPU_FN void* malloc(size_t bytes) { return __builtin_malloc(bytes); }
__GPU_FN void free(void* pointer) { __builtin_free(pointer); }
#endif

__device__ inline void* operator new(size_t, void* place) noexcept { return place; }
__device__ inline void* operator new[](size_t, void* place) noexcept { return place; }

typedef long clock_t;
#ifndef __GPU_CPU
__GPU_FN clock_t clock() { return clock64(); }
// It may sleep for any time from none to twice that asked.
__GPU_FN void __nanosleep(unsigned) { asm volatile("" ::: "memory"); }
__GPU_FN void __brkpt() { __trap(); }
#endif
