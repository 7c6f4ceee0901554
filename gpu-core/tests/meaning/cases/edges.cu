// Shifts, divisions and conversions that C++ leaves open, in many spellings.
#include <stdint.h>

__device__ int zero = 0, minus_one = -1, lowest = INT32_MIN, forty = 40;
__device__ float huge = 3e10f, three_hundred = 300.f, nought = 0.f;
__device__ double vast = 1e30;

#define SHIFTED(x, by) ((x) << (by))
template <class T> __device__ T halved(T x, int times) { return x >> times; }
struct Bits { unsigned low : 20; };
enum Count { MANY = 33 };
__device__ Count many = MANY;

// launch: 1 1
// expect: 0 0 -1 0 0 0 0 -1 256 0
__global__ void shifts(int* out) {
    unsigned x = 7;
    x <<= forty;
    out[0] = x;
    out[1] = SHIFTED(5u, forty);
    out[2] = halved(-9, forty);
    out[3] = halved(9u, forty);
    out[4] = int(1ull << (forty + 24));
    out[5] = 1 << many;
    Bits bits{9};
    out[6] = bits.low >> forty;
    int64_t wide = -3;
    wide >>= 2 * forty;
    out[7] = int(wide);
    out[8] = int(1ull << forty >> 32);
    out[9] = 1u << minus_one;
}

template <class T> __device__ T ratio(T a, T b) { return a / b; }

// launch: 1 1
// expect: -1 -1 -1 -2147483648 0 -1 -2147483648 3
__global__ void divisions(int* out) {
    out[0] = 12 / zero;
    out[1] = 13u % unsigned(zero);
    out[2] = ratio(forty, zero);
    out[3] = minus_one ? lowest / minus_one : 0;
    out[4] = (lowest + zero) % (minus_one + zero);
    int x = 5;
    x /= zero;
    out[5] = x;
    out[6] = int(ratio(int64_t(lowest) << 32, int64_t(minus_one)) >> 32);
    out[7] = int(ratio(7.f, 2.f));
}

__device__ int taken(int x) { return x; }
__device__ int returned(float x) { return x; }
template <class To, class From> __device__ To cast(From x) { return (To)x; }

// launch: 1 1
// expect: 9*2147483647 -2147483648 44 -1 0 255 0 -2147483648 -2147483648 2147483647 -1 7
__global__ void conversions(int* out) {
    out[0] = huge;
    out[1] = static_cast<int>(huge + 1);
    out[2] = int(vast);
    int initialised = huge * 2;
    out[3] = initialised;
    out[4] = taken(huge);
    out[5] = returned(huge);
    out[6] += huge;
    out[7] = cast<int>(huge);
    out[8] = (int)floorf(huge) + zero;
    out[9] = forty ? -huge : 1;
    out[10] = (signed char)three_hundred;
    out[11] = (short)huge;
    out[12] = (unsigned char)-three_hundred;
    out[13] = cast<uint8_t>(huge);
    const float nan = nought / nought;
    out[14] = (unsigned)nan;
    out[15] = (int)double(nan);
    out[16] = int((long long)nan >> 32);
    out[17] = int((long long)vast >> 32);
    out[18] = int((unsigned long long)vast >> 32);
    out[19] = cast<int>(short(7));
}

// launch: 1 1
// expect: 4*-2147483648 4*0
__global__ void signs_of_zero(int* out) {
    const float plus = nought, minus = -nought;
    out[0] = __float_as_int(fminf(plus, minus)), out[1] = __float_as_int(fminf(minus, plus));
    out[2] = __float_as_int(min(plus, minus)), out[3] = __double2hiint(fmin(double(minus), double(plus)));
    out[4] = __float_as_int(fmaxf(plus, minus)), out[5] = __float_as_int(fmaxf(minus, plus));
    out[6] = __float_as_int(max(minus, plus)), out[7] = __double2hiint(fmax(double(plus), double(minus)));
}

struct Counter {
    int* at;
    __device__ Counter& bump() { ++*at; }
};
__device__ __noinline__ bool mark(int* at, int value) { if (value < 0) return false; *at = value; }

// launch: 1 1
// expect: 1 40 5
__global__ void missing_returns(int* out) {
    Counter{out}.bump();
    mark(out + 1, forty);
    out[2] = 5;
}

__device__ int bytes[2] = {0x7f7f7f7f, 0x7f7f7f7f};

// launch: 1 1
// expect: 64516 1 64517 -507 129541
__global__ void sums_of_bytes_products(int* out) {
    long long wide = (long long)(zero + 1) << 32;
    for (int at = 0; at < 32; at += 8) wide += (long long)(signed char)(bytes[0] >> at) * (signed char)(bytes[1] >> at);
    out[0] = wide, out[1] = wide >> 32;
    out[2] = __dp4a(bytes[0], bytes[1], 1), out[3] = __dp4a(bytes[0], minus_one, 1);
    out[4] = __dp4a(unsigned(bytes[0]), unsigned(minus_one), 1u);
}
