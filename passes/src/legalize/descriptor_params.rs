//! A tensor descriptor that the host made becomes its parts, from which the kernel makes it again.
//!
//! The parts are those that Triton's launcher passes to a kernel with no tensor maps: the base, the sizes and the strides
//! as `i64`, whether the padding is NaN, and with [`Ir::TF32_DESCRIPTOR_FLAG`] whether loads round to tf32.

use warploom_dialect::ops::{Call, Func, MakeDescriptor};
use warploom_dialect::{Attr, AttrKind, Builder, Ir, NamedAttrs, Opcode, Position, Type, TypeKind, Value, Values};

use crate::analysis::axis::DIVISIBILITY;
use crate::analysis::descriptors::block_of;

const BASE_ALIGNMENT: u64 = 16;

/// Only the kernel's own parameters are replaced, and only if nothing calls it.
pub fn run(ir: &mut Ir) {
    let Ok(kernel) = ir.kernel() else { return };
    let body = kernel.body_region(ir).entry(ir);
    let old = Values::from(body.args(ir));
    let calls_it = |call: &Call| call.callee(ir).0 == kernel.symbol(ir);
    if old.iter().all(|&param| block_of(ir, param).is_none()) || ir.root().find_all(ir).iter().any(calls_it) {
        return;
    }

    let none = ir.intern_attr(AttrKind::Dictionary(NamedAttrs::new()));
    let mut attrs = Vec::new();
    for (index, &param) in old.iter().enumerate() {
        let replacement = match block_of(ir, param) {
            Some(block) => {
                let descriptor = from_parts(ir, kernel, param, block, attrs.len());
                attrs.push(aligned(ir));
                attrs.resize(body.args(ir).len() - old.len(), none);
                descriptor
            }
            None => {
                attrs.push(attrs_of(ir, kernel, index).unwrap_or(none));
                ir.append_arg(body, param.ty(ir), param.location(ir))
            }
        };
        ir.replace_uses(param, replacement);
    }
    ir.retain_args(body, |index| index >= old.len());

    let TypeKind::Function { results, .. } = kernel.signature(ir).kind(ir).clone() else { return };
    let inputs = body.args(ir).iter().map(|param| param.ty(ir)).collect();
    let (signature, attrs) =
        (ir.intern_type(TypeKind::Function { inputs, results }), ir.intern_attr(AttrKind::Array(attrs)));
    ir.set_attr(*kernel, "function_type", signature);
    kernel.set_arg_attrs(ir, Some(attrs));
}

/// Appends the parameters that stand for `param`, and makes a descriptor of them. The first will have `position`.
fn from_parts(ir: &mut Ir, kernel: Func, param: Value, block: Type, position: usize) -> Value {
    let (body, location, rank) = (kernel.body_region(ir).entry(ir), param.location(ir), block.shape(ir).len());
    let element = block.element(ir).as_int(ir).map_or(block.element(ir), |bits| ir.int_type(bits));
    let pointer = ir.pointer_type(element);
    let base = ir.append_arg(body, pointer, location);
    let numbers: Vec<Value> = (0..2 * rank).map(|_| ir.append_arg(body, Type::I64, location)).collect();
    let nan_param = (position + 1 + numbers.len()) as u32;
    ir.append_arg(body, Type::I1, location);
    let tf32_param = (ir.root().get(ir, Ir::TF32_DESCRIPTOR_FLAG) == Some(true)).then_some(nan_param + 1);
    if tf32_param.is_some() {
        ir.append_arg(body, Type::I1, location);
    }

    let b = &mut Builder::new(ir, Position::Start(body), location);
    let shape: Values = numbers[..rank].iter().map(|&size| b.cast(Opcode::TruncI, size, Type::I32)).collect();
    // A descriptor's rows are contiguous.
    let strides: Values = numbers[rank..2 * rank - 1].iter().copied().chain([b.int(Type::I64, 1)]).collect();
    let descriptor = MakeDescriptor::build(b, param.ty(b.ir), base, &shape, &strides);
    // Every descriptor is passed with the flags, but they mean something only for these elements.
    if element.as_float(ir).is_some() {
        descriptor.set_nan_param(ir, Some(nan_param));
    }
    if element == Type::F32 {
        descriptor.set_tf32_param(ir, tf32_param);
    }
    descriptor.out(ir)
}

fn aligned(ir: &mut Ir) -> Attr {
    let (mut attrs, alignment) = (NamedAttrs::new(), ir.splat_attr(Type::I32, BASE_ALIGNMENT));
    ir.insert_attr(&mut attrs, DIVISIBILITY, alignment);
    ir.intern_attr(AttrKind::Dictionary(attrs))
}

fn attrs_of(ir: &Ir, kernel: Func, index: usize) -> Option<Attr> {
    let AttrKind::Array(all) = kernel.arg_attrs(ir)?.kind(ir) else { return None };
    all.get(index).copied()
}
