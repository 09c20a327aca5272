//! What keeps a loop, or one of its loads, from being pipelined. A way out follows a semicolon.

use warploom_dialect::ops::{For, Load};
use warploom_dialect::{Diagnostic, Ir, Op, Opcode, Target};

use crate::analysis::access;
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::stages::{of_body, of_stages};
use crate::schedule::loops::address_slice::AddressSlice;
use crate::schedule::memory_order::run_ahead::{Conflict, Writes};

/// Why a load in a loop is not even considered for a ring. Of those that are, the pass itself says why it declines.
///
/// What more stages would not cure comes first. `ir` is from before layouts are assigned, since stages change those.
pub fn why_not(ir: &Ir, axis: &AxisAnalysis, load: Op, num_stages: u32, target: Target) -> Option<Diagnostic> {
    let around = load.ancestors(ir).find(|op| matches!(op.opcode(ir), Opcode::For | Opcode::While))?;
    let why = match around.view::<For>(ir) {
        None => "its loop is not a counted one; write it as a `for`",
        Some(_) if !target.has_cp_async() => "this GPU has no asynchronous copies",
        Some(for_op) => match of_body(ir, for_op) {
            Err(why) => why,
            Ok(has_dot) => {
                let condition =
                    (load.parent(ir) != Some(around)).then_some("it is under a condition; give it a mask instead");
                let curable = condition.or(of_stages(ir, for_op, has_dot, num_stages))?;
                of_load(ir, axis, for_op, load).unwrap_or(curable)
            }
        },
    };
    Some(remark(ir, load, why))
}

pub fn remark(ir: &Ir, load: Op, why: &str) -> Diagnostic {
    load.remark(ir, format!("this load is not pipelined: {why}"))
}

/// What would still hold `op` back if its loop had stages.
fn of_load(ir: &Ir, axis: &AxisAnalysis, for_op: For, op: Op) -> Option<&'static str> {
    let writes = Writes::of(ir, *for_op);
    let own = op.view::<Load>(ir).and_then(|load| match load.out(ir).ty(ir).is_tensor(ir) {
        true => access::as_copy(ir, axis, load).err(),
        false => load.is_volatile(ir).then_some("it is volatile"),
    });
    // Stages lift a conflict with another parameter, so that one comes last.
    match early_slice(ir, for_op, &writes, op).err() {
        Some(why) if why != Conflict::OtherParameter.reason(true) => Some(why),
        curable => own.or(curable),
    }
}

/// What computes the operands of `load`, if both can run iterations early.
pub fn early_slice(ir: &Ir, for_op: For, writes: &Writes, load: Op) -> Result<AddressSlice, &'static str> {
    let slice = AddressSlice::of(ir, for_op, load)?;
    match writes.holds_back(ir, for_op, load, slice.ops()) {
        None => Ok(slice),
        Some(conflict) => Err(conflict.reason(true)),
    }
}
