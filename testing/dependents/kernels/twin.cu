// launchers.cu has another kernel of this name.
static __global__ void mark(int* out) { *out = 2; }

extern "C" void mark_two(int* out, cudaStream_t stream) { mark<<<1, 1, 0, stream>>>(out); }
