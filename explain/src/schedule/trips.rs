//! Which trip of a loop an op works for, counted from the trip that runs it.

use std::collections::HashMap;

use warploom_dialect::ops::{For, MemDescIndex};
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};
use warploom_passes::analysis::buffers::owner_of;

use super::rings::Rings;
use crate::trace::is_loop;

/// How many values are followed from a slot's index. Carried values may pass each other round for ever.
const MAX_FOLLOWED: usize = 64;

/// A slot's index, as a value that moves on by one slot in each trip, and a distance from that.
#[derive(Clone, Copy)]
struct Position {
    cursor: Value,
    offset: i64,
}

pub struct Trips<'a> {
    ir: &'a Ir,
    op: Op,
    /// For each cursor, the offset of the current trip's slot. It is 1 in a loop that advances before it reads.
    current: HashMap<Value, i64>,
}

impl<'a> Trips<'a> {
    /// Of the loop `op`. The newest of the `awaited` slots is the current trip's.
    pub fn new(ir: &'a Ir, op: Op, awaited: impl Iterator<Item = Value>) -> Self {
        let mut this = Self { ir, op, current: HashMap::new() };
        for slot in awaited {
            if let Some(Position { cursor, offset }) = this.position(slot) {
                let newest = this.current.entry(cursor).or_default();
                *newest = offset.max(*newest);
            }
        }
        this
    }

    /// The trip that a slot or an mbarrier belongs to.
    pub fn of_slot(&self, slot: Value) -> i64 {
        let Some(Position { cursor, offset }) = self.position(slot) else { return 0 };
        offset - self.current.get(&cursor).copied().unwrap_or(0)
    }

    /// A copy is ahead by as many trips as the prologue has copies into the same ring.
    pub fn of_copy(&self, rings: &Rings, slot: Value) -> i64 {
        let (ir, Some(ring), Some(block)) = (self.ir, owner_of(self.ir, slot), self.op.block(self.ir)) else {
            return 0;
        };
        let before_loop = |copy: &Op| copy.ancestor_in(ir, block).filter(|outer| outer.is_before(ir, self.op));
        let earlier = rings.copies_into(ring).iter().rev().filter_map(before_loop);
        earlier.take_while(|outer| !is_loop(outer.opcode(ir))).count() as i64
    }

    /// A load is ahead by as many trips as only carry its result on.
    pub fn of_load(&self, mut loaded: Value) -> i64 {
        let (ir, mut trips) = (self.ir, 0);
        for _ in 0..MAX_FOLLOWED {
            let Some(only) = loaded.only_use(ir) else { break };
            let yields_to = only.op.parent(ir).filter(|_| only.op.has(ir, Traits::TERMINATOR));
            loaded = match yields_to {
                Some(outer) if outer.opcode(ir) == Opcode::If => outer.results(ir)[only.index as usize],
                Some(outer) if let Some(for_op) = outer.view::<For>(ir).filter(|_| outer == self.op) => {
                    trips += 1;
                    for_op.body(ir).args(ir)[only.index as usize + 1]
                }
                _ => break,
            };
        }
        trips
    }

    fn position(&self, view: Value) -> Option<Position> {
        let ir = self.ir;
        let mut at = without_steps(ir, slot_index(ir, view)?);
        // A carried value that is yielded another one's position is where that one was a trip ago.
        for _ in 0..MAX_FOLLOWED {
            let Some(next) = self.yielded_for(at.cursor).map(|yielded| without_steps(ir, yielded)) else { break };
            if next.cursor == at.cursor || !self.op.blocks(ir).any(|body| body.args(ir).contains(&next.cursor)) {
                break;
            }
            at = Position { cursor: next.cursor, offset: at.offset + next.offset - 1 };
        }
        Some(at)
    }

    fn yielded_for(&self, carried: Value) -> Option<Value> {
        let (ir, body) = (self.ir, self.op.view::<For>(self.ir)?.body(self.ir));
        let index = body.args(ir)[1..].iter().position(|&arg| arg == carried)?;
        Some(body.terminator(ir).operand(ir, index))
    }
}

fn slot_index(ir: &Ir, mut view: Value) -> Option<Value> {
    loop {
        let op = view.op(ir)?;
        if let Some(slot) = op.view::<MemDescIndex>(ir) {
            return Some(slot.index(ir));
        }
        view = op.has(ir, Traits::VIEW).then(|| op.operand(ir, 0))?;
    }
}

/// Takes constant steps off an index, and the ways in which it wraps round at the end of a ring.
fn without_steps(ir: &Ir, index: Value) -> Position {
    let mut at = Position { cursor: index, offset: 0 };
    while let Some(op) = at.cursor.op(ir) {
        let constant = |place: usize| op.operand(ir, place).constant_int(ir);
        let (operand, step) = match op.opcode(ir) {
            Opcode::AddI if let Some(step) = constant(1) => (0, step),
            Opcode::SubI if let Some(step) = constant(1) => (0, -step),
            Opcode::AndI | Opcode::RemUI | Opcode::RemSI if constant(1).is_some() => (0, 0),
            Opcode::Select if constant(1) == Some(0) => (2, 0),
            Opcode::Select if constant(2) == Some(0) => (1, 0),
            _ => break,
        };
        at = Position { cursor: op.operand(ir, operand), offset: at.offset + step };
    }
    at
}
