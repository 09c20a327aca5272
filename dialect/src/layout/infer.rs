//! The encoding that Triton gives the result of an op that moves no data. It keeps a named encoding where it can, and
//! falls back on a linear one.

use std::ops::Range;

use super::{Blocked, CtaLayout, DotOperand, Encoding, EncodingKind};
use crate::{Dims, Ir};

impl Encoding {
    /// The encoding of a tensor that nothing constrains.
    pub fn unconstrained(ir: &mut Ir, shape: &[u32], num_warps: u32, num_ctas: u32) -> Encoding {
        ir.intern_encoding(EncodingKind::Blocked(unconstrained(shape, num_warps, num_ctas)))
    }

    /// The result of `tt.trans` on a tensor of this encoding and shape.
    pub fn transposed(self, ir: &mut Ir, shape: &[u32], order: &[u32]) -> Encoding {
        if order.is_sorted() {
            return self;
        }
        let kind = match self.as_blocked(ir) {
            Some(blocked) => EncodingKind::Blocked(blocked.transposed(order)),
            None => EncodingKind::Linear(self.layout_with_register_copies(ir, shape).transposed(order)),
        };
        ir.intern_encoding(kind)
    }

    /// The result of a `tt.reshape` that keeps the order of the elements.
    pub fn reshaped(self, ir: &mut Ir, from: &[u32], to: &[u32]) -> Encoding {
        let kind = match self.as_blocked(ir).and_then(|blocked| blocked.reshaped(from, to)) {
            Some(blocked) => EncodingKind::Blocked(blocked),
            None => EncodingKind::Linear(self.layout_with_register_copies(ir, from).reshaped(to)),
        };
        ir.intern_encoding(kind)
    }

    /// The result of `ttg.fp4_to_fp` on bytes of this encoding and shape.
    pub fn unpacked(self, ir: &mut Ir, shape: &[u32], axis: usize) -> Encoding {
        let layout = self.layout_with_register_copies(ir, shape);
        // Triton indexes the order by the axis. For a matrix, that asks whether the axis is the fastest dimension.
        let keeps_name = layout.register_order()[axis] == 0;
        let kind = match self.kind(ir) {
            EncodingKind::Blocked(blocked) if keeps_name => {
                let mut blocked = blocked.clone();
                blocked.size_per_thread[axis] *= 2;
                EncodingKind::Blocked(blocked)
            }
            &EncodingKind::DotOperand(operand) if keeps_name && operand.k_and_outer(shape.len()).0 == axis => {
                EncodingKind::DotOperand(DotOperand { k_width: operand.k_width * 2, ..operand })
            }
            _ => EncodingKind::Linear(layout.interleaved(axis)),
        };
        ir.intern_encoding(kind)
    }
}

fn unconstrained(shape: &[u32], num_warps: u32, num_ctas: u32) -> Blocked {
    Blocked::plain(shape, num_warps, CtaLayout::spread(shape, num_ctas))
}

impl CtaLayout {
    /// Dimension `i` of the result is dimension `order[i]` of this.
    pub fn transposed(&self, order: &[u32]) -> Self {
        Self::new(permuted(&self.ctas_per_cga, order), permuted(&self.split, order), renamed(&self.order, order))
    }
}

fn permuted(sizes: &[u32], order: &[u32]) -> Dims {
    order.iter().map(|&dim| sizes[dim as usize]).collect()
}

fn renamed(dims: &[u32], order: &[u32]) -> Dims {
    dims.iter().map(|&dim| position(order, dim) as u32).collect()
}

impl Blocked {
    /// One more dimension, the fastest, whose two elements lie in one thread.
    pub fn joined(mut self) -> Self {
        let Self { size_per_thread, threads_per_warp, warps_per_cta, order, cta } = &mut self;
        for order in [order, &mut cta.order] {
            order.insert(0, size_per_thread.len() as u32);
        }
        for counts in [threads_per_warp, warps_per_cta, &mut cta.ctas_per_cga, &mut cta.split] {
            counts.push(1);
        }
        size_per_thread.push(2);
        self
    }

    fn transposed(&self, order: &[u32]) -> Self {
        let permute = |sizes: &Dims| permuted(sizes, order);
        Self {
            size_per_thread: permute(&self.size_per_thread),
            threads_per_warp: permute(&self.threads_per_warp),
            warps_per_cta: permute(&self.warps_per_cta),
            order: renamed(&self.order, order),
            cta: self.cta.transposed(order),
        }
    }

