//! The kernel's function, its parameters, and its place in the grid.

use warploom_dialect::ops::{Func, GridAxis, NumPrograms, ProgramId, Return};
use warploom_dialect::{self as dialect, AttrKind, Ir, Location, NamedAttrs, Type, TypeKind};
use warploom_passes::analysis::axis::{DIVISIBILITY, MAX_DIVISIBILITY};

use super::{Builder, Element, Result, Value, branded};

/// A module whose kernel takes nothing and does nothing.
pub(crate) fn empty_kernel(name: &str) -> Ir {
    let mut ir = Ir::new();
    let signature = ir.intern_type(TypeKind::Function { inputs: Vec::new(), results: Vec::new() });
    let (name, public, top) = (ir.symbol(name), ir.symbol("public"), ir.body());
    let kernel = Func::build(&mut dialect::Builder::at_end(&mut ir, top, Location::UNKNOWN), name, signature);
    ir.set_attr(*kernel, "sym_visibility", public);
    let body = ir.append_block(kernel.body_region(&ir));
    Return::build(&mut dialect::Builder::at_end(&mut ir, body, Location::UNKNOWN), &[]);
    ir
}

impl<'m> Builder<'m> {
    /// Adds a parameter that points to global memory, with the promise that its address is a multiple of `alignment`
    /// bytes. The widest accesses need 16.
    pub fn pointer_param(&mut self, name: &str, pointee: Element, alignment: u32) -> Result<Value<'m>> {
        let ty = self.ir.pointer_type(pointee.ty());
        self.param(name, ty, alignment)
    }

    /// Adds a parameter that is passed by value, with the promise that it is a multiple of `divisor`; 1 promises nothing.
    /// Wide accesses need such a promise of the strides, and of the sizes that masks compare with.
    pub fn scalar_param(&mut self, name: &str, element: Element, divisor: u32) -> Result<Value<'m>> {
        let is_float = element.ty().as_float(self.ir).is_some();
        self.ensure(!is_float || divisor == 1, || format!("`{name}` is a float, so its divisor must be 1"))?;
        self.param(name, element.ty(), divisor)
    }

    /// The kernel's parameters.
    pub fn params(&self) -> Vec<Value<'m>> {
        branded(self.kernel.body_region(self.ir).entry(self.ir).args(self.ir))
    }

    /// This program's number along axis 0, 1 or 2 of the grid, as an `I32`.
    pub fn program_id(&mut self, axis: usize) -> Result<Value<'m>> {
        let axis = self.grid_axis(axis)?;
        self.make(|b| ProgramId::build(b, Type::I32, axis).out(b.ir))
    }

    /// The size of the grid along an axis.
    pub fn num_programs(&mut self, axis: usize) -> Result<Value<'m>> {
        let axis = self.grid_axis(axis)?;
        self.make(|b| NumPrograms::build(b, Type::I32, axis).out(b.ir))
    }

    fn grid_axis(&self, axis: usize) -> Result<GridAxis> {
        let known = [GridAxis::X, GridAxis::Y, GridAxis::Z].get(axis).copied();
        known.ok_or_else(|| self.error(format!("the grid has the axes 0, 1 and 2, but not {axis}")))
    }

    fn param(&mut self, name: &str, ty: Type, divisor: u32) -> Result<Value<'m>> {
        self.ensure(divisor.is_power_of_two() && divisor <= MAX_DIVISIBILITY, || {
            format!("`{name}` can be promised to be a multiple of a power of two up to 2^30, but not of {divisor}")
        })?;
        let (location, kernel) = (self.named(name), self.kernel);
        let ir = &mut *self.ir;
        let TypeKind::Function { mut inputs, results } = kernel.signature(ir).kind(ir).clone() else {
            unreachable!("a verified function has a function type")
        };

        let mut promises = NamedAttrs::new();
        if divisor > 1 {
            let divisor = ir.splat_attr(Type::I32, divisor.into());
            ir.insert_attr(&mut promises, DIVISIBILITY, divisor);
        }
        let none = ir.intern_attr(AttrKind::Dictionary(NamedAttrs::new()));
        let mut all = match kernel.arg_attrs(ir).map(|attr| attr.kind(ir)) {
            Some(AttrKind::Array(all)) => all.clone(),
            _ => vec![none; inputs.len()],
        };
        all.push(ir.intern_attr(AttrKind::Dictionary(promises)));
        let all = all.iter().any(|&each| each != none).then(|| ir.intern_attr(AttrKind::Array(all)));
        kernel.set_arg_attrs(ir, all);

        inputs.push(ty);
        let signature = ir.intern_type(TypeKind::Function { inputs, results });
        ir.set_attr(*kernel, "function_type", signature);
        Ok(Value::new(ir.append_arg(kernel.body_region(ir).entry(ir), ty, location)))
    }
}
