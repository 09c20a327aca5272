//! Scales the maximum of each row instead of each element, so that an element's multiplication fuses with its subtraction.
//!
//! ```text
//! %s = mulf %x, splat(%c)
//! %m = max(%s)                        %m = mulf max(%x), splat(%c)
//! %d = subf %s, %offset               %d = wl.mul_sub %x, splat(%c), %offset, abs(%m) >= 4096
//! ```
//!
//! Rounding is monotonic, so the two maxima have the same bits if `0 < c < inf`. For any other `c`, a branch multiplies
//! the elements first, and 1 takes its place. Masks between the product and the maximum pass the scale on.

use warploom_dialect::ops::{CmpF, FloatPredicate, If, MulSub, Reduce, Splat};
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Type, Value};

use super::canonicalize::fold;
use super::skip_masks::{SHORTCUT, is_worth_a_branch};
use crate::analysis::origin::Origin;
use crate::analysis::values::{combiner, is_splat};
use crate::driver::dce::erase_if_unused;
use crate::driver::regions::conditional;

/// Fused, the greatest element less the maximum is not 0 but the rounding error of its product, and for huge products the
/// exponential of that overflows. Below this size the error is at most 2^-13. Rows that reach it are not fused.
const FUSED_BELOW: f32 = 4096.0;

pub fn run(ir: &mut Ir) {
    if ir.root().get(ir, Ir::NO_FP_FUSION) == Some(true) {
        return;
    }
    for reduce in ir.root().find_all::<Reduce>(ir) {
        if let Some(found) = ScaledMaximum::find(ir, reduce) {
            found.rewrite(ir);
        }
    }
}

/// An op between the product and the maximum.
#[derive(Clone, Copy)]
enum Step {
    /// `s + 0`, which only turns -0 into +0.
    AddZero,
    /// A select whose other side is minus infinity, which a positive scale leaves as it is.
    Hide { select: Op, operand: usize },
    /// A mask under a [`SHORTCUT`]. Its first arm yields `s`, or `s + 0`.
    Shortcut { branch: If, adds_zero: bool },
}

impl Step {
    /// The step that `op` is, and its input.
    fn of(ir: &Ir, op: Op) -> Option<(Self, Value)> {
        let is_minus_infinity = |value: Value| fold::float(ir, value) == Some(f64::NEG_INFINITY);
        match (op.opcode(ir), op.operands(ir)) {
            (Opcode::AddF, &[input, zero] | &[zero, input]) if zero.constant_bits(ir) == Some(0) => {
                Some((Self::AddZero, input))
            }
            (Opcode::Select, &[_, input, fill] | &[_, fill, input]) if is_minus_infinity(fill) => {
                let operand = if op.operand(ir, 1) == input { 1 } else { 2 };
                Some((Self::Hide { select: op, operand }, input))
            }
            (Opcode::If, _) if op.attr(ir, SHORTCUT).is_some() && op.results(ir).len() == 1 => {
                let branch = op.view::<If>(ir)?;
                let yielded = branch.then_region(ir).entry(ir).terminator(ir).operand(ir, 0);
                let (adds_zero, input) = match yielded.op(ir).filter(|inner| inner.parent(ir) == Some(op)) {
                    None => (false, yielded),
                    Some(sum) if sum.opcode(ir) == Opcode::AddF => (true, Self::of(ir, sum)?.1),
                    Some(_) => return None,
                };
                Some((Self::Shortcut { branch, adds_zero }, input))
            }
            _ => None,
        }
    }

    fn adds_zero(self) -> bool {
        matches!(self, Self::AddZero | Self::Shortcut { adds_zero: true, .. })
    }
}

/// A dot's result, scaled in a loop, that is used only for its maxima and in one subtraction.
struct ScaledMaximum {
    product: Op,
    unscaled: Value,
    /// A splat or a constant.
    scales: Value,
    /// From the product on, each with its input.
    steps: Vec<(Step, Value)>,
    reduce: Reduce,
    difference: Op,
}

/// Stands for `elements * scale + zero`, where the scale is positive and finite and `zero` has either sign.
#[derive(Clone, Copy)]
struct Deferred {
    elements: Value,
    scale: Value,
    zero: Option<Value>,
}

