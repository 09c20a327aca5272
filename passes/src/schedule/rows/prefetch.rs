//! Has L2 fetch the next row while this one is reduced.
//!
//! No load moves up across the barrier of a reduction, or across a store that may overlap it, so a thread block would leave
//! memory idle until its next row. That is the row of a loop's next trip. In a kernel that has a multiprocessor to itself, it
//! is the row of the program which will run there next.
//!
//! A prefetch only warms L2. The load stays where it is, and so keeps its place in program order whichever buffers overlap.

use warploom_dialect::layout::{Blocked, Encoding, EncodingKind, Level};
use warploom_dialect::ops::{
    CacheModifier, For, GridAxis, If, IntPredicate, Load, NumPrograms, Prefetch, ProgramId, ResidentBlocks,
};
use warploom_dialect::{Block, Builder, Dims, Ir, Op, Opcode, Type, Value};

use super::recompute::Recomputation;
use super::{excess_pressure, has_combining, is_combining};
use crate::analysis::access;
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::resources::registers::Registers;
use crate::analysis::stages::{self, LOOP_STAGES};
use crate::analysis::values::{STRIDE_VERSIONS, is_row_kernel};
use crate::driver::{dce, regions};

/// A load in narrower pieces takes so many instructions that its prefetch gets a layout of its own.
const WIDE_BYTES: u32 = 8;
/// A multiprocessor with more than this in flight keeps memory busy, and a prefetch then only competes with its loads.
const ENOUGH_BYTES: u64 = 32 << 10;
/// A prefetch doubles what a loop that never stalls has in flight.
const FEW_BYTES: u64 = ENOUGH_BYTES / 2;
/// What a multiprocessor has room for.
const MAX_WARPS: u32 = 64;
const MAX_BLOCKS: u32 = 32;
/// More warps than these fill each other's stalls.
const FEW_WARPS: u32 = MAX_WARPS / 2;
/// The next rows of all multiprocessors must stay in L2 beside the results of these.
const MAX_PROGRAM_BYTES: u64 = 128 << 10;

pub fn run(ir: &mut Ir) {
    if !has_combining(ir) || ir.may_have(Opcode::Prefetch) || !is_row_kernel(ir) {
        return;
    }
    let mut loops = ir.root().find_all::<For>(ir);
    let in_program = if loops.is_empty() { stalls_of_a_lone_block(ir) } else { Vec::new() };
    loops.retain(|&for_op| is_over_rows(ir, for_op));
    if loops.is_empty() && in_program.is_empty() {
        return;
    }
    let axis = AxisAnalysis::new(ir);
    loops.into_iter().for_each(|for_op| prefetch_next_trip(ir, &axis, for_op));
    in_program.into_iter().for_each(|stall| prefetch_next_program(ir, &axis, stall));
    dce::run(ir);
}

/// Whether `for_op` is an innermost loop with a reduction or a scan, whose author has not chosen its stages.
fn is_over_rows(ir: &Ir, for_op: For) -> bool {
    let combines = for_op.body(ir).ops(ir).any(|op| is_combining(ir, op));
    combines && stages::of_body(ir, for_op).is_ok() && for_op.attr(ir, LOOP_STAGES).is_none()
}

/// Whether threads wait for each other in the reduction or the scan `op`.
fn crosses_threads(ir: &Ir, op: Op) -> bool {
    let layout_and_axis = op.operand(ir, 0).ty(ir).layout(ir).zip(op.get::<u32>(ir, "axis"));
    layout_and_axis.is_some_and(|(layout, axis)| layout.space.mask(axis as usize) & !layout.mask(Level::Register) != 0)
}

/// The first reduction of each version of a kernel, if its rows leave no registers for a second thread block to fill the gaps.
fn stalls_of_a_lone_block(ir: &Ir) -> Vec<Op> {
    let Some(body) = ir.kernel().ok().and_then(|kernel| kernel.entry(ir)).filter(|_| ir.num_ctas() == 1) else {
        return Vec::new();
    };
    let versions = body.ops(ir).filter(|op| op.attr(ir, STRIDE_VERSIONS).is_some()).flat_map(|op| op.blocks(ir));
    let stalls = versions.chain([body]).filter_map(|block| block.ops(ir).find(|&op| is_combining(ir, op)));
    let mut registers = Registers::new(ir, ir.num_warps().unwrap_or(1));
    stalls.filter(|&stall| excess_pressure(ir, &mut registers, stall, 2).is_some()).collect()
}

