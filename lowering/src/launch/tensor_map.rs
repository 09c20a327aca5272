//! Tensor maps that the launcher encodes from a kernel's arguments.

use serde::{Deserialize, Serialize};

use super::{LaunchError, Param};

/// The most dimensions that TMA takes.
pub const MAX_RANK: usize = 5;
/// Addresses, strides and the rows of a box are multiples of this many bytes.
const GRAIN: u64 = 16;
const MAX_BOX_SIDE: u32 = 256;
const MAX_SIZE: u64 = u32::MAX as u64;
const MAX_STRIDE: u64 = (1 << 40) - GRAIN;
/// No GPU has addresses of more bits.
const ADDRESS_BITS: u32 = 57;

/// Where in the anchor the one row of an empty tensor lies: for loads that pad with NaN, for other loads, and for stores.
const NAN_PLACE: u64 = 0;
const ZERO_PLACE: u64 = 128;
const STORE_PLACE: u64 = 256;
const ANCHOR_BYTES: u64 = 384;

/// TMA's description of a tensor. Dimensions run from the outermost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorMap {
    /// The parameter that points to the first element.
    pub base: usize,
    pub element_bytes: u32,
    pub shape: Vec<Size>,
    /// In elements, for all but the innermost dimension.
    pub strides: Vec<Size>,
    /// What one instruction copies.
    pub box_shape: Vec<u32>,
    /// 0, 32, 64 or 128.
    pub swizzle_bytes: u32,
    /// Without one, the tensor starts at `base` and is padded with zeros.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<MapPlan>,
}

/// The rest of a map that the kernel would otherwise have made itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapPlan {
    /// Of the first element. Without one, the tensor starts at the global scratch pointer.
    pub address: Option<Size>,
    /// Whether the kernel may store through it.
    pub stored: bool,
    pub float: Option<Float>,
    /// Each holds if it is given and is not 0.
    pub nan_padding: Option<Size>,
    pub tf32_rounding: Option<Size>,
}

/// The floats that TMA knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Float {
    F16,
    Bf16,
    F32,
    /// An `f32` that loads round.
    Tf32,
    F64,
}

/// The PTX for the anchor. A float with all bits set is a NaN, and the bytes that are not listed are 0.
pub(crate) fn anchor_declaration(name: &str) -> String {
    format!(".visible .global .align 128 .b8 {name}[{ANCHOR_BYTES}] = {{{}}};\n", ["255"; GRAIN as usize].join(", "))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    /// The signed integer that is passed as this parameter.
    Param(usize),
    Constant(i64),
    /// The result of this step of the plan.
    Step(usize),
}

impl Size {
    /// Whether a kernel with these parameters, and with so many steps, has it.
    pub(super) fn exists(self, params: &[Param], steps: usize) -> bool {
        match self {
            Self::Param(index) => index < params.len(),
            Self::Constant(_) => true,
            Self::Step(index) => index < steps,
        }
    }
}

/// A [`TensorMap`] with the arguments of one launch filled in. As in the driver, dimensions run from the innermost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extents {
    pub address: u64,
    pub sizes: [u64; MAX_RANK],
    /// In bytes, from the second dimension on.
    pub strides: [u64; MAX_RANK - 1],
    pub box_sizes: [u32; MAX_RANK],
    /// The type of the elements, if TMA does more than move their bytes.
    pub float: Option<Float>,
    pub pads_with_nan: bool,
}

