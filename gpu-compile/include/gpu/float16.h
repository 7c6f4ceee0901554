// A 16-bit float and its pair type. fp16.h and bf16.h each include this once, with their own names.
//
// Arithmetic goes through float unless the GPU has the instruction. That rounds twice, which is
// harmless: a float has more than twice the digits, plus two.

#ifndef __GPU_FLOAT16_SHARED
#define __GPU_FLOAT16_SHARED
namespace __gpu {

// Rounds to odd, so that narrowing the float gives what narrowing x itself would.
__GPU_FN float sticky_float(double x) {
    float nearest = float(x);
    unsigned word = __float_as_uint(nearest);
    if (nearest == x || x != x || (word & 1)) return nearest;
    return __uint_as_float(fabs(x) > fabsf(nearest) ? word + 1 : word - 1);
}

// A float that narrows as x does.
template <class T> __GPU_INLINE float for_narrowing(T x) {
    if constexpr (same<T, double>() || (integral<T>() && sizeof(T) > 2)) return sticky_float(double(x));
    else return float(x);
}

}
#endif

#define __GPU_WIDEN __GPU_16_NAME(__gpu::widen_, )
#define __GPU_NARROW __GPU_16_NAME(__gpu::narrow_, )

struct alignas(2) __GPU_16_RAW { unsigned short x; };
struct alignas(4) __GPU_16x2_RAW { unsigned short x, y; };

struct alignas(2) __GPU_16 {
    unsigned short __x;

    __GPU_16() = default;
    __GPU_INLINE constexpr __GPU_16(const __GPU_16_RAW& raw) : __x(raw.x) {}
    __GPU_INLINE __GPU_16(float x) : __x(__GPU_NARROW(x)) {}
    template <class T, __gpu::when<__gpu::number<T>()> = 0>
    __GPU_INLINE __GPU_16(T x) : __x(__GPU_NARROW(__gpu::for_narrowing(x))) {}
#ifdef __GPU_16_FROM_HALF
    __GPU_INLINE explicit __GPU_16(__half x) : __x(__GPU_NARROW(x)) {}
#else
    template <class T, __gpu::when<__gpu::same<T, struct __nv_bfloat16>()> = 0>
    __GPU_INLINE explicit __GPU_16(T x) : __x(__GPU_NARROW(x)) {}
#endif
    // PyTorch's type also converts to float, which would make this ambiguous.
    template <class T, __gpu::when<__gpu::same<typename T::__gpu_native, __GPU_16>()> = 0>
    __GPU_INLINE explicit __GPU_16(T other) : __x(other.x) {}
    // Templates, so that the type stays trivially copyable.
    template <class T, __gpu::when<__gpu::same<T, __GPU_16>()> = 0>
    __GPU_INLINE __GPU_16(const volatile T& other) : __x(other.__x) {}
    template <class T, __gpu::when<__gpu::same<T, __GPU_16>()> = 0>
    __GPU_INLINE void operator=(const T& other) volatile { __x = other.__x; }

    __GPU_INLINE operator float() const { return __GPU_WIDEN(__x); }
    __GPU_INLINE constexpr operator __GPU_16_RAW() const { return {__x}; }
};

struct alignas(4) __GPU_16x2 {
    __GPU_16 x, y;

    __GPU_16x2() = default;
    __GPU_INLINE constexpr __GPU_16x2(const __GPU_16& x, const __GPU_16& y) : x(x), y(y) {}
    template <class T, __gpu::when<__gpu::same<T, __GPU_16x2_RAW>()> = 0>
    __GPU_INLINE constexpr __GPU_16x2(const T& raw) : x(__GPU_16_RAW{raw.x}), y(__GPU_16_RAW{raw.y}) {}
    __GPU_INLINE constexpr operator __GPU_16x2_RAW() const { return {x.__x, y.__x}; }
};

// ---- Conversions.

