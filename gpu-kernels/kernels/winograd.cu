// The transforms that turn a 3 x 3 convolution into 16 matrix products, with 4 multiplications for
// each output instead of 9. A patch of 4 x 4 inputs gives 2 x 2 outputs.
//
// Larger patches save more, but these transforms only add and halve. So they are as accurate as a
// plain sum, exact on small integers, and take a NaN only to the outputs whose window holds it.

#include "pack.cuh"

// A run of patches, numbered across all images.
struct Patches {
    u32 first, count;
    // The distance between the rows of each of the 16 matrices, which have a column for each patch.
    u32 leading;
    // Patches in one image.
    u32 down, across;
    // The array that is read or written.
    u32 planes, height, width;
    u32 padding_y, padding_x;
};

// One thread's patch of one plane.
struct Patch {
    u32 plane, column;
    u32 y, x;
    u64 plane_start;

    __device__ __forceinline__ explicit Patch(const Patches& all) {
        const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
        plane = thread / all.count;
        column = thread % all.count;
        const u32 number = all.first + column, row = number / all.across;
        // Within the padding these wrap, so one comparison checks both edges.
        y = row % all.down * 2 - all.padding_y;
        x = number % all.across * 2 - all.padding_x;
        plane_start = ((u64)(row / all.down) * all.planes + plane) * (all.height * all.width);
    }

    __device__ __forceinline__ u32 in_matrix(const Patches& all, int i, int j) const {
        return ((i * 4 + j) * all.planes + plane) * all.leading + column;
    }
    __device__ __forceinline__ bool has_pixel(const Patches& all, int i, int j) const {
        return (y + i < all.height) & (x + j < all.width);
    }
    __device__ __forceinline__ u64 pixel(const Patches& all, int i, int j) const {
        return plane_start + ((y + i) * all.width + x + j);
    }
};

struct FilterLine {
    __device__ __forceinline__ float operator()(const float (&g)[3], int i) const {
        return i == 0 ? g[0] : i == 3 ? g[2] : 0.5f * (g[0] + g[2] + (i == 1 ? g[1] : -g[1]));
    }
};

struct InputLine {
    __device__ __forceinline__ float operator()(const float (&d)[4], int i) const {
        return i == 0 ? d[0] - d[2] : i == 1 ? d[1] + d[2] : i == 2 ? d[2] - d[1] : d[1] - d[3];
    }
};

struct OutputLine {
    __device__ __forceinline__ float operator()(const float (&m)[4], int i) const {
        return i == 0 ? m[0] + m[1] + m[2] : m[1] - m[2] - m[3];
    }
};

// Applies `line` along the rows of the square that `read` gives, then down its columns.
template <int FROM, int TO, class Line, class Read, class Write>
__device__ __forceinline__ void transform(Line line, Read read, Write write) {
    float columns[TO][FROM];
#pragma unroll
    for (int i = 0; i < FROM; ++i) {
        float row[FROM];
#pragma unroll
        for (int j = 0; j < FROM; ++j) row[j] = read(i, j);
#pragma unroll
        for (int j = 0; j < TO; ++j) columns[j][i] = line(row, j);
    }
#pragma unroll
    for (int i = 0; i < TO; ++i)
#pragma unroll
        for (int j = 0; j < TO; ++j) write(i, j, line(columns[j], i));
}

// `count` is the number of filters times their channels.
extern "C" __global__ void transform_filter(float* matrices, const float* filter, u32 count) {
    const u32 n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    transform<3, 4>(
        FilterLine(), [=](int i, int j) { return filter[n * 9 + i * 3 + j]; },
        [=](int i, int j, float value) { matrices[(i * 4 + j) * count + n] = value; });
}

extern "C" __global__ void transform_input(float* matrices, const float* input, Patches all) {
    const Patch patch(all);
    if (patch.plane >= all.planes) return;
    transform<4, 4>(
        InputLine(),
        [&](int i, int j) { return patch.has_pixel(all, i, j) ? input[patch.pixel(all, i, j)] : 0.0f; },
        [&](int i, int j, float value) { matrices[patch.in_matrix(all, i, j)] = value; });
}

extern "C" __global__ void transform_output(float* out, const float* matrices, Patches all,
                                            u32 accumulate) {
    const Patch patch(all);
    if (patch.plane >= all.planes) return;
    transform<4, 2>(
        OutputLine(), [&](int i, int j) { return matrices[patch.in_matrix(all, i, j)]; },
        [&](int i, int j, float value) {
            if (!patch.has_pixel(all, i, j)) return;
            float* to = out + patch.pixel(all, i, j);
            *to = accumulate ? *to + value : value;
        });
}
