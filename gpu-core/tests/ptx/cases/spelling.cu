// The ways in which programs put `asm` statements together.

#define STRING(x) #x
#define BINARY(op, type, d, a, b) asm(STRING(op) "." #type " %0, %1, %2;" : "=r"(d) : "r"(a), "r"(b))
#define TWICE 2
#define SHIFT "3"

template <int Table> __device__ unsigned lookup(unsigned a, unsigned b, unsigned c) {
    asm volatile("lop3.b32 %0, %0, %1, %2, %3;" : "+r"(a) : "r"(b), "r"(c), "n"(Table));
    return a;
}

// launch: 1 1
// expect: 12 -3 40 60 240 7 1069547520 -1090519040 21 9
__global__ void from_macros_and_templates(int* out) {
    BINARY(add, s32, out[0], 5, 7);
    if (out[0] == 12) BINARY(min, s32, out[1], -3, 4); else out[1] = 99;
    asm("shl.b32 %0, "
#if TWICE == 2
        "5, "
#else
        "wgmma, "
#endif
        SHIFT ";" : "=r"(out[2]));
    out[3] = lookup<(0xf0 & 0xcc) | 0xaa>(0xf0, 0x3f, 0x0c);
    asm(R"(
        // A comment; with a semicolon.
        lop3.b32 %0, 0xff, 0xf0, 0, (0xf0 & 0xcc) | 0xaa;
    )" : "=r"(out[4]));
    asm("add.s32 %0, %1, %2;" : "=r"(out[5]) : "r"(3), "n"(TWICE * 2));
    asm("add.f32 %0, 1., 0f3F000000;" : "=f"(*(float*)(out + 6)));
    asm("mov.f32 %0, -5e-1;" : "=f"(*(float*)(out + 7)));
#pragma unroll TWICE
    for (int i = 0; i < 7; ++i) asm("add.s32 %0, %0, %1;" : "+r"(out[8]) : "r"(i));
    float kept = 9;
    int* last = out + 9;
    asm volatile("" : "+f"(kept), "+l"(last) : "r"(threadIdx.x), "d"(1.0) : "memory");
    *last = kept;
#if 0
    asm("no.such.thing %0 (" : "=z"(
#endif
}

// launch: 1 2
// expect: 0 0 5 1 1 6
__global__ void percent_signs_and_commas(int* out) {
    int* own = out + 3 * threadIdx.x;
    asm("mov.u32 %0, %laneid; mov.u32 %1, %%tid.x;" : "=r"(own[0]) "=r"(own[1]));
#ifdef __CUDACC_RTC__  // It has neither named nor matching operands.
    own[2] = 5 + threadIdx.x;
#else
    asm("add.u32 %[sum], %[x], %0;" : [sum] "=r"(own[2]) : [x] "r"(threadIdx.x), "0"(5));
#endif
}

__device__ __forceinline__ int triangle(int n) {
    int sum;
    asm("{\n .reg .pred more;\n .reg .s32 r<2>;\n mov.s32 r0, 0; mov.s32 r1, %1;\n"
        "again:\n setp.gt.s32 more, r1, 0;\n @!more bra done;\n"
        " { .reg .s32 r0; mov.s32 r0, 100; }\n"
        " add.s32 r0, r0, r1; sub.s32 r1, r1, 1; bra again;\n"
        "done: mov.s32 %0, r0;\n}"
        : "=r"(sum) : "r"(n));
    return sum;
}

// launch: 1 4
// expect: 1 4 9 16
__global__ void labels_and_local_registers(int* out) { out[threadIdx.x] = triangle(threadIdx.x) + triangle(threadIdx.x + 1); }

// launch: 1 1
// expect: 4660 22136 1450709556 -2 -1
__global__ void packing(int* out) {
    unsigned short low, high;
    long long wide;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(0x12345678 + out[0]));
    out[0] = high, out[1] = low;
    asm("mov.b32 %0, {%1, %2};" : "=r"(out[2]) : "h"(high), "h"(low));
    asm("cvt.s64.s32 %0, %1;" : "=l"(wide) : "r"(-2));
    asm("mov.b64 {%0, _}, %2; mov.b64 {_, %1}, %2;" : "=r"(out[3]), "=r"(out[4]) : "l"(wide));
}

__device__ inline void only_on_hopper() { asm volatile("wgmma.fence.sync.aligned;"); }

// launch: 1 1
// expect: 1
__global__ void what_is_not_reached_need_not_be_translated(int* out) {
    if (sizeof(int) == 3) only_on_hopper();
    *out = 1;
}

#define asm __asm__ __volatile__

__device__ __forceinline__ void add_words(unsigned* a, const unsigned* b, int count) {
    asm("add.cc.u32 %0, %0, %1;" : "+r"(a[0]) : "r"(b[0]));
    for (int i = 1; i < count; ++i) asm("addc.cc.u32 %0, %0, %1;" : "+r"(a[i]) : "r"(b[i]));
}

// launch: 1 4
// expect: 0 0 1 1
__global__ void the_carry_outlasts_calls_and_shuffles(int* out) {
    unsigned a[3] = {~0u - 1, ~0u, ~0u}, b[3] = {threadIdx.x};
    add_words(a, b, 3);
    const unsigned zero = __shfl_sync(15, a[0], 2);
    asm("addc.u32 %0, %1, 0;" : "=r"(out[threadIdx.x]) : "r"(zero));
}

struct Number {
    unsigned words[2];
    __device__ __forceinline__ void clear_if(unsigned flag) {
        asm("{ .reg.pred %flag; setp.ne.u32 %flag, %0, 0;" ::"r"(flag));
        for (unsigned& word : words) asm("@%flag mov.b32 %0, 0;" : "+r"(word));
        asm("}");
    }
};

// launch: 1 2
// expect: 7 2 0 9
__global__ void registers_outlast_statements(int* out) {
    Number n = {{1, 2}};
    do { asm("{"); asm(".reg.pred %flag;"); } while (0);
    asm("setp.eq.u32 %flag, %0, 0;" ::"r"(threadIdx.x));
    n.clear_if(threadIdx.x);
    asm("@%flag mov.b32 %0, 7; @!%flag mov.b32 %1, 9;" : "+r"(n.words[0]), "+r"(n.words[1]));
    asm("}");
    out[2 * threadIdx.x] = n.words[0], out[2 * threadIdx.x + 1] = n.words[1];
}
