//! Access to global memory: through pointers, block pointers and descriptors.

use super::shapes::element_count;
use super::{Rule, check_shape, ensure};
use crate::ops::{
    Advance, AtomicCas, AtomicPoll, AtomicRmw, DescriptorGather, DescriptorLoad, DescriptorScatter, Load,
    MakeDescriptor, MakeTensorPtr, OpView, RmwKind, Store,
};
use crate::verify::encodings::check_permutation;
use crate::{Ir, Op, Opcode, TensorType, Type, TypeKind, Value};

/// The tensor that a block pointer or a descriptor moves at a time.
fn block(ir: &Ir, value: Value) -> Option<&TensorType> {
    match *value.ty(ir).kind(ir) {
        TypeKind::Pointer { pointee: block, .. } | TypeKind::TensorDesc(block) => block.as_tensor(ir),
        _ => None,
    }
}

fn known_block(ir: &Ir, value: Value) -> &TensorType {
    block(ir, value).expect("the op's type rules ask for a block pointer or a descriptor")
}

fn check_access(ir: &Ir, ptr: Value, mask: Option<Value>, boundary_check: &[u32]) -> Rule {
    match block(ir, ptr) {
        Some(block) => {
            ensure!(mask.is_none(), "takes no mask with a block pointer; use `boundaryCheck`");
            let in_range = boundary_check.iter().all(|&dim| (dim as usize) < block.rank());
            ensure!(
                in_range,
                "boundaryCheck = {boundary_check:?} is out of range for a block of rank {}",
                block.rank()
            );
        }
        None => {
            ensure!(boundary_check.is_empty(), "takes `boundaryCheck` only with a block pointer; use a mask");
        }
    }
    Ok(())
}

pub fn load(ir: &Ir, op: Load) -> Rule {
    check_other(op.mask(ir), op.other(ir))?;
    check_access(ir, op.ptr(ir), op.mask(ir), &op.boundary_check(ir))
}

pub(super) fn check_other(mask: Option<Value>, other: Option<Value>) -> Rule {
    ensure!(mask.is_some() || other.is_none(), "has `other` but no mask");
    Ok(())
}

pub fn store(ir: &Ir, op: Store) -> Rule {
    check_access(ir, op.ptr(ir), op.mask(ir), &op.boundary_check(ir))
}

pub fn atomic_rmw(ir: &Ir, op: AtomicRmw) -> Rule {
    let (kind, element) = (op.kind(ir), op.value(ir).element(ir));
    let fits = match kind {
        RmwKind::Exchange => true,
        RmwKind::FAdd => element.as_float(ir).is_some(),
        _ => element.as_int(ir).is_some(),
    };
    ensure!(fits, "`{}` is not defined on '{}'", kind.keyword(), element.display(ir));
    Ok(())
}

pub fn atomic_cas(ir: &Ir, op: AtomicCas) -> Rule {
    check_atomic_width(ir, op.value(ir))
}

pub fn atomic_poll(ir: &Ir, op: AtomicPoll) -> Rule {
    check_atomic_width(ir, op.expected(ir))
}

fn check_atomic_width(ir: &Ir, value: Value) -> Rule {
    ensure!(value.ty(ir).element_bits(ir) >= 16, "needs elements of 16, 32 or 64 bits");
    Ok(())
}

fn check_one_each(name: &str, values: &[Value], block: &TensorType) -> Rule {
    ensure!(values.len() == block.rank(), "has {} {name} for a block of rank {}", values.len(), block.rank());
    Ok(())
}

/// A descriptor's integers have a sign, which those of values do not.
fn check_element(ir: &Ir, element: Type, block: &TensorType) -> Rule {
    let same_width = element.as_int(ir).is_some() && element.as_int(ir) == block.element.as_int(ir);
    ensure!(
        element == block.element || same_width,
        "has elements of type '{}', but the block's are '{}'",
        element.display(ir),
        block.element.display(ir)
    );
    Ok(())
}

