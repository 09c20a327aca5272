//! Ops, regions and blocks.

use rustc_hash::FxHashMap;

use super::Printer;
use crate::ops::{AttrDef, AttrForm, Opcode, Traits, Unregistered};
use crate::text::{SEGMENT_SIZES, Syntax, format, releases};
use crate::{Attr, Block, Op, Region, Symbol, Type, Value};

/// How a region's first block is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    /// With a label if it has arguments, or if it is empty and the op is in generic form.
    Generic,
    /// With a label if it has arguments.
    Labelled,
    /// The op's own syntax has named its arguments.
    Named,
    /// The same, and an `scf.yield` of nothing is left out.
    NamedAndYielding,
}

/// An inherent attribute in generic form.
enum Property {
    Stored(Attr),
    Default(&'static AttrDef, u64),
    Segments,
}

impl Printer<'_> {
    pub(super) fn op(&mut self, op: Op) {
        let (ir, def) = (self.ir, op.opcode(self.ir).def());
        if self.aliases.collecting {
            self.out.clear();
            if self.options.debug_info {
                self.collect_loc(op.location(ir).loc, true);
            }
        }
        self.indentation();
        match *op.results(ir) {
            [] => {}
            [first, .., last] if self.names.shares_name(last) => {
                self.defined_name(first);
                write!(self, ":{} = ", op.results(ir).len());
            }
            ref results => self.list("", results.iter().copied(), Self::defined_name, " = "),
        }
        match if self.options.generic { Syntax::Generic } else { def.syntax } {
            Syntax::Generic => self.generic_form(op),
            Syntax::Format(_) => {
                self.text(def.name);
                format::print(self, op);
            }
            Syntax::Custom(custom) => {
                self.text(releases::name_of(ir, op).trim_start_matches("builtin."));
                (custom.print)(self, op);
            }
        }
        if self.options.debug_info {
            self.list(" loc(", [op.location(ir).loc], Self::loc, ")");
        }
        self.text("\n");
    }

    /// Goes on with the op on a new line.
    pub(in crate::text) fn line_break(&mut self) {
        self.drop_space();
        self.text("\n");
        self.indentation();
    }

    fn indentation(&mut self) {
        self.out.extend(std::iter::repeat_n("  ", self.indent));
    }

    fn generic_form(&mut self, op: Op) {
        let (ir, def) = (self.ir, op.opcode(self.ir).def());
        if self.aliases.collecting {
            // MLIR numbers aliases in this order, though it writes the attributes first.
            op.regions(ir).iter().for_each(|&region| self.region(region, Entry::Generic));
            self.signature_of(op);
            return op.attrs(ir).iter().for_each(|&(_, attr)| self.attr(attr));
        }
        let unregistered = op.view::<Unregistered>(ir);
        match unregistered {
            Some(op) => self.string(op.spelling(ir)),
            None => write!(self, "\"{}\"", releases::name_of(ir, op)),
        }
        self.list("(", op.operands(ir).iter().copied(), Self::value, ")");
        if !op.successors(ir).is_empty() {
            self.list("[", op.successors(ir).iter().copied(), Self::label, "]");
        }
        match unregistered {
            Some(op) => op.properties(ir).into_iter().for_each(|all| self.list(" <", [all], Self::attr, ">")),
            None => self.properties(op),
        }
        for (index, &region) in op.regions(ir).iter().enumerate() {
            self.text(if index == 0 { " (" } else { ", " });
            self.blocks(region, Entry::Generic);
        }
        if !op.regions(ir).is_empty() {
            self.text(")");
        }
        self.attrs_unless(op, "", |name, _| def.attr(name).is_some());
        self.text(" : ");
        self.signature_of(op);
    }

