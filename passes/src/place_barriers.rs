//! Places the barriers and proxy fences that shared memory needs, from what each op reads and writes.
//!
//! The state at each point is the bytes that some thread may have touched since the last barrier. An op that conflicts
//! with those gets a barrier in front of it. An asynchronous access counts from the wait that ends it: until then the
//! IR itself promises that nothing conflicts. Tensor cores read through another proxy than threads write through, so
//! those writes need a fence in front of the barrier too.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warploom_dialect::ops::{AsyncWait, Barrier, FenceAsyncShared, LocalAlloc, WarpGroupDot, WarpGroupDotWait};
use warploom_dialect::{Block, Builder, Diagnostic, Ir, Op, OpView, Opcode, Traits};

use crate::allocate_shared::OFFSET;
use crate::analysis::buffers::{Footprint, allocation_of, memdesc_operands};

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    for function in ir.functions().collect::<Vec<_>>() {
        let mut placer = Placer::new(ir, *function)?;
        match *function.body_region(placer.ir).blocks(placer.ir) {
            [body] => placer.block(body, &mut State::default()),
            _ if placer.ranges.is_empty() => {}
            _ => {
                return Err(
                    function.error(ir, "barriers cannot be placed across branches between blocks; use `scf` ops")
                );
            }
        }
    }
    Ok(())
}

