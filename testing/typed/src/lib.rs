//! A launch with the right arguments compiles:
//!
//! ```
//! # use gpu_core::*;
//! # fn f(kernels: typed::Kernels, stream: &Stream, config: LaunchConfig, x: Buffer<f32>, mut y: Buffer<f32>) {
//! unsafe { kernels.saxpy(stream, config, 2.0, &x, &mut y, 3) };
//! # }
//! ```
//!
//! Swapped arguments do not:
//!
//! ```compile_fail,E0277
//! # use gpu_core::*;
//! # fn f(kernels: typed::Kernels, stream: &Stream, config: LaunchConfig, x: Buffer<f32>, mut y: Buffer<f32>) {
//! unsafe { kernels.saxpy(stream, config, 2.0, &mut y, &x, 3) };
//! # }
//! ```
//!
//! Nor does a missing one:
//!
//! ```compile_fail,E0061
//! # use gpu_core::*;
//! # fn f(kernels: typed::Kernels, stream: &Stream, config: LaunchConfig, x: Buffer<f32>, mut y: Buffer<f32>) {
//! unsafe { kernels.saxpy(stream, config, 2.0, &x, &mut y) };
//! # }
//! ```
//!
//! Nor a number of another type:
//!
//! ```compile_fail,E0308
//! # use gpu_core::*;
//! # fn f(kernels: typed::Kernels, stream: &Stream, config: LaunchConfig, x: Buffer<f32>, mut y: Buffer<f32>) {
//! unsafe { kernels.saxpy(stream, config, 2.0, &x, &mut y, 3usize) };
//! # }
//! ```
//!
//! Nor a buffer of another type:
//!
//! ```compile_fail,E0277
//! # use gpu_core::*;
//! # fn f(kernels: typed::Kernels, stream: &Stream, config: LaunchConfig, x: Buffer<i32>, mut y: Buffer<f32>) {
//! unsafe { kernels.saxpy(stream, config, 2.0, &x, &mut y, 3) };
//! # }
//! ```
//!
//! Nor `&` for an output:
//!
//! ```compile_fail,E0277
//! # use gpu_core::*;
//! # fn f(kernels: typed::Kernels, stream: &Stream, config: LaunchConfig, x: Buffer<f32>, mut y: Buffer<f32>) {
//! unsafe { kernels.saxpy(stream, config, 2.0, &x, &y, 3) };
//! # }
//! ```

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

#[test]
fn each_kind_of_parameter_arrives() -> gpu_core::Result<()> {
    let device = gpu_core::Device::open("cpu")?;
    let (kernels, stream, one) = (
        Kernels::load(&device)?,
        &device.stream()?,
        gpu_core::LaunchConfig::new(1, 1),
    );
    let (mut y, mut weight) = (stream.zeros::<f32>(4)?, stream.zeros::<f64>(1)?);
    let settings = Settings {
        base: Base { letter: 1 },
        weights: [[0.0; 3], [0.0, 0.0, 20.0]],
        is_on: 1,
        mode: 1,
        inner: Settings_inner { x: 300.0 },
        type_: float4 {
            w: 4000.0,
            ..Default::default()
        },
        ..Default::default()
    };
    // SAFETY: each kernel touches one element of each buffer.
    unsafe {
        kernels.saxpy(stream, one, 2.0, &stream.upload(&[3.0])?, &mut y, 1)?;
        kernels.widen_float_half(
            stream,
            one,
            y.slice_mut(1..)?,
            &stream.upload(&[half::f16::from_f32(0.5)])?,
        )?;
        kernels.widen_float_nv_bfloat16(
            stream,
            one,
            y.slice_mut(2..)?,
            &stream.upload(&[half::bf16::from_f32(7.0)])?,
        )?;
        kernels.load_(
            stream,
            one,
            y.slice_mut(3..)?,
            &stream.upload(&9f32.to_ne_bytes())?,
            0,
            4,
        )?;
        kernels.ns_weigh_double_minus2(stream, one, &mut weight, settings, true, 50_000)?;
    }
    assert_eq!(stream.download(&y)?, [6.0, 0.5, 7.0, 9.0]);
    assert_eq!(stream.download(&weight)?, [54_319.0]);
    Ok(())
}
