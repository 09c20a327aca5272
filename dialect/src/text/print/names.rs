//! The names of values and blocks, chosen as MLIR chooses them.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::{PrintOptions, Printer};
use crate::ops::Opcode;
use crate::text::continues_name;
use crate::{AttrKind, Block, Ir, Loc, LocKind, Op, Region, Type, TypeKind, Value, ValueDef};

#[derive(Clone, Default)]
enum Name {
    /// A result after the first of an op whose results share one name, or a value outside the module.
    #[default]
    None,
    Number(u32),
    Word(Rc<str>),
}

#[derive(Default)]
pub struct Names {
    values: SecondaryMap<Value, Name>,
    blocks: SecondaryMap<Block, u32>,
}

/// Each region goes on from where the region around it ended, so its neighbours reuse its numbers.
#[derive(Clone, Copy, Default)]
struct Counters {
    value: u32,
    argument: u32,
    conflict: u32,
}

struct Namer<'a> {
    ir: &'a Ir,
    options: &'a PrintOptions,
    names: Names,
    next: Counters,
    taken: FxHashSet<Rc<str>>,
    /// The taken words in order, so that a region can give its own back.
    history: Vec<Rc<str>>,
}

impl Names {
    pub fn new(ir: &Ir, options: &PrintOptions) -> Self {
        let (names, next, taken, history) = Default::default();
        let mut namer = Namer { ir, options, names, next, taken, history };
        namer.region(ir.root().regions(ir)[0]);
        namer.names
    }

    pub fn block_number(&self, block: Block) -> u32 {
        self.blocks[block]
    }

    pub fn shares_name(&self, result: Value) -> bool {
        matches!(self.values[result], Name::None)
    }
}

impl<'a> Namer<'a> {
    fn region(&mut self, region: Region) {
        let (ir, outer, mark) = (self.ir, self.next, self.history.len());
        let mut nested = Vec::new();
        for (index, &block) in region.blocks(ir).iter().enumerate() {
            self.names.blocks[block] = index as u32;
            for &arg in block.args(ir) {
                let usual = (index == 0).then(|| format!("arg{}", self.next.argument));
                self.next.argument += u32::from(index == 0);
                self.name(arg, usual.as_deref());
            }
            for op in block.ops(ir) {
                self.results(op);
                nested.extend_from_slice(op.regions(ir));
            }
        }
        // The generic form never reuses a number, and then it shows that MLIR takes the last region first.
        nested.into_iter().rev().for_each(|region| self.region(region));
        if !self.options.generic {
            self.next = outer;
        }
        for word in self.history.drain(mark..) {
            self.taken.remove(&word);
        }
    }

    fn results(&mut self, op: Op) {
        let (ir, def) = (self.ir, op.opcode(self.ir).def());
        let Some(&first) = op.results(ir).first() else { return };
        if self.options.generic {
            self.name(first, None);
        } else if op.opcode(ir) == Opcode::Constant {
            self.name(first, Some(&constant_name(ir, op)));
        } else if !def.result_names.is_empty() {
            op.results(ir).iter().zip(def.result_names).for_each(|(&result, word)| self.name(result, Some(word)));
        } else {
            self.name(first, None);
        }
    }

    fn name(&mut self, value: Value, usual: Option<&str>) {
        let source = if self.options.source_names { source_name(self.ir, value.location(self.ir).loc) } else { None };
        self.names.values[value] = match source.or(usual) {
            None | Some("") => {
                self.next.value += 1;
                Name::Number(self.next.value - 1)
            }
            Some(word) => Name::Word(self.unique(&sanitized(word))),
        };
    }

    fn unique(&mut self, stem: &str) -> Rc<str> {
        let mut word = Rc::<str>::from(stem);
        while !self.taken.insert(word.clone()) {
            word = format!("{stem}_{}", self.next.conflict).into();
            self.next.conflict += 1;
        }
        self.history.push(word.clone());
        word
    }
}

fn constant_name(ir: &Ir, op: Op) -> String {
    let Some(value) = op.attr(ir, "value") else { return "cst".into() };
    match *value.kind(ir) {
        AttrKind::Scalar { bits, ty: Type::I1 } => (bits != 0).to_string(),
        AttrKind::Scalar { bits, ty } if *ty.kind(ir) == TypeKind::Index => format!("c{}", bits as i64),
        AttrKind::Scalar { ty, .. } => value.as_int(ir).map_or("cst".into(), |n| format!("c{n}_{}", ty.display(ir))),
        _ => "cst".into(),
    }
}

/// The first name in a location, outermost first and callee before caller.
fn source_name(ir: &Ir, loc: Loc) -> Option<&str> {
    match *loc.kind(ir) {
        LocKind::Unknown | LocKind::File { .. } => None,
        LocKind::Name { name, .. } => Some(name.as_str(ir)),
        LocKind::CallSite { callee, caller } => source_name(ir, callee).or_else(|| source_name(ir, caller)),
        LocKind::Fused { ref parts, .. } => parts.iter().find_map(|&part| source_name(ir, part)),
    }
}

/// A word that can follow `%` and is no number.
fn sanitized(word: &str) -> String {
    let mut clean = String::new();
    for byte in word.bytes() {
        match byte {
            b' ' => clean.push('_'),
            _ if continues_name(byte) => clean.push(byte.into()),
            _ => clean += &format!("{byte:X}"),
        }
    }
    if clean.starts_with(|first: char| first.is_ascii_digit()) { format!("_{clean}") } else { clean }
}

impl Printer<'_> {
    pub(in crate::text) fn value(&mut self, value: Value) {
        match value.def(self.ir) {
            ValueDef::Result(op, index) if self.names.shares_name(*op.results(self.ir).last().unwrap_or(&value)) => {
                self.defined_name(op.results(self.ir).first().copied().unwrap_or(value));
                write!(self, "#{index}");
            }
            _ => self.defined_name(value),
        }
    }

    /// The name with no `#index`.
    pub(super) fn defined_name(&mut self, value: Value) {
        match self.names.values[value].clone() {
            _ if self.aliases.collecting => {}
            Name::None => self.text("%<unknown>"),
            Name::Number(number) => write!(self, "%{number}"),
            Name::Word(word) => {
                self.text("%");
                self.text(&word);
            }
        }
    }

    pub(in crate::text) fn label(&mut self, block: Block) {
        let number = self.names.block_number(block);
        write!(self, "^bb{number}");
    }
}
