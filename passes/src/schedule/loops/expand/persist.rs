//! Having each thread block do several programs of a launch, one after another.
//!
//! A block then makes its tensor maps once, and its producer fetches a program's first tiles during the last one's
//! epilogue. The blocks that are left without a program end at once.
//!
//! A *wave* is as many programs as the GPU runs at once. If all programs take equally long, the first wave of blocks does
//! them all. Otherwise it does half of the waves, the next wave of blocks half of the rest, and so on down to one program
//! each. The GPU starts a block wherever one has ended, which evens out the load with no counter in memory. This is
//! known as factoring (Hummel, Schonberg and Flynn, 1992).

use warploom_dialect::ops::{For, GridAxis, If, IntPredicate, NumPrograms, ProgramId, ResidentBlocks};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Position, Type, Value};

use crate::analysis::invariants::Invariants;
use crate::driver::regions::empty_body;
use crate::simplify::unswitch_scales::VERSIONS;

/// On a loop: each trip is another program.
pub const PROGRAMS: &str = "warploom.programs";

const AXES: [GridAxis; 3] = [GridAxis::X, GridAxis::Y, GridAxis::Z];

/// Whether all programs take equally long, so that a fixed order is as good as the hardware's.
fn are_equal(ir: &Ir, body: Block, invariants: &Invariants, mut fed_loops: impl Iterator<Item = For>) -> bool {
    let kernel = body.parent(ir).expect("a body has its kernel");
    let has_fixed_bounds =
        |op: &For| op.operands(ir)[..For::FIRST_INIT].iter().all(|&bound| invariants.contains(bound));
    let always_runs = |op: For| {
        let versions = op.parent(ir).filter(|parent| parent.attr(ir, VERSIONS).is_some());
        versions.unwrap_or(*op).block(ir) == Some(body)
    };
    fed_loops.all(always_runs) && kernel.find_all(ir).iter().all(has_fixed_bounds)
}

/// The loop over programs. The ops in it still take the thread block's coordinates for their program's.
pub struct Programs {
    /// What only the thread blocks that have a program run.
    pub working: Block,
    ids: Vec<ProgramId>,
    number: Value,
    sizes: [Value; 3],
}

pub fn wrap(ir: &mut Ir, body: Block, fed_loops: impl Iterator<Item = For>) -> Programs {
    let (invariants, end) = (Invariants::of(ir, body), body.terminator(ir));
    let (once, each): (Vec<Op>, Vec<Op>) =
        body.ops(ir).filter(|&op| op != end).partition(|&op| invariants.cover(ir, op));
    let (ids, are_equal) = (ir.root().find_all::<ProgramId>(ir), are_equal(ir, body, &invariants, fed_loops));

    let b = &mut Builder::before(ir, end);
    let sizes = AXES.map(|axis| NumPrograms::build(b, Type::I32, axis).out(b.ir));
    let (mut block, mut count) = (b.int(Type::I32, 0), b.int(Type::I32, 1));
    for (axis, size) in AXES.into_iter().zip(sizes) {
        let id = ProgramId::build(b, Type::I32, axis).out(b.ir);
        let skipped = b.binary(Opcode::MulI, id, count);
        (block, count) = (b.binary(Opcode::AddI, block, skipped), b.binary(Opcode::MulI, count, size));
    }
    let resident = ResidentBlocks::build(b, Type::I32).out(b.ir);
    let (first, limit, has_work, first_place) = match are_equal {
        true => (block, count, b.compare(IntPredicate::Slt, block, resident), None),
        false => {
            let place = b.binary(Opcode::RemUI, block, resident);
            let (start, limit) = factored_share(b, block, count, resident);
            let first = b.binary(Opcode::AddI, start, place);
            (first, limit, b.compare(IntPredicate::Ult, first, limit), Some(place))
        }
    };
    let branch = If::build(b, &[], has_work);
    let working = empty_body(ir, *branch, 0);
    let last = working.terminator(ir);
    let programs = For::build(&mut Builder::before(ir, last), &[], first, limit, resident, &[]);
    ir.set_attr(*programs, PROGRAMS, true);
    let program = empty_body(ir, *programs, 0);
    let mut number = ir.append_arg(program, Type::I32, end.location(ir));
    if let Some(first_place) = first_place {
        number = rotate(ir, programs, first_place, resident);
    }
    once.into_iter().for_each(|op| ir.move_op(op, Position::Before(*programs)));
    each.into_iter().for_each(|op| ir.move_op(op, Position::Before(program.terminator(ir))));
    Programs { working, ids, number, sizes }
}

/// The start and the end of the waves from each of which thread block number `block` takes one program.
///
/// The last wave, which may not be full, has a round of blocks to itself. There are never more rounds than waves, so
/// the grid has all the blocks that this needs.
fn factored_share(b: &mut Builder<'_>, block: Value, count: Value, resident: Value) -> (Value, Value) {
    use Opcode::*;
    let [one, widest_shift] = [1, 31].map(|number| b.int(Type::I32, number));
    let last_program = b.binary(SubI, count, one);
    let last_wave = b.binary(DivUI, last_program, resident);
    let waves = b.binary(AddI, last_wave, one);
    let round = b.binary(DivUI, block, resident);
    let halvings = b.binary(MinUI, round, widest_shift);
    let left_before = b.binary(ShrUI, waves, halvings);
    let left_after = b.binary(ShrUI, left_before, one);
    let [start, end] = [left_before, left_after].map(|left| {
        let done = b.binary(SubI, waves, left);
        b.binary(MulI, done, resident)
    });
    (start, b.binary(MinUI, end, count))
}

/// Moves a block on by one place in each of its waves. Otherwise, in a grid whose width divides a wave, some blocks would
/// only get the long programs. Returns the number of each trip's program.
fn rotate(ir: &mut Ir, programs: For, first_place: Value, resident: Value) -> Value {
    let (place, _) = programs.carry(ir, first_place);
    let b = &mut Builder::before(ir, programs.body(ir).terminator(ir));
    let wave_start = b.binary(Opcode::SubI, programs.induction_variable(b.ir), first_place);
    let number = b.binary(Opcode::AddI, wave_start, place);
    let [zero, one] = [0, 1].map(|number| b.int(Type::I32, number));
    let following = b.binary(Opcode::AddI, place, one);
    let wraps = b.compare(IntPredicate::Eq, following, resident);
    let next_place = b.select(wraps, zero, following);
    programs.set_yielded(ir, place, next_place);
    number
}

impl Programs {
    /// With x counting fastest.
    pub fn renumber(self, ir: &mut Ir) {
        for id in self.ids {
            let axis = id.axis(ir) as usize;
            let b = &mut Builder::before(ir, *id);
            let outer =
                self.sizes[..axis].iter().fold(self.number, |number, &size| b.binary(Opcode::DivUI, number, size));
            let is_slowest = axis + 1 == AXES.len();
            let coordinate = if is_slowest { outer } else { b.binary(Opcode::RemUI, outer, self.sizes[axis]) };
            ir.replace_op(*id, &[coordinate]);
        }
    }
}
