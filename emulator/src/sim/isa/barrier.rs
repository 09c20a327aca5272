//! Barriers and fences.

use crate::sim::Result;
use crate::sim::decoder::{Decoder, effect, no_effect, simple_effect};
use crate::sim::machine::{BarrierArrival, Reduction, Role};
use crate::sim::program::{Action, Flow};
use crate::sim::types::{B32, Space};

pub fn barrier(d: &mut Decoder) -> Result<Action> {
    if d.flag("warp") {
        d.require(&["sync"])?;
        d.members()?;
        return simple_effect(|cx| {
            cx.warp_mut().mark(Role::Threads);
            Ok(())
        });
    }
    d.converge();
    d.ignore(&["aligned", "cta"]);
    if d.flag("cluster") { cluster_barrier(d) } else { named_barrier(d) }
}

fn named_barrier(d: &mut Decoder) -> Result<Action> {
    let operation = d.one_of(&["sync", "arrive", "red"])?;
    let mut reduction = None;
    if operation == "red" {
        let kind = match d.one_of(&["popc", "and", "or"])? {
            "popc" => Reduction::Count,
            "and" => Reduction::All,
            _ => Reduction::Any,
        };
        let ty = d.ty()?;
        reduction = Some((kind, d.destination(ty)?));
    }
    let barrier = d.source(B32)?;
    let threads = d.optional_source(d.remaining().len() > usize::from(reduction.is_some()), B32)?;
    let vote = reduction.map(|_| d.predicate()).transpose()?;
    let waits = operation != "arrive";
    simple_effect(move |cx| {
        let barrier = cx.uniform(barrier, "the number of a barrier")? as usize;
        let threads = threads.map(|threads| cx.uniform(threads, "a thread count")).transpose()?;
        let ayes = vote.map_or(Ok(0), |vote| cx.predicate(vote, "a barrier"))?;
        let reduction = reduction.map(|(kind, result)| (kind, result, ayes));
        cx.arrive_at_barrier(BarrierArrival { barrier, threads: threads.map(|count| count as u32), waits, reduction })
    })
}

fn cluster_barrier(d: &mut Decoder) -> Result<Action> {
    if d.one_of(&["arrive", "wait"])? == "wait" {
        d.ignore(&["acquire"]);
        return effect(|cx| Ok(if cx.pass_cluster_barrier() { Flow::Next } else { Flow::Retry }));
    }
    let releases = d.any_of(&["release", "relaxed"]) != Some("relaxed");
    simple_effect(move |cx| cx.arrive_at_cluster_barrier(releases))
}

/// Global memory is sequentially consistent here, so only the proxy fence for shared memory does anything.
pub fn fence(d: &mut Decoder) -> Result<Action> {
    d.ignore_scope();
    d.ignore(&["gl", "sc", "acq_rel", "acquire", "release", "mbarrier_init"]);
    d.ignore(&["sync_restrict::shared::cta", "sync_restrict::shared::cluster"]);
    if !d.flag("proxy") {
        return no_effect();
    }
    match d.one_of(&["async", "async::generic", "tensormap::generic", "alias"])? {
        "async" | "async::generic" if d.space() != Space::Global => simple_effect(|cx| {
            cx.warp_mut().mark(Role::ProxyFence);
            Ok(())
        }),
        "tensormap::generic" if !d.remaining().is_empty() => {
            d.address(Space::Generic)?;
            d.immediate()?;
            no_effect()
        }
        _ => no_effect(),
    }
}
