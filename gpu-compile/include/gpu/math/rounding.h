// Arithmetic and conversions with a named rounding mode.
//
// No target switches its mode. Each computes the nearest result and the sign of its error, then
// steps to the neighbour if the mode asks.
#if !defined(__GPU_ROUNDING_H) && !defined(__GPU_NVRTC)
#define __GPU_ROUNDING_H

namespace __gpu {

// Hides where x came from, so that it is not fused into a multiply-add.
template <class T> __GPU_INLINE T unfused(T x) {
#if defined(__GPU_AMD)
    asm("" : "+v"(x));
#elif defined(__GPU_CPU) && defined(__x86_64__)
    asm("" : "+x"(x));
#elif defined(__GPU_CPU)
    asm("" : "+w"(x));
#endif
    return x;
}

#ifdef __GPU_NVIDIA
__GPU_FN float sum(float a, float b) { asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
__GPU_FN double sum(double a, double b) { asm("add.rn.f64 %0, %0, %1;" : "+d"(a) : "d"(b)); return a; }
__GPU_FN float product(float a, float b) { return __nvvm_mul_rn_f(a, b); }
__GPU_FN double product(double a, double b) { return __nvvm_mul_rn_d(a, b); }
#else
template <class T> __GPU_INLINE T sum(T a, T b) { return unfused(a) + unfused(b); }
template <class T> __GPU_INLINE T product(T a, T b) { return unfused(a * b); }
#endif

// `excess` has the sign of the exact result minus `nearest`.
template <rounding Mode, class T, class E> __GPU_INLINE T directed(T nearest, E excess) {
    if (excess > 0 && (Mode == ru || (Mode == rz && nearest < 0))) return nextafter(nearest, T(INFINITY));
    if (excess < 0 && (Mode == rd || (Mode == rz && nearest > 0))) return nextafter(nearest, T(-INFINITY));
    return nearest;
}

template <class T> __GPU_INLINE T sum_error(T a, T b, T nearest) {
    if (isinf(nearest)) return isfinite(a) && isfinite(b) ? -nearest : 0;
    return fabs(a) > fabs(b) ? b - (nearest - a) : a - (nearest - b);
}

template <rounding Mode, class T> __GPU_INLINE T add(T a, T b) {
    T nearest = sum(a, b);
    if (Mode == rd && nearest == 0) return -sum(-a, -b);
    return directed<Mode>(nearest, sum_error(a, b, nearest));
}
// Errors are taken in double, where those of floats cannot underflow.
template <rounding Mode, class T> __GPU_INLINE T multiply(T a, T b) {
    T nearest = product(a, b);
    return directed<Mode>(nearest, fma(double(a), double(b), -double(nearest)));
}
template <rounding Mode, class T> __GPU_INLINE T divide(T a, T b) {
    T nearest = a / b;
    double rest = fma(-double(nearest), double(b), double(a));
    return directed<Mode>(nearest, b < 0 ? -rest : rest);
}
template <rounding Mode, class T> __GPU_INLINE T square_root(T x) {
    T nearest = sqrt(x);
    return directed<Mode>(nearest, fma(-double(nearest), double(nearest), double(x)));
}
template <rounding Mode> __GPU_INLINE float multiply_add(float a, float b, float c) {
    float nearest = fma(a, b, c);
    double exact = product(double(a), double(b)), total = exact + c;
    if (total == 0) return add<Mode>(exact, double(c));
    return directed<Mode>(nearest, (total - nearest) + sum_error(exact, double(c), total));
}

template <rounding Mode, class T> __GPU_INLINE T whole(T x) {
    return Mode == rn ? rint(x) : Mode == rz ? trunc(x) : Mode == ru ? ceil(x) : floor(x);
}

// One past the largest value of the integer type I.
template <class I> constexpr double integer_end = (I(-1) < 0 ? 1.0 : 2.0) * double(1ull << (8 * sizeof(I) - 1));

// Saturates, as GPUs do. NaN gives zero, or only the top bit where NVIDIA's conversions give that.
template <class I, rounding Mode, class T> __GPU_INLINE I to_integer(T x) {
    constexpr I top_bit = I(1ull << (8 * sizeof(I) - 1)), lowest = I(-1) < 0 ? top_bit : 0;
    x = whole<Mode>(x);
    if (isnan(x)) return sizeof(I) == 8 || sizeof(T) == 8 ? top_bit : 0;
    return x >= T(integer_end<I>) ? I(~lowest) : x <= T(lowest) ? lowest : I(x);
}

template <class T, rounding Mode, class I> __GPU_INLINE T from_integer(I x) {
    T nearest = T(x);
    return directed<Mode>(nearest, nearest >= T(integer_end<I>) ? -1 : (x > I(nearest)) - (x < I(nearest)));
}

}

#define __GPU_ROUNDED_ARITHMETIC(f, T, mode)                                                      \
    __GPU_FN T __##f##add_##mode(T a, T b) { return __gpu::add<__gpu::mode>(a, b); }              \
    __GPU_FN T __##f##sub_##mode(T a, T b) { return __gpu::add<__gpu::mode>(a, -b); }             \
    __GPU_FN T __##f##mul_##mode(T a, T b) { return __gpu::multiply<__gpu::mode>(a, b); }         \
    __GPU_FN T __##f##div_##mode(T a, T b) { return __gpu::divide<__gpu::mode>(a, b); }           \
    __GPU_FN T __##f##rcp_##mode(T x) { return __gpu::divide<__gpu::mode>(T(1), x); }             \
    __GPU_FN T __##f##sqrt_##mode(T x) { return __gpu::square_root<__gpu::mode>(x); }
#define __GPU_ROUNDED_CONVERSION(T, name, I, mode)                                                \
    __GPU_FN I __##T##2##name##_##mode(T x) { return __gpu::to_integer<I, __gpu::mode>(x); }      \
    __GPU_FN T __##name##2##T##_##mode(I x) { return __gpu::from_integer<T, __gpu::mode>(x); }
#define __GPU_ROUNDED_CONVERSIONS(T, mode)                                                        \
    __GPU_ROUNDED_CONVERSION(T, int, int, mode) __GPU_ROUNDED_CONVERSION(T, uint, unsigned, mode) \
    __GPU_ROUNDED_CONVERSION(T, ll, long long, mode) __GPU_ROUNDED_CONVERSION(T, ull, unsigned long long, mode)
#define __GPU_ROUNDED(mode)                                                                       \
    __GPU_ROUNDED_ARITHMETIC(f, float, mode) __GPU_ROUNDED_ARITHMETIC(d, double, mode)            \
    __GPU_ROUNDED_CONVERSIONS(float, mode) __GPU_ROUNDED_CONVERSIONS(double, mode)                \
    __GPU_FN float __fmaf_##mode(float a, float b, float c) { return __gpu::multiply_add<__gpu::mode>(a, b, c); } \
    __GPU_FN float __fmaf_ieee_##mode(float a, float b, float c) { return __fmaf_##mode(a, b, c); } \
    __GPU_FN float __double2float_##mode(double x) { return __gpu::directed<__gpu::mode>(float(x), x - float(x)); }
__GPU_EACH_ROUNDING(__GPU_ROUNDED)

__GPU_FN double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
__GPU_FN float __frsqrt_rn(float x) { return float(1 / sqrt(double(x))); }

#endif
