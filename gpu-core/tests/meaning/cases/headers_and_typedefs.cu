#define STANDARD_HEADER(name) <cuda/std/name>
#include STANDARD_HEADER(utility)

// The comma does not end a declaration of `int64_t`.
typedef cuda::std::pair<int64_t, float> Pair;

// launch: 1 1
// expect: 8 2
__global__ void test(int* out) {
    Pair pair{sizeof(int64_t), 2.5f};
    out[0] = pair.first, out[1] = pair.second;
}
