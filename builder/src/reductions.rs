//! Reductions, scans and histograms.

use warploom_dialect::ops::{Histogram, Reduce, ReduceReturn, Scan, ScanReturn};
use warploom_dialect::{self as dialect, Type};

use crate::control::{flatten, refilled};
use crate::editor::Editor;
use crate::handles::raw;
use crate::regions::new_block;
use crate::{Binary, Builder, Carried, Result, Value};

/// The end of its axis at which a scan starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// At the first element.
    Forward,
    /// At the last element.
    Backward,
}

#[derive(Clone, Copy)]
enum Fold {
    Reduce,
    Scan(Direction),
}

impl Editor {
    /// A reduction or a scan whose combiner returns its left operands.
    fn fold(&mut self, fold: Fold, mut tensors: Vec<dialect::Value>, axis: usize) -> Result<dialect::Op> {
        self.ensure(!tensors.is_empty(), || "there is no tensor to combine".into())?;
        self.check_count(2 * tensors.len())?;
        self.broadcast_all(&mut tensors)?;
        let axis = self.check_axis(tensors[0], axis)?;
        let elements: Vec<Type> = tensors.iter().map(|tensor| tensor.element(&self.ir)).collect();
        let mut shape = self.shape(tensors[0]);
        if let Fold::Reduce = fold {
            shape.remove(axis as usize);
        }
        let types: Vec<Type> = elements.iter().map(|&element| self.shaped(&shape, element)).collect();
        self.insert(|b| {
            let op = match fold {
                Fold::Reduce => *Reduce::build(b, &types, &tensors, axis),
                Fold::Scan(direction) => *Scan::build(b, &types, &tensors, axis, direction == Direction::Backward),
            };
            let (mut inside, args) = new_block(b, op.regions(b.ir)[0], &elements.repeat(2));
            match fold {
                Fold::Reduce => _ = ReduceReturn::build(&mut inside, &args[..elements.len()]),
                Fold::Scan(_) => _ = ScanReturn::build(&mut inside, &args[..elements.len()]),
            }
            op
        })
    }
}

/// Reductions and scans.
impl<'m> Builder<'m> {
    #[track_caller]
    fn fold<C: Carried<'m>>(
        &self,
        fold: Fold,
        tensors: &C,
        axis: usize,
        combine: impl FnOnce(C, C) -> Result<C>,
    ) -> Result<Vec<Value<'m>>> {
        let sources = raw(&flatten(tensors.clone()));
        let op = self.attempt(|editor| editor.fold(fold, sources, axis))?;
        let body = |_: &mut Self, args: &[Value<'m>]| {
            let (lhs, rhs) = args.split_at(args.len() / 2);
            combine(refilled(tensors, lhs), refilled(tensors, rhs)).map(flatten)
        };
        let end = |editor: &mut Editor, combined: Vec<_>| editor.end_region(op, 0, &combined, "the combiner must give");
        self.complete(op, self.fill(op, 0, body, end))
    }

    /// Reduces several tensors of one shape together, as [`Value::reduce`] does one.
    ///
    /// ```
    /// use warploom::ir::Element::F32;
    ///
    /// warploom::Module::build("range", |b| {
    ///     let data = b.pointer_param("data", F32, 16)?;
    ///     let x = (data + b.arange(256)).load();
    ///     let (low, high) = b.reduce_with((x, x), 0, |left, right| (left.0.min(right.0), left.1.max(right.1)));
    ///     data.store(high - low);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), warploom::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_with<C: Carried<'m>>(&self, tensors: C, axis: usize, combine: impl FnOnce(C, C) -> C) -> C {
        let results = self.fold(Fold::Reduce, &tensors, axis, |lhs, rhs| Ok(combine(lhs, rhs)));
        self.settle(tensors, results)
    }

    /// Scans several tensors of one shape together, as [`Value::scan`] does one, from either end.
    #[track_caller]
    pub fn scan_with<C: Carried<'m>>(
        &self,
        tensors: C,
        axis: usize,
        direction: Direction,
        combine: impl FnOnce(C, C) -> C,
    ) -> C {
        let results = self.fold(Fold::Scan(direction), &tensors, axis, |lhs, rhs| Ok(combine(lhs, rhs)));
        self.settle(tensors, results)
    }

    /// Combines the elements along `axis`, in any order, and drops that dimension. A vector gives a scalar.
    #[track_caller]
    pub fn reduce(&self, operation: Binary, tensor: Value<'m>, axis: usize) -> Result<Value<'m>> {
        if !operation.allows_any_order() {
            return Err(self.error(format!("a reduction combines in any order, which {operation:?} does not allow")));
        }
        let combine = |lhs, rhs| self.binary(operation, lhs, rhs);
        Ok(self.as_one_call(|| self.fold(Fold::Reduce, &tensor, axis, combine))?[0])
    }
}

