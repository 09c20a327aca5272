//! Whether the rows that a load reads past the edge of its matrix can have any effect.
//!
//! Many matmuls keep an index in range with `m % M` or `where(m < M, m, 0)`, where others have a mask. Row `i` of a dot's
//! result depends only on row `i` of its first operand, and the store masks it by `m < M`. So those rows may as well be
//! the zeros that TMA puts there. The same holds for the columns of the second operand.

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{AtomicRmw, ExpandDims, For, Reduce, Store};
use warploom_dialect::{Dims, Ir, Op, OpView, Opcode, Traits, Use, Value, Values};

use super::formula::{Bound, Reader, TRIP};
use super::polynomial::{Atom, Polynomial};

/// Whether nothing needs the elements of `loaded` at which `clamp` fails. Its position `which` runs along `dim`.
pub fn are_dead_past(ir: &Ir, loaded: Value, dim: usize, clamp: &Bound, which: usize) -> bool {
    let Some(sides) = Polynomial::sides(ir, clamp) else { return false };
    let edge = Edge { ir, clamp, sides, which };
    let (mut seen, mut pending) = (FxHashSet::default(), vec![(loaded, dim)]);
    while let Some((value, dim)) = pending.pop() {
        for &slot in value.uses(ir) {
            let Some((results, dim)) = edge.follow(slot, dim) else { return false };
            pending.extend(results.into_iter().map(|result| (result, dim)).filter(|&next| seen.insert(next)));
        }
    }
    !clamp.low.varies_with(TRIP)
}

struct Edge<'a> {
    ir: &'a Ir,
    clamp: &'a Bound,
    sides: [Polynomial; 2],
    which: usize,
}

impl Edge<'_> {
    /// The values that a use passes the lanes along `dim` on to, and along which dimension. `None` if it may mix them with
    /// others, or they have an effect.
    fn follow(&self, Use { op, index }: Use, dim: usize) -> Option<(Values, usize)> {
        use Opcode::*;
        let (ir, index) = (self.ir, index as usize);
        let results = Values::from(op.results(ir));
        let moved = match op.opcode(ir) {
            Broadcast | ConvertLayout | LocalAlloc | LocalLoad => dim,
            Trans | MemDescTrans => op.get::<Dims>(ir, "order")?.iter().position(|&source| source as usize == dim)?,
            Opcode::ExpandDims => dim + usize::from(self::ExpandDims::wrap(op).axis(ir) as usize <= dim),
            Opcode::Reduce => {
                let axis = self::Reduce::wrap(op).axis(ir) as usize;
                (axis != dim && op.effects(ir).is_empty()).then(|| if axis < dim { dim - 1 } else { dim })?
            }
            // Rows of the first operand, columns of the second, and either of the accumulator.
            Dot | WarpGroupDot if results[0].shape(ir).len() == 2 && (index == dim || index == 2) => dim,
            Opcode::Store | Opcode::AtomicRmw if index == 1 && op.is_unused(ir) && self.is_masked(op, dim) => dim,
            Opcode::For => return Some((carried_as(ir, self::For::wrap(op), index - self::For::FIRST_INIT), dim)),
            Yield => return Some((self.yielded_as(op.parent(ir)?, index)?, dim)),
            // These may take several elements at once, and assembly may also pass them between threads.
            InlineAsm | MapElementwise => return None,
            _ if op.has(ir, Traits::ELEMENTWISE) && op.own_effects(ir).is_empty() => dim,
            _ => return None,
        };
        Some((results, moved))
    }

    /// Lanes may go round a loop only if each trip has its edge in the same place.
    fn yielded_as(&self, owner: Op, index: usize) -> Option<Values> {
        let ir = self.ir;
        if owner.opcode(ir) == Opcode::If {
            return Some(Values::from_slice(&[owner.results(ir)[index]]));
        }
        let for_op = owner.view::<For>(ir)?;
        let changes = |atom: Atom| {
            atom == Atom::Trips(owner) || atom.as_scalar().is_some_and(|value| for_op.defines_inside(ir, value))
        };
        (!self.sides.iter().flat_map(Polynomial::atoms).any(changes)).then(|| carried_as(ir, for_op, index))
    }

    /// Whether the mask of `write` has the same bound along `dim`.
    fn is_masked(&self, write: Op, dim: usize) -> bool {
        let ir = self.ir;
        let mask = write.view::<Store>(ir).map_or_else(|| AtomicRmw::wrap(write).mask(ir), |store| store.mask(ir));
        let Some(mask) = mask else { return false };
        let position = |along: usize| Some(if along == dim { self.which } else { 1 - self.which });
        let mut reader = Reader::new(ir, None);
        let conjuncts = reader.conjuncts(mask, (0..mask.shape(ir).len()).map(position).collect());
        // Equal polynomials agree in their low 32 bits, which is all there is to the clamp's sides once they are guarded.
        let is_the_same = |bound: &Bound| {
            bound == self.clamp || bound.low.is_narrow(ir) && Polynomial::sides(ir, bound).as_ref() == Some(&self.sides)
        };
        reader.clamps.is_empty() && conjuncts.iter().flatten().any(is_the_same)
    }
}

fn carried_as(ir: &Ir, for_op: For, index: usize) -> Values {
    Values::from_slice(&[for_op.carried(ir)[index], for_op.outs(ir)[index]])
}
