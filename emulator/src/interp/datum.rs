//! What a value holds while a program runs.

use std::rc::Rc;

use smallvec::SmallVec;
use warploom_dialect::Diagnostic;

use super::access::Window;
use super::local::View;

/// The zero-extended bits of a tensor's elements in row-major order. A scalar has one element.
pub type Elements = Rc<[u64]>;

/// The operands or the results of an op.
pub type Data = SmallVec<[Datum; 2]>;

#[derive(Clone, Default)]
pub enum Datum {
    Elements(Elements),
    /// A block pointer or a tensor descriptor.
    Window(Rc<Window>),
    /// A memdesc.
    View(View),
    /// A slot that its ring does not have. Only using it is an error, since the use may be under a false predicate.
    MissingSlot(Rc<Diagnostic>),
    /// A token, or poison of a type that has no elements.
    #[default]
    Nothing,
}

impl Datum {
    pub fn scalar(bits: u64) -> Self {
        Self::Elements(Rc::new([bits]))
    }
}

impl FromIterator<u64> for Datum {
    fn from_iter<I: IntoIterator<Item = u64>>(elements: I) -> Self {
        Self::Elements(elements.into_iter().collect())
    }
}

pub fn element_count(shape: &[u32]) -> usize {
    shape.iter().map(|&size| size as usize).product()
}

/// How far apart neighbours along each dimension lie in row-major order.
pub fn strides(shape: &[u32]) -> Vec<usize> {
    (1..=shape.len()).map(|inner| element_count(&shape[inner..])).collect()
}

/// For each index of `shape` in row-major order, the sum of its coordinates times `strides`.
pub fn offsets(shape: &[u32], strides: &[usize]) -> Vec<usize> {
    shape.iter().zip(strides).fold(vec![0], |outer, (&size, &stride)| {
        let mut offsets = Vec::with_capacity(outer.len() * size as usize);
        for start in outer {
            offsets.extend((0..size as usize).map(|index| start + index * stride));
        }
        offsets
    })
}

/// Where each element of a transposed tensor lies in its source.
pub fn transposed(shape: &[u32], order: &[u32]) -> Vec<usize> {
    let strides = strides(shape);
    let (shape, strides): (Vec<_>, Vec<_>) =
        order.iter().map(|&dim| (shape[dim as usize], strides[dim as usize])).unzip();
    offsets(&shape, &strides)
}

/// The coordinates of the element at `offset` in row-major order.
pub fn coordinates(shape: &[u32], offset: usize) -> Vec<usize> {
    strides(shape).iter().zip(shape).map(|(stride, &size)| offset / stride % size as usize).collect()
}

/// Names one element in a message, as " at [1, 2]". A scalar needs no name.
pub fn at_element(shape: &[u32], offset: usize) -> String {
    if shape.is_empty() { String::new() } else { format!(" at {:?}", coordinates(shape, offset)) }
}

/// One dimension of a row-major tensor.
#[derive(Clone, Copy)]
pub struct Axis {
    pub size: usize,
    pub stride: usize,
}

impl Axis {
    pub fn new(shape: &[u32], axis: usize) -> Self {
        Self { size: shape[axis] as usize, stride: element_count(&shape[axis + 1..]) }
    }

    /// Splits an offset into the line along this axis that it lies on, and its position on the line.
    pub fn locate(self, offset: usize) -> (usize, usize) {
        let (outer, inner) = (offset / self.stride, offset % self.stride);
        (outer / self.size * self.stride + inner, outer % self.size)
    }

    /// Undoes [`Axis::locate`].
    pub fn offset(self, line: usize, position: usize) -> usize {
        (line / self.stride * self.size + position) * self.stride + line % self.stride
    }
}
