//! `mma.sync`, with and without block scales.

use super::matrix::{Element, Matrix, shape};
use crate::sim::decoder::{Decoder, Fit, pure};
use crate::sim::machine::{LANES, Row};
use crate::sim::program::Action;
use crate::sim::types::{B16, B32};
use crate::sim::{Result, ensure, fault};

pub fn decode(d: &mut Decoder) -> Result<Action> {
    d.sync_aligned()?;
    d.require(&["row", "col"])?;
    d.ignore(&["rn"]);
    let ([m, n, k], saturate) = (shape(d)?, d.flag("satfinite"));
    let kind = d.any_of(&["kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"]);
    let (result, mut a, mut b, addend) =
        (Element::decode(d)?, Element::decode(d)?, Element::decode(d)?, Element::decode(d)?);
    if kind.is_some_and(|kind| kind.ends_with("f8f6f4")) {
        (a, b) = (a.in_byte(), b.in_byte());
    }
    let steps_along_k = k / (4 * a.per_register());
    let valid = matches!((m, n), (8 | 16, 8))
        && a.bits == b.bits
        && k == steps_along_k * 4 * a.per_register()
        && matches!(steps_along_k, 1 | 2 | 4)
        && result.bits.min(addend.bits) >= 16;
    ensure!(valid, Syntax, "the simulator does not know this shape for these types");
    let count = |elements: usize, element: Element| elements / LANES / element.per_register();
    let (a_count, b_count, c_count) = (count(m * k, a), count(n * k, b), count(m * n, addend));
    d.destinations(count(m * n, result), result.register_type(), Fit::Exact)?;
    d.sources(a_count, a.register_type(), Fit::Exact)?;
    d.sources(b_count, b.register_type(), Fit::Exact)?;
    d.sources(c_count, addend.register_type(), Fit::Exact)?;
    let scales = d.flag("block_scale").then(|| Scales::decode(d, kind)).transpose()?;
    pure(move |inputs, outputs, _| {
        let (a_rows, rest) = inputs.split_at(a_count);
        let (b_rows, rest) = rest.split_at(b_count);
        let (c_rows, scale_rows) = rest.split_at(c_count);
        let (mut left, mut right) = (Matrix::from_operand(a_rows, a, m), Matrix::from_operand(b_rows, b, n));
        if let Some(scales) = scales {
            // A pair of lanes in each quad holds the scales of rows q and q + 8 of A; one lane, those of column q of B.
            scales.apply(&mut left, &scale_rows[..3], |row, selector| row % 8 * 4 + selector % 2 * 2 + row / 8);
            scales.apply(&mut right, &scale_rows[3..], |column, selector| column * 4 + selector % 4);
        }
        let mut sums = Matrix::from_accumulator(c_rows, addend, m);
        sums.accumulate(&left, &right, a);
        sums.into_accumulator(outputs, result, saturate);
    })
}

#[derive(Clone, Copy)]
struct Scales {
    element: Element,
    /// Scales along K.
    blocks: usize,
}

impl Scales {
    fn decode(d: &mut Decoder, kind: Option<&str>) -> Result<Self> {
        let blocks = match (d.any_of(&["scale_vec::1X", "scale_vec::2X", "scale_vec::4X"]), kind) {
            (Some("scale_vec::1X") | None, Some("kind::mxf8f6f4")) => 1,
            (Some("scale_vec::2X"), Some("kind::mxf4" | "kind::mxf4nvf4")) | (None, Some("kind::mxf4")) => 2,
            (Some("scale_vec::4X"), Some("kind::mxf4nvf4")) => 4,
            _ => return Err(fault!(Syntax, "the .scale_vec does not go with the .kind")),
        };
        for _ in 0..2 {
            d.sources(1, B32, Fit::Exact)?;
            d.sources(2, B16, Fit::Exact)?;
        }
        Ok(Self { element: Element::decode(d)?, blocks })
    }

    /// `operands` are the scales, the first byte to use, and the selector that `holder` turns into a row's lane.
    fn apply(self, matrix: &mut Matrix, operands: &[&Row], holder: impl Fn(usize, usize) -> usize) {
        let (words, first_byte, selector) = (operands[0], operands[1][0] as usize, operands[2][0] as usize);
        matrix.scale(self.blocks, |row, block| {
            self.element.value(words[holder(row, selector)] >> ((first_byte + block) % 4 * 8) & 0xff)
        });
    }
}
