//! The state behind the handles: the IR, where new ops go, and the check of each.

use std::panic;

use warploom_dialect::limits::MAX_OPERANDS;
use warploom_dialect::ops::{AttrValue, Func};
use warploom_dialect::{
    Builder, Diagnostic, Dims, FilePosition, Ir, LocKind, Location, Op, Position, Severity, Type, Value, verify_alone,
};

use crate::internal::Source;
use crate::{Error, Result};

/// When new ops are verified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    EachOp,
    Later,
}

/// The first error of an expression. After it no more ops are made.
pub struct Failure {
    pub error: Error,
    /// What every expression gives from then on: a scalar, which the methods that only read can answer for.
    pub placeholder: Value,
}

pub struct Editor {
    pub ir: Ir,
    pub source: Source,
    pub kernel: Func,
    /// The names in the locations of its parameters. The library looks them up too often to read those each time.
    pub named_parameters: Vec<(String, Value)>,
    /// New ops go before this one. A block ends in a terminator, so there is always one.
    pub next: Op,
    /// The place that the user has chosen for new ops. Without one they get `caller`.
    pub place: Option<Location>,
    /// The Rust call that is being served.
    pub caller: &'static panic::Location<'static>,
    pub failure: Option<Failure>,
    checks: Checks,
}

impl Editor {
    pub fn new(ir: Ir, source: Source, kernel: Func, checks: Checks) -> Self {
        let entry = kernel.body_region(&ir).entry(&ir);
        let named = |&param: &Value| Some((param.location(&ir).loc.name(&ir)?.into(), param));
        let (named_parameters, next) = (entry.args(&ir).iter().filter_map(named).collect(), entry.terminator(&ir));
        Self {
            ir,
            source,
            kernel,
            named_parameters,
            next,
            place: None,
            caller: panic::Location::caller(),
            failure: None,
            checks,
        }
    }

    /// The location that a new op gets.
    pub fn location(&mut self) -> Location {
        match self.place {
            Some(place) => place,
            None if self.checks == Checks::Later => Location::UNKNOWN,
            None => self.location_in(self.caller.file(), self.caller.line(), self.caller.column()),
        }
    }

    pub fn location_in(&mut self, file: &str, line: u32, column: u32) -> Location {
        let file = self.ir.symbol(file);
        Location { loc: self.ir.intern_loc(LocKind::File { file, line, column }), offset: None }
    }

    /// An error at the place that new ops get.
    pub fn error(&self, message: impl Into<String>) -> Error {
        self.error_at(self.place.unwrap_or(Location::UNKNOWN), message)
    }

    /// An error at `location`, or at the Rust call if that is unknown.
    pub fn error_at(&self, location: Location, message: impl Into<String>) -> Error {
        let mut diagnostic = Diagnostic::new(Severity::Error, message).at(&self.ir, location);
        if location == Location::UNKNOWN {
            let (file, line, column) = (self.caller.file().into(), self.caller.line(), self.caller.column());
            diagnostic.origin = Some(Box::new(FilePosition { file, line, column }));
        }
        self.source.error(diagnostic)
    }

    pub fn ensure(&self, holds: bool, message: impl FnOnce() -> String) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(message())) }
    }

    /// Keeps `error` unless there is an earlier one, and gives the placeholder.
    pub fn fail(&mut self, error: Error) -> Value {
        let start = Position::Start(self.kernel.body_region(&self.ir).entry(&self.ir));
        let failure = self.failure.get_or_insert_with(|| {
            let placeholder = Builder::new(&mut self.ir, start, Location::UNKNOWN).int(Type::I32, 0);
            Failure { error, placeholder }
        });
        failure.placeholder
    }

    /// Inserts the op that `build` makes, if it is right.
    pub fn insert(&mut self, build: impl FnOnce(&mut Builder<'_>) -> Op) -> Result<Op> {
        if self.next.is_erased(&self.ir) {
            return Err(self.error("new ops would go inside an op that has been erased; call `move_before` first"));
        }
        let location = self.location();
        let op = build(&mut Builder::new(&mut self.ir, Position::Before(self.next), location));
        if self.checks == Checks::Later {
            return Ok(op);
        }
        let verified = || verify_alone(&self.ir, op).map_err(|fault| self.source.error(fault));
        let checked = self.check_operands(op).and_then(|()| verified());
        checked.map(|()| op).inspect_err(|_| self.ir.erase_op(op))
    }

    /// Like [`Self::insert`], for an op with one result.
    pub fn make(&mut self, build: impl FnOnce(&mut Builder<'_>) -> Value) -> Result<Value> {
        let op = self.insert(|b| build(b).op(b.ir).expect("the value is the new op's result"))?;
        Ok(op.result(&self.ir))
    }

    /// Catches the two common faults of dominance where they are made. The verifier finds the others at the end.
    pub fn check_operands(&self, op: Op) -> Result<()> {
        let ir = &self.ir;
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

    /// The IR counts an op's operands and results in 16 bits.
    pub fn check_count(&self, count: usize) -> Result<()> {
        self.ensure(count <= MAX_OPERANDS, || format!("too many values: an op can have {MAX_OPERANDS}, not {count}"))
    }

    /// Sets an attribute of the op whose only result is `value`.
    pub fn set_hint(&mut self, value: Value, name: &str, hint: impl AttrValue) -> Result<()> {
        let op = value.op(&self.ir).filter(|op| op.results(&self.ir).len() == 1);
        let refusal = "only the single result of an op can have a hint; a parameter's is part of its declaration";
        let op = op.ok_or_else(|| self.error(refusal))?;
        self.ir.set_attr(op, name, hint);
        Ok(())
    }

    pub fn shape(&self, value: Value) -> Dims {
        Dims::from_slice(value.shape(&self.ir))
    }

    pub fn type_of(&self, value: Value) -> String {
        value.ty(&self.ir).display(&self.ir)
    }

    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|value| value.ty(&self.ir)).collect()
    }

    /// A tensor type with no layout, or `element` itself if the shape is empty.
    pub fn shaped(&mut self, shape: &[u32], element: Type) -> Type {
        if shape.is_empty() { element } else { self.ir.tensor_type(Dims::from_slice(shape), element, None) }
    }
}
