//! mbarriers, and the asynchronous work that reports to them.
//!
//! A phase ends when all its arrivals and all the bytes that they expect have come (PTX manual, "mbarrier"). The memory
//! that the work of a phase touches stays locked until a wait has seen that phase end. In a cluster, one barrier stands
//! for those of all thread blocks, which keep in step.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::{BarrierExpect, CopiesArrive, InitBarrier, InvalBarrier, Release, WaitBarrier};
use warploom_dialect::{Op, OpView, Opcode, Value};

use super::Result;
use super::datum::element_count;
use super::local::{Place, View};
use super::machine::Machine;

#[derive(Default)]
pub struct Mbarriers {
    by_place: FxHashMap<Place, Mbarrier>,
    /// The `tcgen05` dots that no wait has seen end, oldest first. They end in order.
    dots: VecDeque<TensorDot>,
    dots_started: u64,
}

struct Mbarrier {
    /// Keeps the barrier's place from being given to another buffer.
    _memory: View,
    count: u32,
    /// What the current phase still lacks. Bytes may come before they are expected.
    arrivals_left: u32,
    bytes_left: i64,
    is_odd_phase: bool,
    current: Work,
    ended: Work,
}

/// What reports to a phase.
#[derive(Default)]
struct Work {
    filled: Vec<View>,
    /// All `tcgen05` dots up to this number.
    last_dot: u64,
}

struct TensorDot {
    number: u64,
    operands: Vec<View>,
    accumulator: View,
}

impl Mbarriers {
    /// Whether a `tcgen05` dot may still be writing part of `view`.
    pub fn is_accumulating(&self, view: &View) -> bool {
        self.dots.iter().any(|dot| dot.accumulator.overlaps(view))
    }
}

impl Mbarrier {
    fn end_phase_if_complete(&mut self) {
        if self.arrivals_left == 0 && self.bytes_left == 0 {
            (self.arrivals_left, self.is_odd_phase) = (self.count, !self.is_odd_phase);
            self.ended.filled.append(&mut self.current.filled);
            self.ended.last_dot = self.current.last_dot;
        }
    }
}

