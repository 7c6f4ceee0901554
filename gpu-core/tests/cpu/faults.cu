__global__ void increment(int* data) {
    __syncthreads();
    ++data[threadIdx.x];
}

__global__ void trap_between_barriers(int*) {
    __syncthreads();
    if (blockIdx.x == 5 && threadIdx.x == 40) __trap();
    __syncthreads();
}

__global__ void fail_assertion(int* data) {
    assert(threadIdx.x != 7 || data[0] == 1234);
}

__global__ void split_warp(int*) {
    if (threadIdx.x < 16) __syncwarp();
    __syncthreads();
}

__global__ void mismatched_masks(int* data) {
    data[threadIdx.x] = __ballot_sync(threadIdx.x == 3 ? 0xf : 0xffffffff, 1);
}

__device__ __noinline__ int descend(int* above) {
    int frame[256];
    frame[*above & 255] = *above;
    return *above == -12345 ? 0 : descend(frame + (*above & 255)) + frame[*above & 255];
}
__global__ void overflow_stack(int* data) {
    __syncthreads();
    if (threadIdx.x == 9) data[0] = descend(data);
}

__global__ void write_to_address(int* data) { *reinterpret_cast<int*>(64ull + data[0]) = 1; }

// Other blocks wait for the one that traps.
__global__ void trap_while_others_spin(int* data) {
    if (blockIdx.x == 0) {
        for (long long end = clock64() + 20000000; clock64() < end;) {}
        __trap();
    }
    while (atomicAdd(data, 0) == 0) {}
}
