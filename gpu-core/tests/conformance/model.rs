//! Random programs on three streams and threads, against a sequential model.

use gpu_core::{Buffer, Result};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::fixture::{Fixture, mix, noise, ramp};

const SLOTS: usize = 4;

/// Each operation works on `slot`, and some also read the slot `offset` further on.
#[derive(Debug, Clone, Copy)]
pub struct Op {
    kind: Kind,
    slot: usize,
    offset: usize,
    len: usize,
    k: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Mix,
    Ramp,
    Copy,
    LateCopy,
    Write,
    ThroughTemporary,
    ReplaceWithZeros,
    ReplaceWithUpload,
    /// Through a temporary, and a graph that is replayed at once.
    ThroughGraph,
    /// Another library's call that does nothing, but splits a graph.
    Foreign,
    DroppedFutures,
}

#[derive(Debug, Clone, Copy)]
enum Mode {
    Direct,
    Batched,
    /// Recorded on the block's stream, and replayed on this one.
    Captured(usize),
    /// Recorded, and replayed on all the streams at once, each from a thread of its own.
    Raced,
}

/// Some operations, run `repeats` times on one stream.
#[derive(Debug, Clone)]
pub struct Block {
    stream: usize,
    mode: Mode,
    repeats: u32,
    ops: Vec<Op>,
    check: Option<usize>,
}

pub fn block() -> impl Strategy<Value = Block> {
    use Kind::*;
    let kind = prop_oneof![
        12 => Just(Mix), 3 => Just(Ramp), 2 => Just(Copy), 1 => Just(LateCopy), 1 => Just(Write),
        4 => Just(ThroughTemporary), 1 => Just(ReplaceWithZeros), 1 => Just(ReplaceWithUpload),
        2 => Just(ThroughGraph), 1 => Just(Foreign), 1 => Just(DroppedFutures),
    ];
    let op = (kind, 0..SLOTS, 1..SLOTS, 0..700usize, any::<u32>()).prop_map(
        |(kind, slot, offset, len, k)| Op {
            kind,
            slot,
            offset,
            len,
            k,
        },
    );
    let mode = prop_oneof![
        Just(Mode::Direct),
        Just(Mode::Batched),
        (0..3usize).prop_map(Mode::Captured),
        Just(Mode::Raced)
    ];
    let parts = (
        0..3usize,
        mode,
        1..12u32,
        prop::collection::vec(op, 1..12),
        prop::option::weighted(0.3, 0..SLOTS),
    );
    parts.prop_map(|(stream, mode, repeats, ops, check)| Block {
        stream,
        mode,
        repeats,
        ops,
        check,
    })
}

/// Buffers on the device, and what they should hold.
pub struct Machine {
    streams: [Fixture; 3],
    buffers: [Buffer<u32>; SLOTS],
    model: [Vec<u32>; SLOTS],
}

impl Machine {
    pub fn new(streams: [Fixture; 3]) -> Self {
        let model = [0, 1, 2, 3].map(|seed| noise(600, seed));
        Self {
            buffers: model
                .each_ref()
                .map(|data| streams[0].stream.upload(data).unwrap()),
            model,
            streams,
        }
    }

    pub fn run(&mut self, block: &Block) {
        let f = &self.streams[block.stream];
        let captured = matches!(block.mode, Mode::Captured(_) | Mode::Raced);
        // A replay uses the buffers that it recorded, so replacing one is only the same thing once.
        let replaces = block
            .ops
            .iter()
            .any(|op| matches!(op.kind, Kind::ReplaceWithZeros | Kind::ReplaceWithUpload));
        let mut graph = None;
        for repeat in 0..if captured && replaces {
            1
        } else {
            block.repeats
        } {
            let change = if captured { 0 } else { repeat };
            let ops = block.ops.iter().map(|op| Op {
                k: op.k.wrapping_add(change),
                len: (op.len + 370 * change as usize) % 1100,
                ..*op
            });
            let ops = ops.filter(|op| !captured || op.kind != Kind::DroppedFutures);
            let racers = if matches!(block.mode, Mode::Raced) && !replaces {
                3
            } else {
                1
            };
            (0..racers).for_each(|_| ops.clone().for_each(|op| on_model(&mut self.model, op)));
            let mut work = || {
                ops.clone()
                    .try_for_each(|op| on_device(f, &mut self.buffers, op))
            };
            match block.mode {
                Mode::Direct => work(),
                Mode::Batched => f.stream.batch(work),
                Mode::Captured(on) => graph
                    .get_or_insert_with(|| f.stream.capture(work).unwrap())
                    .launch(&self.streams[on].stream),
                Mode::Raced => std::thread::scope(|scope| {
                    let graph = &*graph.get_or_insert_with(|| f.stream.capture(work).unwrap());
                    for f in &self.streams[..racers] {
                        scope.spawn(|| graph.launch(&f.stream).unwrap());
                    }
                    Ok(())
                }),
            }
            .unwrap();
        }
        if let Some(slot) = block.check {
            self.check(slot);
        }
    }

