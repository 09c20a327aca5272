//! Which types exist, and which of them a value may have in a given module.

use super::encodings::{check_encoding, check_supported_encoding, rank_of};
use super::module::Launch;
use super::{Rule, Strictness, ensure};
use crate::layout::{Encoding, EncodingKind};
use crate::limits::{MAX_ELEMENTS, MAX_RANK, MAX_SLOTS};
use crate::{Ir, MemDescType, MemorySpace, Signedness, TensorType, Type, TypeKind};

/// Checks that one type can be read, given that the types and encodings in it are checked.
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
        TypeKind::Index
        | TypeKind::Float(_)
        | TypeKind::AsyncToken
        | TypeKind::Function { .. }
        | TypeKind::Opaque(_) => {}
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
    let are_powers = shape.iter().all(|size| size.is_power_of_two());
    ensure!(are_powers, "every size in the shape {shape:?} must be a power of two; round up, and mask the rest");
    Ok(())
}

fn check_tensor(ir: &Ir, tensor: &TensorType) -> Rule {
    check_elements(ir, &tensor.shape, tensor.element)?;
    // The block of a descriptor has the encoding of the buffer that it is copied to, whatever the rank of that.
    let is_in_registers = tensor.encoding.is_some_and(|encoding| encoding.is_distributed(ir));
    if is_in_registers { check_rank(ir, tensor) } else { Ok(()) }
}

fn check_rank(ir: &Ir, tensor: &TensorType) -> Rule {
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
        EncodingKind::SwizzledShared(_) | EncodingKind::NvmmaShared(_) | EncodingKind::PaddedShared(_) => {
            MemorySpace::Shared
        }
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
    // Neither of these has a linear layout, so their sizes are free.
    if !has_rank_of_encoding(ir, buffer) || matches!(encoding.kind(ir), EncodingKind::PaddedShared(_)) {
        ensure!(!shape.is_empty(), "a memdesc must have at least one dimension");
        return check_elements(ir, shape, buffer.element);
    }
    let (slots, tile) = buffer.slots(ir);
    ensure!((1..=MAX_SLOTS).contains(&slots), "a ring must have from 1 to {MAX_SLOTS} slots, not {slots}");
    check_elements(ir, tile, buffer.element)?;
    check_powers_of_two(tile)?;
    let fits = alloc_shape.iter().rev().zip(shape.iter().rev()).all(|(whole, part)| whole >= part);
    ensure!(
        fits && (shape.len()..=rank + 1).contains(&alloc_shape.len()),
        "the shape {shape:?} is no part of the allocation's, {alloc_shape:?}"
    );
    Ok(())
}

/// A ring has one dimension more than its encoding.
fn has_rank_of_encoding(ir: &Ir, buffer: &MemDescType) -> bool {
    let rank = rank_of(ir, buffer.encoding);
    (rank..=rank + 1).contains(&buffer.shape.len())
}

fn check_supported_buffer(ir: &Ir, buffer: &MemDescType) -> Rule {
    let rank = rank_of(ir, buffer.encoding);
    ensure!(
        has_rank_of_encoding(ir, buffer),
        "the memdesc must have the rank of its encoding, {rank}, or one more for a ring of slots, but has {}",
        buffer.shape.len()
    );
    if let EncodingKind::NvmmaShared(nvmma) = buffer.encoding.kind(ir) {
        let bits = buffer.element.element_bits(ir);
        ensure!(
            bits == nvmma.element_bits,
            "elementBitWidth is {}, but the elements have {bits} bits",
            nvmma.element_bits
        );
        let row = nvmma.cta.shape_per_cta(buffer.slots(ir).1)[if nvmma.transposed { 0 } else { rank - 1 }];
        let (row_bytes, swizzle) = (row * bits / if nvmma.fp4_padded { 4 } else { 8 }, nvmma.swizzle_bytes);
        ensure!(
            row_bytes >= swizzle,
            "rows of {row_bytes} bytes are too short for swizzlingByteWidth = {swizzle}; lower it"
        );
    }
    Ok(())
}

