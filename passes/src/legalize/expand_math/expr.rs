//! Formulas that build ops: `(x * x).fma(c, 1.0)` inserts a multiplication, a constant and an `fma`.
//!
//! Every value has the shape and encoding of the op that is being expanded, so formulas work on scalars, TTIR and TTGIR.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warploom_dialect::number::{self, Format};
use warploom_dialect::ops::{CmpF, FloatPredicate, For, FpToFp, IntPredicate, Rounding, Yield};
use warploom_dialect::{Builder, Diagnostic, FloatKind, Ir, Op, Opcode, Traits, Type, Value};

use crate::legalize::tensors::largest;

/// Replaces each elementwise op for which `expand` gives a formula in its operands.
pub fn expand_each(
    ir: &mut Ir,
    expand: impl for<'e> Fn(Site<'e>, &[Expr<'e>]) -> Result<Option<Expr<'e>>, Diagnostic>,
) -> Result<(), Diagnostic> {
    for op in ir.root().descendants(ir) {
        let (opcode, &[result]) = (op.opcode(ir), op.results(ir)) else { continue };
        let has_floats = op.operands(ir).iter().chain([&result]).any(|value| value.element(ir).as_float(ir).is_some());
        if !(op.has(ir, Traits::ELEMENTWISE) && has_floats || opcode == Opcode::ExternElementwise) {
            continue;
        }
        let operands: SmallVec<[_; 3]> = op.operands(ir).iter().map(|&value| (value, value.element(ir))).collect();
        let (like, result) = (result.ty(ir), result.element(ir));
        let emitter = Emitter { builder: Builder::before(ir, op).into(), like, constants: RefCell::default() };
        let site = Site { op, opcode, result, emitter: &emitter };
        let operands: Vec<_> = operands.iter().map(|&(value, element)| emitter.wrap(value, element)).collect();
        if let Some(value) = expand(site, &operands)?.map(|expr| expr.value) {
            ir.replace_op(op, &[value]);
        }
    }
    Ok(())
}

/// The op that is being expanded.
#[derive(Clone, Copy)]
pub struct Site<'e> {
    pub op: Op,
    pub opcode: Opcode,
    /// The type of its result's elements.
    pub result: Type,
    emitter: &'e Emitter<'e>,
}

impl<'e> Site<'e> {
    pub fn inspect<T>(self, look: impl FnOnce(&Ir) -> T) -> T {
        look(self.emitter.builder.borrow().ir)
    }

    /// The same op, with its attributes, on other operands.
    pub fn repeat(self, operands: &[Expr<'e>], result: Type) -> Expr<'e> {
        let copy = self.emitter.build(self.opcode, result, operands);
        let ir = &mut *self.emitter.builder.borrow_mut().ir;
        for (name, attr) in self.op.attrs(ir).to_vec() {
            let (op, name) = (copy.value.op(ir).expect("it was just built"), name.as_str(ir).to_owned());
            ir.set_attr(op, &name, attr);
        }
        copy
    }
}

/// Shared by the terms of a formula, so that they can nest. No borrow outlasts the making of one op.
struct Emitter<'e> {
    builder: RefCell<Builder<'e>>,
    /// Gives its shape and encoding to every value.
    like: Type,
    constants: RefCell<FxHashMap<(Type, u64), Value>>,
}

impl<'e> Emitter<'e> {
    fn wrap(&'e self, value: Value, element: Type) -> Expr<'e> {
        Expr { emitter: self, value, element }
    }

    fn make(&'e self, element: Type, make: impl FnOnce(&mut Builder<'_>, Type) -> Value) -> Expr<'e> {
        let builder = &mut *self.builder.borrow_mut();
        let ty = self.like.with_element(builder.ir, element);
        self.wrap(make(builder, ty), element)
    }

    fn build(&'e self, opcode: Opcode, element: Type, operands: &[Expr<'e>]) -> Expr<'e> {
        let operands: SmallVec<[_; 3]> = operands.iter().map(|operand| operand.value).collect();
        self.make(element, |builder, ty| builder.simple(opcode, ty, &operands))
    }

    fn constant(&'e self, element: Type, bits: u64) -> Expr<'e> {
        let make = || self.make(element, |builder, ty| builder.constant(ty, bits)).value;
        self.wrap(*self.constants.borrow_mut().entry((element, bits)).or_insert_with(make), element)
    }
}

/// A value, to which operators and methods add ops. Integers compare as signed, and `>>` shifts zeros in.
#[derive(Clone, Copy)]
pub struct Expr<'e> {
    emitter: &'e Emitter<'e>,
    value: Value,
    pub element: Type,
}

/// A value, or a number that takes the type of the value beside it.
pub trait Operand<'e>: Copy {
    fn beside(self, other: Expr<'e>) -> Expr<'e>;
}

