//! Leaves tensors in shared memory until they are used, in loops that would spill registers.
//!
//! Elsewhere a tensor is read as early and as seldom as can be. But the assembler moves no read across a barrier or
//! into a loop, and spills to memory that is far slower. So where more is live at a dot than a thread can hold:
//!
//! 1. The loop reads each slot of its rings where that is first used.
//! 2. If that is not enough, operands that were made before the loop wait in buffers of their own.

mod park;
mod sink;

use warploom_dialect::budget::{Budget, FRAGMENT_REGISTERS};
use warploom_dialect::ops::{For, Specialize};
use warploom_dialect::{Diagnostic, Ir, Op, Opcode};

use crate::analysis::resources::registers::{Pressure, Registers, is_dot};
use park::Parking;

/// Addresses, masks and counters, which the estimate leaves out.
const UNCOUNTED_REGISTERS: u32 = 32;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let warps = ir.num_warps().unwrap_or(1);
    let limit = Budget::registers(warps).saturating_sub(UNCOUNTED_REGISTERS);
    let spilling = spilling_dots(ir, warps, limit);
    // A producer's budget was made for the shared memory that the kernel has now.
    if spilling.is_empty() || ir.num_ctas() > 1 || !ir.root().find_all::<Specialize>(ir).is_empty() {
        return Ok(());
    }
    let mut loops: Vec<_> = spilling.iter().map(|&(for_op, _)| for_op).collect();
    loops.dedup();
    loops.into_iter().for_each(|for_op| sink::reads(ir, for_op));

    let mut parking = Parking::new(ir, warps)?;
    for (for_op, Pressure { held, mut total }) in spilling_dots(ir, warps, limit) {
        for (value, registers) in held {
            if total > limit && !for_op.defines_inside(ir, value) && parking.park(ir, value) {
                total -= registers;
            }
        }
    }
    parking.finish(ir);
    Ok(())
}

/// The pressure at each tensor-core dot where it is above `limit`, with the innermost loop around that dot.
fn spilling_dots(ir: &Ir, warps: u32, limit: u32) -> Vec<(For, Pressure)> {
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
        (pressure.total > limit).then_some((for_op, pressure))
    };
    dots.filter_map(pressure_in_loop).collect()
}
