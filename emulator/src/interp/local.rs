//! Shared and tensor memory, and the asynchronous work that is in flight on it.
//!
//! Asynchronous work takes effect at once, and locks the elements that it touches until a wait retires it. So a missing
//! wait is an error, and not a result that happens to be right.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use warploom_dialect::ops::{self, AsyncCopy, LocalDealloc, LocalStore, TmemStore, WarpGroupDotWait};
use warploom_dialect::{Diagnostic, Op, OpView, Opcode, Value};

use super::Result;
use super::datum::{Data, Datum, Elements, element_count, transposed};
use super::integer::Int;
use super::machine::Machine;

/// Some elements of a buffer.
#[derive(Clone)]
pub struct View {
    buffer: Rc<[Slot]>,
    /// Where each element, in row-major order, lies in the buffer.
    offsets: Rc<[usize]>,
}

/// Where a view starts. No other buffer has this place as long as the view exists.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    buffer: usize,
    offset: usize,
}

#[derive(Clone)]
struct Slot {
    bits: Cell<u64>,
    state: Cell<State>,
}

#[derive(Clone, Copy)]
enum State {
    Idle,
    /// An asynchronous copy is writing it.
    Filling,
    /// So many asynchronous dots and stores are reading it.
    Feeding(u32),
    Freed,
}

impl View {
    pub fn place(&self) -> Place {
        Place { buffer: self.buffer.as_ptr().addr(), offset: self.offsets[0] }
    }

    /// A view is a whole buffer or one slot of it, so two that overlap share the first element of one.
    pub fn overlaps(&self, other: &Self) -> bool {
        let has_start_of = |outer: &Self, inner: &Self| outer.offsets.contains(&inner.offsets[0]);
        Rc::ptr_eq(&self.buffer, &other.buffer) && (has_start_of(self, other) || has_start_of(other, self))
    }

    pub fn start_filling(&self) {
        self.change_state(|_| State::Filling);
    }

    pub fn start_reading(&self) {
        self.change_state(|state| State::Feeding(if let State::Feeding(readers) = state { readers + 1 } else { 1 }));
    }

    /// Ends one asynchronous access.
    pub fn retire(&self) {
        self.change_state(|state| match state {
            State::Feeding(readers @ 2..) => State::Feeding(readers - 1),
            _ => State::Idle,
        });
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.offsets.iter().map(|&offset| &self.buffer[offset])
    }

    fn change_state(&self, change: impl Fn(State) -> State) {
        self.slots().for_each(|slot| slot.state.update(&change));
    }
}

/// The work that no wait has retired, oldest first.
#[derive(Default)]
pub struct InFlight {
    uncommitted_copies: Vec<View>,
    copy_groups: VecDeque<Vec<View>>,
    /// The operands that each dot has in shared memory.
    dots: VecDeque<Vec<View>>,
    /// The source of each TMA store.
    stores: VecDeque<Vec<View>>,
}

impl InFlight {
    pub fn commit_copies(&mut self) {
        self.copy_groups.push_back(std::mem::take(&mut self.uncommitted_copies));
    }

    pub fn wait_for_copies(&mut self, pending: u32) {
        retire(&mut self.copy_groups, pending);
    }

    /// Gives up all copies, for an mbarrier to track.
    pub fn take_copies(&mut self) -> Vec<View> {
        self.commit_copies();
        self.copy_groups.drain(..).flatten().collect()
    }

    pub fn start_store(&mut self, source: View) {
        source.start_reading();
        self.stores.push_back(vec![source]);
    }

    pub fn wait_for_stores(&mut self, pending: u32) {
        retire(&mut self.stores, pending);
    }

    pub fn start_dot(&mut self, operands: Vec<View>) {
        operands.iter().for_each(View::start_reading);
        self.dots.push_back(operands);
    }

    pub fn wait_for_dots(&mut self, pending: u32) {
        retire(&mut self.dots, pending);
    }
}

fn retire(queue: &mut VecDeque<Vec<View>>, pending: u32) {
    queue.drain(..queue.len().saturating_sub(pending as usize)).flatten().for_each(|view| view.retire());
}

