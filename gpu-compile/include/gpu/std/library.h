// The part of the C++ library that device code uses.
#ifndef __GPU_STD_LIBRARY_H
#define __GPU_STD_LIBRARY_H

#include <gpu/std/c_library.h>
#include <gpu/std/type_traits.h>
#include <gpu/std/limits.h>

namespace std {

// NVRTC has these built in.
#ifndef __GPU_NVRTC
template <class T> constexpr remove_reference_t<T>&& move(T&& x) noexcept { return (remove_reference_t<T>&&)x; }
template <class T> constexpr T&& forward(remove_reference_t<T>& x) noexcept { return (T&&)x; }
template <class T> constexpr T&& forward(remove_reference_t<T>&& x) noexcept { return (T&&)x; }

template <class T> class initializer_list {
    const T* first = nullptr;
    size_t count = 0;
    constexpr initializer_list(const T* first, size_t count) : first(first), count(count) {}

public:
    constexpr initializer_list() = default;
    constexpr size_t size() const { return count; }
    constexpr const T* begin() const { return first; }
    constexpr const T* end() const { return first + count; }
};
#endif

// ---- <utility>

template <class T> constexpr void swap(T& a, T& b) {
    T kept = (T&&)a;
    a = (T&&)b, b = (T&&)kept;
}
template <class T> constexpr const T& as_const(T& x) { return x; }
template <class T> constexpr underlying_type_t<T> to_underlying(T x) { return underlying_type_t<T>(x); }
template <class T, class U = T> constexpr T exchange(T& x, U&& value) {
    T old = (T&&)x;
    return x = (U&&)value, old;
}

template <class A, class B> struct pair {
    using first_type = A;
    using second_type = B;
    A first;
    B second;
    constexpr pair() : first(), second() {}
    constexpr pair(const A& first, const B& second) : first(first), second(second) {}
    template <class C, class D> constexpr pair(const pair<C, D>& other) : first(other.first), second(other.second) {}
    constexpr bool operator==(const pair& other) const { return first == other.first && second == other.second; }
    constexpr bool operator!=(const pair& other) const { return !(*this == other); }
    constexpr bool operator<(const pair& other) const {
        return first < other.first || (!(other.first < first) && second < other.second);
    }
};
template <class A, class B> constexpr pair<A, B> make_pair(A first, B second) { return {first, second}; }

template <class T, T... I> struct integer_sequence {
    static constexpr size_t size() { return sizeof...(I); }
};
template <size_t... I> using index_sequence = integer_sequence<size_t, I...>;
// Doubles its way up, so that the depth of instantiation is only the logarithm of N.
template <class T, size_t N, T... I> constexpr auto __gpu_double(integer_sequence<T, I...>) {
    if constexpr (N % 2) return integer_sequence<T, I..., T(N / 2 + I)..., T(N - 1)>{};
    else return integer_sequence<T, I..., T(N / 2 + I)...>{};
}
template <class T, size_t N> constexpr auto __gpu_sequence() {
    if constexpr (N == 0) return integer_sequence<T>{};
    else return __gpu_double<T, N>(__gpu_sequence<T, N / 2>());
}
template <class T, T N> using make_integer_sequence = decltype(__gpu_sequence<T, N>());
template <size_t N> using make_index_sequence = make_integer_sequence<size_t, N>;
template <class... T> using index_sequence_for = make_index_sequence<sizeof...(T)>;

// ---- <array>

template <class T, size_t N> struct array {
    using value_type = T;
    T __elements[N ? N : 1];
    constexpr T& operator[](size_t i) { return __elements[i]; }
    constexpr const T& operator[](size_t i) const { return __elements[i]; }
    constexpr T* data() { return __elements; }
    constexpr const T* data() const { return __elements; }
    constexpr T* begin() { return __elements; }
    constexpr const T* begin() const { return __elements; }
    constexpr T* end() { return __elements + N; }
    constexpr const T* end() const { return __elements + N; }
    constexpr const T& front() const { return __elements[0]; }
    constexpr const T& back() const { return __elements[N - 1]; }
    constexpr size_t size() const { return N; }
    constexpr void fill(const T& value) { for (T& element : *this) element = value; }
};
template <class T, class... Rest> array(T, Rest...) -> array<T, 1 + sizeof...(Rest)>;
template <class T, size_t N> constexpr size_t size(const T (&)[N]) { return N; }
template <class T, size_t N> constexpr T* begin(T (&all)[N]) { return all; }
template <class T, size_t N> constexpr T* end(T (&all)[N]) { return all + N; }
template <class C> constexpr auto size(const C& all) -> decltype(all.size()) { return all.size(); }
template <class C> constexpr auto begin(C& all) -> decltype(all.begin()) { return all.begin(); }
template <class C> constexpr auto end(C& all) -> decltype(all.end()) { return all.end(); }
template <size_t I, class T, size_t N> constexpr T& get(array<T, N>& all) { return all[I]; }
template <size_t I, class T, size_t N> constexpr const T& get(const array<T, N>& all) { return all[I]; }
template <size_t I, class P, class = typename remove_reference_t<P>::second_type> constexpr auto& get(P&& both) {
    if constexpr (I == 0) return both.first;
    else return both.second;
}

// ---- <functional>

#define __GPU_FUNCTOR(name, op)                                                   \
    template <class T = void> struct name {                                       \
        constexpr auto operator()(const T& a, const T& b) const {                 \
            return conditional_t<is_same_v<decltype(a op b), bool>, bool, T>(a op b); \
        }                                                                         \
    };                                                                            \
    template <> struct name<void> {                                               \
        template <class A, class B> constexpr auto operator()(const A& a, const B& b) const { return a op b; } \
    };
__GPU_FUNCTOR(plus, +) __GPU_FUNCTOR(minus, -) __GPU_FUNCTOR(multiplies, *) __GPU_FUNCTOR(divides, /)
__GPU_FUNCTOR(less, <) __GPU_FUNCTOR(greater, >) __GPU_FUNCTOR(less_equal, <=) __GPU_FUNCTOR(greater_equal, >=)
__GPU_FUNCTOR(equal_to, ==) __GPU_FUNCTOR(not_equal_to, !=) __GPU_FUNCTOR(logical_and, &&)
__GPU_FUNCTOR(logical_or, ||) __GPU_FUNCTOR(bit_and, &) __GPU_FUNCTOR(bit_or, |) __GPU_FUNCTOR(bit_xor, ^)

#define __GPU_UNARY_FUNCTOR(name, op)                                                                  \
    template <class T = void> struct name {                                                            \
        constexpr auto operator()(const T& a) const { return conditional_t<is_same_v<decltype(op a), bool>, bool, T>(op a); } \
    };                                                                                                 \
    template <> struct name<void> { template <class A> constexpr auto operator()(const A& a) const { return op a; } };
__GPU_FUNCTOR(modulus, %) __GPU_UNARY_FUNCTOR(negate, -) __GPU_UNARY_FUNCTOR(logical_not, !) __GPU_UNARY_FUNCTOR(bit_not, ~)

struct identity { template <class T> constexpr T&& operator()(T&& x) const { return (T&&)x; } };
template <class F, class... A> constexpr auto invoke(F&& call, A&&... arguments) -> decltype(call((A&&)arguments...)) {
    return call((A&&)arguments...);
}
template <class F> constexpr auto not_fn(F test) { return [=](auto&&... arguments) { return !test(arguments...); }; }
template <class F, class... A> constexpr auto bind_front(F call, A... first) {
    return [=](auto&&... rest) { return call(first..., rest...); };
}
template <class T> struct reference_wrapper {
    T* __to;
    constexpr reference_wrapper(T& to) : __to(&to) {}
    constexpr T& get() const { return *__to; }
    constexpr operator T&() const { return *__to; }
    template <class... A> constexpr decltype(auto) operator()(A&&... arguments) const { return get()((A&&)arguments...); }
};
template <class T> constexpr reference_wrapper<T> ref(T& to) { return to; }
template <class T> constexpr reference_wrapper<const T> cref(const T& to) { return to; }

}

#include <gpu/std/algorithm.h>
#if __cplusplus >= 202002L
#include <gpu/std/concepts.h>
#endif

#endif
