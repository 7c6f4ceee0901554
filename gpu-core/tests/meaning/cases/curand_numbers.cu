// The values are those of cuRAND's own header.
#include <curand_kernel.h>

// launch: 1 1
// expect: 846674261 448278 -1819473334
__global__ void first(int* out) {
    curandStatePhilox4_32_10_t philox;
    curand_init(1234, 5, 6, &philox);
    out[0] = curand(&philox);
    out[1] = (int)(curand_uniform(&philox) * 1e6f);
    curandState xorwow;
    curand_init(42, 3, 0, &xorwow);
    out[2] = curand(&xorwow);
}

template <class State> __device__ void draw(int* out, State& s) {
    unsigned long long big = 0xfedcba9876543211;
    curand_init(big, big / 3, big, &s);
    *out++ = sizeof s;
    *out++ = curand(&s);
    skipahead(big / 7, &s), skipahead_sequence(big, &s);
    *out++ = curand(&s);
    *out++ = int(curand_uniform(&s) * 0x1p24f);
    *out++ = int(curand_uniform_double(&s) * 2e9);
    for (int i = 0; i < 3; i++) *out++ = int(curand_normal(&s) * 100);
    for (int i = 0; i < 3; i++) *out++ = int(curand_normal_double(&s) * 1e7);
    for (int i = 0; i < 2; i++) *out++ = int(curand_log_normal(&s, 1, 0.5f) * 100);
    *out++ = int(curand_log_normal_double(&s, 1, 0.5) * 1e7);
    *out++ = int(curand_normal2(&s).y * 100);
    *out++ = int(curand_normal2_double(&s).y * 1e7);
    *out++ = curand(&s);
}

// launch: 1 1
// expect: 48 -512143695 -954862470 7980337 1809299860 -127 203 -119 -15360242 -13878420 3570977 124 318 15823240 -54 5443598 -678716050
__global__ void xorwow(int* out) {
    curandState state;
    draw(out, state);
}

// launch: 1 1
// expect: 64 -2008871337 1890479729 3313542 798143212 -88 -31 86 4876319 -6395213 8656723 530 280 34028125 101 -3425771 -1704389226 2063857807 2023351036 1411584060 -489287908 9831390 112 222356268 198
__global__ void philox(int* out) {
    curandStatePhilox4_32_10_t s;
    draw(out, s);
    out += 17;
    for (int i = 0; i < 4; i++) *out++ = curand4(&s).z, curand(&s);
    *out++ = int(curand_uniform4(&s).w * 0x1p24f);
    *out++ = int(curand_normal4(&s).w * 100);
    *out++ = int(curand_uniform2_double(&s).y * 2e9);
    *out++ = int(curand_log_normal4(&s, 0, 1).z * 100);
}
