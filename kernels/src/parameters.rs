//! A kernel's parameters together with their values, so that its signature, its arguments and its key cannot disagree.

use std::borrow::Cow;
use std::fmt;

use crate::{Argument, DType, Launch};

/// The greatest power of two that divides `value`, up to `limit`, which is one too.
pub fn alignment_of(value: u64, limit: u32) -> u32 {
    1 << (value | u64::from(limit)).trailing_zeros()
}

/// `"a"`, or `("a", "stride")` for `a_stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name(&'static str, &'static str);

impl From<&'static str> for Name {
    fn from(name: &'static str) -> Self {
        Self(name, "")
    }
}

impl From<(&'static str, &'static str)> for Name {
    fn from((owner, part): (&'static str, &'static str)) -> Self {
        Self(owner, part)
    }
}

impl Name {
    pub(crate) fn spelled(self) -> Cow<'static, str> {
        if self.1.is_empty() { self.0.into() } else { [self.0, "_", self.1].concat().into() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1.is_empty() { f.write_str(self.0) } else { write!(f, "{}_{}", self.0, self.1) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Parameter {
    pub name: Name,
    /// Of the scalar, or of what the pointer points to.
    pub dtype: DType,
    pub is_pointer: bool,
    /// The kernel may take the value to be a multiple of this.
    pub divisibility: u32,
    /// Whether a pointer may reach bytes that are written through another. For all others, each call checks that none is.
    pub may_alias: bool,
    argument: Argument,
}

/// Build it once for [`Kernel::new`](crate::dsl::Kernel::new), and again for each [`launch`](Self::launch). It prints
/// as all that code can depend on, which is everything but the values.
#[derive(Clone, Debug)]
pub struct Parameters(pub(crate) Vec<Parameter>);

impl Default for Parameters {
    fn default() -> Self {
        Self(Vec::with_capacity(32))
    }
}

impl Parameters {
    pub fn pointer(&mut self, name: impl Into<Name>, dtype: DType, alignment: u32, address: Argument) {
        self.0.push(Parameter {
            name: name.into(),
            dtype,
            is_pointer: true,
            divisibility: alignment,
            may_alias: false,
            argument: address,
        });
    }

    /// Says of the pointers that have these names that they may be one buffer.
    pub fn allow_aliasing(&mut self, names: &[&'static str]) {
        for parameter in &mut self.0 {
            parameter.may_alias |= names.iter().any(|&name| parameter.name == name.into());
        }
    }

    /// An `i32` that is not negative. The kernel knows its alignment up to `limit`; with 1, nothing.
    pub fn size(&mut self, name: impl Into<Name>, value: u32, limit: u32) {
        self.scalar(name.into(), DType::I32, alignment_of(value.into(), limit), Argument::I32(value.cast_signed()));
    }

    /// Like [`size`](Self::size), as an `i64`.
    pub fn stride(&mut self, name: impl Into<Name>, value: u64, limit: u32) {
        self.scalar(name.into(), DType::I64, alignment_of(value, limit), Argument::I64(value.cast_signed()));
    }

    /// An `f64` or an `i32` if `dtype` is that, and else an `f32`.
    pub fn number(&mut self, name: impl Into<Name>, dtype: DType, value: f64) {
        match dtype {
            DType::F64 => self.scalar(name.into(), dtype, 1, Argument::F64(value)),
            DType::I32 => self.scalar(name.into(), dtype, 1, Argument::I32(value as i32)),
            _ => self.scalar(name.into(), DType::F32, 1, Argument::F32(value as f32)),
        }
    }

    /// An `i32` that is 0 or 1.
    pub fn flag(&mut self, name: impl Into<Name>, value: Argument) {
        self.scalar(name.into(), DType::I32, 1, value);
    }

    fn scalar(&mut self, name: Name, dtype: DType, divisibility: u32, argument: Argument) {
        self.0.push(Parameter { name, dtype, is_pointer: false, divisibility, may_alias: false, argument });
    }

    pub fn launch(&self, program: usize, grid: [u32; 3]) -> Launch {
        let arguments = self.0.iter().map(|parameter| parameter.argument).collect();
        Launch { program, grid, arguments, only_without_counters: false }
    }
}

impl fmt::Display for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Parameter { name, dtype, is_pointer, divisibility, may_alias, .. }) in self.0.iter().enumerate() {
            let (separator, star) = (if index > 0 { "," } else { "" }, if *is_pointer { "*" } else { "" });
            write!(f, "{separator}{name}:{star}{dtype}%{divisibility}")?;
            f.write_str(if *may_alias { "?" } else { "" })?;
        }
        Ok(())
    }
}
