//! Chooses the layout of every tensor by cost, in one pass.
//!
//! The input's conversions are dropped. What remains of its layouts is what dots demand and what loads and stores
//! prefer. Then:
//!
//! 1. Forwards, each tensor of data gets a *natural* layout: the one that it comes in if nothing is converted. Index
//!    arithmetic has none, since it can be computed in any. Where there is a choice, the ops ahead are priced.
//! 2. Backwards, each use demands a layout. A value is then either converted, or computed again in that layout from
//!    operands that are in turn demanded, whichever is cheaper.
//! 3. The IR is edited to match.

mod anchors;
mod cost;
mod demand;
mod edit;
mod folds;
mod natural;
mod outlook;
mod relation;

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use warploom_dialect::layout::{Blocked, CtaLayout, Encoding, EncodingKind, Layout};
use warploom_dialect::ops::{ConvertLayout, Load, WarpGroupDot};
use warploom_dialect::{Ir, Op, Opcode, Type, Use, Value};

use crate::analysis::axis::AxisAnalysis;
use crate::analysis::slice;
use crate::analysis::stages::{may_pipeline, may_stage};
use crate::driver::dce;
pub use cost::CLUSTER_LATENCY;
pub(crate) use demand::destination;
use relation::Role;

pub fn run(ir: &mut Ir, num_stages: u32) {
    let Some(num_warps) = ir.num_warps() else { return };
    dce::run(ir);
    let mut solver = Solver::new(ir, num_warps);
    for function in solver.ir.functions().collect::<Vec<_>>() {
        // Both sweeps rely on definitions coming before uses in the text.
        if let &[body] = function.body_region(solver.ir).blocks(solver.ir) {
            solver.drop_conversions(*function, num_stages);
            solver.find_natural_layouts(body);
            solver.collect_demands(body);
            solver.edit(body);
            edit::sink_conversions(solver.ir, *function);
        }
    }
}

type Encodings = SmallVec<[Encoding; 2]>;

struct Solver<'a> {
    ir: &'a mut Ir,
    axis: AxisAnalysis,
    num_warps: u32,
    /// The operand encodings of ops that must keep them.
    pinned: FxHashMap<Use, Encoding>,
    /// `None` for scalars and for index arithmetic.
    natural: SecondaryMap<Value, Option<Encoding>>,
    /// The layout that the operands of each op have when it runs in its natural one.
    agreed: SecondaryMap<Op, Option<Encoding>>,
    /// The tensors that are computed from broadcast vectors alone. No loaded data fixes their natural layout, so it is
    /// weak: it yields to the layout of any other operand.
    is_weak: SecondaryMap<Value, bool>,
    /// The matrices whose natural layout is that of a loaded vector which was broadcast.
    follows_a_vector: SecondaryMap<Value, bool>,
    /// The tensors that some use is sure to take in their natural layout.
    is_anchored: SecondaryMap<Value, bool>,
    /// The loads that the pipeliner can turn into asynchronous copies, as long as they stay coalesced.
    stageable: SecondaryMap<Value, bool>,
    /// The loaded indices of a loop that may get a producer, and what it computes from them on the way to an address.
    is_index: SecondaryMap<Value, bool>,
    /// The tiles that all warps copy in a loop that also loads a tensor of indices, such as page numbers.
    is_gathered: SecondaryMap<Value, bool>,
    costs: FxHashMap<(Value, Encoding), cost::Choice>,
    /// The layouts in which each value is used.
    demands: SecondaryMap<Value, Encodings>,
    /// The layouts in which each op runs.
    instances: SecondaryMap<Op, SmallVec<[demand::Instance; 1]>>,
    /// What stands for each value in each layout, once the IR is edited.
    versions: FxHashMap<(Value, Encoding), Value>,
    layouts: FxHashMap<(Type, Encoding), Rc<Layout>>,
}

impl<'a> Solver<'a> {
    fn new(ir: &'a mut Ir, num_warps: u32) -> Self {
        Self {
            axis: AxisAnalysis::new(ir),
            ir,
            num_warps,
            pinned: FxHashMap::default(),
            natural: SecondaryMap::new(),
            agreed: SecondaryMap::new(),
            is_weak: SecondaryMap::new(),
            follows_a_vector: SecondaryMap::new(),
            is_anchored: SecondaryMap::new(),
            stageable: SecondaryMap::new(),
            is_index: SecondaryMap::new(),
            is_gathered: SecondaryMap::new(),
            costs: FxHashMap::default(),
            demands: SecondaryMap::new(),
            instances: SecondaryMap::new(),
            versions: FxHashMap::default(),
            layouts: FxHashMap::default(),
        }
    }

