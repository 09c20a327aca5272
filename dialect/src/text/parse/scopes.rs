//! The names of values.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::regions::Labels;
use super::{Parsed, Parser, error};
use crate::{Diagnostic, Location, Severity, Type, Value, ValueDef, Values};

/// A use of a value.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub value: Value,
    /// False when `value` is a stand-in for one that is defined further down.
    defined: bool,
    name: &'a str,
    index: u32,
    offset: u32,
}

pub type Operands<'a> = SmallVec<[Operand<'a>; 4]>;

/// `count` consecutive results, or one argument.
#[derive(Clone, Copy)]
struct Binding {
    first: Value,
    count: u32,
}

struct Forward {
    stand_in: Value,
    first_use: u32,
    /// The type that each use gave it, with the use's offset.
    claims: Vec<(Type, u32)>,
}

/// The names inside one op that is isolated from those around it.
#[derive(Default)]
pub struct Scope<'a> {
    bindings: FxHashMap<&'a str, Binding>,
    /// The names in the order of their definition, so that a region can forget its own.
    defined: Vec<&'a str>,
    forward: FxHashMap<(&'a str, u32), Forward>,
    /// The blocks of the innermost region.
    pub(super) labels: Labels<'a>,
}

impl Scope<'_> {
    pub(super) fn mark(&self) -> usize {
        self.defined.len()
    }

    pub(super) fn forget_since(&mut self, mark: usize) {
        for name in self.defined.drain(mark..) {
            self.bindings.remove(name);
        }
    }

    pub(super) fn finish(&self) -> Parsed<()> {
        self.labels.finish()?;
        match self.forward.iter().min_by_key(|(_, forward)| forward.first_use) {
            Some(((name, _), forward)) => {
                error(forward.first_use, format!("use of undeclared SSA value name '{name}'"))
            }
            None => Ok(()),
        }
    }
}

impl<'a> Parser<'a> {
    /// `%name` or `%name#1`.
    pub(in crate::text) fn operand(&mut self) -> Parsed<Operand<'a>> {
        let offset = self.offset();
        let name = self.name(b'%', "an SSA operand")?;
        let has_index = matches!(self.rest(), [b'#', b'0'..=b'9', ..]) && self.eat("#");
        let index = if has_index { self.number("a result number")? } else { 0 };
        let (value, defined) = match self.scope.bindings.get(name) {
            Some(binding) if index >= binding.count => {
                return error(offset, format!("'{name}' has no result #{index}; it names {}", binding.count));
            }
            Some(binding) => (self.sibling(binding.first, index), true),
            None => (self.stand_in(name, index, offset), false),
        };
        Ok(Operand { value, defined, name, index, offset })
    }

    /// Whether an operand comes next, rather than the results of the next op.
    pub(in crate::text) fn at_operand(&self) -> bool {
        self.peek() == b'%' && !self.starts_line_with_results()
    }

    /// Operands with commas between them, or none.
    pub(in crate::text) fn operands(&mut self) -> Parsed<Operands<'a>> {
        if self.peek() == b'%' { self.separated(Self::operand) } else { Ok(Operands::new()) }
    }

    /// Checks that the operand has the type that the text gives it.
    pub(in crate::text) fn typed(&mut self, operand: Operand<'a>, ty: Type) -> Parsed<Value> {
        if operand.defined {
            self.check_claim(operand.name, operand.value, ty, operand.offset)?;
        } else if let Some(forward) = self.scope.forward.get_mut(&(operand.name, operand.index)) {
            forward.claims.push((ty, operand.offset));
        } else {
            let message = format!("'{}' is used outside the region that defines it", operand.name);
            return error(operand.offset, message);
        }
        Ok(operand.value)
    }

    /// Like [`Self::typed`] for a list, whose types start at `offset`.
    pub(in crate::text) fn all_typed(
        &mut self,
        operands: &[Operand<'a>],
        types: &[Type],
        offset: u32,
    ) -> Parsed<Values> {
        if operands.len() != types.len() {
            return error(offset, format!("{} operands present, but {} types", operands.len(), types.len()));
        }
        operands.iter().zip(types).map(|(&operand, &ty)| self.typed(operand, ty)).collect()
    }

    /// Gives `name` to `count` values from `first` on.
    pub(super) fn define(&mut self, name: &'a str, offset: u32, first: Value, count: u32) -> Parsed<()> {
        match self.scope.bindings.entry(name) {
            Entry::Vacant(entry) => entry.insert(Binding { first, count }),
            Entry::Occupied(entry) => {
                let earlier = entry.get().first;
                let error = Diagnostic::new(Severity::Error, format!("redefinition of SSA value '{name}'"));
                return Err(self.noting_definition(error.at_offset(offset), earlier, "previously defined here"));
            }
        };
        self.scope.defined.push(name);
        for index in 0..if self.scope.forward.is_empty() { 0 } else { count } {
            if let Some(forward) = self.scope.forward.remove(&(name, index)) {
                let value = self.sibling(first, index);
                forward.claims.iter().try_for_each(|&(ty, offset)| self.check_claim(name, value, ty, offset))?;
                self.ir.replace_uses(forward.stand_in, value);
            }
        }
        Ok(())
    }

    fn sibling(&self, first: Value, distance: u32) -> Value {
        match first.def(&self.ir) {
            ValueDef::Result(op, index) if distance > 0 => op.results(&self.ir)[(index + distance) as usize],
            _ => first,
        }
    }

    fn stand_in(&mut self, name: &'a str, index: u32, offset: u32) -> Value {
        let ir = &mut self.ir;
        let block = *self.stand_ins.get_or_insert_with(|| {
            let region = ir.new_region();
            ir.append_block(region)
        });
        let new = || {
            let stand_in = ir.append_arg(block, Type::TOKEN, Location::UNKNOWN);
            Forward { stand_in, first_use: offset, claims: Vec::new() }
        };
        self.scope.forward.entry((name, index)).or_insert_with(new).stand_in
    }

    #[inline]
    fn check_claim(&self, name: &str, value: Value, claimed: Type, offset: u32) -> Parsed<()> {
        if value.ty(&self.ir) == claimed { Ok(()) } else { Err(self.wrong_type(name, value, claimed, offset)) }
    }

    #[cold]
    fn wrong_type(&self, name: &str, value: Value, claimed: Type, offset: u32) -> Box<Diagnostic> {
        let (claimed, actual) = (claimed.display(&self.ir), value.ty(&self.ir).display(&self.ir));
        let message =
            format!("use of value '{name}' expects different type than prior uses: '{claimed}' vs '{actual}'");
        self.noting_definition(Diagnostic::new(Severity::Error, message).at_offset(offset), value, "prior use here")
    }

    fn noting_definition(&self, mut error: Diagnostic, value: Value, note: &str) -> Box<Diagnostic> {
        let offset = value.location(&self.ir).offset;
        error.notes.push(Diagnostic { offset, ..Diagnostic::new(Severity::Note, note) });
        Box::new(error)
    }
}
