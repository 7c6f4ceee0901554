//! Compares generated kernels with the model. `GPU_MEANING_FILES` asks for more files of them.

use std::sync::atomic::{AtomicU64, Ordering};

use gpu_core::LaunchConfig;

use crate::program::{self, Program, THREADS};
use crate::{build, model, run};

const IN_A_FILE: u64 = 10;

#[test]
fn generated_kernels_agree_with_the_model() {
    let files = std::env::var("GPU_MEANING_FILES").map_or(2, |count| count.parse().unwrap());
    let (device, next) = (gpu_testkit::device(), AtomicU64::new(0));
    let check = |file: u64| {
        let seeds = file * IN_A_FILE..(file + 1) * IN_A_FILE;
        let text = program::source(seeds.clone(), file % 2 == 1);
        let library = build(&device, &format!("generated_{file}"), &text);
        let differs = move |&seed: &u64| {
            let expected = model::run(&Program::new(seed));
            let config = LaunchConfig::new(1, THREADS as u32);
            library.as_ref().is_some_and(|library| {
                run(library, &format!("k{seed}"), config, expected.len()).ok() != Some(expected)
            })
        };
        seeds.filter(differs)
    };
    let work = || {
        let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        mine.take_while(|&file| file < files)
            .flat_map(check)
            .collect::<Vec<_>>()
    };
    let wrong: Vec<_> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    assert!(
        wrong.is_empty(),
        "the kernels of these seeds differ: {wrong:?}"
    );
}
