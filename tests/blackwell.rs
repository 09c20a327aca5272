//! Dots by `tcgen05.mma`, from TTIR to the simulator. The interpreter gives the answer for the source, and the data is
//! small integers, so the bits must be equal.

use warploom_dialect::number::encode;
use warploom_dialect::ops::Rounding;
use warploom_dialect::{FloatKind, Ir, Target, parse, verify};
use warploom_emulator::sim::SimOptions;
use warploom_emulator::{interp, sim};
use warploom_lowering::launch::Argument;
use warploom_lowering::lower;
use warploom_passes::driver::pipeline;

/// Each input has a tile for this many iterations.
const TILES: u32 = 5;
const DOT: &str = "%next = tt.dot %a, %b, %acc PRECISION : $a * $b -> $c";

#[derive(Clone, Copy)]
struct Input {
    element: &'static str,
    shape: [u32; 2],
    column_major: bool,
}

/// A loop that loads a tile of each input, and computes `%next` from them and from `%acc`.
#[derive(Clone)]
struct Kernel {
    inputs: Vec<(&'static str, Input)>,
    acc: Input,
    /// `$a` stands for the type of `%a`, and `$c` for that of the accumulator.
    body: String,
    trips: u32,
    options: pipeline::Options,
}

fn rows(element: &'static str, shape: [u32; 2]) -> Input {
    Input { element, shape, column_major: false }
}

fn columns(element: &'static str, shape: [u32; 2]) -> Input {
    Input { element, shape, column_major: true }
}

impl Input {
    fn tensor(self, element: &str) -> String {
        format!("tensor<{}x{}x{element}>", self.shape[0], self.shape[1])
    }

    /// Defines `%name`, from the tile that `tile` counts.
    fn load(self, name: &str, tile: &str) -> String {
        let (Self { element, shape: [m, n], column_major }, offsets) = (self, self.tensor("i32"));
        let (pointers, strides) =
            (self.tensor(&format!("!tt.ptr<{element}>")), if column_major { [1, m] } else { [n, 1] });
        let along = |dim: usize, shape: String| {
            let (size, stride, id, axis) = (self.shape[dim], strides[dim], format!("%{name}_{dim}"), 1 - dim);
            format!(
                "{id}r = tt.make_range {{start = 0 : i32, end = {size} : i32}} : tensor<{size}xi32>
                 {id}s = arith.constant dense<{stride}> : tensor<{size}xi32>
                 {id}m = arith.muli {id}r, {id}s : tensor<{size}xi32>
                 {id}e = tt.expand_dims {id}m {{axis = {axis} : i32}} : tensor<{size}xi32> -> tensor<{shape}xi32>
                 {id} = tt.broadcast {id}e : tensor<{shape}xi32> -> {offsets}\n"
            )
        };
        along(0, format!("{m}x1"))
            + &along(1, format!("1x{n}"))
            + &format!(
                "%{name}_offsets = arith.addi %{name}_0, %{name}_1 : {offsets}
                 %{name}_size = arith.constant {} : i32
                 %{name}_start = arith.muli {tile}, %{name}_size : i32
                 %{name}_tile = tt.addptr %{name}_base, %{name}_start : !tt.ptr<{element}>, i32
                 %{name}_tiles = tt.splat %{name}_tile : !tt.ptr<{element}> -> {pointers}
                 %{name}_ptrs = tt.addptr %{name}_tiles, %{name}_offsets : {pointers}, {offsets}
                 %{name} = tt.load %{name}_ptrs : {pointers}\n",
                m * n
            )
    }

    fn data(self, is_scale: bool, rng: &mut fastrand::Rng) -> Vec<u8> {
        let kind = match self.element {
            "f8E4M3FN" => Some(FloatKind::F8E4M3FN),
            "f8E5M2" => Some(FloatKind::F8E5M2),
            "f16" => Some(FloatKind::F16),
            "bf16" => Some(FloatKind::BF16),
            "f32" => Some(FloatKind::F32),
            _ => None,
        };
        let bytes = kind.map_or_else(|| self.element[1..].parse().unwrap(), FloatKind::bits) as usize / 8;
        let mut random = || match (kind, is_scale) {
            (Some(kind), false) => encode(kind, rng.i32(-1..=1).into(), Rounding::NearestEven),
            (Some(kind), true) => encode(kind, 2f64.powi(rng.i32(-1..=1)), Rounding::NearestEven),
            (None, false) => rng.u64(..256),
            (None, true) => rng.u64(126..=128),
        };
        (0..TILES * self.shape[0] * self.shape[1])
            .flat_map(|_| random().to_le_bytes().into_iter().take(bytes))
            .collect()
    }
}

impl Kernel {
    fn new(a: Input, b: Input, out: &'static str, body: &str) -> Self {
        let target = Target::from_capability(100).unwrap();
        let options = pipeline::Options::new(target);
        let precision = if a.element == "f32" { ", inputPrecision = tf32" } else { "" };
        let (acc, body) = (rows(out, [a.shape[0], b.shape[1]]), body.replace(" PRECISION", precision));
        Self { inputs: vec![("a", a), ("b", b)], acc, body, trips: 4, options }
    }

