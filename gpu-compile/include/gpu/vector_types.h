// Vector types, with CUDA's sizes and alignments. The target defines `uint3`.

// `name` is only ever pasted: it is a macro here if the source declares its own `ushort`.
#define __GPU_VECTORS(name, T, three)                                                   \
    struct name##1 { T x; };                                                            \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                  \
    three(name##3, T)                                                                   \
    struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; };       \
    __GPU_FN constexpr name##1 make_##name##1(T x) { return {x}; }                      \
    __GPU_FN constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }              \
    __GPU_FN constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }      \
    __GPU_FN constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
#define __GPU_TRIPLE(name, T) struct name { T x, y, z; };
#define __GPU_NO_TRIPLE(name, T)

__GPU_VECTORS(char, signed char, __GPU_TRIPLE)
__GPU_VECTORS(uchar, unsigned char, __GPU_TRIPLE)
__GPU_VECTORS(short, short, __GPU_TRIPLE)
__GPU_VECTORS(ushort, unsigned short, __GPU_TRIPLE)
__GPU_VECTORS(int, int, __GPU_TRIPLE)
__GPU_VECTORS(uint, unsigned, __GPU_NO_TRIPLE)
__GPU_VECTORS(long, long, __GPU_TRIPLE)
__GPU_VECTORS(ulong, unsigned long, __GPU_TRIPLE)
__GPU_VECTORS(longlong, long long, __GPU_TRIPLE)
__GPU_VECTORS(ulonglong, unsigned long long, __GPU_TRIPLE)
__GPU_VECTORS(float, float, __GPU_TRIPLE)
__GPU_VECTORS(double, double, __GPU_TRIPLE)
