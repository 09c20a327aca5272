//! Gives each varying value a first dimension with an entry for each program of the thread block, in place.
//!
//! `active` is a vector with a flag for each program: whether it is in the grid, and would run the code in hand. It masks
//! all accesses. The other ops cannot fault, so they compute anything for the programs that are not active.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use warploom_dialect::ops::{
    ExpandDims, For, Func, GridAxis, If, IntPredicate, MakeRange, NumPrograms, ProgramId, Trans,
};
use warploom_dialect::{
    AttrKind, Block, Builder, Dims, Ir, NamedAttrs, Op, OpView, Opcode, Position, Traits, Type, TypeKind, Value, Values,
};

use super::{Packing, Survey};
use crate::analysis::axis::{AxisAnalysis, AxisInfo, CONSTANCY, CONTIGUITY, DIVISIBILITY, has_hints};
use crate::driver::rewrite::splice;
use crate::legalize::tensors::{broadcast, reshape, with_constant};

pub(super) fn run(ir: &mut Ir, kernel: Func, survey: &Survey, packing: &Packing) {
    let (body, ops) = (kernel.body_region(ir).entry(ir), kernel.descendants(ir));
    widen_hints(ir, &ops, survey);
    let grid = append_grid(ir, kernel);
    for count in kernel.find_all::<NumPrograms>(ir) {
        ir.replace_op(*count, &[grid[count.axis(ir) as usize]]);
    }

    let own_ops: Vec<Op> = body.ops(ir).collect();
    let (ids, in_grid) =
        number_programs(&mut Builder::new(ir, Position::Start(body), kernel.location(ir)), grid, packing);
    let mut widener = Widener { programs: packing.programs, ids, widened: EntitySet::new(), survey };
    own_ops.into_iter().for_each(|op| widener.op(ir, op, Active { flags: in_grid, is_in_branch: false }));

    let name = ir.symbol(&format!("{}__packed", kernel.symbol(ir).as_str(ir)));
    ir.set_attr(*kernel, "sym_name", name);
}

/// Three more parameters: the programs along x, y and z.
fn append_grid(ir: &mut Ir, kernel: Func) -> [Value; 3] {
    let body = kernel.body_region(ir).entry(ir);
    let grid = [(); 3].map(|()| ir.append_arg(body, Type::I32, kernel.location(ir)));
    let inputs = body.args(ir).iter().map(|param| param.ty(ir)).collect();
    let signature = ir.intern_type(TypeKind::Function { inputs, results: Default::default() });
    ir.set_attr(*kernel, "function_type", signature);
    if let Some(AttrKind::Array(mut attrs)) = kernel.arg_attrs(ir).map(|attrs| attrs.kind(ir).clone()) {
        attrs.resize(body.args(ir).len(), ir.intern_attr(AttrKind::Dictionary(NamedAttrs::new())));
        let attrs = ir.intern_attr(AttrKind::Array(attrs));
        kernel.set_arg_attrs(ir, Some(attrs));
    }
    grid
}

/// The numbers of the block's programs along each packed axis, and which of the programs are in the grid.
fn number_programs(b: &mut Builder<'_>, grid: [Value; 3], packing: &Packing) -> (FxHashMap<u32, Value>, Value) {
    let vector = b.ir.tensor_type(Dims::from_elem(packing.programs, 1), Type::I32, None);
    let block = ProgramId::build(b, Type::I32, GridAxis::X).out(b.ir);
    let first = with_constant(b, Opcode::MulI, block, packing.programs.into());
    let first = b.splat_like(first, vector);
    let within = MakeRange::build(b, vector, 0, packing.programs as i32).out(b.ir);
    let mut rest = b.binary(Opcode::AddI, first, within);

    let (&last_axis, lower_axes) = packing.axes.split_last().expect("a packed kernel reads an axis");
    let mut ids = FxHashMap::default();
    for &axis in lower_axes {
        let count = b.splat_like(grid[axis as usize], vector);
        let higher = b.binary(Opcode::DivUI, rest, count);
        let whole_rows = b.binary(Opcode::MulI, higher, count);
        ids.insert(axis, b.binary(Opcode::SubI, rest, whole_rows));
        rest = higher;
    }
    ids.insert(last_axis, rest);
    let last_count = b.splat_like(grid[last_axis as usize], vector);
    let in_grid = b.compare(IntPredicate::Slt, rest, last_count);
    // No number is negative. Axis analysis keeps `offsets % n` contiguous only where it can see that.
    if !lower_axes.is_empty() {
        for axis in &packing.axes {
            ids.insert(*axis, with_constant(b, Opcode::MaxSI, ids[axis], 0));
        }
    }
    (ids, in_grid)
}

