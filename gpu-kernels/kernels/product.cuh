// What all products share: how one is described, dealt out to blocks, and stored.
#pragma once

#include "element.cuh"

// A zero `beta` means that the old value is not read: it may be a NaN.
template <class E>
__device__ __forceinline__ void update(typename E::Stored* to, Sum sum, Sum beta) {
    *to = E::narrow(beta == 0 ? sum : sum + beta * E::widen(*to));
}

template <class E, int N>
__device__ __forceinline__ void update_aligned(typename E::Stored* to, Pack<Sum, N> sums, Sum beta) {
    Pack<typename E::Stored, N> values = {};
    if (beta != 0) values = load_pack<N>(to);
#pragma unroll
    for (int j = 0; j < N; ++j)
        values.at[j] = E::narrow(sums.at[j] + beta * E::widen(values.at[j]));
    store_aligned(to, values);
}

// The sizes of a product, and how it is dealt out to blocks. Mirrors `Tiling` in `tiling.rs`.
struct Tiling {
    u32 rows, columns, depth;
    // A result with few tiles is computed in slices of the inner dimension, which are then summed.
    u32 slices, slice_depth;
    u32 batch;
};

// The work of one block.
struct Job {
    u32 row, column, slice, first_depth;
    int depth;
    u64 item;

    // A tile, from a grid whose second axis only extends the first. Tiles are numbered down bands
    // of eight rows, so that those which run together share their operands in the cache.
    //
    // With `hurry`, the first matrix skips two divisions, which saves 0.2 us. The branch keeps the
    // job out of NVIDIA's uniform registers, though, and the plain tiles have no others to spare.
    __device__ __forceinline__ Job(const Tiling& tiling, u32 height, u32 width, bool hurry = false) {
        const u32 across = (tiling.columns + width - 1) / width;
        const u32 down = (tiling.rows + height - 1) / height;
        const u64 number = block_number();
        const u64 tiles = (u64)across * down;
        u64 tile = number;
        u32 part = 0;
        item = 0;
        if (!hurry || number >= tiles) {
            const u64 matrix = number / tiles;
            tile = number % tiles;
            item = matrix / tiling.slices;
            part = (u32)(matrix % tiling.slices);
        }
        const u32 top = (u32)(tile / (8 * across)) * 8, within = (u32)(tile - (u64)top * across);
        const u32 rows = down - top < 8 ? down - top : 8;
        row = (top + within % rows) * height;
        column = within / rows * width;
        take(tiling, part);
    }

    // All rows of a strip of columns, from a grid of strips by slices by items.
    __device__ __forceinline__ Job(const Tiling& tiling, u32 width)
        : row(0), column(blockIdx.x * width), item(blockIdx.z) {
        take(tiling, blockIdx.y);
    }

    __device__ __forceinline__ void take(const Tiling& tiling, u32 number) {
        slice = number;
        first_depth = slice * tiling.slice_depth;
        const u32 left = tiling.depth - first_depth;
        depth = (int)(left < tiling.slice_depth ? left : tiling.slice_depth);
    }
};

// The steps between an operand's elements. Its lines are the rows of A, or the columns of B. One
// of the first two steps is 1.
struct Operand {
    u64 line, depth, item;

    __device__ __forceinline__ bool inner_first() const { return depth == 1; }
    __device__ __forceinline__ u64 leading() const { return inner_first() ? line : depth; }
};

// The steps between results, and their scales. Mirrors `Output` in `tiling.rs`.
struct Output {
    u64 row, column, item;
    Scalar<Sum> alpha, beta;
};

// Mirrors `Arguments` in `gemm/portable.rs`.
struct Gemm {
    Operand a, b;
    // With several slices, this describes one slice's partial sums.
    Output c;
    u64 slice_stride;
    Tiling tiling;
    // In the kernels for few rows, the threads or warps that work side by side are 2 to this power.
    u32 shift, unused;

    // Calls `store(type, start)` for this block's result: C's own, or a slice's partial sums.
    template <class Store>
    __device__ __forceinline__ void to_result(void* out, const Job& job, Store store) const {
        const u64 start = job.item * c.item + job.slice * slice_stride;
        if (sizeof(Stored) != sizeof(Sum) && tiling.slices > 1) {
            store(Plain<Sum>(), (Sum*)out + start);
        } else {
            store(Element(), (Stored*)out + start);
        }
    }