    fn dot(element: &'static str, out: &'static str, [m, n, k]: [u32; 3]) -> Self {
        Self::new(rows(element, [m, k]), columns(element, [k, n]), out, DOT)
    }

    /// `scales` is their type, and how many elements share one.
    fn scaled(formats: [&str; 2], [m, n, k]: [u32; 3], (scales, group): (&'static str, u32)) -> Self {
        let [(a, a_k), (b, b_k)] = formats.map(|format| match format {
            "e2m1" => ("i8", k / 2),
            "e4m3" => ("f8E4M3FN", k),
            _ => ("f8E5M2", k),
        });
        let body = format!(
            "%next = tt.dot_scaled %a scale %sa, %b scale %sb, %acc lhs = {} rhs = {} {{fastMath = false}}
                 : $a, $sa * $b, $sb -> $c",
            formats[0], formats[1]
        );
        let mut kernel = Self::new(rows(a, [m, a_k]), columns(b, [b_k, n]), "f32", &body);
        kernel.inputs.extend([("sa", rows(scales, [m, k / group])), ("sb", rows(scales, [n, k / group]))]);
        kernel
    }

    fn with(mut self, change: impl FnOnce(&mut pipeline::Options)) -> Self {
        change(&mut self.options);
        self
    }

    fn buffers(&self) -> impl Iterator<Item = (&'static str, Input)> {
        self.inputs.iter().copied().chain([("c", self.acc)])
    }

    fn source(&self) -> String {
        let param = |(name, input): (_, Input)| {
            format!("%{name}_base: !tt.ptr<{}> {{tt.divisibility = 16 : i32}}, ", input.element)
        };
        let loads: String = self.inputs.iter().map(|(name, input)| input.load(name, "%i")).collect();
        let text = format!(
            "tt.func public @k({}%trips: i32) {{
               %zero = arith.constant 0 : i32
               %one = arith.constant 1 : i32
               {}
               %d = scf.for %i = %zero to %trips step %one iter_args(%acc = %c) -> ($c) : i32 {{
                 {loads} {}
                 scf.yield %next : $c
               }}
               tt.store %c_ptrs, %d : {}
               tt.return
             }}",
            self.buffers().map(param).collect::<String>(),
            self.acc.load("c", "%zero"),
            self.body,
            self.acc.tensor(&format!("!tt.ptr<{}>", self.acc.element))
        );
        self.buffers().fold(text, |text, (name, input)| text.replace(&format!("${name}"), &input.tensor(input.element)))
    }

