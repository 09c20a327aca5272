//! Checks that the generator reaches each kind of schedule, judged from the compiled IR, and that such a kernel is right.

use fastrand::Rng;
use warploom::{Module, PrintOptions, Target};
use warploom_dialect::budget::Budget;
use warploom_dialect::ops::{For, If, Store, WaitBarrier, WarpGroupDot, WarpGroupDotWait};
use warploom_dialect::{Ir, Op, Opcode, Value};
use warploom_lowering::launch::{LaunchDescription, Packed};

use crate::case::Case;
use crate::check::{Checker, interpret_ir};
use crate::generate::{Family, generate};

const SEEDS: u64 = 100;
/// The simulator has two multiprocessors.
const MOST_RESIDENT_BLOCKS: u32 = 2 * Budget::MAX_BLOCKS;

type Kind = (&'static str, fn(&Case, &Ir) -> bool);

/// Finds a kernel of each kind among the family's first seeds, and runs it in the simulator.
fn assert_reaches(family: Family, target: Target, kinds: &[Kind]) {
    let (checker, mut missing) = (Checker::new(None, Some(target), None, Some(family)), kinds.to_vec());
    for seed in 0..SEEDS {
        let case = generate(seed, Rng::with_seed(seed).fork(), Some(target), Some(family));
        let (Some(ir), count) = (scheduled(&case), missing.len()) else { continue };
        missing.retain(|(_, is_reached)| !is_reached(&case, &ir));
        if missing.len() < count {
            assert_eq!(checker.check(seed).1, None, "seed {seed}");
        }
        if missing.is_empty() {
            return;
        }
    }
    panic!("no kernel has: {:?}", missing.iter().map(|(name, _)| name).collect::<Vec<_>>());
}

#[test]
fn matmuls_reach_each_transport_and_persistence() {
    let kinds: [Kind; 6] = [
        ("a version for one block scale", |_, ir| has(ir, Opcode::ScaleTwice) && has_shared_rings(ir)),
        ("one role", |_, ir| !has(ir, Opcode::Specialize) && has(ir, Opcode::AsyncCopy)),
        ("a producer for descriptors", |case, ir| has_tma_producer(ir) && case.source.contains("descriptor_load")),
        ("pointers raised to TMA", |case, ir| has_tma_producer(ir) && !case.source.contains("descriptor")),
        ("a producer whose threads copy", |_, ir| has(ir, Opcode::CopiesArrive)),
        ("blocks that run several programs", |case, ir| {
            has(ir, Opcode::ResidentBlocks) && case.grid.iter().product::<u32>() > MOST_RESIDENT_BLOCKS
        }),
    ];
    assert_reaches(Family::Tiled, Target::Sm90, &kinds);
}

#[test]
fn attention_reaches_early_and_late_dots_turns_and_shared_rings() {
    let kinds: [Kind; 4] = [
        ("an early dot", |_, ir| has(ir, Opcode::Specialize) && any_loop(ir, has_early_dot)),
        ("a late dot", |_, ir| has(ir, Opcode::Specialize) && any_loop(ir, has_late_dot)),
        ("turns", |_, ir| has(ir, Opcode::TakeTurn)),
        ("rings that loops share", |_, ir| has_shared_rings(ir)),
    ];
    assert_reaches(Family::Attention, Target::Sm90, &kinds);
}

#[test]
fn merged_loops_reach_a_dot_that_runs_on() {
    let kind: Kind = ("a wait in a conditional", |_, ir| any_loop(ir, waits_for_its_dot_in_a_conditional));
    assert_reaches(Family::Merged, Target::Sm90, &[kind]);
}

#[test]
fn matmuls_reach_overlapped_tcgen05() {
    let kind: Kind = ("an overlapped dot", |_, ir| any_loop(ir, has_overlapped_tcgen05));
    assert_reaches(Family::Tiled, Target::Sm100, &[kind]);
}

#[test]
fn launch_plans_reach_packed_programs_and_tensor_maps_from_the_host() {
    let packs = |axes: usize, is_always: bool, needle: &'static str| {
        move |case: &Case| {
            let is_wanted = |packed: Packed| packed.axes.len() == axes && (packed.min_programs == 0) == is_always;
            case.source.contains(needle) && plan(case).packed.is_some_and(is_wanted)
        }
    };
    assert_some_kernel(Family::Small, "an early return", packs(1, false, "cf.cond_br"));
    assert_some_kernel(Family::Small, "two axes", packs(2, false, ""));
    assert_some_kernel(Family::Small, "a sum of floats", packs(1, true, ""));
    assert_some_kernel(Family::Tiled, "computed sizes", |case| !plan(case).steps.is_empty());
    assert_some_kernel(Family::Tiled, "a map of all memory", |case| {
        plan(case).tensor_maps.iter().any(|map| map.plan.is_some_and(|plan| plan.address.is_none()))
    });
}

#[test]
fn rows_reach_both_versions_for_their_strides() {
    let runs = |version| move |case: &Case| runs_version(case, "version-strides", "warploom.stride_versions", version);
    assert_some_kernel(Family::Rows, "aligned strides", runs(0));
    assert_some_kernel(Family::Rows, "other strides", runs(1));
}

#[test]
fn rows_reach_both_arms_of_the_check_for_early_loads() {
    let runs = |version| move |case: &Case| runs_version(case, "load-early", "warploom.overlap_versions", version);
    assert_some_kernel(Family::Rows, "buffers that overlap", runs(0));
    assert_some_kernel(Family::Rows, "buffers that are apart", runs(1));
}

