//! Single ops from IR to the simulator, held to the interpreter or to values worked out here.

mod atomics;
mod combining;
mod conversions;
mod debugging;
mod decoding;
mod exactness;
mod fma_dots;
mod host_descriptors;
mod indices;
mod inline_asm;
mod libdevice;
mod lookups;
mod loops;
mod numbers;
mod overflow;
mod rare_ranges;
mod reductions;
mod running_dots;
mod schedules;
mod tensor_maps;

use warploom_dialect::{Diagnostic, Ir, Target, parse, verify};
use warploom_emulator::sim::{SimError, SimOptions};
use warploom_emulator::{interp, sim};
use warploom_lowering::launch::Argument;
use warploom_lowering::{Lowered, lower};
use warploom_passes::driver::pipeline;

/// A kernel with one parameter for each tensor that it loads or stores.
#[derive(Clone, Default)]
struct Kernel {
    params: Vec<String>,
    body: String,
    buffers: Vec<Vec<u8>>,
    /// What TTGIR has in front of the function: its aliases, and the opening of its module.
    header: Option<&'static str>,
}

/// What a launch leaves: its buffers, and its printed lines in sorted order.
#[derive(Debug, PartialEq, Eq)]
struct Outcome {
    buffers: Vec<Vec<u8>>,
    lines: Vec<String>,
}

fn bytes_of(element: &str) -> usize {
    match element {
        "f16" | "bf16" | "i16" => 2,
        "f32" | "i32" => 4,
        "f64" | "i64" => 8,
        _ => 1,
    }
}

fn to_bytes(element: &str, values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    values.into_iter().flat_map(|value| value.to_le_bytes().into_iter().take(bytes_of(element))).collect()
}

fn count_of(shape: &str) -> usize {
    shape.split('x').map(|size| size.parse::<usize>().unwrap()).product()
}

fn random(seed: u64) -> impl Iterator<Item = u64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(move || rng.u64(..))
}

impl Kernel {
    /// Defines `%name_ptrs`, which point to a new buffer in row-major order.
    fn buffer(mut self, name: &str, shape: &str, element: &str, values: impl IntoIterator<Item = u64>) -> Self {
        let (count, pointers) = (count_of(shape), format!("tensor<{shape}x!tt.ptr<{element}>>"));
        self.params.push(format!("%{name}_base: !tt.ptr<{element}> {{tt.divisibility = 16 : i32}}"));
        self.buffers.push(to_bytes(element, values.into_iter().take(count)));
        self.then(&format!(
            "%{name}_flat = tt.make_range {{start = 0 : i32, end = {count} : i32}} : tensor<{count}xi32>
             %{name}_at = tt.reshape %{name}_flat : tensor<{count}xi32> -> tensor<{shape}xi32>
             %{name}_bases = tt.splat %{name}_base : !tt.ptr<{element}> -> {pointers}
             %{name}_ptrs = tt.addptr %{name}_bases, %{name}_at : {pointers}, tensor<{shape}xi32>"
        ))
    }

    fn load(self, name: &str, shape: &str, element: &str, values: impl IntoIterator<Item = u64>) -> Self {
        let load = format!("%{name} = tt.load %{name}_ptrs : tensor<{shape}x!tt.ptr<{element}>>");
        self.buffer(name, shape, element, values).then(&load)
    }

    fn store(self, name: &str, shape: &str, element: &str) -> Self {
        let store = format!("tt.store %{name}_ptrs, %{name} : tensor<{shape}x!tt.ptr<{element}>>");
        self.buffer(name, shape, element, std::iter::repeat(0)).then(&store)
    }

    fn then(mut self, text: &str) -> Self {
        self.body += &format!("{text}\n");
        self
    }

    fn ir(&self) -> Ir {
        let text = format!("tt.func public @k({}) {{\n{}tt.return\n}}", self.params.join(", "), self.body);
        let text = self.header.map_or(text.clone(), |header| format!("{header}\n{text}\n}}"));
        let ir = parse(&text, "k.ttir").unwrap_or_else(|error| panic!("{}", error.render("k.ttir", &text)));
        verify(&ir).unwrap_or_else(|error| panic!("{}", error.render("k.ttir", &text)));
        ir
    }

    fn compile(&self, capability: u32, num_warps: u32) -> Result<Lowered, Diagnostic> {
        let (mut ir, target) = (self.ir(), Target::from_capability(capability).unwrap());
        pipeline::run(&mut ir, &pipeline::Options { num_warps, ..pipeline::Options::new(target) }, &mut Vec::new())?;
        lower(verify(&ir)?)
    }

    fn launch<E>(&self, run: impl FnOnce(&mut [Argument<'_>]) -> Result<String, E>) -> Result<Outcome, E> {
        let mut buffers = self.buffers.clone();
        let printed = run(&mut buffers.iter_mut().map(|buffer| Argument::Buffer(buffer)).collect::<Vec<_>>())?;
        let mut lines: Vec<String> = printed.lines().map(Into::into).collect();
        lines.sort();
        Ok(Outcome { buffers, lines })
    }

    fn interpret(&self) -> Outcome {
        let (ir, mut printed) = (self.ir(), Vec::new());
        let run = |args: &mut [Argument<'_>]| {
            let options = interp::Options { step_limit: interp::STEP_LIMIT, output: &mut printed };
            interp::run_with(verify(&ir)?, [1; 3], args, options).map(|()| String::from_utf8_lossy(&printed).into())
        };
        self.launch(run).unwrap()
    }

    fn simulate(&self, lowered: &Lowered) -> Result<Outcome, SimError> {
        self.launch(|args| {
            let report = sim::run(&lowered.ptx, &lowered.launch, [1; 3], args, &SimOptions::default())?;
            assert_eq!(report.warnings, []);
            Ok(report.printed)
        })
    }

    /// Checks the simulator against the interpreter, and returns what ran.
    #[track_caller]
    fn check(&self, capability: u32, num_warps: u32) -> Lowered {
        let lowered = self.compile(capability, num_warps).unwrap_or_else(|error| panic!("{error}\n{}", self.body));
        let outcome = self.simulate(&lowered).unwrap_or_else(|error| panic!("{error}\n{}", self.body));
        assert!(outcome == self.interpret(), "differs on sm_{capability} with {num_warps} warps:\n{}", self.body);
        lowered
    }
}
