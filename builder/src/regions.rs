//! How the regions of loops, branches and reductions are filled.
//!
//! Such an op is first made with blocks that pass their arguments straight on, so that it can be verified and has a
//! terminator to insert before. The user's closure then adds ops, and what it returns replaces the terminator's operands.

use warploom_dialect::{self as dialect, Region, Type};

use crate::editor::Editor;
use crate::{Builder, Result, Value};

/// A builder at the end of a new block, and that block's arguments.
pub fn new_block<'a>(
    b: &'a mut dialect::Builder<'_>,
    region: Region,
    types: &[Type],
) -> (dialect::Builder<'a>, Vec<dialect::Value>) {
    let block = b.ir.append_block(region);
    let args = types.iter().map(|&ty| b.ir.append_arg(block, ty, b.location)).collect();
    (dialect::Builder::at_end(b.ir, block, b.location), args)
}

impl Editor {
    pub fn terminator(&self, op: dialect::Op, region: usize) -> dialect::Op {
        op.regions(&self.ir)[region].entry(&self.ir).terminator(&self.ir)
    }

    /// Has a region end with `values`, which must be as many as it ends with now, and of the same types.
    pub fn end_region(&mut self, op: dialect::Op, region: usize, values: &[Value<'_>], rule: &str) -> Result<()> {
        let terminator = self.terminator(op, region);
        let expected = terminator.operands(&self.ir).len();
        self.ensure(values.len() == expected, || {
            format!("{rule} {expected} values, but its body returns {}", values.len())
        })?;
        for (index, value) in values.iter().enumerate() {
            self.set_operand(terminator, index, value.raw)?;
        }
        self.check_operands(terminator)
    }
}

impl<'m> Builder<'m> {
    /// Runs `body` on the arguments of a region of `op`, with new ops going there, and then `end` on what it returns.
    #[track_caller]
    pub(crate) fn fill<T, U>(
        &self,
        op: dialect::Op,
        region: usize,
        body: impl FnOnce(&mut Self, &[Value<'m>]) -> Result<T>,
        end: impl FnOnce(&mut Editor, T) -> Result<U>,
    ) -> Result<U> {
        let (args, place) = self.attempt(|editor| {
            editor.next = editor.terminator(op, region);
            Ok((self.values(op.regions(&editor.ir)[region].entry(&editor.ir).args(&editor.ir)), editor.place))
        })?;
        let returned = body(&mut { *self }, &args);
        self.lock().place = place;
        let returned = returned?;
        self.attempt(|editor| {
            let ir = &editor.ir;
            editor.ensure(!op.is_erased(ir), || format!("'{}' was erased while it was being built", op.name(ir)))?;
            end(editor, returned)
        })
    }

    /// Goes on after `op`, and gives its results. If its regions could not be filled, it is taken out again.
    pub(crate) fn complete(&self, op: dialect::Op, filled: Result<()>) -> Result<Vec<Value<'m>>> {
        let mut editor = self.lock();
        if !op.is_erased(&editor.ir) {
            editor.next = op.next(&editor.ir).expect("a terminator is after it");
            if filled.is_err() && op.is_unused(&editor.ir) {
                editor.ir.erase_op(op);
            }
        }
        filled.map(|()| self.values(op.results(&editor.ir)))
    }
}
