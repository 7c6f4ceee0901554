//! Streams that batch by themselves. A busy machine can make any one round miss, so tests try again.

use std::time::Duration;

use gpu_core::{Buffer, Kernel, Stream};

use crate::mock::Call::*;
use crate::mock::Mock;
use crate::{buffers, kernels, launch};

const RUN: usize = 25;

struct Program {
    mock: Mock,
    stream: Stream,
    kernels: Vec<Kernel>,
    buffers: [Buffer<u8>; 2],
}

impl Program {
    fn new() -> Self {
        let mock = Mock::default();
        let stream = mock.device().stream().unwrap();
        Self {
            kernels: kernels(stream.device(), 7),
            buffers: buffers(&stream),
            stream,
            mock,
        }
    }

    /// Returns the direct launches and the graphs that had been queued by the end.
    fn launch(&mut self, count: usize) -> [usize; 2] {
        let [input, out] = &mut self.buffers;
        self.mock.take([Launch, LaunchGraph]);
        (0..count).for_each(|at| launch(&self.stream, &self.kernels[at % 7], input, out, 0));
        self.mock.take([Launch, LaunchGraph])
    }

    fn round(&mut self, count: usize) -> [usize; 2] {
        self.stream.synchronize().unwrap();
        self.launch(count)
    }

    /// One that has sent all but its first launch as graphs, with no wait to prompt that.
    fn trained() -> Self {
        let mut program = Self::new();
        assert!((0..1000).any(|_| program.round(RUN) == [1, 2]));
        program
    }
}

#[test]
fn a_recurring_run_becomes_graphs_but_a_lone_launch_never_waits() {
    let mut program = Program::trained();
    assert!((0..20).all(|_| program.round(1) == [1, 0]));
    std::thread::sleep(Duration::from_millis(2));
    assert_eq!(program.launch(1), [1, 0]);
}

#[test]
fn held_work_is_submitted_though_the_program_never_calls_again() {
    let mut program = Program::trained();
    let held = (0..100)
        .map(|_| 5 - program.round(5)[0])
        .find(|held| *held == 4);
    let mut submitted = 0;
    let arrives = |_| {
        std::thread::sleep(Duration::from_millis(1));
        submitted += program.mock.take([Launch])[0];
        Some(submitted) == held
    };
    assert!((0..5000).any(arrives), "{held:?} launches were held");
}

#[test]
fn a_program_that_keeps_falling_silent_at_one_place_is_held_there_no_more() {
    let mut program = Program::trained();
    let is_prompt = |_| {
        let [direct, graphs] = program.round(3);
        std::thread::sleep(Duration::from_millis(3));
        direct == 3 && graphs == 0
    };
    assert_eq!((0..40).map(is_prompt).skip(30).filter(|it| *it).count(), 10);
}

#[test]
fn a_loop_that_never_waits_settles_into_graphs() {
    let mut program = Program::new();
    assert!((0..1000).any(|_| program.launch(7 * 500)[0] < 7 * 50));
}

#[test]
fn a_slow_program_gets_shorter_pieces() {
    let mut program = Program::new();
    let round = |_| {
        program.stream.synchronize().unwrap();
        let slowly = |_| {
            let start = std::time::Instant::now();
            while start.elapsed() < Duration::from_micros(15) {}
            program.launch(1)[0]
        };
        (0..300).map(slowly).sum::<usize>() < 30
    };
    assert!((0..1000).any(round));
}

#[test]
fn nothing_that_others_can_see_is_held_unasked() {
    let exposures: [fn(&Program); 2] = [
        |program| _ = program.stream.raw().unwrap(),
        |program| _ = program.buffers[0].device_ptr().unwrap(),
    ];
    for expose in exposures {
        let mut program = Program::trained();
        expose(&program);
        assert!((0..20).all(|_| program.round(RUN) == [RUN, 0]));
    }
    let mut program = Program::trained();
    let ([direct, _], device) = (program.round(5), program.stream.device().clone());
    let flushed = device.with_current(|| Ok(program.mock.take([Launch])[0]));
    assert_eq!(direct + flushed.unwrap(), 5);
}

#[test]
fn launch_blocking_turns_it_off() {
    if let Some(mut child) = gpu_testkit::child() {
        gpu_testkit::succeeds(child.env("GPU_LAUNCH_BLOCKING", "1"));
        return;
    }
    let mut program = Program::new();
    assert!((0..20).all(|_| program.round(RUN) == [RUN, 0]));
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_stream_keeps_no_thread() {
    if gpu_testkit::ran_in_child() {
        return;
    }
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let (before, mut program) = (threads(), Program::trained());
    assert!((0..100).any(|_| program.round(RUN)[1] > 0 && threads() == before + 1));
    assert!((0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        threads() == before
    }));
    assert!((0..100).any(|_| program.round(RUN) == [1, 2]));
}

#[test]
fn a_stream_that_keeps_meeting_new_runs_keeps_bounded_memory() {
    let mut program = Program::new();
    let mut order = 0u64;
    let mut learn = |runs: usize| {
        for _ in 0..runs {
            for index in 1..7 {
                order = order
                    .wrapping_mul(6_364_136_223_846_793_005)
                    .wrapping_add(1);
                program
                    .kernels
                    .swap(index, (order >> 33) as usize % (index + 1));
            }
            (0..10).for_each(|_| _ = program.round(100));
        }
    };
    // The tables fill and empty by turns.
    let used = crate::heap::used_by(|| learn(1000));
    assert!(used.bytes < 8 << 20, "{used:?}");
    let [made, destroyed] = program.mock.take([CreateGraph, DestroyGraph]);
    assert!(
        made > 256 && made - destroyed < 2 * 256,
        "{made} less {destroyed}"
    );
}
