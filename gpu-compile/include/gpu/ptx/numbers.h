// PTX's types and modifiers, and how numbers are read from registers and rounded into them.
#ifndef __GPU_PTX_NUMBERS_H
#define __GPU_PTX_NUMBERS_H

// No shift or conversion here has an edge for g++ to check.
#ifdef __clang__
#define __GPU_PTX __GPU_INLINE
#define __GPU_PTX_APART __attribute__((noinline))
#else
#define __GPU_PTX __GPU_INLINE __attribute__((no_sanitize("shift", "float-cast-overflow")))
#define __GPU_PTX_APART __attribute__((noinline, no_sanitize("shift", "float-cast-overflow")))
#endif

namespace __gpu::ptx {

// A register's bits. A signed result is extended, since its register may be wider than its type.
typedef unsigned long long word;
template <int N> struct words { word at[N]; };

enum type {
    pred, b8, b16, b32, b64, u4, u8, u16, u32, u64, s4, s8, s16, s32, s64,
    e4m3, e5m2, f16, bf16, tf32, f32, f64, e4m3x2, e5m2x2, f16x2, bf16x2,
};
enum modifier {
    dot_rn, dot_rz, dot_rm, dot_rp, dot_rna, dot_rni, dot_rzi, dot_rmi, dot_rpi, dot_approx, dot_full, dot_ftz,
    dot_sat, dot_satfinite, dot_relu, dot_NaN, dot_xorsign, dot_abs, dot_pack,
    dot_lo, dot_hi, dot_wide, dot_cc, dot_shiftamt, dot_clamp, dot_wrap, dot_l, dot_r,
    dot_f4e, dot_b4e, dot_rc8, dot_ecl, dot_ecr, dot_rc16,
    dot_eq, dot_ne, dot_lt, dot_le, dot_gt, dot_ge, dot_ls, dot_hs,
    dot_equ, dot_neu, dot_ltu, dot_leu, dot_gtu, dot_geu, dot_num, dot_nan,
    dot_finite, dot_infinite, dot_number, dot_notanumber, dot_normal, dot_subnormal,
    dot_and, dot_or, dot_xor, dot_add, dot_min, dot_max, dot_inc, dot_dec, dot_exch, dot_cas,
    dot_to, dot_global, dot_shared, dot_local, dot_const, dot_nc, dot_ca, dot_cg, dot_cs, dot_lu, dot_cv,
    dot_weak, dot_volatile, dot_relaxed, dot_acquire, dot_release, dot_acq_rel,
    dot_cta, dot_cluster, dot_gpu, dot_gl, dot_sys, dot_v2, dot_v4, dot_v8, dot_async, dot_fractional,
    dot_sync, dot_arrive, dot_red, dot_popc, dot_warp, dot_up, dot_down, dot_bfly, dot_idx,
    dot_mbarrier, dot_init, dot_arrive_drop, dot_noinc, dot_test_wait, dot_try_wait, dot_parity,
    dot_all, dot_any, dot_uni, dot_ballot, dot_aligned, dot_trans, dot_row, dot_col, dot_x1, dot_x2, dot_x4,
    dot_m8n8, dot_m8n8k4, dot_m8n8k16, dot_m8n8k32, dot_m16n8k4, dot_m16n8k8, dot_m16n8k16, dot_m16n8k32, dot_m16n8k64,
};

// An instruction's modifiers. They are constants, so that even unoptimised code has no call for them.
template <modifier... All> struct with {
    template <modifier One> static constexpr bool has = ((One == All) || ...);
    static constexpr modifier mode = has<dot_rz> || has<dot_rzi> ? dot_rz : has<dot_rm> || has<dot_rmi> ? dot_rm
                                   : has<dot_rp> || has<dot_rpi> ? dot_rp : has<dot_rna> ? dot_rna : dot_rn;
};
#define __GPU_HAS(name) (M::template has<dot_##name>)

template <type T> constexpr bool is_signed = T >= s4 && T <= s64;
template <type T> constexpr bool is_float = T >= e4m3;
template <type T> constexpr bool is_pair = T >= e4m3x2;
template <type T> constexpr type single = is_pair<T> ? type(T - e4m3x2 + e4m3) : T;
template <type T> constexpr int width = T == pred ? 1 : T <= b64 ? 8 << (T - b8) : T <= s64 ? 4 << (T - u4) % 5
                                      : T <= e5m2 ? 8 : T <= bf16 || T == e4m3x2 || T == e5m2x2 ? 16 : T == f64 ? 64 : 32;
template <type T> constexpr word ones = ~0ull >> (64 - width<T>);
template <type T> constexpr word top_bit = 1ull << (width<T> - 1);
template <type T> constexpr long long lowest = is_signed<T> ? ~(ones<T> >> 1) : 0;
template <type T> constexpr word highest = ones<T> >> is_signed<T>;

template <int Bits> struct sized;
template <> struct sized<8> { typedef unsigned char type; };
template <> struct sized<16> { typedef unsigned short type; };
template <> struct sized<32> { typedef unsigned type; };
template <> struct sized<64> { typedef word type; };
template <type T> using storage = typename sized<width<T>>::type;

template <class Register, class T> __GPU_INLINE Register input(T value) {
    if constexpr (sizeof(T) == sizeof(Register)) return bits<Register>(value);
    else return (Register)(word)value;
}
template <class T, class Register> __GPU_INLINE void output(T& place, Register value) {
    if constexpr (sizeof(T) == sizeof(Register)) place = bits<T>(value);
    else place = (T)value;
}
template <class T, class Register> __GPU_INLINE void output(volatile T& place, Register value) {
    T plain;
    output(plain, value);
    place = plain;
}
__GPU_FN void clobber() { asm volatile("" ::: "memory"); }

// The low bits, extended as the type says.
template <type T> __GPU_PTX word fit(word x) {
    if constexpr (is_signed<T>) return (long long)(x << (64 - width<T>)) >> (64 - width<T>);
    else return x & ones<T>;
}
template <type T> __GPU_PTX word saturate(long long x) {
    return x < lowest<T> ? lowest<T> : x > 0 && word(x) > highest<T> ? highest<T> : x;
}

// ---- Floats. A tf32 has the layout of a float, and the precision of a half.

template <type T> constexpr int fraction_bits = T == e4m3 ? 3 : T == e5m2 ? 2 : T == f16 ? 10 : T == bf16 ? 7 : T == f64 ? 52 : 23;
template <type T> constexpr int bias = (1 << (width<T> - fraction_bits<T> - 2)) - 1;
template <type T> constexpr word least_normal = 1ull << fraction_bits<T>;
template <type T> constexpr word one = word(bias<T>) << fraction_bits<T>;
// E4M3 has no infinity: this is its NaN.
template <type T> constexpr word infinity = T == e4m3 ? 0x7f : top_bit<T> - least_normal<T>;
template <type T> constexpr word not_a_number = T == f64 ? 0xfff8000000000000 : top_bit<T> - 1;

template <type T> __GPU_PTX word magnitude(word x) { return x & (top_bit<T> - 1); }
template <type T> __GPU_PTX bool is_nan(word x) { return magnitude<T>(x) > infinity<T> - (T == e4m3); }
template <type T, class M> __GPU_PTX word flush(word x) {
    return x & (__GPU_HAS(ftz) && T != f64 && magnitude<T>(x) < least_normal<T> ? top_bit<T> : ones<T>);
}

__GPU_PTX float from_half(word x) {
#ifdef __GPU_AMD
    return float(bits<_Float16>((unsigned short)x));
#else
    const unsigned size = unsigned(x & 0x7fff) << 13, special = size >= 0x0f800000 ? 0x7f800000 : 0;
    return bits<float>(bits<unsigned>(bits<float>(size) * 0x1p112f) | special | unsigned(x & 0x8000) << 16);
#endif
}

// The float or the double that the bits stand for.
template <type T, class M = with<>> __GPU_PTX auto real(word x) {
    x = flush<T, M>(x);
    if constexpr (T == f64) return bits<double>(x);
    else if constexpr (bias<T> == 127) return bits<float>(unsigned(x << (32 - width<T>) & (T == tf32 ? ~0x1fffu : ~0u)));
    else if constexpr (T == e5m2) return from_half(x << 8);
    else if constexpr (T == e4m3) return is_nan<T>(x) ? NAN : from_half((x & 0x80) << 8 | (x & 0x7f) << 7) * 256;
    else return from_half(x);
}

// The bits of `digits` times two to the `exponent`, rounded.
template <type T, modifier Mode> __GPU_PTX_APART word encode(bool negative, word digits, int exponent) {
    constexpr int unused = T == tf32 ? 13 : 0, fraction = fraction_bits<T> - unused;
    const word sign = negative ? top_bit<T> : 0;
    if (digits == 0) return sign;
    const int zeros = __builtin_clzll(digits), biased = min(exponent + 63 - zeros + bias<T>, 2 * bias<T> + 2);
    const int dropped = 63 - fraction + max(1 - biased, 0);
    digits <<= zeros;
    const word kept = dropped < 64 ? digits >> dropped : 0, tie = 1ull << 63;
    const word rest = dropped <= 64 ? digits << (64 - dropped) : 1;
    const bool nearest = Mode == dot_rn, outward = Mode == (negative ? dot_rm : dot_rp);
    const bool up = nearest ? rest > tie || (rest == tie && kept & 1) : rest && outward;
    const word code = ((word(max(biased, 1) - 1) << fraction) + kept + up) << unused;
    return sign | (code < infinity<T> ? code : nearest || outward ? infinity<T> : infinity<T> - (1 << unused));
}

// Every NaN but a double's becomes the same one, as on a GPU.
template <type T, modifier Mode, class Real> __GPU_PTX word rounded(Real x) {
    if constexpr (T == f64) {
        return bits<word>(double(x));
    } else {
        if (x != x) return not_a_number<T> & (T == tf32 ? ~0x1fff : ~0);
        if constexpr (T == f32 && (Mode == dot_rn || sizeof x == 4)) {
            return bits<unsigned>(float(x));
        } else if constexpr (T == bf16 && Mode == dot_rn && sizeof x == 4) {
            return (bits<unsigned>(x) + 0x7fff + (bits<unsigned>(x) >> 16 & 1)) >> 16;
#ifdef __GPU_AMD
        } else if constexpr (T == f16 && Mode == dot_rn && sizeof x == 4) {
            // Fused with what made x, the conversion would round once where PTX rounds twice.
            asm("" : "+v"(x));
            return bits<unsigned short>(_Float16(x));
#endif
        } else {
            const word all = bits<word>(double(x)), size = magnitude<f64>(all);
            if (size == infinity<f64>) return (all >> 63 ? top_bit<T> : 0) | infinity<T>;
            const word digits = size % least_normal<f64> + (size >= least_normal<f64> ? least_normal<f64> : 0);
            return encode<T, Mode>(all >> 63, digits, max(int(size >> 52), 1) - 1075);
        }
    }
}

// Ties go away from zero.
__GPU_FN unsigned to_tf32(unsigned x) { return (magnitude<f32>(x) < infinity<f32> ? x + 0x1000 : x) & ~0x1fffu; }

// Applies the modifiers that come after rounding.
template <type T, class M> __GPU_PTX word limit(word x) {
    x = flush<T, M>(x);
    const word sign = x & top_bit<T>, largest = infinity<T> - (T == tf32 ? 1 << 13 : 1);
    if (__GPU_HAS(sat)) return sign || is_nan<T>(x) ? 0 : x < one<T> ? x : one<T>;
    if (is_nan<T>(x)) return x;
    if (__GPU_HAS(relu) && sign) return 0;
    return __GPU_HAS(satfinite) && magnitude<T>(x) > largest ? sign | largest : x;
}
template <type T, class M, class Real> __GPU_PTX word result(Real x) {
    // What overflows would pass for E4M3's NaN.
    if constexpr (T == e4m3) x = x > 448 ? 448 : x < -448 ? -448 : x;
    const word code = rounded<T, M::mode>(x);
    // `.ftz` also flushes what would be less than this if the exponent had no limit.
    if constexpr (__GPU_HAS(ftz) && T != f64) {
        if (magnitude<T>(code) == least_normal<T> && magnitude<T>(rounded<T, M::mode>(2 * x)) < 2 * least_normal<T>)
            return limit<T, M>(code - 1);
    }
    return limit<T, M>(code);
}

}

#endif
