// Products whose A has at most eight rows, in plain arithmetic. Each value of B is read once,
// straight into registers, so they run at the speed of memory.

#include "product.cuh"

constexpr int N = Pack<Stored>::LENGTH;
constexpr int ALONG_THREADS = 128, ACROSS_THREADS = 512;

// Sums over the lanes of a warp whose numbers differ in the bits from `low` up to, but not, `high`.
template <int COUNT>
__device__ __forceinline__ void sum_lanes(Sum (&sums)[COUNT], u32 low, u32 high) {
#pragma unroll 1
    for (u32 bit = low; bit < high; bit *= 2)
#pragma unroll
        for (int i = 0; i < COUNT; ++i) sums[i] += __shfl_xor_sync(~0u, sums[i], bit);
}

// For a B whose columns are contiguous. A team of threads runs along COLUMNS of them, with AHEAD
// loads of each in flight.
template <int ROWS, int COLUMNS, int AHEAD>
__device__ __forceinline__ void along(void* c, const Stored* a, const Stored* b, const Gemm& gemm) {
    const u32 team = 1u << gemm.shift, member = threadIdx.x & (team - 1);
    const u32 rows = ROWS == 1 ? 1 : gemm.tiling.rows, last = gemm.tiling.columns - 1;
    const Job job(gemm.tiling, (blockDim.x >> gemm.shift) * COLUMNS);
    const u32 column = job.column + (threadIdx.x >> gemm.shift) * COLUMNS;
    a += job.item * gemm.a.item + job.first_depth * gemm.a.depth;
    b += job.item * gemm.b.item + job.first_depth;
    // A column past the end is never stored, so any real one may stand in for it.
    const Stored* lines[COLUMNS];
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j) lines[j] = b + min(column + j, last) * gemm.b.line;

    Sum sums[ROWS][COLUMNS] = {};
    const bool packed = gemm.a.inner_first() && lines_aligned<N>(a, gemm.a.line) &&
                        lines_aligned<N>(b, gemm.b.line);
    const u32 whole = packed ? job.depth / N * N : 0;
#pragma unroll 1
    for (u32 first = member * N; first < whole; first += AHEAD * team * N) {
        Pack<Stored> right[AHEAD][COLUMNS] = {}, left[AHEAD][ROWS] = {};
#pragma unroll
        for (int u = 0; u < AHEAD; ++u) {
            const u32 at = first + u * team * N;
            if (at >= whole) continue;
#pragma unroll
            for (int j = 0; j < COLUMNS; ++j) right[u][j] = load_aligned(lines[j] + at);
#pragma unroll
            for (int i = 0; i < ROWS; ++i)
                if (i < rows) left[u][i] = load_aligned(a + i * gemm.a.line + at);
        }
#pragma unroll
        for (int u = 0; u < AHEAD; ++u)
#pragma unroll
            for (int n = 0; n < N; ++n)
#pragma unroll
                for (int i = 0; i < ROWS; ++i)
#pragma unroll
                    for (int j = 0; j < COLUMNS; ++j)
                        sums[i][j] += widen_from(left[u][i], n) * widen_from(right[u][j], n);
    }
#pragma unroll(ROWS == 1 ? 4 : 1)
    for (u32 at = whole + member; at < job.depth; at += team)
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const Sum left = Element::widen(a[min((u32)i, rows - 1) * gemm.a.line + at * gemm.a.depth]);
#pragma unroll
            for (int j = 0; j < COLUMNS; ++j) sums[i][j] += left * Element::widen(lines[j][at]);
        }

    Sum(&flat)[ROWS * COLUMNS] = reinterpret_cast<Sum(&)[ROWS * COLUMNS]>(sums);
    sum_lanes(flat, 1, min(team, 32u));
    // Each member stores one sum, so a team has at least as many members as sums.
    Sum mine = 0;
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; ++i)
        if (member % 32 == i) mine = flat[i];
    if (team > 32) {
        __shared__ Sum warps[ALONG_THREADS];
        warps[threadIdx.x] = mine;
        __syncthreads();
        if (member >= 32) return;
        for (u32 other = 32; other < team; other += 32) mine += warps[threadIdx.x + other];
    }
    if (member < ROWS * COLUMNS) gemm.store(c, job, member / COLUMNS, column + member % COLUMNS, mine);
}

