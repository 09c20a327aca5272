//! An expert layer of gpt-oss-20b's shape, with random MXFP4 weights, in two matmul launches and checked against float64.
//!
//!     cargo run --release --features cuda --example gpt_oss [-- EXPERTS WIDTH TOKENS]
//!
//! With the real model, `Checkpoint::load` gives the two stacks, and the router runs on the GPU.

use half::bf16;
use warploom::cuda::{self, DType, GroupedMatmul, Input, Library, Matrix, Swiglu, WeightFormat, Weights};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TOP: usize = 4;
const LIMIT: f64 = 7.0;
const BLOCK: usize = 32;
const CHECKED_TOKENS: usize = 4;

/// A stack of `[rows, columns]` matrices as the checkpoint has it.
struct Experts {
    shape: [usize; 3],
    codes: Vec<u8>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}

impl Experts {
    fn random(shape @ [experts, rows, columns]: [usize; 3], rng: &mut fastrand::Rng) -> Self {
        let mut codes = vec![0; experts * rows * columns / 2];
        rng.fill(&mut codes);
        // Large enough that some sums reach the limit.
        let exponent = -(columns.ilog2() as i32) / 2;
        let scales = (0..2 * codes.len() / BLOCK).map(|_| 2f32.powi(exponent + rng.i32(-1..=1))).collect();
        Self { shape, codes, scales, bias: (0..experts * rows).map(|_| rng.f32() - 0.5).collect() }
    }

    fn packed(&self) -> Result<Weights> {
        let weights = Weights::from_codes(&WeightFormat::mxfp4(), &self.shape, &self.codes, &self.scales, &[])?;
        Ok(weights.with_bias(&self.bias)?)
    }

    fn apply(&self, expert: usize, x: &[f64]) -> Vec<f64> {
        let [_, rows, columns] = self.shape;
        let weight = |at: usize| {
            let code = self.codes[at / 2] >> (at % 2 * 4);
            let magnitude = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(code & 7)];
            f64::from(self.scales[at / BLOCK]) * if code & 8 == 0 { magnitude } else { -magnitude }
        };
        let product = |row: usize| (0..columns).map(|k| x[k] * weight(row * columns + k)).sum::<f64>();
        (expert * rows..(expert + 1) * rows).map(|row| product(row) + f64::from(self.bias[row])).collect()
    }
}

/// The expert, the token and the weight of each of the top choices, sorted by expert.
fn route(experts: usize, tokens: usize, rng: &mut fastrand::Rng) -> Vec<(usize, usize, f32)> {
    let mut choices = Vec::new();
    for token in 0..tokens {
        let mut logits: Vec<(f32, usize)> = (0..experts).map(|expert| (4.0 * rng.f32(), expert)).collect();
        logits.sort_by(|a, b| b.0.total_cmp(&a.0));
        logits.truncate(TOP);
        let total: f32 = logits.iter().map(|(logit, _)| logit.exp()).sum();
        choices.extend(logits.into_iter().map(|(logit, expert)| (expert, token, logit.exp() / total)));
    }
    choices.sort_by_key(|&(expert, ..)| expert);
    choices
}

fn swiglu(pair: &[f64]) -> f64 {
    let (gate, up) = (pair[0].min(LIMIT), pair[1].clamp(-LIMIT, LIMIT));
    gate / (1.0 + (-1.702 * gate).exp()) * (up + 1.0)
}

fn main() -> Result<()> {
    let sizes = std::env::args().skip(1).map(|size| size.parse()).collect::<std::result::Result<Vec<usize>, _>>()?;
    let [experts, width, tokens] = match sizes[..] {
        [] => [32, 2880, 128],
        [experts, width, tokens] if !sizes.contains(&0) && width % BLOCK == 0 => [experts, width, tokens],
        _ => return Err(format!("give no sizes, or EXPERTS WIDTH TOKENS with a WIDTH that {BLOCK} divides").into()),
    };
    let context = cuda::open(0)?;
    let (library, stream) = (Library::new(&context)?, context.default_stream());

    let mut rng = fastrand::Rng::with_seed(0);
    let [mlp1, mlp2] = [2 * width, width].map(|rows| Experts::random([experts, rows, width], &mut rng));
    let x: Vec<u16> = (0..tokens * width).map(|_| bf16::from_f32(2.0 * rng.f32() - 1.0).to_bits()).collect();
    let choices = route(experts, tokens, &mut rng);
    let ends: Vec<i32> = (0..experts).map(|expert| choices.partition_point(|it| it.0 <= expert) as i32).collect();
    let (owners, shares): (Vec<i32>, Vec<f32>) = choices.iter().map(|&(_, token, share)| (token as i32, share)).unzip();

    let (up_weights, down_weights) = (mlp1.packed()?.upload(&stream)?, mlp2.packed()?.upload(&stream)?);
    let (input, ends) = (stream.clone_htod(&x)?, stream.clone_htod(&ends)?);
    let (owners, shares) = (stream.clone_htod(&owners)?, stream.clone_htod(&shares)?);
    let (mut hidden, mut y) = (stream.alloc_zeros::<u16>(choices.len() * width)?, stream.alloc_zeros(tokens * width)?);

    // The first launch gathers each expert's tokens. The second adds its weighted results to theirs.
    let between = Matrix::new(DType::BF16, choices.len(), width);
    let up = GroupedMatmul::packed(Matrix::new(DType::BF16, tokens, width), up_weights.ty(), between)
        .gather(choices.len())
        .swiglu(Swiglu::INTERLEAVED.clamped(LIMIT as f32));
    let down = GroupedMatmul::packed(between, down_weights.ty(), Matrix::new(DType::F32, tokens, width))
        .scatter_sum()
        .row_weights(DType::F32);
    let mut inputs: Vec<&dyn Input> = vec![&input];
    inputs.extend(up_weights.inputs().chain([&ends as _, &owners as _]));
    library.run(&stream, &up, &inputs, &mut [&mut hidden])?;
    let mut inputs: Vec<&dyn Input> = vec![&hidden];
    inputs.extend(down_weights.inputs().chain([&ends as _, &owners as _, &shares as _]));
    library.run(&stream, &down, &inputs, &mut [&mut y])?;
    let y: Vec<f32> = stream.clone_dtoh(&y)?;

    let (mut errors, mut squares) = (0.0, 0.0);
    for token in (0..tokens).step_by(tokens.div_ceil(CHECKED_TOKENS)) {
        let x: Vec<f64> = x[token * width..][..width].iter().map(|&bits| bf16::from_bits(bits).into()).collect();
        let mut wanted = vec![0.0; width];
        for &(expert, _, share) in choices.iter().filter(|choice| choice.1 == token) {
            let hidden: Vec<f64> = mlp1.apply(expert, &x).chunks(2).map(swiglu).collect();
            wanted.iter_mut().zip(mlp2.apply(expert, &hidden)).for_each(|(sum, part)| *sum += f64::from(share) * part);
        }
        errors += wanted.iter().zip(&y[token * width..]).map(|(a, &b)| (a - f64::from(b)).powi(2)).sum::<f64>();
        squares += wanted.iter().map(|value| value * value).sum::<f64>();
    }
    let error = (errors / squares).sqrt();
    println!("{} and {}: relative error {error:.1e}", library.prepare(&up)?, library.prepare(&down)?);
    // Only the hidden activations are rounded, to bf16.
    if error < 0.5f64.powi(8) { Ok(()) } else { Err("the layer disagrees with the reference".into()) }
}
