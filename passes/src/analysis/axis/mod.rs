//! Axis analysis: along each dimension of each value, how many elements are contiguous, how many are equal, and
//! what divides them. It decides how wide a load or store can be.
//!
//! # What is assumed
//!
//! Hints are believed. Everything else is proved, with integers that wrap, except in two places:
//!
//! - `offsets % n` stays contiguous, and `offsets / n` constant, only where `offsets` is not negative. For the tile
//!   numbers that kernels derive from program ids, that cannot be proved. So sums and products of non-negative
//!   integers of 32 bits or more are presumed not to overflow, and a scalar divisor of unknown value is presumed
//!   positive. Parameters, loaded values and differences are never presumed non-negative.
//! - A run of integers of 32 bits or more that is longer than its divisibility is presumed not to straddle the
//!   signed overflow. This guides the choice of layouts, and never [`AxisAnalysis::access_width`].

mod elementwise;
mod hints;
mod info;
mod shape;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::{EntityRef, SecondaryMap};
use warploom_dialect::ops::{CondBranch, For, Func, While};
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Type, Value};

pub use hints::{CONSTANCY, CONTIGUITY, DIVISIBILITY, HINTS, copy_hints, has_hints, remove_hints};
pub use info::{AxisInfo, MAX_DIVISIBILITY};

/// The widest load or store.
pub const MAX_ACCESS_BYTES: u32 = 16;

/// An [`AxisInfo`] for each value of a module.
#[derive(Clone, Debug)]
pub struct AxisAnalysis {
    /// `None` until control flow is seen to reach the value.
    values: Vec<Option<AxisInfo>>,
    unknown: AxisInfo,
}

impl AxisAnalysis {
    pub fn new(ir: &Ir) -> Self {
        Self::supposing_aligned(ir, &[])
    }

    /// What would hold if each of `parameters` were a multiple of the widest access.
    pub fn supposing_aligned(ir: &Ir, parameters: &[Value]) -> Self {
        let analysis = Self { values: vec![None; ir.value_capacity()], unknown: AxisInfo::unknown(ir, Type::I32) };
        let visited = SecondaryMap::with_capacity(ir.op_capacity());
        Solver { ir, analysis, aligned: parameters, visited, stale: BinaryHeap::new() }.solve()
    }

    /// Nothing is known of a value that was made after the analysis.
    pub fn of(&self, value: Value) -> &AxisInfo {
        self.reached(value).unwrap_or(&self.unknown)
    }

    /// The most elements along `dim`, within 128 bits, such that each group of that many is consecutive in memory,
    /// aligned to its size, and under one mask value.
    pub fn access_width(&self, ir: &Ir, ptr: Value, mask: Option<Value>, dim: usize) -> u32 {
        let pointers = self.of(ptr);
        let width = pointers.aligned_contiguity(dim).min(MAX_ACCESS_BYTES / pointers.step).max(1);
        mask.map_or(width, |mask| width.min(self.constancy(ir, mask, dim)))
    }

    /// The constancy of an operand, where a scalar stands for a whole tensor.
    fn constancy(&self, ir: &Ir, operand: Value, dim: usize) -> u32 {
        if operand.ty(ir).is_tensor(ir) { self.of(operand).constancy(dim) } else { u32::MAX }
    }

    fn reached(&self, value: Value) -> Option<&AxisInfo> {
        self.values.get(value.index())?.as_ref()
    }
}

/// Starts from the most hopeful facts and weakens them until they hold on every edge. Only merges lie on cycles, and
/// a merge never strengthens, so each value changes a bounded number of times.
struct Solver<'a> {
    ir: &'a Ir,
    analysis: AxisAnalysis,
    /// The parameters that are supposed to be multiples of the widest access.
    aligned: &'a [Value],
    /// The place in the text of each op that has been visited and is not waiting in `stale`.
    visited: SecondaryMap<Op, Option<u32>>,
    stale: BinaryHeap<Reverse<(u32, Op)>>,
}

