//! Copies a kernel without dots for the launches whose strides allow wide accesses, and chooses between the two at run time.
//!
//! ```text
//! if stride % 8 == 0 {
//!     the body, with `stride & -8` in place of `stride`
//! } else {
//!     the body
//! }
//! ```
//!
//! Triton's launcher promises a divisor only for multiples of 16, and Inductor promises none for a dynamic size. Rows of 1,000
//! or 5,000 elements are aligned all the same. The choice depends on integer parameters alone, so all programs of a launch
//! take one arm, and no result depends on where a buffer lies.

use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::{If, IntPredicate, Load, Store};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Position, Traits, Type, Value, ValueMap};

use crate::analysis::access::LEAST_WIDENING;
use crate::analysis::axis::{AxisAnalysis, DIVISIBILITY};
use crate::analysis::values::{STRIDE_VERSIONS, is_in_first_arm, is_row_kernel};
use crate::driver::regions;

/// A longer kernel is not worth compiling twice.
pub(crate) const MAX_COPIED_OPS: usize = 512;
/// Each costs an analysis of the kernel.
const MAX_PARAMETERS: usize = 16;

pub fn run(ir: &mut Ir, num_warps: u32) {
    if let Some(versioning) = Versioning::find(ir, num_warps) {
        versioning.apply(ir);
    }
}

/// Whether `op` runs only in the launches that pass the check.
pub fn is_in_aligned_version(ir: &Ir, op: Op) -> bool {
    is_in_first_arm(ir, op, STRIDE_VERSIONS)
}

struct Versioning {
    body: Block,
    /// The parameters that must be multiples of `divisor`.
    strides: Vec<Value>,
    divisor: u32,
}

impl Versioning {
    fn find(ir: &Ir, num_warps: u32) -> Option<Self> {
        let kernel = ir.kernel().ok()?;
        let &[body] = kernel.body_region(ir).blocks(ir) else { return None };
        // The versions yield nothing, so a function that returns values stays as it is.
        if !body.terminator(ir).operands(ir).is_empty() {
            return None;
        }
        let is_open = |&(index, parameter): &(usize, &Value)| {
            let is_size = matches!(parameter.ty(ir), Type::I32 | Type::I64) && !parameter.uses(ir).is_empty();
            is_size && kernel.arg_attr(ir, index, DIVISIBILITY).is_none()
        };
        let open = body.args(ir).iter().enumerate().filter(is_open).map(|(_, &parameter)| parameter);
        let mut strides: Vec<Value> = open.collect();
        if !(1..=MAX_PARAMETERS).contains(&strides.len()) || !is_row_kernel(ir) {
            return None;
        }
        let ops = kernel.descendants(ir);
        if ops.len() > MAX_COPIED_OPS || !ops.iter().all(|&op| may_be_copied(ir, op)) {
            return None;
        }

        let (proved, supposed) = (AxisAnalysis::new(ir), AxisAnalysis::supposing_aligned(ir, &strides));
        let width = |axis: &AxisAnalysis, pointers: Value| access_width(ir, axis, pointers, num_warps);
        let mut widened: Vec<Value> = ops.iter().filter_map(|&op| pointers_of(ir, op)).collect();
        widened.retain(|&pointers| width(&supposed, pointers) >= LEAST_WIDENING * width(&proved, pointers));
        let divisor = widened.iter().map(|&pointers| width(&supposed, pointers)).max()?;

        // A parameter that no width depends on, such as a count of rows, must not fail the check.
        for candidate in strides.clone() {
            let others: Vec<Value> = strides.iter().copied().filter(|&other| other != candidate).collect();
            let is_needless = !others.is_empty() && {
                let without = AxisAnalysis::supposing_aligned(ir, &others);
                widened.iter().all(|&pointers| width(&without, pointers) == width(&supposed, pointers))
            };
            if is_needless {
                strides = others;
            }
        }
        Some(Self { body, strides, divisor })
    }

    fn apply(self, ir: &mut Ir) {
        let Self { body, strides, divisor } = self;
        let end = body.terminator(ir);
        let ops: Vec<Op> = body.ops(ir).filter(|&op| op != end).collect();
        let b = &mut Builder::before(ir, end);
        let (mut aligned, mut map) = (b.int(Type::I1, 1), ValueMap::default());
        for stride in strides {
            let multiples = b.int(stride.ty(b.ir), -i64::from(divisor));
            let rounded = b.binary(Opcode::AndI, stride, multiples);
            let is_multiple = b.compare(IntPredicate::Eq, rounded, stride);
            aligned = b.binary(Opcode::AndI, aligned, is_multiple);
            map.insert(stride, rounded);
        }
        let branch = If::build(b, &[], aligned);
        ir.set_attr(*branch, STRIDE_VERSIONS, true);
        let wide = &mut regions::arm(ir, branch, 0);
        ops.iter().for_each(|&op| _ = wide.clone_op(op, &mut map));
        let narrow: Position = regions::arm(ir, branch, 1).position;
        ops.into_iter().for_each(|op| ir.move_op(op, narrow));
    }
}

/// Assembly may define labels, each descriptor takes memory from the launcher, and ops that synchronise are best left at the
/// depth where their author put them.
pub(crate) fn may_be_copied(ir: &Ir, op: Op) -> bool {
    let is_single =
        matches!(op.opcode(ir), Opcode::InlineAsm | Opcode::MakeDescriptor) || op.attr(ir, STRIDE_VERSIONS).is_some();
    !is_single && (op.opcode(ir) == Opcode::Assert || !op.own_effects(ir).contains(Traits::OBSERVABLE))
}

fn pointers_of(ir: &Ir, op: Op) -> Option<Value> {
    op.view::<Load>(ir).map(|load| load.ptr(ir)).or(op.view::<Store>(ir).map(|store| store.ptr(ir)))
}

/// The elements that one instruction could move, given how many each thread has. A mask need not allow them all.
fn access_width(ir: &Ir, axis: &AxisAnalysis, pointers: Value, num_warps: u32) -> u32 {
    let shape = pointers.shape(ir);
    let share = shape.iter().map(|&size| u64::from(size)).product::<u64>() / u64::from(num_warps.max(1) * WARP_SIZE);
    let widest = (0..shape.len()).map(|dim| axis.access_width(ir, pointers, None, dim)).max().unwrap_or(1);
    u64::from(widest).min(share).max(1) as u32
}
