//! Random numbers. They come from Philox, and are the same on every device but not cuRAND's.

use std::sync::{Arc, Mutex};

use gpu_core::ViewMut;
use gpu_kernels::{Float, Random};

use crate::driver::{CudaStream, DevicePtrMut, Located};
use crate::status::lock;
use result::{CurandError, NormalFill, UniformFill};

/// The same item as in the parent module.
pub mod safe {
    pub use super::CudaRng;
}

/// cuRAND's types.
#[allow(non_camel_case_types)]
pub mod sys {
    crate::status::vendor_enum! {
        /// The statuses that this crate gives.
        curandStatus_t { CURAND_STATUS_SUCCESS = 0, CURAND_STATUS_ALLOCATION_FAILED = 102, CURAND_STATUS_OUT_OF_RANGE = 104, CURAND_STATUS_LAUNCH_FAILURE = 201 }
    }

    /// What generic code names in its bounds.
    pub type curandGenerator_t = *mut curandGenerator_st;

    #[doc(hidden)]
    #[derive(Debug)]
    pub enum curandGenerator_st {}
}

/// The error type, and the bounds that say which elements can be drawn: `f32` and `f64`.
pub mod result {
    use super::sys::{curandGenerator_t, curandStatus_t};
    use super::{CudaRng, ViewMut};

    crate::status::status_error!(CurandError(curandStatus_t) {
        OutOfMemory => CURAND_STATUS_ALLOCATION_FAILED,
        InvalidArgument => CURAND_STATUS_OUT_OF_RANGE,
        _ => CURAND_STATUS_LAUNCH_FAILURE,
    });

    /// Elements of `T` can be drawn evenly.
    pub trait UniformFill<T> {
        #[doc(hidden)]
        fn uniform(generator: &CudaRng, out: ViewMut<'_, u8>) -> gpu_core::Result<()>;
    }

    /// Elements of `T` can be drawn from a normal distribution.
    pub trait NormalFill<T> {
        #[doc(hidden)]
        fn normal(generator: &CudaRng, out: ViewMut<'_, u8>, shape: [T; 2])
        -> gpu_core::Result<()>;
    }

    macro_rules! floats {
        ($($float:ty),*) => {$(
            impl UniformFill<$float> for curandGenerator_t {
                fn uniform(generator: &CudaRng, out: ViewMut<'_, u8>) -> gpu_core::Result<()> {
                    generator.draw::<$float>(out, None)
                }
            }

            impl NormalFill<$float> for curandGenerator_t {
                fn normal(generator: &CudaRng, out: ViewMut<'_, u8>, shape: [$float; 2]) -> gpu_core::Result<()> {
                    generator.draw::<$float>(out, Some(shape.map(f64::from)))
                }
            }
        )*};
    }

    floats!(f32, f64);
}

/// A generator on a stream.
#[derive(Debug)]
pub struct CudaRng {
    state: Mutex<Random>,
    seed: u64,
    offset: u64,
    stream: Arc<CudaStream>,
}

impl CudaRng {
    /// A generator at the start of a seed's sequence.
    pub fn new(seed: u64, stream: Arc<CudaStream>) -> Result<Self, CurandError> {
        let state = Mutex::new(Random::new(&stream.inner, seed)?);
        Ok(Self {
            state,
            seed,
            offset: 0,
            stream,
        })
    }

    /// Moves later draws to another stream of the device.
    ///
    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn set_stream(&mut self, stream: Arc<CudaStream>) -> Result<(), CurandError> {
        self.stream = stream;
        Ok(())
    }

    /// Starts again, with this seed.
    pub fn set_seed(&mut self, seed: u64) -> Result<(), CurandError> {
        self.seed = seed;
        self.set_offset(self.offset)
    }

    /// Starts again, this many groups of four words into the seed's sequence.
    pub fn set_offset(&mut self, offset: u64) -> Result<(), CurandError> {
        self.offset = offset;
        Ok(lock(&self.state).seek(&self.stream.inner, self.seed, offset.into())?)
    }

    /// Queues drawing numbers between 0 and 1.
    pub fn fill_with_uniform<T, Dst: DevicePtrMut<T>>(
        &self,
        out: &mut Dst,
    ) -> Result<(), CurandError>
    where
        sys::curandGenerator_t: UniformFill<T>,
    {
        let out = Located::to_write(out, &self.stream)?;
        // SAFETY: it is lent by `&mut`.
        Ok(sys::curandGenerator_t::uniform(self, unsafe {
            out.region().view_mut()?
        })?)
    }

    /// Queues drawing normally distributed numbers.
    pub fn fill_with_normal<T, Dst: DevicePtrMut<T>>(
        &self,
        out: &mut Dst,
        mean: T,
        deviation: T,
    ) -> Result<(), CurandError>
    where
        sys::curandGenerator_t: NormalFill<T>,
    {
        let out = Located::to_write(out, &self.stream)?;
        // SAFETY: it is lent by `&mut`.
        Ok(sys::curandGenerator_t::normal(
            self,
            unsafe { out.region().view_mut()? },
            [mean, deviation],
        )?)
    }

    fn draw<T: Float>(
        &self,
        out: ViewMut<'_, u8>,
        normal: Option<[f64; 2]>,
    ) -> gpu_core::Result<()> {
        let (kernels, stream) = (&self.stream.gpu().kernels, &self.stream.inner);
        let (out, state) = (&mut out.into_cast::<T>()?, &mut lock(&self.state));
        match normal {
            Some([mean, deviation]) => kernels.normal(stream, out, state, mean, deviation),
            None => kernels.uniform(stream, out, state),
        }
    }
}
