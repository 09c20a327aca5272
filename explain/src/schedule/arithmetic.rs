//! The arithmetic between two other steps, as one step.

use warploom_dialect::{Ir, Op, Opcode, Traits};

use crate::prose::{count, dimensions};
use crate::report::{Step, StepKind};

pub fn is_arithmetic(ir: &Ir, op: Op) -> bool {
    use Opcode::*;
    let computes = op.has(ir, Traits::ELEMENTWISE)
        || matches!(op.opcode(ir), Reduce | Scan | Gather | GatherShared | Histogram | Fp4ToFp);
    computes && !shape(ir, op).is_empty()
}

/// It counts the ops on the largest tensors, since the others cost little beside those. Where there is arithmetic on
/// floats, that on integers is mostly for masks and addresses, and is left out too.
pub fn summarize(ir: &Ir, ops: &[Op], depth: usize) -> Option<Step> {
    let on_floats: Vec<Op> = ops.iter().copied().filter(|&op| has_floats(ir, op)).collect();
    let (kind, ops) = if on_floats.is_empty() { ("integer arithmetic", ops) } else { ("arithmetic", &on_floats[..]) };
    let largest = ops.iter().map(|&op| shape(ir, op)).max_by_key(|shape| elements(shape))?;
    let counted: Vec<Op> = ops.iter().copied().filter(|&op| elements(shape(ir, op)) == elements(largest)).collect();

    // These are slow beside sums and products: they go to the special function unit, or between threads.
    let slow = [
        (Opcode::Exp, "exp"),
        (Opcode::Exp2, "exp2"),
        (Opcode::DivF, "division"),
        (Opcode::Reduce, "reduction"),
        (Opcode::Scan, "scan"),
    ];
    let is_present = |&(opcode, _): &(Opcode, &str)| counted.iter().any(|op| op.opcode(ir) == opcode);
    let names: Vec<&str> = slow.into_iter().filter(is_present).map(|(_, name)| name).collect();
    let among = if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) };
    let text = format!("{kind}: {} on {}{among}", count(counted.len() as u32, "op"), dimensions(largest));
    Some(Step { depth, ..Step::new(StepKind::Arithmetic, text) })
}

fn has_floats(ir: &Ir, op: Op) -> bool {
    op.operands(ir).iter().chain(op.results(ir)).any(|value| value.element(ir).as_float(ir).is_some())
}

/// Of its largest operand.
fn shape(ir: &Ir, op: Op) -> &[u32] {
    op.operands(ir).iter().map(|operand| operand.shape(ir)).max_by_key(|shape| elements(shape)).unwrap_or_default()
}

fn elements(shape: &[u32]) -> u64 {
    shape.iter().copied().map(u64::from).product()
}
