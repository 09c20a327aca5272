//! Loops and conditionals. Conditions are scalars, so all threads of a block take the same path.

use warploom_dialect::ops::{For, If, While};
use warploom_dialect::{Block, Ir, Op, Opcode, Traits, Type, Value, ValueDef};
use warploom_passes::schedule::memory_order::RANGE_CHECK;

use super::integer::widen;
use super::loop_exit::{Bounds, Exit};
use super::{Lowerer, Result};
use crate::ptx::{Comparison, Inst, Reg, Regs, ScopeKind, zeros_above};

/// An arm that only passes on tensors, and the other arm, if that only does elementwise arithmetic on the same tensors.
fn idle_and_working_arms(ir: &Ir, op: If) -> Option<(Block, Block)> {
    let (first, second) = (op.then_region(ir).entry(ir), *op.else_region(ir).blocks(ir).first()?);
    [(first, second), (second, first)].into_iter().find(|&(idle, working)| {
        let is_worked_on = |value: &Value| {
            let is_data = value.ty(ir).is_tensor(ir) && value.constant_bits(ir).is_none();
            is_data && value.users(ir).any(|user| user.block(ir) == Some(working))
        };
        let is_arithmetic = |op: Op| {
            op.has(ir, Traits::ELEMENTWISE | Traits::TERMINATOR)
                || matches!(op.opcode(ir), Opcode::Splat | Opcode::Constant)
        };
        let passed = idle.terminator(ir).operands(ir);
        idle.first(ir) == idle.last(ir)
            && !passed.is_empty()
            && passed.iter().all(is_worked_on)
            && working.ops(ir).all(is_arithmetic)
    })
}

/// Whether `ptxas` should unroll a loop. One with dots or asynchronous copies has its overlap from its schedule, and no
/// registers to spare.
fn may_unroll(ir: &Ir, op: For) -> bool {
    use Opcode::*;
    let prevents = |inner: Op| {
        matches!(
            inner.opcode(ir),
            For | While | Dot | WarpGroupDot | TcGen5Mma | TcGen5MmaScaled | AsyncWait | WaitBarrier
        )
    };
    !op.descendants(ir).into_iter().any(prevents)
}

/// Whether `ptxas` has to be told so. It unrolls a short loop with constant bounds whole, whatever its test is. If the loop
/// has copies, it then works out the addresses of all trips before the first, and holds them in registers.
fn must_stay_rolled(ir: &Ir, op: For) -> bool {
    op.trip_count(ir).is_some() && op.body(ir).ops(ir).any(|inner| inner.opcode(ir) == Opcode::AsyncWait)
}

