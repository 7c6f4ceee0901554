// What clang's NVIDIA and AMD targets share. The target defines __GPU_INDEX_* first.

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
// `used` keeps a static kernel, which nothing in device code refers to.
#define __global__ __attribute__((global, used))
#define __shared__ __attribute__((shared))
// `used` tells a static one, which the host may write, from a table.
#define __constant__ __attribute__((constant, used))

// Between these, unmarked functions are device code. The prelude leaves that on, so that the user's
// unmarked helpers work as they do under NVRTC.
#define __GPU_BEGIN_DEVICE_CODE _Pragma("clang force_cuda_host_device begin")
#define __GPU_END_DEVICE_CODE _Pragma("clang force_cuda_host_device end")
__GPU_BEGIN_DEVICE_CODE

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

#define __GPU_AXIS(read, axis, number)                                              \
    static __device__ __GPU_INLINE unsigned __##axis() { return read(axis, number); } \
    __declspec(property(get = __##axis)) unsigned axis;
#define __GPU_INDEX(name, read)                                                     \
    struct __gpu_##name {                                                           \
        __GPU_AXIS(read, x, 0) __GPU_AXIS(read, y, 1) __GPU_AXIS(read, z, 2)        \
        __GPU_INLINE operator uint3() const { return {__x(), __y(), __z()}; }       \
        __GPU_INLINE operator dim3() const { return {__x(), __y(), __z()}; }        \
    };                                                                              \
    static constexpr __device__ __gpu_##name name{};

__GPU_INDEX(threadIdx, __GPU_INDEX_THREAD)
__GPU_INDEX(blockIdx, __GPU_INDEX_BLOCK)
__GPU_INDEX(blockDim, __GPU_INDEX_BLOCK_SIZE)
__GPU_INDEX(gridDim, __GPU_INDEX_GRID_SIZE)

static constexpr int warpSize = 32;

extern "C" __device__ int printf(const char*, ...);

#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) \
    ((__VA_ARGS__) ? (void)0 : __gpu_assert_failed(#__VA_ARGS__, __FILE__, __LINE__, __func__))
#endif
