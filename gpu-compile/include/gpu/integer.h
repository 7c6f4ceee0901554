// Integer intrinsics, and the reinterpretation of bits.

__GPU_FN int __popc(unsigned x) { return __builtin_popcount(x); }
__GPU_FN int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__GPU_FN int __clz(int x) { return x ? __builtin_clz(x) : 32; }
__GPU_FN int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
__GPU_FN int __ffs(int x) { return x ? __builtin_ctz(x) + 1 : 0; }
__GPU_FN int __ffsll(long long x) { return x ? __builtin_ctzll(x) + 1 : 0; }

__GPU_FN unsigned __brev(unsigned x) {
#ifdef __clang__
    return __builtin_bitreverse32(x);
#else
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
#endif
}
__GPU_FN unsigned long long __brevll(unsigned long long x) {
    return (unsigned long long)__brev(unsigned(x)) << 32 | __brev(unsigned(x >> 32));
}

// The position of the `offset`-th set bit of `mask`, counting from `base` up or down.
__GPU_LONG_FN unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0) return mask >> base & 1 ? base : ~0u;
    int step = offset > 0 ? 1 : -1;
    for (unsigned at = base; at < 32; at += step)
        if (mask >> at & 1 && (offset -= step) == 0) return at;
    return ~0u;
}

__GPU_FN unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
#ifdef __GPU_NVIDIA
    return __nvvm_prmt(x, y, selector & 0x7777);
#else
    unsigned long long bytes = (unsigned long long)y << 32 | x;
    unsigned picked = 0;
    for (int i = 0; i < 4; i++) picked |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return picked;
#endif
}

__GPU_FN unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) << (shift < 32 ? shift : 32) >> 32;
}
__GPU_FN unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) >> (shift < 32 ? shift : 32);
}
__GPU_FN unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_lc(low, high, shift & 31);
}
__GPU_FN unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_rc(low, high, shift & 31);
}

__GPU_FN int __mul24(int a, int b) {
    return unsigned(int(unsigned(a) << 8) >> 8) * unsigned(int(unsigned(b) << 8) >> 8);
}
__GPU_FN unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
__GPU_FN int __mulhi(int a, int b) { return (long long)a * b >> 32; }
__GPU_FN unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
__GPU_FN long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
__GPU_FN unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
__GPU_FN int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
__GPU_FN int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
__GPU_FN unsigned __uhadd(unsigned a, unsigned b) { return ((unsigned long long)a + b) >> 1; }
__GPU_FN unsigned __urhadd(unsigned a, unsigned b) { return ((unsigned long long)a + b + 1) >> 1; }
__GPU_FN unsigned __sad(int a, int b, unsigned c) { return c + (a > b ? unsigned(a) - b : unsigned(b) - a); }
__GPU_FN unsigned __usad(unsigned a, unsigned b, unsigned c) { return c + (a > b ? a - b : b - a); }

#define __GPU_ADD_BYTES(Byte) for (int at = 0; at < 32; at += 8) total += (Byte)(a >> at) * (Byte)(b >> at)
#if defined(__GPU_NVIDIA) && __CUDA_ARCH__ >= 610
#define __GPU_ADD_DOT4(Byte, types) asm("dp4a." types " %0, %1, %2, %0;" : "+r"(total) : "r"(a), "r"(b))
#elif defined(__GPU_AMD) && __has_builtin(__builtin_amdgcn_sudot4)
#define __GPU_ADD_DOT4(Byte, types) total = __builtin_amdgcn_sudot4((Byte)-1 < 0, a, (Byte)-1 < 0, b, total, false)
#elif defined(__GPU_AMD) && __has_builtin(__builtin_amdgcn_sdot4)
#define __GPU_ADD_DOT4(Byte, types) \
    if ((Byte)-1 < 0) total = __builtin_amdgcn_sdot4(a, b, total, false); else __GPU_ADD_BYTES(Byte)
#else
#define __GPU_ADD_DOT4(Byte, types) __GPU_ADD_BYTES(Byte)
#endif

