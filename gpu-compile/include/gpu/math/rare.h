// The functions of C's and CUDA's math library that few kernels use, in terms of the others.
#ifndef __GPU_MATH_RARE_H
#define __GPU_MATH_RARE_H

#ifndef FP_NAN
#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
#endif

template <class T, __gpu::when<__gpu::number<T>()> = 0> __GPU_INLINE int fpclassify(T x) {
    bool tiny = fabs(x) < (__gpu::same<T, float>() ? 0x1p-126 : 0x1p-1022);
    return isnan(x) ? FP_NAN : isinf(x) ? FP_INFINITE : x == 0 ? FP_ZERO : tiny ? FP_SUBNORMAL : FP_NORMAL;
}
template <class T, __gpu::when<__gpu::number<T>()> = 0> __GPU_INLINE bool isnormal(T x) { return fpclassify(x) == FP_NORMAL; }
#define __GPU_QUIETLY(name, test) \
    template <class A, class B, __gpu::when<__gpu::number<A>() && __gpu::number<B>()> = 0> constexpr bool name(A x, B y) { return test; }
__GPU_QUIETLY(isunordered, x != x || y != y) __GPU_QUIETLY(islessgreater, x < y || x > y)
__GPU_QUIETLY(isgreater, x > y) __GPU_QUIETLY(isgreaterequal, x >= y)
__GPU_QUIETLY(isless, x < y) __GPU_QUIETLY(islessequal, x <= y)

#ifndef __GPU_NVRTC
#define __GPU_XY_QUOTIENT(T) (T x, T y, int* quotient)
#define __GPU_COORDINATES(T) (int count, const T* all)
// Only the quotient's low three bits count, so eight times the divisor may go first.
__GPU_REAL(T, remquo, __GPU_XY_QUOTIENT, (x, y, quotient),
    T rest = remainder(x, y), low = rint(fmod(x, 8 * fabs(y)) / y - rest / y);
    *quotient = isfinite(low) ? int(low) % 8 : 0;
    return rest;)
__GPU_REAL(T, norm, __GPU_COORDINATES, (count, all),
    T length = 0;
    for (int i = 0; i < count; i++) length = hypot(length, all[i]);
    return length;)
__GPU_REAL(T, rnorm, __GPU_COORDINATES, (count, all), return 1 / norm_of(count, all);)
#endif

#endif
