// The types of the toolkit's device headers, as far as host code and declarations need them.
#pragma once

#include <gpu_nvcc/runtime.h>
#include <limits>

// Rounds to the nearest number that has so many bits of exponent and of fraction, ties to even.
template <int exponent_bits, int fraction_bits> __GPU_BOTH unsigned short __gpu_narrow(double x) {
    const int lowest = 2 - (1 << (exponent_bits - 1)), infinity = ((1 << exponent_bits) - 1) << fraction_bits;
    const int sign = __builtin_signbit(x) ? 0x8000 : 0;
    if (x != x) return 0x7fff;
    if (__builtin_isinf(x)) return sign | infinity;
    const int own = x == 0 ? lowest : __builtin_ilogb(x), exponent = own < lowest ? lowest : own;
    const int steps = (int)__builtin_rint(__builtin_ldexp(__builtin_fabs(x), fraction_bits - exponent));
    const int bits = ((exponent - lowest) << fraction_bits) + steps;
    return sign | (bits < infinity ? bits : infinity);
}

template <int exponent_bits, int fraction_bits> __GPU_BOTH float __gpu_widen(unsigned short bits) {
    const int field = (bits & 0x7fff) >> fraction_bits, one = 1 << fraction_bits, fraction = bits & (one - 1);
    const int lowest = 2 - (1 << (exponent_bits - 1));
    const float size = field == (1 << exponent_bits) - 1 ? (fraction ? __builtin_nanf("") : __builtin_inff())
                       : field ? __builtin_ldexpf(one + fraction, field - 1 + lowest - fraction_bits)
                               : __builtin_ldexpf(fraction, lowest - fraction_bits);
    return bits & 0x8000 ? -size : size;
}

#define __GPU_FLOAT16(T, word, exponent_bits, fraction_bits)                                              \
    struct T {                                                                                            \
        unsigned short __x;                                                                               \
        T() = default;                                                                                    \
        __GPU_BOTH T(double x) : __x(__gpu_narrow<exponent_bits, fraction_bits>(x)) {}                    \
        __GPU_BOTH operator float() const { return __gpu_widen<exponent_bits, fraction_bits>(__x); }      \
    };                                                                                                    \
    struct alignas(4) T##2 { T x, y; };                                                                   \
    __GPU_BOTH T __float2##word(float x) { return x; }                                                    \
    __GPU_BOTH T __float2##word##_rn(float x) { return x; }                                               \
    __GPU_BOTH T __double2##word(double x) { return x; }                                                  \
    __GPU_BOTH float __##word##2float(T x) { return x; }                                                  \
    __GPU_BOTH T##2 make_##word##2(T x, T y) { return {x, y}; }
__GPU_FLOAT16(__half, half, 5, 10)
__GPU_FLOAT16(__nv_bfloat16, bfloat16, 8, 7)
typedef __half half, nv_half;
typedef __half2 half2, nv_half2;
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

typedef unsigned char __nv_fp8_storage_t;
struct __nv_fp8_e4m3 { __nv_fp8_storage_t __x; };
struct __nv_fp8_e5m2 { __nv_fp8_storage_t __x; };

namespace cuda::std { using namespace ::std; }
namespace nvcuda::wmma {}
namespace cub {}
namespace cooperative_groups {
class thread_group;
class thread_block;
class grid_group;
class coalesced_group;
template <unsigned size, class Parent = void> class thread_block_tile;
}
