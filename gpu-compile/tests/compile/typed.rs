//! The text of typed modules. `testing/typed` compiles and runs one.

use std::path::Path;

use gpu_compile::{Build, Source, Target};
use gpu_testkit::skip;

fn module(build: &Build) -> (String, Vec<String>) {
    build.module(&build.bundle().unwrap(), "BYTES").unwrap()
}

#[test]
fn this_lanes_compiler_and_clang_give_the_same_module() {
    once_is_enough!();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testing/typed/kernels.cu");
    let (true, Ok(clang)) = (path.exists(), gpu_compile::find_clang()) else {
        skip!("it needs clang, and the kernels in testing/typed")
    };
    let build = Build::new().file(path).targets([Target::host()]);
    let (text, warnings) = module(&build);
    assert!(
        warnings.is_empty() && text.matches("pub unsafe fn").count() == 5,
        "{warnings:?}\n{text}"
    );
    assert_eq!(text, module(&build.clang(clang)).0);
}

#[test]
fn a_type_with_no_rust_form_is_named_and_costs_only_its_kernel() {
    once_is_enough!();
    let source = Source::new(
        "union Either { int i; float f; };
        struct Flags { unsigned on : 1; };
        struct __attribute__((packed)) Tight { char c; int i; };
        struct Holder { Either inside; };
        struct Points { Either* there; };
        struct Hidden;
        __global__ void a(Either*) {}
        __global__ void b(Flags) {}
        __global__ void c(Tight) {}
        __global__ void d(Holder) {}
        __global__ void e(Hidden*) {}
        __global__ void fine(Points) {}",
    );
    let (text, warnings) = module(&Build::new().source(source).targets([Target::host()]));
    assert!(
        text.contains("fn fine") && text.matches("pub unsafe fn").count() == 1,
        "{text}"
    );
    let expected = [
        ("a", "`Either` is a union"),
        ("b", "`Flags` has a bit-field or something virtual"),
        ("c", "`Tight` is packed, or its members overlap"),
        ("d", "`Either` is a union"),
        ("e", "`Hidden` is never defined"),
    ];
    assert_eq!(
        warnings,
        expected.map(|(kernel, why)| format!(
            "kernel.cu: `{kernel}` can only be launched untyped: {why}"
        ))
    );
}

#[test]
fn a_kernel_whose_layout_differs_on_a_gpu_is_not_typed() {
    once_is_enough!();
    if gpu_compile::find_clang().is_err() {
        skip!("no clang");
    }
    let source = Source::new(
        "struct S { int x;\n#ifdef GPU_TARGET_AMD\nint y;\n#endif\n}; __global__ void k(S) {}",
    );
    let (_, warnings) = module(&Build::new().source(source).targets(["gfx942"]));
    assert!(
        warnings[0].ends_with("its parameters have other sizes for gfx942"),
        "{warnings:?}"
    );
}
