//! Every op, declared once: one file for each dialect, and what the declarations are made of.

#[macro_use]
mod declare;
#[macro_use]
mod arith;
#[macro_use]
mod control;
#[macro_use]
mod math;
#[macro_use]
mod opaque;
#[macro_use]
mod tt;
#[macro_use]
mod ttg;
#[macro_use]
mod ttng;
#[macro_use]
mod wl;
mod attr_value;
mod enums;
mod type_rule;

use std::ops::Range;

pub use arith::*;
pub use attr_value::{AttrForm, AttrValue, Callee, FastMath, Flag, Keywords, Overflow, PoisonKind};
pub use control::*;
pub use enums::*;
pub use math::*;
pub use opaque::*;
pub use tt::*;
pub use ttg::*;
pub use ttng::*;
pub(crate) use type_rule::{Slot, TypeRule};
pub use wl::*;

use crate::text::Syntax;
use crate::{Attr, AttrKind, Block, Builder, Dims, Ir, NewOp, Op, Region, Symbol, Type, Value};

control_ops! { [arith_ops math_ops tt_ops ttg_ops ttng_ops wl_ops opaque_ops opcodes] }

// The formats that many ops share.
const UNARY: &str = "{src} {attrs} : {out.ty}";
const BINARY: &str = "{lhs}, {rhs} {attrs} : {out.ty}";
const FLOAT_UNARY: &str = "{src}{? fastmath{fast_math}} {attrs} : {out.ty}";
const SRC_TO_OUT: &str = "{src} {attrs} : {src.ty} -> {out.ty}";
const VALUES: &str = "{attrs}{? {values} : {values.ty}}";

/// An [`Op`] known to have one opcode.
pub trait OpView: Copy + std::ops::Deref<Target = Op> {
    const OPCODE: Opcode;

    /// The caller has checked the opcode.
    fn wrap(op: Op) -> Self;
}

bitflags::bitflags! {
    /// What passes may assume of an op without knowing it. An op with no effect is a pure function.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Traits: u32 {
        /// Each result element depends only on the operand elements at the same index.
        const ELEMENTWISE = 1 << 0;
        const COMMUTATIVE = 1 << 1;
        const TERMINATOR = 1 << 2;
        /// Its regions use no value from outside.
        const ISOLATED = 1 << 3;
        /// Rearranges the elements of its operand, or names part of a buffer.
        const VIEW = 1 << 4;
        /// Its operand groups that vary all have one size, so the generic form does not list their sizes.
        const EQUAL_GROUPS = 1 << 5;
        /// Warploom reads and prints it, but cannot compile or interpret it.
        const OPAQUE = 1 << 6;
        /// It may have any number of regions and successors.
        const ANY_REGIONS = 1 << 7;

        const READS_GLOBAL = 1 << 8;
        const WRITES_GLOBAL = 1 << 9;
        /// Reads shared or tensor memory.
        const READS_LOCAL = 1 << 10;
        const WRITES_LOCAL = 1 << 11;
        /// Makes a new buffer each time it runs.
        const ALLOCATES = 1 << 12;
        /// Prints, traps, synchronises or calls: never moved, merged or dropped.
        const OBSERVABLE = 1 << 13;

        const EFFECTS = 0x3f << 8;
        /// The effects that keep an op alive when its results are unused.
        const KEEPS_ALIVE = Self::WRITES_GLOBAL.bits() | Self::WRITES_LOCAL.bits() | Self::OBSERVABLE.bits();
    }
}

/// One op's declaration.
#[derive(Debug)]
pub struct OpDef {
    pub name: &'static str,
    pub operands: &'static [Group],
    pub results: &'static [Group],
    pub attrs: &'static [AttrDef],
    pub successors: &'static [&'static str],
    pub regions: &'static [&'static str],
    pub traits: Traits,
    pub(crate) types: &'static [(Slot, TypeRule)],
    pub(crate) syntax: Syntax,
    pub(crate) result_names: &'static [&'static str],
    /// Runs once the op has its declared parts and types, and its regions are verified.
    pub(crate) verify: fn(&Ir, Op) -> Result<(), String>,
    /// What Warploom's passes and lowering ask of the op beyond `verify`, and Triton does not.
    pub(crate) limits: fn(&Ir, Op) -> Result<(), String>,
}

