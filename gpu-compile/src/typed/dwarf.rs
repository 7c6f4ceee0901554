//! Reads kernels' parameters from the debug information of a CPU image.

use std::collections::HashMap;

use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, UnitOffset};
use object::{Object, ObjectSection, ObjectSymbol};

/// Depths count from this inside a struct, and end at twice as much.
const IN_A_STRUCT: usize = 64;

#[derive(Clone, PartialEq)]
pub(super) enum Type {
    Void,
    Bool,
    /// Rust's name for it, and its size.
    Number(&'static str, u64),
    Address,
    /// To const or not.
    Pointer(Box<Type>, bool),
    Array(Box<Type>, u64),
    Struct(Struct),
}

#[derive(Clone, PartialEq)]
pub(super) struct Struct {
    pub name: String,
    pub size: u64,
    pub alignment: u64,
    /// With their offsets.
    pub fields: Vec<(String, u64, Type)>,
}

/// A type that has no Rust form: its name, and why.
pub(super) type Formless = String;

impl Type {
    /// Its size and its alignment.
    pub fn layout(&self) -> (u64, u64) {
        match self {
            Self::Void | Self::Bool => (1, 1),
            Self::Number(_, size) => (*size, *size),
            Self::Address | Self::Pointer(..) => (8, 8),
            Self::Array(element, count) => (element.layout().0 * count, element.layout().1),
            Self::Struct(it) => (it.size, it.alignment),
        }
    }
}

/// Each one's name, which may be empty, and type.
pub(super) type Parameters = Vec<(String, Result<Type, Formless>)>;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// The parameters of the functions that have these symbols.
pub(super) fn read<'s>(image: &[u8], symbols: &[&'s str]) -> Option<HashMap<&'s str, Parameters>> {
    let file = object::File::parse(image).ok()?;
    let wanted = |symbol: object::Symbol| {
        Some((
            symbol.address(),
            *symbols.iter().find(|it| Ok(**it) == symbol.name())?,
        ))
    };
    let wanted: HashMap<_, _> = file.symbols().filter_map(wanted).collect();
    let section = |id: gimli::SectionId| {
        let data = file
            .section_by_name(id.name())
            .map_or(Ok(&[][..]), |it| it.data());
        data.map(|data| EndianSlice::new(data, LittleEndian))
    };
    let (dwarf, mut found) = (gimli::Dwarf::load(section).ok()?, HashMap::new());
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let (reader, mut entries) = (Reader(unit.unit_ref(&dwarf)), unit.entries());
        while let Some(entry) = entries.next_dfs().ok()? {
            let start = entry
                .attr_value(gimli::DW_AT_low_pc)
                .filter(|_| entry.tag() == gimli::DW_TAG_subprogram);
            if let Some(symbol) =
                start.and_then(|start| wanted.get(&reader.0.attr_address(start).ok()??))
            {
                found.insert(*symbol, reader.parameters(entry));
            }
        }
    }
    Some(found)
}

struct Reader<'u, 'a>(gimli::UnitRef<'u, Bytes<'a>>);

