//! Allocations and copies.

use std::cell::RefCell;

use anyhow::{Result, ensure};

use super::report::{Drift, Size};
use super::{Contenders, Row, duel};
use crate::{floats, noise};

const MIB: usize = 1 << 20;

pub(super) fn allocations(Contenders { ours, cudarc, .. }: &Contenders) -> Result<[Row; 2]> {
    let (stream, theirs) = (&ours.stream, &cudarc.stream);
    // SAFETY: no element is read before it is written.
    let their_alloc = |bytes: usize| unsafe { theirs.alloc::<f32>(bytes / 4) };
    let small = duel(
        101,
        1000,
        || {
            Ok((0..1000).try_for_each(|_| {
                stream
                    .alloc::<f32>(MIB / 4)
                    .map(|buffer| drop(std::hint::black_box(buffer)))
            })?)
        },
        || Ok((0..1000).try_for_each(|_| their_alloc(MIB).map(drop))?),
    )?;
    let (input, their_input) = (
        stream.upload(&floats(256))?,
        theirs.clone_htod(&floats(256))?,
    );
    let large = duel(
        101,
        1,
        || {
            Ok(ours
                .launch(0, &input, &input, &mut stream.alloc(16 * MIB)?, 256, 1.0)
                .and_then(|()| stream.synchronize())?)
        },
        || {
            cudarc.launch(
                0,
                &their_input,
                &their_input,
                &mut their_alloc(64 * MIB)?,
                256,
                1.0,
            )?;
            Ok(theirs.synchronize()?)
        },
    )?;
    Ok([
        Row::new("Allocate and drop 1 MiB", "cudarc", small, 10.0),
        Row::new("Allocate 64 MiB, launch, drop, wait", "cudarc", large, 10.0),
    ])
}

/// Every power of four, between a `Vec` and an existing buffer, until the data has arrived.
pub(super) fn copies(
    Contenders { ours, cudarc, .. }: &Contenders,
) -> Result<(Vec<Row>, Vec<Size>)> {
    let (stream, theirs) = (&ours.stream, &cudarc.stream);
    let (mut headline, mut sizes) = (Vec::new(), Vec::new());
    for bytes in (1..=15).map(|power| 4usize.pow(power)) {
        // Both sides use the same vectors, since where their pages happen to lie moves the time by a fifth.
        let (data, back) = (noise(bytes / 4), RefCell::new(vec![1; bytes / 4]));
        let (mut buffer, mut their_buffer) =
            (stream.zeros(bytes / 4)?, theirs.alloc_zeros(bytes / 4)?);
        let rounds = ((1 << 30) / bytes)
            .clamp(3, 500)
            .max(if bytes < 1 << 30 { 11 } else { 3 })
            | 1;
        let up = duel(
            rounds,
            1,
            || {
                Ok(stream
                    .write(&mut buffer, &data)
                    .and_then(|()| stream.synchronize())?)
            },
            || {
                Ok(theirs
                    .memcpy_htod(&data, &mut their_buffer)
                    .and_then(|()| theirs.synchronize())?)
            },
        )?;
        let down = duel(
            rounds,
            1,
            || Ok(stream.read(&buffer, &mut back.borrow_mut())?),
            || Ok(theirs.memcpy_dtoh(&their_buffer, &mut *back.borrow_mut())?),
        )?;
        ensure!(
            stream.download(&buffer)? == data && theirs.clone_dtoh(&their_buffer)? == data,
            "{bytes} bytes did not make the round trip"
        );
        if bytes == 256 * MIB {
            headline.push(Row::new("Upload 256 MiB from a Vec", "cudarc", up, 5.0).moving(bytes));
            headline
                .push(Row::new("Download 256 MiB into a Vec", "cudarc", down, 2.5).moving(bytes));
        }
        sizes.push(Size { bytes, up, down });
    }
    Ok((headline, sizes))
}

/// How memory moves over a million launches, each with an allocation, after a warm-up. A quarter are
/// plain, a quarter are batched with one grid, and half are batched with grids that vary.
pub(super) fn drift(Contenders { device, ours, .. }: &Contenders) -> Result<Drift> {
    let (stream, input) = (&ours.stream, ours.stream.upload(&floats(500_256))?);
    let rounds = |count: usize| -> Result<[i64; 2]> {
        for round in 0..count {
            let steps = || {
                (0..1000).try_for_each(|step| {
                    let len = 256 + (round * 1000 + step) * 7919 % 500_000;
                    let n = if round % 2 == 0 { 256 } else { len as u32 };
                    ours.launch(step % 10, &input, &input, &mut stream.alloc(len)?, n, 1.0)
                })
            };
            if round % 4 == 0 {
                steps()
            } else {
                stream.batch(steps)
            }?;
        }
        stream.synchronize()?;
        let statm = std::fs::read_to_string("/proc/self/statm")?;
        Ok([
            statm.split(' ').nth(1).unwrap_or_default().parse::<i64>()? * 4096,
            -(device.free_memory()? as i64),
        ])
    };
    let (before, after) = (rounds(50)?, rounds(1000)?);
    Ok(Drift {
        host: after[0] - before[0],
        device: after[1] - before[1],
    })
}
