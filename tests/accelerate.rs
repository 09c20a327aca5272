//! accelerate-matmul keeps what a dot computes. The interpreter rounds each sum once, so the bits must be equal.

use std::ops::RangeInclusive;

use warploom_dialect::number::encode;
use warploom_dialect::ops::Rounding;
use warploom_dialect::{FloatKind, Ir, Opcode, parse, verify};
use warploom_emulator::interp;
use warploom_lowering::launch::Argument;
use warploom_passes::layout::accelerate_matmul::{self, Options};
use warploom_passes::layout::{coalesce, to_gpu};

const PARITY: Options = Options {
    exact_numerics: false,
    tcgen05: true,
    fit_tcgen05: false,
    fit_wgmma: false,
    all_tensor_cores: false,
    split_batches: false,
    warn_of_order: true,
    give_reasons: false,
};
const EXACT: Options = Options { exact_numerics: true, ..PARITY };
const FLOATS: [(&str, FloatKind); 7] = [
    ("f8E4M3FN", FloatKind::F8E4M3FN),
    ("f8E5M2", FloatKind::F8E5M2),
    ("f8E4M3FNUZ", FloatKind::F8E4M3FNUZ),
    ("f16", FloatKind::F16),
    ("bf16", FloatKind::BF16),
    ("f32", FloatKind::F32),
    ("f64", FloatKind::F64),
];

/// A kernel that loads tensors, computes `%d` from them, and stores it over the last one.
struct Kernel {
    text: String,
    buffers: Vec<Vec<u8>>,
    rng: fastrand::Rng,
}

impl Kernel {
    fn new() -> Self {
        Self { text: String::new(), buffers: Vec::new(), rng: fastrand::Rng::with_seed(1) }
    }

    /// Loads `%name` from random data, and returns its type. Integers have `bytes` as their lowest byte.
    fn load(&mut self, name: &str, shape: &[usize], element: &str, bytes: RangeInclusive<u8>) -> String {
        let (index, count) = (self.buffers.len(), shape.iter().product::<usize>());
        let kind = FLOATS.iter().find(|(name, _)| *name == element).map(|&(_, kind)| kind);
        let width = kind.map_or_else(|| element[1..].parse().unwrap(), FloatKind::bits) as usize / 8;
        let mut random = || match kind {
            Some(kind) => encode(kind, self.rng.f64() * 8.0 - 4.0, Rounding::NearestEven),
            None => self.rng.u8(bytes.clone()).into(),
        };
        self.buffers.push((0..count).flat_map(|_| random().to_le_bytes().into_iter().take(width)).collect());

        let sizes: String = shape.iter().map(|size| format!("{size}x")).collect();
        let (pointers, offsets) = (format!("tensor<{sizes}!tt.ptr<{element}>>"), format!("tensor<{sizes}i32>"));
        self.text += &format!(
            "%flat{index} = tt.make_range {{start = 0 : i32, end = {count} : i32}} : tensor<{count}xi32>
             %offsets{index} = tt.reshape %flat{index} : tensor<{count}xi32> -> {offsets}
             %base{index} = tt.splat %arg{index} : !tt.ptr<{element}> -> {pointers}
             %{name}_ptrs = tt.addptr %base{index}, %offsets{index} : {pointers}, {offsets}
             %{name} = tt.load %{name}_ptrs : {pointers}\n"
        );
        format!("tensor<{sizes}{element}>")
    }

    fn dot(batch: &[usize], element: &str, out: &str, attributes: &str) -> Self {
        let mut kernel = Self::new();
        let a = kernel.load("a", &[batch, &[128, 32]].concat(), element, 0..=255);
        let b = kernel.load("b", &[batch, &[32, 32]].concat(), element, 0..=255);
        let c = kernel.load("c", &[batch, &[128, 32]].concat(), out, 0..=255);
        kernel.text += &format!("%d = tt.dot %a, %b, %c{attributes} : {a} * {b} -> {c}\n");
        kernel
    }

    fn scaled_dot(batch: &[usize], a: Operand, b: Operand) -> Self {
        let mut kernel = Self::new();
        let packing = format!("lhs_k_pack = {}, rhs_k_pack = {}", a.along_k, b.along_k);
        let formats = format!("lhs = {} rhs = {}", a.format, b.format);
        let (a, a_types) = a.load(&mut kernel, "a", batch, 128);
        let (b, b_types) = b.load(&mut kernel, "b", batch, 128);
        let c = kernel.load("c", &[batch, &[128, 128]].concat(), "f32", 0..=255);
        kernel.text += &format!(
            "%d = tt.dot_scaled {a}, {b}, %c {formats} {{fastMath = false, {packing}}} : {a_types} * {b_types} -> {c}\n"
        );
        kernel
    }

