//! Cooperative launches.

use gpu_core::{ErrorKind, LaunchConfig};

#[test]
fn a_cooperative_grid_syncs_directly_in_a_batch_and_in_a_graph() {
    const THREADS: usize = 96;
    let k = kernels!("grids.cu");
    let rotate = k.library.kernel("rotate").unwrap();
    let most = match rotate.cooperative_blocks(THREADS as u32, 0) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            gpu_testkit::skip!("this back end has no cooperative launches")
        }
        most => most.unwrap(),
    };
    let is_gpu = gpu_testkit::lane() == "cuda";
    let blocks = if is_gpu { most } else { most.min(24) };
    let len = blocks as usize * THREADS;
    let mut expected: Vec<_> = (0..len as u32).collect();
    let mut values = k.upload(&expected);
    let config = LaunchConfig::new((blocks / 2, 2), THREADS as u32).cooperative();
    let mut step = || {
        launch!(k, "rotate", config, &mut values, 3u32);
        Ok(())
    };
    (0..8).try_for_each(|_| step()).unwrap();
    k.stream.batch(|| step().and(step())).unwrap();
    let graph = k.stream.capture(|| step().and(step())).unwrap();
    (0..2).for_each(|_| graph.launch(&k.stream).unwrap());

    let rounds = 3 * 14;
    expected.rotate_left(rounds * (THREADS + 1) % len);
    expected
        .iter_mut()
        .for_each(|value| *value += rounds as u32);
    assert_eq!(k.stream.download(&values).unwrap(), expected);

    let too_many = LaunchConfig::new(most + 1, THREADS as u32).cooperative();
    // SAFETY: it is refused.
    let error = unsafe { k.stream.launch(&rotate, too_many, (&mut values, 0u32)) }.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(
        error.to_string().contains(&format!("at most {most} ")),
        "{error}"
    );
}

#[test]
fn a_grid_knows_that_its_launch_is_not_cooperative() {
    // CUDA leaves a cooperative launch's word with the stream, and hands that on to later streams.
    if let Some(mut child) = gpu_testkit::child() {
        return drop(gpu_testkit::succeeds(&mut child));
    }
    let k = kernels!("grids.cu");
    let mut values = k.upload(&[5u32; 64]);
    launch!(k, "rotate", LaunchConfig::new(2, 32), &mut values, 1u32);
    assert_eq!(k.stream.download(&values).unwrap(), [5; 64]);
}
