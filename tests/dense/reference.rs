//! Random operands, and the product in f64 straight from its formula.

use warploom_dialect::Target;
use warploom_emulator::sim::SimOptions;
use warploom_harness::cpu::{self, Emulator};
use warploom_kernels::dense::{Config, Matmul};
use warploom_kernels::gemm::{Accumulation, Activation, Precision};
use warploom_kernels::{DType, Device, Matrix, Operation};

/// An unlikely value in every type, and one that a NaN is not mistaken for.
const UNWRITTEN: u8 = 0x6d;

/// Few SMs, so that small problems make programs take several tiles.
pub fn device(capability: u32) -> Device {
    Device { sms: 4, ..Device::nominal(Target::from_capability(capability).unwrap()) }
}

fn indices(matrix: &Matrix) -> impl Iterator<Item = [u32; 3]> + use<> {
    let Matrix { batches, rows, columns, .. } = *matrix;
    (0..batches).flat_map(move |batch| (0..rows).flat_map(move |row| (0..columns).map(move |at| [batch, row, at])))
}

fn position(matrix: &Matrix, [batch, row, column]: [u32; 3]) -> usize {
    let (line, within) = if matrix.is_row_major() { (row, column) } else { (column, row) };
    let elements = u64::from(batch) * matrix.batch_stride + u64::from(line) * matrix.leading + u64::from(within);
    elements as usize * matrix.dtype.bytes() as usize
}

/// An element depends on its indices alone, and the gaps hold NaN.
fn random(matrix: &Matrix, name: &str) -> Vec<u8> {
    let mut bytes = vec![0xff; matrix.bytes() as usize];
    for at in indices(matrix) {
        let seed = name
            .bytes()
            .map(u32::from)
            .chain(at)
            .fold(1, |seed: u64, part| seed.wrapping_mul(1_000_003) ^ u64::from(part));
        let unit = fastrand::Rng::with_seed(seed).f64();
        let value = match matrix.dtype {
            _ if name.ends_with("scale") => 0.25 + unit,
            dtype if dtype.is_float() => 2.0 * unit - 1.0,
            _ => 255.0 * unit - 128.0,
        };
        matrix.dtype.write(&mut bytes[position(matrix, at)..], value);
    }
    bytes
}

/// An input's values, in row-major order.
struct Table(Matrix, Vec<f64>);

impl Table {
    fn new(matrix: Matrix, name: &str) -> Self {
        let bytes = random(&matrix, name);
        Self(matrix, indices(&matrix).map(|at| matrix.dtype.read(&bytes[position(&matrix, at)..])).collect())
    }

    /// The element that covers `at` in a tensor of `sizes`: its own, its block's, or the only one.
    fn covering(&self, at: [u32; 3], sizes: [u32; 3]) -> f64 {
        let own = [self.0.batches, self.0.rows, self.0.columns];
        let index = |dim: usize| match own[dim] {
            1 => 0,
            count if count == sizes[dim] => at[dim],
            _ => at[dim] / 128,
        };
        self.1[((index(0) * own[1] + index(1)) * own[2] + index(2)) as usize]
    }
}

/// A factor times its scales.
fn scaled(matrix: Matrix, scale: Option<Matrix>, name: &str, batches: u32) -> Vec<f64> {
    let (values, scale) = (Table::new(matrix, name), scale.map(|scale| Table::new(scale, &format!("{name}_scale"))));
    let sizes = [batches, matrix.rows, matrix.columns];
    let value = |at| values.covering(at, sizes) * scale.as_ref().map_or(1.0, |scale| scale.covering(at, sizes));
    indices(&Matrix { batches, ..matrix }).map(value).collect()
}

fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::None => x,
        Activation::Relu => x.max(0.0),
        Activation::Gelu => 0.5 * x * (1.0 + libm::erf(x / 2f64.sqrt())),
        Activation::GeluTanh => {
            0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::Silu => x / (1.0 + (-x).exp()),
    }
}

