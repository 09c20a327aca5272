//! Lets each lane keep its own share of a row's running sum, and adds up the lanes once, after the loop.
//!
//! ```text
//! for iter_args(%total) {                     for iter_args(%shares) {
//!   yield %total * %decay + sum(%p)             yield %shares * %decay + sum within each thread(%p)
//! }                                           }
//!                                             %total = sum(%shares)
//! ```
//!
//! That takes the shuffles out of the loop, and changes the order of the additions across trips. So it is done only where
//! the order cannot matter beyond rounding: the terms are exponentials, which never cancel, and the factor is at most 1, so
//! that a lane whose share is zero never multiplies it by infinity.

use warploom_dialect::layout::{Encoding, EncodingKind, Level};
use warploom_dialect::ops::{AddF, For, IntPredicate, MakeRange, MulF, Reduce, SubF};
use warploom_dialect::{Builder, Dims, Ir, Op, Opcode, Type, Value, ValueMap};

use crate::analysis::origin::Origin;
use crate::analysis::values::combiner;
use crate::driver::dce::erase_if_unused;

pub fn run(ir: &mut Ir) {
    for reduce in ir.root().find_all::<Reduce>(ir) {
        if let Some(sum) = RunningSum::find(ir, reduce) {
            sum.rewrite(ir);
        }
    }
}

/// Sums of the rows of a matrix, which a loop does nothing with but add to a carried vector.
struct RunningSum {
    for_op: For,
    /// Of the vector among the carried values.
    index: usize,
    reduce: Reduce,
    update: AddF,
    decay: Option<Value>,
    /// The matrix as `[rows, runs, lanes, run length]`. A thread holds whole runs, all those of one lane.
    shape: [u32; 4],
}

impl RunningSum {
    fn find(ir: &Ir, reduce: Reduce) -> Option<Self> {
        let (&[terms], for_op) = (reduce.srcs(ir), reduce.parent(ir)?.view::<For>(ir)?) else { return None };
        if terms.element(ir) != Type::F32 || combiner(ir, reduce) != Some(Opcode::AddF) {
            return None;
        }
        exponent(ir, terms)?;
        let slot = reduce.result(ir).only_use(ir)?;
        let update = slot.op.view::<AddF>(ir)?;
        let index = update.out(ir).only_use(ir).filter(|it| it.op == for_op.body(ir).terminator(ir))?.index as usize;
        let (total, before) = (for_op.carried(ir)[index], update.operand(ir, 1 - slot.index as usize));
        let total_slot = total.only_use(ir)?;
        let decay = if before == total {
            None
        } else {
            let product = before.producer::<MulF>(ir).filter(|product| **product == total_slot.op)?;
            let factor = product.operand(ir, 1 - total_slot.index as usize);
            (before.only_use(ir).is_some() && is_at_most_one(ir, factor)).then_some(())?;
            Some(factor)
        };
        let shape = in_runs(ir, terms).filter(|_| reduce.axis(ir) == 1)?;
        let follows_a_dot = Origin::of(ir, *reduce, terms) == Origin::Product;
        follows_a_dot.then_some(Self { for_op, index, reduce, update, decay, shape })
    }

    fn rewrite(self, ir: &mut Ir) {
        let Self { for_op, index, reduce, update, decay, shape: shape @ [rows, runs, lanes, _] } = self;
        let (terms, total, out) = (reduce.srcs(ir)[0], for_op.carried(ir)[index], for_op.outs(ir)[index]);
        let total_type = total.ty(ir);

        let b = &mut Builder::before(ir, *reduce);
        let (encoding, matrix) = (terms.encoding(b.ir).expect("it has a layout"), Dims::from(terms.shape(b.ir)));
        let encoding = encoding.reshaped(b.ir, &matrix, &shape);
        let run_sums_encoding = slice(b.ir, encoding, 3);
        let shares_encoding = slice(b.ir, run_sums_encoding, 1);
        let runs_type = floats(b.ir, &shape, encoding);
        let run_sums_type = floats(b.ir, &[rows, runs, lanes], run_sums_encoding);
        let shares_type = floats(b.ir, &[rows, lanes], shares_encoding);
        let in_runs = b.simple(Opcode::Reshape, runs_type, &[terms]);
        let run_sums = sum_like(b, reduce, in_runs, 3, run_sums_type);
        let new_shares = sum_like(b, reduce, run_sums, 1, shares_type);

        let b = &mut Builder::before(ir, *update);
        let kept = decay.map_or(total, |decay| {
            let decays = b.repeat(decay, 1, shares_type);
            b.simple(Opcode::MulF, shares_type, &[total, decays])
        });
        let next = b.binary(Opcode::AddF, new_shares, kept);
        for_op.set_yielded(ir, total, next);
        erase_if_unused(ir, update.out(ir));

        let init = for_op.inits(ir)[index];
        let first_shares = in_first_lane(&mut Builder::before(ir, *for_op), init, shares_type);
        ir.set_operand(*for_op, For::FIRST_INIT + index, first_shares);
        ir.set_type(total, shares_type);
        ir.set_type(out, shares_type);
        let template = new_shares.producer::<Reduce>(ir).expect("it is a sum");
        let whole = sum_like(&mut Builder::after(ir, *for_op), template, out, 1, total_type);
        ir.replace_uses_if(out, whole, |ir, slot| Some(slot.op) != whole.op(ir));
    }
}