    fn result(&self, run: impl FnOnce(&mut [Argument<'_>])) -> Vec<u8> {
        let (mut rng, trips) = (fastrand::Rng::with_seed(1), self.trips.to_le_bytes());
        let mut buffers: Vec<_> =
            self.buffers().map(|(name, input)| input.data(name.starts_with('s'), &mut rng)).collect();
        let pointers = buffers.iter_mut().map(|buffer| Argument::Buffer(buffer));
        run(&mut pointers.chain([Argument::Scalar(&trips)]).collect::<Vec<_>>());
        buffers.pop().unwrap()
    }

    /// Checks the final IR and the PTX, in which each dot must be `instruction`. Returns the PTX.
    #[track_caller]
    fn check(&self, instruction: &str) -> String {
        let source = self.source();
        let mut ir = parse(&source, "k.ttir").unwrap_or_else(|error| panic!("{}", error.render("k.ttir", &source)));
        let interpret = |ir: &Ir| self.result(|args| interp::run(verify(ir).unwrap(), [1, 1, 1], args).unwrap());
        let expected = interpret(&ir);
        pipeline::run(&mut ir, &self.options, &mut Vec::new()).unwrap();
        assert!(interpret(&ir) == expected, "the passes change the result of\n{source}");

        let lowered = lower(verify(&ir).unwrap()).unwrap();
        let dots = &lowered.dot_instructions;
        assert!(!dots.is_empty() && dots.iter().all(|dot| dot.starts_with(instruction)), "{dots:?} for\n{source}");
        // Asynchronous work ends as late, then as early, as it may.
        for seed in 0..2 {
            let options = SimOptions { seed, ..SimOptions::default() };
            let result = self.result(|args| {
                let report = sim::run(&lowered.ptx, &lowered.launch, [1, 1, 1], args, &options);
                assert_eq!(report.map(|report| report.warnings), Ok(Vec::new()), "{source}");
            });
            assert!(result == expected, "the PTX is wrong for {:?} and\n{source}", self.options);
        }
        lowered.ptx
    }
}

const F16: &str = "tcgen05.mma.cta_group::1.kind::f16";
const MMA_SYNC: &str = "mma.sync";
const MX: (&str, u32) = ("i8", 32);

#[test]
fn each_type_has_its_instruction() {
    for capability in [100, 103] {
        for (element, out, instruction) in [
            ("f16", "f32", F16),
            ("f16", "f16", F16),
            ("bf16", "f32", F16),
            ("f32", "f32", "tcgen05.mma.cta_group::1.kind::tf32"),
            ("f8E4M3FN", "f32", "tcgen05.mma.cta_group::1.kind::f8f6f4"),
            ("f8E5M2", "f16", "tcgen05.mma.cta_group::1.kind::f8f6f4"),
            ("i8", "i32", if capability == 100 { "tcgen05.mma.cta_group::1.kind::i8" } else { MMA_SYNC }),
        ] {
            let target = Target::from_capability(capability).unwrap();
            Kernel::dot(element, out, [128, 16, 32]).with(|options| options.target = target).check(instruction);
        }
    }
}

#[test]
fn accumulators_of_several_blocks_and_of_half_blocks() {
    for shape in [[64, 16, 16], [64, 512, 16], [256, 32, 16], [128, 512, 16]] {
        for num_warps in [4, 8] {
            let kernel = Kernel { trips: 1, ..Kernel::dot("f16", "f32", shape) };
            kernel.with(|options| options.num_warps = num_warps).check(F16);
        }
    }
}

#[test]
fn operands_in_either_orientation() {
    for (element, n) in [("f16", 16), ("f16", 128), ("f8E4M3FN", 16), ("f8E4M3FN", 256), ("f32", 32)] {
        Kernel::new(columns(element, [128, 32]), rows(element, [32, n]), "f32", DOT).check("tcgen05.mma");
    }
}

#[test]
fn loops_of_any_length_with_any_number_of_stages() {
    for (trips, num_stages) in [(0, 3), (1, 3), (2, 4), (5, 1), (5, 2), (5, 3)] {
        let kernel = Kernel { trips, ..Kernel::dot("f16", "f32", [64, 16, 16]) };
        kernel.with(|options| options.num_stages = num_stages).check(F16);
    }
}

#[test]
fn loops_that_do_more_than_one_dot() {
    let first = "%first = tt.dot %a, %b, %acc : $a * $b -> $c\n";
    for rest in [
        "%next = tt.dot %a, %b, %first : $a * $b -> $c",
        "%next = arith.subf %first, %acc : $c",
        "%twice = arith.addf %a, %a : $a
         %next = tt.dot %twice, %b, %first : $a * $b -> $c",
        "%late = arith.cmpi sgt, %i, %one : i32
         %next = scf.if %late -> ($c) {
           %second = tt.dot %a, %b, %first : $a * $b -> $c
           scf.yield %second : $c
         } else {
           scf.yield %first : $c
         }",
        "%next = scf.for %j = %zero to %i step %one iter_args(%inner = %first) -> ($c) : i32 {
           %second = tt.dot %a, %b, %inner : $a * $b -> $c
           scf.yield %second : $c
         }",
    ] {
        Kernel::new(rows("f16", [128, 32]), rows("f16", [32, 32]), "f32", &format!("{first}{rest}")).check(F16);
    }
}

#[test]
fn a_chained_operand_stays_out_of_shared_memory() {
    let body = "%none = arith.constant dense<0.0> : $c
                %scores = tt.dot %a, %b, %none : $a * $b -> $c
                %narrow = arith.truncf %scores : $c to $a
                %next = tt.dot %narrow, %b, %acc : $a * $b -> $c";
    for num_warps in [4, 8] {
        let kernel = Kernel::new(rows("f16", [128, 32]), rows("f16", [32, 32]), "f32", body);
        let ptx = kernel.with(|options| options.num_warps = num_warps).check(F16);
        assert!(ptx.lines().any(|line| line.contains(F16) && line.matches('[').count() == 2), "{ptx}");
    }
}

#[test]
fn block_scales_in_registers() {
    let mixed = "mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale";
    let dense = "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale";
    let fine = "mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale";
    let decoded = "mma.sync.aligned.m16n8k16";
    const NV: (&str, u32) = ("f8E4M3FN", 16);
    for (formats, shape, scales, num_warps, instruction) in [
        (["e4m3", "e5m2"], [16, 8, 32], MX, 1, mixed),
        (["e4m3", "e4m3"], [64, 64, 256], MX, 1, mixed),
        (["e5m2", "e2m1"], [32, 128, 64], MX, 4, mixed),
        (["e2m1", "e4m3"], [128, 16, 128], MX, 2, mixed),
        (["e2m1", "e2m1"], [64, 128, 256], MX, 4, dense),
        (["e2m1", "e2m1"], [128, 64, 128], NV, 4, fine),
        // More warps than fragments.
        (["e2m1", "e2m1"], [16, 16, 64], MX, 8, dense),
        (["e2m1", "e2m1"], [32, 8, 64], NV, 4, fine),
        // Too few rows, too little of K, and scales that these formats cannot have.
        (["e4m3", "e4m3"], [8, 32, 64], MX, 4, decoded),
        (["e2m1", "e2m1"], [32, 32, 32], MX, 4, decoded),
        (["e4m3", "e2m1"], [32, 32, 64], NV, 4, decoded),
    ] {
        let target = Target::from_capability(120).unwrap();
        let kernel = Kernel { trips: 3, ..Kernel::scaled(formats, shape, scales) };
        kernel.with(|options| (options.target, options.num_warps) = (target, num_warps)).check(instruction);
    }
}

#[test]
fn block_scales() {
    let mixed = "tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale";
    let dense = "tcgen05.mma.cta_group::1.kind::mxf4.block_scale";
    let fine = "tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale";
    for (formats, shape, scales, num_warps, instruction) in [
        (["e4m3", "e5m2"], [128, 16, 32], MX, 4, mixed),
        (["e4m3", "e4m3"], [256, 32, 256], MX, 8, mixed),
        (["e5m2", "e2m1"], [128, 256, 64], MX, 4, mixed),
        (["e2m1", "e4m3"], [128, 32, 256], MX, 8, mixed),
        (["e2m1", "e2m1"], [128, 64, 256], MX, 4, dense),
        (["e2m1", "e2m1"], [128, 32, 128], ("f8E4M3FN", 16), 8, fine),
        // So few scales that Triton's layout has two warpgroups share a cell.
        (["e4m3", "e4m3"], [128, 32, 128], MX, 8, mixed),
        (["e2m1", "e2m1"], [256, 16, 128], MX, 8, dense),
        // Too few rows, and too little of K, for the instructions with scales.
        (["e4m3", "e4m3"], [64, 32, 64], MX, 4, F16),
        (["e2m1", "e2m1"], [128, 32, 32], MX, 4, F16),
    ] {
        let kernel = Kernel { trips: 3, ..Kernel::scaled(formats, shape, scales) };
        kernel.with(|options| options.num_warps = num_warps).check(instruction);
    }
}

#[test]
fn a_pair_of_thread_blocks_shares_each_dot() {
    for (element, shape, num_warps) in
        [("f16", [128, 32, 16], 4), ("bf16", [128, 64, 16], 8), ("f8E5M2", [256, 32, 32], 8), ("f32", [512, 32, 8], 4)]
    {
        let kernel = Kernel::dot(element, "f32", shape);
        kernel.with(|options| (options.num_warps, options.num_ctas) = (num_warps, 2)).check("tcgen05.mma.cta_group::2");
    }
}

#[test]
fn one_dot_that_cannot_pair_keeps_all_apart() {
    let body = "%first = tt.dot %a, %b, %acc : $a * $b -> $c
                %twice = arith.addf %b, %b : $b
                %next = tt.dot %a, %twice, %first : $a * $b -> $c";
    let kernel = Kernel::new(rows("f16", [128, 16]), rows("f16", [16, 32]), "f32", body);
    kernel.with(|options| options.num_ctas = 2).check(F16);
}

#[test]
fn what_the_instruction_cannot_do_goes_to_mma_sync() {
    Kernel::dot("f16", "f32", [32, 32, 16]).check(MMA_SYNC);
    Kernel::dot("f8E4M3FN", "f32", [64, 16, 16]).check(MMA_SYNC);
    for num_warps in [2, 16] {
        Kernel::dot("f16", "f32", [128, 16, 16]).with(|options| options.num_warps = num_warps).check(MMA_SYNC);
    }
}
