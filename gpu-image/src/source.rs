use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::error;
use crate::limits::{self, MAX_IMAGES, MAX_SOURCE_BYTES, MAX_SYMBOLS};
use crate::{Result, file, text};

/// CUDA or HIP C++ source, with all that is needed to compile it.
///
/// ```
/// # use gpu_image::Source;
/// let source = Source::new("#include \"op.h\"\ntemplate <class T> __global__ void k(T* x) { *x = OP(*x); }")
///     .name("k.cu")
///     .header("op.h", "#define OP(x) ((x) * FACTOR)")
///     .define("FACTOR", 3)
///     .instantiate("k<float>");
/// assert_eq!(source.defines().collect::<Vec<_>>(), [("FACTOR", "3")]);
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
#[must_use]
pub struct Source {
    text: Arc<str>,
    name: String,
    defines: Vec<(String, String)>,
    include_dirs: Vec<PathBuf>,
    headers: BTreeMap<String, Arc<str>>,
    instantiations: Vec<String>,
    fast_math: bool,
    /// None of them has links of its own.
    linked: Vec<Self>,
    libraries: Vec<PathBuf>,
}

impl Source {
    /// Source with this text, named `kernel.cu`.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self {
            text: without_bom(text.as_ref()),
            name: "kernel.cu".to_owned(),
            defines: Vec::new(),
            include_dirs: Vec::new(),
            headers: BTreeMap::new(),
            instantiations: Vec::new(),
            fast_math: false,
            linked: Vec::new(),
            libraries: Vec::new(),
        }
    }

    /// Reads a file in UTF-8, or UTF-16 with a BOM. The source takes the file's name, and the
    /// file's folder becomes the first place where `#include` looks.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = file::read(path, MAX_SOURCE_BYTES)?;
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let mut source = Self::new(text::decode(&bytes));
        if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
            source = source.name(name.to_string_lossy()).include_dir(folder);
        }
        source.validate()?;
        Ok(source)
    }

    /// Sets the file name that compiler messages show.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Defines a macro, as `#define name value` would. A later value replaces an earlier one.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        let (name, value) = (name.into(), value.to_string());
        self.defines.retain(|(known, _)| *known != name);
        self.defines.push((name, value));
        self
    }

    /// Adds a folder where `#include` looks. Bundles do not keep folders.
    pub fn include_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.include_dirs.push(folder.into());
        self
    }

    /// Supplies the text of `#include "name"` from memory. A later text replaces an earlier one.
    pub fn header(mut self, name: impl Into<String>, text: impl AsRef<str>) -> Self {
        self.headers.insert(name.into(), without_bom(text.as_ref()));
        self
    }

    /// Allows faster and less exact floating-point code. It is off by default.
    pub fn fast_math(mut self, on: bool) -> Self {
        self.fast_math = on;
        self
    }

    /// Instantiates a kernel template, such as `ns::k<float, 4>`, under that name.
    pub fn instantiate(mut self, name_expression: impl Into<String>) -> Self {
        self.instantiations.push(name_expression.into());
        self
    }

    /// Links it with another source, as `nvcc -rdc` would, so that each can use the other's functions
    /// and variables. The other keeps its own definitions and folders, and its kernels join this one's.
    ///
    /// ```
    /// # use gpu_image::Source;
    /// let source = Source::new("__device__ int twice(int); __global__ void k(int* x) { *x = twice(*x); }")
    ///     .link(Source::new("__device__ int twice(int x) { return 2 * x; }").name("twice.cu"));
    /// assert_eq!(source.linked()[0].file_name(), "twice.cu");
    /// ```
    pub fn link(mut self, mut other: Self) -> Self {
        let further = std::mem::take(&mut other.linked);
        self.libraries.append(&mut other.libraries);
        self.linked.extend([other].into_iter().chain(further));
        self
    }

    /// Links it with a file of compiled device code, on the targets that the file is for. For NVIDIA
    /// that is what `nvcc -rdc` makes, for AMD it is LLVM bitcode, and for the CPU an archive or an
    /// object file. Bundles keep the linked code, and not the file.
    pub fn link_library(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries.push(path.into());
        self
    }

    /// The sources that it is linked with, in the order given.
    pub fn linked(&self) -> &[Self] {
        &self.linked
    }

    /// The libraries that it is linked with, in the order given.
    pub fn libraries(&self) -> &[PathBuf] {
        &self.libraries
    }

    /// The same with no linked source, and those. It is for `gpu-compile`.
    #[doc(hidden)]
    pub fn unlink(mut self) -> (Self, Vec<Self>) {
        let linked = std::mem::take(&mut self.linked);
        (self, linked)
    }

    /// The same with one instantiation in place of its own. It is for `gpu-core`.
    #[doc(hidden)]
    pub fn with_only(mut self, name_expression: &str) -> Self {
        self.instantiations = vec![name_expression.into()];
        self
    }

    /// The text, without a byte order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The name that [`name`](Self::name) set.
    pub fn file_name(&self) -> &str {
        &self.name
    }

    /// Each macro's name and value, in the order given.
    pub fn defines(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.defines
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The folders where `#include` looks, in order.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }

    /// Each embedded header's name and text, sorted by name.
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.headers
            .iter()
            .map(|(name, text)| (name.as_str(), &**text))
    }

    /// The name expressions to instantiate, in the order given.
    pub fn instantiations(&self) -> &[String] {
        &self.instantiations
    }

    /// Whether [`fast_math`](Self::fast_math) is on.
    pub fn is_fast_math(&self) -> bool {
        self.fast_math
    }

    /// Checks that the source is within the [`limits`] and holds no NUL, at which a compiler
    /// would stop reading.
    pub fn validate(&self) -> Result<()> {
        limits::check(self.linked.len(), MAX_IMAGES, "linked sources")?;
        self.linked.iter().try_for_each(Self::validate)?;
        let count = self
            .defines
            .len()
            .max(self.headers.len())
            .max(self.instantiations.len());
        limits::check(count, MAX_SYMBOLS, "headers, definitions or instantiations")?;
        let files = || self.headers().chain([(self.file_name(), self.text())]);
        let pairs = self.defines().chain(files());
        let size = pairs.map(|(name, text)| name.len() + text.len());
        let size: usize = size
            .chain(self.instantiations.iter().map(String::len))
            .sum();
        limits::check(size, MAX_SOURCE_BYTES, "bytes of source")?;

        let names = files().map(|(name, _)| name);
        let defines = self.defines().flat_map(|(name, value)| [name, value]);
        let mut words = names
            .chain(defines)
            .chain(self.instantiations.iter().map(String::as_str));
        if let Some(word) = words.find(|word| word.contains('\0')) {
            return Err(error!(
                InvalidInput,
                "`{}` holds a NUL",
                text::excerpt(word)
            ));
        }
        for (name, text) in files() {
            if let Some(at) = text.find('\0') {
                let line = text::line_of(text.as_bytes(), at);
                return Err(error!(
                    InvalidInput,
                    "{}, line {line}: the source holds a NUL",
                    text::excerpt(name)
                ));
            }
        }
        Ok(())
    }

    /// Sets all definitions at once, where `define` would take quadratic time.
    pub(crate) fn with_defines(self, defines: Vec<(String, String)>) -> Self {
        Self { defines, ..self }
    }
}

fn without_bom(text: &str) -> Arc<str> {
    text.trim_start_matches('\u{feff}').into()
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("name", &self.name)
            .field("bytes", &self.text.len())
            .field("defines", &self.defines)
            .field("include_dirs", &self.include_dirs)
            .field("headers", &self.headers.keys())
            .field("instantiations", &self.instantiations)
            .field("fast_math", &self.fast_math)
            .field("linked", &self.linked)
            .field("libraries", &self.libraries)
            .finish()
    }
}
