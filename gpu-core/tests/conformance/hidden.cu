// Ways to reach memory that a kernel's arguments do not show. Each does out = out * 3 + in + k.

#define MIX(out, in) unsigned i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) (out)[i] = (out)[i] * 3 + (in)[i] + k
#define KERNEL extern "C" __global__ void

KERNEL plain(unsigned* out, const unsigned* in, unsigned k, unsigned n) { MIX(out, in); }
KERNEL restricted(unsigned* __restrict__ out, const unsigned* __restrict__ in, unsigned k, unsigned n) { MIX(out, in); }

// With a call in it, it has no proof and is given no wait.
__device__ __noinline__ void apart(unsigned* out, const unsigned* in, unsigned k, unsigned n) { MIX(out, in); }
KERNEL called(unsigned* out, const unsigned* in, unsigned k, unsigned n) { apart(out, in, k, n); }

// It has a proof, and on NVIDIA an instruction that keeps it from being given a wait.
KERNEL tuned(unsigned* out, const unsigned* in, unsigned k, unsigned n) {
#if defined(__CUDA_ARCH__) && defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;");
#endif
    MIX(out, in);
}

// It gives `k` late, so that a kernel which does not wait shows.
__device__ __forceinline__ unsigned late(unsigned k) {
    unsigned spin = k;
    if (threadIdx.x == 0)
        for (unsigned round = 0; round < 4000; round++) spin = (spin ^ spin >> 9) * 5 | 1;
    __syncthreads();
    return k + (spin == 0 && threadIdx.x == 0);
}

KERNEL slow(unsigned* out, const unsigned* in, unsigned k, unsigned n) {
    k = late(k);
    MIX(out, in);
}

KERNEL either(unsigned* even, unsigned* odd, unsigned k, unsigned n) { MIX(k % 2 ? odd : even, k % 2 ? even : odd); }

struct Pair {
    unsigned* out;
    const unsigned* in;
};

KERNEL in_struct(Pair pair, unsigned k, unsigned n) { MIX(pair.out, pair.in); }

KERNEL note(unsigned** table, unsigned* pointer) { *table = pointer; }
KERNEL to_noted(unsigned* const* table, const unsigned* in, unsigned k, unsigned n) { MIX(*table, in); }
KERNEL from_noted(unsigned* out, unsigned* const* table, unsigned k, unsigned n) { MIX(out, *table); }

__device__ unsigned* remembered;
__device__ unsigned bias;

KERNEL remember(unsigned* pointer) { remembered = pointer; }
KERNEL to_remembered(const unsigned* in, unsigned k, unsigned n) { MIX(remembered, in); }
KERNEL set_bias(unsigned k) { bias = k; }
KERNEL biased(unsigned* out, const unsigned* in, unsigned n) { unsigned k = bias; MIX(out, in); }

__constant__ unsigned constant;

KERNEL slow_set(unsigned* to, unsigned k) { *to = late(k); }
KERNEL with_constant(unsigned* out, const unsigned* in, unsigned n) { unsigned k = constant; MIX(out, in); }
