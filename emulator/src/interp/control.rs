//! Regions, branches, loops and calls.

use warploom_dialect::ops::{Call, CondBranch, For, Func, If, While};
use warploom_dialect::{Op, OpView, Opcode, Region};

use super::Result;
use super::datum::{Data, Datum};
use super::integer::Int;
use super::machine::Machine;

/// The most regions, those of callers included, that may be open at once. Each takes some of the host's stack.
const MAX_DEPTH: usize = 512;

impl Machine<'_> {
    /// Runs a region of `owner`, and returns the operands of the terminator that leaves it.
    pub fn run_region(&mut self, owner: Op, region: Region, mut args: Data) -> Result<Data> {
        let ir = self.ir;
        if self.depth == MAX_DEPTH {
            return Err(owner.error(ir, format!("calls and regions nest more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let mut block = region.entry(ir);
        loop {
            self.assign(block.args(ir), args);
            let terminator = block.terminator(ir);
            for op in block.ops(ir).take_while(|&op| op != terminator) {
                self.charge(op)?;
                let results = self.evaluate(op)?;
                self.assign(op.results(ir), results);
            }
            self.charge(terminator)?;
            let (successor, passed) = match terminator.opcode(ir) {
                Opcode::Branch => (0, terminator.operands(ir)),
                Opcode::CondBranch => {
                    let branch = CondBranch::wrap(terminator);
                    let taken = self.is_true(branch.condition(ir))?;
                    if taken { (0, branch.true_args(ir)) } else { (1, branch.false_args(ir)) }
                }
                _ => {
                    self.depth -= 1;
                    return Ok(self.data(terminator.operands(ir)));
                }
            };
            (block, args) = (terminator.successors(ir)[successor], self.data(passed));
        }
    }

    pub fn run_for(&mut self, op: For) -> Result<Data> {
        let ir = self.ir;
        let int = Int::of(ir, op.lower(ir));
        let unsigned = op.attr(ir, "unsignedCmp").is_some();
        let read = |value| -> Result<i128> {
            Ok(if unsigned { self.elements(value)?[0].into() } else { self.signed(value)?.into() })
        };
        let (mut index, upper, step) = (read(op.lower(ir))?, read(op.upper(ir))?, read(op.step(ir))?);
        if step <= 0 {
            return Err(op.error(ir, format!("the loop's step is {step}, but must be positive")));
        }
        let mut carried = self.data(op.inits(ir));
        while index < upper {
            carried.insert(0, Datum::scalar(int.wrap(index as u64)));
            carried = self.run_region(*op, op.body_region(ir), carried)?;
            index += step;
        }
        Ok(carried)
    }

    pub fn run_if(&mut self, op: If) -> Result<Data> {
        let ir = self.ir;
        let region = if self.is_true(op.condition(ir))? { op.then_region(ir) } else { op.else_region(ir) };
        if region.blocks(ir).is_empty() { Ok(Data::new()) } else { self.run_region(*op, region, Data::new()) }
    }

    pub fn run_while(&mut self, op: While) -> Result<Data> {
        let ir = self.ir;
        let mut carried = self.data(op.inits(ir));
        loop {
            carried = self.run_region(*op, op.before(ir), carried)?;
            if !matches!(carried.remove(0), Datum::Elements(condition) if condition[0] != 0) {
                return Ok(carried);
            }
            carried = self.run_region(*op, op.after(ir), carried)?;
        }
    }

    pub fn call(&mut self, op: Call) -> Result<Data> {
        let ir = self.ir;
        let name = op.callee(ir).0;
        let refuse = |problem| Err(op.error(ir, format!("`@{}` {problem}", name.as_str(ir))));
        match ir.functions().find(|func| func.symbol(ir) == name && func.entry(ir).is_some()) {
            None => refuse("has no body in this module"),
            Some(callee) if self.calls.contains(&callee) => refuse("is recursive; write the recursion as a loop"),
            Some(callee) => self.run_function(callee, self.data(op.args(ir))),
        }
    }

    pub fn run_function(&mut self, func: Func, args: Data) -> Result<Data> {
        self.calls.push(func);
        let results = self.run_region(*func, func.body_region(self.ir), args);
        self.calls.pop();
        results
    }
}
