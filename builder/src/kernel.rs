//! The kernel's function, its parameters, and its place in the grid.

use warploom_dialect::ops::{DIVISIBILITY, Func, GridAxis, MAX_DIVISIBILITY, NumPrograms, ProgramId, Return};
use warploom_dialect::{self as dialect, AttrKind, Ir, LocKind, Location, NamedAttrs, Type, TypeKind};

use crate::editor::Editor;
use crate::memory::mirrors;
use crate::{Builder, Element, Result, Value};

mirrors! {
    /// An axis of the grid.
    Axis = GridAxis {
        /// The first.
        X = X,
        /// The second.
        Y = Y,
        /// The third.
        Z = Z,
    }
}

/// A module whose kernel takes nothing and does nothing.
pub fn empty_kernel(name: &str) -> (Ir, Func) {
    let mut ir = Ir::new();
    let signature = ir.intern_type(TypeKind::Function { inputs: Vec::new(), results: Vec::new() });
    let (name, public, top) = (ir.symbol(name), ir.symbol("public"), ir.body());
    let kernel = Func::build(&mut dialect::Builder::at_end(&mut ir, top, Location::UNKNOWN), name, signature);
    ir.set_attr(*kernel, "sym_visibility", public);
    let body = ir.append_block(kernel.body_region(&ir));
    Return::build(&mut dialect::Builder::at_end(&mut ir, body, Location::UNKNOWN), &[]);
    (ir, kernel)
}

/// The declaration of a kernel's parameter.
pub struct Parameter<'a> {
    /// What the IR and the launch description call it.
    pub name: &'a str,
    /// The type of the scalar, or of what the pointer points to.
    pub element: Element,
    /// Whether it is a pointer to global memory.
    pub is_pointer: bool,
    /// The kernel may take the number, or the address in bytes, to be a multiple of this.
    pub divisor: u32,
    /// Further promises, as the names of unit attributes.
    pub promises: &'a [&'a str],
}

impl Editor {
    /// Appends parameters to the kernel's signature, and gives all that it has then.
    pub fn add_parameters(&mut self, parameters: &[Parameter<'_>]) -> Result<&[dialect::Value]> {
        for &Parameter { name, divisor, .. } in parameters {
            self.ensure(divisor.is_power_of_two() && divisor <= MAX_DIVISIBILITY, || {
                format!("`{name}` can be promised to be a multiple of a power of two up to 2^30, but not of {divisor}")
            })?;
        }
        let (location, kernel, ir) = (self.location(), self.kernel, &mut self.ir);
        let TypeKind::Function { mut inputs, results } = kernel.signature(ir).kind(ir).clone() else {
            unreachable!("a verified function has a function type")
        };
        let none = ir.intern_attr(AttrKind::Dictionary(NamedAttrs::new()));
        let mut all_promises = match kernel.arg_attrs(ir).map(|attr| attr.kind(ir)) {
            Some(AttrKind::Array(all)) => all.clone(),
            _ => vec![none; inputs.len()],
        };
        let entry = kernel.body_region(ir).entry(ir);
        for parameter in parameters {
            let mut promises = NamedAttrs::new();
            if parameter.divisor > 1 {
                let divisor = ir.splat_attr(Type::I32, parameter.divisor.into());
                ir.insert_attr(&mut promises, DIVISIBILITY, divisor);
            }
            for name in parameter.promises {
                let unit = ir.intern_attr(AttrKind::Unit);
                ir.insert_attr(&mut promises, name, unit);
            }
            all_promises.push(ir.intern_attr(AttrKind::Dictionary(promises)));

            let ty =
                if parameter.is_pointer { ir.pointer_type(parameter.element.ty()) } else { parameter.element.ty() };
            let name = ir.symbol(parameter.name);
            let loc = ir.intern_loc(LocKind::Name { name, child: location.loc });
            self.named_parameters.push((parameter.name.into(), ir.append_arg(entry, ty, Location { loc, ..location })));
            inputs.push(ty);
        }
        let has_promises = all_promises.iter().any(|&each| each != none);
        let all_promises = has_promises.then(|| ir.intern_attr(AttrKind::Array(all_promises)));
        kernel.set_arg_attrs(ir, all_promises);
        let signature = ir.intern_type(TypeKind::Function { inputs, results });
        ir.set_attr(*kernel, "function_type", signature);
        Ok(self.parameters())
    }

    fn add_parameter(&mut self, parameter: Parameter<'_>) -> Result<dialect::Value> {
        Ok(*self.add_parameters(&[parameter])?.last().expect("one has just been added"))
    }

    fn parameters(&self) -> &[dialect::Value] {
        self.kernel.body_region(&self.ir).entry(&self.ir).args(&self.ir)
    }

    fn grid_axis(&self, axis: usize) -> Result<Axis> {
        let known = [Axis::X, Axis::Y, Axis::Z].get(axis).copied();
        known.ok_or_else(|| self.error(format!("the grid has the axes 0, 1 and 2, but not {axis}")))
    }

    fn program_index(&mut self, axis: Axis) -> Result<dialect::Value> {
        self.make(|b| ProgramId::build(b, Type::I32, axis.inner()).out(b.ir))
    }

    fn program_count(&mut self, axis: Axis) -> Result<dialect::Value> {
        self.make(|b| NumPrograms::build(b, Type::I32, axis.inner()).out(b.ir))
    }
}

/// Parameters and the grid.
impl<'m> Builder<'m> {
    /// Adds a parameter that points to global memory, with the promise that its address is a multiple of `alignment`
    /// bytes. The widest accesses need 16.
    #[track_caller]
    pub fn pointer_param(&self, name: &str, pointee: Element, alignment: u32) -> Result<Value<'m>> {
        let parameter = Parameter { name, element: pointee, is_pointer: true, divisor: alignment, promises: &[] };
        self.try_make(|editor| editor.add_parameter(parameter))
    }

