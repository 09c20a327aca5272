//! Finds a tensor map that is rewritten while a tiled copy may still read it.
//!
//! A copy reads its map some time after it is issued. The read has ended once the copy's thread has waited for a bulk
//! group that was committed after it, which holds for loads too, or once a load has completed on its mbarrier.

use std::cell::Cell;
use std::rc::Rc;

use super::clocks::{Role, Stamp};
use super::context::Context;
use crate::sim::{Result, fault};

/// The event on its mbarrier with which a load has completed, once it has.
pub type Arrival = Rc<Cell<Option<Stamp>>>;

pub struct MapRead {
    line: u32,
    /// The copy's place among its warp's bulk operations.
    in_group: Stamp,
    arrival: Arrival,
}

impl Context<'_, '_> {
    /// Notes that a copy by `lane` will read the map at this global address.
    pub fn start_map_read(&mut self, map: u64, lane: usize) -> Arrival {
        let (line, arrival) = (self.line(), Arrival::default());
        let in_group = (self.warp().agent(Role::BulkReads), self.warp_mut().issue_bulk(lane));
        self.block_mut().map_reads.entry(map).or_default().push(MapRead { line, in_group, arrival: arrival.clone() });
        arrival
    }

    /// Before this warp writes to the map at this global address.
    pub fn check_map_is_idle(&mut self, map: u64) -> Result<()> {
        let reads = self.block_mut().map_reads.remove(&map).unwrap_or_default();
        let is_known = |(agent, time): Stamp| time <= self.warp().known.get(agent);
        let running = reads.iter().find(|read| !is_known(read.in_group) && !read.arrival.get().is_some_and(is_known));
        let Some(MapRead { line, .. }) = running else { return Ok(()) };
        Err(fault!(
            MissingWait,
            "this rewrites a tensor map that the bulk copy on line {line} may still read; have that copy's thread \
             run cp.async.bulk.commit_group and cp.async.bulk.wait_group.read first"
        ))
    }
}
