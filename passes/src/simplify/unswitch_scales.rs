//! Gives a loop of dots a second version, for the tiles in which all columns have one block scale.
//!
//! ```text
//! for g:                                        if first column / 128 != last column / 128:
//!     %s = load sb + columns / 128 * G + g          for g: %s = load sb + columns / 128 * G + g
//!                                               else:
//!                                                   for g: %s = splat(load sb + first column / 128 * G + g)
//! ```
//!
//! Block-scaled matmuls look a scale up for each column, although a tile is seldom wider than a block. That costs each
//! thread a load and a register for every few columns on every trip, and keeps the scale from
//! [fusing](super::fuse_scales) with that of the rows. The test must wait for run time: the size of a block is often an
//! argument, and the last tile wraps round.

use rustc_hash::FxHashMap;
use warploom_dialect::ops::{Flag, For, Load};
use warploom_dialect::{Builder, Ir, NewOp, Op, Opcode, Position, Traits, Type, Value, ValueMap, Values};

use super::intervals;
use crate::analysis::axis;
use crate::analysis::values::{is_in_first_arm, is_splat};
use crate::driver::dce;
use crate::driver::regions::conditional;

/// On a conditional: each arm is a version of one loop, with the same trips.
pub(crate) const VERSIONS: &str = "warploom.versions";

/// How many ops are looked at for one address. This bounds the time and the stack.
const MAX_STEPS: u32 = 64;

pub fn run(ir: &mut Ir) {
    let mut has_changed = false;
    for for_op in ir.root().find_all::<For>(ir) {
        let body: Vec<Op> = for_op.body(ir).ops(ir).collect();
        let has_a_dot = body.iter().any(|op| op.opcode(ir) == Opcode::Dot);
        // Versions of nested loops would multiply.
        if !has_a_dot || !for_op.find_all::<For>(ir).is_empty() {
            continue;
        }
        let loads = body.iter().filter_map(|op| op.view::<Load>(ir));
        let lookups: Vec<Lookup> = loads.filter_map(|load| Lookup::find(ir, for_op, load)).collect();
        let tested = lookups.into_iter().filter_map(|lookup| lookup.test(ir, for_op));
        let tested: Vec<Tested> = tested.collect();
        if !tested.is_empty() {
            unswitch(ir, for_op, &tested);
            has_changed = true;
        }
    }
    if has_changed {
        dce::run(ir);
    }
}

/// Whether `op` is in the version of a loop that only the tiles with several scales run.
pub fn is_in_rare_version(ir: &Ir, op: Op) -> bool {
    is_in_first_arm(ir, op, VERSIONS)
}

/// A load of floats whose lanes differ only through one quotient, which is the same on each trip.
struct Lookup {
    load: Load,
    quotient: Value,
}

/// Where `is_uniform` is true, each element of the lookup's quotient is `block`. Both are known before the loop.
struct Tested {
    lookup: Lookup,
    is_uniform: Value,
    block: Value,
}

impl Lookup {
    fn find(ir: &Ir, for_op: For, load: Load) -> Option<Self> {
        let loaded = load.out(ir);
        if !loaded.ty(ir).is_tensor(ir) || loaded.element(ir).as_float(ir).is_none() || load.is_volatile(ir) {
            return None;
        }
        let (mut pending, mut found) = (load.operands(ir).to_vec(), None);
        for _ in 0..MAX_STEPS {
            let Some(value) = pending.pop() else { return found.map(|quotient| Self { load, quotient }) };
            if is_uniform(ir, value) {
                continue;
            }
            let op = value.op(ir)?;
            if op.opcode(ir) == Opcode::DivSI && is_uniform(ir, op.operand(ir, 1)) {
                let is_invariant = op.operands(ir).iter().all(|&operand| !for_op.defines_inside(ir, operand));
                (is_invariant && may_be_one_block(ir, op) && found.is_none_or(|other| other == value)).then_some(())?;
                found = Some(value);
            } else {
                keeps_uniform(ir, op).then(|| pending.extend(op.operands(ir)))?;
            }
        }
        None
    }

