//! `cp.async`: each thread copies up to 16 bytes to shared memory, and waits for its own copies in groups.

use super::mbarrier::mbarriers;
use crate::sim::decoder::{Decoder, simple_effect};
use crate::sim::machine::{Access, AsyncCopy, Context, IN_FLIGHT, Kind, Signal, Timing, Unit, Version, lanes};
use crate::sim::program::Action;
use crate::sim::types::{B32, B64, Space};
use crate::sim::{Result, ensure};

pub fn decode(d: &mut Decoder) -> Result<Action> {
    match d.one_of(&["ca", "cg", "commit_group", "wait_group", "wait_all", "mbarrier"])? {
        "mbarrier" => arrive(d),
        "commit_group" => simple_effect(|cx| {
            commit(cx);
            Ok(())
        }),
        "wait_group" => {
            let pending = d.immediate()?;
            simple_effect(move |cx| {
                wait(cx, pending);
                Ok(())
            })
        }
        "wait_all" => simple_effect(|cx| {
            commit(cx);
            wait(cx, 0);
            Ok(())
        }),
        level => copy(d, level == "cg"),
    }
}

fn copy(d: &mut Decoder, bypasses_l1: bool) -> Result<Action> {
    ensure!((d.space(), d.space()) == (Space::Shared, Space::Global), Syntax, "expected .shared.global");
    let has_policy = d.cache_hints();
    let (target, source, size) = (d.address(Space::Shared)?, d.address(Space::Global)?, d.immediate()? as usize);
    ensure!(size == 16 || matches!(size, 4 | 8) && !bypasses_l1, Syntax, "it cannot copy {size} bytes");
    let ignore_source = d.next_is_predicate().then(|| d.predicate()).transpose()?;
    let source_size = d.optional_source(d.remaining().len() > usize::from(has_policy), B32)?;
    d.optional_source(has_policy, B64)?;
    simple_effect(move |cx| {
        let (targets, sources, timing) = (cx.addresses(target)?, cx.addresses(source)?, cx.device.timing());
        let ignored = ignore_source.map_or(Ok(0), |ignored| cx.predicate(ignored, "the size of a copy"))?;
        for lane in lanes(cx.active) {
            let valid = match source_size {
                Some(reg) => cx.certain(reg, "the size of a copy")?[lane] as usize,
                None if ignored >> lane & 1 == 1 => 0,
                None => size,
            };
            ensure!(valid <= size, Undefined, "the source size {valid} exceeds the copy's {size} bytes");
            let access = Access { unit: Unit::CpAsync, time: IN_FLIGHT, ..cx.access(Kind::Write, 1 << lane) };
            let mut data = [0; 16];
            if valid > 0 {
                cx.place(Space::Global, sources[lane], valid, size)?;
                cx.observe_global((sources[lane], valid), Access { kind: Kind::Read, ..access }, None)?;
                data[..valid].copy_from_slice(cx.device.global.read(sources[lane], valid)?);
            }
            let (block, offset) = cx.shared_place(Space::Shared, targets[lane], size, size)?;
            cx.observe_shared(block, (offset, size), access, Some(&data[..size]), None)?;
            if timing == Timing::Early {
                cx.block_mut().shared.store(offset, &data[..size], Version::Actual);
            }
            let (warp, data) = (cx.warp_mut(), (timing == Timing::Late).then_some(data));
            warp.copies_issued += 1;
            warp.copies.push(AsyncCopy {
                lane,
                serial: warp.copies_issued,
                group: warp.copy_groups[lane],
                offset,
                size,
                source: (sources[lane], valid),
                data,
            });
        }
        Ok(())
    })
}

fn commit(cx: &mut Context) {
    lanes(cx.active).for_each(|lane| cx.warp_mut().copy_groups[lane] += 1);
}

fn land(cx: &mut Context, due: impl Fn(&AsyncCopy) -> bool) {
    let rank = cx.rank();
    let cluster = &mut *cx.cluster;
    cluster.warps[cx.warp].land_copies(&mut cluster.blocks[rank].shared, &mut cluster.global_history, due);
}

fn wait(cx: &mut Context, pending: u64) {
    let (active, committed) = (cx.active, cx.warp().copy_groups);
    land(cx, |copy| active >> copy.lane & 1 == 1 && u64::from(committed[copy.lane] - copy.group) > pending);
}

/// `cp.async.mbarrier.arrive`: an arrival once the thread's copies so far have completed.
fn arrive(d: &mut Decoder) -> Result<Action> {
    d.require(&["arrive", "b64"])?;
    let (is_counted, space) = (d.flag("noinc"), d.space());
    let address = d.address(space)?;
    simple_effect(move |cx| {
        let (targets, last) = (mbarriers(cx, address)?, cx.warp().copies_issued);
        for &(lane, id) in &targets {
            cx.touch_mbarrier(id, 1 << lane)?;
            if !is_counted {
                cx.signal_mbarrier(id, Signal { arrivals: -1, ..Signal::default() })?;
            }
        }
        cx.defer(None, move |cx| {
            let active = cx.active;
            land(cx, |copy| active >> copy.lane & 1 == 1 && copy.serial <= last);
            let released = cx.warp_mut().release(false);
            targets.into_iter().try_for_each(|(_, id)| {
                cx.signal_mbarrier(id, Signal { arrivals: 1, releases: Some(&released), ..Signal::default() }).map(drop)
            })
        })
    })
}
