//! Unrolling the short loops of a program whose loads all fit in registers.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use warploom_dialect::ops::For;
use warploom_dialect::{Block, Builder, Ir, Op, OpView, Opcode, Traits, ValueMap, Values};

use super::{Kind, Room};
use crate::analysis::resources::registers::Registers;
use crate::analysis::roots::Root;
use crate::analysis::stages::LOOP_STAGES;
use crate::schedule::memory_order::{TRIPS_OF, are_apart_between_trips};

const MAX_TRIPS: u64 = 8;
/// Of all trips of all loops.
const MAX_OPS: u64 = 2048;
/// For the results of reductions, and for what is loaded outside the loops.
const SPARE_REGISTERS: u64 = 4;

/// For each copy of an access, the access in the loop that it was copied from, and the number of its trip.
pub(super) type Origins = FxHashMap<Op, (Op, u64)>;

/// Whether `op` is a loop of a few trips whose author has not chosen its stages.
pub(super) fn is_short_loop(ir: &Ir, op: Op) -> bool {
    let trips = op.view::<For>(ir).and_then(|for_op| for_op.trip_count(ir));
    trips.is_some_and(|trips| trips <= MAX_TRIPS) && op.attr(ir, LOOP_STAGES).is_none()
}

/// The short loops of `block`, if one of them writes and all that they load fits in `room`.
pub(super) fn worthwhile_loops(ir: &Ir, block: Block, room: Room) -> Vec<For> {
    let mut registers = Registers::new(ir, room.num_warps);
    let kinds = |for_op: For| for_op.body(ir).ops(ir).map(|op| Kind::of(ir, op));
    let mut loops: Vec<For> = block.ops(ir).filter(|&op| is_short_loop(ir, op)).map(For::wrap).collect();
    // A reduction in a loop is better finished after it.
    loops.retain(|&for_op| kinds(for_op).all(|kind| kind != Kind::Fence && kind != Kind::Reduction));
    loops.retain(|&for_op| kinds(for_op).any(|kind| kind == Kind::Load));

    // Two loops that read one buffer are taken to read the same of it.
    let (mut kept, mut ops) = (FxHashMap::<Option<Root>, u64>::default(), 0);
    for &for_op in &loops {
        let (trips, mut loaded) = (for_op.trip_count(ir).unwrap_or(0), FxHashMap::<_, u64>::default());
        for load in for_op.body(ir).ops(ir).filter(|op| op.opcode(ir) == Opcode::Load) {
            let each_trip = registers.of(load.result(ir)).max(1);
            *loaded.entry(Root::accessed_by(ir, load)).or_default() += trips * u64::from(each_trip);
        }
        for (root, count) in loaded {
            let most = kept.entry(root).or_default();
            *most = count.max(*most);
        }
        ops += trips * for_op.descendants(ir).len() as u64;
    }
    let writes = loops.iter().any(|&for_op| kinds(for_op).any(|kind| kind == Kind::Write));
    let fits = kept.values().sum::<u64>() + SPARE_REGISTERS <= room.registers.into() && ops <= MAX_OPS;
    if writes && fits { loops } else { Vec::new() }
}

/// Replaces a short loop with a copy of its body for each trip.
pub(super) fn fully(ir: &mut Ir, for_op: For, origins: &mut Origins) {
    let mut body: Vec<Op> = for_op.body(ir).ops(ir).collect();
    body.pop();
    for &op in &body {
        if op.opcode(ir) == Opcode::Store && are_apart_between_trips(ir, op, op) {
            ir.set_attr(op, TRIPS_OF, op.index() as u32);
        }
    }
    let (trips, step) = (for_op.trip_count(ir).unwrap_or(0), for_op.step(ir));
    let (mut index, mut carried) = (for_op.lower(ir), Values::from(for_op.inits(ir)));
    let b = &mut Builder::before(ir, *for_op);
    for trip in 0..trips {
        let mut map = ValueMap::default();
        map.insert(for_op.induction_variable(b.ir), index);
        for_op.carried(b.ir).iter().zip(&carried).for_each(|(&argument, &value)| map.insert(argument, value));
        for &op in &body {
            let copy = b.clone_op(op, &mut map);
            if op.has(b.ir, Traits::READS_GLOBAL | Traits::WRITES_GLOBAL) {
                origins.insert(copy, (op, trip));
            }
        }
        carried = for_op.yielded(b.ir).iter().map(|&value| map.get(value)).collect();
        let next = index.constant_int(b.ir).zip(step.constant_int(b.ir)).map(|(index, step)| index.wrapping_add(step));
        index = b.int(index.ty(b.ir), next.expect("a loop with a trip count has constant bounds"));
    }
    ir.replace_op(*for_op, &carried);
}
