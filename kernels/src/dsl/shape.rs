//! Moving elements about, and reducing them.

use warploom_dialect::{Opcode, ops};

use super::{Val, shaped};

/// All of them in the least shape that each broadcasts to.
pub(super) fn broadcast_together<const N: usize>(vals: [Val<'_>; N]) -> [Val<'_>; N] {
    let mut common: Vec<u32> = Vec::new();
    for shape in vals.map(Val::shape) {
        common.splice(..0, vec![1; shape.len().saturating_sub(common.len())]);
        common.iter_mut().rev().zip(shape.iter().rev()).for_each(|(size, &own)| *size = own.max(*size));
    }
    vals.map(|val| val.broadcast(&common))
}

impl Val<'_> {
    fn reshaped_by(self, opcode: Opcode, shape: &[u32]) -> Self {
        if self.shape() == shape {
            return self;
        }
        self.kernel.emit(|b| {
            let ty = shaped(b.ir, shape, self.value.element(b.ir));
            b.simple(opcode, ty, &[self.value])
        })
    }

    pub fn broadcast(self, shape: &[u32]) -> Self {
        match self.shape().len() {
            0 => self.reshaped_by(Opcode::Splat, shape),
            rank if rank < shape.len() => self.expand_dims(0).broadcast(shape),
            _ => self.reshaped_by(Opcode::Broadcast, shape),
        }
    }

    /// Keeps row-major order.
    pub fn reshape(self, shape: &[u32]) -> Self {
        self.reshaped_by(Opcode::Reshape, shape)
    }

    pub fn expand_dims(self, axis: u32) -> Self {
        let mut shape = self.shape();
        shape.insert(axis as usize, 1);
        self.kernel.emit(|b| {
            let ty = shaped(b.ir, &shape, self.value.element(b.ir));
            ops::ExpandDims::build(b, ty, self.value, axis).result(b.ir)
        })
    }

    /// `self[:, None]`.
    pub fn column(self) -> Self {
        self.expand_dims(1)
    }

    /// `self[None, :]`.
    pub fn row(self) -> Self {
        self.expand_dims(0)
    }

    /// Dimension `i` of the result is dimension `order[i]` of this.
    pub fn permute(self, order: &[u32]) -> Self {
        let own = self.shape();
        let shape: Vec<u32> = order.iter().map(|&dim| own[dim as usize]).collect();
        self.kernel.emit(|b| {
            let ty = shaped(b.ir, &shape, self.value.element(b.ir));
            ops::Trans::build(b, ty, self.value, order.into()).result(b.ir)
        })
    }

    /// The transpose of a matrix. Transposing twice adds no op.
    pub fn transposed(self) -> Self {
        let source = self.kernel.build(|b| {
            let trans = self.value.defining_op::<ops::Trans>(b.ir)?;
            (trans.order(b.ir)[..] == [1, 0]).then(|| trans.src(b.ir))
        });
        source.map_or_else(|| self.permute(&[1, 0]), |source| self.kernel.wrap(source))
    }

    pub fn transposed_if(self, condition: bool) -> Self {
        if condition { self.transposed() } else { self }
    }

    /// Pairs two tensors along a new last dimension.
    pub fn join(self, other: Self) -> Self {
        let shape = [self.shape(), vec![2]].concat();
        self.kernel.emit(|b| {
            let ty = shaped(b.ir, &shape, self.value.element(b.ir));
            ops::Join::build(b, ty, self.value, other.value).result(b.ir)
        })
    }

    /// Undoes a join.
    pub fn split(self) -> [Self; 2] {
        let shape = self.shape();
        let halves = self.kernel.build(|b| {
            let ty = shaped(b.ir, &shape[..shape.len() - 1], self.value.element(b.ir));
            let op = ops::Split::build(b, ty, ty, self.value);
            [op.lhs(b.ir), op.rhs(b.ir)]
        });
        halves.map(|half| self.kernel.wrap(half))
    }

    /// `combine` must be associative and commutative.
    pub fn reduce(self, axis: u32, combine: impl FnOnce(Self, Self) -> Self) -> Self {
        let (kernel, element, mut shape) = (self.kernel, self.element(), self.shape());
        shape.remove(axis as usize);
        let (result, region) = kernel.build(|b| {
            let ty = shaped(b.ir, &shape, element);
            let op = ops::Reduce::build(b, &[ty], &[self.value], axis);
            (op.result(b.ir), op.combiner(b.ir))
        });
        kernel.fill(region, &[element; 2], |args| {
            let combined = combine(args[0], args[1]);
            kernel.build(|b| ops::ReduceReturn::build(b, &[combined.value]));
        });
        kernel.wrap(result)
    }

    pub fn sum(self, axis: u32) -> Self {
        self.reduce(axis, |lhs, rhs| lhs + rhs)
    }

    /// Each element combined with all before it. `combine` must be associative.
    pub fn scan(self, axis: u32, combine: impl FnOnce(Self, Self) -> Self) -> Self {
        let kernel = self.kernel;
        let (result, region) = kernel.build(|b| {
            let op = ops::Scan::build(b, &[self.value.ty(b.ir)], &[self.value], axis, false);
            (op.result(b.ir), op.combiner(b.ir))
        });
        kernel.fill(region, &[self.element(); 2], |args| {
            let combined = combine(args[0], args[1]);
            kernel.build(|b| ops::ScanReturn::build(b, &[combined.value]));
        });
        kernel.wrap(result)
    }
}
