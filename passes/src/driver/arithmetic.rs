//! Building scalar arithmetic that is folded and shared as it is made. Most of a guard's steps are 0 or 1.

use rustc_hash::FxHashMap;
use warploom_dialect::ops::IntPredicate;
use warploom_dialect::{Builder, Opcode, Type, Value};

/// Its builder may only move to places that the earlier ones dominate.
pub struct Arithmetic<'ir> {
    pub b: Builder<'ir>,
    numbers: FxHashMap<(Type, i64), Value>,
    results: FxHashMap<(Opcode, Value, Value), Value>,
    comparisons: FxHashMap<(IntPredicate, Value, Value), Value>,
}

impl<'ir> Arithmetic<'ir> {
    pub fn new(b: Builder<'ir>) -> Self {
        Self { b, numbers: FxHashMap::default(), results: FxHashMap::default(), comparisons: FxHashMap::default() }
    }

    pub fn number(&mut self, ty: Type, number: i64) -> Value {
        let number = if ty == Type::I32 { (number as i32).into() } else { number };
        *self.numbers.entry((ty, number)).or_insert_with(|| self.b.int(ty, number))
    }

    pub fn binary(&mut self, opcode: Opcode, lhs: Value, rhs: Value) -> Value {
        use Opcode::{AddI, AddPtr, DivUI, MaxSI, MinSI, MulI, OrI, SubI};
        let (ir, ty) = (&*self.b.ir, lhs.ty(self.b.ir));
        match (opcode, lhs.constant_int(ir), rhs.constant_int(ir)) {
            (AddI, Some(left), Some(right)) => self.number(ty, left.wrapping_add(right)),
            (SubI, Some(left), Some(right)) => self.number(ty, left.wrapping_sub(right)),
            (MulI, Some(left), Some(right)) => self.number(ty, left.wrapping_mul(right)),
            (MinSI, Some(left), Some(right)) => self.number(ty, left.min(right)),
            (MaxSI, Some(left), Some(right)) => self.number(ty, left.max(right)),
            (DivUI, Some(left @ 0..), Some(right @ 1..)) => self.number(ty, left / right),
            (MulI, Some(1), _) | (MulI, _, Some(0)) | (AddI | OrI, Some(0), _) => rhs,
            (MulI | DivUI, _, Some(1)) | (MulI | DivUI, Some(0), _) | (AddI | SubI | AddPtr | OrI, _, Some(0)) => lhs,
            _ => *self.results.entry((opcode, lhs, rhs)).or_insert_with(|| self.b.binary(opcode, lhs, rhs)),
        }
    }

    pub fn add(&mut self, lhs: Value, rhs: Value) -> Value {
        self.binary(Opcode::AddI, lhs, rhs)
    }

    pub fn mul(&mut self, lhs: Value, rhs: Value) -> Value {
        self.binary(Opcode::MulI, lhs, rhs)
    }

    pub fn compare(&mut self, predicate: IntPredicate, lhs: Value, rhs: Value) -> Value {
        *self.comparisons.entry((predicate, lhs, rhs)).or_insert_with(|| self.b.compare(predicate, lhs, rhs))
    }

    /// An integer or a pointer as an `i64`.
    pub fn widened(&mut self, value: Value) -> Value {
        match value.ty(self.b.ir) {
            Type::I64 => value,
            ty if ty.pointee(self.b.ir).is_some() => self.resized(Opcode::PtrToInt, value, Type::I64),
            _ => self.resized(Opcode::ExtSI, value, Type::I64),
        }
    }

    /// An `i64` as an `i32`.
    pub fn narrowed(&mut self, wide: Value) -> Value {
        self.before_widening(wide).unwrap_or_else(|| self.resized(Opcode::TruncI, wide, Type::I32))
    }

    pub fn before_widening(&self, wide: Value) -> Option<Value> {
        let ir = &*self.b.ir;
        let narrow = wide.op(ir).filter(|op| op.opcode(ir) == Opcode::ExtSI)?.operand(ir, 0);
        (narrow.ty(ir) == Type::I32).then_some(narrow)
    }

    fn resized(&mut self, opcode: Opcode, value: Value, ty: Type) -> Value {
        match value.constant_int(self.b.ir) {
            Some(number) => self.number(ty, number),
            None => *self.results.entry((opcode, value, value)).or_insert_with(|| self.b.cast(opcode, value, ty)),
        }
    }
}
