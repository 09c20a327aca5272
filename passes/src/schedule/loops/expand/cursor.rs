//! A place in a ring that keeps its value through all the control flow around the ring's uses.

use rustc_hash::{FxHashMap, FxHashSet};
use warploom_dialect::ops::For;
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Type, Value};

use crate::driver::regions::empty_body;
use crate::schedule::rings;

#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub slot: Value,
    /// How many times it has gone round, modulo 2.
    pub phase: Value,
}

/// A cursor's value at each op that uses a slot, and at the end of their scope.
pub struct Cursors {
    pub at: FxHashMap<Op, Cursor>,
    pub last: Cursor,
}

impl Cursor {
    /// Makes a cursor that starts at zero in `scope`, and moves on after each run of any of `uses`.
    pub fn thread(ir: &mut Ir, scope: Block, uses: &[Op], slots: u32) -> Cursors {
        let on_the_way: FxHashSet<Op> = uses.iter().flat_map(|op| op.ancestors(ir)).collect();
        let first = scope.ops(ir).find(|op| on_the_way.contains(op)).expect("the uses are in their scope");
        let zero = Builder::before(ir, first).int(Type::I32, 0);
        let mut threader = Threader { uses, on_the_way, slots, at: FxHashMap::default() };
        let last = threader.block(ir, scope, Self { slot: zero, phase: zero });
        Cursors { at: threader.at, last }
    }

    pub fn advanced(self, b: &mut Builder<'_>, slots: u32) -> Self {
        let (slot, wraps) = rings::next_index(b, self.slot, slots);
        let flip = b.cast(Opcode::ExtUI, wraps, Type::I32);
        Self { slot, phase: b.binary(Opcode::XorI, self.phase, flip) }
    }

    /// In a ring of two slots, the cursor after `count` steps: its two lowest bits. A count of -1 gives the second slot
    /// in the phase before the first, which a new mbarrier counts as ended.
    pub fn of_two_slots(b: &mut Builder<'_>, count: Value, one: Value) -> Self {
        let (slot, rounds) = (b.binary(Opcode::AndI, count, one), b.binary(Opcode::ShrUI, count, one));
        Self { slot, phase: b.binary(Opcode::AndI, rounds, one) }
    }

    /// For a cursor that `for_op` carries: has it be `next` in the next trip.
    pub fn yield_next(self, ir: &mut Ir, for_op: For, next: Self) {
        for_op.set_yielded(ir, self.slot, next.slot);
        for_op.set_yielded(ir, self.phase, next.phase);
    }

    fn map(self, mut change: impl FnMut(Value) -> Value) -> Self {
        Self { slot: change(self.slot), phase: change(self.phase) }
    }

    fn append_to(self, ir: &mut Ir, op: Op) {
        [self.slot, self.phase].into_iter().for_each(|value| ir.push_operand(op, value));
    }
}

struct Threader<'a> {
    uses: &'a [Op],
    /// The uses, and the ops around them.
    on_the_way: FxHashSet<Op>,
    slots: u32,
    at: FxHashMap<Op, Cursor>,
}

impl Threader<'_> {
    fn block(&mut self, ir: &mut Ir, block: Block, mut cursor: Cursor) -> Cursor {
        for op in block.ops(ir).filter(|op| self.on_the_way.contains(op)).collect::<Vec<_>>() {
            cursor = if self.uses.contains(&op) {
                self.at.insert(op, cursor);
                cursor.advanced(&mut Builder::after(ir, op), self.slots)
            } else {
                self.through(ir, op, cursor)
            };
        }
        cursor
    }

    /// Passes the cursor through a loop or a conditional.
    fn through(&mut self, ir: &mut Ir, op: Op, cursor: Cursor) -> Cursor {
        let (is_loop, location) = (op.opcode(ir) != Opcode::If, op.location(ir));
        if is_loop {
            cursor.append_to(ir, op);
        } else if op.blocks(ir).count() == 1 {
            empty_body(ir, op, 1);
        }
        for block in op.blocks(ir).collect::<Vec<_>>() {
            let entering = if is_loop { cursor.map(|_| ir.append_arg(block, Type::I32, location)) } else { cursor };
            self.block(ir, block, entering).append_to(ir, block.terminator(ir));
        }
        cursor.map(|_| ir.append_result(op, Type::I32))
    }
}

/// Builds a loop that visits each slot once, from `first` on, and returns the cursor in it and the end of its body.
pub fn each_slot(b: &mut Builder<'_>, first: Cursor, slots: u32) -> (Cursor, Op) {
    let [zero, count, one] = [0, slots, 1].map(|number| b.int(Type::I32, number.into()));
    let for_op = For::build(b, &[], zero, count, one, &[]);
    let body = empty_body(b.ir, *for_op, 0);
    b.ir.append_arg(body, Type::I32, b.location);
    let (cursor, end) = (first.map(|start| for_op.carry(b.ir, start).0), body.terminator(b.ir));
    let next = cursor.advanced(&mut Builder::before(b.ir, end), slots);
    cursor.yield_next(b.ir, for_op, next);
    (cursor, end)
}
