//! How a product is cut up.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CACHE_LINE_BYTES, Resources, Schedule, Workload};
use crate::{DType, Device};

const MAX_SPLITS: u32 = 32;
/// The columns of the widest `wgmma`.
const MAX_NARROWED: u32 = 256;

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
    /// Whether the dot's columns, which may then be any multiple of 8, are the first of a power of two. Its instruction and its
    /// copies leave out the others.
    #[serde(default)]
    pub narrowed: bool,
}

impl Tiling {
    pub fn new([tile_m, tile_n, tile_k]: [u32; 3], warps: u32, stages: u32) -> Self {
        Self {
            tile_m,
            tile_n,
            tile_k,
            warps,
            stages,
            ctas: 1,
            swapped: false,
            splits: 1,
            band: 8,
            persistent: true,
            narrowed: false,
        }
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

    /// Its dots, whose sizes are powers of two. Unless it is narrowed, columns such as 192 are two dots with one left
    /// operand. Each comes with the row and the column at which it starts in the tile.
    pub fn parts(&self) -> impl Iterator<Item = (Self, [u32; 2])> + use<> {
        let ([rows, columns], whole) = (self.dot_shape(), *self);
        let first = if self.narrowed { columns.next_power_of_two() } else { 1 << columns.max(1).ilog2() };
        let parts = [(first, 0), (columns.saturating_sub(first), first)].into_iter().filter(|&(width, _)| width > 0);
        parts.map(move |(width, start)| {
            let [tile_m, tile_n] = whole.oriented([rows, width]);
            (Self { tile_m, tile_n, narrowed: false, ..whole }, whole.oriented([0, start]))
        })
    }

    pub fn part_count(&self) -> u32 {
        if self.narrowed { 1 } else { self.dot_shape()[1].count_ones() }
    }

    /// The tiling whose registers and buffers it takes.
    pub fn padded(&self) -> Self {
        self.parts().next().filter(|_| self.narrowed).map_or(*self, |(whole, _)| whole)
    }

    /// The tiling whose operands are as large as the slots of its rings. A narrowed operand leaves out the end of its slot, if its
    /// own rows are the start of that. They are if it is one cache line deep.
    pub fn in_slots(&self, workload: &Workload) -> Self {
        if !self.narrowed || self.tile_k * workload.dtype.bytes() > CACHE_LINE_BYTES {
            return self.padded();
        }
        let [rows, columns] = self.dot_shape();
        let [tile_m, tile_n] = self.oriented([rows, columns.next_multiple_of(8 * self.ctas)]);
        Self { tile_m, tile_n, ..*self }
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

    /// A cluster lies within one group of SMs, and groups are uneven: of Hopper's 132, clusters of four get 120.
    pub fn usable_sms(&self, device: &Device) -> u32 {
        if self.ctas > 2 { device.sms - device.sms / 11 } else { device.sms }
    }

    /// The programs that run at a time.
    pub fn resident_programs(&self, workload: &Workload, device: &Device) -> u32 {
        (self.usable_sms(device) * Resources::of(self, workload, device).blocks_per_sm() / self.ctas).max(1)
    }

    /// Why it cannot be used, if so.
    pub fn check(&self, workload: &Workload, device: &Device) -> Result<(), String> {
        if self.narrowed {
            self.check_narrowing(workload)?;
            self.padded().check_ranges(workload.dtype, device)?;
        } else if workload.takes_parts && self.part_count() == 2 && self.splits == 1 {
            self.parts().try_for_each(|(part, _)| part.check_ranges(workload.dtype, device))?;
        } else {
            self.check_ranges(workload.dtype, device)?;
        }
        Resources::of(self, workload, device).check()?;
        if Schedule::new(workload, self).items() > Schedule::MAX_ITEMS {
            return Err(format!("it makes more than {} tiles; use larger ones", Schedule::MAX_ITEMS));
        }
        Ok(())
    }

    fn check_narrowing(&self, workload: &Workload) -> Result<(), String> {
        let step = self.oriented(workload.narrowing_steps)[1].ok_or("this product's tiles cannot be narrowed")?;
        if !(1..=MAX_NARROWED).contains(&self.dot_shape()[1]) || !self.dot_shape()[1].is_multiple_of(step) {
            return Err(format!("a narrowed side must be a multiple of {step}, up to {MAX_NARROWED}"));
        }
        if self.ctas > 2 || self.splits > 1 && !self.counts_parts() {
            return Err("a narrowed tile has at most two thread blocks, and only one if K is split".into());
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
        f.write_str(if self.narrowed { "/narrowed" } else { "" })?;
        f.write_str(if self.swapped { "/swapped" } else { "" })?;
        f.write_str(if self.persistent { "" } else { "/once" })
    }
}