// For a B whose rows are contiguous. Up to 16 threads lie side by side across a strip of it, and
// the block's others take other depths, each with AHEAD loads in flight.
template <int ROWS, int AHEAD>
__device__ __forceinline__ void across(void* c, const Stored* a, const Stored* b, const Gemm& gemm) {
    const u32 side = 1u << gemm.shift, step = blockDim.x >> gemm.shift;
    const u32 rows = ROWS == 1 ? 1 : gemm.tiling.rows;
    const Job job(gemm.tiling, side * N);
    const u32 depth = job.depth, place = (threadIdx.x & (side - 1)) * N;
    const int columns = (int)(gemm.tiling.columns - job.column) - (int)place;
    a += job.item * gemm.a.item + job.first_depth * gemm.a.depth;
    b += job.item * gemm.b.item + job.first_depth * gemm.b.depth + job.column + place;

    Sum sums[ROWS][N] = {};
    const auto add = [&](int i, Stored left, const Pack<Stored>& right) {
#pragma unroll
        for (int n = 0; n < N; ++n) sums[i][n] += Element::widen(left) * widen_from(right, n);
    };
    const auto factor = [&](u32 i, u32 at) {
        return a[min(i, rows - 1) * gemm.a.line + at * gemm.a.depth];
    };
    u32 first = threadIdx.x >> gemm.shift;
    if (columns >= N && lines_aligned<N>(b, gemm.b.depth)) {
#pragma unroll 1
        for (; first < depth; first += AHEAD * step) {
            Pack<Stored> right[AHEAD] = {};
            Stored left[AHEAD][ROWS] = {};
#pragma unroll
            for (int u = 0; u < AHEAD; ++u) {
                const u32 at = first + u * step;
                if (at >= depth) continue;
                right[u] = load_once(b + at * gemm.b.depth);
#pragma unroll
                for (int i = 0; i < ROWS; ++i) left[u][i] = factor(i, at);
            }
#pragma unroll
            for (int u = 0; u < AHEAD; ++u)
#pragma unroll
                for (int i = 0; i < ROWS; ++i) add(i, left[u][i], right[u]);
        }
    } else if (columns > 0) {
#pragma unroll(ROWS == 1 ? 2 : 1)
        for (; first < depth; first += step) {
            Pack<Stored> right = {};
#pragma unroll
            for (int n = 0; n < N; ++n)
                if (n < columns) right.at[n] = b[first * gemm.b.depth + n];
#pragma unroll
            for (int i = 0; i < ROWS; ++i) add(i, factor(i, first), right);
        }
    }

    __shared__ Sum warps[ACROSS_THREADS / 32][16 * N];
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        if (i >= rows) break;
        sum_lanes(sums[i], side, 32);
        if (i > 0) __syncthreads();
        if (threadIdx.x % 32 < side)
#pragma unroll
            for (int n = 0; n < N; ++n) warps[threadIdx.x / 32][place + n] = sums[i][n];
        __syncthreads();
#pragma unroll 1
        for (u32 j = threadIdx.x; j < side * N; j += blockDim.x) {
            Sum sum = 0;
#pragma unroll 4
            for (u32 warp = 0; warp < blockDim.x / 32; ++warp) sum += warps[warp][j];
            gemm.store(c, job, i, job.column + j, sum);
        }
    }
}

// `gemm/rows.rs` shapes their launches. Told of no least number of blocks, NVIDIA's assembler
// saves registers by starting each load only when it is needed.
#define ALONG(name, ...) GEMM_KERNEL(name, __launch_bounds__(ALONG_THREADS, 1), along<__VA_ARGS__>)
#define ACROSS(name, ...) GEMM_KERNEL(name, __launch_bounds__(ACROSS_THREADS, 1), across<__VA_ARGS__>)

// Sixteen-bit values take twice the registers once they are widened.
constexpr bool NARROW = sizeof(Stored) == 2;

ALONG(along_1_by_3, 1, 2, 3)
ALONG(along_1_by_4, 1, 2, 4)
ALONG(along_4, 4, 4, NARROW ? 1 : 2)
ALONG(along_8, 8, 4, 1)
ACROSS(across_1, 1, NARROW ? 6 : 8)
ACROSS(across_4, 4, 4)
ACROSS(across_8, 8, sizeof(Stored) == 4 ? 4 : 1)
