//! Loops and conditionals.

use warploom_dialect::{Location, Op, Region, Type, Value, ops};

use super::{Kernel, Promote, Val};

/// What a loop carries or a conditional gives: nothing, a value, or a tuple, array or vector of such.
pub trait Carried<'k>: Clone {
    /// Visits the values in a fixed order.
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Val<'k>));
}

impl<'k> Carried<'k> for () {
    fn visit(&mut self, _: &mut dyn FnMut(&mut Val<'k>)) {}
}

impl<'k> Carried<'k> for Val<'k> {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Val<'k>)) {
        visitor(self);
    }
}

impl<'k, A: Carried<'k>, B: Carried<'k>> Carried<'k> for (A, B) {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Val<'k>)) {
        self.0.visit(visitor);
        self.1.visit(visitor);
    }
}

impl<'k, T: Carried<'k>, const N: usize> Carried<'k> for [T; N] {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Val<'k>)) {
        self.iter_mut().for_each(|part| part.visit(visitor));
    }
}

impl<'k, T: Carried<'k>> Carried<'k> for Vec<T> {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Val<'k>)) {
        self.iter_mut().for_each(|part| part.visit(visitor));
    }
}

fn values<'k>(mut carried: impl Carried<'k>) -> Vec<Value> {
    let mut values = Vec::new();
    carried.visit(&mut |val| values.push(val.value));
    values
}

/// `like`, holding other values.
fn refilled<'k, C: Carried<'k>>(like: &C, vals: &[Val<'k>]) -> C {
    let (mut carried, mut vals) = (like.clone(), vals.iter());
    carried.visit(&mut |slot| *slot = *vals.next().expect("there is a value for each slot"));
    carried
}

impl Kernel {
    /// Gives `region` a block with arguments of `types`, and lets `body` write it.
    pub(super) fn fill<'k, T>(&'k self, region: Region, types: &[Type], body: impl FnOnce(&[Val<'k>]) -> T) -> T {
        let block = self.build(|b| b.ir.append_block(region));
        let arg = |&ty: &Type| self.emit(|b| b.ir.append_arg(block, ty, Location::UNKNOWN));
        let (args, outer): (Vec<_>, _) = (types.iter().map(arg).collect(), self.block.replace(block));
        let result = body(&args);
        self.block.set(outer);
        result
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|value| value.ty(&self.ir.borrow())).collect()
    }

    fn results<'k, C: Carried<'k>>(&'k self, op: Op, like: &C) -> C {
        refilled(like, &op.results(&self.ir.borrow()).iter().map(|&value| self.wrap(value)).collect::<Vec<_>>())
    }

    fn yield_all<'k>(&'k self, carried: impl Carried<'k>) {
        self.build(|b| ops::Yield::build(b, &values(carried)));
    }

    /// `for index in range(start, end, step): carried = body(index, carried)`. The step is positive.
    pub fn for_range<'k, C: Carried<'k>>(
        &'k self,
        start: impl Promote<'k>,
        end: Val<'k>,
        step: impl Promote<'k>,
        initial: C,
        body: impl FnOnce(Val<'k>, C) -> C,
    ) -> C {
        let (start, step, inits) = (start.beside(end), step.beside(end), values(initial.clone()));
        let types = [vec![end.element()], self.types(&inits)].concat();
        let op = self.build(|b| ops::For::build(b, &types[1..], start.value, end.value, step.value, &inits));
        let region = op.body_region(&self.ir.borrow());
        self.fill(region, &types, |args| self.yield_all(body(args[0], refilled(&initial, &args[1..]))));
        self.results(*op, &initial)
    }

    /// `condition` is a scalar.
    pub fn if_else<'k, C: Carried<'k>>(
        &'k self,
        condition: Val<'k>,
        then: impl FnOnce() -> C,
        otherwise: impl FnOnce() -> C,
    ) -> C {
        let op = self.build(|b| ops::If::build(b, &[], condition.value));
        let (then_region, else_region) = self.build(|b| (op.then_region(b.ir), op.else_region(b.ir)));
        let given = self.fill(then_region, &[], |_| {
            let given = then();
            self.yield_all(given.clone());
            given
        });
        self.fill(else_region, &[], |_| self.yield_all(otherwise()));
        for ty in self.types(&values(given.clone())) {
            self.build(|b| b.ir.append_result(*op, ty));
        }
        self.results(*op, &given)
    }

    pub fn when<'k>(&'k self, condition: Val<'k>, then: impl FnOnce()) {
        self.if_else(condition, then, || ());
    }
}
