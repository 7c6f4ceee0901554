// Products whose A has at most eight rows, on tensor cores, which take B's columns as their 16 rows.
//
// The order of a sum's terms is free, so each lane feeds them whatever 16 bytes it has loaded, and
// nothing passes through shared memory. The host checks that both operands' lines are aligned,
// that A's rows are contiguous, and that the depth and B's rows are whole packs.

#include "tensor.cuh"

constexpr int MAX_WARPS = 16;

// A warp takes only 64 bytes of a column at a time, so the cache is asked to fetch ahead.
template <class T>
__device__ __forceinline__ Pack<T> load_ahead(const T* from) {
    LOAD_HINTED(".L2::256B", from);
}

// For a B whose columns are contiguous. A team of warps runs along 16 of them.
template <int AHEAD>
__device__ __forceinline__ void along(void* c, const Stored* a, const Stored* b, const Gemm& gemm) {
    const u32 warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    const u32 team = 1u << gemm.shift, part = warp & (team - 1), last = gemm.tiling.columns - 1;
    const Job job(gemm.tiling, (blockDim.x / 32 >> gemm.shift) * 16);
    const u32 column = job.column + (warp >> gemm.shift) * 16 + group;
    // Rows and columns past the end are never stored, so any real ones may stand in for them.
    a += job.item * gemm.a.item + min(group, gemm.tiling.rows - 1) * gemm.a.line + job.first_depth;
    b += job.item * gemm.b.item + job.first_depth;
    const Stored* lines[2] = {b + min(column, last) * gemm.b.line,
                              b + min(column + 8, last) * gemm.b.line};

    float sums[4] = {};
#pragma unroll 1
    for (u32 first = part * AHEAD * 32; first < job.depth; first += team * AHEAD * 32) {
        Pack<u32> low[AHEAD] = {}, high[AHEAD] = {}, left[AHEAD] = {};
#pragma unroll
        for (int u = 0; u < AHEAD; ++u) {
            const u32 at = first + u * 32 + member * 8;
            if (at >= job.depth) continue;
            low[u] = load_ahead((const u32*)(lines[0] + at));
            high[u] = load_ahead((const u32*)(lines[1] + at));
            left[u] = load_aligned((const u32*)(a + at));
        }
#pragma unroll
        for (int u = 0; u < AHEAD; ++u)
#pragma unroll
            for (int n = 0; n < 4; n += 2)
                multiply_matrices(sums, {low[u].at[n], high[u].at[n], low[u].at[n + 1], high[u].at[n + 1]},
                                  left[u].at[n], left[u].at[n + 1]);
    }

    __shared__ float warps[4][MAX_WARPS * 32];
#pragma unroll
    for (int i = 0; i < 4; ++i) warps[i][threadIdx.x] = sums[i];
    __syncthreads();
#pragma unroll 1
    for (u32 i = part; i < 4; i += team) {
        float sum = 0;
#pragma unroll 4
        for (u32 other = 0; other < team; ++other) sum += warps[i][threadIdx.x + (other - part) * 32];
        gemm.store(c, job, 2 * member + i % 2, column + i / 2 * 8, sum);
    }
}

// A strip is half a line of the cache, which is asked to fetch the neighbouring strip's half too.
__device__ __forceinline__ Pack<u32, 2> load_four(const Stored* from) {
#ifdef GPU_TARGET_NVIDIA
    u32 low, high;
    asm("ld.global.L2::128B.v2.u32 {%0, %1}, [%2];" : "=r"(low), "=r"(high) : "l"(from));
    return {{low, high}};
#else
    return load_pack<2>((const u32*)from);
#endif
}

// For a B whose rows are contiguous. Each warp takes other depths of a strip of 32 columns.
template <int AHEAD>
__device__ __forceinline__ void across(void* c, const Stored* a, const Stored* b, const Gemm& gemm) {
    constexpr int WIDTH = 4, PAIRS = WIDTH / 2;
    const u32 warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    const u32 team = blockDim.x / 32;
    const Job job(gemm.tiling, 8 * WIDTH);
    a += job.item * gemm.a.item + min(group, gemm.tiling.rows - 1) * gemm.a.line + job.first_depth;
    b += job.item * gemm.b.item + job.first_depth * gemm.b.depth +
         min(job.column + group * WIDTH, gemm.tiling.columns - WIDTH);

    float sums[PAIRS][4] = {};
#pragma unroll 1
    for (u32 first = warp * 16; first < job.depth; first += team * AHEAD * 16) {
        Pack<u32, PAIRS> right[AHEAD][4] = {};
        Pack<u32, 2> left[AHEAD] = {};
#pragma unroll
        for (int u = 0; u < AHEAD; ++u) {
            const u32 at = first + u * team * 16 + member * 4;
            if (at >= job.depth) continue;
#pragma unroll
            for (int d = 0; d < 4; ++d)
                right[u][d] = load_four(b + (at + d) * gemm.b.depth);
            left[u] = load_pack<2>((const u32*)(a + at));
        }
#pragma unroll
        for (int u = 0; u < AHEAD; ++u)
#pragma unroll
            for (int n = 0; n < PAIRS; ++n) {
                const auto join = [&](int d, u32 halves) {
                    return __byte_perm(right[u][d].at[n], right[u][d + 1].at[n], halves);
                };
                multiply_matrices(sums[n], {join(0, 0x5410), join(0, 0x7632), join(2, 0x5410), join(2, 0x7632)},
                                  left[u].at[0], left[u].at[1]);
            }
    }

    __shared__ float warps[MAX_WARPS][8][8 * WIDTH + 1];
#pragma unroll
    for (int n = 0; n < PAIRS; ++n)
#pragma unroll
        for (int i = 0; i < 4; ++i)
            warps[warp][2 * member + i % 2][group * WIDTH + 2 * n + i / 2] = sums[n][i];
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < gemm.tiling.rows * 8 * WIDTH; i += blockDim.x) {
        const u32 row = i / (8 * WIDTH), column = i % (8 * WIDTH);
        float sum = 0;
#pragma unroll 4
        for (u32 other = 0; other < team; ++other) sum += warps[other][row][column];
        gemm.store(c, job, row, job.column + column, sum);
    }
}

// `gemm/rows.rs` shapes their launches. Told of no least number of blocks, NVIDIA's assembler
// saves registers by starting each load only when it is needed.
GEMM_KERNEL(along_8, __launch_bounds__(MAX_WARPS * 32, 1), along<3>)
GEMM_KERNEL(across_8, __launch_bounds__(MAX_WARPS * 32, 1), across<6>)
