// Lanes that part in a branch or a loop come together again after it.

__device__ int lanes() { return __popc(__activemask()); }
__device__ int early(int t) {
    if (t < 8) return 0;
    return lanes();
}
constexpr __host__ __device__ int triangle(int n) {
    int sum = 0;
    for (int i = 1; i <= n; ++i) sum += i;
    return sum;
}
static_assert(triangle(4) == 10, "marks must leave a function constant");

// launch: 1 32
// expect: 8*32 24*2432
__global__ void after_a_helper_returns_early(int* out) {
    const int inside = early(threadIdx.x);
    out[threadIdx.x] = 100 * inside + lanes();
}

// launch: 1 32
// expect: 32 24 16 8 32
__global__ void in_and_after_an_uneven_loop(int* out) {
    int trip = 0;
    // nvcc would split the lanes between an unrolled loop and its remainder.
#pragma unroll 1
    do {
        atomicMax(out + trip, lanes());
    } while (++trip <= threadIdx.x / 8);
    atomicMax(out + 4, lanes());
}

// launch: 1 32
// expect: 16 16 16 32
__global__ void after_continue(int* out) {
    for (int i = 0; i < 3; ++i) {
        if ((threadIdx.x + i) % 2) continue;
        atomicMax(out + i, lanes());
    }
    out[3] = lanes();
}

// launch: 1 32
// expect: 4*4 12*12 16*16 32
__global__ void in_a_chain_of_branches(int* out) {
    const int t = threadIdx.x;
    if (t < 4) atomicAdd(out + t, lanes());
    else if (t < 16) atomicMax(out + t, lanes());
    else out[t] = [] { return lanes(); }();
    atomicMax(out + 32, lanes());
}

// launch: 1 32
// expect: 16 16 32
__global__ void in_a_switch(int* out) {
    switch (threadIdx.x % 2) {
    case 0: atomicMax(out, lanes()); break;
    default: atomicOr(out + 1, lanes());
    }
    atomicMax(out + 2, lanes());
}

// launch: 1 32
// expect: 32*32
__global__ void after_a_jump(int* out) {
    for (int i = 0; i < 5; ++i)
        if (i + __any_sync(__activemask(), i == 9) == threadIdx.x) goto done;
done:
    __syncwarp();
    out[threadIdx.x] = lanes();
}

template <class T> __device__ T from_first(T value) { return __shfl_sync(~0u, value, 0); }
__device__ int tickets = 5;

// launch: 1 32
// expect: 32*5 6
__global__ void broadcast_through_a_helper(int* out) {
    float ticket;
    if (threadIdx.x == 0) ticket = atomicAdd(&tickets, 1);
    out[threadIdx.x] = from_first(ticket);
    __syncwarp();
    out[32] = tickets;
}

// launch: 1 64
// expect: 1 33 31 63
__global__ void lane_operands_have_five_bits(int* out) {
    const int t = threadIdx.x, down = __shfl_down_sync(~0u, t, 33), flipped = __shfl_xor_sync(~0u, t, -1);
    if (t % 32 == 0) out[t / 32] = down, out[2 + t / 32] = flipped;
}
