//! `gpu-nvcc` as a command. The lane `dependents` runs the objects that it builds.

use std::fs;
use std::path::Path;
use std::process::Output;

use gpu_core::{Device, LaunchConfig};
use gpu_image::Bundle;

fn nvcc(folder: &Path, targets: &str, arguments: &str) -> Output {
    let mut command = gpu_testkit::command(env!("CARGO_BIN_EXE_gpu-nvcc"));
    command
        .current_dir(folder)
        .env("GPU_TARGETS", targets)
        .env_remove("OUT_DIR");
    gpu_testkit::output(command.args(arguments.split_whitespace()))
}

fn lacks_clang() -> bool {
    let found = gpu_compile::find_clang();
    found
        .inspect_err(|error| gpu_testkit::report_skip(&error.to_string()))
        .is_err()
}

#[track_caller]
fn assert_fails(output: Output, code: i32, words: &str) {
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(code) && error.contains(words),
        "{}: {error}",
        output.status
    );
}

#[test]
fn ptx_holds_what_was_asked_for_and_runs_with_its_files_gone() -> gpu_core::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("headers")).unwrap();
    fs::write(folder.path().join("headers/base.h"), "#define BASE 5").unwrap();
    let source =
        "#include <base.h>\n__global__ void k(int* x) { *x = __CUDA_ARCH__ + BASE * TIMES; }";
    fs::write(folder.path().join("k.cu"), source).unwrap();
    let line = "-gencode=arch=compute_90a,code=sm_90a -arch sm_86 --ptx --default-stream per-thread \
                --output-directory out -Iheaders -D TIMES=2 -O3 -std=c++17 k.cu";
    let output = nvcc(folder.path(), "", line);
    assert!(output.status.success(), "{output:?}");
    let text = fs::read_to_string(folder.path().join("out/k.ptx")).unwrap();
    drop(folder);

    let bundle = Bundle::parse(text.as_bytes())?;
    match bundle.units()[0].images() {
        [image] => assert!(image.ptx_version().is_some() && image.target().to_string() == "sm_86"),
        images => assert!(images.is_empty() && lacks_clang(), "{bundle:?}"),
    }
    let device = Device::open("cpu")?;
    let (stream, kernel) = (
        device.stream()?,
        device
            .load(text.replace('\n', "\r\n").as_bytes())?
            .kernel("k")?,
    );
    let mut x = stream.zeros::<i32>(1)?;
    // SAFETY: one thread writes one element.
    unsafe { stream.launch(&kernel, LaunchConfig::new(1, 1), (&mut x,))? };
    assert_eq!(stream.download(&x)?, [870]);
    assert!(device.load(&text.as_bytes()[..text.len() / 2]).is_err());
    Ok(())
}

#[test]
fn what_is_wrong_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let run = |targets, line| nvcc(folder.path(), targets, line);
    fs::write(
        folder.path().join("k.cu"),
        "__global__ void k() {\n    undeclared();\n}",
    )
    .unwrap();
    fs::write(
        folder.path().join("h.cu"),
        "__global__ void k() {\n}\nvoid f() { cudaGraphLaunch(0, 0); }",
    )
    .unwrap();
    assert_fails(run("", "--ptx k.cu --dlto"), 2, "`--dlto`");
    assert_fails(run("", "--ptx k.cu --fmad=false"), 2, "--fmad=false");
    assert_fails(run("", "--ptx k.cu -arch=gfx942"), 2, "`gfx942`");
    assert_fails(run("", "--ptx k.cu -o"), 2, "`-o` needs a value");
    assert_fails(run("", "k.cu"), 2, "links no programs");
    assert_fails(run("", "--ptx absent.cu"), 1, "absent.cu");
    assert_fails(run("", "--ptx k.cu h.cu -o both.ptx"), 1, "2 inputs");
    assert_fails(run("sm_x", "--ptx h.cu"), 1, "GPU_TARGETS");
    if lacks_clang() {
        return;
    }
    assert_fails(run("", "--ptx k.cu"), 1, "undeclared");
    assert_fails(run("", "-c h.cu"), 1, "h.cu:3");
}

#[test]
fn a_library_replaces_the_old_one_and_keeps_files_of_one_name() {
    if lacks_clang() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    for name in ["first", "second"] {
        fs::create_dir(folder.path().join(name)).unwrap();
        fs::write(
            folder.path().join(name).join("k.c"),
            format!("void from_{name}(void) {{}}"),
        )
        .unwrap();
        assert!(
            nvcc(folder.path(), "", &format!("-c {name}/k.c -odir {name}"))
                .status
                .success()
        );
    }
    let holds = |inputs: &str| {
        assert!(
            nvcc(folder.path(), "", &format!("--lib -o libk.a {inputs}"))
                .status
                .success()
        );
        let archive = fs::read(folder.path().join("libk.a")).unwrap();
        ["from_first", "from_second"].map(|name| String::from_utf8_lossy(&archive).contains(name))
    };
    assert_eq!(holds("first/k.o second/k.o"), [true, true]);
    assert_eq!(holds("second/k.c"), [false, true]);
}
