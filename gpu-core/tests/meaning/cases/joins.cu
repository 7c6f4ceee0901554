// Values that meet after branches, where making one costs the GPU no instruction.

// launch: 1 8
// expect: -1 2 3 -4 5 -6 7 8 7
__global__ void negated_in_two_cases_of_a_switch(int* out) {
    const unsigned t = threadIdx.x;
    float f = t + 1;
    switch (t % 5) {
    case 0: case 3: f = -f; break;
    case 1: atomicAdd(out + 8, 1);
    default: atomicAdd(out + 8, 1);
    }
    out[t] = __float_as_int(f) < 0 ? -int(t + 1) : int(t + 1);
}
