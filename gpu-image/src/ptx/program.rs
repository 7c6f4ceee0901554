//! What can be learnt from a PTX module's instructions.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::effects::{Effects, prove};
use super::{body, early};
use crate::Image;

/// A PTX image, with an index of its kernels' code. It is for `gpu-core`.
#[derive(Debug)]
pub struct Program {
    image: Image,
    kernels: HashMap<String, Range<usize>>,
}

impl Program {
    /// `None` unless the image is PTX.
    pub fn new(image: &Image) -> Option<Self> {
        image.ptx_version()?;
        Some(Self {
            kernels: body::index(image.bytes())?,
            image: image.clone(),
        })
    }

    /// What a kernel may do to memory. `pointers` has a bit for each parameter that is known to be one.
    pub fn effects(&self, symbol: &str, pointers: u64) -> Effects {
        let body = self.body(symbol);
        (body.and_then(|body| prove(&body, pointers))).unwrap_or(Effects::UNKNOWN)
    }

    /// The same code for sm_90 and later, and the symbols of the kernels in it that may be started
    /// early. `None` if there are none. Grids of up to `few_blocks` let the next start soonest.
    /// A version past `newest` is lowered to it, which a driver refuses if the code needs more.
    pub fn starting_early(
        &self,
        few_blocks: u32,
        newest: Option<(u32, u32)>,
    ) -> Option<(Image, HashSet<String>)> {
        let text = self.image.bytes();
        let version = self.image.ptx_version()?;
        let mut edits = early::edit_header(text, version.min(newest.unwrap_or(version)))?;
        let mut symbols = HashSet::new();
        for symbol in self.kernels.keys() {
            let body = self.body(symbol);
            if let Some(own) = body.and_then(|body| early::edit_kernel(&body, few_blocks)) {
                edits.extend(own);
                symbols.insert(symbol.clone());
            }
        }
        let edited = (!symbols.is_empty()).then(|| early::apply(text, edits))?;
        Some((Image::parse(&edited).ok()?, symbols))
    }

    fn body(&self, symbol: &str) -> Option<body::Body<'_>> {
        body::read(self.image.bytes(), self.kernels.get(symbol)?.clone())
    }
}
