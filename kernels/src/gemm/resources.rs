//! The registers and the shared memory that a tiling takes, estimated from its shape, since the choosers rank tilings
//! before there is any IR. [`Budget`] turns them into thread blocks, as it does for the compiler's own counts.

use warploom_dialect::Target;
use warploom_dialect::budget::{Budget, Copies, FRAGMENT_REGISTERS, Needs, REGISTERS_PER_SM};
use warploom_dialect::layout::{GROUP_WARPS, WARP_SIZE};

use super::{Tiling, Unit, Workload};
use crate::Device;

/// Barriers, and padding to the alignment of swizzled buffers.
const SHARED_OVERHEAD: u32 = 1024;
/// For each warp, the least piece of the output that passes through shared memory beside rings that stay in use.
const OUTPUT_PIECE_BYTES: u32 = 2048;
/// The most that a conversion between layouts takes.
const EXCHANGE_BYTES: u32 = 32 * 1024;
/// For addresses and counters, in a loop that takes its operands as they are, and in one that decodes its weights.
const OTHER_REGISTERS: u32 = 56;
const OTHER_DECODING_REGISTERS: u32 = 48;
const MAX_REGISTERS: u32 = 232;

/// What one thread block takes. The estimates are from above.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    target: Target,
    warps: u32,
    producer: Producer,
    shared_bytes: u32,
    /// The registers of a thread's accumulators.
    pub sums: u32,
    /// Its registers for operands, addresses and counters.
    beside_sums: u32,
}

#[derive(Clone, Copy, Debug)]
enum Producer {
    None,
    /// A warp or a warpgroup, as [`Budget::new`] chooses for consumers whose widest `wgmma` has so many registers.
    Either {
        instruction: u32,
    },
    /// Counted as a warpgroup that gives its registers to the consumers.
    Warpgroup,
}

impl Resources {
    pub fn of(tiling: &Tiling, workload: &Workload, device: &Device) -> Self {
        let (own, tiling) = (tiling, &tiling.padded());
        let (target, unit, [rows, columns]) = (device.target, workload.unit(device.target), tiling.block_shape());
        let has_two_accumulators = workload.promotes || workload.is_split_precision() && unit != Unit::Fma;
        let accumulators = if has_two_accumulators { 2 } else { 1 };
        let producer = if workload.has_producer(target) && tiling.warps >= GROUP_WARPS {
            let widest = tiling.parts().next().filter(|_| unit == Unit::Wgmma);
            Producer::Either { instruction: widest.map_or(0, |(part, _)| part.dot_shape()[1].min(256) / 2) }
        } else {
            Producer::None
        };
        Self {
            target,
            warps: tiling.warps,
            producer,
            shared_bytes: shared_bytes(own, workload, device),
            sums: Self::registers_for(tiling, accumulators * rows * columns * workload.sum_bytes()),
            beside_sums: operand_registers(tiling, workload, device) + OTHER_REGISTERS,
        }
    }

    /// Of a loop that decodes its weights into `decoded` registers at each step, and needs `more_bytes` to do so. It
    /// holds those of two steps, and no other operand.
    pub fn decoding(self, workload: &Workload, decoded: u32, more_bytes: u32) -> Self {
        Self {
            producer: if workload.has_producer(self.target) { Producer::Warpgroup } else { Producer::None },
            shared_bytes: self.shared_bytes + more_bytes,
            beside_sums: 2 * decoded + OTHER_DECODING_REGISTERS,
            ..self
        }
    }

    /// Each thread's registers for `bytes` that are spread over the thread block.
    pub fn registers_for(tiling: &Tiling, bytes: u32) -> u32 {
        bytes / (tiling.warps * WARP_SIZE * 4)
    }

    /// The thread blocks that one SM holds at a time.
    pub fn blocks_per_sm(&self) -> u32 {
        let (shared, total) = (self.shared_bytes.into(), self.registers());
        match self.producer {
            Producer::None => Budget::blocks_with(self.target, shared, self.warps * WARP_SIZE * total),
            Producer::Either { instruction } => {
                Budget::new(
                    self.target,
                    self.warps,
                    shared,
                    Needs { total, instruction, copies: Copies::Nothing, has_wide_indices: false },
                )
                .blocks
            }
            Producer::Warpgroup => Budget::blocks_with(self.target, shared, Budget::of_both_roles(self.warps, total)),
        }
    }

