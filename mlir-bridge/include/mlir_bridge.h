/* libmlir_bridge.so: the runtime library of MLIR programs, for any gpu-core device.
 *
 * GPU_DEVICE picks the device. Every call is thread-safe. None returns a status: a failure prints
 * one line on stderr and ends the program with status 1. docs/mlir.md is the manual. */

#ifndef MLIR_BRIDGE_H
#define MLIR_BRIDGE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Memref descriptors ----
 *
 * Element (i, j, ...) is aligned[offset + i * strides[0] + j * strides[1] + ...]. A stride may be
 * negative or zero. `allocated` is never used. */

#define MLIR_BRIDGE_MEMREF(name, type, rank) \
  typedef struct name {                      \
    type *allocated, *aligned;               \
    int64_t offset;                          \
    int64_t sizes[rank], strides[rank];      \
  } name

typedef struct MlirMemRef0F32 {
  float *allocated, *aligned;
  int64_t offset;
} MlirMemRef0F32;
MLIR_BRIDGE_MEMREF(MlirMemRef1F32, float, 1);
MLIR_BRIDGE_MEMREF(MlirMemRef2F32, float, 2);
MLIR_BRIDGE_MEMREF(MlirMemRef3F32, float, 3);
MLIR_BRIDGE_MEMREF(MlirMemRef4F32, float, 4);
MLIR_BRIDGE_MEMREF(MlirMemRef1I8, int8_t, 1);
MLIR_BRIDGE_MEMREF(MlirMemRef1I32, int32_t, 1);

#undef MLIR_BRIDGE_MEMREF

/* ---- The classic calls ----
 *
 * All memrefs are in host memory. One that is not registered is copied in and out around each call.
 * Both names of a call take pointers to descriptors. */

/* Registers the buffer: gives it a twin on the device. It is uploaded at its first use, and from
 * then on calls read and write the twin. */
void gpu_alloc(const MlirMemRef1I8 *buffer);
void _mlir_ciface_gpu_alloc(const MlirMemRef1I8 *buffer);

/* Frees the twin. It neither downloads it nor frees the host's memory. */
void gpu_dealloc(const MlirMemRef1I8 *buffer);
void _mlir_ciface_gpu_dealloc(const MlirMemRef1I8 *buffer);

/* Copy a registered buffer, or part of one, to its twin or from it. */
void gpu_upload(const MlirMemRef1I8 *buffer);
void _mlir_ciface_gpu_upload(const MlirMemRef1I8 *buffer);
void gpu_download(const MlirMemRef1I8 *buffer);
void _mlir_ciface_gpu_download(const MlirMemRef1I8 *buffer);

/* Return an element. The first load after the device wrote a twin downloads that twin. */
float gpu_load(const MlirMemRef1F32 *view, int64_t i);
float _mlir_ciface_gpu_load(const MlirMemRef1F32 *view, int64_t i);
float gpu_load2d(const MlirMemRef2F32 *view, int64_t i, int64_t j);
float _mlir_ciface_gpu_load2d(const MlirMemRef2F32 *view, int64_t i, int64_t j);
float gpu_load4d(const MlirMemRef4F32 *view, int64_t i, int64_t j, int64_t k, int64_t l);
float _mlir_ciface_gpu_load4d(
    const MlirMemRef4F32 *view, int64_t i, int64_t j, int64_t k, int64_t l);

/* out = value, on the host and in the twin. */
void linalg_fill_viewsxf32_f32(const MlirMemRef1F32 *out, float value);
void _mlir_ciface_linalg_fill_viewsxf32_f32(const MlirMemRef1F32 *out, float value);

/* c = a + b */
void external_func(const MlirMemRef1F32 *a, const MlirMemRef1F32 *b, const MlirMemRef1F32 *c);
void _mlir_ciface_external_func(
    const MlirMemRef1F32 *a, const MlirMemRef1F32 *b, const MlirMemRef1F32 *c);

/* c += a * b */
void linalg_matmul_viewsxsxf32_viewsxsxf32_viewsxsxf32(
    const MlirMemRef2F32 *a, const MlirMemRef2F32 *b, const MlirMemRef2F32 *c);
void _mlir_ciface_linalg_matmul_viewsxsxf32_viewsxsxf32_viewsxsxf32(
    const MlirMemRef2F32 *a, const MlirMemRef2F32 *b, const MlirMemRef2F32 *c);

/* Overwrites `out` (NKHW) with the cross-correlation of `input` (NCHW) and `filter` (KCYX), at
 * stride 1 and with no padding. */
