// C = alpha * op(A) * op(B) + beta * C, for each item of a batch, in tiles on tensor cores.
//
// A block walks the inner dimension in steps of 64, with several steps' operands on their way to
// shared memory. They keep their layout there, and the tensor cores transpose what they must.

#include "tensor.cuh"
#if defined(GPU_TARGET_NVIDIA) && defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define WARPGROUPS
#include "warpgroup.cuh"
#endif

constexpr int STEP = 64;

// One step of LINES lines of an operand, as rows of 128 bytes. If INNER, a row is a line. If not,
// it is one depth of 64 lines, and each 64 lines make a block of rows. Within a row the packs are
// permuted, so that the same pack of eight rows covers all banks.
template <int LINES, bool INNER>
struct Panel {
    static constexpr int BYTES = LINES * 128;

    __device__ __forceinline__ static u32 offset(u32 line, u32 depth) {
        const u32 row = INNER ? line : line / 64 * 64 + depth, pack = (INNER ? depth : line % 64) / 8;
        return row * 128 + (pack ^ row % 8) * 16;
    }
};

// Copies an operand's panels. Eight threads take each row.
template <int LINES, bool INNER, int THREADS>
struct PanelReader {
    static constexpr int ROWS = THREADS / 8, COPIES = LINES / ROWS;

    const Stored* next;
    u64 leading;
    u32 place;
    int depth, lines_left;
    bool aligned, whole;

    __device__ __forceinline__ PanelReader(const Stored* matrix, const Operand& steps, u32 lines,
                                           u32 first_line, const Job& job)
        : leading(INNER ? steps.line : steps.depth) {
        const u32 row = threadIdx.x / 8, within = threadIdx.x % 8 * 8, line = INNER ? row : within;
        matrix += job.item * steps.item;
        depth = INNER ? within : row;
        next = matrix + offset(first_line + line, job.first_depth + depth);
        place = Panel<LINES, INNER>::offset(line, depth);
        lines_left = (int)(lines - first_line) - (int)line;
        aligned = lines_aligned<8>(matrix, leading);
        whole = aligned && lines - first_line >= LINES;
    }

    __device__ __forceinline__ u64 offset(u32 line, u32 depth) const {
        return INNER ? line * leading + depth : depth * leading + line;
    }

    // How far copy `i` lies from a thread's first.
    __device__ __forceinline__ static int line_of(int i) { return INNER ? i * ROWS : i * ROWS / 64 * 64; }
    __device__ __forceinline__ static int depth_of(int i) { return INNER ? 0 : i * ROWS % 64; }

    // Starts to fill `panel` with the next step. Values past the matrix, or past `depth_left`, are zero.
    __device__ __forceinline__ void fetch(u8* panel, int depth_left) {
        const auto to = [&](int i) { return panel + place + i * ROWS * 128; };
        const auto from = [&](int i) { return next + offset(line_of(i), depth_of(i)); };
        const auto count = [&](int i) {
            const int lines = lines_left - line_of(i), depths = depth_left - depth - depth_of(i);
            return min(lines, depths) > 0 ? min(INNER ? depths : lines, 8) : 0;
        };
        if (whole && depth_left >= STEP) {
#pragma unroll
            for (int i = 0; i < COPIES; ++i) start_copy(to(i), from(i), 16);
        } else if (aligned) {
#pragma unroll
            for (int i = 0; i < COPIES; ++i) start_copy(to(i), from(i), 2 * count(i));
        } else {
#pragma unroll 2
            for (int i = 0; i < COPIES; ++i) {
                Pack<Stored> pack = {};
#pragma unroll
                for (int n = 0; n < 8; ++n)
                    if (n < count(i)) pack.at[n] = from(i)[n];
                store_aligned((Stored*)to(i), pack);
            }
        }
        next += offset(0, STEP);
    }
};

