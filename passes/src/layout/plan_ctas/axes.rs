//! The dimensions of different tensors that must be cut alike, and which of those sets can be cut at all.
//!
//! Index arithmetic ties nothing together: it is computed again in each layout that wants it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warploom_dialect::ops::{DotScaled, ExpandDims, For, Reduce, Scan, Trans, While};
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Use, Value};

use crate::layout::assign_layouts::destination;

/// One dimension of one tensor, or of one op.
pub type Axis = usize;
/// An axis for each dimension.
type Frame = SmallVec<[Axis; 4]>;
/// For each dimension of an operand, the dimension of its op that it runs along. An op needs all of any other.
type DimMap = SmallVec<[Option<usize>; 4]>;

/// An op that fixes the layouts of its tensors.
pub struct Anchor {
    pub op: Op,
    pub axes: Frame,
}

/// The sets of axes, as a union-find forest.
#[derive(Default)]
pub struct Axes {
    parents: Vec<Axis>,
    /// At each root: the most parts that its set can be cut into.
    most_parts: Vec<u32>,
    frames: Vec<Frame>,
    of_data: FxHashMap<Value, Frame>,
}

impl Axes {
    /// A dot keeps at least `min_side` of its rows and columns in each part.
    pub fn find(ir: &Ir, min_side: u32) -> (Self, Vec<Anchor>) {
        let (mut axes, mut anchors) = (Self::default(), Vec::new());
        ir.root().walk(ir, &mut |op| match op.opcode(ir) {
            Opcode::For | Opcode::While | Opcode::If | Opcode::Yield | Opcode::Condition => axes.pass_on(ir, op),
            _ => anchors.extend(axes.relate(ir, op, min_side)),
        });
        (axes, anchors)
    }

    fn pass_on(&mut self, ir: &Ir, op: Op) {
        let (like_results, others) = match op.opcode(ir) {
            Opcode::For => (For::wrap(op).carried(ir), &[][..]),
            Opcode::While => {
                (While::wrap(op).after(ir).entry(ir).args(ir), While::wrap(op).before(ir).entry(ir).args(ir))
            }
            _ => Default::default(),
        };
        for &value in op.results(ir).iter().chain(others) {
            let frame = self.frame(value.shape(ir));
            self.of_data.insert(value, frame);
        }
        for (&arg, result) in like_results.iter().zip(op.results(ir)) {
            self.of_data.insert(arg, self.of_data[result].clone());
        }
        for (index, &operand) in (0..).zip(op.operands(ir)) {
            if let Some(frame) = destination(ir, Use { op, index }).and_then(|to| self.of_data.get(&to)).cloned() {
                self.tie(operand, &(0..frame.len()).map(Some).collect(), &frame);
            }
        }
    }

    /// Ties the operands of `op` to its own axes: those of its results, or for a store of its pointers.
    fn relate(&mut self, ir: &Ir, op: Op, min_side: u32) -> Option<Anchor> {
        use Opcode::*;
        let opcode = op.opcode(ir);
        let is_access = matches!(opcode, Load | Store) || opcode.is_atomic();
        let is_anchor = is_access || matches!(opcode, Dot | DotScaled | Gather | Histogram | DescriptorLoad);
        let is_data = |operand: &Value| self.of_data.get(operand).is_some_and(|frame| !frame.is_empty());
        if opcode == DescriptorStore || !is_anchor && !op.operands(ir).iter().any(is_data) {
            return None;
        }
        let shape = op.results(ir).first().or(op.operands(ir).first())?.shape(ir);
        let axes = self.frame(shape);
        self.of_data.extend(op.results(ir).iter().map(|&result| (result, axes.clone())));

        if let Dot | DotScaled = opcode {
            dot_operands(ir, op).for_each(|(index, dims)| self.tie(op.operand(ir, index), &dims, &axes));
            (shape.len() - 2..shape.len()).for_each(|dim| self.limit(axes[dim], shape[dim] / min_side));
        } else {
            let mut is_tied = vec![false; shape.len()];
            for &operand in op.operands(ir).iter().filter(|operand| operand.ty(ir).is_tensor(ir)) {
                let dims = operand_dims(ir, op, operand.shape(ir), shape, is_access);
                dims.iter().flatten().for_each(|&dim| is_tied[dim] = true);
                self.tie(operand, &dims, &axes);
            }
            // Each part of a broadcast or of a block can be made on its own. Any other new dimension comes out whole.
            let whole = axes
                .iter()
                .zip(is_tied)
                .filter(|&(_, is_tied)| !is_tied && !matches!(opcode, Broadcast | DescriptorLoad));
            whole.for_each(|(&axis, _)| self.limit(axis, 1));
        }
        (is_anchor && !shape.is_empty()).then_some(Anchor { op, axes })
    }

    fn frame(&mut self, shape: &[u32]) -> Frame {
        let frame: Frame = (self.parents.len()..).take(shape.len()).collect();
        self.parents.extend(&frame);
        self.most_parts.extend(shape);
        self.frames.push(frame.clone());
        frame
    }

