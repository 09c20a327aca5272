//! The verifier. What it accepts, no pass, interpreter or layout query may panic on.

mod dominance;
mod encodings;
mod module;
pub(crate) mod rules;
mod structure;
mod types;

use std::ops::Deref;

use cranelift_entity::{EntitySet, SecondaryMap};

pub(crate) use encodings::{check_cta, check_encoding};
pub(crate) use structure::check_parts;
pub(crate) use types::check_type;

use self::dominance::Step;
use self::module::{Context, Launch};
use crate::limits::MAX_REGION_DEPTH;
use crate::ops::{Call, Func, Opcode, Traits, WarpPartitions, WarpSpecialize};
use crate::text::WAY_OUT;
use crate::{Block, Diagnostic, Ir, Op, Region, Severity, Type, TypeKind, Value};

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

/// How much of what Triton accepts a module may hold. Each level admits less than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strictness {
    /// Anything that can be printed. That includes types that no layout query can answer for, such as a tensor that
    /// lacks an encoding in TTGIR.
    Readable,
    /// The ops that Warploom compiles obey all its rules, but there may be [opaque](Traits::OPAQUE) ones among them.
    OpaqueOps,
    /// What [`verify`] asks.
    Compilable,
}

/// Like [`verify`], at any level.
pub fn verify_as(ir: &Ir, strictness: Strictness) -> Result<(), Diagnostic> {
    errors_of(ir, strictness).into_iter().next().map_or(Ok(()), Err)
}

/// Checks the whole module, and gives the first error.
pub fn verify(ir: &Ir) -> Result<Verified<'_>, Diagnostic> {
    verify_all(ir).map_err(|mut errors| errors.swap_remove(0))
}

/// Like [`verify`], but gives the first error of each function.
pub fn verify_all(ir: &Ir) -> Result<Verified<'_>, Vec<Diagnostic>> {
    let errors = errors_of(ir, Strictness::Compilable);
    if errors.is_empty() { Ok(Verified(ir)) } else { Err(errors) }
}

fn errors_of(ir: &Ir, strictness: Strictness) -> Vec<Diagnostic> {
    let visible = SecondaryMap::with_capacity(ir.value_capacity());
    let mut verifier = Verifier { visible, ..Verifier::new(ir, strictness) };
    if let Err(error) = verifier.op(ir.root()) {
        verifier.errors.push(*error);
    }
    verifier.errors
}

/// Checks one new op, of a module whose own attributes are right. Its regions may use nothing from outside.
pub fn verify_alone(ir: &Ir, op: Op) -> Result<(), Diagnostic> {
    let module = Context::of(ir, ir.root(), &Context::default()).map_err(|error| *error)?;
    // Outside any isolated op, every value counts as visible.
    Verifier { module, ..Verifier::new(ir, Strictness::Compilable) }.op(op).map_err(|error| *error)
}

type Checked<T = ()> = Result<T, Box<Diagnostic>>;

/// The outcome of a check that does not know its place.
type Rule = Result<(), String>;

#[cold]
fn fault(ir: &Ir, op: Op, message: String) -> Box<Diagnostic> {
    Box::new(op.error(ir, format!("'{}' op {message}", op.spelled_name(ir))))
}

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
    strictness: Strictness,
    /// For each value that dominates the current op, the number of the isolated op that it is in. Else 0.
    visible: SecondaryMap<Value, u32>,
    scope: u32,
    scopes: u32,
    depth: u32,
    module: Context,
    /// The types that are known to be right in this module.
    checked_types: EntitySet<Type>,
    /// The types met so far that are only readable.
    unsupported_types: EntitySet<Type>,
    errors: Vec<Diagnostic>,
}

impl<'a> Verifier<'a> {
    fn new(ir: &'a Ir, strictness: Strictness) -> Self {
        Self {
            ir,
            strictness,
            unsupported_types: EntitySet::new(),
            visible: SecondaryMap::new(),
            scope: 0,
            scopes: 0,
            depth: 0,
            module: Context::default(),
            checked_types: EntitySet::new(),
            errors: Vec::new(),
        }
    }

    fn op(&mut self, op: Op) -> Checked {
        let ir = self.ir;
        let fault = |message| fault(ir, op, message);
        structure::check_op(ir, op).map_err(fault)?;
        if self.strictness == Strictness::Compilable && op.has(ir, Traits::OPAQUE) {
            return Err(fault(format!("can be read and printed, but not compiled or run; {WAY_OUT}")));
        }
        self.operands(op)?;
        op.results(ir).iter().try_for_each(|result| self.value_type(result.ty(ir))).map_err(fault)?;
        structure::check_type_rules(ir, op).map_err(fault)?;
        if !op.regions(ir).is_empty() {
            self.regions(op)?;
        }
        let def = op.opcode(ir).def();
        if self.strictness > Strictness::Readable {
            (def.verify)(ir, op).and_then(|()| (def.limits)(ir, op)).map_err(fault)?;
        } else if self.can_apply_rule(op) {
            (def.verify)(ir, op).map_err(fault)?;
        }
        op.view::<Call>(ir).map_or(Ok(()), |call| self.module.check_call(ir, call).map_err(fault))
    }

