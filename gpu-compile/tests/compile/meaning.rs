//! What compiling alone shows of a source's meaning. gpu-core's `meaning` suite runs the rest.

use std::fs;
use std::path::Path;

use gpu_compile::{Compiler, ErrorKind, Source, Target};
use gpu_testkit::skip;

use crate::gpus::with_each_gpu;
use crate::{compile, kernel_names};

const MAIN: &str = "\n#include <vector>\nint main() { std::vector<int> all; }\n";

/// Runs `check` with the CPU's compiler too, unless this run is about another.
fn with_each_compiler(check: impl Fn(&Compiler)) {
    with_each_gpu(|compiler, _| check(compiler));
    once_is_enough!();
    check(&Compiler::new(Target::host()));
}

#[test]
fn every_case_compiles() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../gpu-core/tests/meaning/cases");
    let Ok(files) = fs::read_dir(folder) else {
        skip!("the cases are in gpu-core's tests")
    };
    let sources: Vec<_> = files
        .map(|entry| Source::from_file(entry.unwrap().path()).unwrap())
        .collect();
    with_each_gpu(|compiler, _| {
        for source in &sources {
            let kernels = compiler.compile(source).unwrap().kernels().len();
            assert!(
                kernels >= source.text().matches("// launch:").count(),
                "{}",
                source.file_name()
            );
        }
    });
}

#[test]
fn leaving_host_code_out_gives_an_error_where_it_would_change_a_meaning() {
    let cases = [
        (
            "static_assert(sizeof(int) == 3, \"too wide\"); __global__ void k() {}",
            "too wide",
        ),
        (
            "struct S { static_assert(sizeof(long) == 3, \"too long\"); int x; };\n__global__ void k(S) {}",
            "too long",
        ),
        (
            "struct S { std::vector<int> v;\nint n; };\n__global__ void k(S* s) { s->n = 1; }",
            "layout",
        ),
        (
            "constexpr int n = 1;\nnamespace inner {\nconst int n = std::vector<int>().size();\n\
             __global__ void k(int* x) { *x = n; }\n}",
            "`n` was left out",
        ),
        (
            "template <class T> int width() { return 1; }\n\
             template <> int width<float>() { return std::vector<int>(4).size(); }\n\
             __global__ void k(int* x) { *x = width<float>(); }",
            "`width` was left out",
        ),
    ];
    with_each_compiler(|compiler| {
        for (text, words) in cases {
            let error = compiler
                .compile(&Source::new(format!("{text}{MAIN}")))
                .expect_err(text);
            assert!(error.to_string().contains(words), "no {words:?} in {error}");
        }
    });
}

#[test]
fn a_function_that_is_never_defined_is_named_if_a_kernel_calls_it() {
    with_each_compiler(|compiler| {
        for linkage in ["", "extern \"C\""] {
            let text = format!(
                "{linkage} __device__ int absent(int);\n__device__ int spare() {{ return absent(1); }}\n"
            );
            let unused = compiler.compile(&Source::new(format!("{text}__global__ void k() {{}}")));
            assert_eq!(kernel_names(&unused.unwrap()), ["k"]);
            let error = compiler.compile(&Source::new(format!(
                "{text}__global__ void k(int* x) {{ *x = spare(); }}"
            )));
            let error = error.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Compile && error.to_string().contains("absent"),
                "{error}"
            );
        }
    });
}

#[test]
fn a_source_may_repeat_the_prototypes_of_built_in_functions() {
    let source = Source::new(
        "extern __device__ __device_builtin__ void __threadfence_block(void);
        extern __device__ void __syncthreads(void);
        __device__ int __popc(unsigned x), __clz(int x);
        __device__ unsigned __byte_perm(unsigned, unsigned, unsigned);
        __global__ void k(int* x) {
            x[0] = __popc(x[1]) + __clz(x[2]);
            __threadfence_block(), __syncthreads();
            x[1] = __byte_perm(x[0], x[2], x[3]);
        }",
    );
    with_each_compiler(|compiler| {
        assert_eq!(kernel_names(&compiler.compile(&source).unwrap()), ["k"]);
    });
}

#[test]
fn a_source_may_declare_any_integer_type_that_it_gets_unasked() {
    let declarations = include_str!("../../include/gpu/std/int_types.h");
    let kernel = "__global__ void k(ushort3* a, ulong3* b, uint3* c) {
        *a = make_ushort3(ushort(1), 2, 3), *b = make_ulong3(ulong(1), 2, 3), *c = make_uint3(uint(1), 2, 3);
    }";
    let source = Source::new(declarations.to_owned() + kernel);
    with_each_compiler(|compiler| {
        assert_eq!(kernel_names(&compiler.compile(&source).unwrap()), ["k"]);
    });
}

#[test]
fn a_file_that_compiles_as_it_is_keeps_what_no_kernel_names() {
    once_is_enough!();
    let text = "#include <iostream>\n__global__ void k() {}\nint main() { return 0; }\n__device__ int exit;";
    assert!(
        compile(&Source::new(text))
            .unwrap()
            .find_global("exit")
            .is_ok()
    );
}

#[test]
fn on_amd_a_wide_sum_of_bytes_products_is_no_32_bit_dot_product() {
    const V_DOT4_I32_IU8: [u8; 2] = [0x16, 0xcc];
    let has_dot = |statement| {
        let text = format!("__global__ void k(const int* x, long long* sum) {{ {statement}; }}");
        let compiler = Compiler::new("gfx1100".parse().unwrap());
        let image = compiler.compile(&Source::new(text)).unwrap();
        (image.bytes().chunks(4)).any(|word| word.ends_with(&V_DOT4_I32_IU8))
    };
    with_each_gpu(|_, target| {
        if target.to_string() == "gfx942" {
            assert!(has_dot(
                "sum[threadIdx.x] = __dp4a(x[threadIdx.x], x[threadIdx.y], 1)"
            ));
            assert!(!has_dot(
                "long long s = sum[threadIdx.x]; int a = x[threadIdx.x], b = x[threadIdx.y];
                for (int at = 0; at < 32; at += 8) s += (long long)(signed char)(a >> at) * (signed char)(b >> at);
                sum[threadIdx.x] = s"
            ));
        }
    });
}
