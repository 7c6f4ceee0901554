// <tuple> and <optional>.
#ifndef __GPU_STD_TUPLE_H
#define __GPU_STD_TUPLE_H
#include <gpu/std/library.h>
// It declares `std::tuple_size` and `std::tuple_element`, in a form that depends on its version.
#ifdef __GPU_TOOLKIT_HEADERS
#include <cuda/std/tuple>
#endif

namespace std {

template <size_t I, class T> struct __gpu_item { T __value; };
template <size_t I, class T> constexpr T& __gpu_at(__gpu_item<I, T>& item) { return item.__value; }
template <size_t I, class T> constexpr const T& __gpu_at(const __gpu_item<I, T>& item) { return item.__value; }
template <size_t I, class T> type_identity<T> __gpu_type_at(const __gpu_item<I, T>&);

template <class Indexes, class... T> struct __gpu_items;
template <size_t... I, class... T> struct __gpu_items<index_sequence<I...>, T...> : __gpu_item<I, T>... {
    constexpr __gpu_items() : __gpu_item<I, T>{}... {}
    template <class... U> constexpr __gpu_items(int, U&&... values) : __gpu_item<I, T>{static_cast<T>((U&&)values)}... {}
    template <class Other> constexpr __gpu_items(const Other& other, void*) : __gpu_items(0, __gpu_at<I>(other)...) {}
    template <class Other> constexpr void __assign(const Other& other) { ((__gpu_at<I>(*this) = __gpu_at<I>(other)), ...); }
    template <class Other> constexpr bool __equals(const Other& other) const {
        return ((__gpu_at<I>(*this) == __gpu_at<I>(other)) && ...);
    }
    template <class Other> constexpr bool __precedes(const Other& other) const {
        bool less = false;
        (void)(((less = __gpu_at<I>(*this) < __gpu_at<I>(other)) || __gpu_at<I>(other) < __gpu_at<I>(*this)) || ...);
        return less;
    }
    template <class F> constexpr decltype(auto) __apply(F&& call) const { return call(__gpu_at<I>(*this)...); }
};

template <class... T> struct tuple : __gpu_items<index_sequence_for<T...>, T...> {
    typedef __gpu_items<index_sequence_for<T...>, T...> __items;
    constexpr tuple() {}
    template <class... U, enable_if_t<sizeof...(U) != 0 && (is_convertible_v<U, T> && ...), int> = 0>
    constexpr tuple(U&&... values) : __items(0, (U&&)values...) {}
    template <class... U> constexpr tuple(const tuple<U...>& other) : __items(other, nullptr) {}
    template <class... U> constexpr tuple& operator=(const tuple<U...>& other) { return this->__assign(other), *this; }
    template <class A, class B> constexpr tuple& operator=(const pair<A, B>& other) {
        return *this = tuple<A, B>(other.first, other.second);
    }
    template <class... U> constexpr bool operator==(const tuple<U...>& other) const { return this->__equals(other); }
    template <class... U> constexpr bool operator!=(const tuple<U...>& other) const { return !this->__equals(other); }
    template <class... U> constexpr bool operator<(const tuple<U...>& other) const { return this->__precedes(other); }
    template <class... U> constexpr bool operator>(const tuple<U...>& other) const { return other.__precedes(*this); }
};
template <class... T> tuple(T...) -> tuple<T...>;

#ifndef __GPU_TOOLKIT_HEADERS
template <class T> struct tuple_size;
template <size_t I, class T> struct tuple_element;
template <class T> struct tuple_size<const T> : tuple_size<T> {};
template <size_t I, class T> struct tuple_element<I, const T> { using type = const typename tuple_element<I, T>::type; };
#endif
template <class... T> struct tuple_size<tuple<T...>> : integral_constant<size_t, sizeof...(T)> {};
template <class... T> struct tuple_size<const tuple<T...>> : tuple_size<tuple<T...>> {};
template <class T> constexpr size_t tuple_size_v = tuple_size<T>::value;
template <size_t I, class T> using tuple_element_t = typename tuple_element<I, T>::type;
template <size_t I, class... T> struct tuple_element<I, tuple<T...>> : decltype(__gpu_type_at<I>(declval<tuple<T...>>())) {};
template <size_t I, class... T> struct tuple_element<I, const tuple<T...>> { using type = const tuple_element_t<I, tuple<T...>>; };

template <size_t I, class... T> constexpr auto& get(tuple<T...>& all) { return __gpu_at<I>(all); }
template <size_t I, class... T> constexpr auto& get(const tuple<T...>& all) { return __gpu_at<I>(all); }
template <size_t I, class... T> constexpr tuple_element_t<I, tuple<T...>>&& get(tuple<T...>&& all) {
    return static_cast<tuple_element_t<I, tuple<T...>>&&>(__gpu_at<I>(all));
}
template <class... T> constexpr tuple<decay_t<T>...> make_tuple(T&&... values) { return {(T&&)values...}; }
template <class... T> constexpr tuple<T&...> tie(T&... places) { return {places...}; }
template <class F, class... T> constexpr decltype(auto) apply(F&& call, const tuple<T...>& all) { return all.__apply(call); }
struct __gpu_ignored { template <class T> constexpr const __gpu_ignored& operator=(const T&) const { return *this; } };
constexpr __gpu_ignored ignore{};

struct nullopt_t { explicit constexpr nullopt_t(int) {} };
constexpr nullopt_t nullopt{0};

// For types that need no destructor.
template <class T> class optional {
    union { char __nothing; T __value; };
    bool __has;

public:
    using value_type = T;
    constexpr optional(nullopt_t = nullopt_t(0)) : __nothing(), __has(false) {}
    constexpr optional(const T& value) : __value(value), __has(true) {}
    constexpr bool has_value() const { return __has; }
    constexpr explicit operator bool() const { return __has; }
    constexpr T& operator*() { return __value; }
    constexpr const T& operator*() const { return __value; }
    constexpr T* operator->() { return &__value; }
    constexpr const T* operator->() const { return &__value; }
    constexpr T& value() { return __has ? void() : __trap(), __value; }
    constexpr const T& value() const { return __has ? void() : __trap(), __value; }
    template <class U> constexpr T value_or(U other) const { return __has ? __value : T(other); }
    constexpr void reset() { __has = false; }
};

}

#endif