impl Machine<'_> {
    pub fn view(&self, memdesc: Value) -> Result<&View> {
        match self.datum(memdesc) {
            Datum::View(view) => Ok(view),
            Datum::MissingSlot(error) => Err(Diagnostic::clone(error)),
            _ => Err(self.misuse(memdesc, "a buffer")),
        }
    }

    /// The view that `op` reads or writes, if it may do so now.
    fn accessible(&self, op: Op, memdesc: Value, writes: bool) -> Result<&View> {
        let view = self.view(memdesc)?;
        // One `tcgen05` dot may follow another into an accumulator with no wait.
        let is_in_order = matches!(op.opcode(self.ir), Opcode::TcGen5Mma | Opcode::TcGen5MmaScaled);
        let is_accumulating = !is_in_order && self.mbarriers.is_accumulating(view);
        let problem = view.slots().find_map(|slot| match slot.state.get() {
            State::Filling => Some("that an asynchronous copy may still be writing; wait for the copy first"),
            State::Feeding(_) if writes => {
                Some("that an asynchronous dot or store may still be reading; wait for it first")
            }
            State::Freed => Some("that has been deallocated"),
            _ => None,
        });
        problem
            .or(is_accumulating.then_some("that an asynchronous dot may still be writing; wait for its mbarrier first"))
            .map_or(Ok(view), |problem| Err(op.error(self.ir, format!("`{}` uses memory {problem}", op.name(self.ir)))))
    }

    /// The elements of an operand of `op`, which may be a tensor or a memdesc.
    pub fn read(&self, op: Op, operand: Value) -> Result<Elements> {
        if operand.ty(self.ir).as_memdesc(self.ir).is_none() {
            return self.elements(operand);
        }
        Ok(self.accessible(op, operand, false)?.slots().map(|slot| slot.bits.get()).collect())
    }

    pub fn write(&self, op: Op, memdesc: Value, elements: &[u64]) -> Result<()> {
        self.accessible(op, memdesc, true)?.slots().zip(elements).for_each(|(slot, &bits)| slot.bits.set(bits));
        Ok(())
    }

    /// With no initial value the buffer holds all ones, so that a float that was never written is NaN.
    pub fn allocate(&self, op: Op) -> Result<Datum> {
        let (ir, out) = (self.ir, op.result(self.ir));
        let (count, ones) = (element_count(out.shape(ir)), Int::of(ir, out).wrap(u64::MAX));
        let contents = self.elements_or(op.operands(ir).first().copied(), ones, count)?;
        let buffer = contents.iter().map(|&bits| Slot { bits: bits.into(), state: State::Idle.into() }).collect();
        Ok(Datum::View(View { buffer, offsets: (0..count).collect() }))
    }

    pub fn deallocate(&self, op: LocalDealloc) -> Result<()> {
        self.accessible(*op, op.src(self.ir), true).map(|view| view.change_state(|_| State::Freed))
    }

    pub fn subview(&self, op: Op) -> Result<Datum> {
        let ir = self.ir;
        let (View { buffer, offsets }, shape) = (self.view(op.operand(ir, 0))?, op.operand(ir, 0).shape(ir));
        let offsets = match op.opcode(ir) {
            Opcode::MemDescIndex => {
                let (index, size) = (self.signed(op.operand(ir, 1))?, element_count(op.result(ir).shape(ir)));
                let slot = usize::try_from(index).ok().and_then(|index| offsets.chunks_exact(size).nth(index));
                let Some(slot) = slot else {
                    let message = format!("slot {index} is out of bounds: the buffer has {}", offsets.len() / size);
                    return Ok(Datum::MissingSlot(Rc::new(op.error(ir, message))));
                };
                slot.into()
            }
            Opcode::MemDescTrans => {
                let order = ops::MemDescTrans::wrap(op).order(ir);
                transposed(shape, &order).into_iter().map(|index| offsets[index]).collect()
            }
            _ => offsets.clone(),
        };
        Ok(Datum::View(View { buffer: buffer.clone(), offsets }))
    }

    pub fn local_store(&self, op: LocalStore) -> Result<()> {
        self.write(*op, op.dst(self.ir), &self.elements(op.src(self.ir))?)
    }

    pub fn tmem_store(&self, op: TmemStore) -> Result<()> {
        let ir = self.ir;
        if self.is_true(op.predicate(ir))? { self.write(*op, op.dst(ir), &self.elements(op.src(ir))?) } else { Ok(()) }
    }

    pub fn async_copy(&mut self, op: AsyncCopy) -> Result<()> {
        let ir = self.ir;
        let elements = self.load_masked(*op, op.dst(ir), op.src(ir), op.mask(ir), op.other(ir))?;
        self.write(*op, op.dst(ir), &elements)?;
        let view = self.view(op.dst(ir))?.clone();
        view.start_filling();
        self.in_flight.uncommitted_copies.push(view);
        Ok(())
    }

    pub fn wait_for_dots(&mut self, op: WarpGroupDotWait) -> Data {
        self.in_flight.wait_for_dots(op.pending(self.ir));
        self.data(op.inputs(self.ir))
    }
}
