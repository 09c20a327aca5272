//! How much more shared memory a kernel can take without lowering its occupancy (thread blocks per multiprocessor).

use std::cell::OnceCell;

use warploom_dialect::budget::{Budget, Needs, REGISTERS_PER_SM};
use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::Specialize;
use warploom_dialect::{Ir, Target};

use super::registers::{Registers, is_dot};

/// No multiprocessor holds more thread blocks, however little they take.
const MAX_RESIDENT_BLOCKS: u32 = 32;
/// Addresses, masks, counters and operands in pieces. Hardly any kernel has fewer beside its tensors of data.
const OTHER_REGISTERS: u32 = 32;
/// The registers are counted at this many dots, which keeps the time linear.
const MAX_DOTS: usize = 32;

pub struct Occupancy {
    target: Target,
    /// The shared memory that the kernel cannot do without.
    least_bytes: u64,
    /// The thread blocks that have their registers. Counting those takes time, so it waits until it matters.
    by_registers: OnceCell<u32>,
}

impl Occupancy {
    pub fn new(target: Target, least_bytes: u64) -> Self {
        Self { target, least_bytes, by_registers: OnceCell::new() }
    }

    /// Whether as many thread blocks share a multiprocessor if each takes `bytes`.
    pub fn allows(&self, ir: &Ir, bytes: u64) -> bool {
        let blocks = self.target.blocks_fitting(bytes);
        let by_memory = self.target.blocks_fitting(self.least_bytes).min(MAX_RESIDENT_BLOCKS);
        blocks > 0 && (blocks >= by_memory || blocks >= *self.by_registers.get_or_init(|| self.count_blocks(ir)))
    }

    /// Errs towards more blocks.
    fn count_blocks(&self, ir: &Ir) -> u32 {
        let (ops, warps) = (ir.root().descendants(ir), ir.num_warps().unwrap_or(1));
        if let Some(roles) = ops.iter().find_map(|op| op.view::<Specialize>(ir)) {
            return Budget::new(self.target, warps, self.least_bytes, Needs::of_roles(ir, roles)).blocks;
        }
        let mut registers = Registers::new(ir, warps);
        let dots = ops.into_iter().filter(|&op| is_dot(ir, op)).take(MAX_DOTS);
        let data = dots.map(|dot| registers.at(dot).total).max().unwrap_or(0);
        let limit = ir.root().get(ir, Ir::MAX_REGISTERS).unwrap_or(Budget::registers(warps));
        REGISTERS_PER_SM / ((data + OTHER_REGISTERS).min(limit).max(1) * warps * WARP_SIZE)
    }
}
