// What the kernels of PyTorch's extensions use of its headers, with its layouts.
#ifndef __GPU_TORCH_H
#define __GPU_TORCH_H
#include <gpu/fp16.h>
#include <gpu/bf16.h>
#include <gpu/std/tuple.h>

#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_HOST __host__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_RESTRICT __restrict__
#define C10_UNUSED [[maybe_unused]]
#define C10_LIKELY(x) (x)
#define C10_UNLIKELY(x) (x)
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(...) ((__VA_ARGS__) ? (void)0 : __trap())

namespace c10 {

// With each other or an integer they give their own type, and with a float or a double that one.
#define __GPU_TORCH_OPERATOR(Name, op)                                                              \
    __GPU_FN Name operator op(Name a, Name b) { return float(a) op float(b); }                      \
    template <class T, __gpu::when<__gpu::number<T>()> = 0> __GPU_INLINE auto operator op(Name a, T b) { \
        if constexpr (__gpu::integral<T>()) return a op Name(float(b));                             \
        else return float(a) op b;                                                                  \
    }                                                                                               \
    template <class T, __gpu::when<__gpu::number<T>()> = 0> __GPU_INLINE auto operator op(T a, Name b) { \
        if constexpr (__gpu::integral<T>()) return Name(float(a)) op b;                             \
        else return a op float(b);                                                                  \
    }                                                                                               \
    __GPU_FN Name& operator op##=(Name& a, const Name& b) { return a = a op b; }
#define __GPU_TORCH_FLOAT(Name, Native)                                                             \
    struct alignas(2) Name {                                                                        \
        unsigned short x;                                                                           \
        typedef Native __gpu_native;                                                                \
        struct from_bits_t {};                                                                      \
        static constexpr from_bits_t from_bits() { return {}; }                                     \
        Name() = default;                                                                           \
        constexpr Name(unsigned short bits, from_bits_t) : x(bits) {}                               \
        __GPU_INLINE Name(float value) : x(__gpu::bits<unsigned short>(Native(value))) {}           \
        __GPU_INLINE Name(const Native& value) : x(__gpu::bits<unsigned short>(value)) {}           \
        __GPU_INLINE operator float() const { return float(__gpu::bits<Native>(x)); }               \
        __GPU_INLINE operator Native() const { return __gpu::bits<Native>(x); }                     \
    };                                                                                              \
    __GPU_TORCH_OPERATOR(Name, +) __GPU_TORCH_OPERATOR(Name, -)                                     \
    __GPU_TORCH_OPERATOR(Name, *) __GPU_TORCH_OPERATOR(Name, /)                                     \
    __GPU_FN Name operator-(Name a) { return -float(a); }                                           \
    __GPU_FN Name __ldg(const Name* from) { return *from; }
__GPU_TORCH_FLOAT(Half, __half)
__GPU_TORCH_FLOAT(BFloat16, __nv_bfloat16)

}

namespace std {
template <class T> struct __gpu_limits<T, enable_if_t<__gpu::one_of<T, c10::Half, c10::BFloat16>()>>
    : numeric_limits<typename T::__gpu_native> {
#define __GPU_LIMIT(name) \
    static constexpr T name() noexcept { return __builtin_bit_cast(T, numeric_limits<typename T::__gpu_native>::name()); }
    __GPU_LIMIT(min) __GPU_LIMIT(max) __GPU_LIMIT(lowest) __GPU_LIMIT(epsilon)
    __GPU_LIMIT(denorm_min) __GPU_LIMIT(infinity) __GPU_LIMIT(quiet_NaN)
};
}

