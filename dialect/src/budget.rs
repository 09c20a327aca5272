//! Sharing a multiprocessor's registers between a producer warp and the consumers, and among thread blocks.

use crate::layout::{GROUP_WARPS, WARP_SIZE};
use crate::ops::{For, Specialize, WarpGroupDot};
use crate::{Ir, Op, Target, Type};

/// Of one multiprocessor.
pub const REGISTERS_PER_SM: u32 = 1 << 16;
/// `mma.sync` reads its operands in pieces, of which the assembler keeps about this many registers at hand.
pub const FRAGMENT_REGISTERS: u32 = 64;
/// A multiprocessor has four schedulers, each with a quarter of the warps and of the registers.
const SCHEDULERS: u32 = 4;
/// Registers are given out in eights.
const GRAIN: u32 = 8;
const MAX_REGISTERS: u32 = 248;
/// The assembler refuses a `wgmma` unless a thread starts with about this many more registers than its accumulator.
const BESIDE_AN_ACCUMULATOR: u32 = 32;

/// The registers that each consumer thread needs.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// An estimate.
    pub total: u32,
    /// Those of the widest `wgmma`'s accumulator.
    pub instruction: u32,
    pub copies: Copies,
    /// Whether a loop counts in 64 bits, so that the producer's indices take two registers each.
    pub has_wide_indices: bool,
}

/// What the producer's threads copy by themselves. For that it is a whole warpgroup, and needs registers for addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Copies {
    /// TMA moves every tile.
    Nothing,
    /// Tiles so small that each thread has one address in each.
    Vectors,
    Matrices,
}

/// Registers are counted for each thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Of both roles.
    pub warps: u32,
    /// The thread blocks in one multiprocessor.
    pub blocks: u32,
    pub launch: u32,
    /// More than `launch` if the producer is in a whole warpgroup, which gives up all but `producer`.
    pub consumer: u32,
    pub producer: u32,
}

impl Needs {
    pub fn of_roles(ir: &Ir, roles: Specialize) -> Self {
        let copies = match (roles.copies(ir).0, roles.only_vectors(ir).0) {
            (false, _) => Copies::Nothing,
            (true, true) => Copies::Vectors,
            (true, false) => Copies::Matrices,
        };
        Self::of(ir, *roles, roles.registers(ir), copies)
    }

    /// For the code in `scope`.
    pub fn of(ir: &Ir, scope: Op, total: u32, copies: Copies) -> Self {
        let accumulator = |dot: WarpGroupDot| {
            let columns = *dot.out(ir).encoding(ir)?.as_mma(ir)?.instr_shape.get(1)?;
            Some(columns * dot.out(ir).ty(ir).element_bits(ir) / 64)
        };
        let instruction = scope.find_all(ir).into_iter().filter_map(accumulator).max().unwrap_or(0);
        let has_wide_indices = scope.find_all::<For>(ir).iter().any(|op| op.lower(ir).ty(ir) == Type::I64);
        Self { total, instruction, copies, has_wide_indices }
    }

    pub fn has_copying_threads(&self) -> bool {
        self.copies != Copies::Nothing
    }
}

impl Budget {
    /// What a producer needs that only starts TMA copies or copies vectors, and the least that one needs for matrices
    /// or is glad of for wide indices.
    pub const PRODUCER: u32 = 40;
    const COPYING_PRODUCER: u32 = 56;
    /// The fewest that `setmaxnreg` leaves a warp.
    const LEANEST_PRODUCER: u32 = 24;
    /// What consumers get beyond their estimate before a copying producer gets more than its least.
    const MARGIN: u32 = 24;
    /// More leave the consumers too few registers for any tile.
    pub const MAX_BLOCKS: u32 = 4;

    /// As many thread blocks as fit in shared memory and meet the `needs`, or else one. There are 4 to 16 consumer warps.
    pub fn new(target: Target, consumer_warps: u32, shared_bytes: u64, needs: Needs) -> Self {
        let alone = |blocks| {
            let (warps, launch) = (consumer_warps + 1, Self::registers(blocks * (consumer_warps + 1)));
            Self { warps, blocks, launch, consumer: launch, producer: launch }
        };
        let trading = |blocks| {
            let (warps, launch) =
                (consumer_warps + GROUP_WARPS, Self::registers(blocks * (consumer_warps + GROUP_WARPS)));
            let beside = |producer: u32| {
                let spare = launch.saturating_sub(producer) * GROUP_WARPS / consumer_warps / GRAIN * GRAIN;
                (launch + spare).min(MAX_REGISTERS)
            };
            // A spill in a producer that only waits and counts costs less than one in the consumers' loop.
            let is_last_resort = blocks == 1
                && beside(Self::PRODUCER) < needs.total
                && beside(Self::PRODUCER) < beside(Self::LEANEST_PRODUCER);
            let least = match needs.copies {
                Copies::Matrices => Self::COPYING_PRODUCER,
                _ if needs.has_wide_indices && beside(Self::COPYING_PRODUCER) >= needs.total + Self::MARGIN => {
                    Self::COPYING_PRODUCER
                }
                _ if is_last_resort => Self::LEANEST_PRODUCER,
                _ => Self::PRODUCER,
            };
            let most = beside(least);
            if !needs.has_copying_threads() {
                return Self { warps, blocks, launch, consumer: most, producer: least };
            }
            let consumer = (needs.total + Self::MARGIN).next_multiple_of(GRAIN).clamp(launch, most);
            let given = ((consumer - launch) * consumer_warps / GROUP_WARPS).next_multiple_of(GRAIN);
            Self { warps, blocks, launch, consumer, producer: launch - given }
        };
        let best = |blocks| {
            let usable = [trading(blocks)]
                .into_iter()
                .chain((!needs.has_copying_threads()).then(|| alone(blocks)))
                .filter(|budget| budget.assembles(needs));
            usable.max_by_key(|budget| budget.consumer)
        };
        let several = (2..=target.blocks_fitting(shared_bytes).min(Self::MAX_BLOCKS)).rev();
        several
            .filter_map(best)
            .find(|budget| budget.meets(needs))
            .or(best(1))
            .unwrap_or(if needs.has_copying_threads() { trading(1) } else { alone(1) })
    }

