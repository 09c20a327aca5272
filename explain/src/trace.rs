//! One compile, with the IR kept at the points that explain it, and each op traced to the one that it stands for.

use std::collections::{BTreeMap, HashSet};

use warploom_dialect::ops::{For, ResidentBlocks, Specialize};
use warploom_dialect::{Diagnostic, DiagnosticKind, Ir, Location, Op, Opcode, Resource, parse, verify};
use warploom_lowering::{Lowered, lower};
use warploom_passes::driver::manager::{Observer, PassManager};
use warploom_passes::driver::pipeline::{self, Options, PLACEMENT};
use warploom_passes::driver::registry::Pass;
use warploom_passes::place::allocate_shared::Plan;
use warploom_passes::schedule::loops;
use warploom_passes::schedule::rows::load_early::is_in_overlap_version;
use warploom_passes::simplify::unswitch_scales::is_in_rare_version;
use warploom_passes::simplify::version_strides::is_in_aligned_version;

use super::frames::{self, Frame};
use super::report::{Place, Remark};
use super::schedule::candidates::{Weighed, survey};

/// An op of the kernel as it was written, by its number in the order of the text.
///
/// The number is put in place of the op's offset, which passes hand on to all that they make of it. Unlike the offset, it
/// tells apart the copies of an inlined function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(u32);

impl Site {
    pub fn of(ir: &Ir, op: Op) -> Self {
        Self(op.location(ir).offset.unwrap_or(0))
    }
}

pub struct Trace {
    pub options: Options,
    /// Whether only placement has run. Each earlier IR is then the written one.
    pub is_scheduled_by_hand: bool,
    pub candidates: Vec<Weighed>,
    /// With calls inlined, and nothing else done.
    pub written: Ir,
    /// With each access in the layout that suits it alone.
    pub coalesced: Ir,
    /// With layouts, and before any loop is scheduled.
    pub laid_out: Ir,
    /// What PTX was written from.
    pub last: Ir,
    pub lowered: Lowered,
    pub shared: Plan,
    /// The compiler's refusal of a kernel that needs too much shared memory.
    pub overflow: Option<Diagnostic>,
    /// The dots that are computed transposed.
    pub swapped: HashSet<Site>,
    /// The ops of the last IR that an FMA dot does as it goes.
    pub streamed: HashSet<Op>,
    pub remarks: BTreeMap<Site, Vec<Remark>>,
    /// Of each site, with its line.
    sites: Vec<(Op, Option<usize>)>,
}

#[derive(Default)]
struct Watcher {
    candidates: Vec<Weighed>,
    coalesced: Option<Ir>,
    laid_out: Option<Ir>,
    dots_before_swap: HashSet<Op>,
    swapped: HashSet<Site>,
}

impl Observer for Watcher {
    fn before(&mut self, pass: &Pass, ir: &Ir) {
        match pass {
            Pass::AssignLayouts { .. } => self.coalesced = Some(ir.clone()),
            Pass::SwapOperands { .. } => self.dots_before_swap = find(ir, is_dot).into_iter().collect(),
            &(Pass::ScheduleLoops { num_stages } | Pass::PipelineLoops { num_stages }) => {
                let may_add_warps = matches!(pass, Pass::ScheduleLoops { .. });
                self.candidates = survey(ir, loops::Options { num_stages, may_add_warps });
            }
            _ => {}
        }
    }

    fn after(&mut self, pass: &Pass, ir: &Ir) {
        match pass {
            Pass::AssignLayouts { .. } => self.laid_out = Some(ir.clone()),
            Pass::SwapOperands { .. } => {
                let new = find(ir, is_dot).into_iter().filter(|dot| !self.dots_before_swap.contains(dot));
                self.swapped = new.map(|dot| Site::of(ir, dot)).collect();
            }
            _ => {}
        }
    }
}

impl Trace {
    /// The offset of an error is not one in the text.
    pub fn record(source: &str, file: &str, options: Options, is_scheduled_by_hand: bool) -> Result<Self, Diagnostic> {
        let mut ir = parse(source, file)?;
        verify(&ir)?;
        warploom_passes::legalize::inline::run(&mut ir)?;
        let breaks: Vec<usize> = source.match_indices('\n').map(|(index, _)| index).collect();
        let line = |offset: u32| 1 + breaks.partition_point(|&at| at < offset as usize);
        let sites = number_sites(&mut ir).into_iter().map(|(op, offset)| (op, offset.map(line))).collect();
        Self::compile(ir, options, is_scheduled_by_hand, sites)
    }

    fn compile(
        mut ir: Ir,
        options: Options,
        is_scheduled_by_hand: bool,
        sites: Vec<(Op, Option<usize>)>,
    ) -> Result<Self, Diagnostic> {
        let (written, mut watcher, mut diagnostics) = (ir.clone(), Watcher::default(), Vec::new());
        let mut manager =
            PassManager { ir: &mut ir, diagnostics: &mut diagnostics, observer: &mut watcher, verify_each: false };
        let outcome = if is_scheduled_by_hand {
            manager.run(&[&[Pass::SetTarget { target: options.target }], PLACEMENT].concat())
        } else {
            pipeline::run_in(&mut manager, &options)
        };
        let overflow = match outcome {
            Ok(()) => None,
            Err(
                fault @ Diagnostic {
                    kind: DiagnosticKind::OutOfResources { resource: Resource::SharedMemory, .. }, ..
                },
            ) => Some(go_on_regardless(&mut ir, fault)?),
            Err(fault) => return Err(fault),
        };

        let mut remarks = BTreeMap::<Site, Vec<Remark>>::new();
        for diagnostic in diagnostics {
            let (here, remark) = (remarks.entry(Site(diagnostic.offset.unwrap_or(0))).or_default(), diagnostic.into());
            if !here.contains(&remark) {
                here.push(remark);
            }
        }
        let (lowered, shared) = (lower(verify(&ir)?)?, Plan::new(&ir)?);
        let (coalesced, laid_out) =
            watcher.coalesced.zip(watcher.laid_out).unwrap_or_else(|| (written.clone(), written.clone()));
        let (swapped, streamed) = (watcher.swapped, warploom_lowering::left_to_dots(&ir).collect());
        Ok(Self {
            options,
            is_scheduled_by_hand,
            candidates: watcher.candidates,
            written,
            coalesced,
            laid_out,
            last: ir,
            lowered,
            shared,
            overflow,
            swapped,
            streamed,
            remarks,
            sites,
        })
    }

