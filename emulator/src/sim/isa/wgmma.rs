//! `wgmma`. The four warps of a warpgroup issue it together, and it is one operation: a warp that has waited for it
//! knows that all of its reads of shared memory are over. Warp `w` holds rows `16w..16w + 16`.

use std::rc::Rc;

use super::descriptor::{CHUNK, Descriptor, SharedOperand};
use super::matrix::{Element, Matrix, shape};
use super::short_sum;
use crate::sim::decoder::{Decoder, Fit, simple_effect};
use crate::sim::machine::{
    ALL_LANES, Access, Agent, COLLECTIVE, Context, Kind, LANES, Loan, Reg, Role, Row, Unit, Version,
};
use crate::sim::program::{Action, Predicate};
use crate::sim::syntax::Operand;
use crate::sim::types::{B32, B64};
use crate::sim::{Result, ensure};

const ROWS_PER_WARP: usize = 16;

pub fn decode(d: &mut Decoder) -> Result<Action> {
    d.sync_aligned()?;
    match d.one_of(&["mma_async", "fence", "commit_group", "wait_group"])? {
        "fence" => simple_effect(|cx| {
            cx.warp_mut().registers.wgmma_fences += 1;
            Ok(())
        }),
        "commit_group" => simple_effect(|cx| {
            cx.warp_mut().mmas.commit();
            Ok(())
        }),
        "wait_group" => {
            let pending = d.immediate()? as usize;
            simple_effect(move |cx| {
                let (queue, last) = (queue(cx)?, cx.warp_mut().mmas.retire(pending));
                cx.warp_mut().known.advance(queue, last);
                cx.complete_up_to(queue, last)
            })
        }
        _ => {
            let wgmma = Rc::new(Wgmma::decode(d)?);
            simple_effect(move |cx| {
                ensure!(cx.active == ALL_LANES, Undefined, "some lanes of the warp have exited");
                if cx.meet_warpgroup()? { wgmma.issue(cx) } else { Ok(()) }
            })
        }
    }
}

fn queue(cx: &Context) -> Result<Agent> {
    Ok(Agent::of(cx.warpgroup()?.start, Role::Mma))
}

/// Runs `action` as each warp of the warpgroup, and tells it which of the four that is.
fn for_each_warp(cx: &mut Context, mut action: impl FnMut(&mut Context, usize) -> Result<()>) -> Result<()> {
    let issuer = cx.warp;
    for (index, warp) in cx.warpgroup()?.enumerate() {
        cx.warp = warp;
        action(cx, index)?;
    }
    cx.warp = issuer;
    Ok(())
}

struct Wgmma {
    n: usize,
    k: usize,
    result: Element,
    saturate: bool,
    accumulator: Vec<Reg>,
    /// Empty if A is in shared memory.
    a_registers: Vec<Reg>,
    a: Input,
    b: Input,
    accumulates: Predicate,
}

struct Input {
    element: Element,
    descriptor: Option<Reg>,
    negated: bool,
    k_major: bool,
}

/// What one warp's part of a `wgmma` needs when it takes effect.
struct Part {
    a: Option<SharedOperand>,
    accumulates: bool,
}

impl Wgmma {
    fn decode(d: &mut Decoder) -> Result<Self> {
        let ([m, n, k], saturate) = (shape(d)?, d.flag("satfinite"));
        let (result, a, b) = (Element::decode(d)?, Element::decode(d)?, Element::decode(d)?);
        let valid = m == 64 && n % 8 == 0 && matches!(n, 8..=256) && k * a.bits as usize == 256 && a.bits == b.bits;
        ensure!(
            valid && matches!(result.bits, 16 | 32),
            Syntax,
            "the simulator does not know this shape for these types"
        );
        let count = ROWS_PER_WARP * n / LANES / result.per_register();
        let accumulator = d.destinations(count, result.register_type(), Fit::Exact)?;
        let in_registers = matches!(d.remaining(), [Operand::Vector(_), ..]);
        let a_registers = if in_registers { d.sources(4, B32, Fit::Exact)? } else { Vec::new() };
        d.untrack_registers();
        let input = |element, descriptor| Input { element, descriptor, negated: false, k_major: true };
        let (mut a, mut b) = (input(a, d.optional_source(!in_registers, B64)?), input(b, Some(d.source(B64)?)));
        let accumulates = d.predicate()?;
        if a.element.format().is_some() {
            for input in [&mut a, &mut b] {
                let scale = d.immediate()? as i64;
                ensure!(matches!(scale, 1 | -1), Syntax, "an operand's scale is 1 or -1");
                input.negated = scale < 0;
            }
        }
        if a.element.bits == 16 {
            for input in [&mut a, &mut b].into_iter().filter(|input| input.descriptor.is_some()) {
                input.k_major = d.immediate()? == 0;
            }
        }
        Ok(Self { n, k, result, saturate, accumulator, a_registers, a, b, accumulates })
    }

    fn operand(&self, input: &Input, descriptor: u64, rows: std::ops::Range<usize>) -> SharedOperand {
        let Input { element, k_major, .. } = *input;
        let per_chunk = 8 * CHUNK / element.bits as usize;
        SharedOperand { descriptor: Descriptor::wgmma(descriptor), element, per_chunk, k_major, rows, k: self.k }
    }

