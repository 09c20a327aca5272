//! Loads and stores of global memory, each as wide as the pointers, the mask and the layout allow.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warploom_dialect::layout::Bases;
use warploom_dialect::ops::{AsyncCopy, CacheModifier, Load, Prefetch, Store};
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

/// The register bases of the elements that one instruction moves.
#[derive(Clone, Copy)]
pub(super) enum Runs<'a> {
    /// The mask is the same throughout each run.
    Uniform(&'a Bases),
    /// The mask may end inside a run, which is then left out.
    Ragged(&'a Bases),
    /// Like `Uniform`, but only the runs that start in one of these registers.
    Among(&'a Bases, &'a [usize]),
}

impl Lowerer<'_> {
    pub(super) fn load(&mut self, op: Load) -> Result {
        let ir = self.ir;
        let (ptr, mask, out) = (op.ptr(ir), op.mask(ir), op.out(ir));
        let (vector, always) = (self.vector(*op, ptr, mask)?, self.f.boolean(true));
        let loaded = if op.attr(ir, BROADCAST).is_some() && !op.is_unused(ir) {
            let layout = self.layout(out);
            let takes_part = self.is_first_in_cluster(&layout);
            let loaded = self.read_runs(op, Runs::Uniform(&vector), takes_part);
            self.broadcast_from_first_copy(*op, loaded, self.bits(out), &layout)?
        } else if let Some(wide) = self.ragged_run(*op) {
            self.load_ragged(op, &wide, &vector)
        } else {
            self.read_runs(op, Runs::Uniform(&vector), always)
        };
        self.define(out, loaded);
        Ok(())
    }

    /// The elements of `op`, in the threads where `takes_part` holds.
    pub(super) fn read_runs(&mut self, op: Load, runs: Runs<'_>, takes_part: Reg) -> Vec<Reg> {
        let ir = self.ir;
        let (ptr, mask, out) = (op.ptr(ir), op.mask(ir), op.out(ir));
        let (bits, pointers) = (self.bits(out), self.regs(ptr));
        let space =
            Space::Global(GlobalHints { cache: op.cache(ir), evict: op.evict(ir), volatile: op.is_volatile(ir) });
        let other = op.other(ir).map(|other| self.regs(other));
        let zero = self.f.constant(self.class(out), 0);

        let mut loaded = vec![zero; pointers.len()];
        // Elements with the same address, mask and fill, as after a broadcast or a division, share one access.
        let mut accesses: FxHashMap<(Reg, Reg, Regs), Regs> = FxHashMap::default();
        for (group, enabled) in self.masked_runs(ptr, mask, runs, takes_part) {
            let pointer = pointers[group[0]];
            let fill: Regs = group.iter().map(|&index| other.as_ref().map_or(zero, |regs| regs[index])).collect();
            if op.is_volatile(ir) {
                accesses.clear();
            }
            let elements = accesses
                .entry((pointer, enabled, fill))
                .or_insert_with_key(|(_, _, fill)| load_run(&mut self.f, space, pointer, enabled, fill, bits));
            group.iter().zip(elements).for_each(|(&index, element)| loaded[index] = *element);
        }
        loaded
    }

    pub(super) fn store(&mut self, op: Store) -> Result {
        let (ptr, mask) = (op.ptr(self.ir), op.mask(self.ir));
        let (vector, always) = (self.vector(*op, ptr, mask)?, self.f.boolean(true));
        match self.ragged_run(*op) {
            Some(wide) => self.store_ragged(op, &wide, &vector),
            None => self.write_runs(op, Runs::Uniform(&vector), always),
        }
        Ok(())
    }

    pub(super) fn write_runs(&mut self, op: Store, runs: Runs<'_>, takes_part: Reg) {
        let ir = self.ir;
        let (ptr, mask, value) = (op.ptr(ir), op.mask(ir), op.value(ir));
        let (layout, pointers, values) = (self.layout(value), self.regs(ptr), self.regs(value));
        let space = Space::Global(GlobalHints { cache: op.cache(ir), evict: op.evict(ir), volatile: false });
        let is_first_copy = self.is_first_in_cluster(&layout);
        let takes_part = self.f.and(is_first_copy, takes_part);
        for (group, enabled) in self.masked_runs(ptr, mask, runs, takes_part) {
            let elements: Regs = group.iter().map(|&index| values[index]).collect();
            let (chunk, address) = (self.f.pack_chunk(&elements, self.bits(value)), self.f.address(pointers[group[0]]));
            self.f.emit_if(enabled, Inst::Store { space, chunk, address });
        }
    }

    /// The registers of each run, and whether this thread accesses it.
    fn masked_runs(
        &mut self,
        ptr: Value,
        mask: Option<Value>,
        runs: Runs<'_>,
        takes_part: Reg,
    ) -> Vec<(SmallVec<[usize; 16]>, Reg)> {
        let (bases, deciding) = match runs {
            Runs::Uniform(bases) | Runs::Among(bases, _) => (bases, 0),
            Runs::Ragged(bases) => (bases, (1 << bases.len()) - 1),
        };
        let groups = self.layout(ptr).groups(bases).filter(|group| match runs {
            Runs::Among(_, registers) => registers.contains(&group[0]),
            Runs::Uniform(_) | Runs::Ragged(_) => true,
        });
        let with_mask = |group: SmallVec<[usize; 16]>| {
            let enabled = self.enabled(mask, group[deciding]);
            (group, self.f.and(enabled, takes_part))
        };
        groups.map(with_mask).collect()
    }

    /// One instruction for each run of a thread's elements that are consecutive in memory, up to a sector.
    pub(super) fn prefetch(&mut self, op: Prefetch) -> Result {
        let (ptr, mask) = (op.ptr(self.ir), op.mask(self.ir));
        self.check_type(*op, ptr)?;
        let (layout, pointers) = (self.layout(ptr), self.regs(ptr));
        let (run, is_first_copy) =
            (access::prefetched_run(self.ir, &self.axis, ptr, &layout), self.is_first_in_cluster(&layout));
        for (group, enabled) in self.masked_runs(ptr, Some(mask), Runs::Uniform(&run), is_first_copy) {
            let address = self.f.address(pointers[group[0]]);
            self.f.emit_if(enabled, Inst::Prefetch(address));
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
