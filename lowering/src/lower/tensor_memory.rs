//! Tensor memory: the kernel's one allocation, the buffers in it, and moving tensors between them and registers.
//!
//! Each move is fenced on both sides and waited for, so the barriers of the IR order it like any other access.

use warploom_dialect::layout::{CellLayout, WARP_SIZE};
use warploom_dialect::ops::{MemDescIndex, TmemAlloc, TmemLoad, TmemStore};
use warploom_dialect::{MemDescType, Op, Value};
use warploom_passes::place::allocate_tensor_memory;
use warploom_passes::schedule::tensor_memory;

use super::{Lowerer, Result};
use crate::ptx::{Address, CtaGroup, Expr, Inst, Reg, Regs, Space, Tcgen05, TensorMove};

/// The columns that the kernel holds from its start to its end.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    base: Reg,
    count: u32,
    pub group: CtaGroup,
}

/// One tile in tensor memory.
pub(super) struct Cells {
    base: Reg,
    pub layout: CellLayout,
}

impl Cells {
    pub fn address(&self, row: u32, column: u32) -> Address {
        let space = &self.layout.space;
        Address { base: self.base, offset: self.layout.address(space.along(0, row) | space.along(1, column)) as i32 }
    }
}

impl Lowerer<'_> {
    /// The address comes through the first word of shared memory, which nothing else uses yet.
    pub(super) fn acquire_tensor_memory(&mut self) -> Result {
        let ir = self.ir;
        let Some(count @ 1..) = ir.root().get::<u32>(ir, allocate_tensor_memory::TOTAL) else { return Ok(()) };
        let group = if tensor_memory::is_paired(ir)? { CtaGroup::Pair } else { CtaGroup::One };
        let (address, is_first) = (Address { base: self.f.intern(Expr::SharedBase), offset: 0 }, self.is_first_warp());
        if group == CtaGroup::Pair {
            // Both blocks must be running before either allocates.
            self.cluster_barrier();
        }
        self.tcgen05_if(is_first, Tcgen05::Alloc { group, result: address, columns: count });
        self.tcgen05_if(is_first, Tcgen05::RelinquishPermit(group));
        self.tcgen05(Tcgen05::FenceBeforeSync);
        self.f.barrier();
        let chunk = self.f.empty_chunk(32, 1);
        let base = self.f.intern(Expr::Uniform(chunk.regs[0]));
        self.f.emit(Inst::Load { space: Space::Shared, chunk, address });
        self.f.place(base);
        self.f.barrier();
        self.columns = Some(Columns { base, count, group });
        Ok(())
    }

    pub(super) fn release_tensor_memory(&mut self) {
        let Some(Columns { base, count, group }) = self.columns else { return };
        let is_first = self.is_first_warp();
        match group {
            CtaGroup::One => self.f.barrier(),
            CtaGroup::Pair => self.cluster_barrier(),
        }
        self.tcgen05(Tcgen05::FenceAfterSync);
        self.tcgen05_if(is_first, Tcgen05::Dealloc { group, base, columns: count });
    }

    pub(super) fn tmem_alloc(&mut self, op: TmemAlloc) -> Result {
        let ir = self.ir;
        let (columns, first) = (self.columns(*op)?, allocate_tensor_memory::first_column(ir, *op)?);
        let (base, always) = (self.f.add_const(columns.base, first.into()), self.f.boolean(true));
        self.define(op.out(ir), [base]);
        self.define_token(op.token(ir));
        op.src(ir).map_or(Ok(()), |src| self.store_cells(*op, src, op.out(ir), always))
    }

    pub(super) fn tmem_slot(&mut self, op: MemDescIndex) -> Result {
        let ir = self.ir;
        let tile = op.out(ir).ty(ir).as_memdesc(ir).filter(|ty| ty.shape.len() == 2).and_then(|ty| ty.cell_layout(ir));
        let tile = tile.ok_or_else(|| self.unsupported(*op, " within one tile"))?;
        let offset = self.f.mul_const(self.scalar(op.index(ir)), tile.columns.into());
        let base = self.f.add(self.scalar(op.src(ir)), offset);
        self.define(op.out(ir), [base]);
        Ok(())
    }

    pub(super) fn tmem_store(&mut self, op: TmemStore) -> Result {
        let ir = self.ir;
        self.define_token(op.token(ir));
        self.store_cells(*op, op.src(ir), op.dst(ir), self.scalar(op.predicate(ir)))
    }

    pub(super) fn tmem_load(&mut self, op: TmemLoad) -> Result {
        let ir = self.ir;
        let (out, bits) = (op.out(ir), self.bits(op.out(ir)));
        let mut regs = vec![self.thread; self.layout(out).registers()];
        self.tcgen05(Tcgen05::FenceAfterSync);
        for (group, mut load) in self.moves(*op, out, op.src(ir))? {
            load.regs = self.f.empty_chunk(bits, group.len()).regs.to_vec();
            let elements = self.f.unpack_elements(&load.regs, bits, group.len());
            group.into_iter().zip(elements).for_each(|(index, element)| regs[index] = element);
            self.tcgen05(Tcgen05::Load(load));
        }
        self.tcgen05(Tcgen05::WaitForLoads);
        self.tcgen05(Tcgen05::FenceBeforeSync);
        self.define(out, regs);
        self.define_token(op.token(ir));
        Ok(())
    }

    fn store_cells(&mut self, op: Op, src: Value, dst: Value, enabled: Reg) -> Result {
        let (regs, bits, layout) = (self.regs(src), self.bits(src), self.layout(src));
        let is_first_group = self.f.none_set(self.thread, (layout.copy_bits() & !(4 * WARP_SIZE - 1)).into());
        let enabled = self.f.and(enabled, is_first_group);
        self.tcgen05(Tcgen05::FenceAfterSync);
        for (group, mut store) in self.moves(op, src, dst)? {
            let elements: Regs = group.iter().map(|&index| regs[index]).collect();
            store.regs = self.f.pack_elements(&elements, bits).to_vec();
            self.tcgen05_if(enabled, Tcgen05::Store(store));
        }
        self.tcgen05(Tcgen05::WaitForStores);
        self.tcgen05(Tcgen05::FenceBeforeSync);
        Ok(())
    }

    /// The instructions that move `tensor`, with no registers yet, and the elements of each.
    fn moves(&mut self, op: Op, tensor: Value, memdesc: Value) -> Result<Vec<(Vec<usize>, TensorMove)>> {
        let (cells, layout, bits) = (self.cells(op, memdesc)?, self.layout(tensor), self.bits(tensor));
        let transfer = cells.layout.transfer(&layout).filter(|transfer| bits == 8 || bits << transfer.run.len() >= 32);
        let transfer =
            transfer.ok_or_else(|| self.unsupported(op, " in a layout whose threads do not keep to a lane"))?;
        let warp = self.warp_number();
        let own = self.f.linear_map(warp, &transfer.warp_steps);
        let base = self.f.add(cells.base, own);
        let (second_half, unpacked) = (transfer.second_half, transfer.unpacked);
        let moves = layout.groups(&transfer.run).map(|group| {
            let address = Address { base, offset: cells.layout.address(layout.element(group[0])) as i32 };
            (group.to_vec(), TensorMove { regs: Vec::new(), address, second_half, unpacked })
        });
        Ok(moves.collect())
    }

    /// The tile that `memdesc` names.
    pub(super) fn cells(&self, op: Op, memdesc: Value) -> Result<Cells> {
        let whole_tile = |ty: &&MemDescType| ty.shape.len() == 2 && ty.alloc_shape.ends_with(&ty.shape);
        let layout = memdesc.ty(self.ir).as_memdesc(self.ir).filter(whole_tile).and_then(|ty| ty.cell_layout(self.ir));
        let layout = layout.ok_or_else(|| self.unsupported(op, " on anything but a whole tile of tensor memory"))?;
        Ok(Cells { base: self.scalar(memdesc), layout })
    }

    pub(super) fn columns(&self, op: Op) -> Result<Columns> {
        let missing =
            || op.error(self.ir, "the kernel has no tensor memory; run --warploom-allocate-tensor-memory first");
        self.columns.ok_or_else(missing)
    }

    pub(super) fn define_token(&mut self, token: Option<Value>) {
        token.into_iter().for_each(|token| self.define(token, []));
    }

    pub(super) fn tcgen05(&mut self, inst: Tcgen05) {
        self.f.emit(Inst::Tcgen05(Box::new(inst)));
    }

    pub(super) fn tcgen05_if(&mut self, guard: Reg, inst: Tcgen05) {
        self.f.emit_if(guard, Inst::Tcgen05(Box::new(inst)));
    }
}
