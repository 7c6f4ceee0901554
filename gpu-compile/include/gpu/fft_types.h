// The element types of cuFFT and hipFFT.
#ifndef __GPU_FFT_TYPES_H
#define __GPU_FFT_TYPES_H
#ifdef __GPU_TOOLKIT_HEADERS
#include <cuComplex.h>
#else
#include <gpu/complex.h>
#endif

typedef float cufftReal, hipfftReal;
typedef double cufftDoubleReal, hipfftDoubleReal;
typedef float2 cufftComplex, hipfftComplex;
typedef double2 cufftDoubleComplex, hipfftDoubleComplex;

#endif
