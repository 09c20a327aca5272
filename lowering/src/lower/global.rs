//! Loads and stores of global memory, each as wide as the pointers, the mask and the layout allow.

use rustc_hash::FxHashMap;
use warploom_dialect::layout::Bases;
use warploom_dialect::ops::{AsyncCopy, CacheModifier, Load, Store};
use warploom_dialect::{Op, Value};
use warploom_passes::analysis::access::{self, MIN_COPY_BYTES};
use warploom_passes::analysis::divergence::BROADCAST;

use super::{Lowerer, Result};
use crate::ptx::{CopyWidth, Function, GlobalHints, Inst, Reg, Regs, Space};

/// The elements of `bits` at `pointer` where `enabled` is true, and `fill` elsewhere.
fn load_run(f: &mut Function, space: Space, pointer: Reg, enabled: Reg, fill: &[Reg], bits: u32) -> Regs {
    let chunk = f.empty_chunk(bits, fill.len());
    if f.as_const(enabled) != Some(1) {
        let packed = f.pack_chunk(fill, bits);
        f.assign(&chunk.regs, &packed.regs);
    }
    let address = f.address(pointer);
    f.emit_if(enabled, Inst::Load { space, chunk: chunk.clone(), address });
    f.unpack_chunk(&chunk, bits, fill.len())
}

impl Lowerer<'_> {
    pub(super) fn load(&mut self, op: Load) -> Result {
        let ir = self.ir;
        let (ptr, mask, out) = (op.ptr(ir), op.mask(ir), op.out(ir));
        let (bits, layout, pointers) = (self.bits(out), self.layout(out), self.regs(ptr));
        let space =
            Space::Global(GlobalHints { cache: op.cache(ir), evict: op.evict(ir), volatile: op.is_volatile(ir) });
        let other = op.other(ir).map(|other| self.regs(other));
        let zero = self.f.constant(self.class(out), 0);

        let is_broadcast = op.attr(ir, BROADCAST).is_some() && !op.is_unused(ir);
        let takes_part = if is_broadcast { self.is_first_in_cluster(&layout) } else { self.f.boolean(true) };

        let mut loaded = vec![zero; pointers.len()];
        // Elements with the same address, mask and fill, as after a broadcast or a division, share one access.
        let mut accesses: FxHashMap<(Reg, Reg, Regs), Regs> = FxHashMap::default();
        for group in layout.groups(&self.vector(*op, ptr, mask)?) {
            let enabled = self.enabled(mask, group[0]);
            let (pointer, enabled) = (pointers[group[0]], self.f.and(enabled, takes_part));
            let fill: Regs = group.iter().map(|&index| other.as_ref().map_or(zero, |regs| regs[index])).collect();
            if op.is_volatile(ir) {
                accesses.clear();
            }
            let elements = accesses
                .entry((pointer, enabled, fill))
                .or_insert_with_key(|(_, _, fill)| load_run(&mut self.f, space, pointer, enabled, fill, bits));
            group.iter().zip(elements).for_each(|(&index, element)| loaded[index] = *element);
        }
        if is_broadcast {
            loaded = self.broadcast_from_first_copy(*op, loaded, bits, &layout)?;
        }
        self.define(out, loaded);
        Ok(())
    }

    pub(super) fn store(&mut self, op: Store) -> Result {
        let ir = self.ir;
        let (ptr, mask, value) = (op.ptr(ir), op.mask(ir), op.value(ir));
        let (layout, pointers, values) = (self.layout(value), self.regs(ptr), self.regs(value));
        let space = Space::Global(GlobalHints { cache: op.cache(ir), evict: op.evict(ir), volatile: false });
        let is_first_copy = self.is_first_in_cluster(&layout);
        for group in layout.groups(&self.vector(*op, ptr, mask)?) {
            let enabled = self.enabled(mask, group[0]);
            let enabled = self.f.and(enabled, is_first_copy);
            let elements: Regs = group.iter().map(|&index| values[index]).collect();
            let (chunk, address) = (self.f.pack_chunk(&elements, self.bits(value)), self.f.address(pointers[group[0]]));
            self.f.emit_if(enabled, Inst::Store { space, chunk, address });
        }
        Ok(())
    }

    pub(super) fn async_copy(&mut self, op: AsyncCopy) -> Result {
        let ir = self.ir;
        let (src, dst, mask) = (op.src(ir), op.dst(ir), op.mask(ir));
        let (layout, pointers, buffer) = (self.layout(src), self.regs(src), self.buffer(*op, dst)?);
        self.check_type(*op, src)?;
        let inner = access::copy_run(ir, &self.axis, op, &layout, &buffer.layout);
        let bytes = buffer.element_bytes << inner.len();
        let fills_with_zero = op.other(ir).is_none_or(|other| other.constant_bits(ir) == Some(0));
        if bytes < MIN_COPY_BYTES || !fills_with_zero || !self.f.target.has_cp_async() {
            return Err(self.unsupported(*op, " of under 4 consecutive bytes, or with a fill other than zero,"));
        }
        let width = match bytes {
            4 => CopyWidth::Four,
            8 => CopyWidth::Eight,
            _ => CopyWidth::Sixteen { through_l1: op.cache(ir) == CacheModifier::Ca },
        };

        let (is_first_copy, addresses) = (self.is_first_copy(&layout), self.addresses(&buffer, &layout.thread()));
        let (all, none) = (self.f.word(bytes), self.f.word(0));
        for group in layout.groups(&inner) {
            let enabled = self.enabled(mask, group[0]);
            let valid = Some(self.f.select(enabled, all, none)).filter(|&valid| valid != all);
            let (dst, src) = (addresses.of(&mut self.f, layout.element(group[0])), self.f.address(pointers[group[0]]));
            self.f.emit_if(is_first_copy, Inst::CpAsync { dst, src, width, valid });
        }
        self.define(op.token(ir), []);
        Ok(())
    }

    /// The register bases of the elements that one access moves.
    pub(super) fn vector(&mut self, op: Op, ptr: Value, mask: Option<Value>) -> Result<Bases> {
        self.check_type(op, ptr)?;
        let layout = self.layout(ptr);
        Ok(access::vector(self.ir, &self.axis, ptr, mask, &layout))
    }

    pub(super) fn enabled(&mut self, mask: Option<Value>, register: usize) -> Reg {
        match mask {
            Some(mask) => self.regs(mask)[register],
            None => self.f.boolean(true),
        }
    }
}