    fn starting_at_zero(mut self) -> Self {
        self.buffers.last_mut().unwrap().fill(0);
        self
    }

    fn ttgir(&self, capability: u32, num_ctas: u32) -> Ir {
        let bases = self.text.lines().filter_map(|line| line.split_once("tt.splat ")?.1.split_once(" ->"));
        let params: Vec<_> = bases.map(|(param, _)| param).collect();
        let pointers = self.text.lines().rfind(|line| line.contains("tt.load")).unwrap().split_once(" : ").unwrap().1;
        let (params, body) = (params.join(", "), &self.text);
        let text = format!("tt.func public @k({params}) {{\n{body} tt.store %c_ptrs, %d : {pointers}\n tt.return\n}}");
        let mut ir = parse(&text, "k.ttir").unwrap();
        to_gpu::run(&mut ir, &to_gpu::Options { capability, num_warps: 4, threads_per_warp: 32, num_ctas }).unwrap();
        coalesce::run(&mut ir);
        ir
    }

    fn result(&self, ir: &Ir) -> Vec<u8> {
        let mut buffers = self.buffers.clone();
        let mut args: Vec<_> = buffers.iter_mut().map(|buffer| Argument::Buffer(buffer)).collect();
        interp::run(verify(ir).unwrap(), [1, 1, 1], &mut args).unwrap();
        buffers.pop().unwrap()
    }

    /// Whether the pass keeps the result. It must have used `instruction`.
    #[track_caller]
    fn keeps_result(&self, (capability, num_ctas): (u32, u32), options: Options, instruction: Opcode) -> bool {
        let mut ir = self.ttgir(capability, num_ctas);
        let before = self.result(&ir);
        assert_ne!(Some(&before), self.buffers.last());
        accelerate_matmul::run(&mut ir, options, &mut Vec::new()).unwrap();
        let is_used = ir.root().descendants(&ir).iter().any(|op| op.opcode(&ir) == instruction);
        assert!(is_used, "no {} on {capability} for\n{}", instruction.name(), self.text);
        before == self.result(&ir)
    }
}

/// One side of a scaled dot, with 64 elements along K.
#[derive(Clone)]
struct Operand {
    format: &'static str,
    scales: Option<RangeInclusive<u8>>,
    scale_type: &'static str,
    /// The elements that share a scale.
    group: usize,
    along_k: bool,
}

fn plain(format: &'static str) -> Operand {
    Operand { format, scales: None, scale_type: "i8", group: 32, along_k: true }
}

fn scaled(format: &'static str) -> Operand {
    scaled_by(format, 123..=131)
}

fn scaled_by(format: &'static str, scales: RangeInclusive<u8>) -> Operand {
    Operand { scales: Some(scales), ..plain(format) }
}

fn packed_across() -> Operand {
    Operand { along_k: false, ..scaled("e2m1") }
}

impl Operand {
    /// The operand's text, and its types.
    fn load(self, kernel: &mut Kernel, name: &str, batch: &[usize], outer: usize) -> (String, String) {
        let (element, mut shape) = match self.format {
            "e2m1" if self.along_k => ("i8", [outer, 32]),
            "e2m1" => ("i8", [outer / 2, 64]),
            "e4m3" => ("f8E4M3FN", [outer, 64]),
            "e5m2" => ("f8E5M2", [outer, 64]),
            "fp16" => ("f16", [outer, 64]),
            other => (other, [outer, 64]),
        };
        if name == "b" {
            shape.reverse();
        }
        let data = kernel.load(name, &[batch, &shape].concat(), element, 0..=255);
        let Some(bytes) = self.scales else { return (format!("%{name}"), data) };
        let scales =
            kernel.load(&format!("{name}_scale"), &[batch, &[outer, 64 / self.group]].concat(), self.scale_type, bytes);
        (format!("%{name} scale %{name}_scale"), format!("{data}, {scales}"))
    }
}

#[test]
fn dots_keep_their_results() {
    use Opcode::{Dot, TcGen5Mma, WarpGroupDot};
    for (element, out, attributes, on_hopper, on_blackwell) in [
        ("f16", "f32", "", WarpGroupDot, TcGen5Mma),
        ("f16", "f16", "", WarpGroupDot, TcGen5Mma),
        ("bf16", "f32", "", WarpGroupDot, TcGen5Mma),
        ("f32", "f32", ", inputPrecision = tf32", WarpGroupDot, TcGen5Mma),
        ("f32", "f32", "", Dot, Dot),
        ("f32", "f16", "", Dot, Dot),
        ("f64", "f64", "", Dot, Dot),
        ("i8", "i32", "", WarpGroupDot, Dot),
        ("f8E4M3FN", "f32", "", Dot, TcGen5Mma),
        ("f8E5M2", "f32", " {maxNumImpreciseAcc = 32 : i32}", WarpGroupDot, TcGen5Mma),
    ] {
        let kernel = Kernel::dot(&[], element, out, attributes);
        let older = [((70, 1), Dot), ((80, 1), Dot), ((89, 1), Dot)];
        let newer = [((90, 1), on_hopper), ((100, 1), on_blackwell), ((100, 2), on_blackwell)];
        for (gpu, instruction) in older.into_iter().chain(newer) {
            assert!(kernel.keeps_result(gpu, PARITY, instruction), "{element} on {gpu:?}");
        }
    }
    assert!(Kernel::dot(&[2], "f16", "f32", "").keeps_result((90, 1), PARITY, Dot));
    assert!(Kernel::dot(&[], "f8E4M3FNUZ", "f32", "").keeps_result((89, 1), EXACT, Opcode::FpToFp));
}

