// <type_traits>. Part of library.h.

namespace std {

template <class T, T Value> struct integral_constant {
    static constexpr T value = Value;
    using value_type = T;
    using type = integral_constant;
    constexpr operator T() const { return Value; }
    constexpr T operator()() const { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class...> using void_t = void;

template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool Condition, class T = void> using enable_if_t = typename enable_if<Condition, T>::type;
template <bool, class T, class F> struct conditional { using type = T; };
template <class T, class F> struct conditional<false, T, F> { using type = F; };
template <bool Condition, class T, class F> using conditional_t = typename conditional<Condition, T, F>::type;
template <class T> T&& declval() noexcept;

#define __GPU_TRANSFORM(name, ...)                                 \
    template <class T> struct name { using type = __VA_ARGS__; };  \
    template <class T> using name##_t = typename name<T>::type;
#define __GPU_STRIPS(name, ...) template <class T> struct name<__VA_ARGS__> { using type = T; };
__GPU_TRANSFORM(type_identity, T)
__GPU_TRANSFORM(remove_const, T) __GPU_STRIPS(remove_const, const T)
__GPU_TRANSFORM(remove_volatile, T) __GPU_STRIPS(remove_volatile, volatile T)
__GPU_TRANSFORM(remove_cv, remove_const_t<remove_volatile_t<T>>)
__GPU_TRANSFORM(remove_reference, T) __GPU_STRIPS(remove_reference, T&) __GPU_STRIPS(remove_reference, T&&)
__GPU_TRANSFORM(remove_cvref, remove_cv_t<remove_reference_t<T>>)
__GPU_TRANSFORM(remove_pointer, T) __GPU_STRIPS(remove_pointer, T*) __GPU_STRIPS(remove_pointer, T* const)
__GPU_TRANSFORM(remove_extent, T) __GPU_STRIPS(remove_extent, T[])
template <class T, size_t N> struct remove_extent<T[N]> { using type = T; };
__GPU_TRANSFORM(add_const, const T)
__GPU_TRANSFORM(add_volatile, volatile T)
__GPU_TRANSFORM(add_pointer, remove_reference_t<T>*)
__GPU_TRANSFORM(add_lvalue_reference, T&)
__GPU_TRANSFORM(add_rvalue_reference, T&&)
__GPU_TRANSFORM(underlying_type, __underlying_type(T))
__GPU_TRANSFORM(decay, conditional_t<__gpu::same<remove_extent_t<remove_reference_t<T>>, remove_reference_t<T>>(),
                                     remove_cvref_t<T>, remove_extent_t<remove_reference_t<T>>*>)
template <class R, class... A> struct decay<R(A...)> { using type = R (*)(A...); };
template <class R, class... A> struct decay<R (&)(A...)> { using type = R (*)(A...); };

#define __GPU_OF_WIDTH(sign)                                                                          \
    conditional_t<sizeof(T) == 1, sign char, conditional_t<sizeof(T) == 2, sign short,                \
    conditional_t<sizeof(T) == 4, sign int,                                                           \
    conditional_t<__gpu::one_of<remove_cv_t<T>, long long, unsigned long long>(), sign long long, sign long>>>>
__GPU_TRANSFORM(make_signed, __GPU_OF_WIDTH(signed))
__GPU_TRANSFORM(make_unsigned, __GPU_OF_WIDTH(unsigned))

template <class... T> struct common_type;
template <class... T> using common_type_t = typename common_type<T...>::type;
template <class T> struct common_type<T> { using type = decay_t<T>; };
template <class A, class B, class... Rest>
struct common_type<A, B, Rest...> : common_type<decltype(true ? declval<A>() : declval<B>()), Rest...> {};
template <class F, class... A> struct invoke_result { using type = decltype(declval<F>()(declval<A>()...)); };
template <class F, class... A> using invoke_result_t = typename invoke_result<F, A...>::type;
template <size_t Size, size_t Align = 16> struct aligned_storage {
    struct type { alignas(Align) unsigned char bytes[Size]; };
};
template <size_t Size, size_t Align = 16> using aligned_storage_t = typename aligned_storage<Size, Align>::type;

#define __GPU_TRAIT(name, ...)                                          \
    template <class T> struct name : bool_constant<(__VA_ARGS__)> {};   \
    template <class T> constexpr bool name##_v = name<T>::value;
#define __GPU_RELATION(name, ...)                                                 \
    template <class A, class B> struct name : bool_constant<(__VA_ARGS__)> {};    \
    template <class A, class B> constexpr bool name##_v = name<A, B>::value;
__GPU_RELATION(is_same, __gpu::same<A, B>())
__GPU_RELATION(is_base_of, __is_base_of(A, B))
__GPU_TRAIT(is_void, __gpu::same<remove_cv_t<T>, void>())
__GPU_TRAIT(is_null_pointer, __gpu::same<remove_cv_t<T>, nullptr_t>())
__GPU_TRAIT(is_integral, __gpu::integral<remove_cv_t<T>>())
__GPU_TRAIT(is_floating_point, __gpu::one_of<remove_cv_t<T>, float, double, long double>())
__GPU_TRAIT(is_arithmetic, is_integral_v<T> || is_floating_point_v<T>)
__GPU_TRAIT(is_fundamental, is_arithmetic_v<T> || is_void_v<T> || is_null_pointer_v<T>)
__GPU_TRAIT(is_unsigned, __gpu::one_of<remove_cv_t<T>, bool, unsigned char, unsigned short, unsigned, unsigned long,
                                       unsigned long long, char16_t, char32_t>())
__GPU_TRAIT(is_signed, is_arithmetic_v<T> && !is_unsigned_v<T>)
__GPU_TRAIT(is_const, !__gpu::same<remove_const_t<T>, T>())
__GPU_TRAIT(is_volatile, !__gpu::same<remove_volatile_t<T>, T>())
__GPU_TRAIT(is_pointer, !__gpu::same<remove_pointer_t<remove_cv_t<T>>, remove_cv_t<T>>())
__GPU_TRAIT(is_array, !__gpu::same<remove_extent_t<T>, T>())
__GPU_TRAIT(is_reference, !__gpu::same<remove_reference_t<T>, T>())
__GPU_TRAIT(is_lvalue_reference, false)
template <class T> struct is_lvalue_reference<T&> : true_type {};
__GPU_TRAIT(is_rvalue_reference, is_reference_v<T> && !is_lvalue_reference_v<T>)
__GPU_TRAIT(is_enum, __is_enum(T))
__GPU_TRAIT(is_class, __is_class(T))
__GPU_TRAIT(is_union, __is_union(T))
__GPU_TRAIT(is_empty, __is_empty(T))
__GPU_TRAIT(is_pod, __is_pod(T))
__GPU_TRAIT(is_trivial, __is_trivial(T))
__GPU_TRAIT(is_trivially_copyable, __is_trivially_copyable(T))
__GPU_TRAIT(is_standard_layout, __is_standard_layout(T))
__GPU_TRAIT(is_scalar, is_arithmetic_v<T> || is_enum_v<T> || is_pointer_v<T> || is_null_pointer_v<T>)
__GPU_TRAIT(negation, !T::value)

template <class To> true_type __gpu_accepts(type_identity_t<To>, int);
template <class To> false_type __gpu_accepts(...);
__GPU_RELATION(is_convertible, decltype(__gpu_accepts<B>(declval<A>(), 0))::value)
template <class T, class... A> struct is_constructible : bool_constant<__is_constructible(T, A...)> {};
template <class T, class... A> constexpr bool is_constructible_v = is_constructible<T, A...>::value;
template <class F, class... A> auto __gpu_calls(int) -> decltype(void(declval<F>()(declval<A>()...)), true_type());
template <class F, class... A> false_type __gpu_calls(...);
template <class F, class... A> struct is_invocable : decltype(__gpu_calls<F, A...>(0)) {};
template <class F, class... A> constexpr bool is_invocable_v = is_invocable<F, A...>::value;
__GPU_TRAIT(is_default_constructible, is_constructible_v<T>)
__GPU_TRAIT(is_copy_constructible, is_constructible_v<T, const T&>)
__GPU_TRAIT(is_move_constructible, is_constructible_v<T, T>)
template <class To, class From> auto __gpu_assigns(int) -> decltype(void(declval<To>() = declval<From>()), true_type());
template <class To, class From> false_type __gpu_assigns(...);
__GPU_RELATION(is_assignable, decltype(__gpu_assigns<A, B>(0))::value)
__GPU_TRAIT(is_copy_assignable, is_assignable_v<T&, const T&>)
__GPU_TRAIT(is_move_assignable, is_assignable_v<T&, T>)
__GPU_TRAIT(is_trivially_default_constructible, __is_trivially_constructible(T))
__GPU_TRAIT(is_trivially_copy_constructible, __is_trivially_constructible(T, const T&))
__GPU_TRAIT(is_trivially_move_constructible, __is_trivially_constructible(T, T))
__GPU_TRAIT(is_trivially_copy_assignable, __is_trivially_assignable(T&, const T&))
__GPU_TRAIT(is_trivially_move_assignable, __is_trivially_assignable(T&, T))
#ifdef __clang__
__GPU_TRAIT(is_trivially_destructible, __is_trivially_destructible(T))
#else
__GPU_TRAIT(is_trivially_destructible, __has_trivial_destructor(T))
#endif
__GPU_TRAIT(is_aggregate, __is_aggregate(T))
__GPU_TRAIT(is_polymorphic, __is_polymorphic(T))
__GPU_TRAIT(is_function, !is_const_v<const T> && !is_reference_v<T>)
__GPU_TRAIT(is_object, is_const_v<const T> && !is_void_v<T>)
template <class T> struct extent : integral_constant<size_t, 0> {};
template <class T, size_t N> struct extent<T[N]> : integral_constant<size_t, N> {};
template <class T> constexpr size_t extent_v = extent<T>::value;
template <class... B> struct conjunction : bool_constant<(B::value && ...)> {};
template <class... B> constexpr bool conjunction_v = conjunction<B...>::value;
template <class... B> struct disjunction : bool_constant<(B::value || ...)> {};
template <class... B> constexpr bool disjunction_v = disjunction<B...>::value;
template <class T> struct alignment_of : integral_constant<size_t, alignof(T)> {};
template <class T> constexpr size_t alignment_of_v = alignof(T);

}