    /// Leaves the IR ill-typed until it is edited.
    fn drop_conversions(&mut self, function: Op, num_stages: u32) {
        let ir = &mut *self.ir;
        let ops = function.descendants(ir);
        for &op in &ops {
            if let Role::Pinned | Role::Store = Role::of(ir, op) {
                for (index, operand) in (0..).zip(op.operands(ir)).filter(|(_, operand)| operand.ty(ir).is_tensor(ir)) {
                    self.pinned.extend(operand.encoding(ir).map(|encoding| (Use { op, index }, encoding)));
                }
            }
            if may_pipeline(ir, op, num_stages) {
                for load in op.find_all::<Load>(ir) {
                    self.stageable[load.out(ir)] = may_stage(ir, &self.axis, load);
                }
                // The pipeliner fetches an index into registers, whatever its layout.
                let may_have_producer = !op.find_all::<WarpGroupDot>(ir).is_empty();
                let indices = indices_in(ir, op);
                for &index in &indices {
                    (self.is_index[index], self.stageable[index]) = (may_have_producer, false);
                }
                let has_loaded_index = indices.iter().any(|index| index.defining_op::<Load>(ir).is_some());
                for load in op.find_all::<Load>(ir).into_iter().filter(|_| has_loaded_index && !may_have_producer) {
                    self.is_gathered[load.out(ir)] = self.stageable[load.out(ir)];
                }
            } else if op.opcode(ir) == Opcode::DescriptorLoad {
                self.stageable[op.result(ir)] = true;
            }
        }
        for op in ops {
            if let Some(conversion) = op.view::<ConvertLayout>(ir) {
                ir.replace_op(op, &[conversion.src(ir)]);
            }
        }
    }

    fn is_tensor(&self, value: Value) -> bool {
        value.ty(self.ir).is_tensor(self.ir)
    }

    fn tensors(&self, values: &[Value]) -> warploom_dialect::Values {
        values.iter().copied().filter(|&value| self.is_tensor(value)).collect()
    }

    /// The layout that `value` would have in `encoding`.
    fn layout(&mut self, value: Value, encoding: Encoding) -> Rc<Layout> {
        let ir = &*self.ir;
        let make = || Rc::new(encoding.layout(ir, value.shape(ir)));
        self.layouts.entry((value.ty(ir), encoding)).or_insert_with(make).clone()
    }

    /// Whether each thread has the same elements of `value` in both encodings.
    fn is_renaming(&mut self, value: Value, from: Encoding, to: Encoding) -> bool {
        self.layout(value, from).same_threads(&self.layout(value, to))
    }

    /// The layout for a value that nothing constrains. Each thread block of a cluster has all of it.
    fn plain(&mut self, value: Value) -> Encoding {
        self.plain_with(value, CtaLayout::along(value.shape(self.ir).len(), None, self.ir.num_ctas()))
    }

    fn plain_with(&mut self, value: Value, cta: CtaLayout) -> Encoding {
        let shape = value.shape(self.ir);
        let blocked = super::to_gpu::give_programs_to_warps(self.ir, shape, Blocked::plain(shape, self.num_warps, cta));
        self.ir.intern_encoding(EncodingKind::Blocked(blocked))
    }

    fn natural_or_plain(&mut self, value: Value) -> Encoding {
        self.natural[value].unwrap_or_else(|| self.plain(value))
    }
}

/// The tensors of a pipelined loop that lie between a load and the address of another, through ops that can run in any
/// layout.
fn indices_in(ir: &Ir, for_op: Op) -> Vec<Value> {
    let ops = for_op.descendants(ir);
    let mut is_movable = FxHashSet::default();
    let is_free = |op: Op, known: &FxHashSet<Value>| {
        let from_outside = |operand: &Value| !for_op.defines_inside(ir, *operand) || !operand.ty(ir).is_tensor(ir);
        Role::of(ir, op) == Role::Movable
            && op.operands(ir).iter().all(|operand| from_outside(operand) || known.contains(operand))
    };
    for &op in &ops {
        if is_free(op, &is_movable) {
            is_movable.extend(op.results(ir));
        }
    }
    let loads = ops.iter().filter(|op| op.opcode(ir) == Opcode::Load);
    let sources = slice::sources(ir, [].into_iter(), loads.flat_map(|load| load.operands(ir)).copied());
    sources.into_iter().filter(|value| is_movable.contains(value)).collect()
}
