//! Rust's numbers and slices as the arguments of a launch on the CPU.

use std::fmt;

use half::{bf16, f16};
use warploom_dialect::Diagnostic;
use warploom_lowering::launch::{self, Param};

use super::failure;

/// One argument of a launch: a buffer, or a number, which converts into it.
///
/// Its type must be the parameter's. An unsigned integer also stands for the bits of any type that is as wide, as a `u8`
/// does for an 8-bit float, and a buffer of `u8`s can be the bytes of any other.
pub struct Argument<'a> {
    ty: sealed::Type,
    contents: Contents<'a>,
}

enum Contents<'a> {
    Scalar(Vec<u8>),
    Input(Vec<u8>),
    Output(Box<dyn Output + 'a>),
}

/// A Rust type that a kernel can take, alone or in a buffer: `bool`, the integers up to 64 bits, and the floats.
pub trait Number: sealed::Number {}

mod sealed {
    #[derive(Clone, Copy)]
    pub struct Type {
        pub name: &'static str,
        /// The element types that it can stand for, as the IR spells them.
        pub elements: &'static [&'static str],
    }

    pub trait Number: Copy {
        const TYPE: Type;

        fn append_to(self, bytes: &mut Vec<u8>);

        /// `bytes` are as many as the type has.
        fn from_bytes(bytes: &[u8]) -> Self;
    }
}

macro_rules! numbers {
    ($($ty:ident: [$($element:literal),*];)*) => {$(
        impl Number for $ty {}

        impl sealed::Number for $ty {
            const TYPE: sealed::Type = sealed::Type { name: stringify!($ty), elements: &[$($element),*] };

            fn append_to(self, bytes: &mut Vec<u8>) {
                bytes.extend(self.to_le_bytes());
            }

            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|index| bytes[index]))
            }
        }
    )*};
}

numbers! {
    i8: ["i8"];
    i16: ["i16"];
    i32: ["i32"];
    i64: ["i64"];
    u8: ["i1", "i8", "f8E4M3FN", "f8E5M2"];
    u16: ["i16", "f16", "bf16"];
    u32: ["i32", "f32"];
    u64: ["i64", "f64"];
    f16: ["f16"];
    bf16: ["bf16"];
    f32: ["f32"];
    f64: ["f64"];
}

impl Number for bool {}

impl sealed::Number for bool {
    const TYPE: sealed::Type = sealed::Type { name: "bool", elements: &["i1"] };

    fn append_to(self, bytes: &mut Vec<u8>) {
        bytes.push(self.into());
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

fn to_bytes<T: Number>(numbers: &[T]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(size_of_val(numbers));
    numbers.iter().for_each(|number| number.append_to(&mut bytes));
    bytes
}

/// A mutable slice of any type of number.
trait Output {
    fn read(&self) -> Vec<u8>;

    fn write(&mut self, bytes: &[u8]);
}

impl<T: Number> Output for &mut [T] {
    fn read(&self) -> Vec<u8> {
        to_bytes(self)
    }

    fn write(&mut self, bytes: &[u8]) {
        for (number, bytes) in self.iter_mut().zip(bytes.chunks(size_of::<T>())) {
            *number = T::from_bytes(bytes);
        }
    }
}

impl<'a> Argument<'a> {
    /// A buffer that the kernel only reads.
    pub fn input<T: Number>(buffer: &[T]) -> Self {
        Self { ty: T::TYPE, contents: Contents::Input(to_bytes(buffer)) }
    }

    /// A buffer that the kernel may read and write.
    pub fn output<T: Number>(buffer: &'a mut [T]) -> Self {
        Self { ty: T::TYPE, contents: Contents::Output(Box::new(buffer)) }
    }

    fn is_buffer(&self) -> bool {
        !matches!(self.contents, Contents::Scalar(_))
    }

    fn bytes(&self) -> Vec<u8> {
        match &self.contents {
            Contents::Scalar(bytes) | Contents::Input(bytes) => bytes.clone(),
            Contents::Output(buffer) => buffer.read(),
        }
    }

    /// What is wrong with passing this for `param`, if anything.
    fn mismatch(&self, param: &Param) -> Option<String> {
        let is_raw_memory = self.is_buffer() && self.ty.name == "u8";
        if param.pointer != self.is_buffer() || !(is_raw_memory || self.ty.elements.contains(&&*param.element)) {
            let kind = if param.pointer { "a buffer of " } else { "" };
            return Some(format!("takes {kind}{}, but was given {self:?}", param.element));
        }
        let Contents::Scalar(bytes) = &self.contents else { return None };
        // A divisor is a power of two, so the low bytes of a number decide, whatever its sign.
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let breaks_promise = param.element.starts_with('i') && !bits.is_multiple_of(param.divisibility);
        breaks_promise.then(|| format!("was promised to be a multiple of {}, but is not", param.divisibility))
    }
}

impl<T: Number> From<T> for Argument<'_> {
    fn from(number: T) -> Self {
        Self { ty: T::TYPE, contents: Contents::Scalar(to_bytes(&[number])) }
    }
}

impl fmt::Debug for Argument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_buffer() { "a buffer of " } else { "" }, self.ty.name)
    }
}

/// Checks the arguments, has `run` launch on copies of their bytes, and then fills the outputs.
pub fn launch<T>(
    params: &[Param],
    arguments: &mut [Argument<'_>],
    run: impl FnOnce(&mut [launch::Argument<'_>]) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    if params.len() != arguments.len() {
        return Err(failure(format!("the kernel takes {} arguments, but was given {}", params.len(), arguments.len())));
    }
    let blame = |index: usize, cause: &str| match &params[index].name {
        Some(name) => failure(format!("parameter {index}, `{name}`, {cause}")),
        None => failure(format!("parameter {index} {cause}")),
    };
    for (index, argument) in arguments.iter().enumerate() {
        if let Some(cause) = argument.mismatch(&params[index]) {
            return Err(blame(index, &cause));
        }
    }

    let mut copies: Vec<Vec<u8>> = arguments.iter().map(Argument::bytes).collect();
    let passed = copies.iter_mut().zip(params).map(|(bytes, param)| match param.pointer {
        true => launch::Argument::Buffer(bytes),
        false => launch::Argument::Scalar(bytes),
    });
    let outcome = run(&mut passed.collect::<Vec<_>>())?;

    for (index, argument) in arguments.iter().enumerate() {
        if matches!(&argument.contents, Contents::Input(before) if *before != copies[index]) {
            return Err(blame(index, "was written to; pass it with `Argument::output`"));
        }
    }
    for (argument, bytes) in arguments.iter_mut().zip(&copies) {
        if let Contents::Output(buffer) = &mut argument.contents {
            buffer.write(bytes);
        }
    }
    Ok(outcome)
}