__GPU_FN __GPU_16 __GPU_16_NAME(__ushort_as_, )(unsigned short x) { return __GPU_16_RAW{x}; }
__GPU_FN __GPU_16 __GPU_16_NAME(__short_as_, )(short x) { return __GPU_16_RAW{(unsigned short)x}; }
__GPU_FN unsigned short __GPU_16_NAME(__, _as_ushort)(__GPU_16 x) { return x.__x; }
__GPU_FN short __GPU_16_NAME(__, _as_short)(__GPU_16 x) { return x.__x; }
__GPU_FN float __GPU_16_NAME(__, 2float)(__GPU_16 x) { return x; }
__GPU_FN __GPU_16 __GPU_16_NAME(__float2, )(float x) { return x; }
__GPU_FN __GPU_16 __GPU_16_NAME(__double2, )(double x) { return x; }

namespace __gpu {
__GPU_FN __GPU_16 __GPU_16_NAME(round_to_, )(rounding mode, float x) {
    __GPU_16 nearest = x;
    bool outward = mode == (x < 0 ? rd : ru);
    if (mode != rn && outward && fabsf(nearest) < fabsf(x)) nearest.__x++;
    if (mode != rn && !outward && fabsf(nearest) > fabsf(x)) nearest.__x--;
    return nearest;
}
}

#define __GPU_16_INTEGER(name, I, mode, low, high, whole)                                      \
    __GPU_FN __GPU_16 __GPU_16_NAME(__##name##2, _##mode)(I x) {                               \
        return __GPU_16_NAME(__gpu::round_to_, )(__gpu::mode, __gpu::for_narrowing(x));        \
    }                                                                                          \
    __GPU_FN I __GPU_16_NAME(__, 2##name##_##mode)(__GPU_16 x) {                               \
        float w = whole(float(x));                                                             \
        return w != w ? 0 : w <= float(low) ? (I)(low) : w >= float(high) ? (I)(high) : (I)w; \
    }
#define __GPU_16_ROUNDED(mode, whole)                                                          \
    __GPU_FN __GPU_16 __GPU_16_NAME(__float2, _##mode)(float x) {                              \
        return __GPU_16_NAME(__gpu::round_to_, )(__gpu::mode, x);                              \
    }                                                                                          \
    __GPU_16_INTEGER(short, short, mode, -0x8000, 0x7fff, whole)                               \
    __GPU_16_INTEGER(ushort, unsigned short, mode, 0, 0xffff, whole)                           \
    __GPU_16_INTEGER(int, int, mode, ~0x7fffffff, 0x7fffffff, whole)                           \
    __GPU_16_INTEGER(uint, unsigned, mode, 0, ~0u, whole)                                      \
    __GPU_16_INTEGER(ll, long long, mode, ~0x7fffffffffffffffll, 0x7fffffffffffffffll, whole)  \
    __GPU_16_INTEGER(ull, unsigned long long, mode, 0, ~0ull, whole)
__GPU_16_ROUNDED(rn, rintf) __GPU_16_ROUNDED(rz, truncf) __GPU_16_ROUNDED(ru, ceilf) __GPU_16_ROUNDED(rd, floorf)
__GPU_16_INTEGER(char, signed char, rz, -0x80, 0x7f, truncf) __GPU_16_INTEGER(uchar, unsigned char, rz, 0, 0xff, truncf)

__GPU_FN __GPU_16x2 __GPU_16_JOIN(__GPU_16 low, __GPU_16 high) { return {low, high}; }
__GPU_FN __GPU_16x2 __GPU_16_SPREAD(__GPU_16 x) { return {x, x}; }
__GPU_FN __GPU_16x2 __GPU_16x2_NAME(make_, )(__GPU_16 low, __GPU_16 high) { return {low, high}; }
__GPU_FN __GPU_16x2 __GPU_16x2_NAME(__floats2, _rn)(float low, float high) { return {low, high}; }
__GPU_FN __GPU_16x2 __GPU_16x2_NAME(__float2, _rn)(float x) { return {x, x}; }
__GPU_FN __GPU_16x2 __GPU_16x2_NAME(__float22, _rn)(float2 v) { return {v.x, v.y}; }
__GPU_FN float2 __GPU_16x2_NAME(__, 2float2)(__GPU_16x2 v) { return {v.x, v.y}; }
__GPU_FN float __low2float(__GPU_16x2 v) { return v.x; }
__GPU_FN float __high2float(__GPU_16x2 v) { return v.y; }
__GPU_FN __GPU_16 __GPU_16_NAME(__low2, )(__GPU_16x2 v) { return v.x; }
__GPU_FN __GPU_16 __GPU_16_NAME(__high2, )(__GPU_16x2 v) { return v.y; }
__GPU_FN __GPU_16x2 __GPU_16x2_NAME(__low2, )(__GPU_16x2 v) { return {v.x, v.x}; }
__GPU_FN __GPU_16x2 __GPU_16x2_NAME(__high2, )(__GPU_16x2 v) { return {v.y, v.y}; }
__GPU_FN __GPU_16x2 __GPU_16x2_NAME(__lows2, )(__GPU_16x2 a, __GPU_16x2 b) { return {a.x, b.x}; }
__GPU_FN __GPU_16x2 __GPU_16x2_NAME(__highs2, )(__GPU_16x2 a, __GPU_16x2 b) { return {a.y, b.y}; }
__GPU_FN __GPU_16x2 __lowhigh2highlow(__GPU_16x2 v) { return {v.y, v.x}; }

