// The kernel of a resizable graph. `cargo xtask build-kernels` compiles this to resizable.ptx.

// The driver supplies these from CUDA 12.4. Each returns 0 on success.
extern "C" __device__ int cudaGraphKernelNodeSetGridDim(void* node, dim3 grid);
extern "C" __device__ int cudaGraphKernelNodeSetParam(void* node, size_t offset, const void* value, size_t bytes);

struct Entry {
    void* node;
    unsigned grid[3];
    // The word of the table at which the node's arguments start, and their length.
    unsigned short start, bytes;
};

// Entries come first, and arguments take the rest.
union Table {
    Entry entries[170];
    unsigned long long words[510];
};

// Each block rewrites one node.
extern "C" __global__ void gpu_core_patch(const Table table, unsigned on_trial) {
    Entry entry = table.entries[blockIdx.x];
    // Passing on an address in the table would make each thread copy all of it to its stack.
    __shared__ unsigned long long arguments[510];
#pragma unroll 1
    for (unsigned i = threadIdx.x; i * 8 < entry.bytes; i += blockDim.x) arguments[i] = table.words[entry.start + i];
    __syncthreads();
    if (threadIdx.x > 0) return;
    int failed = cudaGraphKernelNodeSetGridDim(entry.node, dim3(entry.grid[0], entry.grid[1], entry.grid[2]));
    if (entry.bytes) failed |= cudaGraphKernelNodeSetParam(entry.node, 0, arguments, entry.bytes);
    // The node would otherwise run on buffers that may be gone.
    if (failed && !on_trial) __trap();
}

// What the trial fills. It takes two blocks.
__device__ unsigned char gpu_core_trial[5000];