fn prefetch_next_trip(ir: &mut Ir, axis: &AxisAnalysis, for_op: For) {
    let (index, upper, step) = (for_op.induction_variable(ir), for_op.upper(ir), for_op.step(ir));
    let (loads, carried) = (plain_loads(ir, for_op.body(ir)), for_op.carried(ir).to_vec());
    let combining: Vec<Op> = for_op.body(ir).ops(ir).filter(|&op| is_combining(ir, op)).collect();
    let (trip_bytes, stalls) = (bytes_of(ir, &loads), combining.iter().any(|&op| crosses_threads(ir, op)));
    if !(1..=ENOUGH_BYTES).contains(&trip_bytes) {
        return;
    }
    // A loop that never stalls has its loads in flight most of the time, so enough bytes keep memory busy. One that stalls
    // needs enough other warps as well. Its registers, its grid or the size of a multiprocessor may rule either out.
    let num_warps = ir.num_warps().unwrap_or(1);
    let few_programs = match stalls {
        true => u64::from(FEW_WARPS / num_warps).max(ENOUGH_BYTES / trip_bytes),
        false => FEW_BYTES / trip_bytes,
    };
    let most_programs = u64::from(MAX_BLOCKS.min(MAX_WARPS / num_warps));
    let mut registers = Registers::new(ir, num_warps);
    let takes_too_many = |&op: &Op| excess_pressure(ir, &mut registers, op, few_programs as u32 + 1).is_some();
    let is_always_sparse = most_programs <= few_programs || stalls && combining.iter().any(takes_too_many);
    // Before the trip's own loads, the prefetches would delay them.
    let b = &mut Builder::before(ir, combining[0]);
    if !is_always_sparse {
        let is_sparse = has_few_programs(b, few_programs as i64);
        let branch = If::build(b, &[], is_sparse);
        b.position = regions::arm(b.ir, branch, 0).position;
    }
    let (mut this_trip, mut next_trip) = (Recomputation::new(*for_op), Recomputation::new(*for_op));
    carried.iter().chain([&index]).for_each(|&value| this_trip.substitute(b, value, value));
    for (value, yielded) in carried.into_iter().zip(for_op.yielded(b.ir).to_vec()) {
        let may_be_an_address = value.element(b.ir).as_float(b.ir).is_none();
        if may_be_an_address && let Some(next) = this_trip.of(b, yielded, value.encoding(b.ir)) {
            next_trip.substitute(b, value, next.value);
        }
    }
    let next_index = b.binary(Opcode::AddI, index, step);
    next_trip.substitute(b, index, next_index);
    let exists = has_room(b, index, step, upper);
    loads.into_iter().for_each(|load| _ = prefetch(b, axis, load, &mut next_trip, exists));
}

/// Whether the grid has at most about `each` programs for each multiprocessor.
fn has_few_programs(b: &mut Builder<'_>, each: i64) -> Value {
    let mut programs = b.int(Type::I64, 1);
    for axis in [GridAxis::X, GridAxis::Y, GridAxis::Z] {
        let count = NumPrograms::build(b, Type::I32, axis).out(b.ir);
        let count = b.cast(Opcode::ExtUI, count, Type::I64);
        programs = b.binary(Opcode::MulI, programs, count);
    }
    // Without roles, this counts one thread block for each multiprocessor.
    let multiprocessors = ResidentBlocks::build(b, Type::I32).out(b.ir);
    let (multiprocessors, each) = (b.cast(Opcode::ExtUI, multiprocessors, Type::I64), b.int(Type::I64, each + 1));
    let limit = b.binary(Opcode::MulI, multiprocessors, each);
    b.compare(IntPredicate::Ult, programs, limit)
}