    /// The declared attributes, with the defaults of those that are absent.
    fn properties(&mut self, op: Op) {
        let (ir, def) = (self.ir, op.opcode(self.ir).def());
        let property = |attr: &'static AttrDef| match op.attr(ir, attr.name) {
            Some(stored) => Some((attr.name, Property::Stored(stored))),
            None => Some((attr.name, Property::Default(attr, attr.default?))),
        };
        let mut properties: Vec<_> = def.attrs.iter().filter_map(property).collect();
        if def.has_segments() && !def.traits.contains(Traits::EQUAL_GROUPS) {
            properties.push((SEGMENT_SIZES, Property::Segments));
        }
        if properties.is_empty() {
            return;
        }
        properties.sort_unstable_by_key(|property| property.0);
        let write = |p: &mut Self, (name, property): (&str, Property)| {
            p.text(name);
            match property {
                Property::Stored(attr) => p.assigned(attr),
                Property::Segments => p.list(" = array<i32: ", op.segments(ir), |p, size| write!(p, "{size}"), ">"),
                Property::Default(attr, bits) => {
                    p.text(" = ");
                    match attr.form {
                        AttrForm::Bool => p.scalar(bits, Type::I1),
                        AttrForm::Enum(keywords) => p.scalar(bits, keywords.storage),
                        AttrForm::I32Array => p.text("array<i32>"),
                        AttrForm::Flags(name, [""]) => write!(p, "#{name}"),
                        AttrForm::Flags(name, words) => write!(p, "#{name}<{}>", words[0]),
                        _ => p.scalar(bits, Type::I32),
                    }
                }
            }
        };
        self.list(" <{", properties, write, "}>");
    }

    /// The dictionary of the attributes that are neither `named` nor at their default, if there are any.
    pub(in crate::text) fn other_attrs(&mut self, op: Op, keyword: &str, named: &[&str]) {
        let (ir, def) = (self.ir, op.opcode(self.ir).def());
        let is_default = |name: &str, attr| def.attr(name).is_some_and(|def| def.is_default(ir, attr));
        self.attrs_unless(op, keyword, |name, attr| named.contains(&name) || is_default(name, attr));
    }

    fn attrs_unless(&mut self, op: Op, keyword: &str, hidden: impl Fn(&str, Attr) -> bool) {
        let ir = self.ir;
        let is_shown = |(name, attr): &(Symbol, Attr)| !hidden(name.as_str(ir), *attr);
        let mut shown = op.attrs(ir).iter().copied().filter(is_shown).peekable();
        self.drop_space();
        if shown.peek().is_some() {
            self.space();
            self.text(keyword);
            self.dictionary(shown);
        }
    }

    pub(in crate::text) fn values(&mut self, values: &[Value]) {
        if !values.is_empty() {
            self.list("", values.iter().copied(), Self::value, "");
        }
    }

    /// `%name: type {attributes} loc(...)`. MLIR allows no alias for the location itself here.
    pub(in crate::text) fn argument(&mut self, value: Value, attrs: Option<Attr>) {
        self.value(value);
        self.text(": ");
        self.ty(value.ty(self.ir));
        if let Some(attrs) = attrs {
            self.space();
            self.attr(attrs);
        }
        let loc = value.location(self.ir).loc;
        if self.options.debug_info && self.aliases.collecting {
            self.collect_loc(loc, false);
        } else if self.options.debug_info {
            self.list(" loc(", [loc], Self::loc_in_full, ")");
        }
    }

    pub(in crate::text) fn region(&mut self, region: Region, entry: Entry) {
        self.space();
        self.blocks(region, entry);
    }

    fn blocks(&mut self, region: Region, entry: Entry) {
        let ir = self.ir;
        let mut predecessors = FxHashMap::<Block, Vec<Block>>::default();
        for &block in region.blocks(ir) {
            for &successor in block.last(ir).map_or(&[][..], |last| last.successors(ir)) {
                predecessors.entry(successor).or_default().push(block);
            }
        }
        self.text("{\n");
        for (index, &block) in region.blocks(ir).iter().enumerate() {
            let has_label = match entry {
                _ if index > 0 => true,
                Entry::Generic => !block.args(ir).is_empty() || block.first(ir).is_none(),
                Entry::Labelled => !block.args(ir).is_empty(),
                Entry::Named | Entry::NamedAndYielding => false,
            };
            if has_label || predecessors.contains_key(&block) {
                self.block_header(block, index == 0, predecessors.get(&block).map_or(&[], Vec::as_slice));
            }
            let is_implied = |op: Op| {
                let is_bare = op.operands(ir).is_empty() && op.attrs(ir).is_empty() && op.next(ir).is_none();
                entry == Entry::NamedAndYielding && op.opcode(ir) == Opcode::Yield && is_bare
            };
            self.indent += 1;
            block.ops(ir).filter(|&op| !is_implied(op)).for_each(|op| self.op(op));
            self.indent -= 1;
        }
        self.indentation();
        self.text("}");
    }

    fn block_header(&mut self, block: Block, is_entry: bool, predecessors: &[Block]) {
        self.indentation();
        self.label(block);
        if !block.args(self.ir).is_empty() {
            self.list("(", block.args(self.ir), |p, &arg| p.argument(arg, None), ")");
        }
        match predecessors.len() {
            0 if is_entry => self.text(":"),
            0 => self.text(":  // no predecessors"),
            1 => self.text(":  // pred: "),
            count => write!(self, ":  // {count} preds: "),
        }
        self.list("", predecessors.iter().copied(), Self::label, "\n");
    }
}
