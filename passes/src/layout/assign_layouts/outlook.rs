//! Looking ahead in the forward sweep: what the users of a tensor pay for the layout that it comes in.

use rustc_hash::FxHashSet;
use warploom_dialect::layout::{EXCHANGE_LATENCY, Encoding};
use warploom_dialect::ops::Store;
use warploom_dialect::{Op, Opcode, Traits, Use, Value};

use super::{Encodings, Role, Solver, destination};

/// The most ops that are looked at. A few math functions in a row expand to this many.
const MAX_FOLLOWERS: usize = 192;

/// What comes after an op, as far as its layout is passed on.
#[derive(Default)]
struct Outlook {
    /// The op itself, and the elementwise ops, scans and reductions that would run in its layout.
    followers: Vec<Op>,
    /// The data that those take from elsewhere, and that has a layout already.
    joining: Vec<Value>,
    /// The uses that want a layout of their own, with that layout.
    ends: Vec<(Use, Encoding)>,
}

impl Solver<'_> {
    /// The layout for the operands of `op` that costs least from there on: one of those that they come in, or if they
    /// `may_change`, one that a store or a fold ahead would rather have.
    pub(super) fn cheapest_ahead(&mut self, op: Op, given: Encodings, may_change: bool) -> Option<Encoding> {
        let (outlook, mut candidates) = (self.outlook(op), given.clone());
        let of_stores = if may_change { self.layouts_of_stores(&outlook) } else { Encodings::new() };
        if may_change {
            add_new(&mut candidates, of_stores.clone());
            self.add_layouts_for_folds(&outlook, &mut candidates);
        }
        if candidates.len() < 2 {
            return candidates.pop();
        }
        // Data that joins later may not follow a change, so a store's layout must gain the exchange that it risks.
        let risk = EXCHANGE_LATENCY * self.frequency_within(op);
        let costs = candidates.into_iter().map(|candidate| {
            let margin = if of_stores.contains(&candidate) && !given.contains(&candidate) { risk } else { 0.0 };
            (self.cost_ahead(&outlook, candidate) + margin, candidate)
        });
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cheapest)| cheapest)
    }

    fn outlook(&self, first: Op) -> Outlook {
        let ir = &*self.ir;
        let keeps_layout = |op: Op| op.has(ir, Traits::ELEMENTWISE) || op.opcode(ir) == Opcode::Scan;
        let mut outlook = Outlook { followers: vec![first], ..Outlook::default() };
        let mut pending = if keeps_layout(first) { first.results(ir).to_vec() } else { Vec::new() };
        let mut reached: FxHashSet<Value> = pending.iter().copied().collect();
        while let Some(value) = pending.pop() {
            for &slot in value.uses(ir).iter().take(MAX_FOLLOWERS) {
                let user = slot.op;
                if let Some(wanted) = self.layout_of_access_or_dot(slot) {
                    outlook.ends.push((slot, wanted));
                } else if let Some(passed_to) = destination(ir, slot) {
                    pending.extend(Some(passed_to).filter(|&value| reached.insert(value)));
                } else if (keeps_layout(user) || user.opcode(ir) == Opcode::Reduce)
                    && outlook.followers.len() < MAX_FOLLOWERS
                    && reached.insert(user.results(ir).first().copied().unwrap_or(value))
                {
                    outlook.followers.push(user);
                    pending.extend(user.results(ir).iter().filter(|_| keeps_layout(user)));
                    reached.extend(user.results(ir));
                }
            }
        }
        for &operand in outlook.followers.iter().flat_map(|op| op.operands(ir)) {
            if self.natural[operand].is_some() && reached.insert(operand) {
                outlook.joining.push(operand);
            }
        }
        outlook
    }

    /// Adds the variants of each candidate that the folds ahead would rather have.
    fn add_layouts_for_folds(&mut self, outlook: &Outlook, candidates: &mut Encodings) {
        for encoding in candidates.clone() {
            for &op in &outlook.followers {
                add_new(candidates, self.layouts_for_fold(op, encoding));
            }
        }
    }

    /// The layouts of the stores ahead, if the data had better change to one of them at once.
    ///
    /// Elementwise ops on the way to a single store need no such help, since the backward sweep moves the conversion to
    /// where it is cheapest. It cannot move one past a scan or a reduction, nor share one between stores.
    fn layouts_of_stores(&self, outlook: &Outlook) -> Encodings {
        let ir = &*self.ir;
        let stores = outlook.ends.iter().filter(|(slot, _)| slot.op.opcode(ir) == Opcode::Store);
        let layouts: Encodings = stores.map(|&(_, coalesced)| coalesced).collect();
        let has_obstacle = outlook.followers.iter().any(|&op| Role::of(ir, op) == Role::Follower);
        if has_obstacle || layouts.len() > 1 { layouts } else { Encodings::new() }
    }

    /// What it costs to run all the followers in `encoding`, with the conversions to and from it.
    fn cost_ahead(&mut self, outlook: &Outlook, encoding: Encoding) -> f32 {
        let mut cost = 0.0;
        for &op in &outlook.followers {
            cost += self.work(op, encoding) * self.frequency_within(op);
        }
        for &value in &outlook.joining {
            cost += self.choose(value, encoding).cost;
        }
        for &(slot, wanted) in &outlook.ends {
            let converted = self.conversion(slot.op.operand(self.ir, slot.index as usize), encoding, wanted);
            cost += match slot.op.view::<Store>(self.ir) {
                Some(store) => {
                    let frequency = self.frequency_within(*store);
                    let unconverted = self.work(*store, encoding) * frequency;
                    unconverted.min(converted + self.work(*store, wanted) * frequency)
                }
                None => converted,
            };
        }
        cost
    }

    /// The layout that this use would have its operand in, if it is one of a load, a store or a dot.
    pub(super) fn layout_of_access_or_dot(&self, slot: Use) -> Option<Encoding> {
        let ir = &*self.ir;
        let loaded = (slot.op.opcode(ir) == Opcode::Load).then(|| slot.op.result(ir).encoding(ir)).flatten();
        self.pinned.get(&slot).copied().or(loaded)
    }
}

fn add_new(known: &mut Encodings, more: Encodings) {
    for encoding in more {
        if !known.contains(&encoding) {
            known.push(encoding);
        }
    }
}
