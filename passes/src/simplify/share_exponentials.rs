//! `warploom-share-exponentials`: computes one exponential where an online softmax has two.
//!
//! ```text
//! %m = maximum %a, %b                 %far = exp -|%a - %b|
//! %x = exp (%a - %m)                  %near = %m * 0 + 1
//! %y = exp (%b - %m)                  %x = select %m is %a, %near, %far
//!                                     %y = select %m is %a, %far, %near
//! ```
//!
//! The maximum is one of its operands, so one of the two is `exp(m - m)`: 1, or NaN where `m` is not finite. The other is
//! that of the smaller operand less the greater. If either operand is NaN, so is that difference in any order.

use warploom_dialect::libdevice::Function;
use warploom_dialect::number::encode;
use warploom_dialect::ops::{CmpF, ExternElementwise, FloatPredicate, OrI, Rounding, SubF};
use warploom_dialect::{Builder, Ir, NewOp, Op, Opcode, Type, Value};

pub fn run(ir: &mut Ir) {
    // Between dots, later passes look for these exponentials as they are written.
    let has_dots = ir.may_have(Opcode::Dot) || ir.may_have(Opcode::DotScaled);
    if has_dots || !(ir.may_have(Opcode::Exp) || ir.may_have(Opcode::ExternElementwise)) {
        return;
    }
    for difference in ir.root().find_all::<SubF>(ir) {
        if let Some(pair) = Pair::starting_at(ir, difference) {
            pair.share(ir);
        }
    }
}

/// A value that is the greater of two. If either is NaN, it is one of the two or NaN.
struct Maximum {
    value: Value,
    operands: [Value; 2],
    /// True where it is the first operand, if the kernel has computed that.
    takes_first: Option<Value>,
}

impl Maximum {
    fn of(ir: &Ir, value: Value) -> Option<Self> {
        let op = value.op(ir)?;
        match (op.opcode(ir), op.operands(ir)) {
            (Opcode::MaxNumF | Opcode::MaximumF, &[a, b]) => Some(Self { value, operands: [a, b], takes_first: None }),
            (Opcode::Select, &[condition, a, b]) if is_greater(ir, condition, [a, b]) => {
                Some(Self { value, operands: [a, b], takes_first: Some(condition) })
            }
            _ => None,
        }
    }
}

/// Whether `condition` is true where `a > b` and false where `a < b`. It may be either where they are equal or NaN.
fn is_greater(ir: &Ir, condition: Value, [a, b]: [Value; 2]) -> bool {
    use FloatPredicate::*;
    let comparison = |value: Value| value.defining_op::<CmpF>(ir).map(|op| (op.predicate(ir), op.lhs(ir), op.rhs(ir)));
    let orders = |value: Value| match comparison(value) {
        Some((Ogt | Oge | Ugt | Uge, lhs, rhs)) => (lhs, rhs) == (a, b),
        Some((Olt | Ole | Ult | Ule, lhs, rhs)) => (lhs, rhs) == (b, a),
        _ => false,
    };
    let tests_for_nan =
        |value: Value| matches!(comparison(value), Some((Une | Uno, lhs, rhs)) if lhs == rhs && [a, b].contains(&lhs));
    match condition.defining_op::<OrI>(ir).map(|either| (either.lhs(ir), either.rhs(ir))) {
        Some((lhs, rhs)) => orders(lhs) && tests_for_nan(rhs) || tests_for_nan(lhs) && orders(rhs),
        None => orders(condition),
    }
}

/// The exponentials of each operand of a maximum less that maximum.
struct Pair {
    maximum: Maximum,
    exponentials: [Op; 2],
}

impl Pair {
    /// The pair in which `difference` is that of the first operand.
    fn starting_at(ir: &Ir, difference: SubF) -> Option<Self> {
        let first = exponential_of(ir, difference)?;
        let maximum = Maximum::of(ir, difference.rhs(ir))?;
        let [a, b] = maximum.operands;
        if difference.lhs(ir) != a || a == b || !matches!(a.element(ir), Type::F32 | Type::F64) {
            return None;
        }
        let differences = maximum.value.users(ir).filter_map(|user| user.view::<SubF>(ir));
        let is_alike = |&second: &Op| {
            (second.opcode(ir), second.attrs(ir), second.block(ir))
                == (first.opcode(ir), first.attrs(ir), first.block(ir))
        };
        let of_second = differences.filter(|other| other.operands(ir) == [b, maximum.value]);
        let second = of_second.filter_map(|other| exponential_of(ir, other)).find(is_alike)?;
        Some(Self { maximum, exponentials: [first, second] })
    }

    fn share(self, ir: &mut Ir) {
        let Self { maximum: Maximum { value, operands: [first, second], takes_first }, exponentials } = self;
        let earlier = exponentials[usize::from(exponentials[1].is_before(ir, exponentials[0]))];
        let (ty, kind) = (value.ty(ir), value.element(ir).as_float(ir).expect("a maximum of floats is one"));
        let b = &mut Builder::before(ir, earlier);

        let difference = b.binary(Opcode::SubF, first, second);
        let distance = b.simple(Opcode::AbsF, ty, &[difference]);
        let exponent = b.simple(Opcode::NegF, ty, &[distance]);
        let far = b.insert(NewOp { operands: [exponent][..].into(), ..NewOp::like(b.ir, earlier) }).result(b.ir);
        let [zero, one] = [0.0, 1.0].map(|number| b.constant(ty, encode(kind, number, Rounding::NearestEven)));
        let near = b.simple(Opcode::Fma, ty, &[value, zero, one]);

        let takes_first = takes_first.unwrap_or_else(|| {
            let flags = ty.with_element(b.ir, Type::I1);
            CmpF::build(b, flags, value, first, FloatPredicate::Oeq).out(b.ir)
        });
        let results = [b.select(takes_first, near, far), b.select(takes_first, far, near)];
        exponentials.into_iter().zip(results).for_each(|(op, result)| ir.replace_op(op, &[result]));
    }
}

/// The exponential that is the only user of `difference`.
fn exponential_of(ir: &Ir, difference: SubF) -> Option<Op> {
    let user = difference.out(ir).only_use(ir)?.op;
    let calls_exp = |call: ExternElementwise| call.is_pure(ir) && matches!(call.function(ir), Ok(Function::Exp));
    (user.opcode(ir) == Opcode::Exp || user.view(ir).is_some_and(calls_exp)).then_some(user)
}
