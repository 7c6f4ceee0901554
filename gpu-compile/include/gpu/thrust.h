// The parts of Thrust and of `cuda::` that are the standard library under another name.
#if !defined(__GPU_THRUST_H) && !defined(__GPU_TOOLKIT_HEADERS)
#define __GPU_THRUST_H
#include <gpu/std/complex.h>
#include <gpu/std/tuple.h>

namespace cuda {
template <class A, class B> constexpr auto ceil_div(A a, B b) { return a / b + (a % b != 0); }
template <class T = void> struct maximum {
    template <class A> constexpr A operator()(const A& a, const A& b) const { return a < b ? b : a; }
};
template <class T = void> struct minimum {
    template <class A> constexpr A operator()(const A& a, const A& b) const { return b < a ? b : a; }
};
}

namespace thrust {
using cuda::maximum, cuda::minimum;
using std::tuple, std::tuple_size, std::tuple_element, std::make_tuple, std::tie, std::get, std::pair, std::make_pair;
using std::min, std::max, std::swap, std::plus, std::minus, std::multiplies, std::divides, std::modulus, std::negate;
using std::less, std::greater, std::less_equal, std::greater_equal, std::equal_to, std::not_equal_to;
using std::complex, std::abs, std::arg, std::norm, std::conj, std::polar, std::exp, std::log, std::sqrt, std::pow, std::sin, std::cos;
template <class T> constexpr T* raw_pointer_cast(T* pointer) { return pointer; }

// A thread runs an algorithm by itself, whichever policy it names.
struct __gpu_policy {};
constexpr __gpu_policy seq{}, device{};
#define __GPU_ALONE(name) \
    template <class... A> constexpr auto name(__gpu_policy, A... arguments) { return std::name(arguments...); }
__GPU_ALONE(sort) __GPU_ALONE(fill) __GPU_ALONE(copy) __GPU_ALONE(lower_bound) __GPU_ALONE(upper_bound)
__GPU_ALONE(binary_search) __GPU_ALONE(min_element) __GPU_ALONE(max_element) __GPU_ALONE(find) __GPU_ALONE(reverse)
}

#endif