impl TensorMap {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Fills in the numbers that `value` gives.
    ///
    /// A kernel may make a map that TMA cannot take, and never use it: the guard of a raised access sees to that. So a
    /// planned map is never refused. It has no extents then, and faults only if it is used.
    pub(super) fn resolve(
        &self,
        value: impl Fn(Size) -> i64,
        scratch: u64,
        anchor: u64,
    ) -> Result<Option<Extents>, LaunchError> {
        let Some(plan) = self.plan else { return self.extents(value(Size::Param(self.base)), value).map(Some) };
        let holds = |flag: Option<Size>| flag.is_some_and(|flag| value(flag) != 0);
        let pads_with_nan = holds(plan.nan_padding) && plan.float.is_some();
        let float = if holds(plan.tf32_rounding) { Some(Float::Tf32) } else { plan.float.filter(|_| pads_with_nan) };
        // The row that stands for an empty tensor must act as padding does.
        let is_empty = self.is_empty(&value);
        let address = match plan.stored {
            _ if !is_empty => plan.address.map_or(scratch, |address| value(address) as u64),
            true => anchor + STORE_PLACE,
            false if pads_with_nan => anchor + NAN_PLACE,
            false => anchor + ZERO_PLACE,
        };
        let extents = self.extents(address as i64, value).ok().filter(|_| (1..1 << ADDRESS_BITS).contains(&address));
        Ok(extents.map(|mut extents| {
            // TMA stores whole units of 16 bytes, and would overrun a single element.
            if is_empty {
                extents.sizes[0] = GRAIN / u64::from(self.element_bytes);
            }
            Extents { float, pads_with_nan, ..extents }
        }))
    }

    fn is_empty(&self, value: impl Fn(Size) -> i64) -> bool {
        self.shape.iter().any(|&size| value(size) < 1)
    }

    /// TMA has no empty tensors, so one becomes a single element. The stride of a dimension of one element is never used,
    /// and may be anything.
    fn extents(&self, address: i64, value: impl Fn(Size) -> i64) -> Result<Extents, LaunchError> {
        let refuse = |what, value, expected| LaunchError::Tensor { base: self.base, what, value, expected };
        let mut extents = Extents { address: address as u64, ..Extents::default() };
        if !extents.address.is_multiple_of(GRAIN) {
            return Err(refuse("an address", address, "a multiple of 16"));
        }
        let is_empty = self.is_empty(&value);
        for (axis, (&size, &side)) in self.shape.iter().zip(&self.box_shape).rev().enumerate() {
            extents.box_sizes[axis] = side;
            extents.sizes[axis] = if is_empty { 1 } else { value(size) as u64 };
            if extents.sizes[axis] > MAX_SIZE {
                return Err(refuse("a size", value(size), "below 2^32"));
            }
        }
        let mut inner_stride = u64::from(self.element_bytes);
        for (axis, &stride) in self.strides.iter().rev().enumerate() {
            let bytes = value(stride).saturating_mul(self.element_bytes.into());
            inner_stride = if extents.sizes[axis + 1] == 1 {
                inner_stride.saturating_mul(extents.sizes[axis]).min(MAX_STRIDE).next_multiple_of(GRAIN)
            } else if (0..=MAX_STRIDE as i64).contains(&bytes) && (bytes as u64).is_multiple_of(GRAIN) {
                bytes as u64
            } else {
                return Err(refuse("a stride in bytes", bytes, "a multiple of 16 from 0 to 2^40"));
            };
            extents.strides[axis] = inner_stride;
        }
        Ok(extents)
    }

