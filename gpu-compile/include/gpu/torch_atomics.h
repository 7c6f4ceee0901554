// <ATen/cuda/Atomic.cuh>, which also gives `atomicAdd` the types that it lacks.
#ifndef __GPU_TORCH_ATOMICS_H
#define __GPU_TORCH_ATOMICS_H
#include <gpu/torch.h>

#define __GPU_TORCH_ADD(T) __GPU_FN T atomicAdd(T* address, T value) { return gpuAtomicAdd(address, value); }
__GPU_TORCH_ADD(c10::Half) __GPU_TORCH_ADD(c10::BFloat16) __GPU_TORCH_ADD(unsigned char)
__GPU_TORCH_ADD(signed char) __GPU_TORCH_ADD(short) __GPU_TORCH_ADD(long)

#endif
