//! What one condition says about another, element by element.

use warploom_dialect::ops::{CmpI, ExtSI, IntPredicate};
use warploom_dialect::{Ir, Opcode, Value};

use super::ranges::Range;

/// How many logical ops and views are looked through. Each can double the work.
const MAX_DEPTH: u32 = 5;

/// That a boolean has this value: a scalar everywhere, and a tensor at the index in question.
#[derive(Clone, Copy, Debug)]
pub struct Fact {
    pub condition: Value,
    pub holds: bool,
}

impl Fact {
    /// The value of `other`, a scalar or a tensor of the same shape, wherever this fact is true.
    pub fn decides(self, ir: &Ir, other: Value) -> Option<bool> {
        self.decides_within(ir, other, MAX_DEPTH)
    }

    /// The numbers that `integer` may be wherever this fact is true, if that compares it with a constant.
    pub fn bounds(self, ir: &Ir, integer: Value) -> Option<Range> {
        self.bounds_within(ir, integer, MAX_DEPTH)
    }

    fn bounds_within(self, ir: &Ir, integer: Value, depth: u32) -> Option<Range> {
        match Form::of(ir, self.condition) {
            Form::Either { parts, decisive } if self.holds != decisive && depth > 0 => {
                let [first, second] =
                    parts.map(|condition| Self { condition, ..self }.bounds_within(ir, integer, depth - 1));
                first.zip(second).map(|(first, second)| first.intersection(second)).or(first).or(second)
            }
            Form::Comparison(comparison) => {
                let compared = comparison.lhs(ir);
                let before_extension = compared.defining_op::<ExtSI>(ir).map(|extension| extension.src(ir));
                possible(ir, comparison, self.holds)
                    .filter(|_| compared == integer || before_extension == Some(integer))
            }
            _ => None,
        }
    }

    fn decides_within(self, ir: &Ir, other: Value, depth: u32) -> Option<bool> {
        if self.condition == other {
            return Some(self.holds);
        }
        let depth = depth.checked_sub(1)?;
        let of_part = |part: Value| self.decides_within(ir, part, depth);
        let given = |condition: Value, holds: bool| Self { condition, holds }.decides_within(ir, other, depth);
        match (Form::of(ir, self.condition), Form::of(ir, other)) {
            (_, Form::Splat(scalar)) => of_part(scalar),
            (_, Form::Not(inner)) => of_part(inner).map(|answer| !answer),
            (_, Form::Either { parts, decisive }) => match parts.map(of_part) {
                answers if answers.contains(&Some(decisive)) => Some(decisive),
                [Some(_), Some(_)] => Some(!decisive),
                _ => None,
            },
            (Form::Splat(scalar), _) => given(scalar, self.holds),
            (Form::Not(inner), _) => given(inner, !self.holds),
            (Form::Either { parts, decisive }, _) if self.holds != decisive => {
                parts.into_iter().find_map(|part| given(part, self.holds))
            }
            (Form::Repeated(condition), Form::Repeated(inner)) if condition.shape(ir) == inner.shape(ir) => {
                Self { condition, ..self }.decides_within(ir, inner, depth)
            }
            (Form::Comparison(known), Form::Comparison(asked)) => compared(ir, known, self.holds, asked),
            _ => None,
        }
    }
}

/// How a boolean is computed.
enum Form {
    Splat(Value),
    /// By a broadcast.
    Repeated(Value),
    Not(Value),
    /// An `and` or an `or`, which is `decisive` if either part is.
    Either {
        parts: [Value; 2],
        decisive: bool,
    },
    Comparison(CmpI),
    Other,
}

impl Form {
    fn of(ir: &Ir, value: Value) -> Self {
        let Some(op) = value.op(ir) else { return Self::Other };
        match (op.opcode(ir), op.operands(ir)) {
            (Opcode::Splat, &[scalar]) => Self::Splat(scalar),
            (Opcode::Broadcast, &[src]) => Self::Repeated(src),
            (Opcode::XorI, &[inner, flip]) if flip.constant_bits(ir) == Some(1) => Self::Not(inner),
            (Opcode::AndI, &[lhs, rhs]) => Self::Either { parts: [lhs, rhs], decisive: false },
            (Opcode::OrI, &[lhs, rhs]) => Self::Either { parts: [lhs, rhs], decisive: true },
            _ => op.view(ir).map_or(Self::Other, Self::Comparison),
        }
    }
}

/// The answer of `asked` where that of `known` is `holds`, if both compare one value with one other or with constants.
fn compared(ir: &Ir, known: CmpI, holds: bool, asked: CmpI) -> Option<bool> {
    if known.lhs(ir) != asked.lhs(ir) {
        return None;
    }
    let predicate = known.predicate(ir);
    if known.rhs(ir) == asked.rhs(ir) && [predicate, predicate.opposite()].contains(&asked.predicate(ir)) {
        return Some(holds == (predicate == asked.predicate(ir)));
    }
    let bound = Range::point(asked.rhs(ir).constant_int(ir)?.into());
    possible(ir, known, holds)?.compare(asked.predicate(ir), bound)
}

/// The first operands for which a comparison with a constant gives `answer`.
fn possible(ir: &Ir, comparison: CmpI, answer: bool) -> Option<Range> {
    use IntPredicate::*;
    let bound = i128::from(comparison.rhs(ir).constant_int(ir)?);
    let all = Range::full(comparison.lhs(ir).element(ir).as_int(ir)?);
    match if answer { comparison.predicate(ir) } else { comparison.predicate(ir).opposite() } {
        Eq => Some(Range::point(bound)),
        Slt => Some(Range { max: bound - 1, ..all }),
        Sle => Some(Range { max: bound, ..all }),
        Sgt => Some(Range { min: bound + 1, ..all }),
        Sge => Some(Range { min: bound, ..all }),
        _ => None,
    }
}
