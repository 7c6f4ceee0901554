//! `gemm` and `sgemm`.

pub(crate) mod host;
mod portable;
mod realign;
mod rows;
mod shape;

use gpu_core::{AsView, AsViewMut, Result, Stream};

pub use shape::Gemm;
pub(crate) use shape::{Matrix, Product};

use crate::float::Kind;
use crate::product::{Buffers, dispatch};
use crate::{Float, Kernels, Path, vendor};

impl Kernels {
    /// Computes `c = alpha * op(a) * op(b) + beta * c`, and returns the implementation that it used.
    /// The buffers may be longer than `gemm` needs.
    ///
    /// Sums are kept in `f32`, or in `f64` for that type, and each result is rounded once. With a
    /// `beta` of 1, though, cuBLAS may round a 16-bit product before it adds that to `c`.
    ///
    /// ```
    /// # let device = gpu_core::Device::open("cpu")?;
    /// # let (stream, kernels) = (device.stream()?, gpu_kernels::Kernels::new(&device)?);
    /// use gpu_kernels::{Gemm, bf16};
    ///
    /// // One row times a layer's weights, which have a row for each of its two outputs.
    /// let input = stream.upload(&[1.0, 2.0, 3.0].map(bf16::from_f32))?;
    /// let weights = stream.upload(&[1.0, 0.0, 1.0, 0.5, 0.5, 0.5].map(bf16::from_f32))?;
    /// let mut out = stream.alloc(2)?;
    /// kernels.gemm(&stream, &mut out, &input, &weights, &Gemm::new(1, 2, 3).transpose_b(true))?;
    /// assert_eq!(stream.download(&out)?, [4.0, 3.0].map(bf16::from_f32));
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn gemm<T: Float>(
        &self,
        stream: &Stream,
        c: &mut impl AsViewMut<T>,
        a: &impl AsView<T>,
        b: &impl AsView<T>,
        gemm: &Gemm,
    ) -> Result<Path> {
        let mut c = c.as_view_mut();
        let buffers = Buffers::bytes(&mut c, [a.as_view(), b.as_view()])?;
        self.multiply("gemm", T::KIND, stream, buffers, gemm)
    }

    /// [`gemm`](Self::gemm) in `f32`.
    ///
    /// ```
    /// # let device = gpu_core::Device::open("cpu")?;
    /// # let (stream, kernels) = (device.stream()?, gpu_kernels::Kernels::new(&device)?);
    /// use gpu_kernels::{Gemm, Path};
    ///
    /// // A 2 x 3 matrix times its own transpose.
    /// let (a, mut c) = (stream.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?, stream.alloc(4)?);
    /// let path = kernels.sgemm(&stream, &mut c, &a, &a, &Gemm::new(2, 2, 3).transpose_b(true))?;
    /// assert_eq!(stream.download(&c)?, [14.0, 32.0, 32.0, 77.0]);
    /// assert_eq!(path, Path::Host);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn sgemm(
        &self,
        stream: &Stream,
        c: &mut impl AsViewMut<f32>,
        a: &impl AsView<f32>,
        b: &impl AsView<f32>,
        gemm: &Gemm,
    ) -> Result<Path> {
        let mut c = c.as_view_mut();
        let buffers = Buffers::bytes(&mut c, [a.as_view(), b.as_view()])?;
        self.multiply("sgemm", Kind::F32, stream, buffers, gemm)
    }

    fn multiply(
        &self,
        call: &str,
        kind: Kind,
        stream: &Stream,
        mut buffers: Buffers<'_, u8>,
        gemm: &Gemm,
    ) -> Result<Path> {
        self.check(call, stream, buffers.out.as_view(), &buffers.inputs)?;
        let lengths = buffers.lengths().map(|bytes| bytes / kind.bytes());
        let product = gemm.check(call, kind, lengths)?;
        let has_terms = product.is_some_and(|product| product.k > 0);
        let addresses = buffers.inputs.map(|input| input.address());
        let info = self.device().info();
        let plan = product.map(|product| portable::Plan::new(info, &product, addresses));
        let ours_wins = plan.as_ref().is_some_and(|plan| plan.beats_vendor);
        dispatch(self.device(), gemm.path, has_terms, ours_wins, |path| {
            let (Some(product), Some(plan)) = (product, &plan) else {
                return Ok(());
            };
            // SAFETY: `product` was checked against these buffers, which do not overlap.
            unsafe {
                match path {
                    Path::Vendor => vendor::gemm(stream, &mut buffers, &product),
                    Path::Host => {
                        buffers.on_host(stream, move |operands| host::run(&product, operands))
                    }
                    Path::Portable => plan.run(&self.0.bundles, stream, &mut buffers),
                }
            }
        })
    }
}