impl<'e> Operand<'e> for Expr<'e> {
    fn beside(self, _: Expr<'e>) -> Expr<'e> {
        self
    }
}

impl<'e> Operand<'e> for f64 {
    fn beside(self, other: Expr<'e>) -> Expr<'e> {
        other.emitter.constant(other.element, number::encode(other.kind(), self, Rounding::NearestEven))
    }
}

macro_rules! integer_operands {
    ($($integer:ty)*) => {$(
        impl<'e> Operand<'e> for $integer {
            fn beside(self, other: Expr<'e>) -> Expr<'e> {
                other.emitter.constant(other.element, self as u64)
            }
        }
    )*};
}

integer_operands!(i32 u32 u64);

macro_rules! operators {
    ($($trait:ident $method:ident $on_integers:ident $on_floats:ident;)*) => {$(
        impl<'e, R: Operand<'e>> std::ops::$trait<R> for Expr<'e> {
            type Output = Self;

            fn $method(self, rhs: R) -> Self {
                self.binary(if self.float().is_some() { Opcode::$on_floats } else { Opcode::$on_integers }, rhs)
            }
        }

        impl<'e> std::ops::$trait<Expr<'e>> for f64 {
            type Output = Expr<'e>;

            fn $method(self, rhs: Expr<'e>) -> Expr<'e> {
                std::ops::$trait::$method(self.beside(rhs), rhs)
            }
        }
    )*};
}

operators! {
    Add add AddI AddF;
    Sub sub SubI SubF;
    Mul mul MulI MulF;
    Div div DivSI DivF;
    BitAnd bitand AndI AndI;
    BitOr bitor OrI OrI;
    BitXor bitxor XorI XorI;
    Shl shl ShlI ShlI;
    Shr shr ShrUI ShrUI;
}

impl std::ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.float().is_some() { self.unary(Opcode::NegF) } else { self.constant(0) - self }
    }
}

/// Of a condition.
impl std::ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ 1
    }
}

macro_rules! comparisons {
    ($($method:ident $on_integers:ident $on_floats:ident;)*) => {$(
        pub fn $method(self, rhs: impl Operand<'e>) -> Self {
            self.compare(IntPredicate::$on_integers, FloatPredicate::$on_floats, rhs.beside(self))
        }
    )*};
}

impl<'e> Expr<'e> {
    // As in Rust, only `ne` holds for NaN.
    comparisons! {
        eq Eq Oeq;
        ne Ne Une;
        lt Slt Olt;
        le Sle Ole;
        gt Sgt Ogt;
        ge Sge Oge;
    }

    /// Whether this integer is at least `low` and under `end`, by one comparison without sign.
    pub fn is_within(self, low: i32, end: i32) -> Self {
        (self - low).compare(IntPredicate::Ult, FloatPredicate::False, self.constant(end - low))
    }

    fn compare(self, on_integers: IntPredicate, on_floats: FloatPredicate, rhs: Self) -> Self {
        let is_float = self.float().is_some();
        self.emitter.make(Type::I1, |builder, ty| match is_float {
            true => CmpF::build(builder, ty, self.value, rhs.value, on_floats).result(builder.ir),
            false => builder.compare(on_integers, self.value, rhs.value),
        })
    }

    pub fn float(self) -> Option<FloatKind> {
        self.element.as_float(self.emitter.builder.borrow().ir)
    }

    pub fn kind(self) -> FloatKind {
        self.float().expect("the formula is for floats")
    }

    pub fn format(self) -> Format {
        Format::of(self.kind())
    }

    pub fn width(self) -> u32 {
        self.element.element_bits(self.emitter.builder.borrow().ir)
    }

    /// `narrow` in a formula for `f32`, and `wide` in one for `f64`.
    pub fn pick<T>(self, narrow: T, wide: T) -> T {
        if self.width() == 64 { wide } else { narrow }
    }

    /// A constant of this value's type.
    pub fn constant(self, number: impl Operand<'e>) -> Self {
        number.beside(self)
    }

    /// The bits of every element, if this is a constant.
    pub fn constant_bits(self) -> Option<u64> {
        self.value.constant_bits(self.emitter.builder.borrow().ir)
    }

    pub fn cast(self, opcode: Opcode, element: Type) -> Self {
        self.emitter.build(opcode, element, &[self])
    }

    pub fn unary(self, opcode: Opcode) -> Self {
        self.cast(opcode, self.element)
    }

    pub fn binary(self, opcode: Opcode, rhs: impl Operand<'e>) -> Self {
        self.emitter.build(opcode, self.element, &[self, rhs.beside(self)])
    }

    pub fn fma(self, factor: impl Operand<'e>, addend: impl Operand<'e>) -> Self {
        self.emitter.build(Opcode::Fma, self.element, &[self, factor.beside(self), addend.beside(self)])
    }

