//! Flash attention, written with the builder and checked on the CPU.
//!
//! ```sh
//! cargo run --example attention --features emulator
//! ```

use warploom::emulator::Argument;
use warploom::emulator::half::f16;
use warploom::ir::Axis;
use warploom::ir::Element::{F16, F32, I32};
use warploom::{Error, Kernel, Module, Options, Target};

/// The size of a head.
const HEAD: u32 = 64;
/// The queries of one program, and the keys of one step.
const BLOCK: u32 = 64;

/// `softmax(q * kᵀ / √HEAD) * v`, on tensors of the shape `[heads, length, HEAD]`.
pub fn attention() -> Result<Module, Error> {
    Module::build("attention", |b| {
        let tensor = |name| b.pointer_param(name, F16, 16);
        let (q, k, v, out) = (tensor("q")?, tensor("k")?, tensor("v")?, tensor("out")?);
        let length = b.scalar_param("length", I32, 1)?;
        let head = b.program_index(Axis::Y) * length * HEAD + b.arange(HEAD).row();
        let rows = (b.program_index(Axis::X) * BLOCK + b.arange(BLOCK)).column();
        let queries = (q + head + rows * HEAD).load_if(rows.lt(length));

        let (acc, sum) = (b.zeros(&[BLOCK, HEAD], F32), b.zeros(&[BLOCK], F32));
        let start = (acc, sum, b.full(&[BLOCK], F32, f32::NEG_INFINITY));
        let (acc, sum, _) = b.for_range(0, length, BLOCK, start, |first, (acc, sum, max)| {
            let keys = first + b.arange(BLOCK);
            let (tile, inside) = (head + keys.column() * HEAD, keys.lt(length));
            let [k, v] = [k, v].map(|base| (base + tile).load_if(inside.column()));
            let scores = queries.dot(k.transposed(), 0.0) * f64::from(HEAD).powf(-0.5);
            let scores = inside.row().select(scores, f32::NEG_INFINITY);
            let new_max = max.max(scores.max_along(1));
            let (weights, decay) = ((scores - new_max.column()).exp(), (max - new_max).exp());
            let acc = weights.to(F16).dot(v, acc * decay.column());
            (acc, sum * decay + weights.sum(1), new_max)
        });
        (out + head + rows * HEAD).store_if(rows.lt(length), (acc / sum.column()).to(F16));
        Ok(())
    })
}

/// One head of the same in plain Rust.
fn reference(q: &[f16], k: &[f16], v: &[f16]) -> Vec<f64> {
    let head = HEAD as usize;
    let dot = |lhs: &[f16], rhs: &[f16]| lhs.iter().zip(rhs).map(|(x, y)| x.to_f64() * y.to_f64()).sum::<f64>();
    let mut out = Vec::new();
    for query in q.chunks(head) {
        let weights: Vec<f64> = k.chunks(head).map(|key| (dot(query, key) / f64::from(HEAD).sqrt()).exp()).collect();
        let total: f64 = weights.iter().sum();
        for column in 0..head {
            let terms = weights.iter().zip(v.chunks(head)).map(|(weight, value)| weight * value[column].to_f64());
            out.push(terms.sum::<f64>() / total);
        }
    }
    out
}

/// Simulates the kernel on numbers from -2 to 2, and gives the absolute error of each result.
pub fn errors(kernel: &Kernel, heads: u32, length: u32) -> Result<Vec<f64>, Error> {
    let per_head = (length * HEAD) as usize;
    let count = heads as usize * per_head;
    let mut rng = fastrand::Rng::with_seed(1);
    let [q, k, v] = [(); 3].map(|()| (0..count).map(|_| f16::from_f32(4.0 * rng.f32() - 2.0)).collect::<Vec<_>>());
    let mut out = vec![f16::NAN; count];

    let [q_in, k_in, v_in] = [&q, &k, &v].map(|tensor| Argument::input(tensor));
    let grid = [length.div_ceil(BLOCK), heads, 1];
    kernel.simulate(grid, &mut [q_in, k_in, v_in, Argument::output(&mut out), length.into()])?;

    let starts = (0..count).step_by(per_head);
    let expected = starts.flat_map(|at| reference(&q[at..][..per_head], &k[at..][..per_head], &v[at..][..per_head]));
    Ok(out.iter().zip(expected).map(|(found, expected)| (found.to_f64() - expected).abs()).collect())
}

/// Two roundings to `F16`, of the weights and of the result, each cost up to 2 * 2^-11.
pub const TOLERANCE: f64 = 2e-3;

fn main() -> Result<(), Error> {
    let kernel = attention()?.compile(&Options::new(Target::Sm90))?;
    let errors = errors(&kernel, 2, 100)?;
    assert!(errors.iter().all(|&error| error <= TOLERANCE));
    println!("{} results, with an error of at most {:.1e}", errors.len(), errors.iter().copied().fold(0.0, f64::max));
    kernel.dot_instructions().for_each(|instruction| println!("{instruction}"));
    Ok(())
}
