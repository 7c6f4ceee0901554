//! The math library, its fast forms and the rounding modes.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use bytemuck::Pod;
use gpu_core::LaunchConfig;

use crate::{Kernels, words};

// Rust's standard library has no stable form of these.
unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
    safe fn tgamma(x: f64) -> f64;
    safe fn lgamma(x: f64) -> f64;
    safe fn asinh(x: f64) -> f64;
    safe fn acosh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
    safe fn remainder(x: f64, y: f64) -> f64;
}

macro_rules! math {
    ($($setting:tt)*) => {
        kernels!("math.cu", instantiate("math<float>"), instantiate("math<double>") $($setting)*)
    };
}

/// A name, the error allowed in units of the type's epsilon, and the reference.
type Function = (&'static str, f64, fn(f64, f64) -> f64);

#[rustfmt::skip]
const FUNCTIONS: &[Function] = &[
    ("sqrt", 0.0, |x, _| x.sqrt()), ("rsqrt", 2.0, |x, _| 1.0 / x.sqrt()), ("cbrt", 3.0, |x, _| x.cbrt()),
    ("exp", 2.0, |x, _| x.exp()), ("exp2", 2.0, |x, _| x.exp2()), ("exp10", 2.0, |x, _| 10f64.powf(x)),
    ("expm1", 2.0, |x, _| x.exp_m1()), ("log", 2.0, |x, _| x.ln()), ("log2", 2.0, |x, _| x.log2()),
    ("log10", 2.0, |x, _| x.log10()), ("log1p", 2.0, |x, _| x.ln_1p()), ("sin", 2.0, |x, _| x.sin()),
    ("cos", 2.0, |x, _| x.cos()), ("tan", 4.0, |x, _| x.tan()), ("sincos.0", 2.0, |x, _| x.sin()),
    ("sincos.1", 2.0, |x, _| x.cos()), ("asin", 3.0, |x, _| x.asin()), ("acos", 3.0, |x, _| x.acos()),
    ("atan", 2.0, |x, _| x.atan()), ("sinh", 3.0, |x, _| x.sinh()), ("cosh", 3.0, |x, _| x.cosh()),
    ("tanh", 3.0, |x, _| x.tanh()), ("asinh", 3.0, |x, _| asinh(x)), ("acosh", 4.0, |x, _| acosh(x)),
    ("atanh", 3.0, |x, _| atanh(x)), ("erf", 3.0, |x, _| erf(x)), ("erfc", 8.0, |x, _| erfc(x)),
    ("tgamma", 16.0, |x, _| tgamma(x)), ("lgamma", 32.0, |x, _| lgamma(x)), ("floor", 0.0, |x, _| x.floor()),
    ("ceil", 0.0, |x, _| x.ceil()), ("trunc", 0.0, |x, _| x.trunc()), ("round", 0.0, |x, _| x.round()),
    ("rint", 0.0, |x, _| x.round_ties_even()), ("fabs", 0.0, |x, _| x.abs()),
    ("modf", 0.0, |x, _| if x.is_infinite() { 0.0 } else { x.fract() }), ("frexp", 0.0, |x, _| x),
    ("ldexp", 0.0, |x, _| x * 2f64.powi(-140)), ("normcdf", 2000.0, |x, _| erfc(-x * FRAC_1_SQRT_2) / 2.0),
    ("pow", 4.0, f64::powf), ("atan2", 3.0, f64::atan2), ("hypot", 3.0, f64::hypot), ("fmod", 0.0, |x, y| x % y),
    ("remainder", 0.0, |x, y| remainder(x, y)), ("fmin", 0.0, f64::min), ("fmax", 0.0, f64::max),
    ("copysign", 0.0, f64::copysign), ("fma", 1.0, |x, y| x.mul_add(y, y)),
];

/// Every pair of special values, then values of every size, most of them ordinary.
fn arguments() -> (Vec<f64>, Vec<f64>) {
    let special = [
        0.0,
        -0.0,
        1.0,
        -1.0,
        2.0,
        -3.0,
        0.5,
        2.5,
        1e-40,
        1e-310,
        88.5,
        709.5,
        3e38,
        f64::INFINITY,
        -f64::INFINITY,
        f64::NAN,
    ];
    let random = |seed| {
        words(1500, seed)
            .into_iter()
            .zip(words(1500, seed + 1))
            .map(|(digits, size)| {
                let range = [2, 4, 8, 120, 1000][size as usize % 5];
                f64::from(digits.cast_signed()) / 2147483001.3
                    * 2f64.powi((size / 5 % (2 * range)) as i32 - range as i32)
            })
    };
    let xs = special
        .iter()
        .flat_map(|&x| special.map(|_| x))
        .chain(random(13));
    let ys = special.iter().flat_map(|_| special).chain(random(15));
    (xs.collect(), ys.collect())
}

fn check<T: Pod + Into<f64>>(
    gpu: &Kernels,
    kernel: &str,
    narrow: fn(f64) -> T,
    epsilon: f64,
    smallest: f64,
) {
    let (xs, ys) = arguments();
    let [xs, ys] = [xs, ys].map(|values| values.into_iter().map(narrow).collect::<Vec<_>>());
    let n = xs.len();
    let (x, y, mut out) = (
        gpu.upload(&xs),
        gpu.upload(&ys),
        gpu.poisoned::<T>(n * FUNCTIONS.len()),
    );
    launch!(
        gpu,
        kernel,
        LaunchConfig::linear(n),
        &x,
        &y,
        &mut out,
        n as i32
    );
    let mut failures = Vec::new();
    for (&(name, allowed, reference), results) in FUNCTIONS.iter().zip(gpu.download(&out).chunks(n))
    {
        let cases = (0..n).map(|i| (xs[i].into(), ys[i].into(), results[i].into()));
        let mut wrong = cases.filter_map(|(x, y, got): (f64, f64, f64)| {
            let expected: f64 = narrow(reference(x, y)).into();
            // lgamma crosses zero, where no library keeps its relative accuracy.
            let scale = expected
                .abs()
                .max(if name == "lgamma" { 1.0 } else { smallest });
            let close = expected.is_finite() && (got - expected).abs() <= allowed * epsilon * scale;
            let right = close || got == expected || (got.is_nan() && expected.is_nan());
            (!right).then(|| format!("{name}({x:e}, {y:e}) is {got:e}, not {expected:e}"))
        });
        failures.extend(wrong.by_ref().take(3));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn check_both_types(gpu: &Kernels) {
    check(
        gpu,
        "math<float>",
        |x| x as f32,
        f32::EPSILON.into(),
        f32::MIN_POSITIVE.into(),
    );
    check(gpu, "math<double>", |x| x, f64::EPSILON, f64::MIN_POSITIVE);
}

#[test]
fn math_functions_are_accurate_and_keep_special_values() {
    check_both_types(&math!());
}

/// Clang's GPU builds have no vendor library, and use this one.
#[test]
fn the_built_in_math_library_is_as_accurate() {
    if gpu_testkit::lane().starts_with(['h', 'o']) {
        gpu_testkit::skip!("the CPU lanes run this same code");
    }
    check_both_types(&math!(, define("GPU_SOFT_MATH", 1)));
}

#[test]
fn fast_forms_and_special_functions_are_close() {
    let gpu = math!();
    let xs: Vec<f32> = (1..200).map(|i| i as f32 / 200.0).collect();
    let (input, mut out) = (gpu.upload(&xs), gpu.poisoned::<f32>(19 * xs.len()));
    launch!(
        gpu,
        "fast_and_special",
        LaunchConfig::linear(xs.len()),
        &input,
        &mut out,
        xs.len() as i32
    );
    let out = gpu.download(&out);
    for (i, x) in xs.iter().map(|&x| f64::from(x)).enumerate() {
        #[rustfmt::skip]
        let expected = [
            x.exp(), 10f64.powf(x), x.ln(), x.log2(), x.log10(), x.sin(), x.cos(), x.tan(), x.powf(2.5), 1.0 / (1.0 + x),
            (3.0 * x - 1.0).clamp(0.0, 1.0), (9.0 * PI * x).sin(), (9.0 * PI * x).cos(), x, x, x, (x * x).exp() * erfc(x),
            (x * x + 13.0).sqrt(), ((i % 5) as f64).sqrt() + f64::from(1 << (i % 3)),
        ];
        for (row, expected) in expected.into_iter().enumerate() {
            let got = f64::from(out[row * xs.len() + i]);
            assert!(
                (got - expected).abs() < 5e-6,
                "function {row} of {x} is {got}, not {expected}"
            );
        }
    }
}

#[test]
fn each_rounding_mode_picks_its_neighbour() {
    let gpu = math!();
    // Sums and products of these are exact as doubles.
    let values = |seed| {
        words(500, seed)
            .into_iter()
            .map(|word| word.cast_signed() as f32 / 524_287.0)
            .collect::<Vec<_>>()
    };
    let (xs, ys) = (values(17), values(18));
    let (x, y, mut out) = (
        gpu.upload(&xs),
        gpu.upload(&ys),
        gpu.poisoned::<f32>(32 * 500),
    );
    launch!(
        gpu,
        "rounding",
        LaunchConfig::linear(500),
        &x,
        &y,
        &mut out,
        500
    );
    let out = gpu.download(&out);
    let modes = |exact: f64| {
        let nearest = exact as f32;
        let up = if f64::from(nearest) < exact {
            nearest.next_up()
        } else {
            nearest
        };
        let down = if f64::from(nearest) > exact {
            nearest.next_down()
        } else {
            nearest
        };
        [nearest, if exact < 0.0 { up } else { down }, up, down]
    };
    let whole = |x: f32| [x.round_ties_even(), x.trunc(), x.ceil(), x.floor()];
    for i in 0..500 {
        let (x, y) = (f64::from(xs[i]), f64::from(ys[i]));
        let exact = [
            x + y,
            x * y,
            x / y,
            x.abs().sqrt(),
            x * y,
            xs[i].to_bits().cast_signed().into(),
        ];
        let integers = [
            whole(xs[i] * 1e6).map(|x| x as i32 as f32),
            whole(xs[i]).map(|x| x as u32 as f32),
        ];
        let expected: Vec<f32> = exact
            .map(modes)
            .into_iter()
            .chain(integers)
            .flatten()
            .collect();
        assert_eq!(
            out[i..].iter().step_by(500).copied().collect::<Vec<_>>(),
            expected,
            "for {x} and {y}"
        );
    }
}

#[test]
fn gpu_fuse_fuses_a_product_and_a_sum_unless_either_names_its_rounding() {
    let gpu = kernels!("fused.cu", define("GPU_FUSE", 1));
    let (step, mut out) = (1. / 4096f32, gpu.poisoned::<f32>(4));
    let (x, c) = (gpu.upload(&[1. + step; 4]), -1. - 2. * step);
    launch!(gpu, "fused", LaunchConfig::new(1, 1), &x, c, &mut out);
    let fused = match &*gpu.library.device().info().target.to_string() {
        "x86_64" => 0.,
        _ => step * step,
    };
    assert_eq!(gpu.download(&out), [fused, 0., 0., 0.]);
}
