//! Checks and times the candidates for one problem, on stand-ins for its operands.
//!
//! An operation brings no reference, so the candidates check each other: those whose results agree form a party, and
//! the largest party is right.

mod compare;
mod rig;
mod stand_in;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{panic, thread};

pub use rig::{Results, Rig};
pub use stand_in::{PATTERN_ELEMENTS, generator, pattern};

use crate::{Error, Method, Plan};

/// Each takes memory for its result.
const MAX_PARTIES: usize = 3;
/// The quick times are this unsure.
const FINALIST_MARGIN: f64 = 1.08;
const MAX_FINALISTS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The best few also get a `close` time.
    Timed {
        quick: Duration,
        close: Option<Duration>,
    },
    Rejected(String),
}

/// Judges a result by other means than agreement. It gives the reason if the result is wrong.
pub type Oracle<'a> = &'a dyn Fn(&Results<'_>) -> Result<(), String>;

/// A verdict for each plan. `trying` hears of each one before it runs, and of how many have run.
pub fn race(
    rig: &Rig<'_>,
    plans: &[Plan],
    trying: &dyn Fn(usize, &Plan),
    oracle: Oracle<'_>,
) -> Result<Vec<Verdict>, Error> {
    let (mut parties, mut ballots, mut verdicts) = (Vec::new(), Vec::new(), Vec::new());
    for (index, plan) in plans.iter().enumerate() {
        trying(index, plan);
        let mut attempt = || match join_party(rig, plan, &mut parties, oracle)? {
            Ok(party) => Ok((Some(party), Verdict::Timed { quick: rig.time(plan, Method::QUICK)?, close: None })),
            Err(reason) => Ok((None, Verdict::Rejected(reason))),
        };
        let (ballot, verdict) = attempt().or_else(|error| Ok::<_, Error>((None, rejection(rig, plan, error)?)))?;
        ballots.push(ballot);
        verdicts.push(verdict);
    }
    outvote(&ballots, &mut verdicts, |index| plans[index].name());
    for index in finalists(&verdicts) {
        trying(plans.len(), &plans[index]);
        match (rig.time(&plans[index], Method::CLOSE), &mut verdicts[index]) {
            (Ok(time), Verdict::Timed { close, .. }) => *close = Some(time),
            (Ok(_), Verdict::Rejected(_)) => {}
            (Err(error), verdict) => *verdict = rejection(rig, &plans[index], error)?,
        }
    }
    Ok(verdicts)
}

/// The winner and its time. Among equals it is the first, which the cost model prefers.
pub fn fastest(verdicts: &[Verdict]) -> Option<(usize, Duration)> {
    let times = verdicts.iter().enumerate().filter_map(|(index, verdict)| match *verdict {
        Verdict::Timed { quick, close } => Some((close.is_none(), close.unwrap_or(quick), index)),
        Verdict::Rejected(_) => None,
    });
    times.min().map(|(_, time, index)| (index, time))
}

/// A launch that is refused costs only its candidate. A fault inside a kernel ends the race.
fn rejection(rig: &Rig<'_>, plan: &Plan, error: Error) -> Result<Verdict, Error> {
    match (rig.gpu().synchronize(), error) {
        (Ok(()), error @ Error::OutOfMemory { .. }) => Err(error),
        (Ok(()), error) => Ok(Verdict::Rejected(error.to_string())),
        (Err(_), error) => Err(Error::Fault { candidate: plan.name().into(), cause: error.to_string() }),
    }
}

/// Runs a plan, and gives its party or the reason that it has none.
fn join_party<'a>(
    rig: &Rig<'a>,
    plan: &Plan,
    parties: &mut Vec<Results<'a>>,
    oracle: Oracle<'_>,
) -> Result<Result<usize, String>, Error> {
    let results = rig.run(plan)?;
    if let Some(flaw) = results.flaw()? {
        return Ok(Err(flaw));
    }
    for (party, known) in parties.iter().enumerate() {
        if rig.agree(known, &results)? {
            rig.recycle(results);
            return Ok(Ok(party));
        }
    }
    if let Err(reason) = oracle(&results) {
        return Ok(Err(reason));
    }
    if parties.len() == MAX_PARTIES {
        return Ok(Err("its result is unlike every other".into()));
    }
    parties.push(results);
    Ok(Ok(parties.len() - 1))
}

