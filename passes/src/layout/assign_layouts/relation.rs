//! What each op asks of layouts, stated once for both directions.

use warploom_dialect::layout::{Encoding, EncodingKind, Layout};
use warploom_dialect::ops::{ExpandDims, Fp4ToFp, Reduce, Trans};
use warploom_dialect::{Dims, Ir, Op, OpView, Opcode, Traits, Value};

use super::Solver;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Can run any number of times, in any layout of its results for which its operands have one.
    Movable,
    /// Runs once, in the layout that its operands come in.
    Follower,
    /// Prefers its own layout, but can take its value's.
    Store,
    /// Passes values on: a loop, a conditional, or the end of one of their regions.
    Control,
    /// Keeps the layouts that it has.
    Pinned,
}

impl Role {
    pub fn of(ir: &Ir, op: Op) -> Self {
        use Opcode::*;
        let through_pointers = || op.operand(ir, 0).ty(ir).is_tensor(ir);
        let is_observable = op.own_effects(ir).contains(Traits::OBSERVABLE);
        match op.opcode(ir) {
            For | While | If | Yield | Condition => Self::Control,
            Load if through_pointers() && !is_observable => Self::Movable,
            Store if through_pointers() => Self::Store,
            Constant | Poison | MakeRange | Splat | LocalLoad | GatherShared | ConvertLayout => Self::Movable,
            ExpandDims | Broadcast | Reshape | Trans | Join | Split | Fp4ToFp => Self::Movable,
            Reduce | Scan | Unsplat | LocalAlloc | LocalStore | DescriptorStore | Assert => Self::Follower,
            Histogram => Self::Follower,
            Gather if op.operand(ir, 0).shape(ir) == op.result(ir).shape(ir) => Self::Follower,
            _ if !op.has(ir, Traits::ELEMENTWISE) || op.operands(ir).is_empty() => Self::Pinned,
            _ if is_observable || !op.regions(ir).is_empty() => Self::Follower,
            _ => Self::Movable,
        }
    }
}

impl Solver<'_> {
    /// The encoding of the results of `op` when its tensor operands are in `operand`.
    pub(super) fn forward(&mut self, op: Op, operand: Encoding) -> Encoding {
        let ir = &*self.ir;
        let (src, out) = (op.operand(ir, 0), op.result(ir));
        let (from, to) = (Dims::from(src.shape(ir)), Dims::from(out.shape(ir)));
        match op.opcode(ir) {
            Opcode::ExpandDims => match *operand.kind(ir) {
                EncodingKind::Slice { dim, parent } if dim == ExpandDims::wrap(op).axis(ir) => parent,
                _ => self.derive(src, operand, |layout| layout.reshaped(&to)),
            },
            Opcode::Reduce => {
                let dim = Reduce::wrap(op).axis(ir);
                self.ir.intern_encoding(EncodingKind::Slice { dim, parent: operand })
            }
            Opcode::Trans => {
                let order = Trans::wrap(op).order(ir);
                operand.transposed(self.ir, &from, &order)
            }
            Opcode::Histogram => self.plain(out),
            Opcode::Reshape => self.derive(src, operand, |layout| layout.reshaped(&to)),
            Opcode::Join => self.derive(src, operand, |layout| paired(layout, &to)),
            Opcode::Split => self.derive(src, operand, |layout| unpaired(layout, &to)),
            Opcode::Fp4ToFp => {
                let axis = Fp4ToFp::wrap(op).axis(ir) as usize;
                self.derive(src, operand, |layout| layout.interleaved(axis))
            }
            _ => operand,
        }
    }

    /// The encoding that the tensor operands of a movable op need for its results to be in `result`, if there is one.
    pub(super) fn backward(&mut self, op: Op, result: Encoding) -> Option<Encoding> {
        let ir = &*self.ir;
        let Some(&src) = op.operands(ir).first().filter(|&&src| self.is_tensor(src)) else { return Some(result) };
        let out = op.result(ir);
        let (from, to) = (Dims::from(src.shape(ir)), Dims::from(out.shape(ir)));
        Some(match op.opcode(ir) {
            Opcode::ExpandDims => {
                let dim = ExpandDims::wrap(op).axis(ir);
                self.ir.intern_encoding(EncodingKind::Slice { dim, parent: result })
            }
            Opcode::Trans => {
                let order = Trans::wrap(op).order(ir);
                let mut inverse = order.clone();
                (0..).zip(&order).for_each(|(position, &dim)| inverse[dim as usize] = position);
                result.transposed(self.ir, &to, &inverse)
            }
            Opcode::Reshape => self.derive(out, result, |layout| layout.reshaped(&from)),
            Opcode::Split => self.derive(out, result, |layout| paired(layout, &from)),
            Opcode::Join => {
                self.holds_pairs(out, result, to.len() - 1)?;
                self.derive(out, result, |layout| unpaired(layout, &from))
            }
            Opcode::Fp4ToFp => {
                let axis = Fp4ToFp::wrap(op).axis(ir) as usize;
                self.holds_pairs(out, result, axis)?;
                self.derive(out, result, |layout| layout.deinterleaved(axis))
            }
            _ => result,
        })
    }

    /// `encoding`, changed as little as it takes for each thread to hold both halves of what a split takes apart.
    ///
    /// Where two threads hold the halves, they trade them for the elements that lie furthest apart in their registers. If
    /// each got a copy of the other's half instead, the work would double at each step of a chain of splits.
    pub(super) fn with_pairs_in_threads(&mut self, value: Value, encoding: Encoding) -> Encoding {
        const PAIR: u32 = 1;
        let layout = self.layout(value, encoding);
        let is_within_block = layout.thread().contains(&PAIR);
        let Some(&traded) = layout.register.iter().max().filter(|_| is_within_block) else { return encoding };
        self.with_bases_traded(value, encoding, [PAIR, traded])
    }

    /// `encoding` with two of its bases in each other's places.
    pub(super) fn with_bases_traded(&mut self, value: Value, encoding: Encoding, [one, other]: [u32; 2]) -> Encoding {
        let swap = |basis| match basis {
            _ if basis == one => other,
            _ if basis == other => one,
            _ => basis,
        };
        self.derive(value, encoding, |layout| layout.mapped(layout.space.shape(), swap))
    }

    fn holds_pairs(&mut self, value: Value, encoding: Encoding, axis: usize) -> Option<()> {
        (self.layout(value, encoding).contiguity(axis) >= 2).then_some(())
    }

    fn derive(&mut self, value: Value, encoding: Encoding, change: impl FnOnce(&Layout) -> Layout) -> Encoding {
        let layout = change(&self.layout(value, encoding));
        self.ir.intern_encoding(EncodingKind::Linear(layout))
    }
}

/// `layout` with a last dimension of two in each thread, which makes `shape`.
fn paired(layout: &Layout, shape: &[u32]) -> Layout {
    let mut single = Dims::from(shape);
    single[shape.len() - 1] = 1;
    layout.reshaped(&single).interleaved(shape.len() - 1)
}

/// Undoes [`paired`].
fn unpaired(layout: &Layout, shape: &[u32]) -> Layout {
    layout.deinterleaved(shape.len()).reshaped(shape)
}