/// The error that is allowed before the cast, as a share of the sum of magnitudes.
fn tolerance(problem: &Matmul) -> f64 {
    let is_whole = problem.a_scale.or(problem.b_scale).is_none() && problem.alpha.fract() == 0.0;
    match (problem.a.dtype, problem.precision) {
        (DType::I8, _) if is_whole && !problem.y.dtype.is_float() => 0.0,
        (DType::F64, _) => 1e-14,
        (DType::F32, Precision::Tf32) => 2e-3,
        (DType::F32, Precision::Bf16x3) => 5e-5,
        (dtype, _) if dtype.is_fp8() && problem.accumulation == Accumulation::Fast => 2e-3,
        (dtype, _) if dtype.is_fp8() => 5e-4,
        _ => 2e-6,
    }
}

/// Has `run` solve the problem on an output that is poisoned first, checks every byte of it, and gives those.
#[track_caller]
pub fn check_with(problem: &Matmul, how: &str, run: impl FnOnce(&mut [Vec<u8>]) -> Result<(), String>) -> Vec<u8> {
    let Matmul { a, b, y, a_scale, b_scale, bias, .. } = *problem;
    let context = format!("{a} by {b}, {}, as {how}", problem.tuning_key());
    let inputs = [("a", Some(a)), ("b", Some(b)), ("a_scale", a_scale), ("b_scale", b_scale), ("bias", bias)];
    let buffer = |name: &str| match inputs.iter().find(|(own, _)| *own == name) {
        Some((_, matrix)) => random(&matrix.unwrap(), name),
        None => vec![UNWRITTEN; y.bytes() as usize],
    };
    let mut buffers: Vec<_> = problem.operands().iter().map(|operand| buffer(&operand.name)).collect();
    run(&mut buffers).unwrap_or_else(|failure| panic!("{context}: {failure}"));
    let output = buffers.pop().unwrap();

    let [m, n, k] = [y.rows, y.columns, a.columns].map(|size| size as usize);
    let (a, b) = (scaled(a, a_scale, "a", y.batches), scaled(b, b_scale, "b", y.batches));
    let (bias, mut gaps) = (bias.map(|bias| Table::new(bias, "bias")), output.clone());
    for at in indices(&y) {
        let [batch, row, column] = at.map(|index| index as usize);
        let (mut sum, mut magnitude) = (0.0, 0.0);
        for i in 0..k {
            let product = a[(batch * m + row) * k + i] * b[(batch * k + i) * n + column];
            (sum, magnitude) = (sum + product, magnitude + product.abs());
        }
        let added = bias.as_ref().map_or(0.0, |bias| problem.beta * bias.covering(at, [y.batches, y.rows, y.columns]));
        let exact = activate(problem.activation, problem.alpha * sum + added);
        let slack = tolerance(problem) * (problem.alpha.abs() * magnitude + added.abs());
        let [low, high] =
            [exact - slack, exact + slack].map(|bound| y.dtype.read(&y.dtype.encode(bound).to_le_bytes()));
        let got = y.dtype.read(&output[position(&y, at)..]);
        assert!((low..=high).contains(&got), "{context}: y{at:?} is {got}, not {exact}");
        gaps[position(&y, at)..][..y.dtype.bytes() as usize].fill(UNWRITTEN);
    }
    assert!(gaps.iter().all(|&byte| byte == UNWRITTEN), "{context}: a gap in y was written");
    output
}

#[track_caller]
fn check_on(problem: &Matmul, config: &Config, device: &Device, emulator: &Emulator) -> Vec<u8> {
    check_with(problem, &format!("{config} on {}", device.target), |buffers| {
        cpu::run(problem, config, device, emulator, buffers).map_err(|failure| failure.to_string())
    })
}

#[track_caller]
pub fn simulate(problem: &Matmul, config: &Config, capability: u32) -> Vec<u8> {
    let options = SimOptions { seed: problem.y.rows.into(), ..SimOptions::default() };
    check_on(problem, config, &device(capability), &Emulator::Simulator(options))
}

/// In the simulator, with the cost model's choice.
#[track_caller]
pub fn check(problem: &Matmul, capability: u32) -> Vec<u8> {
    problem.validate().unwrap();
    simulate(problem, &problem.pick(&device(capability)).unwrap(), capability)
}

#[track_caller]
pub fn interpret(problem: &Matmul) -> Vec<u8> {
    problem.validate().unwrap();
    check_on(problem, &problem.pick(&device(90)).unwrap(), &device(90), &Emulator::Interpreter)
}
