use serde_json::json;

use crate::{assert_holds, column, fixture, gpu, json, run};

#[test]
fn each_format_shows_its_targets_kernels_and_globals() {
    for (file, format, target) in [
        ("clang-sm_70.ptx", "PTX", "sm_70: PTX version 6.4"),
        ("nvrtc13-sm_90a.cubin", "cubin", "sm_90a: cubin"),
        ("zstd.fatbin", "fatbin", "sm_80: cubin"),
        (
            "gfx90a.hsaco",
            "AMD code object",
            "gfx90a:xnack-: AMD code object version 4",
        ),
        ("zstd.hipfb", "offload bundle", "gfx942: AMD code object"),
        ("x86_64.cpu", "CPU image", "x86_64: CPU image"),
        ("version-1.bundle", "bundle", "source sample.cu"),
    ] {
        let text = run(gpu(&["inspect"]).arg(fixture(file)), 0).out;
        for words in [
            &format!("{file}: {format}, "),
            target,
            "kernel ns::scale<float, 4>(float*, float)",
            "at most 128 threads",
            "global table: 20 bytes",
        ] {
            assert_holds(&text, words);
        }
    }
}

#[test]
fn json_gives_the_layout_of_each_parameter() {
    let report = json(gpu(&["inspect"]).arg(fixture("shapes.ptx")), 0);
    let kernels = &report["units"][0]["images"][0]["kernels"];
    assert_eq!(column(kernels, "name"), ["large", "marked"]);
    assert_eq!(kernels[0]["required_block"], json!([8, 4, 1]));
    assert_eq!(
        kernels[0]["params"],
        json!([
            { "offset": 0, "bytes": 4, "kind": "integer" },
            { "offset": 16, "bytes": 5000, "kind": "value" },
            { "offset": 5016, "bytes": 8, "kind": "pointer" },
        ])
    );
}

#[test]
fn a_bad_file_is_a_failure_that_names_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let cut = folder.path().join("cut.cubin");
    std::fs::write(
        &cut,
        &std::fs::read(fixture("shapes.cubin")).unwrap()[..900],
    )
    .unwrap();
    for (path, words) in [
        (cut, "cut short"),
        (folder.path().into(), "is a folder"),
        (fixture("sample.cu"), "C++ source"),
        (fixture("absent"), "cannot read"),
    ] {
        assert_holds(&json(gpu(&["inspect"]).arg(&path), 1)["error"], words);
        let ran = run(gpu(&["inspect"]).arg(&path), 1);
        assert_holds(ran.err, words);
        assert_eq!(ran.out, "");
    }
}

#[test]
fn control_characters_in_a_file_do_not_reach_the_terminal() {
    let source = gpu_image::Source::new("").name("\x1b[2Jk.cu");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        gpu_image::Bundle::new(vec![gpu_image::Unit::new(Some(source), Vec::new())]).to_bytes(),
    )
    .unwrap();
    assert_holds(
        run(gpu(&["inspect"]).arg(file.path()), 0).out,
        "source ?[2Jk.cu",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_larger_than_the_memory_allowed_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1_900_000_000).unwrap();
    let mut capped = gpu_testkit::command("prlimit");
    capped.args(["--as=1000000000", env!("CARGO_BIN_EXE_gpu"), "inspect"]);
    assert_holds(run(capped.arg(file.path()), 1).err, "no memory");
}
