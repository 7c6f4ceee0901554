// CUDA's language and the part of its runtime that launchers call, for host code. gpu-cudarc defines
// the gpu_cudart functions. None has NVIDIA's name, so a real runtime in the program is not disturbed.
#pragma once

#include <stddef.h>

#define CUDA_VERSION 12040
#define CUDART_VERSION CUDA_VERSION

#ifdef __CUDA__
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 4
#define __CUDACC_VER_BUILD__ 0
#else
#define __host__
#define __device__
#endif
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __grid_constant__

// Nvcc's own headers bring these, and sources rely on it.
#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <type_traits>
#include <utility>

#define __GPU_BOTH __host__ __device__ inline

#define __GPU_VECTORS(name, T)                                                                 \
    struct name##1 { T x; };                                                                   \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                         \
    struct name##3 { T x, y, z; };                                                             \
    struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; };              \
    __GPU_BOTH name##1 make_##name##1(T x) { return {x}; }                                     \
    __GPU_BOTH name##2 make_##name##2(T x, T y) { return {x, y}; }                             \
    __GPU_BOTH name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                     \
    __GPU_BOTH name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
__GPU_VECTORS(char, signed char)
__GPU_VECTORS(uchar, unsigned char)
__GPU_VECTORS(short, short)
__GPU_VECTORS(ushort, unsigned short)
__GPU_VECTORS(int, int)
__GPU_VECTORS(uint, unsigned)
__GPU_VECTORS(long, long)
__GPU_VECTORS(ulong, unsigned long)
__GPU_VECTORS(longlong, long long)
__GPU_VECTORS(ulonglong, unsigned long long)
__GPU_VECTORS(float, float)
__GPU_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 all) : x(all.x), y(all.y), z(all.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

// For default arguments and members' initialisers, which are read though no host code runs them.
extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
constexpr int warpSize = 32;

// As with fmin and fmax, a NaN loses.
template <class A, class B, class T = decltype(A() + B())> __GPU_BOTH T min(A a, B b) { return T(b) < T(a) || a != a ? b : a; }
template <class A, class B, class T = decltype(A() + B())> __GPU_BOTH T max(A a, B b) { return T(b) > T(a) || a != a ? b : a; }
template <int = 0> inline float rsqrtf(float x) { return 1 / sqrtf(x); }

typedef struct CUstream_st *cudaStream_t, *CUstream;
#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)

typedef enum cudaError : unsigned {
    cudaSuccess = 0,
    cudaErrorInvalidValue = 1,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorInvalidDevice = 101,
    cudaErrorLaunchFailure = 719,
    cudaErrorNotSupported = 801,
    cudaErrorUnknown = 999,
} cudaError_t;

enum cudaMemcpyKind {
    cudaMemcpyHostToHost,
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault,
};

enum cudaDeviceAttr {
    cudaDevAttrMaxThreadsPerBlock = 1,
    cudaDevAttrMaxGridDimX = 5,
    cudaDevAttrMaxGridDimY = 6,
    cudaDevAttrMaxGridDimZ = 7,
    cudaDevAttrMaxSharedMemoryPerBlock = 8,
    cudaDevAttrWarpSize = 10,
    cudaDevAttrMultiProcessorCount = 16,
    cudaDevAttrComputeCapabilityMajor = 75,
    cudaDevAttrComputeCapabilityMinor = 76,
    cudaDevAttrMaxSharedMemoryPerBlockOptin = 97,
};

enum cudaFuncAttribute {
    cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
    cudaFuncAttributePreferredSharedMemoryCarveout = 9,
};

struct cudaDeviceProp {
    int major, minor, multiProcessorCount, warpSize, maxThreadsPerBlock;
    size_t sharedMemPerBlock, sharedMemPerBlockOptin;
};

extern "C" {
cudaError_t gpu_cudart_last_error(bool clears);
void gpu_cudart_describe(cudaError_t, char* out, size_t room);
cudaError_t gpu_cudart_malloc(void*, size_t, cudaStream_t);
cudaError_t gpu_cudart_occupancy(int*, const void*, int, size_t);
cudaError_t gpu_cudart_variable(void*, const void*);

cudaError_t cudaGetDevice(int*) __asm__("gpu_cudart_get_device");
cudaError_t cudaSetDevice(int) __asm__("gpu_cudart_set_device");
cudaError_t cudaGetDeviceCount(int*) __asm__("gpu_cudart_device_count");
cudaError_t cudaDeviceGetAttribute(int*, cudaDeviceAttr, int device) __asm__("gpu_cudart_attribute");
cudaError_t cudaDeviceSynchronize() __asm__("gpu_cudart_synchronize_device");
cudaError_t cudaStreamSynchronize(cudaStream_t) __asm__("gpu_cudart_synchronize");
cudaError_t cudaFreeAsync(void*, cudaStream_t) __asm__("gpu_cudart_free");
cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t = 0) __asm__("gpu_cudart_memset");
cudaError_t cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t = 0) __asm__("gpu_cudart_memcpy");

