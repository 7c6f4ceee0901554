// The tiled matrix product that `gemm` and `conv2d` share, in plain arithmetic.
//
// A block computes one tile of the result. It walks the inner dimension in steps: while it
// multiplies one step's operands out of shared memory, the next step's are on their way from
// global memory to registers. Nothing here depends on the warp size.
#pragma once

#include "product.cuh"

typedef Pack<Sum, 4> Quad;

// A square tile of side SIDE, in steps of STEP, of which each thread holds ROWS x COLUMNS. Each of
// TEAMS teams of threads sums its own part of every step, which gives a tile more warps.
template <int SIDE_, int STEP_, int ROWS_, int COLUMNS_, int TEAMS_ = 1>
struct Tile {
    static constexpr int SIDE = SIDE_, STEP = STEP_, ROWS = ROWS_, COLUMNS = COLUMNS_, TEAMS = TEAMS_;
    static constexpr int DOWN = SIDE / ROWS, ACROSS = SIDE / COLUMNS, TEAM = DOWN * ACROSS;
    static constexpr int THREADS = TEAMS * TEAM;
    // How many values of each operand a thread moves in a step.
    static constexpr int SHARE = SIDE * STEP / THREADS;

    // The padding spreads a transposing store over all banks of shared memory.
    static constexpr int PITCH = SIDE + 4;

    __device__ __forceinline__ static u32 team() { return TEAMS == 1 ? 0 : threadIdx.x / TEAM; }

    // One step of one operand.
    struct alignas(Quad) Panel {
        Sum at[STEP][PITCH];
    };
};

// Each is the fastest of those tried at its size on an H200. `tiling.rs` chooses among them.
typedef Tile<128, 8, 16, 8> Large;
typedef Tile<64, 8, 8, 8> Medium;
typedef Tile<32, 16, 4, 4> Small;
typedef Tile<96, 16, 12, 12, 2> BetweenByTwo;
typedef Tile<64, 16, 8, 8, 2> MediumByTwo;
typedef Tile<32, 64, 4, 4, 4> SmallByFour;

// Reads panels from a matrix of lines: rows of the left operand, or columns of the right one.
// Its layout is a run-time value, which costs nothing measurable
// and spares a build of each kernel for each pair of transposes.
template <class T>
struct MatrixReader {
    static constexpr int QUADS = T::SHARE / 4;
    // The threads that share one depth of a panel.
    static constexpr int GROUP = T::THREADS / T::STEP;

    // Where this thread's share of the next step starts.
    const Stored* next;
    u64 leading;
    // Whether neighbours in memory are neighbours along the inner dimension.
    bool inner_first;
    // Whether the tile lies within the matrix and its quads are aligned. If not, a thread moves
    // single values, GROUP lines apart, so that its neighbours' loads still fall beside its own.
    bool whole;
    u32 line, depth;
    int lines_left;
    Pack<Stored, 4> held[QUADS];

    __device__ __forceinline__ u64 offset(u32 line, u32 depth) const {
        return inner_first ? line * leading + depth : depth * leading + line;
    }

    __device__ __forceinline__ MatrixReader(const Stored* matrix, u64 leading, bool inner_first,
                                            u32 lines, u32 first_line, const Job& job)
        : leading(leading), inner_first(inner_first) {
        whole = lines - first_line >= T::SIDE && lines_aligned<4>(matrix, leading) &&
                (!inner_first || job.depth % 4 == 0);
        const u32 thread = threadIdx.x;
        if (inner_first) {
            constexpr u32 PART = T::STEP / T::TEAMS;
            line = thread % T::TEAM / (whole ? PART / 4 : PART);
            depth = T::team() * PART + (whole ? thread % (PART / 4) * 4 : thread % PART);
        } else {
            line = thread % GROUP * (whole ? 4 : 1);
            depth = thread / GROUP;
        }
        next = matrix + offset(first_line + line, job.first_depth + depth);
        lines_left = (int)(lines - first_line) - (int)line;
    }

    // Starts to load the next step. Values past the matrix, or past `depth_left`, are zero.
    __device__ __forceinline__ void fetch(int depth_left) {
        const bool inside = (int)depth < depth_left;
        const u64 apart = offset(GROUP, 0);
#pragma unroll
        for (int i = 0; i < QUADS; ++i) held[i] = {};
        if (whole) {
            if (inside) {
#pragma unroll
                for (int i = 0; i < QUADS; ++i) held[i] = load_pack<4>(next + 4 * i * apart);
            }
        } else {
            const int lines = inside ? lines_left : 0;
            const Stored* from = next;
#pragma unroll
            for (int i = 0; i < T::SHARE; ++i, from += apart)
                if (i * GROUP < lines) held[i / 4].at[i % 4] = *from;
        }
        next += offset(0, T::STEP);
    }

