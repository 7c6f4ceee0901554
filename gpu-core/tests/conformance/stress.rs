//! Eight threads on shared streams. `GPU_TEST_STRESS_SECONDS` makes it as long as you like.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use gpu_core::Buffer;
use proptest::strategy::{Strategy, ValueTree};

use crate::fixture::{Fixture, KERNELS, mix, noise, resident_bytes};
use crate::model::{Machine, block, runner};

/// What all the threads share besides the streams.
struct Common {
    streams: Vec<Fixture>,
    weights: Buffer<u32>,
    /// A buffer that every thread updates, with its model.
    total: Mutex<(Buffer<u32>, Vec<u32>)>,
    /// Handles for some other thread to drop.
    litter: Mutex<Option<Machine>>,
}

fn churn(common: &Common, seed: u64, time: Duration) -> u64 {
    let (start, mut random, mut rounds) = (Instant::now(), runner(seed, 1), 0);
    while rounds == 0 || start.elapsed() < time {
        let mut pick = |count: usize| (0..count).new_tree(&mut random).unwrap().current();
        let mut streams = [(); 3].map(|()| common.streams[pick(common.streams.len())].clone());
        match pick(16) {
            0 => streams[0].library = streams[0].device.compile(KERNELS).unwrap(),
            1 => streams[0].device.trim().unwrap(),
            2 => {
                let data = noise(700_000, rounds as u32);
                assert!(streams[0].get(&streams[1].stream.upload(&data).unwrap()) == data);
            }
            3..8 => streams[1] = streams[1].other(),
            _ => {}
        }
        {
            let (total, model) = &mut *common.total.lock().unwrap();
            streams[2]
                .mix(total, &common.weights, rounds as u32)
                .unwrap();
            mix(model, &noise(256, 9), rounds as u32);
        }
        rounds += 1;
        let mut machine = Machine::new(streams);
        (0..4).for_each(|_| machine.run(&block().new_tree(&mut random).unwrap().current()));
        machine.check_all();
        machine.run(&block().new_tree(&mut random).unwrap().current());
        let theirs = common.litter.lock().unwrap().replace(machine);
        drop(theirs);
    }
    rounds
}

#[test]
fn eight_threads_share_streams_buffers_and_libraries_in_flat_memory() {
    let seconds: f64 =
        std::env::var("GPU_TEST_STRESS_SECONDS").map_or(2.0, |seconds| seconds.parse().unwrap());
    // Other tests' buffers would count as ours.
    if let Some(mut child) = gpu_testkit::child() {
        let output = gpu_testkit::output_after(Duration::from_secs_f64(seconds), &mut child);
        let [out, errors] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        println!("{out}{errors}");
        assert!(output.status.success() && out.contains("1 passed"));
        return;
    }
    let f = fixture!();
    let common = Common {
        streams: (0..5).map(|_| f.other()).collect(),
        weights: f.stream.upload(&noise(256, 9)).unwrap(),
        total: Mutex::new((f.stream.zeros(256).unwrap(), vec![0; 256])),
        litter: Mutex::new(None),
    };
    let live_bytes = f.device.pool_stats().unwrap().live_bytes;
    let phase = |number: u64| {
        let (common, time) = (&common, Duration::from_secs_f64(seconds / 4.0));
        let rounds: u64 = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..8)
                .map(|thread| scope.spawn(move || churn(common, number * 8 + thread, time)))
                .collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .sum()
        });
        *common.litter.lock().unwrap() = None;
        f.device.synchronize().unwrap();
        f.device.trim().unwrap();
        let (total, model) = &*common.total.lock().unwrap();
        assert_eq!(&f.get(total), model);
        assert_eq!(f.device.pool_stats().unwrap().live_bytes, live_bytes);
        println!(
            "phase {number}: {rounds} rounds, {} MiB resident, {:?} bytes free",
            resident_bytes() >> 20,
            f.device.free_memory().ok()
        );
        resident_bytes()
    };
    let resident = [0, 1, 2, 3].map(phase);
    // Allocators and staging are still warming up in a short run.
    let allowance = if seconds < 60.0 { 256 << 20 } else { 64 << 20 };
    assert!(resident[3] < resident[1] + allowance, "{resident:?}");
}