fn prefetch_next_program(ir: &mut Ir, axis: &AxisAnalysis, stall: Op) {
    let (Some(body), Ok(kernel)) = (stall.block(ir), ir.kernel()) else { return };
    // Wide loads have a whole row in flight at once. With them, a prefetch has been seen to cost more than it saves.
    let mut loads = plain_loads(ir, body);
    loads.retain(|load| load.ptr(ir).ty(ir).is_tensor(ir) && !is_wide(ir, axis, *load));
    if loads.is_empty() || bytes_of(ir, &loads) > MAX_PROGRAM_BYTES {
        return;
    }
    let (mut next_program, mut ids) = (Recomputation::new(*kernel), kernel.find_all::<ProgramId>(ir));
    ids.retain(|id| id.axis(ir) == GridAxis::X);
    let b = &mut Builder::before(ir, stall);
    let own = ProgramId::build(b, Type::I32, GridAxis::X).out(b.ir);
    let count = NumPrograms::build(b, Type::I32, GridAxis::X).out(b.ir);
    let wave = ResidentBlocks::build(b, Type::I32).out(b.ir);
    let next = b.binary(Opcode::AddI, own, wave);
    ids.into_iter().for_each(|id| next_program.substitute(b, id.out(b.ir), next));
    let parameters = kernel.body_region(b.ir).entry(b.ir).args(b.ir);
    parameters.iter().for_each(|&parameter| next_program.substitute(b, parameter, parameter));
    let exists = has_room(b, own, wave, count);
    loads.into_iter().for_each(|load| _ = prefetch(b, axis, load, &mut next_program, exists));
}

/// `index + step < end`, where `index < end`, in a form that cannot overflow.
fn has_room(b: &mut Builder<'_>, index: Value, step: Value, end: Value) -> Value {
    let left = b.binary(Opcode::SubI, end, index);
    b.compare(IntPredicate::Ugt, left, step)
}

/// The loads of `block` that do not ask for a fresh value.
fn plain_loads(ir: &Ir, block: Block) -> Vec<Load> {
    let loads = block.ops(ir).filter_map(|op| op.view::<Load>(ir));
    loads.filter(|load| !load.is_volatile(ir) && load.cache(ir) != CacheModifier::Cv).collect()
}

fn bytes_of(ir: &Ir, loads: &[Load]) -> u64 {
    loads.iter().map(|load| load.out(ir).ty(ir).bytes(ir)).sum()
}

/// The mask does not count, since one that ends inside a run [mostly leaves it wide](access::ragged_vector).
fn is_wide(ir: &Ir, axis: &AxisAnalysis, load: Load) -> bool {
    let (ptr, out) = (load.ptr(ir), load.out(ir));
    let run = |layout| access::vector(ir, axis, ptr, None, &layout).len();
    ptr.ty(ir).layout(ir).is_some_and(|layout| out.ty(ir).element_bytes(ir) << run(layout) >= WIDE_BYTES)
}

/// Builds the prefetch for `load` as it will be `next`, if its address can be computed now and is another.
fn prefetch(
    b: &mut Builder<'_>,
    axis: &AxisAnalysis,
    load: Load,
    next: &mut Recomputation,
    exists: Value,
) -> Option<Prefetch> {
    let (ptr, mask) = (load.ptr(b.ir), load.mask(b.ir));
    let has_one_each = ptr.ty(b.ir).layout(b.ir).is_none_or(|layout| layout.registers() == 1);
    let keeps_layout = has_one_each || is_wide(b.ir, axis, load);
    let encoding = if keeps_layout { ptr.encoding(b.ir) } else { Some(sector_for_each_thread(b.ir, axis, ptr)?) };
    let pointers = next.of(b, ptr, encoding).filter(|made| made.differs)?.value;
    let mut wanted = b.splat_like(exists, pointers.ty(b.ir));
    if let Some(mask) = mask {
        let mask = next.of(b, mask, encoding)?.value;
        wanted = b.binary(Opcode::AndI, mask, wanted);
    }
    b.location = load.location(b.ir);
    Some(Prefetch::build(b, pointers, wanted))
}

/// A layout in which each thread has runs of `ptr` that one prefetch covers, unless those would be narrow too.
fn sector_for_each_thread(ir: &mut Ir, axis: &AxisAnalysis, ptr: Value) -> Option<Encoding> {
    let (shape, cta) = (Dims::from(ptr.shape(ir)), ptr.encoding(ir)?.cta_layout(ir));
    let width = |dim: u32| access::prefetch_width(ir, axis, ptr, dim as usize);
    let mut order: Dims = (0..shape.len() as u32).rev().collect();
    order.sort_by_key(|&dim| std::cmp::Reverse(width(dim)));
    let mut size_per_thread = Dims::from_elem(1, shape.len());
    size_per_thread[order[0] as usize] = width(order[0]);
    let run_bytes = width(order[0]) * ptr.element(ir).pointee(ir)?.element_bytes(ir);
    let blocked = Blocked::covering(&shape, size_per_thread, order, ir.num_warps()?, cta);
    (run_bytes >= WIDE_BYTES && ir.num_ctas() == 1).then(|| ir.intern_encoding(EncodingKind::Blocked(blocked)))
}
