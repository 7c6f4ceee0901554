// Convolution as a matrix product: filters are the rows of the left operand, and the right one has
// a column for each output pixel of each image. That operand is gathered, never stored.

#include "tile.cuh"

// Divides numbers below 2^31 with one multiplication. Mirrors `Divisor` in `conv2d/portable.rs`.
struct Divisor {
    u32 value, multiplier, shift;

    __device__ __forceinline__ u32 divide(u32 n) const {
        return ((u32)((u64)n * multiplier >> 32) + n) >> shift;
    }
};

struct Axis {
    u32 size, padding, stride, dilation;
};

// Mirrors `Arguments` in `conv2d/portable.rs`.
struct Conv {
    u64 slice_stride;
    Tiling tiling;
    Axis y, x;
    Divisor taps, filter_width, pixels, output_width;
    u32 image_length;
    float beta;
};

// Reads panels of filters, in quads along the depth. With the more general `MatrixReader`, the
// whole kernel is a tenth slower on an H200.
template <class T>
struct FilterReader {
    // Two threads side by side take eight depths of a filter.
    static constexpr int QUADS = T::SHARE / 4, PAIRS = T::THREADS / 2;

    const float* next;
    u64 leading;
    bool whole;
    int lines_left;
    Quad held[QUADS];

    // Where a thread's quad `i` lies from its first.
    __device__ __forceinline__ static int line(int i) { return i * PAIRS % T::SIDE; }
    __device__ __forceinline__ static int depth(int i) { return i * PAIRS / T::SIDE * 8; }

    __device__ __forceinline__ FilterReader(const float* filters, const Tiling& tiling, const Job& job)
        : leading(tiling.depth) {
        next = filters + (job.row + threadIdx.x / 2) * leading + job.first_depth + threadIdx.x % 2 * 4;
        whole = tiling.rows - job.row >= T::SIDE && lines_aligned<4>(filters, leading);
        lines_left = (int)(tiling.rows - job.row) - (int)(threadIdx.x / 2);
    }

    __device__ __forceinline__ void fetch(int depth_left) {
        if (whole && depth_left >= T::STEP) {
#pragma unroll
            for (int i = 0; i < QUADS; ++i) held[i] = load_aligned(next + line(i) * leading + depth(i));
        } else {
#pragma unroll
            for (int i = 0; i < QUADS; ++i) {
                const int depths = depth_left - (int)(threadIdx.x % 2 * 4) - depth(i);
                const int count = line(i) < lines_left ? depths : 0;
                const float* from = next + line(i) * leading + depth(i);
#pragma unroll
                for (int j = 0; j < 4; ++j) held[i].at[j] = j < count ? from[j] : 0.0f;
            }
        }
        next += T::STEP;
    }

    __device__ __forceinline__ void stash(typename T::Panel& panel) const {
        float* mine = &panel.at[threadIdx.x % 2 * 4][threadIdx.x / 2];
#pragma unroll
        for (int i = 0; i < QUADS; ++i)
#pragma unroll
            for (int j = 0; j < 4; ++j) mine[(depth(i) + j) * T::PITCH + line(i)] = held[i].at[j];
    }
};

// Reads panels of input patches. A thread keeps to one output pixel.
template <class T>
struct PatchReader {
    static_assert(T::THREADS % T::SIDE == 0, "each thread must keep to one column");

    const Conv& conv;
    const float* image;
    // The patch's corner. Within the padding these wrap, so one comparison checks both edges.
    u32 top, left;
    u32 next;
    float held[T::SHARE];

    __device__ __forceinline__ static u32 depth() { return threadIdx.x / T::SIDE * T::SHARE; }

    __device__ __forceinline__ PatchReader(const float* input, const Conv& conv, u32 first_column,
                                           u32 first_depth)
        : conv(conv) {
        u32 column = first_column + threadIdx.x % T::SIDE;
        // A column past the end is never stored, so any real one may stand in for it.
        if (column >= conv.tiling.columns) column = 0;
        const u32 n = conv.pixels.divide(column), pixel = column - n * conv.pixels.value;
        const u32 y = conv.output_width.divide(pixel), x = pixel - y * conv.output_width.value;
        image = input + (u64)n * conv.image_length;
        top = y * conv.y.stride - conv.y.padding;
        left = x * conv.x.stride - conv.x.padding;
        next = first_depth + depth();
    }

    __device__ __forceinline__ void fetch(int depth_left) {
#pragma unroll
        for (int i = 0; i < T::SHARE; ++i) {
            const u32 channel = conv.taps.divide(next + i);
            const u32 tap = next + i - channel * conv.taps.value;
            const u32 r = conv.filter_width.divide(tap), s = tap - r * conv.filter_width.value;
            const u32 y = top + r * conv.y.dilation, x = left + s * conv.x.dilation;
            // Without short circuits, this becomes a predicate instead of branches.
            const bool inside =
                (y < conv.y.size) & (x < conv.x.size) & ((int)depth() + i < depth_left);
            const float* from = image + ((channel * conv.y.size + y) * conv.x.size + x);
            held[i] = inside ? *from : 0.0f;
        }
        next += T::STEP;
    }

    __device__ __forceinline__ void stash(typename T::Panel& panel) const {
#pragma unroll
        for (int i = 0; i < T::SHARE; ++i) panel.at[depth() + i][threadIdx.x % T::SIDE] = held[i];
    }
};

// Stores a thread's sums, WIDTH neighbouring pixels at a time.
template <int WIDTH, class T>
__device__ __forceinline__ void store(float* out, const Sums<T>& sums, const Job& job,
                                      const Conv& conv) {
    const u32 pixels = conv.pixels.value;
#pragma unroll
    for (int j = 0; j < T::COLUMNS; j += WIDTH) {
        const u32 column = job.column + sums.column(j);
        if (column >= conv.tiling.columns) break;
        const u32 n = conv.pixels.divide(column);
        float* first = out + (u64)n * conv.tiling.rows * pixels + (column - n * pixels);
#pragma unroll
        for (int i = 0; i < T::ROWS; ++i) {
            const u32 row = job.row + sums.row(i);
            if (row >= conv.tiling.rows) continue;
            float* to = first + (u64)row * pixels;
            if constexpr (WIDTH == 4) {
                update_aligned<F32>(to, sums.quad(i, j, 1.0f), conv.beta);
            } else {
                update<F32>(to, sums.at[i][j], conv.beta);
            }
        }
    }
}

template <class T>
__device__ __forceinline__ void conv2d(float* out, const float* input, const float* filter,
                                       const Conv& conv) {
    const Tiling& tiling = conv.tiling;
    const Job job(tiling, T::SIDE, T::SIDE);
    if (job.item >= tiling.batch) return;
    FilterReader<T> left(filter, tiling, job);
    PatchReader<T> right(input, conv, job.column, job.first_depth);
    Sums<T> sums;
    sums.multiply(left, right, job.depth);

    out += job.slice * conv.slice_stride;
    if (misalignment(out) == 0 && conv.pixels.value % 4 == 0) {
        store<4>(out, sums, job, conv);
    } else {
        store<1>(out, sums, job, conv);
    }
}

#define CONV2D(name, T, blocks)                                                                  \
    extern "C" __global__ void __launch_bounds__(T::THREADS, blocks)                             \
        name(float* __restrict__ out, const float* __restrict__ input,                           \
             const float* __restrict__ filter, Conv conv) {                                      \
        conv2d<T>(out, input, filter, conv);                                                     \
    }

CONV2D(tile_128, Large, 2)
CONV2D(tile_64, Medium, 6)
CONV2D(tile_32, Small, 8)
