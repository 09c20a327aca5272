//! Which types exist, and which of them a value may have in a given module.

use super::encodings::{check_encoding, rank_of};
use super::module::Launch;
use super::{Rule, ensure};
use crate::layout::{Encoding, EncodingKind};
use crate::limits::{MAX_ELEMENTS, MAX_RANK, MAX_SLOTS};
use crate::{Ir, MemDescType, MemorySpace, Signedness, TensorType, Type, TypeKind};

/// Checks one type, given that the types and encodings in it are checked.
pub fn check_type(ir: &Ir, kind: &TypeKind) -> Rule {
    match *kind {
        TypeKind::Int { bits, .. } => {
            ensure!(matches!(bits, 1 | 8 | 16 | 32 | 64), "an integer must have 1, 8, 16, 32 or 64 bits, not {bits}");
        }
        TypeKind::Pointer { pointee, .. } => {
            let is_block = pointee.is_tensor(ir) && is_number(ir, pointee.element(ir));
            ensure!(is_block || is_element(ir, pointee), "a pointer cannot point to '{}'", pointee.display(ir));
        }
        TypeKind::TensorDesc(block) => {
            let is_block = block.is_tensor(ir) && is_number(ir, block.element(ir));
            ensure!(is_block, "a descriptor's block must be a tensor of numbers, not '{}'", block.display(ir));
        }
        TypeKind::Tensor(ref tensor) => check_tensor(ir, tensor)?,
        TypeKind::MemDesc(ref buffer) => check_buffer(ir, buffer)?,
        TypeKind::Index | TypeKind::Float(_) | TypeKind::AsyncToken | TypeKind::Function { .. } => {}
    }
    Ok(())
}

fn is_number(ir: &Ir, ty: Type) -> bool {
    matches!(ty.kind(ir), TypeKind::Int { .. } | TypeKind::Float(_))
}

fn is_element(ir: &Ir, ty: Type) -> bool {
    is_number(ir, ty) || ty.pointee(ir).is_some_and(|pointee| !pointee.is_tensor(ir))
}

fn check_elements(ir: &Ir, shape: &[u32], element: Type) -> Rule {
    ensure!(is_element(ir, element), "the elements must be numbers or pointers, not '{}'", element.display(ir));
    ensure!(shape.len() <= MAX_RANK, "the shape has more than the limit of {MAX_RANK} dimensions");
    ensure!(!shape.contains(&0), "the shape {shape:?} has a size of 0");
    let count = shape.iter().fold(1u64, |count, &size| count.saturating_mul(size.into()));
    ensure!(
        count <= MAX_ELEMENTS,
        "the shape {shape:?} has more than the limit of {MAX_ELEMENTS} elements; use smaller tiles"
    );
    Ok(())
}

/// Only the tensors in attributes may have other sizes.
fn check_powers_of_two(shape: &[u32]) -> Rule {
    ensure!(!shape.is_empty(), "a tensor must have at least one dimension; use a scalar");
    let are_powers = shape.iter().all(|size| size.is_power_of_two());
    ensure!(are_powers, "every size in the shape {shape:?} must be a power of two; round up, and mask the rest");
    Ok(())
}

fn check_tensor(ir: &Ir, tensor: &TensorType) -> Rule {
    check_elements(ir, &tensor.shape, tensor.element)?;
    if let Some(encoding) = tensor.encoding {
        let (rank, expected) = (tensor.rank(), rank_of(ir, encoding));
        ensure!(
            rank == expected,
            "the tensor has rank {rank}, but its encoding {} has rank {expected}",
            encoding.display(ir)
        );
    }
    Ok(())
}

fn check_buffer(ir: &Ir, buffer: &MemDescType) -> Rule {
    let MemDescType { shape, alloc_shape, encoding, .. } = buffer;
    let space = match encoding.kind(ir) {
        EncodingKind::SwizzledShared(_) | EncodingKind::NvmmaShared(_) => MemorySpace::Shared,
        EncodingKind::TensorMemory(_) | EncodingKind::TensorMemoryScales { .. } => MemorySpace::Tensor,
        _ => {
            return Err(format!(
                "a memdesc needs an encoding of memory, but {} is one of registers",
                encoding.display(ir)
            ));
        }
    };
    ensure!(space == buffer.space, "the encoding {} belongs to the other memory space", encoding.display(ir));
    let rank = rank_of(ir, *encoding);
    ensure!(
        (rank..=rank + 1).contains(&shape.len()),
        "the memdesc must have the rank of its encoding, {rank}, or one more for a ring of slots, but has {}",
        shape.len()
    );
    let (slots, tile) = buffer.slots(ir);
    ensure!((1..=MAX_SLOTS).contains(&slots), "a ring must have from 1 to {MAX_SLOTS} slots, not {slots}");
    check_elements(ir, tile, buffer.element)?;
    check_powers_of_two(tile)?;
    let fits = alloc_shape.iter().rev().zip(shape.iter().rev()).all(|(whole, part)| whole >= part);
    ensure!(
        fits && (shape.len()..=rank + 1).contains(&alloc_shape.len()),
        "the shape {shape:?} is no part of the allocation's, {alloc_shape:?}"
    );
    if let EncodingKind::NvmmaShared(nvmma) = encoding.kind(ir) {
        let bits = buffer.element.element_bits(ir);
        ensure!(
            bits == nvmma.element_bits,
            "elementBitWidth is {}, but the elements have {bits} bits",
            nvmma.element_bits
        );
        let row = nvmma.cta.shape_per_cta(tile)[if nvmma.transposed { 0 } else { rank - 1 }];
        let (row_bytes, swizzle) = (row * bits / if nvmma.fp4_padded { 4 } else { 8 }, nvmma.swizzle_bytes);
        ensure!(
            row_bytes >= swizzle,
            "rows of {row_bytes} bytes are too short for swizzlingByteWidth = {swizzle}; lower it"
        );
    }
    Ok(())
}

