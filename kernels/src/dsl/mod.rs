//! Triton's language in Rust: kernels are written as expressions on [`Val`]s, and come out as Triton IR.
//!
//! Operands broadcast as in NumPy, the narrower of two is widened, and a literal takes the type of the value beside
//! it. Integers are signed unless a method says otherwise. Misuse is a bug in a kernel, and panics or fails to verify.
//!
//! ```
//! use warploom_kernels::dsl::Kernel;
//! use warploom_kernels::{Argument, DType, Parameters};
//!
//! let mut parameters = Parameters::default();
//! parameters.pointer("x", DType::F32, 16, Argument::operand(0));
//! parameters.size("count", 1000, 4);
//!
//! let k = Kernel::new("double", &parameters);
//! let offsets = k.program_id(0) * 128 + k.range(128);
//! let (x, inside) = (k.param("x") + offsets, offsets.lt(k.param("count")));
//! x.store_if(inside, x.load_if(inside) * 2.0);
//! assert!(warploom_dialect::verify(&k.finish()).is_ok());
//! ```

mod arithmetic;
mod control;
mod memory;
mod shape;

use std::cell::{Cell, RefCell};

use warploom_dialect::ops::{self, GridAxis};
use warploom_dialect::{AttrKind, Block, Builder, Ir, Loc, LocKind, Location, NamedAttrs, Type, TypeKind, Value};

pub use arithmetic::Promote;
pub use control::Carried;
pub use memory::Descriptor;

use crate::{DType, Name, Parameters};

const DIVISIBILITY: &str = "tt.divisibility";

/// A kernel that is being written. Every value refers to it, which is what lets operators add ops.
pub struct Kernel {
    ir: RefCell<Ir>,
    /// New ops go to its end.
    block: Cell<Block>,
    params: Vec<(Name, Value)>,
}

/// A scalar or a tensor.
#[derive(Clone, Copy)]
pub struct Val<'k> {
    pub kernel: &'k Kernel,
    pub value: Value,
}

impl Kernel {
    pub fn new(name: &str, parameters: &Parameters) -> Self {
        let mut ir = Ir::new();
        let (mut inputs, mut attrs) = (Vec::new(), Vec::new());
        for parameter in &parameters.0 {
            let element = parameter.dtype.ir();
            inputs.push(if parameter.is_pointer { ir.pointer_type(element) } else { element });
            let mut promises = NamedAttrs::new();
            if parameter.divisibility > 1 {
                let divisor = ir.splat_attr(Type::I32, parameter.divisibility.into());
                ir.insert_attr(&mut promises, DIVISIBILITY, divisor);
            }
            if parameter.is_pointer {
                // The tiles of every result have no element in common, and the library checks the buffers of each call.
                let unit = ir.intern_attr(AttrKind::Unit);
                ir.insert_attr(&mut promises, ops::Func::STORED_ONCE, unit);
                if !parameter.may_alias {
                    ir.insert_attr(&mut promises, ops::Func::NO_ALIAS, unit);
                }
            }
            attrs.push(ir.intern_attr(AttrKind::Dictionary(promises)));
        }
        let signature = ir.intern_type(TypeKind::Function { inputs: inputs.clone(), results: Vec::new() });
        let (symbol, attrs, body) = (ir.symbol(name), ir.intern_attr(AttrKind::Array(attrs)), ir.body());
        let func = ops::Func::build(&mut Builder::at_end(&mut ir, body, Location::UNKNOWN), symbol, signature);
        func.set_arg_attrs(&mut ir, Some(attrs));
        let block = ir.append_block(func.body_region(&ir));
        let mut params = Vec::new();
        for (parameter, ty) in parameters.0.iter().zip(inputs) {
            let name = ir.symbol(&parameter.name.to_string());
            let loc = ir.intern_loc(LocKind::Name { name, child: Loc::UNKNOWN });
            params.push((parameter.name, ir.append_arg(block, ty, Location { loc, offset: None })));
        }
        Self { ir: RefCell::new(ir), block: Cell::new(block), params }
    }

