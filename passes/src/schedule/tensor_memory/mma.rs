//! One view of both forms of `tcgen05.mma`.

use std::ops::Deref;

use warploom_dialect::ops::{Flag, ScaledFormat, TcGen5Mma, TcGen5MmaScaled};
use warploom_dialect::{Ir, Op, Opcode, Value};

/// A `ttng.tc_gen5_mma` or a `ttng.tc_gen5_mma_scaled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mma(Op);

impl Deref for Mma {
    type Target = Op;

    fn deref(&self) -> &Op {
        &self.0
    }
}

impl Mma {
    pub fn of(ir: &Ir, op: Op) -> Option<Self> {
        matches!(op.opcode(ir), Opcode::TcGen5Mma | Opcode::TcGen5MmaScaled).then_some(Self(op))
    }

    /// Every one nested in `op`, in the order of the text.
    pub fn all_in(ir: &Ir, op: Op) -> Vec<Self> {
        let mut found = Vec::new();
        if ir.may_have(Opcode::TcGen5Mma) || ir.may_have(Opcode::TcGen5MmaScaled) {
            op.walk(ir, &mut |inner| found.extend(Self::of(ir, inner)));
        }
        found
    }

    pub fn a(self, ir: &Ir) -> Value {
        self.operand(ir, 0)
    }

    pub fn b(self, ir: &Ir) -> Value {
        self.operand(ir, 1)
    }

    pub fn acc(self, ir: &Ir) -> Value {
        self.operand(ir, 2)
    }

    pub fn scales(self, ir: &Ir) -> Option<[Value; 2]> {
        self.view::<TcGen5MmaScaled>(ir).map(|op| [op.a_scale(ir), op.b_scale(ir)])
    }

    pub fn formats(self, ir: &Ir) -> Option<[ScaledFormat; 2]> {
        self.view::<TcGen5MmaScaled>(ir).map(|op| [op.a_format(ir), op.b_format(ir)])
    }

    /// The buffers that it only reads.
    pub fn inputs(self, ir: &Ir) -> impl Iterator<Item = Value> + use<> {
        [self.a(ir), self.b(ir)].into_iter().chain(self.scales(ir).into_iter().flatten())
    }

    pub fn use_acc(self, ir: &Ir) -> Value {
        self.named(ir, "use_acc")[0]
    }

    pub fn predicate(self, ir: &Ir) -> Value {
        self.named(ir, "predicate")[0]
    }

    /// The mbarriers on which it arrives when it is done, each with whether it does.
    pub fn barriers(self, ir: &Ir) -> impl Iterator<Item = (Value, Value)> {
        self.named(ir, "barriers").iter().copied().zip(self.named(ir, "barrier_predicates").iter().copied())
    }

    pub fn is_async(self, ir: &Ir) -> bool {
        self.get::<Flag>(ir, "is_async").is_some_and(|flag| flag.0)
    }

    pub fn is_paired(self, ir: &Ir) -> bool {
        self.view::<TcGen5Mma>(ir).is_some_and(|op| op.two_ctas(ir).0)
    }

    pub(crate) fn always_runs(self, ir: &Ir) -> bool {
        self.predicate(ir).constant_bits(ir) == Some(1)
    }

    pub(super) fn set_use_acc(self, ir: &mut Ir, flag: Value) {
        ir.set_operand_group(*self, self.group(ir, "use_acc"), &[flag]);
    }

    pub(crate) fn make_async(self, ir: &mut Ir) {
        ir.set_attr(*self, "is_async", Flag(true));
    }

    /// Makes it arrive on `barrier` too, whenever it runs.
    pub(crate) fn signal(self, ir: &mut Ir, barrier: Value) {
        for (name, value) in [("barriers", barrier), ("barrier_predicates", self.predicate(ir))] {
            let values = [self.named(ir, name), &[value]].concat();
            ir.set_operand_group(*self, self.group(ir, name), &values);
        }
        self.make_async(ir);
    }

    fn named<'a>(self, ir: &'a Ir, name: &str) -> &'a [Value] {
        self.0.operand_group(ir, self.group(ir, name))
    }

    fn group(self, ir: &Ir, name: &str) -> usize {
        super::operand_group(ir, *self, name).expect("both forms have the group")
    }
}
