//! Printing, assertions, and promises to the compiler.

use warploom_dialect::Dims;
use warploom_dialect::ops::{Assert, Assume, Barrier, CONSTANCY, CONTIGUITY, DIVISIBILITY, Print};

use crate::element::Kind;
use crate::handles::raw;
use crate::{Builder, Value};

/// Debugging.
impl<'m> Builder<'m> {
    /// Prints each element of `values` when the kernel runs, after the program's number and `prefix`.
    #[track_caller]
    pub fn print(&self, prefix: &str, values: &[Value<'m>]) {
        self.effect(|editor| {
            editor.check_count(values.len())?;
            let is_signed = |value: &Value<'_>| editor.kind(value.raw).is_ok_and(|kind| kind == Kind::Int);
            let signed: Dims = values.iter().map(|value| is_signed(value).into()).collect();
            let prefix =
                editor.ir.symbol(&if values.is_empty() { format!(" {prefix}") } else { format!(" {prefix}: ") });
            editor.insert(|b| *Print::build(b, &raw(values), prefix, false, signed)).map(drop)
        });
    }

    /// Stops the kernel with `message` unless every element of `condition` is true.
    #[track_caller]
    pub fn assert(&self, condition: Value<'m>, message: &str) {
        self.effect(|editor| {
            let message = editor.ir.symbol(message);
            editor.insert(|b| *Assert::build(b, condition.raw, message)).map(drop)
        });
    }

    /// Promises that the scalar `condition` is true.
    #[track_caller]
    pub fn assume(&self, condition: Value<'m>) {
        self.effect(|editor| editor.insert(|b| *Assume::build(b, condition.raw)).map(drop));
    }

    /// Has every thread of the block wait for all others. The compiler places the barriers that accesses need by itself.
    #[track_caller]
    pub fn barrier(&self) {
        self.effect(|editor| editor.insert(|b| *Barrier::build(b)).map(drop));
    }
}

/// Promises about integers and pointers, which allow wider accesses. A promise that is false gives wrong results.
impl Value<'_> {
    /// Promises that this scalar, or the start of each run of consecutive numbers in this vector, is a multiple of `divisor`.
    #[track_caller]
    pub fn multiple_of(self, divisor: u32) -> Self {
        self.promise(DIVISIBILITY, divisor)
    }

    /// Promises that this vector is made of runs of `length` consecutive numbers.
    #[track_caller]
    pub fn max_contiguous(self, length: u32) -> Self {
        self.promise(CONTIGUITY, length)
    }

    /// Promises that this vector is made of runs of `length` equal numbers.
    #[track_caller]
    pub fn max_constancy(self, length: u32) -> Self {
        self.promise(CONSTANCY, length)
    }

    #[track_caller]
    fn promise(self, name: &str, number: u32) -> Self {
        self.builder.effect(|editor| {
            editor.ensure(self.raw.shape(&editor.ir).len() <= 1, || {
                format!("a promise is about a scalar or a vector, not {}", editor.type_of(self.raw))
            })?;
            editor.set_hint(self.raw, name, number)
        });
        self
    }
}
