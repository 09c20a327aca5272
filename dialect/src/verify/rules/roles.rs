//! Warps with different roles, and the copies that stand in for TMA.

use super::{Rule, ensure, only_block, same_types, types_of};
use crate::ops::{EndRole, OpView, Opcode, RoleBarrier, RunAt, Specialize, Traits};
use crate::{Ir, Op, Type};

pub fn specialize(ir: &Ir, op: Specialize) -> Rule {
    let ends_its_block = |op: Op| op.next(ir).is_some_and(|next| next.has(ir, Traits::TERMINATOR));
    let function = op.ancestors(ir).skip(1).find(|outer| outer.opcode(ir) != Opcode::If);
    let function = function.filter(|outer| outer.opcode(ir) == Opcode::Func).ok_or("may stand only in 'scf.if' ops")?;
    let mut around = op.ancestors(ir).take_while(|&outer| outer != function);
    ensure!(around.all(ends_its_block), "must be the last thing that its function does");
    ensure!(ir.num_warps().is_some_and(|warps| (4..=16).contains(&warps)), "needs a module of 4, 8 or 16 warps");

    let consumers = only_block(ir, op.consumers(ir), "first region")?;
    let producer = only_block(ir, op.producer(ir), "second region")?;
    ensure!(consumers.args(ir).is_empty() && producer.args(ir).is_empty(), "regions may have no arguments");
    let is_stray = |other: &Op| {
        other.ancestor_in(ir, consumers).is_none() && !(op.copies(ir).0 && other.ancestor_in(ir, producer).is_some())
    };
    let has_tensors = |other: &Op| other.results(ir).iter().any(|result| result.ty(ir).is_tensor(ir));
    let ops = function.descendants(ir);
    ensure!(
        !ops.iter().filter(|op| has_tensors(op)).any(is_stray),
        "allows tensors only in its first region, and with 'copies' in its second"
    );
    ensure!(function.find_all::<Specialize>(ir).len() == 1, "must be the only one in its function");
    Ok(())
}

pub fn end_role(ir: &Ir, op: EndRole) -> Rule {
    let is_in_roles = op.parent(ir).is_some_and(|parent| parent.opcode(ir) == Opcode::Specialize);
    ensure!(is_in_roles, "expects parent op 'wl.specialize'");
    Ok(())
}

pub fn role_barrier(ir: &Ir, op: RoleBarrier) -> Rule {
    ensure!(op.ancestors(ir).any(|outer| outer.opcode(ir) == Opcode::Specialize), "must be inside a 'wl.specialize'");
    Ok(())
}

pub fn turn(ir: &Ir, op: impl OpView) -> Rule {
    let roles = op.ancestors(ir).find_map(|outer| outer.view::<Specialize>(ir));
    let is_consumer = roles
        .is_some_and(|roles| roles.consumers(ir).blocks(ir).iter().any(|&block| op.ancestor_in(ir, block).is_some()));
    ensure!(is_consumer && ir.num_warps() == Some(8), "must be among the consumers of a module of 8 warps");
    Ok(())
}

pub fn runs(ir: &Ir, op: impl OpView) -> Rule {
    let (buffer, locator) = (op.operand(ir, 0), only_block(ir, op.regions(ir)[0], "region")?);
    let row_bits = |shape: &[u32]| u64::from(shape[1]) * u64::from(buffer.ty(ir).element_bits(ir));
    let is_matrix = buffer.shape(ir).len() == 2 && row_bits(buffer.shape(ir)) >= 128;
    ensure!(is_matrix, "buffer must be a matrix with rows of at least 16 bytes");
    let coordinates = [Type::I32; 2].into_iter();
    same_types(ir, ("block arguments", types_of(ir, locator.args(ir))), ("a row and a column", coordinates))?;
    ensure!(locator.terminator(ir).opcode(ir) == Opcode::RunAt, "region must end in 'wl.run_at'");
    let is_arithmetic = |inner: Op| {
        let is_scalar = inner.results(ir).iter().all(|result| !result.ty(ir).is_tensor(ir));
        is_scalar && inner.regions(ir).is_empty() && inner.own_effects(ir).is_empty()
    };
    ensure!(locator.ops(ir).all(is_arithmetic), "region may only compute with scalars");
    Ok(())
}

pub fn run_at(ir: &Ir, op: RunAt) -> Rule {
    let is_copy = |parent: Op| matches!(parent.opcode(ir), Opcode::LoadRuns | Opcode::StoreRuns);
    ensure!(op.parent(ir).is_some_and(is_copy), "expects parent op 'wl.load_runs' or 'wl.store_runs'");
    Ok(())
}
