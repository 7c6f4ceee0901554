//! `conv2d` on each path of the best device, beside direct calls to cuDNN.
//!
//! Criterion times one contender after another, and a GPU's clock drifts meanwhile. So each shape
//! ends with a line of ratios, from rounds in which the contenders take turns.

use std::ffi::c_void;
use std::time::{Duration, Instant};
use std::{mem, ptr};

use anyhow::Result;
use criterion::{Criterion, SamplingMode, Throughput};
use cudarc::cudnn::sys as dnn;
use gpu_core::{Buffer, Device, ErrorKind, Stream};
use gpu_kernels::{Conv2d, Kernels, Path};

/// The input, the filter, the padding and the stride.
type Layer = ([usize; 4], [usize; 4], usize, usize);

const LAYERS: [Layer; 5] = [
    ([32, 128, 58, 58], [128, 128, 3, 3], 0, 1),
    ([32, 128, 57, 57], [256, 128, 3, 3], 0, 2),
    ([32, 3, 224, 224], [64, 3, 7, 7], 3, 2),
    ([32, 256, 56, 56], [64, 256, 1, 1], 0, 1),
    ([32, 512, 7, 7], [512, 512, 3, 3], 1, 1),
];

/// The buffers of one shape, which all contenders use.
struct Operands {
    out: Buffer<f32>,
    left: Buffer<f32>,
    right: Buffer<f32>,
}

/// A name, and a function that queues the work once.
type Contender<'a> = (String, Box<dyn FnMut(&mut Operands) -> Result<()> + 'a>);

struct Bench {
    criterion: Criterion,
    stream: Stream,
}

impl Bench {
    fn operands(&self, [out, left, right]: [usize; 3]) -> Result<Operands> {
        let random = |length: usize| {
            let mut values = benches::floats(length);
            values.iter_mut().for_each(|value| *value -= 0.5);
            self.stream.upload(&values)
        };
        Ok(Operands {
            out: self.stream.zeros(out)?,
            left: random(left)?,
            right: random(right)?,
        })
    }

    /// Times `contenders` once it has seen that they agree. Ratios are to the first.
    fn compare(
        &mut self,
        name: &str,
        flop: usize,
        mut operands: Operands,
        mut contenders: Vec<Contender<'_>>,
    ) -> Result<()> {
        let stream = &self.stream;
        agree(stream, &mut operands, &mut contenders)?;
        let mut time = |(_, run): &mut Contender<'_>, count: u64| {
            let start = Instant::now();
            let queued = (0..count).try_for_each(|_| run(&mut operands));
            queued.and_then(|()| finish(stream)).expect("it ran before");
            start.elapsed()
        };

        let mut was_selected = false;
        let mut group = self.criterion.benchmark_group(name);
        group
            .throughput(Throughput::Elements(flop as u64))
            .sampling_mode(SamplingMode::Flat);
        for contender in &mut contenders {
            group.bench_function(contender.0.clone(), |bencher| {
                was_selected = true;
                bencher.iter_custom(|count| time(contender, count));
            });
        }
        group.finish();
        if !was_selected {
            return Ok(());
        }

        let count = Duration::from_millis(10)
            .div_duration_f64(time(&mut contenders[0], 1))
            .ceil();
        let mut rounds = vec![Vec::new(); contenders.len()];
        for _ in 0..9 {
            for (contender, rounds) in contenders.iter_mut().zip(&mut rounds) {
                rounds.push(time(contender, count as u64).as_secs_f64() / count);
            }
        }
        rounds
            .iter_mut()
            .for_each(|rounds| rounds.sort_by(f64::total_cmp));
        print!("in turns, {name}:");
        for ((contender, _), times) in contenders.iter().zip(&rounds) {
            let (median, first) = (times[4], rounds[0][4]);
            let rate = flop as f64 / median / 1e9;
            print!(
                "  {contender} {:.1} µs, {rate:.0} GFLOP/s, {:.3}x;",
                median * 1e6,
                first / median
            );
        }
        println!();
        Ok(())
    }
}

/// Waits for the stream, and for what direct calls have put on it unseen.
fn finish(stream: &Stream) -> Result<()> {
    Ok(stream.record()?.synchronize()?)
}

/// Drops the contenders that cannot run here, and fails unless the rest give the same result.
fn agree(
    stream: &Stream,
    operands: &mut Operands,
    contenders: &mut Vec<Contender<'_>>,
) -> Result<()> {
    let mut first = None;
    for (name, mut run) in mem::take(contenders) {
        let poison = vec![f32::NAN; operands.out.len()];
        stream.write(&mut operands.out, &poison)?;
        finish(stream)?;
        match run(operands) {
            Err(error)
                if error.downcast_ref().map(gpu_core::Error::kind)
                    == Some(ErrorKind::Unsupported) =>
            {
                println!("skipped {name}: {error}");
                continue;
            }
            result => result.and_then(|()| finish(stream))?,
        }
        let got = stream.download(&operands.out)?;
        let first = first.get_or_insert_with(|| got.clone());
        let square = |value: f32| f64::from(value).powi(2);
        let error: f64 = first.iter().zip(&got).map(|(a, b)| square(a - b)).sum();
        let error = (error / first.iter().copied().map(square).sum::<f64>()).sqrt();
        // TF32 would be near 3e-4.
        anyhow::ensure!(
            error < 3e-5,
            "{name} differs from the first contender by {error:e}"
        );
        contenders.push((name, run));
    }
    Ok(())
}

