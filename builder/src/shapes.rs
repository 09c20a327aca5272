//! Broadcasting, and moving elements about.

use warploom_dialect::ops::{Cat, ExpandDims, Gather, Join, Split, Trans};
use warploom_dialect::{self as dialect, Dims, Opcode, Type};

use crate::editor::Editor;
use crate::{Builder, Result, Value};

impl Editor {
    pub fn check_axis(&self, tensor: dialect::Value, axis: usize) -> Result<u32> {
        let has_axis = axis < tensor.shape(&self.ir).len();
        self.ensure(has_axis, || format!("{} has no axis {axis}", self.type_of(tensor)))?;
        Ok(axis as u32)
    }

    /// The type with the elements of `value` in another shape.
    fn reshaped(&mut self, value: dialect::Value, shape: &[u32]) -> Type {
        self.shaped(shape, value.element(&self.ir))
    }

    fn expand_dims(&mut self, tensor: dialect::Value, axis: usize) -> Result<dialect::Value> {
        let mut shape = self.shape(tensor);
        self.ensure(axis <= shape.len(), || format!("{} can have no axis {axis}", self.type_of(tensor)))?;
        if shape.is_empty() {
            return self.broadcast(tensor, &[1]);
        }
        shape.insert(axis, 1);
        let ty = self.reshaped(tensor, &shape);
        self.make(|b| ExpandDims::build(b, ty, tensor, axis as u32).out(b.ir))
    }

    fn broadcast(&mut self, value: dialect::Value, shape: &[u32]) -> Result<dialect::Value> {
        let like = self.ir.tensor_type(shape.into(), Type::I1, value.encoding(&self.ir));
        self.broadcast_like(value, like)
    }

    /// The values in the smallest shape that they all broadcast to.
    pub fn in_one_shape<const N: usize>(&mut self, mut values: [dialect::Value; N]) -> Result<[dialect::Value; N]> {
        self.broadcast_all(&mut values)?;
        Ok(values)
    }

    /// Like [`Self::in_one_shape`], in place.
    pub fn broadcast_all(&mut self, values: &mut [dialect::Value]) -> Result<()> {
        let ir = &self.ir;
        if values.windows(2).all(|pair| pair[0].shape(ir) == pair[1].shape(ir)) {
            return Ok(());
        }
        let rank = values.iter().map(|value| value.shape(ir).len()).max().unwrap_or(0);
        let mut shape = Dims::from_elem(1, rank);
        for value in &*values {
            let sizes = shape.iter_mut().rev().zip(value.shape(ir).iter().rev());
            sizes.for_each(|(size, &own)| *size = own.max(*size));
        }
        let encoding = values.iter().find_map(|value| value.encoding(ir));
        let like = self.ir.tensor_type(shape, Type::I1, encoding);
        for value in values {
            *value = self.broadcast_like(*value, like)?;
        }
        Ok(())
    }

    /// `value` in the shape of the type `like`, and in its layout if it has to grow.
    pub fn broadcast_like(&mut self, mut value: dialect::Value, like: Type) -> Result<dialect::Value> {
        let (from, to) = (value.shape(&self.ir), like.shape(&self.ir));
        if from == to {
            return Ok(value);
        }
        let grows = from.iter().rev().zip(to.iter().rev()).all(|(from, to)| from == to || *from == 1);
        self.ensure(grows && from.len() <= to.len(), || format!("cannot broadcast the shape {from:?} to {to:?}"))?;
        let is_scalar = from.is_empty();
        if !is_scalar {
            for _ in from.len()..to.len() {
                value = self.expand_dims(value, 0)?;
            }
            if value.shape(&self.ir) == like.shape(&self.ir) {
                return Ok(value);
            }
        }
        let element = value.element(&self.ir);
        let ty = like.with_element(&mut self.ir, element);
        self.make(|b| b.simple(if is_scalar { Opcode::Splat } else { Opcode::Broadcast }, ty, &[value]))
    }

    fn permute(&mut self, tensor: dialect::Value, order: &[usize]) -> Result<dialect::Value> {
        let order = order.iter().map(|&axis| self.check_axis(tensor, axis)).collect::<Result<Dims>>()?;
        let shape: Dims = order.iter().map(|&axis| tensor.shape(&self.ir)[axis as usize]).collect();
        let ty = self.reshaped(tensor, &shape);
        self.make(|b| Trans::build(b, ty, tensor, order).out(b.ir))
    }
}