// ---- Arithmetic.

#define __GPU_16_PAIR_1(pair, one) __GPU_FN __GPU_16x2 pair(__GPU_16x2 a) { return {one(a.x), one(a.y)}; }
#define __GPU_16_PAIR_2(pair, one) \
    __GPU_FN __GPU_16x2 pair(__GPU_16x2 a, __GPU_16x2 b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define __GPU_16_PAIR_3(pair, one)                                       \
    __GPU_FN __GPU_16x2 pair(__GPU_16x2 a, __GPU_16x2 b, __GPU_16x2 c) { \
        return {one(a.x, b.x, c.x), one(a.y, b.y, c.y)};                 \
    }

#ifdef __GPU_16_PTX
#define __GPU_16_BASIC(name, op)                                                               \
    __GPU_FN __GPU_16 __h##name(__GPU_16 a, __GPU_16 b) {                                      \
        asm(#name ".rn." __GPU_16_PTX " %0, %1, %2;" : "=h"(a.__x) : "h"(a.__x), "h"(b.__x));  \
        return a;                                                                              \
    }                                                                                          \
    __GPU_FN __GPU_16x2 __h##name##2(__GPU_16x2 a, __GPU_16x2 b) {                             \
        unsigned r;                                                                            \
        asm(#name ".rn." __GPU_16_PTX "x2 %0, %1, %2;"                                         \
            : "=r"(r) : "r"(__gpu::bits<unsigned>(a)), "r"(__gpu::bits<unsigned>(b)));         \
        return __gpu::bits<__GPU_16x2>(r);                                                     \
    }
