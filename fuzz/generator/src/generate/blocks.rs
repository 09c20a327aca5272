//! The text of the ops on descriptors and block pointers.

use super::value::{list, pointer_to, type_of};
use super::{Generator, Value};

impl Generator {
    pub(super) fn descriptor(&mut self, base: &Value, extents: &[Value], strides: &[Value], block: &[u32]) -> Value {
        let element = base.element;
        let block = type_of(block, format_args!("{}{element}", if element.is_float() { "" } else { "s" }));
        let out = Value { ty: format!("!tt.tensordesc<{block}>"), ..self.renamed(base) };
        let (extents, strides) = (list(extents), list(strides));
        self.line(format_args!(
            "{out} = tt.make_tensor_descriptor {base}, [{extents}], [{strides}] : <{element}>, <{block}>"
        ));
        out
    }

    pub(super) fn load_block(&mut self, descriptor: &Value, indices: &[Value], block: &[u32]) -> Value {
        let text = format_args!("tt.descriptor_load {descriptor}[{}] : {} ->", list(indices), descriptor.ty);
        self.op(block, descriptor.element, text)
    }

    pub(super) fn store_block(&mut self, descriptor: &Value, indices: &[Value], x: &Value) {
        self.line(format_args!(
            "tt.descriptor_store {descriptor}[{}], {x} : {}, {}",
            list(indices),
            descriptor.ty,
            x.ty
        ));
    }

    /// `order` has the axes, fastest first.
    pub(super) fn block_pointer(
        &mut self,
        base: &Value,
        extents: &[Value],
        strides: &[Value],
        origin: &[Value],
        block: &[u32],
        order: &[usize],
    ) -> Value {
        let (block, order) = (type_of(block, base.element), list(order));
        let out = Value { ty: pointer_to(&block), ..self.renamed(base) };
        let [extents, strides, origin] = [extents, strides, origin].map(list);
        self.line(format_args!(
            "{out} = tt.make_tensor_ptr {base}, [{extents}], [{strides}], [{origin}] \
             {{order = array<i32: {order}>}} : <{block}>"
        ));
        out
    }

    /// A load through a block pointer that gives zeros outside the `checked` axes.
    pub(super) fn load_checked(&mut self, pointer: &Value, block: &[u32], checked: &[usize]) -> Value {
        let attributes = match checked {
            [] => String::new(),
            _ => format!(" {{boundaryCheck = array<i32: {}>, padding = 1 : i32}}", list(checked)),
        };
        let out = self.fresh(block, pointer.element);
        self.line(format_args!("{out} = tt.load {pointer}{attributes} : {}", pointer.ty));
        out
    }
}
