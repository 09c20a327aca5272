//! Edits that keep the use lists right.

use smallvec::SmallVec;

use super::{
    Block, BlockData, Ir, NewOp, Op, OpData, RareParts, Region, RegionData, Use, Value, ValueData, ValueDef, Values,
};
use crate::ops::AttrValue;
use crate::{Location, Type};

impl Ir {
    /// Makes an op that is in no block yet.
    pub fn create_op(&mut self, new: NewOp, location: Location) -> Op {
        self.has_made[new.opcode as usize] = true;
        let is_plain = new.segments.is_empty() && new.regions.is_empty() && new.successors.is_empty();
        let rare = RareParts { segments: new.segments, regions: new.regions.clone(), successors: new.successors };
        let op = self.ops.push(OpData {
            opcode: new.opcode,
            operands: Values::new(),
            use_slots: SmallVec::new(),
            results: Values::new(),
            attrs: new.attrs,
            rare: (!is_plain).then(|| Box::new(rare)),
            location,
            block: None.into(),
            prev: None.into(),
            next: None.into(),
            sequence: 0,
            erased: false,
        });
        new.operands.into_iter().for_each(|value| self.append_operand(op, value));
        for ty in new.result_types {
            self.append_result(op, ty);
        }
        for region in new.regions {
            self.regions[region].parent = op.into();
        }
        op
    }

    fn segments_mut(&mut self, op: Op) -> &mut [u16] {
        self.ops[op].rare.as_mut().map_or(&mut [], |rare| &mut rare.segments)
    }

    /// Makes a region for an op that is about to be created.
    pub fn new_region(&mut self) -> Region {
        self.regions.push(RegionData::default())
    }

    pub fn append_block(&mut self, region: Region) -> Block {
        let (first, last) = (None.into(), None.into());
        let block = self.blocks.push(BlockData { region, args: Values::new(), arg_locations: Vec::new(), first, last });
        self.regions[region].blocks.push(block);
        block
    }

    /// Makes `blocks`, in this order, the blocks of `region`. No other region may still list them.
    pub fn set_blocks(&mut self, region: Region, blocks: &[Block]) {
        blocks.iter().for_each(|&block| self.blocks[block].region = region);
        self.regions[region].blocks = blocks.into();
    }

    pub fn append_arg(&mut self, block: Block, ty: Type, location: Location) -> Value {
        let value = self.new_value(ty, ValueDef::Argument(block, block.args(self).len() as u32));
        self.blocks[block].args.push(value);
        self.blocks[block].arg_locations.push(location);
        value
    }

    pub fn append_result(&mut self, op: Op, ty: Type) -> Value {
        let value = self.new_value(ty, ValueDef::Result(op, op.results(self).len() as u32));
        self.ops[op].results.push(value);
        value
    }

    /// Drops the arguments for whose index `keep` is false. They must be unused.
    pub fn retain_args(&mut self, block: Block, keep: impl Fn(usize) -> bool) {
        let args = std::mem::take(&mut self.blocks[block].args);
        let locations = std::mem::take(&mut self.blocks[block].arg_locations);
        for (_, (arg, location)) in args.into_iter().zip(locations).enumerate().filter(|(index, _)| keep(*index)) {
            self.values[arg].def = ValueDef::Argument(block, block.args(self).len() as u32);
            self.blocks[block].args.push(arg);
            self.blocks[block].arg_locations.push(location);
        }
    }

    /// Drops the results for whose index `keep` is false. They must be unused.
    pub fn retain_results(&mut self, op: Op, keep: impl Fn(usize) -> bool) {
        let results = std::mem::take(&mut self.ops[op].results);
        for (_, result) in results.into_iter().enumerate().filter(|(index, _)| keep(*index)) {
            self.values[result].def = ValueDef::Result(op, op.results(self).len() as u32);
            self.ops[op].results.push(result);
        }
    }

    /// Adds an operand to the op's last group.
    pub fn push_operand(&mut self, op: Op, value: Value) {
        if let Some(last) = self.segments_mut(op).last_mut() {
            *last += 1;
        }
        self.append_operand(op, value);
    }

    pub fn set_operand(&mut self, op: Op, index: usize, value: Value) {
        self.unlink_use(op, index);
        self.ops[op].operands[index] = value;
        self.ops[op].use_slots[index] = self.link_use(value, Use { op, index: index as u32 });
    }

