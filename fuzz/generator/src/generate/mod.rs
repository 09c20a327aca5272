//! Random kernels whose results do not depend on anything that the IR leaves open.
//!
//! Floats are summed only where they are small whole numbers, so any order gives the same sum, on tensor cores too.
//! Each [`Value`] knows whether it is such a number, and [`Generator::whole`] makes one from any value. The sums of
//! `rounding` are the exception, and nothing is computed from them.
//!
//! Kernels are written as text, so that the parser is under test too and a failure can be read.

mod aliasing;
mod arena;
mod atomic;
mod attention;
mod blocks;
mod chained;
mod control;
mod dot;
mod elementwise;
mod fill;
mod graph;
mod grid;
mod matmul;
mod matrix;
mod memory;
mod merged;
mod operand;
mod product;
mod reduce;
mod rounding;
mod rows;
mod scaled;
mod sequences;
mod shape;
mod spin;
mod strip;
mod tiled;
mod two_passes;
mod value;

use std::fmt::Display;

use fastrand::Rng;
use warploom::Target;

use super::case::{Case, Input};
pub use value::Element;
use value::{Value, type_of};

/// What a kernel is drawn to test.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Family {
    /// Dataflow and loops of dots, with a buffer for each access
    Plain,
    /// The same, where a store overlaps an access through another parameter
    Aliased,
    /// The same as plain, with spin waits
    Waiting,
    /// A whole matmul, whose tiles the programs share out
    Tiled,
    /// Chained dots, as in attention and its gradients
    Attention,
    /// A persistent matmul in one loop
    Merged,
    /// Reductions, scans and dots of real numbers
    Rounding,
    /// Many small programs with no dot, which a launch plan packs
    Small,
    /// Dataflow on rows of any length, whose strides are arguments that nothing is promised of, or two passes over a row
    Rows,
}

pub fn generate(seed: u64, mut rng: Rng, target: Option<Target>, family: Option<Family>) -> Case {
    let drawn = match rng.u32(..29) {
        0..=8 => Family::Plain,
        9..=12 => Family::Aliased,
        13 => Family::Waiting,
        14..=16 => Family::Tiled,
        17..=19 => Family::Attention,
        20 | 21 => Family::Merged,
        22 | 23 => Family::Rounding,
        24..=26 => Family::Small,
        _ => Family::Rows,
    };
    let family = family.unwrap_or(drawn);
    loop {
        if let Some(case) = draw(seed, rng.fork(), target, family) {
            return case;
        }
    }
}

/// None if the kernel was to have aliased arguments, and they make no difference to it.
fn draw(seed: u64, mut rng: Rng, target: Option<Target>, family: Family) -> Option<Case> {
    use Target::*;
    // The targets with asynchronous tensor cores have the most to get wrong.
    let drawn = [Sm75, Sm80, Sm86, Sm89, Sm90, Sm90, Sm90, Sm100, Sm100, Sm103, Sm120][rng.usize(..11)];
    // The families in the idioms of libraries are there for Hopper's schedules above all.
    let is_idiom = matches!(family, Family::Tiled | Family::Attention | Family::Merged);
    let target = target.unwrap_or(if is_idiom && rng.u32(..3) > 0 { Sm90 } else { drawn });
    let is_small = family == Family::Small;
    let forbids_dots = is_small || family == Family::Rows;
    let seeks_producer = target == Sm90 && !forbids_dots && rng.u32(..8) < if is_idiom { 7 } else { 4 };
    let warp_counts: &[u32] = match (seeks_producer, family) {
        (true, Family::Attention) => &[4, 8, 8],
        (true, _) => &[4, 4, 8],
        (false, _) => &[1, 2, 4, 4, 4, 4, 8, 8, 16],
    };
    let num_warps = warp_counts[rng.usize(..warp_counts.len())];
    let (num_stages, programs) = (rng.u32(1 + u32::from(seeks_producer)..=5), [1, 1, 2][rng.usize(..3)]);
    let programs = if is_small { rng.u32(3..=70) } else { programs + u32::from(family == Family::Waiting) };
    let num_ctas = if target.capability() >= 90 && rng.u32(..10) == 0 { [2, 2, 4][rng.usize(..3)] } else { 1 };
    let hides_roots = is_idiom && rng.u32(..10) == 0;
    let has_aligned_rows = family == Family::Rows && rng.u32(..3) > 0;
    let program = Slot { index: Value::new("%pid".into(), &[], Element::I32), count: programs };
    let mut generator = Generator {
        rng,
        family,
        target,
        threads: 32 * num_warps,
        seeks_producer,
        hides_roots,
        has_aligned_rows,
        grid: [programs, 1, 1],
        params: Vec::new(),
        inputs: Vec::new(),
        body: "  %pid = tt.get_program_id x : i32\n".into(),
        depth: 0,
        loops: Vec::new(),
        forbids_dots,
        arenas: Vec::new(),
        touches: Vec::new(),
        streamed: Vec::new(),
        written_back: Vec::new(),
        names: 0,
        has_dots: false,
        pool: Vec::new(),
        slot: program.clone(),
        program,
    };
    generator.kernel();
    if family == Family::Aliased && !generator.has_conflicting_parameters() {
        return None;
    }
    generator.fill_arenas();
    let Generator { params, inputs, body, grid, .. } = generator;
    let source = format!("tt.func public @kernel(\n    {}) {{\n{body}  tt.return\n}}\n", params.join(",\n    "));
    // A kernel that makes its own tensor maps needs as much testing as one that is given them.
    let launch_plan = is_small || seed.is_multiple_of(2);
    Some(Case { seed, source, target, num_warps, num_stages, num_ctas, launch_plan, grid, inputs })
}