/// Applies `on_type` to a type and to each type in it, and `on_encoding` to each of their encodings, innermost first.
fn check_deeply(
    ir: &Ir,
    ty: Type,
    on_type: &impl Fn(&Ir, &TypeKind) -> Rule,
    on_encoding: fn(&Ir, &EncodingKind) -> Rule,
) -> Rule {
    let kind = ty.kind(ir);
    match *kind {
        TypeKind::Pointer { pointee: inner, .. }
        | TypeKind::TensorDesc(inner)
        | TypeKind::Tensor(TensorType { element: inner, .. })
        | TypeKind::MemDesc(MemDescType { element: inner, .. }) => check_deeply(ir, inner, on_type, on_encoding)?,
        _ => {}
    }
    ty.encoding(ir).map_or(Ok(()), |encoding| check_encoding_deeply(ir, encoding, on_encoding))?;
    on_type(ir, kind)
}

fn check_encoding_deeply(ir: &Ir, encoding: Encoding, check: fn(&Ir, &EncodingKind) -> Rule) -> Rule {
    match *encoding.kind(ir) {
        EncodingKind::Slice { parent, .. } => check_encoding_deeply(ir, parent, check)?,
        EncodingKind::DotOperand(operand) => check_encoding_deeply(ir, operand.parent, check)?,
        _ => {}
    }
    check(ir, encoding.kind(ir))
}

/// Checks the type of a value in a module that is laid out for `launch`, if it is laid out. A pass may have made the type,
/// so nothing in it is taken for checked. Says whether it is supported; one that is not passes only as `Readable`.
pub fn check_value_type(ir: &Ir, ty: Type, launch: Option<Launch>, strictness: Strictness) -> Result<bool, String> {
    let check = || {
        check_deeply(ir, ty, &check_type, check_encoding)?;
        match check_supported(ir, ty, launch, strictness) {
            Err(_) if strictness == Strictness::Readable => Ok(false),
            supported => supported.and_then(|()| check_use(ir, ty, launch)).map(|()| true),
        }
    };
    check().map_err(|problem: String| format!("has a value of type '{}': {problem}", ty.display(ir)))
}

const NO_WARPS: &str = "the module has no `ttg.num-warps`, which encodings need; add it to the module's attributes";

/// What Warploom's passes ask of a value's type, and Triton's verifier does not.
fn check_supported(ir: &Ir, ty: Type, launch: Option<Launch>, strictness: Strictness) -> Rule {
    let on_type = |ir: &Ir, kind: &TypeKind| match kind {
        TypeKind::Tensor(tensor) if tensor.rank() == 0 => {
            Err("a tensor must have at least one dimension; use a scalar".into())
        }
        TypeKind::Tensor(tensor) => check_rank(ir, tensor),
        TypeKind::MemDesc(buffer) => check_supported_buffer(ir, buffer),
        _ => Ok(()),
    };
    check_deeply(ir, ty, &on_type, check_supported_encoding)?;
    match ty.kind(ir) {
        TypeKind::MemDesc(_) if launch.is_none() && strictness == Strictness::Compilable => Err(NO_WARPS.into()),
        TypeKind::Tensor(TensorType { encoding: None, .. }) if launch.is_some_and(|launch| launch.is_of_module) => {
            Err("in a module with `ttg.num-warps` every tensor needs an encoding".into())
        }
        TypeKind::Opaque(_) if strictness == Strictness::Compilable => Err("its dialect is not registered".into()),
        _ => Ok(()),
    }
}

fn check_use(ir: &Ir, ty: Type, launch: Option<Launch>) -> Rule {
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
        TypeKind::MemDesc(ref buffer) => check_use(ir, buffer.element, launch)?,
        TypeKind::Tensor(ref tensor) => {
            check_powers_of_two(&tensor.shape)?;
            check_use(ir, tensor.element, launch)?;
            match (tensor.encoding, launch) {
                (None, _) => {}
                (Some(_), None) => return Err(NO_WARPS.into()),
                (Some(encoding), Some(launch)) => check_launch(ir, ty, encoding, launch)?,
            }
        }
        TypeKind::Index | TypeKind::Float(_) | TypeKind::AsyncToken | TypeKind::Opaque(_) => {}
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