__GPU_FN __GPU_16 __hfma(__GPU_16 a, __GPU_16 b, __GPU_16 c) {
    asm("fma.rn." __GPU_16_PTX " %0, %1, %2, %3;" : "=h"(a.__x) : "h"(a.__x), "h"(b.__x), "h"(c.__x));
    return a;
}
__GPU_FN __GPU_16x2 __hfma2(__GPU_16x2 a, __GPU_16x2 b, __GPU_16x2 c) {
    unsigned r;
    asm("fma.rn." __GPU_16_PTX "x2 %0, %1, %2, %3;"
        : "=r"(r) : "r"(__gpu::bits<unsigned>(a)), "r"(__gpu::bits<unsigned>(b)), "r"(__gpu::bits<unsigned>(c)));
    return __gpu::bits<__GPU_16x2>(r);
}
#else
#define __GPU_16_BASIC(name, op)                                                      \
    __GPU_FN __GPU_16 __h##name(__GPU_16 a, __GPU_16 b) { return float(a) op float(b); } \
    __GPU_16_PAIR_2(__h##name##2, __h##name)
__GPU_FN __GPU_16 __hfma(__GPU_16 a, __GPU_16 b, __GPU_16 c) {
#if defined(__GPU_AMD) && !defined(__GPU_16_FROM_HALF)
    using __gpu::bits;
    return bits<__half>(__builtin_fmaf16(bits<_Float16>(a), bits<_Float16>(b), bits<_Float16>(c)));
#else
    // The product is exact. An inexact sum is made odd, so that it cannot pass for a tie.
    const double product = double(a) * double(b), sum = product + double(c), part = sum - product;
    const double lost = (product - (sum - part)) + (double(c) - part);
    long long word = __gpu::bits<long long>(sum);
    if ((lost < 0 || lost > 0) && !(word & 1)) word += (lost < 0) == (sum < 0) ? 1 : -1;
    return __gpu::bits<double>(word);
#endif
}
__GPU_16_PAIR_3(__hfma2, __hfma)
#endif
__GPU_16_BASIC(add, +) __GPU_16_BASIC(sub, -) __GPU_16_BASIC(mul, *)

#define __GPU_16_FORMS(name)                                                                          \
    __GPU_FN __GPU_16 name##_rn(__GPU_16 a, __GPU_16 b) { return name(a, b); }                        \
    __GPU_FN __GPU_16x2 name##2_rn(__GPU_16x2 a, __GPU_16x2 b) { return name##2(a, b); }              \
    __GPU_FN __GPU_16 name##_sat(__GPU_16 a, __GPU_16 b) { return __saturatef(name(a, b)); }          \
    __GPU_16_PAIR_2(name##2_sat, name##_sat)
__GPU_16_FORMS(__hadd) __GPU_16_FORMS(__hsub) __GPU_16_FORMS(__hmul)

__GPU_FN __GPU_16 __hdiv(__GPU_16 a, __GPU_16 b) { return float(a) / float(b); }
__GPU_FN __GPU_16 __hneg(__GPU_16 a) { return a.__x ^= 0x8000, a; }
__GPU_FN __GPU_16 __habs(__GPU_16 a) { return a.__x &= 0x7fff, a; }
__GPU_FN bool __hisnan(__GPU_16 a) { return float(a) != float(a); }
__GPU_FN int __hisinf(__GPU_16 a) { return isinf(float(a)) ? (a.__x >> 15 ? -1 : 1) : 0; }
__GPU_FN __GPU_16 __hmax(__GPU_16 a, __GPU_16 b) { return fmaxf(a, b); }
__GPU_FN __GPU_16 __hmin(__GPU_16 a, __GPU_16 b) { return fminf(a, b); }
__GPU_FN __GPU_16 __hmax_nan(__GPU_16 a, __GPU_16 b) { return __hisnan(a) ? a : __hisnan(b) ? b : __hmax(a, b); }
__GPU_FN __GPU_16 __hmin_nan(__GPU_16 a, __GPU_16 b) { return __hisnan(a) ? a : __hisnan(b) ? b : __hmin(a, b); }
__GPU_FN __GPU_16 __hfma_sat(__GPU_16 a, __GPU_16 b, __GPU_16 c) { return __saturatef(__hfma(a, b, c)); }
__GPU_FN __GPU_16 __hfma_relu(__GPU_16 a, __GPU_16 b, __GPU_16 c) { return __hmax_nan(__hfma(a, b, c), __GPU_16(0.0f)); }
__GPU_16_PAIR_1(__hneg2, __hneg) __GPU_16_PAIR_1(__habs2, __habs) __GPU_16_PAIR_1(__hisnan2, __hisnan)
__GPU_16_PAIR_2(__h2div, __hdiv) __GPU_16_PAIR_2(__hmax2, __hmax) __GPU_16_PAIR_2(__hmin2, __hmin)
__GPU_16_PAIR_2(__hmax2_nan, __hmax_nan) __GPU_16_PAIR_2(__hmin2_nan, __hmin_nan)
__GPU_16_PAIR_3(__hfma2_sat, __hfma_sat) __GPU_16_PAIR_3(__hfma2_relu, __hfma_relu)
__GPU_FN __GPU_16x2 __hcmadd(__GPU_16x2 a, __GPU_16x2 b, __GPU_16x2 c) {
    return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

#define __GPU_16_MATH(name, result)                                            \
    __GPU_FN __GPU_16 h##name(__GPU_16 a) { float x = a; return result; }      \
    __GPU_16_PAIR_1(h2##name, h##name)
__GPU_16_MATH(sqrt, sqrtf(x)) __GPU_16_MATH(rsqrt, rsqrtf(x)) __GPU_16_MATH(rcp, 1 / x)
__GPU_16_MATH(exp, expf(x)) __GPU_16_MATH(exp2, exp2f(x)) __GPU_16_MATH(exp10, exp10f(x))
__GPU_16_MATH(log, logf(x)) __GPU_16_MATH(log2, log2f(x)) __GPU_16_MATH(log10, log10f(x))
__GPU_16_MATH(sin, sinf(x)) __GPU_16_MATH(cos, cosf(x)) __GPU_16_MATH(tanh, tanhf(x))
__GPU_16_MATH(ceil, ceilf(x)) __GPU_16_MATH(floor, floorf(x)) __GPU_16_MATH(trunc, truncf(x))
__GPU_16_MATH(rint, rintf(x)) __GPU_16_MATH(tanh_approx, tanhf(x))

// ---- Comparisons. Those that end in `u` are true if either side is NaN.

#define __GPU_16_COMPARISON(name, test)                                                               \
    __GPU_FN bool __h##name(__GPU_16 left, __GPU_16 right) { float a = left, b = right; return test; } \
    __GPU_16_PAIR_2(__h##name##2, __h##name)                                                          \
    __GPU_FN bool __hb##name##2(__GPU_16x2 a, __GPU_16x2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
    __GPU_FN unsigned __h##name##2_mask(__GPU_16x2 a, __GPU_16x2 b) {                                 \
        return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u;                     \
    }
__GPU_16_COMPARISON(eq, a == b) __GPU_16_COMPARISON(ne, a < b || a > b)
__GPU_16_COMPARISON(lt, a < b) __GPU_16_COMPARISON(le, a <= b)
__GPU_16_COMPARISON(gt, a > b) __GPU_16_COMPARISON(ge, a >= b)
__GPU_16_COMPARISON(equ, !(a < b || a > b)) __GPU_16_COMPARISON(neu, a != b)
__GPU_16_COMPARISON(ltu, !(a >= b)) __GPU_16_COMPARISON(leu, !(a > b))
__GPU_16_COMPARISON(gtu, !(a <= b)) __GPU_16_COMPARISON(geu, !(a < b))

// ---- Operators.

#define __GPU_16_OPERATOR(T, op, function)                                   \
    __GPU_FN T operator op(const T& a, const T& b) { return function(a, b); } \
    __GPU_FN T& operator op##=(T& a, const T& b) { return a = function(a, b); }
#define __GPU_16_ORDER(T, op, function) __GPU_FN bool operator op(const T& a, const T& b) { return function(a, b); }
#define __GPU_16_OPERATORS(T, n, b, divide, one)                                                      \
    __GPU_16_OPERATOR(T, +, __hadd##n) __GPU_16_OPERATOR(T, -, __hsub##n)                             \
    __GPU_16_OPERATOR(T, *, __hmul##n) __GPU_16_OPERATOR(T, /, divide)                                \
    __GPU_16_ORDER(T, ==, __h##b##eq##n) __GPU_16_ORDER(T, !=, __h##b##neu##n)                        \
    __GPU_16_ORDER(T, <, __h##b##lt##n) __GPU_16_ORDER(T, <=, __h##b##le##n)                          \
    __GPU_16_ORDER(T, >, __h##b##gt##n) __GPU_16_ORDER(T, >=, __h##b##ge##n)                          \
    __GPU_FN T operator+(const T& a) { return a; }                                                    \
    __GPU_FN T operator-(const T& a) { return __hneg##n(a); }                                         \
    __GPU_FN T& operator++(T& a) { return a += one; }                                                 \
    __GPU_FN T& operator--(T& a) { return a -= one; }                                                 \
    __GPU_FN T operator++(T& a, int) { T old = a; return ++a, old; }                                  \
    __GPU_FN T operator--(T& a, int) { T old = a; return --a, old; }
#ifndef __GPU_16_NO_OPERATORS
__GPU_16_OPERATORS(__GPU_16, , , __hdiv, __GPU_16(1.0f))
#endif
#ifndef __GPU_16x2_NO_OPERATORS
__GPU_16_OPERATORS(__GPU_16x2, 2, b, __h2div, __GPU_16_SPREAD(1.0f))
#endif

// ---- Shuffles, memory and atomics.

#define __GPU_16_SHUFFLE(name, Lane)                                                                  \
    __GPU_FN __GPU_16 name(unsigned mask, __GPU_16 a, Lane lane, int width = 32) {          \
        return a.__x = name(mask, unsigned(a.__x), lane, width), a;                                   \
    }                                                                                                 \
    __GPU_FN __GPU_16x2 name(unsigned mask, __GPU_16x2 a, Lane lane, int width = 32) {      \
        return __gpu::bits<__GPU_16x2>(name(mask, __gpu::bits<unsigned>(a), lane, width));            \
    }
__GPU_16_SHUFFLE(__shfl_sync, int) __GPU_16_SHUFFLE(__shfl_xor_sync, int)
__GPU_16_SHUFFLE(__shfl_up_sync, unsigned) __GPU_16_SHUFFLE(__shfl_down_sync, unsigned)

#ifdef __GPU_NVRTC
#define __GPU_16_LOAD(name)                                                                           \
    __GPU_FN __GPU_16 name(const __GPU_16* at) { return __GPU_16_RAW{name((const unsigned short*)at)}; } \
    __GPU_FN __GPU_16x2 name(const __GPU_16x2* at) { return __gpu::bits<__GPU_16x2>(name((const unsigned*)at)); }
#define __GPU_16_STORE(name)                                                                          \
    __GPU_FN void name(__GPU_16* at, __GPU_16 a) { name((unsigned short*)at, a.__x); }                \
    __GPU_FN void name(__GPU_16x2* at, __GPU_16x2 a) { name((unsigned*)at, __gpu::bits<unsigned>(a)); }
__GPU_16_LOAD(__ldg) __GPU_16_LOAD(__ldca) __GPU_16_LOAD(__ldcg) __GPU_16_LOAD(__ldcs)
__GPU_16_LOAD(__ldlu) __GPU_16_LOAD(__ldcv)
__GPU_16_STORE(__stwb) __GPU_16_STORE(__stcg) __GPU_16_STORE(__stcs) __GPU_16_STORE(__stwt)
#endif

__GPU_FN __GPU_16x2 atomicAdd(__GPU_16x2* address, __GPU_16x2 value) {
    unsigned seen;
#ifdef __GPU_16_PTX_ATOMIC
    asm volatile("atom.add.noftz." __GPU_16_PTX_ATOMIC "x2 %0, [%1], %2;"
                 : "=r"(seen) : "l"(address), "r"(__gpu::bits<unsigned>(value)) : "memory");
#else
    seen = *(volatile unsigned*)address;
    for (unsigned old = ~seen; old != seen;) {
        old = seen;
        seen = atomicCAS((unsigned*)address, old, __gpu::bits<unsigned>(__hadd2(__gpu::bits<__GPU_16x2>(old), value)));
    }
#endif
    return __gpu::bits<__GPU_16x2>(seen);
}

__GPU_FN __GPU_16 atomicAdd(__GPU_16* address, __GPU_16 value) {
    __GPU_16 old;
#if defined(__GPU_16_PTX_ATOMIC)
    asm volatile("atom.add.noftz." __GPU_16_PTX_ATOMIC " %0, [%1], %2;" : "=h"(old.__x) : "l"(address), "h"(value.__x) : "memory");
#elif defined(__GPU_NVRTC) && __CUDA_ARCH__ < 700
    // These GPUs swap nothing smaller than a word.
    unsigned* word = (unsigned*)((size_t)address & ~size_t(3));
    unsigned shift = (size_t)address & 2 ? 16 : 0, seen = *(volatile unsigned*)word, expected;
    do {
        old.__x = (expected = seen) >> shift;
        seen = atomicCAS(word, expected, (expected & ~(0xffffu << shift)) | unsigned(__hadd(old, value).__x) << shift);
    } while (seen != expected);
#else
    unsigned short seen = *(volatile unsigned short*)address;
    do {
        old.__x = seen;
        seen = atomicCAS((unsigned short*)address, seen, __hadd(old, value).__x);
    } while (seen != old.__x);
#endif
    return old;
}

#undef __GPU_16
#undef __GPU_16x2
#undef __GPU_16_RAW
#undef __GPU_16x2_RAW
#undef __GPU_16_NAME
#undef __GPU_16x2_NAME
#undef __GPU_16_JOIN
#undef __GPU_16_SPREAD
#undef __GPU_16_FROM_HALF
#undef __GPU_16_PTX
#undef __GPU_16_PTX_ATOMIC
#undef __GPU_16_BASIC
#undef __GPU_16_NO_OPERATORS
#undef __GPU_16x2_NO_OPERATORS
