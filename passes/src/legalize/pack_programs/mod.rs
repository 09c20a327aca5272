//! `warploom-pack-programs`: has one thread block run several small programs at once.
//!
//! A GPU starts about one thread block in 80 ns on each multiprocessor, so programs of a few hundred bytes cannot keep its
//! memory busy. Here the programs of a block become a new first dimension of every value that depends on the program's
//! number. The passes that choose layouts then see one larger program, with wide accesses and a part of a warp for each row.
//!
//! The packed kernel takes the grid as three more parameters. The programs along the axes that the kernel reads are
//! numbered with x counting fastest, and thread block `b` along x runs those from `b * programs` on.

mod survey;
mod widen;

use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::{Diagnostic, Dims, Ir, Op};

use survey::{Obstacle, Survey};

/// Attributes of a packed module, which hold its [`Packing`].
const PROGRAMS: &str = "warploom.packed_programs";
const AXES: &str = "warploom.packed_axes";
const ALWAYS: &str = "warploom.always_packed";

/// The warps of a packed kernel. Those that were asked for were chosen for a single program.
pub const WARPS: u32 = 4;
const THREADS: u64 = (WARPS * WARP_SIZE) as u64;
/// A block that loads and stores this much takes longer than its start, and has enough in flight to hide the latency.
const BLOCK_BYTES: u64 = 8 << 10;

/// The most that a thread of a packed kernel is given.
struct ThreadLimits {
    /// Of one tensor, which bounds its registers.
    elements: u64,
    instructions: u64,
}

/// A block of such threads takes several times as long as its start.
const IN_LARGE_GRIDS: ThreadLimits = ThreadLimits { elements: 16, instructions: 512 };
/// A small grid takes as long as one thread, which may add no more than the barriers of the plain kernel's sums cost.
const IN_ANY_GRID: ThreadLimits = ThreadLimits { elements: 8, instructions: 256 };

/// How a kernel's programs share thread blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packing {
    /// In one thread block.
    pub programs: u32,
    /// The axes of the grid that the kernel reads, from the lowest.
    pub axes: Dims,
    /// Whether every grid must take the packed kernel. It may round its sums in another way than the plain one, and the
    /// bits of a program's result must not depend on the size of the grid.
    pub always: bool,
}

impl Packing {
    /// That of a module that [`run`] has packed.
    pub fn of(ir: &Ir) -> Option<Self> {
        let root = ir.root();
        Some(Self { programs: root.get(ir, PROGRAMS)?, axes: root.get(ir, AXES)?, always: root.get(ir, ALWAYS)? })
    }

    fn choose(survey: &Survey) -> Result<Self, String> {
        let always = survey.rounds_in_some_order;
        if survey.bytes >= BLOCK_BYTES / 2 {
            return Err(format!("one moves {} bytes, which is enough", survey.bytes));
        }
        let limits = if always { IN_ANY_GRID } else { IN_LARGE_GRIDS };
        let sizes = [
            (survey.instructions, THREADS * limits.instructions, "instructions"),
            (survey.largest_tensor, THREADS * limits.elements, "elements in a tensor"),
        ];
        let mut most = THREADS.min(BLOCK_BYTES / survey.bytes.max(1));
        for (of_program, of_block, what) in sizes {
            most = most.min(of_block / of_program.max(1));
            if most < 2 {
                return Err(format!("one has {of_program} {what}, which is enough"));
            }
        }
        Ok(Self { programs: 1 << most.ilog2(), axes: survey.axes.clone(), always })
    }
}

/// The remark that a kernel is not packed.
pub fn declined(ir: &Ir, op: Op, why: &str) -> Diagnostic {
    op.remark(ir, format!("each program keeps its own thread block: {why}"))
}

/// Packs the kernel if it may and if that pays. A remark says what was done, or why not.
pub fn run(ir: &mut Ir, remarks: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
    let kernel = ir.kernel()?;
    let choice = Survey::new(ir, kernel).and_then(|survey| match Packing::choose(&survey) {
        Ok(packing) => Ok((survey, packing)),
        Err(why) => Err(Obstacle { op: *kernel, why }),
    });
    match choice {
        Err(Obstacle { op, why }) => remarks.push(declined(ir, op, &why)),
        Ok((survey, packing)) => {
            let Packing { programs, axes, always } = packing.clone();
            let grids = if always { "any grid" } else { "a large grid" };
            let done = format!("in {grids}, a thread block runs {programs} programs of {} bytes", survey.bytes);
            remarks.push(kernel.remark(ir, done));
            widen::run(ir, kernel, &survey, &packing);
            ir.set_attr(ir.root(), PROGRAMS, programs);
            ir.set_attr(ir.root(), AXES, axes);
            ir.set_attr(ir.root(), ALWAYS, always);
        }
    }
    Ok(())
}
