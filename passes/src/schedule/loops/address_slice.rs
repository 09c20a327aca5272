//! The part of a loop that runs trips ahead with one role: what computes the addresses and masks of some of its loads.

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{For, IntPredicate, Load};
use warploom_dialect::{Builder, Ir, Op, Opcode, Traits, Type, Value, ValueMap, Values};

/// Ops of a loop's body, and the carried values that they read and update.
#[derive(Clone, Debug, Default)]
pub struct AddressSlice {
    ops: FxHashSet<Op>,
    /// Indices of carried values.
    carried: Vec<usize>,
}

/// Where the slice stands before one of its iterations.
#[derive(Clone, Debug)]
pub struct State {
    pub induction: Value,
    /// Whether the loop has this iteration at all.
    pub in_range: Value,
    pub carried: Values,
}

impl AddressSlice {
    /// Everything in the loop that the operands of `load` depend on, through earlier iterations too.
    pub fn of(ir: &Ir, for_op: For, load: Op) -> Result<Self, &'static str> {
        let mut slice = Self::default();
        let mut pending = load.operands(ir).to_vec();
        while let Some(value) = pending.pop() {
            if let Some(index) = for_op.carried_index(ir, value) {
                if !slice.carried.contains(&index) {
                    slice.carried.push(index);
                    pending.push(for_op.yielded(ir)[index]);
                }
            } else if let Some(op) = value.op(ir).filter(|op| op.block(ir) == Some(for_op.body(ir))) {
                if op == load || !can_run_early(ir, op) {
                    return Err("its address depends on work that cannot be done iterations early");
                }
                if slice.ops.insert(op) {
                    pending.extend(op.operands(ir));
                    op.walk(ir, &mut |inner| pending.extend(inner.operands(ir)));
                }
            }
        }
        Ok(slice)
    }

    pub fn include(&mut self, op: Op) {
        self.ops.insert(op);
    }

    pub fn contains(&self, op: Op) -> bool {
        self.ops.contains(&op)
    }

    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.ops.iter().copied()
    }

    pub fn extend(&mut self, other: &AddressSlice) {
        self.ops.extend(&other.ops);
        self.carried.extend(&other.carried);
        self.carried.sort_unstable();
        self.carried.dedup();
    }

    pub fn first_state(&self, b: &mut Builder<'_>, for_op: For) -> State {
        let (lower, upper) = (for_op.lower(b.ir), for_op.upper(b.ir));
        let carried = self.carried.iter().map(|&index| for_op.inits(b.ir)[index]).collect();
        State { induction: lower, in_range: b.compare(IntPredicate::Slt, lower, upper), carried }
    }

    /// Builds one iteration. Returns what stands for the body's values in it, and the state after it.
    pub fn iterate(&self, b: &mut Builder<'_>, for_op: For, state: &State) -> (ValueMap, State) {
        let mut map = ValueMap::default();
        map.insert(for_op.induction_variable(b.ir), state.induction);
        for (&index, &value) in self.carried.iter().zip(&state.carried) {
            map.insert(for_op.carried(b.ir)[index], value);
        }
        let in_order: Vec<Op> = for_op.body(b.ir).ops(b.ir).filter(|&op| self.contains(op)).collect();
        for op in in_order {
            let Some(load) = op.view::<Load>(b.ir) else {
                b.clone_op(op, &mut map);
                continue;
            };
            let mask = mask_in_range(b, load, &map, state);
            let copy = b.clone_op(op, &mut map);
            b.ir.set_operand_group(copy, MASK_GROUP, &[mask]);
        }

        // Comparing what is left with the step cannot overflow, as comparing the next value with the bound could.
        let (upper, step) = (for_op.upper(b.ir), for_op.step(b.ir));
        let left = b.binary(Opcode::SubI, upper, state.induction);
        let continues = b.compare(IntPredicate::Ugt, left, step);
        let next = State {
            induction: b.binary(Opcode::AddI, state.induction, step),
            in_range: b.binary(Opcode::AndI, state.in_range, continues),
            carried: self.carried.iter().map(|&index| map.get(for_op.yielded(b.ir)[index])).collect(),
        };
        (map, next)
    }
}

/// Whether `op` is a plain load, or arithmetic, or a conditional that holds only arithmetic.
fn can_run_early(ir: &Ir, op: Op) -> bool {
    let is_arithmetic = |op: Op| {
        let is_dot = matches!(op.opcode(ir), Opcode::Dot | Opcode::DotScaled | Opcode::WarpGroupDot);
        op.own_effects(ir).is_empty() && !is_dot && (op.regions(ir).is_empty() || op.opcode(ir) == Opcode::If)
    };
    match op.opcode(ir) {
        Opcode::Load => op.own_effects(ir) == Traits::READS_GLOBAL,
        _ => is_arithmetic(op) && op.descendants(ir).into_iter().all(is_arithmetic),
    }
}

/// The index of a load's mask among its operand groups.
const MASK_GROUP: usize = 1;

/// The mask of `load` in one iteration of the slice: all false past the end of the loop.
pub fn mask_in_range(b: &mut Builder<'_>, load: Load, map: &ValueMap, state: &State) -> Value {
    let flags = load.ptr(b.ir).ty(b.ir).with_element(b.ir, Type::I1);
    let in_range = b.splat_like(state.in_range, flags);
    load.mask(b.ir).map_or(in_range, |mask| b.binary(Opcode::AndI, map.get(mask), in_range))
}

impl State {
    pub fn values(&self) -> Values {
        [self.induction, self.in_range].into_iter().chain(self.carried.iter().copied()).collect()
    }

    pub fn from_values(values: &[Value]) -> Self {
        Self { induction: values[0], in_range: values[1], carried: values[2..].into() }
    }
}
