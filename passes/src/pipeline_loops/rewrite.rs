//! Carrying out a [`Plan`].

use warploom_dialect::ops::{
    AsyncCommit, AsyncCopy, AsyncWait, ConvertLayout, IntPredicate, LocalAlloc, LocalDealloc, LocalLoad, MemDescIndex,
    WarpGroupDotWait,
};
use warploom_dialect::{Builder, Dims, Ir, MemDescType, Op, Opcode, Position, Type, Value, Values};

use super::STAGES;
use super::plan::{Plan, Staged};
use super::producer::{State, mask_in_range};
use crate::analysis::access::COPY_WIDTH;
use crate::analysis::buffers::allocation_of;

pub fn apply(ir: &mut Ir, plan: &Plan) {
    let for_op = plan.for_op;
    let b = &mut Builder::before(ir, *for_op);
    let rings: Vec<Value> = plan.loads.iter().map(|staged| allocate_ring(b, plan, staged)).collect();
    let mut state = plan.producer.first_state(b, for_op);
    for stage in 0..plan.distance() {
        let slot = b.int(Type::I32, stage.into());
        state = copy_one_iteration(b, plan, &rings, slot, &state);
    }
    let first_slots = [0, plan.distance() % plan.slots].map(|slot| b.int(Type::I32, slot.into()));
    let [read_slot, write_slot] = first_slots.map(|slot| for_op.carry(ir, slot).0);
    let carried: Values = state.values().into_iter().map(|value| for_op.carry(ir, value).0).collect();

    let top = &mut Builder::new(ir, Position::Start(for_op.body(ir)), for_op.location(ir));
    let wait = AsyncWait::build(top, Type::TOKEN, &[], plan.distance() - 1);
    let slots: Vec<Value> = rings.iter().map(|&ring| slot_of(top, ring, read_slot)).collect();
    let after_wait = top.position;
    let (token, last_load) = (wait.token(ir), last_load(ir, plan));

    // The copies start as soon as the slot that they fill is free.
    let end = Position::Before(for_op.body(ir).terminator(ir));
    let position = match plan.slots {
        _ if !plan.overlapped.is_empty() => {
            overlap_dots(ir, plan);
            end
        }
        slots if slots > plan.distance() => after_wait,
        1 => Position::After(last_load),
        _ => end,
    };
    let b = &mut Builder::new(ir, position, for_op.location(ir));
    let next = copy_one_iteration(b, plan, &rings, write_slot, &State::from_values(&carried));
    let next_read = next_slot(b, read_slot, plan.slots);
    let next_write = if plan.slots > plan.distance() { read_slot } else { next_read };
    let updates = carried.into_iter().zip(next.values()).chain([(read_slot, next_read), (write_slot, next_write)]);
    updates.for_each(|(carried, next)| for_op.set_yielded(ir, carried, next));

    for (staged, slot) in plan.loads.iter().zip(slots) {
        read_from_slot(ir, staged, slot, token);
    }
    drain(ir, plan, &rings);
}

fn last_load(ir: &Ir, plan: &Plan) -> Op {
    plan.loads
        .iter()
        .map(|staged| *staged.load)
        .reduce(|a, b| if a.is_before(ir, b) { b } else { a })
        .expect("a plan has loads")
}

fn allocate_ring(b: &mut Builder<'_>, plan: &Plan, staged: &Staged) -> Value {
    let loaded = staged.load.out(b.ir);
    let shape: Dims = std::iter::once(plan.slots).chain(loaded.shape(b.ir).iter().copied()).collect();
    let ty = MemDescType { mutable: true, ..MemDescType::shared(shape, loaded.element(b.ir), staged.encoding) };
    let ty = b.ir.memdesc_type(ty);
    let ring = LocalAlloc::build(b, ty, None);
    b.ir.set_location(*ring, staged.load.location(b.ir));
    b.ir.set_attr(*ring, STAGES, plan.stages);
    ring.out(b.ir)
}

fn slot_of(b: &mut Builder<'_>, ring: Value, index: Value) -> Value {
    let ring_type = ring.ty(b.ir).as_memdesc(b.ir).expect("a ring is a buffer");
    let shape = Dims::from(&ring_type.shape[1..]);
    let ty = b.ir.memdesc_type(MemDescType { alloc_shape: shape.clone(), shape, ..ring_type.clone() });
    MemDescIndex::build(b, ty, ring, index).out(b.ir)
}

fn next_slot(b: &mut Builder<'_>, slot: Value, slots: u32) -> Value {
    let [zero, one, count] = [0, 1, slots].map(|number| b.int(Type::I32, number.into()));
    let next = b.binary(Opcode::AddI, slot, one);
    let wraps = b.compare(IntPredicate::Eq, next, count);
    b.select(wraps, zero, next)
}

