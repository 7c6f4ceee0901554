//! Includes, definitions, encodings and errors.

use gpu_compile::{Build, Compiler, ErrorKind, Source, Target};
use proptest::prelude::*;

use crate::{compile, kernel_names, write};

pub const INLINE_PTX: &str = r#"
#define LANE(out) asm volatile("mov.u32 %0, %%pm0;" \
                               : "=r"(out))
__global__ void k(unsigned* x) { LANE(*x); }"#;

pub const IDIOMS: &str = include_str!("idioms.cu");

pub fn with_well_known_headers() -> Source {
    let headers = "stdint.h cstdint math.h cmath stdio.h cstdio stdlib.h float.h cfloat limits.h assert.h cassert \
        string.h limits type_traits cuda.h cuda_runtime.h device_launch_parameters.h cuda_fp16.h cuda_bf16.h \
        cuda_fp8.h math_constants.h cuComplex.h cuda_pipeline.h cooperative_groups.h cuda/std/limits mma.h \
        hip/hip_runtime.h hip/hip_fp16.h hip/hip_bf16.h hip/hip_cooperative_groups.h cub/cub.cuh iostream";
    let includes: String = headers
        .split_whitespace()
        .map(|name| format!("#include <{name}>\n"))
        .collect();
    let kernel = "__global__ void k(half* x, std::uint64_t n) { *x = std::exp(CUDART_PI_F * cuCabsf({1, float(n)})); }";
    // Short names such as these are common, and must not reach the headers.
    Source::new(includes + kernel)
        .define("T", "float")
        .define("N", 4)
        .define("max(a, b)", "((a) > (b) ? (a) : (b))")
}

/// Each calls a function that is declared only for the sources that may use it.
pub fn with_rarer_functions() -> Vec<Source> {
    let kernel = |value| format!("__global__ void k(float* x, int n) {{ *x = {value}; }}");
    let spellings =
        [("sq", "rt", "(n)"), ("__fadd_r", "d", "(*x, 1)")].map(|(start, end, call)| {
            let pasted = kernel(format!("JOIN({start}, {end}){call}"));
            [
                Source::new(kernel(format!("{start}{end}{call}"))),
                Source::new(kernel(format!("F{call}"))).define("F", format!("{start}{end}")),
                Source::new(format!("#define JOIN(a, b) a##b\n{pasted}")),
                Source::new(pasted).define("JOIN(a, b)", "a##b"),
            ]
        });
    spellings.concat()
}

pub fn check_error_report(compiler: &Compiler) {
    let source = Source::new(
        "// ünïcode\r\n#include \"lib/helper.h\"\r\n\r\n__global__ void k(int* x) { *x = oops; }\r\n",
    );
    let error = compiler
        .compile(
            &source
                .name("my kernel.cu")
                .header("lib/helper.h", "\nconstexpr int a = mistake;"),
        )
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Compile);
    let log = error.log().unwrap().replace('(', ":");
    for expected in [
        "my kernel.cu:4",
        "*x = oops;",
        "lib/helper.h:2",
        "int a = mistake;",
    ] {
        assert!(log.contains(expected), "no `{expected}` in {log}");
    }
}

pub fn check_nvidia_only(compiler: &Compiler) {
    let thrust = "#include <thrust/device_ptr.h>\n__global__ void k(thrust::device_ptr<int> x) {}";
    for text in [INLINE_PTX, thrust] {
        let error = compiler.compile(&Source::new(text)).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Compile && error.to_string().contains("NVIDIA"),
            "{error}"
        );
    }
}

#[test]
fn rarer_functions_are_declared_however_they_are_named() {
    for source in with_rarer_functions() {
        assert_eq!(kernel_names(&compile(&source).unwrap()), ["k"]);
    }
}

#[test]
fn well_known_headers_need_no_include_folder() {
    once_is_enough!();
    assert_eq!(
        kernel_names(&compile(&with_well_known_headers()).unwrap()),
        ["k"]
    );
}

#[test]
fn a_projects_own_header_comes_before_an_empty_one_of_that_name() {
    once_is_enough!();
    let folder = tempfile::tempdir().unwrap();
    let names = [
        "error.h",
        "semaphore.h",
        "boost/config.hpp",
        "helper_cuda.h",
    ];
    let mut text = String::from("#include <poll.h>\n");
    for (at, name) in names.iter().enumerate() {
        write(folder.path(), name, format!("#define FOUND_{at} {at}"));
        text += &format!("#include <{name}>\nstatic_assert(FOUND_{at} == {at});\n");
    }
    let source = Source::new(text + "__global__ void k() {}").include_dir(folder.path());
    assert_eq!(kernel_names(&compile(&source).unwrap()), ["k"]);
}

#[test]
fn an_error_shows_the_users_file_line_and_text() {
    once_is_enough!();
    check_error_report(&Compiler::new(Target::host()));
}

#[test]
fn idioms_of_nvcc_and_hipcc_compile() {
    once_is_enough!();
    assert_eq!(
        kernel_names(&compile(&Source::new(IDIOMS)).unwrap()),
        ["k<float, 2>"]
    );
}

#[test]
fn nvidia_only_features_say_so() {
    once_is_enough!();
    check_nvidia_only(&Compiler::new(Target::host()));
}

#[test]
fn line_ends_byte_order_marks_and_odd_paths_change_nothing() {
    once_is_enough!();
    let main = "// Größe\n#include \"..\\Shared Code\\VALUE.h\"\n#define SET(x) \\\n  *x = VALUE\n__global__ void k(int* x) { SET(x); }";
    let header = "#pragma once // 値\n#define VALUE __LINE__";
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
    ];
    let images = encodings.map(|encode| {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "é -o/shared code/value.h", encode(header));
        compile(
            &Source::from_file(write(folder.path(), "é -o/src/-k $x.cu", encode(main))).unwrap(),
        )
        .unwrap()
    });
    assert!(
        images
            .iter()
            .all(|image| image.bytes() == images[0].bytes())
    );
}

