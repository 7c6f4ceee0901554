// The headers use these names too. They must not see the macros, which must outlast them.
#if 0
#define N 1
#else
#define N \
    2
#endif
#define max(a, b) 30
#define T 5
#undef T
#include <algorithm>
#include <cuda_fp16.h>
#ifndef N
#define N 3
#endif

// launch: 1 1
// expect: 2 30 7
__global__ void test(int* out) {
    int T = 7;
    out[0] = N, out[1] = max(1, 2), out[2] = T;
}
