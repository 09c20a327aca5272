//! The rules for ops that make values or move elements about.

use warploom_dialect::ops::{Constant, ExpandDims, MakeRange, Reshape, Trans};
use warploom_dialect::{AttrKind, Ir, Op, OpView, Opcode, Type};

use super::AxisAnalysis;
use super::info::{Axis, AxisInfo, MAX_DIVISIBILITY, Sign, power_dividing};
use crate::analysis::integer::Int;

/// What holds of a result of `op`, of type `ty`.
pub(super) fn transfer(ir: &Ir, analysis: &AxisAnalysis, op: Op, ty: Type) -> AxisInfo {
    let shape = ty.shape(ir);
    let operand = |index| analysis.of(op.operand(ir, index));
    let unknown = || AxisInfo::unknown(ir, ty);
    // What survives any choice and order of elements.
    let picked_from = |src: &AxisInfo| match src.constant {
        Some(constant) => AxisInfo::of_constant(ir, ty, constant),
        None => AxisInfo { sign: src.sign, understated: src.understated, ..unknown() }
            .divisible_by(src.element_divisibility()),
    };
    match op.opcode(ir) {
        Opcode::Constant => constant(ir, Constant::wrap(op), ty),
        Opcode::ProgramId | Opcode::NumPrograms => unknown().with_sign(Sign::NonNegative),
        Opcode::MakeRange => {
            let start = MakeRange::wrap(op).start(ir);
            let mut info = unknown().with_sign(if start >= 0 { Sign::NonNegative } else { Sign::Unknown });
            info.axes[0].contiguity = power_dividing(shape[0].into());
            info.axes[0].divisibility = power_dividing(start as u64);
            if !shape[0].is_power_of_two() {
                info.axes[0].divisibility = info.divisibility(0).min(info.contiguity(0));
            }
            info
        }
        // Nothing may depend on it, so it must not weaken what it merges with.
        Opcode::Poison => {
            let mut info = unknown().uniform(shape).divisible_by(MAX_DIVISIBILITY).with_sign(Sign::NonNegative);
            info.axes.iter_mut().for_each(|axis| axis.contiguity = axis.constancy);
            info
        }
        Opcode::Splat | Opcode::Unsplat => picked_from(operand(0)).uniform(shape),
        Opcode::Gather => picked_from(operand(0)),
        Opcode::Cat => picked_from(&operand(0).join(operand(1))),
        Opcode::ConvertLayout => operand(0).clone(),
        Opcode::ExpandDims => with_new_axis(operand(0).clone(), ExpandDims::wrap(op).axis(ir) as usize, shape),
        Opcode::Join => with_new_axis(operand(0).join(operand(1)), shape.len() - 1, shape),
        Opcode::Split => {
            let mut info = picked_from(operand(0));
            info.axes[..shape.len()].copy_from_slice(&operand(0).axes[..shape.len()]);
            info
        }
        Opcode::Broadcast => {
            let mut info = operand(0).clone();
            for ((axis, &from), &to) in info.axes.iter_mut().zip(op.operand(ir, 0).shape(ir)).zip(shape) {
                if from == 1 {
                    axis.constancy = power_dividing(to.into());
                }
            }
            info
        }
        Opcode::Trans if !shape.is_empty() => {
            let axes = Trans::wrap(op).order(ir).iter().map(|&dim| operand(0).axis(dim as usize)).collect();
            AxisInfo { axes, ..operand(0).clone() }
        }
        Opcode::Reshape => {
            let from = op.operand(ir, 0).shape(ir);
            let mut info = picked_from(operand(0));
            if !Reshape::wrap(op).allow_reorder(ir).0 && from.iter().all(|size| size.is_power_of_two()) {
                reshape(operand(0), from, &mut info, shape);
            }
            info
        }
        _ => unknown(),
    }
}

fn constant(ir: &Ir, op: Constant, ty: Type) -> AxisInfo {
    let (value, unknown) = (op.value(ir), AxisInfo::unknown(ir, ty));
    match (value.splat_bits(ir), ty.element(ir).as_int(ir), value.kind(ir)) {
        (Some((bits, _)), Some(width), _) => AxisInfo::of_constant(ir, ty, Int::new(bits, width)),
        (Some(_), None, _) => unknown.uniform(ty.shape(ir)),
        (None, Some(width), AttrKind::Dense { elements, .. }) => {
            let any_bits = Int::new(elements.iter().fold(0, |all, bits| all | bits), width);
            let sign = if any_bits.signed() >= 0 { Sign::NonNegative } else { Sign::Unknown };
            unknown.divisible_by(power_dividing(any_bits.unsigned())).with_sign(sign)
        }
        _ => unknown,
    }
}

/// `info` with a dimension at `dim` along which nothing is known, which gives it `shape`.
fn with_new_axis(mut info: AxisInfo, dim: usize, shape: &[u32]) -> AxisInfo {
    let axis = Axis { divisibility: info.element_divisibility(), ..Axis::UNKNOWN };
    info.axes.insert(dim, axis);
    info.axes.truncate(shape.len());
    info
}

/// Each dimension with the lowest bit that it owns of the row-major index.
fn lowest_bits(shape: &[u32]) -> impl Iterator<Item = (usize, u32)> {
    shape.iter().enumerate().rev().scan(0, |next, (dim, size)| {
        let lowest = *next;
        *next += size.ilog2();
        Some((dim, lowest))
    })
}

/// A reshape keeps the row-major index, and only deals its bits to other dimensions.
fn reshape(src: &AxisInfo, from: &[u32], info: &mut AxisInfo, to: &[u32]) {
    let constant_bits =
        lowest_bits(from).fold(0, |bits, (dim, lowest)| bits | u64::from(src.constancy(dim) - 1).unbounded_shl(lowest));
    for (dim, lowest) in lowest_bits(to) {
        if let Some((old, _)) = lowest_bits(from).find(|&(old, bit)| bit == lowest && from[old] > 1) {
            info.axes[dim] = src.regrouped(old, to[dim]);
        }
        info.axes[dim].constancy = 1 << constant_bits.unbounded_shr(lowest).trailing_ones().min(to[dim].ilog2());
    }
}
