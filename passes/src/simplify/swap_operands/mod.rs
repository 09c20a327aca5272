//! Computes `a * b + c` as `(b' * a' + c')'` where that suits `wgmma`, whose first operand has at least 64 rows and is
//! the only one that can come from registers.
//!
//! Transposing a tensor moves no data, since it only renames the layout. The transpositions are still cancelled and
//! moved out of loops, so that later passes see accumulators go straight from one dot to the next.

mod carried;
mod policy;

use std::cell::LazyCell;

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{DescriptorLoad, Dot, DotScaled, For, InputPrecision, Load, ScaledFormat, Trans};
use warploom_dialect::{Builder, Diagnostic, Ir, NewOp, Op, Opcode, Traits, Type, Value};

use crate::analysis::axis::AxisAnalysis;
use crate::analysis::origin::{Origin, is_multiplied_again, unmoved};
use crate::analysis::short_sums;
use crate::analysis::stages::{CHOSEN_STAGES, stages_of};
use crate::simplify::canonicalize;
use crate::simplify::transposed_dots::{transpose_matrices, transposed_scaled_dot};
use policy::Product;

/// `wgmma` adds at least this many fp8 products in less than f32.
const IMPRECISE_PRODUCTS: u32 = 32;

const PASS: &str = "warploom-swap-operands";

pub fn run(ir: &mut Ir, num_warps: u32, num_stages: u32) -> Result<(), Diagnostic> {
    let swapped = chosen(ir, num_warps);
    if swapped.is_empty() {
        return Ok(());
    }
    keep_ring_sizes(ir, &swapped, num_stages);
    swapped.into_iter().for_each(|dot| swap(ir, dot));
    // A loop is visited before its body, so the transpositions between its dots are cancelled first.
    canonicalize::run_with(ir, PASS, |_, _| {})?;
    canonicalize::run_with(ir, PASS, carried::hoist_transpositions)
}

/// A ring for `wgmma` has one slot more than one for `mma.sync`, which a dot with few rows would have been. Such a dot
/// waits for memory, and the slot would cost it thread blocks, unless its operands are packed.
fn keep_ring_sizes(ir: &mut Ir, swapped: &[Op], num_stages: u32) {
    let is_plain =
        |&&dot: &&Op| dot.opcode(ir) == Opcode::Dot && Origin::of(ir, dot, dot.operand(ir, 1)) == Origin::Loaded;
    let loops = swapped.iter().filter(is_plain).filter_map(|dot| dot.parent(ir)?.view::<For>(ir));
    for (for_op, stages) in loops.map(|op| (op, stages_of(ir, op, num_stages))).collect::<Vec<_>>() {
        if stages > 2 {
            ir.set_attr(*for_op, CHOSEN_STAGES, stages - 1);
        }
    }
}

fn chosen(ir: &Ir, num_warps: u32) -> Vec<Op> {
    let (axis, mut dots) = (LazyCell::new(|| AxisAnalysis::new(ir)), Vec::new());
    ir.root().walk(ir, &mut |op| {
        let gains = match (op.view::<Dot>(ir), op.view::<DotScaled>(ir)) {
            (Some(dot), _) => describe(ir, dot, num_warps, &|| &axis).is_some_and(|it| policy::gains(&it)),
            // Accelerate-matmul moves a lone scale to A in any case, and knows nothing of loops.
            (_, Some(dot)) => match (dot.a_scale(ir), dot.b_scale(ir)) {
                (Some(_), None) => false,
                (None, Some(_)) => true,
                _ => describe_scaled(ir, dot, num_warps).is_some_and(|it| policy::gains(&it)),
            },
            _ => false,
        };
        dots.extend(Some(op).filter(|op| gains && op.result(ir).encoding(ir).is_none()));
    });
    dots
}

/// What is the same for both kinds of dot. `None` if the shape rules a swap out.
fn outline(ir: &Ir, dot: Op, num_warps: u32) -> Option<Product> {
    let &[m, n] = dot.result(ir).shape(ir) else { return None };
    policy::fits(m, n, num_warps).then(|| {
        let [a, b] = [0, 1].map(|index| Origin::of(ir, dot, dot.operand(ir, index)));
        let k_bits = dot.operand(ir, 0).shape(ir)[1] * dot.operand(ir, 0).ty(ir).element_bits(ir);
        let is_chained = is_multiplied_again(ir, dot.result(ir));
        Product { m, n, k_bits, num_warps, a, b, is_readable: true, is_chained, is_summed: is_summed(ir, dot) }
    })
}

