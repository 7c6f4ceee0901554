//! Writes a Rust module with a function for each kernel of a bundle.

mod dwarf;

use std::collections::HashSet;
use std::fmt::Write;

use gpu_image::{Bundle, Image, KernelInfo};

use crate::{Error, ErrorKind, Result};
use dwarf::{Formless, Parameters, Struct, Type};

/// As many as a tuple of arguments can have.
const MAX_PARAMETERS: usize = 40;
const RESERVED: &str = "_ Self abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct super \
    trait true try type typeof unsafe unsized use virtual where while yield";
const LINTS: &str =
    "#[allow(dead_code, non_camel_case_types, non_snake_case, unreachable_pub, clippy::all)]";

/// `described` has an image with debug information for each unit. Returns the text, and a sentence on
/// each kernel that has no function.
pub(crate) fn module(
    bundle: &Bundle,
    described: &[Image],
    bytes: &str,
) -> Result<(String, Vec<String>)> {
    let mut module = Module {
        types: Names::with(
            "Kernels Ok Some None bool str f32 f64 i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 usize",
        ),
        functions: Names::with("new load library find"),
        ..Module::default()
    };
    let (mut warnings, all) = (Vec::new(), || described.iter().flat_map(Image::kernels));
    for (unit, image) in bundle.units().iter().zip(described) {
        let symbols: Vec<_> = image.kernels().iter().map(KernelInfo::symbol).collect();
        let unreadable = || {
            Error::new(
                ErrorKind::Compile,
                "cannot read the compiler's debug information",
            )
        };
        let mut found = dwarf::read(image.bytes(), &symbols).ok_or_else(unreadable)?;
        let file = unit.source().map_or("", |source| source.file_name());
        for kernel in image.kernels() {
            // Compilers agree on a name, but not always on its symbol.
            let is_overloaded = all().filter(|other| other.name() == kernel.name()).count() > 1;
            let key = if is_overloaded {
                kernel.symbol()
            } else {
                kernel.name()
            };
            let written = match found.remove(kernel.symbol()) {
                _ if all()
                    .filter(|other| other.symbol() == kernel.symbol())
                    .count()
                    > 1 =>
                {
                    Err("several files have it".into())
                }
                Some(parameters) => check(key, &parameters, unit.images().iter().chain([image]))
                    .and_then(|()| module.add(kernel, key, parameters)),
                None => Err("the compiler does not describe it".into()),
            };
            warnings.extend(written.err().map(|why| {
                format!(
                    "{file}: `{}` can only be launched untyped: {why}",
                    kernel.name()
                )
            }));
        }
        let omitted = image
            .omissions()
            .filter(|(_, reason)| *reason != crate::NO_INSTANCE);
        warnings.extend(omitted.map(|(name, _)| {
            format!("{file}: `{name}` can only be launched untyped: it does not build for the CPU")
        }));
    }
    Ok((module.finish(bytes), warnings))
}

/// Holds the types against what each target's code takes.
fn check<'a>(
    key: &str,
    parameters: &Parameters,
    images: impl Iterator<Item = &'a Image>,
) -> Result<(), Formless> {
    let sizes = parameters
        .iter()
        .map(|(_, it)| Ok(it.as_ref().map_err(Formless::clone)?.layout().0 as usize));
    let sizes = sizes.collect::<Result<Vec<_>, Formless>>()?;
    if sizes.len() > MAX_PARAMETERS {
        return Err(format!("it has over {MAX_PARAMETERS} parameters"));
    }
    for image in images {
        let own = image
            .find_kernel(key)
            .map(|index| image.kernels()[index].params().iter().map(|it| it.size()));
        if own.is_ok_and(|own| !own.eq(sizes.iter().copied())) {
            return Err(format!(
                "its parameters have other sizes for {}",
                image.target()
            ));
        }
    }
    Ok(())
}

/// The identifiers that are taken in one scope.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn with(taken: &str) -> Self {
        Self(
            taken
                .split(' ')
                .chain(RESERVED.split(' '))
                .map(Into::into)
                .collect(),
        )
    }

    /// `ns::k<float, 4>` gives `ns_k_float_4`.
    fn take(&mut self, name: &str) -> String {
        let name = name
            .replace("(anonymous namespace)", "")
            .replace('-', "minus");
        let words = name
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty());
        let name = Some(Vec::from_iter(words).join("_"))
            .filter(|name| !name.is_empty())
            .unwrap_or("unnamed".into());
        let later = (2..).map(|number| format!("{name}_{number}"));
        let mut choices = [name.clone(), format!("{name}_")].into_iter().chain(later);
        choices
            .find(|choice| self.0.insert(choice.clone()))
            .unwrap_or_default()
    }
}

#[derive(Default)]
struct Module {
    types: Names,
    functions: Names,
    /// With their names in Rust.
    structs: Vec<(Struct, String)>,
    declarations: String,
    methods: String,
    count: usize,
}

