//! Which candidate the loop scheduler takes, and why the others lose.

use warploom_dialect::{Target, parse};
use warploom_passes::driver::manager::PassManager;
use warploom_passes::driver::pipeline::{self, Options};
use warploom_passes::driver::registry::Pass;
use warploom_passes::schedule::loops::{self, Candidate, Check, Kind, Reason};

const MATMUL: &str = include_str!("../../tests/corpus/ttir/matmul_bf16_wide.ttir");
const ATTENTION: &str = include_str!("../../tests/corpus/ttir/causal_attention.ttir");
const UNALIGNED: &str = include_str!("../../tests/corpus/ttir/matmul_f16_odd.ttir");

/// Runs the pipeline up to the scheduler.
fn survey(source: &str, capability: u32, num_warps: u32, may_add_warps: bool) -> Vec<Candidate> {
    let mut ir = parse(source, "k.ttir").unwrap();
    let options = Options { num_warps, ..Options::new(Target::from_capability(capability).unwrap()) };
    let mut passes = pipeline::passes(&ir, &options).unwrap();
    passes.truncate(passes.iter().position(|pass| matches!(pass, Pass::ScheduleLoops { .. })).unwrap());
    PassManager { ir: &mut ir, diagnostics: &mut Vec::new(), observer: &mut (), verify_each: false }
        .run(&passes)
        .unwrap();

    let candidates = loops::survey(&ir, loops::Options { num_stages: 3, may_add_warps }).unwrap();
    assert!(candidates.iter().map(|candidate| candidate.kind).eq(Kind::ALL));
    assert_eq!(candidates.iter().filter(|candidate| candidate.loss.is_none()).count(), 1);
    candidates
}

fn winner(candidates: &[Candidate]) -> &Candidate {
    candidates.iter().find(|candidate| candidate.loss.is_none()).unwrap()
}

fn loss(candidates: &[Candidate], kind: Kind) -> &Reason {
    candidates.iter().find(|candidate| candidate.kind == kind).unwrap().loss.as_ref().unwrap()
}

#[test]
fn a_large_matmul_gets_a_producer() {
    let candidates = survey(MATMUL, 90, 8, true);
    let best = winner(&candidates);
    assert_eq!(best.kind, Kind::Producer);
    // The sums of a 128 x 256 tile take 128 registers in each of 256 threads, and a stage has 48 KiB of operands.
    assert!((128..=232).contains(&best.registers.unwrap()));
    assert!((3 * 48 * 1024..=227 * 1024).contains(&best.shared_bytes.unwrap()));
    assert_eq!(loss(&candidates, Kind::LateDot).check(), Check::Legality);
    assert_eq!(*loss(&candidates, Kind::OneRole), Reason::Outdone(Kind::Producer));
}

#[test]
fn one_role_wins_where_there_can_be_no_producer() {
    for (capability, may_add_warps) in [(80, true), (90, false), (100, true)] {
        let candidates = survey(MATMUL, capability, 8, may_add_warps);
        assert_eq!(winner(&candidates).kind, Kind::OneRole);
        assert!(matches!(loss(&candidates, Kind::Producer), Reason::DoesNotApply(_)));
    }
}

#[test]
fn only_two_warpgroups_take_turns() {
    let of_two = survey(ATTENTION, 90, 8, true);
    assert!(of_two[0].kind == Kind::Turns && of_two[0].registers.is_some());
    assert_eq!(loss(&survey(ATTENTION, 90, 16, true), Kind::Turns).check(), Check::Legality);
}

#[test]
fn loads_that_cannot_be_copied_stay_as_written() {
    let candidates = survey(UNALIGNED, 90, 4, true);
    assert_eq!(winner(&candidates).kind, Kind::AsWritten);
    assert!(matches!(loss(&candidates, Kind::Producer), Reason::Obstacles(_)));
    assert_eq!(winner(&survey(MATMUL, 75, 8, true)).kind, Kind::AsWritten);
}
