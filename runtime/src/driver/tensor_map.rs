//! Has the driver encode the tensor maps that a kernel takes by value.

use std::ptr;
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::{self, CUtensorMapDataType as Element, CUtensorMapSwizzle as Swizzle};
use smallvec::SmallVec;
use warploom_lowering::launch::{Extents, MAX_RANK, TensorMap};

use crate::error::{During, Error};

/// More than any of the library's kernels has, so that they stay on the stack.
pub(super) type Encoded = SmallVec<[sys::CUtensorMap; 8]>;

/// The tensor maps of one kernel's last launch. The next mostly has the same sizes, and often the same addresses.
#[derive(Debug, Default)]
pub struct LastMaps(Mutex<Vec<(Extents, sys::CUtensorMap)>>);

impl LastMaps {
    /// `argument` gives the kernel's arguments, sign-extended. The maps must have passed validation, and must be the same
    /// in each call.
    pub(super) fn update(
        &self,
        maps: &[TensorMap],
        argument: impl Fn(usize) -> i64,
        out: &mut Encoded,
    ) -> Result<(), Error> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, map) in maps.iter().enumerate() {
            let extents = map.resolve(&argument)?;
            match last.get_mut(index) {
                Some((known, _)) if *known == extents => {}
                Some((known, encoded)) if Extents { address: extents.address, ..*known } == extents => {
                    (*known, *encoded) = (extents, moved(map, *encoded, extents.address)?);
                }
                Some(slot) => *slot = (extents, encode(map, &extents)?),
                None => last.push((extents, encode(map, &extents)?)),
            }
            out.push(last[index].1);
        }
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
