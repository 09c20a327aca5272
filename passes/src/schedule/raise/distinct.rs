//! Proving that no two elements of an access have the same address, because its steps are constants that nest.

use warploom_dialect::ops::For;
use warploom_dialect::{Ir, Type, Value};

use super::formula::{Reader, TRIP};
use super::polynomial::{Atom, Polynomial};

/// Offsets may wrap in 32 bits, which keeps them distinct only while all of them span no more than that.
const MAX_SPAN: u64 = 1 << 32;
/// Below this, an index that a mask compares has not wrapped.
const MAX_INDEX: u64 = 1 << 31;

/// Whether no two elements of a vector or a matrix of pointers are equal where `mask` is true. With `over`, that holds for
/// all trips of one run of that loop together.
pub fn has_distinct_addresses(ir: &Ir, pointers: Value, mask: Option<Value>, over: Option<For>) -> bool {
    span_of(ir, pointers, mask, over).is_some_and(|span| span <= MAX_SPAN)
}

/// How many elements the addresses range over, if they are distinct.
fn span_of(ir: &Ir, pointers: Value, mask: Option<Value>, over: Option<For>) -> Option<u64> {
    let shape = Some(pointers.shape(ir)).filter(|shape| shape.len() <= TRIP)?;
    let mut reader = Reader::new(ir, over);
    let formula =
        reader.formula(pointers, (0..shape.len()).map(Some).collect()).filter(|_| reader.clamps.is_empty())?;
    let mut address = Polynomial::of(ir, &formula)?;

    let mut sizes: Vec<(usize, u64)> = shape.iter().map(|&size| size.into()).enumerate().collect();
    if let Some(for_op) = over {
        sizes.push((TRIP, most_trips(ir, for_op)?));
    }
    sizes.retain(|&(_, size)| size > 1);
    let with_step =
        |(position, size)| Some((address.take_coefficient(Atom::Position(position)).as_constant()?, position, size));
    let mut steps: Vec<(i64, usize, u64)> = sizes.into_iter().map(with_step).collect::<Option<_>>()?;
    steps.sort_unstable_by_key(|&(step, ..)| step.unsigned_abs());
    let changes = |atom: Atom| match atom {
        Atom::Scalar(value) => over.is_some_and(|for_op| for_op.defines_inside(ir, value)),
        Atom::Trips(counted) => over.is_some_and(|for_op| *for_op == counted),
        Atom::Position(_) => false,
    };
    if address.atoms().any(changes) {
        return None;
    }

    let limits = mask.map_or_else(Vec::new, |mask| limits_of(ir, mask, over));
    let (mut span, mut offset, mut is_ascending) = (1, Polynomial::default(), true);
    for (step, position, size) in steps {
        span = step.unsigned_abs().checked_mul(size).filter(|_| step.unsigned_abs() >= span)?;
        offset = offset.plus(&Polynomial::atom(Atom::Position(position)).times(&Polynomial::constant(step))?)?;
        is_ascending &= step > 0;
        // A row's last block may reach into the next row, where its mask is false.
        let limit = limits.iter().find(|(index, _)| *index == offset && is_ascending && span <= MAX_INDEX);
        span = limit.map_or(span, |&(_, limit)| span.min(limit));
    }
    Some(span)
}

fn most_trips(ir: &Ir, for_op: For) -> Option<u64> {
    for_op.trip_count(ir).or_else(|| {
        let (lower, step) = (for_op.lower(ir), for_op.step(ir).constant_int(ir).filter(|&step| step > 0)?);
        let counts_up_in_32_bits = lower.ty(ir) == Type::I32 && lower.constant_int(ir)? >= 0;
        counts_up_in_32_bits.then(|| MAX_INDEX.div_ceil(step as u64))
    })
}

/// The indices that `mask` keeps below a constant, each with that constant.
fn limits_of(ir: &Ir, mask: Value, over: Option<For>) -> Vec<(Polynomial, u64)> {
    let mut reader = Reader::new(ir, over);
    let bounds = reader.conjuncts(mask, (0..mask.shape(ir).len()).map(Some).collect());
    let sides =
        bounds.iter().flatten().filter(|_| reader.clamps.is_empty()).filter_map(|bound| Polynomial::sides(ir, bound));
    let as_limit =
        |limit: Polynomial| u64::try_from(limit.as_constant()?).ok().filter(|&limit| (1..MAX_INDEX).contains(&limit));
    sides.filter_map(|[index, limit]| Some((index, as_limit(limit)?))).collect()
}
