//! Tensor descriptors on targets with TMA: which ones it serves, and their loads and stores as its copies.

mod barriers;
pub mod boxes;
mod expand;
pub mod host;
mod ragged;
pub mod store;
mod used;

use warploom_dialect::layout::{CtaLayout, Encoding, EncodingKind, Level, NvmmaShared};
use warploom_dialect::ops::{DescriptorLoad, DescriptorStore, LocalAlloc, MakeDescriptor, Padding};
use warploom_dialect::{Diagnostic, Dims, Ir, Op, Opcode, Traits, Type, Value};

use crate::analysis::axis::AxisAnalysis;
use crate::analysis::buffers::buffers_of;
use crate::analysis::descriptors::block_of;
use crate::analysis::divergence::is_loop;
use crate::analysis::roots::Root;
pub use barriers::Mbarriers;
pub use expand::run;
pub use used::{filled_prefix, loaded_bytes};

/// The shortest row of a box, and the alignment of a box in shared memory.
const MIN_ROW_BYTES: u32 = 16;
const MIN_BOX_BYTES: u64 = 128;
const MAX_RANK: usize = 5;

/// The layout in which TMA puts a block in shared memory, if it can move each thread block's part of it.
pub fn buffer_encoding(ir: &Ir, block: Type) -> Option<NvmmaShared> {
    let (shape, bits) = (&block.as_tensor(ir)?.shape, block.element_bits(ir));
    let cta = block.encoding(ir).map_or(CtaLayout::single(shape.len()), |encoding| encoding.cta_layout(ir));
    let order: Dims = (0..shape.len() as u32).rev().collect();
    can_move(&cta.shape_per_cta(shape), bits).then(|| NvmmaShared::widest(shape, &order, bits, false, cta))
}

/// The same for a matrix whose columns are contiguous in memory, as a view of that buffer.
pub fn transposed_buffer_encoding(ir: &Ir, matrix: Type) -> Option<NvmmaShared> {
    let (shape, bits, cta) = (matrix.shape(ir), matrix.element_bits(ir), matrix.encoding(ir)?.cta_layout(ir));
    let own: Dims = cta.shape_per_cta(shape).into_iter().rev().collect();
    can_move(&own, bits).then(|| NvmmaShared::widest(shape, &[0, 1], bits, false, cta))
}

fn can_move(shape: &[u32], bits: u32) -> bool {
    bits >= 8
        && shape.len() <= MAX_RANK
        && shape.last().is_some_and(|columns| columns * bits / 8 >= MIN_ROW_BYTES)
        && shape.iter().map(|&size| u64::from(size)).product::<u64>() * u64::from(bits / 8) >= MIN_BOX_BYTES
}

/// The layout of a buffer through which `tile` is copied.
pub fn encoding_for(ir: &mut Ir, tile: Value) -> Option<Encoding> {
    let nvmma = buffer_encoding(ir, tile.ty(ir))?;
    Some(ir.intern_encoding(EncodingKind::NvmmaShared(nvmma)))
}

/// The buffer that `loaded` fills and that is laid out like `encoding`, and the spelling of that layout to go on with.
pub fn direct_buffer(ir: &Ir, loaded: Value, encoding: Encoding) -> (Option<LocalAlloc>, Encoding) {
    let meaning = |encoding: Encoding| match encoding.kind(ir) {
        EncodingKind::NvmmaShared(nvmma) => {
            Some((nvmma.cta.bases(loaded.shape(ir)), NvmmaShared { cta: CtaLayout::single(0), ..nvmma.clone() }))
        }
        _ => None,
    };
    let mut buffers = buffers_of(ir, loaded).filter_map(|buffer| Some((buffer, buffer.out(ir).encoding(ir)?)));
    let found = buffers.find(|&(_, own)| meaning(own) == meaning(encoding));
    found.map_or((None, encoding), |(buffer, own)| (Some(buffer), own))
}

/// The bytes of a tensor that one thread block of a cluster has.
pub fn bytes_in_one_block(ir: &Ir, tensor: Type) -> u64 {
    tensor.bytes(ir) >> tensor.layout(ir).map_or(0, |layout| layout.mask(Level::Block).count_ones())
}

