//! What a pass needs: reading and changing any op. Names, types and attributes are spelled as in the IR's generic form.

use warploom_dialect::{self as dialect, Location, NewOp, Opcode, Traits, Type, number};

use crate::editor::Editor;
use crate::handles::raw;
use crate::{Builder, Element, Op, Result, Value};

/// Reading.
impl<'m> Builder<'m> {
    /// Every op inside the module's functions, in the order of the text.
    pub fn ops(&self) -> Vec<Op<'m>> {
        let editor = self.lock();
        editor.ir.root().descendants(&editor.ir).into_iter().filter_map(|op| editor.inside_function(op)).collect()
    }

    /// The op's name, such as `tt.load`. An op of an unregistered dialect is a `builtin.unregistered`, and has its own
    /// name in the attribute `$name`.
    pub fn name(&self, op: Op<'m>) -> &'static str {
        op.0.name(&self.lock().ir)
    }

    /// The values that the op uses. An erased op has none.
    pub fn operands(&self, op: Op<'m>) -> Vec<Value<'m>> {
        self.values(op.0.operands(&self.lock().ir))
    }

    /// The values that the op makes.
    pub fn results(&self, op: Op<'m>) -> Vec<Value<'m>> {
        self.values(op.0.results(&self.lock().ir))
    }

    /// The text of an attribute, such as `1 : i32`. One that has its default value is absent.
    pub fn attribute(&self, op: Op<'m>, name: &str) -> Option<String> {
        let ir = &self.lock().ir;
        Some(op.0.attr(ir, name)?.display(ir))
    }

    /// The loop, branch or reduction that holds the op, unless it stands directly in a function.
    pub fn parent(&self, op: Op<'m>) -> Option<Op<'m>> {
        let editor = self.lock();
        editor.inside_function(op.0.parent(&editor.ir)?)
    }

    /// The op whose result this is.
    pub fn producer(&self, value: Value<'m>) -> Option<Op<'m>> {
        value.raw.op(&self.lock().ir).map(Op::new)
    }

    /// The ops that use the value, each once.
    pub fn users(&self, value: Value<'m>) -> Vec<Op<'m>> {
        let mut users: Vec<_> = value.raw.users(&self.lock().ir).collect();
        users.sort_unstable();
        users.dedup();
        users.into_iter().map(Op::new).collect()
    }

    /// The text of the value's type, such as `tensor<64x!tt.ptr<f32>>`.
    pub fn type_of(&self, value: Value<'m>) -> String {
        self.lock().type_of(value.raw)
    }

    /// The size of each dimension. A scalar has none.
    pub fn shape(&self, value: Value<'m>) -> &'m [u32] {
        self.draft.shapes.intern(&self.lock().shape(value.raw))
    }

    /// The type of the value's elements. Pointers have none.
    pub fn element(&self, value: Value<'m>) -> Option<Element> {
        value.element()
    }

    /// The integer that each element is, if the value is such a constant.
    pub fn constant_int(&self, value: Value<'m>) -> Option<i64> {
        let editor = self.lock();
        let signed = editor.live(value.raw)?.constant_int(&editor.ir)?;
        Some(if value.raw.element(&editor.ir) == Type::I1 { -signed } else { signed })
    }

    /// The float that each element is, if the value is such a constant.
    pub fn constant_float(&self, value: Value<'m>) -> Option<f64> {
        let editor = self.lock();
        let kind = value.raw.element(&editor.ir).as_float(&editor.ir)?;
        Some(number::decode(kind, editor.live(value.raw)?.constant_bits(&editor.ir)?))
    }
}

/// Changing. That each value is defined before its uses is checked when the pass ends.
impl<'m> Builder<'m> {
    /// Has new ops go before `op`, and take its location.
    #[track_caller]
    pub fn move_before(&self, op: Op<'m>) -> Result<()> {
        self.attempt(|editor| editor.existing(op.0).map(|next| editor.move_to(next, op.0)))
    }

    /// Has new ops go after `op`, and take its location.
    #[track_caller]
    pub fn move_after(&self, op: Op<'m>) -> Result<()> {
        self.attempt(|editor| editor.successor(op.0).map(|next| editor.move_to(next, op.0)))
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
    #[track_caller]
    pub fn op(
        &self,
        name: &str,
        operands: &[Value<'m>],
        attributes: &[(&str, &str)],
        result_types: &[&str],
    ) -> Result<Op<'m>> {
        self.attempt(|editor| {
            let new = NewOp::from_text(&mut editor.ir, name, &raw(operands), attributes, result_types);
            let new = new.map_err(|message| editor.error(message))?;
            let ends_block = new.opcode.def().traits.contains(Traits::TERMINATOR);
            editor.ensure(!ends_block, || format!("'{name}' ends a block, and each block has its end already"))?;
            editor.insert(|b| b.insert(new)).map(Op::new)
        })
    }

    /// Adds or replaces an attribute, given by its text.
    #[track_caller]
    pub fn set_attribute(&self, op: Op<'m>, name: &str, value: &str) -> Result<()> {
        self.attempt(|editor| {
            let op = editor.existing(op.0)?;
            editor.ir.set_attr_from_text(op, name, value).map_err(|message| editor.fault(op, message))
        })
    }

    /// Replaces one operand by a value of the same type.
    #[track_caller]
    pub fn set_operand(&self, op: Op<'m>, index: usize, value: Value<'m>) -> Result<()> {
        self.attempt(|editor| editor.set_operand(op.0, index, value.raw))
    }

    /// Has the users of the op's results use `values`, of the same types, and erases it.
    #[track_caller]
    pub fn replace(&self, op: Op<'m>, values: &[Value<'m>]) -> Result<()> {
        self.attempt(|editor| editor.replace(op.0, &raw(values)))
    }

    /// Removes an op whose results have no users, with all that it holds.
    #[track_caller]
    pub fn erase(&self, op: Op<'m>) -> Result<()> {
        self.attempt(|editor| editor.erase(op.0))
    }
}

impl Editor {
    fn live(&self, value: dialect::Value) -> Option<dialect::Value> {
        value.op(&self.ir).is_none_or(|op| !op.is_erased(&self.ir)).then_some(value)
    }

    fn inside_function<'m>(&self, op: dialect::Op) -> Option<Op<'m>> {
        (!matches!(op.opcode(&self.ir), Opcode::Module | Opcode::Func)).then(|| Op::new(op))
    }

    /// Has new ops go before `next`, with the location of `like` if it has one.
    fn move_to(&mut self, next: dialect::Op, like: dialect::Op) {
        self.next = next;
        self.place = Some(like.location(&self.ir)).filter(|&location| location != Location::UNKNOWN);
    }

    pub fn set_operand(&mut self, op: dialect::Op, index: usize, value: dialect::Value) -> Result<()> {
        let old = self.existing(op)?.operands(&self.ir).get(index);
        let old = *old.ok_or_else(|| self.fault(op, format!("'{}' has no operand #{index}", op.name(&self.ir))))?;
        self.check_stand_in(op, old, value)?;
        self.ir.set_operand(op, index, value);
        Ok(())
    }

    fn replace(&mut self, op: dialect::Op, values: &[dialect::Value]) -> Result<()> {
        self.successor(op)?;
        let results = op.results(&self.ir).to_vec();
        if results.len() != values.len() {
            let message = format!("'{}' has {} results, not {}", op.name(&self.ir), results.len(), values.len());
            return Err(self.fault(op, message));
        }
        for (&old, &new) in results.iter().zip(values) {
            self.check_stand_in(op, old, new)?;
            if results.contains(&new) {
                return Err(self.fault(op, "an op cannot be replaced by its own result".into()));
            }
        }
        results.iter().zip(values).for_each(|(&old, &new)| self.ir.replace_uses(old, new));
        self.erase(op)
    }

    pub fn erase(&mut self, op: dialect::Op) -> Result<()> {
        let (successor, ir) = (self.successor(op)?, &self.ir);
        if let Some(user) = op.results(ir).iter().find_map(|result| result.users(ir).next()) {
            let message = format!("'{}' is still used by '{}'; `replace` it", op.name(ir), user.name(ir));
            return Err(self.fault(op, message));
        }
        if self.next == op {
            self.next = successor;
        }
        self.ir.erase_op(op);
        Ok(())
    }

    fn existing(&self, op: dialect::Op) -> Result<dialect::Op> {
        match op.is_erased(&self.ir) {
            true => Err(self.fault(op, format!("this '{}' has been erased", op.name(&self.ir)))),
            false => Ok(op),
        }
    }

    /// The op after this one. A terminator has none, and so can be neither followed nor removed.
    fn successor(&self, op: dialect::Op) -> Result<dialect::Op> {
        let is_last = || self.fault(op, format!("'{}' must stay at the end of its block", op.name(&self.ir)));
        self.existing(op)?.next(&self.ir).ok_or_else(is_last)
    }

    fn check_stand_in(&self, op: dialect::Op, old: dialect::Value, new: dialect::Value) -> Result<()> {
        if self.live(new).is_none() {
            return Err(self.fault(op, "the new value comes from an op that has been erased".into()));
        }
        if old.ty(&self.ir) != new.ty(&self.ir) {
            let (name, old, new) = (op.name(&self.ir), self.type_of(old), self.type_of(new));
            return Err(self.fault(op, format!("'{name}' needs a value of type {old} here, not {new}")));
        }
        Ok(())
    }

    fn fault(&self, op: dialect::Op, message: String) -> crate::Error {
        self.error_at(op.location(&self.ir), message)
    }
}
