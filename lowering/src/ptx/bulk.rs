//! TMA's instructions, its tensor maps, and the mbarriers that it signals.

use super::expr::spelled;
use super::print::{Piece, Printer, put};
use super::{Address, Reg, Regs, Ty};

#[derive(Clone, Debug)]
pub enum Bulk {
    InitBarrier {
        barrier: Address,
        count: u32,
    },
    InvalBarrier {
        barrier: Address,
    },
    ArriveExpecting {
        barrier: Address,
        bytes: u32,
    },
    Arrive {
        barrier: Address,
        /// Whether the address is one in the whole cluster's shared memory.
        is_remote: bool,
    },
    /// One of the expected arrivals, once the thread's `cp.async`s so far have ended.
    CopiesArrive {
        barrier: Address,
    },
    /// Sets `done` if the phase of this parity has ended. It may give up before that.
    TryWait {
        done: Reg,
        barrier: Address,
        parity: Reg,
    },
    /// Coordinates run from the innermost dimension.
    Load {
        dst: Address,
        map: Reg,
        coordinates: Regs,
        barrier: Address,
        /// A bit for each thread block that gets the box.
        multicast: Option<Reg>,
    },
    Store {
        map: Reg,
        coordinates: Regs,
        src: Address,
    },
    Commit,
    /// Until at most `pending` groups are still reading their sources.
    WaitForReads {
        pending: u32,
    },
    WaitForWrites {
        pending: u32,
    },
    /// Sets a field of a tensor map in shared memory, for one dimension if it has several.
    Replace {
        map: Address,
        field: TensorMapField,
        dim: Option<u32>,
        value: Reg,
    },
    /// A warp copies a tensor map to global memory and releases it to TMA.
    Publish {
        dst: Reg,
        src: Address,
    },
    Acquire {
        map: Reg,
    },
    Prefetch {
        map: Reg,
    },
}

spelled! {
    TensorMapField {
        Address = "global_address", Rank = "rank", BoxDim = "box_dim", GlobalDim = "global_dim",
        GlobalStride = "global_stride", ElementStride = "element_stride", ElementType = "elemtype",
        Interleave = "interleave_layout", Swizzle = "swizzle_mode", Fill = "fill_mode",
    }
}

impl Bulk {
    pub(super) fn for_each_input(&self, mut visit: impl FnMut(Reg, bool)) {
        let (registers, literal): (Regs, _) = match self {
            Self::InitBarrier { barrier, .. }
            | Self::InvalBarrier { barrier }
            | Self::Arrive { barrier, .. }
            | Self::CopiesArrive { barrier }
            | Self::ArriveExpecting { barrier, .. } => (Regs::from_slice(&[barrier.base]), None),
            Self::TryWait { barrier, parity, .. } => (Regs::from_slice(&[barrier.base]), Some(*parity)),
            Self::Load { dst, map, coordinates, barrier, multicast } => {
                (coordinates.iter().copied().chain([dst.base, *map, barrier.base]).chain(*multicast).collect(), None)
            }
            Self::Store { map, coordinates, src } => {
                (coordinates.iter().copied().chain([*map, src.base]).collect(), None)
            }
            Self::Replace { map, value, .. } => (Regs::from_slice(&[map.base]), Some(*value)),
            Self::Publish { dst, src } => (Regs::from_slice(&[*dst, src.base]), None),
            Self::Acquire { map } | Self::Prefetch { map } => (Regs::from_slice(&[*map]), None),
            Self::Commit | Self::WaitForReads { .. } | Self::WaitForWrites { .. } => return,
        };
        registers.into_iter().for_each(|reg| visit(reg, false));
        literal.into_iter().for_each(|reg| visit(reg, true));
    }
}

impl Piece for &Bulk {
    fn write(&self, p: &mut Printer<'_>) {
        match **self {
            Bulk::InitBarrier { barrier, count } => put!(p, "mbarrier.init.shared::cta.b64 ", barrier, ", ", count),
            Bulk::InvalBarrier { barrier } => put!(p, "mbarrier.inval.shared::cta.b64 ", barrier),
            Bulk::ArriveExpecting { barrier, bytes } => {
                put!(p, "mbarrier.arrive.expect_tx.shared::cta.b64 _, ", barrier, ", ", bytes);
            }
            Bulk::Arrive { barrier, is_remote } => {
                put!(p, "mbarrier.arrive.shared::", if is_remote { "cluster" } else { "cta" }, ".b64 _, ", barrier);
            }
            Bulk::CopiesArrive { barrier } => put!(p, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 ", barrier),
            Bulk::TryWait { done, barrier, parity } => {
                put!(
                    p,
                    "mbarrier.try_wait.parity.shared::cta.b64 ",
                    done,
                    ", ",
                    barrier,
                    ", ",
                    (parity, Some(Ty::U32))
                );
            }
            Bulk::Load { dst, map, ref coordinates, barrier, multicast } => {
                let is_local = multicast.is_none() && p.function.target.emulates_cluster_copies();
                let space = if is_local { "cta" } else { "cluster" };
                put!(p, "cp.async.bulk.tensor.", coordinates.len() as u32, "d.shared::", space, ".global");
                put!(
                    p,
                    ".mbarrier::complete_tx::bytes",
                    if multicast.is_some() { ".multicast::cluster " } else { " " }
                );
                put!(p, dst, ", [", map, ", ", &coordinates[..], "], ", barrier);
                multicast.into_iter().for_each(|blocks| put!(p, ", ", blocks));
            }
            Bulk::Store { map, ref coordinates, src } => {
                put!(p, "cp.async.bulk.tensor.", coordinates.len() as u32, "d.global.shared::cta.bulk_group");
                put!(p, " [", map, ", ", &coordinates[..], "], ", src);
            }
            Bulk::Commit => put!(p, "cp.async.bulk.commit_group"),
            Bulk::WaitForReads { pending } => put!(p, "cp.async.bulk.wait_group.read ", pending),
            Bulk::WaitForWrites { pending } => put!(p, "cp.async.bulk.wait_group ", pending),
            Bulk::Replace { map, field, dim, value } => {
                let ty = p.class(value).untyped();
                put!(p, "tensormap.replace.tile.", field.name(), ".shared::cta.b1024", ty, " ", map, ", ");
                dim.into_iter().for_each(|dim| put!(p, dim, ", "));
                put!(p, (value, Some(ty)));
            }
            Bulk::Publish { dst, src } => {
                put!(p, "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned");
                put!(p, " [", dst, "], ", src, ", 128");
            }
            Bulk::Prefetch { map } => put!(p, "prefetch.tensormap [", map, "]"),
            Bulk::Acquire { map } => put!(p, "fence.proxy.tensormap::generic.acquire.gpu [", map, "], 128"),
        }
    }
}
