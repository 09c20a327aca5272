//! Turns branches between blocks, which is how Triton writes an early `return`, into `scf.if`.
//!
//! A block is placed as soon as all the edges into it have been seen, which is inside the scope of the blocks that
//! dominate it. Until then each `scf.if` yields which block is next, and the arguments for each one that may be. No
//! code is copied.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use warploom_dialect::limits::MAX_REGION_DEPTH;
use warploom_dialect::ops::{CondBranch, If, IntPredicate, Yield};
use warploom_dialect::{Block, Builder, Diagnostic, Ir, NewOp, Op, Opcode, Position, Region, Type, Value, Values};

use crate::driver::rewrite::splice;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let mut regions = Vec::new();
    ir.root().walk(ir, &mut |op| regions.extend(op.regions(ir).iter().filter(|region| region.blocks(ir).len() > 1)));
    regions.into_iter().rev().try_for_each(|region| structure(ir, region))
}

/// Makes `region` a single block.
pub(crate) fn structure(ir: &mut Ir, region: Region) -> Result<(), Diagnostic> {
    let blocks = region.blocks(ir).to_vec();
    if blocks.len() < 2 {
        return Ok(());
    }
    let entry = blocks[0];
    let mut graph = Graph::new(ir, entry)?;
    let leaves = graph.exits.first().map(|exit| (exit.opcode(ir), exit.location(ir)));
    let (exit, location) = leaves.expect("a path through a graph with no cycles ends");
    let first_branch = entry.terminator(ir);
    let next = graph.follow(ir, first_branch, entry)?;
    let mut next = graph.place(ir, next, entry)?;
    let operands = next.targets.remove(&Target::Exit).expect("every block has been placed").args;
    Builder::at_end(ir, entry, location).insert(NewOp { operands, ..NewOp::new(exit) });
    ir.erase_op(first_branch);
    for op in blocks[1..].iter().flat_map(|block| block.ops(ir)).collect::<Vec<_>>() {
        ir.erase_op(op);
    }
    ir.set_blocks(region, &[entry]);
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Block(Block),
    Exit,
}

#[derive(Clone)]
struct Arrival {
    args: Values,
    /// How many of the edges into the target this stands for.
    edges: usize,
}

/// Where control may go after the code placed so far.
struct Next {
    targets: BTreeMap<Target, Arrival>,
    /// The number of the target that is taken, if there are several.
    choice: Option<Value>,
}

impl Next {
    fn only(target: Target, arrival: Arrival) -> Self {
        Self { targets: [(target, arrival)].into(), choice: None }
    }

    fn edge(target: Target, args: &[Value]) -> Self {
        Self::only(target, Arrival { args: args.into(), edges: 1 })
    }
}

struct Graph {
    /// How many edges from reachable blocks enter each block.
    edges_into: FxHashMap<Block, usize>,
    /// The reachable terminators that leave the region.
    exits: Vec<Op>,
    numbers: BTreeMap<Target, i64>,
}

impl Graph {
    /// Fails if the blocks form a cycle.
    fn new(ir: &Ir, entry: Block) -> Result<Self, Diagnostic> {
        let mut graph = Self { edges_into: FxHashMap::default(), exits: Vec::new(), numbers: BTreeMap::new() };
        let mut is_on_path = FxHashMap::from_iter([(entry, true)]);
        let mut path = vec![(entry, 0)];
        while let Some((block, followed)) = path.pop() {
            let terminator = block.terminator(ir);
            let Some(&successor) = terminator.successors(ir).get(followed) else {
                graph.exits.extend((followed == 0).then_some(terminator));
                is_on_path.insert(block, false);
                continue;
            };
            path.push((block, followed + 1));
            *graph.edges_into.entry(successor).or_default() += 1;
            match is_on_path.get(&successor) {
                Some(true) => {
                    let message = "this branch closes a loop of blocks; write the loop as `scf.for` or `scf.while`";
                    return Err(terminator.error(ir, message));
                }
                Some(false) => {}
                None => {
                    is_on_path.insert(successor, true);
                    path.push((successor, 0));
                }
            }
        }
        Ok(graph)
    }

    fn number(&mut self, b: &mut Builder<'_>, target: Target) -> Value {
        let fresh = self.numbers.len() as i64;
        b.int(Type::I32, *self.numbers.entry(target).or_insert(fresh))
    }