    /// Why the thread block does not fit, if so.
    pub fn check(&self) -> Result<(), String> {
        self.check_shared_memory()?;
        let (needed, available) = (self.registers(), MAX_REGISTERS.min(REGISTERS_PER_SM / (self.warps * WARP_SIZE)));
        if needed > available {
            return Err(format!(
                "it needs about {needed} registers, and a thread has {available}; use more warps or a smaller tile"
            ));
        }
        Ok(())
    }

    pub fn check_shared_memory(&self) -> Result<(), String> {
        let (needed, available, target) = (self.shared_bytes, self.target.shared_memory, self.target);
        if needed > available {
            return Err(format!(
                "it needs {needed} bytes of shared memory, and {target} has {available}; use fewer stages or a smaller tile"
            ));
        }
        Ok(())
    }

    fn registers(&self) -> u32 {
        self.sums + self.beside_sums
    }
}

/// The rings, the operands that threads stage, and what the epilogue passes through shared memory.
fn shared_bytes(tiling: &Tiling, workload: &Workload, device: &Device) -> u32 {
    let (unit, [rows, columns]) = (workload.unit(device.target), tiling.padded().block_shape());
    let step: u32 = tiling.in_slots(workload).step_bytes(workload).iter().sum();
    let has_producer = workload.has_producer(device.target);
    let slots = if unit.is_asynchronous() || has_producer { tiling.stages } else { (tiling.stages - 1).max(1) };
    let widened = |bytes: u32| (rows + columns) * tiling.tile_k * bytes;
    let staged = match workload.widened_bytes(device.target) {
        _ if workload.is_split_precision() => widened(8),
        bytes if bytes > workload.dtype.bytes() => widened(bytes),
        _ if workload.through_registers != [false; 2] => step,
        _ => 0,
    };
    let output_bytes = if tiling.splits > 1 { workload.sum_bytes() } else { workload.output_bytes };
    let (rings, output) = (slots * step + staged, rows * columns * output_bytes);
    let read = if workload.reads_tile { (rows * columns * 4).min(EXCHANGE_BYTES) } else { 0 };
    // Threads store the parts that they count. To lie along rows, those of a wide dot are exchanged half at a time.
    let passing = match tiling.counts_parts() {
        true if tiling.swapped => EXCHANGE_BYTES / 2,
        true => output.max(EXCHANGE_BYTES) / 2,
        false => tiling.part_count() * tiling.warps * OUTPUT_PIECE_BYTES,
    };
    let piece = output.min(passing) + read;
    let both = if tiling.persistent || has_producer { rings + piece } else { rings.max(output) };
    both + SHARED_OVERHEAD
}

/// The fragments of `mma.sync`, and two steps of each operand that goes through registers on its way to shared memory.
fn operand_registers(tiling: &Tiling, workload: &Workload, device: &Device) -> u32 {
    let [rows, columns] = tiling.block_shape();
    let is_held = tiling.oriented(workload.through_registers).map(|held| held || workload.is_split_precision());
    let held = tiling.step_bytes(workload).into_iter().zip(is_held).filter(|&(_, is_held)| is_held);
    let in_transit: u32 = held.map(|(bytes, _)| Resources::registers_for(tiling, 2 * bytes)).sum();
    // A warp's part of the tile is about square, and half a step of its operands is at hand.
    let lines = 2 * (rows * columns / tiling.warps).isqrt();
    let loaded = (lines * tiling.tile_k * workload.dtype.bytes() / (2 * WARP_SIZE * 4)).min(FRAGMENT_REGISTERS);
    let widening = workload.widened_bytes(device.target) / workload.dtype.bytes();
    let fragments = if workload.unit(device.target) == Unit::MmaSync { loaded * widening } else { 0 };
    fragments + in_transit
}
