//! Blackwell's `tcgen05` instructions, and how they are written.

use super::expr::spelled;
use super::print::{Piece, Printer, put};
use super::{Address, Reg, Ty};

#[derive(Clone, Debug)]
pub enum Tcgen05 {
    /// Writes the address of `columns` new columns to shared memory.
    Alloc {
        group: CtaGroup,
        result: Address,
        columns: u32,
    },
    /// Promises that the block allocates no more, so that the next one can start.
    RelinquishPermit(CtaGroup),
    Dealloc {
        group: CtaGroup,
        base: Reg,
        columns: u32,
    },
    Load(TensorMove),
    Store(TensorMove),
    WaitForLoads,
    WaitForStores,
    /// Orders this thread's earlier `tcgen05` instructions before the next barrier.
    FenceBeforeSync,
    /// Orders its later ones after the last barrier.
    FenceAfterSync,
    /// Sets the predicate in one lane of the warp, always the same.
    Elect(Reg),
    Mma(TensorMma),
    /// Arrives on an mbarrier, in each block of the mask if there is one, once this thread's `mma`s are done.
    Commit {
        group: CtaGroup,
        barrier: Address,
        blocks: Option<Reg>,
    },
}

spelled! {
    /// Whether an instruction acts on one thread block or on a pair. A kernel uses one of the two throughout.
    CtaGroup { One = ".cta_group::1", Pair = ".cta_group::2" }
    MmaKind {
        F16 = "f16", Tf32 = "tf32", F8F6F4 = "f8f6f4", I8 = "i8",
        MxF8F6F4 = "mxf8f6f4.block_scale.scale_vec::1X",
        MxF4 = "mxf4.block_scale.scale_vec::2X",
        NvF4 = "mxf4nvf4.block_scale.scale_vec::4X",
    }
}

/// Each thread's registers, to or from consecutive columns of one lane.
#[derive(Clone, Debug)]
pub struct TensorMove {
    pub regs: Vec<Reg>,
    pub address: Address,
    /// If the warp covers only 16 lanes: how many columns further its second half starts.
    pub second_half: Option<u32>,
    /// Whether each half of a register has a column of its own.
    pub unpacked: bool,
}

/// `acc = a * b + acc`, or just the product where `use_acc` is false.
#[derive(Clone, Debug)]
pub struct TensorMma {
    pub group: CtaGroup,
    pub kind: MmaKind,
    pub acc: Address,
    pub a: TensorMmaA,
    pub b: Reg,
    /// The instruction descriptor.
    pub shape_and_types: Reg,
    pub scales: Option<[Address; 2]>,
    pub use_acc: Reg,
}

#[derive(Clone, Copy, Debug)]
pub enum TensorMmaA {
    Shared { descriptor: Reg },
    Tensor(Address),
}

impl MmaKind {
    pub fn instruction(self, group: CtaGroup) -> String {
        format!("tcgen05.mma{}.kind::{}", group.name(), self.name())
    }
}

impl Tcgen05 {
    /// See [`Inst::for_each_input`](super::Inst::for_each_input).
    pub(super) fn for_each_input(&self, mut visit: impl FnMut(Reg, bool)) {
        let mut registers = |regs: &[Reg]| regs.iter().for_each(|&reg| visit(reg, false));
        match self {
            Self::Alloc { result: address, .. } | Self::Load(TensorMove { address, .. }) => registers(&[address.base]),
            Self::Dealloc { base, .. } => registers(&[*base]),
            Self::Store(TensorMove { regs, address, .. }) => {
                registers(&[address.base]);
                registers(regs);
            }
            Self::Mma(mma) => {
                let (TensorMmaA::Shared { descriptor: a } | TensorMmaA::Tensor(Address { base: a, .. })) = mma.a;
                registers(&[mma.acc.base, a, mma.b, mma.use_acc]);
                mma.scales.iter().flatten().for_each(|scale| registers(&[scale.base]));
                visit(mma.shape_and_types, true);
            }
            Self::Commit { barrier, blocks, .. } => {
                registers(&[barrier.base]);
                registers(blocks.as_slice());
            }
            Self::RelinquishPermit(_) | Self::WaitForLoads | Self::WaitForStores | Self::Elect(_) => {}
            Self::FenceBeforeSync | Self::FenceAfterSync => {}
        }
    }
}

impl Piece for &Tcgen05 {
    fn write(&self, p: &mut Printer<'_>) {
        match **self {
            Tcgen05::Alloc { group, result, columns } => {
                put!(p, "tcgen05.alloc", group.name(), ".sync.aligned.shared::cta.b32 ", result, ", ", columns);
            }
            Tcgen05::RelinquishPermit(group) => {
                put!(p, "tcgen05.relinquish_alloc_permit", group.name(), ".sync.aligned");
            }
            Tcgen05::Dealloc { group, base, columns } => {
                put!(p, "tcgen05.dealloc", group.name(), ".sync.aligned.b32 ", base, ", ", columns);
            }
            Tcgen05::Load(ref load) => {
                load.opcode(p, "ld", ".pack::16b");
                put!(p, &load.regs[..], ", ");
                load.place(p);
            }
            Tcgen05::Store(ref store) => {
                store.opcode(p, "st", ".unpack::16b");
                store.place(p);
                put!(p, ", ", &store.regs[..]);
            }
            Tcgen05::WaitForLoads => put!(p, "tcgen05.wait::ld.sync.aligned"),
            Tcgen05::WaitForStores => put!(p, "tcgen05.wait::st.sync.aligned"),
            Tcgen05::FenceBeforeSync => put!(p, "tcgen05.fence::before_thread_sync"),
            Tcgen05::FenceAfterSync => put!(p, "tcgen05.fence::after_thread_sync"),
            Tcgen05::Elect(elected) => put!(p, "elect.sync _|", elected, ", -1"),
            Tcgen05::Mma(ref mma) => {
                put!(p, "tcgen05.mma", mma.group.name(), ".kind::", mma.kind.name(), " ", mma.acc, ", ");
                match mma.a {
                    TensorMmaA::Shared { descriptor } => put!(p, descriptor),
                    TensorMmaA::Tensor(address) => put!(p, address),
                }
                put!(p, ", ", mma.b, ", ", (mma.shape_and_types, Some(Ty::B32)));
                mma.scales.iter().flatten().for_each(|&scale| put!(p, ", ", scale));
                put!(p, ", ", mma.use_acc);
            }
            Tcgen05::Commit { group, barrier, blocks } => {
                let multicast = if blocks.is_some() { ".multicast::cluster" } else { "" };
                put!(p, "tcgen05.commit", group.name(), ".mbarrier::arrive::one.shared::cluster", multicast);
                put!(p, ".b64 ", barrier);
                blocks.into_iter().for_each(|blocks| put!(p, ", ", blocks));
            }
        }
    }
}

impl TensorMove {
    fn opcode(&self, p: &mut Printer<'_>, name: &str, packing: &str) {
        let shape = if self.second_half.is_some() { "16x32bx2" } else { "32x32b" };
        put!(p, "tcgen05.", name, ".sync.aligned.", shape, ".x", self.regs.len() as u32);
        put!(p, if self.unpacked { packing } else { "" }, ".b32 ");
    }

    fn place(&self, p: &mut Printer<'_>) {
        put!(p, self.address);
        self.second_half.into_iter().for_each(|columns| put!(p, ", ", columns));
    }
}
