//! The forward sweep: the layout that each tensor of data comes in when nothing is converted.

use warploom_dialect::layout::{Blocked, Encoding, EncodingKind, WARP_SIZE};
use warploom_dialect::ops::{ExpandDims, For, If, While};
use warploom_dialect::{Block, Dims, Op, OpView, Opcode, Traits, Value, Values};

use super::folds::repeats;
use super::{Encodings, Role, Solver, destination};
use crate::analysis::access::CACHE_LINE_BYTES;

/// How many values are looked at to learn what a carried index tensor is used for.
const HINT_BUDGET: usize = 32;

impl Solver<'_> {
    pub(super) fn find_natural_layouts(&mut self, function_body: Block) {
        self.keep(&self.tensors(function_body.args(self.ir)));
        self.visit_block(function_body);
        self.costs.clear();
    }

    fn visit_block(&mut self, block: Block) {
        let mut next = block.first(self.ir);
        while let Some(op) = next {
            next = op.next(self.ir);
            // The body of a loop is seen twice, and its layouts may differ the second time.
            op.results(self.ir).iter().for_each(|&result| self.is_anchored[result] = false);
            self.visit(op);
            self.anchor_operands(op);
        }
    }

    fn visit(&mut self, op: Op) {
        let results = self.tensors(op.results(self.ir));
        let natural = match (Role::of(self.ir, op), op.opcode(self.ir)) {
            (_, Opcode::For) => return self.visit_for(For::wrap(op)),
            (_, Opcode::While) => return self.visit_while(While::wrap(op)),
            (_, Opcode::If) => return self.visit_if(If::wrap(op)),
            (_, Opcode::DescriptorLoad) => Some(self.in_wide_rows(op.result(self.ir))),
            (Role::Movable, Opcode::Load) if self.is_gathered[op.result(self.ir)] => {
                self.in_few_rows(op.result(self.ir))
            }
            (Role::Pinned, _) | (_, Opcode::Load | Opcode::LocalLoad) => return self.keep(&results),
            (Role::Follower, _) if results.is_empty() => self.agree(op),
            _ if results.is_empty() => return,
            (_, Opcode::Split) => self.agree(op).map(|operand| {
                let paired = self.with_pairs_in_threads(op.operand(self.ir, 0), operand);
                self.forward(op, paired)
            }),
            (Role::Follower, _) | (_, Opcode::Join | Opcode::Fp4ToFp) => {
                let operands = self.agree(op).unwrap_or_else(|| self.plain(op.operand(self.ir, 0)));
                Some(self.forward(op, operands))
            }
            _ => self.agree(op).map(|operands| self.forward(op, operands)),
        };
        let follows_no_data = op.has(self.ir, Traits::ELEMENTWISE) && !self.has_a_strong_layout(op.operands(self.ir));
        for result in results {
            let is_broadcast = op.opcode(self.ir) == Opcode::Broadcast;
            let wasteful = natural.filter(|&layout| is_broadcast && self.has_idle_threads(result, layout));
            self.natural[result] = wasteful.map(|it| self.plain_with(result, it.cta_layout(self.ir))).or(natural);
            self.is_weak[result] = wasteful.is_some() || follows_no_data;
            self.follows_a_vector[result] = !self.is_weak[result] && self.takes_layout_of_vector(op);
        }
    }

    /// The layout in which a row-major tile is read from shared memory with the fewest instructions.
    fn in_wide_rows(&mut self, value: Value) -> Encoding {
        let cut = value.encoding(self.ir).map(|encoding| encoding.cta_layout(self.ir));
        let plain = match cut {
            Some(cut) => self.plain_with(value, cut),
            None => self.plain(value),
        };
        let Some(Blocked { mut size_per_thread, order, cta, .. }) = plain.as_blocked(self.ir).cloned() else {
            return plain;
        };
        let (per_thread, ir) = (self.layout(value, plain).registers() as u32, &*self.ir);
        let (shape, column) = (value.shape(ir), order[0] as usize);
        let row = cta.shape_per_cta(shape)[column];
        size_per_thread[column] = (128 / value.ty(ir).element_bits(ir).max(8)).min(per_thread).min(row);
        let blocked = Blocked::covering(shape, size_per_thread, order, self.num_warps, cta);
        self.ir.intern_encoding(EncodingKind::Blocked(blocked))
    }

    /// The coalesced layout of a gathered tile, with only as many lanes along a row as fill a cache line.
    ///
    /// Each thread computes the address of every row that it has a part of. So it had better take more of fewer rows.
    fn in_few_rows(&mut self, tile: Value) -> Option<Encoding> {
        let coalesced = tile.encoding(self.ir);
        let Some(mut blocked) = coalesced?.as_blocked(self.ir).cloned() else { return coalesced };
        let &[along, across] = &blocked.order[..] else { return coalesced };
        let (along, across, shape) = (along as usize, across as usize, blocked.cta.shape_per_cta(tile.shape(self.ir)));
        let bytes_per_lane = blocked.size_per_thread[along] * tile.ty(self.ir).element_bytes(self.ir);
        let lines = blocked.threads_per_warp[along] * bytes_per_lane / CACHE_LINE_BYTES;
        let moved = lines.clamp(1, repeats(&blocked, &shape, across)).min(blocked.threads_per_warp[along]);
        blocked.threads_per_warp[along] /= moved;
        blocked.threads_per_warp[across] *= moved;
        Some(self.ir.intern_encoding(EncodingKind::Blocked(blocked)))
    }

    fn keep(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.natural[value] = value.encoding(self.ir));
    }

    /// Chooses the layout in which `op` takes its operands.
    fn agree(&mut self, op: Op) -> Option<Encoding> {
        let operands = self.tensors(op.operands(self.ir));
        // A matrix's own layout is preferred to that of a vector, and that to a weak one.
        let weakness = |operand: Value| (self.is_weak[operand], self.follows_a_vector[operand]);
        let laid_out = operands.iter().filter(|&&operand| self.natural[operand].is_some());
        let least = laid_out.map(|&operand| weakness(operand)).min();
        let proposers = operands.iter().filter(|&&operand| Some(weakness(operand)) == least);
        let mut candidates: Encodings = proposers.filter_map(|&operand| self.natural[operand]).collect();
        candidates.dedup();
        let is_loaded = |value: &Value| value.op(self.ir).is_some_and(|op| op.opcode(self.ir) == Opcode::Load);
        let may_change = operands.iter().any(is_loaded) || op.opcode(self.ir) == Opcode::Scan;
        let has_choice = candidates.len() > 1 || may_change && !candidates.is_empty();
        self.agreed[op] = if has_choice { self.cheapest_ahead(op, candidates, may_change) } else { candidates.pop() };
        self.agreed[op]
    }

    /// Whether `op` has its layout from a vector as that was loaded, and not from a matrix or from what one was reduced to.
    fn takes_layout_of_vector(&self, op: Op) -> bool {
        let ir = &*self.ir;
        if op.opcode(ir) == Opcode::Broadcast {
            let row = op.operand(ir, 0);
            let is_vector = row.shape(ir).iter().filter(|&&size| size > 1).count() == 1;
            return is_vector && self.natural[row].is_some_and(|it| matches!(it.kind(ir), EncodingKind::Linear(_)));
        }
        let mut strong = op.operands(ir).iter().filter(|&&it| self.natural[it].is_some() && !self.is_weak[it]);
        op.has(ir, Traits::ELEMENTWISE) && strong.all(|&operand| self.follows_a_vector[operand])
    }

    fn has_a_strong_layout(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.natural[value].is_some() && !self.is_weak[value])
    }

    /// Whether threads hold copies while each holds several elements.
    fn has_idle_threads(&mut self, value: Value, encoding: Encoding) -> bool {
        let layout = self.layout(value, encoding);
        layout.registers() as u64
            > ((1u64 << layout.held_bits().count_ones()) / u64::from(self.num_warps * WARP_SIZE)).max(1)
    }

    /// A carried tensor takes the layout that the body gives it, so the body is first seen with those left open.
    fn visit_for(&mut self, op: For) {
        let body = op.body(self.ir);
        self.visit_block(body);
        let mut was_open = false;
        for index in 0..op.outs(self.ir).len() {
            let ir = &*self.ir;
            let (carried, init, yielded) = (op.carried(ir)[index], op.inits(ir)[index], op.yielded(ir)[index]);
            if self.is_tensor(carried) && self.natural[carried].is_none() {
                self.natural[carried] = Some(self.merged(carried, &[yielded, init]));
                was_open = true;
            }
            self.natural[op.outs(self.ir)[index]] = self.natural[carried];
        }
        if was_open {
            self.costs = Default::default();
            self.visit_block(body);
        }
    }

    fn visit_while(&mut self, op: While) {
        let (before, after) = (op.before(self.ir).entry(self.ir), op.after(self.ir).entry(self.ir));
        let passed = Values::from(&before.terminator(self.ir).operands(self.ir)[1..]);
        let was_open = self.tensors(before.args(self.ir)).iter().any(|&arg| self.natural[arg].is_none());
        if was_open {
            self.visit_block(before);
            (0..passed.len()).for_each(|index| self.natural[after.args(self.ir)[index]] = self.natural[passed[index]]);
            self.visit_block(after);
            let yielded = Values::from(after.terminator(self.ir).operands(self.ir));
            self.merge(before.args(self.ir).into(), &[yielded, op.inits(self.ir).into()]);
            self.costs = Default::default();
        }
        self.visit_block(before);
        self.merge(after.args(self.ir).into(), &[passed]);
        (0..op.outs(self.ir).len()).for_each(|index| {
            self.natural[op.outs(self.ir)[index]] = self.natural[after.args(self.ir)[index]];
        });
        self.visit_block(after);
    }

    fn visit_if(&mut self, op: If) {
        let arms: Vec<Block> = op.blocks(self.ir).collect();
        arms.iter().for_each(|&arm| self.visit_block(arm));
        let yielded: Vec<Values> = arms.iter().map(|arm| arm.terminator(self.ir).operands(self.ir).into()).collect();
        self.merge(op.outs(self.ir).into(), &yielded);
    }

    /// Gives each of `targets` a layout from the values that flow into it, one from each of `edges`.
    fn merge(&mut self, targets: Values, edges: &[Values]) {
        for (index, target) in targets.into_iter().enumerate() {
            if self.is_tensor(target) {
                let sources: Values = edges.iter().map(|edge| edge[index]).collect();
                self.natural[target] = Some(self.merged(target, &sources));
            }
        }
    }

    fn merged(&mut self, target: Value, sources: &[Value]) -> Encoding {
        // A vector's layout gives each thread one column of every row, so that of a whole matrix is better if there is one.
        let of_matrices = sources.iter().filter(|&&source| !self.follows_a_vector[source]);
        let from_data = of_matrices.chain(sources).find_map(|&source| self.natural[source]);
        from_data.or_else(|| self.layout_hint(target)).unwrap_or_else(|| self.plain(target))
    }

    /// The layout of the data that `op` takes, if it is elementwise and that is known already.
    fn layout_of_data_at(&self, op: Op) -> Option<Encoding> {
        let operands = op.operands(self.ir).iter().filter(|_| op.has(self.ir, Traits::ELEMENTWISE));
        operands.filter(|&&operand| !self.is_weak[operand]).find_map(|&operand| self.natural[operand])
    }

    /// The layout that serves the first access, dot or data that `value` reaches, through elementwise ops, new dimensions
    /// and control flow.
    fn layout_hint(&mut self, value: Value) -> Option<Encoding> {
        let ir = &*self.ir;
        // Each value that is reached, with the dimensions that were added on the way to it.
        let mut reached = vec![(value, Dims::new())];
        let (found, added) = (0..HINT_BUDGET).find_map(|next| {
            let (value, added) = reached.get(next)?.clone();
            for &slot in value.uses(ir).iter().take(HINT_BUDGET) {
                if let Some(found) = self.layout_of_access_or_dot(slot).or_else(|| self.layout_of_data_at(slot.op)) {
                    return Some((found, added));
                }
                let mut added = added.clone();
                added.extend(slot.op.view::<ExpandDims>(ir).map(|op| op.axis(ir)));
                let passes_on = slot.op.has(ir, Traits::ELEMENTWISE)
                    || matches!(slot.op.opcode(ir), Opcode::ExpandDims | Opcode::Broadcast);
                let results =
                    if passes_on { slot.op.results(ir).into() } else { Values::from_iter(destination(ir, slot)) };
                reached.extend(results.into_iter().map(|result| (result, added.clone())));
            }
            None
        })?;
        Some(
            added
                .into_iter()
                .rev()
                .fold(found, |parent, dim| self.ir.intern_encoding(EncodingKind::Slice { dim, parent })),
        )
    }
}
