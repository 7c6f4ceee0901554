// PTX's floating-point instructions.

namespace __gpu::ptx {

// Starts an instruction on pairs, which is the same one on each half.
#define __GPU_PAIRWISE(name, ...)                                                         \
    if constexpr (is_pair<T>) {                                                           \
        const auto both = [](auto... x) __attribute__((always_inline)) {                  \
            return name<single<T>, M>(x...) | name<single<T>, M>(x >> 16 ...) << 16;      \
        };                                                                                \
        return both(__VA_ARGS__);                                                         \
    } else

// The sign of a * b + c - d, exactly. All are finite.
template <int = 0> __GPU_PTX_APART int excess(double a, double b, double c, double d) {
    struct term { __int128 digits; int exponent; };
    const auto split = [](double x) {
        const word size = magnitude<f64>(bits<word>(x));
        const long long digits = size % least_normal<f64> + (size >= least_normal<f64> ? least_normal<f64> : 0);
        return term{x < 0 ? -digits : digits, max(int(size >> 52), 1) - 1075};
    };
    term terms[] = {{split(a).digits * split(b).digits, split(a).exponent + split(b).exponent}, split(c), split(-d)};
    for (int step = 0; step < 3; ++step) {
        const term low = terms[step % 2], high = terms[step % 2 + 1];
        if (low.exponent > high.exponent) terms[step % 2] = high, terms[step % 2 + 1] = low;
    }
    // Summed from the finest up. What a shift drops is positive, and less than one.
    __int128 sum = terms[0].digits;
    bool dropped = false;
    for (int at = 1; at < 3; ++at) {
        const int shift = min(terms[at].exponent - terms[at - 1].exponent, 120);
        dropped |= (sum & ((__int128(1) << shift) - 1)) != 0;
        sum = (sum >> shift) + terms[at].digits;
    }
    return sum < 0 ? -1 : sum > 0 || dropped;
}

// Steps from the nearest double as the mode asks. `error` has the sign of the exact result minus that.
template <class M> __GPU_PTX word direct(double nearest, int error) {
    const word all = bits<word>(nearest);
    const bool negative = all >> 63, outward = M::mode == (negative ? dot_rm : dot_rp);
    if (negative) error = -error;
    return all + (outward && error > 0) - (!outward && error < 0);
}

// Keeps a rounded product from being fused with a later sum.
template <class Real> __GPU_PTX Real settled(Real x) {
#if defined(__GPU_AMD)
    asm("" : "+v"(x));
#elif defined(__GPU_FAST_MATH) || defined(GPU_FUSE)
    asm("" : "+g"(x));
#endif
    return x;
}

// Whether the machine's own operation will do. `.ftz` needs more of a float's result than it gives.
template <type T, class M> constexpr bool is_native = M::mode == dot_rn && !(T == f32 && __GPU_HAS(ftz));

template <type T, class M> __GPU_PTX word op_fma(word a, word b, word c) {
    __GPU_PAIRWISE(op_fma, a, b, c) if constexpr (is_native<T, M> && width<T> >= 32) {
        return result<T, M>(fma(real<T, M>(a), real<T, M>(b), real<T, M>(c)));
    } else {
        const double x = real<T, M>(a), y = real<T, M>(b), z = real<T, M>(c);
        double sum = T == f64 ? fma(x, y, z) : x * y + z;
        // Rounding down, only the sum of two positive zeros is a positive one.
        if (M::mode == dot_rm && sum == 0 && (T != f64 || !excess(x, y, z, 0)))
            sum = bits<double>((bits<word>(x) ^ bits<word>(y) | bits<word>(z)) & top_bit<f64>);
        if constexpr (T == f64) {
            if (!isfinite(x) || !isfinite(y) || !isfinite(z)) return bits<word>(sum);
            return direct<M>(sum, isinf(sum) ? (sum < 0 ? 1 : -1) : excess(x, y, z, sum));
        } else {
            // The product is exact. An inexact sum is made odd, so that it rounds as the exact one would.
            const double part = sum - x * y, lost = (x * y - (sum - part)) + (z - part);
            word all = bits<word>(sum);
            if ((lost < 0 || lost > 0) && !(all & 1)) all += (lost < 0) == (sum < 0) ? 1 : -1;
            return result<T, M>(bits<double>(all));
        }
    }
}

// A float has over twice a half's digits, and a double a float's, so rounding twice does no harm.
template <type T, class M> __GPU_PTX word sum(word a, word b) {
    __GPU_PAIRWISE(sum, a, b) if constexpr (M::mode == dot_rn) return result<T, M>(settled(real<T, M>(a)) + settled(real<T, M>(b)));
    else return op_fma<T, M>(a, one<T>, b);
}
template <type T, class M> __GPU_PTX word product(word a, word b) {
    __GPU_PAIRWISE(product, a, b) if constexpr (is_native<T, M> && T != bf16) return result<T, M>(settled(real<T, M>(a) * real<T, M>(b)));
    else if constexpr (T == f64) return op_fma<T, M>(a, b, (a ^ b) & top_bit<T>);
    else return result<T, M>(double(real<T, M>(a)) * real<T, M>(b));
}
template <type T, class M> __GPU_PTX word quotient(word a, word b) {
    const auto x = real<T, M>(a), y = real<T, M>(b);
    if constexpr (__GPU_HAS(approx) && T == f32) {
        // It multiplies by a reciprocal, which has no subnormals.
        return result<T, M>(fabs(y) > 0x1p126f ? x * copysignf(0, y) : x / y);
    } else if constexpr (is_native<T, M>) {
        return result<T, M>(x / y);
    } else if constexpr (T == f32) {
        return result<T, M>(double(x) / y);
    } else {
        const double nearest = x / y;
        if (!isfinite(x) || !isfinite(y) || y == 0) return bits<word>(nearest);
        return direct<M>(nearest, isinf(nearest) ? (nearest < 0 ? 1 : -1) : excess(-nearest, y, x, 0) * (y < 0 ? -1 : 1));
    }
}
template <type T, class M> __GPU_PTX word op_sqrt(word a) {
    const auto x = real<T, M>(a);
    if constexpr (M::mode == dot_rn) return result<T, M>(sqrt(x));
    else if constexpr (T == f32) return result<T, M>(sqrt(double(x)));
    else return direct<M>(sqrt(x), isfinite(x) && x > 0 ? excess(-sqrt(x), sqrt(x), x, 0) : 0);
}

// The approximate instructions get the library's functions, which are well within their errors.
template <type T, class M> __GPU_PTX word flush_any(word x) {
    return __GPU_HAS(ftz) && magnitude<T>(x) < least_normal<T> ? x & top_bit<T> : x;
}
#define __GPU_APPROXIMATE(name, value)                                      \
    template <type T, class M> __GPU_PTX word name(word a) {                \
        __GPU_PAIRWISE(name, a) {                                           \
            const auto x = real<T>(flush_any<T, M>(a));                     \
            return flush_any<T, M>(result<T, M>(value));                    \
        }                                                                   \
    }
__GPU_APPROXIMATE(reciprocal, 1 / x) __GPU_APPROXIMATE(op_rsqrt, 1 / sqrt(x))
__GPU_APPROXIMATE(op_sin, sinf(x)) __GPU_APPROXIMATE(op_cos, cosf(x)) __GPU_APPROXIMATE(op_tanh, tanhf(x))
__GPU_APPROXIMATE(op_ex2, exp2f(x)) __GPU_APPROXIMATE(op_lg2, log2f(x))
template <type T, class M> __GPU_PTX word op_rcp(word a) {
    if constexpr (__GPU_HAS(approx)) return reciprocal<T, M>(a);
    else return quotient<T, M>(one<T>, a);
}

// Keeps the sign if it is in `kept`, and then flips it if it is in `flipped`.
template <type T, class M> __GPU_PTX word with_sign(word a, word kept, word flipped) {
    __GPU_PAIRWISE(with_sign, a, kept, flipped) {
        if (T != f64 && is_nan<T>(a)) return not_a_number<T>;
        return (flush<T, M>(a) & (kept | ~top_bit<T>)) ^ (flipped & top_bit<T>);
    }
}
template <type T, class M> __GPU_PTX word op_copysign(word a, word b) { return (a & top_bit<T>) | magnitude<T>(b); }

// -0 is less than +0.
template <type T, class M> __GPU_PTX word extreme(word a, word b, word greater) {
    __GPU_PAIRWISE(extreme, a, b, greater) {
        if (__GPU_HAS(NaN) ? is_nan<T>(a) || is_nan<T>(b) : is_nan<T>(a) && is_nan<T>(b)) return not_a_number<T>;
        const word sign = __GPU_HAS(xorsign) ? (a ^ b) & top_bit<T> : 0;
        a = flush<T, M>(__GPU_HAS(abs) ? magnitude<T>(a) : a), b = flush<T, M>(__GPU_HAS(abs) ? magnitude<T>(b) : b);
        const word rank_a = a ^ (a & top_bit<T> ? ones<T> : top_bit<T>), rank_b = b ^ (b & top_bit<T> ? ones<T> : top_bit<T>);
        return sign | (is_nan<T>(a) ? b : is_nan<T>(b) || (rank_a > rank_b) == bool(greater) ? a : b);
    }
}

template <type T, class M> __GPU_PTX word op_testp(word a) {
    const word size = magnitude<T>(a);
    const bool is_subnormal = size && size < least_normal<T>;
    return __GPU_HAS(finite) ? size < infinity<T> : __GPU_HAS(infinite) ? size == infinity<T>
         : __GPU_HAS(number) ? size <= infinity<T> : __GPU_HAS(notanumber) ? size > infinity<T>
         : __GPU_HAS(subnormal) ? is_subnormal : size < infinity<T> && !is_subnormal;
}

}
