//! NVRTC, hiprtc and clang. `cargo xtask test --lane compilers` supplies the first two.

use std::path::Path;
use std::{env, fs};

use gpu_compile::{Compiler, ErrorKind, Source, Target};
use gpu_image::{Format, ParamKind};
use gpu_testkit::{child, skip, succeeds};

use crate::kernel_names;

const EMPTY: &str = "__global__ void k() {}";

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

fn has(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

/// Runs `check` with each GPU compiler that this run is about, for each of its targets.
pub fn with_each_gpu(check: impl Fn(&Compiler, Target)) {
    let (names, proof): (&[_], _) = if has("GPU_NVRTC_LIBRARY") {
        (&["sm_80"], "defined(__CUDACC_RTC__)")
    } else if has("GPU_HIP_LIBRARY") {
        (&["gfx942", "gfx1100"], "defined(__GPU_ROCM_LIBRARIES)")
    } else {
        (&["sm_80", "gfx942"], "1")
    };
    for &name in names {
        let compiler = Compiler::new(target(name));
        match compiler.compile(&Source::new(format!(
            "#if !{proof}\n#error another compiler stood in\n#endif\n{EMPTY}"
        ))) {
            Err(error) if error.kind() == ErrorKind::NoCompiler && proof == "1" => skip!("{error}"),
            proved => drop(proved.unwrap()),
        }
        check(&compiler, target(name));
    }
}

#[test]
fn every_portable_kernel_compiles() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../gpu-core/tests/portable/kernels");
    let Ok(files) = fs::read_dir(folder) else {
        skip!("the kernels are in gpu-core's tests")
    };
    let files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    with_each_gpu(|compiler, target| {
        let mut kernels = 0;
        for file in &files {
            let source = Source::from_file(file).unwrap();
            let instances: &[_] = match source.file_name() {
                "math.cu" => &["math<float>", "math<double>"],
                "templates.cu" => &["geometry::summarise<int, 2 + 3>"],
                _ => &[],
            };
            let image = compiler
                .compile(
                    &instances
                        .iter()
                        .copied()
                        .fold(source.clone(), Source::instantiate),
                )
                .unwrap();
            assert_eq!(*image.target(), target);
            assert!(
                image.kernels().len() >= source.text().matches("\n__global__").count(),
                "{file:?}"
            );
            assert!(instances.iter().all(|name| image.find_kernel(name).is_ok()));
            kernels += image.kernels().len();
        }
        assert!(kernels >= 25);
    });
}

#[test]
fn reads_of_the_cluster_count_are_found_in_what_nvrtc_makes() {
    if !has("GPU_NVRTC_LIBRARY") {
        skip!("it needs NVRTC")
    }
    // Uses that the assembler serves with plain, uniform and paired loads.
    let uses = [
        "*out = read(x);",
        "*out = read(y);",
        "*out = read(z);",
        "out[threadIdx.x] *= read(x);",
        "out[threadIdx.x] = threadIdx.x * read(y) + read(z);",
        "*(uint2*)out = make_uint2(read(x), read(y));",
        "*(uint2*)out = make_uint2(read(y), read(z));",
        "for (unsigned i = blockIdx.x; i < n; i += read(x)) out[i] = i;",
        "if (n < read(z)) *out = 1;",
    ];
    for name in ["sm_90", "sm_100", "sm_120"] {
        for (body, register) in uses
            .iter()
            .flat_map(|body| [(body, "nclusterid"), (body, "nctaid")])
        {
            let source = format!(
                "#define read(axis) [] {{ unsigned r; asm(\"mov.u32 %0, %%{register}.\" #axis \";\" : \"=r\"(r)); return r; }}()\n\
                 __global__ void k(unsigned* out, unsigned n) {{ {body} }}"
            );
            let image = Compiler::new(target(name))
                .compile(&Source::new(source))
                .unwrap();
            assert_eq!(
                image.may_read_cluster_count(),
                register == "nclusterid",
                "{register} in `{body}`, as {} for {name}",
                image.format()
            );
        }
    }
}

#[test]
fn well_known_headers_need_no_include_folder() {
    let source = crate::sources::with_well_known_headers();
    with_each_gpu(|compiler, _| {
        assert_eq!(
            kernel_names(&compiler.compile(&source.clone().fast_math(true)).unwrap()),
            ["k"]
        )
    });
}

#[test]
fn rarer_functions_are_declared_however_they_are_named() {
    with_each_gpu(|compiler, _| {
        for source in crate::sources::with_rarer_functions() {
            assert_eq!(kernel_names(&compiler.compile(&source).unwrap()), ["k"]);
        }
    });
}

#[test]
fn idioms_of_nvcc_and_hipcc_compile() {
    let source = Source::new(crate::sources::IDIOMS);
    with_each_gpu(|compiler, _| {
        assert_eq!(
            kernel_names(&compiler.compile(&source).unwrap()),
            ["k<float, 2>"]
        )
    });
}

