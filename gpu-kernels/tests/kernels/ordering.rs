//! Products keep their place among other work: across streams and threads, in batches and graphs.

use gpu_core::{Buffer, Result, Stream};
use gpu_kernels::{Conv2d, Gemm, Kernels, Path};

use crate::common::{CONV2D_PATHS, GEMM_PATHS, setup};

const SIDE: usize = 6;
/// Deep enough for the portable kernels to go through partial sums.
const DEPTH: usize = 2048;

/// Either call can add the same product, `weights * input`, to `total`.
#[derive(Debug, Clone, Copy)]
enum Call {
    Sgemm(Path),
    Conv2d(Path),
}

fn calls() -> impl Iterator<Item = Call> {
    let sgemm = GEMM_PATHS.iter().map(|&path| Call::Sgemm(path));
    sgemm.chain(CONV2D_PATHS.iter().map(|&path| Call::Conv2d(path)))
}

struct Chain {
    kernels: &'static Kernels,
    call: Call,
    weights: Buffer<f32>,
    total: Buffer<f32>,
}

impl Chain {
    fn new(call: Call) -> (Self, Stream) {
        let (kernels, stream) = setup();
        let weights: Vec<_> = (0..SIDE * DEPTH).map(|i| (i / DEPTH + 1) as f32).collect();
        let (weights, total) = (
            stream.upload(&weights).unwrap(),
            stream.zeros(SIDE * SIDE).unwrap(),
        );
        (
            Self {
                kernels,
                call,
                weights,
                total,
            },
            stream,
        )
    }

    /// Fills a temporary on one stream, multiplies it on another, and at once overwrites it.
    fn step(&mut self, filling: &Stream, multiplying: &Stream, value: f32) -> Result<()> {
        let Self {
            kernels,
            call,
            weights,
            total,
        } = self;
        let mut input = filling.alloc(DEPTH * SIDE)?;
        kernels.fill(filling, &mut input, value)?;
        match *call {
            Call::Sgemm(path) => {
                let gemm = Gemm::new(SIDE, SIDE, DEPTH).beta(1.0).path(path);
                kernels.sgemm(multiplying, total, weights, &input, &gemm)?
            }
            Call::Conv2d(path) => {
                let conv = Conv2d::new([1, DEPTH, 1, SIDE], [SIDE, DEPTH, 1, 1]);
                kernels.conv2d(
                    multiplying,
                    total,
                    &input,
                    weights,
                    &conv.accumulate(true).path(path),
                )?
            }
        };
        kernels.fill(filling, &mut input, f32::NAN)
    }

    fn assert_values_summed_to(&self, stream: &Stream, sum: f32) {
        for (i, got) in stream
            .download(&self.total)
            .unwrap()
            .into_iter()
            .enumerate()
        {
            let expected = sum * (DEPTH * (i / SIDE + 1)) as f32;
            assert!(
                (got - expected).abs() <= 1e-4 * expected,
                "{:?}: {got}, not {expected}",
                self.call
            );
        }
    }
}

#[test]
fn products_wait_for_other_streams_and_are_waited_for() {
    for call in calls() {
        let (mut chain, first) = Chain::new(call);
        // More streams than keep a workspace, each gone before its work is done.
        for value in 1..=12u8 {
            chain.step(&first, &setup().1, value.into()).unwrap();
        }
        chain.assert_values_summed_to(&first, 78.0);
    }
}

#[test]
fn four_threads_share_the_kernels_and_a_stream() {
    let shared = setup().1;
    for call in calls() {
        std::thread::scope(|scope| {
            for value in [1.0, 2.0, 3.0, 4.0] {
                let shared = &shared;
                scope.spawn(move || {
                    let (mut chain, own) = Chain::new(call);
                    for stream in [&own, shared, &own, shared] {
                        chain.step(&own, stream, value).unwrap();
                    }
                    chain.assert_values_summed_to(&own, 4.0 * value);
                });
            }
        });
    }
}

#[test]
fn products_keep_their_place_in_a_batch_that_recurs() {
    for call in calls() {
        let (mut chain, stream) = Chain::new(call);
        for round in 1..=4u8 {
            let steps = || (0..3).try_for_each(|_| chain.step(&stream, &stream, round.into()));
            stream.batch(steps).unwrap();
        }
        chain.assert_values_summed_to(&stream, 30.0);
    }
}

#[test]
fn a_captured_product_runs_on_each_replay_on_any_stream_and_not_before() {
    for call in calls() {
        let (mut chain, stream) = Chain::new(call);
        let steps = || {
            [1.0, 2.0]
                .into_iter()
                .try_for_each(|value| chain.step(&stream, &stream, value))
        };
        let graph = stream.capture(steps).unwrap();
        chain.assert_values_summed_to(&stream, 0.0);
        for replay_on in [&stream, &setup().1, &stream] {
            graph.launch(replay_on).unwrap();
            chain.step(&stream, &stream, 10.0).unwrap();
        }
        chain.assert_values_summed_to(&stream, 39.0);
    }
}

#[test]
fn products_that_recur_among_other_work_follow_their_buffers() {
    for call in calls() {
        let (mut chain, stream) = Chain::new(call);
        for round in 0..12 {
            // This moves the temporaries of some rounds.
            let _in_the_way = (round % 3 == 2).then(|| stream.zeros::<f32>(SIDE * DEPTH).unwrap());
            let steps = || (0..3).try_for_each(|_| chain.step(&stream, &stream, 1.0));
            stream.batch(steps).unwrap();
            chain.assert_values_summed_to(&stream, 3.0 * (round + 1) as f32);
        }
    }
}

#[test]
fn a_shape_can_be_met_first_in_a_capture_and_outlive_its_kernels() {
    let (_, stream) = setup();
    let input = stream.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]).unwrap();
    let mut out = stream.zeros(1).unwrap();
    let graph = stream.capture(|| {
        let conv = Conv2d::new([1, 1, 7, 1], [1, 1, 7, 1]);
        Kernels::new(stream.device())?
            .conv2d(&stream, &mut out, &input, &input, &conv)
            .map(drop)
    });
    graph.unwrap().launch(&stream).unwrap();
    assert!((stream.download(&out).unwrap()[0] - 140.0).abs() < 1e-3);
}

#[test]
fn products_finish_while_every_thread_of_rayons_pool_waits_for_one() {
    if !GEMM_PATHS.contains(&Path::Host) {
        gpu_testkit::skip!("only the CPU device computes on the host's threads");
    }
    rayon::broadcast(|_| {
        let (kernels, stream) = setup();
        let ones = stream.upload(&[1.0; 128 * 128]).unwrap();
        let mut out = stream.alloc(128 * 128).unwrap();
        kernels
            .sgemm(&stream, &mut out, &ones, &ones, &Gemm::new(128, 128, 128))
            .unwrap();
        let conv = Conv2d::new([1, 128, 8, 16], [128, 128, 1, 1]).accumulate(true);
        kernels
            .conv2d(&stream, &mut out, &ones, &ones, &conv)
            .unwrap();
        assert!(stream.download(&out).unwrap() == [256.0; 128 * 128]);
    });
}
