// <mma.h>. NVIDIA's compilers have the instructions built in, and elsewhere `mma.sync` is imitated.
#ifndef __GPU_TENSOR_CORES_H
#define __GPU_TENSOR_CORES_H
#include <gpu/bf16.h>
#ifndef __GPU_NVIDIA
#include <gpu/ptx/matrices.h>
#endif

namespace nvcuda::wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision { struct tf32; }
enum layout_t { mem_row_major, mem_col_major };
}

namespace __gpu::tiles {
using namespace nvcuda::wmma;

template <class T> struct stored { typedef T type; };
template <> struct stored<precision::tf32> { typedef float type; };

template <class Use, int M, int N, int K, class T> constexpr bool exists() {
    constexpr bool is_sum = same<Use, accumulator>();
    if (M == 8 && N == 8 && K == 4) return same<T, double>();
    if (M == 16 && N == 16 && K == 8) return is_sum ? same<T, float>() : same<T, precision::tf32>();
    return K == 16 && M * N == 256 && M >= 8 && N >= 8
        && (is_sum ? one_of<T, __half, float, int>() : one_of<T, __half, __nv_bfloat16, signed char, unsigned char>());
}
// The different elements that a lane holds.
template <class Use, int M, int N, int K> constexpr int share() {
    return (same<Use, matrix_a>() ? M * K : same<Use, matrix_b>() ? K * N : M * N) / 32;
}
}

namespace nvcuda::wmma {
template <class Use, int M, int N, int K, class T, class Layout = void> class alignas(8) fragment {
    static_assert(__gpu::tiles::exists<Use, M, N, K, T>(), "wmma has no fragment of this shape and type");
    static_assert(__gpu::same<Use, accumulator>() == __gpu::same<Layout, void>(), "A and B have a layout, and an accumulator has none");

public:
    typedef T element_type;
    typedef typename __gpu::tiles::stored<T>::type storage_element_type;
    // As Volta needs, halves of A and B repeat until there are 16.
    enum { num_elements = __gpu::same<T, __half>() && !__gpu::same<Use, accumulator>() ? 16 : __gpu::tiles::share<Use, M, N, K>() };
    enum { num_storage_elements = num_elements };
    storage_element_type x[num_elements];
};
}