    /// This value, but `other` where `condition` holds.
    pub fn unless(self, condition: Self, other: impl Operand<'e>) -> Self {
        self.emitter.build(Opcode::Select, self.element, &[condition, other.beside(self), self])
    }

    /// Like [`Expr::unless`], but only threads in which `condition` holds compute `other`.
    ///
    /// Such a choice within `other` is made in all threads, along with all that it depends on.
    pub fn unless_rare(self, condition: Self, other: Self) -> Self {
        self.emitter.build(Opcode::RareSelect, self.element, &[condition, other, self])
    }

    /// This value, but at most `rhs`. If this is NaN, so is the result.
    pub fn min(self, rhs: impl Operand<'e>) -> Self {
        match self.element {
            // The hardware has no such instruction for f64.
            Type::F64 => self.unless(self.gt(rhs), rhs),
            _ => self.binary(if self.float().is_some() { Opcode::MinimumF } else { Opcode::MinSI }, rhs),
        }
    }

    pub fn max(self, rhs: impl Operand<'e>) -> Self {
        match self.element {
            Type::F64 => self.unless(self.lt(rhs), rhs),
            _ => self.binary(if self.float().is_some() { Opcode::MaximumF } else { Opcode::MaxSI }, rhs),
        }
    }

    /// Applies `step` to `initial` once for each count from 0 up to the largest element of this `i32`.
    ///
    /// It is given the count too. Each element takes as many steps as the one that needs the most.
    pub fn iterate<const N: usize>(
        self,
        initial: [Self; N],
        step: impl FnOnce(Self, [Self; N]) -> [Self; N],
    ) -> [Self; N] {
        let emitter = self.emitter;
        let with_values = |values: &[Value]| std::array::from_fn(|i| emitter.wrap(values[i], initial[i].element));
        let (op, outside, count, carried) = {
            let b = &mut *emitter.builder.borrow_mut();
            let inits = initial.map(|it| it.value);
            let types = inits.map(|init| init.ty(b.ir));
            let (zero, one, trips) = (b.int(Type::I32, 0), b.int(Type::I32, 1), largest(b, self.value));
            let op = For::build(b, &types, zero, trips, one, &inits);
            let body = b.ir.append_block(op.body_region(b.ir));
            let index = b.ir.append_arg(body, Type::I32, b.location);
            let carried = types.map(|ty| b.ir.append_arg(body, ty, b.location));
            let inside = Builder::at_end(b.ir, body, b.location).position;
            let outside = std::mem::replace(&mut b.position, inside);
            (op, outside, b.splat_like(index, emitter.like), carried)
        };
        // Constants that are first made in the body cannot be used after it.
        let constants = emitter.constants.borrow().clone();
        let next = step(emitter.wrap(count, Type::I32), with_values(&carried));
        emitter.constants.replace(constants);

        let b = &mut *emitter.builder.borrow_mut();
        Yield::build(b, &next.map(|it| it.value));
        b.position = outside;
        with_values(op.results(b.ir))
    }

    pub fn abs(self) -> Self {
        self.unary(Opcode::AbsF)
    }

    /// Shifts copies of the sign in.
    pub fn shift_signed(self, count: u32) -> Self {
        self.binary(Opcode::ShrSI, count)
    }

    pub fn bitcast(self, element: Type) -> Self {
        self.cast(Opcode::Bitcast, element)
    }

    /// The integer that has this float's bits.
    pub fn bits(self) -> Self {
        self.bitcast(self.integer_type(self.width()))
    }

    /// The integer that this float truncates to, of the same width.
    pub fn to_integer(self) -> Self {
        self.cast(Opcode::FPToSI, self.integer_type(self.width()))
    }

    /// The float of the same width that is nearest to this signed integer.
    pub fn to_float(self) -> Self {
        self.cast(Opcode::SIToFP, self.pick(Type::F32, Type::F64))
    }

    /// This integer in another width, widened by `extension`.
    pub fn resize(self, width: u32, extension: Opcode) -> Self {
        let opcode = if width < self.width() { Opcode::TruncI } else { extension };
        if width == self.width() { self } else { self.cast(opcode, self.integer_type(width)) }
    }

    /// This float in another format, by a single op.
    pub fn convert(self, element: Type, rounding: Rounding) -> Self {
        let (from, to) = (self.width(), self.emitter.wrap(self.value, element).width());
        match rounding {
            _ if element == self.element => self,
            _ if from > 8 && to > from => self.cast(Opcode::ExtF, element),
            Rounding::NearestEven if to > 8 && to < from => self.cast(Opcode::TruncF, element),
            _ => self.emitter.make(element, |builder, ty| {
                let op = FpToFp::build(builder, ty, self.value);
                op.set_rounding(builder.ir, (to <= from).then_some(rounding));
                op.result(builder.ir)
            }),
        }
    }

    fn integer_type(self, width: u32) -> Type {
        self.emitter.builder.borrow_mut().ir.int_type(width)
    }
}
