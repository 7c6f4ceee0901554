// Shifts, divisions and conversions with the results of NVIDIA's instructions, for g++.
// src/host/edges.rs says how code comes here, and src/ir/arithmetic.rs is clang's twin.

#define __GPU_UNCHECKED constexpr __attribute__((always_inline, no_sanitize("shift", "integer-divide-by-zero", "float-cast-overflow"))) inline

namespace __gpu {

// An enumeration counts as the integer that it promotes to.
template <class T> constexpr auto counts(int) -> decltype(T() + 0, true) { return integral<T>() || __is_enum(T); }
template <class T> constexpr bool counts(...) { return false; }
template <class T> constexpr bool whole() {
    if constexpr (integral<T>()) return true;
    else if constexpr (__is_enum(T)) return counts<T>(0);
    else return one_of<T, __int128, unsigned __int128>();
}
template <class T> struct bare { typedef T type; };
template <class T> struct bare<T&> : bare<T> {};
template <class T> struct bare<const T> : bare<T> {};
template <class T> struct bare<volatile T> : bare<T> {};
template <class T> struct bare<const volatile T> : bare<T> {};
template <class T> using plain = typename bare<T>::type;

template <class T> __GPU_UNCHECKED T shift_left(T a, unsigned count) { return count < 8 * sizeof(T) ? a << count : 0; }
template <class T> __GPU_UNCHECKED T shift_right(T a, unsigned count) {
    return count < 8 * sizeof(T) ? a >> count : a < 0 ? -1 : 0;
}
template <class T> __GPU_UNCHECKED T by_zero(T a) { return sizeof(T) == 8 && (a >> 16 >> 16) == 0 ? T(~0u) : T(-1); }
template <class T> __GPU_UNCHECKED T quotient(T a, T b) {
    if (b == 0) return by_zero(a);
    return T(-1) < 0 && b == T(-1) ? T(0 - (unsigned __int128)a) : a / b;
}
template <class T> __GPU_UNCHECKED T modulo(T a, T b) { return b == 0 ? by_zero(a) : T(-1) < 0 && b == T(-1) ? 0 : a % b; }

template <class To, class From> __GPU_UNCHECKED To convert(From x) {
    if constexpr (!integral<To>() || same<To, bool>() || !one_of<From, float, double>()) {
        return To(x);
    } else if constexpr (sizeof(To) < 4) {
        if constexpr (To(-1) < 0) return To(convert<int>(x));
        else return To(convert<unsigned>(x));
    } else {
        constexpr To top = To(1ull << (8 * sizeof(To) - 1)), least = To(-1) < 0 ? top : 0;
        if (x != x) return sizeof(To) == 4 && sizeof(From) == 4 ? 0 : top;
        return x <= From(least) ? least : x >= From(To(~least)) ? To(~least) : To(x);
    }
}

// A float on its way to another type.
template <class From> struct real {
    From value;
    template <class To, when<number<To>()> = 0> __GPU_UNCHECKED operator To() const { return convert<To>(value); }
};
template <class T, when<one_of<T, float, double>()> = 0> __GPU_UNCHECKED real<T> saturating(T x) { return {x}; }
// In a template, the same place may see any type.
template <class T, when<integral<T>()> = 0> __GPU_UNCHECKED T saturating(T x) { return x; }
template <class T, when<!number<plain<T>>()> = 0> __GPU_UNCHECKED T saturating(T&& x) { return static_cast<T&&>(x); }

#define __GPU_COMPOUND(op)                                                                    \
    template <class A, class B> __GPU_UNCHECKED A& operator op##=(A& a, real<B> b) {          \
        if constexpr (integral<plain<A>>()) a = convert<plain<A>>(a op b.value);              \
        else a op##= b.value;                                                                 \
        return a;                                                                             \
    }
__GPU_COMPOUND(+) __GPU_COMPOUND(-) __GPU_COMPOUND(*) __GPU_COMPOUND(/)

template <class T> struct right_operand { T value; };
template <class T> struct left_operand { T value; };
// Numbers are held by value, since a bit-field has no reference.
struct edge {
    template <class B, when<whole<B>()> = 0> __GPU_UNCHECKED right_operand<B> operator=(B b) const { return {b}; }
    template <class B, when<!whole<plain<B>>()> = 0> __GPU_UNCHECKED B&& operator=(B&& b) const { return static_cast<B&&>(b); }
};

#define __GPU_EDGE(op, function, result)                                                                  \
    template <class A, when<whole<A>()> = 0> __GPU_UNCHECKED left_operand<A> operator op(A a, edge) { return {a}; } \
    template <class A, when<!whole<plain<A>>()> = 0> __GPU_UNCHECKED A&& operator op(A&& a, edge) {       \
        return static_cast<A&&>(a);                                                                       \
    }                                                                                                     \
    template <class A, class B> __GPU_UNCHECKED auto operator op(left_operand<A> a, B b) {                \
        if constexpr (whole<B>()) return function<decltype(result)>(a.value, b);                          \
        else return a.value op b;                                                                         \
    }                                                                                                     \
    template <class A, class B> __GPU_UNCHECKED decltype(auto) operator op##=(A&& a, right_operand<B> b) { \
        if constexpr (integral<plain<A>>()) return (a = left_operand<plain<A>>{a} op b.value, a);         \
        else return a op##= b.value;                                                                      \
    }
__GPU_EDGE(<<, shift_left, +a.value)
__GPU_EDGE(>>, shift_right, +a.value)
__GPU_EDGE(/, quotient, a.value + b)
__GPU_EDGE(%, modulo, a.value + b)

}  // namespace __gpu
