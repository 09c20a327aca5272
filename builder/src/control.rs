//! Loops and branches.

use warploom_dialect::ops::{Condition, For, If, While, Yield};
use warploom_dialect::{self as dialect, Type};

use crate::casts::Signs;
use crate::editor::Editor;
use crate::handles::raw;
use crate::literals::{Term, term};
use crate::regions::new_block;
use crate::{Builder, Operand, Result, Value};

const LOOP_RULE: &str = "the loop carries";

/// What a loop carries, a branch gives or a reduction combines: nothing, a value, or a tuple, array or vector of such. A
/// struct of your own can be one too.
pub trait Carried<'m>: Clone {
    /// Visits the values in a fixed order.
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Value<'m>));
}

impl<'m> Carried<'m> for () {
    fn visit(&mut self, _: &mut dyn FnMut(&mut Value<'m>)) {}
}

impl<'m> Carried<'m> for Value<'m> {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Value<'m>)) {
        visitor(self);
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<'m, $($part: Carried<'m>),*> Carried<'m> for ($($part,)*) {
            fn visit(&mut self, visitor: &mut dyn FnMut(&mut Value<'m>)) {
                $(self.$index.visit(visitor);)*
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5) }

impl<'m, T: Carried<'m>, const N: usize> Carried<'m> for [T; N] {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Value<'m>)) {
        self.iter_mut().for_each(|part| part.visit(visitor));
    }
}

impl<'m, T: Carried<'m>> Carried<'m> for Vec<T> {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Value<'m>)) {
        self.iter_mut().for_each(|part| part.visit(visitor));
    }
}

pub fn flatten<'m>(mut carried: impl Carried<'m>) -> Vec<Value<'m>> {
    let mut values = Vec::new();
    carried.visit(&mut |value| values.push(*value));
    values
}