fn check_extent(ir: &Ir, base: Value, shape: &[Value], strides: &[Value], block: &TensorType) -> Rule {
    check_one_each("sizes", shape, block)?;
    check_one_each("strides", strides, block)?;
    base.ty(ir).pointee(ir).map_or(Ok(()), |element| check_element(ir, element, block))
}

pub fn make_tensor_ptr(ir: &Ir, op: MakeTensorPtr) -> Rule {
    let block = known_block(ir, op.out(ir));
    check_extent(ir, op.base(ir), op.shape(ir), op.strides(ir), block)?;
    check_one_each("offsets", op.offsets(ir), block)?;
    check_permutation("order", &op.order(ir), block.rank())
}

pub fn advance(ir: &Ir, op: Advance) -> Rule {
    check_one_each("offsets", op.offsets(ir), known_block(ir, op.ptr(ir)))
}

pub fn make_descriptor(ir: &Ir, op: MakeDescriptor) -> Rule {
    let block = known_block(ir, op.out(ir));
    let is_in_the_kernel = || ir.kernel().is_ok_and(|kernel| op.ancestors(ir).any(|outer| outer == *kernel));
    for (position, flag) in [(op.nan_param(ir), op.nan_flag(ir)), (op.tf32_param(ir), op.tf32_flag(ir))] {
        let Some(position) = position else { continue };
        let is_flag = flag.is_some_and(|flag| flag.ty(ir) == Type::I1) && is_in_the_kernel();
        ensure!(is_flag, "names parameter {position} as a flag, which must be an `i1` of the public function");
    }
    ensure!(op.nan_param(ir).is_none() || block.element.as_float(ir).is_some(), "can pad only floats with NaN");
    ensure!(op.tf32_param(ir).is_none() || block.element == Type::F32, "can round only `f32` to tf32");
    let spells_addresses = matches!(block.shape[..], [1, 1, _, _]);
    ensure!(
        !op.from_zero(ir).0 || spells_addresses,
        "starts at address 0, and so needs blocks of 1 x 1 x rows x columns"
    );
    let is_a_copy = |user: Op| matches!(user.opcode(ir), Opcode::TmaLoad | Opcode::TmaStore);
    ensure!(
        !op.from_zero(ir).0 || op.out(ir).users(ir).all(is_a_copy),
        "starts at address 0, and so serves only TMA copies"
    );
    check_extent(ir, op.base(ir), op.shape(ir), op.strides(ir), block)
}

/// The tensor may leave out dimensions of size 1.
pub(super) fn check_tile(ir: &Ir, desc: Value, indices: &[Value], tile: Value) -> Rule {
    let block = known_block(ir, desc);
    check_one_each("indices", indices, block)?;
    let (count, needed) = (u64::from(element_count(ir, tile)), block.element_count());
    ensure!(count == needed, "moves a tensor of {count} elements, but the descriptor's block has {needed}");
    check_element(ir, tile.element(ir), block)
}

pub fn descriptor_load(ir: &Ir, op: DescriptorLoad) -> Rule {
    check_tile(ir, op.desc(ir), op.indices(ir), op.out(ir))
}

/// For the ops whose operands are a descriptor, a tensor and indices.
pub fn descriptor_write(ir: &Ir, op: impl OpView) -> Rule {
    check_tile(ir, op.operand(ir, 0), &op.operands(ir)[2..], op.operand(ir, 1))
}

pub(super) fn check_rows(ir: &Ir, desc: Value, rows: Value, tile: Value) -> Rule {
    let block = known_block(ir, desc);
    let &[1, columns] = &block.shape[..] else { return Err("block must be a 2D tensor with exactly one row".into()) };
    let &[rows] = rows.shape(ir) else { return Err("row offsets must be a 1D tensor".into()) };
    check_shape(ir, "tensor", tile, &[rows, columns])?;
    check_element(ir, tile.element(ir), block)
}

pub fn descriptor_gather(ir: &Ir, op: DescriptorGather) -> Rule {
    check_rows(ir, op.desc(ir), op.rows(ir), op.out(ir))
}

pub fn descriptor_scatter(ir: &Ir, op: DescriptorScatter) -> Rule {
    check_rows(ir, op.desc(ir), op.rows(ir), op.src(ir))
}
