#include <bit>
#include <compare>
#include <concepts>

template <class T> concept Small = std::integral<T> && sizeof(T) < 4;
__device__ int width(Small auto) { return 1; }
__device__ int width(std::floating_point auto) { return 2; }
struct Point {
    int x, y;
    __device__ auto operator<=>(const Point&) const = default;
};
consteval int square(int x) { return x * x; }

// launch: 1 1
// expect: 1 2 1 0 49 3 64
__global__ void test(int* out) {
    Point a{.x = 1, .y = out[0]}, b{.x = 1, .y = 2};
    auto first = []<class T>(T x) { return x; };
    int all[] = {width(short()), width(1.0), a < b, a == b, first(square(7)), std::popcount(7u + a.y), int(std::bit_ceil(33u + a.y))};
    for (int x : all) *out++ = x;
}
