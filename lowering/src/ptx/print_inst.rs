//! Writing the instructions that have effects.

use warploom_dialect::ops::{CacheModifier, EvictionPolicy};

use super::function::Guarded;
use super::print::{Piece, Printer, put};
use super::{Chunk, CopyWidth, GlobalHints, Inst, Matrix, Space, Team, Ty, Wgmma, WgmmaA};

impl Printer<'_> {
    pub(super) fn guarded(&mut self, Guarded { guard, inst, .. }: &Guarded) {
        match inst {
            Inst::Label(label) => return put!(self, *label, ":\n"),
            Inst::RolledLoop(label) => return put!(self, *label, ":\n\t.pragma \"nounroll\";\n"),
            Inst::Foreign(foreign) => return put!(self, &**foreign),
            _ => {}
        }
        match *guard {
            Some((guard, wanted)) => put!(self, if wanted { "\t@" } else { "\t@!" }, guard, " "),
            None => put!(self, "\t"),
        }
        self.inst(inst);
        put!(self, ";\n");
    }

    fn inst(&mut self, inst: &Inst) {
        match *inst {
            Inst::Compute(reg) => self.compute(reg),
            Inst::Move { dst, src } => {
                let ty = self.move_type(dst);
                put!(self, "mov", ty, " ", dst, ", ", (src, Some(ty)));
            }
            Inst::Label(_) | Inst::RolledLoop(_) | Inst::Foreign(_) => {
                unreachable!("these have no guard and no semicolon")
            }
            Inst::Branch(target) => put!(self, "bra ", target),
            Inst::Return => put!(self, "ret"),
            Inst::Trap => put!(self, "trap"),
            Inst::Load { space, ref chunk, address } => {
                self.access(false, space, chunk);
                put!(self, " ", chunk, ", ", address);
            }
            Inst::Store { space, ref chunk, address } => {
                self.access(true, space, chunk);
                put!(self, " ", address, ", ", chunk);
            }
            Inst::Prefetch(address) => put!(self, "prefetch.global.L2 ", address),
            Inst::CpAsync { dst, src, width, valid } => {
                let (cache, bytes) = match width {
                    CopyWidth::Four => ("ca", "4"),
                    CopyWidth::Eight => ("ca", "8"),
                    CopyWidth::Sixteen { through_l1 } => (if through_l1 { "ca" } else { "cg" }, "16"),
                };
                put!(self, "cp.async.", cache, ".shared.global ", dst, ", ", src, ", ", bytes);
                valid.into_iter().for_each(|valid| put!(self, ", ", valid));
            }
            Inst::CpAsyncCommit => put!(self, "cp.async.commit_group"),
            Inst::CpAsyncWait { pending } => put!(self, "cp.async.wait_group ", pending),
            Inst::LoadMatrix(ref matrix) => put!(self, "ldmatrix", matrix, &matrix.regs[..], ", ", matrix.address),
            Inst::StoreMatrix(ref matrix) => put!(self, "stmatrix", matrix, matrix.address, ", ", &matrix.regs[..]),
            Inst::Shuffle { mode, dst, src, lane } => {
                put!(self, "shfl.sync.", mode.name(), ".b32 ", dst, ", ", src, ", ", (lane, Some(Ty::U32)), ", 31, -1");
            }
            Inst::VoteAny { dst, src } => put!(self, "vote.sync.any.pred ", dst, ", ", src, ", -1"),
            Inst::WarpReduce { op, ty, dst, src } => {
                put!(self, "redux.sync.", op.name(), ty, " ", dst, ", ", src, ", -1")
            }
            Inst::Atomic(ref atomic) => put!(self, &**atomic),
            Inst::Bulk(ref bulk) => put!(self, bulk),
            Inst::ShrinkRegisters(count) => put!(self, "setmaxnreg.dec.sync.aligned.u32 ", count),
            Inst::GrowRegisters(count) => put!(self, "setmaxnreg.inc.sync.aligned.u32 ", count),
            Inst::ClusterArrive => put!(self, "barrier.cluster.arrive.aligned"),
            Inst::ClusterWait => put!(self, "barrier.cluster.wait.aligned"),
            Inst::LaunchDependents => put!(self, "griddepcontrol.launch_dependents"),
            Inst::WaitForPrerequisites => put!(self, "griddepcontrol.wait"),
            Inst::Barrier(Team::Block) => put!(self, "bar.sync 0"),
            Inst::Barrier(Team::Threads(count)) => put!(self, "bar.sync 1, ", count),
            // Each role has its own copy of this barrier, and `bar.sync` requires one instruction for all.
            Inst::Barrier(Team::Roles(count)) => put!(self, "barrier.sync 2, ", count),
            Inst::Barrier(Team::Producer(count)) => put!(self, "bar.sync 3, ", count),
            Inst::Turn { warpgroup, waits } => {
                put!(self, if waits { "bar.sync " } else { "bar.arrive " }, 4 + warpgroup, ", 256")
            }
            Inst::Barrier(Team::Warp) => put!(self, "bar.warp.sync -1"),
            Inst::FenceProxyAsyncGlobal => put!(self, "fence.proxy.async.global"),
            Inst::FenceProxyAsync => put!(self, "fence.proxy.async.shared::cta"),
            Inst::Mma(ref mma) => {
                put!(
                    self,
                    mma.types.mma_name(mma.scales.map(|(form, _)| form)).as_str(),
                    " ",
                    &mma.d[..],
                    ", ",
                    &mma.a[..]
                );
                put!(self, ", ", &mma.b[..], ", ", &mma.c[..]);
                for scale in mma.scales.into_iter().flat_map(|(_, scales)| scales) {
                    put!(self, ", ", &[scale.word][..], ", {", scale.byte, ", ", scale.holder, "}");
                }
            }
            Inst::Tcgen05(ref inst) => put!(self, &**inst),
            Inst::WgmmaFence => put!(self, "wgmma.fence.sync.aligned"),
            Inst::Wgmma(ref wgmma) => self.wgmma(wgmma),
            Inst::WgmmaCommit => put!(self, "wgmma.commit_group.sync.aligned"),
            Inst::WgmmaWait { pending } => put!(self, "wgmma.wait_group.sync.aligned ", pending),
        }
    }

    fn access(&mut self, is_store: bool, space: Space, chunk: &Chunk) {
        put!(self, if is_store { "st" } else { "ld" });
        match space {
            Space::Cluster => put!(self, ".shared::cluster"),
            Space::Generic => {}
            Space::Shared => put!(self, ".shared"),
            Space::Global(GlobalHints { volatile: true, .. }) => put!(self, ".volatile.global"),
            Space::Global(hints) => put!(self, ".global", cache_qualifier(hints, is_store)),
        }
        if chunk.regs.len() > 1 {
            put!(self, ".v", chunk.regs.len() as u32);
        }
        put!(self, chunk.ty);
    }

    fn wgmma(&mut self, wgmma: &Wgmma) {
        put!(self, wgmma.types.wgmma_name().as_str(), " ", &wgmma.acc[..], ", ");
        match &wgmma.a {
            WgmmaA::Registers(regs) => put!(self, &regs[..]),
            WgmmaA::Shared { descriptor, .. } => put!(self, *descriptor),
        }
        put!(self, ", ", wgmma.b, ", ", wgmma.use_acc);
        if wgmma.types.acc != Ty::S32 {
            put!(self, ", 1, 1");
        }
        if matches!(wgmma.types.a, Ty::F16 | Ty::BF16) {
            if let WgmmaA::Shared { transposed, .. } = wgmma.a {
                put!(self, ", ", u32::from(transposed));
            }
            put!(self, ", ", u32::from(wgmma.b_transposed));
        }
    }
}

