#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

// launch: 3 64
// expect: 192 63 -192
__global__ void atomics(int* out) {
    cuda::atomic_ref<int, cuda::thread_scope_device> sum(out[0]), most(out[1]), down(out[2]);
    sum.fetch_add(1, cuda::memory_order_relaxed);
    most.fetch_max(threadIdx.x);
    for (int seen = down.load(); !down.compare_exchange_weak(seen, seen - 1);) {}
}

// launch: 1 96
// expect: 25 26 27
__global__ void barrier(int* out) {
    __shared__ cuda::barrier<cuda::thread_scope_block> all;
    __shared__ int values[96];
    if (threadIdx.x == 0) init(&all, blockDim.x);
    __syncthreads();
    int value = threadIdx.x;
    for (int round = 0; round < 3; round++) {
        values[threadIdx.x] = value;
        all.arrive_and_wait();
        value = values[(threadIdx.x + 40) % 96];
        all.wait(all.arrive());
    }
    if (threadIdx.x < 3) out[threadIdx.x] = value + 1;
}

__device__ int numbers[5] = {1, 2, 3, 4, 5};

// launch: 1 64
// expect: 12345
__global__ void pipeline(int* out) {
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    __shared__ int stages[2];
    const bool produces = threadIdx.x >= 32;
    auto role = produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
    auto pipe = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state, role);
    for (int i = 0; i < 5; i++) {
        if (produces) {
            pipe.producer_acquire();
            if (threadIdx.x == 40) cuda::memcpy_async(&stages[i % 2], &numbers[i], sizeof(int), pipe);
            pipe.producer_commit();
        } else {
            pipe.consumer_wait();
            if (threadIdx.x == 0) *out = *out * 10 + stages[i % 2];
            pipe.consumer_release();
        }
    }
}