impl Solver<'_> {
    fn solve(mut self) -> AxisAnalysis {
        let (ir, mut place) = (self.ir, 0);
        ir.root().walk(ir, &mut |op| {
            self.visit_if_reached(op, place);
            place += 1;
            while let Some(Reverse((place, op))) = self.stale.pop() {
                self.visit_if_reached(op, place);
            }
        });
        self.analysis
    }

    fn visit_if_reached(&mut self, op: Op, place: u32) {
        self.visited[op] = Some(place);
        if op.operands(self.ir).iter().all(|&operand| self.analysis.reached(operand).is_some()) {
            self.visit(op);
        }
    }

    fn visit(&mut self, op: Op) {
        let (ir, operands) = (self.ir, op.operands(self.ir));
        match op.opcode(ir) {
            Opcode::Func => self.enter(Func::wrap(op)),
            Opcode::For => {
                let op = For::wrap(op);
                let (lower, step) = (self.analysis.of(op.lower(ir)), self.analysis.of(op.step(ir)));
                let divisor = lower.divisibility(0).min(step.divisibility(0));
                let index = op.induction_variable(ir);
                self.set(index, AxisInfo::unknown(ir, index.ty(ir)).divisible_by(divisor).with_sign(lower.sign));
                self.flow(op.inits(ir), op.carried(ir));
                self.flow(op.inits(ir), op.results(ir));
            }
            Opcode::If => {}
            Opcode::While => self.flow(operands, While::wrap(op).before(ir).entry(ir).args(ir)),
            Opcode::Yield | Opcode::Condition => self.leave(op),
            Opcode::Branch => self.flow(operands, op.successors(ir)[0].args(ir)),
            Opcode::CondBranch => {
                let op = CondBranch::wrap(op);
                self.flow(op.true_args(ir), op.true_dest(ir).args(ir));
                self.flow(op.false_args(ir), op.false_dest(ir).args(ir));
            }
            _ => {
                for &arg in op.blocks(ir).flat_map(|block| block.args(ir)) {
                    self.set(arg, AxisInfo::unknown(ir, arg.ty(ir)));
                }
                for &result in op.results(ir) {
                    let info = match op.has(ir, Traits::ELEMENTWISE) || op.opcode(ir) == Opcode::Load {
                        true => elementwise::transfer(ir, &self.analysis, op, result.ty(ir)),
                        false => shape::transfer(ir, &self.analysis, op, result.ty(ir)),
                    };
                    self.set(result, info);
                }
            }
        }
    }

    fn enter(&mut self, func: Func) {
        let ir = self.ir;
        for (index, &arg) in func.entry(ir).into_iter().flat_map(|entry| entry.args(ir)).enumerate() {
            let hint = |name: &str| func.arg_attr(ir, index, name);
            let divisor = if self.aligned.contains(&arg) { MAX_ACCESS_BYTES } else { 1 };
            self.set(arg, AxisInfo::unknown(ir, arg.ty(ir)).hinted(ir, arg.shape(ir), hint).divisible_by(divisor));
        }
    }

    /// Follows the terminator of a region of structured control flow.
    fn leave(&mut self, terminator: Op) {
        let (ir, values) = (self.ir, terminator.operands(self.ir));
        let Some(parent) = terminator.parent(ir) else { return };
        match (parent.view::<While>(ir), terminator.opcode(ir)) {
            (Some(op), Opcode::Condition) => {
                self.flow(&values[1..], op.after(ir).entry(ir).args(ir));
                self.flow(&values[1..], op.results(ir));
            }
            (Some(op), _) => self.flow(values, op.before(ir).entry(ir).args(ir)),
            (None, _) => {
                self.flow(values, parent.view::<For>(ir).map_or(&[], |op| op.carried(ir)));
                self.flow(values, parent.results(ir));
            }
        }
    }

    fn flow(&mut self, sources: &[Value], merges: &[Value]) {
        for (&source, &merge) in sources.iter().zip(merges) {
            let incoming = self.analysis.of(source);
            self.set(merge, self.analysis.reached(merge).map_or_else(|| incoming.clone(), |old| old.join(incoming)));
        }
    }

    fn set(&mut self, value: Value, mut info: AxisInfo) {
        let ir = self.ir;
        // A hint on an op with several results does not say which one it is about.
        if let Some(op) = value.op(ir).filter(|&op| op.results(ir).len() == 1 && has_hints(ir, op)) {
            info = info.hinted(ir, value.shape(ir), |name| op.attr(ir, name));
        }
        // What divides every element along one dimension does so along the others.
        if info.dims().len() > 1 {
            let divisor = info.element_divisibility();
            info = info.divisible_by(divisor);
        }
        let info = Some(info);
        if self.analysis.values[value.index()] != info {
            self.analysis.values[value.index()] = info;
            for user in value.users(ir) {
                self.stale.extend(self.visited[user].take().map(|place| Reverse((place, user))));
            }
        }
    }
}