    /// What each thread can have with this many warps in a multiprocessor.
    pub fn registers(warps: u32) -> u32 {
        (REGISTERS_PER_SM / (warps.next_multiple_of(SCHEDULERS) * WARP_SIZE) / GRAIN * GRAIN).min(MAX_REGISTERS)
    }

    /// How many thread blocks share a multiprocessor if each takes `registers` in all its threads together. At least one.
    pub fn blocks_with(target: Target, shared_bytes: u64, registers: u32) -> u32 {
        target.blocks_fitting(shared_bytes).min(REGISTERS_PER_SM / registers).clamp(1, Self::MAX_BLOCKS)
    }

    /// How many thread blocks share a multiprocessor if each thread has all the registers that it can. At least one.
    pub fn blocks_with_all_registers(target: Target, warps: u32, shared_bytes: u64) -> u32 {
        let has_all_registers = |&blocks: &u32| Self::registers(blocks * warps) == Self::registers(warps);
        (1..=target.blocks_fitting(shared_bytes)).take_while(has_all_registers).last().unwrap_or(1)
    }

    /// The registers of all threads of a block in which a producer warpgroup leaves each consumer `consumer`. A launch
    /// gives every thread as many, in eights.
    pub fn of_both_roles(consumer_warps: u32, consumer: u32) -> u32 {
        let for_each_lane = consumer_warps * consumer + GROUP_WARPS * Self::PRODUCER;
        WARP_SIZE * for_each_lane.next_multiple_of(GRAIN * (consumer_warps + GROUP_WARPS))
    }

    pub fn meets(&self, needs: Needs) -> bool {
        self.consumer >= needs.total && self.assembles(needs)
    }

    fn assembles(&self, needs: Needs) -> bool {
        self.launch >= needs.instruction + BESIDE_AN_ACCUMULATOR
            && (needs.copies != Copies::Matrices || self.producer >= Self::COPYING_PRODUCER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_hopper(warps: u32, kib: u64, total: u32, instruction: u32) -> Budget {
        Budget::new(
            Target::from_capability(90).unwrap(),
            warps,
            kib << 10,
            Needs { total, instruction, copies: Copies::Nothing, has_wide_indices: false },
        )
    }

    #[test]
    fn the_roles_never_ask_for_more_than_the_launch_gave() {
        for consumers in [4, 8, 16] {
            for (kib, total) in [(20, 0), (20, 100), (100, 200), (220, 64), (20, 400)] {
                let Budget { warps, blocks, launch, consumer, producer } = on_hopper(consumers, kib, total, 32);
                assert!(consumers * consumer + (warps - consumers) * producer <= warps * launch);
                assert!((blocks * warps).div_ceil(4) * 32 * launch <= 16384 && blocks * (kib as u32 + 1) <= 228);
                assert!(consumer == launch || warps % 4 == 0);
            }
        }
    }

    #[test]
    fn two_consumer_warpgroups_get_what_cutlass_gives_them() {
        assert_eq!(
            on_hopper(8, 200, 176, 128),
            Budget { warps: 12, blocks: 1, launch: 168, consumer: 232, producer: 40 }
        );
    }

    /// FlashAttention-3 splits them so.
    #[test]
    fn a_light_producer_gives_up_all_that_it_can_for_consumers_that_would_spill() {
        let split = |total, copies| {
            let needs = Needs { total, instruction: 64, copies, has_wide_indices: false };
            let budget = Budget::new(Target::from_capability(90).unwrap(), 8, 200 << 10, needs);
            (budget.consumer, budget.producer)
        };
        assert_eq!(split(240, Copies::Nothing), (240, 24));
        assert_eq!(split(240, Copies::Vectors), (240, 24));
        assert_eq!(split(232, Copies::Vectors), (232, 40));
        assert_eq!(split(240, Copies::Matrices), (224, 56));
    }

    #[test]
    fn a_producer_with_wide_indices_gets_what_the_consumers_can_spare() {
        let split = |total| {
            let needs = Needs { total, instruction: 64, copies: Copies::Nothing, has_wide_indices: true };
            let budget = Budget::new(Target::from_capability(90).unwrap(), 8, 200 << 10, needs);
            (budget.consumer, budget.producer)
        };
        assert_eq!(split(200), (224, 56));
        assert_eq!(split(208), (232, 40));
    }

    /// `ptxas` wants 90 registers at the launch for an accumulator of 64, and 154 for one of 128.
    #[test]
    fn a_launch_has_room_for_the_widest_instruction() {
        assert_eq!(on_hopper(8, 100, 96, 64), Budget { warps: 9, blocks: 2, launch: 96, consumer: 96, producer: 96 });
        assert_eq!(
            on_hopper(4, 100, 160, 128),
            Budget { warps: 5, blocks: 2, launch: 168, consumer: 168, producer: 168 }
        );
    }
}
