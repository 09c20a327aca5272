//! What the library adds to the public builder: parameters by [`Name`], and elements by [`DType`].
//!
//! Misuse is a bug in a kernel, and panics or fails to verify.
//!
//! ```
//! use warploom_kernels::dsl::{Axis, Kernel, Params};
//! use warploom_kernels::{Argument, DType, Parameters};
//!
//! let mut parameters = Parameters::default();
//! parameters.pointer("x", DType::F32, 16, Argument::operand(0));
//! parameters.size("count", 1000, 4);
//!
//! let kernel = Kernel::new("double", &parameters);
//! let k = kernel.builder();
//! let offsets = k.program_index(Axis::X) * 128 + k.arange(128);
//! let (x, inside) = (k.param("x") + offsets, offsets.lt(k.param("count")));
//! x.store_if(inside, x.load_if(inside) * 2.0);
//! assert!(warploom_dialect::verify(&kernel.finish()).is_ok());
//! ```

use warploom_builder::internal::{Draft, Parameter};
pub use warploom_builder::public::*;
use warploom_dialect::Ir;
use warploom_dialect::ops::Func;

use crate::{DType, Name, Parameters};

/// A kernel that is being written.
pub struct Kernel(Draft);

impl Kernel {
    pub fn new(name: &str, parameters: &Parameters) -> Self {
        let names: Vec<_> = parameters.0.iter().map(|parameter| parameter.name.spelled()).collect();
        let declarations = parameters.0.iter().zip(&names).map(|(parameter, name)| Parameter {
            name,
            element: parameter.dtype.into(),
            is_pointer: parameter.is_pointer,
            divisor: parameter.divisibility,
            // The tiles of every result have no element in common, and the library checks the buffers of each call.
            promises: match (parameter.is_pointer, parameter.may_alias) {
                (false, _) => &[],
                (true, true) => &[Func::STORED_ONCE],
                (true, false) => &[Func::STORED_ONCE, Func::NO_ALIAS],
            },
        });
        Self(Draft::trusted(name, &declarations.collect::<Vec<_>>()).unwrap_or_else(|error| panic!("{error}")))
    }

    pub fn builder(&self) -> Builder<'_> {
        self.0.builder()
    }

    pub fn finish(self) -> Ir {
        let (ir, outcome) = self.0.finish();
        outcome.map_or_else(|error| panic!("{error}"), |()| ir)
    }
}

/// A builder's parameters by their names.
pub trait Params<'k> {
    fn optional_param(&self, name: impl Into<Name>) -> Option<Value<'k>>;

    fn param(&self, name: impl Into<Name>) -> Value<'k> {
        let name = name.into();
        self.optional_param(name).unwrap_or_else(|| panic!("the kernel has no parameter `{name}`"))
    }
}

impl<'k> Params<'k> for Builder<'k> {
    fn optional_param(&self, name: impl Into<Name>) -> Option<Value<'k>> {
        self.find_param(&name.into().spelled())
    }
}

/// Values as the elements and the tiles of the library's matrices.
pub trait Tiles: Sized {
    /// The type of the elements, or of what they point to. Booleans have none.
    fn dtype(self) -> DType;

    fn transposed_if(self, condition: bool) -> Self;
}

impl Tiles for Value<'_> {
    fn dtype(self) -> DType {
        let element = self.element().or_else(|| self.pointee());
        DType::ALL.into_iter().find(|&dtype| Some(dtype.into()) == element).expect("the value is a number or a pointer")
    }

    fn transposed_if(self, condition: bool) -> Self {
        if condition { self.transposed() } else { self }
    }
}

impl From<DType> for Element {
    /// The IR's integers have no sign, so `U8` and `I8` are one type there.
    fn from(dtype: DType) -> Self {
        match dtype {
            DType::E4M3 => Self::F8E4M3,
            DType::E5M2 => Self::F8E5M2,
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            DType::I8 | DType::U8 => Self::I8,
            DType::I16 => Self::I16,
            DType::I32 => Self::I32,
            DType::I64 => Self::I64,
        }
    }
}