cudaError_t cudaLaunchKernel(const void*, dim3 grid, dim3 block, void** args, size_t shared = 0, cudaStream_t = 0);
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0, cudaStream_t = 0)
    __asm__("gpu_cudart_push_shape");
}

// Clang calls these by name, whatever is declared.
__asm__(".set cudaLaunchKernel, gpu_cudart_launch\n"
        ".set __cudaPopCallConfiguration, gpu_cudart_pop_shape\n"
        ".set __cudaRegisterFatBinary, gpu_cudart_register_file\n"
        ".set __cudaRegisterFatBinaryEnd, gpu_cudart_ignore\n"
        ".set __cudaUnregisterFatBinary, gpu_cudart_ignore\n"
        ".set __cudaRegisterFunction, gpu_cudart_register\n"
        ".set __cudaRegisterVar, gpu_cudart_register\n");

// Returns the status of a call that fails.
#define __GPU_TRY(call) if (cudaError_t status = call) return status

static inline cudaError_t cudaGetLastError() { return gpu_cudart_last_error(true); }
static inline cudaError_t cudaPeekAtLastError() { return gpu_cudart_last_error(false); }

// The text lasts until the thread's next call.
static inline const char* cudaGetErrorString(cudaError_t status) {
    static thread_local char text[2048];
    gpu_cudart_describe(status, text, sizeof text);
    return text;
}
static inline const char* cudaGetErrorName(cudaError_t status) { return cudaGetErrorString(status); }

static inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* all, int device) {
    int shared, most;
    __GPU_TRY(cudaDeviceGetAttribute(&all->major, cudaDevAttrComputeCapabilityMajor, device));
    __GPU_TRY(cudaDeviceGetAttribute(&all->minor, cudaDevAttrComputeCapabilityMinor, device));
    __GPU_TRY(cudaDeviceGetAttribute(&all->multiProcessorCount, cudaDevAttrMultiProcessorCount, device));
    __GPU_TRY(cudaDeviceGetAttribute(&all->warpSize, cudaDevAttrWarpSize, device));
    __GPU_TRY(cudaDeviceGetAttribute(&all->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock, device));
    __GPU_TRY(cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlock, device));
    __GPU_TRY(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    all->sharedMemPerBlock = shared;
    all->sharedMemPerBlockOptin = most;
    return cudaSuccess;
}

template <class T> static cudaError_t cudaMallocAsync(T** out, size_t bytes, cudaStream_t stream) {
    return gpu_cudart_malloc(out, bytes, stream);
}

template <class T> static cudaError_t cudaMalloc(T** out, size_t bytes) { return cudaMallocAsync(out, bytes, 0); }
static inline cudaError_t cudaFree(void* memory) {
    __GPU_TRY(cudaDeviceSynchronize());
    return cudaFreeAsync(memory, 0);
}
static inline cudaError_t cudaMemset(void* to, int byte, size_t bytes) { return cudaMemsetAsync(to, byte, bytes); }
static inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    return cudaMemcpyAsync(to, from, bytes, kind);
}

template <class T> static cudaError_t cudaGetSymbolAddress(void** out, const T& symbol) {
    return gpu_cudart_variable(out, (const void*)&symbol);
}
template <class T>
static cudaError_t cudaMemcpyToSymbolAsync(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                           cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t stream = 0) {
    void* to;
    __GPU_TRY(cudaGetSymbolAddress(&to, symbol));
    return cudaMemcpyAsync((char*)to + offset, from, bytes, kind, stream);
}
template <class T>
static cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
    return cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, kind);
}
template <class T>
static cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                        cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
    void* from;
    __GPU_TRY(cudaGetSymbolAddress(&from, symbol));
    return cudaMemcpy(to, (char*)from + offset, bytes, kind);
}

// Every kernel may use all the shared memory that there is, and its launch checks the amount.
template <class Kernel> static cudaError_t cudaFuncSetAttribute(Kernel*, cudaFuncAttribute, int) { return cudaSuccess; }

template <class Kernel>
static cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel* kernel, int threads, size_t shared) {
    return gpu_cudart_occupancy(blocks, (const void*)kernel, threads, shared);
}
