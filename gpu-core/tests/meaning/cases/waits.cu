// Loops that wait for another lane, warp or block.

// launch: 24 32
// expect: 72 24
__global__ void grid_barrier(int* out) {
    __shared__ int mine;
    if (threadIdx.x == 0) mine = blockIdx.x;
    for (int round = 1; round <= 3; ++round) {
        __syncthreads();
        if (threadIdx.x == 0) {
            atomicAdd(out, 1);
            while (atomicAdd(out, 0) < round * gridDim.x) {}
        }
    }
    __syncthreads();
    if (threadIdx.x == 31 && mine == blockIdx.x) atomicAdd(out + 1, 1);
}

// launch: 100 64 256
// expect: 100 6400
__global__ void each_block_waits_for_the_next(int* out) {
    extern __shared__ int own[];
    own[threadIdx.x] = blockIdx.x;
    if (threadIdx.x == 0) {
        typedef volatile int Flag;
    again:
        if (*(Flag*)out != gridDim.x - 1 - blockIdx.x) goto again;
        atomicAdd(out, 1);
    }
    __syncthreads();
    atomicAdd(out + 1, own[63 - threadIdx.x] == blockIdx.x);
}

// launch: 9 64
// expect: 1 9
__global__ void polled_across_barriers(int* out) {
    __shared__ int seen;
    if (blockIdx.x == 8) atomicOr(out, 1);
    do {
        __syncthreads();
        if (threadIdx.x == 5) seen = atomicCAS(out, 7, 7);
        __syncthreads();
    } while (!seen);
    if (threadIdx.x == 0) atomicAdd(out + 1, 1);
}

__device__ unsigned spins;

// launch: 5 1
// expect: 1 4
__global__ void counting_while_it_waits(int* out) {
    if (blockIdx.x == 4) return void(atomicExch(out, 1));
    unsigned count = 0;
    for (; !atomicMax(out, 0); __threadfence()) ++count;
    spins = count;
    atomicAdd(out + 1, 1);
}

// launch: 1 96
// expect: 3
__global__ void each_warp_waits_for_the_next(int* out) {
    __shared__ volatile int turn;
    turn = 2;
    __syncthreads();
    while (turn != threadIdx.x / 32) {}
    __syncwarp();
    if (threadIdx.x % 32 == 0) atomicAdd(out, 1), turn = turn - 1;
}

// launch: 1 32
// expect: 32*32 1
__global__ void warp_is_whole_after_one_lane_has_waited(int* out) {
    if (threadIdx.x == 3) {
        for (int i = 0; i < 3000; ++i) atomicOr(out + 32, 1);
    }
    out[threadIdx.x] = __popc(__activemask());
}
