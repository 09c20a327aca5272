//! The module, structured and unstructured control flow: MLIR's `builtin`, `scf`, `cf`, `ub`, `gpu` and `llvm` ops.

use super::*;
use crate::ValueDef;

ops! {
    $ control_ops;

    Module = "builtin.module" {
        options: [symbol: Option<Symbol> = "sym_name"],
        regions: [body_region],
        custom: MODULE,
        verify: control::module,
        traits: [ISOLATED],
    }
    /// Runs its body for `lower`, `lower + step`, ... below `upper`, compared as signed. The step is positive.
    For = "scf.for" {
        operands: [lower: One, upper: One, step: One, inits: Many],
        results: [outs: Many],
        regions: [body_region],
        types: [lower: Int, upper: Same(lower), step: Same(lower), outs: Same(inits)],
        custom: FOR,
        verify: control::for_loop,
        traits: [],
    }
    /// The `else` region has no block when it is absent.
    If = "scf.if" {
        operands: [condition: One],
        results: [outs: Many],
        regions: [then_region, else_region],
        types: [condition: I1],
        custom: IF,
        verify: control::if_else,
        traits: [],
    }
    /// `before` ends in a condition, whose values go to `after` or become the results.
    While = "scf.while" {
        operands: [inits: Many],
        results: [outs: Many],
        regions: [before, after],
        custom: WHILE,
        verify: control::while_loop,
        traits: [],
    }
    Yield = "scf.yield" { operands: [values: Many], syntax: VALUES, verify: control::yielded, traits: [TERMINATOR] }
    Condition = "scf.condition" {
        operands: [condition: One, values: Many],
        types: [condition: I1],
        syntax: "~({condition}) {attrs}{? {values} : {values.ty}}",
        verify: control::condition,
        traits: [TERMINATOR],
    }
    Branch = "cf.br" {
        operands: [args: Many],
        successors: [dest],
        custom: BRANCH,
        verify: control::branch,
        traits: [TERMINATOR],
    }
    CondBranch = "cf.cond_br" {
        operands: [condition: One, true_args: Many, false_args: Many],
        successors: [true_dest, false_dest],
        types: [condition: I1],
        custom: COND_BRANCH,
        verify: control::cond_branch,
        traits: [TERMINATOR],
    }
    /// A value that nothing may depend on.
    Poison = "ub.poison" {
        results: [out: One],
        options: [kind: PoisonKind = "value"],
        syntax: "{attrs} : {out.ty}",
        traits: [],
    }
    /// A promise that the condition holds. It does nothing.
    Assume = "llvm.intr.assume" {
        operands: [condition: One],
        options: [bundle_sizes: Dims = "op_bundle_sizes"],
        types: [condition: I1],
        syntax: "{condition} : {condition.ty} {attrs}",
        traits: [OBSERVABLE],
    }
    /// Every thread of the block waits for all others. With `spaces` it is written `ttg.barrier`.
    Barrier = "gpu.barrier" {
        options: [spaces: Option<u32> = "addrSpace"],
        custom: BARRIER,
        verify: control::barrier,
        traits: [OBSERVABLE],
    }
}

impl Barrier {
    /// The kinds of access that the bits of [`Barrier::spaces`] order, from the lowest.
    pub const SPACES: [&str; 5] = ["local", "global_read", "global_write", "tensor_read", "tensor_write"];
}

impl For {
    /// The operand index of the first initial value.
    pub const FIRST_INIT: usize = 3;

    pub fn body(self, ir: &Ir) -> Block {
        self.body_region(ir).entry(ir)
    }

    pub fn induction_variable(self, ir: &Ir) -> Value {
        self.body(ir).args(ir)[0]
    }

    /// The body's arguments that carry values between iterations.
    pub fn carried(self, ir: &Ir) -> &[Value] {
        &self.body(ir).args(ir)[1..]
    }

    pub fn yielded(self, ir: &Ir) -> &[Value] {
        self.body(ir).terminator(ir).operands(ir)
    }

    /// Carries one more value, and returns its argument and its result. It is yielded unchanged until
    /// [`For::set_yielded`] says otherwise.
    pub fn carry(self, ir: &mut Ir, init: Value) -> (Value, Value) {
        let (ty, body) = (init.ty(ir), self.body(ir));
        let arg = ir.append_arg(body, ty, self.location(ir));
        ir.push_operand(*self, init);
        ir.push_operand(body.terminator(ir), arg);
        (arg, ir.append_result(*self, ty))
    }

    /// Makes `next` the value that the argument `carried` has in the following iteration.
    pub fn set_yielded(self, ir: &mut Ir, carried: Value, next: Value) {
        let index = self.carried_index(ir, carried).expect("the value is carried by this loop");
        ir.set_operand(self.body(ir).terminator(ir), index, next);
    }

    /// Where `value` stands among the carried arguments, if it is one.
    pub fn carried_index(self, ir: &Ir, value: Value) -> Option<usize> {
        match value.def(ir) {
            ValueDef::Argument(block, index) if block == self.body(ir) => (index as usize).checked_sub(1),
            _ => None,
        }
    }

    /// The number of iterations, if the bounds tell it.
    pub fn trip_count(self, ir: &Ir) -> Option<u64> {
        if self.lower(ir) == self.upper(ir) {
            return Some(0);
        }
        let (lower, upper) = (self.lower(ir).constant_int(ir)?, self.upper(ir).constant_int(ir)?);
        if upper <= lower {
            return Some(0);
        }
        let step = self.step(ir).constant_int(ir).filter(|&step| step > 0)?;
        Some(upper.abs_diff(lower).div_ceil(step as u64))
    }
}
