//! The layout conversions that are left, and what each costs.

use warploom_dialect::layout::{self, EXCHANGE_LATENCY, Exchange};
use warploom_dialect::ops::ConvertLayout;
use warploom_passes::analysis::buffers::Footprint;
use warploom_passes::layout::assign_layouts::CLUSTER_LATENCY;
use warploom_passes::schedule::rows::load_early::is_in_overlap_version;

use super::layouts::Layouts;
use super::report::{Conversion, Route};
use super::trace::{Site, Trace, loop_depth};

pub fn list(trace: &Trace, file: &str, layouts: &mut Layouts) -> Vec<Conversion> {
    let ir = &trace.last;
    let describe = |op: ConvertLayout| {
        let (src, out) = (op.src(ir), op.out(ir));
        let (from, to, bytes) = (src.ty(ir).layout(ir)?, out.ty(ir).layout(ir)?, src.ty(ir).element_bytes(ir));
        let (method, cycles) = match layout::Conversion::choose(&from, &to, bytes) {
            layout::Conversion::Renaming => (Route::Renaming, 0.0),
            layout::Conversion::Shuffles(shuffles) => (Route::Shuffles, shuffles.cost),
            layout::Conversion::Exchange => {
                let Exchange { rounds, store, load, .. } =
                    Exchange::plan(&from, &to, bytes, trace.options.target.has_stmatrix());
                let (route, latency) = match from.block == to.block {
                    true => (Route::SharedMemory, EXCHANGE_LATENCY),
                    false => (Route::Cluster, CLUSTER_LATENCY),
                };
                (route, ((store.cost() + load.cost()) as f32 + latency) * (1 << rounds.len()) as f32)
            }
        };
        let mut users: Vec<_> = out.users(ir).map(|user| user.name(ir)).collect();
        users.sort_unstable();
        users.dedup();
        Some(Conversion {
            place: trace.place(Site::of(ir, *op), file),
            shape: src.shape(ir).into(),
            element: src.element(ir).display(ir),
            from: layouts.number(ir, src)?,
            to: layouts.number(ir, out)?,
            users,
            method,
            cycles: cycles.ceil() as u32,
            scratch_bytes: Footprint::of(ir, *op).map_or(0, |scratch| scratch.bytes()),
            loop_depth: loop_depth(ir, *op),
        })
    };
    let happens = |op: &ConvertLayout| !trace.streamed.contains(op) && !is_in_overlap_version(ir, **op);
    ir.root().find_all(ir).into_iter().filter(happens).filter_map(describe).collect()
}