/// Checks a type that a pass may have made, with all that is in it.
fn check_deeply(ir: &Ir, ty: Type) -> Rule {
    let kind = ty.kind(ir);
    match *kind {
        TypeKind::Pointer { pointee: inner, .. }
        | TypeKind::TensorDesc(inner)
        | TypeKind::Tensor(TensorType { element: inner, .. })
        | TypeKind::MemDesc(MemDescType { element: inner, .. }) => check_deeply(ir, inner)?,
        _ => {}
    }
    ty.encoding(ir).map_or(Ok(()), |encoding| check_encoding_deeply(ir, encoding))?;
    check_type(ir, kind)
}

fn check_encoding_deeply(ir: &Ir, encoding: Encoding) -> Rule {
    match *encoding.kind(ir) {
        EncodingKind::Slice { parent, .. } => check_encoding_deeply(ir, parent)?,
        EncodingKind::DotOperand(operand) => check_encoding_deeply(ir, operand.parent)?,
        _ => {}
    }
    check_encoding(ir, encoding.kind(ir))
}

/// Checks the type of a value in a module that is laid out for `launch`, if it is laid out.
pub fn check_value_type(ir: &Ir, ty: Type, launch: Option<Launch>) -> Rule {
    let checked = check_deeply(ir, ty).and_then(|()| check_use(ir, ty, launch));
    checked.map_err(|problem| format!("has a value of type '{}': {problem}", ty.display(ir)))
}

fn check_use(ir: &Ir, ty: Type, launch: Option<Launch>) -> Rule {
    const NO_WARPS: &str = "the module has no `ttg.num-warps`, which encodings need; add it to the module's attributes";
    match *ty.kind(ir) {
        TypeKind::Int { signedness, .. } => {
            ensure!(signedness == Signedness::Signless, "integers must be signless; write `i` for `si` or `ui`");
        }
        TypeKind::Function { .. } => return Err("a function is no value".into()),
        TypeKind::Pointer { pointee, .. } if pointee.is_tensor(ir) && pointee.encoding(ir).is_none() => {
            check_use(ir, pointee, None)?;
        }
        TypeKind::Pointer { pointee, .. } => check_use(ir, pointee, launch)?,
        TypeKind::TensorDesc(block) => check_powers_of_two(block.shape(ir))?,
        TypeKind::MemDesc(ref buffer) => {
            ensure!(launch.is_some(), "{NO_WARPS}");
            check_use(ir, buffer.element, launch)?;
        }
        TypeKind::Tensor(ref tensor) => {
            check_powers_of_two(&tensor.shape)?;
            check_use(ir, tensor.element, launch)?;
            match (tensor.encoding, launch) {
                (None, None) => {}
                (None, Some(_)) => return Err("in a module with `ttg.num-warps` every tensor needs an encoding".into()),
                (Some(_), None) => return Err(NO_WARPS.into()),
                (Some(encoding), Some(launch)) => check_launch(ir, ty, encoding, launch)?,
            }
        }
        TypeKind::Index | TypeKind::Float(_) | TypeKind::AsyncToken => {}
    }
    Ok(())
}

fn check_launch(ir: &Ir, tensor: Type, encoding: Encoding, launch: Launch) -> Rule {
    ensure!(encoding.is_distributed(ir), "a tensor needs an encoding of registers; one of memory belongs in a memdesc");
    let layout = tensor.layout(ir).expect("the tensor has an encoding");
    let (warps, ctas) = (1 << layout.warp.len(), 1 << layout.block.len());
    ensure!(
        warps == launch.warps,
        "Layout has {warps} warps per CTA, but the context requires {} warps per CTA",
        launch.warps
    );
    ensure!(
        ctas == launch.ctas,
        "Layout has {ctas} CTAs per CGA, but the context requires {} CTAs per CGA",
        launch.ctas
    );
    Ok(())
}
