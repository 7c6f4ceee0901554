use std::fmt;

use crate::error::error;
use crate::{Result, bundle, ptx};

/// A file format that this crate reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// NVIDIA's assembly text, which the driver compiles.
    Ptx,
    /// NVIDIA machine code.
    Cubin,
    /// NVIDIA's container of PTX and cubins.
    Fatbin,
    /// AMD machine code.
    AmdCodeObject,
    /// Clang's container of code for several targets, compressed or not.
    OffloadBundle,
    /// Kernels built for the CPU device.
    Cpu,
    /// This crate's own container: see [`Bundle`](crate::Bundle).
    Bundle,
}

impl Format {
    /// Recognises a format by its first bytes. The rest is not validated.
    ///
    /// ```
    /// # use gpu_image::Format;
    /// assert_eq!(Format::detect(b"// made by hand\n.version 8.0")?, Format::Ptx);
    /// assert!(Format::detect(b"__global__ void k() {}").is_err());
    /// # Ok::<(), gpu_image::Error>(())
    /// ```
    pub fn detect(bytes: &[u8]) -> Result<Self> {
        match bytes {
            [] => Err(error!(InvalidImage, "the image is empty")),
            [0x7f, b'E', b'L', b'F', ..] => Self::of_elf(bytes),
            [0x50, 0xed, 0x55, 0xba, ..] => Ok(Self::Fatbin),
            [b'C', b'C', b'O', b'B', ..] => Ok(Self::OffloadBundle),
            _ if bytes.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") => Ok(Self::OffloadBundle),
            _ if bytes.starts_with(bundle::SIGNATURE) => Ok(Self::Bundle),
            _ if bytes.starts_with(bundle::HEADING.as_bytes()) => Ok(Self::Bundle),
            _ if ptx::is_ptx(bytes) => Ok(Self::Ptx),
            _ => Err(error!(InvalidImage, "not a kernel image: {}", guess(bytes))),
        }
    }

    fn of_elf(bytes: &[u8]) -> Result<Self> {
        let Some(&[low, high]) = bytes.get(18..20) else {
            return Err(error!(InvalidImage, "the ELF header is cut short"));
        };
        match u16::from_le_bytes([low, high]) {
            190 => Ok(Self::Cubin),
            224 => Ok(Self::AmdCodeObject),
            62 | 183 => Ok(Self::Cpu),
            other => Err(error!(
                Unsupported,
                "this ELF file is for machine {other}, not for NVIDIA, AMD, x86-64 or AArch64"
            )),
        }
    }
}

/// Names the files that are most often mistaken for an image.
fn guess(bytes: &[u8]) -> &'static str {
    let head = &bytes[..bytes.len().min(1 << 16)];
    let holds = |word: &[u8]| head.windows(word.len()).any(|window| window == word);
    match head {
        [b'B', b'C', 0xc0, 0xde, ..] => "this is LLVM bitcode; compile it to PTX or machine code",
        [0x03, 0x02, 0x23, 0x07, ..] => "this is SPIR-V, which no back end runs",
        [0x1f, 0x8b, ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [b'P', b'K', 3, 4, ..]
        | [0xfd, b'7', b'z', ..] => "this is a compressed archive; unpack it first",
        _ if head.starts_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer; run `git lfs pull`"
        }
        _ if holds(b"__global__") => {
            "this looks like C++ source, which must be compiled, not loaded"
        }
        _ if holds(b".entry") => "this looks like PTX, but PTX must start with `.version`",
        _ => {
            "it is not PTX, a cubin, a fatbin, an AMD code object, an offload bundle, a CPU image or a bundle"
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ptx => "PTX",
            Self::Cubin => "cubin",
            Self::Fatbin => "fatbin",
            Self::AmdCodeObject => "AMD code object",
            Self::OffloadBundle => "offload bundle",
            Self::Cpu => "CPU image",
            Self::Bundle => "bundle",
        })
    }
}
