//! Programmatic dependent launch: a kernel starts while the one before it ends, and waits only when it needs memory.

use warploom_dialect::ops::{GridDependencyWait, LaunchDependents, MakeDescriptor};
use warploom_dialect::{Block, Builder, Diagnostic, Ir, Op, Opcode, Position, Traits};

use crate::tma::host::is_on_host;

/// On the module: the kernel may be launched before the one in front of it has ended.
pub const DEPENDENT: &str = "warploom.dependent_launch";

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    if !ir.target()?.has_dependent_launch() {
        return Ok(());
    }
    let kernel = ir.kernel()?;
    let body = kernel.body_region(ir).entry(ir);
    // The next kernel's own wait lasts until this one has ended, so it cannot be let go too early.
    LaunchDependents::build(&mut Builder::new(ir, Position::Start(body), kernel.location(ir)));
    wait_in(ir, body);
    ir.set_attr(ir.root(), DEPENDENT, true);
    Ok(())
}

/// A kernel that touches no memory still waits, or the one after it would overtake the one before it.
fn wait_in(ir: &mut Ir, block: Block) {
    let any_in = |op: Op, test: &dyn Fn(Op) -> bool| op.descendants(ir).into_iter().chain([op]).any(test);
    let first = block.ops(ir).find(|&op| any_in(op, &|inner| needs_memory(ir, inner))).unwrap_or(block.terminator(ir));
    if any_in(first, &|inner| inner.opcode(ir) == Opcode::Specialize) {
        first.blocks(ir).collect::<Vec<_>>().into_iter().for_each(|inner| wait_in(ir, inner));
    } else {
        GridDependencyWait::build(&mut Builder::before(ir, first));
    }
}

/// A tensor map is published in scratch memory, which the launch before may be using too.
fn needs_memory(ir: &Ir, op: Op) -> bool {
    op.own_effects(ir).intersects(Traits::READS_GLOBAL | Traits::WRITES_GLOBAL)
        || matches!(op.opcode(ir), Opcode::InlineAsm | Opcode::Print)
        || op.view::<MakeDescriptor>(ir).is_some() && !is_on_host(ir, op)
}