void linalg_conv_viewsxsxsxsxf32_viewsxsxsxsxf32_viewsxsxsxsxf32(
    const MlirMemRef4F32 *filter, const MlirMemRef4F32 *input, const MlirMemRef4F32 *out);
void _mlir_ciface_linalg_conv_viewsxsxsxsxf32_viewsxsxsxsxf32_viewsxsxsxsxf32(
    const MlirMemRef4F32 *filter, const MlirMemRef4F32 *input, const MlirMemRef4F32 *out);

/* ---- What -convert-linalg-to-std emits, for dynamic sizes ---- */

/* out = value */
void _mlir_ciface_linalg_fill_f32_viewf32(float value, const MlirMemRef0F32 *out);
void _mlir_ciface_linalg_fill_f32_viewsxf32(float value, const MlirMemRef1F32 *out);
void _mlir_ciface_linalg_fill_f32_viewsxsxf32(float value, const MlirMemRef2F32 *out);
void _mlir_ciface_linalg_fill_f32_viewsxsxsxf32(float value, const MlirMemRef3F32 *out);
void _mlir_ciface_linalg_fill_f32_viewsxsxsxsxf32(float value, const MlirMemRef4F32 *out);

/* out = input */
void _mlir_ciface_linalg_copy_viewsxf32_viewsxf32(
    const MlirMemRef1F32 *input, const MlirMemRef1F32 *out);
void _mlir_ciface_linalg_copy_viewsxsxf32_viewsxsxf32(
    const MlirMemRef2F32 *input, const MlirMemRef2F32 *out);
void _mlir_ciface_linalg_copy_viewsxsxsxf32_viewsxsxsxf32(
    const MlirMemRef3F32 *input, const MlirMemRef3F32 *out);
void _mlir_ciface_linalg_copy_viewsxsxsxsxf32_viewsxsxsxsxf32(
    const MlirMemRef4F32 *input, const MlirMemRef4F32 *out);

/* c = a + b */
void _mlir_ciface_linalg_add_viewsxf32_viewsxf32_viewsxf32(
    const MlirMemRef1F32 *a, const MlirMemRef1F32 *b, const MlirMemRef1F32 *c);
void _mlir_ciface_linalg_add_viewsxsxf32_viewsxsxf32_viewsxsxf32(
    const MlirMemRef2F32 *a, const MlirMemRef2F32 *b, const MlirMemRef2F32 *c);
void _mlir_ciface_linalg_add_viewsxsxsxf32_viewsxsxsxf32_viewsxsxsxf32(
    const MlirMemRef3F32 *a, const MlirMemRef3F32 *b, const MlirMemRef3F32 *c);
void _mlir_ciface_linalg_add_viewsxsxsxsxf32_viewsxsxsxsxf32_viewsxsxsxsxf32(
    const MlirMemRef4F32 *a, const MlirMemRef4F32 *b, const MlirMemRef4F32 *c);

/* c += a * b. linalg.matmul uses the classic call. */
void _mlir_ciface_linalg_dot_viewsxf32_viewsxf32_viewf32(
    const MlirMemRef1F32 *a, const MlirMemRef1F32 *b, const MlirMemRef0F32 *c);
void _mlir_ciface_linalg_matvec_viewsxsxf32_viewsxf32_viewsxf32(
    const MlirMemRef2F32 *a, const MlirMemRef1F32 *b, const MlirMemRef1F32 *c);
void _mlir_ciface_linalg_vecmat_viewsxf32_viewsxsxf32_viewsxf32(
    const MlirMemRef1F32 *a, const MlirMemRef2F32 *b, const MlirMemRef1F32 *c);
void _mlir_ciface_linalg_batch_matmul_viewsxsxsxf32_viewsxsxsxf32_viewsxsxsxf32(
    const MlirMemRef3F32 *a, const MlirMemRef3F32 *b, const MlirMemRef3F32 *c);

/* Like the classic convolution, but the input comes first, and it adds to `out`. */
void _mlir_ciface_linalg_conv_2d_nchw_fchw_viewsxsxsxsxf32_viewsxsxsxsxf32_viewsxsxsxsxf32(
    const MlirMemRef4F32 *input, const MlirMemRef4F32 *filter, const MlirMemRef4F32 *out);

/* ---- The gpu dialect's runtime ----
 *
 * Modules, functions, streams and events are opaque handles, not the vendor's. A null stream is the
 * default stream of the calling thread's device. */

/* Picks the calling thread's device, by its index within the back end. */
void mgpuSetDefaultDevice(int32_t device);

