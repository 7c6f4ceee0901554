//! `conv2d`.

mod host;
mod portable;
mod shape;
mod winograd;

use gpu_core::{AsView, AsViewMut, ErrorKind, Result, Stream};

pub use shape::Conv2d;
pub(crate) use shape::Convolution;

use crate::code::Code;
use crate::product::{Buffers, dispatch};
use crate::tiling::Slices;
use crate::vendor::Planned;
use crate::{Kernels, Path};

impl Kernels {
    /// Convolves NCHW images with a bank of filters in full `f32` precision, and returns the
    /// implementation that it used. Each buffer must have exactly the elements of its shape.
    ///
    /// The first call with a shape waits while the vendor's library chooses an algorithm for it.
    ///
    /// ```
    /// # let device = gpu_core::Device::open("cpu")?;
    /// # let (stream, kernels) = (device.stream()?, gpu_kernels::Kernels::new(&device)?);
    /// // The differences between neighbours in a 2 x 3 image.
    /// let image = stream.upload(&[1.0, 2.0, 4.0, 8.0, 16.0, 32.0])?;
    /// let filter = stream.upload(&[-1.0, 1.0])?;
    /// let conv = gpu_kernels::Conv2d::new([1, 1, 2, 3], [1, 1, 1, 2]);
    /// let mut out = stream.alloc(conv.output_shape()?.iter().product())?;
    /// kernels.conv2d(&stream, &mut out, &image, &filter, &conv)?;
    /// assert_eq!(stream.download(&out)?, [1.0, 2.0, 8.0, 16.0]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn conv2d(
        &self,
        stream: &Stream,
        out: &mut impl AsViewMut<f32>,
        input: &impl AsView<f32>,
        filter: &impl AsView<f32>,
        conv: &Conv2d,
    ) -> Result<Path> {
        let buffers = Buffers {
            out: out.as_view_mut(),
            inputs: [input.as_view(), filter.as_view()],
        };
        self.conv2d_on(stream, buffers, conv)
    }

    fn conv2d_on(
        &self,
        stream: &Stream,
        mut buffers: Buffers<'_>,
        options: &Conv2d,
    ) -> Result<Path> {
        self.check("conv2d", stream, buffers.out.as_view(), &buffers.inputs)?;
        let conv = options.check(buffers.lengths())?;
        let has_terms = !buffers.lengths().contains(&0);
        let beta = f32::from(options.accumulate);
        dispatch(self.device(), options.path, has_terms, false, |path| {
            let Some(conv) = conv else { return Ok(()) };
            // SAFETY: `conv` was checked against these buffers, which do not overlap.
            unsafe {
                match path {
                    Path::Vendor => self.conv2d_by_vendor(stream, &mut buffers, &conv, beta),
                    Path::Host => {
                        buffers.on_host(stream, move |operands| host::run(&conv, beta, operands))
                    }
                    Path::Portable => self.conv2d_portably(stream, &mut buffers, &conv, beta),
                }
            }
        })
    }

    /// # Safety
    ///
    /// `conv` must have been checked against `buffers`.
    unsafe fn conv2d_by_vendor(
        &self,
        stream: &Stream,
        buffers: &mut Buffers<'_>,
        conv: &Convolution,
        beta: f32,
    ) -> Result<()> {
        let planned = Planned::new(self.device(), conv)?;
        if beta == 0.0 || planned.can_accumulate() {
            // SAFETY: the contract is the same.
            return unsafe { planned.run(stream, buffers, beta) };
        }
        let (code, length) = (self.conv2d_code()?, buffers.out.len());
        let mut fresh = stream.alloc::<f32>(length)?;
        // SAFETY: `fresh` is as long as the output, whose length the vendor's limit keeps in a `u32`.
        unsafe {
            planned.run(
                stream,
                &mut Buffers {
                    out: fresh.as_view_mut(),
                    inputs: buffers.inputs,
                },
                0.0,
            )?;
            let out = buffers.out.as_view_mut();
            Slices::dense(length, 1, beta).sum(code, stream, out, fresh.as_view())
        }
    }

    /// # Safety
    ///
    /// `conv` must have been checked against `buffers`.
    unsafe fn conv2d_portably(
        &self,
        stream: &Stream,
        buffers: &mut Buffers<'_>,
        conv: &Convolution,
        beta: f32,
    ) -> Result<()> {
        let pays = winograd::pays(conv, self.device().info().compute_units);
        // SAFETY: the contract is the same.
        unsafe {
            match pays.then(|| winograd::Scratch::new(stream, conv)) {
                Some(Ok(scratch)) => scratch.convolve(self, stream, buffers, conv, beta != 0.0),
                Some(Err(error)) if error.kind() != ErrorKind::OutOfMemory => Err(error),
                _ => portable::run(self.conv2d_code()?, stream, buffers, conv, beta),
            }
        }
    }

    fn conv2d_code(&self) -> Result<&Code> {
        self.0.bundles.conv2d.on(self.device())
    }
}
