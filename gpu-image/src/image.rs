use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::container::fatbin;
use crate::elf;
use crate::error::error;
use crate::names::{Index, Named, TYPE_OF, exact_key, stem, typed_kernel};
use crate::target::Fit;
use crate::{
    Bundle, Format, GlobalInfo, KernelInfo, Param, ParamKind, Result, Target, limits, ptx,
};

/// No name expression starts with either.
const OMITTED: char = '!';
const NAMES: char = '@';

/// One validated piece of code that a driver can load. Clones share the bytes.
///
/// ```
/// # use gpu_image::{Format, Image, ParamKind};
/// let image = Image::parse(b".version 8.0 .target sm_80 .entry k(.param .f32 x) { ret; }")?;
/// assert_eq!(image.format(), Format::Ptx);
/// assert_eq!(image.kernels()[0].params()[0].kind(), ParamKind::Float);
/// # Ok::<(), gpu_image::Error>(())
/// ```
#[derive(Clone)]
pub struct Image {
    code: Arc<Code>,
    kernels: Arc<Vec<KernelInfo>>,
    /// Symbols by the `exact_key` of a name expression, reasons by `OMITTED` and a name, and
    /// parameters' names by `NAMES`, their number and their kernel's name.
    aliases: Arc<BTreeMap<String, String>>,
}

struct Code {
    format: Format,
    target: Target,
    variety: Variety,
    bytes: Aligned,
    globals: Vec<GlobalInfo>,
    kernel_index: Index,
    global_index: Index,
}

/// What a parser found in an image.
pub(crate) struct Contents {
    pub target: Target,
    pub variety: Variety,
    pub kernels: Vec<KernelInfo>,
    pub globals: Vec<GlobalInfo>,
}

/// The facts that only some formats have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Variety {
    Ptx { version: (u32, u32) },
    CodeObject { version: u32 },
    MachineCode,
}

