//! The embedded headers, and which of them answers each well-known `#include`.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// What kind of header a name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// Part of CUDA. NVIDIA's own copy can stand in for ours under NVRTC.
    Cuda,
    /// Part of HIP.
    Hip,
    /// Part of the C or C++ library.
    Standard,
    /// Of use to host code only, which is removed.
    Host,
    /// The same, unless the source's folders have one: a project may own the name, or use it in kernels.
    Optional,
    /// Part of CUDA, of which ours has little or nothing. NVIDIA's copy comes first.
    NvidiaOnly,
}

/// Each row gives an origin, the embedded headers to include, and the names that get them. A name
/// that ends in `*` is a prefix. The first match wins.
const KNOWN: &[(Origin, &[&str], &str)] = &[
    (
        Origin::Cuda,
        &["runtime_types.h"],
        "cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h device_functions.h \
         device_atomic_functions.h device_types.h driver_types.h builtin_types.h vector_types.h vector_functions.h \
         math_functions.h common_functions.h host_defines.h crt/host_defines.h crt/device_functions.h \
         crt/math_functions.h sm_20_intrinsics.h sm_30_intrinsics.h sm_32_intrinsics.h sm_61_intrinsics.h \
         sm_20_atomic_functions.h sm_32_atomic_functions.h sm_60_atomic_functions.h",
    ),
    (Origin::Cuda, &["fp16.h"], "cuda_fp16.h cuda_fp16.hpp"),
    (Origin::Cuda, &["bf16.h"], "cuda_bf16.h cuda_bf16.hpp"),
    (Origin::Cuda, &["fp8.h"], "cuda_fp8.h"),
    (Origin::Cuda, &["math/constants.h"], "math_constants.h"),
    (Origin::Cuda, &["complex.h"], "cuComplex.h"),
    (Origin::Cuda, &["tensor_cores.h"], "mma.h crt/mma.h"),
    (
        Origin::Cuda,
        &["random.h"],
        "curand_kernel.h curand_philox4x32_x.h",
    ),
    (
        Origin::Cuda,
        &["groups.h"],
        "cooperative_groups.h cooperative_groups/*",
    ),
    (
        Origin::Cuda,
        &["pipeline.h"],
        "cuda_pipeline.h cuda_pipeline_primitives.h",
    ),
    (
        Origin::Cuda,
        &["std/library.h"],
        "cuda/std/limits cuda/std/type_traits cuda/std/utility cuda/std/algorithm cuda/std/array cuda/std/bit \
         cuda/std/functional cuda/std/initializer_list cuda/std/cmath cuda/std/cstdint cuda/std/cstddef \
         cuda/std/concepts cuda/std/numeric cuda/std/cstdlib cuda/std/cfloat cuda/std/climits cuda/std/cassert",
    ),
    (
        Origin::Cuda,
        &["cub.h"],
        "cub/cub.cuh cub/block/block_reduce.cuh cub/block/block_scan.cuh cub/warp/warp_reduce.cuh \
         cub/warp/warp_scan.cuh cub/block/block_load.cuh \
         cub/block/block_store.cuh cub/util_type.cuh cub/version.cuh",
    ),
    (Origin::Hip, &["cub.h"], "hipcub/hipcub.hpp"),
    (Origin::Hip, &["fp16.h"], "hip/hip_fp16.h"),
    (
        Origin::Hip,
        &["hip_bf16.h"],
        "hip/hip_bf16.h hip/hip_bfloat16.h",
    ),
    (
        Origin::Hip,
        &["math/constants.h"],
        "hip/hip_math_constants.h",
    ),
    (Origin::Hip, &["complex.h"], "hip/hip_complex.h"),
    (Origin::Hip, &["groups.h"], "hip/hip_cooperative_groups.h"),
    (
        Origin::Hip,
        &["runtime_types.h", "vector_operators.h"],
        "hip/hip_runtime.h hip/hip_runtime_api.h hip/hip_vector_types.h hip/hip_common.h hip/hip_version.h \
         hip/hip_ext.h hip/device_functions.h hip/math_functions.h hip/driver_types.h",
    ),
    (Origin::Standard, &["std/assert.h"], "assert.h cassert"),
    (
        Origin::Standard,
        &["std/int_types.h"],
        "stdint.h inttypes.h sys/types.h",
    ),
    (
        Origin::Standard,
        &["std/int_types.h", "std/c_library.h"],
        "cstdint cinttypes",
    ),
    (
        Origin::Standard,
        &[],
        "stddef.h stdio.h stdlib.h string.h math.h float.h cfloat limits.h climits stdbool.h stdalign.h stdarg.h \
         cstdarg ctype.h cctype errno.h cerrno time.h ctime memory.h malloc.h new iso646.h ciso646 version",
    ),
    (
        Origin::Standard,
        &["std/c_library.h"],
        "cstddef cstdio cstdlib cstring cmath",
    ),
    (
        Origin::Standard,
        &["std/library.h"],
        "limits type_traits utility algorithm array bit functional initializer_list numeric iterator concepts compare",
    ),
    (
        Origin::Host,
        &["torch_atomics.h"],
        "ATen/cuda/Atomic.cuh ATen/cuda/CUDAApplyUtils.cuh ATen/native/cuda/KernelUtils.cuh THC/*",
    ),
    (Origin::Host, &["torch.h"], "torch/* ATen/* c10/*"),
    (Origin::Host, &["fft_types.h"], "cufft* hipfft* hipfft/*"),
    // Device code comes to rely on what these happen to include.
    (
        Origin::Host,
        &["fp16.h", "bf16.h"],
        "cublas* cudnn* cusparse* cusolver* nccl.h hipblas* rocblas* hipblas/* hipblaslt/* rocblas/*",
    ),
    (
        Origin::Host,
        &[],
        "iostream iomanip fstream sstream istream ostream iosfwd string string_view vector list deque queue stack map \
         set unordered_map unordered_set bitset memory random chrono thread mutex shared_mutex condition_variable \
         future atomic stdexcept exception typeinfo filesystem regex optional variant any tuple locale csignal \
         charconv clocale codecvt complex cwchar execution format forward_list ios numbers ranges ratio \
         span streambuf system_error typeindex valarray bits/* wchar.h termios.h sched.h immintrin.h \
         signal.h unistd.h fcntl.h getopt.h dirent.h dlfcn.h pthread.h strings.h libgen.h omp.h mpi.h windows.h \
         Windows.h sys/* arpa/* netinet/* curand.h nvml.h nvrtc.h nvToolsExt.h nvtx3/* cuda_profiler_api.h \
         cuda_gl_interop.h GL/* pybind11/* Python.h opencv2/* gtest/*",
    ),
    (
        Origin::Optional,
        &[],
        "alloca.h execinfo.h poll.h pwd.h semaphore.h syslog.h utime.h \
         *.pb.h boost/* glog/* gflags/* google/* fmt/* spdlog/* tbb/* GLFW/* X11/* CL/* curl/* openssl/* hdf5* zlib.h mex.h error.h glob.h \
         err.h setjmp.h libintl.h intrin.h x86intrin.h xmmintrin.h emmintrin.h conio.h io.h direct.h netdb.h \
         cblas.h mkl.h fftw3.h png.h jpeglib.h npp* NvInfer* hiprand/hiprand.h rocsparse/* rocsolver/* \
         hipsparse/* hipsolver/* helper_cuda.h helper_functions.h helper_timer.h helper_string.h helper_image.h helper_gl.h",
    ),
    (
        Origin::NvidiaOnly,
        &["synchronisation.h"],
        "cuda/atomic cuda/barrier cuda/pipeline cuda/std/atomic",
    ),
    (
        Origin::NvidiaOnly,
        &["thrust.h"],
        "thrust/* cuda/std/* cuda/functional cuda/cmath",
    ),
    (Origin::NvidiaOnly, &["cub.h"], "cub/*"),
    (
        Origin::NvidiaOnly,
        &[],
        "cuda_fp4.h cuda_fp6.h cuda_awbarrier.h cuda/ptx \
         cuda/semaphore cuda/latch cuda/annotated_ptr nv/target",
    ),
];

