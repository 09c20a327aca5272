//! Regions, branches, loops and calls.
//!
//! Loops and conditionals are entered on a stack of [`Frame`]s and not on the host's, so that a role can stop at a wait and
//! go on later.

use smallvec::{SmallVec, smallvec};
use warploom_dialect::ops::{Call, CondBranch, For, Func, If, While};
use warploom_dialect::{Block, Op, OpView, Opcode, Region};

use super::Result;
use super::datum::{Data, Datum};
use super::integer::Int;
use super::machine::Machine;

/// The most calls and combiners that may be open at once. Each takes some of the host's stack.
const MAX_DEPTH: usize = 512;

/// How far a region has been run.
pub struct Cursor {
    /// The op to run next.
    pub next: Op,
    /// The loops and conditionals between it and the region, the innermost last.
    frames: SmallVec<[Frame; 2]>,
}

#[derive(Clone, Copy)]
enum Frame {
    For { op: For, index: i128, upper: i128, step: i128 },
    If(If),
    While(While),
}

/// Why a cursor has stopped.
pub enum Stop {
    /// With the operands of the terminator that left the region.
    Ended(Data),
    /// Its next op waits for something that has not happened.
    Blocked,
    /// It has let another role go on, and can itself go on at any time.
    Yielded,
}

impl Machine<'_> {
    /// Runs a region of `owner`, and returns the operands of the terminator that leaves it.
    pub fn run_region(&mut self, owner: Op, region: Region, args: Data) -> Result<Data> {
        if self.depth == MAX_DEPTH {
            return Err(owner.error(self.ir, format!("calls and regions nest more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let mut cursor = self.start(region, args);
        let results = loop {
            match self.resume(&mut cursor)? {
                Stop::Ended(results) => break results,
                Stop::Blocked => return Err(self.deadlock(cursor.next)),
                Stop::Yielded => {}
            }
        };
        self.depth -= 1;
        Ok(results)
    }

    pub fn start(&mut self, region: Region, args: Data) -> Cursor {
        Cursor { next: self.enter(region.entry(self.ir), args), frames: SmallVec::new() }
    }

    /// Runs ops until the region ends, or has to stop.
    pub fn resume(&mut self, cursor: &mut Cursor) -> Result<Stop> {
        let ir = self.ir;
        loop {
            let op = cursor.next;
            if self.must_wait(op)? {
                return Ok(Stop::Blocked);
            }
            self.charge(op)?;
            let opcode = op.opcode(ir);
            cursor.next = match opcode {
                Opcode::For => self.start_for(cursor, For::wrap(op))?,
                Opcode::If => self.start_if(cursor, If::wrap(op))?,
                Opcode::While => {
                    let op = While::wrap(op);
                    cursor.frames.push(Frame::While(op));
                    self.enter(op.before(ir).entry(ir), self.data(op.inits(ir)))
                }
                Opcode::Branch => self.enter(op.successors(ir)[0], self.data(op.operands(ir))),
                Opcode::CondBranch => {
                    let branch = CondBranch::wrap(op);
                    match self.is_true(branch.condition(ir))? {
                        true => self.enter(branch.true_dest(ir), self.data(branch.true_args(ir))),
                        false => self.enter(branch.false_dest(ir), self.data(branch.false_args(ir))),
                    }
                }
                _ if op.next(ir).is_some() => {
                    let results = self.evaluate(op)?;
                    self.finish(op, results)
                }
                _ => match cursor.frames.pop() {
                    Some(frame) => self.end_block(cursor, frame, op),
                    None => return Ok(Stop::Ended(self.data(op.operands(ir)))),
                },
            };
            // A slot that is released too early is then overwritten before it is read, as it might be on a GPU.
            if opcode == Opcode::Release {
                return Ok(Stop::Yielded);
            }
        }
    }

    /// Gives a block its arguments, and returns its first op.
    fn enter(&mut self, block: Block, args: Data) -> Op {
        self.assign(block.args(self.ir), args);
        block.first(self.ir).expect("a verified block has a terminator")
    }

    /// Gives an op its results, and returns the one after it.
    pub fn finish(&mut self, op: Op, results: Data) -> Op {
        self.assign(op.results(self.ir), results);
        op.next(self.ir).expect("a verified block ends in a terminator")
    }

    fn start_for(&mut self, cursor: &mut Cursor, op: For) -> Result<Op> {
        let ir = self.ir;
        let read = |bound| self.signed(bound).map(i128::from);
        let (index, upper, step) = (read(op.lower(ir))?, read(op.upper(ir))?, read(op.step(ir))?);
        if step <= 0 {
            return Err(op.error(ir, format!("the loop's step is {step}, but must be positive")));
        }
        Ok(self.next_trip(cursor, op, [index, upper, step], self.data(op.inits(ir))))
    }

    fn next_trip(&mut self, cursor: &mut Cursor, op: For, [index, upper, step]: [i128; 3], mut carried: Data) -> Op {
        if index >= upper {
            return self.finish(*op, carried);
        }
        cursor.frames.push(Frame::For { op, index, upper, step });
        carried.insert(0, Datum::scalar(Int::of(self.ir, op.lower(self.ir)).wrap(index as u64)));
        self.enter(op.body(self.ir), carried)
    }

    fn start_if(&mut self, cursor: &mut Cursor, op: If) -> Result<Op> {
        let ir = self.ir;
        let region = if self.is_true(op.condition(ir))? { op.then_region(ir) } else { op.else_region(ir) };
        let Some(&block) = region.blocks(ir).first() else { return Ok(self.finish(*op, smallvec![])) };
        cursor.frames.push(Frame::If(op));
        Ok(self.enter(block, smallvec![]))
    }

    /// Where control goes from the `terminator` of a block of `frame`, which has been taken off the cursor.
    fn end_block(&mut self, cursor: &mut Cursor, frame: Frame, terminator: Op) -> Op {
        let ir = self.ir;
        let mut passed = self.data(terminator.operands(ir));
        match frame {
            Frame::For { op, index, upper, step } => self.next_trip(cursor, op, [index + step, upper, step], passed),
            Frame::If(op) => self.finish(*op, passed),
            Frame::While(op) => {
                let region = if terminator.opcode(ir) != Opcode::Condition {
                    op.before(ir)
                } else if matches!(passed.remove(0), Datum::Elements(condition) if condition[0] != 0) {
                    op.after(ir)
                } else {
                    return self.finish(*op, passed);
                };
                cursor.frames.push(frame);
                self.enter(region.entry(ir), passed)
            }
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