fn pointers(operands: &Operands) -> Result<[*mut c_void; 3]> {
    let Operands { out, left, right } = operands;
    Ok([out.device_ptr()?, left.device_ptr()?, right.device_ptr()?].map(|address| address as _))
}

/// cuDNN by hand, with the fastest algorithm that it finds. The device must stay current.
fn cudnn(
    stream: &Stream,
    operands: &Operands,
    layer: Layer,
    output: [usize; 4],
) -> Result<Contender<'static>> {
    let (float, nchw) = (
        dnn::cudnnDataType_t::CUDNN_DATA_FLOAT,
        dnn::cudnnTensorFormat_t::CUDNN_TENSOR_NCHW,
    );
    let (input, filter, padding, stride) = (layer.0, layer.1, layer.2 as i32, layer.3 as i32);
    let [out, image, weights] = pointers(operands)?;
    // SAFETY: each call gets live handles and the room that it is told of. Zero is a value of each
    // field of a trial. The buffers have these shapes, and `compare` waits before it drops them.
    unsafe {
        let (mut handle, mut x, mut w, mut conv, mut y) = mem::zeroed();
        dnn::cudnnCreate(&mut handle).result()?;
        dnn::cudnnSetStream(handle, stream.raw()?.as_ptr()).result()?;
        for (tensor, shape) in [(&mut x, input), (&mut y, output)] {
            let [n, c, height, width] = shape.map(|size| size as i32);
            dnn::cudnnCreateTensorDescriptor(tensor).result()?;
            dnn::cudnnSetTensor4dDescriptor(*tensor, nchw, float, n, c, height, width).result()?;
        }
        let [k, c, r, s] = filter.map(|size| size as i32);
        dnn::cudnnCreateFilterDescriptor(&mut w).result()?;
        dnn::cudnnSetFilter4dDescriptor(w, float, nchw, k, c, r, s).result()?;
        let mode = dnn::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
        dnn::cudnnCreateConvolutionDescriptor(&mut conv).result()?;
        dnn::cudnnSetConvolution2dDescriptor(
            conv, padding, padding, stride, stride, 1, 1, mode, float,
        )
        .result()?;
        dnn::cudnnSetConvolutionMathType(conv, dnn::cudnnMathType_t::CUDNN_FMA_MATH).result()?;

        let (mut best, mut count) = (mem::zeroed::<dnn::cudnnConvolutionFwdAlgoPerf_t>(), 0);
        // The first search also loads the kernels that it times.
        for _ in 0..2 {
            dnn::cudnnFindConvolutionForwardAlgorithm(
                handle, x, w, conv, y, 1, &mut count, &mut best,
            )
            .result()?;
        }
        let workspace = stream.alloc::<u8>(best.memory)?;
        let scratch = workspace.device_ptr()? as *mut c_void;
        let run = move |_: &mut Operands| {
            let [one, zero] = [&1f32, &0f32].map(|scale| ptr::from_ref(scale).cast());
            let status = dnn::cudnnConvolutionForward(
                handle,
                one,
                x,
                image,
                w,
                weights,
                conv,
                best.algo,
                scratch,
                workspace.len(),
                zero,
                y,
                out,
            );
            Ok(status.result()?)
        };
        Ok(("cuDNN".into(), Box::new(run)))
    }
}

fn run(device: &Device) -> Result<()> {
    let criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(300));
    let mut bench = Bench {
        criterion: criterion.configure_from_args(),
        stream: device.stream()?,
    };
    let (kernels, stream) = (&Kernels::new(device)?, &bench.stream.clone());
    let backend = device.info().backend;
    let paths = if backend == "cpu" {
        &[Path::Host][..]
    } else {
        &[Path::Vendor, Path::Portable]
    };
    println!("on {device}");

    for layer @ (input, filter, padding, stride) in LAYERS {
        let conv = Conv2d::new(input, filter)
            .padding([padding; 2])
            .stride([stride; 2]);
        let output = conv.output_shape()?;
        let operands =
            bench.operands([output, input, filter].map(|shape| shape.iter().product()))?;
        let flop = 2 * operands.out.len() * operands.right.len() / filter[0];
        let mut contenders = Vec::new();
        // SAFETY: this only looks for NVIDIA's library.
        if backend == "cuda" && unsafe { dnn::is_culib_present() } {
            contenders.push(cudnn(stream, &operands, layer, output)?);
        }
        for &path in paths {
            let run = move |on: &mut Operands| {
                Ok(kernels
                    .conv2d(stream, &mut on.out, &on.left, &on.right, &conv.path(path))
                    .map(drop)?)
            };
            contenders.push((path.to_string(), Box::new(run)));
        }
        let [input, filter] =
            [input, filter].map(|shape| shape.map(|size| size.to_string()).join("x"));
        bench.compare(
            &format!("conv2d {input} by {filter}"),
            flop,
            operands,
            contenders,
        )?;
    }
    bench.criterion.final_summary();
    Ok(())
}

fn main() -> Result<()> {
    let device = Device::best()?;
    device.with_current(|| Ok(run(&device)))?
}