/// Reductions and scans. They compute in the type of the elements, so convert narrow ones before a sum.
impl Value<'_> {
    /// Combines the elements along `axis`, and drops that dimension. A vector gives a scalar.
    ///
    /// `combine` gets two scalars. It must be associative and commutative, since the order is the compiler's choice.
    #[track_caller]
    pub fn reduce(self, axis: usize, combine: impl FnOnce(Self, Self) -> Self) -> Self {
        self.builder.reduce_with(self, axis, combine)
    }

    /// Each element combined with all before it along `axis`. `combine` gets two scalars, the earlier first, and must be
    /// associative.
    #[track_caller]
    pub fn scan(self, axis: usize, combine: impl FnOnce(Self, Self) -> Self) -> Self {
        self.builder.scan_with(self, axis, Direction::Forward, combine)
    }

    /// The sum along `axis`.
    #[track_caller]
    pub fn sum(self, axis: usize) -> Self {
        self.builder.as_one_call(|| self.reduce(axis, |lhs, rhs| lhs + rhs))
    }

    /// The greatest element along `axis`. NaNs are passed over.
    #[track_caller]
    pub fn max_along(self, axis: usize) -> Self {
        self.builder.as_one_call(|| self.reduce(axis, Self::max))
    }

    /// The least element along `axis`. NaNs are passed over.
    #[track_caller]
    pub fn min_along(self, axis: usize) -> Self {
        self.builder.as_one_call(|| self.reduce(axis, Self::min))
    }

    /// The `I32` index of the first greatest element along `axis`. NaNs are passed over.
    #[track_caller]
    pub fn argmax(self, axis: usize) -> Self {
        self.index_of_first(axis, Self::gt)
    }

    /// The `I32` index of the first least element along `axis`. NaNs are passed over.
    #[track_caller]
    pub fn argmin(self, axis: usize) -> Self {
        self.index_of_first(axis, Self::lt)
    }

    /// Where the element is that no other `beats`.
    #[track_caller]
    fn index_of_first(self, axis: usize, beats: fn(Self, Self) -> Self) -> Self {
        let (builder, shape) = (self.builder, self.shape());
        builder.as_one_call(|| {
            builder.effect(|editor| editor.check_axis(self.raw, axis).map(drop));
            let along: Vec<u32> = (0..).zip(&shape).map(|(dim, &size)| if dim == axis { size } else { 1 }).collect();
            let indices = builder.arange(along.iter().product()).reshape(&along);
            let (_, index) = builder.reduce_with((self, indices), axis, |(lhs, lhs_index), (rhs, rhs_index)| {
                let (lhs_is_nan, rhs_is_nan) = (lhs.differs(lhs), rhs.differs(rhs));
                let is_better = beats(lhs, rhs) | (rhs_is_nan & !lhs_is_nan);
                let is_tie = lhs.equals(rhs) | (lhs_is_nan & rhs_is_nan);
                let keeps_lhs = is_better | (is_tie & lhs_index.lt(rhs_index));
                (keeps_lhs.select(lhs, rhs), keeps_lhs.select(lhs_index, rhs_index))
            });
            index
        })
    }

    /// The running sum along `axis`.
    #[track_caller]
    pub fn cumsum(self, axis: usize) -> Self {
        self.builder.as_one_call(|| self.scan(axis, |lhs, rhs| lhs + rhs))
    }

    /// How often each number from 0 up to `bins` is in this vector of integers, where `mask` holds, as `I32`s.
    #[track_caller]
    pub fn histogram(self, bins: u32, mask: Option<Self>) -> Self {
        self.builder.make(|editor| {
            let (like, ty) = (self.raw.ty(&editor.ir), editor.shaped(&[bins], Type::I32));
            let mask = mask.map(|mask| editor.broadcast_like(mask.raw, like)).transpose()?;
            editor.make(|b| Histogram::build(b, ty, self.raw, mask).out(b.ir))
        })
    }
}
