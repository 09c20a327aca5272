//! Rewrites the conversions of 8-bit floats that a target lacks with integer ops, and their arithmetic in f32.

use warploom_dialect::number::{Format, Specials};
use warploom_dialect::ops::{FpToFp, Rounding};
use warploom_dialect::{Diagnostic, FloatKind, Ir, Opcode, Target, Type};

use super::expr::{Expr, Site, expand_each};

const NEAREST: Rounding = Rounding::NearestEven;

/// A module that names its own target is expanded for that one.
pub fn run(ir: &mut Ir, target: Target) -> Result<(), Diagnostic> {
    let hardware = Hardware(ir.target().unwrap_or(target));
    expand_each(ir, |site, operands| Ok(hardware.expand(site, operands)))
}

#[derive(Clone, Copy)]
struct Hardware(Target);

/// A float type, and its format.
type Float = (Type, FloatKind);

impl Hardware {
    /// Whether lowering has this conversion.
    fn converts(self, from: FloatKind, to: FloatKind, rounding: Rounding) -> bool {
        use FloatKind::*;
        match (from, to) {
            (F8E4M3FN | F8E5M2, _) => self.0.has_fp8_conversions() && to.bits() > 8,
            (_, F8E4M3FN | F8E5M2) => self.0.has_fp8_conversions() && from.bits() > 8 && rounding == NEAREST,
            _ => from.bits() > 8 && to.bits() > 8,
        }
    }

    fn expand<'e>(self, site: Site<'e>, operands: &[Expr<'e>]) -> Option<Expr<'e>> {
        use Opcode::*;
        let &x = operands.first()?;
        let result = site.inspect(|ir| site.result.as_float(ir)).map(|kind| (site.result, kind));
        match site.opcode {
            FpToFp | ExtF | TruncF => {
                let rounding = site.inspect(|ir| site.op.view::<self::FpToFp>(ir)?.rounding(ir)).unwrap_or_default();
                let to = result.filter(|&(_, to)| !self.converts(x.kind(), to, rounding))?;
                Some(self.convert(x, to, rounding))
            }
            SIToFP | UIToFP => {
                let to = result.filter(|&(_, to)| to.bits() == 8)?;
                Some(self.convert(widen_integer(x, site.opcode), to, NEAREST))
            }
            // These only move bits, or are the user's own code.
            Select | Lookup | Bitcast | ArithBitcast | InlineAsm | MapElementwise | ExternElementwise => None,
            _ if x.float()?.bits() > 8 => None,
            _ => {
                let promote = |&operand| self.convert(operand, (Type::F32, FloatKind::F32), NEAREST);
                let promoted: Vec<_> = operands.iter().map(promote).collect();
                Some(match result {
                    Some(to) => self.convert(site.repeat(&promoted, Type::F32), to, NEAREST),
                    None => site.repeat(&promoted, site.result),
                })
            }
        }
    }

    fn convert<'e>(self, x: Expr<'e>, to: Float, rounding: Rounding) -> Expr<'e> {
        match x.kind() {
            from if from == to.1 => x,
            from if self.converts(from, to.1, rounding) => x.convert(to.0, rounding),
            FloatKind::F32 | FloatKind::F64 => narrow(x, to, rounding),
            // Each first step is exact.
            from if self.converts(from, FloatKind::F32, NEAREST) => {
                self.convert(x.convert(Type::F32, NEAREST), to, rounding)
            }
            _ => self.convert(widen(x, to.1), to, rounding),
        }
    }
}

/// An 8-bit float as an `f16` or an `f32`, whichever is the shorter way to `wanted`.
fn widen(x: Expr<'_>, wanted: FloatKind) -> Expr<'_> {
    let (from, code) = (x.format(), x.bits());
    if x.kind() == FloatKind::F8E5M2 {
        return (code.resize(16, Opcode::ExtUI) << 8).bitcast(Type::F16);
    }
    // The highest exponent of E5M2FNUZ holds numbers, and that of f16 does not.
    let (carrier, kind) = match wanted == FloatKind::F16 && from.exponent_bits < 5 {
        true => (Type::F16, FloatKind::F16),
        false => (Type::F32, FloatKind::F32),
    };
    // With the fields lined up, only the bias is wrong, for subnormals too.
    let to = Format::of(kind);
    let shift = to.fraction_bits - from.fraction_bits;
    let fields = (code.resize(kind.bits(), Opcode::ExtSI) << shift) & (to.sign_bit() | 0x7f << shift);
    let value = fields.bitcast(carrier) * 2f64.powi(to.bias - from.bias);
    let candidate = if from.specials == Specials::NegativeZeroIsNan { code } else { code & from.nan() };
    value.unless(candidate.eq(from.nan()), f64::NAN)
}

/// An `f32` or `f64` in an 8-bit format, as `number::encode` rounds it.
fn narrow<'e>(x: Expr<'e>, (element, kind): Float, rounding: Rounding) -> Expr<'e> {
    let (from, to, size) = (x.format(), Format::of(kind), x.abs());
    let (magnitude, dropped) = (size.bits(), from.fraction_bits - to.fraction_bits);

    // Rounding carries from the fraction into the exponent by itself.
    let rebias = (u64::from((from.bias - to.bias).unsigned_abs()) << from.fraction_bits).wrapping_neg();
    let mut code = match rounding {
        Rounding::NearestEven => {
            magnitude + rebias.wrapping_add((1 << (dropped - 1)) - 1) + ((magnitude >> dropped) & 1)
        }
        Rounding::TowardZero => magnitude + rebias,
    } >> dropped;

    let (least_normal, step) = (2f64.powi(1 - to.bias), 2f64.powi(1 - to.bias - to.fraction_bits as i32));
    let subnormal = match rounding {
        Rounding::NearestEven => {
            // The last bit of this number is worth one step, so adding it rounds to whole steps.
            let anchor = size.constant(step * 2f64.powi(from.fraction_bits as i32));
            (size + anchor).bits() - anchor.bits()
        }
        Rounding::TowardZero => (size * step.recip()).to_integer(),
    };
    code = code.unless(size.lt(least_normal), subnormal).min(to.max_finite());

    let mut signed = code | ((x.bits() >> (x.width() - kind.bits())) & to.sign_bit());
    if to.specials == Specials::NegativeZeroIsNan {
        signed = signed.unless(code.eq(0), 0);
    }
    signed.unless(x.ne(x), to.nan()).resize(kind.bits(), Opcode::ExtUI).bitcast(element)
}

/// An integer as a float that rounds to any narrow format as the integer itself would.
fn widen_integer(x: Expr<'_>, conversion: Opcode) -> Expr<'_> {
    match x.width() {
        ..=16 => x.cast(conversion, Type::F32),
        17..=32 => x.cast(conversion, Type::F64),
        _ => {
            // Where f64 would round, the low bits are folded into one that only says they were there.
            let (x, low) =
                (x.resize(64, if conversion == Opcode::SIToFP { Opcode::ExtSI } else { Opcode::ExtUI }), 0x7ffu64);
            let (exact, folded) = (x.cast(conversion, Type::F64), (x | ((x & low) + low)) & !low);
            exact.unless(exact.abs().ge(2f64.powi(53)), folded.cast(conversion, Type::F64))
        }
    }
}
