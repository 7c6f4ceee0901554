// <algorithm>, <numeric> and <bit>. Part of library.h.

namespace std {

template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T, class F> constexpr const T& min(const T& a, const T& b, F less) { return less(b, a) ? b : a; }
template <class T, class F> constexpr const T& max(const T& a, const T& b, F less) { return less(a, b) ? b : a; }
template <class T> constexpr const T& clamp(const T& x, const T& low, const T& high) {
    return x < low ? low : high < x ? high : x;
}
template <class T> constexpr T min(initializer_list<T> values) {
    T best = *values.begin();
    for (const T& x : values) best = x < best ? x : best;
    return best;
}
template <class T> constexpr T max(initializer_list<T> values) {
    T best = *values.begin();
    for (const T& x : values) best = best < x ? x : best;
    return best;
}
template <class I, class T> constexpr void fill(I at, I end, const T& value) {
    while (at != end) *at++ = value;
}
template <class I, class O> constexpr O copy(I at, I end, O out) {
    while (at != end) *out++ = *at++;
    return out;
}
template <class A, class B> constexpr common_type_t<A, B> gcd(A a, B b) {
    return b == 0 ? (a < 0 ? -a : a) : gcd(b, a % b);
}
template <class A, class B> constexpr common_type_t<A, B> lcm(A a, B b) {
    return a && b ? (a < 0 ? -a : a) / gcd(a, b) * (b < 0 ? -b : b) : 0;
}
template <class T> constexpr pair<T, T> minmax(const T& a, const T& b) { return {min(a, b), b < a ? a : b}; }
template <class I> constexpr auto distance(I at, I end) { return end - at; }
template <class I, class N, class T> constexpr I fill_n(I at, N count, const T& value) { return fill(at, at + count, value), at + count; }
template <class I, class N, class O> constexpr O copy_n(I at, N count, O out) { return copy(at, at + count, out); }
template <class I, class T> constexpr void iota(I at, I end, T value) {
    while (at != end) *at++ = value++;
}
template <class I, class T, class F = plus<>> constexpr T accumulate(I at, I end, T sum, F add = {}) {
    while (at != end) sum = add(sum, *at++);
    return sum;
}
template <class I, class T> constexpr I find(I at, I end, const T& value) {
    while (at != end && !(*at == value)) ++at;
    return at;
}
template <class I> constexpr void reverse(I at, I end) {
    while (at != end && at != --end) swap(*at++, *end);
}
template <class I, class F = less<>> constexpr I min_element(I at, I end, F before = {}) {
    I best = at;
    for (; at != end; ++at) best = before(*at, *best) ? at : best;
    return best;
}
template <class I, class F = less<>> constexpr I max_element(I at, I end, F before = {}) {
    I best = at;
    for (; at != end; ++at) best = before(*best, *at) ? at : best;
    return best;
}
template <class I, class F> constexpr I partition_point(I at, I end, F test) {
    while (at != end) {
        I middle = at + (end - at) / 2;
        test(*middle) ? at = middle + 1 : end = middle;
    }
    return at;
}
template <class I, class T, class F = less<>> constexpr I lower_bound(I at, I end, const T& value, F before = {}) {
    return partition_point(at, end, [&](const auto& x) { return before(x, value); });
}
template <class I, class T, class F = less<>> constexpr I upper_bound(I at, I end, const T& value, F before = {}) {
    return partition_point(at, end, [&](const auto& x) { return !before(value, x); });
}
template <class I, class T, class F = less<>> constexpr bool binary_search(I at, I end, const T& value, F before = {}) {
    at = lower_bound(at, end, value, before);
    return at != end && !before(value, *at);
}
// Shell's, which needs neither recursion nor memory.
template <class I, class F = less<>> constexpr void sort(I first, I end, F before = {}) {
    for (auto gap = end - first; gap > 1;) {
        gap = gap < 5 ? 1 : gap * 5 / 11;
        for (I next = first + gap; next != end; ++next)
            for (I at = next; at - first >= gap && before(*at, *(at - gap)); at = at - gap) swap(*at, *(at - gap));
    }
}
template <class T> constexpr T midpoint(T a, T b) {
    if constexpr (is_floating_point_v<T>) return a / 2 + b / 2;
    else return T(a < b ? a + make_unsigned_t<T>(make_unsigned_t<T>(b) - a) / 2 : a - make_unsigned_t<T>(make_unsigned_t<T>(a) - b) / 2);
}
template <class T> constexpr T lerp(T a, T b, T t) { return t == 1 ? b : a + t * (b - a); }

template <class To, class From> constexpr To bit_cast(const From& from) { return __builtin_bit_cast(To, from); }
template <class T> constexpr int popcount(T x) {
    if (!__builtin_is_constant_evaluated()) return sizeof(T) > 4 ? __popcll(x) : __popc(x);
    return x ? popcount(T(x & (x - 1))) + 1 : 0;
}
template <class T> constexpr int bit_width(T x) {
    if (!__builtin_is_constant_evaluated()) return sizeof(T) > 4 ? 64 - __clzll(x) : 32 - __clz(x);
    return x ? bit_width(T(x >> 1)) + 1 : 0;
}
template <class T> constexpr int countl_zero(T x) { return 8 * sizeof(T) - bit_width(x); }
template <class T> constexpr int countr_zero(T x) { return popcount(T(~x & (x - 1))); }
template <class T> constexpr int countl_one(T x) { return countl_zero(T(~x)); }
template <class T> constexpr int countr_one(T x) { return countr_zero(T(~x)); }
template <class T> constexpr bool has_single_bit(T x) { return x && !(x & (x - 1)); }
template <class T> constexpr T bit_floor(T x) { return x ? T(1) << (bit_width(x) - 1) : 0; }
template <class T> constexpr T bit_ceil(T x) { return x > 1 ? T(1) << bit_width(T(x - 1)) : 1; }
template <class T> constexpr T rotl(T x, int by) { return x << (by & (8 * sizeof(T) - 1)) | x >> (-by & (8 * sizeof(T) - 1)); }
template <class T> constexpr T rotr(T x, int by) { return rotl(x, -by); }

}