/// Whether the result of `dot` reaches the next trip of a loop, through elementwise ops, other sums and conditionals,
/// and that loop does not store on every trip, as a recurrence does with its state.
fn is_summed(ir: &Ir, dot: Op) -> bool {
    // A loop that ends a tile on some trips only has its store in a conditional.
    let stores_each_trip =
        |for_op: Op| for_op.blocks(ir).flat_map(|body| body.ops(ir)).any(|op| op.has(ir, Traits::WRITES_GLOBAL));
    let (mut pending, mut seen) = (vec![dot], FxHashSet::default());
    while let Some(op) = pending.pop() {
        for user in op.results(ir).iter().flat_map(|result| result.users(ir)).filter(|&user| seen.insert(user)) {
            match (user.opcode(ir), user.parent(ir)) {
                (Opcode::Yield, Some(branch)) if branch.opcode(ir) == Opcode::If => pending.push(branch),
                (Opcode::Yield, Some(for_op)) => return !stores_each_trip(for_op),
                (Opcode::Dot | Opcode::DotScaled, _) => pending.push(user),
                _ if user.has(ir, Traits::ELEMENTWISE) => pending.push(user),
                _ => {}
            }
        }
    }
    false
}

fn describe<'a>(ir: &Ir, dot: Dot, num_warps: u32, axis: &dyn Fn() -> &'a AxisAnalysis) -> Option<Product> {
    let is_fp8 = |value: Value| matches!(value.element(ir), Type::F8E4M3FN | Type::F8E5M2);
    let has_instruction = match (dot.a(ir).element(ir), dot.out(ir).element(ir)) {
        (Type::F16, Type::F16 | Type::F32) | (Type::BF16, Type::F32) | (Type::I8, Type::I32) => true,
        (Type::F32, Type::F32) => dot.precision(ir) == InputPrecision::Tf32,
        (_, Type::F32) if is_fp8(dot.a(ir)) && is_fp8(dot.b(ir)) => {
            dot.max_imprecise_acc(ir) >= IMPRECISE_PRODUCTS && short_sums::are_allowed(ir, *dot)
        }
        _ => false,
    };
    let product = has_instruction.then(|| outline(ir, *dot, num_warps))??;
    // Tensor cores transpose only 16-bit elements.
    let is_readable = dot.a(ir).ty(ir).element_bits(ir) == 16
        || !policy::gains(&product)
        || [(dot.a(ir), 1), (dot.b(ir), 0)].into_iter().all(|(operand, k)| lies_along(ir, operand, k, axis));
    Some(Product { is_readable, ..product })
}

fn describe_scaled(ir: &Ir, dot: DotScaled, num_warps: u32) -> Option<Product> {
    let product = outline(ir, *dot, num_warps)?;
    let origin = |own, format, scale: Option<Value>| {
        let is_decoded = scale.is_some() || !matches!(format, ScaledFormat::Bf16 | ScaledFormat::Fp16);
        if own == Origin::Loaded && is_decoded { Origin::Decoded } else { own }
    };
    let (a, b) =
        (origin(product.a, dot.a_format(ir), dot.a_scale(ir)), origin(product.b, dot.b_format(ir), dot.b_scale(ir)));
    Some(Product { a, b, ..product })
}

/// Whether `operand` is contiguous along `dim`, if it comes from memory.
fn lies_along<'a>(ir: &Ir, operand: Value, dim: usize, axis: &dyn Fn() -> &'a AxisAnalysis) -> bool {
    if let Some(trans) = operand.defining_op::<Trans>(ir) {
        return lies_along(ir, trans.src(ir), trans.order(ir)[dim] as usize, axis);
    }
    match operand.defining_op::<Load>(ir) {
        Some(load) => axis().of(load.ptr(ir)).contiguity(dim) > 1,
        None => dim == 1 || unmoved(ir, operand).defining_op::<DescriptorLoad>(ir).is_none(),
    }
}

fn swap(ir: &mut Ir, dot: Op) {
    let result = match dot.view::<DotScaled>(ir) {
        Some(scaled) => transposed_scaled_dot(ir, scaled),
        None => {
            // An operand from before a loop is transposed there, so that its buffer is filled only once.
            let transposed = [1, 0, 2].map(|index| {
                let operand = dot.operand(ir, index);
                let is_from_outside = operand.block(ir) != dot.block(ir);
                let b = &mut if is_from_outside { Builder::after_value(ir, operand) } else { Builder::before(ir, dot) };
                transpose_matrices(b, operand)
            });
            let (b, mut new) = (&mut Builder::before(ir, dot), NewOp::new(Opcode::Dot));
            new.operands = transposed[..].into();
            new.result_types.push(new.operands[2].ty(b.ir));
            new.attrs = dot.attrs(b.ir).into();
            let swapped = b.insert(new);
            b.ir.remove_attr(swapped, Dot::USED_COLUMNS_HINT);
            transpose_matrices(b, swapped.result(b.ir))
        }
    };
    ir.replace_op(dot, &[result]);
}
