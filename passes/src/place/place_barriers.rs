//! Places the barriers and proxy fences that shared memory needs, from what each op reads and writes.
//!
//! The state at each point is the bytes that some thread may have touched since the last barrier. An op that conflicts
//! with those gets a barrier before it. An asynchronous access counts from the wait that ends it: until then the
//! IR itself promises that nothing conflicts. Tensor cores and TMA go through another proxy than threads
//! do, so handing bytes to them needs a fence before the barrier too.
//!
//! Global memory is [ordered](memory_order) afterwards, by what these barriers leave to do.

use std::iter::successors;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warploom_dialect::ops::{
    AsyncWait, Barrier, FenceAsyncShared, Specialize, TakeTurn, TmaLoad, TmaStoreWait, WaitBarrier, WarpGroupDot,
    WarpGroupDotWait,
};
use warploom_dialect::{Block, Builder, Diagnostic, Ir, Op, OpView, Opcode, Position, Traits, Value};

use super::allocate_tensor_memory;
use crate::analysis::buffers::{
    Footprint, allocation_of, is_permanent, memdesc_operands, owner_of, reads_with_tensor_cores,
};
use crate::place::allocate_shared::OFFSET;
use crate::schedule::memory_order;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    for function in ir.functions().collect::<Vec<_>>() {
        let mut placer = Placer::new(ir, *function)?;
        match *function.body_region(placer.ir).blocks(placer.ir) {
            [body] => {
                placer.block(body, &mut State::default());
                memory_order::order_threads(ir, body);
                end_turns_before_barriers(ir, *function);
            }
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

/// A warpgroup that waited at a barrier during its turn would wait for one that is waiting for the turn.
fn end_turns_before_barriers(ir: &mut Ir, function: Op) {
    for take in function.find_all::<TakeTurn>(ir) {
        let after = || successors(take.next(ir), |op| op.next(ir));
        let Some(pass) = after().find(|op| op.opcode(ir) == Opcode::PassTurn) else { continue };
        let may_wait = |op: &Op| {
            op.opcode(ir) == Opcode::Barrier || !op.regions(ir).is_empty() || Footprint::of(ir, *op).is_some()
        };
        if let Some(barrier) = after().take_while(|&op| op != pass).find(may_wait) {
            ir.move_op(pass, Position::Before(barrier));
        }
    }
}

/// A range of bytes of shared memory: the first, and one past the last.
type Range = (u64, u64);
/// The columns of tensor memory count as bytes from here on.
const COLUMNS: u64 = 1 << 40;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Ranges(SmallVec<[Range; 4]>);

impl Ranges {
    fn one(range: Range) -> Self {
        Self(SmallVec::from_slice(&[range]))
    }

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
    /// Touched since the last fence, where the asynchronous proxy comes next.
    unfenced: Ranges,
    /// By asynchronous dots and copies that may not have ended.
    being_read: Ranges,
    being_stored: Ranges,
    being_written: Ranges,
    being_written_for_async_proxy: Ranges,
}

impl State {
    fn join(&mut self, other: &State) {
        self.read.add(&other.read);
        self.written.add(&other.written);
        self.unfenced.add(&other.unfenced);
        self.being_read.add(&other.being_read);
        self.being_stored.add(&other.being_stored);
        self.being_written.add(&other.being_written);
        self.being_written_for_async_proxy.add(&other.being_written_for_async_proxy);
    }

    fn pass_barrier(&mut self) {
        (self.read, self.written) = Default::default();
    }
}

struct Placer<'a> {
    ir: &'a mut Ir,
    /// The bytes that each allocating op owns, and whether the asynchronous proxy touches them.
    ranges: FxHashMap<Op, (Range, bool)>,
    /// Among the consumers: the same for the buffers that they share with the producer.
    rings: Option<FxHashMap<Op, (Range, bool)>>,
    /// The bytes that TMA writes.
    filled: Ranges,
    /// What is known to reach the head of each loop. Keeping it spares nested loops a fixed point for each outer trip.
    loop_heads: FxHashMap<Op, State>,
}

impl<'a> Placer<'a> {
    fn new(ir: &'a mut Ir, function: Op) -> Result<Self, Diagnostic> {
        let mut ranges = FxHashMap::<Op, (Range, bool)>::default();
        for op in function.descendants(ir) {
            if let Some(footprint) = Footprint::of(ir, op).filter(|_| !is_permanent(ir, op)) {
                let missing =
                    || op.error(ir, "this op has no place in shared memory; run --warploom-allocate-shared first");
                let offset = u64::from(op.get::<u32>(ir, OFFSET).ok_or_else(missing)?);
                ranges.insert(op, ((offset, offset + footprint.bytes()), false));
            }
            if let Some((footprint, first)) = allocate_tensor_memory::placement(ir, op)? {
                ranges.insert(op, ((COLUMNS + first, COLUMNS + first + footprint.bytes()), false));
            }
            if reads_with_tensor_cores(ir, op) || matches!(op.opcode(ir), Opcode::TmaLoad | Opcode::TmaStore) {
                for buffer in memdesc_operands(ir, op).filter_map(|operand| allocation_of(ir, operand)) {
                    ranges.entry(*buffer).and_modify(|(_, is_async)| *is_async = true);
                }
            }
        }
        // TMA also overwrites what earlier owners of the same bytes left there.
        let loads = function.find_all::<TmaLoad>(ir);
        let filled = loads.iter().filter_map(|load| ranges.get(&*allocation_of(ir, load.dst(ir))?));
        let filled = Ranges(filled.map(|&(range, _)| range).collect());
        ranges.values_mut().for_each(|(range, is_async)| *is_async |= filled.overlaps(&Ranges::one(*range)));
        Ok(Self { ir, ranges, rings: None, filled, loop_heads: FxHashMap::default() })
    }

    fn block(&mut self, block: Block, state: &mut State) {
        let mut next = block.first(self.ir);
        while let Some(op) = next {
            next = op.next(self.ir);
            match op.opcode(self.ir) {
                Opcode::For | Opcode::While => self.repeat(op, state),
                Opcode::If => self.branch(op, state),
                Opcode::Specialize => self.roles(Specialize::wrap(op), state),
                _ => self.access(op, state),
            }
        }
    }

    fn repeat(&mut self, op: Op, state: &mut State) {
        let blocks: Vec<Block> = op.blocks(self.ir).collect();
        // A consumer's loop has no barrier of its own, and nor need a loop of gathers have one. So what they need of the code
        // before them is settled there, once.
        let is_settled_early = |&inner: &Op| {
            inner.opcode(self.ir) == Opcode::GatherShared
                || self.rings.is_some() && reads_with_tensor_cores(self.ir, inner)
        };
        let is_unsettled =
            |inner: Op| [&state.written, &state.unfenced].iter().any(|bytes| bytes.overlaps(&self.touched(inner).0));
        let has_writes = !state.written.0.is_empty() || !state.unfenced.0.is_empty();
        let reads_unsettled =
            has_writes && op.descendants(self.ir).into_iter().filter(is_settled_early).any(is_unsettled);
        self.synchronise_if(reads_unsettled, op, state);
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

    /// The buffers that both roles see are guarded by mbarriers, and the producer shares no others.
    fn roles(&mut self, op: Specialize, state: &mut State) {
        self.synchronise_if(!state.written.0.is_empty() || !state.unfenced.0.is_empty(), *op, state);
        let consumers = op.consumers(self.ir).entry(self.ir);
        self.rings = Some(self.ranges.extract_if(|owner, _| owner.ancestor_in(self.ir, consumers).is_none()).collect());
        self.block(consumers, state);
    }

    fn access(&mut self, op: Op, state: &mut State) {
        let ir = &*self.ir;
        let (touched, for_async_proxy) = self.touched(op);
        let write = |state: &mut State| {
            state.written.add(&touched);
            state.unfenced.add(&for_async_proxy);
        };
        match op.opcode(ir) {
            Opcode::Barrier | Opcode::ClusterBarrier | Opcode::RoleBarrier => state.pass_barrier(),
            // The fence helps only threads that pass a barrier after it.
            Opcode::FenceAsyncShared => state.written.add(&std::mem::take(&mut state.unfenced)),
            Opcode::AsyncWait => {
                state.written.add(&state.being_written);
                state.unfenced.add(&state.being_written_for_async_proxy);
                if AsyncWait::wrap(op).pending(ir) == 0 {
                    (state.being_written, state.being_written_for_async_proxy) = Default::default();
                }
            }
            Opcode::WarpGroupDotWait => {
                state.read.add(&state.being_read);
                if WarpGroupDotWait::wrap(op).pending(ir) == 0 {
                    state.being_read = Ranges::default();
                }
            }
            Opcode::TmaStoreWait => {
                state.read.add(&state.being_stored);
                if TmaStoreWait::wrap(op).pending(ir) == 0 {
                    state.being_stored = Ranges::default();
                }
            }
            // Other warps may still be reading a ring when the next owner of its bytes comes to write them.
            Opcode::LocalDealloc if touched.0.is_empty() => {
                let ring = owner_of(ir, op.operand(ir, 0)).and_then(|owner| self.rings.as_ref()?.get(&owner));
                ring.into_iter().for_each(|&(range, _)| self.finish_reading(&Ranges::one(range), state));
            }
            _ if touched.0.is_empty() || op.has(ir, Traits::VIEW) => {}
            Opcode::LocalDealloc => {}
            Opcode::LocalAlloc | Opcode::TmemAlloc if op.operands(ir).is_empty() => {}
            Opcode::LocalAlloc | Opcode::LocalStore | Opcode::TmemAlloc | Opcode::TmemStore => {
                self.before_write(op, &touched, state);
                write(state);
            }
            Opcode::AsyncCopy => {
                self.before_write(op, &touched, state);
                state.being_written.add(&touched);
                state.being_written_for_async_proxy.add(&for_async_proxy);
            }
            Opcode::LocalLoad | Opcode::GatherShared | Opcode::TmemLoad | Opcode::StoreRuns => {
                self.synchronise_if(state.written.overlaps(&touched), op, state);
                self.finish_reading(&touched, state);
            }
            // One thread starts, arms and ends all mbarriers, so those ops need no barrier between them.
            Opcode::InitBarrier | Opcode::InvalBarrier => {
                state.written.0.retain(|range| !touched.0.contains(range));
                self.before_write(op, &touched, state);
                state.written.add(&touched);
                if op.opcode(self.ir) == Opcode::InitBarrier {
                    state.unfenced.add(&touched);
                }
            }
            // No thread may still be waiting for the phase before the one that this lets end.
            Opcode::BarrierExpect => self.before_write(op, &touched, state),
            Opcode::WaitBarrier => {
                let barrier = self.bytes_of(WaitBarrier::wrap(op).barrier(ir));
                self.synchronise_if(state.written.overlaps(&barrier), op, state);
                state.read.add(&barrier);
            }
            // Each thread waits for these on an mbarrier, so they leave nothing to order.
            Opcode::TmaLoad | Opcode::TcGen5Mma | Opcode::TcGen5MmaScaled => {
                let is_busy = [&state.read, &state.written, &state.unfenced].iter().any(|set| set.overlaps(&touched));
                self.synchronise_if(is_busy, op, state);
            }
            Opcode::TmaStore => {
                self.synchronise_if(state.written.overlaps(&touched) || state.unfenced.overlaps(&touched), op, state);
                state.being_stored.add(&touched);
            }
            Opcode::WarpGroupDot => {
                let is_async = WarpGroupDot::wrap(op).is_async(ir);
                self.synchronise_if(state.written.overlaps(&touched) || state.unfenced.overlaps(&touched), op, state);
                if is_async { state.being_read.add(&touched) } else { state.read.add(&touched) }
            }
            _ => {
                self.before_write(op, &touched, state);
                state.pass_barrier();
                self.finish_reading(&touched, state);
            }
        }
    }

    fn finish_reading(&self, bytes: &Ranges, state: &mut State) {
        state.read.add(bytes);
        if self.filled.overlaps(bytes) {
            state.unfenced.add(bytes);
        }
    }

    fn bytes_of(&self, memdesc: Value) -> Ranges {
        let owner = allocation_of(self.ir, memdesc).and_then(|alloc| self.ranges.get(&alloc));
        owner.map_or_else(Ranges::default, |&(range, _)| Ranges::one(range))
    }

    /// The bytes that `op` owns or has views of, and those among them that the asynchronous proxy touches.
    fn touched(&self, op: Op) -> (Ranges, Ranges) {
        let ir = &*self.ir;
        let viewed = memdesc_operands(ir, op).filter_map(|operand| owner_of(ir, operand));
        let (mut all, mut for_async_proxy) = (Ranges::default(), Ranges::default());
        for &(range, is_async) in viewed.chain([op]).filter_map(|owner| self.ranges.get(&owner)) {
            all.0.push(range);
            for_async_proxy.0.extend(is_async.then_some(range));
        }
        (all, for_async_proxy)
    }

    fn before_write(&mut self, op: Op, bytes: &Ranges, state: &mut State) {
        self.synchronise_if(state.read.overlaps(bytes) || state.written.overlaps(bytes), op, state);
    }

    /// Any fence that is owed goes before the barrier, which spares the tensor cores a barrier of their own.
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
