//! Kernels, parameters and globals are found however they are declared.

use std::sync::LazyLock;

use gpu_core::{ErrorKind, LaunchConfig, Result, Source};

use crate::{Fixture, assert_error};

fn declarations() -> Result<Fixture> {
    let source = Source::new(include_str!("declarations.cu"));
    Fixture::from_source(
        &source
            .instantiate("outer::add<int>")
            .instantiate("outer::add<int, 5 + 6>"),
    )
}

static KERNELS: LazyLock<Fixture> = LazyLock::new(|| declarations().unwrap());

fn one_thread() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

#[test]
fn every_form_of_kernel_is_found_by_its_source_name() -> Result<()> {
    let names = [
        "add_one",
        "add_two",
        "internal",
        "outer::(anonymous namespace)::hidden",
        "c_in_namespace",
        "outer::add<int>",
        "outer::add<int, 0>",
        "outer::add<int, 8>",
        "overloaded(int*)",
        "named",
        "outer::add<int, 5 + 6>",
        "use_empty",
    ];
    for (name, amount) in names.into_iter().zip(1..) {
        assert_eq!(
            KERNELS.run(name, one_thread(), &[100])?,
            [100 + amount],
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn launch_bounds_may_depend_on_template_arguments() -> Result<()> {
    KERNELS.run("outer::add<int, 8>", LaunchConfig::new(1, 256), &[0])?;
    let too_many = KERNELS.run("outer::add<int, 8>", LaunchConfig::new(1, 257), &[0]);
    assert_error(too_many, ErrorKind::InvalidArgument, &["257", "256"]);
    Ok(())
}

#[test]
fn parameters_of_mixed_sizes_arrive_intact() -> Result<()> {
    let Fixture { stream, .. } = &*KERNELS;
    let kernel = KERNELS.kernel("mixed")?;
    let mut out = stream.upload(&[0])?;
    let padded = [30, 2.5f64.to_bits()];
    // SAFETY: the kernel writes one element.
    unsafe {
        stream.launch(
            &kernel,
            one_thread(),
            (&mut out, -7i8, padded, 0i16, 400f32, 1u8),
        )?;
        let swapped = stream.launch(
            &kernel,
            one_thread(),
            (&mut out, -7i8, padded, 0i16, 400i32, 1u8),
        );
        assert_error(swapped, ErrorKind::InvalidArgument, &["float"]);
    }
    assert_eq!(stream.download(&out)?, [-7 + 30 + 1000 + 1]);
    Ok(())
}

#[test]
fn dynamic_shared_arrays_of_any_name_and_type_are_the_same_memory() -> Result<()> {
    let found = KERNELS.run(
        "alias_dynamic_shared",
        one_thread().shared_bytes(8),
        &[0; 7],
    )?;
    assert_eq!(found, [2, 3, 0x0403, 0x0403_0201, 0x0403_0201, 4, 77]);
    Ok(())
}

#[test]
fn host_writes_globals_and_each_load_has_its_own() -> Result<()> {
    let (first, second) = (declarations()?, declarations()?);
    first.stream.write(
        &mut first.library.global("tables::never_written_by_a_kernel")?,
        &[5, 6],
    )?;
    first
        .stream
        .write(&mut first.library.global("tables::constant")?, &[7, 8, 9])?;
    assert_eq!(
        first.run("use_globals", one_thread(), &[2; 4])?,
        [2, 41, 6, 9]
    );
    assert_eq!(
        first.run("use_globals", one_thread(), &[0; 4])?,
        [0, 42, 6, 7]
    );
    assert_eq!(
        second.run("use_globals", one_thread(), &[2; 4])?,
        [2, 41, 0, 3]
    );
    Ok(())
}

fn assert_rejected(text: &str, phrases: &[&str]) {
    let device = &KERNELS.device;
    assert_error(
        device.compile_source(&Source::new(text).name("mine.cu")),
        ErrorKind::Compile,
        phrases,
    );
}

#[test]
fn error_in_a_kernel_shows_the_line_as_it_was_written() {
    let line = "__global__ void k(int* x) { extern __shared__ int s[]; *x = ONE + typo; } // why";
    assert_rejected(
        &format!("#define ONE 1\n\n{line}\n"),
        &["mine.cu:3", "typo", line],
    );
}

#[test]
fn function_that_is_never_defined_is_named() {
    assert_rejected(
        "__device__ int lost(float); __global__ void k(int* x) { *x = lost(1); }",
        &["`lost`"],
    );
}

#[test]
fn global_that_needs_code_to_initialise_it_is_refused() {
    assert_rejected(
        "__device__ long long start = clock64(); __global__ void k() {}",
        &["constant initialiser"],
    );
}
