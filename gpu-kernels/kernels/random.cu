// Random numbers from Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
//
// Each value of a 128-bit counter gives four words, which make four values, or two doubles.

#include "element.cuh"

// Mirrors `State` in `random.rs`.
struct State {
    u64 key, low, high;

    __device__ __forceinline__ State after(u64 count) const {
        return {key, low + count, high + (low + count < low)};
    }

    // The words for this counter, with `a` as its lowest word.
    __device__ __forceinline__ Pack<u32> words(u32 a) const {
        u32 b = (u32)(low >> 32), c = (u32)high, d = (u32)(high >> 32);
#pragma unroll
        for (u32 round = 0; round < 10; ++round) {
            const u64 first = (u64)a * 0xd2511f53u, second = (u64)c * 0xcd9e8d57u;
            a = (u32)(second >> 32) ^ b ^ ((u32)key + round * 0x9e3779b9u);
            c = (u32)(first >> 32) ^ d ^ ((u32)(key >> 32) + round * 0xbb67ae85u);
            b = (u32)second;
            d = (u32)first;
        }
        return {{a, b, c, d}};
    }
};

// A kernel of its own, since no block of another may change what the rest have yet to read.
extern "C" __global__ void advance(State* state, u64 count) {
    *state = state->after(count);
}

// Writes `values(words)` for each of this thread's `rounds` counters.
template <class T, class Values>
__device__ __forceinline__ void draw(T* out, const State* state, u64 length, u32 rounds,
                                     Values values) {
    constexpr int N = decltype(values(Pack<u32>{}))::LENGTH;
    const u32 span = rounds * blockDim.x;
    const u64 start = (u64)blockIdx.x * span;
    const State first = state->after(start);
    out += start * N;
    length -= start * N;
    // While only the counter's lowest word changes, part of the first rounds is done once.
    if (lines_aligned<N>(out, 0) && length >= (u64)span * N && (u32)first.low <= ~span && rounds % 4 == 0) {
#pragma unroll 1
        for (u32 next = threadIdx.x; next < span; next += 4 * blockDim.x)
#pragma unroll
            for (u32 j = 0; j < 4; ++j) {
                const u32 number = next + j * blockDim.x;
                store_aligned(out + number * N, values(first.words((u32)first.low + number)));
            }
        return;
    }
#pragma unroll 1
    for (u32 number = threadIdx.x; number < span && number * N < length; number += blockDim.x) {
        const State mine = first.after(number);
        const auto pack = values(mine.words((u32)mine.low));
#pragma unroll
        for (int n = 0; n < N; ++n)
            if (number * N + n < length) out[number * N + n] = pack.at[n];
    }
}

// The middle of one of 2^23, or 2^52, equal parts of the range from 0 to 1.
__device__ __forceinline__ float fraction(u32 word) {
    return __uint_as_float(0x3f800000 | word >> 9) - (1 - 0x1p-24f);
}

__device__ __forceinline__ double fraction(u32 low, u32 high) {
    return __longlong_as_double(0x3ffull << 52 | ((u64)high << 32 | low) >> 12) - (1 - 0x1p-53);
}

// Box and Muller's transform. The radius takes all 32 bits, which reach 6.7 deviations.
__device__ __forceinline__ Pack<float, 2> normal_pair(u32 first, u32 second) {
    // The fast logarithm's error is absolute, so near 1 a series takes over.
    const float rest = (float)~first * 0x1p-32f + 0x1p-33f;
    const float series = rest * (1 + rest * (1 / 2.0f + rest * (1 / 3.0f + rest / 4)));
    const float size = rest < 1 / 32.0f ? series : -__logf((float)first * 0x1p-32f + 0x1p-33f);
    const float radius = sqrtf(2 * size), angle = (fraction(second) - 0.5f) * 6.2831853f;
    return {{radius * __cosf(angle), radius * __sinf(angle)}};
}

template <class E>
__device__ __forceinline__ auto uniform(const Pack<u32>& words) {
    if constexpr (sizeof(typename E::Stored) == 8) {
        return Pack<double>{{fraction(words.at[0], words.at[1]), fraction(words.at[2], words.at[3])}};
    } else {
        Pack<typename E::Stored, 4> values;
#pragma unroll
        for (int n = 0; n < 4; ++n) {
            values.at[n] = E::narrow(fraction(words.at[n]));
            // What has rounded up to 1 becomes the value before it.
            if constexpr (sizeof(typename E::Stored) == 2) values.at[n] -= values.at[n] == E::narrow(1);
        }
        return values;
    }
}

template <class E>
__device__ __forceinline__ auto normal(const Pack<u32>& words, typename E::Sum mean,
                                       typename E::Sum deviation) {
    if constexpr (sizeof(typename E::Stored) == 8) {
        const Pack<double> fractions = uniform<E>(words);
        const double radius = deviation * sqrt(-2 * log(fractions.at[0]));
        const double turn = 2 * fractions.at[1] - 1;
        return Pack<double>{{mean + radius * cospi(turn), mean + radius * sinpi(turn)}};
    } else {
        Pack<typename E::Stored, 4> values;
#pragma unroll
        for (int n = 0; n < 4; n += 2) {
            const Pack<float, 2> pair = normal_pair(words.at[n], words.at[n + 1]);
            values.at[n] = E::narrow(mean + deviation * pair.at[0]);
            values.at[n + 1] = E::narrow(mean + deviation * pair.at[1]);
        }
        return values;
    }
}

#define DRAW(name, E, ...)                                                                       \
    extern "C" __global__ void name(E::Stored* __restrict__ out, const State* __restrict__ state, \
                                    u64 length, u32 rounds, Scalar<E::Sum> mean,                 \
                                    Scalar<E::Sum> deviation) {                                  \
        draw(out, state, length, rounds, [=](const Pack<u32>& words) { return __VA_ARGS__; });   \
    }
#define DRAW_FLOATS(name, E)                                                                     \
    DRAW(uniform_##name, E, uniform<E>(words))                                                   \
    DRAW(normal_##name, E, normal<E>(words, mean.value, deviation.value))

DRAW(random_bits, Plain<u32>, words)
DRAW_FLOATS(f16, F16)
DRAW_FLOATS(bf16, BF16)
DRAW_FLOATS(f32, F32)
DRAW_FLOATS(f64, F64)
