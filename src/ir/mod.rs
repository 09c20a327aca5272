//! Building a kernel, and passes of your own.
//!
//! [`Module::build`](crate::Module::build) and [`Module::edit`](crate::Module::edit) lend a [`Builder`]. As in Triton, a
//! value is a scalar or a tensor whose sizes are powers of two, and operands are broadcast to one shape. Element types
//! are never converted unasked. Each op is checked as it is made.
//!
//! ```
//! use warploom::ir::{Binary, Comparison, Element};
//! use warploom::{Module, Options, Target};
//!
//! let module = Module::build("double", |b| {
//!     let data = b.pointer_param("data", Element::F32, 16)?;
//!     let count = b.scalar_param("count", Element::I32, 4)?;
//!
//!     let (program, size) = (b.program_id(0)?, b.int(Element::I32, 512)?);
//!     let (first, steps) = (b.binary(Binary::Mul, program, size)?, b.range(0, 512)?);
//!     let indices = b.binary(Binary::Add, first, steps)?;
//!     let inside = b.compare(Comparison::Lt, indices, count)?;
//!
//!     let (pointers, zero) = (b.offset(data, indices)?, b.float(Element::F32, 0.0)?);
//!     let x = b.masked_load(pointers, inside, zero)?;
//!     let doubled = b.binary(Binary::Add, x, x)?;
//!     b.masked_store(pointers, doubled, inside)
//! })?;
//!
//! // The promises of alignment let each thread load its four elements at once.
//! assert!(module.compile(&Options::new(Target::Sm80))?.ptx().contains("ld.global.v4"));
//! # Ok::<(), warploom::Error>(())
//! ```
//!
//! Values and ops belong to the builder that gave them, so they cannot reach another module:
//!
//! ```compile_fail
//! # use warploom::Module;
//! Module::build("outer", |outer| {
//!     let range = outer.range(0, 16)?;
//!     Module::build("inner", |inner| inner.expand_dims(range, 0).map(drop)).map(drop)
//! });
//! ```

mod edit;
mod elementwise;
mod kernel;
mod regions;
mod tensors;

use std::marker::PhantomData;

use warploom_dialect::{self as dialect, Diagnostic, Ir, Loc, LocKind, Location, Position, Severity, verify_alone};

pub use elementwise::{Binary, Comparison, Element, Unary};
pub(crate) use kernel::empty_kernel;

use crate::Error;
use crate::module::Source;

type Result<T> = std::result::Result<T, Error>;

/// Makes `'m` invariant. Each builder has an `'m` of its own, so its handles fit no other.
type Brand<'m> = PhantomData<fn(&'m ()) -> &'m ()>;

/// A parameter, an op's result, or what a loop carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value<'m>(dialect::Value, Brand<'m>);

/// An operation inside a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op<'m>(dialect::Op, Brand<'m>);

impl Value<'_> {
    fn new(value: dialect::Value) -> Self {
        Self(value, PhantomData)
    }
}

impl Op<'_> {
    fn new(op: dialect::Op) -> Self {
        Self(op, PhantomData)
    }
}

/// Makes ops, one after another, and reads and changes those that are there.
///
/// Once a module has layouts, only elementwise ops and [`op`](Self::op) can make new tensors. So a pass is easiest to
/// write for TTIR.
pub struct Builder<'m> {
    ir: &'m mut Ir,
    source: &'m Source,
    kernel: dialect::ops::Func,
    /// New ops go in front of this one. A block ends in a terminator, so there is always one.
    next: dialect::Op,
    location: Location,
    brand: Brand<'m>,
}

impl<'m> Builder<'m> {
    pub(crate) fn new(ir: &'m mut Ir, source: &'m Source) -> Result<Self> {
        let kernel = ir.kernel().map_err(|fault| source.error(fault))?;
        Ok(Self::in_function(ir, source, kernel))
    }

    /// `kernel` is any function that has a body.
    pub(crate) fn in_function(ir: &'m mut Ir, source: &'m Source, kernel: dialect::ops::Func) -> Self {
        let next = kernel.body_region(ir).entry(ir).terminator(ir);
        Self { ir, source, kernel, next, location: Location::UNKNOWN, brand: PhantomData }
    }

    /// Says where in your own source the next ops come from. Errors and remarks about them name that place.
    pub fn locate(&mut self, file: &str, line: u32, column: u32) {
        let file = self.ir.symbol(file);
        self.location = Location { loc: self.ir.intern_loc(LocKind::File { file, line, column }), offset: None };
    }

    /// An error of your own, at the place that new ops get.
    pub fn error(&self, message: impl Into<String>) -> Error {
        self.source.error(Diagnostic::new(Severity::Error, message).at(self.ir, self.location))
    }

    /// The location of a value that the source calls `name`.
    fn named(&mut self, name: &str) -> Location {
        let (name, child): (_, Loc) = (self.ir.symbol(name), self.location.loc);
        Location { loc: self.ir.intern_loc(LocKind::Name { name, child }), ..self.location }
    }

    /// Inserts the op that `build` makes, if it is right.
    fn insert(&mut self, build: impl FnOnce(&mut dialect::Builder<'_>) -> dialect::Op) -> Result<dialect::Op> {
        let op = build(&mut self.unchecked()?);
        let checked =
            self.check_operands(op).and_then(|()| verify_alone(self.ir, op).map_err(|fault| self.source.error(fault)));
        checked.map(|()| op).inspect_err(|_| self.ir.erase_op(op))
    }

    /// Like [`Self::insert`], for an op with one result.
    fn make(&mut self, build: impl FnOnce(&mut dialect::Builder<'_>) -> dialect::Value) -> Result<Value<'m>> {
        let op = self.insert(|b| build(b).op(b.ir).expect("the value is the new op's result"))?;
        Ok(Value::new(op.result(self.ir)))
    }

    fn unchecked(&mut self) -> Result<dialect::Builder<'_>> {
        if self.next.is_erased(self.ir) {
            return Err(self.error("new ops would go inside an op that has been erased; call `move_before` first"));
        }
        Ok(dialect::Builder::new(self.ir, Position::Before(self.next), self.location))
    }

    /// Catches the two common faults of dominance where they are made. The verifier finds the others at the end.
    fn check_operands(&self, op: dialect::Op) -> Result<()> {
        let ir = &*self.ir;
        for (index, operand) in op.operands(ir).iter().enumerate() {
            let region = operand.block(ir).map(|block| block.region(ir));
            let owner = region.and_then(|region| region.parent(ir));
            let fault = if operand.op(ir).or(owner).is_none_or(|def| def.is_erased(ir)) {
                "comes from an op that has been erased"
            } else if !op.ancestors(ir).any(|around| around.block(ir).map(|block| block.region(ir)) == region) {
                "was made inside a loop, a branch or another region that this op is not in; carry it out as a result"
            } else {
                continue;
            };
            return Err(self.error(format!("operand #{index} of '{}' {fault}", op.name(ir))));
        }
        Ok(())
    }

    fn ensure(&self, holds: bool, message: impl FnOnce() -> String) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(message())) }
    }
}

fn raw(values: &[Value<'_>]) -> Vec<dialect::Value> {
    values.iter().map(|value| value.0).collect()
}

fn branded<'m>(values: &[dialect::Value]) -> Vec<Value<'m>> {
    values.iter().copied().map(Value::new).collect()
}