struct Generator {
    rng: Rng,
    family: Family,
    target: Target,
    threads: u32,
    /// Whether to keep to what a producer warp can serve. By chance alone, few kernels would.
    seeks_producer: bool,
    /// Whether the views of matrices start at pointers that cannot be traced to a parameter.
    hides_roots: bool,
    /// Whether all strides of a kernel of rows pass the compiler's check at run time. By chance alone, few would.
    has_aligned_rows: bool,
    grid: [u32; 3],
    params: Vec<String>,
    inputs: Vec<Input>,
    body: String,
    /// How many regions enclose the next op.
    depth: usize,
    /// The trips of each loop among them.
    loops: Vec<u32>,
    /// Whether the outermost of those loops is kept free of dots.
    forbids_dots: bool,
    arenas: Vec<arena::Arena>,
    /// Every access to an arena so far.
    touches: Vec<arena::Touch>,
    /// The arenas that feed the current dot loop.
    streamed: Vec<usize>,
    /// Those that fed an earlier one, and now hold its products.
    written_back: Vec<usize>,
    names: u32,
    has_dots: bool,
    /// The values that a statement may use.
    pool: Vec<graph::Entry>,
    slot: Slot,
    /// The slot outside all loops.
    program: Slot,
}

/// Numbers the times that the current block runs, over all programs and iterations, so that each has its own memory.
#[derive(Clone)]
struct Slot {
    index: Value,
    count: u32,
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    /// Like [`Self::one_in`], for a choice that would cost the kernel its producer warp.
    fn spoils_one_in(&mut self, count: u32) -> bool {
        !self.seeks_producer && self.one_in(count)
    }

    fn line(&mut self, text: impl Display) {
        self.body += &format!("{:indent$}{text}\n", "", indent = 2 * self.depth + 2);
    }

    /// A new name for a value of the same type.
    fn renamed(&mut self, like: &Value) -> Value {
        self.names += 1;
        Value { name: format!("%{}", self.names), ..like.clone() }
    }

    fn fresh(&mut self, shape: &[u32], element: Element) -> Value {
        self.renamed(&Value::new(String::new(), shape, element))
    }

    /// Writes an op whose text ends with the type of its result, which is added here.
    fn op(&mut self, shape: &[u32], element: Element, text: impl Display) -> Value {
        self.op_like(&Value::new(String::new(), shape, element), text)
    }

    fn op_like(&mut self, like: &Value, text: impl Display) -> Value {
        let out = self.renamed(like).within(None);
        self.line(format_args!("{out} = {text} {}", out.ty));
        out
    }