impl<'m> Builder<'m> {
    /// A tensor with a new dimension of size 1 at `axis`. Axis 1 turns a vector into a column.
    #[track_caller]
    pub fn expand_dims(&self, tensor: Value<'m>, axis: usize) -> Result<Value<'m>> {
        self.try_make(|editor| editor.expand_dims(tensor.raw, axis))
    }

    /// `value` repeated to fill `shape`, as [`Value::broadcast`] does it.
    #[track_caller]
    pub fn broadcast(&self, value: Value<'m>, shape: &[u32]) -> Result<Value<'m>> {
        self.try_make(|editor| editor.broadcast(value.raw, shape))
    }
}

/// Shapes.
impl Value<'_> {
    /// This, repeated to fill `shape`. As in NumPy, dimensions of size 1 grow, and missing ones are added in front.
    #[track_caller]
    pub fn broadcast(self, shape: &[u32]) -> Self {
        self.builder.make(|editor| editor.broadcast(self.raw, shape))
    }

    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(self, shape: &[u32]) -> Self {
        self.builder.make(|editor| {
            let opcode = match (self.raw.shape(&editor.ir), shape) {
                (from, to) if from == to => return Ok(self.raw),
                ([], to) if to.iter().all(|&size| size == 1) => Opcode::Splat,
                (_, []) => Opcode::Unsplat,
                _ => Opcode::Reshape,
            };
            let ty = editor.reshaped(self.raw, shape);
            editor.make(|b| b.simple(opcode, ty, &[self.raw]))
        })
    }

    /// This, with a new dimension of size 1 at `axis`.
    #[track_caller]
    pub fn expand_dims(self, axis: usize) -> Self {
        self.builder.make(|editor| editor.expand_dims(self.raw, axis))
    }

    /// A vector as a matrix of one column: Triton's `x[:, None]`.
    #[track_caller]
    pub fn column(self) -> Self {
        self.expand_dims(1)
    }

    /// A vector as a matrix of one row: Triton's `x[None, :]`.
    #[track_caller]
    pub fn row(self) -> Self {
        self.expand_dims(0)
    }

    /// Dimension `i` of the result is dimension `order[i]` of this.
    #[track_caller]
    pub fn permute(self, order: &[usize]) -> Self {
        self.builder.make(|editor| editor.permute(self.raw, order))
    }

    /// The transpose of a matrix. Transposing twice adds no op.
    #[track_caller]
    pub fn transposed(self) -> Self {
        self.builder.make(|editor| match self.raw.defining_op::<Trans>(&editor.ir) {
            Some(op) if !op.is_erased(&editor.ir) && op.order(&editor.ir)[..] == [1, 0] => Ok(op.src(&editor.ir)),
            _ => editor.permute(self.raw, &[1, 0]),
        })
    }

    /// Pairs the elements of two tensors along a new last dimension of size 2.
    #[track_caller]
    pub fn join(self, other: Self) -> Self {
        self.builder.make(|editor| {
            let [lhs, rhs] = editor.alike(self.raw, other.raw)?;
            let mut shape = editor.shape(lhs);
            shape.push(2);
            let ty = editor.reshaped(lhs, &shape);
            editor.make(|b| Join::build(b, ty, lhs, rhs).out(b.ir))
        })
    }

    /// Undoes a [`join`](Self::join).
    #[track_caller]
    pub fn split(self) -> [Self; 2] {
        let halves = self.builder.attempt(|editor| {
            let mut shape = editor.shape(self.raw);
            editor.ensure(shape.pop() == Some(2), || {
                format!("`split` needs a last dimension of size 2, which {} lacks", editor.type_of(self.raw))
            })?;
            let ty = editor.reshaped(self.raw, &shape);
            let op = editor.insert(|b| *Split::build(b, ty, ty, self.raw))?;
            Ok([0, 1].map(|half| self.builder.value(op.results(&editor.ir)[half])))
        });
        halves.unwrap_or_else(|error| [self.builder.fail(error); 2])
    }

    /// The elements of two vectors of one type as one vector, in any order.
    #[track_caller]
    pub fn cat_unordered(self, other: Self) -> Self {
        self.builder.make(|editor| {
            editor.check_axis(self.raw, 0)?;
            let mut shape = editor.shape(self.raw);
            shape[0] *= 2;
            let ty = editor.reshaped(self.raw, &shape);
            editor.make(|b| Cat::build(b, ty, self.raw, other.raw).out(b.ir))
        })
    }

    /// For each of `indices`, the element of this tensor that is at that index along `axis`, and at the same place along
    /// the other axes.
    #[track_caller]
    pub fn gather(self, indices: Self, axis: usize) -> Self {
        self.builder.make(|editor| {
            let (axis, element) = (editor.check_axis(self.raw, axis)?, self.raw.element(&editor.ir));
            let ty = indices.raw.ty(&editor.ir).with_element(&mut editor.ir, element);
            editor.make(|b| Gather::build(b, ty, self.raw, indices.raw, axis).out(b.ir))
        })
    }
}
