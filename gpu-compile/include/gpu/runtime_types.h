// The few types of the host API that headers shared with device code mention.
#if !defined(__GPU_RUNTIME_TYPES_H) && !defined(__GPU_TOOLKIT_HEADERS)
#define __GPU_RUNTIME_TYPES_H

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef cudaStream_t hipStream_t;
typedef cudaEvent_t hipEvent_t;
// Kernels that sample them cannot be built, but structs that hold one keep their layout.
typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t, hipTextureObject_t, hipSurfaceObject_t;

#endif
