//! Leaves tensors in shared memory until they are used, in loops that would spill registers or lower occupancy.
//!
//! Elsewhere a tensor is read as early and as seldom as can be. But the assembler moves no read across a barrier or
//! into a loop, and spills to memory that is far slower. So where more is live at a dot than a thread can hold:
//!
//! 1. The loop reads each slot of its rings where that is first used.
//! 2. If that is not enough, operands that were made before the loop wait in buffers of their own.
//!
//! Both are also done where several warps each hold a copy of such an operand, as they do of the few rows of queries in
//! decoding, if another thread block then fits. Those loops wait for memory, and more blocks hide that.

mod sink;
mod spill;

use warploom_dialect::budget::{Budget, FRAGMENT_REGISTERS, REGISTERS_PER_SM};
use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::{For, Specialize};
use warploom_dialect::{Diagnostic, Ir, Op, Opcode, Target, Value};

use crate::analysis::resources::live_ranges::bytes_at_peak;
use crate::analysis::resources::registers::{Pressure, Registers, is_dot};
use spill::SharedSpills;

/// Addresses, masks and counters, which the estimate leaves out.
const UNCOUNTED_REGISTERS: u32 = 32;
/// With this many warps in a multiprocessor, more hide no more latency.
const ENOUGH_WARPS: u32 = 32;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    // A producer's budget was made for the shared memory that the kernel has now.
    if ir.num_ctas() > 1 || !ir.root().find_all::<Specialize>(ir).is_empty() {
        return Ok(());
    }
    let (warps, target) = (ir.num_warps().unwrap_or(1), ir.target()?);
    let limit = Budget::registers(warps).saturating_sub(UNCOUNTED_REGISTERS);
    let (mut loops, mut copied) = (Vec::new(), Vec::new());
    for (for_op, pressure) in pressure_at_dots(ir, warps) {
        let operands = copies_that_cost_a_block(ir, for_op, &pressure, warps, target);
        if pressure.total > limit || !operands.is_empty() {
            loops.push(for_op);
        }
        copied.extend(operands);
    }
    if loops.is_empty() {
        return Ok(());
    }
    loops.dedup();
    loops.into_iter().for_each(|for_op| sink::reads(ir, for_op));

    let mut spills = SharedSpills::new(ir, warps)?;
    copied.into_iter().for_each(|operand| _ = spills.spill(ir, operand));
    for (for_op, Pressure { held, mut total }) in pressure_at_dots(ir, warps) {
        for (value, registers) in held {
            if total > limit && !for_op.defines_inside(ir, value) && spills.spill(ir, value) {
                total -= registers;
            }
        }
    }
    spills.finish(ir);
    Ok(())
}

/// The operands from before `for_op` of which several warps hold copies, if shared memory has room for more thread
/// blocks than the registers do, even with those operands in it.
fn copies_that_cost_a_block(ir: &Ir, for_op: For, pressure: &Pressure, warps: u32, target: Target) -> Vec<Value> {
    let is_copied = |value: &Value| {
        let is_operand = value.encoding(ir).is_some_and(|encoding| encoding.as_dot_operand(ir).is_some());
        let has_copies = || value.ty(ir).layout(ir).is_some_and(|layout| layout.warp.contains(&0));
        is_operand && !for_op.defines_inside(ir, *value) && has_copies()
    };
    let copied: Vec<Value> = pressure.held.iter().map(|&(value, _)| value).filter(is_copied).collect();
    let blocks = REGISTERS_PER_SM / ((pressure.total + UNCOUNTED_REGISTERS) * warps * WARP_SIZE);
    let gains_a_block = || {
        let bytes = bytes_at_peak(ir, |_| false) + copied.iter().map(|value| value.ty(ir).bytes(ir)).sum::<u64>();
        blocks * warps < ENOUGH_WARPS && target.blocks_fitting(bytes) > blocks
    };
    if !copied.is_empty() && gains_a_block() { copied } else { Vec::new() }
}

/// The pressure at each tensor-core dot in a loop, with the innermost loop around that dot.
fn pressure_at_dots(ir: &Ir, warps: u32) -> Vec<(For, Pressure)> {
    let is_on_tensor_cores =
        |&op: &Op| is_dot(ir, op) && op.result(ir).encoding(ir).is_some_and(|encoding| encoding.as_mma(ir).is_some());
    let mut registers = Registers::new(ir, warps);
    let dots = ir.root().descendants(ir).into_iter().filter(is_on_tensor_cores);
    let pressure_in_loop = |dot: Op| {
        let for_op = dot.ancestors(ir).find_map(|op| op.view::<For>(ir))?;
        let mut pressure = registers.at(dot);
        // `mma.sync` also holds some pieces of its second operand. One that several dots share is counted whole at the first.
        let right = dot.operand(ir, 1);
        if dot.opcode(ir) == Opcode::Dot && right.only_use(ir).is_some() {
            pressure.total += registers.of(right).min(FRAGMENT_REGISTERS);
        }
        Some((for_op, pressure))
    };
    dots.filter_map(pressure_in_loop).collect()
}
