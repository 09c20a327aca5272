//! The handles that users hold, and the two ways in which their methods report an error.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::panic;
use std::sync::{MutexGuard, OnceLock, PoisonError};

use warploom_dialect::{self as dialect, Dims};

use crate::editor::Editor;
use crate::internal::Draft;
use crate::{Element, Error, Result};

/// Makes `'m` invariant. Each builder has an `'m` of its own, so its handles fit no other.
pub type Brand<'m> = PhantomData<fn(&'m ()) -> &'m ()>;

/// Makes ops, one after another, and reads and changes those that are there. It is a handle, and its copies are the same
/// builder.
///
/// Once a module has layouts, only elementwise ops and [`op`](Self::op) can make new tensors. So a pass is easiest to
/// write for TTIR.
#[derive(Clone, Copy)]
pub struct Builder<'m> {
    pub(crate) draft: &'m Draft,
    brand: Brand<'m>,
}

/// A scalar or a tensor: a parameter, an op's result, or what a loop carries.
///
/// Its operators and methods add ops to the kernel. `==` tells whether two handles are the same value;
/// [`equals`](Self::equals) compares the elements when the kernel runs.
#[derive(Clone, Copy)]
pub struct Value<'m> {
    pub(crate) builder: Builder<'m>,
    pub(crate) raw: dialect::Value,
}

/// An operation inside a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op<'m>(pub(crate) dialect::Op, Brand<'m>);

impl Op<'_> {
    pub(crate) fn new(op: dialect::Op) -> Self {
        Self(op, PhantomData)
    }
}

impl<'m> Builder<'m> {
    pub(crate) fn new(draft: &'m Draft) -> Self {
        Self { draft, brand: PhantomData }
    }

    /// Says where in your own language's source the next ops come from. Errors and remarks about them name that place,
    /// and no longer the Rust call that made them.
    pub fn locate(&self, file: &str, line: u32, column: u32) {
        let mut editor = self.lock();
        editor.place = Some(editor.location_in(file, line, column));
    }

    /// An error of your own, at the place that new ops get.
    #[track_caller]
    pub fn error(&self, message: impl Into<String>) -> Error {
        let message = message.into();
        self.lock_for_caller().error(message)
    }

    pub(crate) fn lock(&self) -> MutexGuard<'m, Editor> {
        self.draft.editor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[track_caller]
    fn lock_for_caller(&self) -> MutexGuard<'m, Editor> {
        let mut editor = self.lock();
        editor.caller = panic::Location::caller();
        editor
    }

    /// Runs `action` for the Rust call that is being served, unless an expression has failed already.
    #[track_caller]
    pub(crate) fn attempt<T>(&self, action: impl FnOnce(&mut Editor) -> Result<T>) -> Result<T> {
        let mut editor = self.lock_for_caller();
        match &editor.failure {
            Some(failure) => Err(failure.error.clone()),
            None => action(&mut editor),
        }
    }

    /// Like [`Self::attempt`], for an action that gives a value.
    #[track_caller]
    pub(crate) fn try_make(&self, action: impl FnOnce(&mut Editor) -> Result<dialect::Value>) -> Result<Value<'m>> {
        Ok(self.value(self.attempt(action)?))
    }

    /// Like [`Self::try_make`] in an expression: an error is kept for the end.
    #[track_caller]
    pub(crate) fn make(&self, action: impl FnOnce(&mut Editor) -> Result<dialect::Value>) -> Value<'m> {
        match self.attempt(action) {
            Ok(raw) => self.value(raw),
            Err(error) => self.fail(error),
        }
    }

    /// Like [`Self::make`], for an action that gives nothing.
    #[track_caller]
    pub(crate) fn effect(&self, action: impl FnOnce(&mut Editor) -> Result<()>) {
        if let Err(error) = self.attempt(action) {
            self.fail(error);
        }
    }

    /// Keeps the error for the end, and gives a value to go on with.
    pub(crate) fn fail(&self, error: Error) -> Value<'m> {
        self.value(self.lock().fail(error))
    }

    /// Runs `composite`, a method that calls others from closures, with all its ops at the user's call.
    #[track_caller]
    pub(crate) fn as_one_call<T>(&self, composite: impl FnOnce() -> T) -> T {
        let outer = {
            let mut editor = self.lock_for_caller();
            let location = editor.location();
            editor.place.replace(location)
        };
        let result = composite();
        self.lock().place = outer;
        result
    }

    pub(crate) fn value(&self, raw: dialect::Value) -> Value<'m> {
        Value { builder: *self, raw }
    }

    pub(crate) fn values(&self, raw: &[dialect::Value]) -> Vec<Value<'m>> {
        raw.iter().map(|&raw| self.value(raw)).collect()
    }
}

impl<'m> Value<'m> {
    /// The builder that made it.
    pub fn builder(self) -> Builder<'m> {
        self.builder
    }

    /// The size of each dimension. A scalar has none.
    pub fn shape(self) -> Vec<u32> {
        self.raw.shape(&self.builder.lock().ir).to_vec()
    }

    /// The type of its elements. Pointers have none.
    pub fn element(self) -> Option<Element> {
        Element::of(self.raw.element(&self.builder.lock().ir))
    }

    /// The type that its elements point to, if they are pointers.
    pub fn pointee(self) -> Option<Element> {
        let ir = &self.builder.lock().ir;
        Element::of(self.raw.element(ir).pointee(ir)?)
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.raw.hash(state);
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ty = self.builder.lock().type_of(self.raw);
        write!(f, "{:?}: {ty}", self.raw)
    }
}

pub fn raw(values: &[Value<'_>]) -> Vec<dialect::Value> {
    values.iter().map(|value| value.raw).collect()
}

/// The shapes that [`Builder::shape`] has lent. A list that only grows can lend its entries while ops are being added.
#[derive(Default)]
pub struct ShapeList(OnceLock<Box<(Dims, ShapeList)>>);

impl ShapeList {
    pub fn intern(&self, shape: &Dims) -> &[u32] {
        let mut list = self;
        loop {
            let (known, rest) = &**list.0.get_or_init(|| Box::new((shape.clone(), Self::default())));
            if known == shape {
                return known;
            }
            list = rest;
        }
    }
}