    /// Appends to `into` every block that can only be reached through `next`.
    fn place(&mut self, ir: &mut Ir, mut next: Next, into: Block) -> Result<Next, Diagnostic> {
        loop {
            let ready = next.targets.iter().find_map(|(target, arrival)| match *target {
                Target::Block(block) if arrival.edges == self.edges_into[&block] => Some(block),
                _ => None,
            });
            let Some(block) = ready else { return Ok(next) };
            let arrival = next.targets.remove(&Target::Block(block)).expect("it was just found");
            let terminator = block.terminator(ir);
            next = match next.choice.filter(|_| !next.targets.is_empty()) {
                None => {
                    splice(ir, block, &arrival.args, Position::End(into));
                    self.follow(ir, terminator, into)?
                }
                Some(choice) => {
                    let mut b = Builder::at_end(ir, into, terminator.location(ir));
                    let number = self.number(&mut b, Target::Block(block));
                    let is_taken = b.compare(IntPredicate::Eq, choice, number);
                    self.fork(&mut b, is_taken, [Next::only(Target::Block(block), arrival), next])?
                }
            };
        }
    }

    fn follow(&mut self, ir: &mut Ir, terminator: Op, into: Block) -> Result<Next, Diagnostic> {
        let Some(branch) = terminator.view::<CondBranch>(ir) else {
            let target = terminator.successors(ir).first().map_or(Target::Exit, |&block| Target::Block(block));
            return Ok(Next::edge(target, terminator.operands(ir)));
        };
        let arms = [
            Next::edge(Target::Block(branch.true_dest(ir)), branch.true_args(ir)),
            Next::edge(Target::Block(branch.false_dest(ir)), branch.false_args(ir)),
        ];
        let (condition, location) = (branch.condition(ir), branch.location(ir));
        self.fork(&mut Builder::at_end(ir, into, location), condition, arms)
    }

    /// Builds an `scf.if` that goes on with one of `arms`.
    fn fork(&mut self, b: &mut Builder<'_>, condition: Value, arms: [Next; 2]) -> Result<Next, Diagnostic> {
        let op = If::build(b, &[], condition);
        if op.ancestors(b.ir).count() >= MAX_REGION_DEPTH as usize {
            let message =
                format!("branches nest more than {MAX_REGION_DEPTH} deep; combine the conditions of early returns");
            return Err(op.error(b.ir, message));
        }
        let mut ends = Vec::new();
        let mut merged: BTreeMap<Target, Arrival> = BTreeMap::new();
        for (index, arm) in arms.into_iter().enumerate() {
            let block = b.ir.append_block(op.regions(b.ir)[index]);
            let end = self.place(b.ir, arm, block)?;
            for (&target, arrival) in &end.targets {
                let all = merged.entry(target).or_insert_with(|| {
                    let args = arrival.args.iter().map(|arg| b.ir.append_result(*op, arg.ty(b.ir))).collect();
                    Arrival { args, edges: 0 }
                });
                all.edges += arrival.edges;
            }
            ends.push((block, end));
        }
        let choice = (merged.len() > 1).then(|| b.ir.append_result(*op, Type::I32));
        for (block, end) in ends {
            self.end_arm(b.ir, op, block, &end, &merged);
        }
        Ok(Next { targets: merged, choice })
    }

    /// Yields the arguments of the targets that this arm may go to, and poison for the others.
    fn end_arm(&mut self, ir: &mut Ir, op: If, block: Block, end: &Next, merged: &BTreeMap<Target, Arrival>) {
        let mut b = Builder::at_end(ir, block, op.location(ir));
        let mut given = FxHashMap::default();
        for (target, arrival) in &end.targets {
            given.extend(merged[target].args.iter().copied().zip(arrival.args.iter().copied()));
        }
        let mut values = Values::from(op.results(b.ir));
        let slots = values.len() - usize::from(merged.len() > 1);
        for value in &mut values[..slots] {
            *value = given.get(value).copied().unwrap_or_else(|| b.simple(Opcode::Poison, value.ty(b.ir), &[]));
        }
        if let (Some(choice), Some(&first)) = (values.get_mut(slots), end.targets.keys().next()) {
            *choice = end.choice.unwrap_or_else(|| self.number(&mut b, first));
        }
        Yield::build(&mut b, &values);
    }
}
