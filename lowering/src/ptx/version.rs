//! The PTX version that a kernel declares.
//!
//! A driver or a `ptxas` refuses any version later than its own, so a kernel declares the lowest that has its target and
//! its instructions. The numbers are those of the "PTX ISA Notes" under each instruction in the PTX manual. The matches here
//! name every instruction, so that a new one cannot be added without its version.

use warploom_dialect::Target;

use super::print_inst::cache_qualifier;
use super::{
    Atomic, AtomicOp, BinaryOp, Bulk, Expr, Foreign, Fragment, Function, Inst, MmaKind, MmaTypes, Space, Special,
    SystemCall, Tcgen05, TensorMapField, Ty,
};

/// The major and the minor number.
pub type Version = (u32, u32);

/// For instructions that are no newer than sm_75, the oldest target.
const ANY: Version = (6, 3);
/// Clusters, dependent launch, `stmatrix`, and arithmetic on bf16.
const HOPPER: Version = (7, 8);
/// `wgmma` and TMA. It is also the version of CUDA 12.0, the oldest that Warploom runs on.
const CUDA_12_0: Version = (8, 0);
/// That of Triton's PTX for the GPUs before Blackwell, which assembly that was written for Triton may count on.
const TRITON: Version = (8, 7);

/// Instructions that had every form that GPUs before Blackwell run by CUDA 12.0, apart from [`LATER_FORMS`].
const SETTLED_OPCODES: &str = "abs add addc and bar barrier bfe bfi bfind brev clz copysign cos cvt div dp2a dp4a ex2 fma \
    griddepcontrol lg2 lop3 mad madc max min mov mul nanosleep neg not or popc prmt rcp redux rem rsqrt selp set setp shf \
    shfl shl shr sin sqrt sub subc tanh vote xor";
/// What later versions added to those instructions, on some targets or on all.
const LATER_FORMS: [(&str, Version); 6] = [
    (".satfinite", (8, 1)),
    (".e4m3x2", (8, 1)),
    (".e5m2x2", (8, 1)),
    (".oob", (8, 1)),
    ("%aggr_smem_size", (8, 1)),
    (".b128", (8, 3)),
];

impl Function {
    /// The lowest version that has the target and all of the code, and in which that means what we intend.
    pub fn version(&self) -> Version {
        self.code().iter().map(|guarded| self.version_of(&guarded.inst)).fold(self.target.ptx_version, Version::max)
    }

    fn version_of(&self, inst: &Inst) -> Version {
        match inst {
            Inst::Compute(reg) => self.expr(*reg).map_or(ANY, |expr| of_expr(expr, self.target)),
            Inst::Load { space, .. } => of_access(*space, false),
            Inst::Store { space, .. } => of_access(*space, true),
            Inst::Atomic(atomic) => of_atomic(atomic),
            Inst::Mma(mma) => of_mma(mma.types),
            Inst::Bulk(bulk) => of_bulk(bulk),
            Inst::Tcgen05(inst) => match &**inst {
                Tcgen05::Mma(mma) if mma.kind == MmaKind::NvF4 => (8, 7),
                _ => (8, 6),
            },
            Inst::Foreign(foreign) => match &**foreign {
                Foreign::Call { callee: SystemCall::Print, .. } => ANY,
                // It is declared `.noreturn`.
                Foreign::Call { callee: SystemCall::FailAssertion, .. } => (6, 4),
                Foreign::Assembly { template, .. } => of_assembly(template, self.target),
            },
            Inst::Move { .. } | Inst::Shuffle { .. } | Inst::VoteAny { .. } | Inst::Barrier(_) | Inst::Turn { .. } => {
                ANY
            }
            Inst::Label(_) | Inst::RolledLoop(_) | Inst::Branch(_) | Inst::Return | Inst::Trap => ANY,
            Inst::Prefetch(_) => ANY,
            Inst::LoadMatrix(_) => (6, 5),
            Inst::CpAsync { .. } | Inst::CpAsyncCommit | Inst::CpAsyncWait { .. } | Inst::WarpReduce { .. } => (7, 0),
            Inst::StoreMatrix(_) | Inst::ClusterArrive | Inst::ClusterWait => HOPPER,
            Inst::LaunchDependents | Inst::WaitForPrerequisites => HOPPER,
            Inst::ShrinkRegisters(_) | Inst::GrowRegisters(_) | Inst::FenceProxyAsync | Inst::FenceProxyAsyncGlobal => {
                CUDA_12_0
            }
            Inst::WgmmaFence | Inst::Wgmma(_) | Inst::WgmmaCommit | Inst::WgmmaWait { .. } => CUDA_12_0,
        }
    }
}

