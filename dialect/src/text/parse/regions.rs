//! Regions, blocks and their arguments.

use std::mem;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::locations::{Located, Trailing};
use super::{Parsed, Parser, Place, error};
use crate::limits::MAX_REGION_DEPTH;
use crate::ops::{Opcode, Traits};
use crate::{Block, Location, NamedAttrs, Region, Type};

/// An argument of a block that does not exist yet.
pub struct Argument<'a> {
    name: &'a str,
    place: Place,
    trailing: Trailing<'a>,
    pub ty: Type,
}

/// The blocks that one region's text has named.
#[derive(Default)]
pub struct Labels<'a> {
    region: Option<Region>,
    /// With the offset of the first use, until the block is defined.
    blocks: FxHashMap<&'a str, (Block, Option<u32>)>,
}

impl Labels<'_> {
    pub fn finish(&self) -> Parsed<()> {
        match self.blocks.iter().filter_map(|(name, &(_, offset))| Some((offset?, name))).min() {
            Some((offset, name)) => error(offset, format!("reference to an undefined block '{name}'")),
            None => Ok(()),
        }
    }
}

impl<'a> Parser<'a> {
    /// A bare `%name`. The caller sets the type, once the text gives it.
    pub(in crate::text) fn untyped_argument(&mut self) -> Parsed<Argument<'a>> {
        let place = self.place();
        let name = self.name(b'%', "the name of an argument")?;
        Ok(Argument { name, place, trailing: Trailing::Absent, ty: Type::TOKEN })
    }

    /// `%name: type {attributes} loc(...)`.
    pub(in crate::text) fn argument(&mut self, with_attrs: bool) -> Parsed<(Argument<'a>, NamedAttrs)> {
        let argument = self.untyped_argument()?;
        self.expect(":")?;
        let ty = self.ty()?;
        let attrs = if with_attrs { self.optional_dictionary()? } else { NamedAttrs::new() };
        Ok((Argument { ty, trailing: self.trailing_loc()?, ..argument }, attrs))
    }

    /// `{ ... }` in an op of the kind `owner`. The op's own syntax may have named the first block's `arguments`.
    pub(in crate::text) fn region(&mut self, owner: Opcode, arguments: &[Argument<'a>]) -> Parsed<Region> {
        if self.region_depth == MAX_REGION_DEPTH {
            return error(self.offset(), format!("regions are nested deeper than the limit of {MAX_REGION_DEPTH}"));
        }
        self.expect("{")?;
        let region = self.ir.new_region();
        let outer = owner.def().traits.contains(Traits::ISOLATED).then(|| mem::take(&mut self.scope));
        let outer_labels = mem::replace(&mut self.scope.labels, Labels { region: Some(region), ..Labels::default() });
        let mark = self.scope.mark();

        self.region_depth += 1;
        self.blocks(region, arguments)?;
        self.region_depth -= 1;

        mem::replace(&mut self.scope.labels, outer_labels).finish()?;
        match outer {
            Some(outer) => mem::replace(&mut self.scope, outer).finish()?,
            None => self.scope.forget_since(mark),
        }
        Ok(region)
    }

    fn blocks(&mut self, region: Region, arguments: &[Argument<'a>]) -> Parsed<()> {
        let mut blocks = SmallVec::<[Block; 2]>::new();
        if !arguments.is_empty() && self.peek() == b'^' {
            return error(self.offset(), "the first block takes its arguments from the op, and may have no label");
        }
        if !arguments.is_empty() || !matches!(self.peek(), b'^' | b'}') {
            blocks.push(self.ir.append_block(region));
            arguments.iter().try_for_each(|argument| self.declare(blocks[0], argument))?;
        }
        while !self.eat("}") {
            match blocks.last() {
                _ if self.at_end() => return self.expected("'}'"),
                Some(&block) if self.peek() != b'^' => self.operation(block)?,
                _ => blocks.push(self.block_header()?),
            }
        }
        self.ir.set_blocks(region, &blocks);
        Ok(())
    }

    fn block_header(&mut self) -> Parsed<Block> {
        let offset = self.offset();
        let (name, (block, first_use)) = self.label()?;
        let block = *block;
        if first_use.take().is_none() {
            return error(offset, format!("redefinition of block '{name}'"));
        }
        if self.at("(") {
            self.delimited::<(), ()>("(", ")", |p| {
                let (argument, _) = p.argument(false)?;
                p.declare(block, &argument)
            })?;
        }
        self.expect(":")?;
        Ok(block)
    }

    pub(in crate::text) fn successor(&mut self) -> Parsed<Block> {
        Ok(self.label()?.1.0)
    }

    fn label(&mut self) -> Parsed<(&'a str, &mut (Block, Option<u32>))> {
        let offset = self.offset();
        let name = self.name(b'^', "the name of a block")?;
        let Labels { region: Some(region), blocks } = &mut self.scope.labels else {
            return error(offset, "a branch must be inside a function");
        };
        Ok((name, blocks.entry(name).or_insert_with(|| (self.ir.append_block(*region), Some(offset)))))
    }

    fn declare(&mut self, block: Block, argument: &Argument<'a>) -> Parsed<()> {
        let value = self.ir.append_arg(block, argument.ty, Location::UNKNOWN);
        self.locate(Located::Argument(value), argument.place, argument.trailing);
        self.define(argument.name, argument.place.offset, value, 1)
    }
}