namespace __gpu::tiles {
#ifdef __GPU_NVIDIA

#define __GPU_SHAPED(before, after, ...)                                    \
    if constexpr (M == 16) before##_m16n16k16_##after(__VA_ARGS__);         \
    else if constexpr (M == 32) before##_m32n8k16_##after(__VA_ARGS__);     \
    else before##_m8n32k16_##after(__VA_ARGS__);
#define __GPU_LOAD_FACTOR(which)                                                                                     \
    if constexpr (same<T, __half>()) { __GPU_SHAPED(__hmma, ld_##which, to, from, stride, Columns) }                 \
    else if constexpr (same<T, __nv_bfloat16>()) { __GPU_SHAPED(__mma_bf16, ld_##which, to, from, stride, Columns) } \
    else if constexpr (same<T, signed char>()) { __GPU_SHAPED(__imma, ld_##which##_s8, to, from, stride, Columns) }  \
    else if constexpr (same<T, unsigned char>()) { __GPU_SHAPED(__imma, ld_##which##_u8, to, from, stride, Columns) } \
    else if constexpr (K == 8) __mma_tf32_m16n16k8_ld_##which(to, from, stride, Columns);                            \
    else __dmma_m8n8k4_ld_##which(x, memory, stride, Columns);

// What the built-in functions take elements as. It depends on T, so that a GPU need only have those that are used.
template <class T> struct words { typedef int type; };
template <> struct words<float> { typedef float type; };
template <> struct words<double> { typedef double type; };

template <class Use, int M, int N, int K, class T, int Columns, class E> __GPU_INLINE void load(E* x, const E* memory, unsigned stride) {
    const auto to = (typename words<T>::type*)x;
    const auto from = (const typename words<T>::type*)memory;
    if constexpr (same<Use, matrix_a>()) { __GPU_LOAD_FACTOR(a) }
    else if constexpr (same<Use, matrix_b>()) { __GPU_LOAD_FACTOR(b) }
    else if constexpr (K == 4) __dmma_m8n8k4_ld_c(to, from, stride, Columns);
    else if constexpr (K == 8) __mma_tf32_m16n16k8_ld_c(to, from, stride, Columns);
    else if constexpr (same<T, float>()) { __GPU_SHAPED(__hmma, ld_c_f32, to, from, stride, Columns) }
    else if constexpr (same<T, int>()) { __GPU_SHAPED(__imma, ld_c, to, from, stride, Columns) }
    else { __GPU_SHAPED(__hmma, ld_c_f16, to, from, stride, Columns) }
}
template <int M, int N, int K, int Columns, class T> __GPU_INLINE void store(T* memory, const T* x, unsigned stride) {
    const auto to = (typename words<T>::type*)memory, from = (typename words<T>::type*)x;
    if constexpr (K == 4) __dmma_m8n8k4_st_c_f64(to, from, stride, Columns);
    else if constexpr (K == 8) __mma_m16n16k8_st_c_f32(to, from, stride, Columns);
    else if constexpr (same<T, float>()) { __GPU_SHAPED(__hmma, st_c_f32, to, from, stride, Columns) }
    else if constexpr (same<T, int>()) { __GPU_SHAPED(__imma, st_c_i32, to, from, stride, Columns) }
    else { __GPU_SHAPED(__hmma, st_c_f16, to, from, stride, Columns) }
}
template <int M, int N, int K, class T, int Layouts, bool Saturates, class D, class E, class C>
__GPU_INLINE void multiply(D* result, const E* left, const E* right, const C* addend) {
    const auto d = (typename words<D>::type*)result;
    const auto a = (const typename words<T>::type*)left, b = (const typename words<T>::type*)right;
    const auto c = (const typename words<C>::type*)addend;
    if constexpr (K == 4) __dmma_m8n8k4_mma_f64(d, a, b, c, Layouts, 0);
    else if constexpr (K == 8) __mma_tf32_m16n16k8_mma_f32(d, a, b, c, Layouts, 0);
    else if constexpr (same<T, __nv_bfloat16>()) { __GPU_SHAPED(__mma_bf16, mma_f32, d, a, b, c, Layouts, 0) }
    else if constexpr (same<T, signed char>()) { __GPU_SHAPED(__imma, mma_s8, d, a, b, c, Layouts, Saturates) }
    else if constexpr (same<T, unsigned char>()) { __GPU_SHAPED(__imma, mma_u8, d, a, b, c, Layouts, Saturates) }
    else if constexpr (same<D, float>() && same<C, float>()) { __GPU_SHAPED(__hmma, mma_f32f32, d, a, b, c, Layouts, 0) }
    else if constexpr (same<D, float>()) { __GPU_SHAPED(__hmma, mma_f32f16, d, a, b, c, Layouts, 0) }
    else if constexpr (same<C, float>()) { __GPU_SHAPED(__hmma, mma_f16f32, d, a, b, c, Layouts, 0) }
    else { __GPU_SHAPED(__hmma, mma_f16f16, d, a, b, c, Layouts, 0) }
}

#else

// Programs rely on where each element is, though CUDA does not say, so it is where Ampere and Hopper
// have it: in the operands of one or two `mma.sync`. An 8 x 32 result is made as its transpose.
template <class Use, int M, int N, int K, class E, int Columns> __GPU_INLINE size_t offset(int index, unsigned stride) {
    constexpr bool is_turned = M < N;
    constexpr int per_word = sizeof(E) < 4 ? 4 / sizeof(E) : 1, steps = K / 4 / per_word;
    const int group = __gpu_lane() / 4, member = __gpu_lane() % 4;
    index %= share<Use, M, N, K>();
    const int word = index / per_word, depth = member * per_word + index % per_word;
    int row, column;
    if constexpr (same<Use, accumulator>()) {
        row = group + index / 2 % 2 * 8 + (M == N ? 0 : index / 4 * 16);
        column = 2 * member + index % 2 + (M == N ? index / 4 * 8 : 0);
    } else if constexpr (same<Use, matrix_a>() != is_turned) {
        row = group + word % 2 * 8 + word / 2 / steps * 16, column = depth + word / 2 % steps * 4 * per_word;
    } else {
        row = depth + word % steps * 4 * per_word, column = group + word / steps * 8;
    }
    return bool(Columns) != is_turned ? row + size_t(column) * stride : size_t(row) * stride + column;
}

template <class Use, int M, int N, int K, class T, int Columns, class E> __GPU_INLINE void load(E* x, const E* memory, unsigned stride) {
    constexpr int count = same<T, __half>() && !same<Use, accumulator>() ? 16 : share<Use, M, N, K>();
    __syncwarp();
    for (int at = 0; at < count; ++at) x[at] = memory[offset<Use, M, N, K, E, Columns>(at, stride)];
    __syncwarp();
}
template <int M, int N, int K, int Columns, class T> __GPU_INLINE void store(T* memory, const T* x, unsigned stride) {
    __syncwarp();
    for (int at = 0; at < M * N / 32; ++at) memory[offset<accumulator, M, N, K, T, Columns>(at, stride)] = x[at];
    __syncwarp();
}

template <class T> constexpr ptx::type type_of = same<T, __half>() ? ptx::f16 : same<T, __nv_bfloat16>() ? ptx::bf16
    : same<T, float>() ? ptx::f32 : same<T, double>() ? ptx::f64 : same<T, int>() ? ptx::s32
    : same<T, signed char>() ? ptx::s8 : same<T, unsigned char>() ? ptx::u8 : ptx::tf32;
template <class E> constexpr int register_bytes = sizeof(E) == 8 ? 8 : 4;

template <int Count, class E> __GPU_INLINE auto registers(const E* x) {
    ptx::words<Count * sizeof(E) / register_bytes<E>> all = {};
    for (ptx::word& one : all.at) __builtin_memcpy(&one, x, register_bytes<E>), x += register_bytes<E> / sizeof(E);
    return all;
}
template <int M, int N, int K, class T, int Layouts, bool Saturates, class D, class E, class C>
__GPU_INLINE void multiply(D* d, const E* a, const E* b, const C* c) {
    constexpr int rows = K == 4 ? 8 : 16, in_a = rows * K / 32, in_b = 8 * K / 32, in_c = rows * 8 / 32;
    typedef ptx::with<Saturates ? ptx::dot_satfinite : ptx::dot_sync> modifiers;
    const E *left = M < N ? b : a, *right = M < N ? a : b;
    for (int tile = 0; tile < M * N / 32 / in_c; ++tile) {
        const auto sums = ptx::op_mma<type_of<D>, type_of<T>, type_of<T>, type_of<C>, modifiers, in_c * sizeof(D) / register_bytes<D>>(
            registers<in_a>(left + (M == N ? 0 : tile * in_a)), registers<in_b>(right + (M == N ? tile * in_b : 0)),
            registers<in_c>(c + tile * in_c));
        for (const ptx::word& one : sums.at) __builtin_memcpy((void*)d, &one, register_bytes<D>), d += register_bytes<D> / sizeof(D);
    }
}

#endif
}

namespace nvcuda::wmma {

template <class Use, int M, int N, int K, class T, class Layout>
__GPU_INLINE void fill_fragment(fragment<Use, M, N, K, T, Layout>& tile, const typename __gpu::tiles::stored<T>::type& value) {
    const auto copy = value;
    for (auto& element : tile.x) element = copy;
}

template <class Use, int M, int N, int K, class T, class Layout, __gpu::when<!__gpu::same<Use, accumulator>()> = 0>
__GPU_INLINE void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& tile, const typename __gpu::tiles::stored<T>::type* memory, unsigned stride) {
    __gpu::tiles::load<Use, M, N, K, T, __gpu::same<Layout, col_major>()>(tile.x, memory, stride);
}
template <int M, int N, int K, class T>
__GPU_INLINE void load_matrix_sync(fragment<accumulator, M, N, K, T>& tile, const typename __gpu::tiles::stored<T>::type* memory, unsigned stride, layout_t layout) {
    if (layout == mem_row_major) __gpu::tiles::load<accumulator, M, N, K, T, 0>(tile.x, memory, stride);
    else __gpu::tiles::load<accumulator, M, N, K, T, 1>(tile.x, memory, stride);
}
template <int M, int N, int K, class T>
__GPU_INLINE void store_matrix_sync(typename __gpu::tiles::stored<T>::type* memory, const fragment<accumulator, M, N, K, T>& tile, unsigned stride, layout_t layout) {
    if (layout == mem_row_major) __gpu::tiles::store<M, N, K, 0>(memory, tile.x, stride);
    else __gpu::tiles::store<M, N, K, 1>(memory, tile.x, stride);
}

// Only sums of integers can saturate.
template <int M, int N, int K, class D, class T, class LayoutA, class LayoutB, class C>
__GPU_INLINE void mma_sync(fragment<accumulator, M, N, K, D>& d, const fragment<matrix_a, M, N, K, T, LayoutA>& a,
                           const fragment<matrix_b, M, N, K, T, LayoutB>& b, const fragment<accumulator, M, N, K, C>& c, bool saturate = false) {
    using __gpu::same;
    constexpr bool is_whole = __gpu::integral<T>();
    static_assert(is_whole == same<D, int>() && is_whole == same<C, int>() && (same<T, __half>() || (same<D, C>() && !same<D, __half>())),
                  "wmma cannot sum these fragments into that accumulator");
    constexpr int layouts = 2 * same<LayoutA, col_major>() + same<LayoutB, col_major>();
    if (is_whole && saturate) __gpu::tiles::multiply<M, N, K, T, layouts, is_whole>(d.x, a.x, b.x, c.x);
    else __gpu::tiles::multiply<M, N, K, T, layouts, false>(d.x, a.x, b.x, c.x);
}

__GPU_FN float __float_to_tf32(float x) {
#if defined(__GPU_NVIDIA)
    unsigned word;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(x));
    return __uint_as_float(word);
#else
    return __uint_as_float(__gpu::ptx::to_tf32(__float_as_uint(x)));
#endif
}

}

#endif
