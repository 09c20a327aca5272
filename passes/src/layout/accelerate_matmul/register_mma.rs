//! The rewrites to versions 2 and 3, whose accumulators are in registers.

use warploom_dialect::layout::{DotOperand, Encoding, EncodingKind, NvidiaMma};
use warploom_dialect::ops::{Dot, DotScaled, WarpGroupDot};
use warploom_dialect::{Builder, Diagnostic, Dims, Ir, Opcode, Type, Value};

use super::chains::Neighbours;
use super::problem::Problem;
use super::shared_operand::SharedOperand;
use super::version::Version;
use super::{provenance, tiling};
use crate::analysis::scaled_mma::{Form, scale_layout};
use crate::analysis::scaled_operands::{ScaledOperand, Side};

pub fn mma_sync(ir: &mut Ir, dot: Dot, problem: &Problem, warps: Dims, k_width: u32) -> Value {
    let mma = encoding(ir, problem, Version::V2, warps, tiling::v2_instruction(problem));
    let (a, b, acc, ty) = (dot.a(ir), dot.b(ir), dot.acc(ir), dot.out(ir).ty(ir));
    let builder = &mut Builder::before(ir, *dot);
    let acc = convert(builder, acc, mma);
    let a = to_operand(builder, a, Side::A, mma, k_width);
    let b = to_operand(builder, b, Side::B, mma, k_width);
    let new = Dot::build(builder, acc.ty(builder.ir), a, b, acc);
    new.set_precision(builder.ir, problem.precision);
    new.set_max_imprecise_acc(builder.ir, problem.max_imprecise_acc);
    builder.simple(Opcode::ConvertLayout, ty, &[new.out(builder.ir)])
}

/// A scaled dot stays one, with its data and its scales in the layouts of the block-scaled instruction.
pub fn scaled_mma_sync(ir: &mut Ir, dot: DotScaled, problem: &Problem, form: Form) -> Value {
    let warps = tiling::v2_warps(problem, false, || Neighbours::None);
    let mma = encoding(ir, problem, Version::V2, warps, tiling::v2_instruction(problem));
    let (operands, acc, ty) = (ScaledOperand::both(ir, dot), dot.acc(ir), dot.out(ir).ty(ir));
    let (result, fast_math) = (mma.layout(ir, &problem.shape), dot.fast_math(ir));
    let builder = &mut Builder::before(ir, *dot);
    let acc = convert(builder, acc, mma);
    let [a, b] = operands.map(|operand| {
        let data = to_operand(builder, as_loaded(builder.ir, operand.data), operand.side, mma, form.k_width(operand));
        let scale = operand.scale.map(|scale| {
            let layout = scale_layout(&result, operand.side, scale.shape(builder.ir));
            let encoding = builder.ir.intern_encoding(EncodingKind::Linear(layout));
            convert(builder, scale, encoding)
        });
        ScaledOperand { data, scale, ..operand }
    });
    let sums = acc.ty(builder.ir);
    let new = DotScaled::build(builder, sums, a.data, b.data, acc, a.scale, b.scale, a.format, b.format, fast_math);
    builder.simple(Opcode::ConvertLayout, ty, &[new.out(builder.ir)])
}

/// The bytes that `data` only reinterprets, if any. A scaled dot takes those too, and they can come straight from a ring buffer.
fn as_loaded(ir: &Ir, data: Value) -> Value {
    let source = data.op(ir).filter(|op| op.opcode(ir) == Opcode::Bitcast).map(|cast| cast.operand(ir, 0));
    source.filter(|bytes| bytes.element(ir) == Type::I8).unwrap_or(data)
}

/// B goes to shared memory, and so does A unless it was computed in registers.
pub fn wgmma(
    ir: &mut Ir,
    dot: Dot,
    problem: &Problem,
    feeds_dot: bool,
    instruction: Dims,
    warnings: &mut Vec<Diagnostic>,
) -> Value {
    let mma = encoding(ir, problem, Version::V3, tiling::v3_warps(problem, feeds_dot), instruction);
    let (a, b, acc, ty) = (dot.a(ir), dot.b(ir), dot.acc(ir), dot.out(ir).ty(ir));
    let mut share = |ir: &mut Ir, side, value| {
        let operand = SharedOperand::new(side, problem.a.is_half());
        warnings.extend(operand.warning(ir, *dot, value));
        operand.allocate(ir, value)
    };
    let builder = &mut Builder::before(ir, *dot);
    let acc = convert(builder, acc, mma);
    let a = match provenance::comes_from_load(builder.ir, a) {
        true => share(builder.ir, Side::A, a),
        false => to_operand(builder, a, Side::A, mma, tiling::k_width(problem.a.bits())),
    };
    let b = share(builder.ir, Side::B, b);
    let new = WarpGroupDot::build(builder, acc.ty(builder.ir), a, b, acc, None);
    new.set_precision(builder.ir, problem.precision);
    new.set_max_imprecise_acc(builder.ir, problem.max_imprecise_acc);
    if let Some(columns) = dot.get::<u32>(builder.ir, Dot::USED_COLUMNS_HINT) {
        builder.ir.set_attr(*new, Dot::USED_COLUMNS_HINT, columns);
    }
    builder.simple(Opcode::ConvertLayout, ty, &[new.out(builder.ir)])
}

fn encoding(ir: &mut Ir, problem: &Problem, version: Version, warps_per_cta: Dims, instr_shape: Dims) -> Encoding {
    let (version_major, cta) = (version as u32, problem.cta.clone());
    let mma = NvidiaMma { version_major, version_minor: 0, warps_per_cta, cta, instr_shape };
    ir.intern_encoding(EncodingKind::NvidiaMma(mma))
}

/// Converts `value` to one side of a dot whose result is in `parent`.
pub fn to_operand(builder: &mut Builder<'_>, value: Value, side: Side, parent: Encoding, k_width: u32) -> Value {
    let encoding =
        builder.ir.intern_encoding(EncodingKind::DotOperand(DotOperand { index: side as u32, parent, k_width }));
    convert(builder, value, encoding)
}

/// A conversion with `value`'s location. Like Triton, this writes one even if it changes nothing.
pub fn convert(builder: &mut Builder<'_>, value: Value, encoding: Encoding) -> Value {
    let (ty, location) = (value.ty(builder.ir).with_encoding(builder.ir, encoding), value.location(builder.ir));
    let converted = builder.simple(Opcode::ConvertLayout, ty, &[value]);
    builder.ir.set_value_location(converted, location);
    converted
}