// A warp's part of a tile that has a warp for each 16 rows. Its sums lie as one tensor-core product
// leaves them, four to each 16 rows by 8 columns.
template <int HEIGHT, int WIDTH, bool A_INNER, bool B_INNER>
struct Sums {
    typedef Panel<HEIGHT, A_INNER> Left;
    typedef Panel<WIDTH, B_INNER> Right;
#ifdef WARPGROUPS
    static constexpr int ROWS = 16, COLUMNS = WIDTH;
    // A block that has a multiprocessor to itself lets a step's products run on into the next.
    static constexpr int LAG = WIDTH > 128;
#else
    static constexpr int ROWS = HEIGHT / 2, COLUMNS = WIDTH * 32 / HEIGHT, LAG = 0;
#endif

#ifdef WARPGROUPS
    // Clang would leave an array of 128 in memory.
    float __attribute__((ext_vector_type(COLUMNS / 2))) at = {};
#else
    float at[ROWS * COLUMNS / 32] = {};
#endif
    const u32 row = threadIdx.x / 32 % (HEIGHT / ROWS) * ROWS;
    const u32 column = threadIdx.x / 32 / (HEIGHT / ROWS) * COLUMNS;

#ifdef WARPGROUPS
    __device__ __forceinline__ void ready() { publish_shared(); }

    template <class Fetch>
    __device__ __forceinline__ void add(const u8* left, const u8* right, Fetch fetch) {
        start_products<A_INNER, B_INNER>(at, describe(left + row / 64 * 64 * 128), describe(right));
        fetch();
        await_products<LAG>();
    }

    __device__ __forceinline__ void finish() {
        await_products<0>();
        settle(at);
    }
#else
    __device__ __forceinline__ void ready() {}

    // Loads 16 lines by 16 depths, as four quarters. The second is of later lines if LINES_FIRST.
    template <bool INNER, bool LINES_FIRST>
    __device__ __forceinline__ static void load(u32 (&to)[4], const u8* panel, u32 line, u32 depth) {
        const u32 within = threadIdx.x % 8, odd = threadIdx.x & 8, late = threadIdx.x / 2 & 8;
        line += (LINES_FIRST ? odd : late) + (INNER ? within : 0);
        depth += (LINES_FIRST ? late : odd) + (INNER ? 0 : within);
        load_matrices<!INNER>(to, panel + Panel<0, INNER>::offset(line, depth));
    }

    template <class Fetch>
    __device__ __forceinline__ void add(const u8* left, const u8* right, Fetch fetch) {
#pragma unroll
        for (int d = 0; d < STEP; d += 16) {
            u32 a[ROWS / 16][4], b[COLUMNS / 16][4];
#pragma unroll
            for (int i = 0; i < ROWS / 16; ++i) load<A_INNER, true>(a[i], left, row + 16 * i, d);
#pragma unroll
            for (int j = 0; j < COLUMNS / 16; ++j) load<B_INNER, false>(b[j], right, column + 16 * j, d);
            if (d == 0) fetch();
#pragma unroll
            for (int i = 0; i < ROWS / 16; ++i)
#pragma unroll
                for (int j = 0; j < COLUMNS / 8; ++j)
                    multiply_matrices(at + (i * COLUMNS / 8 + j) * 4, a[i], b[j / 2][j % 2 * 2],
                                      b[j / 2][j % 2 * 2 + 1]);
        }
    }

    __device__ __forceinline__ void finish() {}
#endif
};

// Hopper's swizzle counts from addresses that are multiples of 1,024, so the host adds that much.
extern __shared__ __align__(16) u8 memory[];

