//! A newcomer's first program. `cargo xtask package` builds it outside the checkout.

use gpu_core::Device;
use gpu_kernels::Kernels;

mod own {
    include!(concat!(env!("OUT_DIR"), "/own.rs"));
}

fn main() -> gpu_core::Result<()> {
    // No vendor library can be found, and a panic would abort.
    for backend in ["cuda", "hip", "offload"] {
        let error = Device::open(backend).unwrap_err().to_string();
        assert!(error.contains("/absent/library.so"), "{error}");
    }
    let device = Device::best()?;
    let stream = device.stream()?;
    let values: Vec<u32> = (0..1_000_000u32)
        .map(|i| i.wrapping_mul(2_654_435_761))
        .collect();
    let input = stream.upload(&values)?;
    let mut out = stream.zeros::<u32>(values.len())?;
    Kernels::new(&device)?.bit_extract(&stream, &mut out, &input, 8, 4)?;
    let expected: Vec<u32> = values.iter().map(|a| (a & 0xf00) >> 8).collect();
    assert!(stream.download(&out)? == expected, "wrong bits");

    // Compiling needs the headers that gpu-compile embeds, so they must be in its package.
    let source = r#"extern "C" __global__ void add(unsigned* x) { atomicAdd(x, 1u); }"#;
    let add = device.compile(source)?.kernel("add")?;
    let mut count = stream.zeros::<u32>(1)?;
    // SAFETY: the kernel touches one element.
    unsafe {
        stream.launch(
            &add,
            gpu_core::LaunchConfig::new(3u32, 32u32),
            (&mut count,),
        )?
    };
    // SAFETY: as above.
    unsafe {
        own::Kernels::load(&device)?.scale(
            &stream,
            gpu_core::LaunchConfig::new(1, 1),
            &mut count,
            2,
        )?
    };
    assert_eq!(stream.download(&count)?, [192]);
    println!("the results are right");
    Ok(())
}