/// Rejects all but the largest party, or the earliest of the largest.
fn outvote<'a>(ballots: &[Option<usize>], verdicts: &mut [Verdict], name: impl Fn(usize) -> &'a str) {
    let votes = |party| ballots.iter().filter(|&&ballot| ballot == Some(party)).count();
    let majority = (0..MAX_PARTIES).rev().max_by_key(|&party| votes(party)).unwrap_or_default();
    let Some(leader) = ballots.iter().position(|&ballot| ballot == Some(majority)) else { return };
    for (ballot, verdict) in ballots.iter().zip(verdicts) {
        if ballot.is_some_and(|party| party != majority) {
            let (leader, others) = (name(leader), votes(majority) - 1);
            *verdict = Verdict::Rejected(format!("its result differs from that of {leader} and {others} more"));
        }
    }
}

fn finalists(verdicts: &[Verdict]) -> Vec<usize> {
    let quick = |(index, verdict): (_, &_)| {
        if let Verdict::Timed { quick, .. } = *verdict { Some((quick, index)) } else { None }
    };
    let mut times: Vec<_> = verdicts.iter().enumerate().filter_map(quick).collect();
    times.sort();
    let close = times.iter().take(MAX_FINALISTS).filter(|(time, _)| *time <= times[0].0.mul_f64(FINALIST_MARGIN));
    close.map(|&(_, index)| index).collect()
}

/// Maps items on up to `threads` threads, which start on them in order. There is no pool that would outlive the call.
pub fn in_parallel<T: Sync, R: Send>(threads: usize, items: &[T], work: impl Fn(usize, &T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let drain = || -> Vec<_> {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(index, items.get(index)?)))).collect()
    };
    let mut results = thread::scope(|scope| {
        // If the system has no more threads to give, the work is only slower.
        let spawn = |_| thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        results
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed(quick: u64, close: Option<u64>) -> Verdict {
        Verdict::Timed { quick: Duration::from_micros(quick), close: close.map(Duration::from_micros) }
    }

    fn survivors(ballots: &[Option<usize>]) -> Vec<usize> {
        let mut verdicts = vec![timed(1, None); ballots.len()];
        outvote(ballots, &mut verdicts, |_| "other");
        (0..ballots.len()).filter(|&index| ballots[index].is_some() && verdicts[index] == timed(1, None)).collect()
    }

    #[test]
    fn the_largest_party_is_right_and_a_tie_goes_to_the_first() {
        assert_eq!(survivors(&[Some(0), Some(1), None, Some(1), Some(2)]), [1, 3]);
        assert_eq!(survivors(&[None, Some(0), Some(1)]), [1]);
        assert_eq!(survivors(&[None]), [0; 0]);
    }

    #[test]
    fn only_those_near_the_best_are_timed_again_and_those_times_decide() {
        let rejected = Verdict::Rejected(String::new());
        assert_eq!(finalists(&[timed(105, None), rejected.clone(), timed(100, None), timed(120, None)]), [2, 0]);
        let verdicts = [timed(105, Some(125)), rejected.clone(), timed(100, Some(130)), timed(120, None)];
        assert_eq!(fastest(&verdicts), Some((0, Duration::from_micros(125))));
        assert_eq!(fastest(&[rejected]), None);
    }

    #[test]
    fn parallel_results_keep_their_order() {
        let items: Vec<usize> = (0..100).collect();
        assert_eq!(in_parallel(4, &items, |index, item| index + item), Vec::from_iter((0..200).step_by(2)));
    }
}
