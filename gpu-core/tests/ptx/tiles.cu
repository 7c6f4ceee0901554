// One wmma product for each shape and type. `tiles.rs` appends the kernels.
#include <cuda_bf16.h>
#include <mma.h>
using namespace nvcuda;

template <class Use, int M, int N, int K, class T, class Layout> struct Factor {
    typedef wmma::fragment<Use, M, N, K, T, Layout> Fragment;
    typedef typename Fragment::storage_element_type Element;
};

// Each of A, B and C is 32 x 32 numbers. Two warps make the same product, and store it in both orders.
// Then each writes the elements of its fragments.
template <int M, int N, int K, class T, class LayoutA, class LayoutB, class C, class D>
__device__ void product(const float* in, float* out, bool saturate) {
    typedef Factor<wmma::matrix_a, M, N, K, T, LayoutA> A;
    typedef Factor<wmma::matrix_b, M, N, K, T, LayoutB> B;
    __shared__ __align__(32) typename A::Element a[1024], b[1024];
    __shared__ __align__(32) C c[1024];
    __shared__ __align__(32) D d[2][1024];
    for (int i = threadIdx.x; i < 1024; i += 64) a[i] = in[i], b[i] = in[1024 + i], c[i] = in[2048 + i], d[0][i] = d[1][i] = 0.f;
    __syncthreads();

    const int warp = threadIdx.x / 32;
    const wmma::layout_t order = warp ? wmma::mem_col_major : wmma::mem_row_major;
    typename A::Fragment left;
    typename B::Fragment right;
    wmma::fragment<wmma::accumulator, M, N, K, C> addend;
    wmma::fragment<wmma::accumulator, M, N, K, D> sum;
    wmma::load_matrix_sync(left, a, 32);
    wmma::load_matrix_sync(right, b, 32);
    wmma::load_matrix_sync(addend, c, 32, order);
    float* own = out + 2048 + 40 * threadIdx.x;
    for (int i = 0; i < left.num_elements; ++i) own[i] = left.x[i];
    for (int i = 0; i < right.num_elements; ++i) own[16 + i] = right.x[i];
    for (int i = 0; i < addend.num_elements; ++i) own[32 + i] = addend.x[i];
    if constexpr (sizeof(typename A::Element) == 1) {
        if (saturate) wmma::fill_fragment(addend, 0x7fffff80);
        wmma::mma_sync(sum, left, right, addend, saturate);
        for (int& x : sum.x) x -= saturate ? 0x7fffff80 : 0;
    } else {
        wmma::mma_sync(sum, left, right, addend);
    }
    wmma::store_matrix_sync(d[warp], sum, 32, order);
    __syncwarp();
    for (int i = threadIdx.x % 32; i < 1024; i += 32) out[1024 * warp + i] = d[warp][i];
}

extern "C" __global__ void round_to_tf32(float* x) { x[threadIdx.x] = wmma::__float_to_tf32(x[threadIdx.x]); }