/// Starts the copies of the iteration that `state` stands at, as one group.
fn copy_one_iteration(b: &mut Builder<'_>, plan: &Plan, rings: &[Value], slot: Value, state: &State) -> State {
    let (map, next) = plan.producer.iterate(b, plan.for_op, state);
    let mut tokens = Values::new();
    for (Staged { load, width, .. }, &ring) in plan.loads.iter().zip(rings) {
        let (mask, dst) = (mask_in_range(b, *load, &map, state), slot_of(b, ring, slot));
        let copy = AsyncCopy::build(b, Type::TOKEN, map.get(load.ptr(b.ir)), dst, Some(mask), None);
        b.ir.set_location(*copy, load.location(b.ir));
        copy.set_cache(b.ir, load.cache(b.ir));
        copy.set_evict(b.ir, load.evict(b.ir));
        b.ir.set_attr(*copy, COPY_WIDTH, *width);
        tokens.push(copy.token(b.ir));
    }
    AsyncCommit::build(b, Type::TOKEN, &tokens);
    next
}

/// Makes the users of a load take its elements from `slot`, each in the layout that it wants.
fn read_from_slot(ir: &mut Ir, staged: &Staged, slot: Value, token: Value) {
    if let Some(buffer) = staged.direct {
        ir.replace_op(*buffer, &[slot]);
        make_views_mutable(ir, slot);
    }
    let loaded = staged.load.out(ir);
    let read_as =
        |ir: &mut Ir, ty: Type| LocalLoad::build(&mut Builder::before(ir, *staged.load), ty, slot, Some(token)).out(ir);
    for conversion in loaded.users(ir).filter_map(|user| user.view::<ConvertLayout>(ir)).collect::<Vec<_>>() {
        let read = read_as(ir, conversion.out(ir).ty(ir));
        ir.replace_op(*conversion, &[read]);
    }
    let read = read_as(ir, loaded.ty(ir));
    ir.replace_op(*staged.load, &[read]);
}

fn make_views_mutable(ir: &mut Ir, memdesc: Value) {
    for view in memdesc.users(ir).filter(|user| user.opcode(ir) == Opcode::MemDescTrans).collect::<Vec<_>>() {
        let out = view.result(ir);
        if let Some(ty) = out.ty(ir).as_memdesc(ir) {
            let ty = ir.memdesc_type(MemDescType { mutable: true, ..ty.clone() });
            ir.set_type(out, ty);
        }
        make_views_mutable(ir, out);
    }
}

/// Ends the body with a wait for the previous iteration's dots only.
fn overlap_dots(ir: &mut Ir, plan: &Plan) {
    let terminator = plan.for_op.body(ir).terminator(ir);
    plan.overlapped.iter().for_each(|dot| dot.set_async(ir, true));
    let yielded: Values =
        plan.overlapped.iter().map(|dot| dot.out(ir)).filter(|out| terminator.operands(ir).contains(out)).collect();
    wait_for(&mut Builder::before(ir, terminator), &yielded, &[], plan.overlapped.len() as u32);
}

/// Puts a wait between `accumulators` and their users. The buffers that the dots read stay allocated until then.
fn wait_for(b: &mut Builder<'_>, accumulators: &[Value], buffers: &[Value], pending: u32) {
    let inputs: Values = accumulators.iter().chain(buffers).copied().collect();
    let types: Vec<Type> = inputs.iter().map(|input| input.ty(b.ir)).collect();
    let wait = WarpGroupDotWait::build(b, &types, &inputs, pending);
    for (index, &accumulator) in accumulators.iter().enumerate() {
        b.ir.replace_uses_if(accumulator, wait.outs(b.ir)[index], |_, slot| slot.op != *wait);
    }
}

/// Behind the loop: waits for everything in flight, and frees the rings.
fn drain(ir: &mut Ir, plan: &Plan, rings: &[Value]) {
    let for_op = plan.for_op;
    let is_overlapped = |carried: Value| plan.overlapped.iter().any(|dot| dot.acc(ir) == carried);
    let carried = for_op.carried(ir).iter().zip(for_op.outs(ir));
    let accumulators: Values = carried.filter(|(carried, _)| is_overlapped(**carried)).map(|(_, &out)| out).collect();
    let operands = plan.overlapped.iter().flat_map(|dot| [dot.a(ir), dot.b(ir)]);
    let buffers = operands.filter_map(|operand| allocation_of(ir, operand)).map(|buffer| buffer.out(ir));
    let invariant: Values = buffers.filter(|buffer| !rings.contains(buffer)).collect();

    let b = &mut Builder::after(ir, *for_op);
    if !accumulators.is_empty() {
        wait_for(b, &accumulators, &invariant, 0);
    }
    AsyncWait::build(b, Type::TOKEN, &[], 0);
    for &ring in rings {
        LocalDealloc::build(b, ring);
    }
}
