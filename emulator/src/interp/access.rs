//! Loads, stores and atomics: through pointers, block pointers and tensor descriptors.

use std::rc::Rc;

use warploom_dialect::ops::{self, DescriptorReduceKind, Padding, RmwKind};
use warploom_dialect::{Op, Signedness, Type, TypeKind, Value};

use super::Result;
use super::datum::{Datum, Elements, at_element, element_count};
use super::float::{Float, max_num, min_num};
use super::global::from_memory;
use super::integer::Int;
use super::machine::Machine;
use crate::tf32::round_to_tf32;

/// What TMA asks of a descriptor's base and of its outer strides, in bytes.
const DESCRIPTOR_ALIGNMENT: u64 = 16;

/// The address of each element, or `None` where it is masked off or outside the bounds.
type Addresses = Vec<Option<u64>>;

/// A block of a strided tensor in global memory.
#[derive(Clone)]
pub struct Window {
    base: u64,
    /// The tensor type of the block.
    block: Type,
    shape: Vec<i64>,
    /// In bytes.
    strides: Vec<i64>,
    /// Where a block pointer stands. A descriptor is told at each access.
    start: Vec<i64>,
    padding: Padding,
    rounds_to_tf32: bool,
}

impl Window {
    /// The elements of a block of `sizes` at `start`. Only the dimensions that are `checked` have bounds.
    fn addresses(&self, sizes: &[u32], start: &[i64], checked: impl Fn(u32) -> bool) -> Addresses {
        let mut addresses = vec![Some(self.base)];
        for (dim, (((&size, &start), &bound), &stride)) in
            (0..).zip(sizes.iter().zip(start).zip(&self.shape).zip(&self.strides))
        {
            let checked = checked(dim);
            let step = |outer: Option<u64>, index: i64| {
                let address = outer?.wrapping_add_signed(index.wrapping_mul(stride));
                (!checked || (0..bound).contains(&index)).then_some(address)
            };
            let indices = (0..i64::from(size)).map(|index| start.wrapping_add(index));
            addresses =
                addresses.iter().flat_map(|&outer| indices.clone().map(move |index| step(outer, index))).collect();
        }
        addresses
    }
}

