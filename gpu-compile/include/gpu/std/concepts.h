// <concepts> and <compare>. Part of library.h, under C++20.

namespace std {

template <class A, class B> concept same_as = is_same_v<A, B>;
template <class A, class B> concept convertible_to = is_convertible_v<A, B>;
template <class A, class B> concept derived_from = is_base_of_v<B, A> && is_convertible_v<const A*, const B*>;
template <class T> concept integral = is_integral_v<T>;
template <class T> concept signed_integral = integral<T> && is_signed_v<T>;
template <class T> concept unsigned_integral = integral<T> && !is_signed_v<T>;
template <class T> concept floating_point = is_floating_point_v<T>;
template <class T, class... A> concept constructible_from = is_constructible_v<T, A...>;
template <class T> concept default_initializable = is_constructible_v<T>;
template <class T> concept move_constructible = is_constructible_v<T, T>;
template <class T> concept copy_constructible = is_constructible_v<T, const T&>;
template <class A, class B> concept assignable_from = requires(A a, B&& b) { a = (B&&)b; };
template <class T> concept movable = move_constructible<T> && assignable_from<T&, T>;
template <class T> concept copyable = copy_constructible<T> && assignable_from<T&, const T&>;
template <class T> concept semiregular = copyable<T> && default_initializable<T>;
template <class T> concept equality_comparable = requires(const T& a) { bool(a == a), bool(a != a); };
template <class T> concept totally_ordered =
    equality_comparable<T> && requires(const T& a) { bool(a < a), bool(a > a), bool(a <= a), bool(a >= a); };
template <class T> concept regular = semiregular<T> && equality_comparable<T>;
template <class F, class... A> concept invocable = is_invocable_v<F, A...>;
template <class F, class... A> concept regular_invocable = invocable<F, A...>;
template <class F, class... A> concept predicate = invocable<F, A...> && convertible_to<invoke_result_t<F, A...>, bool>;

constexpr bool is_constant_evaluated() noexcept { return __builtin_is_constant_evaluated(); }

// Compilers look for these names, and for one integer in each. 2 is unordered.
#define __GPU_ORDER(op, test)                                                                  \
    friend constexpr bool operator op(__self a, decltype(nullptr)) { int v = a.__value; return test; } \
    friend constexpr bool operator op(decltype(nullptr), __self a) { int v = a.__value == 2 ? 2 : -a.__value; return test; }
#define __GPU_ORDERING(name)                                                                   \
    signed char __value;                                                                       \
    typedef name __self;                                                                       \
    static const name less, equivalent, greater;                                               \
    friend constexpr bool operator==(name a, name b) { return a.__value == b.__value; }        \
    friend constexpr bool operator==(name a, decltype(nullptr)) { return a.__value == 0; }     \
    __GPU_ORDER(<, v == -1) __GPU_ORDER(>, v == 1) __GPU_ORDER(<=, v <= 0) __GPU_ORDER(>=, v == 0 || v == 1)
struct partial_ordering { __GPU_ORDERING(partial_ordering) static const partial_ordering unordered; };
struct weak_ordering {
    __GPU_ORDERING(weak_ordering)
    constexpr operator partial_ordering() const { return {__value}; }
};
struct strong_ordering {
    __GPU_ORDERING(strong_ordering)
    static const strong_ordering equal;
    constexpr operator partial_ordering() const { return {__value}; }
    constexpr operator weak_ordering() const { return {__value}; }
};
#define __GPU_ORDERS(name) inline constexpr name name::less{-1}, name::equivalent{0}, name::greater{1};
__GPU_ORDERS(partial_ordering) __GPU_ORDERS(weak_ordering) __GPU_ORDERS(strong_ordering)
inline constexpr partial_ordering partial_ordering::unordered{2};
inline constexpr strong_ordering strong_ordering::equal{0};

}
