// Hopper's products, which four warps start together, on operands in shared memory.
#pragma once

#include "tensor.cuh"

// Describes 16 depths of a panel of `tensor_tiles.cu`: blocks of 64 rows, in swizzled groups of 8.
__device__ __forceinline__ u64 describe(const void* start) {
    const u64 next_block = 64 * 128, next_group = 8 * 128, swizzle_128_bytes = 1;
    return (shared_address(start) >> 4 & 0x3fff) | next_block >> 4 << 16 | next_group >> 4 << 32 |
           swizzle_128_bytes << 62;
}

// Lets the tensor cores see what this thread has put in shared memory.
__device__ __forceinline__ void publish_shared() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Waits for all but the last PENDING calls of `start_products`.
template <int PENDING>
__device__ __forceinline__ void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from reading sums before a wait that precedes this.
template <class Vector>
__device__ __forceinline__ void settle(Vector& sums) {
#pragma unroll
    for (int i = 0; i < sizeof(sums) / 4; ++i) asm volatile("" : "+f"(sums[i]));
}

// The sums are operands 0 onward, so their numbers are spelled out ten at a time.
#define TEN(tens)                                                                                \
    "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens      \
    "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define THIRTY TEN() TEN(1) TEN(2)
#define SIXTY THIRTY TEN(3) TEN(4) TEN(5)
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define PRODUCT(width, sums, a, b, flags)                                                        \
    "wgmma.mma_async.sync.aligned.m64n" #width "k16" PTX_TYPES " {" sums "}, %" #a ", %" #b     \
    ", 1, 1, 1, " flags ";\n"
#define PRODUCTS(width, sums, a0, b0, a1, b1, a2, b2, a3, b3, flags, ...)                        \
    asm volatile(PRODUCT(width, sums, a0, b0, flags) PRODUCT(width, sums, a1, b1, flags)         \
                 PRODUCT(width, sums, a2, b2, flags) PRODUCT(width, sums, a3, b3, flags)         \
                 : __VA_ARGS__                                                                   \
                 : "l"(a), "l"(b), "l"(a + A), "l"(b + B), "l"(a + 2 * A), "l"(b + 2 * B),       \
                   "l"(a + 3 * A), "l"(b + 3 * B), "n"((int)!A_INNER), "n"((int)!B_INNER))

// Starts to add 64 rows by 64 depths, times 64 depths by two columns for each of `sums`, to those.
template <bool A_INNER, bool B_INNER, class Vector>
__device__ __forceinline__ void start_products(Vector& sums, u64 a, u64 b) {
    constexpr int COUNT = sizeof(sums) / 4;
    // From one 16 depths to the next, in packs.
    constexpr u64 A = A_INNER ? 2 : 128, B = B_INNER ? 2 : 128;
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    if constexpr (COUNT == 32) {
        PRODUCTS(64, THIRTY "%30, %31", 32, 33, 34, 35, 36, 37, 38, 39, "%40, %41", SUMS_32(0));
    } else if constexpr (COUNT == 64) {
        PRODUCTS(128, SIXTY "%60, %61, %62, %63", 64, 65, 66, 67, 68, 69, 70, 71, "%72, %73",
                 SUMS_32(0), SUMS_32(32));
    } else {
        PRODUCTS(256,
                 SIXTY TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)
                 "%120, %121, %122, %123, %124, %125, %126, %127",
                 128, 129, 130, 131, 132, 133, 134, 135, "%136, %137",
                 SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96));
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
