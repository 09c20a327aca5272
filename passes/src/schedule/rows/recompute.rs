//! Computing addresses and masks a second time: for another trip or program, and in another layout.

use rustc_hash::FxHashMap;
use warploom_dialect::layout::{Encoding, EncodingKind};
use warploom_dialect::ops::ExpandDims;
use warploom_dialect::{Builder, Op, Opcode, Traits, Value, ValueMap};

/// An address that takes more ops is not worth computing twice. This also bounds the recursion.
const MAX_OPS: usize = 128;

/// A value that was computed again.
#[derive(Clone, Copy)]
pub struct Recomputed {
    pub value: Value,
    /// Whether a substitute went into it.
    pub differs: bool,
}

pub struct Recomputation {
    /// What is defined outside this op is the same both times.
    scope: Op,
    known: FxHashMap<(Value, Option<Encoding>), Recomputed>,
    ops_left: usize,
}

impl Recomputation {
    pub fn new(scope: Op) -> Self {
        Self { scope, known: FxHashMap::default(), ops_left: 0 }
    }

    pub fn substitute(&mut self, b: &Builder<'_>, original: Value, value: Value) {
        self.known.insert((original, original.encoding(b.ir)), Recomputed { value, differs: value != original });
    }

    /// `value` in `encoding`, unless it takes more than arithmetic. A failure may leave unused ops behind.
    pub fn of(&mut self, b: &mut Builder<'_>, value: Value, encoding: Option<Encoding>) -> Option<Recomputed> {
        self.ops_left = MAX_OPS;
        self.visit(b, value, encoding)
    }

    fn visit(&mut self, b: &mut Builder<'_>, value: Value, encoding: Option<Encoding>) -> Option<Recomputed> {
        let encoding = encoding.filter(|_| value.ty(b.ir).is_tensor(b.ir));
        if let Some(&known) = self.known.get(&(value, encoding)) {
            return Some(known);
        }
        if value.encoding(b.ir) == encoding && !self.scope.defines_inside(b.ir, value) {
            return Some(Recomputed { value, differs: false });
        }
        self.ops_left = self.ops_left.checked_sub(1)?;
        let ty = encoding.map_or(value.ty(b.ir), |encoding| value.ty(b.ir).with_encoding(b.ir, encoding));
        let made = match value.constant_bits(b.ir) {
            Some(bits) => Recomputed { value: b.constant(ty, bits), differs: false },
            None => {
                let made = self.copy_op(b, value.op(b.ir)?, encoding)?;
                b.ir.set_type(made.value, ty);
                made
            }
        };
        self.known.insert((value, encoding), made);
        Some(made)
    }

    fn copy_op(&mut self, b: &mut Builder<'_>, op: Op, encoding: Option<Encoding>) -> Option<Recomputed> {
        use Opcode::*;
        let is_arithmetic = match op.opcode(b.ir) {
            Splat | Broadcast | ExpandDims | MakeRange | ProgramId | NumPrograms => true,
            // These can be long, or depend on which thread has which element.
            InlineAsm | ExternElementwise | MapElementwise | Lookup => false,
            _ => op.has(b.ir, Traits::ELEMENTWISE) && op.own_effects(b.ir).is_empty() && op.results(b.ir).len() == 1,
        };
        if !is_arithmetic {
            return None;
        }
        let operand_encoding = self::operand_encoding(b, op, encoding);
        let (mut map, mut differs) = (ValueMap::default(), false);
        for operand in op.operands(b.ir).to_vec() {
            let made = self.visit(b, operand, operand_encoding)?;
            map.insert(operand, made.value);
            differs |= made.differs;
        }
        Some(Recomputed { value: b.clone_op(op, &mut map).result(b.ir), differs })
    }
}

/// The encoding of the tensors that `op` takes, if its result is in `encoding`.
fn operand_encoding(b: &mut Builder<'_>, op: Op, encoding: Option<Encoding>) -> Option<Encoding> {
    match op.view::<ExpandDims>(b.ir) {
        Some(expand) => Some(b.ir.intern_encoding(EncodingKind::Slice { dim: expand.axis(b.ir), parent: encoding? })),
        None => encoding,
    }
}
