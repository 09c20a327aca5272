//! Finding the window that a load or a store goes through, or why there is none.

use warploom_dialect::ops::{Load, Store};
use warploom_dialect::{Ir, Op, Opcode, Value};

use super::formula::{Bound, Reader};
use super::polynomial::{Atom, Polynomial};
use super::{Floating, Map, Matrix, Side, UNIT_BYTES, Window, dead_lanes};
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::invariants::Invariants;

const NOT_AFFINE: &str = "its addresses are not a base plus row times stride plus column";
const CLAMPED: &str =
    "an index is wrapped or clamped, and what is read past the edge may be stored; mask the edges instead";
const NOT_RECTANGULAR: &str = "its mask is not made of upper bounds on the rows and on the columns";

type Matched<T> = Result<T, &'static str>;

impl Window {
    pub fn find(ir: &Ir, axis: &AxisAnalysis, invariants: &Invariants, access: Op) -> Matched<Self> {
        let (pointers, mask) = plain_access(ir, access)?;
        let element = pointers.element(ir).pointee(ir).ok_or("it is not through pointers")?;
        let unit = UNIT_BYTES / element.element_bytes(ir);
        let &[first, second] = pointers.shape(ir) else { return Err("it is not of a matrix") };
        let contiguous = [1, 0].into_iter().find(|&dim| axis.access_width(ir, pointers, mask, dim) == unit);
        let unaligned = "16 bytes at a time are not known to be consecutive, aligned and under one mask value";
        let is_transposed = contiguous.ok_or(unaligned)? == 0;
        let (shape, positions) = if is_transposed { ([second, first], [1, 0]) } else { ([first, second], [0, 1]) };

        let for_op = access.parent(ir).and_then(|parent| parent.view(ir)).filter(|_| access.opcode(ir) == Opcode::Load);
        let (mut reader, positions) = (Reader::new(ir, for_op), positions.map(Some));
        let pointer = reader.formula(pointers, positions[..].into()).ok_or(NOT_AFFINE)?;
        let masks = mask.map_or(Some(Vec::new()), |mask| reader.bounds(mask, positions[..].into()));
        let (masks, clamps) = (masks.ok_or(NOT_RECTANGULAR)?, reader.clamps);
        let is_harmless = |clamp: &Bound| match side_of(ir, clamp) {
            Some(Side::End(which)) if clamp.high.is_uniform() && access.opcode(ir) == Opcode::Load => {
                let dim = if is_transposed { 1 - which } else { which };
                dead_lanes::are_dead_past(ir, access.result(ir), dim, clamp, which)
            }
            _ => false,
        };
        if !clamps.iter().all(is_harmless) {
            return Err(CLAMPED);
        }
        let mut bounds: Vec<(Bound, Side)> = Vec::new();
        for bound in masks.iter().chain(&clamps).cloned() {
            let side = side_of(ir, &bound).ok_or(NOT_RECTANGULAR)?;
            if bounds.iter().all(|(known, _)| *known != bound) {
                bounds.push((bound, side));
            }
        }

        let mut corner = Polynomial::of(ir, &pointer).ok_or(NOT_AFFINE)?;
        let [stride, next_column] = [0, 1].map(|which| corner.take_coefficient(Atom::Position(which)));
        let is_forward = stride.terms().next().is_some() && stride.terms().all(|(_, coefficient)| coefficient > 0);
        if !is_forward || next_column != Polynomial::constant(1) {
            return Err(NOT_AFFINE);
        }
        if !stride.atoms().all(|atom| is_early(ir, atom)) {
            return Err("the stride of its matrix changes in a loop or a conditional");
        }
        let matrix = Matrix::find(ir, invariants, &bounds, corner, &stride);
        let matrix = matrix.filter(|matrix| matrix.is_aligned(axis, unit, access.opcode(ir) == Opcode::Store));
        let (map, alternative) = match (matrix, Floating::find(ir, pointers, &bounds)) {
            (Some(matrix), floating) => (Map::Matrix(Box::new(matrix)), floating.ok()),
            (None, floating) => (Map::Floating(floating?), None),
        };
        Ok(Self { is_transposed, for_op, shape, element, pointer, bounds, masks, clamps, stride, map, alternative })
    }
}

fn plain_access(ir: &Ir, access: Op) -> Matched<(Value, Option<Value>)> {
    let (pointers, mask, moved) = match (access.view::<Load>(ir), access.view::<Store>(ir)) {
        (Some(load), _) if load.other(ir).is_some_and(|other| other.constant_bits(ir) != Some(0)) => {
            return Err("it fills masked elements with something other than zero");
        }
        (Some(load), _) => (load.ptr(ir), load.mask(ir), load.out(ir)),
        (_, Some(store)) => (store.ptr(ir), store.mask(ir), store.value(ir)),
        _ => return Err("it is no load or store"),
    };
    let is_number = moved.element(ir).pointee(ir).is_none() && moved.ty(ir).element_bits(ir) >= 8;
    if is_number { Ok((pointers, mask)) } else { Err("its elements are booleans or pointers") }
}

fn side_of(ir: &Ir, bound: &Bound) -> Option<Side> {
    let [low, high] = Polynomial::sides(ir, bound)?;
    let mut margin = high.minus(&low)?;
    match [0, 1].map(|which| margin.take_coefficient(Atom::Position(which)).as_constant()) {
        [Some(1), Some(0)] => Some(Side::Start(0)),
        [Some(0), Some(1)] => Some(Side::Start(1)),
        [Some(-1), Some(0)] => Some(Side::End(0)),
        [Some(0), Some(-1)] => Some(Side::End(1)),
        _ => None,
    }
}

/// Whether it is known outside all loops and conditionals.
fn is_early(ir: &Ir, atom: Atom) -> bool {
    let owner = atom.as_scalar().and_then(|value| value.block(ir)?.parent(ir));
    owner.is_some_and(|owner| owner.opcode(ir) == Opcode::Func)
}