#[derive(Debug, Clone, Copy)]
pub(super) struct Known {
    pub(super) origin: Origin,
    /// Paths below `gpu/`.
    pub(super) headers: &'static [&'static str],
}

pub(super) fn known(name: &str) -> Option<Known> {
    // The name becomes a path in the staging folder.
    let plain = |part: &str| {
        !part.starts_with('.')
            && !part.is_empty()
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    if !name.split('/').all(plain) {
        return None;
    }
    let matches = |pattern: &str| match pattern.strip_suffix('*') {
        // A project's own `cublas_helpers.cuh` is not meant.
        Some(prefix) => name.starts_with(prefix) && (prefix.ends_with('/') || name.ends_with(".h")),
        // Protocol buffers' compiler writes these.
        None if pattern == "*.pb.h" => name.ends_with(".pb.h"),
        None => name == pattern,
    };
    let row = KNOWN
        .iter()
        .find(|(_, _, names)| names.split_ascii_whitespace().any(matches));
    row.map(|&(origin, headers, _)| Known { origin, headers })
}

/// The well-known headers that have this name, in any folder.
pub(super) fn names_ending_in(file: &str) -> impl Iterator<Item = &'static str> {
    let names = KNOWN
        .iter()
        .flat_map(|(_, _, names)| names.split_ascii_whitespace());
    names.filter(move |name| name.rsplit('/').next() == Some(file))
}

fn headers() -> impl Iterator<Item = (&'static str, &'static str)> {
    HEADERS.iter().copied()
}

/// The embedded headers that these texts may lead to. The others are not worth a file each.
pub(super) fn reached_from<'a>(
    texts: impl Iterator<Item = &'a str>,
    for_cpu: bool,
) -> BTreeMap<&'static str, &'static str> {
    let for_cpu = headers().filter(|(name, _)| for_cpu && name.starts_with("cpu/"));
    let mut reached: BTreeMap<_, _> = for_cpu.collect();
    let mut unread: Vec<_> = texts.chain(reached.values().copied()).collect();
    while let Some(text) = unread.pop() {
        for (at, _) in text.match_indices("gpu/") {
            let named = headers().find(|(name, _)| text[at..].starts_with(name));
            let new = named.filter(|&(name, text)| reached.insert(name, text).is_none());
            unread.extend(new.map(|(_, text)| text));
        }
    }
    reached
}

/// The text of one embedded header.
pub(super) fn text(name: &str) -> &'static str {
    headers()
        .find(|header| header.0 == name)
        .map_or("", |header| header.1)
}

/// Whether the portable headers' code has this word in it.
pub(super) fn mentions(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let portable = headers()
            .filter(|(name, _)| name.starts_with("gpu/") && *name != "gpu/runtime_types.h");
        let code = portable
            .flat_map(|(_, text)| text.lines())
            .filter(|line| !line.trim_start().starts_with("//"));
        code.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
            .collect()
    });
    WORDS.contains(word)
}
