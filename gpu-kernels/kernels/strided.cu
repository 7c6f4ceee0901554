// A copy between two layouts of one shape.

#include "pack.cuh"

// Axes run from the innermost outwards, and strides are in bytes.
struct Walk {
    static constexpr int MAX_RANK = 9;
    struct Axis {
        u64 size, out_stride, input_stride;
    } axes[MAX_RANK];
    u64 words;
    u32 rank, word_bytes;
};

template <class Word>
__device__ __forceinline__ void move(u8* to, const u8* from) {
    *reinterpret_cast<Word*>(to) = *reinterpret_cast<const Word*>(from);
}

extern "C" __global__ void copy_strided(u8* out, const u8* input, Walk walk, u32 rounds) {
    u64 word = (u64)blockIdx.x * rounds * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (; rounds > 0 && word < walk.words; --rounds, word += blockDim.x) {
        u8* to = out;
        const u8* from = input;
        u64 rest = word;
#pragma unroll
        for (u32 i = 0; i < Walk::MAX_RANK; ++i) {
            const bool outermost = i + 1 == walk.rank;
            const u64 outer = outermost ? 0 : rest / walk.axes[i].size;
            const u64 index = rest - outer * walk.axes[i].size;
            to += index * walk.axes[i].out_stride;
            from += index * walk.axes[i].input_stride;
            rest = outer;
            if (outermost) break;
        }
        switch (walk.word_bytes) {
            case 16: move<Pack<u32>>(to, from); break;
            case 8: move<u64>(to, from); break;
            case 4: move<u32>(to, from); break;
            case 2: move<u16>(to, from); break;
            default: move<u8>(to, from);
        }
    }
}
