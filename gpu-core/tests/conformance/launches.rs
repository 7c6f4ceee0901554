use bytemuck::{Pod, Zeroable};
use gpu_core::{Args, ErrorKind, LaunchConfig};
use gpu_testkit::skip;

use crate::fixture::{POISON, noise, ramp, refused};

const ONE: fn() -> LaunchConfig = || LaunchConfig::new(1, 1);

#[test]
fn a_linear_launch_covers_every_element_and_no_more() {
    let f = fixture!();
    for n in [1, 255, 256, 257, 100_003] {
        let x: Vec<f32> = (0..n + 1).map(|i| (i % 1000) as f32).collect();
        let (input, mut y) = (
            f.stream.upload(&x).unwrap(),
            f.stream.upload(&vec![0.5f32; n + 1]).unwrap(),
        );
        // SAFETY: the kernel touches `n` elements of each.
        unsafe {
            f.stream.launch(
                &f.kernel("saxpy"),
                LaunchConfig::linear(n),
                (2.0f32, &input, &mut y, n as u32),
            )
        }
        .unwrap();
        let expected: Vec<f32> = x[..n].iter().map(|x| 2.0 * x + 0.5).chain([0.5]).collect();
        assert_eq!(f.stream.download(&y).unwrap(), expected);
    }
}

#[test]
fn all_three_axes_reach_the_kernel() {
    let f = fixture!();
    let mut out = f.poisoned(24 * 60);
    // SAFETY: each thread writes its own element.
    unsafe {
        f.stream.launch(
            &f.kernel("coordinates"),
            LaunchConfig::new((4, 3, 2), (5, 4, 3)),
            (&mut out,),
        )
    }
    .unwrap();
    let coordinates = |i: u32, [x, y]: [u32; 2]| (i / (x * y)) << 8 | (i / x % y) << 4 | (i % x);
    let expected: Vec<_> = (0..24 * 60)
        .map(|i| coordinates(i / 60, [4, 3]) << 12 | coordinates(i % 60, [5, 4]))
        .collect();
    assert_eq!(f.get(&out), expected);
}

#[test]
fn scalars_of_every_size_and_structs_arrive_intact() {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C)]
    struct Record(f64, i32, i16, u8, u8);
    let f = fixture!();
    let mut out = f.stream.upload(&[f64::NAN; 10]).unwrap();
    let args = (
        &mut out,
        -3i8,
        2.5f64,
        60_000u16,
        Record(1e100, -7, -300, 1, 200),
        -(1i64 << 40),
        true,
        0.25f32,
    );
    // SAFETY: one thread writes ten elements.
    unsafe { f.stream.launch(&f.kernel("scalars"), ONE(), args) }.unwrap();
    assert_eq!(
        f.stream.download(&out).unwrap(),
        [
            -3.0,
            2.5,
            60_000.0,
            1e100,
            -7.0,
            -300.0,
            200.0,
            -((1u64 << 40) as f64),
            1.0,
            0.25
        ]
    );
}

#[test]
fn thirty_three_arguments_work_from_a_list_and_from_a_tuple() {
    let f = fixture!();
    let (many, mut out) = (f.kernel("many"), f.poisoned(32));
    let mut args = Args::new();
    args.push(&mut out);
    for value in noise(32, 3) {
        args.push(value);
    }
    // SAFETY: one thread writes 32 elements.
    unsafe { f.stream.launch(&many, ONE(), &args) }.unwrap();
    assert_eq!(f.get(&out), noise(32, 3));
    #[rustfmt::skip]
    let tuple = (&mut out, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31);
    // SAFETY: as above.
    unsafe { f.stream.launch(&many, ONE(), tuple) }.unwrap();
    assert_eq!(f.get(&out), (0..32).collect::<Vec<_>>());
}

#[test]
fn wrong_arguments_are_refused_and_nothing_runs() {
    let f = fixture!();
    let (saxpy, invalid) = (f.kernel("saxpy"), ErrorKind::InvalidArgument);
    let (x, mut y) = (
        f.stream.upload(&[1.0f32; 4]).unwrap(),
        f.stream.upload(&[7.0f32; 4]).unwrap(),
    );
    let config = LaunchConfig::linear(4);
    // SAFETY: none of these launches passes the check.
    unsafe {
        let result = f.stream.launch(&saxpy, config, (2.0f64, &x, &mut y, 4u32));
        refused(
            result,
            invalid,
            &[
                "kernel `saxpy`: parameter 0, `a`, is a 4-byte",
                "the argument is an 8-byte f64",
            ],
        );
        refused(
            f.stream
                .launch(&saxpy, config, (2.0f32, &x, &mut y, 4usize)),
            invalid,
            &["parameter 3", "8-byte usize"],
        );
        refused(
            f.stream.launch(&saxpy, config, (2.0f32, &x, &mut y)),
            invalid,
            &["takes 4", "3 were given"],
        );
        refused(
            f.stream
                .launch(&saxpy, config, (2.0f32, &x, &mut y, 4u32, 0u32)),
            invalid,
            &["takes 4", "5 were given"],
        );
        refused(
            f.stream.launch(&saxpy, config, ()),
            invalid,
            &["takes 4", "0 were given"],
        );
        refused(
            f.stream.launch(&saxpy, config, (&x, 2.0f32, &mut y, 4u32)),
            invalid,
            &["parameter 0", "buffer"],
        );
        refused(
            f.stream.launch(&saxpy, LaunchConfig::linear(0), (2.0f32,)),
            invalid,
            &["takes 4"],
        );
    }
    assert_eq!(f.stream.download(&y).unwrap(), [7.0; 4]);
    f.still_works();
}

