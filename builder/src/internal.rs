//! What Warploom's own crates need of the builder, and its users do not.

use std::sync::{Arc, Mutex, PoisonError};

use warploom_dialect::ops::{AttrValue, Func};
use warploom_dialect::{Diagnostic, Ir};

use crate::editor::{Checks, Editor};
use crate::handles::ShapeList;
pub use crate::kernel::{Parameter, empty_kernel};
use crate::{Builder, Descriptor, Error, Result, Value};

/// The text that a module was parsed from, for messages. A built module's is empty.
#[derive(Clone)]
pub struct Source {
    /// What messages call the text.
    pub name: Arc<str>,
    /// The text itself.
    pub text: Arc<str>,
}

impl Source {
    /// Copies both.
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// The error that shows the diagnostic's place in this text.
    pub fn error(&self, diagnostic: Diagnostic) -> Error {
        Error::new(diagnostic, &self.name, &self.text)
    }
}

/// IR that is being built or changed. Its [`Builder`] and all its values borrow it.
pub struct Draft {
    /// A mutex, so that the handles are `Send` and `Sync`. No code of the user's runs while it is locked.
    pub(crate) editor: Mutex<Editor>,
    pub(crate) shapes: ShapeList,
}

impl Draft {
    /// New ops go to the end of `function`, which has a body. Each is verified, and gets the place of its Rust call.
    pub fn new(ir: Ir, source: Source, function: Func) -> Self {
        Self::of(Editor::new(ir, source, function, Checks::EachOp))
    }

    /// A new kernel of the matmul library. Its ops get no places, and are verified only when it is compiled.
    pub fn trusted(name: &str, parameters: &[Parameter<'_>]) -> Result<Self> {
        let (ir, kernel) = empty_kernel(name);
        let mut editor = Editor::new(ir, Source::new(name, ""), kernel, Checks::Later);
        editor.add_parameters(parameters)?;
        Ok(Self::of(editor))
    }

    fn of(editor: Editor) -> Self {
        Self { editor: Mutex::new(editor), shapes: ShapeList::default() }
    }

    /// A handle that makes ops.
    pub fn builder(&self) -> Builder<'_> {
        Builder::new(self)
    }

    /// The IR after `pass`, and what that returned. An error of an expression comes first, since it may have caused others.
    pub fn run<T>(self, pass: impl FnOnce(&mut Builder<'_>) -> Result<T>) -> (Ir, Result<T>) {
        let outcome = pass(&mut self.builder());
        let (ir, expressions) = self.finish();
        (ir, expressions.and(outcome))
    }

    /// The IR, and the first error that an expression made. If there is one, the IR means nothing.
    pub fn finish(self) -> (Ir, Result<()>) {
        let editor = self.editor.into_inner().unwrap_or_else(PoisonError::into_inner);
        (editor.ir, editor.failure.map_or(Ok(()), |failure| Err(failure.error)))
    }
}

/// Sets an attribute of the op that makes `value`.
#[track_caller]
pub fn set_hint(value: Value<'_>, name: &str, hint: impl AttrValue) {
    value.builder.effect(|editor| editor.set_hint(value.raw, name, hint));
}

/// Sets an attribute of the op that makes `descriptor`.
#[track_caller]
pub fn set_descriptor_hint(descriptor: Descriptor<'_>, name: &str, hint: impl AttrValue) {
    set_hint(descriptor.handle, name, hint);
}
