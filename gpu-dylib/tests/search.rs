//! Each case builds a tiny library, and searches for it in a child process with its own variables.
#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::process::Command;

use gpu_dylib::{Search, Vendor};

const NAME: &str = "libgpudylibtest.so.7";

/// Builds a library whose `answer()` returns `answer`. The C compiler is Rust's own linker.
fn install(folder: PathBuf, answer: i32) -> PathBuf {
    std::fs::create_dir_all(&folder).unwrap();
    let source = folder.join("answer.c");
    std::fs::write(&source, format!("int answer(void) {{ return {answer}; }}")).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", &format!("-Wl,-soname,{NAME}"), "-o"]);
    assert!(
        cc.arg(folder.join(NAME))
            .arg(source)
            .status()
            .unwrap()
            .success()
    );
    folder
}

/// What a child process finds from `folder`, with these variables.
fn search(folder: &Path, variables: &[(&str, &dyn AsRef<std::ffi::OsStr>)]) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .args(["--exact", "child", "--ignored", "--nocapture"])
        .current_dir(folder);
    child.envs(variables.iter().map(|(name, value)| (name, value.as_ref())));
    let output = String::from_utf8(child.output().unwrap().stdout).unwrap();
    output
        .split_once("result: ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .to_owned()
}

#[test]
#[ignore = "the other tests run it as a child process"]
fn child() {
    let vendor = if std::env::var_os("AMD").is_some() {
        Vendor::Amd
    } else {
        Vendor::Nvidia
    };
    let search = Search::new("test library", "TEST_LIBRARY")
        .names([NAME])
        .vendor(vendor);
    // SAFETY: `install` built the library, with this signature.
    let found = unsafe {
        search.open_with(|library| {
            match library.symbol::<extern "C" fn() -> i32>("answer").unwrap()() {
                34 => {
                    library.unload();
                    Err("it is a stub".to_owned())
                }
                answer => Ok(answer),
            }
        })
    };
    println!(
        "result: {}",
        found.map_or_else(|error| error.to_string(), |answer| answer.to_string())
    );
}

#[test]
fn finds_a_versioned_name_under_each_vendor_variable() {
    for (variable, inside, vendor) in [
        ("CUDA_PATH", "lib64", "NVIDIA"),
        ("CUDA_HOME", "lib", "NVIDIA"),
        ("CONDA_PREFIX", "lib", "NVIDIA"),
        (
            "VIRTUAL_ENV",
            "lib/python3.12/site-packages/nvidia/cu13/lib",
            "NVIDIA",
        ),
        ("ROCM_PATH", "lib", "AMD"),
        ("ROCM_PATH", "core-7.11/lib", "AMD"),
        ("HIP_PATH", "lib", "AMD"),
    ] {
        let root = tempfile::Builder::new()
            .prefix("é tools")
            .tempdir()
            .unwrap();
        install(root.path().join(inside), 5);
        assert_eq!(
            search(Path::new("/"), &[(variable, &root.path()), (vendor, &"1")]),
            "5",
            "{variable}"
        );
    }
}

#[test]
fn the_override_takes_a_file_or_a_folder_and_never_falls_back() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let (usual, chosen) = (
        install(root.join("usual"), 1),
        install(root.join("chosen"), 2),
    );
    let with = |path: &Path| {
        search(
            root,
            &[("LD_LIBRARY_PATH", &usual), ("TEST_LIBRARY", &path)],
        )
    };
    assert_eq!(with(&chosen), "2");
    assert_eq!(with(&chosen.join(NAME)), "2");
    assert_eq!(with(Path::new("")), "1");
    assert!(with(&root.join("typo.so")).contains("typo.so"));
    assert!(with(&chosen.join("answer.c")).contains("answer.c: "));
}

#[test]
fn a_stub_gives_way_to_the_real_library_and_is_named_when_alone() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let (stub, real) = (
        install(root.join("stubs"), 34),
        install(root.join("real"), 9),
    );
    let both = std::env::join_paths([&stub, &real]).unwrap();
    assert_eq!(search(root, &[("LD_LIBRARY_PATH", &both)]), "9");
    let alone = search(root, &[("LD_LIBRARY_PATH", &stub)]);
    assert!(
        alone.contains("it is a stub") && alone.contains("TEST_LIBRARY"),
        "{alone}"
    );
}

#[test]
fn the_current_folder_is_never_searched() {
    let root = tempfile::tempdir().unwrap();
    let here = install(root.path().join("lib"), 3);
    for variable in [
        ("LD_LIBRARY_PATH", ":/nowhere"),
        ("LD_LIBRARY_PATH", "."),
        ("CUDA_PATH", ".."),
    ] {
        let result = search(&here, &[(variable.0, &variable.1)]);
        assert!(
            result.starts_with("found no usable test library"),
            "{variable:?}: {result}"
        );
    }
}
