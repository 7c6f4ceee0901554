extern "C" __global__ void architecture(int* out) { *out = __CUDA_ARCH__; }

#if __CUDA_ARCH__ >= 890
extern "C" __global__ void newer() {}
#endif
