//! What an image says about its kernels and globals.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::error::ensure;
use crate::limits::{self, MAX_PARAM_BYTES};
use crate::names::{Demangled, demangle, demangle_type};

/// The class of value that a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParamKind {
    /// A floating-point number.
    Float,
    /// An integer or a `bool`.
    Integer,
    /// An address.
    Pointer,
    /// A struct, or anything of which the image records only the size.
    Unknown,
}

impl ParamKind {
    /// The number that stands for the kind in a bundle.
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Unknown => 0,
            Self::Float => 1,
            Self::Integer => 2,
            Self::Pointer => 3,
        }
    }

    pub(crate) fn from_code(code: u8) -> Option<Self> {
        [Self::Unknown, Self::Float, Self::Integer, Self::Pointer]
            .get(usize::from(code))
            .copied()
    }
}

impl fmt::Display for ParamKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Float => "float",
            Self::Integer => "integer",
            Self::Pointer => "pointer",
            Self::Unknown => "value",
        })
    }
}

/// A float type that a pointer can be known to point to. It displays as its name in Rust. It is for `gpu-core`.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    F16 = 1,
    Bf16 = 2,
    F32 = 4,
    F64 = 8,
}

impl fmt::Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One parameter of a kernel. It displays as `4-byte float`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    offset: usize,
    size: usize,
    kind: ParamKind,
}

impl Param {
    /// A parameter of `size` bytes at `offset` in the block of arguments.
    pub const fn new(offset: usize, size: usize, kind: ParamKind) -> Self {
        Self { offset, size, kind }
    }

    /// Where the parameter starts in the block of arguments. PTX leaves this to the driver, which
    /// chooses another offset, by GPU, only from a parameter aligned to more than 16 bytes on.
    pub const fn offset(&self) -> usize {
        self.offset
    }

    /// The size in bytes.
    pub const fn size(&self) -> usize {
        self.size
    }

    /// The kind, where the image is certain of it.
    pub const fn kind(&self) -> ParamKind {
        self.kind
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-byte {}", self.size, self.kind)
    }
}

/// A kernel's name, parameters and launch bounds. It displays as its signature.
#[derive(Clone)]
pub struct KernelInfo {
    symbol: Arc<str>,
    declared: Arc<[Param]>,
    max_threads: Option<u32>,
    required_block: Option<[u32; 3]>,
    static_shared_bytes: Option<u32>,
    spread: Option<Arc<Self>>,
    /// A symbol that has its type, if its own does not.
    type_symbol: Option<Arc<str>>,
    // Demangling costs more than the rest of parsing, and most kernels of a library go unused.
    described: OnceLock<Option<Arc<Described>>>,
}

/// What a C++ symbol adds.
struct Described {
    demangled: Demangled,
    params: Vec<Param>,
    pointees: Vec<Option<Float>>,
}

impl KernelInfo {
    /// A kernel with no launch bounds. A mangled `symbol` settles kinds that `params` leaves open.
    pub fn new(symbol: impl Into<String>, params: impl IntoIterator<Item = Param>) -> Self {
        Self {
            symbol: symbol.into().into(),
            declared: params.into_iter().collect(),
            max_threads: None,
            required_block: None,
            static_shared_bytes: None,
            spread: None,
            type_symbol: None,
            described: OnceLock::new(),
        }
    }

    /// The name in the image, mangled unless the kernel is `extern "C"`.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The name in the source, such as `ns::k<float, 4>`.
    pub fn name(&self) -> &str {
        self.described().map_or(&self.symbol, |d| &d.demangled.name)
    }

    /// The parameters that a launch passes, in order. Those that the runtime adds are left out.
    pub fn params(&self) -> &[Param] {
        self.described().map_or(&self.declared, |d| &d.params)
    }

    /// The float type that a parameter points to, where that is certain. It is for `gpu-core`.
    #[doc(hidden)]
    pub fn pointee(&self, index: usize) -> Option<Float> {
        *self.described()?.pointees.get(index)?
    }

    /// The most threads that a block may have, where the image sets a bound.
    pub fn max_threads(&self) -> Option<u32> {
        self.max_threads
    }