    /// Replaces all operands, leaving the stored group sizes as they are.
    pub fn set_operands(&mut self, op: Op, values: &[Value]) {
        (0..op.operands(self).len()).for_each(|index| self.unlink_use(op, index));
        self.ops[op].operands.clear();
        self.ops[op].use_slots.clear();
        values.iter().for_each(|&value| self.append_operand(op, value));
    }

    /// Replaces the operands of one declared group, which may change size.
    pub fn set_operand_group(&mut self, op: Op, group: usize, values: &[Value]) {
        let range = op.operand_range(self, group);
        let old = op.operands(self);
        let operands: Values = old[..range.start].iter().chain(values).chain(&old[range.end..]).copied().collect();
        if let Some(size) = self.segments_mut(op).get_mut(group) {
            *size = values.len() as u16;
        }
        self.set_operands(op, &operands);
    }

    pub fn set_successor(&mut self, op: Op, index: usize, block: Block) {
        self.ops[op].rare.as_mut().expect("the op has successors").successors[index] = block;
    }

    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.values[value].ty = ty;
    }

    pub fn set_location(&mut self, op: Op, location: Location) {
        self.ops[op].location = location;
    }

    /// Sets the location of a block argument, or of the op whose result this is.
    pub fn set_value_location(&mut self, value: Value, location: Location) {
        match value.def(self) {
            ValueDef::Result(op, _) => self.set_location(op, location),
            ValueDef::Argument(block, index) => self.blocks[block].arg_locations[index as usize] = location,
        }
    }

    pub fn set_attr(&mut self, op: Op, name: &str, value: impl AttrValue) {
        let attr = value.write(self);
        let mut attrs = std::mem::take(&mut self.ops[op].attrs);
        self.insert_attr(&mut attrs, name, attr);
        self.ops[op].attrs = attrs;
    }

    /// Replaces all attributes with a list that is sorted by name.
    pub fn set_attrs(&mut self, op: Op, attrs: crate::NamedAttrs) {
        self.ops[op].attrs = attrs;
    }

    pub fn remove_attr(&mut self, op: Op, name: &str) {
        if let Some(symbol) = self.symbols.find(name) {
            self.ops[op].attrs.retain(|(key, _)| *key != symbol);
        }
    }

    pub fn replace_uses(&mut self, old: Value, new: Value) {
        self.replace_uses_if(old, new, |_, _| true);
    }

    pub fn replace_uses_if(&mut self, old: Value, new: Value, wanted: impl Fn(&Ir, Use) -> bool) {
        for slot in self.values[old].uses.clone() {
            if wanted(self, slot) {
                self.set_operand(slot.op, slot.index as usize, new);
            }
        }
    }

    /// Redirects the uses of `op`'s results to `values`, and erases it.
    pub fn replace_op(&mut self, op: Op, values: &[Value]) {
        debug_assert_eq!(op.results(self).len(), values.len());
        for (index, &value) in values.iter().enumerate() {
            self.replace_uses(op.results(self)[index], value);
        }
        self.erase_op(op);
    }

    /// Erases `op` with everything nested in it. Its remaining users must be erased too.
    pub fn erase_op(&mut self, op: Op) {
        self.detach_op(op);
        let nested = if op.regions(self).is_empty() { Vec::new() } else { op.descendants(self) };
        for dead in nested.into_iter().chain([op]) {
            self.set_operands(dead, &[]);
            self.ops[dead].erased = true;
        }
    }

    fn new_value(&mut self, ty: Type, def: ValueDef) -> Value {
        self.values.push(ValueData { ty, def, uses: SmallVec::new() })
    }

    fn append_operand(&mut self, op: Op, value: Value) {
        let slot = self.link_use(value, Use { op, index: op.operands(self).len() as u32 });
        self.ops[op].operands.push(value);
        self.ops[op].use_slots.push(slot);
    }

    fn link_use(&mut self, value: Value, slot: Use) -> u32 {
        let uses = &mut self.values[value].uses;
        uses.push(slot);
        uses.len() as u32 - 1
    }

    fn unlink_use(&mut self, op: Op, index: usize) {
        let (value, slot) = (self.ops[op].operands[index], self.ops[op].use_slots[index]);
        let uses = &mut self.values[value].uses;
        uses.swap_remove(slot as usize);
        if let Some(moved) = uses.get(slot as usize) {
            self.ops[moved.op].use_slots[moved.index as usize] = slot;
        }
    }
}
