//! Whether a warp can do a kernel's loads on its own, any distance ahead of the rest.

use warploom_dialect::ops::{AtomicRmw, InlineAsm, MemSemantic};
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};

use super::plan::{Feed, Obstacle};
use crate::analysis::buffers::Footprint;
use crate::analysis::roots;
use crate::dce;
use crate::legalize::descriptor_params::TRAPS;
use crate::pipeline_loops::writes::Writes;

pub fn check(ir: &Ir, kernel: Op, feeds: &[Feed]) -> Result<(), Obstacle> {
    let (ops, writes, first) = (kernel.descendants(ir), Writes::of(ir, kernel), feeds[0].tiles[0].load);
    if ops.iter().any(|&op| fixes_an_order(ir, op)) {
        return Err((first, "the kernel synchronises, prints or asserts, and no load may overtake that"));
    }
    if let Some(asm) = kernel.find_all::<InlineAsm>(ir).into_iter().find(|asm| sees_the_launch(asm.text(ir).as_str(ir)))
    {
        return Err((*asm, "the assembly asks for the size or the number of its thread block, which would change"));
    }
    if ir.num_ctas() > 1 && (ops.iter().any(|&op| spans_blocks(ir, op)) || !roots::contended(ir, kernel).is_empty()) {
        return Err((first, "the thread blocks of the cluster wait for each other, which a producer cannot join in"));
    }
    for tile in feeds.iter().flat_map(|feed| &feed.tiles) {
        let inputs = tile.window.as_ref().map_or_else(|| tile.load.operands(ir).to_vec(), |window| window.scalars());
        let sources = dce::sources(ir, tile.load.parent(ir).into_iter(), inputs.into_iter());
        if !sources.iter().all(|&value| is_repeatable(ir, value)) {
            return Err((tile.load, "its address or its loop depends on a tensor or an atomic"));
        }
        if sources.iter().filter_map(|value| value.op(ir)).chain([tile.load]).any(|op| writes.reach(ir, op)) {
            return Err((tile.load, "the kernel writes the memory that it reads"));
        }
    }
    Ok(())
}

fn sees_the_launch(assembly: &str) -> bool {
    ["%ntid", "%ctaid", "%clusterid"].iter().any(|register| assembly.contains(register))
}

fn fixes_an_order(ir: &Ir, op: Op) -> bool {
    match op.view::<AtomicRmw>(ir) {
        Some(atomic) => atomic.semantic(ir) != MemSemantic::Relaxed,
        // It checks a parameter, not an access.
        None if op.get(ir, TRAPS) == Some(true) => false,
        None => op.own_effects(ir).contains(Traits::OBSERVABLE) && op.opcode(ir) != Opcode::Assume,
    }
}

/// Whether `op` may pass data between thread blocks.
fn spans_blocks(ir: &Ir, op: Op) -> bool {
    let cut = |value: Value| value.ty(ir).layout(ir).map(|layout| layout.block);
    match op.opcode(ir) {
        Opcode::LocalAlloc | Opcode::MakeDescriptor => false,
        Opcode::ConvertLayout if cut(op.operand(ir, 0)) == cut(op.result(ir)) => false,
        _ => Footprint::of(ir, op).is_some(),
    }
}

/// Whether one warp can compute `value` again.
fn is_repeatable(ir: &Ir, value: Value) -> bool {
    let is_plain =
        |op: Op| op.opcode(ir) == Opcode::Load || op.own_effects(ir).is_empty() && op.opcode(ir) != Opcode::InlineAsm;
    !value.ty(ir).is_tensor(ir) && value.op(ir).is_none_or(is_plain)
}