#[test]
fn an_unmangled_kernel_knows_its_floats_from_its_integers_and_never_guesses() {
    use ParamKind::{Float, Integer};
    let source = Source::new(
        "extern \"C\" __global__ void __launch_bounds__(64) plain(const float a, unsigned int n, size_t m) {}\n\
         #if 0\nextern \"C\" __global__ void either(int a) {}\n#else\nextern \"C\" __global__ void either(float a) {}\n#endif\n\
         #define short float\nextern \"C\" __global__ void renamed(short a) {}",
    );
    with_each_gpu(|compiler, target| {
        let image = compiler.compile(&source).unwrap();
        let kinds = |name| {
            image.kernels()[image.find_kernel(name).unwrap()]
                .params()
                .iter()
                .map(|param| param.kind())
                .collect::<Vec<_>>()
        };
        assert_eq!(kinds("plain")[..2], [Float, Integer], "{target}");
        assert!(kinds("either") != [Integer] && kinds("renamed") != [Integer]);
    });
}

#[test]
fn an_error_shows_the_users_file_line_and_text() {
    with_each_gpu(|compiler, _| crate::sources::check_error_report(compiler));
}

#[test]
fn what_only_nvidia_has_is_named_as_that() {
    with_each_gpu(|compiler, target| match target {
        Target::Nvidia(_) => assert_eq!(
            kernel_names(
                &compiler
                    .compile(&Source::new(crate::sources::INLINE_PTX))
                    .unwrap()
            ),
            ["k"]
        ),
        _ => crate::sources::check_nvidia_only(compiler),
    });
}

#[test]
fn nvrtc_gives_a_cubin_or_else_ptx_for_the_newest_gpu_that_it_knows() {
    if !has("GPU_NVRTC_LIBRARY") {
        skip!("GPU_NVRTC_LIBRARY is not set");
    }
    let known = Compiler::new(target("sm_90"))
        .compile(&Source::new(EMPTY))
        .unwrap();
    assert_eq!(
        (known.format(), *known.target()),
        (Format::Cubin, target("sm_90"))
    );
    let future = Compiler::new(target("sm_300"))
        .compile(&Source::new(EMPTY))
        .unwrap();
    assert_eq!(future.format(), Format::Ptx);
    assert!((target("sm_90")..target("sm_300")).contains(future.target()));
}

#[test]
fn a_generic_amd_target_has_the_math_functions_and_printf() {
    let source = Source::new(r#"__global__ void k(float* x) { printf("%f", *x = expf(*x)); }"#);
    with_each_gpu(|_, gpu| {
        if gpu == target("gfx942") {
            let image = Compiler::new(target("gfx11-generic")).compile(&source);
            assert_eq!(kernel_names(&image.unwrap()), ["k"]);
        }
    });
}

#[test]
fn nvrtc_declares_the_runtime_api_for_a_source_that_tests_for_it_or_pastes_its_names() {
    if !has("GPU_NVRTC_LIBRARY") {
        skip!("GPU_NVRTC_LIBRARY is not set");
    }
    for text in [
        "#ifdef cudaEventDefault\n__global__ void k() {}\n#endif",
        "#define JOIN(a, b) a##b\n__global__ void k(int* x) { *x = JOIN(cu, daErrorNotReady); }",
    ] {
        let image = Compiler::new(target("sm_90")).compile(&Source::new(text));
        assert_eq!(kernel_names(&image.unwrap()), ["k"], "{text}");
    }
}

#[test]
fn nvidias_own_headers_serve_a_source_that_needs_more_than_ours() {
    let folder = env::var_os("GPU_NVRTC_LIBRARY").unwrap_or_default();
    let places = ["../include/crt/mma.h", "../../cuda_nvcc/include/crt/mma.h"];
    if !places.iter().any(|it| Path::new(&folder).join(it).exists()) {
        skip!("no toolkit headers beside the folder in GPU_NVRTC_LIBRARY");
    }
    let tensor_cores = "#include <cstdint>\n#include <cuda/std/limits>\n#include <mma.h>\nusing namespace nvcuda::wmma;\n\
        __global__ void k(int* x, int64_t n) { fragment<matrix_a, 8, 8, 32, experimental::precision::s4, row_major> a; load_matrix_sync(a, x, n); }";
    let clusters = "#include <cooperative_groups.h>\n__global__ void k() { cooperative_groups::this_cluster().sync(); }";
    let tuples = "#include <tuple>\n#include <cuda/std/tuple>\n#include <cuda/std/span>\n\
        __global__ void k(int* x) { const auto [a, b] = std::make_tuple(1, 2); auto [c, d] = cuda::std::make_tuple(a, b); cuda::std::span<int>(x, 1)[0] = c + d; }";
    for text in [tensor_cores, clusters, tuples] {
        assert_eq!(
            kernel_names(
                &Compiler::new(target("sm_90"))
                    .compile(&Source::new(text))
                    .unwrap()
            ),
            ["k"]
        );
    }
}

#[test]
fn an_nvrtc_newer_than_the_driver_is_refused_with_both_versions() {
    if !has("GPU_NVRTC_LIBRARY") {
        skip!("GPU_NVRTC_LIBRARY is not set");
    }
    if let Some(mut child) = child() {
        succeeds(child.env("GPU_CLANG", "absent"));
        return;
    }
    let error = Compiler::new(target("sm_80"))
        .driver_version(11080)
        .compile(&Source::new(EMPTY))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoCompiler);
    assert!(
        error.message().contains("NVRTC 1") && error.message().contains("CUDA 11.8"),
        "{error}"
    );
}

