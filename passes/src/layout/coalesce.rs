//! `tritongpu-coalesce`: lays out each access to global memory so that a warp touches consecutive addresses, in the
//! widest pieces that alignment allows.

use std::cmp::Reverse;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use warploom_dialect::layout::{Blocked, CtaLayout, EncodingKind, WARP_SIZE};
use warploom_dialect::{Dims, Ir, Op, Opcode, Traits};

use crate::analysis::axis::AxisAnalysis;
use crate::layout::to_gpu::{convert_operand, convert_results, give_programs_to_warps, spread_ctas};

/// A load, store or atomic on a tensor of pointers.
struct Access {
    op: Op,
    /// The elements in one instruction, along `family.order[0]`.
    width: u32,
    family: Family,
}

/// Accesses that one layout could serve, with no conversion between them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Family {
    web: Op,
    shape: Dims,
    /// The dimensions from the most contiguous. Equals stay in row-major order.
    order: Dims,
}

pub fn run(ir: &mut Ir) {
    let Some(num_warps) = ir.num_warps() else { return };
    let accesses = find_accesses(ir);
    let mut widest = FxHashMap::<&Family, u32>::default();
    for access in &accesses {
        let width = widest.entry(&access.family).or_default();
        *width = access.width.max(*width);
    }
    for &Access { op, width, ref family } in &accesses {
        let cta = match op.operand(ir, 0).encoding(ir).and_then(|old| old.as_blocked(ir)) {
            Some(old) => old.cta.clone(),
            None => spread_ctas(&family.shape, ir.num_ctas()),
        };
        // A load in several pieces finds the later ones in the cache. A store in several pieces writes each line
        // several times.
        let wanted = if op.opcode(ir) == Opcode::Load { widest[family] } else { width };
        let blocked = give_programs_to_warps(ir, &family.shape, coalesced(family, wanted, num_warps, cta));
        let encoding = ir.intern_encoding(EncodingKind::Blocked(blocked));
        (0..op.operands(ir).len()).for_each(|index| convert_operand(ir, op, index, encoding));
        convert_results(ir, op, encoding);
    }
}

fn find_accesses(ir: &Ir) -> Vec<Access> {
    let (axes, mut webs) = (AxisAnalysis::new(ir), Webs::new(ir));
    let mut accesses = Vec::new();
    ir.root().walk(ir, &mut |op| {
        let is_access = matches!(op.opcode(ir), Opcode::Load | Opcode::Store) || op.opcode(ir).is_atomic();
        let Some(&ptr) = op.operands(ir).first().filter(|ptr| is_access && !ptr.shape(ir).is_empty()) else { return };
        let shape = Dims::from(ptr.shape(ir));
        let mut order: Dims = (0..shape.len() as u32).rev().collect();
        order.sort_by_key(|&dim| Reverse(axes.of(ptr).contiguity(dim as usize)));
        let width = axes.access_width(ir, ptr, None, order[0] as usize);
        accesses.push(Access { op, width, family: Family { web: webs.find(op), shape, order } });
    });
    accesses
}

/// Runs of `width` elements for each thread, or shorter ones if some threads would otherwise have nothing to do.
fn coalesced(Family { shape, order, .. }: &Family, width: u32, num_warps: u32, cta: CtaLayout) -> Blocked {
    let (per_cta, fastest) = (cta.shape_per_cta(shape), order[0] as usize);
    let share = per_cta.iter().product::<u32>() / (num_warps * WARP_SIZE);
    let mut size_per_thread = Dims::from_elem(1, shape.len());
    size_per_thread[fastest] = width.min(per_cta[fastest]).min(share).max(1);
    Blocked::covering(shape, size_per_thread, order.clone(), num_warps, cta)
}

/// The sets of ops that tensors connect, as a union-find forest.
struct Webs {
    parents: SecondaryMap<Op, Option<Op>>,
}

impl Webs {
    fn new(ir: &Ir) -> Self {
        let mut webs = Self { parents: SecondaryMap::with_capacity(ir.op_capacity()) };
        ir.root().walk(ir, &mut |op| {
            for tensor in op.operands(ir).iter().filter(|operand| operand.ty(ir).is_tensor(ir)) {
                // A loop or a branch stands for the tensors that pass through it.
                let source = tensor.op(ir).or_else(|| tensor.block(ir)?.parent(ir));
                let receiver = op.parent(ir).filter(|_| op.has(ir, Traits::TERMINATOR));
                source.into_iter().chain(receiver).for_each(|other| webs.join(op, other));
            }
        });
        webs
    }

    fn join(&mut self, op: Op, other: Op) {
        let (root, other) = (self.find(op), self.find(other));
        if root != other {
            self.parents[root.max(other)] = Some(root.min(other));
        }
    }

    /// The op that stands for the web of `op`. Halves the path on the way.
    fn find(&mut self, mut op: Op) -> Op {
        while let Some(parent) = self.parents[op] {
            let next = self.parents[parent].unwrap_or(parent);
            self.parents[op] = Some(next);
            op = next;
        }
        op
    }
}
