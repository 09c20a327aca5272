//! `warploom-plan-ctas`: chooses how tensors are cut among the thread blocks of a cluster.
//!
//! A tensor is cut along one dimension into equal parts, or every thread block has all of it. No cut is made that an op
//! would have to reach across, so a matmul cuts A and the result along M, and each thread block loads all of B. The
//! choice is written on accesses and dots, from which layout assignment takes it further.

mod axes;
mod buffers;

use warploom_dialect::layout::{Blocked, CtaLayout, DotOperand, Encoding, EncodingKind};
use warploom_dialect::ops::ConvertLayout;
use warploom_dialect::{Builder, Dims, Ir, Op, Opcode, Type, Value};

use crate::analysis::values::find_value;
use crate::layout::to_gpu::{convert_operand, convert_results};
use axes::{Anchor, Axes, Cuts};

/// The rows of one `wgmma` or `tcgen05.mma`.
const GROUP_ROWS: u32 = 64;
/// The least of M and of N that a cut leaves to each thread block.
const MIN_SIDE: u32 = 16;

pub fn run(ir: &mut Ir) {
    let (Some(num_warps), num_ctas @ 2..) = (ir.num_warps(), ir.num_ctas()) else { return };
    if is_past_planning(ir) {
        return buffers::recut(ir, num_warps);
    }
    let (axes, anchors) = Axes::find(ir, MIN_SIDE);
    let mut cuts = Cuts::new(axes, num_ctas);
    let (dots, others): (Vec<&Anchor>, _) = anchors.iter().partition(|anchor| is_dot(ir, anchor.op));
    for dot in dots {
        preferred_dims(dot.op.result(ir).shape(ir), num_ctas).into_iter().for_each(|dim| cuts.try_cut(dot.axes[dim]));
    }
    others.iter().flat_map(|anchor| &anchor.axes).for_each(|&axis| cuts.try_cut(axis));

    let mut planner = Planner { ir, num_warps, num_ctas };
    // Accesses come first, so that a dot finds its loads cut already.
    others.iter().for_each(|anchor| planner.cut_access(anchor.op, cuts.dim_of(&anchor.axes)));
    for anchor in &anchors {
        if is_dot(planner.ir, anchor.op) {
            planner.cut_dot(anchor.op, cuts.dim_of(&anchor.axes));
        }
    }
}

fn is_dot(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::Dot | Opcode::DotScaled)
}

/// Buffers, block pointers and tensor-core layouts were made for the cut that the module has.
fn is_past_planning(ir: &Ir) -> bool {
    let is_fixed = |ir: &Ir, ty: Type| {
        ty.as_memdesc(ir).is_some()
            || ty.pointee(ir).is_some_and(|pointee| pointee.is_tensor(ir))
            || ty.encoding(ir).is_some_and(|encoding| encoding.as_mma(ir).is_some())
    };
    find_value(ir, is_fixed).is_some()
}

/// The dimensions of a dot's result, from the best to cut. N goes before M only if that keeps the large instructions.
fn preferred_dims(shape: &[u32], num_ctas: u32) -> Vec<usize> {
    let mut dims: Vec<usize> = (0..shape.len()).collect();
    if matches!(*shape, [m, _] if (GROUP_ROWS..GROUP_ROWS * num_ctas).contains(&m)) {
        dims.reverse();
    }
    dims
}

struct Planner<'a> {
    ir: &'a mut Ir,
    num_warps: u32,
    num_ctas: u32,
}

impl Planner<'_> {
    /// Operands and results need not have one shape, if there is no cut.
    fn cut_access(&mut self, op: Op, cut: Option<usize>) {
        for index in 0..op.operands(self.ir).len() {
            if let Some(encoding) = self.recut(op.operand(self.ir, index), cut) {
                convert_operand(self.ir, op, index, encoding);
            }
        }
        if let Some(encoding) = op.results(self.ir).first().copied().and_then(|result| self.recut(result, cut)) {
            convert_results(self.ir, op, encoding);
        }
    }

    fn cut_dot(&mut self, dot: Op, cut: Option<usize>) {
        let (out, is_scaled) = (dot.result(self.ir), dot.opcode(self.ir) == Opcode::DotScaled);
        let Some(parent) = self.recut(out, cut) else { return };
        for (index, dims) in axes::dot_operands(self.ir, dot) {
            let cut = cut.and_then(|cut| dims.iter().position(|&dim| dim == Some(cut)));
            // A buffer for tensor cores takes its cut and its order from the value before the last conversion.
            let source = if is_scaled { dot.operand(self.ir, index) } else { unconverted(self.ir, dot, index) };
            let Some(encoding) = self.recut(source, cut) else { continue };
            let source = Builder::before(self.ir, dot).in_encoding(source, encoding);
            self.ir.set_operand(dot, index, source);
            if !is_scaled && index < 2 {
                let operand = EncodingKind::DotOperand(DotOperand { index: index as u32, parent, k_width: 0 });
                let operand = self.ir.intern_encoding(operand);
                convert_operand(self.ir, dot, index, operand);
            }
        }
        convert_operand(self.ir, dot, 2, parent);
        convert_results(self.ir, dot, parent);
    }

    /// A blocked encoding with this cut that is otherwise like the one that `tensor` has.
    fn recut(&mut self, tensor: Value, cut: Option<usize>) -> Option<Encoding> {
        let ir = &*self.ir;
        let (layout, shape) = (tensor.ty(ir).layout(ir)?, tensor.shape(ir));
        let cta = CtaLayout::along(shape.len(), cut, self.num_ctas);
        let (runs, order) = match tensor.encoding(ir)?.as_blocked(ir) {
            Some(blocked) => (blocked.size_per_thread.clone(), blocked.order.clone()),
            None => (Dims::from_elem(1, shape.len()), layout.memory_order()),
        };
        let runs = runs.iter().zip(cta.shape_per_cta(shape)).map(|(&run, size)| run.min(size)).collect();
        let blocked = Blocked::covering(shape, runs, order, self.num_warps, cta);
        Some(self.ir.intern_encoding(EncodingKind::Blocked(blocked)))
    }
}

fn unconverted(ir: &Ir, op: Op, index: usize) -> Value {
    let source = |value: &Value| value.defining_op::<ConvertLayout>(ir).map(|conversion| conversion.src(ir));
    let operand = op.operand(ir, index);
    std::iter::successors(Some(operand), source).last().unwrap_or(operand)
}
