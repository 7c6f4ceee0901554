//! What compiling alone shows. `cargo xtask test --lane compilers` supplies NVRTC and hiprtc.

use std::env;

use gpu_compile::{Compiler, ErrorKind, Source, Target};

/// The targets that this run is about, each with its compiler.
fn compilers() -> Vec<(Target, Compiler)> {
    let has = |variable| env::var_os(variable).is_some();
    let names: &[_] = match () {
        () if has("GPU_NVRTC_LIBRARY") => &["sm_90"],
        () if has("GPU_HIP_LIBRARY") => &["gfx942", "gfx1100"],
        () if env::var("GPU_TEST_LANE").is_ok_and(|lane| lane == "cpu") => &[],
        () => &["sm_90", "gfx942"],
    };
    let targets = names.iter().map(|name| name.parse().unwrap());
    let all = targets
        .chain([Target::host()])
        .map(|target| (target, Compiler::new(target)));
    all.filter(|(_, compiler)| {
        let error = compiler
            .compile(&Source::new("__global__ void k() {}"))
            .err();
        let absent = error.filter(|it| it.kind() == ErrorKind::NoCompiler);
        absent
            .inspect(|error| gpu_testkit::report_skip(&error.to_string()))
            .is_none()
    })
    .collect()
}

#[test]
fn the_cases_and_the_tiles_build() {
    for (target, compiler) in compilers() {
        if target == Target::host() {
            continue;
        }
        for source in crate::cases::sources()
            .into_iter()
            .chain([crate::tiles::source()])
        {
            let kernels = compiler.compile(&source).unwrap().kernels().len();
            assert_eq!(kernels, source.text().matches("__global__").count());
        }
    }
}

#[test]
fn every_instruction_builds() {
    // One of each vendor's is enough.
    let gpus = compilers()
        .into_iter()
        .filter(|it| matches!(&*it.0.to_string(), "sm_90" | "gfx942"));
    for (_, compiler) in gpus {
        for source in crate::instructions::sources()
            .into_iter()
            .chain([crate::matrices::source()])
        {
            let kernels = compiler.compile(&source).unwrap().kernels().len();
            assert_eq!(kernels, source.text().matches("__global__").count());
        }
    }
}

#[test]
fn what_is_not_translated_is_named_with_its_line_if_a_kernel_reaches_it() {
    let refused = [
        (
            r#"asm volatile("wgmma.fence.sync.aligned;");"#,
            "`wgmma.fence.sync.aligned` is not",
        ),
        (
            r#"asm("add.s32 %0, %0, 1; add.rz.s32 %0, %0, 1;" : "+r"(*x));"#,
            "`add.rz.s32` is not",
        ),
        (
            r#"asm("add.s32 %0, %0;" : "+r"(*x));"#,
            "`add.s32` is not translated with these operands",
        ),
        (
            r#"asm("ld.v4.u32 {%0, %0}, [%1];" : "=r"(*x) : "l"(x));"#,
            "with these operands",
        ),
        (
            r#"asm("mov.u32 %0, %%clusterid.x;" : "=r"(*x));"#,
            "`%clusterid.x` is no operand",
        ),
        (
            r#"asm("ld.local.u32 %0, [%0];" : "+r"(*x));"#,
            "only a shared address",
        ),
        (
            r#"asm("bra elsewhere;");"#,
            "`elsewhere`, outside its statement",
        ),
        (
            r#"asm(".shared .b32 tile[4];");"#,
            "`.shared .b32 tile[4]` is not",
        ),
        (
            r#"asm("{ .reg .pred p;"); asm("{ .reg .pred p;");"#,
            "`p` hides a register",
        ),
        (
            r#"asm("mov.b128 %0, %0;" : "+q"(*x));"#,
            "the constraint \"q\"",
        ),
    ];
    let statements: Vec<_> = refused.iter().map(|case| case.0).collect();
    let text = format!(
        "__device__ void unreached() {{ asm(\"exit;\"); }}\n__global__ void k(int* x) {{\n{}\n}}",
        statements.join("\n")
    );
    for (target, compiler) in compilers() {
        if matches!(target, Target::Nvidia(_)) {
            continue;
        }
        let error = compiler
            .compile(&Source::new(&*text).name("a.cu"))
            .unwrap_err();
        let log = error.to_string();
        assert!(
            error.kind() == ErrorKind::Compile && !log.contains("exit"),
            "{log}"
        );
        for (index, (_, words)) in refused.iter().enumerate() {
            let place = format!("a.cu:{}: error: ", index + 3);
            let is_named = |line: &str| line.starts_with(&place) && line.contains(words);
            assert!(
                log.lines().any(is_named),
                "no {words:?} for {target} in {log}"
            );
        }
    }
}
