//! Shared and tensor memory, and the asynchronous work that is in flight on it.
//!
//! Asynchronous work takes effect at once, and locks the elements that it touches until a wait retires it. So a missing
//! wait is an error, and not a result that happens to be right.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use warploom_dialect::ops::{self, AsyncCopy, LocalDealloc, LocalStore, TmemStore, WarpGroupDotWait};
use warploom_dialect::{Op, OpView, Opcode, Value};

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
    /// So many asynchronous dots are reading it.
    Feeding(u32),
    Freed,
}

impl View {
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
}

impl InFlight {
    pub fn commit_copies(&mut self) {
        self.copy_groups.push_back(std::mem::take(&mut self.uncommitted_copies));
    }

    pub fn wait_for_copies(&mut self, pending: u32) {
        retire(&mut self.copy_groups, pending);
    }

    pub fn start_dot(&mut self, operands: Vec<View>) {
        for view in &operands {
            view.change_state(|state| State::Feeding(if let State::Feeding(dots) = state { dots + 1 } else { 1 }));
        }
        self.dots.push_back(operands);
    }

    pub fn wait_for_dots(&mut self, pending: u32) {
        retire(&mut self.dots, pending);
    }
}

fn retire(queue: &mut VecDeque<Vec<View>>, pending: u32) {
    for view in queue.drain(..queue.len().saturating_sub(pending as usize)).flatten() {
        view.change_state(|state| match state {
            State::Feeding(dots @ 2..) => State::Feeding(dots - 1),
            _ => State::Idle,
        });
    }
}

impl Machine<'_> {
    pub fn view(&self, memdesc: Value) -> Result<&View> {
        match self.datum(memdesc) {
            Datum::View(view) => Ok(view),
            _ => Err(self.misuse(memdesc, "a buffer")),
        }
    }

    /// The view that `op` reads or writes, if it may do so now.
    fn accessible(&self, op: Op, memdesc: Value, writes: bool) -> Result<&View> {
        let view = self.view(memdesc)?;
        let problem = view.slots().find_map(|slot| match slot.state.get() {
            State::Filling => Some("that an asynchronous copy may still be writing; wait for the copy's group first"),
            State::Feeding(_) if writes => {
                Some("that an asynchronous dot may still be reading; wait for the dot first")
            }
            State::Freed => Some("that has been deallocated"),
            _ => None,
        });
        problem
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
                let outside = || format!("slot {index} is out of bounds: the buffer has {}", offsets.len() / size);
                slot.ok_or_else(|| op.error(ir, outside()))?.into()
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
        view.change_state(|_| State::Filling);
        self.in_flight.uncommitted_copies.push(view);
        Ok(())
    }

    pub fn wait_for_dots(&mut self, op: WarpGroupDotWait) -> Data {
        self.in_flight.wait_for_dots(op.pending(self.ir));
        self.data(op.inputs(self.ir))
    }
}