#[test]
fn hiprtc_is_never_given_a_gpu_that_it_does_not_know() {
    if !has("GPU_HIP_LIBRARY") {
        skip!("GPU_HIP_LIBRARY is not set");
    }
    if let Some(mut child) = child() {
        // An exit from inside hiprtc could have status 0.
        assert!(succeeds(child.env("GPU_CLANG", "absent")).contains("1 passed"));
        return;
    }
    let error = Compiler::new(target("gfx1900"))
        .compile(&Source::new(EMPTY))
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::NoCompiler && error.message().contains("does not know gfx1900"),
        "{error}"
    );
    match Compiler::new(target("gfx11-generic")).compile(&Source::new(EMPTY)) {
        Ok(image) => assert_eq!(*image.target(), target("gfx11-generic")),
        Err(error) => assert_eq!(error.kind(), ErrorKind::NoCompiler, "{error}"),
    }
}

#[test]
fn a_warm_cache_does_not_load_the_compiler() {
    let (name, library) = match (has("GPU_NVRTC_LIBRARY"), has("GPU_HIP_LIBRARY")) {
        (true, _) => ("sm_80", "libnvrtc"),
        (_, true) => ("gfx942", "libhiprtc"),
        _ => skip!("neither GPU_NVRTC_LIBRARY nor GPU_HIP_LIBRARY is set"),
    };
    if let Some(mut child) = child() {
        let cache = tempfile::tempdir().unwrap();
        assert!(succeeds(child.env("GPU_CACHE", cache.path())).contains("loaded: true"));
        assert!(succeeds(&mut child).contains("loaded: false"));
        return;
    }
    let source = Source::new("namespace ns { template <class T, int N> __global__ void k(T*) {} }")
        .instantiate("ns::k<float, 2 * 2>");
    let image = Compiler::new(target(name)).compile(&source).unwrap();
    assert_eq!(
        image.find_kernel("ns::k<float, 2 * 2>").unwrap(),
        image.find_kernel("ns::k<float, 4>").unwrap()
    );
    println!(
        "loaded: {}",
        fs::read_to_string("/proc/self/maps")
            .unwrap()
            .contains(library)
    );
}

#[test]
fn clang_stays_within_what_it_and_the_driver_know() {
    once_is_enough!();
    let compile = |name, driver| {
        Compiler::new(target(name))
            .clang("clang-22")
            .driver_version(driver)
            .compile(&Source::new(EMPTY))
    };
    match compile("sm_300", 12040) {
        Err(error) if error.kind() == ErrorKind::NoCompiler => skip!("{error}"),
        image => assert_eq!(*image.unwrap().target(), target("sm_90")),
    }
    assert_eq!(
        *compile("sm_300", 13000).unwrap().target(),
        target("sm_121")
    );
    assert!(
        compile("gfx1900", 0)
            .unwrap_err()
            .message()
            .contains("does not know gfx1900")
    );
}

#[test]
fn a_missing_compiler_says_what_to_install() {
    once_is_enough!();
    if let Some(mut child) = child() {
        for variable in ["GPU_NVRTC_LIBRARY", "GPU_HIPRTC_LIBRARY", "PATH"] {
            child.env(variable, "/absent");
        }
        succeeds(child.env_remove("GPU_CXX").env_remove("GPU_CLANG"));
        return;
    }
    for (target, remedy) in [
        (target("sm_80"), "install NVRTC"),
        (target("gfx942"), "install hiprtc"),
        (Target::host(), "install g++"),
    ] {
        let error = Compiler::new(target)
            .compile(&Source::new(EMPTY))
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::NoCompiler && error.message().contains(remedy),
            "{error}"
        );
    }
}

#[test]
fn a_loop_that_steps_by_the_blocks_size_has_several_loads_in_flight() {
    let source = Source::new(
        "__global__ void k(const float* x, float* sums, int n) {
            float sum = 0;
            for (int i = threadIdx.x, step = blockDim.x; i < n; i += step) sum += x[i];
            sums[threadIdx.x] = sum;
        }",
    );
    with_each_gpu(|compiler, target| {
        if let Target::Nvidia(_) = target {
            let compiled = compiler.compile_to_load(&source).unwrap();
            let ptx = compiled.ptx.unwrap_or(compiled.image);
            let ptx = String::from_utf8_lossy(ptx.bytes());
            assert!(ptx.matches("ld.global").count() >= 4, "{ptx}");
        }
    });
}
