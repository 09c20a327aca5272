//! Slots of shared memory that each thread has to itself. Slot `s` of thread `t` is at `16 * (s * threads + t)`.

use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::{Reload, Spill};
use warploom_dialect::{Op, Value};

use super::{Lowerer, Result};
use crate::ptx::{Address, Inst, Space};

impl Lowerer<'_> {
    pub(super) fn spill(&mut self, op: Spill) -> Result {
        let (ir, src) = (self.ir, op.src(self.ir));
        let (regs, addresses) = (self.regs(src), self.slot_addresses(*op, op.first(ir), op.count(ir))?);
        for (elements, address) in regs.chunks(self.elements_per_slot(src)).zip(addresses) {
            let chunk = self.f.pack_chunk(elements, self.bits(src));
            self.f.emit(Inst::Store { space: Space::Shared, chunk, address });
        }
        Ok(())
    }

    pub(super) fn reload(&mut self, op: Reload) -> Result {
        let (ir, src) = (self.ir, op.src(self.ir));
        let (mut regs, addresses) = (self.regs(src).to_vec(), self.slot_addresses(*op, op.first(ir), op.count(ir))?);
        let bits = self.bits(src);
        for (elements, address) in regs.chunks_mut(self.elements_per_slot(src)).zip(addresses) {
            let chunk = self.f.empty_chunk(bits, elements.len());
            self.f.emit(Inst::Load { space: Space::Shared, chunk: chunk.clone(), address });
            elements.copy_from_slice(&self.f.unpack_chunk(&chunk, bits, elements.len()));
        }
        self.define(op.out(ir), regs);
        Ok(())
    }

    fn elements_per_slot(&self, tensor: Value) -> usize {
        (Spill::SLOT_BYTES / tensor.ty(self.ir).element_bytes(self.ir)) as usize
    }

    fn slot_addresses(&mut self, op: Op, first: u32, count: u32) -> Result<Vec<Address>> {
        if self.budget.is_some() {
            return Err(self.unsupported(op, " in a kernel with roles"));
        }
        let owner = *self.owner_of_slots.get_or_insert_with(|| Spill::users_of_slots(self.ir)[0].0);
        let base = self.allocation(owner)?;
        let offset = self.f.mul_const(self.thread, Spill::SLOT_BYTES.into());
        let (own, stride) = (self.f.add(base, offset), Spill::SLOT_BYTES * self.num_warps * WARP_SIZE);
        let address = |slot: u32| {
            let pointer = self.f.add_const(own, (slot * stride).into());
            self.f.address(pointer)
        };
        Ok((first..first + count).map(address).collect())
    }
}
