//! Writes the source of a gather to shared memory once, before the loops that do not change it.
//!
//! A loop that takes one row of a tile on each trip would otherwise write all of the tile each time, and wait at two
//! barriers. From a buffer, the result can also be read in whichever layout its users want.

use rustc_hash::FxHashMap;
use warploom_dialect::layout::{EncodingKind, SwizzledShared};
use warploom_dialect::ops::{ConvertLayout, For, Gather, GatherShared, LocalAlloc};
use warploom_dialect::{Builder, Ir, MemDescType, Op, Opcode, Value};

use crate::analysis::resources::live_ranges::bytes_at_peak;
use crate::analysis::stages::LOOP_STAGES;

/// All tables together take at most this many bytes.
const MAX_BYTES: u64 = 32 << 10;

pub fn run(ir: &mut Ir) {
    if ir.num_ctas() > 1 {
        return;
    }
    let (mut tables, mut bytes, mut room) = (FxHashMap::<(Value, Op), Value>::default(), 0, None);
    for gather in ir.root().find_all::<Gather>(ir) {
        let src =
            gather.src(ir).defining_op::<ConvertLayout>(ir).map_or(gather.src(ir), |conversion| conversion.src(ir));
        let Some(for_op) = outermost_loop_without(ir, gather, src) else { continue };
        let table = match tables.get(&(src, for_op)) {
            Some(&table) => table,
            None if bytes + src.ty(ir).bytes(ir) <= *room.get_or_insert_with(|| room_for_tables(ir)) => {
                let Some(table) = fill_table(ir, src, for_op) else { continue };
                bytes += src.ty(ir).bytes(ir);
                tables.insert((src, for_op), table);
                table
            }
            None => continue,
        };
        let (ty, indices, axis) = (gather.out(ir).ty(ir), gather.indices(ir), gather.axis(ir));
        let read = GatherShared::build(&mut Builder::before(ir, *gather), ty, table, indices, axis);
        ir.replace_op(*gather, &[read.out(ir)]);
    }
}

/// A table stays while other ops need their scratch space, so it may only take what the largest of those leaves.
fn room_for_tables(ir: &Ir) -> u64 {
    let available = ir.target().map_or(0, |target| u64::from(target.shared_memory));
    available.saturating_sub(bytes_at_peak(ir, |_| false)).min(MAX_BYTES)
}

/// The outermost loop around `gather` that `src` is from before. Loops that may get rings keep their shared memory for those.
fn outermost_loop_without(ir: &Ir, gather: Gather, src: Value) -> Option<Op> {
    let may_get_rings = |op: Op| {
        op.attr(ir, LOOP_STAGES).is_some()
            || matches!(
                op.opcode(ir),
                Opcode::Dot | Opcode::DotScaled | Opcode::WarpGroupDot | Opcode::TcGen5Mma | Opcode::TcGen5MmaScaled
            )
    };
    let loops = gather.ancestors(ir).filter_map(|outer| outer.view::<For>(ir));
    let is_usable = |for_op: &For| {
        !for_op.defines_inside(ir, src) && !for_op.descendants(ir).into_iter().chain([**for_op]).any(may_get_rings)
    };
    loops.take_while(is_usable).last().map(|for_op| *for_op)
}

/// A buffer that holds `src` in row-major order. `None` for truth values and pointers, which no buffer holds.
fn fill_table(ir: &mut Ir, src: Value, for_op: Op) -> Option<Value> {
    let element = src.element(ir);
    if element.element_bits(ir) < u8::BITS || element.pointee(ir).is_some() {
        return None;
    }
    let (order, cta) = ((0..src.shape(ir).len() as u32).rev().collect(), src.encoding(ir)?.cta_layout(ir));
    let row_major = SwizzledShared { vec: 1, per_phase: 1, max_phase: 1, order, cta };
    let encoding = ir.intern_encoding(EncodingKind::SwizzledShared(row_major));
    let ty = ir.memdesc_type(MemDescType::shared(src.shape(ir).into(), element, encoding));
    Some(LocalAlloc::build(&mut Builder::before(ir, for_op), ty, Some(src)).out(ir))
}
