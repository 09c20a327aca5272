//! Having the thread blocks that the GPU runs at once do all the programs of a launch, one after another.
//!
//! A block then makes its tensor maps once, and its producer fetches a program's first tiles during the last one's
//! epilogue. The other blocks of the grid end at once.

use warploom_dialect::ops::{
    For, GridAxis, If, IntPredicate, MakeDescriptor, NumPrograms, ProgramId, ResidentBlocks, While,
};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Position, Type, Value};

use crate::analysis::invariants::Invariants;
use crate::driver::regions::empty_body;

/// On a loop: each trip is another program.
pub const PROGRAMS: &str = "warploom.programs";

const AXES: [GridAxis; 3] = [GridAxis::X, GridAxis::Y, GridAxis::Z];

/// Whether all programs take equally long, so that a fixed order is as good as the hardware's, and share their
/// descriptors.
pub fn suits(ir: &Ir, body: Block, mut loops: impl Iterator<Item = For>) -> bool {
    let (invariants, kernel) = (Invariants::of(ir, body), body.parent(ir).expect("a body has its kernel"));
    let has_fixed_bounds =
        |op: &For| op.operands(ir)[..For::FIRST_INIT].iter().all(|&bound| invariants.contains(bound));
    ir.num_ctas() == 1
        && loops.all(|op| op.block(ir) == Some(body))
        && kernel.find_all(ir).iter().all(has_fixed_bounds)
        && kernel.find_all::<While>(ir).is_empty()
        && kernel.find_all::<MakeDescriptor>(ir).iter().all(|op| invariants.contains(op.out(ir)))
}

/// The loop over programs. The ops in it still take the thread block's coordinates for their program's.
pub struct Programs {
    /// What only the resident thread blocks run.
    pub working: Block,
    ids: Vec<ProgramId>,
    number: Value,
    sizes: [Value; 3],
}

pub fn wrap(ir: &mut Ir, body: Block) -> Programs {
    let (invariants, end) = (Invariants::of(ir, body), body.terminator(ir));
    let (once, each): (Vec<Op>, Vec<Op>) =
        body.ops(ir).filter(|&op| op != end).partition(|&op| invariants.cover(ir, op));
    let ids = ir.root().find_all::<ProgramId>(ir);

    let b = &mut Builder::before(ir, end);
    let sizes = AXES.map(|axis| NumPrograms::build(b, Type::I32, axis).out(b.ir));
    let (mut first, mut count) = (b.int(Type::I32, 0), b.int(Type::I32, 1));
    for (axis, size) in AXES.into_iter().zip(sizes) {
        let id = ProgramId::build(b, Type::I32, axis).out(b.ir);
        let skipped = b.binary(Opcode::MulI, id, count);
        (first, count) = (b.binary(Opcode::AddI, first, skipped), b.binary(Opcode::MulI, count, size));
    }
    let resident = ResidentBlocks::build(b, Type::I32).out(b.ir);
    let is_resident = b.compare(IntPredicate::Slt, first, resident);
    let branch = If::build(b, &[], is_resident);
    let working = empty_body(ir, *branch, 0);
    let last = working.terminator(ir);
    let programs = For::build(&mut Builder::before(ir, last), &[], first, count, resident, &[]);
    ir.set_attr(*programs, PROGRAMS, true);
    let program = empty_body(ir, *programs, 0);
    let number = ir.append_arg(program, Type::I32, end.location(ir));
    once.into_iter().for_each(|op| ir.move_op(op, Position::Before(*programs)));
    each.into_iter().for_each(|op| ir.move_op(op, Position::Before(program.terminator(ir))));
    Programs { working, ids, number, sizes }
}

impl Programs {
    /// With x counting fastest.
    pub fn renumber(self, ir: &mut Ir) {
        for id in self.ids {
            let axis = id.axis(ir) as usize;
            let b = &mut Builder::before(ir, *id);
            let outer =
                self.sizes[..axis].iter().fold(self.number, |number, &size| b.binary(Opcode::DivUI, number, size));
            let coordinate = b.binary(Opcode::RemUI, outer, self.sizes[axis]);
            ir.replace_op(*id, &[coordinate]);
        }
    }
}
