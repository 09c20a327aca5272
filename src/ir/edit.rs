//! What a pass needs: reading and changing any op. Names, types and attributes are spelled as in the IR's generic form.

use warploom_dialect::{self as dialect, NewOp, Opcode, Traits, number};

use super::{Builder, Element, Op, Result, Value, branded, raw};

/// Reading.
impl<'m> Builder<'m> {
    /// Every op inside the module's functions, in the order of the text.
    pub fn ops(&self) -> Vec<Op<'m>> {
        self.ir.root().descendants(self.ir).into_iter().filter_map(|op| self.inside_function(op)).collect()
    }

    /// The op's name, such as `tt.load`. An op of an unregistered dialect is a `builtin.unregistered`, and has its own
    /// name in the attribute `$name`.
    pub fn name(&self, op: Op<'m>) -> &'static str {
        op.0.name(self.ir)
    }

    /// The values that the op uses. An erased op has none.
    pub fn operands(&self, op: Op<'m>) -> Vec<Value<'m>> {
        branded(op.0.operands(self.ir))
    }

    /// The values that the op makes.
    pub fn results(&self, op: Op<'m>) -> Vec<Value<'m>> {
        branded(op.0.results(self.ir))
    }

    /// The text of an attribute, such as `1 : i32`. One that has its default value is absent.
    pub fn attribute(&self, op: Op<'m>, name: &str) -> Option<String> {
        Some(op.0.attr(self.ir, name)?.display(self.ir))
    }

    /// The loop, branch or reduction that holds the op, unless it stands directly in a function.
    pub fn parent(&self, op: Op<'m>) -> Option<Op<'m>> {
        self.inside_function(op.0.parent(self.ir)?)
    }

    /// The op whose result this is.
    pub fn producer(&self, value: Value<'m>) -> Option<Op<'m>> {
        value.0.op(self.ir).map(Op::new)
    }

    /// The ops that use the value, each once.
    pub fn users(&self, value: Value<'m>) -> Vec<Op<'m>> {
        let mut users: Vec<_> = value.0.users(self.ir).collect();
        users.sort_unstable();
        users.dedup();
        users.into_iter().map(Op::new).collect()
    }

    /// The text of the value's type, such as `tensor<64x!tt.ptr<f32>>`.
    pub fn type_of(&self, value: Value<'m>) -> String {
        value.0.ty(self.ir).display(self.ir)
    }

    /// The size of each dimension. A scalar has none.
    pub fn shape(&self, value: Value<'m>) -> &[u32] {
        value.0.shape(self.ir)
    }

    /// The type of the value's elements. Pointers have none.
    pub fn element(&self, value: Value<'m>) -> Option<Element> {
        Element::of(value.0.element(self.ir))
    }

    /// The integer that each element is, if the value is such a constant.
    pub fn constant_int(&self, value: Value<'m>) -> Option<i64> {
        let signed = self.live(value)?.constant_int(self.ir)?;
        Some(if self.element(value) == Some(Element::Bool) { -signed } else { signed })
    }

    /// The float that each element is, if the value is such a constant.
    pub fn constant_float(&self, value: Value<'m>) -> Option<f64> {
        let kind = value.0.element(self.ir).as_float(self.ir)?;
        Some(number::decode(kind, self.live(value)?.constant_bits(self.ir)?))
    }

    fn live(&self, value: Value<'m>) -> Option<dialect::Value> {
        value.0.op(self.ir).is_none_or(|op| !op.is_erased(self.ir)).then_some(value.0)
    }

    fn inside_function(&self, op: dialect::Op) -> Option<Op<'m>> {
        (!matches!(op.opcode(self.ir), Opcode::Module | Opcode::Func)).then(|| Op::new(op))
    }
}

/// Changing. That each value is defined before its uses is checked when the pass ends.
impl<'m> Builder<'m> {
    /// Has new ops go in front of `op`, and take its location.
    pub fn move_before(&mut self, op: Op<'m>) -> Result<()> {
        self.next = self.existing(op)?;
        self.location = op.0.location(self.ir);
        Ok(())
    }

    /// Has new ops go behind `op`, and take its location.
    pub fn move_after(&mut self, op: Op<'m>) -> Result<()> {
        self.next = self.successor(op)?;
        self.location = op.0.location(self.ir);
        Ok(())
    }

    /// Makes any op that has no regions, from the parts of its generic form.
    ///
    /// ```
    /// warploom::Module::build("transposed", |b| {
    ///     let vector = b.range(0, 16)?;
    ///     let row = b.expand_dims(vector, 0)?;
    ///     let op = b.op("tt.trans", &[row], &[("order", "array<i32: 1, 0>")], &["tensor<16x1xi32>"])?;
    ///     assert_eq!(b.shape(b.results(op)[0]), [16, 1]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), warploom::Error>(())
    /// ```
    pub fn op(
        &mut self,
        name: &str,
        operands: &[Value<'m>],
        attributes: &[(&str, &str)],
        result_types: &[&str],
    ) -> Result<Op<'m>> {
        let new = NewOp::from_text(self.ir, name, &raw(operands), attributes, result_types);
        let new = new.map_err(|message| self.error(message))?;
        let ends_block = new.opcode.def().traits.contains(Traits::TERMINATOR);
        self.ensure(!ends_block, || format!("'{name}' ends a block, and each block has its end already"))?;
        self.insert(|b| b.insert(new)).map(Op::new)
    }

    /// Adds or replaces an attribute, given by its text.
    pub fn set_attribute(&mut self, op: Op<'m>, name: &str, value: &str) -> Result<()> {
        let op = self.existing(op)?;
        self.ir.set_attr_from_text(op, name, value).map_err(|message| self.fault(op, message))
    }

    /// Replaces one operand by a value of the same type.
    pub fn set_operand(&mut self, op: Op<'m>, index: usize, value: Value<'m>) -> Result<()> {
        let op = self.existing(op)?;
        let old = op.operands(self.ir).get(index);
        let old = *old.ok_or_else(|| self.fault(op, format!("'{}' has no operand #{index}", op.name(self.ir))))?;
        self.check_stand_in(op, old, value)?;
        self.ir.set_operand(op, index, value.0);
        Ok(())
    }

    /// Has the users of the op's results use `values`, of the same types, and erases it.
    pub fn replace(&mut self, op: Op<'m>, values: &[Value<'m>]) -> Result<()> {
        self.successor(op)?;
        let results = op.0.results(self.ir).to_vec();
        if results.len() != values.len() {
            let message = format!("'{}' has {} results, not {}", self.name(op), results.len(), values.len());
            return Err(self.fault(op.0, message));
        }
        for (&old, &new) in results.iter().zip(values) {
            self.check_stand_in(op.0, old, new)?;
            if results.contains(&new.0) {
                return Err(self.fault(op.0, "an op cannot be replaced by its own result".into()));
            }
        }
        results.iter().zip(values).for_each(|(&old, new)| self.ir.replace_uses(old, new.0));
        self.erase(op)
    }

    /// Removes an op whose results have no users, with all that it holds.
    pub fn erase(&mut self, op: Op<'m>) -> Result<()> {
        let successor = self.successor(op)?;
        if let Some(user) = op.0.results(self.ir).iter().find_map(|result| result.users(self.ir).next()) {
            let message = format!("'{}' is still used by '{}'; `replace` it", self.name(op), user.name(self.ir));
            return Err(self.fault(op.0, message));
        }
        if self.next == op.0 {
            self.next = successor;
        }
        self.ir.erase_op(op.0);
        Ok(())
    }

    fn existing(&self, op: Op<'m>) -> Result<dialect::Op> {
        match op.0.is_erased(self.ir) {
            true => Err(self.fault(op.0, format!("this '{}' has been erased", self.name(op)))),
            false => Ok(op.0),
        }
    }

    /// The op behind this one. A terminator has none, and so can be neither followed nor removed.
    fn successor(&self, op: Op<'m>) -> Result<dialect::Op> {
        let is_last = || self.fault(op.0, format!("'{}' must stay at the end of its block", self.name(op)));
        self.existing(op)?.next(self.ir).ok_or_else(is_last)
    }

    fn check_stand_in(&self, op: dialect::Op, old: dialect::Value, new: Value<'m>) -> Result<()> {
        if self.live(new).is_none() {
            return Err(self.fault(op, "the new value comes from an op that has been erased".into()));
        }
        if old.ty(self.ir) != new.0.ty(self.ir) {
            let (old, new) = (self.type_of(Value::new(old)), self.type_of(new));
            return Err(self.fault(op, format!("'{}' needs a value of type {old} here, not {new}", op.name(self.ir))));
        }
        Ok(())
    }

    fn fault(&self, op: dialect::Op, message: String) -> crate::Error {
        self.source.error(op.error(self.ir, message))
    }
}
