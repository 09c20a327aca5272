//! `mbarrier` instructions.

use crate::sim::decoder::{Address, Decoder, effect, simple_effect};
use crate::sim::machine::{Context, LANES, MbarrierId, Signal, lanes};
use crate::sim::program::{Action, Flow};
use crate::sim::types::{B32, B64, Type};
use crate::sim::{Result, ensure};

/// The mbarrier that each active lane names.
pub fn mbarriers(cx: &Context, address: Address) -> Result<Vec<(usize, MbarrierId)>> {
    let addresses = cx.addresses(address)?;
    lanes(cx.active).map(|lane| Ok((lane, cx.mbarrier_at(address.space, addresses[lane])?))).collect()
}

pub fn decode(d: &mut Decoder) -> Result<Action> {
    d.require(&["b64"])?;
    d.ignore_scope();
    let is_relaxed = d.any_of(&["relaxed", "acquire", "release"]) == Some("relaxed");
    let operations = ["init", "inval", "arrive", "arrive_drop", "test_wait", "try_wait", "expect_tx", "complete_tx"];
    let (operation, space) = (d.one_of(&operations)?, d.space());
    match operation {
        "init" | "inval" => {
            let (address, count) = (d.address(space)?, d.optional_source(operation == "init", B32)?);
            simple_effect(move |cx| {
                mbarriers(cx, address)?.into_iter().try_for_each(|(lane, id)| {
                    let count = count.map(|count| cx.certain(count, "an mbarrier").map(|row| row[lane])).transpose()?;
                    cx.reset_mbarrier(id, lane, count)
                })
            })
        }
        "expect_tx" | "complete_tx" => {
            let (address, bytes, sign) =
                (d.address(space)?, d.source(B32)?, if operation == "expect_tx" { 1 } else { -1 });
            simple_effect(move |cx| {
                mbarriers(cx, address)?.into_iter().try_for_each(|(lane, id)| {
                    let bytes = sign * i64::from(cx.certain(bytes, "an mbarrier")?[lane] as u32);
                    cx.touch_mbarrier(id, 1 << lane)?;
                    cx.signal_mbarrier(id, Signal { bytes, ..Signal::default() }).map(drop)
                })
            })
        }
        "arrive" | "arrive_drop" => {
            let (expects_bytes, must_not_complete) = (d.flag("expect_tx"), d.flag("noComplete"));
            let (state, address) = (d.destination(B64)?, d.address(space)?);
            let count = d.optional_source(expects_bytes || !d.remaining().is_empty(), B32)?;
            let drops = operation == "arrive_drop";
            simple_effect(move |cx| {
                let (targets, mut phases) = (mbarriers(cx, address)?, [0; LANES]);
                targets.iter().try_for_each(|&(lane, id)| cx.touch_mbarrier(id, 1 << lane))?;
                let released = cx.warp_mut().release(is_relaxed);
                for (lane, id) in targets {
                    let count =
                        count.map_or(Ok(1), |count| cx.certain(count, "an mbarrier").map(|row| row[lane] as u32))?;
                    let (arrivals, bytes) = if expects_bytes { (1, count.into()) } else { (count.into(), 0) };
                    phases[lane] =
                        cx.signal_mbarrier(id, Signal { arrivals, bytes, drops, releases: Some(&released) })?;
                    let completed = cx.mbarrier(id)?.phase != phases[lane];
                    ensure!(!(completed && must_not_complete), Undefined, "a .noComplete arrival completes the phase");
                }
                cx.write(state, &phases);
                Ok(())
            })
        }
        _ => {
            let by_parity = d.flag("parity");
            let (result, address) = (d.destination(Type::Pred)?, d.address(space)?);
            let phase = d.source(if by_parity { B32 } else { B64 })?;
            d.optional_source(operation == "try_wait" && !d.remaining().is_empty(), B32)?;
            // A thread may be held up for any time, so both kinds of wait block until nothing else can run.
            effect(move |cx| {
                let (targets, phases) = (mbarriers(cx, address)?, *cx.certain(phase, "an mbarrier")?);
                let mut done = [0; LANES];
                for &(lane, id) in &targets {
                    let difference = cx.mbarrier(id)?.phase ^ phases[lane];
                    done[lane] = u64::from(if by_parity { difference & 1 != 0 } else { difference != 0 });
                }
                let all_done = lanes(cx.active).all(|lane| done[lane] != 0);
                if !all_done && !cx.cluster.waits_time_out {
                    return Ok(Flow::Retry);
                }
                for alike in targets.chunk_by(|a, b| (a.1, done[a.0]) == (b.1, done[b.0])) {
                    let (lane, id) = alike[0];
                    cx.touch_mbarrier(id, alike.iter().fold(0, |mask, (lane, _)| mask | 1 << lane))?;
                    if done[lane] != 0 {
                        let completed = cx.mbarrier(id)?.completed.clone();
                        cx.warp_mut().acquire(&completed, is_relaxed);
                    }
                }
                cx.write(result, &done);
                Ok(if all_done { Flow::Next } else { Flow::Yield })
            })
        }
    }
}
