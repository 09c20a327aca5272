//! Buffers in shared memory, and moving tensors between them and registers.

use warploom_dialect::layout::{Bases, Layout, SharedLayout, Transfer, TransferKind};
use warploom_dialect::ops::{LocalAlloc, LocalLoad, MemDescIndex};
use warploom_dialect::{Op, Value};
use warploom_passes::analysis::buffers::SLOT_BYTES;
use warploom_passes::place::allocate_shared;

use super::{Lowerer, Result};
use crate::ptx::{Address, BinaryOp, Expr, Function, Inst, Matrix, Reg, Regs, Space};

/// One tile in shared memory.
pub(super) struct Buffer {
    pub base: Reg,
    pub layout: SharedLayout,
    pub element_bytes: u32,
}

impl Buffer {
    pub fn byte_offset(&self, index: u32) -> u32 {
        self.layout.offset(index) * self.element_bytes
    }
}

/// The addresses of the elements that lie at fixed steps from one that depends on the thread.
pub(super) struct Addresses<'a> {
    buffer: &'a Buffer,
    thread_offset: Reg,
    /// The bits that `thread_offset` can have.
    thread_bits: u32,
}

impl Addresses<'_> {
    /// Offsets combine by XOR. On bits that no thread sets that is addition, which the instruction does for free.
    pub fn of(&self, f: &mut Function, step: u32) -> Address {
        let offset = self.buffer.byte_offset(step);
        let swizzled = f.logic_const(BinaryOp::Xor, self.thread_offset, (offset & self.thread_bits).into());
        let row = f.add(self.buffer.base, swizzled);
        let element = f.add_const(row, (offset & !self.thread_bits).into());
        f.address(element)
    }

    /// Further on by those of the index `steps` that the bits of `counter` choose.
    pub fn moved(self, f: &mut Function, counter: Reg, steps: &[u32]) -> Self {
        let offsets: Bases = steps.iter().map(|&step| self.buffer.byte_offset(step)).collect();
        let offset = f.linear_map(counter, &offsets);
        let thread_bits = offsets.iter().fold(self.thread_bits, |bits, offset| bits | offset);
        Self { thread_offset: f.logic(BinaryOp::Xor, self.thread_offset, offset), thread_bits, ..self }
    }
}

/// A tensor's registers, and how they move to or from a buffer.
pub(super) struct Movement<'a> {
    pub layout: &'a Layout,
    pub transfer: &'a Transfer,
    pub bits: u32,
    /// The register bases that the buffer leaves out, and which combination of them moves now.
    pub round: (u32, u32),
}

impl Movement<'_> {
    pub fn groups(&self) -> impl Iterator<Item = impl AsRef<[usize]>> {
        let (left_out, chosen) = self.round;
        self.layout.groups(&self.transfer.inner).filter(move |group| self.layout.element(group[0]) & left_out == chosen)
    }

    fn thread_bases(&self) -> Bases {
        self.transfer.address_lanes.iter().chain(&self.layout.warp).copied().collect()
    }
}

