//! Times an all-reduce and a wait through gpu-collectives, beside direct calls of NCCL. Start a
//! process for each rank with `torchrun --no-python`, `mpirun` or `srun`.

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
#[path = "../../../gpu-collectives/src/sys/nccl.rs"]
mod sys;

use std::time::Instant;

use anyhow::{Result, ensure};
use gpu_collectives::{Communicator, Id, Job, Reduction};
use gpu_dylib::{Search, Vendor};

fn main() -> Result<()> {
    let job = Job::from_env()?;
    let device = job.device()?;
    let (world, ours, theirs) = (
        Communicator::new(&device, &job)?,
        device.stream()?,
        device.stream()?,
    );
    let mut id = ours.upload(&Id::new(&device)?.0)?;
    world.on(&ours).broadcast(&mut id, 0)?;
    let internal = bytemuck::pod_read_unaligned(&ours.download(&id)?);

    let search = Search::new("NCCL", "GPU_NCCL_LIBRARY")
        .vendor(Vendor::Nvidia)
        .names(["libnccl.so.2"]);
    // SAFETY: the table is generated from NCCL's header.
    let nccl = unsafe { sys::Api::load(&search.open()?)? };
    let (mut direct, stream) = (std::ptr::null_mut(), theirs.raw()?.as_ptr());
    let (rank, size, id) = (
        job.rank() as i32,
        job.size() as i32,
        sys::ncclUniqueId { internal },
    );
    // SAFETY: the device is current, and the call writes one handle.
    let status = device
        .with_current(|| Ok(unsafe { (nccl.ncclCommInitRank)(&mut direct, size, id, rank) }))?;
    ensure!(status.0 == 0, "ncclCommInitRank failed");

    for (len, calls) in [(1, 20), (16 << 20, 1)] {
        let (mut x, y) = (ours.zeros::<f32>(len)?, theirs.zeros::<f32>(len)?);
        let (y, kind, sum) = (
            y.device_ptr()? as *mut _,
            sys::ncclDataType_t::ncclFloat32,
            sys::ncclRedOp_t::ncclSum,
        );
        let mut times = [Vec::new(), Vec::new()];
        for turn in 0..62 {
            let start = Instant::now();
            device.with_current(|| {
                (0..calls).try_for_each(|_| match turn % 2 {
                    0 => world
                        .on(&ours)
                        .all_reduce_in_place(&mut x, Reduction::Sum)
                        .and(ours.synchronize()),
                    _ => {
                        // SAFETY: the buffer has `len` floats, and only this stream uses it.
                        let status =
                            unsafe { (nccl.ncclAllReduce)(y, y, len, kind, sum, direct, stream) };
                        assert_eq!(status.0, 0);
                        theirs.synchronize()
                    }
                })
            })?;
            times[turn % 2].extend((turn >= 2).then(|| start.elapsed() / calls));
        }
        let [ours, theirs] = times.map(|mut times| *times.select_nth_unstable(15).1);
        if rank == 0 {
            let ratio = ours.div_duration_f64(theirs);
            println!(
                "{size} ranks, {} bytes: {ours:.1?} against NCCL's {theirs:.1?}, {ratio:.3}× its time",
                4 * len
            );
        }
    }
    // SAFETY: its work is over.
    unsafe { (nccl.ncclCommDestroy)(direct) };
    Ok(())
}