impl Machine<'_> {
    /// Visits the memory of each element of `like` that has an address, in row-major order. `update` gets the element's
    /// index and what memory holds, and may give new contents. The result is what memory held, or else `absent`.
    fn access(
        &mut self,
        op: Op,
        like: Value,
        addresses: Addresses,
        absent: &[u64],
        update: impl Fn(usize, u64) -> Option<u64>,
    ) -> Result<Elements> {
        let ir = self.ir;
        let (bits, size) = (like.ty(ir).element_bits(ir), like.ty(ir).element_bytes(ir) as usize);
        let mut held = absent.to_vec();
        for (index, (address, held)) in addresses.into_iter().zip(&mut held).enumerate() {
            let Some(address) = address else { continue };
            let bytes = self.global.bytes(address, size).map_err(|problem| {
                op.error(ir, format!("`{}`{} {problem}", op.name(ir), at_element(like.shape(ir), index)))
            })?;
            *held = from_memory(bytes, bits);
            if let Some(new) = update(index, *held) {
                bytes.copy_from_slice(&new.to_le_bytes()[..size]);
            }
        }
        Ok(held.into())
    }

    /// Replaces each element in memory by `combine` of it and the element of `src`, and returns what was there.
    fn modify(&mut self, op: Op, addresses: Addresses, src: Value, combine: impl Fn(u64, u64) -> u64) -> Result<Datum> {
        let values = self.read(op, src)?;
        let update = |index: usize, old| Some(combine(old, values[index]));
        self.access(op, src, addresses, &vec![0; values.len()], update).map(Datum::Elements)
    }

    pub fn overwrite(&mut self, op: Op, addresses: Addresses, src: Value) -> Result<()> {
        self.modify(op, addresses, src, |_, new| new).map(drop)
    }

    fn masked(&self, pointers: Value, mask: Option<Value>) -> Result<Addresses> {
        let pointers = self.elements(pointers)?;
        let mask = self.elements_or(mask, 1, pointers.len())?;
        Ok(pointers.iter().zip(&*mask).map(|(&address, &enabled)| (enabled != 0).then_some(address)).collect())
    }

    /// Reads a tensor with the shape and element type of `like` through pointers.
    pub fn load_masked(
        &mut self,
        op: Op,
        like: Value,
        pointers: Value,
        mask: Option<Value>,
        other: Option<Value>,
    ) -> Result<Elements> {
        let other = self.elements_or(other, 0, element_count(like.shape(self.ir)))?;
        self.access(op, like, self.masked(pointers, mask)?, &other, |_, _| None)
    }

    pub fn load_or_zero(&mut self, op: Op, like: Value, addresses: Addresses) -> Result<Elements> {
        self.load_padded(op, like, addresses, Padding::Zero)
    }

    fn load_padded(&mut self, op: Op, out: Value, addresses: Addresses, padding: Padding) -> Result<Elements> {
        let fill = match (padding, out.element(self.ir).as_float(self.ir)) {
            (Padding::Nan, Some(kind)) => Float(kind).encode(f64::NAN),
            _ => 0,
        };
        let absent = vec![fill; element_count(out.shape(self.ir))];
        self.access(op, out, addresses, &absent, |_, _| None)
    }

    /// The addresses that `pointer` stands for, if it is a block pointer.
    fn block_addresses(&self, pointer: Value, boundary_check: &[u32]) -> Option<Addresses> {
        let Datum::Window(window) = self.datum(pointer) else { return None };
        Some(window.addresses(window.block.shape(self.ir), &window.start, |dim| boundary_check.contains(&dim)))
    }

    pub fn load(&mut self, op: ops::Load) -> Result<Datum> {
        let ir = self.ir;
        let loaded = match self.block_addresses(op.ptr(ir), &op.boundary_check(ir)) {
            Some(addresses) => self.load_padded(*op, op.out(self.ir), addresses, op.padding(ir).unwrap_or_default()),
            None => self.load_masked(*op, op.out(ir), op.ptr(ir), op.mask(ir), op.other(ir)),
        };
        loaded.map(Datum::Elements)
    }

    pub fn store(&mut self, op: ops::Store) -> Result<()> {
        let ir = self.ir;
        let addresses = match self.block_addresses(op.ptr(ir), &op.boundary_check(ir)) {
            Some(addresses) => addresses,
            None => self.masked(op.ptr(ir), op.mask(ir))?,
        };
        self.overwrite(*op, addresses, op.value(ir))
    }

    pub fn atomic_rmw(&mut self, op: ops::AtomicRmw) -> Result<Datum> {
        let ir = self.ir;
        self.combine_in_memory(*op, self.masked(op.ptr(ir), op.mask(ir))?, op.value(ir), op.kind(ir))
    }

    fn combine_in_memory(&mut self, op: Op, addresses: Addresses, src: Value, kind: RmwKind) -> Result<Datum> {
        let (int, float) = (Int::of(self.ir, src), src.element(self.ir).as_float(self.ir).map(Float));
        self.modify(op, addresses, src, |old, new| {
            let on_floats =
                |float: Float, f: fn(f64, f64) -> f64| float.encode(f(float.decode(old), float.decode(new)));
            match (kind, float) {
                (RmwKind::Add | RmwKind::FAdd, Some(float)) => on_floats(float, |a, b| a + b),
                (RmwKind::Max, Some(float)) => on_floats(float, max_num),
                (RmwKind::Min, Some(float)) => on_floats(float, min_num),
                (RmwKind::Add | RmwKind::FAdd, None) => old.wrapping_add(new),
                (RmwKind::Max, None) => int.signed_max(old, new),
                (RmwKind::Min, None) => int.signed_min(old, new),
                (RmwKind::UMax, _) => old.max(new),
                (RmwKind::UMin, _) => old.min(new),
                (RmwKind::And, _) => old & new,
                (RmwKind::Or, _) => old | new,
                (RmwKind::Xor, _) => old ^ new,
                (RmwKind::Exchange, _) => new,
            }
        })
    }

    pub fn atomic_cas(&mut self, op: ops::AtomicCas) -> Result<Datum> {
        let ir = self.ir;
        let (expected, values) = (self.elements(op.expected(ir))?, self.elements(op.value(ir))?);
        let update = |index: usize, old| (old == expected[index]).then(|| values[index]);
        self.access(*op, op.value(ir), self.masked(op.ptr(ir), None)?, &expected, update).map(Datum::Elements)
    }

    pub fn atomic_load(&mut self, op: ops::AtomicLoad) -> Result<Datum> {
        let ir = self.ir;
        self.load_masked(*op, op.out(ir), op.ptr(ir), op.mask(ir), None).map(Datum::Elements)
    }

    pub fn atomic_store(&mut self, op: ops::AtomicStore) -> Result<()> {
        let ir = self.ir;
        self.overwrite(*op, self.masked(op.ptr(ir), op.mask(ir))?, op.value(ir))
    }

    /// No other program runs meanwhile, so the first look decides.
    pub fn atomic_poll(&mut self, op: ops::AtomicPoll) -> Result<Datum> {
        let ir = self.ir;
        let found = self.load_masked(*op, op.expected(ir), op.ptr(ir), None, None)?;
        let expected = self.elements(op.expected(ir))?;
        if found != expected && op.timeout(ir).is_none() {
            return Err(op
                .error(ir, "`tt.atomic_poll` waits for a value that memory does not hold")
                .note("programs run one after another here, so none can wait for a later one"));
        }
        Ok(found.iter().zip(&*expected).map(|(found, expected)| u64::from(found == expected)).collect())
    }

    fn all_signed(&self, scalars: &[Value]) -> Result<Vec<i64>> {
        scalars.iter().map(|&scalar| self.signed(scalar)).collect()
    }

    fn new_window(&self, block: Type, base: Value, shape: &[Value], strides: &[Value]) -> Result<Window> {
        let size = block.element_bytes(self.ir).into();
        let strides = self.all_signed(strides)?.into_iter().map(|stride| stride.wrapping_mul(size)).collect();
        let (base, shape) = (self.elements(base)?[0], self.all_signed(shape)?);
        Ok(Window { base, block, shape, strides, start: Vec::new(), padding: Padding::Zero, rounds_to_tf32: false })
    }

    fn window(&self, value: Value) -> Result<Rc<Window>> {
        match self.datum(value) {
            Datum::Window(window) => Ok(window.clone()),
            _ => Err(self.misuse(value, "a block pointer or a tensor descriptor")),
        }
    }

    pub fn make_block_pointer(&self, op: ops::MakeTensorPtr) -> Result<Datum> {
        let ir = self.ir;
        let block = op.out(ir).ty(ir).pointee(ir).ok_or_else(|| self.unsupported(*op))?;
        let window = self.new_window(block, op.base(ir), op.shape(ir), op.strides(ir))?;
        Ok(Datum::Window(Rc::new(Window { start: self.all_signed(op.offsets(ir))?, ..window })))
    }

    pub fn advance(&self, op: ops::Advance) -> Result<Datum> {
        let mut window = Rc::unwrap_or_clone(self.window(op.ptr(self.ir))?);
        for (start, step) in window.start.iter_mut().zip(self.all_signed(op.offsets(self.ir))?) {
            *start = start.wrapping_add(step);
        }
        Ok(Datum::Window(Rc::new(window)))
    }

    pub fn make_descriptor(&self, op: ops::MakeDescriptor) -> Result<Datum> {
        let ir = self.ir;
        let &TypeKind::TensorDesc(block) = op.out(ir).ty(ir).kind(ir) else { return Err(self.unsupported(*op)) };
        let mut window = self.new_window(block, op.base(ir), op.shape(ir), op.strides(ir))?;
        if op.from_zero(ir).0 {
            window.base = 0;
        }
        let outer_strides = window.strides.iter().rev().skip(1).map(|&stride| stride as u64);
        if !outer_strides.chain([window.base]).all(|bytes| bytes.is_multiple_of(DESCRIPTOR_ALIGNMENT)) {
            let message = format!(
                "the descriptor is misaligned: its base and all strides but the last must be multiples of \
                 {DESCRIPTOR_ALIGNMENT} bytes, and they are {:#x} and {:?}",
                window.base, window.strides
            );
            return Err(op.error(ir, message));
        }
        let is_set = |flag: Option<Value>| flag.map_or(Ok(false), |flag| self.is_true(flag));
        let padding = if is_set(op.nan_flag(ir))? { Padding::Nan } else { op.padding(ir) };
        Ok(Datum::Window(Rc::new(Window { padding, rounds_to_tf32: is_set(op.tf32_flag(ir))?, ..window })))
    }

    /// Reads a tensor like `out`, padded and rounded as the descriptor says.
    fn load_through(&mut self, op: Op, descriptor: Value, out: Value, addresses: Addresses) -> Result<Elements> {
        let window = self.window(descriptor)?;
        let loaded = self.load_padded(op, out, addresses, window.padding)?;
        if !window.rounds_to_tf32 {
            return Ok(loaded);
        }
        Ok(loaded.iter().map(|&bits| u64::from(round_to_tf32(bits as u32))).collect())
    }

    fn tile(&self, descriptor: Value, start: &[Value]) -> Result<Addresses> {
        let window = self.window(descriptor)?;
        Ok(window.addresses(window.block.shape(self.ir), &self.all_signed(start)?, |_| true))
    }

    /// One block, a row high, for each of `rows`.
    fn rows(&self, descriptor: Value, rows: Value, column: Value) -> Result<Addresses> {
        let (window, column) = (self.window(descriptor)?, self.signed(column)?);
        let row = |row| window.addresses(window.block.shape(self.ir), &[row, column], |_| true);
        Ok(self.signed_elements(rows)?.into_iter().flat_map(row).collect())
    }

    pub fn descriptor_load(&mut self, op: ops::DescriptorLoad) -> Result<Datum> {
        let desc = op.desc(self.ir);
        self.load_through(*op, desc, op.out(self.ir), self.tile(desc, op.indices(self.ir))?).map(Datum::Elements)
    }

    pub fn tma_load(&mut self, op: ops::TmaLoad) -> Result<()> {
        let (ir, desc, dst) = (self.ir, op.desc(self.ir), op.dst(self.ir));
        if self.is_true(op.predicate(ir))? {
            let block = self.load_through(*op, desc, dst, self.tile(desc, op.indices(ir))?)?;
            self.write(*op, dst, &block)?;
            self.count_bytes(*op, op.barrier(ir), dst)?;
        }
        Ok(())
    }

    pub fn tma_store(&mut self, op: ops::TmaStore) -> Result<()> {
        let ir = self.ir;
        self.overwrite(*op, self.tile(op.desc(ir), op.indices(ir))?, op.src(ir))?;
        self.in_flight.start_store(self.view(op.src(ir))?.clone());
        Ok(())
    }

    pub fn descriptor_gather(&mut self, op: ops::DescriptorGather) -> Result<Datum> {
        let (ir, desc) = (self.ir, op.desc(self.ir));
        self.load_through(*op, desc, op.out(ir), self.rows(desc, op.rows(ir), op.column(ir))?).map(Datum::Elements)
    }

    pub fn descriptor_store(&mut self, op: ops::DescriptorStore) -> Result<()> {
        let ir = self.ir;
        self.overwrite(*op, self.tile(op.desc(ir), op.indices(ir))?, op.src(ir))
    }

    pub fn descriptor_scatter(&mut self, op: ops::DescriptorScatter) -> Result<()> {
        let ir = self.ir;
        self.overwrite(*op, self.rows(op.desc(ir), op.rows(ir), op.column(ir))?, op.src(ir))
    }

    pub fn descriptor_reduce(&mut self, op: ops::DescriptorReduce) -> Result<()> {
        use DescriptorReduceKind::*;
        let ir = self.ir;
        let (addresses, src) = (self.tile(op.desc(ir), op.indices(ir))?, op.src(ir));
        let element = self.window(op.desc(ir))?.block.element(ir).kind(ir);
        let unsigned = matches!(element, TypeKind::Int { signedness: Signedness::Unsigned, .. });
        let kind = match op.kind(ir) {
            Inc => return self.modify(*op, addresses, src, |old, top| if old >= top { 0 } else { old + 1 }).map(drop),
            Dec => {
                let decrement = |old, top| if old == 0 || old > top { top } else { old - 1 };
                return self.modify(*op, addresses, src, decrement).map(drop);
            }
            Min if unsigned => RmwKind::UMin,
            Max if unsigned => RmwKind::UMax,
            Min => RmwKind::Min,
            Max => RmwKind::Max,
            Add => RmwKind::Add,
            And => RmwKind::And,
            Or => RmwKind::Or,
            Xor => RmwKind::Xor,
        };
        self.combine_in_memory(*op, addresses, src, kind).map(drop)
    }
}