impl ScaledMaximum {
    fn find(ir: &Ir, reduce: Reduce) -> Option<Self> {
        let (&[scores], block) = (reduce.srcs(ir), reduce.block(ir)?) else { return None };
        let is_maximum = matches!(combiner(ir, *reduce), Some(Opcode::MaxNumF | Opcode::MaximumF));
        if scores.element(ir) != Type::F32 || scores.shape(ir).len() < 2 || !is_maximum {
            return None;
        }
        let difference =
            scores.users(ir).find(|user| user.opcode(ir) == Opcode::SubF && user.operand(ir, 0) == scores)?;
        if scores.uses(ir).len() != 2 || difference.block(ir) != Some(block) || !reduce.is_before(ir, difference) {
            return None;
        }

        let in_block = |value: Value| value.op(ir).filter(|op| op.block(ir) == Some(block));
        let (mut op, mut steps) = (in_block(scores)?, Vec::new());
        while let Some((step, input)) = Step::of(ir, op) {
            input.users(ir).all(|user| user.ancestor_in(ir, block) == Some(op)).then_some(())?;
            steps.push((step, input));
            op = in_block(input)?;
        }
        steps.reverse();
        let (unscaled, scales) = match (op.opcode(ir), op.operands(ir)) {
            (Opcode::MulF, &[unscaled, scales] | &[scales, unscaled]) if is_splat(ir, scales) => (unscaled, scales),
            _ => return None,
        };

        // The subtraction will lack the added zero. That changes only the sign of a zero, which an exponential ignores.
        let is_exponential = |user: Op| matches!(user.opcode(ir), Opcode::Exp | Opcode::Exp2);
        let keeps_results =
            steps.iter().all(|(step, _)| !step.adds_zero()) || difference.result(ir).users(ir).all(is_exponential);
        let may_be_positive = fold::float(ir, scales).is_none_or(|scale| scale > 0.0 && scale.is_finite());
        let pays = is_worth_a_branch(ir, op) && Origin::of(ir, op, unscaled) == Origin::Product;
        (keeps_results && may_be_positive && pays).then_some(Self {
            product: op,
            unscaled,
            scales,
            steps,
            reduce,
            difference,
        })
    }

    fn rewrite(self, ir: &mut Ir) {
        let (scores, peaks) = (self.reduce.srcs(ir)[0], self.reduce.result(ir));
        let mut deferred = self.start(ir);
        for &(step, input) in &self.steps {
            deferred = deferred.after(ir, step, input);
        }

        ir.set_operand(*self.reduce, 0, deferred.elements);
        let users = peaks.uses(ir).to_vec();
        let b = &mut Builder::after(ir, *self.reduce);
        let scaled_peaks = deferred.scale_maxima(b, peaks);
        users.into_iter().for_each(|slot| b.ir.set_operand(slot.op, slot.index as usize, scaled_peaks));

        let b = &mut Builder::before(ir, self.difference);
        let ty = scores.ty(b.ir);
        let (scales, offsets) = (b.splat_like(deferred.scale, ty), self.difference.operand(b.ir, 1));
        let rounds = in_huge_rows(b, scaled_peaks, self.reduce.axis(b.ir), ty);
        let fused = MulSub::build(b, ty, deferred.elements, scales, offsets, rounds).result(b.ir);
        ir.replace_op(self.difference, &[fused]);
        self.steps.iter().map(|&(_, input)| input).chain([scores]).for_each(|old| erase_if_unused(ir, old));
    }

    /// The product, with a scale that is known to be positive and finite wherever it is still deferred.
    fn start(&self, ir: &mut Ir) -> Deferred {
        let b = &mut Builder::after(ir, self.product);
        let elements = self.unscaled;
        if let Some(bits) = self.scales.constant_bits(b.ir) {
            return Deferred { elements, scale: b.constant(Type::F32, bits), zero: None };
        }
        let scale = self.scales.defining_op::<Splat>(b.ir).expect("scales are uniform").src(b.ir);
        let deferred = Deferred { elements, scale, zero: None };
        let [zero, infinity] = [0.0, f32::INFINITY].map(|bound| float(b, Type::F32, bound));
        let is_positive = compare(b, scale, FloatPredicate::Ogt, zero);
        let is_finite = compare(b, scale, FloatPredicate::Olt, infinity);
        let is_valid = b.binary(Opcode::AndI, is_positive, is_finite);

        // A mask's branch multiplies in its second arm anyway, so other scales can go that way too.
        if let Some(&(Step::Shortcut { branch, .. }, _)) =
            self.steps.iter().find(|(step, _)| !matches!(step, Step::AddZero))
        {
            b.position = Position::Before(*branch);
            let both = b.binary(Opcode::AndI, is_valid, branch.condition(b.ir));
            ir.set_operand(*branch, 0, both);
            return deferred;
        }
        let (branch, [_, otherwise]) = conditional(b, is_valid, &[elements]);
        let scaled = deferred.multiply(&mut Builder::before(ir, otherwise));
        ir.set_operand(otherwise, 0, scaled);
        deferred.only_in_first_arm(ir, branch)
    }
}

