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
