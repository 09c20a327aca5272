//! The ops that hold others: reductions and loops.

use warploom_dialect::limits::MAX_OPERANDS;
use warploom_dialect::ops::{For, Reduce, ReduceReturn, Yield};
use warploom_dialect::{self as dialect, Dims, Type};

use super::{Binary, Builder, Result, Value, branded, raw};

impl<'m> Builder<'m> {
    /// Combines the elements along `axis`, in any order, and drops that dimension. A vector gives a scalar.
    pub fn reduce(&mut self, operation: Binary, tensor: Value<'m>, axis: usize) -> Result<Value<'m>> {
        use Binary::*;
        self.ensure(matches!(operation, Add | Mul | Min | Max | And | Or | Xor), || {
            format!("a reduction combines in any order, which {operation:?} does not allow")
        })?;
        let (opcode, element) = (self.opcode_of(operation, tensor)?, tensor.0.element(self.ir));
        let mut shape = Dims::from(self.shape(tensor));
        self.ensure(axis < shape.len(), || format!("{} has no axis {axis}", self.type_of(tensor)))?;
        shape.remove(axis);
        let ty = if shape.is_empty() { element } else { self.ir.tensor_type(shape, element, None) };
        self.make(|b| {
            let reduce = Reduce::build(b, &[ty], &[tensor.0], axis as u32);
            let block = b.ir.append_block(reduce.combiner(b.ir));
            let [lhs, rhs] = [(); 2].map(|()| b.ir.append_arg(block, element, b.location));
            let inside = &mut dialect::Builder::at_end(b.ir, block, b.location);
            let combined = inside.binary(opcode, lhs, rhs);
            ReduceReturn::build(inside, &[combined]);
            reduce.result(b.ir)
        })
    }

    /// Runs `body` for `start`, `start + step` and so on, while that is less than `end`. The step must be positive.
    ///
    /// `body` gets that number and the carried values, and returns their next values. They start as `carried`, and the
    /// last ones are the result.
    ///
    /// ```
    /// use warploom::ir::{Binary, Element};
    ///
    /// warploom::Module::build("triangle", |b| {
    ///     let (out, count) = (b.pointer_param("out", Element::I32, 4)?, b.scalar_param("count", Element::I32, 1)?);
    ///     let (zero, one) = (b.int(Element::I32, 0)?, b.int(Element::I32, 1)?);
    ///     let sums = b.for_loop(zero, count, one, &[zero], |b, index, sums| {
    ///         Ok(vec![b.binary(Binary::Add, sums[0], index)?])
    ///     })?;
    ///     b.store(out, sums[0])
    /// })?;
    /// # Ok::<(), warploom::Error>(())
    /// ```
    pub fn for_loop(
        &mut self,
        start: Value<'m>,
        end: Value<'m>,
        step: Value<'m>,
        carried: &[Value<'m>],
        body: impl FnOnce(&mut Self, Value<'m>, &[Value<'m>]) -> Result<Vec<Value<'m>>>,
    ) -> Result<Vec<Value<'m>>> {
        self.ensure(self.constant_int(step).is_none_or(|step| step > 0), || "a loop's step must be positive".into())?;
        self.ensure(For::FIRST_INIT + carried.len() <= MAX_OPERANDS, || "the loop carries too many values".into())?;
        let types: Vec<Type> = carried.iter().map(|value| value.0.ty(self.ir)).collect();
        let op = self.insert(|b| {
            let op = For::build(b, &types, start.0, end.0, step.0, &raw(carried));
            let block = b.ir.append_block(op.body_region(b.ir));
            b.ir.append_arg(block, start.0.ty(b.ir), b.location);
            let args: Vec<_> = types.iter().map(|&ty| b.ir.append_arg(block, ty, b.location)).collect();
            Yield::build(&mut dialect::Builder::at_end(b.ir, block, b.location), &args);
            *op
        })?;
        let block = op.regions(self.ir)[0].entry(self.ir);
        let (args, terminator) = (branded(block.args(self.ir)), block.terminator(self.ir));

        (self.next, self.location) = (terminator, op.location(self.ir));
        let outcome = body(self, args[0], &args[1..]).and_then(|next| {
            self.location = op.location(self.ir);
            self.yield_from(terminator, &next)
        });
        self.next = op.next(self.ir).unwrap_or(terminator);
        if outcome.is_err() && !op.is_erased(self.ir) {
            self.ir.erase_op(op);
        }
        outcome.map(|()| branded(op.results(self.ir)))
    }

    fn yield_from(&mut self, terminator: dialect::Op, values: &[Value<'m>]) -> Result<()> {
        self.ensure(!terminator.is_erased(self.ir), || "the loop was erased while it was being built".into())?;
        let carried = terminator.operands(self.ir).len();
        self.ensure(values.len() == carried, || {
            format!("the loop carries {carried} values, but its body returns {}", values.len())
        })?;
        (0..carried).try_for_each(|index| self.set_operand(super::Op::new(terminator), index, values[index]))
    }
}
