//! The CUDA driver called by hand, and cudarc's safe API, each at its quickest.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::{Result, ensure};
use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, CudaStream, PushKernelArg};
use gpu_core::{Device, Source};

use crate::STEPS;

type Raw = *mut c_void;

gpu_dylib::table! {
    struct Driver {
        required {
            fn cuStreamCreate(stream: *mut Raw, flags: u32) -> i32;
            fn cuStreamSynchronize(stream: Raw) -> i32;
            fn cuMemAlloc_v2(address: *mut u64, bytes: usize) -> i32;
            fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Raw) -> i32;
            fn cuModuleLoadData(module: *mut Raw, image: *const u8) -> i32;
            fn cuModuleGetFunction(function: *mut Raw, module: Raw, name: *const std::ffi::c_char) -> i32;
            fn cuLaunchKernel(f: Raw, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, stream: Raw, args: *mut Raw, extra: *mut Raw) -> i32;
            fn cuStreamBeginCapture_v2(stream: Raw, mode: i32) -> i32;
            fn cuStreamEndCapture(stream: Raw, graph: *mut Raw) -> i32;
            fn cuGraphInstantiateWithFlags(executable: *mut Raw, graph: Raw, flags: u64) -> i32;
            fn cuGraphExecDestroy(executable: Raw) -> i32;
            fn cuGraphDestroy(graph: Raw) -> i32;
            fn cuGraphLaunch(executable: Raw, stream: Raw) -> i32;
        }
    }
}

fn ok(status: i32) -> Result<()> {
    ensure!(status == 0, "the driver returned {status}");
    Ok(())
}

/// The very code that `device.compile(STEPS)` loads.
fn steps_image(device: &Device) -> Result<gpu_image::Image> {
    Ok(gpu_compile::Compiler::new(device.info().target).compile(&Source::new(STEPS))?)
}

/// Plain calls through function pointers, on a stream of its own, in this thread's current context.
#[derive(Debug)]
pub struct Bare {
    driver: Driver,
    stream: Raw,
    steps: [Raw; 10],
    buffers: [u64; 3],
}

/// A graph that [`Bare`] captured, and its stream.
#[derive(Debug)]
pub struct BareGraph<'a>(&'a Driver, Raw, Raw);

impl BareGraph<'_> {
    /// `cuGraphLaunch`.
    pub fn replay(&self) -> Result<()> {
        // SAFETY: whoever captured it keeps its stream and its memory.
        ok(unsafe { (self.0.cuGraphLaunch)(self.1, self.2) })
    }
}

impl Drop for BareGraph<'_> {
    fn drop(&mut self) {
        // SAFETY: the graph is ours, and the driver lets its launches finish.
        unsafe { (self.0.cuGraphExecDestroy)(self.1) };
    }
}

impl Bare {
    /// Loads the ten kernels, and allocates three buffers of 256 floats. `device` must be `cuda:0`.
    pub fn new(device: &Device) -> Result<Self> {
        let image = steps_image(device)?;
        CudaContext::new(0)?.bind_to_thread()?;
        let (mut stream, mut module, mut steps, mut buffers) =
            (null_mut(), null_mut(), [null_mut(); 10], [0; 3]);
        // SAFETY: the table has the driver's signatures, and each pointer is to a live local.
        unsafe {
            let driver = Driver::load(
                &gpu_dylib::Search::new("CUDA driver", "GPU_CUDA_LIBRARY")
                    .names(["libcuda.so.1"])
                    .open()?,
            )?;
            ok((driver.cuStreamCreate)(&mut stream, 1))?;
            ok((driver.cuModuleLoadData)(
                &mut module,
                image.bytes().as_ptr(),
            ))?;
            for (index, step) in steps.iter_mut().enumerate() {
                let name = std::ffi::CString::new(format!("step{index}"))?;
                ok((driver.cuModuleGetFunction)(step, module, name.as_ptr()))?;
            }
            buffers
                .iter_mut()
                .try_for_each(|buffer| ok((driver.cuMemAlloc_v2)(buffer, 1024)))?;
            Ok(Self {
                driver,
                stream,
                steps,
                buffers,
            })
        }
    }

    /// One `cuLaunchKernel` of 256 threads.
    #[inline]
    pub fn launch(&self, scale: f32) -> Result<()> {
        self.launch_step(0, scale)
    }

    /// The same, of any of the ten kernels.
    #[inline]
    pub fn launch_step(&self, step: usize, scale: f32) -> Result<()> {
        // SAFETY: each of the buffers has 256 floats.
        unsafe { self.launch_on(step, &self.buffers, 256, scale) }
    }