/// A named run of operands or results.
#[derive(Debug)]
pub struct Group {
    pub name: &'static str,
    pub arity: Arity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    One,
    Optional,
    Many,
}

#[derive(Debug)]
pub struct AttrDef {
    pub name: &'static str,
    pub form: AttrForm,
    pub required: bool,
    /// The name of its accessor, by which formats refer to it.
    pub(crate) accessor: &'static str,
    /// The bits of the value that an absent option stands for, if it stands for one. An empty list is 0.
    pub(crate) default: Option<u64>,
}

impl AttrDef {
    const fn required<T: AttrValue>(accessor: &'static str, name: &'static str) -> Self {
        Self { name, form: T::FORM, required: true, accessor, default: None }
    }

    const fn option<T: AttrValue>(accessor: &'static str, name: &'static str) -> Self {
        Self { name, form: T::FORM, required: false, accessor, default: T::DEFAULT }
    }

    const fn or(self, default: u64) -> Self {
        Self { default: Some(default), ..self }
    }

    /// Whether `attr` says no more than leaving it out would.
    pub(crate) fn is_default(&self, ir: &Ir, attr: Attr) -> bool {
        let Some(default) = self.default else { return false };
        self.form.admits(ir, attr)
            && match attr.kind(ir) {
                AttrKind::Scalar { bits, .. } => *bits == default,
                AttrKind::DenseArray { elements, .. } => elements.is_empty(),
                AttrKind::Opaque { body, .. } => matches!(body.as_str(ir), "none" | ""),
                _ => false,
            }
    }
}

impl OpDef {
    pub fn attr(&self, name: &str) -> Option<&'static AttrDef> {
        self.attrs.iter().find(|attr| attr.name == name)
    }

    /// The groups of operands, then those of results.
    pub(crate) fn slot(&self, slot: Slot) -> &'static Group {
        self.operands.get(slot).unwrap_or_else(|| &self.results[slot - self.operands.len()])
    }

    /// Whether the operand count alone leaves the group sizes open, so that the op stores them.
    pub fn has_segments(&self) -> bool {
        self.operands.iter().filter(|group| group.arity != Arity::One).count() > 1
    }
}

impl Opcode {
    pub fn name(self) -> &'static str {
        self.def().name
    }
}

/// The range of one group among `total` items, when at most one group can vary.
fn implied_range(groups: &[Group], index: usize, total: usize) -> Range<usize> {
    if total == groups.len() {
        return index..index + 1;
    }
    let size = |group: &Group| if group.arity == Arity::One { 1 } else { total + 1 - groups.len() };
    let start = groups[..index].iter().map(size).sum();
    start..start + size(&groups[index])
}

impl Op {
    /// The operand indices of one declared group.
    pub fn operand_range(self, ir: &Ir, group: usize) -> Range<usize> {
        match self.segments(ir) {
            [] => implied_range(self.opcode(ir).def().operands, group, self.operands(ir).len()),
            sizes => {
                let start = sizes[..group].iter().map(|&size| usize::from(size)).sum();
                start..start + usize::from(sizes[group])
            }
        }
    }

    pub fn operand_group(self, ir: &Ir, group: usize) -> &[Value] {
        &self.operands(ir)[self.operand_range(ir, group)]
    }

    pub fn result_group(self, ir: &Ir, group: usize) -> &[Value] {
        let results = self.results(ir);
        &results[implied_range(self.opcode(ir).def().results, group, results.len())]
    }

    pub(crate) fn slot(self, ir: &Ir, slot: Slot) -> &[Value] {
        match slot.checked_sub(self.opcode(ir).def().operands.len()) {
            None => self.operand_group(ir, slot),
            Some(group) => self.result_group(ir, group),
        }
    }

    /// The op's effects, leaving out those of its regions.
    pub fn own_effects(self, ir: &Ir) -> Traits {
        let observable = match self.opcode(ir) {
            Opcode::Load => Load::wrap(self).is_volatile(ir),
            Opcode::InlineAsm => !InlineAsm::wrap(self).is_pure(ir),
            Opcode::ExternElementwise => !ExternElementwise::wrap(self).is_pure(ir),
            _ => false,
        };
        let declared = self.opcode(ir).def().traits & Traits::EFFECTS;
        if observable { declared | Traits::OBSERVABLE } else { declared }
    }
}
