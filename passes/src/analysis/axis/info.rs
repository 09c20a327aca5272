//! What is known about one value, and how two such descriptions merge.

use smallvec::SmallVec;
pub use warploom_dialect::ops::MAX_DIVISIBILITY;
use warploom_dialect::{Ir, Type};

use crate::analysis::integer::Int;

/// The largest power of two that divides `number`.
pub(super) fn power_dividing(number: u64) -> u32 {
    1 << number.trailing_zeros().min(MAX_DIVISIBILITY.ilog2())
}

/// The divisibility of a product.
pub(super) fn times(a: u32, b: u32) -> u32 {
    a.saturating_mul(b).min(MAX_DIVISIBILITY)
}

/// Three powers of two that describe one dimension. See [`AxisInfo`]'s methods of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub contiguity: u32,
    pub divisibility: u32,
    pub constancy: u32,
}

impl Axis {
    pub const UNKNOWN: Self = Self { contiguity: 1, divisibility: 1, constancy: 1 };
}

/// What is known of the sign of every element, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    Unknown,
    /// Not negative, under the two assumptions that the module's documentation states.
    Presumed,
    NonNegative,
}

/// The regularities of a value along each dimension. A scalar has the one dimension 0.
///
/// A *group* of `n` is the `n` elements along a dimension that start at an index which `n` divides.
/// `[8, 9, 10, 11, 20, 21, 22, 23]` has contiguity 4, divisibility 4 and constancy 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisInfo {
    pub(super) axes: SmallVec<[Axis; 3]>,
    /// The difference between contiguous elements: the pointee's size for pointers, otherwise 1.
    pub(super) step: u32,
    pub(super) constant: Option<Int>,
    pub(super) sign: Sign,
    /// Caution has cut runs that are likely longer. A divisibility hint speaks of the starts of runs, so without a
    /// contiguity hint beside it, it cannot be placed.
    pub(super) understated: bool,
}

impl AxisInfo {
    /// In each group of this many, every element is one more than the last. Pointers count in pointees.
    pub fn contiguity(&self, dim: usize) -> u32 {
        self.axis(dim).contiguity
    }

    /// Divides the first element of each contiguous group. Pointers count in bytes.
    pub fn divisibility(&self, dim: usize) -> u32 {
        self.axis(dim).divisibility
    }

    /// In each group of this many, all elements are equal.
    pub fn constancy(&self, dim: usize) -> u32 {
        self.axis(dim).constancy
    }

    /// The value of every element of an integer, sign-extended: `true` is -1.
    pub fn constant(&self) -> Option<i64> {
        self.constant.map(Int::signed)
    }

    /// Whether no element is negative. This rests on no assumption.
    pub fn is_non_negative(&self) -> bool {
        self.sign == Sign::NonNegative
    }

    /// Divides the first element of each group of `size`, a power of two.
    pub fn group_divisibility(&self, dim: usize, size: u32) -> u32 {
        let Axis { contiguity, divisibility, .. } = self.axis(dim);
        if size >= contiguity { divisibility } else { divisibility.min(times(size, self.step)) }
    }

    /// Divides every element.
    pub fn element_divisibility(&self) -> u32 {
        self.dims().map(|dim| self.group_divisibility(dim, 1)).max().unwrap_or(1)
    }

    /// The longest contiguous groups that start at a multiple of their extent. No integer wraps inside one.
    pub fn aligned_contiguity(&self, dim: usize) -> u32 {
        self.contiguity(dim).min(self.divisibility(dim) / self.step).max(1)
    }

    pub(super) fn axis(&self, dim: usize) -> Axis {
        self.axes.get(dim).copied().unwrap_or(Axis::UNKNOWN)
    }

    pub(super) fn dims(&self) -> std::ops::Range<usize> {
        0..self.axes.len()
    }

    pub(super) fn unknown(ir: &Ir, ty: Type) -> Self {
        let pointee = ty.element(ir).pointee(ir);
        Self {
            axes: SmallVec::from_elem(Axis::UNKNOWN, ty.shape(ir).len().max(1)),
            step: pointee.map_or(1, |pointee| pointee.element_bytes(ir).next_power_of_two()),
            constant: None,
            sign: Sign::Unknown,
            understated: false,
        }
    }

    /// A value of `shape` whose elements are all equal.
    pub(super) fn uniform(mut self, shape: &[u32]) -> Self {
        for (axis, &size) in self.axes.iter_mut().zip(shape) {
            axis.constancy = power_dividing(size.into());
        }
        self
    }

    /// Adds that `divisor` divides every element.
    pub(super) fn divisible_by(mut self, divisor: u32) -> Self {
        self.axes.iter_mut().for_each(|axis| axis.divisibility = axis.divisibility.max(divisor));
        self
    }

    pub(super) fn with_sign(self, sign: Sign) -> Self {
        Self { sign, ..self }
    }

    pub(super) fn of_constant(ir: &Ir, ty: Type, constant: Int) -> Self {
        let sign = if constant.signed() >= 0 { Sign::NonNegative } else { Sign::Unknown };
        let info = Self { constant: Some(constant), sign, ..Self::unknown(ir, ty) };
        info.uniform(ty.shape(ir)).divisible_by(power_dividing(constant.unsigned()))
    }

    /// `dim` with contiguous groups of at most `size`.
    pub(super) fn regrouped(&self, dim: usize, size: u32) -> Axis {
        let Axis { contiguity, constancy, .. } = self.axis(dim);
        Axis { contiguity: contiguity.min(size), divisibility: self.group_divisibility(dim, size), constancy }
    }

    /// Cuts the contiguous groups of each dimension to `limit`.
    pub(super) fn cut(mut self, limit: impl Fn(&Self, usize) -> u32) -> Self {
        for dim in self.dims() {
            let size = limit(&self, dim);
            self.understated |= size < self.contiguity(dim);
            self.axes[dim] = self.regrouped(dim, size);
        }
        self
    }

    /// What holds of a value that is either `self` or `other`.
    pub(super) fn join(&self, other: &Self) -> Self {
        let axis = |dim| {
            let contiguity = self.contiguity(dim).min(other.contiguity(dim));
            let (a, b) = (self.regrouped(dim, contiguity), other.regrouped(dim, contiguity));
            Axis {
                contiguity,
                divisibility: a.divisibility.min(b.divisibility),
                constancy: a.constancy.min(b.constancy),
            }
        };
        Self {
            axes: self.dims().map(axis).collect(),
            step: self.step,
            constant: self.constant.filter(|_| self.constant == other.constant),
            sign: self.sign.min(other.sign),
            understated: self.understated || other.understated,
        }
    }
}