/// An access takes a cache operator or an eviction priority, not both. Both are hints, so one that does not apply is
/// dropped.
pub(super) fn cache_qualifier(hints: GlobalHints, is_store: bool) -> &'static str {
    match (hints.cache, is_store, hints.evict) {
        (CacheModifier::Ca, false, _) => ".ca",
        (CacheModifier::Cv, false, _) => ".cv",
        (CacheModifier::Wb, true, _) => ".wb",
        (CacheModifier::Wt, true, _) => ".wt",
        (CacheModifier::Cg, ..) => ".cg",
        (CacheModifier::Cs, ..) => ".cs",
        (.., EvictionPolicy::First) => ".L1::evict_first",
        (.., EvictionPolicy::Last) => ".L1::evict_last",
        (.., EvictionPolicy::Normal) => "",
    }
}

impl Piece for &Chunk {
    fn write(&self, printer: &mut Printer<'_>) {
        match self.regs[..] {
            [only] => put!(printer, only),
            ref regs => put!(printer, regs),
        }
    }
}

/// The modifiers of `ldmatrix` and `stmatrix`.
impl Piece for &Matrix {
    fn write(&self, printer: &mut Printer<'_>) {
        let transposed = if self.transposed { ".trans" } else { "" };
        put!(printer, ".sync.aligned.m8n8.x", self.regs.len() as u32, transposed, ".shared.b16 ");
    }
}
