//! Common subexpression elimination: a pure op gives way to an equal one that dominates it.
//!
//! Equal includes the attributes, so ops with different hints stay apart.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};
use warploom_dialect::{Block, Ir, Op, Opcode, Region, Traits, ValueMap, Values};

use crate::driver::regions::is_closed;

pub fn run(ir: &mut Ir) {
    Available::default().visit_region(ir, ir.body().region(ir));
}

/// The pure ops that dominate the current one.
#[derive(Default)]
struct Available {
    /// Of two different ops with one hash, the first stays. That only costs a merge.
    by_hash: FxHashMap<u64, Op>,
    /// The keys in the order of their insertion, for leaving scopes.
    added: Vec<u64>,
}

impl Available {
    /// Among the blocks of a region, only the entry is taken to dominate others.
    fn visit_region(&mut self, ir: &mut Ir, region: Region) {
        let outside = self.added.len();
        let mut entry = None;
        for index in 0..region.blocks(ir).len() {
            self.visit_block(ir, region.blocks(ir)[index]);
            self.forget_since(*entry.get_or_insert(self.added.len()));
        }
        self.forget_since(outside);
    }

    fn forget_since(&mut self, mark: usize) {
        for hash in self.added.drain(mark..) {
            self.by_hash.remove(&hash);
        }
    }

    fn visit_block(&mut self, ir: &mut Ir, block: Block) {
        let mut next = block.first(ir);
        while let Some(op) = next {
            next = op.next(ir);
            for index in 0..op.regions(ir).len() {
                let region = op.regions(ir)[index];
                match is_closed(ir, op) {
                    true => Self::default().visit_region(ir, region),
                    false => self.visit_region(ir, region),
                }
            }
            if !is_candidate(ir, op) {
                continue;
            }
            let hash = hash(ir, op);
            let first = *self.by_hash.entry(hash).or_insert(op);
            if first == op {
                self.added.push(hash);
            } else if equal(ir, first, op, &mut ValueMap::default()) {
                ir.replace_op(op, &Values::from(first.results(ir)));
            }
        }
    }
}

fn is_candidate(ir: &Ir, op: Op) -> bool {
    let is_expression = op.regions(ir).is_empty() || matches!(op.opcode(ir), Opcode::Reduce | Opcode::Scan);
    is_expression && !op.results(ir).is_empty() && op.effects(ir).is_empty()
}

/// The operands through `map`, in an order that does not depend on how a commutative op was written.
fn operands(ir: &Ir, op: Op, map: &ValueMap) -> Values {
    let mut operands: Values = op.operands(ir).iter().map(|&operand| map.get(operand)).collect();
    if op.has(ir, Traits::COMMUTATIVE) {
        operands.sort_unstable();
    }
    operands
}

fn hash(ir: &Ir, op: Op) -> u64 {
    let mut hasher = FxHasher::default();
    (op.opcode(ir), operands(ir, op, &ValueMap::default()), op.attrs(ir), op.result(ir).ty(ir)).hash(&mut hasher);
    op.walk(ir, &mut |nested| (nested.opcode(ir), nested.attrs(ir)).hash(&mut hasher));
    hasher.finish()
}

/// Whether `b` computes what `a` does, where `map` gives the value of `b`'s regions for each of `a`'s.
fn equal(ir: &Ir, a: Op, b: Op, map: &mut ValueMap) -> bool {
    let result_types = |op: Op| op.results(ir).iter().map(|result| result.ty(ir));
    let shallow = |op: Op| (op.opcode(ir), op.attrs(ir), op.segments(ir), op.successors(ir), op.blocks(ir).count());
    shallow(a) == shallow(b)
        && result_types(a).eq(result_types(b))
        && operands(ir, a, map) == operands(ir, b, &ValueMap::default())
        && a.blocks(ir).zip(b.blocks(ir)).all(|(a, b)| equal_blocks(ir, a, b, map))
}

fn equal_blocks(ir: &Ir, a: Block, b: Block, map: &mut ValueMap) -> bool {
    a.args(ir).iter().zip(b.args(ir)).for_each(|(&a, &b)| map.insert(a, b));
    a.ops(ir).count() == b.ops(ir).count()
        && a.ops(ir).zip(b.ops(ir)).all(|(a, b)| {
            a.results(ir).iter().zip(b.results(ir)).for_each(|(&a, &b)| map.insert(a, b));
            equal(ir, a, b, map)
        })
}
