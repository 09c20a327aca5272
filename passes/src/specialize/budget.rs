//! Sharing a multiprocessor's registers between the roles.

use warploom_dialect::Target;
use warploom_dialect::layout::WARP_SIZE;

pub const REGISTER_FILE: u32 = 1 << 16;
const GROUP_WARPS: u32 = 4;
/// Registers are given out in eights.
const GRAIN: u32 = 8;
const MAX_AT_LAUNCH: u32 = 168;
const MAX_FOR_CONSUMERS: u32 = 248;
/// More leave the consumers too few registers for any tile.
pub const MAX_BLOCKS: u32 = 4;

/// Registers are counted for each thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Of both roles.
    pub warps: u32,
    /// The thread blocks in one multiprocessor.
    pub blocks: u32,
    pub launch: u32,
    pub consumer: u32,
}

impl Budget {
    pub const PRODUCER: u32 = 40;

    /// As many thread blocks as fit in shared memory and leave each consumer the registers that it `needs`, or else one.
    pub fn new(target: Target, consumer_warps: u32, shared_bytes: u64, needs: u32) -> Self {
        let warps = consumer_warps + GROUP_WARPS;
        let with = |blocks: u32| {
            let launch = (REGISTER_FILE / (blocks * warps * WARP_SIZE) / GRAIN * GRAIN).min(MAX_AT_LAUNCH);
            let spare = launch.checked_sub(Self::PRODUCER)? * GROUP_WARPS / consumer_warps / GRAIN * GRAIN;
            Some(Self { warps, blocks, launch, consumer: (launch + spare).min(MAX_FOR_CONSUMERS) })
        };
        let mut several = (2..=target.blocks_fitting(shared_bytes).min(MAX_BLOCKS)).rev().filter_map(with);
        let suffices = |budget: &Self| budget.consumer >= needs.max(budget.launch + GRAIN);
        several.find(suffices).or(with(1)).expect("one thread block of at most 20 warps has registers to spare")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_roles_never_ask_for_more_than_the_launch_gave() {
        let hopper = Target::from_capability(90).unwrap();
        for warps in [4, 8, 16] {
            for (kib, needs) in [(20, 0), (20, 100), (100, 200), (220, 64), (20, 400)] {
                let Budget { blocks, launch, consumer, .. } = Budget::new(hopper, warps, kib << 10, needs);
                assert!(warps * consumer + 4 * Budget::PRODUCER <= (warps + 4) * launch);
                assert!(blocks * (warps + 4) * 32 * launch <= 65536 && blocks * (kib as u32 + 1) <= 228);
                assert!(consumer > launch && consumer % 8 == 0 && launch % 8 == 0);
            }
        }
    }

    #[test]
    fn two_consumer_warpgroups_get_what_cutlass_gives_them() {
        let budget = Budget::new(Target::from_capability(90).unwrap(), 8, 200 << 10, 176);
        assert_eq!(budget, Budget { warps: 12, blocks: 1, launch: 168, consumer: 232 });
    }
}
