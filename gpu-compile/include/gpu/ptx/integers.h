// PTX's integer, bit and carry instructions. Those that floats have too go on to floats.h.

namespace __gpu::ptx {

// The flag outlasts statements and calls. AMD has no variable for each thread, but once calls are
// inlined the optimiser keeps this one in a register. Being static, the array goes if nothing reads it.
template <int = 0> static __GPU_INLINE bool& carry() {
#ifdef __GPU_CPU
    return __gpu_own.carry;
#else
    static __shared__ bool flags[1024];
    return flags[threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)];
#endif
}

// As on a GPU, a subtraction adds the complement, so it sets the flag if it does not borrow.
template <type T, class M> __GPU_PTX word add_with(word a, word b, bool carried) {
    storage<T> total = a + b + carried;
    // Left to find these in comparisons, clang takes time that grows with the square of their number.
    if constexpr (__GPU_HAS(cc)) {
        const bool first = __builtin_add_overflow(storage<T>(a), storage<T>(b), &total);
        carry() = first | __builtin_add_overflow(total, storage<T>(carried), &total);
    }
    return fit<T>(total);
}
template <type T, class M> __GPU_PTX word op_add(word a, word b) {
    if constexpr (is_float<T>) return sum<T, M>(a, b);
    else if constexpr (__GPU_HAS(sat)) return saturate<T>(fit<T>(a) + fit<T>(b));
    else return add_with<T, M>(a, b, false);
}
template <type T, class M> __GPU_PTX word op_sub(word a, word b) {
    if constexpr (is_float<T>) return sum<T, M>(a, b ^ top_bit<T> ^ (is_pair<T> ? 0x8000 : 0));
    else if constexpr (__GPU_HAS(sat)) return saturate<T>(fit<T>(a) - fit<T>(b));
    else return add_with<T, M>(a, ~b, true);
}
template <type T, class M> __GPU_PTX word op_addc(word a, word b) { return add_with<T, M>(a, b, carry()); }
template <type T, class M> __GPU_PTX word op_subc(word a, word b) { return add_with<T, M>(a, ~b, carry()); }

template <type T, class M> __GPU_PTX word op_mul(word a, word b) {
    if constexpr (is_float<T>) return product<T, M>(a, b);
    else if constexpr (__GPU_HAS(wide)) return fit<T>(a) * fit<T>(b);
    else if constexpr (__GPU_HAS(lo)) return fit<T>(a * b);
    else if constexpr (width<T> < 64) return fit<T>(fit<T>(a) * fit<T>(b) >> width<T>);
    else return is_signed<T> ? __mul64hi(a, b) : __umul64hi(a, b);
}
template <type T, class M> __GPU_PTX word op_mad(word a, word b, word c) {
    if constexpr (__GPU_HAS(wide)) return op_mul<T, M>(a, b) + c;
    else return op_add<T, M>(op_mul<T, M>(a, b), c);
}
template <type T, class M> __GPU_PTX word op_madc(word a, word b, word c) { return op_addc<T, M>(op_mul<T, M>(a, b), c); }
template <type T, class M> __GPU_PTX word op_mul24(word a, word b) {
    const long long whole = ((long long)fit<T>(a << 8) >> 8) * ((long long)fit<T>(b << 8) >> 8);
    return fit<T>(__GPU_HAS(hi) ? whole >> 16 : whole);
}
template <type T, class M> __GPU_PTX word op_mad24(word a, word b, word c) { return op_add<T, M>(op_mul24<T, M>(a, b), c); }

