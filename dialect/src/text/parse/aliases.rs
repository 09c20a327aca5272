//! `#name = ...` and `!name = ...`, and the limits that keep what they stand for small and shallow.

use rustc_hash::FxHashMap;

use super::{Parsed, Parser, error};
use crate::limits::{ALIAS_BYTES_PER_BYTE, MAX_ALIAS_BYTES, MAX_ATTRIBUTE_DEPTH};
use crate::{Attr, Loc, Type};

#[derive(Clone, Copy)]
pub enum Aliased {
    Attr(Attr),
    Type(Type),
    Loc(Loc),
}

#[derive(Clone, Copy)]
struct Alias {
    meaning: Aliased,
    /// The length and the depth of its text once the aliases in it are written out.
    bytes: u64,
    depth: u32,
}

pub struct Aliases<'a> {
    table: FxHashMap<&'a str, Alias>,
    /// The bytes that all uses so far stand for.
    expanded: u64,
    budget: u64,
    depth: u32,
    deepest: u32,
}

impl Aliases<'_> {
    pub fn new(text_bytes: usize) -> Self {
        let table = FxHashMap::with_capacity_and_hasher((text_bytes / 100).min(1024), Default::default());
        let budget = MAX_ALIAS_BYTES + ALIAS_BYTES_PER_BYTE * text_bytes as u64;
        Self { table, expanded: 0, budget, depth: 0, deepest: 0 }
    }

    /// What `name` stands for, if it is defined.
    pub fn expand(&mut self, name: &str, offset: u32) -> Parsed<Option<Aliased>> {
        let Some(&alias) = self.table.get(name) else { return Ok(None) };
        self.reach(self.depth.saturating_sub(1) + alias.depth, offset)?;
        self.expanded += alias.bytes;
        if self.expanded > self.budget {
            let limit = self.budget >> 20;
            return error(offset, format!("the aliases expand to more than this input's limit of {limit} MiB"));
        }
        Ok(Some(alias.meaning))
    }

    fn reach(&mut self, depth: u32, offset: u32) -> Parsed<()> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_ATTRIBUTE_DEPTH {
            let what = "types, attributes and locations";
            return error(offset, format!("{what} are nested deeper than the limit of {MAX_ATTRIBUTE_DEPTH}"));
        }
        Ok(())
    }
}

impl Parser<'_> {
    /// Parses something that can hold itself.
    #[inline]
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.aliases.depth += 1;
        self.aliases.reach(self.aliases.depth, self.offset())?;
        let parsed = parse(self);
        self.aliases.depth -= 1;
        parsed
    }

    pub(super) fn alias_definition(&mut self) -> Parsed<()> {
        let (offset, sigil) = (self.offset(), self.peek());
        let name = self.name(sigil, "the name of an alias")?;
        if name.contains('.') {
            return error(offset, "an alias may not have a '.' in its name: such names belong to dialects");
        }
        self.expect("=")?;
        let (start, expanded) = (self.offset(), self.aliases.expanded);
        self.aliases.deepest = 0;
        let meaning = match sigil {
            b'!' => Aliased::Type(self.ty()?),
            _ if self.eat("loc") => Aliased::Loc(self.parenthesized_loc()?),
            _ => Aliased::Attr(self.attr()?),
        };
        let bytes = self.since(start).len() as u64 + self.aliases.expanded - expanded;
        match self.aliases.table.insert(name, Alias { meaning, bytes, depth: self.aliases.deepest }) {
            None => Ok(()),
            Some(_) => error(offset, format!("redefinition of the alias '{name}'")),
        }
    }

    pub(super) fn alias(&mut self, name: &str, offset: u32) -> Parsed<Aliased> {
        match self.aliases.expand(name, offset)? {
            Some(meaning) => Ok(meaning),
            None => error(offset, format!("undefined alias '{name}'; define it above its first use")),
        }
    }
}
