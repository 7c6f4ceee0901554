// A functor with no qualifier, which only a device template calls. (Not for nvcc.)
#include <vector>
struct Twice { int operator()(int x) const { return 2 * x; } };
struct Range { int n[2]; const int* begin() const { return n; } const int* end() const { return n + 2; } };
template <class F> __device__ int applied(F f, int x) { return f(x); }
template <int> __global__ void other(int*) {}
template __global__ void other<1>(int*);

// launch: 1 1
// expect: 14
__global__ void test(int* out) { for (int x : Range{{3, 4}}) out[0] += applied(Twice(), x); }

int main() { std::vector<int> all(1); test<<<1, 1>>>(all.data()); }