    fn constant(&mut self, shape: &[u32], element: Element, number: f64) -> Value {
        let literal = match element {
            Element::I1 => (number != 0.0).to_string(),
            Element::Int(_) => (number as i64).to_string(),
            Element::Float(_) => format!("{number:.9e}"),
        };
        let out = self.fresh(shape, element);
        match (shape, element) {
            ([], Element::I1) => self.line(format_args!("{out} = arith.constant {literal}")),
            ([], _) => self.line(format_args!("{out} = arith.constant {literal} : {element}")),
            _ => self.line(format_args!("{out} = arith.constant dense<{literal}> : {}", type_of(shape, element))),
        }
        out.within((number.fract() == 0.0).then_some(number.abs() as u64))
    }

    fn constant_like(&mut self, like: &Value, number: impl Into<f64>) -> Value {
        self.constant(&like.shape, like.element, number.into())
    }

    fn int(&mut self, number: impl Into<f64>) -> Value {
        self.constant(&[], Element::I32, number.into())
    }

    /// An integer that the compiler may or may not get to see. Arguments get the hint that Triton would give them.
    fn number(&mut self, element: Element, number: i64) -> Value {
        if self.rng.bool() {
            return self.constant(&[], element, number as f64);
        }
        self.argument(element, number, number % 16 == 0)
    }

    fn argument(&mut self, element: Element, number: i64, has_hint: bool) -> Value {
        let bytes = number.to_le_bytes()[..element.bytes()].to_vec();
        let input = Input::scalar(element, bytes);
        self.param(input, element.to_string(), has_hint).within(Some(number.unsigned_abs()))
    }

    fn param(&mut self, input: Input, ty: String, is_aligned: bool) -> Value {
        let value = Value { ty, ..Value::new(format!("%arg{}", self.inputs.len()), &[], input.element) };
        let hint = if is_aligned { " {tt.divisibility = 16 : i32}" } else { "" };
        self.params.push(format!("{value}: {}{hint}", value.ty));
        self.inputs.push(input);
        value
    }
}

#[cfg(test)]
mod tests {
    use warploom_emulator::interp;

    use super::*;
    use warploom_harness::tensors::arguments;

    /// The buffers after the interpreter has run the programs in this order.
    fn interpret(case: &Case, order: impl Iterator<Item = u32>) -> Vec<warploom_harness::tensors::Tensor> {
        let (ir, mut tensors) = (warploom_dialect::parse(&case.source, "kernel").unwrap(), case.tensors());
        let (verified, programs) = (warploom_dialect::verify(&ir).unwrap(), order.map(|x| [x, 0, 0]));
        interp::run_programs(verified, case.grid, programs, &mut arguments(&mut tensors)).unwrap();
        tensors
    }

    #[test]
    fn programs_with_aliased_arguments_do_not_race() {
        let cases = (0..).map(|seed| generate(seed, Rng::with_seed(seed), None, Some(Family::Aliased)));
        for case in cases.filter(|case| case.grid[0] == 2).take(20) {
            assert!(case.inputs.iter().any(|input| input.alias.is_some()));
            assert_eq!(case.compare(&interpret(&case, 0..2), &interpret(&case, (0..2).rev())), Ok(()));
        }
    }

    #[test]
    fn a_sum_that_is_not_computed_is_outside_its_bound() {
        for seed in 0..10 {
            let case = generate(seed, Rng::with_seed(seed), None, Some(Family::Rounding));
            assert_eq!(case.check_sums(&interpret(&case, 0..case.grid[0])), Ok(()));
            assert!(case.check_sums(&interpret(&case, 1..case.grid[0])).is_err(), "seed {seed}");
        }
    }

    #[test]
    fn a_quarter_of_hopper_matmuls_get_a_producer_warp() {
        let cases = (0..200).map(|seed| generate(seed, Rng::with_seed(seed), Some(Target::Sm90), Some(Family::Plain)));
        let has_producer =
            |case: Case| Some(warploom::compile(&case.source, &case.options()).ok()?.num_warps() > case.num_warps);
        let matmuls: Vec<bool> = cases.filter(|case| case.source.contains("tt.dot")).filter_map(has_producer).collect();
        let served = matmuls.iter().filter(|&&has_producer| has_producer).count();
        assert!(4 * served >= matmuls.len(), "{served} of {}", matmuls.len());
    }
}