impl Image {
    /// Validates and copies an image. A container is accepted if it holds exactly one; use
    /// [`Bundle::parse`] for the others.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let format = Format::detect(bytes)?;
        if !matches!(
            format,
            Format::Bundle | Format::Fatbin | Format::OffloadBundle
        ) {
            return Self::parse_plain(format, bytes);
        }
        let bundle = Bundle::parse(bytes)?;
        let images: Vec<_> = bundle
            .units()
            .iter()
            .flat_map(|unit| unit.images())
            .collect();
        match images[..] {
            [image] => Ok(image.clone()),
            _ => Err(error!(
                InvalidInput,
                "this {format} holds {} images, not one",
                images.len()
            )),
        }
    }

    /// Parses a format that is not a container, so that containers cannot nest.
    pub(crate) fn parse_plain(format: Format, bytes: &[u8]) -> Result<Self> {
        let parse = || {
            limits::check(bytes.len(), limits::MAX_IMAGE_BYTES, "bytes")?;
            match format {
                Format::Cubin => Self::new(format, elf::cubin::parse(bytes)?, &[bytes]),
                Format::AmdCodeObject => Self::new(format, elf::amd::parse(bytes)?, &[bytes]),
                Format::Cpu => Self::new(format, elf::cpu::parse(bytes)?, &[bytes]),
                Format::Fatbin => fatbin::parse_opaque(bytes),
                Format::Ptx => {
                    let text = ptx::normalise(bytes)?;
                    Self::new(format, ptx::parse(&text)?, &[&text, b"\0"])
                }
                _ => Err(error!(
                    InvalidImage,
                    "it cannot be inside another container"
                )),
            }
        };
        parse().map_err(|error| error.within(format))
    }

    /// Makes an image of validated bytes, which are the concatenation of `parts`.
    pub(crate) fn new(format: Format, contents: Contents, parts: &[&[u8]]) -> Result<Self> {
        let Contents {
            target,
            variety,
            mut kernels,
            mut globals,
        } = contents;
        let kernel_index = Index::new(&kernels)?;
        for variable in globals.extract_if(.., |global| global.symbol().contains(TYPE_OF)) {
            if let Some(index) =
                typed_kernel(variable.symbol()).and_then(|name| kernel_index.by_symbol(name))
            {
                kernels[index].learn_type(variable.symbol());
            }
        }
        let code = Code {
            kernel_index,
            global_index: Index::new(&globals)?,
            bytes: Aligned::concat(parts)?,
            format,
            target,
            variety,
            globals,
        };
        Ok(Self {
            code: Arc::new(code),
            kernels: Arc::new(kernels),
            aliases: Arc::default(),
        })
    }

    /// The format of [`bytes`](Self::bytes). It is [`Format::Fatbin`] only for an
    /// [opaque](Self::is_opaque) image, and never another container.
    pub fn format(&self) -> Format {
        self.code.format
    }

    /// The architecture that the code was built for.
    pub fn target(&self) -> &Target {
        &self.code.target
    }

    /// What to give a driver: aligned to 16 bytes and, for PTX, ASCII with a final NUL.
    pub fn bytes(&self) -> &[u8] {
        self.code.bytes.get()
    }

    /// The major and minor version of the PTX language, for PTX.
    pub fn ptx_version(&self) -> Option<(u32, u32)> {
        match self.code.variety {
            Variety::Ptx { version } => Some(version),
            _ => None,
        }
    }

    /// The code object version, for AMD code.
    pub fn code_object_version(&self) -> Option<u32> {
        match self.code.variety {
            Variety::CodeObject { version } => Some(version),
            _ => None,
        }
    }

    /// Whether a compression that only the driver can undo hides the kernels and globals. The
    /// lists are then empty, and the driver has to be asked.
    pub fn is_opaque(&self) -> bool {
        self.code.format == Format::Fatbin
    }

    /// The kernels, in the image's order.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.kernels
    }

    /// The variables that the host can look up, in the image's order.
    pub fn globals(&self) -> &[GlobalInfo] {
        &self.code.globals
    }

    /// The position in [`kernels`](Self::kernels) of the kernel with this symbol, alias or source
    /// name. Spacing does not matter, and a parameter list chooses among overloads: `k(float*)`.
    /// The error lists near names, or the overloads.
    pub fn find_kernel(&self, name: &str) -> Result<usize> {
        self.find(&self.code.kernel_index, self.kernels(), name)
    }

    /// The position of a global in [`globals`](Self::globals), found as a kernel is.
    pub fn find_global(&self, name: &str) -> Result<usize> {
        self.find(&self.code.global_index, self.globals(), name)
    }

    fn find<T: Named>(&self, index: &Index, items: &[T], name: &str) -> Result<usize> {
        index
            .by_symbol(name)
            .or_else(|| index.by_symbol(self.aliases.get(&exact_key(name))?))
            .map_or_else(|| index.by_name(items, name), Ok)
    }

    /// Makes `name_expression` another name for the kernel or global `symbol`. This serves names
    /// that only the compiler can resolve, such as `k<size_t, 2 * 8>`. Bundles keep aliases.
    #[must_use]
    pub fn with_alias(
        mut self,
        name_expression: impl AsRef<str>,
        symbol: impl Into<String>,
    ) -> Self {
        Arc::make_mut(&mut self.aliases).insert(exact_key(name_expression.as_ref()), symbol.into());
        self
    }

    /// The kernels of its source that it lacks: each one's name, without namespaces or template
    /// arguments, and the reason. Bundles keep them.
    ///
    /// ```
    /// # let image = gpu_image::Image::parse(b".version 8.0 .target sm_80 .entry k() { ret; }")?;
    /// for (kernel, reason) in image.omissions() {
    ///     eprintln!("`{kernel}` was left out: {reason}");
    /// }
    /// # Ok::<(), gpu_image::Error>(())
    /// ```
    pub fn omissions(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.aliases.iter();
        all.filter_map(|(name, reason)| Some((name.strip_prefix(OMITTED)?, &**reason)))
    }

    /// Adds to its [`omissions`](Self::omissions). It is for `gpu-compile`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_omission(self, kernel: &str, reason: &str) -> Self {
        self.with_alias(format!("{OMITTED}{kernel}"), reason)
    }

    /// The name that a kernel's parameter has in the source, if `gpu-compile` built it.
    ///
    /// ```
    /// # let image = gpu_image::Image::parse(b".version 8.0 .target sm_80 .entry k(.param .f32 x) { ret; }")?;
    /// assert_eq!(image.param_name(&image.kernels()[0], 0), None);
    /// # Ok::<(), gpu_image::Error>(())
    /// ```
    pub fn param_name(&self, kernel: &KernelInfo, index: usize) -> Option<&str> {
        let key = format!("{NAMES}{}{}", kernel.params().len(), stem(kernel.name()));
        self.aliases
            .get(&key)?
            .split(',')
            .nth(index)
            .filter(|name| !name.is_empty())
    }

    /// Names the parameters of the kernels that have this name and so many. It is for `gpu-compile`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_param_names(self, kernel: &str, names: &[String]) -> Self {
        self.with_alias(format!("{NAMES}{}{kernel}", names.len()), names.join(","))
    }

    /// Takes the kinds of parameters from another build of the same code. A cubin records only
    /// sizes, whereas the PTX that it came from tells floats from integers. Kernels whose
    /// parameters differ in size are left alone. Bundles keep the kinds.
    #[must_use]
    pub fn with_kinds_from(mut self, other: &Self) -> Self {
        for kernel in Arc::make_mut(&mut self.kernels) {
            let Some(twin) = other.code.kernel_index.by_symbol(kernel.symbol()) else {
                continue;
            };
            let params = other.kernels[twin].declared();
            if params
                .iter()
                .map(Param::size)
                .eq(kernel.declared().iter().map(Param::size))
            {
                kernel.learn_kinds(&params.iter().map(Param::kind).collect::<Vec<_>>());
            }
        }
        self
    }

    /// Fills in the unknown kinds of a kernel with that many parameters.
    pub(crate) fn learn_kinds(&mut self, symbol: &str, kinds: &[ParamKind]) {
        if let Some(position) = self.code.kernel_index.by_symbol(symbol)
            && self.kernels[position].declared().len() == kinds.len()
        {
            Arc::make_mut(&mut self.kernels)[position].learn_kinds(kinds);
        }
    }

    /// False only if no kernel reads NVIDIA's `%nclusterid`. It reads all the code, and is for `gpu-core`.
    #[doc(hidden)]
    pub fn may_read_cluster_count(&self) -> bool {
        match (self.format(), self.target()) {
            (Format::Ptx, _) => String::from_utf8_lossy(self.bytes()).contains("%nclusterid"),
            (Format::Cubin, Target::Nvidia(arch)) => {
                elf::sass::may_read_cluster_count(self.bytes(), arch.sm()).unwrap_or(true)
            }
            _ => self.is_opaque(),
        }
    }

    pub(crate) fn aliases(&self) -> &BTreeMap<String, String> {
        &self.aliases
    }

    pub(crate) fn fit(&self, device: Target) -> Option<Fit> {
        self.code.target.fit(device, self.ptx_version().is_some())
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
            && self.aliases == other.aliases
            && self.kernels == other.kernels
    }
}

impl Eq for Image {}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("format", &self.format())
            .field("target", &format_args!("{}", self.target()))
            .field("bytes", &self.bytes().len())
            .field("kernels", &self.kernels.len())
            .finish_non_exhaustive()
    }
}

/// Bytes at an address that drivers may read whole words from.
struct Aligned {
    storage: Vec<u8>,
    start: usize,
}

impl Aligned {
    const ALIGNMENT: usize = 16;

    fn concat(parts: &[&[u8]]) -> Result<Self> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let mut storage = limits::reserve(len + Self::ALIGNMENT)?;
        let start = storage.as_ptr().addr().wrapping_neg() % Self::ALIGNMENT;
        storage.resize(start, 0);
        for part in parts {
            storage.extend_from_slice(part);
        }
        Ok(Self { storage, start })
    }

    fn get(&self) -> &[u8] {
        &self.storage[self.start..]
    }
}