#[test]
fn a_value_of_the_right_size_but_the_wrong_kind_is_refused() {
    let f = fixture!();
    let (scalars, saxpy, invalid) = (
        f.kernel("scalars"),
        f.kernel("saxpy"),
        ErrorKind::InvalidArgument,
    );
    let (mut out, spare, record) = (f.poisoned(20), f.poisoned(4), [0u64; 2]);
    let (scalars, saxpy, stream) = (&scalars, &saxpy, &f.stream);
    // SAFETY: none of these launches passes the check.
    unsafe {
        let args = (1.0f64, 0i8, 0.0f64, 0u16, record, 0i64, true, 0.0f32);
        refused(
            stream.launch(scalars, ONE(), args),
            invalid,
            &["parameter 0, `out`, is an 8-byte pointer", "f64"],
        );
        let args = (&mut out, 0i8, 0i64, 0u16, record, 0.0f64, true, 0.0f32);
        refused(
            stream.launch(scalars, ONE(), args),
            invalid,
            &["parameter 2, `b`, is an 8-byte float", "i64"],
        );
        let args = (&mut out, 0i8, 0.0f64, 0u16, record, &spare, true, 0.0f32);
        refused(
            stream.launch(scalars, ONE(), args),
            invalid,
            &["parameter 5, `d`, is an 8-byte integer", "buffer"],
        );
        refused(
            stream.launch(saxpy, ONE(), (4u32, &spare, &mut out, 2.0f32)),
            invalid,
            &["parameter 0, `a`, is a 4-byte float", "u32"],
        );
        refused(
            stream.launch(saxpy, ONE(), (2.0f32, &spare, &mut out, 4.0f32)),
            invalid,
            &["parameter 3, `n`, is a 4-byte integer", "f32"],
        );
    }
    assert_eq!(f.get(&out), [POISON; 20]);
}

#[test]
fn impossible_shapes_name_the_axis_and_the_limit() {
    let f = fixture!();
    let limits = f.device.info().limits;
    // SAFETY: the kernel does nothing.
    let launch = |config| unsafe { f.stream.launch(&f.kernel("nothing"), config, ()) };
    let check = |config, parts: &[&str]| {
        refused(
            launch(config),
            ErrorKind::InvalidArgument,
            &[&["kernel `nothing`"], parts].concat(),
        )
    };
    check(LaunchConfig::new(1, 1025), &["block.x is 1025", "1024"]);
    check(LaunchConfig::new(1, (1, 0)), &["block.y is 0"]);
    check(LaunchConfig::new(1, (64, 32)), &["2048 threads", "1024"]);
    check(LaunchConfig::linear(-1), &["negative"]);
    check(LaunchConfig::linear(u64::MAX), &["grid.x"]);
    check(ONE().shared_bytes(1u64 << 32), &["4294967296 bytes"]);
    if let Some(past) = limits.grid[1].checked_add(1) {
        check(
            LaunchConfig::new((1, past), 1),
            &[&format!("grid.y is {past}"), &limits.grid[1].to_string()],
        );
    }
    if limits.threads_per_axis < 1 << 32 {
        check(LaunchConfig::new(1 << 22, 1024), &["axis x", "4294967296"]);
    }
    launch(LaunchConfig::new(2, 1024)).unwrap();
    f.still_works();
}

#[test]
fn launch_bounds_limit_the_block_and_shape_a_linear_launch() {
    let f = fixture!();
    let (narrow, mut out) = (f.kernel("narrow"), f.poisoned(200));
    // SAFETY: the kernel writes at most 200 elements.
    let mut launch = |config| unsafe { f.stream.launch(&narrow, config, (&mut out, 200u32)) };
    refused(
        launch(LaunchConfig::new(2, 128)),
        ErrorKind::InvalidArgument,
        &["128 threads", "kernel's limit is 64"],
    );
    launch(LaunchConfig::linear(200)).unwrap();
    assert_eq!(f.get(&out), [64; 200]);
    // SAFETY: as above.
    unsafe {
        f.stream.launch(
            &narrow,
            LaunchConfig::linear_blocks(200, 48),
            (&mut out, 200u32),
        )
    }
    .unwrap();
    assert_eq!(f.get(&out), [48; 200]);
}

