//! A store by TMA: through a buffer, in pieces if there is no room for the whole tile.

use warploom_dialect::budget::{Budget, Needs};
use warploom_dialect::layout::{EncodingKind, Level};
use warploom_dialect::ops::{
    Barrier, DescriptorStore, FenceAsyncGlobal, LocalDealloc, LocalStore, MakeDescriptor, Specialize, Split, StoreRuns,
    TmaStore, TmaStoreWait, Trans,
};
use warploom_dialect::{Builder, Dims, Ir, Op, Opcode, Target, Type, TypeKind, Value, ValueMap, Values};

use super::{bytes_in_one_block, encoding_for, used};
use crate::analysis::buffers::TENSOR_MAP_BYTES;
use crate::analysis::descriptors::block_of;
use crate::analysis::resources::live_ranges::bytes_at_peak;
use crate::schedule::rings;

/// A piece keeps rows of a whole cache line, and is worth its two barriers.
const MIN_PIECE_ROW_BYTES: u32 = 128;
const MIN_PIECE_ROWS: u32 = 8;
const MIN_PIECE_BYTES: u64 = 4096;

/// Builds the copy of one piece, given its descriptor, indices and buffer, and where in the tile it starts.
pub type Sender<'a> = &'a dyn Fn(&mut Builder<'_>, Value, &[Value], Value, [u32; 2]);

pub fn send(b: &mut Builder<'_>, descriptor: Value, indices: &[Value], buffer: Value, _corner: [u32; 2]) {
    TmaStore::build(b, descriptor, indices, buffer);
}

/// Has threads do a piece that TMA cannot. They order their stores at once, so that the usual path pays nothing for that.
pub fn send_by_threads(b: &mut Builder<'_>, buffer: Value) -> StoreRuns {
    let copy = StoreRuns::build(b, buffer);
    FenceAsyncGlobal::build(b);
    Barrier::build(b);
    copy
}

/// With a loop to keep the buffer through, a store overlaps with everything up to the next one.
pub fn expand(ir: &mut Ir, store: DescriptorStore, target: Target, send: Sender<'_>) {
    let (tile, indices) = (store.src(ir), Values::from(store.indices(ir)));
    let is_loop = |op: &Op| matches!(op.opcode(ir), Opcode::For | Opcode::While);
    let outermost = store.ancestors(ir).filter(is_loop).last();
    let cuts = cuts_beside_rings(ir, store, target, outermost.is_some());
    let kept_through = outermost.filter(|_| cuts.is_some());
    let cuts = cuts.unwrap_or_else(|| cuts_alone(ir, store, target));

    let b = &mut Builder::before(ir, *store);
    let mut pieces = vec![(tile, [0; 2])];
    for &dim in &cuts {
        pieces = pieces.into_iter().flat_map(|(piece, corner)| halves(b, piece, corner, dim)).collect();
    }
    if let Some([rows, columns]) = used::shape_of(ir, store.desc(ir)) {
        pieces.retain(|&(_, [row, column])| row < rows && column < columns);
    }
    let first = pieces[0].0;
    let descriptor = if cuts.is_empty() { store.desc(ir) } else { descriptor_for(ir, store.desc(ir), first) };
    let encoding = encoding_for(ir, first).expect("TMA can move the tile, and so its pieces");
    let b = &mut Builder::before(ir, kept_through.unwrap_or(*store));
    let (ring, zero) = (rings::allocate_for(b, 1, first, encoding).out(b.ir), b.int(Type::I32, 0));
    let buffer = rings::slot(b, ring, zero);

    let b = &mut Builder::before(ir, *store);
    for (piece, corner) in pieces {
        if kept_through.is_some() || piece != first {
            TmaStoreWait::build(b, 0);
        }
        LocalStore::build(b, piece, buffer);
        let mut indices = indices.clone();
        for (index, offset) in indices.iter_mut().rev().zip(corner.into_iter().rev()).filter(|(_, offset)| *offset > 0)
        {
            let offset = b.int(Type::I32, offset.into());
            *index = b.binary(Opcode::AddI, *index, offset);
        }
        send(b, descriptor, &indices, buffer, corner);
    }
    let b = &mut Builder::after(ir, kept_through.unwrap_or(*store));
    TmaStoreWait::build(b, 0);
    LocalDealloc::build(b, ring);
    ir.erase_op(*store);
}

/// The bytes of the smallest buffer through which a matrix, or its transpose, can be stored.
pub fn least_bytes(ir: &Ir, tile: Value, is_transposed: bool) -> u64 {
    bytes_in_one_block(ir, tile.ty(ir)) >> cuts_of(ir, tile, usize::from(!is_transposed)).len()
}

/// The same for a store as it stands.
pub fn least_bytes_of(ir: &Ir, store: DescriptorStore) -> u64 {
    bytes_in_one_block(ir, store.src(ir).ty(ir)) >> possible_cuts(ir, store).len()
}

/// The fewest halvings with which a buffer fits beside all others, in as many thread blocks as it can. `None` if it is
/// to take the bytes of rings that have ended instead.
fn cuts_beside_rings(ir: &Ir, store: DescriptorStore, target: Target, is_in_a_loop: bool) -> Option<Vec<usize>> {
    let roles = store.ancestors(ir).find_map(|op| op.view::<Specialize>(ir));
    (is_in_a_loop || roles.is_some()).then_some(())?;
    // Their scratch space is never shared once a producer makes them.
    let maps = (ir.root().find_all::<MakeDescriptor>(ir).len() as u64 + 1) * u64::from(TENSOR_MAP_BYTES);
    let others = ir.root().find_all::<DescriptorStore>(ir).into_iter().filter(|&other| other != store);
    let taken = bytes_at_peak(ir, |_| false) + others.map(|other| least_bytes_of(ir, other)).sum::<u64>() + maps;
    let blocks = |cuts: usize| {
        let bytes = taken + (bytes_in_one_block(ir, store.src(ir).ty(ir)) >> cuts);
        let budget =
            roles.zip(ir.num_warps()).map(|(op, warps)| Budget::new(target, warps, bytes, Needs::of_roles(ir, op)));
        budget.map_or(1, |budget| budget.blocks).min(target.blocks_fitting(bytes))
    };
    let mut cuts = possible_cuts(ir, store);
    let most = blocks(cuts.len());
    cuts.truncate((0..cuts.len()).find(|&fewer| blocks(fewer) == most.max(1)).unwrap_or(cuts.len()));
    (most > 0 || roles.is_some()).then_some(cuts)
}

/// The fewest halvings with which a buffer fits at all.
fn cuts_alone(ir: &Ir, store: DescriptorStore, target: Target) -> Vec<usize> {
    let (bytes, mut cuts) = (bytes_in_one_block(ir, store.src(ir).ty(ir)), possible_cuts(ir, store));
    cuts.truncate((0..cuts.len()).find(|&count| bytes >> count < target.shared_memory.into()).unwrap_or(cuts.len()));
    cuts
}

fn possible_cuts(ir: &Ir, store: DescriptorStore) -> Vec<usize> {
    let (descriptor, tile) = (store.desc(ir), store.src(ir));
    let is_the_block = block_of(ir, descriptor).is_some_and(|block| block.shape(ir).ends_with(tile.shape(ir)));
    let can_remake = descriptor.defining_op::<MakeDescriptor>(ir).is_some();
    if is_the_block && can_remake { cuts_of(ir, tile, 1) } else { Vec::new() }
}

/// The dimension of each halving in turn for which every thread has a part of both halves.
fn cuts_of(ir: &Ir, tile: Value, contiguous: usize) -> Vec<usize> {
    let (Some(layout), &[rows, columns]) = (tile.ty(ir).layout(ir), tile.shape(ir)) else { return Vec::new() };
    let (mut shape, mut cuts) = ([rows, columns], Vec::new());
    let mut least = [MIN_PIECE_ROWS; 2];
    least[contiguous] = MIN_PIECE_ROW_BYTES / tile.ty(ir).element_bytes(ir);
    let can_halve = |shape: [u32; 2], dim: usize| {
        shape[dim] > least[dim] && layout.space.along(dim, shape[dim] / 2) & layout.mask(Level::Register) != 0
    };
    while bytes_in_one_block(ir, tile.ty(ir)) >> cuts.len() > MIN_PIECE_BYTES
        && let Some(dim) = [contiguous, 1 - contiguous].into_iter().find(|&dim| can_halve(shape, dim))
    {
        shape[dim] /= 2;
        cuts.push(dim);
    }
    cuts
}

/// Each half of a matrix, and where it starts. No element changes its thread.
fn halves(b: &mut Builder<'_>, matrix: Value, corner: [u32; 2], dim: usize) -> [(Value, [u32; 2]); 2] {
    let (element, layout) = (matrix.element(b.ir), matrix.ty(b.ir).layout(b.ir).expect("TTGIR has layouts"));
    let mut half = Dims::from(matrix.shape(b.ir));
    half[dim] /= 2;
    let mut apart = half.clone();
    apart.insert(dim, 2);
    let order: Dims = (0..3).filter(|&other| other != dim as u32).chain([dim as u32]).collect();

    let reshaped = layout.reshaped(&apart);
    let paired = reshaped.transposed(&order);
    let split = paired.deinterleaved(2).reshaped(&half);
    let [reshaped, paired, split] = [reshaped, paired, split].map(|layout| {
        let shape = layout.space.shape().into();
        let encoding = b.ir.intern_encoding(EncodingKind::Linear(layout));
        b.ir.tensor_type(shape, element, Some(encoding))
    });
    let reshaped = b.simple(Opcode::Reshape, reshaped, &[matrix]);
    let paired = Trans::build(b, paired, reshaped, order).out(b.ir);
    let both = Split::build(b, split, split, paired);
    let mut second = corner;
    second[dim] += half[dim];
    [(both.lhs(b.ir), corner), (both.rhs(b.ir), second)]
}

/// A descriptor of the same tensor, in blocks like `piece`.
fn descriptor_for(ir: &mut Ir, descriptor: Value, piece: Value) -> Value {
    let maker = descriptor.op(ir).expect("only a descriptor that the kernel makes is cut");
    let block = block_of(ir, descriptor).expect("it is a descriptor");
    let mut shape = Dims::from(block.shape(ir));
    let outer = shape.len() - 2;
    shape[outer..].copy_from_slice(piece.shape(ir));
    let block = ir.tensor_type(shape, block.element(ir), None);
    let (ty, clone) = (
        ir.intern_type(TypeKind::TensorDesc(block)),
        Builder::after(ir, maker).clone_op(maker, &mut ValueMap::default()),
    );
    ir.set_type(clone.result(ir), ty);
    clone.result(ir)
}
