//! The promises that a kernel's author makes with `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy`.

pub use warploom_dialect::ops::{CONSTANCY, CONTIGUITY, DIVISIBILITY};
use warploom_dialect::{Attr, AttrKind, Ir, Op, Value};

use super::info::{AxisInfo, power_dividing};

/// The attributes that hold hints, on an op for its only result or on a function's parameter.
pub const HINTS: [&str; 3] = [CONTIGUITY, DIVISIBILITY, CONSTANCY];

/// Whether `op` promises something about its result, which replacing the op would lose.
pub fn has_hints(ir: &Ir, op: Op) -> bool {
    op.attrs(ir).iter().any(|(name, _)| HINTS.contains(&name.as_str(ir)))
}

pub fn remove_hints(ir: &mut Ir, op: Op) {
    HINTS.into_iter().for_each(|name| ir.remove_attr(op, name));
}

/// Repeats the hints of `from` for `value`, which replaces its only result.
pub fn copy_hints(ir: &mut Ir, from: Op, value: Value) {
    let Some(to) = value.op(ir).filter(|&to| to.results(ir).len() == 1) else { return };
    for name in HINTS {
        if let Some(hint) = from.attr(ir, name) {
            ir.set_attr(to, name, hint);
        }
    }
}

/// The power of two that a hint gives for `dim`.
fn read(ir: &Ir, hint: Attr, dim: usize) -> Option<u32> {
    let number = match hint.kind(ir) {
        AttrKind::Dense { elements, .. } if elements.len() > 1 => *elements.get(dim)?,
        _ => hint.as_int(ir)? as u64,
    };
    (number != 0).then(|| power_dividing(number))
}

impl AxisInfo {
    /// Adds the hints that `find` gives by name, for a value of `shape`.
    pub(super) fn hinted(mut self, ir: &Ir, shape: &[u32], find: impl Fn(&str) -> Option<Attr>) -> Self {
        let [contiguity, divisibility, constancy] = HINTS.map(find);
        let divisibility = divisibility.filter(|_| contiguity.is_some() || !self.understated || shape.is_empty());
        let proved = self.element_divisibility();
        for (dim, axis) in self.axes.iter_mut().enumerate() {
            let size = power_dividing(shape.get(dim).map_or(1, |&size| size.into()));
            let promised = |hint: Option<Attr>| hint.and_then(|hint| read(ir, hint, dim)).unwrap_or(1);
            axis.contiguity = axis.contiguity.max(promised(contiguity).min(size));
            axis.constancy = axis.constancy.max(promised(constancy).min(size));
            axis.divisibility = axis.divisibility.max(promised(divisibility));
        }
        // Authors write `[16, 16]` for rows that start at multiples of 16. Read strictly, the entry of the dimension
        // that has no runs would speak of every element of a row.
        if self.axes.iter().any(|axis| axis.contiguity > 1) {
            for axis in self.axes.iter_mut().filter(|axis| axis.contiguity == 1) {
                axis.divisibility = axis.divisibility.min(self.step.max(proved));
            }
        }
        self
    }
}
