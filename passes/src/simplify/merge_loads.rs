//! `warploom-merge-loads`: has one load do the work of two, where nothing is written between them.
//!
//! A load is dropped if an earlier one has read all its elements. Two loads from one buffer whose masks exclude each other,
//! as the halves of a concatenation or a rotation do, become one:
//!
//! ```text
//! %low = load %p, %inside & %c, %zero          %both = load select(%c, %p, %q), %inside, %zero
//! %high = load %q, %inside & !%c, %zero        %low = select %c, %both, %zero
//!                                              %high = select %c, %zero, %both
//! ```
//!
//! That halves the accesses and their registers. It is done where a later select discards each half outside its mask, so
//! that the new selects go again in [`super::conditions`].

use warploom_dialect::ops::{AddPtr, AndI, CacheModifier, Load};
use warploom_dialect::{Builder, Ir, NewOp, Opcode, Position, Traits, Value};

use super::conditions::is_only_taken_where;
use crate::analysis::axis::{AxisAnalysis, has_hints};
use crate::analysis::conditions::Fact;
use crate::analysis::divergence::is_loop;
use crate::analysis::roots::Root;
use crate::analysis::slice::ops_to_hoist;

/// How many earlier loads each is compared with.
const MAX_CANDIDATES: usize = 16;

pub fn run(ir: &mut Ir) {
    let mut pairs = Vec::new();
    let mut earlier: Vec<Load> = Vec::new();
    for op in ir.root().descendants(ir) {
        if op.own_effects(ir).intersects(Traits::KEEPS_ALIVE) || !op.regions(ir).is_empty() {
            earlier.clear();
        } else if let Some(load) = op.view::<Load>(ir).filter(|&load| is_plain(ir, load)) {
            earlier.retain(|other| other.block(ir) == load.block(ir));
            let is_alike =
                |other: &Load| other.attrs(ir) == load.attrs(ir) && other.out(ir).ty(ir) == load.out(ir).ty(ir);
            let mut candidates = earlier.iter().copied().filter(is_alike);
            if let Some(first) = candidates.clone().find(|&first| covers(ir, first, load)) {
                reuse(ir, first, load);
            } else if let Some(halves) = candidates.find_map(|first| Halves::find(ir, first, load)) {
                earlier.retain(|&other| *other != *halves.first);
                pairs.push(halves);
            } else {
                earlier.drain(..earlier.len().saturating_sub(MAX_CANDIDATES - 1));
                earlier.push(load);
            }
        }
    }

    if !pairs.is_empty() {
        let axis = AxisAnalysis::new(ir);
        pairs.retain(|halves| halves.keeps_width(ir, &axis));
        pairs.into_iter().for_each(|halves| halves.merge(ir));
    }
}

/// Whether `load` reads numbers through pointers to elements, has no hints to lose, and does not ask for a fresh value.
fn is_plain(ir: &Ir, load: Load) -> bool {
    let out = load.out(ir);
    load.ptr(ir).shape(ir) == out.shape(ir)
        && out.element(ir).pointee(ir).is_none()
        && !has_hints(ir, *load)
        && load.cache(ir) != CacheModifier::Cv
}

/// Whether `first` has read every element that `second` reads.
fn covers(ir: &Ir, first: Load, second: Load) -> bool {
    let has_all_lanes = || match (first.mask(ir), second.mask(ir)) {
        (None, _) => true,
        (Some(wider), Some(condition)) => Fact { condition, holds: true }.decides(ir, wider) == Some(true),
        (Some(_), None) => false,
    };
    let is_repeated = first.operands(ir) == second.operands(ir);
    // A select after a load would keep the scheduler from copying it straight to the buffer of a dot.
    first.ptr(ir) == second.ptr(ir) && (is_repeated || has_all_lanes() && !may_feed_a_dot(ir, second))
}

fn may_feed_a_dot(ir: &Ir, load: Load) -> bool {
    (ir.may_have(Opcode::Dot) || ir.may_have(Opcode::DotScaled)) && is_in_loop(ir, load)
}

fn is_in_loop(ir: &Ir, load: Load) -> bool {
    load.ancestors(ir).any(|outer| is_loop(ir, outer))
}

/// What `load` gives where its mask is false.
pub(crate) fn fill(b: &mut Builder<'_>, load: Load) -> Value {
    load.other(b.ir).unwrap_or_else(|| b.constant(load.out(b.ir).ty(b.ir), 0))
}

fn reuse(ir: &mut Ir, first: Load, second: Load) {
    let mut value = first.out(ir);
    if let Some(mask) = second.mask(ir).filter(|_| first.operands(ir) != second.operands(ir)) {
        let b = &mut Builder::before(ir, *second);
        let fill = fill(b, second);
        value = b.select(mask, value, fill);
    }
    ir.replace_op(*second, &[value]);
}

/// Two loads with the same fill, under the masks `common & c` and `common & !c`.
struct Halves {
    first: Load,
    second: Load,
}

