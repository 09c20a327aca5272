//! The file that says how large each corpus kernel is launched, and what its buffers hold.

use serde::Deserialize;
use warploom_dialect::ops::Rounding;
use warploom_dialect::{Ir, Type, number};

/// Random buffers repeat after this prime number of elements, so that no power-of-two slip finds the same value.
const PERIOD: usize = 262_139;
/// All ones: NaN in every float format, and -1 as an integer.
pub const POISON: u8 = 0xff;

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    pub warps: u32,
    pub stages: u32,
    pub grid: [u32; 3],
    /// On the relative distance from the interpreter's results.
    pub tolerance: f64,
    pub args: Vec<Arg>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arg {
    Scalar(f64),
    Values(Vec<f64>),
    /// A count and a standard deviation.
    Normal(usize, f64),
    /// A count, and a range that leaves out its end. Integers are rounded down.
    Uniform(usize, f64, f64),
    /// An output that is written whole, and poisoned first.
    Output(usize),
    /// An output that is added to, and zeroed first.
    Sum(usize),
}

impl Arg {
    pub fn is_written(&self) -> bool {
        matches!(self, Self::Output(_) | Self::Sum(_))
    }

    /// The bytes to pass, for elements of type `element`.
    pub fn contents(&self, ir: &Ir, element: Type, rng: &mut fastrand::Rng) -> Vec<u8> {
        let size = element.element_bytes(ir) as usize;
        let encode = |value: f64| {
            let float = element.as_float(ir).map(|kind| number::encode(kind, value, Rounding::NearestEven));
            float.unwrap_or(value.floor() as i64 as u64).to_le_bytes().into_iter().take(size)
        };
        let mut random = |count: usize, draw: &dyn Fn(f64, f64) -> f64| {
            let period: Vec<u8> = (0..count.min(PERIOD)).flat_map(|_| encode(draw(rng.f64(), rng.f64()))).collect();
            let mut bytes = period.repeat(count.div_ceil(PERIOD));
            bytes.truncate(count * size);
            bytes
        };
        match *self {
            Self::Scalar(value) => encode(value).collect(),
            Self::Values(ref values) => values.iter().copied().flat_map(encode).collect(),
            Self::Normal(count, deviation) => random(count, &|u, v| deviation * box_muller(u, v)),
            Self::Uniform(count, low, high) => random(count, &|u, _| low + u * (high - low)),
            Self::Output(count) => vec![POISON; count * size],
            Self::Sum(count) => vec![0; count * size],
        }
    }
}

/// A standard normal value from two uniform ones below 1.
pub fn box_muller(u: f64, v: f64) -> f64 {
    (-2.0 * (1.0 - u).ln()).sqrt() * (std::f64::consts::TAU * v).cos()
}

/// The value of one stored element.
pub fn decode(ir: &Ir, element: Type, bytes: &[u8]) -> f64 {
    let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let unused = 64 - 8 * bytes.len();
    element.as_float(ir).map_or(((bits << unused) as i64 >> unused) as f64, |kind| number::decode(kind, bits))
}
