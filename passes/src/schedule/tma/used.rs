//! Descriptors whose blocks are only partly used. That is how a tile gets a size that is no power of two.
//!
//! The attribute is a hint. What a load gives outside the used part is unspecified, and a store has nothing in bounds there.
//! So any pass may ignore it, and TMA simply leaves out what it can.

use warploom_dialect::layout::Level;
use warploom_dialect::ops::{DescriptorLoad, LocalAlloc, MakeDescriptor, MemDescTrans, WarpGroupDot};
use warploom_dialect::{Dims, Ir, Type, Value};

use super::{buffer_encoding, bytes_in_one_block};
use crate::analysis::descriptors::block_of;
use crate::analysis::used_columns;

/// A swizzle repeats after this many rows.
pub(super) const PATTERN_ROWS: u32 = 8;

/// The rows and columns of a matrix through `descriptor` that are used.
pub(super) fn shape_of(ir: &Ir, descriptor: Value) -> Option<[u32; 2]> {
    let used: Dims = descriptor.op(ir)?.get(ir, MakeDescriptor::USED_SHAPE_HINT)?;
    <[u32; 2]>::try_from(&used[..]).ok().filter(|used| !used.contains(&0))
}

/// What a load of a matrix of `shape` moves, if that is not all of it: whole boxes along a row, and rows that each thread block of
/// a pair can take half of. `is_shared` says that each block of the cluster gets all of the matrix.
pub(super) fn loaded_shape(ir: &Ir, descriptor: Value, shape: &[u32], is_shared: bool) -> Option<[u32; 2]> {
    let ([rows, columns], &[all_rows, all_columns]) = (shape_of(ir, descriptor)?, shape) else { return None };
    let block = block_of(ir, descriptor)?;
    let box_shape = buffer_encoding(ir, block)?.box_shape(block.shape(ir));
    let &[.., box_rows, box_columns] = &box_shape[..] else { return None };
    let loaded = [
        rows.min(all_rows).next_multiple_of(PATTERN_ROWS * ir.num_ctas()),
        columns.min(all_columns).next_multiple_of(box_columns),
    ];
    let fits = is_shared && ir.num_ctas() <= 2 && box_rows == all_rows && loaded[0] <= all_rows;
    fits.then_some(loaded)
}

/// The bytes that arrive in each thread block for a load of `tile` through `descriptor`.
pub fn loaded_bytes(ir: &Ir, descriptor: Value, tile: Type) -> u32 {
    match loaded_shape(ir, descriptor, tile.shape(ir), is_shared(ir, tile)) {
        Some([rows, columns]) => rows * columns * tile.element_bytes(ir),
        None => bytes_in_one_block(ir, tile) as u32,
    }
}

/// The bytes at the start of `buffer` that `load` fills, if nothing reads the rest: its user is a `wgmma` that leaves those
/// columns out.
pub fn filled_prefix(ir: &Ir, load: DescriptorLoad, buffer: LocalAlloc) -> Option<u32> {
    let tile = load.out(ir).ty(ir);
    let (loaded, whole) = (loaded_shape(ir, load.desc(ir), tile.shape(ir), is_shared(ir, tile))?, tile.shape(ir));
    let is_one_box_wide = buffer_encoding(ir, tile)?.box_shape(whole)[1] == whole[1];
    // Boxes follow each other along a row, and rows within a box.
    let cut = match [0, 1].map(|dim| loaded[dim] < whole[dim]) {
        [true, false] if is_one_box_wide => 0,
        [false, true] => 1,
        _ => return None,
    };
    let mut operand = buffer.out(ir);
    if cut == 0 {
        operand = operand.only_use(ir)?.op.view::<MemDescTrans>(ir)?.out(ir);
    }
    let dot = operand.only_use(ir)?.op.view::<WarpGroupDot>(ir).filter(|dot| dot.b(ir) == operand)?;
    let is_all_that_is_read = load.out(ir).only_use(ir).is_some() && used_columns::of(ir, dot)? <= loaded[cut];
    is_all_that_is_read.then(|| loaded_bytes(ir, load.desc(ir), tile))
}

fn is_shared(ir: &Ir, tile: Type) -> bool {
    tile.layout(ir).is_none_or(|layout| layout.mask(Level::Block) == 0)
}