    fn test(self, ir: &mut Ir, for_op: For) -> Option<Tested> {
        let (is_uniform, block) = intervals::only_value(ir, self.quotient, *for_op)?;
        Some(Tested { lookup: self, is_uniform, block })
    }
}

fn is_uniform(ir: &Ir, value: Value) -> bool {
    !value.ty(ir).is_tensor(ir) || is_splat(ir, value)
}

/// Whether `op` gives all elements one value if its operands do.
fn keeps_uniform(ir: &Ir, op: Op) -> bool {
    use Opcode::*;
    let is_arithmetic = op.has(ir, Traits::ELEMENTWISE) && !matches!(op.opcode(ir), InlineAsm | MapElementwise);
    matches!(op.opcode(ir), Broadcast | ExpandDims)
        || is_arithmetic && op.own_effects(ir).is_empty() && op.results(ir).len() == 1
}

/// Blocks that are known to be narrower than the tile would never pass the test.
fn may_be_one_block(ir: &Ir, division: Op) -> bool {
    let lanes: u32 = division.result(ir).shape(ir).iter().product();
    division.operand(ir, 1).constant_int(ir).is_none_or(|block_size| block_size >= lanes.into())
}

fn unswitch(ir: &mut Ir, for_op: For, lookups: &[Tested]) {
    let b = &mut Builder::before(ir, *for_op);
    let tests = lookups.iter().map(|tested| tested.is_uniform);
    let all_are_uniform = tests.reduce(|all, next| b.binary(Opcode::AndI, all, next)).expect("there is a lookup");
    // The loop as written comes first. It has all the loads of the other, which can thus take over its rings.
    let always = b.int(Type::I1, 1);
    let any_differ = b.binary(Opcode::XorI, all_are_uniform, always);
    let outs = Values::from(for_op.outs(b.ir));
    let (branch, [as_written, uniform]) = conditional(b, any_differ, &outs);
    ir.set_attr(*branch, VERSIONS, Flag(true));
    for (index, &out) in outs.iter().enumerate() {
        ir.replace_uses_if(out, branch.outs(ir)[index], |_, slot| slot.op != as_written);
    }
    ir.move_op(*for_op, Position::Before(as_written));

    let mut copies = ValueMap::default();
    let version = Builder::before(ir, uniform).clone_op(*for_op, &mut copies);
    ir.set_operands(uniform, &Values::from(version.results(ir)));
    for Tested { lookup, block, .. } in lookups {
        let load = copies.get(lookup.load.out(ir)).op(ir).expect("a load gives it");
        let mut scalars = FxHashMap::from_iter([(copies.get(lookup.quotient), *block)]);
        let b = &mut Builder::before(ir, load);
        let scale = scalar_of(b, load.result(b.ir), &mut scalars);
        let scales = b.splat_like(scale, load.result(b.ir).ty(b.ir));
        ir.replace_op(load, &[scales]);
    }
}

/// Computes the one value that all elements of `value` have, given those that are `known`.
fn scalar_of(b: &mut Builder<'_>, value: Value, known: &mut FxHashMap<Value, Value>) -> Value {
    if let Some(&scalar) = known.get(&value).or((!value.ty(b.ir).is_tensor(b.ir)).then_some(&value)) {
        return scalar;
    }
    let op = value.op(b.ir).expect("a lookup is computed by ops");
    let scalar = if let Some(bits) = value.constant_bits(b.ir) {
        b.constant(value.element(b.ir), bits)
    } else if matches!(op.opcode(b.ir), Opcode::Splat | Opcode::Broadcast | Opcode::ExpandDims) {
        scalar_of(b, op.operand(b.ir, 0), known)
    } else {
        let mut new = NewOp::like(b.ir, op);
        new.operands.iter_mut().for_each(|operand| *operand = scalar_of(b, *operand, known));
        new.result_types[0] = value.element(b.ir);
        let scalar = b.insert(new);
        // A hint speaks of the lanes of the tensor.
        axis::remove_hints(b.ir, scalar);
        scalar.result(b.ir)
    };
    known.insert(value, scalar);
    scalar
}