#[test]
fn scaled_dots_keep_their_results() {
    use Opcode::{Dot, TcGen5Mma, TcGen5MmaScaled, WarpGroupDot};
    for (a, b, on_blackwell) in [
        (scaled("e2m1"), plain("bf16"), TcGen5Mma),
        (plain("bf16"), scaled("e2m1"), TcGen5Mma),
        (plain("fp16"), scaled("e4m3"), TcGen5Mma),
        (plain("e5m2"), plain("e2m1"), TcGen5Mma),
        (scaled("e2m1"), scaled("e2m1"), TcGen5MmaScaled),
        (scaled("e5m2"), scaled("e2m1"), TcGen5MmaScaled),
        (scaled("e4m3"), scaled("e4m3"), TcGen5MmaScaled),
    ] {
        let kernel = Kernel::scaled_dot(&[], a, b);
        for (capability, instruction) in [(80, Dot), (90, WarpGroupDot), (100, on_blackwell)] {
            assert!(kernel.keeps_result((capability, 1), PARITY, instruction), "{capability}:\n{}", kernel.text);
        }
        assert!(kernel.keeps_result((100, 1), Options { tcgen05: false, ..EXACT }, Dot), "{}", kernel.text);
    }
    assert!(Kernel::scaled_dot(&[2], plain("bf16"), scaled("e2m1")).keeps_result((80, 1), PARITY, Dot));
}

#[test]
fn scales_may_be_e4m3_and_groups_may_be_16() {
    let by = |format, scale_type, group| Operand { scale_type, group, ..scaled(format) };
    let nvfp4 = || by("e2m1", "f8E4M3FN", 16);
    for (a, b) in [
        (nvfp4(), nvfp4()),
        (plain("fp16"), nvfp4()),
        (by("e2m1", "i8", 16), by("e4m3", "f8E4M3FN", 32)),
        (Operand { along_k: false, ..nvfp4() }, scaled("e5m2")),
    ] {
        let mut kernel = Kernel::scaled_dot(&[], a, b);
        // NaN in e4m3, for the first of B's scales.
        kernel.buffers.iter_mut().nth_back(1).unwrap()[0] = 0x7F;
        assert!(kernel.keeps_result((80, 1), EXACT, Opcode::Dot), "{}", kernel.text);
        assert!(kernel.keeps_result((90, 2), EXACT, Opcode::WarpGroupDot), "{}", kernel.text);
    }
}

#[test]
fn a_scale_of_255_gives_nan() {
    let kernel = Kernel::scaled_dot(&[], scaled_by("e2m1", 255..=255), plain("bf16"));
    assert!(kernel.keeps_result((80, 1), PARITY, Opcode::Dot));
}

#[test]
fn fp4_may_be_packed_along_m_or_n() {
    for (a, b) in [(packed_across(), scaled("e4m3")), (scaled("e2m1"), packed_across())] {
        let kernel = Kernel::scaled_dot(&[], a, b);
        assert!(kernel.keeps_result((100, 1), PARITY, Opcode::TcGen5MmaScaled));
        assert!(kernel.keeps_result((80, 1), EXACT, Opcode::Dot));
    }
    assert!(Kernel::scaled_dot(&[], plain("bf16"), packed_across()).keeps_result((80, 1), EXACT, Opcode::Dot));
}

#[test]
fn only_exact_numerics_reads_the_ends_of_the_scale_range() {
    for (a, b) in [(scaled_by("e2m1", 0..=1), plain("bf16")), (scaled_by("e4m3", 102..=102), plain("fp16"))] {
        let mut kernel = Kernel::scaled_dot(&[], a, b).starting_at_zero();
        // 2^-25 is too small for an f16, but 0x78, which is 256 in e4m3, brings it back.
        kernel.buffers[0].fill(0x78);
        assert!(!kernel.keeps_result((80, 1), PARITY, Opcode::Dot));
        assert!(kernel.keeps_result((80, 1), EXACT, Opcode::Dot));
    }
}
