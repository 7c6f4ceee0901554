// Values that move as one access: sixteen bytes, unless a number is given.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

template <class T, int N = 16 / sizeof(T)>
struct alignas(N * sizeof(T)) Pack {
    static constexpr int LENGTH = N;
#ifdef __clang__
    // Given an array, clang shares single loads between branches, and so splits the access.
    T __attribute__((ext_vector_type(LENGTH))) at;
#else
    T at[LENGTH];
#endif
};

// How far `pointer` lies past a 16-byte boundary.
__device__ __forceinline__ u32 misalignment(const void* pointer) {
    return (u32)((u64)pointer % 16);
}

// Whether each line of a matrix starts at a boundary of packs of N.
template <int N, class T>
__device__ __forceinline__ bool lines_aligned(const T* matrix, u64 leading) {
    return ((u32)(u64)matrix | (u32)leading * (u32)sizeof(T)) % (N * sizeof(T)) == 0;
}

template <class T>
__device__ __forceinline__ Pack<T> load_aligned(const T* from) {
    return *reinterpret_cast<const Pack<T>*>(from);
}

#ifdef GPU_TARGET_NVIDIA
#define LOAD_HINTED(hint, from)                                                                  \
    u32 a, b, c, d;                                                                              \
    asm("ld.global" hint ".v4.u32 {%0, %1, %2, %3}, [%4];"                                       \
        : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                                     \
        : "l"(from));                                                                            \
    const Pack<u32> words = {{a, b, c, d}};                                                      \
    return reinterpret_cast<const Pack<T>&>(words)
#else
#define LOAD_HINTED(hint, from) return load_aligned(from)
#endif

// Loads what will not be wanted again.
template <class T>
__device__ __forceinline__ Pack<T> load_once(const T* from) {
    LOAD_HINTED(".cs", from);
}

template <int N, class T>
__device__ __forceinline__ Pack<T, N> load_pack(const T* from) {
    return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <class T, int N>
__device__ __forceinline__ void store_aligned(T* to, const Pack<T, N>& pack) {
    *reinterpret_cast<Pack<T, N>*>(to) = pack;
}

// The position of this block in a grid whose second axis only extends the first.
__device__ __forceinline__ u64 block_number() {
    return (u64)blockIdx.y * gridDim.x + blockIdx.x;
}