/// A hint is read together with what analysis finds, and has an entry for each dimension. So a varying value gets all
/// that was known of it as its hints, with nothing promised across programs.
fn widen_hints(ir: &mut Ir, ops: &[Op], survey: &Survey) {
    let is_hinted = |op: &Op| has_hints(ir, *op) && op.results(ir).len() == 1 && survey.varying.contains(op.result(ir));
    let hinted: Vec<Op> = ops.iter().copied().filter(is_hinted).collect();
    if hinted.is_empty() {
        return;
    }
    let analysis = AxisAnalysis::new(ir);
    for op in hinted {
        let (info, rank) = (analysis.of(op.result(ir)), op.result(ir).shape(ir).len());
        let ty = ir.tensor_type(Dims::from_elem(1 + rank as u32, 1), Type::I32, None);
        let mut set = |name: &str, across_programs: u32, along: fn(&AxisInfo, usize) -> u32| {
            let entries = std::iter::once(across_programs).chain((0..rank).map(|dim| along(info, dim)));
            let hint = ir.intern_attr(AttrKind::Dense { elements: entries.map(u64::from).collect(), ty });
            ir.set_attr(op, name, hint);
        };
        set(CONTIGUITY, 1, AxisInfo::contiguity);
        set(CONSTANCY, 1, AxisInfo::constancy);
        set(DIVISIBILITY, info.element_divisibility(), AxisInfo::divisibility);
    }
}

#[derive(Clone, Copy)]
struct Active {
    flags: Value,
    /// Whether all flags may be false. Outside branches, the block's first program is active.
    is_in_branch: bool,
}

struct Widener<'a> {
    programs: u32,
    /// By axis.
    ids: FxHashMap<u32, Value>,
    /// The values that have the programs' dimension by now.
    widened: EntitySet<Value>,
    survey: &'a Survey,
}

