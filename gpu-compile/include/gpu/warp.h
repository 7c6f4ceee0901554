// Shuffles, votes, matches and reductions across the 32 lanes of a warp.

namespace __gpu {

// The lane that each form reads. `width` splits the warp, and a lane out of reach reads itself.
// NVIDIA looks at five bits of the operand.
__GPU_FN int shfl_source(int lane, int from, int width) { return (lane & -width) | (from & (width - 1)); }
__GPU_FN int shfl_up_source(int lane, unsigned delta, int width) {
    return unsigned(lane & (width - 1)) >= delta ? lane - int(delta) : lane;
}
__GPU_FN int shfl_down_source(int lane, unsigned delta, int width) {
    return delta < unsigned(width - (lane & (width - 1))) ? lane + int(delta) : lane;
}
__GPU_FN int shfl_xor_source(int lane, int flip, int width) {
    return unsigned(lane ^ flip) < unsigned((lane & -width) + width) ? lane ^ flip : lane;
}

// HIP source for a 64-lane chip may ask for the whole wavefront with `width` = 64.
#ifdef __GPU_AMD
__GPU_FN int shuffle_lane() { return __gpu_wavefront_lane(); }
__GPU_FN unsigned shuffle_word(unsigned, unsigned word, int from) { return __gpu_wavefront_shuffle(word, from); }
// The comment keeps such a kernel's warps together: see src/ir/spread.rs.
__GPU_FN int shuffle_width(int width) {
    if (width <= 32 || __GPU_WAVEFRONT == 32) return width < 32 ? width : 32;
    asm volatile("; crosses warps");
    return 64;
}
#else
__GPU_FN int shuffle_lane() { return __gpu_lane(); }
__GPU_FN unsigned shuffle_word(unsigned mask, unsigned word, int from) { return __gpu_shuffle(mask, word, from); }
__GPU_FN int shuffle_width(int width) { return width < 32 ? width : 32; }
#endif

template <class T> __GPU_INLINE T shuffle(unsigned mask, T value, int from) {
    if constexpr (sizeof(T) == 4) {
        return bits<T>(shuffle_word(mask, bits<unsigned>(value), from));
    } else {
        uint2 words = bits<uint2>(value);
        return bits<T>(uint2{shuffle_word(mask, words.x, from), shuffle_word(mask, words.y, from)});
    }
}

// Each pass retires the lanes that share the value of the lowest lane left.
template <class Word> inline unsigned match(unsigned mask, Word value) {
    unsigned peers = 0;
    for (unsigned left = __gpu_ballot(mask, 1); left;) {
        bool equal = shuffle(mask, value, shfl_source(shuffle_lane(), __builtin_ctz(left), 32)) == value;
        unsigned group = __gpu_ballot(mask, equal);
        if (equal) peers = group;
        left &= ~group;
    }
    return peers;
}

template <class T, class F> inline T reduce_lanes(unsigned mask, T value, F combine) {
    unsigned left = __gpu_ballot(mask, 1);
    if (left == ~0u) {
        for (int flip = 16; flip; flip /= 2) value = combine(value, shuffle(mask, value, shuffle_lane() ^ flip));
        return value;
    }
    T total = shuffle(mask, value, shfl_source(shuffle_lane(), __builtin_ctz(left), 32));
    while (left &= left - 1)
        total = combine(total, shuffle(mask, value, shfl_source(shuffle_lane(), __builtin_ctz(left), 32)));
    return total;
}

}

#define __GPU_SHUFFLE(form, T, Lane)                                                           \
    __GPU_FN T __##form##_sync(unsigned mask, T value, Lane lane, int width = 32) {  \
        width = __gpu::shuffle_width(width);                                                   \
        lane &= width > 32 ? 63 : 31;                                                          \
        return __gpu::shuffle(mask, value, __gpu::form##_source(__gpu::shuffle_lane(), lane, width)); \
    }
#define __GPU_WARP_FUNCTIONS(T, Word)                                                          \
    __GPU_SHUFFLE(shfl, T, int) __GPU_SHUFFLE(shfl_xor, T, int)                                \
    __GPU_SHUFFLE(shfl_up, T, unsigned) __GPU_SHUFFLE(shfl_down, T, unsigned)                  \
    __GPU_FN unsigned __match_any_sync(unsigned mask, T value) {                     \
        return __gpu::match(mask, __gpu::bits<Word>(value));                                   \
    }                                                                                          \
    __GPU_FN unsigned __match_all_sync(unsigned mask, T value, int* all) {           \
        *all = __match_any_sync(mask, value) == __gpu_ballot(mask, 1);                         \
        return *all ? mask : 0;                                                                \
    }
__GPU_WARP_FUNCTIONS(int, unsigned)
__GPU_WARP_FUNCTIONS(unsigned, unsigned)
__GPU_WARP_FUNCTIONS(float, unsigned)
__GPU_WARP_FUNCTIONS(long, unsigned long long)
__GPU_WARP_FUNCTIONS(unsigned long, unsigned long long)
__GPU_WARP_FUNCTIONS(long long, unsigned long long)
__GPU_WARP_FUNCTIONS(unsigned long long, unsigned long long)
__GPU_WARP_FUNCTIONS(double, unsigned long long)

__GPU_FN unsigned __ballot_sync(unsigned mask, int predicate) { return __gpu_ballot(mask, predicate); }
__GPU_FN int __any_sync(unsigned mask, int predicate) { return __gpu_ballot(mask, predicate) != 0; }
__GPU_FN int __all_sync(unsigned mask, int predicate) { return __gpu_ballot(mask, !predicate) == 0; }
__GPU_FN int __uni_sync(unsigned mask, int predicate) {
    return __all_sync(mask, predicate) | !__any_sync(mask, predicate);
}

#define __GPU_WARP_REDUCTION(name, T, result)                                          \
    __GPU_FN T __reduce_##name##_sync(unsigned mask, T value) {              \
        return __gpu::reduce_lanes(mask, value, [](T a, T b) -> T { return result; }); \
    }
__GPU_WARP_REDUCTION(add, int, unsigned(a) + b)
__GPU_WARP_REDUCTION(min, int, min(a, b))
__GPU_WARP_REDUCTION(max, int, max(a, b))
__GPU_WARP_REDUCTION(add, unsigned, a + b)
__GPU_WARP_REDUCTION(min, unsigned, min(a, b))
__GPU_WARP_REDUCTION(max, unsigned, max(a, b))
__GPU_WARP_REDUCTION(and, unsigned, a & b)
__GPU_WARP_REDUCTION(or, unsigned, a | b)
__GPU_WARP_REDUCTION(xor, unsigned, a ^ b)