namespace at {
using namespace c10;

template <class T> using opmath_type = std::conditional_t<__gpu::one_of<T, Half, BFloat16, __half, __nv_bfloat16>(), float, T>;
template <class T, bool OnGpu = true> using acc_type =
    std::conditional_t<__gpu::integral<T>() && !__gpu::same<T, bool>(), std::int64_t,
                       std::conditional_t<!OnGpu && __gpu::same<T, float>(), double, opmath_type<T>>>;
template <class T> using numeric_limits = std::numeric_limits<T>;
template <class T> constexpr T ceil_div(T a, T b) { return (a + b - 1) / b; }
template <class T> constexpr T round_up(T a, T b) { return ceil_div(a, b) * b; }

template <class T> struct DefaultPtrTraits { typedef T* PtrType; };
template <class T> struct RestrictPtrTraits { typedef T* PtrType; };

#define __GPU_ACCESSOR_HEAD template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = std::int64_t>
#define __GPU_ACCESSOR                                                                              \
    __GPU_INLINE Index size(Index axis) const { return sizes_[axis]; }                              \
    __GPU_INLINE Index stride(Index axis) const { return strides_[axis]; }                          \
    __GPU_INLINE T* data() const { return data_; }                                                  \
    __GPU_INLINE decltype(auto) operator[](Index at) const {                                        \
        if constexpr (N == 1) return data_[strides_[0] * at];                                       \
        else return TensorAccessor<T, N - 1, Traits, Index>{data_ + strides_[0] * at, sizes_ + 1, strides_ + 1}; \
    }
__GPU_ACCESSOR_HEAD struct TensorAccessor {
    T* data_;
    const Index *sizes_, *strides_;
    __GPU_ACCESSOR
};
__GPU_ACCESSOR_HEAD struct GenericPackedTensorAccessor {
    T* data_;
    Index sizes_[N], strides_[N];
    __GPU_ACCESSOR
};
__GPU_ACCESSOR_HEAD using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, std::int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, std::int64_t>;

// In a graph, the seed and the offset are read from memory.
struct PhiloxCudaState {
    union Payload { std::uint64_t val; std::int64_t* ptr; } seed_, offset_;
    std::uint32_t offset_intragraph_;
    bool captured_;
};

namespace cuda {
template <class T> constexpr T ATenCeilDiv(T a, T b) { return ceil_div(a, b); }
namespace philox {
__GPU_FN std::tuple<std::uint64_t, std::uint64_t> unpack(PhiloxCudaState state) {
    if (!state.captured_) return {state.seed_.val, state.offset_.val};
    return {*state.seed_.ptr, *state.offset_.ptr + state.offset_intragraph_};
}
}
}

}

namespace torch { using namespace at; }

// PyTorch's atomics take every element type.
template <class T> __GPU_INLINE T gpuAtomicAdd(T* address, std::type_identity_t<T> value) {
    if constexpr (sizeof(T) == 8 && __gpu::integral<T>()) {
        return T(atomicAdd((unsigned long long*)address, (unsigned long long)value));
    } else if constexpr (sizeof(T) >= 4) {
        return atomicAdd(address, value);
    } else {
        typedef std::conditional_t<sizeof(T) == 1, unsigned char, unsigned short> Raw;
        unsigned* word = (unsigned*)((size_t)address & ~size_t(3));
        unsigned shift = (size_t)address % 4 * 8, seen = *word;
        for (;;) {
            T old = __gpu::bits<T>(Raw(seen >> shift));
            unsigned change = Raw(__gpu::bits<Raw>(T(old + value)) ^ seen >> shift), expected = seen;
            if ((seen = atomicCAS(word, expected, expected ^ change << shift)) == expected) return old;
        }
    }
}
template <class T> __GPU_INLINE void gpuAtomicAddNoReturn(T* address, std::type_identity_t<T> value) { gpuAtomicAdd(address, value); }
template <class T> __GPU_INLINE T gpuAtomicMax(T* address, std::type_identity_t<T> value) { return atomicMax(address, value); }
template <class T> __GPU_INLINE T gpuAtomicMin(T* address, std::type_identity_t<T> value) { return atomicMin(address, value); }

#endif
