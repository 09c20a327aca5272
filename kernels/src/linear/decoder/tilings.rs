//! What decoding adds to the resources and the time of a tiling, and the tilings that suit it.

use std::ops::RangeInclusive;

use warploom_dialect::ops::Lookup;

use super::scales::run_length;
use super::{Decoder, ScalesAt};
use crate::gemm::{self, CostModel, Decoded, Resources, Schedule, Tiling, Unit, Workload};
use crate::weights::{Code, Propagation, UNIT, Zeros};
use crate::{DType, Device};

const SIDE: u32 = UNIT as u32;
/// The most decoded words that a thread holds in one step.
const MAX_DECODED_WORDS: u32 = 64;
/// Likewise with its sums.
const MAX_HELD_WORDS: u32 = 160;
/// The least that TMA moves.
const MIN_COPY_BYTES: u32 = 128;

/// Rows of weights and warps, for tensor cores.
const BLOCKS: [[u32; 2]; 4] = [[64, 4], [128, 4], [128, 8], [256, 8]];
const TOKENS: [u32; 5] = [16, 32, 64, 128, 256];
const DEPTHS: [u32; 3] = [64, 128, 256];
const SPLITS: [u32; 5] = [2, 3, 4, 8, 16];

impl Decoder<'_> {
    /// `dense`, with these weights as its B.
    pub fn workload(&self, dense: Workload) -> Workload {
        let promotes = self.scales_at == ScalesAt::Steps || self.operand.is_fp8();
        Workload { bits: [dense.bits[0], self.weights.format.code.bits()], promotes, ..dense }
    }

    /// Whether a tiling that suits its [`workload`](Self::workload) has room for the decoding too.
    pub fn check(&self, workload: &Workload, tiling: &Tiling, device: &Device) -> Result<(), String> {
        tiling.check(workload, device)?;
        if !self.allows_tile_k(tiling.tile_k) {
            return Err("tile_k must divide the size of a group, since the scales go on each step's sums".into());
        }
        if tiling.ctas > 1 || tiling.tile_k > 512 || tiling.tile_n > 256 {
            return Err("decoded weights take no cluster, a tile_k of at most 512 and a tile_n of at most 256".into());
        }
        let resources = self.resources(workload, tiling, device);
        resources.check_shared_memory()?;
        // FMA holds operands of every column of the step beside that.
        let most =
            if workload.unit(device.target) == Unit::Fma && tiling.tile_k < SIDE { 8 } else { MAX_DECODED_WORDS };
        let decoded = self.decoded_words(tiling);
        if decoded > most || decoded + resources.sums > MAX_HELD_WORDS {
            return Err(
                "its decoded weights and its sums do not fit in registers; use more warps or a smaller tile".into()
            );
        }
        Ok(())
    }

    /// With the rings of scales and zeros, any table, and a decoded tile where that must go through shared memory.
    fn resources(&self, workload: &Workload, tiling: &Tiling, device: &Device) -> Resources {
        let from_registers = match workload.unit(device.target) {
            Unit::Wgmma => tiling.swapped,
            unit => unit == Unit::MmaSync,
        };
        let decoded = if from_registers { 0 } else { self.decoded_bytes(tiling) };
        let table = if self.shares_table { Lookup::SHARED_BYTES } else { 0 };
        let [scales, zeros] = self.group_bytes(tiling);
        // With no rings, each only passes through on its way to the threads that need it.
        let groups = if tiling.stages == 1 { scales.max(zeros) } else { tiling.stages * (scales + zeros) };
        Resources::of(tiling, workload, device).decoding(workload, self.decoded_words(tiling), groups + decoded + table)
    }

    /// Of a tile's scales, and of its zeros.
    fn group_bytes(&self, tiling: &Tiling) -> [u32; 2] {
        let format = &self.weights.format;
        let count = tiling.tile_n * tiling.tile_k / run_length(format.group(), tiling.tile_k);
        let Some(scaling) = format.scaling else { return [0; 2] };
        let scale_bytes = if self.scales_at == ScalesAt::End { 0 } else { scaling.ty.bytes() };
        [scale_bytes, scaling.zero_bytes()].map(|bytes| count * bytes as u32)
    }

    /// The words of a thread's decoded weights in one step.
    fn decoded_words(&self, tiling: &Tiling) -> u32 {
        Resources::registers_for(tiling, self.decoded_bytes(tiling))
    }

    fn decoded_bytes(&self, tiling: &Tiling) -> u32 {
        tiling.tile_n * tiling.tile_k * self.operand.bytes()
    }

    /// The thread blocks that one SM holds at a time.
    pub fn blocks_per_sm(&self, workload: &Workload, tiling: &Tiling, device: &Device) -> u32 {
        self.resources(workload, tiling, device).blocks_per_sm()
    }

    /// Tilings for tensor cores, with the weights as the left operand of the dot: only that comes from registers.
    pub fn tilings(&self, workload: &Workload, device: &Device) -> Vec<Tiling> {
        // A slot is let go one step late, so a producer needs three to be ahead at all.
        let depths = if workload.has_producer(device.target) { 3..=16 } else { 2..=5 };
        let found = self.tilings_of_depths(workload, device, depths);
        // Odd groups have a scale for each weight, and a ring of those may not fit.
        if found.is_empty() { self.tilings_of_depths(workload, device, 1..=1) } else { found }
    }

    fn tilings_of_depths(&self, workload: &Workload, device: &Device, depths: RangeInclusive<u32>) -> Vec<Tiling> {
        let has_producer = workload.has_producer(device.target);
        let is_used = |tile: u32, least: u32, size: u32| tile == least || tile / 2 < size;
        let mut found = Vec::new();
        for ([tile_n, warps], tile_m, tile_k) in product(BLOCKS, TOKENS, DEPTHS) {
            if !(is_used(tile_m, TOKENS[0], workload.m)
                && is_used(tile_n, SIDE, workload.n)
                && is_used(tile_k, SIDE, workload.k))
            {
                continue;
            }
            let shape = Tiling { swapped: true, persistent: false, ..Tiling::new([tile_m, tile_n, tile_k], warps, 1) };
            // The consumers would have to fetch these themselves, and would wait for them at each step's fence.
            let is_uncopied = self.group_bytes(&shape).iter().any(|bytes| (1..MIN_COPY_BYTES).contains(bytes));
            if has_producer && is_uncopied && workload.n > SIDE {
                continue;
            }
            // Tokens are the larger operand, so a wave takes few of them and many rows of weights.
            let band = (512 / tile_m).min(workload.m.div_ceil(tile_m).next_power_of_two());
            let blocks_of = |tiling: &Tiling| {
                self.check(workload, tiling, device).ok().map(|()| self.blocks_per_sm(workload, tiling, device))
            };
            for whole in gemm::deepest_rings(Tiling { band, ..shape }, depths.clone(), blocks_of) {
                let (schedule, blocks) =
                    (Schedule::new(workload, &whole), self.blocks_per_sm(workload, &whole, device));
                let resident = blocks * device.sms;
                let persistent = has_producer && blocks == 1 && schedule.items() > resident.into();
                found.push(Tiling { persistent, ..whole });
                found.extend(gemm::splits(whole, &SPLITS, workload, resident));
            }
        }
        found.retain(|tiling| self.check(workload, tiling, device).is_ok());
        found
    }

    /// Instructions for two weights, as counted in the main loops for sm_90.
    fn instructions(&self) -> f64 {
        let format = &self.weights.format;
        let value = match (&format.code, self.operand.bytes()) {
            (_, 4) => 60.0,
            _ if self.shares_table => 4.2,
            (Code::Unsigned(_) | Code::Signed(_) | Code::Ternary, 1) => 1.5,
            (Code::Unsigned(8) | Code::Signed(8), _) if self.operand == DType::BF16 => 4.0,
            (Code::Unsigned(bits) | Code::Signed(bits), _) => 2.0 + f64::from(*bits).min(4.0) / 6.0,
            (Code::Ternary, _) => 2.6,
            (Code::E4M3 | Code::E5M2, 1) => 0.0,
            (Code::E4M3 | Code::E5M2, _) if self.operand == DType::BF16 => 4.0,
            (Code::E2M1 | Code::E4M3 | Code::E5M2, _) => 3.25,
            (code, _) => f64::from(1 << code.bits()) / 3.0 + 1.0,
        };
        // A thread has two weights in each 8 columns of a row, and takes some four instructions to fetch a scale.
        let fetching = format.group().map_or(0.0, |group| 32.0 / group.min(128) as f64);
        let scaling =
            f64::from(u8::from(self.scales_at == ScalesAt::Weights) + u8::from(format.zeros() == Zeros::Original));
        let misplaced = if self.weights.packing.propagation == Propagation::IntraWarp { 0.0 } else { 1.5 };
        value + fetching + misplaced + if self.widens() { 3.0 + 2.0 * scaling } else { scaling }
    }

    /// The time of a product that decodes these weights in its loop.
    pub fn microseconds(&self, workload: &Workload, tiling: &Tiling, model: &CostModel) -> f64 {
        let blocks_per_sm = self.blocks_per_sm(workload, tiling, &model.device);
        let decoded = Decoded { instructions: self.instructions(), shares_table: self.shares_table, blocks_per_sm };
        model.product(workload, tiling, Some(decoded))
    }
}

fn product<A: Copy, B: Copy, C: Copy, const L: usize, const M: usize, const N: usize>(
    a: [A; L],
    b: [B; M],
    c: [C; N],
) -> impl Iterator<Item = (A, B, C)> {
    a.into_iter().flat_map(move |a| b.into_iter().flat_map(move |b| c.map(|c| (a, b, c))))
}