// The C++ integer that the bits stand for.
template <type T> __GPU_PTX auto integer(word x) {
    if constexpr (is_signed<T> && width<T> == 64) return (long long)x;
    else if constexpr (is_signed<T>) return int(fit<T>(x));
    else if constexpr (width<T> == 64) return x;
    else return unsigned(fit<T>(x));
}
// PTX leaves a divisor of zero open. The lowest integer over -1 is as for C++'s operators here.
template <type T, class M> __GPU_PTX word op_div(word a, word b) {
    if constexpr (is_float<T>) return quotient<T, M>(a, b);
    else return fit<T>(fit<T>(b) ? integer<T>(a) / integer<T>(b) : ~0ull);
}
template <type T, class M> __GPU_PTX word op_rem(word a, word b) { return fit<T>(fit<T>(b) ? integer<T>(a) % integer<T>(b) : ~0ull); }
template <type T, class M> __GPU_PTX word op_sad(word a, word b, word c) {
    return fit<T>(c + (integer<T>(a) < integer<T>(b) ? b - a : a - b));
}
template <type T, class M> __GPU_PTX word op_abs(word a) {
    if constexpr (is_float<T>) return with_sign<T, M>(a, 0, 0);
    else return fit<T>(integer<T>(a) < 0 ? 0 - a : a);
}
template <type T, class M> __GPU_PTX word op_neg(word a) {
    if constexpr (is_float<T>) return with_sign<T, M>(a, ~0ull, ~0ull);
    else return fit<T>(0 - a);
}
template <type T, class M> __GPU_PTX word op_min(word a, word b) {
    if constexpr (is_float<T>) return extreme<T, M>(a, b, 0);
    else return min(integer<T>(a), integer<T>(b));
}
template <type T, class M> __GPU_PTX word op_max(word a, word b) {
    if constexpr (is_float<T>) return extreme<T, M>(a, b, ~0ull);
    else return max(integer<T>(a), integer<T>(b));
}

// ---- Bits.

template <type T, class M> __GPU_PTX word op_and(word a, word b) { return fit<T>(a & b); }
template <type T, class M> __GPU_PTX word op_or(word a, word b) { return fit<T>(a | b); }
template <type T, class M> __GPU_PTX word op_xor(word a, word b) { return fit<T>(a ^ b); }
template <type T, class M> __GPU_PTX word op_not(word a) { return fit<T>(~a); }
template <type T, class M> __GPU_PTX word op_cnot(word a) { return !fit<T>(a); }
template <type T, class M> __GPU_PTX word op_popc(word a) { return __popcll(fit<T>(a)); }
template <type T, class M> __GPU_PTX word op_clz(word a) { return T == b64 ? __clzll(a) : __clz(a); }
template <type T, class M> __GPU_PTX word op_brev(word a) { return T == b64 ? __brevll(a) : __brev(a); }
template <type T, class M> __GPU_PTX word op_fns(word a, word base, word offset) { return __fns(a, base, offset); }
template <type T, class M> __GPU_PTX word op_bfind(word a) {
    const int position = 63 - __clzll(integer<T>(a) < 0 ? ~fit<T>(a) : fit<T>(a));
    return unsigned(__GPU_HAS(shiftamt) && position >= 0 ? width<T> - 1 - position : position);
}

template <type T, class M> __GPU_PTX word op_lop3(unsigned a, unsigned b, unsigned c, unsigned table) {
    const auto pick = [](unsigned by, unsigned set, unsigned clear) { return (by & set) | (~by & clear); };
    const auto last = [=](int at) { return pick(c, 0 - (table >> (at + 1) & 1), 0 - (table >> at & 1)); };
    return pick(a, pick(b, last(6), last(4)), pick(b, last(2), last(0)));
}

template <type T, class M> __GPU_PTX word op_shl(word a, unsigned count) { return count < width<T> ? fit<T>(a << count) : 0; }
template <type T, class M> __GPU_PTX word op_shr(word a, unsigned count) {
    return count < width<T> ? integer<T>(a) >> count : integer<T>(a) < 0 ? ~0ull : 0;
}
template <class M> __GPU_PTX unsigned count_to_32(unsigned count) { return __GPU_HAS(wrap) ? count % 32 : min(count, 32u); }
template <type T, class M> __GPU_PTX word op_shf(unsigned low, word high, unsigned count) {
    const word both = high << 32 | low;
    return unsigned(__GPU_HAS(l) ? both << count_to_32<M>(count) >> 32 : both >> count_to_32<M>(count));
}

