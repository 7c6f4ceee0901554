//! `nccl`, with a thread for each rank.

use cudarc::driver::{CudaContext, CudaSlice};
use cudarc::nccl::{Comm, Id, ReduceOp, group_end, group_start};

#[test]
fn two_ranks_reduce_gather_and_exchange() {
    if gpu_testkit::device().info().backend != "cpu" {
        gpu_testkit::skip!("one GPU cannot have two ranks in a process");
    }
    let (context, id) = (CudaContext::new(0).unwrap(), Id::new().unwrap());
    let run = |rank: usize| -> Result<Vec<Vec<f32>>, Box<dyn std::error::Error>> {
        let stream = context.new_stream()?;
        let comm = Comm::from_rank(stream.clone(), rank, 2, Id::uninit(*id.internal()))?;
        let x = stream.clone_htod(&[1.0 + rank as f32, 10.0 - rank as f32])?;
        let mut outs: [CudaSlice<f32>; 6] =
            [2, 4, 1, 2, 2, 2].map(|len| stream.alloc_zeros(len).unwrap());
        comm.all_reduce(&x, &mut outs[0], &ReduceOp::Prod)?;
        comm.all_gather(&x, &mut outs[1])?;
        comm.reduce_scatter(&x, &mut outs[2], &ReduceOp::Avg)?;
        comm.broadcast(Some(&x), &mut outs[3], 1)?;
        comm.reduce(&x, Some(&mut outs[4]), &ReduceOp::Max, 0)?;
        group_start()?;
        comm.send(&x, 1 - rank as i32)?;
        comm.recv(&mut outs[5], 1 - rank as i32)?;
        group_end()?;
        assert!(group_end().is_err() && comm.all_reduce(&x, &mut outs[1], &ReduceOp::Sum).is_err());
        Ok(outs
            .iter()
            .map(|out| stream.clone_dtoh(out).unwrap())
            .collect())
    };
    let [first, second] = std::thread::scope(|scope| {
        [0, 1]
            .map(|rank| scope.spawn(move || run(rank).unwrap()))
            .map(|it| it.join().unwrap())
    });
    let gathered = [1.0, 10.0, 2.0, 9.0];
    assert_eq!(
        first,
        [
            &[2.0, 90.0][..],
            &gathered,
            &[1.5],
            &[2.0, 9.0],
            &[2.0, 10.0],
            &[2.0, 9.0]
        ]
    );
    assert_eq!(
        second,
        [
            &[2.0, 90.0][..],
            &gathered,
            &[9.5],
            &[2.0, 9.0],
            &[0.0, 0.0],
            &[1.0, 10.0]
        ]
    );
}