    fn tie(&mut self, operand: Value, dims: &DimMap, frame: &Frame) {
        for (axis, dim) in self.of_data.get(&operand).cloned().into_iter().flatten().zip(dims) {
            let Some(dim) = *dim else {
                self.limit(axis, 1);
                continue;
            };
            let (old, new) = (self.root(axis), self.root(frame[dim]));
            self.limit(old, self.most_parts[new]);
            self.parents[new] = old;
        }
    }

    fn limit(&mut self, axis: Axis, parts: u32) {
        let root = self.root(axis);
        self.most_parts[root] = self.most_parts[root].min(parts);
    }

    /// Halves the path on the way.
    fn root(&mut self, mut axis: Axis) -> Axis {
        while self.parents[axis] != axis {
            self.parents[axis] = self.parents[self.parents[axis]];
            axis = self.parents[axis];
        }
        axis
    }
}

/// How an operand of shape `from` lies in an op of shape `to` that is not a dot.
fn operand_dims(ir: &Ir, op: Op, from: &[u32], to: &[u32], is_access: bool) -> DimMap {
    use Opcode::{Assert, Broadcast, ConvertLayout, Fp4ToFp, Join, Print, Reshape, Split};
    let outer = |shape: &[u32], dim: usize| shape[..dim].iter().product::<u32>();
    let place = |dim: usize| match op.opcode(ir) {
        Opcode::ExpandDims => Some(dim + usize::from(dim >= ExpandDims::wrap(op).axis(ir) as usize)),
        Opcode::Reduce => {
            let axis = Reduce::wrap(op).axis(ir) as usize;
            (dim != axis).then(|| dim - usize::from(dim > axis))
        }
        Opcode::Scan => (dim != Scan::wrap(op).axis(ir) as usize).then_some(dim),
        Opcode::Trans => Trans::wrap(op).order(ir).iter().position(|&source| source as usize == dim),
        // A cut takes a dimension's highest bits, so it stays a cut where two dimensions start at the same bit.
        Reshape => (0..to.len()).find(|&other| from[dim] > 1 && to[other] > 1 && outer(to, other) == outer(from, dim)),
        Broadcast => (from[dim] == to[dim]).then_some(dim),
        Join | Split | Fp4ToFp | ConvertLayout | Assert | Print => (dim < to.len()).then_some(dim),
        _ => (is_access || op.has(ir, Traits::ELEMENTWISE)).then_some(dim),
    };
    (0..from.len()).map(place).collect()
}

/// Each operand of a dot by its index, and how it lies in the result.
pub fn dot_operands(ir: &Ir, dot: Op) -> impl Iterator<Item = (usize, DimMap)> + use<> {
    let rank = dot.result(ir).shape(ir).len();
    let (m, n) = (Some(rank - 2), Some(rank - 1));
    let mut matrices = vec![[m, None], [None, n], [m, n]];
    if let Some(scaled) = dot.view::<DotScaled>(ir) {
        matrices.extend(scaled.a_scale(ir).map(|_| [m, None]));
        matrices.extend(scaled.b_scale(ir).map(|_| [n, None]));
    }
    matrices.into_iter().map(move |matrix| (0..rank - 2).map(Some).chain(matrix).collect()).enumerate()
}

/// The sets of axes that are cut. No tensor has more than one of them.
pub struct Cuts {
    roots: Vec<Axis>,
    /// At each root that has not been tried yet and has the size: the frames that its set occurs in, in order.
    untried: FxHashMap<Axis, Vec<usize>>,
    is_frame_cut: Vec<bool>,
    is_root_cut: Vec<bool>,
}

impl Cuts {
    pub fn new(mut axes: Axes, parts: u32) -> Self {
        let roots: Vec<Axis> = (0..axes.parents.len()).map(|axis| axes.root(axis)).collect();
        let mut untried = FxHashMap::<Axis, Vec<usize>>::default();
        for (index, frame) in axes.frames.iter().enumerate() {
            for root in frame.iter().map(|&axis| roots[axis]).filter(|&root| axes.most_parts[root] >= parts) {
                untried.entry(root).or_default().push(index);
            }
        }
        Self { untried, is_frame_cut: vec![false; axes.frames.len()], is_root_cut: vec![false; roots.len()], roots }
    }

    /// Cuts the set of `axis`, unless that would cut some tensor twice.
    pub fn try_cut(&mut self, axis: Axis) {
        let Some(frames) = self.untried.remove(&self.roots[axis]) else { return };
        if frames.is_sorted_by(|a, b| a < b) && frames.iter().all(|&frame| !self.is_frame_cut[frame]) {
            frames.iter().for_each(|&frame| self.is_frame_cut[frame] = true);
            self.is_root_cut[self.roots[axis]] = true;
        }
    }

    /// The dimension of `frame` that is cut.
    pub fn dim_of(&self, frame: &[Axis]) -> Option<usize> {
        frame.iter().position(|&axis| self.is_root_cut[self.roots[axis]])
    }
}
