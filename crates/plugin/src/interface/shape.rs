//! The WIT types that JSON can carry, with their docs. A tool's schema and the reading of its
//! arguments both follow one [`Shape`], so they cannot disagree.

use std::collections::HashMap;

use wasmtime::component::types::Type;

use super::docs::{self, TypeDocs};

const MAX_TYPE_DEPTH: usize = 20;
/// About how large all of a plugin's schemas may be. A type is written out at each use, so a small
/// component can describe an enormous schema.
const MAX_SCHEMA_BYTES: usize = 4 << 20;
/// What one type or member adds to a schema, apart from its name and docs.
const BYTES_PER_PART: usize = 32;

pub(super) struct Shape {
    pub(super) kind: Kind,
    pub(super) docs: Option<String>,
}

pub(super) enum Kind {
    Bool,
    Integer { signed: bool, bits: u32 },
    F32,
    F64,
    Char,
    String,
    List(Box<Shape>),
    Tuple(Vec<Shape>),
    Record(Vec<Member<Shape>>),
    Variant(Vec<Member<Option<Shape>>>),
    Enum(Vec<Member<()>>),
    Flags(Vec<Member<()>>),
    Option(Box<Shape>),
    Result { ok: Option<Box<Shape>>, err: Option<Box<Shape>> },
}

pub(super) struct Member<T> {
    pub(super) name: String,
    pub(super) docs: Option<String>,
    pub(super) holds: T,
}

impl Shape {
    pub(super) fn is_option(&self) -> bool {
        matches!(self.kind, Kind::Option(_))
    }
}

/// The least and the greatest value of an integer type.
pub(super) fn bounds(signed: bool, bits: u32) -> (i64, u64) {
    let unused = 64 - bits;
    if signed { (i64::MIN >> unused, (i64::MAX >> unused) as u64) } else { (0, u64::MAX >> unused) }
}

/// Turns one plugin's types into shapes, within the limits.
pub(super) struct Shaper<'a> {
    docs: HashMap<Vec<String>, &'a TypeDocs>,
    bytes_left: usize,
}

impl<'a> Shaper<'a> {
    pub(super) fn new(docs: HashMap<Vec<String>, &'a TypeDocs>) -> Self {
        Self { docs, bytes_left: MAX_SCHEMA_BYTES }
    }

    /// The error completes "the parameter … ".
    pub(super) fn shape(&mut self, ty: &Type, depth: usize) -> Result<Shape, String> {
        if depth == MAX_TYPE_DEPTH {
            return Err(format!("nests deeper than the limit of {MAX_TYPE_DEPTH} levels"));
        }
        self.spend(0)?;
        let names = docs::members(ty).unwrap_or_default();
        let docs = self.docs.get(&names).copied();
        let own = docs.and_then(|docs| docs.own.clone());
        let members: Vec<_> = (names.into_iter())
            .map(|name| (docs.and_then(|docs| docs.members.get(&name)).cloned(), name))
            .collect();
        let length = |docs: &Option<String>| docs.as_ref().map_or(0, String::len);
        let each = members.iter().map(|(docs, name)| BYTES_PER_PART + name.len() + length(docs));
        self.spend(length(&own) + each.sum::<usize>())?;

        let mut inner = |ty: Type| self.shape(&ty, depth + 1);
        let integer = |signed, bits| Kind::Integer { signed, bits };
        let units = std::iter::repeat(Ok(()));
        let kind = match ty {
            Type::Bool => Kind::Bool,
            Type::S8 => integer(true, 8),
            Type::S16 => integer(true, 16),
            Type::S32 => integer(true, 32),
            Type::S64 => integer(true, 64),
            Type::U8 => integer(false, 8),
            Type::U16 => integer(false, 16),
            Type::U32 => integer(false, 32),
            Type::U64 => integer(false, 64),
            Type::Float32 => Kind::F32,
            Type::Float64 => Kind::F64,
            Type::Char => Kind::Char,
            Type::String => Kind::String,
            Type::List(list) => Kind::List(inner(list.ty())?.into()),
            Type::Tuple(tuple) => Kind::Tuple(tuple.types().map(inner).collect::<Result<_, _>>()?),
            Type::Record(record) => {
                Kind::Record(holding(members, record.fields().map(|field| inner(field.ty)))?)
            }
            Type::Variant(variant) => {
                let payloads = variant.cases().map(|case| case.ty.map(&mut inner).transpose());
                Kind::Variant(holding(members, payloads)?)
            }
            Type::Enum(_) => Kind::Enum(holding(members, units)?),
            Type::Flags(_) => Kind::Flags(holding(members, units)?),
            Type::Option(option) => Kind::Option(inner(option.ty())?.into()),
            Type::Result(result) => Kind::Result {
                ok: result.ok().map(&mut inner).transpose()?.map(Box::new),
                err: result.err().map(&mut inner).transpose()?.map(Box::new),
            },
            Type::Own(_) | Type::Borrow(_) => {
                return Err("holds a resource, which JSON cannot carry".into());
            }
            _ => return Err("has a type that is not in WASI 0.2".into()),
        };
        Ok(Shape { kind, docs: own })
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes_left = self.bytes_left.saturating_sub(BYTES_PER_PART / 2 + bytes);
        if self.bytes_left == 0 {
            let limit = MAX_SCHEMA_BYTES >> 20;
            return Err(format!("takes the plugin's schemas past their limit of {limit} MiB"));
        }
        Ok(())
    }
}

fn holding<T>(
    members: Vec<(Option<String>, String)>,
    contents: impl Iterator<Item = Result<T, String>>,
) -> Result<Vec<Member<T>>, String> {
    let pairs = members.into_iter().zip(contents);
    pairs.map(|((docs, name), holds)| Ok(Member { name, docs, holds: holds? })).collect()
}
