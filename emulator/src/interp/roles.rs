//! The producer and the consumers of a `wl.specialize`, which take turns on one thread of the host.
//!
//! The producer gets as far ahead as its waits allow. So a wait that is missing on either side shows at once.

use warploom_dialect::ops::{LoadRuns, Specialize, StoreRuns};
use warploom_dialect::{Diagnostic, Op, Opcode, Value};

use super::Result;
use super::control::{Cursor, Stop};
use super::datum::{Data, Datum};
use super::local::InFlight;
use super::machine::Machine;

/// The bytes of a run of `wl.load_runs` and `wl.store_runs`.
const RUN_BYTES: u32 = 16;

struct Role {
    /// `None` once the role has ended.
    cursor: Option<Cursor>,
    warps: u32,
    in_flight: InFlight,
}

impl Machine<'_> {
    pub fn specialize(&mut self, op: Specialize) -> Result<()> {
        let ir = self.ir;
        let (consumer_warps, started_before) = (self.warps, std::mem::take(&mut self.in_flight));
        let mut start =
            |region, warps, in_flight| Role { cursor: Some(self.start(region, Data::new())), warps, in_flight };
        let mut roles = [
            start(op.producer(ir), op.producer_warps(ir), InFlight::default()),
            start(op.consumers(ir), consumer_warps, started_before),
        ];
        while roles.iter().any(|role| role.cursor.is_some()) {
            let steps_before = self.steps;
            roles.iter_mut().try_for_each(|role| self.take_turn(role))?;
            if self.steps == steps_before {
                self.meet(&mut roles)?;
            }
        }
        self.warps = consumer_warps;
        Ok(())
    }

    fn take_turn(&mut self, role: &mut Role) -> Result<()> {
        let Some(cursor) = &mut role.cursor else { return Ok(()) };
        self.warps = role.warps;
        std::mem::swap(&mut self.in_flight, &mut role.in_flight);
        let stop = self.resume(cursor)?;
        std::mem::swap(&mut self.in_flight, &mut role.in_flight);
        if let Stop::Ended(_) = stop {
            role.cursor = None;
        }
        Ok(())
    }

    /// Neither role can go on. That is a deadlock, unless both stand at a `wl.role_barrier`.
    fn meet(&mut self, roles: &mut [Role; 2]) -> Result<()> {
        let ir = self.ir;
        let waits: Vec<Op> = roles.iter().filter_map(|role| Some(role.cursor.as_ref()?.next)).collect();
        match waits[..] {
            [first, second] if [first, second].iter().all(|op| op.opcode(ir) == Opcode::RoleBarrier) => {}
            [first, second] => return Err(self.deadlock(first).note_at(ir, second, "the consumers wait here")),
            _ => return Err(self.deadlock(waits[0]).note("the other role has ended")),
        }
        for cursor in roles.iter_mut().filter_map(|role| role.cursor.as_mut()) {
            cursor.next = self.finish(cursor.next, Data::new());
        }
        Ok(())
    }

    pub fn deadlock(&self, wait: Op) -> Diagnostic {
        let error = wait.error(self.ir, format!("deadlock: this `{}` waits for ever", wait.name(self.ir)));
        match self.awaited_by(wait) {
            Some(missing) => error.note(missing),
            None => error,
        }
    }

    pub fn load_runs(&mut self, op: LoadRuns) -> Result<()> {
        let buffer = op.buffer(self.ir);
        let addresses = self.run_addresses(*op, buffer, false)?;
        let elements = self.load_or_zero(*op, buffer, addresses)?;
        self.write(*op, buffer, &elements)?;
        // It waits for its own copies by waiting for all.
        self.in_flight.commit_copies();
        self.in_flight.wait_for_copies(0);
        Ok(())
    }

    pub fn store_runs(&mut self, op: StoreRuns) -> Result<()> {
        let buffer = op.buffer(self.ir);
        let addresses = self.run_addresses(*op, buffer, op.by_element(self.ir).0)?;
        self.overwrite(*op, addresses, buffer)
    }

    /// Where the region of `op` puts each element of a matrix.
    fn run_addresses(&mut self, op: Op, matrix: Value, by_element: bool) -> Result<Vec<Option<u64>>> {
        let ir = self.ir;
        let (shape, bytes) = (matrix.shape(ir), matrix.ty(ir).element_bytes(ir));
        let run_length = if by_element { 1 } else { RUN_BYTES / bytes };
        let mut addresses = Vec::new();
        for row in 0..shape[0] {
            for column in (0..shape[1]).step_by(run_length as usize) {
                let corner = [row, column].map(|coordinate| Datum::scalar(coordinate.into()));
                let located = self.run_region(op, op.regions(ir)[0], corner.into())?;
                let [Datum::Elements(start), Datum::Elements(mask)] = &located[..] else {
                    return Err(self.unsupported(op));
                };
                let address = |index: u32| (mask[0] != 0).then(|| start[0].wrapping_add((index * bytes).into()));
                addresses.extend((0..run_length).map(address));
            }
        }
        Ok(addresses)
    }
}