    pub fn finish(self) -> Ir {
        self.build(|b| ops::Return::build(b, &[]));
        self.ir.into_inner()
    }

    /// Adds ops that this module has no word for. `make` must not use the kernel or its values' methods.
    pub fn build<T>(&self, make: impl FnOnce(&mut Builder<'_>) -> T) -> T {
        make(&mut Builder::at_end(&mut self.ir.borrow_mut(), self.block.get(), Location::UNKNOWN))
    }

    /// Like [`build`](Self::build), for one value.
    pub fn emit(&self, make: impl FnOnce(&mut Builder<'_>) -> Value) -> Val<'_> {
        self.wrap(self.build(make))
    }

    pub fn wrap(&self, value: Value) -> Val<'_> {
        Val { kernel: self, value }
    }

    pub fn param(&self, name: impl Into<Name>) -> Val<'_> {
        let name = name.into();
        self.optional_param(name).unwrap_or_else(|| panic!("the kernel has no parameter `{name}`"))
    }

    pub fn optional_param(&self, name: impl Into<Name>) -> Option<Val<'_>> {
        let name = name.into();
        self.params.iter().find(|(own, _)| *own == name).map(|&(_, value)| self.wrap(value))
    }

    pub fn program_id(&self, axis: usize) -> Val<'_> {
        self.emit(|b| ops::ProgramId::build(b, Type::I32, AXES[axis]).result(b.ir))
    }

    pub fn num_programs(&self, axis: usize) -> Val<'_> {
        self.emit(|b| ops::NumPrograms::build(b, Type::I32, AXES[axis]).result(b.ir))
    }

    /// An `i32`.
    pub fn int(&self, value: u32) -> Val<'_> {
        self.emit(|b| b.int(Type::I32, value.into()))
    }

    /// A tensor of equal elements, or a scalar if `shape` is empty.
    pub fn full(&self, shape: &[u32], dtype: DType, value: f64) -> Val<'_> {
        self.emit(|b| {
            let ty = shaped(b.ir, shape, dtype.ir());
            b.constant(ty, dtype.encode(value))
        })
    }

    pub fn zeros(&self, shape: &[u32], dtype: DType) -> Val<'_> {
        self.full(shape, dtype, 0.0)
    }

    /// `0..count` as a tensor of `i32`.
    pub fn range(&self, count: u32) -> Val<'_> {
        self.emit(|b| {
            let ty = shaped(b.ir, &[count], Type::I32);
            ops::MakeRange::build(b, ty, 0, count.cast_signed()).result(b.ir)
        })
    }
}

const AXES: [GridAxis; 3] = [GridAxis::X, GridAxis::Y, GridAxis::Z];

fn shaped(ir: &mut Ir, shape: &[u32], element: Type) -> Type {
    if shape.is_empty() { element } else { ir.tensor_type(shape.into(), element, None) }
}

impl Val<'_> {
    /// Sets an attribute of the op that defines it.
    fn set_hint(self, name: &str, value: impl ops::AttrValue) {
        self.kernel.build(|b| self.value.op(b.ir).map(|op| b.ir.set_attr(op, name, value)));
    }

    /// Empty for a scalar.
    pub fn shape(self) -> Vec<u32> {
        self.value.shape(&self.kernel.ir.borrow()).to_vec()
    }

    fn element(self) -> Type {
        self.value.element(&self.kernel.ir.borrow())
    }

    /// The type of the elements, or of what they point to. Booleans have none.
    pub fn dtype(self) -> DType {
        let element = self.element().pointee(&self.kernel.ir.borrow()).unwrap_or(self.element());
        DType::ALL.into_iter().find(|dtype| dtype.ir() == element).expect("the value is a number or a pointer")
    }

    /// Promises that this scalar, or the start of each run in this vector, is a multiple of `divisor`.
    pub fn multiple_of(self, divisor: u32) -> Self {
        self.kernel.build(|b| {
            let op = self.value.op(b.ir).expect("a parameter's alignment is part of its declaration");
            b.ir.set_attr(op, DIVISIBILITY, divisor);
        });
        self
    }
}
