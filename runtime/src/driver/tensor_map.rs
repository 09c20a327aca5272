//! Has the driver encode the tensor maps that a kernel takes by value.

use std::ptr;

use cudarc::driver::sys::{self, CUtensorMapDataType as Element, CUtensorMapSwizzle as Swizzle};
use warploom_lowering::launch::{MAX_RANK, TensorMap};

use crate::error::{During, Error};

/// `argument` gives the kernel's arguments, sign-extended. The map must have passed validation.
pub(crate) fn encode(map: &TensorMap, argument: impl Fn(usize) -> i64) -> Result<sys::CUtensorMap, Error> {
    let extents = map.resolve(argument)?;
    // Plain copies only move bytes, so the width is all that matters.
    let element = match map.element_bytes {
        1 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        2 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        4 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        _ => Element::CU_TENSOR_MAP_DATA_TYPE_UINT64,
    };
    let swizzle = match map.swizzle_bytes {
        0 => Swizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
        32 => Swizzle::CU_TENSOR_MAP_SWIZZLE_32B,
        64 => Swizzle::CU_TENSOR_MAP_SWIZZLE_64B,
        _ => Swizzle::CU_TENSOR_MAP_SWIZZLE_128B,
    };
    let mut encoded = sys::CUtensorMap { opaque: [0; 16] };
    // SAFETY: each array has an entry for every dimension, and the driver does not follow the address.
    let status = unsafe {
        sys::cuTensorMapEncodeTiled(
            &mut encoded,
            element,
            map.rank() as u32,
            ptr::without_provenance_mut(extents.address as usize),
            extents.sizes.as_ptr(),
            extents.strides.as_ptr(),
            extents.box_sizes.as_ptr(),
            [1; MAX_RANK].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            swizzle,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    };
    status.result().during(format_args!("encode the tensor map of argument {}", map.base))?;
    Ok(encoded)
}
