//! Carrying out a [`Plan`].

use cranelift_entity::EntityRef;
use warploom_dialect::ops::{AsyncCommit, AsyncWait, BarrierExpect, LocalDealloc, TmaLoad, WaitBarrier, WarpGroupDot};
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Traits, Type, Value, Values};

use super::{overlap, tensor_overlap};
use crate::analysis::stages::STAGES;
use crate::schedule::loops::address_slice::{State, mask_in_range};
use crate::schedule::loops::plan::one_role::{Plan, Source, Staged};
use crate::schedule::loops::plan::thread_copy;
use crate::schedule::memory_order::run_ahead::{RUNS_AHEAD, Writes};
use crate::schedule::rings;
use crate::schedule::tma::Mbarriers;

/// What the copies of a loop write to.
struct Storage {
    /// One for each staged load.
    rings: Vec<Value>,
    /// One for each slot, if the copy engine has a part.
    barriers: Option<Mbarriers>,
}

pub fn apply(ir: &mut Ir, plan: &Plan) {
    let for_op = plan.for_op;
    let b = &mut Builder::before(ir, *for_op);
    let storage = Storage::allocate(b, plan);
    let mut state = plan.producer.first_state(b, for_op);
    for stage in 0..plan.distance {
        let slot = b.int(Type::I32, stage.into());
        state = storage.fill(b, plan, slot, &state);
    }
    let initial = [0, plan.distance % plan.slots, 0].map(|number| b.int(Type::I32, number.into()));
    let [read_slot, write_slot, phase] = initial.map(|value| for_op.carry(ir, value).0);
    let carried: Values = state.values().into_iter().map(|value| for_op.carry(ir, value).0).collect();

    let top = &mut Builder::new(ir, Position::Start(for_op.body(ir)), for_op.location(ir));
    let token = plan.has_thread_copies().then(|| AsyncWait::build(top, Type::TOKEN, &[], plan.distance - 1));
    if let Some(barriers) = storage.barriers {
        let barrier = barriers.slot(top, read_slot);
        WaitBarrier::build(top, barrier, phase, None, &[]);
    }
    let slots: Vec<Value> = storage.rings.iter().map(|&ring| rings::slot(top, ring, read_slot)).collect();
    let after_wait = top.position;

    let position = first_free_position(ir, plan, after_wait);
    let b = &mut Builder::new(ir, position, for_op.location(ir));
    let mut next = State::from_values(&carried);
    if plan.refills(b.ir) {
        let (count, has_writes) = (b.ir.op_capacity(), !Writes::of(b.ir, *for_op).is_empty());
        next = storage.fill(b, plan, write_slot, &next);
        let is_new_read = |op: &Op| op.index() >= count && op.has(b.ir, Traits::READS_GLOBAL);
        for read in for_op.body(b.ir).ops(b.ir).filter(|op| has_writes && is_new_read(op)).collect::<Vec<_>>() {
            b.ir.set_attr(read, RUNS_AHEAD, true);
        }
    } else if plan.has_thread_copies() {
        // The wait counts groups, so each iteration still ends one.
        AsyncCommit::build(b, Type::TOKEN, &[]);
    }
    let (next_read, wraps) = rings::next_index(b, read_slot, plan.slots);
    let next_write = if plan.slots > plan.distance { read_slot } else { next_read };
    let flip = b.cast(Opcode::ExtUI, wraps, Type::I32);
    let counters = [(read_slot, next_read), (write_slot, next_write), (phase, b.binary(Opcode::XorI, phase, flip))];
    for (carried, next) in carried.into_iter().zip(next.values()).chain(counters) {
        for_op.set_yielded(ir, carried, next);
    }

    for (staged, slot) in plan.loads.iter().zip(slots) {
        rings::read_from_slot(ir, staged.load, staged.direct, slot, token.map(|wait| wait.token(ir)));
    }
    drain(ir, plan, &storage);
}

