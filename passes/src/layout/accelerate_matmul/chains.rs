//! Which other dots a dot is connected to.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use warploom_dialect::ops::Dot;
use warploom_dialect::{Dims, Ir, Op, Opcode, Region};

/// The other dots of the same rank that share values with one, however indirectly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Neighbours {
    None,
    /// None of them is on tensor cores yet.
    Untiled,
    /// One of them has these warps.
    Tiled(Dims),
}

pub struct Chains {
    /// Whether the input has tiled dots that disagree. The pass itself gives connected dots the same warps.
    has_rival_tilings: bool,
    reaches_dot: FxHashMap<Op, bool>,
}

impl Chains {
    pub fn new(ir: &Ir) -> Self {
        let tilings: FxHashSet<_> = ir.root().find_all(ir).into_iter().filter_map(|dot| warps(ir, dot)).collect();
        Self { has_rival_tilings: tilings.len() > 1, reaches_dot: FxHashMap::default() }
    }

    /// Searches the ops connected to `dot` within its region, not crossing a transposition.
    ///
    /// The search ends at the nearest tiled dot. So only the first dot of a connected group pays for all of it.
    pub fn neighbours(&self, ir: &Ir, dot: Dot) -> Neighbours {
        let rank = dot.out(ir).shape(ir).len();
        let mut any = false;
        let mut tiled = connected(ir, *dot)
            .filter_map(|op| op.view::<Dot>(ir))
            .filter(|other| other.out(ir).shape(ir).len() == rank)
            .inspect(|_| any = true)
            .filter(|&other| warps(ir, other).is_some());
        let earlier = |x: Dot, y: Dot| if x.block(ir) == y.block(ir) && y.is_before(ir, *x) { y } else { x };
        let leader = if self.has_rival_tilings { tiled.reduce(earlier) } else { tiled.next() };
        match leader.and_then(|leader| warps(ir, leader)) {
            Some(warps) => Neighbours::Tiled(warps.clone()),
            None if any => Neighbours::Untiled,
            None => Neighbours::None,
        }
    }

    /// Whether the result flows into a dot of any kind, or into an op that has one in its regions.
    pub fn feeds_dot(&mut self, ir: &Ir, dot: Dot) -> bool {
        let mut path = vec![(*dot, dependents(ir, *dot))];
        while let Some((op, rest)) = path.last_mut() {
            let Some(next) = rest.next() else {
                self.reaches_dot.insert(*op, false);
                path.pop();
                continue;
            };
            match if is_dot(next.opcode(ir)) { Some(&true) } else { self.reaches_dot.get(&next) } {
                Some(true) => {
                    self.reaches_dot.extend(path.iter().map(|(op, _)| (*op, true)));
                    return true;
                }
                Some(false) => {}
                None => path.push((next, dependents(ir, next))),
            }
        }
        false
    }
}

fn warps(ir: &Ir, dot: Dot) -> Option<&Dims> {
    Some(&dot.out(ir).encoding(ir)?.as_mma(ir)?.warps_per_cta)
}

fn is_dot(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Dot | DotScaled | WarpGroupDot | TcGen5Mma | TcGen5MmaScaled)
}

fn dependents(ir: &Ir, op: Op) -> impl Iterator<Item = Op> {
    let nested = op.blocks(ir).flat_map(|block| block.ops(ir));
    nested.chain(op.results(ir).iter().flat_map(|result| result.users(ir)))
}

/// The ops that define `op`'s operands, and the users of its results from the newest.
fn adjacent(ir: &Ir, op: Op) -> impl Iterator<Item = Op> {
    let users = op.results(ir).iter().flat_map(|result| result.uses(ir).iter().rev()).map(|slot| slot.op);
    op.operands(ir).iter().filter_map(|operand| operand.op(ir)).chain(users)
}

/// The ops connected to `start`, roughly from the nearest. Ops take turns to follow one edge each, so that a value with
/// thousands of users does not hold up the search.
fn connected(ir: &Ir, start: Op) -> impl Iterator<Item = Op> {
    let region = |op: Op| -> Option<Region> { Some(op.block(ir)?.region(ir)) };
    let mut seen = FxHashSet::from_iter([start]);
    let mut turns = VecDeque::from([adjacent(ir, start)]);
    std::iter::from_fn(move || {
        loop {
            let mut edges = turns.pop_front()?;
            let Some(op) = edges.next() else { continue };
            turns.push_back(edges);
            if region(op) == region(start) && op.opcode(ir) != Opcode::Trans && seen.insert(op) {
                turns.push_back(adjacent(ir, op));
                return Some(op);
            }
        }
    })
}
