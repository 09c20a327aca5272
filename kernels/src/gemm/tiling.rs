//! How a product is cut up, and the resources that this takes.

use std::fmt;

use serde::{Deserialize, Serialize};
use warploom_dialect::budget::{Budget, FRAGMENT_REGISTERS, Needs, REGISTERS_PER_SM};
use warploom_dialect::layout::WARP_SIZE;

use super::{Schedule, Unit, Workload};
use crate::{DType, Device};

/// Barriers, and padding to the alignment of swizzled buffers.
const SHARED_OVERHEAD: u32 = 1024;
/// For each warp, the least piece of the output that passes through shared memory beside rings that stay in use.
const OUTPUT_PIECE_BYTES: u32 = 2048;
/// The most that a conversion between layouts takes.
const EXCHANGE_BYTES: u32 = 32 * 1024;
/// For addresses and counters.
const OTHER_REGISTERS: u32 = 56;
const MAX_REGISTERS: u32 = 232;
const MAX_SPLITS: u32 = 32;

/// The greatest M that shares a tuning result with `m`: a power of two up to 128, then four to each doubling.
pub fn bucket(m: u32) -> u64 {
    let power = u64::from(m).next_power_of_two();
    if power <= 128 { power.max(8) } else { u64::from(m).next_multiple_of((power / 8).max(64)) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tiling {
    /// Of one program, which is a cluster if `ctas` is above 1.
    pub tile_m: u32,
    pub tile_n: u32,
    pub tile_k: u32,
    pub warps: u32,
    pub stages: u32,
    /// Thread blocks in a cluster. They divide the rows of the dot, and share its right operand.
    pub ctas: u32,
    /// Whether the dot computes the transposed tile, so that B is its left operand.
    pub swapped: bool,
    /// The parts that K is cut into.
    pub splits: u32,
    /// The height, in tiles, of the bands in which tiles are visited.
    pub band: u32,
    /// Whether a program takes many tiles.
    pub persistent: bool,
}

impl Tiling {
    pub fn new([tile_m, tile_n, tile_k]: [u32; 3], warps: u32, stages: u32) -> Self {
        Self { tile_m, tile_n, tile_k, warps, stages, ctas: 1, swapped: false, splits: 1, band: 8, persistent: true }
    }

    pub fn shape(&self) -> [u32; 2] {
        [self.tile_m, self.tile_n]
    }

    /// A pair for A and B, as one for the dot's left and right operands; or the reverse.
    pub fn oriented<T>(&self, [a, b]: [T; 2]) -> [T; 2] {
        if self.swapped { [b, a] } else { [a, b] }
    }

    pub fn dot_shape(&self) -> [u32; 2] {
        self.oriented(self.shape())
    }

    /// The dot's columns may be a sum of two powers of two, such as 192, which lets tiles fill the SMs more evenly. It
    /// is then two dots with one left operand. Each comes with the row and the column at which it starts in the tile.
    pub fn parts(&self) -> impl Iterator<Item = (Self, [u32; 2])> + use<> {
        let ([rows, columns], whole) = (self.dot_shape(), *self);
        let first = 1 << columns.max(1).ilog2();
        let parts = [(first, 0), (columns.saturating_sub(first), first)].into_iter().filter(|&(width, _)| width > 0);
        parts.map(move |(width, start)| {
            let [tile_m, tile_n] = whole.oriented([rows, width]);
            (Self { tile_m, tile_n, ..whole }, whole.oriented([0, start]))
        })
    }

    pub fn part_count(&self) -> u32 {
        self.dot_shape()[1].count_ones()
    }

    /// Whether K is split, and the program with a tile's last part can add them up. A producer warp can neither run
    /// ahead of a count, nor join a cluster in one.
    pub fn counts_parts(&self) -> bool {
        self.splits > 1 && !self.persistent && self.ctas == 1
    }

    /// One thread block's part of the dot.
    pub fn block_shape(&self) -> [u32; 2] {
        let [rows, columns] = self.dot_shape();
        [rows / self.ctas, columns]
    }

    /// The bytes that one thread block takes in at each step, for the left and the right operand.
    pub fn step_bytes(&self, workload: &Workload) -> [u32; 2] {
        let (lines, bits) = (self.block_shape(), self.oriented(workload.bits));
        [0, 1].map(|side| lines[side] * self.tile_k * bits[side] / 8)
    }

    /// An estimate of a thread block's shared memory, from above.
    pub fn shared_bytes(&self, workload: &Workload, device: &Device) -> u32 {
        let (unit, [rows, columns]) = (workload.unit(device.target), self.block_shape());
        let step: u32 = self.step_bytes(workload).iter().sum();
        let has_producer = workload.has_producer(device.target);
        let slots = if unit.is_asynchronous() || has_producer { self.stages } else { (self.stages - 1).max(1) };
        let widened = |bytes: u32| (rows + columns) * self.tile_k * bytes;
        let staged = match workload.widened_bytes(device.target) {
            _ if workload.is_split_precision() => widened(8),
            bytes if bytes > workload.dtype.bytes() => widened(bytes),
            _ if workload.through_registers != [false; 2] => step,
            _ => 0,
        };
        let output_bytes = if self.splits > 1 { workload.sum_bytes() } else { workload.output_bytes };
        let (rings, output) = (slots * step + staged, rows * columns * output_bytes);
        let read = if workload.reads_tile { (rows * columns * 4).min(EXCHANGE_BYTES) } else { 0 };
        // Threads store the parts that they count. To lie along rows, those of a wide dot are exchanged half at a time.
        let passing = match self.counts_parts() {
            true if self.swapped => EXCHANGE_BYTES / 2,
            true => output.max(EXCHANGE_BYTES) / 2,
            false => self.part_count() * self.warps * OUTPUT_PIECE_BYTES,
        };
        let piece = output.min(passing) + read;
        let both = if self.persistent || has_producer { rings + piece } else { rings.max(output) };
        both + SHARED_OVERHEAD
    }

    /// An estimate of a thread's registers.
    fn registers(&self, workload: &Workload, device: &Device) -> u32 {
        let ([rows, columns], thread_words) = (self.block_shape(), self.warps * WARP_SIZE * 4);
        let unit = workload.unit(device.target);
        let is_doubled = workload.promotes || workload.is_split_precision() && unit != Unit::Fma;
        let sums = rows * columns * workload.sum_bytes() * (1 + u32::from(is_doubled)) / thread_words;
        let held = self.oriented(workload.through_registers).map(|held| held || workload.is_split_precision());
        let operands = self.step_bytes(workload).into_iter().zip(held).filter(|&(_, held)| held);
        // A warp's part of the tile is about square, and half a step of its operands is at hand.
        let lines = 2 * (rows * columns / self.warps).isqrt();
        let loaded = (lines * self.tile_k * workload.dtype.bytes() / (2 * WARP_SIZE * 4)).min(FRAGMENT_REGISTERS);
        let widening = workload.widened_bytes(device.target) / workload.dtype.bytes();
        let fragments = if unit == Unit::MmaSync { loaded * widening } else { 0 };
        sums + fragments + operands.map(|(bytes, _)| 2 * bytes / thread_words).sum::<u32>() + OTHER_REGISTERS
    }

    /// The thread blocks that one SM holds at a time.
    pub fn blocks_per_sm(&self, workload: &Workload, device: &Device) -> u32 {
        let (target, shared) = (device.target, self.shared_bytes(workload, device).into());
        let total = self.registers(workload, device);
        if workload.has_producer(target) && self.warps >= 4 {
            let widest = self.parts().next().filter(|_| workload.unit(target) == Unit::Wgmma);
            let instruction = widest.map_or(0, |(part, _)| part.dot_shape()[1].min(256) / 2);
            return Budget::new(target, self.warps, shared, Needs { total, instruction, copies: false }).blocks;
        }
        Budget::blocks_with(target, shared, WARP_SIZE * self.warps * total)
    }

    /// A cluster lies within one group of SMs, and groups are uneven: of Hopper's 132, clusters of four get 120.
    pub fn usable_sms(&self, device: &Device) -> u32 {
        if self.ctas > 2 { device.sms - device.sms / 11 } else { device.sms }
    }

    /// The programs that run at a time.
    pub fn resident_programs(&self, workload: &Workload, device: &Device) -> u32 {
        (self.usable_sms(device) * self.blocks_per_sm(workload, device) / self.ctas).max(1)
    }

    /// Why it cannot be used, if so.
    pub fn check(&self, workload: &Workload, device: &Device) -> Result<(), String> {
        if workload.takes_parts && self.part_count() == 2 && self.splits == 1 {
            self.parts().try_for_each(|(part, _)| part.check_ranges(workload.dtype, device))?;
        } else {
            self.check_ranges(workload.dtype, device)?;
        }
        let (needed, available) = (self.shared_bytes(workload, device), device.target.shared_memory);
        if needed > available {
            let target = device.target;
            return Err(format!(
                "it needs {needed} bytes of shared memory, and {target} has {available}; use fewer stages or a smaller tile"
            ));
        }
        let (needed, available) =
            (self.registers(workload, device), MAX_REGISTERS.min(REGISTERS_PER_SM / (self.warps * WARP_SIZE)));
        if needed > available {
            return Err(format!(
                "it needs about {needed} registers, and a thread has {available}; use more warps or a smaller tile"
            ));
        }
        if Schedule::new(workload, self).items() > Schedule::MAX_ITEMS {
            return Err(format!("it makes more than {} tiles; use larger ones", Schedule::MAX_ITEMS));
        }
        Ok(())
    }

    fn check_ranges(&self, dtype: DType, device: &Device) -> Result<(), String> {
        let max_ctas = if device.target.has_clusters() { 8 } else { 1 };
        let [least_m, least_n] = self.oriented([16, if device.target.has_wgmma() { 8 } else { 16 }]);
        let powers_of_two = [
            ("ctas", self.ctas, 1, max_ctas),
            ("warps", self.warps, 1, 16),
            ("tile_m", self.tile_m, least_m, 1024),
            ("tile_n", self.tile_n, least_n, 1024),
            ("tile_k", self.tile_k, (32 / dtype.bytes()).max(8), 1024),
        ];
        for (name, value, least, most) in powers_of_two {
            if !value.is_power_of_two() || !(least..=most).contains(&value) {
                return Err(format!("{name} must be a power of two from {least} to {most}"));
            }
        }
        for (name, value, most) in
            [("stages", self.stages, 16), ("splits", self.splits, MAX_SPLITS), ("band", self.band, 1024)]
        {
            if !(1..=most).contains(&value) {
                return Err(format!("{name} must be from 1 to {most}"));
            }
        }
        if self.ctas > 1 && self.block_shape()[0] < 64 {
            return Err("each thread block of a cluster needs 64 rows of the dot".into());
        }
        Ok(())
    }
}

/// As in `256x256x64/w8/s4/c2/b8`.
impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}/w{}/s{}", self.tile_m, self.tile_n, self.tile_k, self.warps, self.stages)?;
        for (letter, count) in [('c', self.ctas), ('k', self.splits), ('b', self.band)] {
            if count != 1 {
                write!(f, "/{letter}{count}")?;
            }
        }
        f.write_str(if self.swapped { "/swapped" } else { "" })?;
        f.write_str(if self.persistent { "" } else { "/once" })
    }
}
