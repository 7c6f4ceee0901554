// <curand_kernel.h>: Philox and XORWOW, with cuRAND's numbers and the layout of its states.
#ifndef __GPU_RANDOM_H
#define __GPU_RANDOM_H

// Normal numbers come in pairs. A state keeps the second, with what kind it is.
#define __GPU_SPARE_NUMBERS                 \
    int boxmuller_flag, boxmuller_flag_double; \
    float boxmuller_extra;                  \
    double boxmuller_extra_double;

typedef struct curandStateXORWOW {
    unsigned d, v[5];
    __GPU_SPARE_NUMBERS
} curandStateXORWOW_t, curandState_t, curandState;

typedef struct curandStatePhilox4_32_10 {
    uint4 ctr, output;
    uint2 key;
    unsigned STATE;
    __GPU_SPARE_NUMBERS
} curandStatePhilox4_32_10_t;

__GPU_FN uint4 curand_Philox4x32_10(uint4 c, uint2 key) {
#pragma unroll
    for (int round = 0; round < 10; round++, key.x += 0x9e3779b9, key.y += 0xbb67ae85) {
        unsigned long long a = 0xd2511f53ull * c.x, b = 0xcd9e8d57ull * c.z;
        c = make_uint4(unsigned(b >> 32) ^ c.y ^ key.x, unsigned(b), unsigned(a >> 32) ^ c.w ^ key.y, unsigned(a));
    }
    return c;
}

namespace __gpu { namespace random {

typedef unsigned long long count;
typedef curandStatePhilox4_32_10_t philox;
template <class S> using if_state = when<one_of<S, philox, curandState>()>;

__GPU_FN void advance(philox* state, count low, count high) {
    uint4& c = state->ctr;
    low += c.x | count(c.y) << 32;
    high += (c.z | count(c.w) << 32) + (low < (c.x | count(c.y) << 32));
    c = make_uint4(unsigned(low), unsigned(low >> 32), unsigned(high), unsigned(high >> 32));
    state->output = curand_Philox4x32_10(c, state->key);
}

// XORWOW's state, or a polynomial over GF(2) of degree below 160.
struct words { unsigned w[5]; };

__GPU_FN words next_state(words s) {
    unsigned t = s.w[0] ^ s.w[0] >> 2;
    return {{s.w[1], s.w[2], s.w[3], s.w[4], s.w[4] ^ s.w[4] << 4 ^ t ^ t << 1}};
}

// Modulo the characteristic polynomial of `next_state`.
__GPU_FN words times_x(words p) {
    unsigned over = 0u - (p.w[4] >> 31);
    return {{p.w[0] << 1 ^ (over & 0x60001), (p.w[1] << 1 | p.w[0] >> 31) ^ (over & 0x8610030),
             (p.w[2] << 1 | p.w[1] >> 31) ^ (over & 0x62121), (p.w[3] << 1 | p.w[2] >> 31) ^ (over & 0xf3c0035),
             (p.w[4] << 1 | p.w[3] >> 31) ^ (over & 0xf0e)}};
}

// Horner's rule, with one of the two steps above for x.
template <bool OfStates> inline words apply(words polynomial, words operand) {
    words sum = {};
#pragma unroll 1
    for (int bit = 0; bit < 160; bit++) {
        sum = OfStates ? next_state(sum) : times_x(sum);
        unsigned taken = 0u - (polynomial.w[4] >> 31);
        for (int i = 4; i >= 0; i--) {
            sum.w[i] ^= operand.w[i] & taken;
            polynomial.w[i] = polynomial.w[i] << 1 | (i ? polynomial.w[i - 1] >> 31 : 0);
        }
    }
    return sum;
}

// Takes the steps that the polynomial stands for, so many times. This needs none of cuRAND's tables.
__GPU_LONG_FN void jump(curandState* state, words stride, count times) {
    words s = bits<words>(state->v);
    for (; times; times /= 2) {
        if (times % 2) s = apply<true>(stride, s);
        if (times > 1) stride = apply<false>(stride, stride);
    }
    for (int i = 0; i < 5; i++) state->v[i] = s.w[i];
}

__GPU_FN float unit(unsigned x) { return x * 0x1p-32f + 0x1p-33f; }
__GPU_FN double unit(unsigned low, unsigned high) { return (low ^ count(high) << 21) * 0x1p-53 + 0x1p-54; }

__GPU_FN float2 normals(unsigned x, unsigned y) {
    constexpr float turn = 0x1p-32f * 6.2831855f;
    float radius = sqrtf(-2 * logf(unit(x))), angle = fmaf(float(y), turn, turn / 2);
    return make_float2(__sinf(angle) * radius, __cosf(angle) * radius);
}
__GPU_FN double2 normals(uint4 x) {
    double radius = sqrt(-2 * log(unit(x.x, x.y))), sine, cosine;
    sincospi(2 * unit(x.z, x.w), &sine, &cosine);
    return make_double2(sine * radius, cosine * radius);
}

template <class T, class F> __GPU_INLINE T one_of_two(int kind, int& kept, T& spare, F pair) {
    if (kept == kind) return kept = 0, spare;
    auto both = pair();
    kept = kind, spare = both.y;
    return both.x;
}

}}