    pub fn check(&self, slot: usize) {
        let (f, buffer) = (&self.streams[slot % 3], &self.buffers[slot]);
        let seen = match slot {
            0 => gpu_testkit::block_on(f.stream.download_async(buffer)).unwrap(),
            _ => f.get(buffer),
        };
        assert!(
            seen == self.model[slot],
            "slot {slot} differs from the model"
        );
    }

    pub fn check_all(&self) {
        (0..SLOTS).for_each(|slot| self.check(slot));
    }
}

fn on_model(
    slots: &mut [Vec<u32>; SLOTS],
    Op {
        kind,
        slot,
        offset,
        len,
        k,
    }: Op,
) {
    let [out, input] = slots
        .get_disjoint_mut([slot, (slot + offset) % SLOTS])
        .unwrap();
    let n = len.min(out.len()).min(input.len());
    match kind {
        Kind::Mix => mix(&mut out[..n], input, k),
        Kind::Ramp => out[..n].copy_from_slice(&ramp(n, k)),
        Kind::Copy | Kind::LateCopy => out[..n].copy_from_slice(&input[..n]),
        Kind::Write => out[..n].copy_from_slice(&noise(n, k)),
        Kind::Foreign | Kind::DroppedFutures => {}
        Kind::ThroughTemporary | Kind::ThroughGraph => {
            let mut temporary = vec![0; len];
            mix(&mut temporary, input, k);
            mix(out, &temporary, 1);
        }
        Kind::ReplaceWithZeros => *out = vec![0; len],
        Kind::ReplaceWithUpload => *out = noise(len, k),
    }
}

fn on_device(
    f: &Fixture,
    slots: &mut [Buffer<u32>; SLOTS],
    Op {
        kind,
        slot,
        offset,
        len,
        k,
    }: Op,
) -> Result<()> {
    let [out, input] = slots
        .get_disjoint_mut([slot, (slot + offset) % SLOTS])
        .unwrap();
    let n = len.min(out.len()).min(input.len());
    match kind {
        Kind::Mix => f.mix(&mut out.slice_mut(..n)?, input, k)?,
        Kind::Ramp => f.ramp(&mut out.slice_mut(..n)?, k)?,
        Kind::Copy => f
            .stream
            .copy(&mut out.slice_mut(..n)?, &input.slice(..n)?)?,
        Kind::LateCopy => f.late_copy(&mut out.slice_mut(..n)?, input),
        Kind::Write => f.stream.write(&mut out.slice_mut(..n)?, &noise(n, k))?,
        Kind::ThroughTemporary => {
            let mut temporary = f.stream.zeros(len)?;
            f.mix(&mut temporary, input, k)?;
            f.mix(out, &temporary, 1)?;
        }
        Kind::ThroughGraph => {
            let mut temporary = f.stream.zeros(len)?;
            f.mix(&mut temporary, input, k)?;
            f.stream
                .capture(|| f.mix(out, &temporary, 1))?
                .launch(&f.stream)?;
        }
        // SAFETY: nothing is queued.
        Kind::Foreign => unsafe { f.stream.enqueue_raw((out, &*input), |_| Ok(())) }?,
        Kind::DroppedFutures => drop((
            f.stream.download_async(out),
            f.stream.record()?.completion(),
        )),
        Kind::ReplaceWithZeros => *out = f.stream.zeros(len)?,
        Kind::ReplaceWithUpload => *out = f.stream.upload(&noise(len, k))?,
    }
    Ok(())
}

pub fn runner(seed: u64, cases: u32) -> TestRunner {
    TestRunner::new(ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Default::default()
    })
}

#[test]
fn random_programs_match_a_sequential_model_directly_batched_and_captured() {
    let f = fixture!();
    let result = runner(6, 32).run(&prop::collection::vec(block(), 1..14), |blocks| {
        let mut machine = Machine::new([f.other(), f.other(), f.other()]);
        blocks.iter().for_each(|block| machine.run(block));
        machine.check_all();
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}
