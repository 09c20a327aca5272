//! Programmatic dependent launch: a kernel starts while the one before it ends, and waits only when it needs memory.
//!
//! The next kernel may read, before its own wait, what the kernel two back has written. So this one lets it start only
//! after its own wait. A kernel that has a wait or a trigger of its own gets no other trigger.

use warploom_dialect::ops::{GridDependencyWait, InlineAsm, LaunchDependents, MakeDescriptor};
use warploom_dialect::{Block, Builder, Diagnostic, Ir, Op, Opcode, Traits};

use crate::analysis::descriptors::is_on_host;

/// On the module: the kernel may be launched before the one before it has ended.
pub const DEPENDENT: &str = "warploom.dependent_launch";

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    if !ir.target()?.has_dependent_launch() {
        return Ok(());
    }
    let kernel = ir.kernel()?;
    let (body, ops) = (kernel.body_region(ir).entry(ir), kernel.descendants(ir));
    if ops.iter().any(|&op| is_dependency_wait(ir, op)) {
        wait_for_scratch(ir, body);
    } else {
        let has_trigger = ops.iter().any(|&op| is_trigger(ir, op));
        wait_in(ir, body, !has_trigger);
    }
    ir.set_attr(ir.root(), DEPENDENT, true);
    Ok(())
}

/// Whether `op` waits for the launch before this one. Older releases of Triton write that as inline assembly.
pub fn is_dependency_wait(ir: &Ir, op: Op) -> bool {
    op.opcode(ir) == Opcode::GridDependencyWait || is_assembly_of(ir, op, "griddepcontrol.wait")
}

pub fn is_trigger(ir: &Ir, op: Op) -> bool {
    op.opcode(ir) == Opcode::LaunchDependents || is_assembly_of(ir, op, "griddepcontrol.launch_dependents")
}

/// Whether `op` is a wait or a trigger and nothing else: any assembly has one statement, and takes no operands.
pub fn only_orders_launches(ir: &Ir, op: Op) -> bool {
    let is_bare = |asm: InlineAsm| asm.operands(ir).is_empty() && asm.text(ir).as_str(ir).matches(';').count() == 1;
    (is_dependency_wait(ir, op) || is_trigger(ir, op)) && op.view(ir).is_none_or(is_bare)
}

fn is_assembly_of(ir: &Ir, op: Op, instruction: &str) -> bool {
    op.view::<InlineAsm>(ir).is_some_and(|asm| asm.text(ir).as_str(ir).contains(instruction))
}

/// A kernel that touches no memory still waits, or the one after it would overtake the one before it.
fn wait_in(ir: &mut Ir, block: Block, adds_trigger: bool) {
    let needs_wait = |op: Op| needs_memory(ir, op) || is_trigger(ir, op);
    let first = block.ops(ir).find(|&op| any_in(ir, op, needs_wait)).unwrap_or(block.terminator(ir));
    if any_in(ir, first, |inner| inner.opcode(ir) == Opcode::Specialize) {
        first.blocks(ir).collect::<Vec<_>>().into_iter().for_each(|inner| wait_in(ir, inner, adds_trigger));
        return;
    }
    let b = &mut Builder::before(ir, first);
    GridDependencyWait::build(b);
    if adds_trigger {
        LaunchDependents::build(b);
    }
}

/// A kernel's author has seen to its own accesses, but not to the tensor maps that it writes to scratch memory.
fn wait_for_scratch(ir: &mut Ir, body: Block) {
    let mut before_wait = body.ops(ir).take_while(|&op| !is_dependency_wait(ir, op));
    let first = before_wait.find(|&op| any_in(ir, op, |inner| writes_scratch(ir, inner)));
    drop(before_wait);
    if let Some(first) = first {
        GridDependencyWait::build(&mut Builder::before(ir, first));
    }
}

fn any_in(ir: &Ir, op: Op, test: impl Fn(Op) -> bool) -> bool {
    op.descendants(ir).into_iter().chain([op]).any(test)
}

fn needs_memory(ir: &Ir, op: Op) -> bool {
    op.own_effects(ir).intersects(Traits::READS_GLOBAL | Traits::WRITES_GLOBAL)
        || matches!(op.opcode(ir), Opcode::InlineAsm | Opcode::Print)
        || writes_scratch(ir, op)
}

/// A tensor map is published in scratch memory, which the launch before may still be using.
fn writes_scratch(ir: &Ir, op: Op) -> bool {
    op.view::<MakeDescriptor>(ir).is_some() && !is_on_host(ir, op)
}
