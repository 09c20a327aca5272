//! Functions of each element.

use warploom_dialect::libdevice;
use warploom_dialect::ops::{ExternElementwise, InlineAsm};
use warploom_dialect::{self as dialect, Opcode, Type};

use crate::casts::Signs;
use crate::editor::Editor;
use crate::element::Kind;
use crate::handles::raw;
use crate::literals::{Term, term};
use crate::{Binary, Builder, Element, Operand, Result, Value};

/// Each row is a variant of `Unary`, the method that applies it, and its op on floats.
macro_rules! functions {
    ($($(#[$doc:meta])* $variant:ident $method:ident: $opcode:ident;)*) => {
        /// A function of one number. Integers have only `Neg` and `Abs`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Unary {
            /// The negative.
            Neg,
            $($(#[$doc])* $variant,)*
        }

        impl Unary {
            fn float_opcode(self) -> Opcode {
                match self {
                    Self::Neg => Opcode::NegF,
                    $(Self::$variant => Opcode::$opcode,)*
                }
            }
        }

        /// Functions of each element.
        impl Value<'_> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self) -> Self {
                self.unary(Unary::$variant)
            }
        )*}
    };
}

functions! {
    /// The magnitude.
    Abs abs: AbsF;
    /// Rounds down to a whole number.
    Floor floor: Floor;
    /// Rounds up to a whole number.
    Ceil ceil: Ceil;
    /// The square root, correctly rounded.
    Sqrt sqrt: Sqrt;
    /// e to this power.
    Exp exp: Exp;
    /// The natural logarithm.
    Log log: Log;
    /// The sine.
    Sin sin: Sin;
    /// The cosine.
    Cos cos: Cos;
    /// The hyperbolic tangent.
    Tanh tanh: Tanh;
    /// 2 to this power.
    Exp2 exp2: Exp2;
    /// The logarithm to base 2.
    Log2 log2: Log2;
    /// One over the square root.
    Rsqrt rsqrt: Rsqrt;
    /// The error function.
    Erf erf: Erf;
    /// Rounds to the nearest whole number, and a tie to the even one.
    RoundEven round_even: RoundEven;
    /// Rounds toward zero to a whole number.
    Trunc trunc: Trunc;
}

impl Editor {
    pub fn unary(&mut self, function: Unary, value: dialect::Value) -> Result<dialect::Value> {
        let ty = value.ty(&self.ir);
        let opcode = match (function, self.kind(value)?) {
            (Unary::Neg, Kind::Int) => {
                let zero = self.make(|b| b.int(ty, 0))?;
                return self.binary(Binary::Sub, zero, value);
            }
            (Unary::Abs, Kind::Int) => Opcode::AbsI,
            (_, Kind::Bool | Kind::Int) => return Err(self.undefined(function, value)),
            (Unary::Sqrt, _) if value.element(&self.ir) == Type::F32 => Opcode::PreciseSqrt,
            _ => function.float_opcode(),
        };
        self.make(|b| b.simple(opcode, ty, &[value]))
    }

    fn libdevice(&mut self, symbol: &str, mut args: Vec<dialect::Value>) -> Result<dialect::Value> {
        let unknown = || self.error(format!("`{symbol}` is not among the functions of libdevice in docs/math.md"));
        let result = libdevice::result_type(symbol).ok_or_else(unknown)?;
        self.check_count(args.len())?;
        self.broadcast_all(&mut args)?;
        let ty = args[0].ty(&self.ir).with_element(&mut self.ir, result);
        let (empty, symbol) = (self.ir.symbol(""), self.ir.symbol(symbol));
        let call = self.make(|b| ExternElementwise::build(b, ty, &args, empty, empty, symbol, true).out(b.ir))?;
        let op = call.defining_op::<ExternElementwise>(&self.ir).expect("it has just been made");
        op.function(&self.ir).map_err(|fault| self.error(fault.message))?;
        Ok(call)
    }
}

impl<'m> Builder<'m> {
    /// A function of each element.
    #[track_caller]
    pub fn unary(&self, function: Unary, value: Value<'m>) -> Result<Value<'m>> {
        self.try_make(|editor| editor.unary(function, value.raw))
    }

    /// Runs PTX on each element of `args`, which are broadcast to one shape. `$0` is its result and `$1` its first argument,
    /// and `constraints` has the class of each register, as in `"=f,f"`. It must have no effect but its result.
    #[track_caller]
    pub fn inline_asm(&self, ptx: &str, constraints: &str, args: &[Value<'m>], result: Element) -> Value<'m> {
        self.make(|editor| {
            let mut args = raw(args);
            editor.check_count(args.len())?;
            editor.broadcast_all(&mut args)?;
            let like = args.first().map_or(result.ty(), |arg| arg.ty(&editor.ir));
            let ty = like.with_element(&mut editor.ir, result.ty());
            let (ptx, constraints) = (editor.ir.symbol(ptx), editor.ir.symbol(constraints));
            editor.make(|b| InlineAsm::build(b, &[ty], &args, ptx, constraints, true, 1).result(b.ir))
        })
    }
}

impl<'m> Value<'m> {
    /// A function of each element. Each also has a method of its own.
    #[track_caller]
    pub fn unary(self, function: Unary) -> Self {
        self.builder.make(|editor| editor.unary(function, self.raw))
    }

    /// `1 / (1 + exp(-self))`.
    #[track_caller]
    pub fn sigmoid(self) -> Self {
        self.beside(1.0) / ((-self).exp() + 1.0)
    }

    /// `self * factor + addend`, rounded once.
    #[track_caller]
    pub fn fma(self, factor: impl Into<Operand<'m>>, addend: impl Into<Operand<'m>>) -> Self {
        let (factor, addend) = (term(factor), term(addend));
        self.builder.make(|editor| {
            let [lhs, factor] = editor.promote(term(self), factor, Signs::Signed)?;
            editor.check_same_element(lhs, factor)?;
            let [lhs, addend] = editor.promote(Term::Value(lhs), addend, Signs::Signed)?;
            editor.check_same_element(lhs, addend)?;
            // The addend may have widened `lhs` once more.
            let factor = editor.cast(factor, lhs.element(&editor.ir), Signs::Signed)?;
            let operands = editor.in_one_shape([lhs, factor, addend])?;
            editor.make(|b| b.simple(Opcode::Fma, operands[0].ty(b.ir), &operands))
        })
    }

    /// Each element, kept from `least` to `greatest`. A NaN becomes `least`.
    #[track_caller]
    pub fn clamp(self, least: impl Into<Operand<'m>>, greatest: impl Into<Operand<'m>>) -> Self {
        self.max(least).min(greatest)
    }

    /// The number of bits that are set in each `I32` or `I64`, as an `I32`.
    #[track_caller]
    pub fn count_ones(self) -> Self {
        self.libdevice(if self.element() == Some(Element::I64) { "__nv_popcll" } else { "__nv_popc" }, &[])
    }

    /// Any other function of CUDA's libdevice, such as `__nv_atan2f`, of this value and `others`. It takes exactly the
    /// types that CUDA declares.
    #[track_caller]
    pub fn libdevice(self, symbol: &str, others: &[Self]) -> Self {
        self.builder.make(|editor| editor.libdevice(symbol, [vec![self.raw], raw(others)].concat()))
    }
}
