//! Where an operand's elements come from.

use rustc_hash::FxHashMap;
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};

/// The value that `value` is, apart from ops of the `skipped` kinds.
pub fn source(ir: &Ir, mut value: Value, skipped: &[Opcode]) -> Value {
    while let Some(op) = value.op(ir).filter(|op| skipped.contains(&op.opcode(ir))) {
        value = op.operand(ir, 0);
    }
    value
}

pub fn is_load(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::Load | Opcode::DescriptorLoad | Opcode::DescriptorGather)
}

/// Whether the elements are in memory already, so that pipelining can bring them straight to shared memory. A block
/// argument is taken to be.
pub fn comes_from_load(ir: &Ir, value: Value) -> bool {
    source(ir, value, &[Opcode::ConvertLayout, Opcode::Trans]).op(ir).is_none_or(|op| is_load(ir, op))
}

/// What lies on the way from the loads to a value.
#[derive(Clone, Copy)]
struct Trail {
    narrowest_load: u32,
    has_fp4: bool,
    has_join: bool,
}

impl Trail {
    const EMPTY: Self = Self { narrowest_load: u32::MAX, has_fp4: false, has_join: false };

    fn of(ir: &Ir, op: Op) -> Self {
        let opcode = op.opcode(ir);
        let loads = matches!(opcode, Opcode::Load | Opcode::DescriptorLoad) && op.result(ir).ty(ir).is_tensor(ir);
        let narrowest_load = if loads { op.result(ir).ty(ir).element_bits(ir) } else { u32::MAX };
        Self { narrowest_load, has_fp4: opcode == Opcode::Fp4ToFp, has_join: opcode == Opcode::Join }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            narrowest_load: self.narrowest_load.min(other.narrowest_load),
            has_fp4: self.has_fp4 || other.has_fp4,
            has_join: self.has_join || other.has_join,
        }
    }
}

/// Finds the width at which a value's elements were loaded, and remembers what it saw for the next dot.
#[derive(Default)]
pub struct LoadedWidths {
    trails: FxHashMap<Op, Trail>,
}

impl LoadedWidths {
    /// The bits of the narrowest load that `value` comes from, and at most its own. A join takes each of its halves from
    /// another load, which counts as half the width.
    pub fn of(&mut self, ir: &Ir, value: Value) -> u32 {
        let trail = value.op(ir).filter(|&op| is_followed(ir, op)).map_or(Trail::EMPTY, |op| self.trail_of(ir, op));
        let bits = trail.narrowest_load.min(value.ty(ir).element_bits(ir));
        if trail.has_fp4 { 4 } else { bits >> u32::from(trail.has_join) }
    }

    /// Forgets the trails through `op`, which has changed or is about to lose its users.
    pub fn invalidate(&mut self, ir: &Ir, op: Op) {
        let mut pending = vec![op];
        while let Some(op) = pending.pop() {
            if self.trails.remove(&op).is_some() {
                pending.extend(op.results(ir).iter().flat_map(|result| result.users(ir)));
            }
        }
    }

    /// The trail of `root`'s operands. As in Triton, `root` itself is not on it.
    fn trail_of(&mut self, ir: &Ir, root: Op) -> Trail {
        let mut pending: Vec<Op> = inputs(ir, root).collect();
        while let Some(&op) = pending.last() {
            let depth = pending.len();
            pending.extend(inputs(ir, op).filter(|input| !self.trails.contains_key(input)));
            if pending.len() == depth {
                self.trails.insert(op, self.merged_inputs(ir, op).merge(Trail::of(ir, op)));
                pending.pop();
            }
        }
        self.merged_inputs(ir, root)
    }

    fn merged_inputs(&self, ir: &Ir, op: Op) -> Trail {
        inputs(ir, op).map(|input| self.trails[&input]).fold(Trail::EMPTY, Trail::merge)
    }
}

fn inputs(ir: &Ir, op: Op) -> impl Iterator<Item = Op> {
    op.operands(ir).iter().filter_map(|operand| operand.op(ir)).filter(|&input| is_followed(ir, input))
}

/// Whether a layout for the result carries over to the operands.
fn is_followed(ir: &Ir, op: Op) -> bool {
    use Opcode::*;
    match op.opcode(ir) {
        ExpandDims | Reshape | Trans | Join | Split | Broadcast | ConvertLayout | Fp4ToFp | Load | DescriptorLoad => {
            true
        }
        MapElementwise => false,
        _ => op.has(ir, Traits::ELEMENTWISE) && op.own_effects(ir).is_empty(),
    }
}
