// C's math library. The transcendental functions come from the best source that the target has:
// the system's libm on the CPU, ROCm's device library under hiprtc, and otherwise our own.

#if defined(__GPU_CPU) && !defined(GPU_SOFT_MATH)
#define __GPU_MATH_F32(name) __builtin_##name##f
#define __GPU_MATH_F64(name) __builtin_##name
#define __GPU_MATH_DECLARE(name, ...)
#elif defined(__GPU_ROCM_LIBRARIES) && !defined(GPU_SOFT_MATH)
#define __GPU_MATH_F32(name) __ocml_##name##_f32
#define __GPU_MATH_F64(name) __ocml_##name##_f64
#define __GPU_MATH_DECLARE(name, single, both)                          \
    extern "C" __device__ __attribute__((pure)) float __ocml_##name##_f32 single; \
    extern "C" __device__ __attribute__((pure)) double __ocml_##name##_f64 both;
#else
#define __GPU_SOFT_MATH 1
#define __GPU_MATH_F32(name) __gpu::soft::name
#define __GPU_MATH_F64(name) __gpu::soft::name
#define __GPU_MATH_DECLARE(name, ...)
#endif

// Defines `namef` and the float overload of `name`, given `name`'s body for either type `T`.
#define __GPU_REAL(R, name, parameters, arguments, ...)                                     \
    namespace __gpu { template <class T> __GPU_INLINE R name##_of parameters(T) { __VA_ARGS__ } } \
    __GPU_FN auto name##f parameters(float) { return __gpu::name##_of<float> arguments; }   \
    __GPU_FN auto name parameters(float) { return __gpu::name##_of<float> arguments; }      \
    __GPU_FN auto name parameters(double) { return __gpu::name##_of<double> arguments; }
#define __GPU_X(T) (T x)
#define __GPU_XY(T) (T x, T y)
#define __GPU_XYZ(T) (T x, T y, T z)
#define __GPU_XYZW(T) (T x, T y, T z, T w)
#define __GPU_XN(T) (T x, int n)
#define __GPU_REAL_1(name, ...) __GPU_REAL(T, name, __GPU_X, (x), __VA_ARGS__)
#define __GPU_REAL_2(name, ...) __GPU_REAL(T, name, __GPU_XY, (x, y), __VA_ARGS__)

#define __GPU_MATH_FROM(name, parameters, arguments, single, both)       \
    __GPU_FN float name##f parameters(float) { return single arguments; } \
    __GPU_FN float name parameters(float) { return single arguments; }   \
    __GPU_FN double name parameters(double) { return both arguments; }

// ---- Exact operations, which every target does inline.

#define __GPU_EXACT(name) __GPU_MATH_FROM(name, __GPU_X, (x), __builtin_##name##f, __builtin_##name)
__GPU_EXACT(fabs) __GPU_EXACT(floor) __GPU_EXACT(ceil) __GPU_EXACT(trunc)
__GPU_EXACT(rint) __GPU_EXACT(nearbyint) __GPU_EXACT(round)
__GPU_MATH_FROM(copysign, __GPU_XY, (x, y), __builtin_copysignf, __builtin_copysign)
__GPU_MATH_FROM(fma, __GPU_XYZ, (x, y, z), __builtin_fmaf, __builtin_fma)

#ifdef __GPU_NVIDIA
__GPU_MATH_FROM(sqrt, __GPU_X, (x), __nvvm_sqrt_rn_f, __nvvm_sqrt_rn_d)
#else
__GPU_EXACT(sqrt)
#endif

#if defined(__x86_64__) && defined(__GPU_CPU)
namespace __gpu {
__GPU_FN bool is_negative(float x) { return bits<int>(x) < 0; }
__GPU_FN bool is_negative(double x) { return bits<long long>(x) < 0; }
}
// The builtins would be calls to libm, which stop a loop from being vectorised.
// As on a GPU, -0 is less than +0.
__GPU_REAL_2(fmin, return (x < y) | (y != y) | ((x == y) & __gpu::is_negative(x)) ? x : y;)
__GPU_REAL_2(fmax, return (x > y) | (y != y) | ((x == y) & __gpu::is_negative(y)) ? x : y;)
#else
__GPU_MATH_FROM(fmin, __GPU_XY, (x, y), __builtin_fminf, __builtin_fmin)
__GPU_MATH_FROM(fmax, __GPU_XY, (x, y), __builtin_fmaxf, __builtin_fmax)
#endif

#define __GPU_FLOAT_MIN_MAX(R, A, B)                      \
    __GPU_FN R min(A a, B b) { return fmin(R(a), R(b)); } \
    __GPU_FN R max(A a, B b) { return fmax(R(a), R(b)); }
__GPU_FLOAT_MIN_MAX(float, float, float)
__GPU_FLOAT_MIN_MAX(double, double, double)
__GPU_FLOAT_MIN_MAX(double, float, double)
__GPU_FLOAT_MIN_MAX(double, double, float)
__GPU_FN float abs(float x) { return fabs(x); }
__GPU_FN double abs(double x) { return fabs(x); }

#define __GPU_CLASSIFY(T, suffix)                                               \
    __GPU_FN constexpr bool isnan(T x) { return __builtin_isnan(x); }           \
    __GPU_FN constexpr bool isinf(T x) { return __builtin_isinf(x); }           \
    __GPU_FN constexpr bool isfinite(T x) { return __builtin_isfinite(x); }     \
    __GPU_FN bool signbit(T x) { return __builtin_signbit(x); }                 \
    __GPU_FN int __isnan##suffix(T x) { return isnan(x); }                      \
    __GPU_FN int __isinf##suffix(T x) { return isinf(x); }                      \
    __GPU_FN int __finite##suffix(T x) { return isfinite(x); }                  \
    __GPU_FN int __signbit##suffix(T x) { return signbit(x); }
__GPU_CLASSIFY(float, f)
__GPU_CLASSIFY(double, )
__GPU_FN float nanf(const char*) { return NAN; }
__GPU_FN double nan(const char*) { return NAN; }

#include <gpu/math/exponent.h>

__GPU_REAL_2(fdim, return x <= y ? T(0) : x - y;)
__GPU_REAL(long, lrint, __GPU_X, (x), return long(rint(x));)
__GPU_REAL(long, lround, __GPU_X, (x), return long(round(x));)
__GPU_REAL(long long, llrint, __GPU_X, (x), return (long long)rint(x);)
__GPU_REAL(long long, llround, __GPU_X, (x), return (long long)round(x);)
__GPU_FN float fdividef(float x, float y) { return x / y; }
__GPU_FN double fdivide(double x, double y) { return x / y; }

// ---- Fast forms.

#ifdef __GPU_SOFT_MATH
#include <gpu/math/soft_exponential.h>
#include <gpu/math/soft_trigonometric.h>
#include <gpu/math/soft_special.h>
#endif

#if defined(__GPU_NVIDIA)
__GPU_FN float __exp2f(float x) { return __nvvm_ex2_approx_f(x); }
__GPU_FN float __log2f(float x) { return __nvvm_lg2_approx_f(x); }
__GPU_FN float __sinf(float x) { return __nvvm_sin_approx_f(x); }
__GPU_FN float __cosf(float x) { return __nvvm_cos_approx_f(x); }
__GPU_FN float __fdividef(float x, float y) { return __nvvm_div_approx_f(x, y); }
#elif defined(__GPU_AMD)
__GPU_FN float __exp2f(float x) { return __builtin_amdgcn_exp2f(x); }
__GPU_FN float __log2f(float x) { return __builtin_amdgcn_logf(x); }
// The instructions take turns, not radians.
__GPU_FN float __sinf(float x) { return __builtin_amdgcn_sinf(__builtin_amdgcn_fractf(x * float(0.5 / M_PI))); }
__GPU_FN float __cosf(float x) { return __builtin_amdgcn_cosf(__builtin_amdgcn_fractf(x * float(0.5 / M_PI))); }
__GPU_FN float __fdividef(float x, float y) { return x * __builtin_amdgcn_rcpf(y); }
#else
__GPU_FN float __exp2f(float x) { return __GPU_MATH_F32(exp2)(x); }
__GPU_FN float __log2f(float x) { return __GPU_MATH_F32(log2)(x); }
__GPU_FN float __sinf(float x) { return __GPU_MATH_F32(sin)(x); }
__GPU_FN float __cosf(float x) { return __GPU_MATH_F32(cos)(x); }
__GPU_FN float __fdividef(float x, float y) { return x / y; }
#endif
__GPU_FN float __expf(float x) { return __exp2f(x * float(M_LOG2E)); }
__GPU_FN float __exp10f(float x) { return __exp2f(x * float(M_LN10 / M_LN2)); }
__GPU_FN float __logf(float x) { return __log2f(x) * float(M_LN2); }
__GPU_FN float __log10f(float x) { return __log2f(x) * float(M_LN2 / M_LN10); }
__GPU_FN float __tanf(float x) { return __fdividef(__sinf(x), __cosf(x)); }
__GPU_FN float __powf(float x, float y) { return __exp2f(y * __log2f(x)); }
__GPU_FN void __sincosf(float x, float* sine, float* cosine) { *sine = __sinf(x), *cosine = __cosf(x); }
__GPU_FN float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

// ---- Transcendental functions.

#define __GPU_MATH_1(name)                          \
    __GPU_MATH_DECLARE(name, (float), (double))     \
    __GPU_MATH_FROM(name, __GPU_X, (x), __GPU_MATH_F32(name), __GPU_MATH_F64(name))
#define __GPU_MATH_2(name)                                      \
    __GPU_MATH_DECLARE(name, (float, float), (double, double))  \
    __GPU_MATH_FROM(name, __GPU_XY, (x, y), __GPU_MATH_F32(name), __GPU_MATH_F64(name))

#if defined(__GPU_FAST_MATH) && !defined(__GPU_CPU)
#define __GPU_MATH_WITH_FAST_FORM(name)         \
    __GPU_MATH_DECLARE(name, (float), (double)) \
    __GPU_MATH_FROM(name, __GPU_X, (x), __##name##f, __GPU_MATH_F64(name))
#else
#define __GPU_MATH_WITH_FAST_FORM(name) __GPU_MATH_1(name)
#endif

__GPU_MATH_WITH_FAST_FORM(exp) __GPU_MATH_WITH_FAST_FORM(exp2) __GPU_MATH_WITH_FAST_FORM(log)
__GPU_MATH_WITH_FAST_FORM(log2) __GPU_MATH_WITH_FAST_FORM(log10) __GPU_MATH_WITH_FAST_FORM(sin)
__GPU_MATH_WITH_FAST_FORM(cos) __GPU_MATH_WITH_FAST_FORM(tan)
__GPU_MATH_1(expm1) __GPU_MATH_1(log1p) __GPU_MATH_1(cbrt)
__GPU_MATH_1(asin) __GPU_MATH_1(acos) __GPU_MATH_1(atan)
__GPU_MATH_1(sinh) __GPU_MATH_1(cosh) __GPU_MATH_1(tanh)
__GPU_MATH_1(asinh) __GPU_MATH_1(acosh) __GPU_MATH_1(atanh)
__GPU_MATH_1(erf) __GPU_MATH_1(erfc) __GPU_MATH_1(lgamma) __GPU_MATH_1(tgamma)
__GPU_MATH_2(pow) __GPU_MATH_2(atan2) __GPU_MATH_2(hypot) __GPU_MATH_2(fmod) __GPU_MATH_2(remainder)

__GPU_FN float pow(float x, int n) { return pow(x, float(n)); }
__GPU_FN double pow(double x, int n) { return pow(x, double(n)); }
__GPU_FN float __tanhf(float x) { return tanh(x); }

#if defined(__GPU_CPU) && !defined(__GPU_SOFT_MATH)
// Clang has no builtins for the Bessel functions, so libm's are declared under other names.
#define __GPU_BESSEL(name)                                \
    extern "C" double __gpu_##name(double) asm(#name);    \
    __GPU_MATH_FROM(name, __GPU_X, (x), __gpu_##name, __gpu_##name)
#elif !defined(__GPU_SOFT_MATH)
#define __GPU_BESSEL(name) __GPU_MATH_1(name)
#endif
#ifdef __GPU_BESSEL
__GPU_BESSEL(j0) __GPU_BESSEL(j1) __GPU_BESSEL(y0) __GPU_BESSEL(y1)
#endif