/// The descriptors for which TMA can do everything that is asked of them. The others become pointers.
///
/// To order an access after a TMA store costs a wait, which a range check spares only between different buffers. So a
/// parameter that is written must be accessed through one descriptor alone, or through none. Pointers that cannot be
/// traced to a parameter, such as those in a list of matrices, are seldom into one buffer, and are left to that order.
pub fn served(ir: &Ir, num_ctas: u32, remarks: &mut Vec<Diagnostic>) -> Vec<Value> {
    let descriptors = ir.root().find_all::<MakeDescriptor>(ir);
    let accesses =
        |root: Root| ir.root().descendants(ir).into_iter().filter(move |&op| Root::accessed_by(ir, op) == Some(root));
    let is_ordered = |descriptor: Value| {
        let root = Root::of(ir, descriptor);
        root == Root::Unknown
            || accesses(root).all(|op| !op.has(ir, Traits::WRITES_GLOBAL))
            || accesses(root).all(|op| op.operand(ir, 0) == descriptor)
    };
    if descriptors.is_empty() {
        return Vec::new();
    }
    let (axis, mut served) = (AxisAnalysis::new(ir), Vec::new());
    for op in descriptors {
        let unordered =
            || (!is_ordered(op.out(ir))).then_some("its memory is written, and accessed in another way too");
        let Some(why) =
            obstacle(ir, &axis, op, num_ctas).or_else(unordered).or_else(|| why_pointers_are_faster(ir, &axis, op))
        else {
            served.push(op.out(ir));
            continue;
        };
        remarks.extend(
            op.out(ir).users(ir).map(|user| user.remark(ir, format!("its descriptor becomes pointers: {why}"))),
        );
    }
    served
}

/// What keeps TMA from doing all that is asked of a descriptor.
fn obstacle(ir: &Ir, axis: &AxisAnalysis, op: MakeDescriptor, num_ctas: u32) -> Option<&'static str> {
    // A cluster may cut the rows.
    let narrowest = |block: Type| {
        let mut shape = Dims::from(block.shape(ir));
        shape.last_mut().into_iter().for_each(|columns| *columns /= num_ctas);
        shape
    };
    let Some(block) = block_of(ir, op.out(ir)).filter(|&block| can_move(&narrowest(block), block.element_bits(ir)))
    else {
        return Some("TMA needs blocks of at least 128 bytes, in rows of 16 and at most 5 dimensions");
    };
    let is_whole_units = |columns: &Value| axis.of(*columns).element_divisibility() >= ragged::per_unit(ir, op);
    let users = || op.out(ir).users(ir);
    let load = |user: Op| user.view::<DescriptorLoad>(ir).map(|load| (load.out(ir), load.indices(ir)));
    let store = |user: Op| user.view::<DescriptorStore>(ir).map(|store| (store.src(ir), store.indices(ir)));
    let (only_loads, only_stores) =
        (users().all(|user| load(user).is_some()), users().all(|user| store(user).is_some()));
    let accesses = || users().filter_map(|user| load(user).or(store(user)));
    let rules = [
        (only_loads || only_stores, "it is used for more than only loads, or only stores, of whole blocks"),
        (
            accesses().all(|(tile, _)| tile.shape(ir).last() == block.shape(ir).last()),
            "a tile has other rows than its block",
        ),
        (
            accesses().all(|(_, indices)| indices.last().is_some_and(is_whole_units)),
            "a block is not known to start at a multiple of 16 bytes in its row; use tl.multiple_of on the last index",
        ),
        (
            !ragged::may_be_ragged(ir, axis, op)
                || users().filter_map(|user| user.view(ir)).all(|store| ragged::can_check(ir, store)),
            "its rows are not known to be a multiple of 16 bytes long; store matrices, or promise that of the last size",
        ),
        (op.padding(ir) == Padding::Zero || block.element_bits(ir) > 8, "TMA cannot pad bytes with NaN"),
    ];
    rules.into_iter().find_map(|(holds, otherwise)| (!holds).then_some(otherwise))
}

/// Why pointers are faster for a descriptor that a loop makes anew in each trip. A tensor map goes through global memory
/// and two fences, which takes about as long as the copy of a tile.
fn why_pointers_are_faster(ir: &Ir, axis: &AxisAnalysis, op: MakeDescriptor) -> Option<&'static str> {
    let innermost_loop = |op: Op| op.ancestors(ir).find(|&outer| is_loop(ir, outer));
    let own_loop = innermost_loop(*op)?;
    if !own_loop.descendants(ir).into_iter().any(|inner| is_loop(ir, inner)) {
        return Some("it is made in each trip of an innermost loop; make it before that loop, and move the indices");
    }
    // A producer makes the maps for loads while the dots run. That of a store holds up the warps that run them.
    // Pointers would store rows of unknown length one element at a time, which costs more.
    let is_single_store =
        |user: Op| user.opcode(ir) == Opcode::DescriptorStore && innermost_loop(user) == Some(own_loop);
    let serves_one_store = op.out(ir).only_use(ir).is_some_and(|slot| is_single_store(slot.op));
    (serves_one_store && !ragged::may_be_ragged(ir, axis, op))
        .then_some("it is made in a loop for a single store; make it before that loop, and move the indices")
}
