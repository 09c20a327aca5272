//! Ops that work on each element alone.

use warploom_dialect::ops::{self, PropagateNan};
use warploom_dialect::{Op, OpView, Opcode, Type, Value, number};

use super::Result;
use super::datum::{Data, Datum};
use super::float::{self, Float};
use super::integer::{Int, floor_div};
use super::machine::Machine;

impl Machine<'_> {
    pub fn elementwise(&self, op: Op) -> Result<Datum> {
        use Opcode::*;
        let ir = self.ir;
        match op.opcode(ir) {
            Select => self.select(OpView::wrap(op)),
            RareSelect => self.map(op, |[condition, rare, usual]| if condition != 0 { rare } else { usual }),
            Lookup => self.lookup(OpView::wrap(op)),
            ExternElementwise => self.call_libdevice(OpView::wrap(op)),
            InlineAsm => self.inline_asm(OpView::wrap(op)),
            ArithBitcast | Bitcast => Ok(self.datum(op.operand(ir, 0)).clone()),
            AddPtr => {
                let size = op.result(ir).element(ir).pointee(ir).map_or(0, |pointee| pointee.element_bytes(ir));
                let offset = Int::of(ir, op.operand(ir, 1));
                self.map(op, |[base, count]| base.wrapping_add_signed(offset.signed(count).wrapping_mul(size.into())))
            }
            _ => match op.operand(ir, 0).element(ir).as_float(ir) {
                Some(kind) => self.on_floats(op, Float(kind)),
                None => self.on_integers(op, Int::of(ir, op.operand(ir, 0))),
            },
        }
    }

    /// Applies `f` to the bits of each tuple of operand elements, and cuts what it gives to the result's width.
    pub fn map<const N: usize>(&self, op: Op, f: impl Fn([u64; N]) -> u64) -> Result<Datum> {
        let operands = op.operands(self.ir).iter().map(|&operand| self.elements(operand));
        let operands = operands.collect::<Result<smallvec::SmallVec<[_; 3]>>>()?;
        let operands: [&[u64]; N] = std::array::from_fn(|index| &*operands[index]);
        let result = Int::of(self.ir, op.result(self.ir));
        Ok((0..operands[0].len()).map(|index| result.wrap(f(operands.map(|operand| operand[index])))).collect())
    }

    /// The low and the high half.
    pub fn full_product(&self, op: Op) -> Result<Data> {
        let (int, is_signed) = (Int::of(self.ir, op.operand(self.ir, 0)), op.opcode(self.ir) == Opcode::MulSIExtended);
        let value = |bits: u64| if is_signed { int.signed(bits).into() } else { bits.into() };
        let (lhs, rhs) = (self.elements(op.operand(self.ir, 0))?, self.elements(op.operand(self.ir, 1))?);
        let pairs = lhs.iter().zip(&*rhs);
        let low = pairs.clone().map(|(a, &b)| int.wrap(a.wrapping_mul(b))).collect();
        Ok([low, pairs.map(|(&a, &b)| int.high_product(value(a), value(b))).collect()].into_iter().collect())
    }

    /// Like [`Machine::map`], when the operands and the result are all of one float type.
    pub fn map_floats<const N: usize>(&self, op: Op, f: impl Fn([f64; N]) -> f64) -> Result<Datum> {
        let float = self.float(op, op.result(self.ir))?;
        self.map(op, |operands| float.encode(f(operands.map(|bits| float.decode(bits)))))
    }

    /// The format of the elements of `value`, an operand or a result of `op`.
    pub fn float(&self, op: Op, value: Value) -> Result<Float> {
        value.element(self.ir).as_float(self.ir).map(Float).ok_or_else(|| self.unsupported(op))
    }

    fn on_integers(&self, op: Op, int: Int) -> Result<Datum> {
        use Opcode::*;
        let ir = self.ir;
        match op.opcode(ir) {
            AddI => self.map(op, |[a, b]| a.wrapping_add(b)),
            SubI => self.map(op, |[a, b]| a.wrapping_sub(b)),
            MulI => self.map(op, |[a, b]| a.wrapping_mul(b)),
            MulHiUI => self.map(op, |[a, b]| int.high_product(a.into(), b.into())),
            DivSI => self.map(op, |[a, b]| int.divide(a, b, |a, b| a / b)),
            RemSI => self.map(op, |[a, b]| int.divide(a, b, |a, b| a % b)),
            FloorDivSI => self.map(op, |[a, b]| int.divide(a, b, floor_div)),
            CeilDivSI => self.map(op, |[a, b]| int.divide(a, b, |a, b| -floor_div(-a, b))),
            DivUI => self.map(op, |[a, b]| a.checked_div(b).unwrap_or(u64::MAX)),
            RemUI => self.map(op, |[a, b]| a.checked_rem(b).unwrap_or(u64::MAX)),
            CeilDivUI => self.map(op, |[a, b]| if b == 0 { u64::MAX } else { a.div_ceil(b) }),
            AndI => self.map(op, |[a, b]| a & b),
            OrI => self.map(op, |[a, b]| a | b),
            XorI => self.map(op, |[a, b]| a ^ b),
            ShlI => self.map(op, |[a, b]| if b < 64 { a << b } else { 0 }),
            ShrUI => self.map(op, |[a, b]| if b < 64 { a >> b } else { 0 }),
            ShrSI => self.map(op, |[a, b]| (int.signed(a) >> b.min(63)) as u64),
            MinSI => self.map(op, |[a, b]| int.signed_min(a, b)),
            MaxSI => self.map(op, |[a, b]| int.signed_max(a, b)),
            MinUI => self.map(op, |[a, b]| a.min(b)),
            MaxUI => self.map(op, |[a, b]| a.max(b)),
            AbsI => self.map(op, |[a]| int.signed(a).unsigned_abs()),
            CmpI => {
                let predicate = ops::CmpI::wrap(op).predicate(ir);
                self.map(op, |[a, b]| int.compare(predicate, a, b).into())
            }
            ExtSI | IndexCast => self.map(op, |[a]| int.signed(a) as u64),
            ExtUI | TruncI | IntToPtr | PtrToInt => self.map(op, |[a]| a),
            SIToFP => {
                let result = self.float(op, op.result(ir))?;
                self.map(op, |[a]| result.encode_integer(int.signed(a).into()))
            }
            UIToFP => {
                let result = self.float(op, op.result(ir))?;
                self.map(op, |[a]| result.encode_integer(a.into()))
            }
            _ => Err(self.unsupported(op)),
        }
    }

    fn on_floats(&self, op: Op, float: Float) -> Result<Datum> {
        use Opcode::*;
        let ir = self.ir;
        let unary = |f: fn(f64) -> f64| self.map_floats(op, |[a]| f(a));
        let binary = |f: fn(f64, f64) -> f64| self.map_floats(op, |[a, b]| f(a, b));
        let integer = Int::of(ir, op.result(ir));
        match op.opcode(ir) {
            AddF => self.map_floats(op, |[a, b]| a + b),
            SubF => self.map_floats(op, |[a, b]| a - b),
            MulF => self.map_floats(op, |[a, b]| a * b),
            DivF | PreciseDivF | ApproxDivF => self.map_floats(op, |[a, b]| a / b),
            Fma => self.map_floats(op, |[a, b, c]| float.fma(a, b, c)),
            MulSub => self.map(op, |[src, scale, offset, _]| {
                let product = float.encode(float.decode(src) * float.decode(scale));
                float.encode(float.decode(product) - float.decode(offset))
            }),
            ScaleTwice => self.map(op, |[src, first, second]| {
                let scaled = float.encode(float.decode(src) * float.decode(first));
                float.encode(float.decode(scaled) * float.decode(second))
            }),
            RemF => binary(libm::fmod),
            MinNumF => binary(float::min_num),
            MaxNumF => binary(float::max_num),
            MinimumF => binary(float::minimum),
            MaximumF => binary(float::maximum),
            ClampF => match ops::ClampF::wrap(op).propagate_nan(ir) {
                PropagateNan::None => {
                    self.map_floats(op, |[a, low, high]| float::min_num(float::max_num(a, low), high))
                }
                PropagateNan::All => self.map_floats(op, |[a, low, high]| float::minimum(float::maximum(a, low), high)),
            },
            NegF => self.map(op, |[a]| float.with_sign(a, !float.is_negative(a))),
            AbsF => self.map(op, |[a]| float.with_sign(a, false)),
            Ceil => unary(f64::ceil),
            Floor => unary(f64::floor),
            Trunc => unary(f64::trunc),
            RoundEven => unary(f64::round_ties_even),
            ApproxReciprocal => self.map(op, |[a]| float.approximate(f64::recip, a)),
            ApproxRsqrt => self.map(op, |[a]| float.approximate(|a| a.sqrt().recip(), a)),
            ApproxLog2 => self.map(op, |[a]| float.approximate(libm::log2, a)),
            ApproxSin => self.map(op, |[a]| float.approximate(libm::sin, a)),
            ApproxCos => self.map(op, |[a]| float.approximate(libm::cos, a)),
            Sqrt | PreciseSqrt => unary(f64::sqrt),
            Rsqrt => unary(|a| a.sqrt().recip()),
            Exp => unary(libm::exp),
            Exp2 => unary(libm::exp2),
            Log => unary(libm::log),
            Log2 => unary(libm::log2),
            Sin => unary(libm::sin),
            Cos => unary(libm::cos),
            Erf => unary(libm::erf),
            Tanh => unary(libm::tanh),
            CmpF => {
                let predicate = ops::CmpF::wrap(op).predicate(ir);
                self.map(op, |[a, b]| float::compare(predicate, float.decode(a), float.decode(b)).into())
            }
            FPToSI => self.map(op, |[a]| integer.signed_from(float.decode(a))),
            FPToUI => self.map(op, |[a]| integer.unsigned_from(float.decode(a))),
            ExtF | TruncF | FpToFp => {
                let Float(result) = self.float(op, op.result(ir))?;
                let rounding = op.view::<ops::FpToFp>(ir).and_then(|op| op.rounding(ir)).unwrap_or_default();
                self.map(op, |[a]| number::encode(result, float.decode(a), rounding))
            }
            _ => Err(self.unsupported(op)),
        }
    }

    fn select(&self, op: ops::Select) -> Result<Datum> {
        let ir = self.ir;
        if op.condition(ir).ty(ir).is_tensor(ir) {
            return self.map(*op, |[condition, a, b]| if condition != 0 { a } else { b });
        }
        Ok(self.datum(if self.is_true(op.condition(ir))? { op.if_true(ir) } else { op.if_false(ir) }).clone())
    }

    fn lookup(&self, op: ops::Lookup) -> Result<Datum> {
        let entries =
            op.entries(self.ir).iter().map(|&entry| Ok(self.elements(entry)?[0])).collect::<Result<Vec<_>>>()?;
        Ok(self.elements(op.indices(self.ir))?.iter().map(|&index| entries[index as usize % entries.len()]).collect())
    }

    /// Runs the one piece of assembly that compilers write themselves: the rounding that splits a `tf32x3` dot.
    fn inline_asm(&self, op: ops::InlineAsm) -> Result<Datum> {
        let ir = self.ir;
        let is_one_f32 = |values: &[Value]| matches!(values, [only] if only.element(ir) == Type::F32);
        let words = op.text(ir).as_str(ir).split([' ', '\t', '\n', ',', ';']).filter(|word| !word.is_empty());
        if !(words.eq(["cvt.rna.tf32.f32", "$0", "$1"]) && is_one_f32(op.args(ir)) && is_one_f32(op.outs(ir))) {
            return Err(op.error(ir, "the interpreter does not run inline assembly; try `--device sim`"));
        }
        self.map(*op, |[a]| if f32::from_bits(a as u32).is_nan() { 0x7fff_e000 } else { (a + 0x1000) & !0x1fff })
    }
}
