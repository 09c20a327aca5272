//! A recursive-descent parser that builds the IR in one pass over the text.

mod aliases;
mod attrs;
mod cursor;
mod encodings;
mod locations;
mod numbers;
mod ops;
mod pieces;
mod regions;
mod scopes;
mod types;

use std::ops::{Deref, DerefMut};

use self::attrs::sort_attrs;
pub(super) use cursor::{Parsed, error};
pub(super) use ops::Draft;
pub(super) use regions::Argument;
pub(super) use scopes::{Operand, Operands};

use self::aliases::Aliases;
use self::cursor::{Cursor, Place};
use self::locations::Deferred;
use self::scopes::Scope;
use crate::limits::MAX_TEXT_BYTES;
use crate::ops::Opcode;
use crate::{Block, Diagnostic, Ir, Symbol};

/// Reads a module, or functions with no module around them. An op with no `loc(...)` is located in `file`.
///
/// The result is well formed as text only: [`verify`](crate::verify) it before asking anything else of it.
pub fn parse(text: &str, file: &str) -> Result<Ir, Diagnostic> {
    parse_with_unregistered(text, file, false)
}

/// Like [`parse`]. With `allows_unregistered`, it also keeps the types of unknown dialects, and their ops in generic form.
pub fn parse_with_unregistered(text: &str, file: &str, allows_unregistered: bool) -> Result<Ir, Diagnostic> {
    if text.len() > MAX_TEXT_BYTES {
        let message = format!("the input is larger than the limit of {} MiB; split it", MAX_TEXT_BYTES >> 20);
        return error(0, message).map_err(|error| *error);
    }
    let mut parser = Parser { allows_unregistered, ..Parser::within(Ir::new(), text, file) };
    parser.top_level().map_err(|error| *error)?;
    parser.ir.text_file = Some(parser.file);
    Ok(parser.ir)
}

pub(crate) struct Parser<'a> {
    cursor: Cursor<'a>,
    pub(super) ir: Ir,
    file: Symbol,
    aliases: Aliases<'a>,
    scope: Scope<'a>,
    /// The locations that name an alias further down.
    deferred: Vec<Deferred<'a>>,
    /// Holds a stand-in for each value that is used above its definition.
    stand_ins: Option<Block>,
    region_depth: u32,
    allows_unregistered: bool,
}

impl<'a> Deref for Parser<'a> {
    type Target = Cursor<'a>;

    fn deref(&self) -> &Cursor<'a> {
        &self.cursor
    }
}

impl DerefMut for Parser<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cursor
    }
}

impl<'a> Parser<'a> {
    fn within(mut ir: Ir, text: &'a str, file: &str) -> Self {
        Self {
            cursor: Cursor::new(text),
            file: ir.symbol(file),
            ir,
            aliases: Aliases::new(text.len()),
            scope: Scope::default(),
            deferred: Vec::new(),
            stand_ins: None,
            region_depth: 0,
            allows_unregistered: false,
        }
    }

    fn top_level(&mut self) -> Parsed<()> {
        let location = self.location_at(Place { offset: self.offset(), line: 0, column: 0 });
        self.ir.set_location(self.ir.root(), location);
        while !self.at_end() {
            match self.peek() {
                b'#' | b'!' => self.alias_definition()?,
                b'{' if self.at("{-#") => self.file_metadata()?,
                _ => self.operation(self.ir.body())?,
            }
        }
        self.scope.finish()?;
        self.resolve_deferred()?;
        self.adopt_only_module();
        Ok(())
    }

    /// Skips `{-# ... #-}`, in which a crash reproducer names its pass pipeline.
    fn file_metadata(&mut self) -> Parsed<()> {
        while !self.eat("#-}") {
            match self.peek() {
                b'"' => drop(self.string()?),
                byte if byte.is_ascii_graphic() => drop(self.advance(1)),
                _ => return self.expected("'#-}'"),
            }
        }
        Ok(())
    }

    /// Makes the root stand for the module that the text spells, if it holds nothing else.
    fn adopt_only_module(&mut self) {
        let ir = &mut self.ir;
        let (root, Some(module)) = (ir.root(), ir.body().first(ir)) else { return };
        let is_plain = module.operands(ir).is_empty() && module.results(ir).is_empty();
        if module.opcode(ir) != Opcode::Module || module.next(ir).is_some() || !is_plain {
            return;
        }
        let &[region] = module.regions(ir) else { return };
        let &[body] = region.blocks(ir) else { return };
        ir.set_blocks(region, &[]);
        ir.set_blocks(root.regions(ir)[0], &[body]);
        ir.set_location(root, module.location(ir));
        ir.set_attrs(root, module.attrs(ir).into());
        ir.erase_op(module);
    }

    /// One or more items with commas between them.
    pub(super) fn separated<T, C: Default + Extend<T>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<C> {
        let mut items = C::default();
        loop {
            items.extend([item(self)?]);
            if !self.eat(",") {
                return Ok(items);
            }
        }
    }

    /// Any number of items between brackets.
    pub(super) fn delimited<T, C: Default + Extend<T>>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<C> {
        self.expect(open)?;
        let items = if self.at(close) { C::default() } else { self.separated(item)? };
        self.expect(close)?;
        Ok(items)
    }
}
