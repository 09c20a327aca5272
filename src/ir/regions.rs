//! The ops that hold others: reductions, loops and branches.

use warploom_dialect::limits::MAX_OPERANDS;
use warploom_dialect::ops::{Condition, For, If, Reduce, ReduceReturn, While, Yield};
use warploom_dialect::{self as dialect, Dims, Region, Type};

use super::{Binary, Builder, Op, Result, Value, branded, raw};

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
            let (mut inside, args) = new_block(b, reduce.combiner(b.ir), &[element; 2]);
            let combined = inside.binary(opcode, args[0], args[1]);
            ReduceReturn::build(&mut inside, &[combined]);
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
            let arg_types = [&[start.0.ty(b.ir)], &types[..]].concat();
            let (mut inside, args) = new_block(b, op.body_region(b.ir), &arg_types);
            Yield::build(&mut inside, &args[1..]);
            *op
        })?;
        self.complete(op, |b| {
            let next = b.fill(op, 0, |b, args| body(b, args[0], &args[1..]))?;
            b.carry(op, 0, &next)
        })
    }

    /// Runs `body` for as long as `condition` gives true, as a scalar `Bool`. That is asked before each turn.
    ///
    /// Both get the carried values, and `body` returns their next values. They start as `carried`, and the last ones
    /// are the result.
    ///
    /// ```
    /// use warploom::ir::{Binary, Comparison, Element};
    ///
    /// warploom::Module::build("next_power_of_two", |b| {
    ///     let (out, least) = (b.pointer_param("out", Element::I32, 4)?, b.scalar_param("least", Element::I32, 1)?);
    ///     let one = b.int(Element::I32, 1)?;
    ///     let powers = b.while_loop(
    ///         &[one],
    ///         |b, powers| b.compare(Comparison::Lt, powers[0], least),
    ///         |b, powers| Ok(vec![b.binary(Binary::Shl, powers[0], one)?]),
    ///     )?;
    ///     b.store(out, powers[0])
    /// })?;
    /// # Ok::<(), warploom::Error>(())
    /// ```
    pub fn while_loop(
        &mut self,
        carried: &[Value<'m>],
        condition: impl FnOnce(&mut Self, &[Value<'m>]) -> Result<Value<'m>>,
        body: impl FnOnce(&mut Self, &[Value<'m>]) -> Result<Vec<Value<'m>>>,
    ) -> Result<Vec<Value<'m>>> {
        self.ensure(carried.len() < MAX_OPERANDS, || "the loop carries too many values".into())?;
        let types: Vec<Type> = carried.iter().map(|value| value.0.ty(self.ir)).collect();
        let op = self.insert(|b| {
            let op = While::build(b, &types, &raw(carried));
            let (mut inside, args) = new_block(b, op.before(b.ir), &types);
            // It stands in for the condition until that has been built.
            let never = inside.constant(Type::I1, 0);
            Condition::build(&mut inside, never, &args);
            let (mut inside, args) = new_block(b, op.after(b.ir), &types);
            Yield::build(&mut inside, &args);
            *op
        })?;
        let test = self.terminator(op, 0);
        let never = test.operand(self.ir, 0);
        self.complete(op, |b| {
            let goes_on = b.fill(op, 0, condition)?;
            b.check_condition(goes_on)?;
            b.set_operand(Op::new(test), 0, goes_on)?;
            b.check_operands(test)?;
            if let Some(constant) = never.op(b.ir).filter(|op| !op.is_erased(b.ir) && op.is_unused(b.ir)) {
                b.erase(Op::new(constant))?;
            }
            let next = b.fill(op, 1, body)?;
            b.carry(op, 1, &next)
        })
    }

    /// Runs `then` if `condition`, a scalar `Bool`, is true, and otherwise `otherwise`. To choose for each element of a
    /// tensor, use [`select`](Self::select) or a mask.
    ///
    /// Both must return values of the same types, or none. Those of the branch that ran are the result.
    ///
    /// ```
    /// use warploom::ir::{Comparison, Element};
    ///
    /// warploom::Module::build("first_or_zero", |b| {
    ///     let (data, out) = (b.pointer_param("data", Element::I32, 4)?, b.pointer_param("out", Element::I32, 4)?);
    ///     let (count, zero) = (b.scalar_param("count", Element::I32, 1)?, b.int(Element::I32, 0)?);
    ///     let has_any = b.compare(Comparison::Gt, count, zero)?;
    ///     let first = b.if_else(has_any, |b| Ok(vec![b.load(data)?]), |_| Ok(vec![zero]))?;
    ///     b.store(out, first[0])
    /// })?;
    /// # Ok::<(), warploom::Error>(())
    /// ```
    pub fn if_else(
        &mut self,
        condition: Value<'m>,
        then: impl FnOnce(&mut Self) -> Result<Vec<Value<'m>>>,
        otherwise: impl FnOnce(&mut Self) -> Result<Vec<Value<'m>>>,
    ) -> Result<Vec<Value<'m>>> {
        self.check_condition(condition)?;
        // It gets its results once the branches have shown their types.
        let op = self.insert(|b| {
            let op = If::build(b, &[], condition.0);
            for region in [op.then_region(b.ir), op.else_region(b.ir)] {
                Yield::build(&mut new_block(b, region, &[]).0, &[]);
            }
            *op
        })?;
        self.complete(op, |b| {
            let returned = [b.fill(op, 0, |b, _| then(b))?, b.fill(op, 1, |b, _| otherwise(b))?];
            let [first, second] =
                returned.each_ref().map(|values| values.iter().map(|&value| b.type_of(value)).collect::<Vec<_>>());
            b.ensure(first == second, || {
                format!("one branch returns ({}), but the other ({})", first.join(", "), second.join(", "))
            })?;
            b.ensure(first.len() <= MAX_OPERANDS, || "the branches return too many values".into())?;
            for (region, values) in returned.iter().enumerate() {
                let terminator = b.terminator(op, region);
                b.ir.set_operand_group(terminator, 0, &raw(values));
                b.check_operands(terminator)?;
            }
            returned[0].iter().for_each(|value| _ = b.ir.append_result(op, value.0.ty(b.ir)));
            Ok(())
        })
    }

    fn check_condition(&self, condition: Value<'m>) -> Result<()> {
        self.ensure(condition.0.ty(self.ir) == Type::I1, || {
            format!("a condition must be a scalar Bool, not {}; `compare` or `reduce` it", self.type_of(condition))
        })
    }

    fn terminator(&self, op: dialect::Op, region: usize) -> dialect::Op {
        op.regions(self.ir)[region].entry(self.ir).terminator(self.ir)
    }

    /// Has `regions` fill those of `op`, and goes on behind it. If that fails, the op is taken out again.
    fn complete(&mut self, op: dialect::Op, regions: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<Value<'m>>> {
        let outcome = regions(self);
        if !op.is_erased(self.ir) {
            self.next = op.next(self.ir).expect("a terminator is behind it");
            if outcome.is_err() && op.is_unused(self.ir) {
                self.ir.erase_op(op);
            }
        }
        outcome.map(|()| branded(op.results(self.ir)))
    }

    /// Runs `body` on the arguments of a region of `op`, with new ops going there.
    fn fill<T>(
        &mut self,
        op: dialect::Op,
        region: usize,
        body: impl FnOnce(&mut Self, &[Value<'m>]) -> Result<T>,
    ) -> Result<T> {
        let args = branded(op.regions(self.ir)[region].entry(self.ir).args(self.ir));
        (self.next, self.location) = (self.terminator(op, region), op.location(self.ir));
        let returned = body(self, &args)?;
        self.location = op.location(self.ir);
        self.ensure(!op.is_erased(self.ir), || format!("'{}' was erased while it was being built", op.name(self.ir)))?;
        Ok(returned)
    }

    /// Has a loop's body end with the values for the next turn.
    fn carry(&mut self, op: dialect::Op, region: usize, values: &[Value<'m>]) -> Result<()> {
        let terminator = self.terminator(op, region);
        let carried = terminator.operands(self.ir).len();
        self.ensure(values.len() == carried, || {
            format!("the loop carries {carried} values, but its body returns {}", values.len())
        })?;
        (0..carried).try_for_each(|index| self.set_operand(Op::new(terminator), index, values[index]))?;
        self.check_operands(terminator)
    }
}

/// A builder at the end of a new block, and that block's arguments.
fn new_block<'a>(
    b: &'a mut dialect::Builder<'_>,
    region: Region,
    types: &[Type],
) -> (dialect::Builder<'a>, Vec<dialect::Value>) {
    let block = b.ir.append_block(region);
    let args = types.iter().map(|&ty| b.ir.append_arg(block, ty, b.location)).collect();
    (dialect::Builder::at_end(b.ir, block, b.location), args)
}