impl Widener<'_> {
    fn block(&mut self, ir: &mut Ir, block: Block, active: Active) {
        block.ops(ir).collect::<Vec<_>>().into_iter().for_each(|op| self.op(ir, op, active));
    }

    fn op(&mut self, ir: &mut Ir, op: Op, active: Active) {
        use Opcode::*;
        let varies = op.operands(ir).iter().any(|&operand| self.widened.contains(operand));
        match op.opcode(ir) {
            ProgramId => self.replace(ir, op, self.ids[&(self::ProgramId::wrap(op).axis(ir) as u32)]),
            For => self.for_loop(ir, OpView::wrap(op), active),
            If if varies => self.predicate(ir, OpView::wrap(op), active),
            If => self.shared_branch(ir, OpView::wrap(op), active),
            Yield => {}
            // Each program does its own atomic, even where all do the same.
            AtomicRmw => self.access(ir, op, active),
            Load | Store if varies || active.is_in_branch => self.access(ir, op, active),
            _ if !varies => {}
            Splat | Unsplat => {
                let shape = self.packed_shape(ir, op.result(ir));
                let (src, b) = (op.operand(ir, 0), &mut Builder::before(ir, op));
                let out = if op.opcode(b.ir) == Splat { self.spread(b, src, &shape) } else { reshape(b, src, &shape) };
                self.replace(ir, op, out);
            }
            _ => self.pure_op(ir, op),
        }
    }

    fn pure_op(&mut self, ir: &mut Ir, op: Op) {
        for index in 0..op.operands(ir).len() {
            // A select may have a scalar condition, so elementwise ops go by the shape of their result.
            let is_elementwise = op.has(ir, Traits::ELEMENTWISE);
            let shape = self.packed_shape(ir, if is_elementwise { op.results(ir)[0] } else { op.operand(ir, index) });
            self.widen_operand(ir, op, index, &shape);
        }
        Values::from(op.results(ir)).into_iter().for_each(|result| self.widen_type(ir, result));
        match op.opcode(ir) {
            Opcode::ExpandDims | Opcode::Reduce | Opcode::Scan => {
                let axis: u32 = op.get(ir, "axis").expect("the op is verified");
                ir.set_attr(op, "axis", axis + 1);
            }
            Opcode::Trans => {
                let order = Trans::wrap(op).order(ir);
                ir.set_attr(op, "order", std::iter::once(0).chain(order.iter().map(|dim| dim + 1)).collect::<Dims>());
            }
            // Elements must stay with their program.
            Opcode::Reshape => ir.remove_attr(op, "allow_reorder"),
            _ => {}
        }
    }

    fn access(&mut self, ir: &mut Ir, op: Op, active: Active) {
        let shape = self.packed_shape(ir, op.operand(ir, 0));
        (0..op.operands(ir).len()).for_each(|index| self.widen_operand(ir, op, index, &shape));
        let mask_group = if op.opcode(ir) == Opcode::Load { 1 } else { 2 };
        let own_mask = op.operand_range(ir, mask_group).next().map(|index| op.operand(ir, index));
        let b = &mut Builder::before(ir, op);
        let flags = spread_programs(b, active.flags, &shape);
        let mask = own_mask.map_or(flags, |own| b.binary(Opcode::AndI, own, flags));
        ir.set_operand_group(op, mask_group, &[mask]);
        Values::from(op.results(ir)).into_iter().for_each(|result| self.widen_type(ir, result));
    }

    /// All programs make the same trips.
    fn for_loop(&mut self, ir: &mut Ir, op: For, active: Active) {
        for (index, carried) in Values::from(op.carried(ir)).into_iter().enumerate() {
            if self.survey.varying.contains(carried) {
                let shape = self.packed_shape(ir, carried);
                self.widen_operand(ir, *op, For::FIRST_INIT + index, &shape);
                self.widen_type(ir, carried);
            }
        }
        self.block(ir, op.body(ir), active);
        self.widen_yields(ir, *op);
    }

    /// All programs take the same arm.
    fn shared_branch(&mut self, ir: &mut Ir, op: If, active: Active) {
        op.blocks(ir).collect::<Vec<_>>().into_iter().for_each(|arm| self.block(ir, arm, active));
        self.widen_yields(ir, *op);
    }

    /// Both arms run, each for the programs that take it, and a select picks each result.
    fn predicate(&mut self, ir: &mut Ir, op: If, active: Active) {
        let (condition, arms) = (op.condition(ir), op.blocks(ir).collect::<Vec<_>>());
        let otherwise = with_constant(&mut Builder::before(ir, *op), Opcode::XorI, condition, 1);
        for (&arm, taken) in arms.iter().zip([condition, otherwise]) {
            let flags = Builder::before(ir, *op).binary(Opcode::AndI, active.flags, taken);
            self.block(ir, arm, Active { flags, is_in_branch: true });
        }
        self.widen_yields(ir, *op);
        let yielded: Vec<Values> = arms.into_iter().map(|arm| splice(ir, arm, &[], Position::Before(*op))).collect();
        let mut results = Values::new();
        for index in 0..op.results(ir).len() {
            let (shape, b) = (Dims::from(yielded[0][index].shape(ir)), &mut Builder::before(ir, *op));
            let takes_first = spread_programs(b, condition, &shape);
            results.push(b.select(takes_first, yielded[0][index], yielded[1][index]));
            self.widened.insert(results[index]);
        }
        ir.replace_op(*op, &results);
    }

    /// Widens the varying results of a loop or a conditional, and what its blocks yield for them.
    fn widen_yields(&mut self, ir: &mut Ir, op: Op) {
        for (index, result) in Values::from(op.results(ir)).into_iter().enumerate() {
            if self.survey.varying.contains(result) {
                let (shape, blocks) = (self.packed_shape(ir, result), op.blocks(ir).collect::<Vec<_>>());
                blocks.into_iter().for_each(|block| self.widen_operand(ir, block.terminator(ir), index, &shape));
                self.widen_type(ir, result);
            }
        }
    }

    fn replace(&mut self, ir: &mut Ir, op: Op, widened: Value) {
        self.widened.insert(widened);
        ir.replace_op(op, &[widened]);
    }

    /// The shape that `value` has, or would have, with the programs' dimension.
    fn packed_shape(&self, ir: &Ir, value: Value) -> Dims {
        let mut shape = Dims::from(value.shape(ir));
        if !self.widened.contains(value) {
            shape.insert(0, self.programs);
        }
        shape
    }

    fn widen_type(&mut self, ir: &mut Ir, value: Value) {
        let ty = ir.tensor_type(self.packed_shape(ir, value), value.element(ir), None);
        ir.set_type(value, ty);
        self.widened.insert(value);
    }

    fn widen_operand(&self, ir: &mut Ir, op: Op, index: usize, shape: &[u32]) {
        let operand = op.operand(ir, index);
        let widened = self.spread(&mut Builder::before(ir, op), operand, shape);
        ir.set_operand(op, index, widened);
    }

    /// `value` in `shape`, which starts with the programs' dimension. To one program it is a scalar, or has the rest.
    fn spread(&self, b: &mut Builder<'_>, value: Value, shape: &[u32]) -> Value {
        if self.widened.contains(value) {
            spread_programs(b, value, shape)
        } else if value.ty(b.ir).is_tensor(b.ir) {
            let row = expand(b, value, 0);
            broadcast(b, row, shape)
        } else {
            let ty = b.ir.tensor_type(shape.into(), value.ty(b.ir), None);
            b.splat_like(value, ty)
        }
    }
}

/// A value that has the programs' dimension, repeated along any later dimensions of `shape` that it lacks.
fn spread_programs(b: &mut Builder<'_>, value: Value, shape: &[u32]) -> Value {
    let expanded = (value.shape(b.ir).len()..shape.len()).fold(value, |value, axis| expand(b, value, axis));
    broadcast(b, expanded, shape)
}

fn expand(b: &mut Builder<'_>, value: Value, axis: usize) -> Value {
    let mut shape = Dims::from(value.shape(b.ir));
    shape.insert(axis, 1);
    let ty = b.ir.tensor_type(shape, value.element(b.ir), None);
    ExpandDims::build(b, ty, value, axis as u32).out(b.ir)
}