#[test]
fn an_embedded_source_finds_the_same_headers_with_its_files_gone() {
    once_is_enough!();
    let folder = tempfile::tempdir().unwrap();
    let files = [
        (
            "src/config.h",
            "#include \"device_functions.h\"\n#include \"cuda_runtime.h\"",
        ),
        ("src/device_functions.h", "#define NEAR 1"),
        ("lib/cuda_runtime.h", "#error nor this one"),
        (
            "lib/config.h",
            "#pragma once\nconstexpr int far = 2;\n#include \"a/cycle.h\"",
        ),
        ("lib/a/cycle.h", "#pragma once\n#include \"../config.h\""),
        ("lib/chosen.h", "#define CHOSEN 3"),
        (
            "lib/cuda_fp16.h",
            "#error a toolkit's header must not replace the portable one",
        ),
    ];
    for (name, text) in files {
        write(folder.path(), name, text);
    }
    let text = "#include \"config.h\"\n#include <a/cycle.h>\n#include WHICH\n#include <cuda_fp16.h>\n\
        #if __has_include(\"absent.h\") || !__has_include(\"chosen.h\")\n#include \"absent.h\"\n#endif\n\
        static_assert(NEAR == 1 && far == 2 && CHOSEN == 3);\n__global__ void k() {}";
    let build = Build::new()
        .file(write(folder.path(), "src/k.cu", text))
        .include_dir(folder.path().join("lib"));
    let bundle = build
        .define("WHICH", "<chosen.h>")
        .targets([Target::host()])
        .bundle()
        .unwrap();
    drop(folder);

    let embedded = bundle.units()[0].source().unwrap();
    let again = Build::new()
        .source(embedded.clone())
        .targets([Target::host()])
        .bundle()
        .unwrap();
    assert!(again.to_bytes() == bundle.to_bytes());
    assert_eq!(
        kernel_names(&compile(&embedded.clone().define("FRESH", 1)).unwrap()),
        ["k"]
    );
}

#[test]
fn source_may_declare_what_the_headers_also_have() {
    once_is_enough!();
    let text = "typedef long long int64_t;\nusing uint64_t = unsigned long long;\nconstexpr float M_PI = 3;\n\
        namespace std { template <class T> struct is_same; }\n\
        template <class T> __device__ T max(T a, T b) { return a; }\n\
        __device__ float min(float a, float b) { return a; }\n\
        __device__ double atomicAdd(double* x, double y) { return y; }\n\
        __global__ void k(int64_t* x, double* y) { *x = max(1, 2) + max(*x, *x) + min(M_PI, 1.0f) + atomicAdd(y, 1.0); }";
    assert_eq!(kernel_names(&compile(&Source::new(text)).unwrap()), ["k"]);
}

#[test]
fn names_and_values_never_become_options_or_extra_lines() {
    let source = || Source::new("__global__ void k() {}");
    for bad in [
        source().define("-fplugin=x", 1),
        source().define("A=1", ""),
        source().define("", 1),
        source().instantiate("k; int x"),
        Source::new("\0"),
    ] {
        assert_eq!(
            compile(&bad).unwrap_err().kind(),
            ErrorKind::InvalidInput,
            "{bad:?}"
        );
    }
    once_is_enough!();
    let odd = source()
        .name("-o \"x\"\n#error")
        .define("A", "1\n#error extra")
        .define("B", "-o x \\")
        .header("../../x.h", "");
    assert_eq!(kernel_names(&compile(&odd).unwrap()), ["k"]);
}

#[test]
fn mistakes_are_not_taken_for_host_code() {
    once_is_enough!();
    for text in [
        "this is not C++;",
        "void helper() { undeclared(); }\n__global__ void k() {}",
        "int main() {}\n__global__ void k() { undeclared(); }",
    ] {
        assert_eq!(
            compile(&Source::new(text)).unwrap_err().kind(),
            ErrorKind::Compile,
            "{text}"
        );
    }
    let calls_host = "int roll() { return rand(); }\n__global__ void k(int* x) { *x = roll(); }";
    let error = compile(&Source::new(calls_host)).unwrap_err().to_string();
    assert!(
        error.contains("roll") && error.contains("host code"),
        "{error}"
    );
}

const PIECES: &[&str] = &[
    "\n#include ",
    "\n#define ",
    "\n#if 0\n",
    "\n#else\n",
    "\n#endif\n",
    "\n#if __has_include",
    "\"",
    "'",
    "<",
    ">",
    "(",
    ")",
    "{",
    "}",
    "[",
    "]",
    ";",
    ":",
    "=",
    ",",
    "*",
    "\\",
    "\n",
    "/*",
    "//",
    "R\"",
    "é",
    " a",
    " A",
    " struct ",
    " enum ",
    " template ",
    " namespace ",
    " using ",
    " operator",
    " __global__ ",
    " main",
    "<<<",
    " asm",
    "\"a.b\"",
    "1'",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::with_cases(300) })]

    #[test]
    fn any_text_gets_as_far_as_the_compiler(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..40)) {
        let source = Source::new(format!("int main();{}", pieces.concat()));
        let error = Compiler::new("gfx942".parse().unwrap()).clang("/absent").compile(&source).unwrap_err();
        prop_assert_eq!(error.kind(), ErrorKind::NoCompiler);
    }
}