    /// The op in [`Self::written`].
    pub fn op(&self, site: Site) -> Op {
        self.sites[site.0 as usize].0
    }

    pub fn remarks_on(&self, site: Site) -> Vec<Remark> {
        self.remarks.get(&site).cloned().unwrap_or_default()
    }

    pub fn place(&self, site: Site, file: &str) -> Place {
        let (ir, (op, line)) = (&self.written, self.sites[site.0 as usize]);
        let Frame { name, source } = frames::users_own(ir, op.location(ir).loc, file);
        Place { line, op: op.name(ir), name, source }
    }
}

impl From<Diagnostic> for Remark {
    /// A diagnostic gives its way out in a note, or in its message.
    fn from(diagnostic: Diagnostic) -> Self {
        let (text, change) = match diagnostic.notes.first() {
            Some(note) => (&*diagnostic.message, Some(&*note.message)),
            None => diagnostic.cause_and_way_out(),
        };
        Self { text: text.into(), change: change.map(String::from) }
    }
}

/// Ends a pipeline that `refusal` stopped, as if shared memory had no end. Returns the refusal.
fn go_on_regardless(ir: &mut Ir, refusal: Diagnostic) -> Result<Diagnostic, Diagnostic> {
    let plan = Plan::new(ir)?;
    if i32::try_from(plan.total).is_err() {
        return Err(refusal);
    }
    plan.apply(ir);
    let rest: Vec<Pass> = PLACEMENT.iter().copied().skip_while(|&pass| pass != Pass::AllocateShared).skip(1).collect();
    PassManager { ir, diagnostics: &mut Vec::new(), observer: &mut (), verify_each: false }.run(&rest)?;
    Ok(refusal)
}

/// Returns the op of each site, and the offset that it had.
fn number_sites(ir: &mut Ir) -> Vec<(Op, Option<u32>)> {
    let ops = std::iter::once(ir.root()).chain(ir.root().descendants(ir));
    let sites: Vec<_> = ops.map(|op| (op, op.location(ir).offset)).collect();
    for (number, &(op, _)) in (0..).zip(&sites) {
        ir.set_location(op, Location { offset: Some(number), ..op.location(ir) });
        for arg in op.blocks(ir).flat_map(|block| block.args(ir)).copied().collect::<Vec<_>>() {
            ir.set_value_location(arg, Location { offset: Some(number), ..arg.location(ir) });
        }
    }
    sites
}

/// In the order of the text.
pub fn find(ir: &Ir, wanted: fn(Opcode) -> bool) -> Vec<Op> {
    ir.root().descendants(ir).into_iter().filter(|op| wanted(op.opcode(ir))).collect()
}

/// Of a loop that has two versions, only the usual one counts. Of a kernel that has two, only the one for any strides. Code
/// for overlapping buffers only counts for the sites that the other version does without.
pub fn by_site(ir: &Ir, wanted: fn(Opcode) -> bool) -> BTreeMap<Site, Vec<Op>> {
    let mut groups = BTreeMap::<Site, Vec<Op>>::new();
    let usual =
        find(ir, wanted).into_iter().filter(|&op| !is_in_rare_version(ir, op) && !is_in_aligned_version(ir, op));
    usual.for_each(|op| groups.entry(Site::of(ir, op)).or_default().push(op));
    for ops in groups.values_mut().filter(|ops| !ops.iter().all(|&op| is_in_overlap_version(ir, op))) {
        ops.retain(|&op| !is_in_overlap_version(ir, op));
    }
    groups
}

pub fn is_dot(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Dot | DotScaled | WarpGroupDot | TcGen5Mma | TcGen5MmaScaled)
}

pub fn is_loop(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::For | Opcode::While)
}

/// Whether `op` is the loop that takes a resident thread block from one program to the next.
pub fn is_the_grid(ir: &Ir, op: Op) -> bool {
    op.view::<For>(ir).is_some_and(|op| op.step(ir).defining_op::<ResidentBlocks>(ir).is_some())
}

pub fn is_in_producer(ir: &Ir, op: Op) -> bool {
    let roles = op.ancestors(ir).find_map(|outer| outer.view::<Specialize>(ir));
    roles.is_some_and(|roles| op.ancestor_in(ir, roles.producer(ir).entry(ir)).is_some())
}

/// The program's own loops around `op`.
pub fn loop_depth(ir: &Ir, op: Op) -> usize {
    op.ancestors(ir).skip(1).filter(|&outer| is_loop(outer.opcode(ir)) && !is_the_grid(ir, outer)).count()
}
