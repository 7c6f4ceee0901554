//! Many images and their source, in memory and in one file.

mod armour;
mod codec;

use std::cmp::Reverse;
use std::path::Path;

pub(crate) use armour::HEADING;
pub(crate) use codec::SIGNATURE;

use crate::container::{fatbin, offload_bundle};
use crate::limits::{self, MAX_BUNDLE_BYTES};
use crate::{Format, Image, Result, Source, Target, file};

/// Images for many targets, with the source that they came from.
///
/// ```
/// # use gpu_image::{Bundle, Image, Source, Unit};
/// let image = Image::parse(b".version 8.0 .target sm_80 .entry k() { ret; }")?;
/// let source = Source::new(r#"extern "C" __global__ void k() {}"#);
/// let bundle = Bundle::new(vec![Unit::new(Some(source), vec![image])]);
/// assert_eq!(Bundle::parse(&bundle.to_bytes())?, bundle);
/// # Ok::<(), gpu_image::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    units: Vec<Unit>,
}

/// One translation unit, built for any number of targets. A device loads one image of each unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    source: Option<Source>,
    images: Vec<Image>,
}

impl Bundle {
    /// A bundle of these units.
    pub fn new(units: Vec<Unit>) -> Self {
        Self { units }
    }

    /// Validates and copies a file of any [`Format`]. Containers are split into plain images, and
    /// a lone image becomes one unit.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        limits::check(bytes.len(), MAX_BUNDLE_BYTES, "bytes")?;
        let format = Format::detect(bytes)?;
        let units = match format {
            Format::Bundle => armour::decode(bytes),
            Format::Fatbin => fatbin::parse(bytes),
            Format::OffloadBundle => offload_bundle::parse(bytes),
            _ => {
                let image = Image::parse_plain(format, bytes)?;
                Ok(vec![Unit::new(None, vec![image])])
            }
        };
        units.map(Self::new).map_err(|error| error.within(format))
    }

    /// Reads and [parses](Self::parse) a file. Errors name the path.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = file::read(path, MAX_BUNDLE_BYTES)?;
        Self::parse(&bytes).map_err(|error| error.within(path.display()))
    }

    /// The bundle as a file, by convention named `*.bundle`. Equal bundles give equal bytes.
    /// Include folders belong to one machine, so they are not written.
    pub fn to_bytes(&self) -> Vec<u8> {
        codec::encode(&self.units)
    }

    /// Like [`to_bytes`](Self::to_bytes), in format version 2, which is compressed: tenfold, for many
    /// targets. `zstd` must turn its bytes into one Zstandard frame, since this crate only expands.
    ///
    /// ```
    /// # let bundle = gpu_image::Bundle::new(Vec::new());
    /// use ruzstd::encoding::{CompressionLevel, compress_to_vec};
    ///
    /// let zstd = |bytes: &[u8]| std::io::Result::Ok(compress_to_vec(bytes, CompressionLevel::Fastest));
    /// assert_eq!(gpu_image::Bundle::parse(&bundle.to_compressed_bytes(zstd)?)?, bundle);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn to_compressed_bytes<E>(
        &self,
        zstd: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        codec::encode_compressed(&self.units, zstd)
    }

    /// The translation units.
    pub fn units(&self) -> &[Unit] {
        &self.units
    }
}

impl Unit {
    /// A unit with these builds of one source.
    pub fn new(source: Option<Source>, images: Vec<Image>) -> Self {
        Self { source, images }
    }

    /// The source, to compile for a device that no image suits.
    pub fn source(&self) -> Option<&Source> {
        self.source.as_ref()
    }

    /// Every image.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// The images that run on `device`, best first: machine code before PTX, a chip's own code
    /// before generic code, and newer instruction sets before older ones.
    pub fn images_for(&self, device: &Target) -> Vec<&Image> {
        let mut images: Vec<_> = self
            .images
            .iter()
            .filter(|image| image.fit(*device).is_some())
            .collect();
        images.sort_by_key(|image| Reverse(image.fit(*device)));
        images
    }
}