impl<'a> Reader<'_, 'a> {
    fn children(&self, parent: &Entry<'a>) -> Vec<Entry<'a>> {
        let list = |offset: UnitOffset| -> gimli::Result<_> {
            let (mut tree, mut all) = (self.0.entries_tree(Some(offset))?, Vec::new());
            let mut children = tree.root()?.children();
            while let Some(child) = children.next()? {
                all.push(child.entry().clone());
            }
            Ok(all)
        };
        list(parent.offset()).unwrap_or_default()
    }

    fn follow(&self, entry: &Entry<'a>, attribute: DwAt) -> Option<Entry<'a>> {
        match entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => self.0.entry(offset).ok(),
            _ => None,
        }
    }

    fn name(&self, entry: &Entry<'a>) -> String {
        let name = entry
            .attr_value(gimli::DW_AT_name)
            .and_then(|it| self.0.attr_string(it).ok());
        name.map_or(String::new(), |name| name.to_string_lossy().into())
    }

    fn parameters(&self, function: &Entry<'a>) -> Parameters {
        let children = self.children(function).into_iter();
        let each = children.flat_map(|child| match child.tag() {
            gimli::DW_TAG_GNU_formal_parameter_pack => self.children(&child),
            gimli::DW_TAG_formal_parameter => vec![child],
            _ => Vec::new(),
        });
        let each = each.map(|it| self.follow(&it, gimli::DW_AT_abstract_origin).unwrap_or(it));
        each.map(|it| (self.name(&it), self.type_of(&it, "", 0).map(|it| it.0)))
            .collect()
    }

    /// The type that an entry has, and whether that is const. `alias` names an unnamed struct.
    fn type_of(
        &self,
        owner: &Entry<'a>,
        alias: &str,
        depth: usize,
    ) -> Result<(Type, bool), Formless> {
        let Some(entry) = self.follow(owner, gimli::DW_AT_type) else {
            return Ok((Type::Void, false));
        };
        let name = Some(self.name(&entry))
            .filter(|name| !name.is_empty())
            .unwrap_or(alias.into());
        let (inner, size) = (
            || self.type_of(&entry, &name, depth + 1),
            number(&entry, gimli::DW_AT_byte_size),
        );
        let formless = |why: &str| Err(format!("`{name}` {why}"));
        let plain = match entry.tag() {
            _ if depth > 2 * IN_A_STRUCT => return formless("nests too deep"),
            gimli::DW_TAG_const_type => return Ok((inner()?.0, true)),
            gimli::DW_TAG_typedef if name == "size_t" => Type::Number("usize", 8),
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_enumeration_type => return inner(),
            // In a struct it is only an address, and what it points to may lead back to the struct.
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type if depth >= IN_A_STRUCT => {
                Type::Address
            }
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => {
                let (to, is_const) = inner()?;
                Type::Pointer(to.into(), is_const)
            }
            gimli::DW_TAG_array_type => {
                let ((element, is_const), ranges) = (inner()?, self.children(&entry));
                let count = |range| {
                    number(range, gimli::DW_AT_count)
                        .or_else(|| number(range, gimli::DW_AT_upper_bound)?.checked_add(1))
                };
                let array = ranges.iter().rev().try_fold(element, |element, range| {
                    Some(Type::Array(element.into(), count(range)?))
                });
                return array.map_or_else(
                    || formless("is an array of no fixed length"),
                    |array| Ok((array, is_const)),
                );
            }
            gimli::DW_TAG_base_type => match (entry.attr_value(gimli::DW_AT_encoding), size) {
                (Some(AttributeValue::Encoding(encoding)), Some(size)) => {
                    match scalar(encoding, size) {
                        Some(scalar) => scalar,
                        None => return formless("is a number that Rust lacks"),
                    }
                }
                _ => return formless("is unknown"),
            },
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => match (&*name, size) {
                ("__half" | "Half", Some(2)) => Type::Number("::half::f16", 2),
                ("__nv_bfloat16" | "__hip_bfloat16" | "BFloat16", Some(2)) => {
                    Type::Number("::half::bf16", 2)
                }
                (_, Some(size)) => Type::Struct(self.members(&entry, name.clone(), size, depth)?),
                _ => return formless("is never defined"),
            },
            gimli::DW_TAG_union_type => return formless("is a union"),
            _ => return formless("is a function, or a pointer to a member"),
        };
        Ok((plain, false))
    }

    fn members(
        &self,
        entry: &Entry<'a>,
        name: String,
        size: u64,
        depth: usize,
    ) -> Result<Struct, Formless> {
        const PARTS: [DwTag; 2] = [gimli::DW_TAG_member, gimli::DW_TAG_inheritance];
        let (mut fields, mut alignment, mut end) = (
            Vec::new(),
            number(entry, gimli::DW_AT_alignment).unwrap_or(1),
            0,
        );
        for member in self
            .children(entry)
            .iter()
            .filter(|it| PARTS.contains(&it.tag()) && !it.has_attr(gimli::DW_AT_declaration))
        {
            let offset = number(member, gimli::DW_AT_data_member_location);
            let is_plain = ![gimli::DW_AT_bit_size, gimli::DW_AT_artificial]
                .iter()
                .any(|it| member.has_attr(*it));
            let offset = offset
                .filter(|_| is_plain)
                .ok_or(format!("`{name}` has a bit-field or something virtual"))?;
            let own = Some(self.name(member))
                .filter(|own| !own.is_empty())
                .unwrap_or("base".into());
            let field = self
                .type_of(member, &format!("{name}_{own}"), depth.max(IN_A_STRUCT) + 1)?
                .0;
            let (bytes, needs) = field.layout();
            alignment = alignment
                .max(needs)
                .max(number(member, gimli::DW_AT_alignment).unwrap_or(1));
            if matches!(&field, Type::Struct(it) if it.fields.is_empty()) {
                continue;
            } else if offset < end
                || !offset.is_multiple_of(needs)
                || !size.is_multiple_of(alignment)
                || offset + bytes > size
            {
                return Err(format!("`{name}` is packed, or its members overlap"));
            }
            end = offset + bytes;
            fields.push((own, offset, field));
        }
        Ok(Struct {
            name,
            size,
            alignment,
            fields,
        })
    }
}

fn number(entry: &Entry<'_>, attribute: DwAt) -> Option<u64> {
    entry.attr(attribute)?.udata_value()
}

fn scalar(encoding: gimli::DwAte, size: u64) -> Option<Type> {
    let names = match encoding {
        gimli::DW_ATE_boolean => return Some(Type::Bool),
        gimli::DW_ATE_float => ["", "::half::f16", "f32", "f64", ""],
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => ["i8", "i16", "i32", "i64", "i128"],
        gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF => {
            ["u8", "u16", "u32", "u64", "u128"]
        }
        _ => return None,
    };
    let name = names
        .get(size.checked_ilog2()? as usize)
        .filter(|name| !name.is_empty())?;
    Some(Type::Number(name, size))
}
