#include <cooperative_groups.h>

// In each round, every thread takes the value of a thread of another block, and adds one.
__global__ void rotate(unsigned* values, unsigned rounds) {
    auto grid = cooperative_groups::this_grid();
    for (unsigned round = 0; round < rounds && grid.is_valid(); round++) {
        unsigned taken = values[(grid.thread_rank() + blockDim.x + 1) % grid.size()];
        grid.sync();
        values[grid.thread_rank()] = taken + 1;
        cooperative_groups::sync(grid);
    }
}