#[test]
fn dynamic_shared_memory_runs_up_to_the_limit_and_not_a_byte_past() {
    let f = fixture!();
    let (kernel, mut out) = (f.kernel("shared_sum"), f.poisoned(1));
    let most = f.device.info().limits.shared_bytes - kernel.limits().static_shared_bytes;
    for bytes in [1, 49_153, most, most + 1] {
        // SAFETY: the kernel uses `bytes` of shared memory, and writes one element.
        let launched = unsafe {
            f.stream.launch(
                &kernel,
                LaunchConfig::new(1, 32).shared_bytes(bytes),
                (&mut out, bytes),
            )
        };
        if bytes > most {
            refused(
                launched,
                ErrorKind::InvalidArgument,
                &[&bytes.to_string(), &most.to_string()],
            );
        } else {
            launched.unwrap();
            assert_eq!(f.get(&out), [(0..bytes).map(|i| i % 251).sum::<u32>()]);
        }
    }
}

#[test]
fn empty_grids_and_buffers_succeed_and_do_nothing() {
    let f = fixture!();
    let (mut out, mut empty) = (f.poisoned(4), f.stream.zeros::<u32>(0).unwrap());
    f.ramp(&mut empty, 1).unwrap();
    // SAFETY: no thread runs in the first, and the second touches no element.
    unsafe {
        f.stream
            .launch(
                &f.kernel("ramp"),
                LaunchConfig::new((1, 0), 4),
                (&mut out, 1u32, 4u32),
            )
            .unwrap();
        f.stream
            .launch(&f.kernel("mix"), ONE(), (&mut out, &empty, 1u32, 0u32))
            .unwrap();
    }
    assert_eq!(f.get(&out), [POISON; 4]);
}

#[test]
fn a_u64_stands_for_a_pointer_and_declared_buffers_are_ordered() {
    let f = fixture!();
    let (mut input, mut out) = (f.poisoned(8), f.poisoned(8));
    let pointers = [out.device_ptr().unwrap(), input.device_ptr().unwrap()];
    f.other()
        .late_copy(&mut input, &f.stream.upload(&noise(8, 4)).unwrap());
    // SAFETY: eight threads touch eight elements of each buffer, and both are declared.
    unsafe {
        f.stream.launch(
            &f.kernel("indirect"),
            LaunchConfig::new(1, 8),
            Args::new().push(pointers).uses(&mut out).uses(&input),
        )
    }
    .unwrap();
    assert_eq!(
        f.other().get(&out),
        noise(8, 4).iter().map(|n| n + 1).collect::<Vec<_>>()
    );
    // SAFETY: the buffer has eight elements, and is only used on this stream from here on.
    unsafe {
        f.stream.launch(
            &f.kernel("ramp"),
            LaunchConfig::linear(8),
            (pointers[0], 2u32, 8u32),
        )
    }
    .unwrap();
    assert_eq!(f.get(&out), ramp(8, 2));
}

#[test]
fn clusters_run_directly_batched_and_captured() {
    let f = fixture!();
    let mut out = f.poisoned(128);
    // SAFETY: the kernel writes at most 128 elements.
    let launch = |out: &mut gpu_core::Buffer<u32>, grid: u32, k: u32| unsafe {
        f.stream.launch(
            &f.kernel("ramp"),
            LaunchConfig::new(grid, 32).cluster(2),
            (out, k, 128u32),
        )
    };
    match launch(&mut out, 4, 1) {
        Err(error) if error.kind() == ErrorKind::Unsupported => skip!("{error}"),
        launched => launched.unwrap(),
    }
    assert_eq!(f.get(&out), ramp(128, 1));
    if f.device.info().target == "sm_90".parse().unwrap() {
        let sixteen = LaunchConfig::new(16, 8).cluster(16);
        // SAFETY: as above.
        unsafe {
            f.stream
                .launch(&f.kernel("ramp"), sixteen, (&mut out, 16u32, 128u32))
        }
        .unwrap();
        assert_eq!(f.get(&out), ramp(128, 16));
    }
    refused(
        launch(&mut out, 3, 0),
        ErrorKind::InvalidArgument,
        &["grid.x is 3", "cluster.x"],
    );
    f.stream
        .batch(|| f.ramp(&mut out, 0).and_then(|()| launch(&mut out, 4, 2)))
        .unwrap();
    assert_eq!(f.get(&out), ramp(128, 2));
    f.stream
        .capture(|| f.ramp(&mut out, 0).and_then(|()| launch(&mut out, 4, 3)))
        .unwrap()
        .launch(&f.stream)
        .unwrap();
    assert_eq!(f.get(&out), ramp(128, 3));
}

#[test]
fn occupancy_is_positive_for_a_block_that_fits() {
    let f = fixture!();
    assert_eq!(f.kernel("narrow").occupancy(128, 0).unwrap(), 0);
    assert!(supported!(f.kernel("narrow").occupancy(64, 0)) >= 1);
}
