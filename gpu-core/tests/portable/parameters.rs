//! What launches are checked against, whatever the spelling and the linkage.

use gpu_core::{ErrorKind, LaunchConfig, Result};
use half::{bf16, f16};

#[track_caller]
fn refused(outcome: Result<()>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(words),
        "{error}"
    );
}

#[test]
fn a_wrong_argument_is_refused_with_its_parameters_name() {
    let kernels = kernels!("parameters.cu");
    let (singles, halves, brains) = (
        kernels.upload(&[0f32; 4]),
        kernels.upload(&[f16::ZERO; 8]),
        kernels.upload(&[bf16::ZERO; 8]),
    );
    let (doubles, bytes) = (kernels.upload(&[0f64; 2]), kernels.upload(&[0u8; 16]));
    for name in ["plain", "from_macro", "inside", "mangled"] {
        let kernel = kernels.library.kernel(name).unwrap();
        macro_rules! try_with {
            // SAFETY: the kernels do nothing.
            ($($argument:expr),*) => { unsafe { kernels.stream.launch(&kernel, LaunchConfig::new(1, 1), ($($argument),*)) } };
        }
        try_with!(&singles, &halves, &singles, 1u64).unwrap();
        try_with!(&bytes, &bytes, &brains, 1i64).unwrap();
        try_with!(brains.cast::<f32>().unwrap(), 0u64, &doubles, 1usize).unwrap();
        refused(
            try_with!(&brains, &halves, &singles, 1u64),
            "parameter 0, `x`, points to f32, but the argument is a buffer of bf16",
        );
        refused(
            try_with!(&doubles, &halves, &singles, 1u64),
            "`x`, points to f32, but the argument is a buffer of f64",
        );
        refused(
            try_with!(&singles, &brains, &singles, 1u64),
            "`y`, points to f16, but the argument is a buffer of bf16",
        );
        refused(
            try_with!(&singles, &halves, 1i64, 1u64),
            "parameter 2, `wide`, is an 8-byte pointer",
        );
        refused(
            try_with!(&singles, &halves, &singles, &bytes),
            "parameter 3, `count`, is an 8-byte integer",
        );
    }
    assert!(kernels.library.globals().is_empty());
}