fn of_expr(expr: Expr, target: Target) -> Version {
    let is_fp8 = |ty| matches!(ty, Ty::E4M3x2 | Ty::E5M2x2);
    match expr {
        // sm_89 got these conversions later than sm_90 did.
        Expr::Convert { to, from, .. } if is_fp8(to) || is_fp8(from) => of_fp8_conversion(target),
        Expr::ConvertPair { to, .. } if is_fp8(to) => of_fp8_conversion(target),
        Expr::Convert { to: Ty::F32, from: Ty::BF16, .. } => (7, 1),
        Expr::Unary(_, Ty::F16 | Ty::F16x2, _) => (7, 0),
        Expr::Binary(BinaryOp::MinNan | BinaryOp::MaxNan, ..) => (7, 0),
        // Other arithmetic on 16-bit floats is as old as the targets that have it.
        Expr::Convert { .. } | Expr::ConvertPair { .. } | Expr::Unary(..) | Expr::Binary(..) | Expr::Ternary(..) => ANY,
        Expr::Rounded(..) | Expr::Compare(..) | Expr::Select { .. } | Expr::Pack { .. } | Expr::Half { .. } => ANY,
        Expr::Special(Special::ClusterRank | Special::ClusterX | Special::ClustersX) | Expr::InBlock { .. } => HOPPER,
        Expr::Const(..) | Expr::Special(_) | Expr::SharedBase | Expr::LocalBase | Expr::String(_) => ANY,
        Expr::SlowPath { .. } | Expr::Param(..) | Expr::Uniform(_) | Expr::TableWord(_) => ANY,
        Expr::TensorMap(_) => (7, 7),
        Expr::Elect => CUDA_12_0,
    }
}

fn of_fp8_conversion(target: Target) -> Version {
    if target.capability == 89 { (8, 1) } else { HOPPER }
}

fn of_access(space: Space, is_store: bool) -> Version {
    match space {
        Space::Global(hints) if !hints.volatile && cache_qualifier(hints, is_store).starts_with(".L1::") => (7, 4),
        Space::Global(_) | Space::Shared | Space::Generic => ANY,
        Space::Cluster => HOPPER,
    }
}

fn of_atomic(atomic: &Atomic) -> Version {
    match (atomic.op, atomic.ty) {
        _ if atomic.values.len() > 1 => (8, 1),
        (AtomicOp::Add, Ty::BF16 | Ty::BF16x2) => HOPPER,
        _ => ANY,
    }
}

fn of_mma(types: MmaTypes) -> Version {
    match (types.a, types.acc) {
        (Ty::E4M3 | Ty::E5M2, Ty::F16) => (8, 7),
        (Ty::E4M3 | Ty::E5M2, _) => (8, 4),
        (Ty::F64, _) if types.m == 16 => HOPPER,
        (Ty::F16, _) if types.k == 8 => (6, 5),
        (Ty::S8, _) if types.m == 8 => ANY,
        _ => (7, 0),
    }
}

fn of_bulk(bulk: &Bulk) -> Version {
    match bulk {
        // PTX 8.3 has the instruction, but before CUDA 12.5 `ptxas` takes its stride in units of 16 bytes and not in bytes.
        // It does so whichever version is declared, so this declares one that it refuses.
        Bulk::Replace { field: TensorMapField::GlobalStride, .. } => (8, 5),
        Bulk::Replace { .. } | Bulk::Publish { .. } | Bulk::Acquire { .. } => (8, 3),
        Bulk::CopiesArrive { .. } | Bulk::InitBarrier { .. } | Bulk::InvalBarrier { .. } | Bulk::TryWait { .. } => {
            HOPPER
        }
        Bulk::Arrive { .. } | Bulk::ArriveExpecting { .. } | Bulk::Prefetch { .. } => CUDA_12_0,
        Bulk::Load { .. } | Bulk::Store { .. } | Bulk::Commit => CUDA_12_0,
        Bulk::WaitForReads { .. } | Bulk::WaitForWrites { .. } => CUDA_12_0,
    }
}

/// Inline assembly is text, so this errs towards a later version: that of Triton, unless each instruction is known to be
/// older. Blackwell added forms to many old instructions, so there none is known to be.
fn of_assembly(template: &[Fragment], target: Target) -> Version {
    if target.capability >= 100 {
        return TRITON;
    }
    let mut version = CUDA_12_0;
    for fragment in template {
        let Fragment::Text(text) = fragment else { continue };
        for word in text.split(|c: char| !c.is_ascii_alphanumeric() && !"._:%".contains(c)) {
            // An instruction is a word with a dot, apart from a few of the oldest. `.reg` and `%tid.x` are none.
            let opcode =
                word.split_once('.').map(|(opcode, _)| opcode).filter(|it| it.starts_with(char::is_alphabetic));
            if opcode.is_some_and(|opcode| !SETTLED_OPCODES.split(' ').any(|settled| settled == opcode)) {
                return TRITON;
            }
            for (_, added_in) in LATER_FORMS.into_iter().filter(|(form, _)| word.contains(form)) {
                version = version.max(added_in);
            }
        }
    }
    version
}