    /// Launches a kernel on `n` elements.
    ///
    /// # Safety
    ///
    /// Each address must have `n` floats, which nothing else uses until [`wait`](Self::wait) returns.
    #[inline]
    pub unsafe fn launch_on(
        &self,
        step: usize,
        [a, b, out]: &[u64; 3],
        n: u32,
        scale: f32,
    ) -> Result<()> {
        let mut args: [*const c_void; 5] = [
            (&raw const *a).cast(),
            (&raw const *b).cast(),
            (&raw const *out).cast(),
            (&raw const n).cast(),
            (&raw const scale).cast(),
        ];
        // SAFETY: the arguments fit the kernel, which touches `n` floats of each buffer.
        ok(unsafe {
            (self.driver.cuLaunchKernel)(
                self.steps[step],
                n.div_ceil(256),
                1,
                1,
                256,
                1,
                1,
                0,
                self.stream,
                args.as_mut_ptr().cast(),
                null_mut(),
            )
        })
    }

    /// `cuStreamSynchronize`.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is ours.
        ok(unsafe { (self.driver.cuStreamSynchronize)(self.stream) })
    }

    /// A graph of what `work` launches.
    pub fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<BareGraph<'_>> {
        // SAFETY: the stream is ours.
        unsafe { self.capture_on(self.stream as usize, work) }
    }

    /// A graph of what `work` queues on any stream.
    ///
    /// # Safety
    ///
    /// The `CUstream`, and the memory that the work uses, must last as long as the graph is replayed.
    pub unsafe fn capture_on(
        &self,
        stream: usize,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<BareGraph<'_>> {
        const RELAXED: i32 = 2;
        let (driver, stream) = (&self.driver, stream as Raw);
        let (mut graph, mut executable) = (null_mut(), null_mut());
        // SAFETY: the caller vouches for the stream, and each pointer is to a live local.
        unsafe {
            ok((driver.cuStreamBeginCapture_v2)(stream, RELAXED))?;
            work()?;
            ok((driver.cuStreamEndCapture)(stream, &mut graph))?;
            ok((driver.cuGraphInstantiateWithFlags)(
                &mut executable,
                graph,
                0,
            ))?;
            ok((driver.cuGraphDestroy)(graph))?;
        }
        Ok(BareGraph(driver, executable, stream))
    }

    /// Queues a copy on the device.
    ///
    /// # Safety
    ///
    /// Both ranges must be device memory that nothing else uses until [`wait`](Self::wait) returns.
    pub unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        ok(unsafe { (self.driver.cuMemcpyDtoDAsync_v2)(to, from, bytes, self.stream) })
    }
}

/// cudarc on its default stream. A second stream would turn on its event tracking, and slow it.
#[derive(Debug)]
pub struct Cudarc {
    /// The stream that everything runs on.
    pub stream: Arc<CudaStream>,
    steps: Vec<CudaFunction>,
}

impl Cudarc {
    /// Loads the ten kernels. `device` must be `cuda:0`.
    pub fn new(device: &Device) -> Result<Self> {
        let context = CudaContext::new(0)?;
        let module = context.load_module(cudarc::nvrtc::Ptx::from_binary(
            steps_image(device)?.bytes().to_vec(),
        ))?;
        let steps = (0..10)
            .map(|step| module.load_function(&format!("step{step}")))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            stream: context.default_stream(),
            steps,
        })
    }

    /// Launches a kernel on `n` elements.
    #[inline]
    pub fn launch(
        &self,
        step: usize,
        a: &CudaSlice<f32>,
        b: &CudaSlice<f32>,
        out: &mut CudaSlice<f32>,
        n: u32,
        scale: f32,
    ) -> Result<()> {
        ensure!(
            n as usize <= a.len().min(b.len()).min(out.len()),
            "a buffer is too short"
        );
        let config = cudarc::driver::LaunchConfig {
            grid_dim: (n.div_ceil(256), 1, 1),
            block_dim: (256, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the arguments fit the kernel, which touches `n` floats of each buffer.
        unsafe {
            self.stream
                .launch_builder(&self.steps[step])
                .arg(a)
                .arg(b)
                .arg(out)
                .arg(&n)
                .arg(&scale)
                .launch(config)
        }?;
        Ok(())
    }
}

/// The same work on gpu-core.
#[derive(Debug)]
pub struct Ours {
    /// The stream that everything runs on.
    pub stream: gpu_core::Stream,
    steps: Vec<gpu_core::Kernel>,
}

impl Ours {
    /// Compiles the ten kernels.
    pub fn new(device: &Device) -> Result<Self> {
        let library = device.compile(STEPS)?;
        let steps = (0..10)
            .map(|step| library.kernel(&format!("step{step}")))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            stream: device.stream()?,
            steps,
        })
    }

    /// Launches a kernel on `n` elements.
    #[inline]
    pub fn launch(
        &self,
        step: usize,
        a: &gpu_core::Buffer<f32>,
        b: &gpu_core::Buffer<f32>,
        out: &mut gpu_core::Buffer<f32>,
        n: u32,
        scale: f32,
    ) -> gpu_core::Result<()> {
        assert!(
            n as usize <= a.len().min(b.len()).min(out.len()),
            "a buffer is too short"
        );
        // SAFETY: the kernel touches `n` floats of each buffer.
        unsafe {
            self.stream.launch(
                &self.steps[step],
                gpu_core::LaunchConfig::linear(n),
                (a, b, out, n, scale),
            )
        }
    }
}
