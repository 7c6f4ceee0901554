// What HIP has and CUDA lacks, so that HIP source compiles for every target.

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_SYMBOL(name) name

__GPU_FN unsigned __lane_id() {
#ifdef __GPU_NVRTC
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
#else
    return __gpu_lane();
#endif
}

__GPU_FN void abort() { __trap(); }

// Mixed types, for which CUDA's overloads are ambiguous. The empty pack makes these lose to any
// other template.
#define __GPU_MIXED(name)                                                                          \
    template <class A, class B, class... None,                                                     \
              __gpu::when<__gpu::number<A>() && __gpu::number<B>() && !__gpu::same<A, B>() && !sizeof...(None)> = 0> \
    __GPU_INLINE constexpr auto name(A a, B b, None...) { return name(decltype(a + b)(a), decltype(a + b)(b)); }
__GPU_MIXED(min) __GPU_MIXED(max)

__GPU_FN unsigned __bitextract_u32(unsigned value, unsigned offset, unsigned width) {
    return (value >> (offset & 31)) & ((1u << (width & 31)) - 1);
}
__GPU_FN unsigned long long __bitextract_u64(unsigned long long value, unsigned offset, unsigned width) {
    return (value >> (offset & 63)) & ((1ull << (width & 63)) - 1);
}
__GPU_FN unsigned __bitinsert_u32(unsigned base, unsigned field, unsigned offset, unsigned width) {
    unsigned mask = ((1u << (width & 31)) - 1) << (offset & 31);
    return (base & ~mask) | ((field << (offset & 31)) & mask);
}

__GPU_FN float unsafeAtomicAdd(float* address, float value) { return atomicAdd(address, value); }
__GPU_FN void atomicAddNoRet(float* address, float value) { atomicAdd(address, value); }
#if __CUDA_ARCH__ >= 600 || !defined(__GPU_NVRTC)
__GPU_FN double unsafeAtomicAdd(double* address, double value) { return atomicAdd(address, value); }
#endif

// Each element is atomic by itself, as on the GPUs that have these.
#if __CUDA_ARCH__ < 900 || !defined(__GPU_NVRTC)
__GPU_FN float2 atomicAdd(float2* to, float2 v) { return {atomicAdd(&to->x, v.x), atomicAdd(&to->y, v.y)}; }
__GPU_FN float4 atomicAdd(float4* to, float4 v) {
    return {atomicAdd(&to->x, v.x), atomicAdd(&to->y, v.y), atomicAdd(&to->z, v.z), atomicAdd(&to->w, v.w)};
}
#endif

// Atomics on types that CUDA leaves out.
#define __GPU_HIP_ATOMIC(name, T, Word, next)                                        \
    __GPU_FN T name(T* address, T value) {                                           \
        Word seen = *(Word*)address, expected;                                       \
        do {                                                                         \
            expected = seen;                                                         \
            T old = __gpu::bits<T>(seen);                                            \
            seen = atomicCAS((Word*)address, expected, __gpu::bits<Word>(T(next)));  \
        } while (seen != expected);                                                  \
        return __gpu::bits<T>(seen);                                                 \
    }
__GPU_HIP_ATOMIC(atomicMin, float, unsigned, value < old ? value : old)
__GPU_HIP_ATOMIC(atomicMax, float, unsigned, value > old ? value : old)
__GPU_HIP_ATOMIC(atomicMin, double, unsigned long long, value < old ? value : old)
__GPU_HIP_ATOMIC(atomicMax, double, unsigned long long, value > old ? value : old)
__GPU_HIP_ATOMIC(atomicExch, double, unsigned long long, ((void)old, value))
__GPU_HIP_ATOMIC(atomicSub, float, unsigned, old - value)
__GPU_HIP_ATOMIC(atomicSub, double, unsigned long long, old - value)
__GPU_FN unsigned long long atomicSub(unsigned long long* address, unsigned long long value) {
    return atomicAdd(address, 0 - value);
}
__GPU_FN float atomicCAS(float* address, float expected, float value) {
    return __int_as_float(atomicCAS((int*)address, __float_as_int(expected), __float_as_int(value)));
}
// `size_t` and `uint64_t` are `unsigned long`, but on Windows, where that has 32 bits.
#ifndef _WIN64
#define __GPU_HIP_ATOMIC_LONG(name)                                         \
    __GPU_FN unsigned long name(unsigned long* address, unsigned long value) { \
        return name((unsigned long long*)address, (unsigned long long)value);  \
    }
__GPU_HIP_ATOMIC_LONG(atomicAdd) __GPU_HIP_ATOMIC_LONG(atomicSub) __GPU_HIP_ATOMIC_LONG(atomicExch)
__GPU_HIP_ATOMIC_LONG(atomicMin) __GPU_HIP_ATOMIC_LONG(atomicMax) __GPU_HIP_ATOMIC_LONG(atomicAnd)
__GPU_HIP_ATOMIC_LONG(atomicOr) __GPU_HIP_ATOMIC_LONG(atomicXor)
__GPU_FN unsigned long atomicCAS(unsigned long* address, unsigned long expected, unsigned long value) {
    return atomicCAS((unsigned long long*)address, (unsigned long long)expected, (unsigned long long)value);
}
#endif

// Warp functions with no mask. NVRTC declares these names and then refuses them, so they are renamed.
#define __shfl __gpu_maskless_shfl
#define __shfl_up __gpu_maskless_shfl_up
#define __shfl_down __gpu_maskless_shfl_down
#define __shfl_xor __gpu_maskless_shfl_xor
#define __ballot __gpu_maskless_ballot
#define __any __gpu_maskless_any
#define __all __gpu_maskless_all

#define __GPU_MASKLESS_SHUFFLE(name, Lane)                                          \
    template <class T> __GPU_INLINE auto name(T value, Lane lane, int width = 32) { \
        return name##_sync(__activemask(), value, lane, width);                     \
    }
__GPU_MASKLESS_SHUFFLE(__shfl, int)
__GPU_MASKLESS_SHUFFLE(__shfl_up, unsigned)
__GPU_MASKLESS_SHUFFLE(__shfl_down, unsigned)
__GPU_MASKLESS_SHUFFLE(__shfl_xor, int)
__GPU_FN unsigned __ballot(int predicate) { return __ballot_sync(__activemask(), predicate); }
__GPU_FN int __any(int predicate) { return __any_sync(__activemask(), predicate); }
__GPU_FN int __all(int predicate) { return __all_sync(__activemask(), predicate); }
