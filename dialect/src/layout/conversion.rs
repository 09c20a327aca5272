//! How a tensor gets from one register layout to another, and the plan for doing it within each warp.

use smallvec::SmallVec;

use super::{Bases, Layout, Level};

/// Two barriers and a round trip through shared memory, in cycles for each warp.
pub const EXCHANGE_LATENCY: f32 = 40.0;
/// Selects run at twice the rate of shuffles, which take one cycle like a word of shared memory.
const SELECT_COST: f32 = 0.5;
const WORD_BYTES: u32 = 4;

/// The cheapest way between two layouts. Layout assignment, allocation and lowering all go by it.
#[derive(Clone, Debug)]
pub enum Conversion {
    /// Each thread has its elements already.
    Renaming,
    Shuffles(Shuffles),
    /// By an [`Exchange`](super::Exchange) through shared memory.
    Exchange,
}

impl Conversion {
    pub fn choose(src: &Layout, dst: &Layout, element_bytes: u32) -> Self {
        if src.same_threads(dst) {
            return Self::Renaming;
        }
        let words = (src.registers() + dst.registers()) as f32 * element_bytes as f32 / WORD_BYTES as f32;
        match Shuffles::plan(src, dst, element_bytes) {
            Some(shuffles) if shuffles.cost <= words + EXCHANGE_LATENCY => Self::Shuffles(shuffles),
            _ => Self::Exchange,
        }
    }
}

/// A conversion with at most one shuffle for each word of the result.
///
/// A shuffle reads the same register in every lane. Where an index bit `x` moves from registers to lanes, receivers
/// want different registers, so `x` is traded for a bit `y` that moves the other way. In round `t`, the lane that holds
/// `y` sends its element with `x = y ^ t`, and the lane that wants `x` reads from the one that holds `y = x ^ t`:
///
/// ```text
///                 holds (x, y)      sends in round 0, 1     receives
/// lane y = 0:    (0, 0) (1, 0)        (0, 0) (1, 0)       (0, 0) (0, 1)    as lane x = 0
/// lane y = 1:    (0, 1) (1, 1)        (1, 1) (0, 1)       (1, 1) (1, 0)    as lane x = 1, which swaps them
/// ```
#[derive(Clone, Debug)]
pub struct Shuffles {
    /// Register bases of both layouts, whose elements travel in one word.
    pub packed: Bases,
    pub trades: SmallVec<[Trade; 2]>,
    /// For each bit of a receiver's lane number, the bit of its sender's that it flips, or 0.
    pub senders: Bases,
    /// In cycles for each warp.
    pub cost: f32,
}

/// An index bit that moves from registers to lanes.
#[derive(Clone, Copy, Debug)]
pub struct Trade {
    pub to_lanes: u32,
    /// The index bit that moves the other way. 0 if the senders hold copies instead.
    pub to_registers: u32,
    /// The bit of the lane number that has `to_registers` before, and the one that has `to_lanes` after.
    pub sender: u32,
    pub receiver: u32,
}

impl Shuffles {
    fn plan(src: &Layout, dst: &Layout, element_bytes: u32) -> Option<Self> {
        if (&src.warp, &src.block) != (&dst.warp, &dst.block) {
            return None;
        }
        let (lanes, in_registers) = (0..src.lane.len(), src.mask(Level::Register));
        let mut senders: Bases = dst.lane.iter().map(|&basis| src.lane_of(basis)).collect();
        let mut free: SmallVec<[usize; 5]> =
            lanes.clone().filter(|&bit| src.lane[bit] & dst.mask(Level::Lane) == 0).collect();

        // Lane bits that can keep their place choose first. Then copies are best, since they need no second select.
        let mut receivers: SmallVec<[usize; 5]> = lanes.filter(|&bit| dst.lane[bit] & in_registers != 0).collect();
        receivers.sort_by_key(|bit| !free.contains(bit));
        let mut trades = SmallVec::new();
        for bit in receivers {
            let best = (0..free.len()).min_by_key(|&at| (free[at] != bit, src.lane[free[at]] != 0))?;
            let from = free.remove(best);
            senders[bit] = 1 << from;
            let (to_lanes, to_registers) = (dst.lane[bit], src.lane[from]);
            trades.push(Trade { to_lanes, to_registers, sender: 1 << from, receiver: 1 << bit });
        }
        for bit in free.into_iter().filter(|&bit| src.lane[bit] == 0 && dst.lane[bit] == 0) {
            senders[bit] = 1 << bit;
        }

        let in_word = (WORD_BYTES / element_bytes).max(1).ilog2() as usize;
        let packed = dst.register.iter().copied().filter(|basis| basis & in_registers != 0).take(in_word).collect();
        let mut plan = Self { packed, trades, senders, cost: 0.0 };
        plan.cost = plan.price(src, dst) * element_bytes.div_ceil(WORD_BYTES) as f32;
        Some(plan)
    }

    /// Whether each lane's sender differs from it by the same bits in every lane. One round then needs no shuffle.
    pub fn is_butterfly(&self) -> bool {
        self.senders.iter().enumerate().all(|(bit, &sender)| sender == 1 << bit)
    }

    fn price(&self, src: &Layout, dst: &Layout) -> f32 {
        let [sent, received] = [src, dst].map(|layout| layout.registers() >> self.packed.len());
        let swaps = self.trades.iter().filter(|trade| trade.to_registers != 0).count();
        let kept = if self.is_butterfly() { received >> swaps } else { 0 };
        // Narrow elements are put into other words than they came in, which costs about a select.
        let selects = sent * self.trades.len() + received * (swaps + usize::from(!self.packed.is_empty()));
        (received - kept) as f32 + selects as f32 * SELECT_COST
    }
}