#define __GPU_DOT_PRODUCTS(Word, Bytes, Shorts, Byte, Short, types)                           \
    __GPU_FN Word __dp4a(Word a, Word b, Word sum) {                                          \
        unsigned total = sum;                                                                 \
        __GPU_ADD_DOT4(Byte, types);                                                          \
        return total;                                                                         \
    }                                                                                         \
    __GPU_FN Word __dp2a_lo(Word a, Word b, Word sum) {                                       \
        return unsigned(sum) + (Short)a * (Byte)b + (Short)(a >> 16) * (Byte)(b >> 8);        \
    }                                                                                         \
    __GPU_FN Word __dp2a_hi(Word a, Word b, Word sum) { return __dp2a_lo(a, Word(b >> 16), sum); } \
    __GPU_FN Word __dp4a(Bytes a, Bytes b, Word sum) {                                        \
        return __dp4a(__gpu::bits<Word>(a), __gpu::bits<Word>(b), sum);                       \
    }                                                                                         \
    __GPU_FN Word __dp2a_lo(Shorts a, Bytes b, Word sum) {                                    \
        return __dp2a_lo(__gpu::bits<Word>(a), __gpu::bits<Word>(b), sum);                    \
    }                                                                                         \
    __GPU_FN Word __dp2a_hi(Shorts a, Bytes b, Word sum) {                                    \
        return __dp2a_hi(__gpu::bits<Word>(a), __gpu::bits<Word>(b), sum);                    \
    }
__GPU_DOT_PRODUCTS(int, char4, short2, signed char, short, "s32.s32")
__GPU_DOT_PRODUCTS(unsigned, uchar4, ushort2, unsigned char, unsigned short, "u32.u32")

#define __GPU_MIN_MAX(low, high, R, A, B)                                    \
    __GPU_FN constexpr R low(A a, B b) { return (R)b < (R)a ? (R)b : (R)a; } \
    __GPU_FN constexpr R high(A a, B b) { return (R)a < (R)b ? (R)b : (R)a; }
#define __GPU_MIN_MAX_OF_WIDTH(T)                                \
    __GPU_MIN_MAX(min, max, T, T, T)                             \
    __GPU_MIN_MAX(min, max, unsigned T, unsigned T, unsigned T)  \
    __GPU_MIN_MAX(min, max, unsigned T, T, unsigned T)           \
    __GPU_MIN_MAX(min, max, unsigned T, unsigned T, T)
__GPU_MIN_MAX_OF_WIDTH(int)
__GPU_MIN_MAX_OF_WIDTH(long)
__GPU_MIN_MAX_OF_WIDTH(long long)
__GPU_MIN_MAX(umin, umax, unsigned, unsigned, unsigned)
__GPU_MIN_MAX(llmin, llmax, long long, long long, long long)
__GPU_MIN_MAX(ullmin, ullmax, unsigned long long, unsigned long long, unsigned long long)

__GPU_FN constexpr int abs(int x) { return x < 0 ? 0u - x : x; }
__GPU_FN constexpr long abs(long x) { return x < 0 ? 0ul - x : x; }
__GPU_FN constexpr long long abs(long long x) { return x < 0 ? 0ull - x : x; }
__GPU_FN constexpr long labs(long x) { return abs(x); }
__GPU_FN constexpr long long llabs(long long x) { return abs(x); }

__GPU_FN int __float_as_int(float x) { return __gpu::bits<int>(x); }
__GPU_FN unsigned __float_as_uint(float x) { return __gpu::bits<unsigned>(x); }
__GPU_FN float __int_as_float(int x) { return __gpu::bits<float>(x); }
__GPU_FN float __uint_as_float(unsigned x) { return __gpu::bits<float>(x); }
__GPU_FN long long __double_as_longlong(double x) { return __gpu::bits<long long>(x); }
__GPU_FN double __longlong_as_double(long long x) { return __gpu::bits<double>(x); }
__GPU_FN int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
__GPU_FN int __double2loint(double x) { return int(__double_as_longlong(x)); }
__GPU_FN double __hiloint2double(int high, int low) {
    return __gpu::bits<double>((unsigned long long)high << 32 | unsigned(low));
}
