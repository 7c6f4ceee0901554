#include <algorithm>
#include <cmath>
#include <cufft.h>
#include <functional>
#include <thrust/complex.h>
#include <thrust/tuple.h>
#include <tuple>

#define WRITE(...) for (int value : {__VA_ARGS__}) *out++ = value

// launch: 1 1
// expect: 7 -3 1 0 44
__global__ void functors(int* out) {
    WRITE(std::modulus<int>()(17, 10), std::negate<>()(3), int(std::logical_not<int>()(0)), std::bit_not<int>()(-1),
          int(std::plus<unsigned char>()(200, 100)));
}

// launch: 1 1
// expect: -1 4 1 -4 1 0 1 48
__global__ void mathematics(int* out) {
    int quotient, negative;
    float zero = out[0], rest = std::remquo(11 + zero, 3.f, &quotient);
    double other = remquo(-11.0 + zero, 3.0, &negative);
    WRITE(int(rest), quotient % 8, int(other), negative % 8, int(std::isnormal(1 + zero)), int(std::isnormal(zero)),
          int(std::isunordered(zero / zero, 1)), int(std::scalbln(3 + zero, 4l)));
}

__device__ thrust::tuple<int, float> divide(int a, int b) { return thrust::make_tuple(a / b, float(a % b)); }

// launch: 1 1
// expect: 3 2 3 2 1 1 9 2 1
__global__ void tuples(int* out) {
    int whole, all[] = {5, 9, 1, 3, 7, 2};
    float rest;
    thrust::tie(whole, rest) = divide(17, 5);
    auto [a, b] = divide(17, 5);
    std::sort(all, all + 6);
    WRITE(whole, int(rest), a, int(b), int(divide(17, 5) < divide(18, 5)), all[0], all[5],
          int(std::lower_bound(all, all + 6, 3) - all), thrust::get<0>(divide(5, 4)));
}

// launch: 1 1
// expect: -5 10 5 1 2 8
__global__ void complexes(int* out) {
    thrust::complex<float> a(1 + out[0], 2), b(3, 4), product = a * b, back = product / b;
    cufftComplex z = {a.real(), a.imag()};
    WRITE(int(product.real()), int(product.imag()), int(rintf(thrust::abs(b))), int(rintf(back.real())), int(z.y), int(sizeof z));
}