template <int = 0> __GPU_PTX word low_bits(unsigned count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }
// Only the 32-bit instructions ignore all but a byte of a field's start and length.
template <type T> using field_size = storage<width<T> == 64 ? b32 : b8>;
template <type T, class M> __GPU_PTX word op_bfe(word a, field_size<T> start, field_size<T> length) {
    const word shifted = op_shr<T, M>(a, start), mask = low_bits(length);
    const bool is_negative = is_signed<T> && length && op_shr<T, M>(shifted, length - 1) & 1;
    return is_negative ? shifted | ~mask : shifted & mask;
}
template <type T, class M> __GPU_PTX word op_bfi(word field, word base, field_size<T> start, field_size<T> length) {
    const word mask = op_shl<T, M>(low_bits(length), start);
    return fit<T>((base & ~mask) | (op_shl<T, M>(field, start) & mask));
}
template <type T, class M> __GPU_PTX word op_szext(word a, unsigned length) { return op_bfe<T, M>(a, 0, count_to_32<M>(length)); }
template <type T, class M> __GPU_PTX word op_bmsk(unsigned start, unsigned length) {
    return op_shl<T, M>(low_bits(count_to_32<M>(length)), count_to_32<M>(start));
}

template <type T, class M> __GPU_PTX word op_prmt(unsigned low, word high, unsigned selector) {
    // Each mode is four selectors of the plain form.
    constexpr word modes = __GPU_HAS(f4e) ? 0x6543543243213210 : __GPU_HAS(b4e) ? 0x0123701267015670
                         : __GPU_HAS(rc8) ? 0x3333222211110000 : __GPU_HAS(ecl) ? 0x3333322232113210
                         : __GPU_HAS(ecr) ? 0x3210221011100000 : __GPU_HAS(rc16) ? 0x3232101032321010 : 0;
    if (modes) selector = modes >> selector % 4 * 16;
    unsigned picked = 0;
    for (int at = 0; at < 4; ++at, selector >>= 4) {
        const signed char byte = (high << 32 | low) >> selector % 8 * 8;
        picked |= unsigned((selector & 8 ? byte >> 7 : byte) & 0xff) << 8 * at;
    }
    return picked;
}

// ---- Packed integers.

template <type T, int Bits> __GPU_PTX int element(unsigned packed, int index) {
    return integer<T>(packed << (32 - Bits - Bits * index)) >> (32 - Bits);
}
template <type A, type B, class M> __GPU_PTX word op_dp4a(word a, word b, unsigned total) {
    for (int at = 0; at < 4; ++at) total += element<A, 8>(a, at) * element<B, 8>(b, at);
    return total;
}
template <type A, type B, class M> __GPU_PTX word op_dp2a(word a, word b, unsigned total) {
    for (int at = 0; at < 2; ++at) total += element<A, 16>(a, at) * element<B, 8>(b, at + 2 * __GPU_HAS(hi));
    return total;
}

#define __GPU_VIDEO_OF(name, Bits, value)                                                              \
    template <type D, type A, type B, class M> __GPU_PTX word op_##name(word a, word b, word c) {      \
        constexpr type part = type(D - (Bits == 8 ? 2 : 1));                                           \
        unsigned total = __GPU_HAS(add) ? c : 0;                                                       \
        for (int at = 0; at < 32 / Bits; ++at) {                                                       \
            const int x = element<A, Bits>(a, at), y = element<B, Bits>(b, at), z = value;             \
            total += __GPU_HAS(add) ? z : ((__GPU_HAS(sat) ? saturate<part>(z) : z) & ones<part>) << Bits * at; \
        }                                                                                              \
        return total;                                                                                  \
    }
#define __GPU_VIDEO(name, value) __GPU_VIDEO_OF(name##2, 16, value) __GPU_VIDEO_OF(name##4, 8, value)
__GPU_VIDEO(vadd, x + y) __GPU_VIDEO(vsub, x - y) __GPU_VIDEO(vavrg, (x + y + (x + y >= 0)) >> 1)
__GPU_VIDEO(vabsdiff, abs(x - y)) __GPU_VIDEO(vmin, min(x, y)) __GPU_VIDEO(vmax, max(x, y))

}
