// Lanes of one warp that wait for each other, as NVIDIA has allowed since Volta.

// launch: 1 32
// expect: 32
__global__ void each_lane_waits_for_the_next(int* out) {
    volatile int* turn = out;
    while (*turn != 31 - threadIdx.x) {}
    *turn = *turn + 1;
}

// launch: 2 32
// expect: 0 64
__global__ void lock_in_every_lane(int* out) {
    while (atomicCAS(out, 0, 1)) {}
    __threadfence();
    ++*(volatile int*)(out + 1);
    __threadfence();
    atomicExch(out, 0);
}

// launch: 1 2
// expect: 2
__global__ void awaited_lane_asks_who_is_active(int* out) {
    if (threadIdx.x == 0) while (!atomicAdd(out, 0)) {}
    else atomicExch(out, __activemask());
}

// launch: 3 64
// expect: 0 192
__global__ void lock_taken_by_exchange(int* out) {
    for (bool done = false; !done;) {
        if (atomicExch(out, 1)) continue;
        __threadfence();
        atomicExch(out + 1, atomicAdd(out + 1, 0) + 1);
        __threadfence();
        atomicExch(out, 0);
        done = true;
    }
}

struct Mutex {
    int state;
    __device__ __noinline__ void lock() { while (atomicCAS(&state, 0, 1) != 0) __nanosleep(8); __threadfence(); }
    __device__ __noinline__ void unlock() { __threadfence(); atomicExch(&state, 0); }
};

// launch: 1 96
// expect: 3*0 3*96 576
__global__ void locks_behind_calls_in_a_loop(int* out) {
    int own = 0;
    for (int i = 0; i < 3; ++i) {
        const int which = (i + threadIdx.x) % 3;
        Mutex& mutex = ((Mutex*)out)[which];
        mutex.lock();
        ++((volatile int*)out)[3 + which];
        own += which + 1;
        mutex.unlock();
    }
    atomicAdd(out + 6, own);
}

// launch: 1 40
// expect: 0 0 40 40
__global__ void one_lock_inside_another(int* out) {
    while (atomicExch(out, 1)) {}
    ++*(volatile int*)(out + 2);
    while (atomicOr(out + 1, 1) & 1) {}
    __threadfence();
    atomicExch(out, 0);
    ++*(volatile int*)(out + 3);
    __threadfence();
    atomicAnd(out + 1, 0);
}

// launch: 1 64
// expect: 64*192
__global__ void lock_between_barriers(int* out) {
    __shared__ int lock;
    __shared__ volatile int count;
    lock = count = 0;
    int seen = 0;
    for (int round = 0; round < 3; ++round) {
        __syncthreads();
        while (atomicCAS(&lock, 0, 1)) {}
        count = count + 1;
        __threadfence_block();
        atomicExch(&lock, 0);
        __syncthreads();
        seen = count;
    }
    out[threadIdx.x] = seen;
}

// launch: 1 32
// expect: 0 32 32*496
__global__ void warp_is_whole_at_a_shuffle_after_a_lock(int* out) {
    while (atomicCAS(out, 0, 1)) {}
    int ticket = (*(volatile int*)(out + 1))++;
    __threadfence();
    *(volatile int*)out = 0;
    for (int by = 16; by; by /= 2) ticket += __shfl_xor_sync(~0u, ticket, by);
    out[2 + threadIdx.x] = ticket;
}

// launch: 1 8
// expect: 128 64 32 16 8 4 2 1
__global__ void chain_of_plain_stores(int* out) {
    int next = 0;
    if (threadIdx.x < 7) do next = ((volatile int*)out)[threadIdx.x + 1]; while (!next);
    out[threadIdx.x] = next ? 2 * next : 1;
}

// launch: 1 32
// expect: 1 2 3 4
__global__ void branches_pass_a_turn_to_and_fro(int* out) {
    volatile int* cell = out;
    switch (threadIdx.x) {
    case 3: cell[0] = 1; while (!cell[1]) {} cell[2] = cell[1] + 1; break;
    case 9: while (!cell[0]) {} cell[1] = cell[0] + 1; break;
    case 30: while (!cell[2]) {} cell[3] = cell[2] + 1; break;
    case 4: case 5: return;
    }
}

// launch: 1 640
// expect: 1 608
__global__ void wide_block_waits_for_its_second_warp(int* out) {
    if (threadIdx.x / 32 == 1) return void(atomicExch(out, 1));
    while (!atomicAdd(out, 0)) {}
    atomicAdd(out + 1, 1);
}

// launch: 1 6
// expect: 20 12 7 4 2 1 6*1
__global__ void each_row_waits_for_the_two_below(int* out) {
    volatile int *value = out, *done = out + 6;
    int sum = 1;
    for (int row = threadIdx.x + 1; row < min(threadIdx.x + 3, 6u);)
        if (done[row]) __threadfence(), sum += value[row++];
    value[threadIdx.x] = sum;
    __threadfence();
    done[threadIdx.x] = 1;
}
