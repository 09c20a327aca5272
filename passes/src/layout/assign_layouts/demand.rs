//! The backward sweep: the layouts in which each op runs.

use warploom_dialect::layout::Encoding;
use warploom_dialect::ops::{For, Store};
use warploom_dialect::{Block, Ir, Op, OpView, Opcode, Use, Value};

use super::{Role, Solver};
use crate::analysis::access;

/// One run of an op whose tensor operands share a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instance {
    pub operands: Encoding,
    pub results: Encoding,
}

impl Solver<'_> {
    pub(super) fn collect_demands(&mut self, block: Block) {
        let mut previous = block.last(self.ir);
        while let Some(op) = previous {
            previous = op.prev(self.ir);
            match Role::of(self.ir, op) {
                Role::Movable => self.instantiate_movable(op),
                Role::Follower => self.instantiate_follower(op),
                Role::Store => self.instantiate_store(Store::wrap(op)),
                Role::Control => {
                    let regions: Vec<Block> = op.blocks(self.ir).collect();
                    regions.into_iter().rev().for_each(|region| self.collect_demands(region));
                    self.demand_fixed_operands(op);
                }
                Role::Pinned => self.demand_fixed_operands(op),
            }
        }
    }

    /// The layout that a pinned op, or the destination of a control-flow edge, has for this operand.
    pub(super) fn fixed_encoding(&self, slot: Use) -> Option<Encoding> {
        destination(self.ir, slot).map_or_else(|| self.pinned.get(&slot).copied(), |value| self.natural[value])
    }

    fn demand_fixed_operands(&mut self, op: Op) {
        for index in 0..op.operands(self.ir).len() {
            if let Some(encoding) = self.fixed_encoding(Use { op, index: index as u32 }) {
                self.demand(op.operand(self.ir, index), encoding);
            }
        }
    }

    fn demand(&mut self, value: Value, encoding: Encoding) {
        if !self.demands[value].contains(&encoding) {
            self.demands[value].push(encoding);
        }
    }

    fn instantiate(&mut self, op: Op, instance: Instance) {
        if !self.instances[op].iter().any(|known| known.results == instance.results) {
            self.instances[op].push(instance);
            self.tensors(op.operands(self.ir)).into_iter().for_each(|operand| self.demand(operand, instance.operands));
        }
    }

    fn instantiate_movable(&mut self, op: Op) {
        let results = self.tensors(op.results(self.ir));
        for &result in &results {
            for wanted in self.demands[result].clone() {
                let results =
                    if self.choose(result, wanted).recompute { wanted } else { self.natural_or_plain(result) };
                if !self.is_loaded_already(op, results) {
                    self.instantiate_for(op, results);
                }
            }
        }
        if let (Some(&unused), true) = (results.first(), self.instances[op].is_empty()) {
            let results = self.natural_or_plain(unused);
            self.instantiate_for(op, results);
        }
    }

    /// Whether `op` is a load that runs in another name for `encoding`. Lowering shares equal arithmetic, but never a load.
    fn is_loaded_already(&mut self, op: Op, encoding: Encoding) -> bool {
        if op.opcode(self.ir) != Opcode::Load {
            return false;
        }
        let (loaded, instances) = (op.result(self.ir), self.instances[op].clone());
        instances.iter().any(|known| self.is_renaming(loaded, known.results, encoding))
    }

    fn instantiate_for(&mut self, op: Op, results: Encoding) {
        // An operand's own encoding is often another name for what is derived, and then saves a conversion op.
        let own =
            self.agreed[op].filter(|&own| op.opcode(self.ir) != Opcode::Split && self.forward(op, own) == results);
        let operands = own.or_else(|| self.backward(op, results));
        let operands = operands.unwrap_or_else(|| self.plain(op.operand(self.ir, 0)));
        self.instantiate(op, Instance { operands, results });
    }

    fn instantiate_follower(&mut self, op: Op) {
        let Some(&first) = self.tensors(op.operands(self.ir)).first() else { return };
        let operands = self.agreed[op].unwrap_or_else(|| self.plain(first));
        let operands = self.cut_like_buffer(op, first, operands);
        let results = if self.tensors(op.results(self.ir)).is_empty() { operands } else { self.forward(op, operands) };
        self.instantiate(op, Instance { operands, results });
    }

    /// `encoding`, unless `op` moves `tensor` to or from a buffer that is cut otherwise among thread blocks.
    pub(super) fn cut_like_buffer(&mut self, op: Op, tensor: Value, encoding: Encoding) -> Encoding {
        let ir = &*self.ir;
        let buffer = op.operands(ir).iter().chain(op.results(ir)).find_map(|value| value.ty(ir).as_memdesc(ir));
        let Some(cta) = buffer.map(|buffer| buffer.encoding.cta_layout(ir)) else { return encoding };
        let is_cluster_wide = ir.num_ctas() > 1 && cta.ctas_per_cga.iter().product::<u32>() == ir.num_ctas();
        let differs = is_cluster_wide && cta.bases(tensor.shape(ir)) != self.layout(tensor, encoding).block;
        if differs { self.plain_with(tensor, cta) } else { encoding }
    }

    fn instantiate_store(&mut self, op: Store) {
        let (coalesced, frequency) = (self.pinned[&Use { op: *op, index: 0 }], self.frequency_within(*op));
        let operands = self.tensors(op.operands(self.ir));
        let own = self.natural[op.value(self.ir)].unwrap_or(coalesced);
        let widened = self.with_wider_runs(op, own);
        let costs = [coalesced, own].into_iter().chain(widened).map(|encoding| {
            let work = self.work(*op, encoding) * frequency;
            (operands.iter().fold(work, |sum, &operand| sum + self.choose(operand, encoding).cost), encoding)
        });
        let encoding = costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(coalesced, |(_, cheapest)| cheapest);
        self.instantiate(*op, Instance { operands: encoding, results: encoding });
    }

    /// The layout of an accumulator after neighbouring lanes have traded elements, so that each has runs twice as long to store.
    ///
    /// As it comes, each row of an instruction is only a sector long, and L1 takes as long for that as for a whole line.
    fn with_wider_runs(&mut self, store: Store, own: Encoding) -> Option<Encoding> {
        // Narrower elements take more trades than an exchange costs. Outside loops, the shuffles only take registers.
        let has_words = store.value(self.ir).ty(self.ir).element_bits(self.ir) == u32::BITS;
        own.as_mma(self.ir).filter(|_| has_words && self.frequency_within(*store) > 1.0)?;
        let (value, layout) = (store.value(self.ir), self.layout(store.value(self.ir), own));
        let (ir, ptr) = (&*self.ir, store.ptr(self.ir));
        let run = access::vector(ir, &self.axis, ptr, store.mask(ir), &layout);
        let dim = layout.space.dim_of(*run.first()?)?;
        let has_room = self.axis.access_width(ir, ptr, store.mask(ir), dim) > 1 << run.len();
        let mut later_steps = layout.space.steps(dim).skip(run.len());
        let in_lane = later_steps.next().filter(|step| has_room && layout.lane.contains(step))?;
        let in_register = later_steps.find(|step| layout.register.contains(step))?;
        Some(self.with_bases_traded(value, own, [in_lane, in_register]))
    }
}

/// The value that control flow passes this operand on to.
pub fn destination(ir: &Ir, slot: Use) -> Option<Value> {
    let (op, index) = (slot.op, slot.index as usize);
    let first_args = |op: Op| op.regions(ir)[0].entry(ir).args(ir);
    Some(match (op.opcode(ir), op.parent(ir)?) {
        (Opcode::For, _) => op.results(ir)[index.checked_sub(For::FIRST_INIT)?],
        (Opcode::While, _) => first_args(op)[index],
        (Opcode::Condition, parent) => parent.results(ir)[index.checked_sub(1)?],
        (Opcode::Yield, parent) if parent.opcode(ir) == Opcode::While => first_args(parent)[index],
        (Opcode::Yield, parent) => parent.results(ir)[index],
        _ => return None,
    })
}
