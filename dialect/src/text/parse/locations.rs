//! `loc(...)`.

use super::aliases::Aliased;
use super::{Parsed, Parser, Place, error};
use crate::{Loc, LocKind, Location, Op, Value};

/// What follows an op or an argument.
#[derive(Clone, Copy)]
pub enum Trailing<'a> {
    Absent,
    Loc(Loc),
    /// An alias that is not defined yet, and its offset.
    Later(&'a str, u32),
}

#[derive(Clone, Copy)]
pub enum Located {
    Op(Op),
    Argument(Value),
}

pub struct Deferred<'a> {
    owner: Located,
    alias: &'a str,
    offset: u32,
}

impl<'a> Parser<'a> {
    pub(super) fn trailing_loc(&mut self) -> Parsed<Trailing<'a>> {
        if !self.eat("loc") {
            return Ok(Trailing::Absent);
        }
        self.expect("(")?;
        let offset = self.offset();
        let trailing = if self.peek() == b'#' {
            let name = self.name(b'#', "a location")?;
            match self.aliases.expand(name, offset)? {
                Some(meaning) => Trailing::Loc(as_loc(meaning, name, offset)?),
                None => Trailing::Later(name, offset),
            }
        } else {
            Trailing::Loc(self.loc()?)
        };
        self.expect(")")?;
        Ok(trailing)
    }

    /// The location of something that the text gives none.
    pub(in crate::text) fn location_at(&mut self, place: Place) -> Location {
        let loc = self.ir.intern_loc(LocKind::File { file: self.file, line: place.line, column: place.column });
        Location { loc, offset: Some(place.offset) }
    }

    pub(super) fn locate(&mut self, owner: Located, place: Place, trailing: Trailing<'a>) {
        let loc = match trailing {
            Trailing::Absent => self.location_at(place).loc,
            Trailing::Loc(loc) => loc,
            Trailing::Later(alias, offset) => {
                self.deferred.push(Deferred { owner, alias, offset });
                Loc::UNKNOWN
            }
        };
        self.set_location(owner, Location { loc, offset: Some(place.offset) });
    }

    pub(super) fn resolve_deferred(&mut self) -> Parsed<()> {
        for Deferred { owner, alias, offset } in std::mem::take(&mut self.deferred) {
            let Some(meaning) = self.aliases.expand(alias, offset)? else {
                return error(offset, format!("the location alias '{alias}' is never defined"));
            };
            let location = match owner {
                Located::Op(op) => op.location(&self.ir),
                Located::Argument(value) => value.location(&self.ir),
            };
            self.set_location(owner, Location { loc: as_loc(meaning, alias, offset)?, ..location });
        }
        Ok(())
    }

    fn set_location(&mut self, owner: Located, location: Location) {
        match owner {
            Located::Op(op) => self.ir.set_location(op, location),
            Located::Argument(value) => self.ir.set_value_location(value, location),
        }
    }

    pub(super) fn parenthesized_loc(&mut self) -> Parsed<Loc> {
        self.expect("(")?;
        let loc = self.loc()?;
        self.expect(")")?;
        Ok(loc)
    }

    fn loc(&mut self) -> Parsed<Loc> {
        self.nested(|p| {
            let offset = p.offset();
            let kind = match p.peek() {
                b'#' => {
                    let name = p.name(b'#', "a location")?;
                    return as_loc(p.alias(name, offset)?, name, offset);
                }
                b'"' => p.file_or_name_loc()?,
                _ if p.eat("unknown") => LocKind::Unknown,
                _ if p.eat("callsite") => p.call_site_loc()?,
                _ if p.eat("fused") => p.fused_loc()?,
                _ => return p.expected("a location"),
            };
            Ok(p.ir.intern_loc(kind))
        })
    }

    /// Of a range, `"file":1:2 to 3:4`, only the start is kept.
    fn file_or_name_loc(&mut self) -> Parsed<LocKind> {
        let text = self.string()?;
        let name = self.ir.symbol(&text);
        if !self.eat(":") {
            let child = if self.at("(") { self.parenthesized_loc()? } else { Loc::UNKNOWN };
            return Ok(LocKind::Name { name, child });
        }
        let line = self.number("a line number")?;
        let column = if self.eat(":") { self.number("a column number")? } else { 0 };
        if self.eat("to") {
            if !self.at(":") {
                self.number("a line number")?;
            }
            self.expect(":")?;
            self.number("a column number")?;
        }
        Ok(LocKind::File { file: name, line, column })
    }

    fn call_site_loc(&mut self) -> Parsed<LocKind> {
        self.expect("(")?;
        let callee = self.loc()?;
        self.expect("at")?;
        let caller = self.loc()?;
        self.expect(")")?;
        Ok(LocKind::CallSite { callee, caller })
    }

    fn fused_loc(&mut self) -> Parsed<LocKind> {
        let mut metadata = None;
        if self.eat("<") {
            metadata = Some(self.attr()?);
            self.expect(">")?;
        }
        Ok(LocKind::Fused { parts: self.delimited("[", "]", Self::loc)?, metadata })
    }
}

fn as_loc(meaning: Aliased, name: &str, offset: u32) -> Parsed<Loc> {
    match meaning {
        Aliased::Loc(loc) => Ok(loc),
        _ => error(offset, format!("expected a location, but '{name}' is an attribute")),
    }
}
