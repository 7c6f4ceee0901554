use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

use super::screen::is_tame;
use crate::{Float, Param, ParamKind};

/// A C++ symbol as it was written.
pub(crate) struct Demangled {
    pub name: String,
    /// With its parentheses. Empty for a variable.
    pub param_list: String,
    /// An expanded pack is printed with its `*` on the last type only, so kinds cannot be read.
    may_have_pack: bool,
}

/// Gives `None` for a plain C name, and for a symbol too intricate to print.
pub(crate) fn demangle(symbol: &str) -> Option<Demangled> {
    if !is_tame(symbol) {
        return None;
    }
    let parsed = Symbol::new(symbol).ok()?;
    // Substitutions let a short symbol stand for an exponentially long name.
    let mut out = Bounded {
        text: String::new(),
        limit: 1024 + 64 * symbol.len(),
    };
    parsed
        .structured_demangle(&mut out, &DemangleOptions::new().no_return_type())
        .ok()?;
    let mut name = out.text;
    // NVIDIA's compiler puts what has internal linkage in a namespace named after the file.
    if name.starts_with("_INTERNAL_")
        && let Some(end) = name.find("::")
    {
        name.drain(..end + 2);
    }
    let param_list = name.split_off(param_list_start(&name).unwrap_or(name.len()));
    Some(Demangled {
        name,
        param_list,
        may_have_pack: symbol.contains("Dp"),
    })
}

/// The signature of the kernel `name`, from the symbol of its [`TYPE_OF`](super::TYPE_OF).
pub(crate) fn demangle_type(name: &str, symbol: &str) -> Option<Demangled> {
    let variable = demangle(symbol)?.name;
    let function = variable
        .strip_suffix('>')?
        .trim_end()
        .trim_end_matches(" noexcept");
    Some(Demangled {
        name: name.into(),
        param_list: function[param_list_start(function)?..].into(),
        may_have_pack: false,
    })
}

struct Bounded {
    text: String,
    limit: usize,
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.text.len() + text.len() > self.limit {
            return Err(fmt::Error);
        }
        self.text.push_str(text);
        Ok(())
    }
}

/// Finds the parenthesis that the final one closes.
fn param_list_start(signature: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, byte) in signature.strip_suffix(')')?.bytes().enumerate().rev() {
        match byte {
            b'(' if depth == 0 => return Some(at),
            b'(' => depth -= 1,
            b')' => depth += 1,
            _ => {}
        }
    }
    None
}

impl Demangled {
    /// For each of `params`, its kind and the float that it points to. Nothing if the C++ types do not
    /// line up with them.
    pub fn kinds(&self, params: &[Param]) -> (Vec<ParamKind>, Vec<Option<Float>>) {
        let list = self
            .param_list
            .strip_prefix('(')
            .and_then(|list| list.strip_suffix(')'));
        let mut depth = 0;
        let types = list.unwrap_or_default().split(|c| {
            depth += i32::from("<([{".contains(c)) - i32::from(">)]}".contains(c));
            c == ',' && depth == 0
        });
        let types: Vec<_> = types.collect();
        if self.may_have_pack || depth != 0 || types.len() != params.len() {
            return Default::default();
        }
        types
            .iter()
            .zip(params)
            .map(|(name, param)| (kind_of(name, param.size()), pointee(name)))
            .collect()
    }
}

fn pointee(type_name: &str) -> Option<Float> {
    match unqualified(unqualified(type_name).strip_suffix('*')?) {
        "__half" | "c10::Half" => Some(Float::F16),
        "__nv_bfloat16" | "__hip_bfloat16" | "c10::BFloat16" => Some(Float::Bf16),
        "float" => Some(Float::F32),
        "double" => Some(Float::F64),
        _ => None,
    }
}

fn unqualified(type_name: &str) -> &str {
    let mut name = type_name.trim();
    while let Some(rest) = [" const", " volatile", " restrict"]
        .iter()
        .find_map(|q| name.strip_suffix(q))
    {
        name = rest;
    }
    name
}

fn kind_of(type_name: &str, size: usize) -> ParamKind {
    let name = unqualified(type_name);
    match (name.strip_prefix("unsigned ").unwrap_or(name), size) {
        ("float", 4) | ("double", 8) => ParamKind::Float,
        ("bool" | "char" | "signed char", 1)
        | ("short" | "char16_t", 2)
        | ("int" | "char32_t", 4)
        | ("long" | "long long", 8) => ParamKind::Integer,
        // `T::*` points to a member, and is an offset.
        (name, 8) if name.ends_with(['*', '&']) && !name.ends_with("::*") => ParamKind::Pointer,
        _ => ParamKind::Unknown,
    }
}