impl Lowerer<'_> {
    pub(super) fn local_alloc(&mut self, op: LocalAlloc) -> Result {
        let base = self.allocation(*op)?;
        self.define(op.out(self.ir), [base]);
        op.src(self.ir).map_or(Ok(()), |src| self.local_store(*op, src, op.out(self.ir)))
    }

    pub(super) fn slot(&mut self, op: MemDescIndex) -> Result {
        let ir = self.ir;
        let (ring, out) = (op.src(ir).ty(ir).as_memdesc(ir), op.out(ir));
        let Some(tile) = ring.filter(|ring| ring.slots(ir).1 == out.shape(ir)).and_then(|ring| ring.shared_layout(ir))
        else {
            return Err(self.unsupported(*op, " within one tile"));
        };
        let shortened = op.src(ir).op(ir).and_then(|alloc| alloc.get(ir, SLOT_BYTES));
        let slot_bytes = shortened.unwrap_or(tile.size() * out.ty(ir).element_bytes(ir));
        let offset = self.f.mul_const(self.scalar(op.index(ir)), slot_bytes.into());
        let base = self.f.add(self.scalar(op.src(ir)), offset);
        self.define(out, [base]);
        Ok(())
    }

    pub(super) fn local_store(&mut self, op: Op, src: Value, dst: Value) -> Result {
        let (buffer, layout) = (self.buffer(op, dst)?, self.layout(src));
        let transfer = Transfer::plan(&layout, &buffer.layout, buffer.element_bytes, self.f.target.has_stmatrix());
        let movement = Movement { layout: &layout, transfer: &transfer, bits: self.bits(src), round: (0, 0) };
        self.store_shared(&buffer, &movement, &self.regs(src));
        Ok(())
    }

    pub(super) fn local_load(&mut self, op: LocalLoad) -> Result {
        let out = op.out(self.ir);
        if self.is_streamed(op) {
            self.fill(out, 0);
            return Ok(());
        }
        let (buffer, layout) = (self.buffer(*op, op.src(self.ir))?, self.layout(out));
        let transfer = Transfer::plan(&layout, &buffer.layout, buffer.element_bytes, true);
        let picked = (self.bits(out) == 8).then(|| self.load_and_pick(&buffer, &layout, transfer.cost())).flatten();
        let regs = picked.unwrap_or_else(|| self.load_all(&buffer, &layout, &transfer, self.bits(out)));
        self.define(out, regs);
        Ok(())
    }

    fn load_all(&mut self, buffer: &Buffer, layout: &Layout, transfer: &Transfer, bits: u32) -> Vec<Reg> {
        let mut regs = vec![self.thread; layout.registers()];
        self.load_shared(buffer, &Movement { layout, transfer, bits, round: (0, 0) }, &mut regs);
        regs
    }

    /// Where four lanes hold one byte each of every word, all four can read the words, in vectors, and pick their
    /// bytes. Does so if that costs less than `budget`.
    fn load_and_pick(&mut self, buffer: &Buffer, layout: &Layout, budget: u32) -> Option<Vec<Reg>> {
        let lane_at = |offset| layout.lane.iter().copied().find(|&basis| buffer.layout.offset(basis) == offset);
        let in_word = [lane_at(1)?, lane_at(2)?];
        let mut words = layout.collapsed(in_word[0] | in_word[1]);
        words.register.insert_from_slice(0, &in_word);
        let transfer = Transfer::plan(&words, &buffer.layout, 1, false);
        (transfer.cost() < budget && transfer.inner.starts_with(&in_word)).then(|| {
            let places: Bases = layout.lane.iter().map(|&basis| buffer.layout.offset(basis) & 3).collect();
            let (bytes, index) = (self.load_all(buffer, &words, &transfer, 8), self.f.linear_map(self.thread, &places));
            // The first byte of a word is that word.
            bytes.into_iter().step_by(4).map(|word| self.f.pick_byte(word, index)).collect()
        })
    }

    /// The address that allocation gave to the buffer or the scratch space of `op`.
    pub(super) fn allocation(&mut self, op: Op) -> Result<Reg> {
        let missing =
            || op.error(self.ir, "this op has no place in shared memory; run --warploom-allocate-shared first");
        let offset: u32 = op.get(self.ir, allocate_shared::OFFSET).ok_or_else(missing)?;
        let base = self.f.intern(Expr::SharedBase);
        Ok(self.f.add_const(base, offset.into()))
    }

    /// The tile that `memdesc` names.
    pub(super) fn buffer(&self, op: Op, memdesc: Value) -> Result<Buffer> {
        let ir = self.ir;
        let whole_tile = memdesc.ty(ir).as_memdesc(ir).filter(|ty| {
            let tile = ty.slots(ir).1;
            tile == &ty.shape[..] && ty.alloc_shape.ends_with(tile)
        });
        let layout = whole_tile.and_then(|ty| ty.shared_layout(ir));
        let layout = layout.ok_or_else(|| self.unsupported(op, " on anything but a whole tile of shared memory"))?;
        Ok(Buffer { base: self.scalar(memdesc), layout, element_bytes: memdesc.ty(ir).element_bytes(ir) })
    }

    /// Addresses relative to the element that `thread_bases` give each thread.
    pub(super) fn addresses<'b>(&mut self, buffer: &'b Buffer, thread_bases: &[u32]) -> Addresses<'b> {
        let offsets: Bases = thread_bases.iter().map(|&basis| buffer.byte_offset(basis)).collect();
        let thread_bits = offsets.iter().fold(0, |bits, offset| bits | offset);
        let thread = self.cluster_thread();
        Addresses { buffer, thread_offset: self.f.linear_map(thread, &offsets), thread_bits }
    }

    pub(super) fn store_shared(&mut self, buffer: &Buffer, movement: &Movement<'_>, regs: &[Reg]) {
        let addresses = self.addresses(buffer, &movement.thread_bases());
        let is_first_copy = self.is_first_copy(movement.layout);
        for group in movement.groups() {
            let group = group.as_ref();
            let elements: Regs = group.iter().map(|&index| regs[index]).collect();
            let chunk = self.f.pack_chunk(&elements, movement.bits);
            let address = addresses.of(&mut self.f, movement.layout.element(group[0]));
            let inst = match movement.transfer.kind {
                TransferKind::Vector => Inst::Store { space: Space::Shared, chunk, address },
                TransferKind::Matrix { transposed } => {
                    Inst::StoreMatrix(Matrix { regs: chunk.regs, address, transposed })
                }
            };
            self.f.emit_if(is_first_copy, inst);
        }
    }

    /// Overwrites the entries of `regs` that move.
    pub(super) fn load_shared(&mut self, buffer: &Buffer, movement: &Movement<'_>, regs: &mut [Reg]) {
        let addresses = self.addresses(buffer, &movement.thread_bases());
        self.load_at(&addresses, movement, regs);
    }

    pub(super) fn load_at(&mut self, addresses: &Addresses<'_>, movement: &Movement<'_>, regs: &mut [Reg]) {
        for group in movement.groups() {
            let group = group.as_ref();
            let chunk = self.f.empty_chunk(movement.bits, group.len());
            let address = addresses.of(&mut self.f, movement.layout.element(group[0]));
            let elements = self.f.unpack_chunk(&chunk, movement.bits, group.len());
            group.iter().zip(elements).for_each(|(&index, element)| regs[index] = element);
            self.f.emit(match movement.transfer.kind {
                TransferKind::Vector => Inst::Load { space: Space::Shared, chunk, address },
                TransferKind::Matrix { transposed } => {
                    Inst::LoadMatrix(Matrix { regs: chunk.regs, address, transposed })
                }
            });
        }
    }
}
