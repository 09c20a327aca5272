//! Blackwell's tensor memory, and the dots that run in it.
//!
//! accelerate-matmul gives each dot a buffer of its own, which it fills, multiplies into and reads. [`hoist`] keeps an
//! accumulator there from one dot to the next, [`promote`] moves operands there, [`completion`] says when each dot is
//! waited for, and `place::allocate_tensor_memory` gives the buffers their columns.

pub mod completion;
pub mod hoist;
pub(crate) mod mma;
pub mod promote;

use warploom_dialect::{Diagnostic, Ir, MemorySpace, Op, Value};

pub use mma::Mma;

pub fn is_in_tensor_memory(ir: &Ir, value: Value) -> bool {
    value.ty(ir).as_memdesc(ir).is_some_and(|memdesc| memdesc.space == MemorySpace::Tensor)
}

/// Whether pairs of thread blocks share the kernel's dots. The hardware wants one answer for all of them.
pub fn is_paired(ir: &Ir) -> Result<bool, Diagnostic> {
    let dots = Mma::all_in(ir, ir.root());
    let Some(paired) = dots.iter().find(|dot| dot.is_paired(ir)) else { return Ok(false) };
    match dots.iter().find(|dot| !dot.is_paired(ir)) {
        Some(single) => Err(single
            .error(ir, "either all of a kernel's `tcgen05` dots have `two_ctas` or none has; start from TTIR")
            .note_at(ir, **paired, "this one has it")),
        None if ir.num_ctas() < 2 => Err(paired.error(ir, "`two_ctas` needs a cluster; set `ttg.num-ctas` to 2")),
        None => Ok(true),
    }
}

/// The index of the group of operands that `op` declares under `name`.
fn operand_group(ir: &Ir, op: Op, name: &str) -> Option<usize> {
    op.opcode(ir).def().operands.iter().position(|group| group.name == name)
}
