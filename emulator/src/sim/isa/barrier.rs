//! Barriers, fences, and the wait for registers.

use super::tensor_map;
use crate::sim::decoder::{Decoder, effect, no_effect, simple_effect};
use crate::sim::machine::{BarrierArrival, Reduction, Role};
use crate::sim::program::{Action, Flow};
use crate::sim::types::{B32, Space};
use crate::sim::{Result, ensure};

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
    d.ignore(&["cta"]);
    let is_aligned = d.flag("aligned") || d.mnemonic == "bar";
    if d.flag("cluster") { cluster_barrier(d) } else { named_barrier(d, is_aligned) }
}

fn named_barrier(d: &mut Decoder, is_aligned: bool) -> Result<Action> {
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
        let (threads, position) = (threads.map(|count| count as u32), (is_aligned && waits).then(|| cx.position()));
        cx.arrive_at_barrier(BarrierArrival { barrier, threads, waits, position, reduction })
    })
}

fn cluster_barrier(d: &mut Decoder) -> Result<Action> {
    if d.one_of(&["arrive", "wait"])? == "wait" {
        d.ignore(&["acquire"]);
        return effect(|cx| Ok(if cx.pass_cluster_barrier() { Flow::Next } else { Flow::Retry }));
    }
    let is_relaxed = d.any_of(&["release", "relaxed"]) == Some("relaxed");
    simple_effect(move |cx| cx.arrive_at_cluster_barrier(is_relaxed))
}

/// Global memory is sequentially consistent here, so fences matter only to the hazard checks.
pub fn fence(d: &mut Decoder) -> Result<Action> {
    d.ignore_scope();
    d.ignore(&["gl", "sc", "acq_rel", "acquire", "release", "mbarrier_init"]);
    d.ignore(&["sync_restrict::shared::cta", "sync_restrict::shared::cluster"]);
    if !d.flag("proxy") {
        return simple_effect(|cx| {
            cx.warp_mut().fence();
            Ok(())
        });
    }
    match d.one_of(&["async", "async::generic", "tensormap::generic", "alias"])? {
        "async" | "async::generic" => {
            let space = d.space();
            simple_effect(move |cx| {
                if space != Space::Global {
                    cx.fence_proxies(space != Space::Shared);
                }
                if matches!(space, Space::Global | Space::Generic) {
                    cx.fence_global_proxies();
                }
                Ok(())
            })
        }
        "tensormap::generic" if !d.remaining().is_empty() => tensor_map::acquire(d),
        _ => no_effect(),
    }
}

/// `setmaxnreg`. A warp that asks for more registers waits until others have given them back.
pub fn set_register_budget(d: &mut Decoder) -> Result<Action> {
    d.sync_aligned()?;
    d.require(&["u32"])?;
    let (grows, wanted) = (d.one_of(&["inc", "dec"])? == "inc", d.immediate()?);
    ensure!(matches!(wanted, 24..=256) && wanted % 8 == 0, Syntax, "expected a multiple of 8 from 24 to 256");
    let wanted = wanted as u32;
    effect(move |cx| {
        cx.warpgroup()?;
        let held = cx.warp().register_budget;
        ensure!(held == wanted || (held < wanted) == grows, Undefined, "the warp has {held} registers for each thread");
        let Some(left) = (cx.block().free_registers + held).checked_sub(wanted) else { return Ok(Flow::Retry) };
        cx.block_mut().free_registers = left;
        cx.warp_mut().register_budget = wanted;
        Ok(Flow::Next)
    })
}
