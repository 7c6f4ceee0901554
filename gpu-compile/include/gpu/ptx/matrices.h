// PTX's matrix instructions, in which a warp's lanes hold a matrix together.
//
// Lanes come in eight groups of four. A group holds a row of A and of the result, and a column of B.
#ifndef __GPU_PTX_MATRICES_H
#define __GPU_PTX_MATRICES_H
#include <gpu/ptx/numbers.h>

namespace __gpu::ptx {

// Lets each lane of a whole warp read the others' arrays, for as long as it lives.
template <class Word> class exchange {
#ifdef __GPU_CPU
    // Two waits in all cost far less than one for each shuffle.
    const void** lanes;

public:
    __GPU_INLINE explicit exchange(const Word* own) : lanes(table()) { lanes[__gpu_lane()] = own, __syncwarp(); }
    // A GPU's warps keep pace through a tile's products, which hides a missing barrier before the next tile.
    __GPU_INLINE ~exchange() { __gpu_wait(__gpu_op_ballot, ~0u, 0, 1); }
    __GPU_INLINE Word read(int lane, int index) const { return ((const Word*)lanes[lane])[index]; }
    static __GPU_INLINE const void** table() {
        static __thread const void* all[1024];
        return all + (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 32 * 32;
    }
#else
    const Word* own;

public:
    __GPU_INLINE explicit exchange(const Word* own) : own(own) { __syncwarp(); }
    __GPU_INLINE ~exchange() { __syncwarp(); }
    __GPU_INLINE Word read(int lane, int index) const { return shuffle(~0u, own[index], shfl_source(shuffle_lane(), lane, 32)); }
#endif
};

// Lane 8 * i + r gives the address of row r of matrix i. This is one of the two elements that a lane holds.
template <class M> __GPU_PTX unsigned short* element_of(const exchange<word>& rows, int matrix, int which) {
    const int group = __gpu_lane() / 4, place = __gpu_lane() % 4 * 2 + which;
    return (unsigned short*)rows.read(8 * matrix + (__GPU_HAS(trans) ? place : group), 0) + (__GPU_HAS(trans) ? group : place);
}
template <type T, class M, int N> __GPU_PTX_APART words<N> op_ldmatrix(const char* row) {
    const word address = (word)row;
    const exchange<word> rows(&address);
    words<N> loaded;
    for (int at = 0; at < N; ++at) loaded.at[at] = *element_of<M>(rows, at, 0) | unsigned(*element_of<M>(rows, at, 1)) << 16;
    return loaded;
}
template <type T, class M, int N> __GPU_PTX_APART void op_stmatrix(char* row, words<N> values) {
    const word address = (word)row;
    const exchange<word> rows(&address);
    for (int at = 0; at < N; ++at) *element_of<M>(rows, at, 0) = values.at[at], *element_of<M>(rows, at, 1) = values.at[at] >> 16;
}
template <type T, class M> __GPU_PTX word op_movmatrix(unsigned a) {
    const int group = __gpu_lane() / 4, from = __gpu_lane() % 4 * 8 + group / 2, shift = group % 2 * 16;
    const unsigned low = __gpu_shuffle(~0u, a, from), high = __gpu_shuffle(~0u, a, from + 4);
    return (low >> shift & 0xffff) | high >> shift << 16;
}

// What one element is multiplied as.
template <type T> __GPU_PTX auto factor(word x) {
    if constexpr (is_float<T>) return real<T>(x);
    else return (long long)fit<T>(x);
}

// Floats are summed in order, in single precision unless they are doubles. PTX leaves both open.
template <type D, type A, type B, type C, class M, int ND, int NA, int NB, int NC>
__GPU_PTX_APART words<ND> op_mma(words<NA> a, words<NB> b, words<NC> c) {
    typedef storage<A == f64 ? f64 : b32> Word;
    constexpr int rows = NA / NB, per_word = 8 * sizeof(Word) / width<A>;
    Word own[NA + NB];
    for (int at = 0; at < NA; ++at) own[at] = a.at[at];
    for (int at = 0; at < NB; ++at) own[NA + at] = b.at[at];
    decltype(factor<C>(0)) sums[2 * rows];
    for (int at = 0; at < 2 * rows; ++at) sums[at] = factor<C>(C == f16 ? c.at[at / 2] >> at % 2 * 16 : c.at[at]);

    const exchange<Word> lanes(own);
    const int group = __gpu_lane() / 4, column = __gpu_lane() % 4 * 2;
    for (int step = 0; step < NB; ++step) {
        for (int member = 0; member < 4; ++member) {
            Word left[rows], right[2];
            for (int at = 0; at < rows; ++at) left[at] = lanes.read(4 * group + member, rows * step + at);
            for (int at = 0; at < 2; ++at) right[at] = lanes.read(4 * (column + at) + member, NA + step);
            for (int k = 0; k < per_word; ++k) {
                for (int at = 0; at < 2 * rows; ++at) {
                    const auto x = factor<A>(left[at / 2] >> k * width<A>), y = factor<B>(right[at % 2] >> k * width<B>);
                    if constexpr (A == f64) sums[at] = fma(x, y, sums[at]);
                    else sums[at] += x * y;
                }
            }
        }
    }
    words<ND> d = {};
    for (int at = 0; at < 2 * rows; ++at) {
        if constexpr (D == f16) d.at[at / 2] |= rounded<D, dot_rn>(sums[at]) << at % 2 * 16;
        else if constexpr (is_float<D>) d.at[at] = rounded<D, dot_rn>(sums[at]);
        else d.at[at] = __GPU_HAS(satfinite) ? saturate<D>(sums[at]) : fit<D>(sums[at]);
    }
    return d;
}

}

#endif
