//! The model's two libraries: gpu-core, and cudarc with cuBLAS.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use cudarc::cublas::sys::{
    cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType_t,
};
use cudarc::cublas::{self, CudaBlas};
use cudarc::driver::{CudaFunction, CudaSlice, CudaStream, DevicePtr, PushKernelArg};
use gpu_core::{Buffer, Kernel, LaunchConfig, Source, Stream, Target};
use gpu_kernels::{Float, Gemm, Kernels, Path};

use super::model::{CONTEXT, NAMES, Op, Product, Side};

/// `element` is the size of `f32` or of `bf16`.
fn source(element: usize) -> Source {
    let name = if element == 4 {
        "float"
    } else {
        "__nv_bfloat16"
    };
    let text = format!("#define T {name}\n{}", include_str!("kernels.cu"));
    Source::new(text).define("CONTEXT", CONTEXT)
}

pub struct Ours<T> {
    stream: Stream,
    ops: Vec<Kernel>,
    kernels: Kernels,
    path: Option<Path>,
    element: PhantomData<T>,
}

impl<T> Ours<T> {
    pub fn new(stream: Stream, path: Option<Path>) -> Result<Self> {
        let library = stream.device().compile_source(&source(size_of::<T>()))?;
        let ops = NAMES.iter().map(|name| library.kernel(name));
        Ok(Self {
            ops: ops.collect::<Result<_, _>>()?,
            kernels: Kernels::new(stream.device())?,
            stream,
            path,
            element: PhantomData,
        })
    }
}

impl<T: Float> Side for Ours<T> {
    type Tensor = Buffer<T>;

    fn alloc(&self, len: usize) -> Result<Buffer<T>> {
        Ok(self.stream.alloc(len)?)
    }

    fn launch(
        &self,
        op: Op,
        out: &mut Buffer<T>,
        [a, b]: [&Buffer<T>; 2],
        n: usize,
        p: u32,
    ) -> Result<()> {
        let ([blocks, threads], kernel) = (op.shape(n), &self.ops[op as usize]);
        let config = LaunchConfig::new(blocks, threads);
        // SAFETY: the model sizes each tensor for its operation.
        Ok(unsafe { self.stream.launch(kernel, config, (out, a, b, n as u32, p)) }?)
    }

    fn gemm(&self, out: &mut Buffer<T>, [a, b]: [&Buffer<T>; 2], it: Product) -> Result<()> {
        let gemm = (Gemm::new(it.m, it.n, it.k).transpose_b(it.b_is_transposed))
            .batch(it.batch)
            .batch_strides(it.m * it.k, it.b_stride, it.m * it.n);
        let gemm = self.path.map_or(gemm, |path| gemm.path(path));
        Ok(self
            .kernels
            .gemm(&self.stream, out, a, b, &gemm)
            .map(drop)?)
    }

    fn write(&self, to: &mut Buffer<T>, bytes: &[u8]) -> Result<()> {
        let data: Vec<T> = bytemuck::pod_collect_to_vec(bytes);
        Ok(self.stream.write(&mut to.slice_mut(..data.len())?, &data)?)
    }

    fn read(&self, from: &Buffer<T>) -> Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(&self.stream.download(from)?).to_vec())
    }

    fn raw_stream(&self) -> Result<usize> {
        Ok(self.stream.raw()?.0)
    }
}

/// Spare memory, by size.
type Arena = Rc<RefCell<HashMap<usize, Vec<CudaSlice<u8>>>>>;

pub struct Cudarc {
    stream: Arc<CudaStream>,
    ops: Vec<CudaFunction>,
    blas: CudaBlas,
    _workspace: CudaSlice<u8>,
    element: usize,
    /// Whoever captures a graph by hand keeps allocations out of it.
    arena: Option<Arena>,
}

pub struct Tensor(Option<CudaSlice<u8>>, Option<Arena>);

impl Tensor {
    fn slice(&self) -> &CudaSlice<u8> {
        self.0.as_ref().expect("only a drop takes it")
    }

    fn slice_mut(&mut self) -> &mut CudaSlice<u8> {
        self.0.as_mut().expect("only a drop takes it")
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        if let (Some(slice), Some(arena)) = (self.0.take(), &self.1) {
            arena
                .borrow_mut()
                .entry(slice.len())
                .or_default()
                .push(slice);
        }
    }
}