/// The parts of the masks of [`Halves`].
struct Masks {
    common: Option<Value>,
    takes_first: Value,
}

impl Masks {
    fn of(ir: &Ir, first: Load, second: Load) -> Option<Self> {
        // Each way to read a mask as `common & own`.
        let readings = |mask: Value| {
            let parts = mask.defining_op::<AndI>(ir).map(|both| (both.lhs(ir), both.rhs(ir)));
            let split = parts.into_iter().flat_map(|(lhs, rhs)| [(Some(lhs), rhs), (Some(rhs), lhs)]);
            split.chain([(None, mask)])
        };
        let (first_mask, second_mask) = (first.mask(ir)?, second.mask(ir)?);
        readings(first_mask).find_map(|(common, condition)| {
            let is_opposite = |other| {
                [true, false].into_iter().all(|holds| Fact { condition, holds }.decides(ir, other) == Some(!holds))
            };
            let is_other_half = |(other_common, other)| other_common == common && is_opposite(other);
            readings(second_mask).any(is_other_half).then_some(Self { common, takes_first: condition })
        })
    }
}

impl Halves {
    /// In a loop, the scheduler and the range checks of memory order need addresses without selects.
    fn find(ir: &Ir, first: Load, second: Load) -> Option<Self> {
        let condition = Masks::of(ir, first, second)?.takes_first;
        let is_selected = |load: Load, holds| is_only_taken_where(ir, load.out(ir), Fact { condition, holds });
        let [root, second_root] = [first, second].map(|load| Root::of(ir, load.ptr(ir)));
        let is_one_buffer = root == second_root && root != Root::Unknown;
        let pays = is_selected(first, true) && is_selected(second, false) && !is_in_loop(ir, first);
        (first.other(ir) == second.other(ir) && is_one_buffer && pays).then_some(Self { first, second })
    }

    /// Whether the chosen pointers are as good for an access as those of each half.
    fn keeps_width(&self, ir: &Ir, axis: &AxisAnalysis) -> bool {
        let Some(masks) = Masks::of(ir, self.first, self.second) else { return false };
        (0..self.first.out(ir).shape(ir).len()).all(|dim| {
            let loads = [self.first, self.second];
            let widths = loads.map(|load| axis.access_width(ir, load.ptr(ir), load.mask(ir), dim));
            let is_contiguous = loads.map(|load| axis.of(load.ptr(ir)).contiguity(dim) > 1);
            let needed = widths[0].max(if is_contiguous[0] { 2 } else { 1 });
            let mut parts = masks.common.into_iter().chain([masks.takes_first]);
            widths[0] == widths[1]
                && is_contiguous[0] == is_contiguous[1]
                && axis.of(masks.takes_first).constancy(dim) >= needed
                && parts.all(|part| axis.of(part).constancy(dim) >= widths[0])
        })
    }

    /// The operands are read again here, since an earlier merge may have replaced some of them.
    fn merge(self, ir: &mut Ir) {
        let Self { first, second } = self;
        let Some(Masks { common, takes_first }) = Masks::of(ir, first, second) else { return };
        let Some(address) = ops_to_hoist(ir, &[second.ptr(ir)], *first) else { return };
        address.into_iter().for_each(|op| ir.move_op(op, Position::Before(*first)));

        let b = &mut Builder::before(ir, *first);
        let fill = fill(b, first);
        let choices = [first, second].map(|load| load.ptr(b.ir));
        let pointers = select_pointers(b, takes_first, choices);
        let mut merged =
            NewOp { operands: Default::default(), segments: Default::default(), ..NewOp::like(b.ir, *first) };
        merged.push_group(&[pointers]);
        merged.push_group(common.as_slice());
        merged.push_group(common.and(first.other(b.ir)).as_slice());
        let both = b.insert(merged).result(b.ir);
        let halves = [b.select(takes_first, both, fill), b.select(takes_first, fill, both)];
        ir.replace_op(*first, &halves[..1]);
        ir.replace_op(*second, &halves[1..]);
    }
}

/// Chooses between offsets where the pointers have one base, so that only one address is computed.
fn select_pointers(b: &mut Builder<'_>, condition: Value, [if_true, if_false]: [Value; 2]) -> Value {
    let sum = |pointers: Value| pointers.defining_op::<AddPtr>(b.ir).filter(|sum| !has_hints(b.ir, **sum));
    match sum(if_true).zip(sum(if_false)) {
        Some((first, second))
            if first.ptr(b.ir) == second.ptr(b.ir) && first.offset(b.ir).ty(b.ir) == second.offset(b.ir).ty(b.ir) =>
        {
            let offsets = b.select(condition, first.offset(b.ir), second.offset(b.ir));
            b.binary(Opcode::AddPtr, first.ptr(b.ir), offsets)
        }
        _ => b.select(condition, if_true, if_false),
    }
}
