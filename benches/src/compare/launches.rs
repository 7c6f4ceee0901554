//! Launches: plain, batched and replayed. Each timing ends with a wait for the device.

use anyhow::{Result, ensure};

use super::{Contenders, Row, duel};
use crate::floats;

const DRIVER: &str = "driver";
const CHAIN: u32 = 1024;

pub(super) fn rows(all: &Contenders) -> Result<Vec<Row>> {
    let Contenders { ours, bare, .. } = all;
    let stream = &ours.stream;
    let (a, b, mut out) = (
        stream.upload(&floats(256))?,
        stream.upload(&floats(256))?,
        stream.zeros(256)?,
    );
    let bare_chain = || {
        (0..CHAIN)
            .try_for_each(|step| bare.launch(step as f32))
            .and_then(|()| bare.wait())
    };
    let mut rows = Vec::new();

    let mut scale = 0.0;
    let batch = || {
        stream.batch(|| {
            (0..CHAIN).try_for_each(|_| {
                scale += 1.0;
                ours.launch(0, &a, &b, &mut out, 256, scale)
            })
        })?;
        Ok(stream.synchronize()?)
    };
    rows.push(Row::new(
        "Batch of 1,024 launches, each one changed",
        DRIVER,
        duel(101, CHAIN, batch, bare_chain)?,
        3.0,
    ));
    ensure!(
        stream.download(&out)? == floats(256).iter().map(|x| x * scale).collect::<Vec<_>>(),
        "the batch's result is wrong"
    );

    rows.push(Row::new(
        "Step of 100 launches, 8 input sizes",
        "cudarc",
        realistic_step(all, 8)?,
        2.5,
    ));
    rows.push(Row::new(
        "Step of 100 launches, sizes never repeat",
        "cudarc",
        realistic_step(all, u32::MAX)?,
        2.5,
    ));

    let graph = stream
        .capture(|| (0..CHAIN).try_for_each(|_| ours.launch(0, &a, &b, &mut out, 256, 1.0)))?;
    let bare_graph = bare.capture(|| (0..CHAIN).try_for_each(|_| bare.launch(1.0)))?;
    let replay = || Ok(graph.launch(stream).and_then(|()| stream.synchronize())?);
    rows.push(Row::new(
        "Graph replay, 1,024 launches",
        DRIVER,
        duel(101, CHAIN, replay, || {
            bare_graph.replay().and_then(|()| bare.wait())
        })?,
        1.0 / 1.05,
    ));
    drop(graph);

    let plain = || {
        Ok((0..CHAIN)
            .try_for_each(|_| {
                scale += 1.0;
                ours.launch(0, &a, &b, &mut out, 256, scale)
            })
            .and_then(|()| stream.synchronize())?)
    };
    rows.push(Row::new(
        "1,024 plain launches, each one changed",
        DRIVER,
        duel(201, CHAIN, plain, bare_chain)?,
        3.0,
    ));
    let eight = chains(all, 8, 256, CHAIN, true)?;
    rows.push(Row::new(
        "Eight independent chains",
        "driver, captured",
        eight,
        2.0,
    ));
    for (power, launches) in [(20, 256), (24, 64)] {
        let seconds = chains(all, 1, 1 << power, launches, false)?;
        rows.push(Row::new(
            format!("Chain of adds of 2^{power} floats"),
            DRIVER,
            seconds,
            0.95,
        ));
    }

    let and_wait = || {
        Ok((0..100).try_for_each(|_| {
            ours.launch(0, &a, &b, &mut out, 256, 1.0)
                .and_then(|()| stream.synchronize())
        })?)
    };
    let bare_and_wait = || (0..100).try_for_each(|_| bare.launch(1.0).and_then(|()| bare.wait()));
    rows.push(Row::new(
        "Launch and wait",
        DRIVER,
        duel(201, 100, and_wait, bare_and_wait)?,
        1.0 / 1.05,
    ));

    let random_chain = |mut state: u64, batched: bool| {
        let (a, b, mut out) = (&a, &b, stream.zeros(256));
        move || {
            let out = out.as_mut().map_err(|error| error.clone())?;
            let mut chain = || {
                (0..CHAIN).try_for_each(|_| ours.launch(any_step(&mut state), a, b, out, 256, 1.0))
            };
            if batched {
                stream.batch(chain)
            } else {
                chain()
            }?;
            Ok(stream.synchronize()?)
        }
    };
    let mut state = 1;
    let bare_random = || {
        (0..CHAIN).try_for_each(|_| bare.launch_step(any_step(&mut state), 1.0))?;
        bare.wait()
    };
    rows.push(Row::new(
        "Launches that never recur",
        DRIVER,
        duel(201, CHAIN, random_chain(1, false), bare_random)?,
        0.95,
    ));
    rows.push(Row::new(
        "Batch that never recurs",
        "unbatched",
        duel(101, CHAIN, random_chain(2, true), random_chain(3, false))?,
        1.0 / 1.15,
    ));
    Ok(rows)
}