impl Cudarc {
    pub fn new(
        stream: Arc<CudaStream>,
        target: Target,
        element: usize,
        reuses: bool,
    ) -> Result<Self> {
        const WORKSPACE: usize = 32 << 20;
        let image = gpu_compile::Compiler::new(target).compile(&source(element))?;
        let code = cudarc::nvrtc::Ptx::from_binary(image.bytes().to_vec());
        let module = stream.context().load_module(code)?;
        let ops = NAMES.iter().map(|name| module.load_function(name));
        let (blas, workspace) = (
            CudaBlas::new(stream.clone())?,
            stream.alloc_zeros(WORKSPACE)?,
        );
        let address = workspace.device_ptr(&stream).0;
        // SAFETY: the workspace is this long, and is kept beside the handle.
        unsafe { cublas::sys::cublasSetWorkspace_v2(*blas.handle(), address as _, WORKSPACE) }
            .result()?;
        Ok(Self {
            ops: ops.collect::<Result<_, _>>()?,
            stream,
            blas,
            _workspace: workspace,
            element,
            arena: reuses.then(Arena::default),
        })
    }
}

impl Side for Cudarc {
    type Tensor = Tensor;

    fn alloc(&self, len: usize) -> Result<Tensor> {
        let bytes = len * self.element;
        let spare = (self.arena.as_ref()).and_then(|it| it.borrow_mut().get_mut(&bytes)?.pop());
        // SAFETY: the model writes each tensor before it reads it.
        let slice = spare.map_or_else(|| unsafe { self.stream.alloc(bytes) }, Ok)?;
        Ok(Tensor(Some(slice), self.arena.clone()))
    }

    fn launch(
        &self,
        op: Op,
        out: &mut Tensor,
        [a, b]: [&Tensor; 2],
        n: usize,
        p: u32,
    ) -> Result<()> {
        let ([blocks, threads], n) = (op.shape(n), n as u32);
        let config = cudarc::driver::LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (threads, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.stream.launch_builder(&self.ops[op as usize]);
        launch.arg(out.slice_mut()).arg(a.slice()).arg(b.slice());
        // SAFETY: the model sizes each tensor for its operation.
        Ok(unsafe { launch.arg(&n).arg(&p).launch(config) }.map(drop)?)
    }

    fn gemm(&self, out: &mut Tensor, inputs: [&Tensor; 2], it: Product) -> Result<()> {
        use cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
        let [a, b, c] = [inputs[0], inputs[1], out].map(|it| it.slice().device_ptr(&self.stream).0);
        let kind = match self.element {
            4 => cudaDataType_t::CUDA_R_32F,
            _ => cudaDataType_t::CUDA_R_16BF,
        };
        let [m, n, k] = [it.m, it.n, it.k].map(|size| size as i32);
        let (op, leading) = if it.b_is_transposed {
            (CUBLAS_OP_T, k)
        } else {
            (CUBLAS_OP_N, n)
        };
        let [one, zero] = [&1f32, &0f32].map(|scale| std::ptr::from_ref(scale).cast());
        // SAFETY: the model sizes each tensor for its product, which is transposed here for cuBLAS.
        Ok(unsafe {
            cublas::result::gemm_strided_batched_ex(
                *self.blas.handle(),
                op,
                CUBLAS_OP_N,
                n,
                m,
                k,
                one,
                b as _,
                kind,
                leading,
                it.b_stride as i64,
                a as _,
                kind,
                k,
                (m * k).into(),
                zero,
                c as _,
                kind,
                n,
                (m * n).into(),
                it.batch as i32,
                cublasComputeType_t::CUBLAS_COMPUTE_32F,
                cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }?)
    }

    fn write(&self, to: &mut Tensor, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.memcpy_htod(bytes, to.slice_mut())?)
    }

    fn read(&self, from: &Tensor) -> Result<Vec<u8>> {
        Ok(self.stream.clone_dtoh(from.slice())?)
    }

    fn raw_stream(&self) -> Result<usize> {
        Ok(self.stream.cu_stream() as usize)
    }
}
