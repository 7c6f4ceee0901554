// The math functions' overloads for integers are there, though their names stand nowhere.
#define JOIN(a, b) a##b

// launch: 1 1
// expect: 4097 8
__global__ void pasted(int* out) {
    out[0] = JOIN(sq, rt)(4097 * 4097 + out[0]);
    out[1] = sizeof(JOIN(po, w)(2, 3));
}
