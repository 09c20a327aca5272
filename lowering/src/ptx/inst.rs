//! Instructions with effects, which stay in the order in which they are emitted.

use warploom_dialect::ops::{CacheModifier, EvictionPolicy};

use warploom_passes::analysis::scaled_mma::Form;

use super::expr::spelled;
use super::{Atomic, BinaryOp, Bulk, Label, Reg, Regs, Ty};

#[derive(Clone, Debug)]
pub enum Inst {
    /// The place of a pure expression.
    Compute(Reg),
    Move {
        dst: Reg,
        src: Reg,
    },
    Label(Label),
    /// The head of a loop that the assembler is not to unroll.
    RolledLoop(Label),
    Branch(Label),
    Return,
    Trap,
    Load {
        space: Space,
        chunk: Chunk,
        address: Address,
    },
    Store {
        space: Space,
        chunk: Chunk,
        address: Address,
    },
    /// Asks L2 to fetch the sector at this global address.
    Prefetch(Address),
    /// An asynchronous copy from global to shared memory. Bytes past `valid` become zero, and are not read.
    CpAsync {
        dst: Address,
        src: Address,
        width: CopyWidth,
        valid: Option<Reg>,
    },
    CpAsyncCommit,
    CpAsyncWait {
        pending: u32,
    },
    LoadMatrix(Matrix),
    StoreMatrix(Matrix),
    Shuffle {
        mode: ShuffleMode,
        dst: Reg,
        src: Reg,
        lane: Reg,
    },
    /// Whether the predicate `src` is true in any lane of the warp.
    VoteAny {
        dst: Reg,
        src: Reg,
    },
    /// `src` of all lanes of the warp, combined by `op`.
    WarpReduce {
        op: BinaryOp,
        ty: Ty,
        dst: Reg,
        src: Reg,
    },
    Atomic(Box<Atomic>),
    Foreign(Box<super::Foreign>),
    Bulk(Bulk),
    Barrier(Team),
    /// Waits at the barrier of one of two warpgroups, or else only arrives there.
    Turn {
        warpgroup: u32,
        waits: bool,
    },
    /// Each thread of the warpgroup goes on with this many registers.
    ShrinkRegisters(u32),
    GrowRegisters(u32),
    ClusterArrive,
    ClusterWait,
    /// Lets the next kernel of the stream start.
    LaunchDependents,
    /// Until the kernel before this one has ended.
    WaitForPrerequisites,
    /// Orders this thread's shared-memory writes before reads by the asynchronous proxy.
    FenceProxyAsync,
    /// Orders this thread's accesses to global memory before those of the asynchronous proxy.
    FenceProxyAsyncGlobal,
    Mma(Box<Mma>),
    Tcgen05(Box<super::Tcgen05>),
    /// Orders register writes before the `wgmma`s that follow.
    WgmmaFence,
    Wgmma(Box<Wgmma>),
    WgmmaCommit,
    WgmmaWait {
        pending: u32,
    },
}

/// The threads that meet at a barrier.
#[derive(Clone, Copy, Debug)]
pub enum Team {
    Block,
    /// This many, from the first.
    Threads(u32),
    /// The consumers and the producer, which are this many together.
    Roles(u32),
    /// A producer of this many.
    Producer(u32),
    Warp,
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Reg,
    pub offset: i32,
}

#[derive(Clone, Copy, Debug)]
pub enum Space {
    Global(GlobalHints),
    Shared,
    /// The shared memory of any thread block of the cluster.
    Cluster,
    Generic,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct GlobalHints {
    pub cache: CacheModifier,
    pub evict: EvictionPolicy,
    pub volatile: bool,
}

/// The registers of one memory access: one, two or four of `ty`.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub ty: Ty,
    pub regs: Regs,
}

/// Only 16-byte copies may bypass L1.
#[derive(Clone, Copy, Debug)]
pub enum CopyWidth {
    Four,
    Eight,
    Sixteen { through_l1: bool },
}

/// One register for each 8x8 matrix of 16-bit elements.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub regs: Regs,
    pub address: Address,
    pub transposed: bool,
}

spelled! {
    ShuffleMode {
        /// From the lane whose number differs by XOR.
        Butterfly = "bfly",
        Index = "idx",
    }
}

/// The shape and types of a tensor-core instruction.
#[derive(Clone, Copy, Debug)]
pub struct MmaTypes {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub acc: Ty,
    pub a: Ty,
    pub b: Ty,
}

/// `d = a * b + c`.
#[derive(Clone, Debug)]
pub struct Mma {
    pub types: MmaTypes,
    /// For the block-scaled instruction: its form, and the scales of A and of B.
    pub scales: Option<(Form, [BlockScale; 2])>,
    pub d: Regs,
    pub a: Regs,
    pub b: Regs,
    pub c: Regs,
}

/// Where an instruction finds the scales of one operand.
#[derive(Clone, Copy, Debug)]
pub struct BlockScale {
    pub word: Reg,
    /// The first of the word's bytes that count.
    pub byte: u32,
    /// In each quad of lanes: for A the pair whose words count, and for B the lane.
    pub holder: u32,
}

