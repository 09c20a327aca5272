//! Copying ops, with their operands mapped.

use rustc_hash::FxHashMap;

use super::{Block, Builder, Ir, NewOp, Op, Region, Value};

/// What stands for each original value and block in a copy. Anything unmapped stands for itself.
#[derive(Clone, Debug, Default)]
pub struct ValueMap {
    values: FxHashMap<Value, Value>,
    blocks: FxHashMap<Block, Block>,
}

impl ValueMap {
    pub fn insert(&mut self, original: Value, copy: Value) {
        self.values.insert(original, copy);
    }

    pub fn get(&self, original: Value) -> Value {
        self.values.get(&original).copied().unwrap_or(original)
    }
}

impl NewOp {
    /// Everything of `op` but its regions.
    pub fn like(ir: &Ir, op: Op) -> Self {
        Self {
            operands: op.operands(ir).into(),
            segments: op.segments(ir).into(),
            result_types: op.results(ir).iter().map(|result| result.ty(ir)).collect(),
            attrs: op.attrs(ir).into(),
            successors: op.successors(ir).into(),
            ..Self::new(op.opcode(ir))
        }
    }
}

impl Builder<'_> {
    /// Inserts a deep copy of `op`, with its location, and records its results in `map`.
    pub fn clone_op(&mut self, op: Op, map: &mut ValueMap) -> Op {
        let mut new = NewOp::like(self.ir, op);
        new.operands.iter_mut().for_each(|operand| *operand = map.get(*operand));
        new.successors.iter_mut().for_each(|block| *block = map.blocks.get(block).copied().unwrap_or(*block));
        for index in 0..op.regions(self.ir).len() {
            new.regions.push(self.ir.clone_region(op.regions(self.ir)[index], map));
        }
        let copy = self.insert(new);
        self.ir.set_location(copy, op.location(self.ir));
        for (&original, &result) in op.results(self.ir).iter().zip(copy.results(self.ir)) {
            map.insert(original, result);
        }
        copy
    }
}

impl Ir {
    /// A deep copy of `region`, for an op that is about to be created.
    pub fn clone_region(&mut self, region: Region, map: &mut ValueMap) -> Region {
        let copy = self.new_region();
        let blocks = region.blocks(self).to_vec();
        for &block in &blocks {
            let new_block = self.append_block(copy);
            map.blocks.insert(block, new_block);
            for index in 0..block.args(self).len() {
                let arg = block.args(self)[index];
                map.insert(arg, self.append_arg(new_block, arg.ty(self), arg.location(self)));
            }
        }
        for &block in &blocks {
            let ops: Vec<Op> = block.ops(self).collect();
            let mut builder = Builder::at_end(self, map.blocks[&block], crate::Location::UNKNOWN);
            for op in ops {
                builder.clone_op(op, map);
            }
        }
        if blocks.len() > 1 {
            self.map_forward_references(copy, map);
        }
        copy
    }

    /// A block may use a value that a block later in the list defines.
    fn map_forward_references(&mut self, region: Region, map: &ValueMap) {
        let ops = region.blocks(self).iter().flat_map(|block| block.ops(self));
        for op in ops.flat_map(|op| op.descendants(self).into_iter().chain([op])).collect::<Vec<_>>() {
            for index in 0..op.operands(self).len() {
                self.set_operand(op, index, map.get(op.operand(self, index)));
            }
        }
    }
}