/// Where in the body the slot that the copies fill has had its last reader.
fn first_free_position(ir: &mut Ir, plan: &Plan, after_wait: Position) -> Position {
    let end = Position::Before(plan.for_op.body(ir).terminator(ir));
    let last_load = plan.loads.iter().map(|staged| staged.load).reduce(|a, b| if a.is_before(ir, b) { b } else { a });
    match plan.slots {
        _ if !plan.overlapped.is_empty() => {
            overlap::start(ir, plan.for_op, &plan.overlapped);
            end
        }
        slots if slots > plan.distance && !tensor_overlap::may_overlap(ir, plan.for_op) => {
            early_dot(ir, plan).map_or(after_wait, Position::After)
        }
        // With deeper rings the copies can wait, which lets reads and dots interleave and keeps fewer registers live.
        1 => last_load.map_or(end, Position::After),
        _ => end,
    }
}

/// The first dot, if it can start as soon as the copies have arrived. The next copies then start in its shadow.
fn early_dot(ir: &Ir, plan: &Plan) -> Option<Op> {
    let first = plan.for_op.body(ir).ops(ir).find_map(|op| op.view::<WarpGroupDot>(ir))?;
    let slots: Vec<_> = plan.loads.iter().filter_map(|staged| staged.direct).collect();
    let is_in_place = |operand| overlap::is_in_place(ir, plan.for_op, &slots, operand);
    (is_in_place(first.a(ir)) && is_in_place(first.b(ir))).then_some(*first)
}

impl Storage {
    fn allocate(b: &mut Builder<'_>, plan: &Plan) -> Self {
        let mut ring_for = |staged: &Staged| {
            let ring = rings::allocate_for(b, plan.slots, staged.load.result(b.ir), staged.encoding);
            b.ir.set_attr(*ring, STAGES, plan.stages);
            ring.out(b.ir)
        };
        let rings = plan.loads.iter().map(&mut ring_for).collect();
        Self { rings, barriers: (plan.bulk_bytes(b.ir) > 0).then(|| Mbarriers::start(b, plan.slots, 1)) }
    }

    /// Starts the copies of the iteration that `state` stands at.
    fn fill(&self, b: &mut Builder<'_>, plan: &Plan, slot: Value, state: &State) -> State {
        let (map, next) = plan.producer.iterate(b, plan.for_op, state);
        let barrier = self.barriers.map(|barriers| barriers.slot(b, slot));
        if let Some(barrier) = barrier {
            BarrierExpect::build(b, barrier, state.in_range, plan.bulk_bytes(b.ir));
        }
        let mut tokens = Values::new();
        for (staged, &ring) in plan.loads.iter().zip(&self.rings) {
            let dst = rings::slot(b, ring, slot);
            let copy = match staged.source {
                Source::Pointers { load, width } => {
                    let mask = mask_in_range(b, load, &map, state);
                    let copy = thread_copy::start_copy(b, load, width, (map.get(load.ptr(b.ir)), Some(mask)), dst);
                    tokens.push(copy.token(b.ir));
                    *copy
                }
                Source::Descriptor(load) => {
                    let indices: Values = load.indices(b.ir).iter().map(|&index| map.get(index)).collect();
                    let barrier = barrier.expect("a loop with descriptor loads has mbarriers");
                    *TmaLoad::build(b, map.get(load.desc(b.ir)), &indices, barrier, dst, state.in_range)
                }
            };
            b.ir.set_location(copy, staged.load.location(b.ir));
        }
        if !tokens.is_empty() {
            AsyncCommit::build(b, Type::TOKEN, &tokens);
        }
        next
    }
}

/// Behind the loop: waits for everything in flight, and frees the rings.
fn drain(ir: &mut Ir, plan: &Plan, storage: &Storage) {
    let b = &mut Builder::after(ir, *plan.for_op);
    overlap::finish(b, plan.for_op, &plan.overlapped, &storage.rings);
    if plan.has_thread_copies() {
        AsyncWait::build(b, Type::TOKEN, &[], 0);
    }
    storage.barriers.into_iter().for_each(|barriers| barriers.end(b));
    storage.rings.iter().for_each(|&ring| _ = LocalDealloc::build(b, ring));
}