    /// The only block shape allowed, where the image fixes one.
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.required_block
    }

    /// The shared memory that the kernel itself declares. It is read from AMD code objects only.
    pub fn static_shared_bytes(&self) -> Option<u32> {
        self.static_shared_bytes
    }

    /// A second form of a kernel whose warps wait for each other, for 64-lane AMD chips. It takes
    /// blocks that are twice as wide, and gives each warp a wavefront.
    pub fn spread(&self) -> Option<&Self> {
        self.spread.as_deref()
    }

    pub(crate) fn with_spread(self, spread: Self) -> Self {
        Self {
            spread: Some(Arc::new(spread)),
            ..self
        }
    }

    pub(crate) fn with_static_shared_bytes(self, static_shared_bytes: Option<u32>) -> Self {
        Self {
            static_shared_bytes,
            ..self
        }
    }

    pub(crate) fn with_bounds(
        self,
        max_threads: Option<u32>,
        required_block: Option<[u32; 3]>,
    ) -> Self {
        let max_threads = max_threads.filter(|&threads| threads > 0);
        let required_block = required_block.filter(|block| !block.contains(&0));
        Self {
            max_threads,
            required_block,
            ..self
        }
    }

    /// The parameters as the image states them, without the symbol's help.
    pub(crate) fn declared(&self) -> &[Param] {
        &self.declared
    }

    /// The C++ parameter list, in its parentheses.
    pub(crate) fn param_list(&self) -> Option<&str> {
        self.described().map(|d| d.demangled.param_list.as_str())
    }

    pub(crate) fn learn_kinds(&mut self, kinds: &[ParamKind]) {
        self.declared = refine(&self.declared, kinds).into();
        self.described = OnceLock::new();
    }

    pub(crate) fn learn_type(&mut self, symbol: &str) {
        (self.type_symbol, self.described) = (Some(symbol.into()), OnceLock::new());
    }

    fn described(&self) -> Option<&Described> {
        let describe = || {
            let demangled = match &self.type_symbol {
                Some(symbol) => demangle_type(&self.symbol, symbol),
                None => demangle(&self.symbol),
            }?;
            let (kinds, pointees) = demangled.kinds(&self.declared);
            let params = refine(&self.declared, &kinds);
            Some(Arc::new(Described {
                demangled,
                params,
                pointees,
            }))
        };
        self.described.get_or_init(describe).as_deref()
    }
}

/// Checks that parameters are in order, do not overlap, and end within `total` bytes.
pub(crate) fn check_layout(params: &[Param], total: usize) -> Result<()> {
    let mut end = 0;
    for (index, param) in params.iter().enumerate() {
        ensure!(
            param.offset >= end,
            "parameter {index} overlaps the one before it"
        );
        end = param.offset.saturating_add(param.size);
        ensure!(
            end <= total,
            "parameter {index} ends past the {total} bytes of arguments"
        );
    }
    limits::check(
        end.max(params.len()),
        MAX_PARAM_BYTES,
        "bytes of parameters",
    )
    .map(drop)
}

/// Fills in unknown kinds from a list of the same length.
fn refine(params: &[Param], kinds: &[ParamKind]) -> Vec<Param> {
    let mut params = params.to_vec();
    if params.len() == kinds.len() {
        for (param, &kind) in params.iter_mut().zip(kinds) {
            if param.kind == ParamKind::Unknown {
                param.kind = kind;
            }
        }
    }
    params
}

impl PartialEq for KernelInfo {
    fn eq(&self, other: &Self) -> bool {
        self.symbol == other.symbol
            && self.params() == other.params()
            && (self.max_threads, self.required_block) == (other.max_threads, other.required_block)
            && self.static_shared_bytes == other.static_shared_bytes
    }
}

impl Eq for KernelInfo {}

impl fmt::Debug for KernelInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelInfo")
            .field("symbol", &self.symbol)
            .field("params", &self.params())
            .field("max_threads", &self.max_threads)
            .field("required_block", &self.required_block)
            .field("static_shared_bytes", &self.static_shared_bytes)
            .finish()
    }
}

impl fmt::Display for KernelInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(list) = self.param_list() {
            return write!(f, "{}{list}", self.name());
        }
        let params: Vec<_> = self.params().iter().map(Param::to_string).collect();
        write!(f, "{}({})", self.name(), params.join(", "))
    }
}

/// A `__device__` or `__constant__` variable.
#[derive(Clone, Debug)]
pub struct GlobalInfo {
    symbol: Arc<str>,
    size: usize,
    storage: Option<Arc<Self>>,
    name: OnceLock<Option<Arc<str>>>,
}

impl GlobalInfo {
    pub(crate) fn new(symbol: &str, size: usize) -> Self {
        Self {
            symbol: symbol.into(),
            size,
            storage: None,
            name: OnceLock::new(),
        }
    }

    pub(crate) fn stored_in(self, storage: Self) -> Self {
        Self {
            size: storage.size,
            storage: Some(Arc::new(storage)),
            ..self
        }
    }

    /// Where a `__managed__` variable of an AMD code object has its first value. The variable's own
    /// symbol is a pointer, which the loader must set.
    pub fn storage(&self) -> Option<&Self> {
        self.storage.as_deref()
    }

    /// The name in the image, mangled if the variable is in a namespace.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The name in the source, such as `ns::table`.
    pub fn name(&self) -> &str {
        let name = self
            .name
            .get_or_init(|| Some(demangle(&self.symbol)?.name.into()));
        name.as_ref().unwrap_or(&self.symbol)
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl PartialEq for GlobalInfo {
    fn eq(&self, other: &Self) -> bool {
        (&self.symbol, self.size) == (&other.symbol, other.size)
    }
}

impl Eq for GlobalInfo {}
