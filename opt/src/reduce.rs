//! Shrinking a module while it keeps some property, such as making a command fail.
//!
//! This is delta debugging (Zeller and Hildebrandt, 2002). Each kind of edit is tried on all ops at once, then on halves,
//! quarters and so on down to single ops. An edit stays if the module is still valid, smaller and interesting. The kinds
//! take turns until none makes progress.

use warploom_dialect::ops::{For, Func, If, Poison};
use warploom_dialect::verify_as;
use warploom_dialect::{Builder, Diagnostic, Ir, Op, Opcode, Position, Strictness, Traits, TypeKind, Value, Values};
use warploom_passes::driver::dce::retain_results;
use warploom_passes::driver::rewrite::splice;

use crate::session::strictest_level;

/// Changes one op, or does nothing if it does not apply there. The result need not be valid.
type Edit = fn(&mut Ir, Op);

/// Those that remove the most come first.
const EDITS: [Edit; 7] = [
    remove_with_users,
    replace_by_constants,
    |ir, op| replace_by_region(ir, op, 0),
    |ir, op| replace_by_region(ir, op, 1),
    replace_by_operands,
    drop_unused_results,
    replace_by_poison,
];

/// A valid module, with the level at which it must stay so.
pub struct Reducer {
    ir: Ir,
    level: Strictness,
}

impl Reducer {
    pub fn new(ir: Ir) -> Result<Self, Diagnostic> {
        Ok(Self { level: strictest_level(&ir)?, ir })
    }

    /// The smallest module so far.
    pub fn module(&self) -> &Ir {
        &self.ir
    }

    /// Shrinks the module until no edit leaves one that `is_interesting` accepts. Each that it accepts is kept. The
    /// parameters of functions stay, so that the same arguments can be passed.
    pub fn run<E>(&mut self, mut is_interesting: impl FnMut(&Ir) -> Result<bool, E>) -> Result<(), E> {
        loop {
            let before = size(&self.ir);
            EDITS.into_iter().try_for_each(|edit| self.apply_where_possible(edit, &mut is_interesting))?;
            if size(&self.ir) == before {
                return Ok(());
            }
        }
    }

    fn apply_where_possible<E>(
        &mut self,
        edit: Edit,
        is_interesting: &mut impl FnMut(&Ir) -> Result<bool, E>,
    ) -> Result<(), E> {
        // Users come before what they use, so a group takes a chain of dead ops apart.
        let mut ops = self.ir.root().descendants(&self.ir);
        ops.reverse();
        let mut groups = vec![&ops[..]];
        while let Some(group) = groups.pop() {
            let mut candidate = self.ir.clone();
            for &op in group {
                if !op.is_erased(&candidate) && !op.has(&candidate, Traits::TERMINATOR) {
                    edit(&mut candidate, op);
                }
            }
            if size(&candidate) >= size(&self.ir) {
                continue;
            }
            if verify_as(&candidate, self.level).is_ok() && is_interesting(&candidate)? {
                self.ir = candidate;
            } else if group.len() > 1 {
                let (first, second) = group.split_at(group.len() / 2);
                groups.extend([second, first]);
            }
        }
        Ok(())
    }
}

/// What must go down with each step, so that the search ends: first the ops that are not constants, then all ops, and
/// then their results.
fn size(ir: &Ir) -> [usize; 3] {
    let ops = ir.root().descendants(ir);
    let computing = ops.iter().filter(|&&op| !is_constant(ir, op)).count();
    [computing, ops.len(), ops.iter().map(|op| op.results(ir).len()).sum()]
}

fn is_constant(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::Constant | Opcode::Poison)
}

/// Removes an op and all that depends on it, unless a terminator does.
fn remove_with_users(ir: &mut Ir, op: Op) {
    let is_kernel = op.view::<Func>(ir).is_some_and(|func| ir.kernel().is_ok_and(|kernel| kernel == func));
    let (mut doomed, mut seen, mut next) = (vec![op], vec![false; ir.op_capacity()], 0);
    while let Some(&op) = doomed.get(next) {
        for user in op.results(ir).iter().flat_map(|result| result.users(ir)) {
            if !std::mem::replace(&mut seen[user.as_u32() as usize], true) {
                doomed.push(user);
            }
        }
        next += 1;
    }
    if is_kernel || doomed.iter().any(|op| op.has(ir, Traits::TERMINATOR)) {
        return;
    }
    for op in doomed {
        if !op.is_erased(ir) {
            ir.erase_op(op);
        }
    }
}

/// Replaces an op that gives only numbers by zeros.
fn replace_by_constants(ir: &mut Ir, op: Op) {
    let is_number = |value: &Value| matches!(value.element(ir).kind(ir), TypeKind::Int { .. } | TypeKind::Float(_));
    let is_in_registers = |value: &Value| value.ty(ir).as_memdesc(ir).is_none();
    if op.results(ir).iter().all(|result| is_number(result) && is_in_registers(result)) {
        replace_by_new(ir, op, |b, old| b.constant(old.ty(b.ir), 0));
    }
}

/// Pointers, buffers and tokens have no constants.
fn replace_by_poison(ir: &mut Ir, op: Op) {
    replace_by_new(ir, op, |b, old| Poison::build(b, old.ty(b.ir)).result(b.ir));
}

fn replace_by_new(ir: &mut Ir, op: Op, make: fn(&mut Builder<'_>, Value) -> Value) {
    if op.results(ir).is_empty() || is_constant(ir, op) {
        return;
    }
    let (results, b) = (Values::from(op.results(ir)), &mut Builder::before(ir, op));
    let values: Values = results.into_iter().map(|old| make(b, old)).collect();
    ir.replace_op(op, &values);
}

/// Replaces each result by an operand of its type: a sum by a term, or a loop's results by its initial values.
fn replace_by_operands(ir: &mut Ir, op: Op) {
    let stand_in = |result: &Value| op.operands(ir).iter().copied().find(|operand| operand.ty(ir) == result.ty(ir));
    let values = match op.view::<For>(ir) {
        Some(for_op) => Some(Values::from(for_op.inits(ir))),
        None => op.results(ir).iter().map(stand_in).collect(),
    };
    if let Some(values) = values.filter(|values| !values.is_empty()) {
        ir.replace_op(op, &values);
    }
}

/// Replaces a conditional by one of its branches, or a loop by its first trip.
fn replace_by_region(ir: &mut Ir, op: Op, region: usize) {
    let Some(&block) = op.regions(ir).get(region).and_then(|region| region.blocks(ir).first()) else { return };
    let arguments: Values = match op.view::<For>(ir) {
        Some(for_op) => [for_op.lower(ir)].iter().chain(for_op.inits(ir)).copied().collect(),
        None if op.view::<If>(ir).is_some() => Values::new(),
        None => return,
    };
    let yielded = splice(ir, block, &arguments, Position::Before(op));
    ir.replace_op(op, &yielded);
}

/// Has a loop or a conditional stop passing on what nothing after it uses. The loop's body sees the initial value.
fn drop_unused_results(ir: &mut Ir, op: Op) {
    if !matches!(op.opcode(ir), Opcode::For | Opcode::If) {
        return;
    }
    let is_kept: Vec<bool> = op.results(ir).iter().map(|result| !result.uses(ir).is_empty()).collect();
    if let Some(for_op) = op.view::<For>(ir) {
        for index in (0..is_kept.len()).filter(|&index| !is_kept[index]) {
            ir.replace_uses(for_op.carried(ir)[index], for_op.inits(ir)[index]);
        }
    }
    retain_results(ir, op, &is_kept);
}
