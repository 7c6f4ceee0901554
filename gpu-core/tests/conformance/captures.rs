//! What a capture's closure may not do, and how its temporaries share memory.

use gpu_core::{Args, Buffer, ErrorKind, LaunchConfig, Result};

use crate::fixture::{GLOBALS, MIB, POISON, mix, noise, ramp, ran_in_child_with_a_pool, refused};

#[track_caller]
fn overtakes<T: std::fmt::Debug>(result: Result<T>) {
    refused(result, ErrorKind::InvalidArgument, &["capture", "not run"]);
}

#[test]
fn nothing_in_a_capture_reads_ahead_of_a_write_that_it_has_recorded() {
    let f = fixture!();
    let (other, weights) = (f.other(), f.stream.zeros::<u32>(1).unwrap());
    let [mut x, mut copy] = [(); 2].map(|()| f.stream.zeros::<u32>(1).unwrap());
    let mut host = f.device.pinned::<u32>(1).unwrap();
    let library = f.device.compile(GLOBALS).unwrap();
    let steps = || {
        f.mix(&mut x, &weights, 5)?;
        overtakes(other.stream.copy(&mut copy, &x));
        overtakes(other.stream.download(&x));
        f.stream.copy(&mut host, &x)?;
        overtakes(host.read());
        let (count, one) = (library.kernel("count")?, LaunchConfig::new(1, 1));
        // SAFETY: one thread touches one of its library's globals.
        unsafe { f.stream.launch(&count, one, (0u32,)) }?;
        overtakes(other.stream.download(&library.global::<i32>("counters")?));
        // What the capture only reads may be read.
        other.mix(&mut copy, &weights, 7)
    };
    f.stream.capture(steps).unwrap().launch(&f.stream).unwrap();
    assert_eq!((f.get(&x), f.get(&copy)), (vec![5], vec![7]));
    assert_eq!(*host.read().unwrap(), [5]);
}

#[test]
fn nothing_in_a_capture_writes_ahead_of_a_read_that_it_has_recorded() {
    let f = fixture!();
    let (mut host, mut out) = (f.device.pinned::<u32>(1).unwrap(), f.poisoned(3));
    overtakes(f.stream.capture(|| {
        (0..3).try_for_each(|n| {
            host.write()?[0] = n as u32 + 1;
            f.stream.copy(&mut out.slice_mut(n..=n)?, &host)
        })
    }));
    let mut input = f.poisoned(3);
    overtakes(f.stream.capture(|| {
        f.stream.copy(&mut out, &input)?;
        f.other().stream.write(&mut input, &[1, 2, 3])
    }));
    assert_eq!([f.get(&out), f.get(&input)], [[POISON; 3]; 2]);
}

#[test]
fn fifty_temporaries_of_a_capture_take_turns_in_the_same_memory() {
    if ran_in_child_with_a_pool() {
        return;
    }
    let f = fixture!();
    let (mut out, mut expected) = (f.stream.zeros(8).unwrap(), vec![0; 8]);
    let step = |k| {
        let mut temporary = f.stream.alloc::<u32>(16 * MIB)?;
        let mut end = temporary.slice_mut(16 * MIB - 8..)?;
        f.ramp(&mut end, k)?;
        mix(&mut expected, &ramp(8, k), 1);
        f.mix(&mut out, &end, 1)
    };
    let graph = f.stream.capture(|| (0..50).try_for_each(step)).unwrap();
    let stats = f.device.pool_stats().unwrap();
    assert_eq!(
        (stats.live_bytes / MIB, stats.peak_live_bytes / MIB),
        (64, 128)
    );
    graph.launch(&f.stream).unwrap();
    assert_eq!(f.get(&out), expected);
}

#[test]
fn a_captures_temporaries_never_share_memory_that_the_program_can_see() {
    let f = fixture!();
    let (mut out, mut late) = (f.stream.zeros(32).unwrap(), None);
    let mut weights = Some(f.stream.upload(&noise(32, 1)).unwrap());
    let scribble = || f.ramp(&mut f.stream.alloc::<u32>(32)?, 9);
    let steps = || {
        scribble()?;
        // Filled beforehand, and gone once it has been used.
        f.mix(&mut out, &weights.take().unwrap(), 0)?;
        scribble()?;
        // Filled afterwards.
        f.mix(&mut out, late.insert(f.stream.alloc(32)?), 0)?;
        scribble()?;
        // Reached through a struct.
        let (mut input, mut hidden): (_, Buffer<u32>) = (f.stream.alloc(32)?, f.stream.alloc(32)?);
        f.ramp(&mut input, 3)?;
        let mut args = Args::new();
        args.push([hidden.device_ptr()?, input.device_ptr()?]);
        args.uses(&mut hidden).uses(&input);
        // SAFETY: each of 32 threads touches one element of the two declared buffers.
        unsafe {
            f.stream
                .launch(&f.kernel("indirect"), LaunchConfig::new(1, 32), &args)
        }?;
        f.mix(&mut out, &hidden, 0)?;
        drop((input, hidden));
        scribble()
    };
    let graph = f.stream.capture(steps).unwrap();
    f.stream.write(&mut late.unwrap(), &noise(32, 2)).unwrap();
    let mut expected = vec![0; 32];
    for _ in 0..2 {
        graph.launch(&f.stream).unwrap();
        [noise(32, 1), noise(32, 2), ramp(32, 4)]
            .iter()
            .for_each(|input| mix(&mut expected, input, 0));
    }
    assert_eq!(f.get(&out), expected);
}

#[test]
fn a_batch_and_a_capture_pass_on_the_callers_own_error() {
    let f = fixture!();
    let mut out = f.poisoned(4);
    let mut step = |k: &str| -> Result<(), Box<dyn std::error::Error>> {
        f.ramp(&mut out, 1)?;
        Ok(f.ramp(&mut out, k.parse()?)?)
    };
    let errors = [
        f.stream.try_batch(|| step("x")).err(),
        f.stream.try_capture(|| step("x")).err(),
    ];
    assert!(
        errors
            .into_iter()
            .all(|error| error.unwrap().is::<std::num::ParseIntError>())
    );
    let graph = f.stream.try_capture(|| step("2")).unwrap();
    assert_eq!(f.get(&out), ramp(4, 1));
    graph.launch(&f.stream).unwrap();
    assert_eq!(f.get(&out), ramp(4, 2));
}