    /// The blocked encoding in which each thread holds the same elements after a reshape, if there is one.
    fn reshaped(&self, from: &[u32], to: &[u32]) -> Option<Self> {
        let (num_warps, num_ctas) = (self.warps_per_cta.iter().product(), self.cta.ctas_per_cga.iter().product());
        if from == to {
            return Some(self.clone());
        }
        if *self == unconstrained(from, num_warps, num_ctas) {
            return Some(unconstrained(to, num_warps, num_ctas));
        }
        let mut groups = reshape_groups(from, to);
        if num_ctas != 1 || !groups.iter().all(|group| self.can_merge(from, group.from.clone())) {
            return None;
        }
        let mut uncovered = Dims::from(to);
        let [size_per_thread, threads_per_warp, warps_per_cta] = self.levels().map(|counts| {
            let mut spread = Dims::from_elem(1, to.len());
            for group in &groups {
                let mut left: u32 = counts[group.from.clone()].iter().product();
                for dim in group.to.clone().rev() {
                    spread[dim] = if dim == group.to.start { left } else { left.min(uncovered[dim]) };
                    left /= spread[dim];
                    uncovered[dim] = uncovered[dim].div_ceil(spread[dim]);
                }
            }
            spread
        });
        groups.sort_by_key(|group| position(&self.order, group.from.start as u32));
        let order = groups.iter().flat_map(|group| group.to.clone().rev()).map(|dim| dim as u32).collect();
        Some(Self { size_per_thread, threads_per_warp, warps_per_cta, order, cta: CtaLayout::single(to.len()) })
    }

    /// Whether `dims` act as one dimension: each is slower than the next, and is entered only once that one is full.
    fn can_merge(&self, shape: &[u32], dims: Range<usize>) -> bool {
        let rank_of = |dim: usize| position(&self.order, dim as u32);
        let mut uncovered = Dims::from(shape);
        let mut fills_in_turn = |counts: &Dims| {
            dims.clone().rev().filter(|&dim| counts[dim] != 1).all(|dim| {
                uncovered[dim] /= counts[dim];
                let faster_are_full = uncovered[dim + 1..dims.end].iter().all(|&size| size == 1);
                faster_are_full && (uncovered[dim] != 0 || dim == dims.start)
            })
        };
        (dims.start + 1..dims.end).all(|dim| rank_of(dim - 1) == rank_of(dim) + 1)
            && self.levels().into_iter().all(&mut fills_in_turn)
    }

    fn levels(&self) -> [&Dims; 3] {
        [&self.size_per_thread, &self.threads_per_warp, &self.warps_per_cta]
    }
}

fn position(order: &[u32], dim: u32) -> usize {
    order.iter().position(|&other| other == dim).expect("an order is a permutation")
}

/// Runs of dimensions that hold the same elements before and after a reshape.
struct ReshapeGroup {
    from: Range<usize>,
    to: Range<usize>,
}

/// The shortest such runs. A dimension of size 1 goes with the one before it, if there is one.
fn reshape_groups(from: &[u32], to: &[u32]) -> Vec<ReshapeGroup> {
    let ends = |shape: &[u32]| -> Vec<(u32, usize)> {
        let totals = shape.iter().scan(1, |total, size| {
            *total *= size;
            Some(*total)
        });
        let is_boundary = |&(total, end): &(u32, usize)| shape.get(end).is_none_or(|&next| total > 1 && next > 1);
        totals.zip(1..).filter(is_boundary).collect()
    };
    let to_ends = ends(to);
    let mut start = (0, 0);
    let groups = ends(from).into_iter().filter_map(|(total, from_end)| {
        let &(_, to_end) = to_ends.iter().find(|(other, _)| *other == total)?;
        let (from_start, to_start) = std::mem::replace(&mut start, (from_end, to_end));
        Some(ReshapeGroup { from: from_start..from_end, to: to_start..to_end })
    });
    groups.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPES: [&[u32]; 8] =
        [&[512], &[16, 32], &[32, 16], &[1, 512], &[512, 1], &[16, 1, 32], &[2, 8, 32], &[16, 16, 2]];

    /// Encodings with runs of several lengths, in each rotation of the order.
    fn encodings(ir: &mut Ir, shape: &[u32]) -> Vec<Encoding> {
        let rank = shape.len();
        let choices = (0..rank).flat_map(|turn| [(1, 1), (4, 4), (16, 8)].map(|(run, warps)| (turn, run, warps)));
        let blocked = choices.map(|(turn, run, warps)| {
            let mut order: Dims = (0..rank as u32).rev().collect();
            order.rotate_left(turn);
            let per_thread = (0..rank as u32).map(|dim| if dim == order[0] { run } else { 1 }).collect();
            Blocked::covering(shape, per_thread, order, warps, CtaLayout::single(rank))
        });
        blocked.map(|blocked| ir.intern_encoding(EncodingKind::Blocked(blocked))).collect()
    }

    #[test]
    fn a_reshape_leaves_each_element_in_its_thread() {
        let ir = &mut Ir::new();
        for (from, to) in SHAPES.iter().flat_map(|from| SHAPES.map(|to| (from, to))) {
            for before in encodings(ir, from) {
                let after = before.reshaped(ir, from, to);
                assert!(before.layout(ir, from).same_threads(&after.layout(ir, to)), "{:?} to {to:?}", before.kind(ir));
            }
        }
    }

    #[test]
    fn a_transposition_leaves_each_element_in_its_register() {
        let (ir, shape, order) = (&mut Ir::new(), [2, 8, 32], [2, 0, 1]);
        for before in encodings(ir, &shape) {
            let after = before.transposed(ir, &shape, &order);
            assert_eq!(after.layout(ir, &[32, 2, 8]), before.layout(ir, &shape).transposed(&order));
        }
    }
}
