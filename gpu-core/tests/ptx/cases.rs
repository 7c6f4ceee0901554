//! The files of `cases/`. Each kernel follows two comments: `launch: BLOCKS THREADS [SHARED BYTES]`
//! and `expect:` with the first values of its zeroed `int*`, where `3*7` is three sevens.

use gpu_core::{LaunchConfig, Source};

use crate::{load, run};

pub fn sources() -> [Source; 3] {
    [
        ("spelling.cu", include_str!("cases/spelling.cu")),
        ("memory.cu", include_str!("cases/memory.cu")),
        ("threads.cu", include_str!("cases/threads.cu")),
    ]
    .map(|(name, text)| Source::new(text).name(name))
}

#[test]
fn each_kernel_gives_its_values() {
    let mut wrong = Vec::new();
    for source in sources() {
        let Some(library) = load(&source) else {
            return;
        };
        let cases: Vec<_> = source.text().split("// launch: ").skip(1).collect();
        assert_eq!(cases.len(), library.kernels().len());
        for case in cases {
            let (launch, case) = case.split_once("\n// expect: ").unwrap();
            let (expected, case) = case.split_once('\n').unwrap();
            let case = case.split_once("__global__ void ").unwrap().1;
            let name = case.split_once('(').unwrap().0;
            let launch: Vec<u32> = launch.split(' ').map(|it| it.parse().unwrap()).collect();
            let expected = expected.split(' ').flat_map(|values| {
                let (count, value) = values.split_once('*').unwrap_or(("1", values));
                vec![value.parse::<i32>().unwrap(); count.parse().unwrap()]
            });
            let expected: Vec<_> = expected.collect();
            let config =
                LaunchConfig::new(launch[0], launch[1]).shared_bytes(*launch.get(2).unwrap_or(&0));
            let values = run::<i32>(&library, name, config, &[], expected.len());
            if values != expected {
                wrong.push(format!("{name}: {values:?}\n  not {expected:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