    __device__ __forceinline__ void stash(typename T::Panel& panel) const {
        Sum* mine = &panel.at[depth][line];
        const auto value = [&](int i) { return Element::widen(held[i / 4].at[i % 4]); };
        if (!whole) {
#pragma unroll
            for (int i = 0; i < T::SHARE; ++i) mine[i * GROUP] = value(i);
        } else if (inner_first) {
#pragma unroll
            for (int i = 0; i < T::SHARE; ++i) mine[i % 4 * T::PITCH + i / 4 * 4 * GROUP] = value(i);
        } else {
#pragma unroll
            for (int i = 0; i < T::SHARE; i += 4)
                store_aligned(mine + i * GROUP,
                              Quad{{value(i), value(i + 1), value(i + 2), value(i + 3)}});
        }
    }
};

// A thread's part of a tile: quads of rows and of columns, spread evenly over the tile.
template <class T>
struct Sums {
    Sum at[T::ROWS][T::COLUMNS];
    u32 first_row, first_column;

    // Thirty-two threads in a row cover 4 x 8 quads, in an order in which neighbours read the
    // same words of shared memory.
    __device__ __forceinline__ Sums() : at{} {
        const u32 lane = threadIdx.x % 32, group = threadIdx.x % T::TEAM / 32;
        const u32 y = lane / 2 % 2 + lane / 16 * 2;
        const u32 x = lane % 2 + lane / 4 % 4 * 2;
        first_row = (group / (T::ACROSS / 8) * 4 + y) * 4;
        first_column = (group % (T::ACROSS / 8) * 8 + x) * 4;
    }

    __device__ __forceinline__ u32 row(int i) const {
        return first_row + i / 4 * 4 * T::DOWN + i % 4;
    }
    __device__ __forceinline__ u32 column(int j) const {
        return first_column + j / 4 * 4 * T::ACROSS + j % 4;
    }

    struct Factors {
        Quad left[T::ROWS / 4], right[T::COLUMNS / 4];
    };

    __device__ __forceinline__ Factors read(const typename T::Panel* panels, int depth) const {
        Factors factors;
#pragma unroll
        for (int i = 0; i < T::ROWS / 4; ++i)
            factors.left[i] = load_pack<4>(&panels[0].at[depth][first_row] + i * 4 * T::DOWN);
#pragma unroll
        for (int j = 0; j < T::COLUMNS / 4; ++j)
            factors.right[j] = load_pack<4>(&panels[1].at[depth][first_column] + j * 4 * T::ACROSS);
        return factors;
    }

    __device__ __forceinline__ void add(const Factors& factors) {
#pragma unroll
        for (int i = 0; i < T::ROWS; ++i)
#pragma unroll
            for (int n = 0; n < T::COLUMNS; ++n) {
                // Going back and forth lets each product reuse an operand of the one before.
                const int j = i % 2 ? T::COLUMNS - 1 - n : n;
                at[i][j] += factors.left[i / 4].at[i % 4] * factors.right[j / 4].at[j % 4];
            }
    }

    // Two steps of both operands.
    typedef typename T::Panel Panels[2][2];

    __device__ __forceinline__ static Panels& shared() {
        __shared__ Panels panels;
        return panels;
    }

    // Adds the product of the next `depth` values of each line of both operands.
    template <class Left, class Right>
    __device__ __forceinline__ void multiply(Left& left, Right& right, int depth) {
        constexpr int PART = T::STEP / T::TEAMS;
        Panels& panels = shared();
        left.fetch(depth);
        right.fetch(depth);
        left.stash(panels[0][0]);
        right.stash(panels[0][1]);
        __syncthreads();
#pragma unroll 1
        for (u32 now = 0; depth > 0; now ^= 1) {
            depth -= T::STEP;
            left.fetch(depth);
            right.fetch(depth);
#ifdef GPU_TARGET_NVIDIA
#pragma unroll
#else
            // Unrolled, AMD's compiler reads the whole step ahead, and runs out of registers.
#pragma unroll 1
#endif
            for (int d = 0; d < PART; ++d) add(read(panels[now], T::team() * PART + d));
            left.stash(panels[now ^ 1][0]);
            right.stash(panels[now ^ 1][1]);
            __syncthreads();
        }
    }

    // Columns `j` to `j + 3` of row `i`, scaled. Stored as they are, they would have to be summed
    // in neighbouring registers, whose banks then clash with the factors'.
    __device__ __forceinline__ Quad quad(int i, int j, Sum by) const {
        return Quad{{by * at[i][j], by * at[i][j + 1], by * at[i][j + 2], by * at[i][j + 3]}};
    }
};
