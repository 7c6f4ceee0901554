//! Linking with sources and with libraries.

use std::path::{Path, PathBuf};
use std::process::Command;

use gpu_compile::{Build, Compiler, ErrorKind, Source, Target, find_clang};
use gpu_testkit::{child, skip, succeeds};

use crate::gpus::with_each_gpu;
use crate::{compile, kernel_names, write};

const CALLER: &str =
    r#"extern "C" __device__ int answer(); __global__ void k(int* x) { *x = answer(); }"#;

fn with_each_compiler(check: impl Fn(&Compiler)) {
    with_each_gpu(|compiler, _| check(compiler));
    if gpu_testkit::lane() != "compilers" {
        check(&Compiler::new(Target::host()));
    }
}

#[test]
fn linked_sources_give_one_image_with_the_kernels_and_variables_of_all() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../gpu-core/tests/portable/linked");
    let read = |name| Source::from_file(folder.join(name));
    let (Ok(caller), Ok(callee)) = (read("caller.cu"), read("callee.cu")) else {
        skip!("the kernels are in gpu-core's tests")
    };
    let source = caller
        .instantiate("typed<float>")
        .link(callee.define("STEP", 1));
    with_each_compiler(|compiler| {
        let image = compiler.compile(&source).unwrap();
        assert_eq!(kernel_names(&image), ["inner", "outer", "typed<float>"]);
        image.find_global("calls").unwrap();
    });
}

#[test]
fn a_link_gives_the_same_bytes_each_time() {
    if let Some(mut child) = child() {
        succeeds(child.env("GPU_CACHE", "off"));
        return;
    }
    let answer = Source::new(r#"extern "C" __device__ int answer() { return 42; }"#);
    let source = Source::new(CALLER).link(answer);
    with_each_compiler(|compiler| {
        let [first, second] = [(); 2].map(|()| compiler.compile(&source).unwrap());
        assert!(first.bytes() == second.bytes(), "{}", first.target());
    });
}

#[test]
fn a_name_that_nothing_defines_or_that_two_sources_do_is_named() {
    let defines = || Source::new(r#"extern "C" __device__ int answer() { return 42; }"#);
    let variable = "extern __device__ int answer; __global__ void k(int* x) { *x = answer; }";
    let other = || Source::new("__device__ int other() { return 1; }");
    with_each_compiler(|compiler| {
        for source in [
            Source::new(CALLER),
            Source::new(CALLER).link(other()),
            Source::new(variable).link(other()),
            Source::new(CALLER).link(defines()).link(defines()),
        ] {
            let error = compiler.compile(&source).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Compile && error.to_string().contains("answer"),
                "{error}"
            );
        }
    });
}

/// Compiles a C function with clang, which stands for a library's own build.
fn library(path: &Path, value: u32, options: &[&str]) -> Option<PathBuf> {
    let source = write(
        path.parent()?,
        "library.c",
        format!("int answer(void) {{ return {value}; }}"),
    );
    let mut clang = Command::new(find_clang().ok()?);
    succeeds(
        clang
            .args(["-O2", "-c", "-fPIC"])
            .args(options)
            .arg(source)
            .arg("-o")
            .arg(path),
    );
    Some(path.into())
}

#[test]
fn each_target_links_its_own_library_and_a_changed_one_misses_the_cache() {
    once_is_enough!();
    let folder = tempfile::tempdir().unwrap();
    let (object, archive) = (folder.path().join("a.o"), folder.path().join("-my lib.a"));
    let for_amd = [
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx942",
        "-mcode-object-version=5",
        "-nogpulib",
        "-emit-llvm",
    ];
    let Some(bitcode) = library(&folder.path().join("a.bc"), 1, &for_amd) else {
        skip!("no clang")
    };
    let path = write(folder.path(), "k.cu", CALLER);
    let build = |targets: &[&str]| {
        Build::new()
            .file(&path)
            .link(&bitcode)
            .link(&archive)
            .targets(targets)
            .bundle()
    };
    let [first, second] = [1, 2].map(|value| {
        succeeds(
            Command::new("ar")
                .arg("rc")
                .arg(&archive)
                .arg(library(&object, value, &[]).unwrap()),
        );
        build(&["gfx942", &Target::host().to_string()]).unwrap()
    });
    let [first, second] = [&first, &second].map(|bundle| bundle.units()[0].images());
    assert!(first[0] == second[0] && first[1] != second[1]);
    let error = build(&["gfx1100"]).unwrap_err().to_string();
    assert!(
        error.contains("gfx942") && error.contains("gfx1100"),
        "{error}"
    );
    let error = compile(&Source::new(CALLER).link_library(&bitcode))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("`answer`") && error.contains("a.bc has no code for"),
        "{error}"
    );
}

#[test]
fn a_file_that_is_no_library_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (path, words) in [
        (folder.path().join("absent.a"), "cannot read the library"),
        (
            write(folder.path(), "script.a", "INPUT(/etc/passwd)"),
            "it is not an archive",
        ),
        (write(folder.path(), "empty.a", ""), "it is not an archive"),
    ] {
        let error = compile(&Source::new(CALLER).link_library(path)).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_kernel_links_with_nvshmems_real_device_library() {
    let Some(folder) = std::env::var_os("GPU_TEST_NVSHMEM").map(PathBuf::from) else {
        skip!("the lane `compilers` supplies NVSHMEM")
    };
    let text = "#include <nvshmem.h>
        __global__ void k(int* x) { nvshmem_int_p(x, nvshmem_my_pe(), 1); nvshmem_barrier_all(); }";
    let source = Source::new(text).include_dir(folder.join("../include"));
    let compiler = Compiler::new("sm_90a".parse().unwrap());
    let image = compiler
        .compile(&source.link_library(folder.join("libnvshmem_device.a")))
        .unwrap();
    image.find_kernel("k").unwrap();
    image.find_global("nvshmemi_device_state_d").unwrap();
}
