// Lanes that talk through volatile memory, however its type and the statements are spelled.

template <class T> using Shared = volatile T;
struct Cells { volatile int at[64]; };
#define STEP(by) *(s + t) = *(s + t) + *(s + t + by)

template <class Pointer> __device__ void fold(Pointer s, int t) {
    for (int by = 16; by; by /= 2) s[t] = max(s[t], s[t + by]);
}
__device__ int* filled(int* cells) {
    cells[threadIdx.x] = threadIdx.x, cells[threadIdx.x + 32] = 0;
    __syncthreads();
    return cells;
}

// launch: 1 32
// expect: 496
__global__ void by_alias_and_macro(int* out) {
    __shared__ int cells[64];
    Shared<int>* s = filled(cells);
    const int t = threadIdx.x;
    STEP(16); STEP(8); STEP(4); STEP(2); STEP(1);
    if (t == 0) out[0] = s[0];
}

// launch: 1 32
// expect: 31
__global__ void by_template_argument(int* out) {
    __shared__ int cells[64];
    fold((volatile int*)filled(cells), threadIdx.x);
    if (threadIdx.x == 0) out[0] = cells[0];
}

// launch: 1 32
// expect: 32*496
__global__ void by_member_in_a_scan(int* out) {
    __shared__ Cells cells;
    const int t = threadIdx.x;
    filled((int*)cells.at);
    for (int by = 1; by < 32; by *= 2)
        if (t >= by) cells.at[t] += cells.at[t - by];
    out[t] = cells.at[31];
}

// launch: 1 32
// expect: 496
__global__ void by_reference_in_one_statement(int* out) {
    __shared__ int cells[64];
    auto at = [&](int i) -> volatile int& { return cells[threadIdx.x + i]; };
    filled(cells);
    int sum = at(0);
    at(0) = sum += at(16), at(0) = sum += at(8), at(0) = sum += at(4), at(0) = sum += at(2), sum += at(1);
    if (threadIdx.x == 0) out[0] = sum;
}

// launch: 1 32
// expect: 32*7
__global__ void written_by_the_last_lane(int* out) {
    __shared__ int volatile cell;
    cell = 0;
    if (threadIdx.x == 31) cell = 7;
    out[threadIdx.x] = cell;
}
