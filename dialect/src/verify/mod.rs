//! The verifier. What it accepts, no pass, interpreter or layout query may panic on.

mod dominance;
mod encodings;
pub(crate) mod rules;
mod structure;
mod types;

use std::ops::Deref;

use cranelift_entity::{EntitySet, SecondaryMap};

pub(crate) use encodings::check_encoding;
pub(crate) use structure::{check_parts, fits_custom_syntax, has_declared_parts};
pub(crate) use types::check_type;

use self::dominance::Step;
use crate::limits::MAX_REGION_DEPTH;
use crate::ops::Traits;
use crate::{Block, Diagnostic, Ir, Op, Region, Severity, Type, Value};

/// IR that has passed the verifier, and cannot change while this exists.
#[derive(Clone, Copy, Debug)]
pub struct Verified<'a>(&'a Ir);

impl<'a> Verified<'a> {
    pub fn ir(self) -> &'a Ir {
        self.0
    }
}

impl Deref for Verified<'_> {
    type Target = Ir;

    fn deref(&self) -> &Ir {
        self.0
    }
}

/// Checks the whole module, and gives the first error.
pub fn verify(ir: &Ir) -> Result<Verified<'_>, Diagnostic> {
    verify_all(ir).map_err(|mut errors| errors.swap_remove(0))
}

/// Like [`verify`], but gives the first error of each function.
pub fn verify_all(ir: &Ir) -> Result<Verified<'_>, Vec<Diagnostic>> {
    let mut verifier = Verifier {
        ir,
        visible: SecondaryMap::with_capacity(ir.value_capacity()),
        scope: 0,
        scopes: 0,
        depth: 0,
        checked_types: EntitySet::new(),
        errors: Vec::new(),
    };
    if let Err(error) = verifier.op(ir.root()) {
        verifier.errors.push(*error);
    }
    if verifier.errors.is_empty() { Ok(Verified(ir)) } else { Err(verifier.errors) }
}

type Checked = Result<(), Box<Diagnostic>>;

/// Leaves the function with a message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}
use ensure;

struct Verifier<'a> {
    ir: &'a Ir,
    /// For each value that dominates the current op, the number of the isolated op that it is in. Else 0.
    visible: SecondaryMap<Value, u32>,
    scope: u32,
    scopes: u32,
    depth: u32,
    checked_types: EntitySet<Type>,
    errors: Vec<Diagnostic>,
}

impl Verifier<'_> {
    fn op(&mut self, op: Op) -> Checked {
        let ir = self.ir;
        let fault = |message: String| Box::new(op.error(ir, format!("'{}' op {message}", op.name(ir))));
        structure::check_op(ir, op).map_err(fault)?;
        self.operands(op)?;
        op.results(ir).iter().try_for_each(|&result| self.value_type(result)).map_err(fault)?;
        structure::check_type_rules(ir, op).map_err(fault)?;
        if !op.regions(ir).is_empty() {
            if self.depth > MAX_REGION_DEPTH {
                return Err(fault(format!("is nested deeper than the limit of {MAX_REGION_DEPTH} regions")));
            }
            for block in op.blocks(ir) {
                block.args(ir).iter().try_for_each(|&arg| self.value_type(arg)).map_err(fault)?;
            }
            structure::check_blocks(ir, op)?;
            self.regions(op)?;
        }
        (op.opcode(ir).def().verify)(ir, op).map_err(fault)
    }

    fn operands(&self, op: Op) -> Checked {
        let ir = self.ir;
        let Some(index) = op.operands(ir).iter().position(|&value| self.visible[value] != self.scope) else {
            return Ok(());
        };
        let value = op.operand(ir, index);
        let mut error = match self.visible[value] {
            0 => op.error(ir, format!("operand #{index} does not dominate this use")),
            _ => op.error(ir, format!("'{}' op using value defined outside the region", op.name(ir))),
        };
        error.notes.push(Diagnostic::new(Severity::Note, "operand defined here").at(ir, value.location(ir)));
        Err(Box::new(error))
    }

    fn value_type(&mut self, value: Value) -> Result<(), String> {
        let ty = value.ty(self.ir);
        if !self.checked_types.contains(ty) {
            check_type(self.ir, ty.kind(self.ir))?;
            self.checked_types.insert(ty);
        }
        Ok(())
    }

    fn regions(&mut self, op: Op) -> Checked {
        let outer = self.scope;
        if op.has(self.ir, Traits::ISOLATED) {
            self.scopes += 1;
            self.scope = self.scopes;
        }
        self.depth += 1;
        let checked = op.regions(self.ir).iter().try_for_each(|&region| self.region(region));
        (self.scope, self.depth) = (outer, self.depth - 1);
        checked
    }

    fn region(&mut self, region: Region) -> Checked {
        match *region.blocks(self.ir) {
            [] => {}
            [only] => {
                self.enter(only)?;
                self.set_visible(only, 0);
            }
            _ => {
                for step in dominance::tour(self.ir, region) {
                    match step {
                        Step::Check(block) => self.enter(block)?,
                        Step::Show(block) => self.set_visible(block, self.scope),
                        Step::Hide(block) => self.set_visible(block, 0),
                    }
                }
            }
        }
        Ok(())
    }

    /// Checks the block's ops, and leaves its values visible.
    fn enter(&mut self, block: Block) -> Checked {
        let ir = self.ir;
        block.args(ir).iter().for_each(|&arg| self.visible[arg] = self.scope);
        for op in block.ops(ir) {
            match self.op(op) {
                Err(error) if op.has(ir, Traits::ISOLATED) => self.errors.push(*error),
                checked => checked?,
            }
            op.results(ir).iter().for_each(|&result| self.visible[result] = self.scope);
        }
        Ok(())
    }

    fn set_visible(&mut self, block: Block, scope: u32) {
        let results = block.ops(self.ir).flat_map(|op| op.results(self.ir));
        block.args(self.ir).iter().chain(results).for_each(|&value| self.visible[value] = scope);
    }
}
