//! Has the driver encode the tensor maps that a kernel takes by value.

use std::ptr;

use cudarc::driver::sys::{self, CUtensorMapDataType as Element, CUtensorMapSwizzle as Swizzle};
use warploom_lowering::launch::{Extents, Float, MAX_RANK, TensorMap};

use super::gpu::driver_version;
use crate::error::{During, Error};

const ZEROS: sys::CUtensorMap = sys::CUtensorMap { opaque: [0; 16] };

/// Drivers up to this version set a bit in the map of a tensor that they take to be large, with which TMA may fault outside
/// the memory of a view. CUTLASS and Triton clear it for small tensors, and a map that a kernel makes never has it.
const LAST_DRIVER_WITH_STRAY_BIT: i32 = 13_010;
const STRAY_BIT_OF_SECOND_WORD: u64 = 1 << 21;

/// A kernel's tensor map, and the numbers that it was encoded from.
#[derive(Clone, Copy, Debug)]
pub(super) struct EncodedMap {
    extents: Option<Extents>,
    pub bytes: sys::CUtensorMap,
}

impl EncodedMap {
    /// What is passed for a map that TMA cannot take.
    pub const UNUSABLE: Self = Self { extents: None, bytes: ZEROS };

    /// Has the driver do as little as it can. `map` must be the same in each call.
    pub fn update(&mut self, map: &TensorMap, extents: Option<Extents>) -> Result<(), Error> {
        self.bytes = match (self.extents, extents) {
            _ if self.extents == extents => return Ok(()),
            (_, None) => ZEROS,
            (Some(old), Some(new)) if Extents { address: new.address, ..old } == new => {
                moved(map, self.bytes, new.address)?
            }
            (_, Some(new)) => encode(map, &new)?,
        };
        self.extents = extents;
        Ok(())
    }
}

fn moved(map: &TensorMap, mut encoded: sys::CUtensorMap, address: u64) -> Result<sys::CUtensorMap, Error> {
    // SAFETY: the driver encoded the map, and does not follow the address.
    let status = unsafe { sys::cuTensorMapReplaceAddress(&mut encoded, ptr::without_provenance_mut(address as usize)) };
    status.result().during(format_args!("move the tensor map of argument {}", map.base))?;
    Ok(encoded)
}

fn encode(map: &TensorMap, extents: &Extents) -> Result<sys::CUtensorMap, Error> {
    let element = match (extents.float, map.element_bytes) {
        (Some(Float::F16), _) => Element::CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        (Some(Float::Bf16), _) => Element::CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
        (Some(Float::F32), _) => Element::CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        (Some(Float::Tf32), _) => Element::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
        (Some(Float::F64), _) => Element::CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
        // Plain copies only move bytes, so the width is all that matters.
        (None, 1) => Element::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        (None, 2) => Element::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        (None, 4) => Element::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        (None, _) => Element::CU_TENSOR_MAP_DATA_TYPE_UINT64,
    };
    let fill = match extents.pads_with_nan {
        true => sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA,
        false => sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    };
    // The library's kernels go on to read what lies beside a box. Another kernel may never, as with one head among many.
    let promotion = match map.plan {
        None => sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        Some(_) => sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
    };
    let swizzle = match map.swizzle_bytes {
        0 => Swizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
        32 => Swizzle::CU_TENSOR_MAP_SWIZZLE_32B,
        64 => Swizzle::CU_TENSOR_MAP_SWIZZLE_64B,
        _ => Swizzle::CU_TENSOR_MAP_SWIZZLE_128B,
    };
    let mut encoded = ZEROS;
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
            promotion,
            fill,
        )
    };
    status.result().during(format_args!("encode the tensor map of argument {}", map.base))?;
    if map.plan.is_some() && driver_version()? <= LAST_DRIVER_WITH_STRAY_BIT {
        encoded.opaque[1] &= !STRAY_BIT_OF_SECOND_WORD;
    }
    Ok(encoded)
}