impl Lowerer<'_> {
    pub(super) fn for_loop(&mut self, op: For) -> Result {
        let ir = self.ir;
        let induction = op.induction_variable(ir);
        self.check_type(*op, induction)?;
        let bits = self.bits(induction);
        let [lower, upper, step] = [op.lower(ir), op.upper(ir), op.step(ir)].map(|bound| self.scalar(bound));
        let [lower, upper, step] = [lower, upper, step].map(|bound| widen(&mut self.f, bound, bits, true));
        let ty = self.f.class(lower).int(true);

        let variables = self.variables(op.outs(ir));
        self.assign(&variables, op.inits(ir));
        let counter = self.f.copy(lower);
        let runs = self.f.compare(Comparison::Lt, ty, lower, upper);
        self.f.place(runs);
        self.place_range_checks(*op);
        let exit = Exit::new(&mut self.f, Bounds { lower, upper, step }, may_unroll(ir, op));

        let (head, end) = (self.f.label(), self.f.label());
        self.f.open_scope(self.loop_kind(*op));
        self.f.emit_unless(runs, Inst::Branch(end));
        self.f.emit(if must_stay_rolled(ir, op) { Inst::RolledLoop(head) } else { Inst::Label(head) });
        let index = self.f.current(counter);
        self.f.assume_zeros(index, (1 << self.axis.of(induction).element_divisibility().trailing_zeros()) - 1);
        if self.f.is_non_negative(lower) {
            let limit = self.f.possible_bits(upper) & ty.class().ones() >> 1;
            self.f.assume_zeros(index, zeros_above(limit.saturating_sub(1)) & ty.class().ones());
        }
        let narrowed = if bits == 1 { self.f.any_set(index, 1) } else { index };
        self.define(induction, [narrowed]);
        self.bind(op.carried(ir), &variables);

        let yielded = self.block(op.body(ir))?;
        let next = self.f.add(index, step);
        let again = exit.goes_on(&mut self.f, index, next);
        self.assign(&variables, yielded);
        self.f.assign(&[counter], &[next]);
        self.f.emit_if(again, Inst::Branch(head));
        // Where this path meets that of no trips, `ptxas` may copy a running accumulator, and then serialises the dots.
        if op.outs(ir).iter().flat_map(|out| out.users(ir)).any(|user| user.opcode(ir) == Opcode::WarpGroupDotWait) {
            self.f.emit(Inst::WgmmaWait { pending: 0 });
        }
        self.f.emit(Inst::Label(end));
        self.f.close_scope();
        self.bind(op.outs(ir), &variables);
        Ok(())
    }

    pub(super) fn while_loop(&mut self, op: While) -> Result {
        let ir = self.ir;
        let (before, after) = (op.before(ir).entry(ir), op.after(ir).entry(ir));
        let (carried, passed) = (self.variables(op.inits(ir)), self.variables(op.outs(ir)));
        self.assign(&carried, op.inits(ir));
        self.place_range_checks(*op);

        let (head, end) = (self.f.label(), self.f.label());
        self.f.open_scope(self.loop_kind(*op));
        self.f.emit(Inst::Label(head));
        self.bind(before.args(ir), &carried);
        let verdict = self.block(before)?;
        self.assign(&passed, &verdict[1..]);
        self.f.emit_unless(self.scalar(verdict[0]), Inst::Branch(end));
        self.bind(after.args(ir), &passed);
        let yielded = self.block(after)?;
        self.assign(&carried, yielded);
        self.f.emit(Inst::Branch(head));
        self.f.emit(Inst::Label(end));
        self.f.close_scope();
        self.bind(op.outs(ir), &passed);
        Ok(())
    }

    pub(super) fn conditional(&mut self, op: If) -> Result {
        let ir = self.ir;
        if let Some((idle, working)) = idle_and_working_arms(ir, op) {
            return self.update_in_place(op, idle, working);
        }
        let variables = self.variables(op.outs(ir));
        let end = self.f.label();
        let otherwise = op.else_region(ir).blocks(ir).first().map(|&block| (self.f.label(), block));
        self.f.emit_unless(self.scalar(op.condition(ir)), Inst::Branch(otherwise.map_or(end, |(label, _)| label)));
        let mut long_chains = Vec::new();
        let mut arm = |this: &mut Self, block| -> Result {
            this.f.open_scope(ScopeKind::Other);
            let yielded = this.block(block)?;
            this.assign(&variables, yielded);
            long_chains.extend(this.f.close_arm());
            Ok(())
        };
        arm(self, op.then_region(ir).entry(ir))?;
        if let Some((label, block)) = otherwise {
            self.f.emit(Inst::Branch(end));
            self.f.emit(Inst::Label(label));
            arm(self, block)?;
        }
        self.f.emit(Inst::Label(end));
        long_chains.into_iter().for_each(|reg| self.f.place(reg));
        self.bind(op.outs(ir), &variables);
        Ok(())
    }

    /// Sets the results to what the `idle` arm passes on, and branches around the `working` arm, which updates them.
    /// With an arm for each, `ptxas` would leave some moves on the idle path.
    fn update_in_place(&mut self, op: If, idle: Block, working: Block) -> Result {
        let ir = self.ir;
        let passed = idle.terminator(ir).operands(ir);
        let variables = match *passed {
            [only] if self.may_overwrite(*op, only) => vec![self.packed(only)],
            _ => self.variables(op.outs(ir)),
        };
        self.assign(&variables, passed);
        let (condition, end) = (self.scalar(op.condition(ir)), self.f.label());
        if idle == op.then_region(ir).entry(ir) {
            self.f.emit_if(condition, Inst::Branch(end));
        } else {
            self.f.emit_unless(condition, Inst::Branch(end));
        }
        self.f.open_scope(ScopeKind::Other);
        let outside: Vec<_> = passed.iter().map(|&value| self.regs(value)).collect();
        self.bind(passed, &variables);
        let yielded = self.block(working)?;
        self.assign(&variables, yielded);
        passed.iter().zip(outside).for_each(|(&value, regs)| self.define(value, regs));
        self.f.close_scope();
        self.f.emit(Inst::Label(end));
        self.bind(op.outs(ir), &variables);
        Ok(())
    }

    /// Whether `op` may write the registers of `value`. `ptxas` does not always drop a copy of an accumulator.
    ///
    /// They must be variables of that value alone. Its other users can only be earlier reductions, which are computed now.
    pub(super) fn may_overwrite(&mut self, op: Op, value: Value) -> bool {
        let ir = self.ir;
        let ValueDef::Result(source, index) = value.def(ir) else { return false };
        let has_own_variables = match source.opcode(ir) {
            Opcode::If | Opcode::WarpGroupDot => true,
            Opcode::WarpGroupDotWait => self.owns_accumulator(op, source.operand(ir, index as usize)),
            _ => false,
        };
        let others: Vec<Op> = value.users(ir).filter(|user| user.ancestors(ir).all(|outer| outer != op)).collect();
        let is_beside = |other: Op| other.block(ir) == op.block(ir);
        let is_earlier_reduction =
            |&user: &Op| user.opcode(ir) == Opcode::Reduce && is_beside(user) && user.is_before(ir, op);
        if !(has_own_variables
            && is_beside(source)
            && self.bits(value) == 32
            && others.iter().all(is_earlier_reduction))
        {
            return false;
        }
        // A reduction along an axis of one element gives the registers themselves.
        let results: Vec<Reg> =
            others.iter().flat_map(|user| user.results(ir)).flat_map(|&out| self.packed(out)).collect();
        results.iter().for_each(|&reg| self.f.place(reg));
        !self.regs(value).iter().any(|reg| results.contains(reg))
    }

    /// A range check is long, and would otherwise be computed where it is used, on every trip of an outer loop.
    fn place_range_checks(&mut self, loop_op: Op) {
        let ir = self.ir;
        for branch in loop_op.find_all::<If>(ir).into_iter().filter(|branch| branch.attr(ir, RANGE_CHECK).is_some()) {
            if !loop_op.defines_inside(ir, branch.condition(ir)) {
                self.f.place(self.scalar(branch.condition(ir)));
            }
        }
    }

    fn loop_kind(&self, op: Op) -> ScopeKind {
        let mut has_loop = false;
        op.walk(self.ir, &mut |inner| has_loop |= matches!(inner.opcode(self.ir), Opcode::For | Opcode::While));
        if has_loop { ScopeKind::Other } else { ScopeKind::InnermostLoop }
    }

    /// Registers that can hold each of `values`, packed.
    fn variables(&mut self, values: &[Value]) -> Vec<Regs> {
        let mut for_value = |value: Value| -> Regs {
            let (bits, count) = (self.bits(value), self.layout(value).registers());
            match value.ty(self.ir) {
                Type::TOKEN => Regs::new(),
                _ if bits == 1 => (0..count).map(|_| self.f.variable(self.class(value))).collect(),
                _ => self.f.empty_chunk(bits, count).regs,
            }
        };
        values.iter().map(|&value| for_value(value)).collect()
    }

    fn assign(&mut self, variables: &[Regs], values: &[Value]) {
        let sources: Vec<Reg> = values.iter().flat_map(|&value| self.packed(value)).collect();
        let targets: Vec<Reg> = variables.iter().flatten().copied().collect();
        self.f.assign(&targets, &sources);
    }

    /// Defines `values` as what `variables` hold from here on.
    fn bind(&mut self, values: &[Value], variables: &[Regs]) {
        for (&value, regs) in values.iter().zip(variables) {
            let current: Regs = regs.iter().map(|&reg| self.f.current(reg)).collect();
            self.define_packed(value, &current);
        }
    }
}
