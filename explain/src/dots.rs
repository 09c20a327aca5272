//! What each dot became.

use std::collections::HashMap;

use warploom_dialect::ops::{DotScaled, ScaledFormat, WarpGroupDot};
use warploom_dialect::{Ir, MemorySpace, Op, Opcode, Value};

use super::layouts::Layouts;
use super::report::{Dot, Operand, Storage};
use super::trace::{Trace, by_site, find, is_dot};

pub fn list(trace: &Trace, file: &str, layouts: &mut Layouts) -> Vec<Dot> {
    let ir = &trace.last;
    let instructions: HashMap<Op, &String> =
        find(ir, is_dot).into_iter().zip(&trace.lowered.dot_instructions).collect();
    // The scheduler copies a dot for the trips that it peels, so products are counted before that.
    let products = by_site(&trace.laid_out, is_dot);
    let describe = |(site, dots): (_, Vec<Op>)| {
        // Only TTGIR with odd locations could have a dot that stands for something else.
        let (op, written) = (dots[0], trace.op(site));
        let (source, written) =
            if is_dot(written.opcode(&trace.written)) { (&trace.written, written) } else { (ir, op) };
        let ([batch, m, n, k], types) = problem(source, written);
        let [a, b, accumulator] = [0, 1, 2].map(|index| operand(trace, op.operand(ir, index), layouts));
        let is_async = op.view::<WarpGroupDot>(ir).map(|dot| dot.is_async(ir));
        Dot {
            place: trace.place(site, file),
            batch,
            m,
            n,
            k,
            types,
            instruction: instructions[&op].clone(),
            products: products.get(&site).unwrap_or(&dots).len(),
            transposed: trace.swapped.contains(&site),
            a,
            b,
            accumulator,
            asynchronous: is_async.unwrap_or(!matches!(op.opcode(ir), Opcode::Dot | Opcode::DotScaled)),
            remarks: trace.remarks_on(site),
        }
    };
    by_site(ir, is_dot).into_iter().map(describe).collect()
}

/// The batch, M, N and K, and the types of A, B and the result.
fn problem(ir: &Ir, dot: Op) -> ([u32; 4], [String; 3]) {
    let from_last = |index: usize, place: usize| dot.operand(ir, index).shape(ir).iter().rev().nth(place).copied();
    let mut sizes = [(2, 2), (2, 1), (2, 0), (0, 0)].map(|(index, place)| from_last(index, place).unwrap_or(1));
    let mut types = [0, 1, 2].map(|index| dot.operand(ir, index).element(ir).display(ir));
    if let Some(dot) = dot.view::<DotScaled>(ir) {
        let sides = [(dot.a_format(ir), dot.a_scale(ir)), (dot.b_format(ir), dot.b_scale(ir))];
        for (name, (format, scale)) in types.iter_mut().zip(sides) {
            *name = format!("{}{}", if scale.is_some() { "scaled " } else { "" }, format.keyword());
        }
        sizes[3] <<= u32::from(dot.a_format(ir) == ScaledFormat::E2M1 && dot.a_k_pack(ir) != Some(false));
    }
    (sizes, types)
}

fn operand(trace: &Trace, value: Value, layouts: &mut Layouts) -> Operand {
    let ir = &trace.last;
    let (ty, element) = (value.ty(ir), value.element(ir).display(ir));
    if value.op(ir).is_some_and(|op| trace.streamed.contains(&op)) {
        return Operand { element, storage: Storage::SharedMemory, registers: 0, layout: None };
    }
    let storage = match ty.as_memdesc(ir).map(|buffer| buffer.space) {
        None => Storage::Registers,
        Some(MemorySpace::Shared) => Storage::SharedMemory,
        Some(MemorySpace::Tensor) => Storage::TensorMemory,
    };
    let registers = ty.layout(ir).map_or(0, |layout| (layout.registers() as u32 * ty.element_bytes(ir)).div_ceil(4));
    Operand { element, storage, registers, layout: layouts.number(ir, value) }
}