    /// What is wrong with the map, as one of a kernel with these parameters and so many steps.
    pub(super) fn flaw(&self, params: &[Param], steps: usize) -> Option<&'static str> {
        let is_integer = |size: &Size| match *size {
            Size::Param(index) => {
                params.get(index).is_some_and(|param| !param.pointer && param.element.starts_with('i'))
            }
            _ => size.exists(params, steps),
        };
        let mut planned =
            self.plan.iter().flat_map(|plan| [plan.address, plan.nan_padding, plan.tf32_rounding]).flatten();
        let rank = self.rank();
        let row_bytes = self.box_shape.last().map_or(0, |&side| u64::from(side) * u64::from(self.element_bytes));
        let rules = [
            ((1..=MAX_RANK).contains(&rank), "must have from 1 to 5 dimensions"),
            (self.strides.len() + 1 == rank, "must have a stride for each dimension but the innermost"),
            (self.box_shape.len() == rank, "must have a side of its box for each dimension"),
            (params.get(self.base).is_some_and(|param| param.pointer), "must have a pointer parameter as its base"),
            (self.shape.iter().chain(&self.strides).all(is_integer), "must take sizes from integer parameters"),
            (planned.all(|size| size.exists(params, steps)), "must have a plan that reads only parameters and steps"),
            (matches!(self.element_bytes, 1 | 2 | 4 | 8), "must have elements of 1, 2, 4 or 8 bytes"),
            (self.box_shape.iter().all(|side| (1..=MAX_BOX_SIDE).contains(side)), "must have box sides from 1 to 256"),
            (row_bytes.is_multiple_of(GRAIN), "must have box rows of a multiple of 16 bytes"),
            (matches!(self.swizzle_bytes, 0 | 32 | 64 | 128), "must have a swizzle of 0, 32, 64 or 128 bytes"),
            (self.swizzle_bytes == 0 || row_bytes <= self.swizzle_bytes.into(), "has box rows wider than its swizzle"),
        ];
        rules.into_iter().find_map(|(holds, flaw)| (!holds).then_some(flaw))
    }
}

/// The value of an integer argument of up to 8 bytes.
pub fn sign_extend(bytes: &[u8]) -> i64 {
    let is_negative = bytes.last().is_some_and(|&top| top >= 0x80);
    bytes.iter().rev().fold(-i64::from(is_negative), |high, &byte| high << 8 | i64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::{Evaluation, LaunchDescription};

    /// Takes the address, three sizes and two strides of a stack of bf16 matrices.
    fn resolve(arguments: [i64; 6]) -> Result<Extents, LaunchError> {
        let map = TensorMap {
            base: 0,
            element_bytes: 2,
            shape: [1, 2, 3].map(Size::Param).into(),
            strides: [4, 5].map(Size::Param).into(),
            box_shape: vec![1, 128, 64],
            swizzle_bytes: 128,
            plan: None,
        };
        let launch = LaunchDescription { tensor_maps: vec![map], ..LaunchDescription::default() };
        let evaluation = Evaluation::new(&launch, |index| arguments[index]);
        evaluation.tensor_maps(0, 0).next().unwrap().map(|(_, extents)| extents.unwrap())
    }

    #[test]
    fn dimensions_are_reversed_and_strides_become_bytes() {
        let expected = Extents {
            address: 512,
            sizes: [20, 7, 3, 0, 0],
            strides: [48, 400, 0, 0],
            box_sizes: [64, 128, 1, 0, 0],
            ..Extents::default()
        };
        assert_eq!(resolve([512, 3, 7, 20, 200, 24]).unwrap(), expected);
    }

    #[test]
    fn strides_that_are_never_used_may_be_anything() {
        assert_eq!(resolve([0, 1, 1, 20, -1, 21]).unwrap().strides, [48, 48, 0, 0]);
        let empty = resolve([0, 3, 7, 0, 1, 1]).unwrap();
        assert_eq!((empty.sizes, empty.strides), ([1, 1, 1, 0, 0], [16, 16, 0, 0]));
    }

    #[test]
    fn what_tma_cannot_take_is_named() {
        let refusal = |arguments| resolve(arguments).unwrap_err().to_string();
        assert!(refusal([8, 3, 7, 20, 200, 24]).contains("an address of 8"));
        assert!(refusal([0, 3, 7, 20, 200, 21]).contains("a stride in bytes of 42"));
        assert!(refusal([0, 3, 7, 20, -8, 24]).contains("a stride in bytes of -16"));
        assert!(refusal([0, 1 << 32, 7, 20, 200, 24]).contains("a size of 4294967296"));
    }

    #[test]
    fn narrow_arguments_keep_their_sign() {
        assert_eq!(sign_extend(&(-3i32).to_le_bytes()), -3);
        assert_eq!(sign_extend(&0x1234i16.to_le_bytes()), 0x1234);
        assert_eq!(sign_extend(&i64::MIN.to_le_bytes()), i64::MIN);
    }
}
