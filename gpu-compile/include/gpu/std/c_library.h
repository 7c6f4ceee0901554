// The C library's names, in `std` and `cuda::std`.
#ifndef __GPU_STD_C_LIBRARY_H
#define __GPU_STD_C_LIBRARY_H

#include <gpu/math/rare.h>

#define __GPU_BOTH_TYPES(name) using ::name; using ::name##f;

namespace std {
using ::size_t, ::ptrdiff_t;
typedef decltype(nullptr) nullptr_t;
enum class byte : unsigned char {};
#include <gpu/std/int_types.h>

using ::abs, ::labs, ::llabs, ::isnan, ::isinf, ::isfinite, ::signbit, ::memcpy, ::memset, ::printf;
__GPU_BOTH_TYPES(fabs) __GPU_BOTH_TYPES(floor) __GPU_BOTH_TYPES(ceil) __GPU_BOTH_TYPES(trunc)
__GPU_BOTH_TYPES(rint) __GPU_BOTH_TYPES(nearbyint) __GPU_BOTH_TYPES(round) __GPU_BOTH_TYPES(lrint)
__GPU_BOTH_TYPES(lround) __GPU_BOTH_TYPES(llrint) __GPU_BOTH_TYPES(llround) __GPU_BOTH_TYPES(copysign)
__GPU_BOTH_TYPES(fma) __GPU_BOTH_TYPES(fmin) __GPU_BOTH_TYPES(fmax) __GPU_BOTH_TYPES(fdim)
__GPU_BOTH_TYPES(fmod) __GPU_BOTH_TYPES(remainder) __GPU_BOTH_TYPES(modf) __GPU_BOTH_TYPES(frexp)
__GPU_BOTH_TYPES(ldexp) __GPU_BOTH_TYPES(scalbn) __GPU_BOTH_TYPES(ilogb) __GPU_BOTH_TYPES(logb)
__GPU_BOTH_TYPES(nextafter) __GPU_BOTH_TYPES(nan) __GPU_BOTH_TYPES(sqrt) __GPU_BOTH_TYPES(cbrt)
__GPU_BOTH_TYPES(hypot) __GPU_BOTH_TYPES(pow) __GPU_BOTH_TYPES(exp) __GPU_BOTH_TYPES(exp2)
__GPU_BOTH_TYPES(expm1) __GPU_BOTH_TYPES(log) __GPU_BOTH_TYPES(log2) __GPU_BOTH_TYPES(log10)
__GPU_BOTH_TYPES(log1p) __GPU_BOTH_TYPES(sin) __GPU_BOTH_TYPES(cos) __GPU_BOTH_TYPES(tan)
__GPU_BOTH_TYPES(asin) __GPU_BOTH_TYPES(acos) __GPU_BOTH_TYPES(atan) __GPU_BOTH_TYPES(atan2)
__GPU_BOTH_TYPES(sinh) __GPU_BOTH_TYPES(cosh) __GPU_BOTH_TYPES(tanh) __GPU_BOTH_TYPES(asinh)
__GPU_BOTH_TYPES(acosh) __GPU_BOTH_TYPES(atanh) __GPU_BOTH_TYPES(erf) __GPU_BOTH_TYPES(erfc)
__GPU_BOTH_TYPES(lgamma) __GPU_BOTH_TYPES(tgamma) __GPU_BOTH_TYPES(scalbln) __GPU_BOTH_TYPES(remquo)
using ::isnormal, ::fpclassify, ::isunordered, ::isgreater, ::isgreaterequal, ::isless, ::islessequal, ::islessgreater;
typedef float float_t;
typedef double double_t;
template <class T> __GPU_INLINE T hypot(T x, T y, T z) { return hypot(hypot(x, y), z); }
}

// An alias, so that a specialisation written in either namespace serves both.
#ifndef __GPU_TOOLKIT_HEADERS
namespace cuda {
namespace std = ::std;
}
#endif

#endif
