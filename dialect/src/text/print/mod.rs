//! The printer. It goes over the IR twice: first to find what gets an alias, then to write.

mod aliases;
mod attrs;
mod encodings;
mod names;
mod ops;
mod types;

use std::fmt::{self, Write};

pub(super) use ops::Entry;

use self::aliases::Aliases;
use self::names::Names;
use crate::layout::Encoding;
use crate::{Attr, Ir, Strictness, Type, verify_as};

/// MLIR's printing flags. The default is what `triton-opt` prints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PrintOptions {
    /// Every op in generic form.
    pub generic: bool,
    /// Locations.
    pub debug_info: bool,
    /// No aliases.
    pub local_scope: bool,
    /// Values named after the source variables that their locations name, as in the files that Triton writes.
    pub source_names: bool,
}

/// The module's text. IR that does not verify is written in generic form, which assumes nothing of an op.
pub fn print(ir: &Ir, options: &PrintOptions) -> String {
    let generic = options.generic || verify_as(ir, Strictness::Readable).is_err();
    let options = PrintOptions { generic, ..*options };
    let mut printer = Printer::new(ir, options);
    printer.names = Names::new(ir, &options);
    if !options.local_scope {
        printer.aliases = Aliases::collecting();
        printer.op(ir.root());
        printer.out.clear();
        printer.aliases.assign_names(ir);
    }
    printer.alias_definitions(false);
    printer.op(ir.root());
    printer.alias_definitions(true);
    printer.out
}

pub(crate) struct Printer<'a> {
    pub(super) ir: &'a Ir,
    options: PrintOptions,
    out: String,
    /// Whether a space is owed to whatever comes next.
    space: bool,
    indent: usize,
    aliases: Aliases,
    names: Names,
}

impl<'a> Printer<'a> {
    fn new(ir: &'a Ir, options: PrintOptions) -> Self {
        let (aliases, names) = Default::default();
        Self { ir, options, out: String::new(), space: false, indent: 0, aliases, names }
    }

    pub(super) fn text(&mut self, text: &str) {
        if std::mem::take(&mut self.space) {
            self.out.push(' ');
        }
        self.out.push_str(text);
    }

    /// Lets `write!` take a printer, with no result to check.
    fn write_fmt(&mut self, arguments: fmt::Arguments) {
        self.text("");
        self.out.write_fmt(arguments).expect("a string takes any text");
    }

    pub(super) fn space(&mut self) {
        self.space = true;
    }

    pub(super) fn drop_space(&mut self) {
        self.space = false;
    }

    /// Items with commas between them.
    pub(super) fn list<T>(
        &mut self,
        open: &str,
        items: impl IntoIterator<Item = T>,
        mut item: impl FnMut(&mut Self, T),
        close: &str,
    ) {
        self.text(open);
        for (index, each) in items.into_iter().enumerate() {
            if index > 0 {
                self.text(", ");
            }
            item(self, each);
        }
        self.text(close);
    }
}

/// Text with no aliases, for messages.
fn display(ir: &Ir, write: impl FnOnce(&mut Printer)) -> String {
    let mut printer = Printer::new(ir, PrintOptions::default());
    write(&mut printer);
    printer.out
}

impl Type {
    pub fn display(self, ir: &Ir) -> String {
        display(ir, |printer| printer.ty(self))
    }
}

impl Encoding {
    pub fn display(self, ir: &Ir) -> String {
        display(ir, |printer| printer.encoding(self))
    }
}

impl Attr {
    pub fn display(self, ir: &Ir) -> String {
        display(ir, |printer| printer.attr(self))
    }
}
