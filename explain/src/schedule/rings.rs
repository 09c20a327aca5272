//! Which buffers are filled by asynchronous copies, what each mbarrier says of them, and what to call them.

use std::collections::HashMap;

use warploom_dialect::ops::TmaLoad;
use warploom_dialect::{Ir, Op, Opcode, Value};
use warploom_passes::analysis::buffers::{Footprint, memdesc_operands, owner_of};

use crate::promises::parameter_of;
use crate::report::Ring;

/// What the end of an mbarrier's phase means. A ring is given by its allocation.
pub enum Signal {
    /// A tile has arrived in each of these rings.
    Full(Vec<Op>),
    /// A slot of each of these rings may be written again.
    Empty(Vec<Op>),
}

pub struct Rings {
    /// The copies into each ring, in the order of the text.
    copies: HashMap<Op, Vec<Op>>,
    /// By the allocation of the mbarriers.
    signals: HashMap<Op, Signal>,
}

impl Rings {
    /// The IR does not say what an mbarrier guards, so that is read from the order of the ops. A copy fills the slot
    /// that the last wait for a release has freed, and an arrival stands for the copies since the last arrival.
    pub fn new(ir: &Ir) -> Self {
        let ops = ir.root().descendants(ir);
        let barrier_of = |op: &Op| owner_of(ir, op.operand(ir, 0));
        let released = ops.iter().filter(|op| op.opcode(ir) == Opcode::Release).filter_map(barrier_of);
        let signals = released.map(|barrier| (barrier, Signal::Empty(Vec::new()))).collect();
        let mut this = Self { copies: HashMap::new(), signals };
        let (mut last_freed, mut unannounced) = (None, Vec::new());
        for op in ops {
            if let Some(ring) = destination(ir, op).and_then(|slot| owner_of(ir, slot)) {
                this.copies.entry(ring).or_default().push(op);
                this.link(last_freed, ring);
                match op.view::<TmaLoad>(ir) {
                    Some(copy) => this.link(owner_of(ir, copy.barrier(ir)), ring),
                    None => unannounced.push(ring),
                }
            }
            match op.opcode(ir) {
                Opcode::WaitBarrier if matches!(this.signal(ir, op.operand(ir, 0)), Some(Signal::Empty(_))) => {
                    last_freed = barrier_of(&op);
                }
                Opcode::CopiesArrive => unannounced.drain(..).for_each(|ring| this.link(barrier_of(&op), ring)),
                Opcode::AsyncCommit => unannounced.clear(),
                _ => {}
            }
        }
        this
    }

    /// An mbarrier that nothing releases says that the ring is full.
    fn link(&mut self, barrier: Option<Op>, ring: Op) {
        let Some(barrier) = barrier else { return };
        let (Signal::Full(rings) | Signal::Empty(rings)) =
            self.signals.entry(barrier).or_insert(Signal::Full(Vec::new()));
        if !rings.contains(&ring) {
            rings.push(ring);
        }
    }

    pub fn signal(&self, ir: &Ir, barrier: Value) -> Option<&Signal> {
        self.signals.get(&owner_of(ir, barrier)?)
    }

    pub fn copies_into(&self, ring: Op) -> &[Op] {
        self.copies.get(&ring).map_or(&[], Vec::as_slice)
    }
}

/// The slot that `op` fills, if it is an asynchronous copy.
pub fn destination(ir: &Ir, op: Op) -> Option<Value> {
    matches!(op.opcode(ir), Opcode::AsyncCopy | Opcode::TmaLoad).then(|| memdesc_operands(ir, op).last())?
}

/// The allocations that the ops inside `outer` use, in the order of their first use.
pub fn used_in(ir: &Ir, outer: Op) -> Vec<Op> {
    let mut buffers = Vec::new();
    for op in outer.descendants(ir) {
        for buffer in memdesc_operands(ir, op).filter_map(|view| owner_of(ir, view)) {
            if !buffers.contains(&buffer) {
                buffers.push(buffer);
            }
        }
    }
    buffers
}

/// The rings of some loops that run side by side. Each is named after the parameter that those loops fill it from.
pub struct Names<'a> {
    ir: &'a Ir,
    named: Vec<(Op, String)>,
}

impl<'a> Names<'a> {
    pub fn new(ir: &'a Ir, rings: &Rings, loops: &[Op]) -> Self {
        let (mut this, mut sources) = (Self { ir, named: Vec::new() }, Vec::new());
        for ring in loops.iter().flat_map(|&op| used_in(ir, op)) {
            let copies = rings.copies_into(ring);
            let own = copies.iter().find(|copy| copy.ancestors(ir).any(|outer| loops.contains(&outer)));
            let Some(&copy) = own.or(copies.first()).filter(|_| this.of(ring).is_none()) else { continue };
            let source = parameter_of(ir, copy).unwrap_or_else(|| "tile".into());
            let namesakes = sources.iter().filter(|&other| *other == source).count();
            let name = if namesakes == 0 { source.clone() } else { format!("{source} #{}", namesakes + 1) };
            sources.push(source);
            this.named.push((ring, name));
        }
        this
    }

    pub fn of(&self, ring: Op) -> Option<&str> {
        self.named.iter().find(|(other, _)| *other == ring).map(|(_, name)| name.as_str())
    }

    pub fn describe_rings(&self) -> Vec<Ring> {
        let ir = self.ir;
        let describe = |(ring, name): &(Op, String)| {
            let (footprint, ty) = (Footprint::of(ir, *ring)?, ring.results(ir)[0].ty(ir).as_memdesc(ir)?);
            Some(Ring {
                name: name.clone(),
                shape: ty.slots(ir).1.into(),
                element: ty.element.display(ir),
                slots: footprint.slots,
                bytes: footprint.bytes(),
            })
        };
        self.named.iter().filter_map(describe).collect()
    }
}
