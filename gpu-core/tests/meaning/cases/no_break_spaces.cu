// As copied from a web page.
#define SEVEN 7
// launch: 1 1
// expect: 7 2
__global__ void test(int* out) {
  out[0] = SEVEN;
  out[1] = sizeof(" ") - 1;
}
