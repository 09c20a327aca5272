//! Finds accesses to global memory by one cluster that nothing puts in order.
//!
//! They are warnings, not errors. Some change no result, such as a load by threads that hold a spare copy of an element
//! and never use it, and Triton's PTX has those. Different clusters are not compared.

use rustc_hash::FxHashMap;

use super::clocks::{Agent, Role, Stamp};
use super::context::Context;
use super::history::{Access, GRANULE, History, Kind, Observer, Unit, conflict, pieces};
use crate::sim::{Result, fault};

const GRANULES_PER_PAGE: usize = 16;

/// What one cluster has done to global memory.
#[derive(Default)]
pub struct GlobalHistory {
    pages: FxHashMap<usize, Box<[History; GRANULES_PER_PAGE]>>,
}

impl GlobalHistory {
    #[inline]
    fn granule(&mut self, index: usize) -> &mut History {
        &mut self.pages.entry(index / GRANULES_PER_PAGE).or_default()[index % GRANULES_PER_PAGE]
    }

    /// Stamps the read of a range that the `issuer`'s lanes left in flight with the time at which it completed.
    pub fn complete(&mut self, (address, size): (u64, usize), issuer: (Agent, u32), stamp: Stamp) {
        for (index, _, mask) in pieces(address as usize, size) {
            self.granule(index).complete(mask, issuer, stamp);
        }
    }
}

enum Hazard {
    Unordered(Access),
    /// A thread's write, with no proxy fence between it and a bulk copy.
    Unfenced(Access),
}

impl Context<'_, '_> {
    /// Checks and remembers an access to global memory that this warp makes or issues. `data` is what a thread is about
    /// to store.
    pub fn observe_global(&mut self, (address, size): (u64, usize), access: Access, data: Option<&[u8]>) -> Result<()> {
        let (present, warp) = (self.device.global.read(address, size)?, &self.cluster.warps[self.warp]);
        let known = &warp.known;
        let observer = Observer { agent: warp.agent(Role::Threads), lanes: access.lanes, known, pipeline: None };
        let (start, mut hazard) = (address as usize, None);
        for (index, part, mask) in pieces(start, size) {
            let history = self.cluster.global_history.granule(index);
            for (earlier, bytes, is_ordered) in history.conflicts(access.kind, mask, &observer) {
                let is_thread_write = earlier.unit == Unit::Thread && earlier.kind != Kind::Read;
                if is_ordered {
                    let fenced_until = || known.get(Agent::of(earlier.agent.warp(), Role::GlobalProxyFence));
                    if is_thread_write && !access.unit.is_generic_proxy() && earlier.time > fenced_until() {
                        hazard = Some(Hazard::Unfenced(*earlier));
                    }
                    continue;
                }
                // Where the threads of one store collide, any of them may win.
                let is_same_store = (earlier.line, earlier.trips) == (access.line, access.trips);
                let repeats = |data: &[u8]| {
                    let mut shared_bytes = part.clone().filter(|at| bytes >> (at % GRANULE) & 1 == 1);
                    shared_bytes.all(|at| data[at - start] == present[at - start])
                };
                let writes_agree = is_thread_write && data.is_some_and(|data| is_same_store || repeats(data));
                if !access.may_overtake(earlier, writes_agree) {
                    hazard = Some(Hazard::Unordered(*earlier));
                }
            }
            history.record(access, mask, &observer);
        }
        if let Some(hazard) = hazard {
            self.report(hazard, address, &access);
        }
        Ok(())
    }

    #[cold]
    fn report(&mut self, hazard: Hazard, address: u64, access: &Access) {
        let memory = self.device.global.describe(address);
        self.warn(|| match hazard {
            Hazard::Unordered(earlier) => conflict(&memory, true, access, &earlier),
            Hazard::Unfenced(Access { line, .. }) => fault!(
                MissingFence,
                "this touches {memory} through the async proxy, and line {line} wrote it through the generic proxy; \
                 put fence.proxy.async or fence.proxy.async.global between them"
            ),
        });
    }

    /// `fence.proxy.async` on global memory. It covers the warp's own writes, and the others' that it knows of.
    pub fn fence_global_proxies(&mut self) {
        let writers = 0..self.cluster.warps.len();
        let warp = self.warp_mut();
        warp.mark(Role::GlobalProxyFence);
        for writer in writers {
            let time = warp.known.get(Agent::of(writer, Role::Threads));
            warp.known.advance(Agent::of(writer, Role::GlobalProxyFence), time);
        }
    }
}
