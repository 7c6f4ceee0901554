// C = alpha * op(A) * op(B) + beta * C, for each item of a batch, in square tiles.

#include "tile.cuh"

template <class T>
__device__ __forceinline__ void tiles(void* c, const Stored* a, const Stored* b, const Gemm& gemm) {
    const Tiling& tiling = gemm.tiling;
    const Job job(tiling, T::SIDE, T::SIDE);
    if (job.item >= tiling.batch) return;
    MatrixReader<T> left(a + job.item * gemm.a.item, gemm.a.leading(), gemm.a.inner_first(),
                         tiling.rows, job.row, job);
    MatrixReader<T> right(b + job.item * gemm.b.item, gemm.b.leading(), gemm.b.inner_first(),
                          tiling.columns, job.column, job);
    Sums<T> sums;
    sums.multiply(left, right, job.depth);

    // One quad of rows from each thread makes a band of the tile, which takes the panels' place.
    constexpr int BAND = 4 * T::DOWN;
    static_assert(T::TEAMS * BAND <= 4 * T::STEP, "each team's band must fit the panels");
    Sum* const band = &Sums<T>::shared()[0][0].at[0][0];
#pragma unroll
    for (int first = 0; first < T::ROWS; first += 4) {
        if (first > 0) __syncthreads();
#pragma unroll
        for (int i = 0; i < 4; ++i)
#pragma unroll
            for (int j = 0; j < T::COLUMNS; j += 4)
                store_aligned(band + (T::team() * BAND + sums.row(i)) * T::PITCH + sums.column(j),
                              sums.quad(first + i, j, gemm.c.alpha.value));
        __syncthreads();
        gemm.store_rows<BAND, T::SIDE, T::PITCH, T::THREADS, T::TEAMS>(c, job, first * T::DOWN, band);
    }
}

#define TILES(name, T, blocks) GEMM_KERNEL(name, __launch_bounds__(T::THREADS, blocks), tiles<T>)

// Doubles would not fit the registers, and the 16-bit types have tensor cores where speed matters.
#ifdef ELEMENT_F32
TILES(tile_128, Large, 2)
TILES(tile_96_by_2, BetweenByTwo, 2)
TILES(tile_64_by_2, MediumByTwo, 3)
TILES(tile_32_by_4, SmallByFour, 2)
#else
TILES(tile_64, Medium, sizeof(Sum) == 4 ? 6 : 4)
#endif
TILES(tile_32, Small, 8)