    // Stores one sum, if it lies within the result.
    __device__ __forceinline__ void store(void* out, const Job& job, u32 row, u32 column,
                                          Sum sum) const {
        if (row >= tiling.rows || column >= tiling.columns) return;
        to_result(out, job, [&](auto type, auto* start) {
            update<decltype(type)>(start + row * c.row + column * c.column, c.alpha.value * sum,
                                   c.beta.value);
        });
    }

    // Has the whole block store HEIGHT rows of its tile, from `first_row` on, out of shared memory.
    // That takes little code, and neighbouring threads write neighbours whatever the alignment.
    // They must have been scaled by alpha, and the result's rows must be contiguous. There
    // are PARTS such sets of rows, one after another, to add up.
    template <int HEIGHT, int WIDTH, int PITCH, int THREADS, int PARTS = 1>
    __device__ __forceinline__ void store_rows(void* out, const Job& job, u32 first_row,
                                               const Sum* sums) const {
        const u32 top = job.row + first_row, width = tiling.columns - job.column;
        const u32 height = top < tiling.rows ? min(tiling.rows - top, (u32)HEIGHT) : 0;
        to_result(out, job, [&](auto type, auto* start) {
            start += top * c.row + job.column;
            const auto each = [&](auto pack) {
                constexpr u32 N = decltype(pack)::LENGTH, ACROSS = WIDTH / N;
#pragma unroll 4
                for (u32 i = threadIdx.x; i < height * ACROSS; i += THREADS) {
                    const u32 row = i / ACROSS, column = i % ACROSS * N;
                    if (column >= width) continue;
                    auto total = load_pack<N>(sums + row * PITCH + column);
#pragma unroll
                    for (int part = 1; part < PARTS; ++part) {
                        const auto more = load_pack<N>(sums + (part * HEIGHT + row) * PITCH + column);
#pragma unroll
                        for (int n = 0; n < N; ++n) total.at[n] += more.at[n];
                    }
                    update_aligned<decltype(type)>(start + row * c.row + column, total, c.beta.value);
                }
            };
            if (lines_aligned<4>(start, c.row) && (width >= WIDTH || width % 4 == 0)) {
                each(Pack<Sum, 4>());
            } else {
                each(Pack<Sum, 1>());
            }
        });
    }
};

#define GEMM_KERNEL(name, bounds, ...)                                                           \
    extern "C" __global__ void bounds name(void* __restrict__ c, const Stored* __restrict__ a,   \
                                           const Stored* __restrict__ b, Gemm gemm) {            \
        __VA_ARGS__(c, a, b, gemm);                                                              \
    }

// Mirrors `Slices` in `tiling.rs`.
struct Slices {
    Output output;
    u32 rows, columns, length, count;
};

// Sums `count` dense partial results, each of `length` values, in a fixed order, with AHEAD loads in
// flight.
template <u32 AHEAD>
__device__ __forceinline__ void sum_partial(Stored* out, const Sum* partial, const Slices& slices) {
    const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= slices.length) return;
    Sum sum = 0;
#pragma unroll 1
    for (u32 first = 0; first < slices.count; first += AHEAD) {
        Sum values[AHEAD];
#pragma unroll
        for (u32 n = 0; n < AHEAD; ++n)
            values[n] = first + n < slices.count ? partial[(first + n) * slices.length + i] : 0;
#pragma unroll
        for (u32 n = 0; n < AHEAD; ++n) sum += values[n];
    }
    const Output& c = slices.output;
    const u32 line = i / slices.columns;
    out += line / slices.rows * c.item + line % slices.rows * c.row + i % slices.columns * c.column;
    update<Element>(out, c.alpha.value * sum, c.beta.value);
}

extern "C" __global__ void sum_slices(Stored* out, const Sum* partial, Slices slices) {
    sum_partial<8>(out, partial, slices);
}

// Too heavy to fill a multiprocessor, which results with this many slices are too small to do.
extern "C" __global__ void __launch_bounds__(256, 1)
    sum_slices_many(Stored* out, const Sum* partial, Slices slices) {
    sum_partial<32>(out, partial, slices);
}