/// `like`, holding other values.
pub fn refilled<'m, C: Carried<'m>>(like: &C, values: &[Value<'m>]) -> C {
    let (mut carried, mut values) = (like.clone(), values.iter());
    carried.visit(&mut |slot| *slot = values.next().copied().unwrap_or(*slot));
    carried
}

impl Editor {
    fn check_condition(&self, condition: dialect::Value) -> Result<()> {
        self.ensure(condition.ty(&self.ir) == Type::I1, || {
            format!("a condition must be a scalar Bool, not {}; `compare` or `reduce` it", self.type_of(condition))
        })
    }

    /// A loop's start, end and step in one type: that of the widest value among them, or of the widest number.
    fn bounds(&mut self, terms: [Term; 3]) -> Result<[dialect::Value; 3]> {
        let types = terms.iter().filter_map(|&term| match term {
            Term::Value(value) => Some((true, value.element(&self.ir))),
            Term::Int(_, ty) => Some((false, ty)),
            Term::Float(_) => None,
        });
        let widest = types.clone().max_by_key(|&(is_value, ty)| (is_value, ty.element_bits(&self.ir)));
        let are_integers = types.filter(|(_, ty)| ty.as_int(&self.ir).is_some()).count() == terms.len();
        let (_, ty) = widest.filter(|_| are_integers).ok_or_else(|| self.error("a loop's bounds must be integers"))?;
        let mut bound = |term| {
            let value = self.typed(term, ty)?;
            self.check_signed(term, value)?;
            self.cast(value, ty, Signs::Signed)
        };
        Ok([bound(terms[0])?, bound(terms[1])?, bound(terms[2])?])
    }
}

/// Loops and branches. Their conditions are scalars, and a value that is made inside one leaves it only as a result.
impl<'m> Builder<'m> {
    /// Runs `body` for `start`, `start + step` and so on, while that is less than `end`. The step must be positive.
    ///
    /// `body` gets that number and the carried values, and returns their next values, of the same types. They start as
    /// `initial`, and the last ones are the result.
    ///
    /// ```
    /// use warploom::ir::Element::I32;
    ///
    /// warploom::Module::build("triangle", |b| {
    ///     let (out, count) = (b.pointer_param("out", I32, 4)?, b.scalar_param("count", I32, 1)?);
    ///     out.store(b.for_range(0, count, 1, b.constant(0), |index, sum| sum + index));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), warploom::Error>(())
    /// ```
    #[track_caller]
    pub fn for_range<C: Carried<'m>>(
        &self,
        start: impl Into<Operand<'m>>,
        end: impl Into<Operand<'m>>,
        step: impl Into<Operand<'m>>,
        initial: C,
        body: impl FnOnce(Value<'m>, C) -> C,
    ) -> C {
        let terms = [term(start), term(end), term(step)];
        let [start, end, step] = match self.attempt(|editor| editor.bounds(terms)) {
            Ok(bounds) => bounds.map(|bound| self.value(bound)),
            Err(error) => [self.fail(error); 3],
        };
        let results = self.for_loop(start, end, step, &flatten(initial.clone()), |_, index, carried| {
            Ok(flatten(body(index, refilled(&initial, carried))))
        });
        self.settle(initial, results)
    }

    /// Runs `body` for as long as `condition` gives true. That is asked before each turn.
    ///
    /// Both get the carried values, and `body` returns their next values. They start as `initial`, and the last ones are
    /// the result.
    #[track_caller]
    pub fn repeat_while<C: Carried<'m>>(
        &self,
        initial: C,
        condition: impl FnOnce(C) -> Value<'m>,
        body: impl FnOnce(C) -> C,
    ) -> C {
        let results = self.while_loop(
            &flatten(initial.clone()),
            |_, carried| Ok(condition(refilled(&initial, carried))),
            |_, carried| Ok(flatten(body(refilled(&initial, carried)))),
        );
        self.settle(initial, results)
    }

    /// `like` holding an op's results. After an error, which is kept for the end, it stays as it is.
    pub(crate) fn settle<C: Carried<'m>>(&self, like: C, results: Result<Vec<Value<'m>>>) -> C {
        match results {
            Ok(results) => refilled(&like, &results),
            Err(error) => {
                self.fail(error);
                like
            }
        }
    }

    /// Like [`for_range`](Self::for_range), with lists of values and a body that can fail.
    #[track_caller]
    pub fn for_loop(
        &self,
        start: Value<'m>,
        end: Value<'m>,
        step: Value<'m>,
        carried: &[Value<'m>],
        body: impl FnOnce(&mut Self, Value<'m>, &[Value<'m>]) -> Result<Vec<Value<'m>>>,
    ) -> Result<Vec<Value<'m>>> {
        let advances = self.constant_int(step).is_none_or(|step| step > 0);
        let op = self.attempt(|editor| {
            editor.ensure(advances, || "a loop's step must be positive".into())?;
            editor.check_count(For::FIRST_INIT + carried.len())?;
            let (inits, types) = (raw(carried), editor.types(&raw(carried)));
            editor.insert(|b| {
                let op = For::build(b, &types, start.raw, end.raw, step.raw, &inits);
                let arg_types = [&[start.raw.ty(b.ir)], &types[..]].concat();
                let (mut inside, args) = new_block(b, op.body_region(b.ir), &arg_types);
                Yield::build(&mut inside, &args[1..]);
                *op
            })
        })?;
        let end = |editor: &mut Editor, next: Vec<_>| editor.end_region(op, 0, &next, LOOP_RULE);
        self.complete(op, self.fill(op, 0, |b, args| body(b, args[0], &args[1..]), end))
    }

    /// Like [`repeat_while`](Self::repeat_while), with lists of values and closures that can fail.
    #[track_caller]
    pub fn while_loop(
        &self,
        carried: &[Value<'m>],
        condition: impl FnOnce(&mut Self, &[Value<'m>]) -> Result<Value<'m>>,
        body: impl FnOnce(&mut Self, &[Value<'m>]) -> Result<Vec<Value<'m>>>,
    ) -> Result<Vec<Value<'m>>> {
        let (op, test, never) = self.attempt(|editor| {
            editor.check_count(1 + carried.len())?;
            let types = editor.types(&raw(carried));
            let op = editor.insert(|b| {
                let op = While::build(b, &types, &raw(carried));
                let (mut inside, args) = new_block(b, op.before(b.ir), &types);
                // It stands in for the condition until that has been built.
                let never = inside.constant(Type::I1, 0);
                Condition::build(&mut inside, never, &args);
                let (mut inside, args) = new_block(b, op.after(b.ir), &types);
                Yield::build(&mut inside, &args);
                *op
            })?;
            let test = editor.terminator(op, 0);
            Ok((op, test, test.operand(&editor.ir, 0)))
        })?;
        let mut filled = self.fill(op, 0, condition, |editor, goes_on| {
            editor.check_condition(goes_on.raw)?;
            editor.set_operand(test, 0, goes_on.raw)?;
            editor.check_operands(test)?;
            let stand_in = never.op(&editor.ir).filter(|op| !op.is_erased(&editor.ir) && op.is_unused(&editor.ir));
            stand_in.map_or(Ok(()), |constant| editor.erase(constant))
        });
        if filled.is_ok() {
            filled = self.fill(op, 1, body, |editor, next| editor.end_region(op, 1, &next, LOOP_RULE));
        }
        self.complete(op, filled)
    }

    /// Like [`Value::if_else`], with lists of values and branches that can fail.
    #[track_caller]
    pub fn if_else(
        &self,
        condition: Value<'m>,
        then: impl FnOnce(&mut Self) -> Result<Vec<Value<'m>>>,
        otherwise: impl FnOnce(&mut Self) -> Result<Vec<Value<'m>>>,
    ) -> Result<Vec<Value<'m>>> {
        let op = self.attempt(|editor| {
            editor.check_condition(condition.raw)?;
            // It gets its results once the branches have shown their types.
            editor.insert(|b| {
                let op = If::build(b, &[], condition.raw);
                for region in [op.then_region(b.ir), op.else_region(b.ir)] {
                    Yield::build(&mut new_block(b, region, &[]).0, &[]);
                }
                *op
            })
        })?;
        let filled = match self.fill(op, 0, |b, _| then(b), |_, first| Ok(raw(&first))) {
            Ok(first) => {
                self.fill(op, 1, |b, _| otherwise(b), |editor, second| editor.end_if(op, [first, raw(&second)]))
            }
            Err(error) => Err(error),
        };
        self.complete(op, filled)
    }
}

impl Editor {
    /// Has each branch end with what it returned, and gives the op results of those types.
    fn end_if(&mut self, op: dialect::Op, returned: [Vec<dialect::Value>; 2]) -> Result<()> {
        let types = self.types(&returned[0]);
        self.ensure(types == self.types(&returned[1]), || {
            let list = |values: &Vec<_>| values.iter().map(|&value| self.type_of(value)).collect::<Vec<_>>().join(", ");
            format!("one branch returns ({}), but the other ({})", list(&returned[0]), list(&returned[1]))
        })?;
        self.check_count(types.len())?;
        for (region, values) in returned.iter().enumerate() {
            let terminator = self.terminator(op, region);
            self.ir.set_operand_group(terminator, 0, values);
            self.check_operands(terminator)?;
        }
        for ty in types {
            self.ir.append_result(op, ty);
        }
        Ok(())
    }
}

/// Branches. To choose for each element of a tensor, use [`select`](Self::select) or a mask.
impl<'m> Value<'m> {
    /// Runs `then` if this scalar `Bool` is true, and otherwise `otherwise`. Both must return values of the same types, and
    /// those of the branch that ran are the result.
    #[track_caller]
    pub fn if_else<C: Carried<'m>>(self, then: impl FnOnce() -> C, otherwise: impl FnOnce() -> C) -> C {
        let (mut then, mut given) = (Some(then), None);
        // Only `then` can make a `C` to return, so it is called even if the op is refused.
        let mut call_then = || {
            given = then.take().map(|then| then()).or(given.take());
            given.clone().expect("`then` has been called")
        };
        let results = self.builder.if_else(self, |_| Ok(flatten(call_then())), |_| Ok(flatten(otherwise())));
        let results = results.inspect_err(|error| _ = self.builder.fail(error.clone()));
        self.builder.settle(call_then(), results)
    }

    /// Runs `then` if this scalar `Bool` is true.
    #[track_caller]
    pub fn when(self, then: impl FnOnce()) {
        self.if_else(then, || ());
    }
}
