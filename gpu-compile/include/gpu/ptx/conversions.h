// PTX's moves, comparisons and conversions.

namespace __gpu::ptx {

template <type T, class M> __GPU_PTX word op_mov(word a) { return T == pred ? a != 0 : fit<T>(a); }
template <type T, class M, int N> __GPU_PTX word join(words<N> parts) {
    word whole = 0;
    for (int at = 0; at < N; ++at) whole |= (parts.at[at] & low_bits(width<T> / N)) << width<T> / N * at;
    return whole;
}
template <type T, class M, int N> __GPU_PTX words<N> split(word whole) {
    words<N> parts;
    for (int at = 0; at < N; ++at) parts.at[at] = whole >> width<T> / N * at & low_bits(width<T> / N);
    return parts;
}

// ---- Comparisons.

template <type T, class M> __GPU_PTX auto value(word a) {
    if constexpr (is_float<T>) return real<T, M>(a);
    else return integer<T>(a);
}
template <type T, class M> __GPU_PTX bool compare(word a, word b) {
    const auto x = value<T, M>(a), y = value<T, M>(b);
    if (x != x || y != y) {
        return __GPU_HAS(equ) || __GPU_HAS(neu) || __GPU_HAS(ltu) || __GPU_HAS(leu) || __GPU_HAS(gtu) || __GPU_HAS(geu) || __GPU_HAS(nan);
    }
    return __GPU_HAS(eq) || __GPU_HAS(equ) ? x == y : __GPU_HAS(ne) || __GPU_HAS(neu) ? x != y
         : __GPU_HAS(lt) || __GPU_HAS(ltu) || __GPU_HAS(lo) ? x < y : __GPU_HAS(le) || __GPU_HAS(leu) || __GPU_HAS(ls) ? x <= y
         : __GPU_HAS(gt) || __GPU_HAS(gtu) || __GPU_HAS(hi) ? x > y : __GPU_HAS(ge) || __GPU_HAS(geu) || __GPU_HAS(hs) ? x >= y
         : __GPU_HAS(num);
}
template <class M> __GPU_PTX word combine(bool a, bool b) {
    return __GPU_HAS(and) ? a && b : __GPU_HAS(or) ? a || b : __GPU_HAS(xor) ? a != b : a;
}
// The second result is for the upper half of a pair, or else for the opposite comparison.
template <type T, class M> __GPU_PTX words<2> op_setp(word a, word b, bool c = false) {
    const bool first = compare<single<T>, M>(a, b);
    return {{combine<M>(first, c), combine<M>(is_pair<T> ? compare<single<T>, M>(a >> 16, b >> 16) : !first, c)}};
}
template <type D, type T, class M> __GPU_PTX word op_set(word a, word b, bool c = false) {
    const words<2> holds = op_setp<T, M>(a, b, c);
    word truth = is_pair<T> ? 0xffff : fit<D>(~0ull);
    if constexpr (is_float<D>) truth = one<single<D>>;
    return (holds.at[0] ? truth : 0) | (is_pair<T> && holds.at[1] ? truth << 16 : 0);
}
template <type T, class M> __GPU_PTX word op_selp(word a, word b, bool c) { return fit<T>(c ? a : b); }
template <type T, type C, class M> __GPU_PTX word op_slct(word a, word b, word c) { return fit<T>(value<C, M>(c) >= 0 ? a : b); }

// ---- Conversions.

template <class M, class Real> __GPU_PTX Real whole(Real x) {
    return __GPU_HAS(rni) ? rint(x) : __GPU_HAS(rzi) ? trunc(x) : __GPU_HAS(rmi) ? floor(x) : __GPU_HAS(rpi) ? ceil(x) : x;
}
// Here `.ftz` is only about floats, and a GPU ignores it where they become halves.
template <bool Flushes, class M> struct flushing : M {
    template <modifier One> static constexpr bool has = M::template has<One> && (One != dot_ftz || Flushes);
};
// Whether the conversion only moves bits, so that a NaN stays as it is.
template <class M> constexpr bool is_bare = same<M, with<>>();

template <type D, type T, class M> __GPU_PTX word op_cvt(word a) {
    if constexpr (is_pair<T>) {
        return op_cvt<single<D>, single<T>, M>(a) | op_cvt<single<D>, single<T>, M>(a >> width<T> / 2) << width<D> / 2;
    } else if constexpr (is_bare<M> && D == f32 && (T == f32 || T == bf16)) {
        return bits<unsigned>(real<T>(a));
    } else if constexpr (M::mode == dot_rna) {
        const word code = to_tf32(a);
        return __GPU_HAS(satfinite) && magnitude<T>(code) >= infinity<T> ? code - 0x2000 : code;
    } else if constexpr (is_float<T>) {
        // A double's NaN keeps its sign and its first digits.
        if constexpr (T == f64 && is_float<D> && D != f64 && !__GPU_HAS(sat)) {
            if (is_nan<T>(a)) return a >> 63 << (width<D> - 1) | infinity<D> | least_normal<D> / 2 | a % least_normal<T> >> (52 - fraction_bits<D>);
        }
        const auto x = whole<M>(real<T, flushing<T == f32 && D != f16, M>>(a));
        if constexpr (is_float<D>) return result<D, flushing<D == f32, M>>(x);
        else if (x != x) return T == f64 || width<D> == 64 ? fit<D>(top_bit<D>) : 0;
        else return x <= lowest<D> ? lowest<D> : x >= highest<D> ? highest<D> : word(decltype(integer<D>(0))(x));
    } else {
        const auto x = integer<T>(a);
        if constexpr (!is_float<D>) return !__GPU_HAS(sat) ? fit<D>(x) : x > 0 && word(x) > highest<D> ? highest<D> : x > 0 ? word(x) : saturate<D>(x);
        else if constexpr (M::mode == dot_rn && width<D> >= 32) return result<D, M>(decltype(real<D>(0))(x));
        else return limit<D, M>(encode<D, M::mode>(x < 0, x < 0 ? 0 - word(x) : word(x), 0));
    }
}
template <type D, type T, class M> __GPU_PTX word convert_two(word high, word low) {
    return op_cvt<single<D>, T, M>(high) << width<D> / 2 | op_cvt<single<D>, T, M>(low);
}
template <type D, type T, class M> __GPU_PTX word convert_packing(word high, word low) {
    return (saturate<D>(fit<T>(high)) & ones<D>) << width<D> | (saturate<D>(fit<T>(low)) & ones<D>);
}
template <type D, type T, type Rest, class M> __GPU_PTX word convert_packing(word high, word low, word rest) {
    return fit<Rest>(rest << 2 * width<D> | convert_packing<D, T, M>(high, low));
}

}
