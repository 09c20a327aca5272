//! The part of a reduction that the lanes of each warp do among themselves.

use warploom_dialect::layout::{Layout, Level};
use warploom_dialect::{Opcode, Type};
use warploom_passes::analysis::monoid::Monoid;

use super::combine::Combiner;
use super::reduce::{Tuples, bits_of};
use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Class, Inst, Reg, Regs, ShuffleMode, Ty};

/// In units of one arithmetic instruction.
const SHUFFLE_COST: usize = 2;
/// What one more round of shuffles is worth, even if it has few.
const ROUND_COST: usize = 4;

impl Lowerer<'_> {
    /// Combines the tuples of the lanes that differ in the index bits of `axis`.
    ///
    /// Results that one thread was to hold may end up in different lanes. Without `goes_to_shared`, the caller must then
    /// [collect](Self::collect_from_lanes) them, so that is done less readily.
    pub(super) fn fold_warp(
        &mut self,
        combiner: Combiner,
        mut tuples: Tuples,
        axis: u32,
        goes_to_shared: bool,
    ) -> Result<Tuples> {
        let lane_bits = axis & tuples.layout.mask(Level::Lane);
        if let Some(monoid) = combiner.monoid.filter(|&monoid| self.takes_redux(monoid, &tuples.layout, lane_bits)) {
            let items = tuples.items.iter().map(|item| Regs::from_slice(&[self.redux(monoid, item[0])])).collect();
            return Ok(Tuples { items, layout: tuples.layout.collapsed(lane_bits) });
        }
        let steps = lane_bits.count_ones() as usize;
        let transposed = if combiner.has_effects { 0 } else { transposed_steps(&tuples.layout, steps, goes_to_shared) };
        for (step, bit) in bits_of(lane_bits).enumerate() {
            tuples = match step < transposed {
                true => self.fold_and_transpose(combiner, tuples, bit)?,
                false => self.fold_lanes(combiner, tuples, bit)?,
            };
        }
        Ok(tuples)
    }

    /// `tuples` in `layout`, which has in registers some of what they have in lanes. Lanes that hold copies in `layout` all
    /// read the same lane.
    pub(super) fn collect_from_lanes(&mut self, tuples: &Tuples, layout: Layout) -> Tuples {
        let own_lane = self.f.logic_const(BinaryOp::And, self.thread, layout.lane_of(u32::MAX).into());
        let mut collect = |register| {
            let index = layout.element(register);
            let lane = self.f.logic_const(BinaryOp::Or, own_lane, tuples.layout.lane_of(index).into());
            tuples.at(index).iter().map(|&reg| self.f.shuffle(ShuffleMode::Index, reg, lane)).collect()
        };
        Tuples { items: (0..layout.registers()).map(&mut collect).collect(), layout }
    }

    /// Combines the tuples of each two lanes that differ in the index bit `bit`. Both get the result.
    fn fold_lanes(&mut self, combiner: Combiner, tuples: Tuples, bit: u32) -> Result<Tuples> {
        let (layout, always) = (tuples.layout.collapsed(bit), self.f.boolean(true));
        let theirs = self.swap_between_lanes(&tuples, bit);
        // Each lane may put its own tuple first, unless an effect could tell the two orders apart.
        let is_second = if combiner.has_effects { self.holds_bit(&tuples.layout, bit) } else { self.f.boolean(false) };
        let [first, second] = self.in_order(is_second, &tuples.items, &theirs);
        let items = first.iter().zip(&second).map(|pair| self.combine(combiner, pair.into(), &layout, always));
        Ok(Tuples { items: items.collect::<Result<_>>()?, layout })
    }

    /// Like [`Self::fold_lanes`], but each of the two lanes gets half of the results, so half as many are shuffled:
    ///
    /// ```text
    ///            holds      sends    gets
    /// lane 0:    a0 b0      b0       a0 + a1
    /// lane 1:    a1 b1      a1       b1 + b0
    /// ```
    fn fold_and_transpose(&mut self, combiner: Combiner, tuples: Tuples, bit: u32) -> Result<Tuples> {
        let (is_second, always) = (self.holds_bit(&tuples.layout, bit), self.f.boolean(true));
        let mut halved = tuples.layout;
        let traded = halved.register.pop().expect("a transposing step has two results for each thread");
        let (lower, upper) = tuples.items.split_at(halved.registers());
        let [kept, sent] = self.in_order(is_second, lower, upper);
        let layout = halved.mapped(halved.space.shape(), |basis| if basis == bit { traded } else { basis });
        let theirs = self.swap_between_lanes(&Tuples { layout: halved, items: sent }, bit);
        let items = kept.iter().zip(&theirs).map(|pair| self.combine(combiner, pair.into(), &layout, always));
        Ok(Tuples { items: items.collect::<Result<_>>()?, layout })
    }

    /// Whether `redux.sync` can combine the lanes along `lane_bits`, and is quicker than shuffles.
    fn takes_redux(&self, monoid: Monoid, layout: &Layout, lane_bits: u32) -> bool {
        // The instruction takes in all lanes, so any others must hold copies that do no harm.
        let takes_all = layout.lane.iter().all(|&basis| basis & lane_bits != 0 || basis == 0 && monoid.is_idempotent());
        let pays = match monoid.element {
            Type::I32 => monoid.opcode != Opcode::MulI && lane_bits.count_ones() >= 2,
            // A float goes to an integer and back, which costs as much as three steps.
            Type::F32 => monoid.is_idempotent() && lane_bits.count_ones() >= 4 && layout.registers() <= 2,
            _ => false,
        };
        self.f.target.has_redux() && takes_all && pays
    }

    fn redux(&mut self, monoid: Monoid, src: Reg) -> Reg {
        use Opcode::*;
        let (op, ty) = match monoid.opcode {
            AddI => (BinaryOp::Add, Ty::S32),
            AndI => (BinaryOp::And, Ty::B32),
            OrI => (BinaryOp::Or, Ty::B32),
            XorI => (BinaryOp::Xor, Ty::B32),
            MinUI => (BinaryOp::Min, Ty::U32),
            MaxUI => (BinaryOp::Max, Ty::U32),
            MinSI | MinNumF | MinimumF => (BinaryOp::Min, Ty::S32),
            _ => (BinaryOp::Max, Ty::S32),
        };
        let dst = self.f.variable(Class::B32);
        if monoid.element == Type::I32 {
            self.f.emit(Inst::WarpReduce { op, ty, dst, src });
            return dst;
        }
        // `max.NaN` turns every NaN into 0x7fffffff, the greatest key. Adding 1 wraps that round to the least, for a maximum
        // that passes over NaN and for a minimum that keeps it.
        let rotation = if matches!(monoid.opcode, MaxNumF | MinimumF) { 1u64 } else { 0 };
        let least = self.f.word(f32::NEG_INFINITY.to_bits());
        let canonical = self.f.binary(BinaryOp::MaxNan, Ty::F32, src, least);
        let ordered = self.flip_if_negative(canonical);
        let key = self.f.add_const(ordered, rotation);
        self.f.emit(Inst::WarpReduce { op, ty, dst, src: key });
        let ordered = self.f.add_const(dst, rotation.wrapping_neg());
        self.flip_if_negative(ordered)
    }

    /// Inverts all other bits if the sign is set, which orders floats as signed integers. It is its own inverse.
    fn flip_if_negative(&mut self, bits: Reg) -> Reg {
        let top = self.f.word(31);
        let sign = self.f.binary(BinaryOp::Shr, Ty::S32, bits, top);
        let flips = self.f.logic_const(BinaryOp::And, sign, i32::MAX as u64);
        self.f.logic(BinaryOp::Xor, bits, flips)
    }
}

/// How many of the first of `steps` between lanes are best done by [`Lowerer::fold_and_transpose`].
fn transposed_steps(layout: &Layout, steps: usize, goes_to_shared: bool) -> usize {
    let results = layout.registers();
    let cost = |transposed: usize| {
        let left = results >> transposed;
        // Each result that a transposing step does away with takes two selects, a shuffle and a combination.
        let transposing = (results - left) * (2 + SHUFFLE_COST + 1);
        let plain = left * (steps - transposed) * (SHUFFLE_COST + 1);
        let collecting = if transposed == 0 || goes_to_shared { 0 } else { results * SHUFFLE_COST + ROUND_COST };
        transposing + plain + collecting
    };
    (0..=steps.min(layout.register.len())).min_by_key(|&transposed| cost(transposed)).unwrap_or(0)
}
