//! The checks that all calls share.

use bytemuck::Pod;
use gpu_core::{Device, Error, ErrorKind, Result, Stream, View};

use crate::Kernels;

/// The largest size of a product, which is also the vendors' limit.
const LIMIT: usize = i32::MAX as usize;

#[cold]
pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// Refuses a size past the limit. `None` is one that overflowed.
pub(crate) fn within_limit(call: &str, what: &str, size: Option<usize>) -> Result<usize> {
    size.filter(|&size| size <= LIMIT).ok_or_else(|| {
        let size = size.map_or("too large to count".into(), |size| size.to_string());
        invalid(format!(
            "{call}: {what} is {size}, but the limit is {LIMIT}"
        ))
    })
}

/// A number of elements, for a message. `None` is one that overflowed.
pub(crate) fn amount(elements: Option<usize>) -> String {
    elements.map_or("more than memory can hold".into(), |count| {
        count.to_string()
    })
}

impl Kernels {
    /// Refuses what belongs to another device.
    pub(crate) fn owns(&self, call: &str, what: &str, owner: &Device) -> Result<()> {
        match self.device() {
            device if device == owner => Ok(()),
            device => Err(invalid(format!(
                "{call}: {what} belongs to {owner}, but the kernels to {device}"
            ))),
        }
    }

    /// Refuses a stream or a buffer of another device, and an output that overlaps an input.
    /// Borrowing rules out most overlaps, but not two handles to one global or to foreign memory.
    pub(crate) fn check<T: Pod>(
        &self,
        call: &str,
        stream: &Stream,
        out: View<'_, T>,
        inputs: &[View<'_, T>],
    ) -> Result<()> {
        self.owns(call, "the stream", stream.device())?;
        for view in inputs.iter().chain([&out]) {
            self.owns(call, "a buffer", view.device())?;
        }
        let end = |view: &View<'_, T>| view.address() + (view.len() * size_of::<T>()) as u64;
        let overlaps =
            |input: &View<'_, T>| input.address().max(out.address()) < end(input).min(end(&out));
        match inputs.iter().any(overlaps) {
            true => Err(invalid(format!("{call}: the output overlaps an input"))),
            false => Ok(()),
        }
    }
}
