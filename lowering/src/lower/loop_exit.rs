//! The test that ends a counted loop.
//!
//! `ptxas` unrolls a loop, and so overlaps the loads of its trips, if a counter is compared with a bound after it has taken a
//! constant step. But it takes the distance to a signed bound, and a few steps together, to fit the counter's type.
//! Otherwise its loop ends early or never. So it only gets to see such a test where both do.

use crate::ptx::{BinaryOp, Class, Comparison, Function, Reg};

/// `ptxas` unrolls far fewer than `2^UNROLL_BITS` times.
const UNROLL_BITS: u32 = 8;

/// Signed integers of one class. The step is positive.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub lower: Reg,
    pub upper: Reg,
    pub step: Reg,
}

pub(super) struct Exit {
    bounds: Bounds,
    form: Form,
}

enum Form {
    /// A test before the counter changes, which keeps the loop rolled.
    Rolled,
    /// The counter is never negative, so without a sign it has room for the step past the bound.
    Unsigned,
    /// A second counter, this variable, numbers the trips.
    Trips(Reg),
}

impl Exit {
    /// Emits what the test needs before the loop.
    pub(super) fn new(f: &mut Function, bounds: Bounds, may_unroll: bool) -> Self {
        let class = f.class(bounds.step);
        let has_short_step =
            f.as_const(bounds.step).is_some_and(|step| (1..=class.ones() >> UNROLL_BITS).contains(&step));
        let form = if !may_unroll || !has_short_step || class == Class::B16 {
            Form::Rolled
        } else if f.is_non_negative(bounds.lower) {
            Form::Unsigned
        } else {
            let zero = f.constant(class, 0);
            Form::Trips(f.copy(zero))
        };
        Self { bounds, form }
    }

    /// Whether the loop goes on from `index` to `next`. The caller then sets its counter, and branches.
    pub(super) fn goes_on(self, f: &mut Function, index: Reg, next: Reg) -> Reg {
        let Bounds { lower, upper, step } = self.bounds;
        let (signed, unsigned) = (f.class(index).int(true), f.class(index).int(false));
        match self.form {
            Form::Rolled => {
                // A longer step than 1 can carry `next` past the largest integer, so compare it with what is left instead.
                let again = if f.as_const(step) == Some(1) {
                    f.compare(Comparison::Lt, signed, next, upper)
                } else {
                    let left = f.binary(BinaryOp::Sub, signed, upper, index);
                    f.compare(Comparison::Gt, unsigned, left, step)
                };
                f.place(again);
                again
            }
            Form::Unsigned => f.compare(Comparison::Lt, unsigned, next, upper),
            Form::Trips(counter) => {
                let length = f.binary(BinaryOp::Sub, signed, upper, lower);
                let last_distance = f.add_const(length, u64::MAX);
                let later_trips = f.binary(BinaryOp::Div, unsigned, last_distance, step);
                let (trips, before) = (f.add_const(later_trips, 1), f.current(counter));
                let done = f.add_const(before, 1);
                f.assign(&[counter], &[done]);
                f.compare(Comparison::Lt, unsigned, done, trips)
            }
        }
    }
}