impl Deferred {
    fn multiply(self, b: &mut Builder<'_>) -> Value {
        let ty = self.elements.ty(b.ir);
        let scales = b.splat_like(self.scale, ty);
        let product = b.binary(Opcode::MulF, self.elements, scales);
        self.add_zero(b, product)
    }

    /// The maxima of what this stands for, given those of its elements.
    fn scale_maxima(self, b: &mut Builder<'_>, maxima: Value) -> Value {
        let ty = maxima.ty(b.ir);
        // A plain multiplication could be fused with a later subtraction. A maximum less itself would then not be 0.
        let (scales, nothing) = (b.splat_like(self.scale, ty), float(b, ty, -0.0));
        let product = b.simple(Opcode::Fma, ty, &[maxima, scales, nothing]);
        self.add_zero(b, product)
    }

    fn add_zero(self, b: &mut Builder<'_>, product: Value) -> Value {
        self.zero.map_or(product, |zero| {
            let zeros = b.splat_like(zero, product.ty(b.ir));
            b.binary(Opcode::AddF, product, zeros)
        })
    }

    /// What stands for the result of `step`, if this stands for its `input`.
    fn after(self, ir: &mut Ir, step: Step, input: Value) -> Self {
        let with_zero = |ir: &mut Ir| {
            let zero = float(&mut Builder::after_value(ir, input), Type::F32, 0.0);
            Self { zero: Some(zero), ..self }
        };
        match step {
            Step::AddZero => with_zero(ir),
            Step::Hide { select, operand } => {
                ir.set_operand(select, operand, self.elements);
                Self { elements: select.result(ir), ..self }
            }
            Step::Shortcut { branch, adds_zero } => {
                let [plain, masked] = [0, 1].map(|arm| branch.regions(ir)[arm].entry(ir));
                let scaled = self.multiply(&mut Builder::new(ir, Position::Start(masked), input.location(ir)));
                ir.replace_uses_if(input, scaled, |ir, slot| slot.op.ancestor_in(ir, masked).is_some());
                let in_plain_arm = if adds_zero { with_zero(ir) } else { self };
                let (end, replaced) = (plain.terminator(ir), plain.terminator(ir).operand(ir, 0));
                ir.set_operand(end, 0, self.elements);
                if adds_zero {
                    let sum = replaced.op(ir).expect("the arm adds zero");
                    let zero = sum.operands(ir).iter().copied().find(|&term| term != input);
                    ir.erase_op(sum);
                    zero.into_iter().for_each(|zero| erase_if_unused(ir, zero));
                }
                // The arms no longer agree.
                ir.remove_attr(*branch, SHORTCUT);
                in_plain_arm.only_in_first_arm(ir, branch)
            }
        }
    }

    /// What stands for the result of `branch`, whose first arm yields these elements and whose second has multiplied them.
    fn only_in_first_arm(self, ir: &mut Ir, branch: If) -> Self {
        let (condition, elements) = (branch.condition(ir), branch.result(ir));
        let b = &mut Builder::after(ir, *branch);
        let mut or_else = |value: Value, neutral: f32| {
            let neutral = float(b, Type::F32, neutral);
            b.select(condition, value, neutral)
        };
        Self { elements, scale: or_else(self.scale, 1.0), zero: self.zero.map(|zero| or_else(zero, -0.0)) }
    }
}

/// For each element of a tensor of type `ty`, whether the maximum of its row along `axis` is too large for fusing.
fn in_huge_rows(b: &mut Builder<'_>, peaks: Value, axis: u32, ty: Type) -> Value {
    let peak_type = peaks.ty(b.ir);
    let (sizes, limit) = (b.simple(Opcode::AbsF, peak_type, &[peaks]), float(b, peak_type, FUSED_BELOW));
    let is_huge = compare(b, sizes, FloatPredicate::Oge, limit);
    b.repeat(is_huge, axis, ty)
}

fn float(b: &mut Builder<'_>, ty: Type, number: f32) -> Value {
    b.constant(ty, number.to_bits().into())
}

fn compare(b: &mut Builder<'_>, lhs: Value, predicate: FloatPredicate, rhs: Value) -> Value {
    let ty = lhs.ty(b.ir).with_element(b.ir, Type::I1);
    CmpF::build(b, ty, lhs, rhs, predicate).result(b.ir)
}