__GPU_FN void skipahead(unsigned long long n, curandState* state) {
    __gpu::random::jump(state, {{2}}, n);
    state->d += 362437 * unsigned(n);
}
// Sequences are 2^67 steps apart.
__GPU_FN void skipahead_sequence(unsigned long long n, curandState* state) {
    __gpu::random::jump(state, {{0x26294934, 0x77bbc248, 0x1a87dad0, 0x930052d4, 0x947e6dd2}}, n);
}
__GPU_FN void skipahead(unsigned long long n, curandStatePhilox4_32_10_t* state) {
    unsigned within = state->STATE + n % 4;
    state->STATE = within % 4;
    __gpu::random::advance(state, n / 4 + within / 4, 0);
}
__GPU_FN void skipahead_sequence(unsigned long long n, curandStatePhilox4_32_10_t* state) {
    __gpu::random::advance(state, 0, n);
}

#define __GPU_SEEDS unsigned long long seed, unsigned long long sequence, unsigned long long offset
__GPU_FN void curand_init(__GPU_SEEDS, curandState* state) {
    unsigned a = (unsigned(seed) ^ 0xaad26b49) * 1099087573u, b = (unsigned(seed >> 32) ^ 0xf7dcefdd) * 2591861531u;
    *state = {6615241 + a + b, {123456789 + a, 362436069 ^ a, 521288629 + b, 88675123 ^ b, 5783321 + a}};
    skipahead_sequence(sequence, state);
    skipahead(offset, state);
}
__GPU_FN void curand_init(__GPU_SEEDS, curandStatePhilox4_32_10_t* state) {
    *state = {{}, {}, {unsigned(seed), unsigned(seed >> 32)}, unsigned(offset % 4)};
    __gpu::random::advance(state, offset / 4, sequence);
}

__GPU_FN unsigned curand(curandState* state) {
    auto next = __gpu::random::next_state(__gpu::bits<__gpu::random::words>(state->v));
    for (int i = 0; i < 5; i++) state->v[i] = next.w[i];
    return next.w[4] + (state->d += 362437);
}
__GPU_FN unsigned curand(curandStatePhilox4_32_10_t* state) {
    uint4 block = state->output;
    unsigned at = state->STATE;
    state->STATE = (at + 1) % 4;
    if (at == 3) __gpu::random::advance(state, 1, 0);
    return at < 2 ? (at ? block.y : block.x) : at == 2 ? block.z : block.w;
}

#define __GPU_DRAW template <class S, __gpu::random::if_state<S> = 0> __GPU_INLINE
__GPU_DRAW uint4 curand4(S* state) {
    if constexpr (__gpu::same<S, __gpu::random::philox>()) {
        if (uint4 block = state->output; state->STATE == 0) return __gpu::random::advance(state, 1, 0), block;
    }
    return {curand(state), curand(state), curand(state), curand(state)};
}

__GPU_DRAW float curand_uniform(S* state) { return __gpu::random::unit(curand(state)); }
__GPU_DRAW float4 curand_uniform4(S* state) {
    using __gpu::random::unit;
    uint4 x = curand4(state);
    return {unit(x.x), unit(x.y), unit(x.z), unit(x.w)};
}
__GPU_DRAW double curand_uniform_double(S* state) {
    unsigned first = curand(state);
    if constexpr (__gpu::same<S, curandState>()) return __gpu::random::unit(first, curand(state));
    else return (first + 1.0) * 0x1p-32;
}
__GPU_DRAW double2 curand_uniform2_double(S* state) {
    uint4 x = curand4(state);
    return {__gpu::random::unit(x.x, x.y), __gpu::random::unit(x.z, x.w)};
}

__GPU_DRAW float2 curand_normal2(S* state) {
    unsigned first = curand(state);
    return __gpu::random::normals(first, curand(state));
}
__GPU_DRAW double2 curand_normal2_double(S* state) { return __gpu::random::normals(curand4(state)); }

#define __GPU_NORMALS(suffix, T)                                                                       \
    __GPU_DRAW T curand_normal##suffix(S* s) {                                                         \
        auto pair = [&] { return curand_normal2##suffix(s); };                                         \
        return __gpu::random::one_of_two(1, s->boxmuller_flag##suffix, s->boxmuller_extra##suffix, pair); \
    }                                                                                                  \
    __GPU_DRAW T##2 curand_log_normal2##suffix(S* s, T mean, T deviation) {                            \
        T##2 x = curand_normal2##suffix(s);                                                            \
        return {exp(mean + deviation * x.x), exp(mean + deviation * x.y)};                             \
    }                                                                                                  \
    __GPU_DRAW T curand_log_normal##suffix(S* s, T mean, T deviation) {                                \
        auto pair = [&] { return curand_log_normal2##suffix(s, mean, deviation); };                    \
        return __gpu::random::one_of_two(2, s->boxmuller_flag##suffix, s->boxmuller_extra##suffix, pair); \
    }                                                                                                  \
    __GPU_DRAW T##4 curand_normal4##suffix(S* s) {                                                     \
        T##2 a = curand_normal2##suffix(s), b = curand_normal2##suffix(s);                             \
        return {a.x, a.y, b.x, b.y};                                                                   \
    }                                                                                                  \
    __GPU_DRAW T##4 curand_log_normal4##suffix(S* s, T mean, T deviation) {                            \
        T##2 a = curand_log_normal2##suffix(s, mean, deviation), b = curand_log_normal2##suffix(s, mean, deviation); \
        return {a.x, a.y, b.x, b.y};                                                                   \
    }
__GPU_NORMALS(, float)
__GPU_NORMALS(_double, double)

__GPU_DRAW double4 curand_uniform4_double(S* state) {
    double2 a = curand_uniform2_double(state), b = curand_uniform2_double(state);
    return {a.x, a.y, b.x, b.y};
}

#endif
