// Fills, copies and small uploads as kernels, which a graph runs and patches faster than its own kinds
// of node. `cargo xtask build-kernels` compiles this to movers.ptx.

#define INDEX (blockIdx.x * (size_t)blockDim.x + threadIdx.x)

// Each thread sets one aligned 16 bytes, or as many of them as are in the range.
extern "C" __global__ void gpu_core_fill(unsigned char* to, size_t bytes, unsigned char value) {
    size_t first = (size_t)to, end = first + bytes;
    size_t at = first / 16 * 16 + INDEX * 16;
    if (at >= first && at + 16 <= end) {
        unsigned word = value * 0x01010101u;
        *(uint4*)(to + (at - first)) = make_uint4(word, word, word, word);
    } else {
#pragma unroll 1
        for (size_t byte = at < first ? first : at; byte < at + 16 && byte < end; byte++) to[byte - first] = value;
    }
}

// A block copies 16 bytes for each of its threads, in units of `T`. Block 0 takes the odd bytes too.
template <class T>
__device__ __forceinline__ void copy(unsigned char* to, const unsigned char* from, size_t bytes) {
    const unsigned turns = 16 / sizeof(T);
    size_t units = bytes / sizeof(T), at = blockIdx.x * (size_t)blockDim.x * turns + threadIdx.x;
#pragma unroll 2
    for (unsigned turn = 0; turn < turns; turn++, at += blockDim.x)
        if (at < units) ((T*)to)[at] = ((const T*)from)[at];
    size_t odd = units * sizeof(T) + INDEX;
    if (odd < bytes) to[odd] = from[odd];
}

extern "C" __global__ void gpu_core_copy(unsigned char* to, const unsigned char* from, size_t bytes) {
    size_t both = (size_t)to | (size_t)from;
    if (both % 16 == 0) copy<uint4>(to, from, bytes);
    else if (both % 4 == 0) copy<unsigned>(to, from, bytes);
    else copy<unsigned char>(to, from, bytes);
}

struct Bytes {
    unsigned char at[256];
};

extern "C" __global__ void gpu_core_write(unsigned char* to, size_t bytes, const Bytes data) {
    if (threadIdx.x < bytes) to[threadIdx.x] = data.at[threadIdx.x];
}
