//! What joins a source when it is linked: other sources' code, and libraries.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use gpu_image::limits::MAX_IMAGE_BYTES;
use gpu_image::{Format, Image, Target};

use crate::host::rewrite::Names;
use crate::{Error, ErrorKind, Result, ptx};

/// Defined in each source of a link. Its value tells whether any of them has the word `volatile`.
pub(crate) const MACRO: &str = "__GPU_LINKED";

/// What a compiler is to make of one source.
#[derive(Clone, Copy)]
pub(crate) enum Role<'a> {
    Alone,
    /// An [`Object`].
    Part,
    /// Images of it, together with these.
    Whole(&'a [Object], &'a [Library]),
}

impl<'a> Role<'a> {
    pub(crate) fn parts(self) -> (&'a [Object], &'a [Library]) {
        match self {
            Self::Whole(objects, libraries) => (objects, libraries),
            _ => (&[], &[]),
        }
    }
}

/// The images, best first, or else the object.
#[derive(Default, PartialEq)]
pub(crate) struct Built {
    pub(crate) images: Vec<Image>,
    pub(crate) object: Option<Object>,
}

/// A source's code, in the form that its compiler links.
#[derive(Default, PartialEq)]
pub(crate) struct Object {
    pub(crate) name: String,
    pub(crate) code: Vec<u8>,
    pub(crate) ptx: Option<Image>,
    pub(crate) names: Names,
    pub(crate) refusals: ptx::Refusals,
}

impl From<Image> for Built {
    fn from(image: Image) -> Self {
        let images = vec![image];
        Self {
            images,
            object: None,
        }
    }
}

impl From<Object> for Built {
    fn from(object: Object) -> Self {
        let object = Some(object);
        Self {
            images: Vec::new(),
            object,
        }
    }
}

#[derive(Clone, Hash)]
pub(crate) struct Library {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl Library {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        let limit = MAX_IMAGE_BYTES as u64 + 1;
        (File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)))
            .map_err(|error| Error::io(format_args!("read the library {name}"), error))?;
        let library = Self { name, bytes };
        let problem = if library.bytes.len() > MAX_IMAGE_BYTES {
            format!("it has over {} MiB", MAX_IMAGE_BYTES >> 20)
        } else if library.is_bitcode() || library.is_nvidias() {
            return Ok(library);
        } else if library.holds(b"amdgcn-amd-amdhsa") {
            "AMD code can be linked only as plain LLVM bitcode".to_owned()
        } else if library.is_archive() || library.is_elf() {
            return Ok(library);
        } else {
            "it is not an archive, an object file, LLVM bitcode, a cubin, a fatbin or PTX"
                .to_owned()
        };
        let message = format!("cannot link {}: {problem}", library.name);
        Err(Error::new(ErrorKind::InvalidInput, message))
    }

    /// A build for several targets is given the libraries of them all.
    pub(crate) fn is_for(&self, target: &Target) -> bool {
        match target {
            Target::Amd(_) => self.is_bitcode(),
            Target::Nvidia(_) => self.is_nvidias(),
            _ => !self.is_bitcode() && !self.is_nvidias(),
        }
    }

    pub(crate) fn is_archive(&self) -> bool {
        self.bytes.starts_with(b"!<arch>\n")
    }

    fn is_elf(&self) -> bool {
        self.bytes.starts_with(b"\x7fELF")
    }

    fn is_bitcode(&self) -> bool {
        self.bytes.starts_with(b"BC\xc0\xde")
    }

    fn is_nvidias(&self) -> bool {
        let format = Format::detect(&self.bytes);
        matches!(format, Ok(Format::Cubin | Format::Fatbin | Format::Ptx))
            || (self.is_archive() || self.is_elf()) && self.holds(b"__nv_relfatbin")
    }

    fn holds(&self, word: &[u8]) -> bool {
        self.bytes.windows(word.len()).any(|window| window == word)
    }
}