impl Machine<'_> {
    pub fn init_barrier(&mut self, op: InitBarrier) -> Result<()> {
        let (memory, count) = (self.view(op.barrier(self.ir))?.clone(), op.count(self.ir));
        let (place, (current, ended)) = (memory.place(), Default::default());
        let barrier = Mbarrier {
            _memory: memory,
            count,
            arrivals_left: count,
            bytes_left: 0,
            is_odd_phase: false,
            current,
            ended,
        };
        self.mbarriers.by_place.insert(place, barrier);
        Ok(())
    }

    pub fn inval_barrier(&mut self, op: InvalBarrier) -> Result<()> {
        let place = self.view(op.barrier(self.ir))?.place();
        self.mbarriers.by_place.remove(&place);
        Ok(())
    }

    fn mbarrier(&mut self, op: Op, memdesc: Value) -> Result<&mut Mbarrier> {
        let (ir, place) = (self.ir, self.view(memdesc)?.place());
        let missing = || op.error(ir, format!("`{}` uses an mbarrier that is not initialised", op.name(ir)));
        self.mbarriers.by_place.get_mut(&place).ok_or_else(missing)
    }

    /// Arrives `count` times, after `report` has added this op's work to the phase.
    fn arrive(&mut self, op: Op, memdesc: Value, count: u32, report: impl FnOnce(&mut Mbarrier)) -> Result<()> {
        let ir = self.ir;
        let barrier = self.mbarrier(op, memdesc)?;
        let left = barrier.arrivals_left;
        let too_many = || op.error(ir, format!("this makes {count} arrivals at an mbarrier whose phase lacks {left}"));
        barrier.arrivals_left = left.checked_sub(count).ok_or_else(too_many)?;
        report(barrier);
        barrier.end_phase_if_complete();
        Ok(())
    }

    pub fn barrier_expect(&mut self, op: BarrierExpect) -> Result<()> {
        let ir = self.ir;
        if !self.is_true(op.predicate(ir))? {
            return Ok(());
        }
        self.arrive(*op, op.barrier(ir), 1, |barrier| barrier.bytes_left += i64::from(op.bytes(ir)))
    }

    /// Counts the bytes of `dst`, which TMA has just been told to fill. Each thread block counts those of its own part.
    pub fn count_bytes(&mut self, op: Op, memdesc: Value, dst: Value) -> Result<()> {
        let ir = self.ir;
        let own_shape = dst.encoding(ir).map(|encoding| encoding.cta_layout(ir).shape_per_cta(dst.shape(ir)));
        let bytes = element_count(&own_shape.unwrap_or_default()) as i64 * i64::from(dst.ty(ir).element_bytes(ir));
        let view = self.view(dst)?.clone();
        view.start_filling();
        self.arrive(op, memdesc, 0, |barrier| {
            barrier.bytes_left -= bytes;
            barrier.current.filled.push(view);
        })
    }

    pub fn copies_arrive(&mut self, op: CopiesArrive) -> Result<()> {
        let (copies, threads) = (self.in_flight.take_copies(), self.warps * WARP_SIZE);
        self.arrive(*op, op.barrier(self.ir), threads, |barrier| barrier.current.filled.extend(copies))
    }

    pub fn release(&mut self, op: Release) -> Result<()> {
        let ir = self.ir;
        let for_each_warp = match ir.num_ctas() {
            blocks @ 2.. if op.cluster(ir).0 => blocks,
            _ if op.each_thread(ir).0 => WARP_SIZE,
            _ => 1,
        };
        match self.is_true(op.predicate(ir))? {
            true => self.arrive(*op, op.barrier(ir), self.warps * for_each_warp, |_| {}),
            false => Ok(()),
        }
    }

    /// Locks the memory of an asynchronous `tcgen05` dot.
    pub fn start_tensor_dot(&mut self, operands: &[Value], accumulator: Value) -> Result<()> {
        let operands = operands.iter().map(|&operand| self.view(operand).cloned()).collect::<Result<Vec<_>>>()?;
        operands.iter().for_each(View::start_reading);
        let (accumulator, number) = (self.view(accumulator)?.clone(), self.mbarriers.dots_started + 1);
        self.mbarriers.dots_started = number;
        self.mbarriers.dots.push_back(TensorDot { number, operands, accumulator });
        Ok(())
    }

    /// Has all `tcgen05` dots so far report to a barrier.
    pub fn commit_tensor_dots(&mut self, op: Op, memdesc: Value) -> Result<()> {
        let last_dot = self.mbarriers.dots_started;
        self.arrive(op, memdesc, 1, |barrier| barrier.current.last_dot = last_dot)
    }

    pub fn retire_tensor_dots(&mut self, last: u64) {
        while let Some(dot) = self.mbarriers.dots.pop_front_if(|dot| dot.number <= last) {
            dot.operands.iter().for_each(View::retire);
        }
    }

    /// Whether `op` cannot run until another role has done something.
    pub fn must_wait(&mut self, op: Op) -> Result<bool> {
        let ir = self.ir;
        match op.opcode(ir) {
            Opcode::RoleBarrier => Ok(true),
            Opcode::WaitBarrier if self.is_enabled(WaitBarrier::wrap(op))? => {
                let wait = WaitBarrier::wrap(op);
                let awaits_odd_phase = self.signed(wait.phase(ir))? & 1 == 1;
                Ok(self.mbarrier(op, wait.barrier(ir))?.is_odd_phase == awaits_odd_phase)
            }
            _ => Ok(false),
        }
    }

    /// Unlocks the work of the phases that have ended. [`Machine::must_wait`] has seen to the waiting.
    pub fn wait_barrier(&mut self, op: WaitBarrier) -> Result<()> {
        if self.is_enabled(op)? {
            let Work { filled, last_dot } = std::mem::take(&mut self.mbarrier(*op, op.barrier(self.ir))?.ended);
            filled.iter().for_each(View::retire);
            self.retire_tensor_dots(last_dot);
        }
        Ok(())
    }

    fn is_enabled(&self, wait: WaitBarrier) -> Result<bool> {
        wait.predicate(self.ir).map_or(Ok(true), |predicate| self.is_true(predicate))
    }

    /// Says what the phase lacks for which `op` waits, if it is a wait at an mbarrier.
    pub fn awaited_by(&self, op: Op) -> Option<String> {
        let place = self.view(op.view::<WaitBarrier>(self.ir)?.barrier(self.ir)).ok()?.place();
        let Mbarrier { count, arrivals_left, bytes_left, .. } = self.mbarriers.by_place.get(&place)?;
        Some(format!("the mbarrier's phase lacks {arrivals_left} of {count} arrivals, and {bytes_left} bytes"))
    }
}