    fn issue(self: &Rc<Self>, cx: &mut Context) -> Result<()> {
        let (agent, time) = (queue(cx)?, cx.warp().mmas.issued + 1);
        let access = Access { unit: Unit::Wgmma, agent, time, ..cx.access(Kind::Read, COLLECTIVE) };
        let descriptors = |cx: &Context| -> Result<[u64; 2]> {
            let read = |input: &Input| input.descriptor.map_or(Ok(0), |reg| cx.uniform(reg, "a matrix descriptor"));
            Ok([read(&self.a)?, read(&self.b)?])
        };
        let (mut parts, mut known_to_all) = (Vec::new(), cx.warp().known.clone());
        let b_descriptor = descriptors(cx)?[1];
        for_each_warp(cx, |cx, index| {
            let [a_descriptor, own_b] = descriptors(cx)?;
            ensure!(own_b == b_descriptor, Undefined, "the warps of the warpgroup disagree on the descriptor of B");
            let accumulates = cx.predicate(self.accumulates, "the scale of an accumulator")? != 0;
            self.borrow_registers(cx)?;
            let rows = index * ROWS_PER_WARP..(index + 1) * ROWS_PER_WARP;
            let a = self.a.descriptor.map(|_| self.operand(&self.a, a_descriptor, rows));
            a.iter().try_for_each(|a| a.observe(cx, cx.rank(), access, None))?;
            known_to_all = known_to_all.meet(&cx.warp().known);
            parts.push(Part { a, accumulates });
            Ok(())
        })?;
        let b = self.operand(&self.b, b_descriptor, 0..self.n);
        b.observe(cx, cx.rank(), access, Some(&known_to_all))?;
        let this = Rc::clone(self);
        cx.defer(Some((agent, time)), move |cx| this.multiply(cx, &parts, &b))
    }

    fn borrow_registers(&self, cx: &mut Context) -> Result<()> {
        cx.check_loans(&self.a_registers, &[])?;
        let (warp, line) = (cx.warp(), cx.line());
        let not_chained: Vec<_> =
            self.accumulator.iter().copied().filter(|&reg| warp.loan(reg) != Loan::Accumulator).collect();
        cx.check_loans(&[], &not_chained)?;
        for &reg in self.accumulator.iter().chain(&self.a_registers) {
            let fenced = warp.registers.status(reg).fences_before_write < warp.registers.wgmma_fences;
            let name = cx.register_name(reg);
            ensure!(fenced, MissingFence, "there is no wgmma.fence between the last write of `{name}` and this wgmma");
        }
        let warp = cx.warp_mut();
        let ticket = warp.mmas.issue();
        self.accumulator.iter().for_each(|&reg| warp.registers.lend(reg, Loan::Accumulator, line, ticket));
        self.a_registers.iter().for_each(|&reg| warp.registers.lend(reg, Loan::Operand, line, ticket));
        Ok(())
    }

    fn multiply(&self, cx: &mut Context, parts: &[Part], b: &SharedOperand) -> Result<()> {
        let read_b = |cx: &Context, version| b.read(&cx.block().shared, version).negate_if(self.b.negated);
        let (actual_b, twin_b) =
            (read_b(cx, Version::Actual), cx.block().shared.has_twins().then(|| read_b(cx, Version::Twin)));
        for_each_warp(cx, |cx, index| {
            let part = &parts[index];
            let sources = [&self.a_registers[..], if part.accumulates { &self.accumulator } else { &[] }].concat();
            let in_doubt = cx.versions(&sources, twin_b.is_some()).len() > 1;
            let actual = self.product(cx, part, &actual_b, Version::Actual);
            let twin = in_doubt.then(|| self.product(cx, part, twin_b.as_ref().unwrap_or(&actual_b), Version::Twin));
            let registers = &mut cx.warp_mut().registers;
            for (index, &reg) in self.accumulator.iter().enumerate() {
                registers.accumulate(reg, &actual[index]);
                twin.iter().for_each(|twin| registers.write_twin(reg, ALL_LANES, &twin[index]));
            }
            Ok(())
        })
    }

    fn product(&self, cx: &Context, part: &Part, b: &Matrix, version: Version) -> Vec<Row> {
        let read = |registers: &[Reg]| -> Vec<Row> {
            registers.iter().map(|&reg| cx.warp().registers.version(reg, version)).collect()
        };
        let a = match &part.a {
            Some(a) => a.read(&cx.block().shared, version),
            None => Matrix::from_operand(&Vec::from_iter(&read(&self.a_registers)), self.a.element, ROWS_PER_WARP),
        };
        let mut rows = read(&self.accumulator);
        let mut sums = match part.accumulates {
            true => Matrix::from_accumulator(&Vec::from_iter(&rows), self.result, ROWS_PER_WARP),
            false => Matrix::zeros(ROWS_PER_WARP, self.n),
        };
        let a = a.negate_if(self.a.negated);
        if self.a.element.bits == 8 && self.a.element.format().is_some() {
            short_sum::accumulate((&mut sums, self.result), (&a, self.a.element), (b, self.b.element));
        } else {
            sums.accumulate(&a, b, self.a.element);
        }
        sums.into_accumulator(&mut rows, self.result, self.saturate);
        rows
    }
}
