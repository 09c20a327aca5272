//! What the generator knows about a value.

use std::fmt::{self, Display};

use safetensors::Dtype;
use warploom_dialect::FloatKind;
use warploom_dialect::number::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Int(u32),
    Float(FloatKind),
}

impl Element {
    pub const I1: Self = Self::Int(1);
    pub const I8: Self = Self::Int(8);
    pub const I16: Self = Self::Int(16);
    pub const I32: Self = Self::Int(32);
    pub const I64: Self = Self::Int(64);
    pub const E4M3: Self = Self::Float(FloatKind::F8E4M3FN);
    pub const E5M2: Self = Self::Float(FloatKind::F8E5M2);
    pub const F16: Self = Self::Float(FloatKind::F16);
    pub const BF16: Self = Self::Float(FloatKind::BF16);
    pub const F32: Self = Self::Float(FloatKind::F32);
    pub const F64: Self = Self::Float(FloatKind::F64);

    pub fn bits(self) -> u32 {
        match self {
            Self::Int(bits) => bits,
            Self::Float(kind) => kind.bits(),
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    pub fn is_fp8(self) -> bool {
        self.is_float() && self.bits() == 8
    }

    /// Every whole number up to this magnitude is exact.
    pub fn whole_limit(self) -> u64 {
        match self {
            Self::Int(bits) => (1 << (bits - 1)) - 1,
            Self::Float(kind) => 2 << Format::of(kind).fraction_bits,
        }
    }

    pub fn dtype(self) -> Dtype {
        self.names().1
    }

    fn names(self) -> (&'static str, Dtype) {
        match self {
            Self::I1 => ("i1", Dtype::BOOL),
            Self::I8 => ("i8", Dtype::I8),
            Self::I16 => ("i16", Dtype::I16),
            Self::I32 => ("i32", Dtype::I32),
            Self::I64 => ("i64", Dtype::I64),
            Self::E4M3 => ("f8E4M3FN", Dtype::F8_E4M3),
            Self::E5M2 => ("f8E5M2", Dtype::F8_E5M2),
            Self::F16 => ("f16", Dtype::F16),
            Self::BF16 => ("bf16", Dtype::BF16),
            Self::F32 => ("f32", Dtype::F32),
            Self::F64 => ("f64", Dtype::F64),
            _ => unreachable!("{self:?} is never generated"),
        }
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.names().0)
    }
}

/// It displays as its name.
#[derive(Clone, Debug)]
pub struct Value {
    pub name: String,
    pub ty: String,
    /// Empty for a scalar.
    pub shape: Vec<u32>,
    /// For an address, what it points to.
    pub element: Element,
    /// If there is one, every element is a whole number of at most this magnitude.
    pub bound: Option<u64>,
}

impl Value {
    pub fn new(name: String, shape: &[u32], element: Element) -> Self {
        Self { name, ty: type_of(shape, element), shape: shape.to_vec(), element, bound: None }
    }

    /// A bound that the type cannot hold says nothing: the value may have wrapped or been rounded.
    pub fn within(self, bound: Option<u64>) -> Self {
        Self { bound: bound.filter(|&bound| bound <= self.element.whole_limit()), ..self }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn count(&self) -> u32 {
        self.shape.iter().product()
    }

    /// The type of the same elements, numbers or pointers, in another shape.
    pub fn reshaped(&self, shape: &[u32]) -> Self {
        let scalar = if self.ty.contains("!tt.ptr") { pointer_to(self.element) } else { self.element.to_string() };
        Self { ty: type_of(shape, scalar), shape: shape.to_vec(), ..self.clone() }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub fn type_of(shape: &[u32], element: impl Display) -> String {
    if shape.is_empty() { element.to_string() } else { format!("tensor<{}x{element}>", joined(shape, "x")) }
}

pub fn pointer_to(pointee: impl Display) -> String {
    format!("!tt.ptr<{pointee}>")
}

fn joined(items: impl IntoIterator<Item: Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    joined(items, ", ")
}

pub fn types(values: &[Value]) -> String {
    list(values.iter().map(|value| &value.ty))
}

/// `%a: i32, %b: f32`
pub fn declarations(values: &[Value]) -> String {
    list(values.iter().map(|value| format!("{value}: {}", value.ty)))
}
