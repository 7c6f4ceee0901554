// C++'s rule that a math function takes integers, or a mix of types, as doubles.

#define __GPU_PROMOTE_1(name)                                \
    template <class T, __gpu::when<__gpu::integral<T>()> = 0>   \
    __GPU_INLINE auto name(T x) { return name(double(x)); }
#define __GPU_PROMOTE_2(name)                                                                      \
    template <class A, class B,                                                                    \
              __gpu::when<__gpu::number<A>() && __gpu::number<B>() && (__gpu::integral<A>() || !__gpu::same<A, B>())> = 0> \
    __GPU_INLINE double name(A x, B y) { return name(double(x), double(y)); }
#define __GPU_PROMOTE_3(name)                                                                      \
    template <class A, class B, class C,                                                           \
              __gpu::when<__gpu::number<A>() && __gpu::number<B>() && __gpu::number<C>() &&        \
                          (__gpu::integral<A>() || !__gpu::same<A, B>() || !__gpu::same<A, C>())> = 0> \
    __GPU_INLINE double name(A x, B y, C z) { return name(double(x), double(y), double(z)); }
#define __GPU_PROMOTE_FIRST(name)                             \
    template <class T, __gpu::when<__gpu::integral<T>()> = 0> \
    __GPU_INLINE double name(T x, int n) { return name(double(x), n); }

__GPU_PROMOTE_1(fabs) __GPU_PROMOTE_1(floor) __GPU_PROMOTE_1(ceil) __GPU_PROMOTE_1(trunc)
__GPU_PROMOTE_1(rint) __GPU_PROMOTE_1(nearbyint) __GPU_PROMOTE_1(round) __GPU_PROMOTE_1(sqrt)
__GPU_PROMOTE_1(rsqrt) __GPU_PROMOTE_1(cbrt) __GPU_PROMOTE_1(exp) __GPU_PROMOTE_1(exp2)
__GPU_PROMOTE_1(exp10) __GPU_PROMOTE_1(expm1) __GPU_PROMOTE_1(log) __GPU_PROMOTE_1(log2)
__GPU_PROMOTE_1(log10) __GPU_PROMOTE_1(log1p) __GPU_PROMOTE_1(sin) __GPU_PROMOTE_1(cos)
__GPU_PROMOTE_1(tan) __GPU_PROMOTE_1(asin) __GPU_PROMOTE_1(acos) __GPU_PROMOTE_1(atan)
__GPU_PROMOTE_1(sinh) __GPU_PROMOTE_1(cosh) __GPU_PROMOTE_1(tanh) __GPU_PROMOTE_1(asinh)
__GPU_PROMOTE_1(acosh) __GPU_PROMOTE_1(atanh) __GPU_PROMOTE_1(erf) __GPU_PROMOTE_1(erfc)
__GPU_PROMOTE_1(lgamma) __GPU_PROMOTE_1(tgamma) __GPU_PROMOTE_1(isnan) __GPU_PROMOTE_1(isinf)
__GPU_PROMOTE_1(isfinite) __GPU_PROMOTE_1(signbit)
__GPU_PROMOTE_2(pow) __GPU_PROMOTE_2(atan2) __GPU_PROMOTE_2(hypot) __GPU_PROMOTE_2(fmod)
__GPU_PROMOTE_2(remainder) __GPU_PROMOTE_2(fmin) __GPU_PROMOTE_2(fmax) __GPU_PROMOTE_2(fdim)
__GPU_PROMOTE_2(copysign) __GPU_PROMOTE_3(fma) __GPU_PROMOTE_FIRST(ldexp)
