//! Programs that span a cluster: each thread's place in it, and reading the shared memory of other thread blocks.
//!
//! PTX manual, "Cluster of Cooperative Thread Arrays" and "Data Movement and Conversion Instructions: mapa".

use std::rc::Rc;

use warploom_dialect::layout::{Bases, Exchange, IndexSpace, Layout, Transfer, WARP_SIZE, apply};
use warploom_dialect::ops::{MemDescTrans, TcGen5Mma, TcGen5MmaScaled};
use warploom_dialect::{Dims, Op, OpView, Opcode, Value};

use super::shared::{Buffer, Movement};
use super::{Lowerer, Result};
use crate::ptx::{Address, BinaryOp, Expr, Inst, Reg, Regs, Space, Special};

impl Lowerer<'_> {
    /// The thread block's number in its cluster.
    pub(super) fn rank(&mut self) -> Reg {
        if self.ir.num_ctas() == 1 {
            return self.f.word(0);
        }
        let rank = self.f.intern(Expr::Special(Special::ClusterRank));
        self.f.assume_zeros(rank, u64::from(!(self.ir.num_ctas() - 1)));
        rank
    }

    /// The thread's number in its cluster, whose bits have the bases [`Layout::cluster_thread`].
    pub(super) fn cluster_thread(&mut self) -> Reg {
        let rank = self.rank();
        let first = self.f.shift(rank, (self.num_warps * WARP_SIZE).ilog2() as i32);
        self.f.logic(BinaryOp::Or, self.thread, first)
    }

    /// True in one thread of each set in the whole cluster that holds the same elements.
    pub(super) fn is_first_in_cluster(&mut self, layout: &Layout) -> Reg {
        let thread = self.cluster_thread();
        self.region_leader.unwrap_or_else(|| self.f.none_set(thread, layout.cluster_copy_bits().into()))
    }

    /// The index step of each bit of the rank in a buffer.
    pub(super) fn cut_of_buffer(&self, memdesc: Value) -> Bases {
        let cta = memdesc.encoding(self.ir).map(|encoding| encoding.cta_layout(self.ir));
        let mut steps = cta.map_or(Bases::new(), |cta| cta.bases(memdesc.shape(self.ir)));
        steps.resize(self.ir.num_ctas().ilog2() as usize, 0);
        steps
    }

    /// True in one of each set of thread blocks that have the same part of a buffer.
    pub(super) fn is_first_block(&mut self, memdesc: Value) -> Reg {
        let copies = (0..).zip(self.cut_of_buffer(memdesc)).map(|(bit, step)| u64::from(step == 0) << bit).sum();
        let rank = self.rank();
        self.f.none_set(rank, copies)
    }

    pub(super) fn cluster_barrier(&mut self) {
        self.f.emit(Inst::ClusterArrive);
        self.f.emit(Inst::ClusterWait);
    }

    /// Like [`Self::exchange`], for any two cuts. Each element is read from the first thread block that has it.
    pub(super) fn exchange_in_cluster(
        &mut self,
        op: Op,
        regs: &[Reg],
        bits: u32,
        (from, to): (&Layout, &Layout),
    ) -> Result<Rc<[Reg]>> {
        let element_bytes = bits.div_ceil(8);
        let Exchange { rounds, shared, store, .. } = Exchange::plan(from, to, element_bytes, true);
        let load = Transfer::plan(to, &shared, element_bytes, false);
        let buffer = Buffer { base: self.allocation(op)?, layout: shared, element_bytes };

        let owner = |index: u32| (0..).zip(&from.block).map(|(bit, basis)| u32::from(index & basis != 0) << bit).sum();
        let (thread, bases) = (self.cluster_thread(), to.cluster_thread());
        let first_owner = self.f.linear_map(thread, &bases.iter().map(|&basis| owner(basis)).collect::<Bases>());
        let addresses = self.addresses(&buffer, &bases);

        let mut loaded = vec![thread; to.registers()];
        for number in 0..1 << rounds.len() {
            let round = (apply(&rounds, u32::MAX), apply(&rounds, number));
            self.store_shared(&buffer, &Movement { layout: from, transfer: &store, bits, round }, regs);
            self.cluster_barrier();
            for group in (Movement { layout: to, transfer: &load, bits, round }).groups() {
                let (group, chunk) = (group.as_ref(), self.f.empty_chunk(bits, group.as_ref().len()));
                let Address { base, offset } = addresses.of(&mut self.f, to.element(group[0]));
                let rank = self.f.logic_const(BinaryOp::Xor, first_owner, owner(to.element(group[0])).into());
                let address = Address { base: self.f.intern(Expr::InBlock { address: base, rank }), offset };
                let elements: Regs = self.f.unpack_chunk(&chunk, bits, group.len());
                group.iter().zip(elements).for_each(|(&index, element)| loaded[index] = element);
                self.f.emit(Inst::Load { space: Space::Cluster, chunk, address });
            }
            // No thread block may reuse its scratch space, or exit, while another reads it.
            self.cluster_barrier();
        }
        Ok(loaded.into())
    }

    /// Refuses an op that works within one thread block, if its operands are cut so that it cannot.
    pub(super) fn check_cuts(&self, op: Op) -> Result {
        use Opcode::*;
        let ir = self.ir;
        if ir.num_ctas() == 1 {
            return Ok(());
        }
        let mut cuts = op.operands(ir).iter().chain(op.results(ir)).filter_map(|&value| self.cut_of(value));
        let is_local = match op.opcode(ir) {
            LocalAlloc | LocalStore | LocalLoad | AsyncCopy | TmemAlloc | TmemStore | TmemLoad => {
                cuts.next().is_none_or(|first| cuts.all(|other| other == first))
            }
            MemDescTrans => self.keeps_cut(OpView::wrap(op)),
            Dot | WarpGroupDot | TcGen5Mma => self.is_local_dot(op),
            TcGen5MmaScaled => self.is_local_dot(op) && self.has_own_scales(OpView::wrap(op)),
            Gather | Histogram => cuts.flatten().flatten().all(|step| step == 0),
            _ => true,
        };
        let name = op.name(ir);
        let message = || {
            format!(
                "'{name}' cannot run in a cluster with its operands cut like this; start from TTIR, or use --num-ctas 1"
            )
        };
        if is_local { Ok(()) } else { Err(op.error(ir, message())) }
    }

    /// For each bit of the rank, the step through the coordinates of a tensor, or of one slot of a buffer.
    fn cut_of(&self, value: Value) -> Option<Vec<Dims>> {
        let (ir, ty) = (self.ir, value.ty(self.ir));
        let (shape, mut bases) = match ty.as_memdesc(ir) {
            Some(buffer) => (buffer.slots(ir).1, buffer.encoding.cta_layout(ir).bases(buffer.slots(ir).1)),
            None => (value.shape(ir), ty.layout(ir)?.block),
        };
        bases.resize(ir.num_ctas().ilog2() as usize, 0);
        Some(bases.iter().map(|&basis| IndexSpace::new(shape).coordinates(basis)).collect())
    }

    fn keeps_cut(&self, op: MemDescTrans) -> bool {
        let order = op.order(self.ir);
        let transposed = |step: Dims| order.iter().map(|&dim| step.get(dim as usize).copied().unwrap_or(0)).collect();
        self.cut_of(op.src(self.ir)).map(|cut| cut.into_iter().map(transposed).collect())
            == self.cut_of(op.out(self.ir))
    }

    /// Whether each thread block has all the scales of its rows of A and of its columns of B.
    fn has_own_scales(&self, op: TcGen5MmaScaled) -> bool {
        let acc = self.cut_of(op.acc(self.ir)).unwrap_or_default();
        [op.a_scale(self.ir), op.b_scale(self.ir)].into_iter().enumerate().all(|(dim, scales)| {
            self.cut_of(scales) == Some(acc.iter().map(|step| Dims::from_slice(&[step[dim], 0])).collect())
        })
    }

    /// Whether each thread block has whole instructions to run, and all of K for its part of the result.
    fn is_local_dot(&self, op: Op) -> bool {
        let ir = self.ir;
        let [Some(a), Some(b), Some(acc)] = [0, 1, 2].map(|index| self.cut_of(op.operand(ir, index))) else {
            return false;
        };
        let is_paired = op.view::<TcGen5Mma>(ir).is_some_and(|mma| mma.two_ctas(ir).0);
        let mma = op.operand(ir, 2).encoding(ir).and_then(|encoding| encoding.as_mma(ir));
        let instruction = mma.map_or([1, 1], |mma| [16, if mma.version_major == 3 { mma.instr_shape[1] } else { 8 }]);
        (a.iter().zip(&b).zip(&acc)).all(|((a, b), acc)| {
            let (batch, &[m, n]) = acc.split_last_chunk().expect("an accumulator is a matrix, or a batch of them");
            let is = |step: &Dims, matrix: [u32; 2]| step.iter().eq(batch.iter().chain(&matrix));
            let is_whole = [m, n].into_iter().zip(instruction).all(|(step, size)| step.is_multiple_of(size));
            is_whole && is(a, [m, 0]) && (is_paired || is(b, [0, n]))
        })
    }
}