/* Copy an image in any format that gpu-core loads, or NUL-terminated PTX. A device loads it at
 * first use, or with CUDA_MODULE_LOADING=EAGER as soon as it is a thread's device. `level`, from
 * 0 to 4, is how hard CUDA's driver optimises the PTX. */
void *mgpuModuleLoad(const void *image, size_t bytes);
void *mgpuModuleLoadJIT(const char *ptx, int32_t level);
void mgpuModuleUnload(void *module);

/* The function is valid until its module is unloaded. */
void *mgpuModuleGetFunction(void *module, const char *name);

/* `params` holds a pointer to each argument. `extra` must be null. */
void mgpuLaunchKernel(void *function, intptr_t grid_x, intptr_t grid_y, intptr_t grid_z,
                      intptr_t block_x, intptr_t block_y, intptr_t block_z, int32_t shared_bytes,
                      void *stream, void **params, void **extra, size_t count);
void mgpuLaunchClusterKernel(void *function, intptr_t cluster_x, intptr_t cluster_y,
                             intptr_t cluster_z, intptr_t grid_x, intptr_t grid_y, intptr_t grid_z,
                             intptr_t block_x, intptr_t block_y, intptr_t block_z,
                             int32_t shared_bytes, void *stream, void **params, void **extra);
/* All blocks run at once. A cluster of zeros stands for none. */
void mgpuLaunchKernelCooperative(void *function, intptr_t grid_x, intptr_t grid_y, intptr_t grid_z,
                                 intptr_t cluster_x, intptr_t cluster_y, intptr_t cluster_z,
                                 intptr_t block_x, intptr_t block_y, intptr_t block_z,
                                 int32_t shared_bytes, void *stream, void **params, void **extra);

/* Destroying a stream or an event neither waits for its work nor cancels it. */
void *mgpuStreamCreate(void);
void mgpuStreamDestroy(void *stream);
void mgpuStreamSynchronize(void *stream);
void mgpuStreamWaitEvent(void *stream, void *event);

/* An event that has not been recorded counts as complete. */
void *mgpuEventCreate(void);
void mgpuEventDestroy(void *event);
void mgpuEventSynchronize(void *event);
void mgpuEventRecord(void *event, void *stream);

/* Returns memory on the stream's device that any stream may use at once, or null for no bytes. The
 * host can use it too if `host_shared` is 1. */
void *mgpuMemAlloc(uint64_t bytes, void *stream, uint8_t host_shared);

/* Waits for all queued work first. Null does nothing. */
void mgpuMemFree(void *memory, void *stream);

/* Take any kind of memory. Ordinary host memory is done with on return. */
void mgpuMemcpy(void *to, const void *from, size_t bytes, void *stream);
void mgpuMemset32(void *to, uint32_t value, size_t count, void *stream);
void mgpuMemset16(void *to, uint16_t value, size_t count, void *stream);

/* Let kernels reach host memory. Ranges may repeat and overlap. Unregistering memory waits for all
 * queued work. `descriptor` points to a descriptor of that rank. */
void mgpuMemHostRegister(void *memory, uint64_t bytes);
void mgpuMemHostUnregister(void *memory);
void mgpuMemHostRegisterMemRef(int64_t rank, const void *descriptor, int64_t element_bytes);
void mgpuMemHostUnregisterMemRef(int64_t rank, const void *descriptor, int64_t element_bytes);

/* Return a registered memref as the device addresses it. */
MlirMemRef1F32 mgpuMemGetDeviceMemRef1dFloat(float *allocated, float *aligned, int64_t offset,
                                             int64_t size, int64_t stride);
MlirMemRef1I32 mgpuMemGetDeviceMemRef1dInt32(int32_t *allocated, int32_t *aligned, int64_t offset,
                                             int64_t size, int64_t stride);

/* NVIDIA only, from sm_90. The first takes the arguments of cuTensorMapEncodeTiled. The second
 * tiles a memref, and returns the map in device memory, which mgpuMemFree frees. */
void mgpuTensorMapEncodeTiled(void *map, int32_t data_type, uint32_t rank, void *address,
                              const uint64_t *sizes, const uint64_t *byte_strides,
                              const uint32_t *box_sizes, const uint32_t *steps, int32_t interleave,
                              int32_t swizzle, int32_t l2_promotion, int32_t fill);
void *mgpuTensorMapEncodeTiledMemref(int64_t rank, const void *descriptor, int32_t data_type,
                                     int32_t interleave, int32_t swizzle, int32_t l2_promotion,
                                     int32_t fill, const int64_t *box_sizes);

#ifdef __cplusplus
}
#endif

#endif