/// `acc = a * b + acc`, or just the product where `use_acc` is false.
#[derive(Clone, Debug)]
pub struct Wgmma {
    pub types: MmaTypes,
    pub acc: Vec<Reg>,
    pub a: WgmmaA,
    pub b: Reg,
    /// Whether N, rather than K, is B's contiguous dimension.
    pub b_transposed: bool,
    pub use_acc: Reg,
}

#[derive(Clone, Debug)]
pub enum WgmmaA {
    Registers(Regs),
    Shared { descriptor: Reg, transposed: bool },
}

impl MmaTypes {
    pub fn mma_name(&self, form: Option<Form>) -> String {
        let Self { m, n, k, acc, a, b } = *self;
        let (kind, scale) = match form {
            None => ("", ""),
            Some(Form::Bytes) => (".kind::mxf8f6f4.block_scale.scale_vec::1X", ".ue8m0"),
            Some(Form::MxFp4) => (".kind::mxf4.block_scale.scale_vec::2X", ".ue8m0"),
            Some(Form::NvFp4) => (".kind::mxf4nvf4.block_scale.scale_vec::4X", ".ue4m3"),
        };
        format!("mma.sync.aligned.m{m}n{n}k{k}.row.col{kind}.{0}.{1}.{2}.{0}{scale}", acc.name(), a.name(), b.name())
    }

    pub fn wgmma_name(&self) -> String {
        let Self { m, n, k, acc, a, b } = *self;
        format!("wgmma.mma_async.sync.aligned.m{m}n{n}k{k}.{}.{}.{}", acc.name(), a.name(), b.name())
    }
}

impl Inst {
    /// The registers that are written, apart from the predicates that waits and elections keep to themselves.
    pub fn outputs(&self) -> &[Reg] {
        match self {
            Self::Compute(dst) | Self::Move { dst, .. } | Self::Shuffle { dst, .. } | Self::VoteAny { dst, .. } => {
                std::slice::from_ref(dst)
            }
            Self::WarpReduce { dst, .. } => std::slice::from_ref(dst),
            Self::Load { chunk: Chunk { regs, .. }, .. } | Self::LoadMatrix(Matrix { regs, .. }) => regs,
            Self::Atomic(atomic) => &atomic.old,
            Self::Foreign(foreign) => foreign.outputs(),
            Self::Mma(mma) => &mma.d,
            Self::Wgmma(wgmma) => &wgmma.acc,
            Self::Tcgen05(inst) => match &**inst {
                super::Tcgen05::Load(load) => &load.regs,
                _ => &[],
            },
            _ => &[],
        }
    }

    /// Visits each operand that is read, and says whether a constant there is written as a literal.
    pub fn for_each_input(&self, mut visit: impl FnMut(Reg, bool)) {
        let mut registers = |regs: &[Reg]| regs.iter().for_each(|&reg| visit(reg, false));
        match self {
            Self::Move { src, .. } => visit(*src, true),
            Self::Load { address, .. } | Self::LoadMatrix(Matrix { address, .. }) => registers(&[address.base]),
            Self::Prefetch(address) => registers(&[address.base]),
            Self::Store { chunk: Chunk { regs, .. }, address, .. }
            | Self::StoreMatrix(Matrix { regs, address, .. }) => {
                registers(&[address.base]);
                registers(regs);
            }
            Self::CpAsync { dst, src, valid, .. } => {
                registers(&[dst.base, src.base]);
                registers(valid.as_slice());
            }
            Self::VoteAny { src, .. } | Self::WarpReduce { src, .. } => visit(*src, false),
            Self::Shuffle { src, lane, .. } => {
                visit(*src, false);
                visit(*lane, true);
            }
            Self::Atomic(atomic) => {
                registers(&[atomic.address.base]);
                registers(atomic.expected.as_slice());
                registers(&atomic.values);
            }
            Self::Foreign(foreign) => registers(foreign.inputs()),
            Self::Bulk(bulk) => bulk.for_each_input(visit),
            Self::ShrinkRegisters(_) | Self::GrowRegisters(_) | Self::RolledLoop(_) => {}
            Self::ClusterArrive | Self::ClusterWait => {}
            Self::LaunchDependents | Self::WaitForPrerequisites => {}
            Self::Mma(mma) => {
                [&mma.a, &mma.b, &mma.c].into_iter().for_each(|regs| registers(regs));
                mma.scales.iter().for_each(|(_, scales)| registers(&scales.map(|scale| scale.word)));
            }
            Self::Tcgen05(inst) => inst.for_each_input(visit),
            Self::Wgmma(wgmma) => {
                match &wgmma.a {
                    WgmmaA::Registers(regs) => registers(regs),
                    WgmmaA::Shared { descriptor, .. } => registers(&[*descriptor]),
                }
                registers(&[wgmma.b, wgmma.use_acc]);
            }
            Self::Compute(_) | Self::Label(_) | Self::Branch(_) | Self::Return | Self::Trap | Self::Barrier(_) => {}
            Self::CpAsyncCommit | Self::CpAsyncWait { .. } | Self::FenceProxyAsync | Self::FenceProxyAsyncGlobal => {}
            Self::Turn { .. } | Self::WgmmaFence | Self::WgmmaCommit | Self::WgmmaWait { .. } => {}
        }
    }
}
