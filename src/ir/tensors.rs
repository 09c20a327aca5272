//! Shapes, memory and matrix products.

use warploom_dialect::ops::{AddPtr, Dot, ExpandDims, Load, MakeRange, Store};
use warploom_dialect::{Dims, Opcode, Type};

use super::{Builder, Result, Value};

impl<'m> Builder<'m> {
    /// The tensor of the `I32`s from `start` up to `end`, which is left out.
    pub fn range(&mut self, start: i32, end: i32) -> Result<Value<'m>> {
        self.ensure(start < end, || format!("the range from {start} to {end} is empty"))?;
        let ty = self.ir.tensor_type([end.abs_diff(start)][..].into(), Type::I32, None);
        self.make(|b| MakeRange::build(b, ty, start, end).out(b.ir))
    }

    /// A tensor with a new dimension of size 1 at `axis`. Axis 1 turns a vector into a column.
    pub fn expand_dims(&mut self, tensor: Value<'m>, axis: usize) -> Result<Value<'m>> {
        let mut shape = Dims::from(self.shape(tensor));
        self.ensure(axis <= shape.len(), || format!("{} can have no axis {axis}", self.type_of(tensor)))?;
        shape.insert(axis, 1);
        let ty = self.ir.tensor_type(shape, tensor.0.element(self.ir), None);
        self.make(|b| ExpandDims::build(b, ty, tensor.0, axis as u32).out(b.ir))
    }

    /// `value` repeated to fill `shape`. As in NumPy, dimensions of size 1 grow, and missing ones are added in front.
    pub fn broadcast(&mut self, value: Value<'m>, shape: &[u32]) -> Result<Value<'m>> {
        let like = self.ir.tensor_type(shape.into(), Type::I1, value.0.encoding(self.ir));
        self.broadcast_like(value, like)
    }

    /// Pointers moved by a signed number of elements.
    pub fn offset(&mut self, pointers: Value<'m>, elements: Value<'m>) -> Result<Value<'m>> {
        let [pointers, elements] = self.in_one_shape([pointers, elements])?.map(|value| value.0);
        self.make(|b| AddPtr::build(b, pointers.ty(b.ir), pointers, elements).out(b.ir))
    }

    /// What each pointer points to.
    pub fn load(&mut self, pointers: Value<'m>) -> Result<Value<'m>> {
        let ty = self.loaded_type(pointers)?;
        self.make(|b| Load::build(b, ty, pointers.0, None, None).out(b.ir))
    }

    /// What each pointer points to where `mask` holds. Elsewhere nothing is read, and the result is `other`.
    pub fn masked_load(&mut self, pointers: Value<'m>, mask: Value<'m>, other: Value<'m>) -> Result<Value<'m>> {
        let [pointers, mask, other] = self.in_one_shape([pointers, mask, other])?;
        let ty = self.loaded_type(pointers)?;
        self.make(|b| Load::build(b, ty, pointers.0, Some(mask.0), Some(other.0)).out(b.ir))
    }

    /// Writes `value` through each pointer.
    pub fn store(&mut self, pointers: Value<'m>, value: Value<'m>) -> Result<()> {
        let value = self.broadcast_like(value, pointers.0.ty(self.ir))?;
        self.insert(|b| *Store::build(b, pointers.0, value.0, None)).map(drop)
    }

    /// Writes `value` through each pointer where `mask` holds.
    pub fn masked_store(&mut self, pointers: Value<'m>, value: Value<'m>, mask: Value<'m>) -> Result<()> {
        let like = pointers.0.ty(self.ir);
        let (value, mask) = (self.broadcast_like(value, like)?, self.broadcast_like(mask, like)?);
        self.insert(|b| *Store::build(b, pointers.0, value.0, Some(mask.0))).map(drop)
    }

    /// The matrix product of `lhs` and `rhs`, added to `sum`, whose type the result has. `F32` operands keep their
    /// precision, and so stay off the tensor cores.
    pub fn dot(&mut self, lhs: Value<'m>, rhs: Value<'m>, sum: Value<'m>) -> Result<Value<'m>> {
        self.make(|b| Dot::build(b, sum.0.ty(b.ir), lhs.0, rhs.0, sum.0).out(b.ir))
    }

    fn loaded_type(&mut self, pointers: Value<'m>) -> Result<Type> {
        let Some(pointee) = pointers.0.element(self.ir).pointee(self.ir) else {
            return Err(self.error(format!("expected pointers, but found {}", self.type_of(pointers))));
        };
        Ok(pointers.0.ty(self.ir).with_element(self.ir, pointee))
    }

    /// The values in the smallest shape that they all broadcast to.
    pub(super) fn in_one_shape<const N: usize>(&mut self, mut values: [Value<'m>; N]) -> Result<[Value<'m>; N]> {
        let rank = values.iter().map(|&value| self.shape(value).len()).max().unwrap_or(0);
        let mut shape = Dims::from_elem(1, rank);
        for &value in &values {
            let sizes = shape.iter_mut().rev().zip(self.shape(value).iter().rev());
            sizes.for_each(|(size, &own)| *size = own.max(*size));
        }
        let encoding = values.iter().find_map(|value| value.0.encoding(self.ir));
        let like = self.ir.tensor_type(shape, Type::I1, encoding);
        for value in &mut values {
            *value = self.broadcast_like(*value, like)?;
        }
        Ok(values)
    }

    /// `value` in the shape of the type `like`, and in its layout if it has to grow.
    fn broadcast_like(&mut self, mut value: Value<'m>, like: Type) -> Result<Value<'m>> {
        let (from, to) = (Dims::from(self.shape(value)), Dims::from(like.shape(self.ir)));
        let grows = from.iter().rev().zip(to.iter().rev()).all(|(from, to)| from == to || *from == 1);
        self.ensure(grows && from.len() <= to.len(), || format!("cannot broadcast the shape {from:?} to {to:?}"))?;
        if !from.is_empty() {
            for _ in from.len()..to.len() {
                value = self.expand_dims(value, 0)?;
            }
        }
        if self.shape(value) == &to[..] {
            return Ok(value);
        }
        let ty = like.with_element(self.ir, value.0.element(self.ir));
        self.make(|b| b.simple(if from.is_empty() { Opcode::Splat } else { Opcode::Broadcast }, ty, &[value.0]))
    }
}
