// The four float types, as they are stored and as they are summed.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "pack.cuh"

template <class T>
struct Plain {
    typedef T Stored;
    typedef T Sum;
    __device__ __forceinline__ static T widen(T value) { return value; }
    __device__ __forceinline__ static T narrow(T value) { return value; }
};

typedef Plain<float> F32;
typedef Plain<double> F64;

struct F16 {
    typedef u16 Stored;
    typedef float Sum;
    __device__ __forceinline__ static float widen(u16 bits) {
        return __half2float(__ushort_as_half(bits));
    }
    __device__ __forceinline__ static u16 narrow(float value) {
        return __half_as_ushort(__float2half_rn(value));
    }
};

struct BF16 {
    typedef u16 Stored;
    typedef float Sum;
    __device__ __forceinline__ static float widen(u16 bits) {
        return __bfloat162float(__ushort_as_bfloat16(bits));
    }
    __device__ __forceinline__ static u16 narrow(float value) {
        return __bfloat16_as_ushort(__float2bfloat16_rn(value));
    }
};

// A number that the host passes in eight bytes, whatever its type.
template <class T>
struct alignas(8) Scalar {
    T value;
};

// A source that is built once for each type is told which by one of these macros.
#if defined(ELEMENT_F16)
typedef F16 Element;
#elif defined(ELEMENT_BF16)
typedef BF16 Element;
#elif defined(ELEMENT_F64)
typedef F64 Element;
#else
typedef F32 Element;
#endif
typedef Element::Stored Stored;
typedef Element::Sum Sum;

// Value `n` of a pack.
__device__ __forceinline__ Sum widen_from(const Pack<Stored>& pack, int n) {
#ifdef ELEMENT_BF16
    // Told of single values, the compiler takes two instructions for each odd one.
    const u32 pair = reinterpret_cast<const Pack<u32>&>(pack).at[n / 2];
    return __uint_as_float(n % 2 ? pair & 0xffff0000 : pair << 16);
#else
    return Element::widen(pack.at[n]);
#endif
}