/// A range of bytes of shared memory: the first, and one past the last.
type Range = (u64, u64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Ranges(SmallVec<[Range; 4]>);

impl Ranges {
    fn overlaps(&self, other: &Ranges) -> bool {
        self.0.iter().any(|a| other.0.iter().any(|b| a.0 < b.1 && b.0 < a.1))
    }

    fn add(&mut self, other: &Ranges) {
        self.0.extend_from_slice(&other.0);
        self.0.sort_unstable();
        self.0.dedup();
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct State {
    /// Since the last barrier.
    read: Ranges,
    written: Ranges,
    /// Written for tensor cores to read, since the last fence.
    unfenced: Ranges,
    /// By asynchronous dots and copies that may not have ended.
    being_read: Ranges,
    being_written: Ranges,
    being_written_for_tensor_cores: Ranges,
}

impl State {
    fn join(&mut self, other: &State) {
        self.read.add(&other.read);
        self.written.add(&other.written);
        self.unfenced.add(&other.unfenced);
        self.being_read.add(&other.being_read);
        self.being_written.add(&other.being_written);
        self.being_written_for_tensor_cores.add(&other.being_written_for_tensor_cores);
    }

    fn pass_barrier(&mut self) {
        (self.read, self.written) = Default::default();
    }
}

struct Placer<'a> {
    ir: &'a mut Ir,
    /// The bytes that each allocating op owns, and whether tensor cores read them.
    ranges: FxHashMap<Op, (Range, bool)>,
    /// What is known to reach the head of each loop. Keeping it spares nested loops a fixed point for each outer trip.
    loop_heads: FxHashMap<Op, State>,
}

impl<'a> Placer<'a> {
    fn new(ir: &'a mut Ir, function: Op) -> Result<Self, Diagnostic> {
        let mut ranges = FxHashMap::<Op, (Range, bool)>::default();
        for op in function.descendants(ir) {
            if let Some(footprint) = Footprint::of(ir, op) {
                let missing =
                    || op.error(ir, "this op has no place in shared memory; run --warploom-allocate-shared first");
                let offset = u64::from(op.get::<u32>(ir, OFFSET).ok_or_else(missing)?);
                ranges.insert(op, ((offset, offset + footprint.bytes()), false));
            }
            if op.opcode(ir) == Opcode::WarpGroupDot {
                for buffer in memdesc_operands(ir, op).filter_map(|operand| allocation_of(ir, operand)) {
                    ranges.entry(*buffer).and_modify(|(_, is_operand)| *is_operand = true);
                }
            }
        }
        Ok(Self { ir, ranges, loop_heads: FxHashMap::default() })
    }

    fn block(&mut self, block: Block, state: &mut State) {
        let mut next = block.first(self.ir);
        while let Some(op) = next {
            next = op.next(self.ir);
            match op.opcode(self.ir) {
                Opcode::For | Opcode::While => self.repeat(op, state),
                Opcode::If => self.branch(op, state),
                _ => self.access(op, state),
            }
        }
    }

    fn repeat(&mut self, op: Op, state: &mut State) {
        let blocks: Vec<Block> = op.blocks(self.ir).collect();
        let mut head = self.loop_heads.remove(&op).unwrap_or_default();
        head.join(state);
        loop {
            let mut current = head.clone();
            for &block in &blocks {
                self.block(block, &mut current);
                state.join(&current);
            }
            current.join(&head);
            if current == head {
                break;
            }
            head = current;
        }
        self.loop_heads.insert(op, head);
    }

    fn branch(&mut self, op: Op, state: &mut State) {
        let arms: Vec<Block> = op.blocks(self.ir).collect();
        let mut otherwise = state.clone();
        arms.iter().zip([&mut *state, &mut otherwise]).for_each(|(&arm, state)| self.block(arm, state));
        state.join(&otherwise);
    }

    fn access(&mut self, op: Op, state: &mut State) {
        let ir = &*self.ir;
        let (touched, for_tensor_cores) = self.touched(op);
        let write = |state: &mut State| {
            state.written.add(&touched);
            state.unfenced.add(&for_tensor_cores);
        };
        match op.opcode(ir) {
            Opcode::Barrier => state.pass_barrier(),
            // The fence helps only threads that pass a barrier after it.
            Opcode::FenceAsyncShared => state.written.add(&std::mem::take(&mut state.unfenced)),
            Opcode::AsyncWait => {
                state.written.add(&state.being_written);
                state.unfenced.add(&state.being_written_for_tensor_cores);
                if AsyncWait::wrap(op).pending(ir) == 0 {
                    (state.being_written, state.being_written_for_tensor_cores) = Default::default();
                }
            }
            Opcode::WarpGroupDotWait => {
                state.read.add(&state.being_read);
                if WarpGroupDotWait::wrap(op).pending(ir) == 0 {
                    state.being_read = Ranges::default();
                }
            }
            _ if touched.0.is_empty() || op.has(ir, Traits::VIEW) => {}
            Opcode::LocalDealloc => {}
            Opcode::LocalAlloc if LocalAlloc::wrap(op).src(ir).is_none() => {}
            Opcode::LocalAlloc | Opcode::LocalStore => {
                self.before_write(op, &touched, state);
                write(state);
            }
            Opcode::AsyncCopy => {
                self.before_write(op, &touched, state);
                state.being_written.add(&touched);
                state.being_written_for_tensor_cores.add(&for_tensor_cores);
            }
            Opcode::LocalLoad => {
                self.synchronise_if(state.written.overlaps(&touched), op, state);
                state.read.add(&touched);
            }
            Opcode::WarpGroupDot => {
                let is_async = WarpGroupDot::wrap(op).is_async(ir);
                self.synchronise_if(state.written.overlaps(&touched) || state.unfenced.overlaps(&touched), op, state);
                if is_async { state.being_read.add(&touched) } else { state.read.add(&touched) }
            }
            _ => {
                self.before_write(op, &touched, state);
                state.pass_barrier();
                state.read.add(&touched);
            }
        }
    }

    /// The bytes that `op` owns or has views of, and those among them that tensor cores read.
    fn touched(&self, op: Op) -> (Ranges, Ranges) {
        let ir = &*self.ir;
        let viewed = memdesc_operands(ir, op).filter_map(|operand| allocation_of(ir, operand)).map(|alloc| *alloc);
        let (mut all, mut for_tensor_cores) = (Ranges::default(), Ranges::default());
        for &(range, is_operand) in viewed.chain([op]).filter_map(|owner| self.ranges.get(&owner)) {
            all.0.push(range);
            for_tensor_cores.0.extend(is_operand.then_some(range));
        }
        (all, for_tensor_cores)
    }

    fn before_write(&mut self, op: Op, bytes: &Ranges, state: &mut State) {
        self.synchronise_if(state.read.overlaps(bytes) || state.written.overlaps(bytes), op, state);
    }

    /// Any fence that is owed goes in front of the barrier, which spares the tensor cores a barrier of their own.
    fn synchronise_if(&mut self, conflicts: bool, op: Op, state: &mut State) {
        if !conflicts {
            return;
        }
        let placed = op.prev(self.ir).filter(|prev| prev.opcode(self.ir) == Opcode::Barrier);
        let barrier = placed.unwrap_or_else(|| *Barrier::build(&mut Builder::before(self.ir, op)));
        if !std::mem::take(&mut state.unfenced).0.is_empty() {
            FenceAsyncShared::build(&mut Builder::before(self.ir, barrier), false);
        }
        state.pass_barrier();
    }
}