/// `x`, if `value` is `exp(x)` or `exp2(x)`.
fn exponent(ir: &Ir, value: Value) -> Option<Value> {
    value.op(ir).filter(|op| matches!(op.opcode(ir), Opcode::Exp | Opcode::Exp2)).map(|op| op.operand(ir, 0))
}

/// Whether `factor` is the exponential of `a - max(a, b)`.
fn is_at_most_one(ir: &Ir, factor: Value) -> bool {
    let Some(difference) = exponent(ir, factor).and_then(|it| it.producer::<SubF>(ir)) else { return false };
    let is_no_less = |op: Op| {
        matches!(op.opcode(ir), Opcode::MaxNumF | Opcode::MaximumF) && op.operands(ir).contains(&difference.lhs(ir))
    };
    difference.rhs(ir).op(ir).is_some_and(is_no_less)
}

/// The shape that gives the lanes along a matrix's rows a dimension of their own, if each row is within one warp.
fn in_runs(ir: &Ir, matrix: Value) -> Option<[u32; 4]> {
    let (&[rows, columns], layout) = (matrix.shape(ir), matrix.ty(ir).layout(ir)?) else { return None };
    let along_row = |level: Level| layout.mask(level) & (columns - 1);
    let lane_bits = along_row(Level::Lane);
    if lane_bits == 0 || along_row(Level::Warp) | along_row(Level::Block) != 0 {
        return None;
    }
    let (lanes, run_length) = (1 << lane_bits.count_ones(), 1 << lane_bits.trailing_zeros());
    let are_adjacent = lane_bits == (lanes - 1) * run_length;
    are_adjacent.then_some([rows, columns / (lanes * run_length), lanes, run_length])
}

/// A copy of the reduction `like`, for another tensor.
fn sum_like(b: &mut Builder<'_>, like: Reduce, src: Value, axis: u32, ty: Type) -> Value {
    let copy = b.clone_op(*like, &mut ValueMap::default());
    b.ir.set_operand(copy, 0, src);
    b.ir.set_attr(copy, "axis", axis);
    b.ir.set_type(copy.result(b.ir), ty);
    copy.result(b.ir)
}

/// Shares that add up to `totals`, bit for bit.
fn in_first_lane(b: &mut Builder<'_>, totals: Value, shares_type: Type) -> Value {
    let (lanes, encoding) = (shares_type.shape(b.ir)[1], shares_type.encoding(b.ir).expect("it has a layout"));
    let range_encoding = slice(b.ir, encoding, 0);
    let range_type = b.ir.tensor_type([lanes][..].into(), Type::I32, Some(range_encoding));
    let range = MakeRange::build(b, range_type, 0, lanes as i32).result(b.ir);
    let lane = b.repeat(range, 0, shares_type);
    let first = b.int(lane.ty(b.ir), 0);
    let is_first = b.compare(IntPredicate::Eq, lane, first);
    let (whole, nothing) = (b.repeat(totals, 1, shares_type), b.constant(shares_type, (-0f32).to_bits().into()));
    b.select(is_first, whole, nothing)
}

fn slice(ir: &mut Ir, parent: Encoding, dim: u32) -> Encoding {
    ir.intern_encoding(EncodingKind::Slice { dim, parent })
}

fn floats(ir: &mut Ir, shape: &[u32], encoding: Encoding) -> Type {
    ir.tensor_type(shape.into(), Type::F32, Some(encoding))
}