    /// The rule of an op that computes may ask for layouts, which unsupported types do not have. The rules of control
    /// flow only compare types, and the printer counts on them.
    fn can_apply_rule(&self, op: Op) -> bool {
        use Opcode::*;
        let ir = self.ir;
        let is_control_flow = op.has(ir, Traits::TERMINATOR)
            || matches!(op.opcode(ir), For | If | While | WarpSpecialize | Mask | Unregistered | Constant);
        let mut values = op.operands(ir).iter().chain(op.results(ir));
        is_control_flow || !values.any(|value| self.unsupported_types.contains(value.ty(ir)))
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

    fn value_type(&mut self, ty: Type) -> Rule {
        if !self.checked_types.contains(ty) {
            if !types::check_value_type(self.ir, ty, self.module.launch, self.strictness)? {
                self.unsupported_types.insert(ty);
            }
            self.checked_types.insert(ty);
        }
        Ok(())
    }

    /// The types that an op declares for its regions.
    fn argument_types(&mut self, op: Op) -> Rule {
        let ir = self.ir;
        if let Some(TypeKind::Function { inputs, results }) =
            op.view::<Func>(ir).map(|func| func.signature(ir).kind(ir))
        {
            inputs.iter().chain(results).try_for_each(|&ty| self.value_type(ty))?;
        }
        op.blocks(ir).flat_map(|block| block.args(ir)).try_for_each(|arg| self.value_type(arg.ty(ir)))
    }

    fn regions(&mut self, op: Op) -> Checked {
        let ir = self.ir;
        if self.depth == MAX_REGION_DEPTH {
            return Err(fault(ir, op, format!("is nested deeper than the limit of {MAX_REGION_DEPTH} regions")));
        }
        let outer_launch = self.module.launch;
        if self.strictness < Strictness::Compilable && op.opcode(ir) == Opcode::Func {
            // A function that a partition calls says how many warps run it.
            self.set_warps(op.get(ir, Ir::NUM_WARPS));
        }
        let checked = self.nested(op);
        self.set_launch(outer_launch);
        checked
    }

    fn nested(&mut self, op: Op) -> Checked {
        let ir = self.ir;
        self.argument_types(op).map_err(|message| fault(ir, op, message))?;
        let outer_module = match op.opcode(ir) {
            Opcode::Module => Some(self.switch_module(Context::of(ir, op, &self.module)?)),
            _ => structure::check_blocks(ir, op, self.strictness).map(|()| None)?,
        };
        let outer_scope = self.scope;
        if op.has(ir, Traits::ISOLATED) {
            self.scopes += 1;
            self.scope = self.scopes;
        }
        self.depth += 1;
        let partition_warps = op.view::<WarpPartitions>(ir).and_then(|op| op.parent(ir)?.view::<WarpSpecialize>(ir));
        let partition_warps = partition_warps.map(|owner| owner.warps(ir)).unwrap_or_default();
        let checked = op.regions(ir).iter().enumerate().try_for_each(|(index, &region)| {
            self.set_warps(partition_warps.get(index).copied());
            self.region(op, region)
        });
        (self.scope, self.depth) = (outer_scope, self.depth - 1);
        if let Some(outer) = outer_module {
            self.switch_module(outer);
        }
        checked
    }

    /// Has the layouts that follow checked against this many warps, if there is a number.
    fn set_warps(&mut self, warps: Option<u32>) {
        if let Some(warps) = warps {
            let outer = self.module.launch.unwrap_or(Launch { warps, ctas: 1, is_of_module: false });
            self.set_launch(Some(Launch { warps, ..outer }));
        }
    }

    fn set_launch(&mut self, launch: Option<Launch>) {
        if std::mem::replace(&mut self.module.launch, launch) != launch {
            self.checked_types.clear();
        }
    }

    fn switch_module(&mut self, module: Context) -> Context {
        if module.launch != self.module.launch {
            self.checked_types.clear();
        }
        std::mem::replace(&mut self.module, module)
    }

    fn region(&mut self, owner: Op, region: Region) -> Checked {
        match *region.blocks(self.ir) {
            [] => {}
            [only] => {
                self.enter(only)?;
                self.set_visible(only, 0);
            }
            // Its own rule refuses it, and its blocks have no terminators to follow.
            _ if owner.opcode(self.ir) == Opcode::Module => {}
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