template <int HEIGHT, int WIDTH, int STAGES, bool A_INNER, bool B_INNER>
__device__ __forceinline__ void tiles(void* c, const Stored* a, const Stored* b, const Gemm& gemm) {
    typedef Sums<HEIGHT, WIDTH, A_INNER, B_INNER> Mine;
    constexpr int THREADS = 2 * HEIGHT, STAGE = (HEIGHT + WIDTH) * 128, AHEAD = STAGES - 1 - Mine::LAG;
    const Tiling& tiling = gemm.tiling;
    const Job job(tiling, HEIGHT, WIDTH, true);
    if (job.item >= tiling.batch) return;
    PanelReader<HEIGHT, A_INNER, THREADS> left(a, gemm.a, tiling.rows, job.row, job);
    PanelReader<WIDTH, B_INNER, THREADS> right(b, gemm.b, tiling.columns, job.column, job);
#ifdef WARPGROUPS
    u8* const stages = memory + -shared_address(memory) % 1024;
#else
    u8* const stages = memory;
#endif

    int to_fetch = job.depth;
    u32 filling = 0, reading = 0;
    const auto advance = [&](u32& stage) { stage = stage == (STAGES - 1) * STAGE ? 0 : stage + STAGE; };
    const auto fetch = [&] {
        if (to_fetch > 0) {
            left.fetch(stages + filling, to_fetch);
            right.fetch(stages + filling + HEIGHT * 128, to_fetch);
        }
        close_copies();
        to_fetch -= STEP;
        advance(filling);
    };
#pragma unroll 1
    for (int i = 0; i < STAGES; ++i) fetch();
    Mine sums;
#pragma unroll 1
    for (int depth = job.depth; depth > 0; depth -= STEP) {
        await_copies<AHEAD - 1>();
        sums.ready();
        __syncthreads();
        sums.add(stages + reading, stages + reading + HEIGHT * 128, [&] {
            // In the first steps, no stage is free yet.
            if (depth - to_fetch == AHEAD * STEP) fetch();
        });
        advance(reading);
    }
    sums.finish();

    constexpr int PITCH = WIDTH + 8;
    static_assert(HEIGHT * PITCH * sizeof(float) <= STAGES * STAGE, "the tile must fit the stages");
    const float alpha = gemm.c.alpha.value;
    float* const tile = (float*)stages;
    __syncthreads();
    float* const mine = tile + (sums.row + threadIdx.x % 32 / 4) * PITCH + sums.column + threadIdx.x % 4 * 2;
#pragma unroll
    for (int n = 0; n < Mine::ROWS * Mine::COLUMNS / 32; n += 2) {
        const int block = n / 4, row = block / (Mine::COLUMNS / 8) * 16 + n % 4 * 4;
        store_aligned(mine + row * PITCH + block % (Mine::COLUMNS / 8) * 8,
                      Pack<float, 2>{{alpha * sums.at[n], alpha * sums.at[n + 1]}});
    }
    __syncthreads();
    gemm.store_rows<HEIGHT, WIDTH, PITCH, THREADS>(c, job, 0, tile);
}

// The letters say whether each operand's lines are contiguous (`l`), or its depths (`d`).
#define TILES(name, height, width, stages, blocks)                                               \
    GEMM_KERNEL(name##_ll, __launch_bounds__(2 * height, blocks), tiles<height, width, stages, true, true>)   \
    GEMM_KERNEL(name##_ld, __launch_bounds__(2 * height, blocks), tiles<height, width, stages, true, false>)  \
    GEMM_KERNEL(name##_dl, __launch_bounds__(2 * height, blocks), tiles<height, width, stages, false, true>)  \
    GEMM_KERNEL(name##_dd, __launch_bounds__(2 * height, blocks), tiles<height, width, stages, false, false>)

#ifdef WARPGROUPS
TILES(tile_256, 128, 256, 4, 1)
#endif
TILES(tile_128, 128, 128, 3, 2)
TILES(tile_64, 64, 64, 4, 3)

// Mirrors `Realignment` in `gemm/realign.rs`.
struct Realignment {
    u64 leading, item;
    u32 length, packs, rows, count;
};

// Copies stored rows of `length` values so that each is `packs` whole packs, and starts at one.
extern "C" __global__ void realign(Stored* __restrict__ to, const Stored* __restrict__ from,
                                   Realignment how) {
    const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= how.count) return;
    const u32 row = i / how.packs, first = i % how.packs * 8;
    from += row / how.rows * how.item + row % how.rows * how.leading + first;
    Pack<Stored> pack = {};
#pragma unroll
    for (u32 n = 0; n < 8; ++n)
        if (first + n < how.length) pack.at[n] = from[n];
    store_aligned(to + (u64)i * 8, pack);
}