    /// Adds a parameter that is passed by value, with the promise that it is a multiple of `divisor`; 1 promises nothing.
    /// Wide accesses need such a promise of the strides, and of the sizes that masks compare with.
    #[track_caller]
    pub fn scalar_param(&self, name: &str, element: Element, divisor: u32) -> Result<Value<'m>> {
        self.try_make(|editor| {
            let is_float = element.ty().as_float(&editor.ir).is_some();
            editor.ensure(!is_float || divisor == 1, || format!("`{name}` is a float, so its divisor must be 1"))?;
            editor.add_parameter(Parameter { name, element, is_pointer: false, divisor, promises: &[] })
        })
    }

    /// The kernel's parameters.
    pub fn params(&self) -> Vec<Value<'m>> {
        self.values(self.lock().parameters())
    }

    /// The first parameter that has this name.
    pub fn find_param(&self, name: &str) -> Option<Value<'m>> {
        let found = self.lock().named_parameters.iter().find(|(own, _)| own == name).map(|&(_, param)| param);
        found.map(|param| self.value(param))
    }

    /// This program's number along an axis of the grid, as an `I32`.
    #[track_caller]
    pub fn program_index(&self, axis: Axis) -> Value<'m> {
        self.make(|editor| editor.program_index(axis))
    }

    /// The size of the grid along an axis, as an `I32`.
    #[track_caller]
    pub fn program_count(&self, axis: Axis) -> Value<'m> {
        self.make(|editor| editor.program_count(axis))
    }

    /// Like [`program_index`](Self::program_index), for the axis 0, 1 or 2.
    #[track_caller]
    pub fn program_id(&self, axis: usize) -> Result<Value<'m>> {
        self.try_make(|editor| editor.program_index(editor.grid_axis(axis)?))
    }

    /// Like [`program_count`](Self::program_count), for the axis 0, 1 or 2.
    #[track_caller]
    pub fn num_programs(&self, axis: usize) -> Result<Value<'m>> {
        self.try_make(|editor| editor.program_count(editor.grid_axis(axis)?))
    }
}