impl Module {
    fn add(
        &mut self,
        kernel: &KernelInfo,
        key: &str,
        parameters: Parameters,
    ) -> Result<(), Formless> {
        let (mut names, mut generics, mut declared, mut passed) = (
            Names::with("stream config Ok Err Some None"),
            String::new(),
            String::new(),
            String::new(),
        );
        for (index, (name, parameter)) in parameters.into_iter().enumerate() {
            let (name, mut conversion) = (names.take(&name), "");
            let spelled = match parameter? {
                Type::Bool => "bool".into(),
                Type::Pointer(to, is_const) => {
                    let element = match *to {
                        Type::Void => {
                            generics += &format!(", T{index}: ::gpu_core::bytemuck::Pod");
                            format!("T{index}")
                        }
                        to => self.spell(&to),
                    };
                    conversion = if is_const {
                        ".into_view()"
                    } else {
                        ".into_view_mut()"
                    };
                    format!(
                        "impl ::gpu_core::{}<'a, {element}>",
                        if is_const { "Input" } else { "Output" }
                    )
                }
                value => self.spell(&value),
            };
            declared += &format!("\n        {name}: {spelled},");
            passed += &format!("{name}{conversion}, ");
        }
        let name = match key == kernel.name() {
            true => self.functions.take(key),
            false => self
                .functions
                .take(&kernel.to_string().replace(" const", "").replace("__", "")),
        };
        let index = self.count;
        self.count += 1;
        let _ = write!(
            self.methods,
            "
    /// Launches `{kernel}`.
    ///
    /// # Safety
    ///
    /// As for `Stream::launch`.
    #[inline]
    pub unsafe fn {name}<'a{generics}>(
        &self,
        stream: &::gpu_core::Stream,
        config: ::gpu_core::LaunchConfig,{declared}
    ) -> ::gpu_core::Result<()> {{
        // SAFETY: the contract is the same.
        unsafe {{ stream.launch(self.find({index}, {key:?})?, config, ({passed})) }}
    }}
"
        );
        Ok(())
    }

    /// The type of a value in memory, which any bytes must be a value of.
    fn spell(&mut self, of: &Type) -> String {
        match of {
            Type::Void | Type::Bool => "u8".into(),
            Type::Number(name, _) => (*name).into(),
            Type::Address | Type::Pointer(..) => "u64".into(),
            Type::Array(element, count) => format!("[{}; {count}]", self.spell(element)),
            Type::Struct(it) => match self.structs.iter().find(|(known, _)| known == it) {
                Some((_, name)) => name.clone(),
                None => self.declare(it),
            },
        }
    }

    fn declare(
        &mut self,
        it @ Struct {
            size, alignment, ..
        }: &Struct,
    ) -> String {
        let (name, mut names) = (self.types.take(&it.name), Names::with(""));
        let (mut fields, mut checks, mut end) = (String::new(), String::new(), 0);
        let members = it
            .fields
            .iter()
            .map(|(own, offset, of)| (*offset, Some((own, of))));
        for (offset, member) in members.chain([(*size, None)]) {
            if offset > end {
                fields += &format!(
                    "    /// Unused.\n    pub {}: [u8; {}],\n",
                    names.take("_padding"),
                    offset - end
                );
            }
            if let Some((own, of)) = member {
                let (field, spelled) = (names.take(own), self.spell(of));
                fields += &format!("    /// `{own}`.\n    pub {field}: {spelled},\n");
                checks += &format!(
                    "    assert!(::core::mem::offset_of!({name}, {field}) == {offset});\n"
                );
                end = offset + of.layout().0;
            }
        }
        let _ = write!(
            self.declarations,
            "/// The kernels' `{own}`. `Default` gives zeros.
{LINTS}
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(C, align({alignment}))]
pub struct {name} {{
{fields}}}

const _: () = {{
{checks}    assert!(::core::mem::size_of::<{name}>() == {size});
}};
// SAFETY: its fields are plain numbers, which fill it.
unsafe impl ::gpu_core::bytemuck::Zeroable for {name} {{}}
// SAFETY: as above.
unsafe impl ::gpu_core::bytemuck::Pod for {name} {{}}
impl ::core::default::Default for {name} {{
    fn default() -> Self {{
        ::gpu_core::bytemuck::Zeroable::zeroed()
    }}
}}

",
            own = it.name
        );
        self.structs.push((it.clone(), name.clone()));
        name
    }

    /// `bytes` is an expression for the bundle's.
    fn finish(self, bytes: &str) -> String {
        let Self {
            declarations,
            methods,
            count,
            ..
        } = self;
        format!(
            "// Generated by gpu-compile. Do not edit.

{declarations}/// A function for each kernel.
{LINTS}
#[derive(Debug, Clone)]
pub struct Kernels {{
    library: ::gpu_core::Library,
    found: ::std::boxed::Box<[::std::sync::OnceLock<::gpu_core::Kernel>; {count}]>,
}}

{LINTS}
impl Kernels {{
    /// Takes a library of the same sources.
    pub fn new(library: ::gpu_core::Library) -> Self {{
        Self {{ library, found: ::std::boxed::Box::new([const {{ ::std::sync::OnceLock::new() }}; {count}]) }}
    }}

    /// Loads the bundle that was built with this module.
    pub fn load(device: &::gpu_core::Device) -> ::gpu_core::Result<Self> {{
        device.load({bytes}).map(Self::new)
    }}

    /// For globals, and for untyped launches.
    pub fn library(&self) -> &::gpu_core::Library {{
        &self.library
    }}

    #[inline]
    fn find(&self, index: usize, name: &str) -> ::gpu_core::Result<&::gpu_core::Kernel> {{
        match self.found[index].get() {{
            Some(kernel) => Ok(kernel),
            None => self.library.kernel(name).map(|kernel| self.found[index].get_or_init(|| kernel)),
        }}
    }}
{methods}}}
"
        )
    }
}
