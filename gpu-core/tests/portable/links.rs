//! Sources that are linked with each other.

use gpu_core::{Device, ErrorKind, LaunchConfig, Source};
use gpu_image::{Bundle, Unit};
use gpu_testkit::{device, skip};

use crate::Kernels;

fn linked() -> Source {
    let caller = Source::new(include_str!("linked/caller.cu")).name("caller.cu");
    caller.link(
        Source::new(include_str!("linked/callee.cu"))
            .name("callee.cu")
            .define("STEP", 1000),
    )
}

fn check(kernels: &Kernels) {
    let mut out = kernels.poisoned::<i32>(128);
    launch!(
        kernels,
        "outer",
        LaunchConfig::new(2, 64).shared_bytes(256),
        &mut out
    );
    let expected = (0..128).map(|at| {
        let (block, warp, mirrored) = (at / 64, at % 64 / 32, 63 - at % 64);
        mirrored + 64 * block + (496 + 1024 * warp) + 1000 + 7 + 100_000 * 32
    });
    assert_eq!(kernels.download(&out), Vec::from_iter(expected));
    launch!(kernels, "inner", LaunchConfig::new(1, 1), &mut out);
    assert_eq!(kernels.download(&out)[0], 128);
    assert_eq!(
        kernels.download(&kernels.library.global::<i32>("calls").unwrap()),
        [128]
    );
}

#[test]
fn linked_sources_share_functions_variables_and_the_threads_state() {
    let Some(library) = gpu_testkit::compile(&device(), &linked()) else {
        skip!("no compiler for this device")
    };
    let late = library.kernel("typed<short>").unwrap();
    let kernels = Kernels::new(&library);
    check(&kernels);
    let mut out = kernels.poisoned::<i16>(1);
    // SAFETY: one thread writes one element.
    unsafe {
        kernels
            .stream
            .launch(&late, LaunchConfig::new(1, 1), (&mut out,))
    }
    .unwrap();
    assert_eq!(
        kernels.download(&out),
        [128],
        "the instance has the same variable"
    );
    assert_eq!(
        library.kernel("typed<int>").unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
}

#[test]
fn a_bundle_keeps_linked_sources_for_a_device_that_it_has_no_image_for() {
    let bundle = Bundle::new(vec![Unit::new(Some(linked()), Vec::new())]);
    check(&Kernels::new(
        &Device::open("cpu")
            .unwrap()
            .load(&bundle.to_bytes())
            .unwrap(),
    ));
}
