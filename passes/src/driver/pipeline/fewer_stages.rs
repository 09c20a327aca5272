//! Which stage counts make a kernel fit in shared memory, found by compiling it again.
//!
//! No estimate would do: the count also decides which loads get rings, and whether there is a producer warp.

use warploom_dialect::ops::For;
use warploom_dialect::{Diagnostic, Ir};

use crate::analysis::stages::{LOOP_STAGES, MAX_STAGES};
use crate::driver::manager::PassManager;
use crate::driver::pipeline::{self, Options};
use crate::driver::registry::Pass;
use crate::place::allocate_shared::{Plan, overflow};

/// A stage count that the user has set.
#[derive(Clone, Copy, PartialEq)]
struct Count {
    /// The loop that has it as its own. Without one, it is the option.
    owner: Option<For>,
    stages: u32,
}

/// The refusal of `compiled`, which the default pipeline made of `written`, if it needs too much shared memory.
pub fn refusal(written: &Ir, compiled: &Ir, options: &Options) -> Option<Diagnostic> {
    let plan = Plan::new(compiled).ok().filter(|plan| !plan.fits(options.target))?;
    let explain = |way_out: &str| overflow::explain(compiled, &plan, options.target, way_out);
    let Some((stages, lowered)) = search(written, options) else { return Some(explain("use smaller tiles")) };

    let loops: Vec<(For, u32)> = lowered.iter().filter_map(|count| Some((count.owner?, count.stages))).collect();
    let flag = lowered.iter().any(|count| count.owner.is_none()).then(|| format!("--num-stages {stages}"));
    let own = (!loops.is_empty()).then(|| {
        let which = if loops.len() == 1 { "the loop" } else { "each loop" };
        format!("num_stages={stages} on {which} noted below, whose own count overrides the option")
    });
    let changes = flag.into_iter().chain(own).collect::<Vec<_>>().join(", and ");
    let noun = if stages == 1 { "stage" } else { "stages" };
    let error = explain(&format!("it fits with {stages} {noun} ({changes}), or use smaller tiles"));
    Some(loops.into_iter().fold(error, |error, (op, own)| {
        error.note_at(written, *op, format!("this loop asks for {own} stages, as with tl.range(num_stages={own})"))
    }))
}

/// The most stages that fit, and the counts that must come down to that.
fn search(written: &Ir, options: &Options) -> Option<(u32, Vec<Count>)> {
    let own = |op: For| Some(Count { owner: Some(op), stages: op.get(written, LOOP_STAGES)? });
    let mut counts = vec![Count { owner: None, stages: options.num_stages }];
    counts.extend(written.root().find_all::<For>(written).into_iter().filter_map(own));

    let (mut most, mut too_many) = (0, counts.iter().map(|count| count.stages).max()?.min(MAX_STAGES));
    while most + 1 < too_many {
        let stages = most.midpoint(too_many);
        if fits(written, options, &counts, stages) { most = stages } else { too_many = stages }
    }
    if most == 0 {
        return None;
    }
    counts.retain(|count| count.stages > most);
    for spared in counts.clone() {
        let others: Vec<Count> = counts.iter().copied().filter(|&count| count != spared).collect();
        if !others.is_empty() && fits(written, options, &others, most) {
            counts = others;
        }
    }
    Some((most, counts))
}

/// Whether the kernel fits when none of `counts` is above `limit`.
fn fits(written: &Ir, options: &Options, counts: &[Count], limit: u32) -> bool {
    let (mut ir, mut options) = (written.clone(), *options);
    for count in counts {
        match count.owner {
            Some(op) => ir.set_attr(*op, LOOP_STAGES, count.stages.min(limit)),
            None => options.num_stages = count.stages.min(limit),
        }
    }
    let Ok(mut passes) = pipeline::passes(&ir, &options) else { return false };
    passes.push(Pass::AllocateTensorMemory);
    let mut manager = PassManager { ir: &mut ir, diagnostics: &mut Vec::new(), observer: &mut (), verify_each: false };
    manager.run(&passes).is_ok() && Plan::new(&ir).is_ok_and(|plan| plan.fits(options.target))
}
