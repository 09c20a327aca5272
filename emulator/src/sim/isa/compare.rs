//! Comparison and selection.

use crate::sim::decoder::{Decoder, lanewise, pure};
use crate::sim::machine::{LANES, Row};
use crate::sim::program::Action;
use crate::sim::types::{Type, field, low_bits};
use crate::sim::{Result, ensure, fault};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// The comparison of `setp` and `set`, and its combination with a third operand.
#[derive(Clone, Copy)]
struct Comparison {
    ty: Type,
    /// The outcomes for which it holds.
    accepted: u8,
    flush: bool,
    /// A truth table indexed by `2 * outcome + third operand`.
    combination: Option<u8>,
}

impl Comparison {
    /// Consumes the modifiers and the sources.
    fn decode(d: &mut Decoder, ty: Type) -> Result<Self> {
        let ordered = |name| match name {
            "eq" => Some(EQUAL),
            "ne" => Some(LESS | GREATER),
            "lt" | "lo" => Some(LESS),
            "le" | "ls" => Some(LESS | EQUAL),
            "gt" | "hi" => Some(GREATER),
            "ge" | "hs" => Some(GREATER | EQUAL),
            "num" => Some(LESS | EQUAL | GREATER),
            "nan" => Some(UNORDERED),
            _ => None,
        };
        let accepted = d.modifier(|name| ordered(name).or_else(|| Some(ordered(name.strip_suffix('u')?)? | UNORDERED)));
        let accepted = accepted.ok_or_else(|| fault!(Syntax, "the comparison is missing"))?;
        d.source(ty)?;
        d.source(ty)?;
        let combination = match d.any_of(&["and", "or", "xor"]) {
            None => None,
            Some(operation) => Some(match (operation, d.predicate()?.negated) {
                ("and", false) => 0b1000,
                ("and", true) => 0b0100,
                ("or", false) => 0b1110,
                ("or", true) => 0b1101,
                (_, false) => 0b0110,
                (_, true) => 0b1001,
            }),
        };
        Ok(Self { ty, accepted, flush: d.flag("ftz"), combination })
    }

    #[inline]
    fn holds(self, a: u64, b: u64) -> bool {
        let order = match self.ty.format() {
            Some(format) => {
                let value = |bits| format.decode(if self.flush { format.flush(bits) } else { bits });
                value(a).partial_cmp(&value(b))
            }
            None => Some(self.ty.integer(a).cmp(&self.ty.integer(b))),
        };
        self.accepted & order.map_or(UNORDERED, |order| 1 << (order as i8 + 1)) != 0
    }

    /// The two results in a lane: those of both halves of a pair, or else the outcome and its negation.
    #[inline]
    fn results(self, inputs: &[&Row], lane: usize) -> [u64; 2] {
        let (a, b) = (inputs[0][lane], inputs[1][lane]);
        let first = self.holds(a, b);
        let second = match self.ty {
            Type::Pair(format) => self.holds(a >> format.width(), b >> format.width()),
            _ => !first,
        };
        [first, second].map(u64::from).map(|outcome| match self.combination {
            Some(table) => field(table.into(), (2 * outcome + inputs[2][lane]) as u32, 1),
            None => outcome,
        })
    }
}

pub fn setp(d: &mut Decoder) -> Result<Action> {
    let ty = d.ty()?;
    d.destination_and_predicate(Type::Pred)?;
    let comparison = Comparison::decode(d, ty)?;
    pure(move |inputs, outputs, _| {
        (0..LANES).for_each(|lane| [outputs[0][lane], outputs[1][lane]] = comparison.results(inputs, lane));
    })
}

pub fn set(d: &mut Decoder) -> Result<Action> {
    let (result, ty) = (d.ty()?, d.ty()?);
    d.destination(result)?;
    let comparison = Comparison::decode(d, ty)?;
    let is_pair = matches!(ty, Type::Pair(_));
    let width = if is_pair { result.bits() / 2 } else { result.bits() };
    let truth = result.format().map_or(low_bits(width), |format| format.nearest(1.0));
    pure(move |inputs, outputs, _| {
        outputs[0] = std::array::from_fn(|lane| {
            let [low, high] = comparison.results(inputs, lane).map(|holds| holds * truth);
            if is_pair { low | high << width } else { low }
        });
    })
}

pub fn selp(d: &mut Decoder) -> Result<Action> {
    let ty = d.ty()?;
    d.signature(ty, [ty; 2])?;
    let negated = d.predicate()?.negated;
    lanewise(move |[a, b, choice]| if (choice != 0) != negated { a } else { b })
}

pub fn testp(d: &mut Decoder) -> Result<Action> {
    let ty = d.ty()?;
    let format = ty.format().ok_or_else(|| fault!(Syntax, "expected a float type"))?;
    ensure!(format.width() >= 32, Syntax, "expected .f32 or .f64");
    let test: fn(f64, bool) -> bool =
        match d.one_of(&["finite", "infinite", "number", "notanumber", "normal", "subnormal"])? {
            "finite" => |value, _| value.is_finite(),
            "infinite" => |value, _| value.is_infinite(),
            "number" => |value, _| !value.is_nan(),
            "notanumber" => |value, _| value.is_nan(),
            // The manual counts zero as normal.
            "normal" => |value, subnormal| value.is_finite() && !subnormal,
            _ => |_, subnormal| subnormal,
        };
    d.map(Type::Pred, [ty], move |[a]| test(format.decode(a), format.flush(a) != a).into())
}
