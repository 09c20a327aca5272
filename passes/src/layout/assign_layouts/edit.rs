//! Making the IR say what was decided.

use warploom_dialect::layout::Encoding;
use warploom_dialect::ops::{Constant, ConvertLayout};
use warploom_dialect::{AttrKind, Block, Builder, Ir, NewOp, Op, Opcode, Position, Use, Value, Values};

use super::demand::Instance;
use super::{Role, Solver};

impl Solver<'_> {
    pub(super) fn edit(&mut self, block: Block) {
        let ops: Vec<Op> = block.ops(self.ir).collect();
        self.settle(&self.tensors(block.args(self.ir)));
        for op in ops {
            if let Role::Control | Role::Pinned = Role::of(self.ir, op) {
                self.edit_fixed(op);
            } else {
                self.edit_instances(op);
            }
        }
    }

    fn edit_fixed(&mut self, op: Op) {
        for index in 0..op.operands(self.ir).len() {
            if let Some(encoding) = self.fixed_encoding(Use { op, index: index as u32 }) {
                self.ir.set_operand(op, index, self.versions[&(op.operand(self.ir, index), encoding)]);
            }
        }
        if Role::of(self.ir, op) == Role::Control {
            op.blocks(self.ir).collect::<Vec<_>>().into_iter().for_each(|block| self.edit(block));
        }
        self.settle(&self.tensors(op.results(self.ir)));
    }

    /// The op itself becomes its first instance, and copies before it the others.
    fn edit_instances(&mut self, op: Op) {
        let instances = std::mem::take(&mut self.instances[op]);
        let Some((&first, others)) = instances.split_first() else { return };
        let results = Values::from(op.results(self.ir));
        for &instance in others {
            let new = NewOp::like(self.ir, op);
            let copy = Builder::before(self.ir, op).insert(new);
            self.retype(copy, instance, &results);
        }
        self.retype(op, first, &results);
        for result in self.tensors(&results) {
            let natural = self.natural[result].and_then(|natural| self.versions.get(&(result, natural)));
            self.convert_on_demand(result, natural.copied().unwrap_or(result));
        }
    }

    fn retype(&mut self, op: Op, instance: Instance, originals: &[Value]) {
        for index in 0..op.operands(self.ir).len() {
            let operand = op.operand(self.ir, index);
            if self.is_tensor(operand) {
                self.ir.set_operand(op, index, self.versions[&(operand, instance.operands)]);
            }
        }
        for (index, &original) in originals.iter().enumerate() {
            self.set_version(original, instance.results, op.results(self.ir)[index]);
        }
        if let Some(constant) = op.view::<Constant>(self.ir)
            && let AttrKind::Dense { elements, .. } = constant.value(self.ir).kind(self.ir)
        {
            let retyped = AttrKind::Dense { elements: elements.clone(), ty: constant.out(self.ir).ty(self.ir) };
            let value = self.ir.intern_attr(retyped);
            self.ir.set_attr(op, "value", value);
        }
    }

    /// Gives values that exist only once their natural layouts.
    fn settle(&mut self, values: &[Value]) {
        for &value in values {
            let natural = self.natural_or_plain(value);
            self.set_version(value, natural, value);
            self.convert_on_demand(value, value);
        }
    }

    fn set_version(&mut self, original: Value, encoding: Encoding, version: Value) {
        let ty = version.ty(self.ir).with_encoding(self.ir, encoding);
        self.ir.set_type(version, ty);
        self.versions.insert((original, encoding), version);
    }

    /// Converts right at the definition, which keeps the conversion out of the loops that only use it.
    fn convert_on_demand(&mut self, original: Value, source: Value) {
        let demands = std::mem::take(&mut self.demands[original]);
        for &wanted in &demands {
            if !self.versions.contains_key(&(original, wanted)) {
                let source = self.nearest_version(original, source, wanted, &demands);
                let converted = Builder::after_value(self.ir, source).in_encoding(source, wanted);
                self.versions.insert((original, wanted), converted);
            }
        }
    }

    /// `source`, unless its elements would have to move while a version in one of `others` has them in place.
    fn nearest_version(&mut self, original: Value, source: Value, wanted: Encoding, others: &[Encoding]) -> Value {
        let made = others.iter().filter_map(|&other| self.versions.get(&(original, other)).copied());
        let versions: Values = [source].into_iter().chain(made).collect();
        if versions.len() == 1 {
            return source;
        }
        let is_in_place = |&version: &Value| {
            version.encoding(self.ir).is_some_and(|encoding| self.is_renaming(version, encoding, wanted))
        };
        versions.into_iter().find(is_in_place).unwrap_or(source)
    }
}

/// Moves each conversion into the arm of a conditional that holds all its users, so that it runs only when they do.
pub fn sink_conversions(ir: &mut Ir, function: Op) {
    for conversion in function.find_all::<ConvertLayout>(ir) {
        while let Some(arm) = arm_of_all_users(ir, conversion) {
            ir.move_op(*conversion, Position::Start(arm));
        }
    }
}

fn arm_of_all_users(ir: &Ir, conversion: ConvertLayout) -> Option<Block> {
    let users = || conversion.out(ir).users(ir);
    let branch = users().next()?.ancestor_in(ir, conversion.block(ir)?).filter(|op| op.opcode(ir) == Opcode::If)?;
    branch.blocks(ir).find(|&arm| users().all(|user| user.ancestor_in(ir, arm).is_some()))
}