fn any_step(state: &mut u64) -> usize {
    *state = (state.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
    (*state >> 33) as usize % 10
}

/// So many launches, dealt in turn to `count` chains. Each adds to what the last of its chain wrote.
fn chains(
    all: &Contenders,
    count: usize,
    n: u32,
    launches: u32,
    captured: bool,
) -> Result<[f64; 2]> {
    let (Contenders { ours, bare, .. }, data) = (all, floats(n as usize));
    let (stream, upload) = (&ours.stream, || ours.stream.upload(&data));
    let pairs = || {
        (0..count)
            .map(|_| Ok([upload()?, upload()?]))
            .collect::<Result<Vec<_>>>()
    };
    let (addend, mut own, their_addend, theirs) = (upload()?, pairs()?, upload()?, pairs()?);
    let addresses = |[x, y]: &[gpu_core::Buffer<f32>; 2]| Ok([x.device_ptr()?, y.device_ptr()?]);
    let addresses: Vec<_> = theirs.iter().map(addresses).collect::<Result<_>>()?;
    let b = their_addend.device_ptr()?;
    stream.synchronize()?;

    let turns = || (0..launches as usize).map(|at| (at % count, at / count % 2));
    let our_chains = || {
        for (chain, from) in turns() {
            let [x, y] = own[chain].get_disjoint_mut([from, 1 - from])?;
            ours.launch(8, x, &addend, y, n, 1.0)?;
        }
        Ok(stream.synchronize()?)
    };
    let launch_all = || {
        turns().try_for_each(|(chain, from)| {
            let buffers = [addresses[chain][from], b, addresses[chain][1 - from]];
            // SAFETY: these buffers have `n` floats, and only the peer uses them.
            unsafe { bare.launch_on(8, &buffers, n, 1.0) }
        })
    };
    let graph = captured.then(|| bare.capture(launch_all)).transpose()?;
    let their_chains = || {
        (graph.as_ref()).map_or_else(launch_all, |graph| graph.replay())?;
        bare.wait()
    };
    let seconds = duel(101, launches, our_chains, their_chains)?;
    for (own, theirs) in own.iter().zip(&theirs) {
        let (own, theirs) = (stream.download(&own[0])?, stream.download(&theirs[0])?);
        ensure!(own == theirs && own != data, "the chains' results differ");
    }
    Ok(seconds)
}

/// The length of a layer. It differs from layer to layer and from step to step, and so do the grids.
fn length(step: u32, layer: u32) -> u32 {
    1024 + (step * 7919 + layer * 104_729) % 15_360
}

/// Twenty layers of five launches, over ten kernels. Each layer makes and drops two temporaries, one
/// of them zeroed. The steps go round so many sets of lengths.
fn realistic_step(Contenders { ours, cudarc, .. }: &Contenders, sizes: u32) -> Result<[f64; 2]> {
    macro_rules! layers {
        ($peer:expr, $step:ident, $weights:ident, $state:ident, $zeros:expr, $alloc:expr) => {
            for layer in 0..20 {
                let (n, first, scale) = (
                    length($step % sizes, layer),
                    layer as usize % 2 * 5,
                    0.5 + 1.0 / ($step + 2) as f32,
                );
                let (mut left, mut right) = ($zeros(n as usize)?, $alloc(n as usize)?);
                $peer.launch(first, &$weights, &left, &mut right, n, scale)?;
                $peer.launch(first + 1, &right, &$state, &mut left, n, scale)?;
                $peer.launch(first + 2, &left, &$weights, &mut right, n, scale)?;
                $peer.launch(first + 3, &right, &$state, &mut left, n, scale)?;
                $peer.launch(first + 4, &left, &right, &mut $state, n, scale)?;
            }
        };
    }
    let (stream, data) = (&ours.stream, floats(16_384));
    let (weights, mut state, mut step) = (stream.upload(&data)?, stream.upload(&data)?, 0);
    let our_step = || {
        step += 1;
        stream.batch(|| {
            layers!(ours, step, weights, state, |n| stream.zeros(n), |n| stream
                .alloc(n));
            Ok(())
        })?;
        Ok(stream.synchronize()?)
    };
    let theirs = &cudarc.stream;
    let (their_weights, mut their_state, mut their_count) =
        (theirs.clone_htod(&data)?, theirs.clone_htod(&data)?, 0);
    // SAFETY: the first kernel of a layer overwrites the buffer.
    let alloc = |n| unsafe { theirs.alloc(n) };
    let their_step = || {
        their_count += 1;
        layers!(
            cudarc,
            their_count,
            their_weights,
            their_state,
            |n| theirs.alloc_zeros(n),
            alloc
        );
        Ok(theirs.synchronize()?)
    };
    let seconds = duel(301, 1, our_step, their_step)?;
    let result = stream.download(&state)?;
    ensure!(
        result == theirs.clone_dtoh(&their_state)? && result.iter().all(|x| x.is_finite()),
        "the two steps' results differ"
    );
    Ok(seconds)
}