/// Whether the pass makes two versions under a conditional with this mark, and the results change without the stores of one.
fn runs_version(case: &Case, pass_name: &str, mark: &str, version: usize) -> bool {
    let mut module = Module::parse(&case.source, "kernel").unwrap();
    let passes = module.default_passes(&case.options()).unwrap();
    let Some(last) = passes.iter().position(|pass| pass.name().ends_with(pass_name)) else { return false };
    passes[..=last].iter().for_each(|pass| module.run(pass).unwrap());
    let mut ir = warploom_dialect::parse(&module.print(&PrintOptions::new()), "kernel").unwrap();

    let branches = ir.root().find_all::<If>(&ir);
    let Some(branch) = branches.iter().find(|op| op.attr(&ir, mark).is_some()) else {
        return false;
    };
    let (expected, body) = (interpret_ir(case, &ir).unwrap(), branch.regions(&ir)[version].entry(&ir));
    let mut stores = branch.find_all::<Store>(&ir);
    stores.retain(|store| store.ancestor_in(&ir, body).is_some());
    stores.into_iter().for_each(|store| ir.erase_op(*store));
    case.compare(&expected, &interpret_ir(case, &ir).unwrap()).is_err()
}

/// Finds such a kernel among the family's first seeds, and runs it in the simulator.
fn assert_some_kernel(family: Family, what: &str, is_reached: impl Fn(&Case) -> bool) {
    let (target, family) = (Some(Target::Sm90), Some(family));
    let seed = (0..SEEDS).find(|&seed| is_reached(&generate(seed, Rng::with_seed(seed).fork(), target, family)));
    let seed = seed.unwrap_or_else(|| panic!("no kernel has {what}"));
    assert_eq!(Checker::new(None, target, None, family).check(seed).1, None, "seed {seed}");
}

/// It is empty if the kernel has none, or does not fit its target.
fn plan(case: &Case) -> LaunchDescription {
    let kernel = case.launch_plan.then(|| warploom::compile(&case.source, &case.options()).ok()).flatten();
    kernel.map(|kernel| LaunchDescription::from_json(&kernel.launch_json()).unwrap()).unwrap_or_default()
}

fn has(ir: &Ir, opcode: Opcode) -> bool {
    ir.root().descendants(ir).iter().any(|op| op.opcode(ir) == opcode)
}

fn any_loop(ir: &Ir, test: fn(&Ir, &[Op]) -> bool) -> bool {
    ir.root().find_all::<For>(ir).iter().any(|op| test(ir, &op.body(ir).ops(ir).collect::<Vec<_>>()))
}

fn has_tma_producer(ir: &Ir) -> bool {
    has(ir, Opcode::Specialize) && has(ir, Opcode::TmaLoad)
}

/// A wait leaves a dot running, and a later wait of the same trip ends it.
fn has_late_dot(ir: &Ir, body: &[Op]) -> bool {
    let pending: Vec<u32> = body.iter().filter_map(|op| Some(op.view::<WarpGroupDotWait>(ir)?.pending(ir))).collect();
    pending.first().is_some_and(|&count| count > 0) && pending.last() == Some(&0)
}

/// Two dots from shared memory start before the first wait.
fn has_early_dot(ir: &Ir, body: &[Op]) -> bool {
    let before_a_wait = body.iter().take_while(|op| op.opcode(ir) != Opcode::WarpGroupDotWait);
    let dots = before_a_wait.filter_map(|op| op.view::<WarpGroupDot>(ir));
    dots.filter(|dot| !dot.a(ir).ty(ir).is_tensor(ir)).count() > 1
}

/// Two loops with dots wait at the same array of mbarriers.
fn has_shared_rings(ir: &Ir) -> bool {
    let has_dots = |op: &Op| {
        op.view::<For>(ir).is_some_and(|op| op.body(ir).ops(ir).any(|op| op.view::<WarpGroupDot>(ir).is_some()))
    };
    let loop_and_array =
        |wait: &WaitBarrier| Some((wait.parent(ir).filter(has_dots)?, wait.operand(ir, 0).op(ir)?.operand(ir, 0)));
    let waits: Vec<(Op, Value)> = ir.root().find_all(ir).iter().filter_map(loop_and_array).collect();
    waits.iter().any(|a| waits.iter().any(|b| a.0 != b.0 && a.1 == b.1))
}

fn waits_for_its_dot_in_a_conditional(ir: &Ir, body: &[Op]) -> bool {
    let waits = |op: &Op| op.view::<If>(ir).is_some() && !op.find_all::<WarpGroupDotWait>(ir).is_empty();
    body.iter().any(|op| op.view::<WarpGroupDot>(ir).is_some()) && body.iter().any(waits)
}

/// The wait that follows the last dot is at another mbarrier than the dot signals.
fn has_overlapped_tcgen05(ir: &Ir, body: &[Op]) -> bool {
    let Some(position) = body.iter().rposition(|op| op.opcode(ir) == Opcode::TcGen5Mma) else { return false };
    let wait = body[position..].iter().find_map(|op| op.view::<WaitBarrier>(ir));
    wait.is_some_and(|wait| !body[position].operands(ir).contains(&wait.operand(ir, 0)))
}

/// None if the kernel does not fit its target.
fn scheduled(case: &Case) -> Option<Ir> {
    let mut module = Module::parse(&case.source, "kernel").unwrap();
    module.default_passes(&case.options()).unwrap().iter().try_for_each(|pass| module.run(pass)).ok()?;
    module.lower().ok()?;
    Some(warploom_dialect::parse(&module.print(&PrintOptions::new()), "kernel").unwrap())
}
