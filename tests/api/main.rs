//! The compiler's public interface, used as a program outside uses it. Kernels run in the simulator.

mod build;
mod determinism;
mod emulator;
mod expressions;
mod misuse;
mod pipelines;
mod versions;

use warploom::emulator::Argument;
use warploom::ir::{Binary, Builder, Comparison, Element, Value};
use warploom::{Error, Kernel, Module};
use warploom_dialect::ops::Rounding;
use warploom_dialect::{FloatKind, number};

fn corpus(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/corpus/ttir/{name}.ttir", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Passes the buffers, then the scalars.
#[track_caller]
fn simulate(kernel: &Kernel, programs: u32, buffers: &mut [Vec<u8>], scalars: &[i32]) {
    let mut args: Vec<_> = buffers.iter_mut().map(|buffer| Argument::output(buffer)).collect();
    args.extend(scalars.iter().map(|&scalar| Argument::from(scalar)));
    kernel.simulate([programs, 1, 1], &mut args).unwrap();
}

fn bytes(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

const SIDE: usize = 64;
const STEP: usize = 32;

/// `c = a * b` in one tile, with a K that need not fill the last step.
fn matmul() -> Module {
    fn tile<'m>(
        b: &mut Builder<'m>,
        base: Value<'m>,
        at: [Value<'m>; 2],
        stride: Value<'m>,
    ) -> Result<Value<'m>, Error> {
        let rows = b.expand_dims(at[0], 1)?;
        let starts = b.binary(Binary::Mul, rows, stride)?;
        let indices = b.binary(Binary::Add, starts, at[1])?;
        b.offset(base, indices)
    }
    let built = Module::build("matmul", |b| {
        let [lhs, rhs] = [b.pointer_param("a", Element::F16, 16)?, b.pointer_param("b", Element::F16, 16)?];
        let (out, k) = (b.pointer_param("c", Element::F32, 16)?, b.scalar_param("k", Element::I32, 16)?);
        let (side, steps) = (b.range(0, SIDE as i32)?, b.range(0, STEP as i32)?);
        let [start, step, width] = [0, STEP, SIDE].map(|number| b.int(Element::I32, number as i64).unwrap());
        let (padding, zero) = (b.float(Element::F16, 0.0)?, b.float(Element::F32, 0.0)?);
        let zeros = b.broadcast(zero, &[SIDE as u32; 2])?;
        let sums = b.for_loop(start, k, step, &[zeros], |b, first, sums| {
            let ks = b.binary(Binary::Add, first, steps)?;
            let inside = b.compare(Comparison::Lt, ks, k)?;
            let (lhs, rhs) = (tile(b, lhs, [side, ks], k)?, tile(b, rhs, [ks, side], width)?);
            let inside_rows = b.expand_dims(inside, 1)?;
            let (lhs, rhs) = (b.masked_load(lhs, inside, padding)?, b.masked_load(rhs, inside_rows, padding)?);
            Ok(vec![b.dot(lhs, rhs, sums[0])?])
        })?;
        let out = tile(b, out, [side, side], width)?;
        b.store(out, sums[0])
    });
    built.unwrap()
}

/// The operands are small integers, so the product is exact.
#[track_caller]
fn check_matmul(kernel: &Kernel) {
    const K: usize = 80;
    let mut rng = fastrand::Rng::with_seed(1);
    let [a, b] = [(); 2].map(|()| (0..SIDE * K).map(|_| rng.i32(-4..=4)).collect::<Vec<_>>());
    let half =
        |&number: &i32| (number::encode(FloatKind::F16, number.into(), Rounding::NearestEven) as u16).to_le_bytes();
    let mut buffers =
        [a.iter().flat_map(half).collect(), b.iter().flat_map(half).collect(), vec![0xff; 4 * SIDE * SIDE]];
    simulate(kernel, 1, &mut buffers, &[K as i32]);
    let product =
        |index: usize| (0..K).map(|k| a[index / SIDE * K + k] * b[k * SIDE + index % SIDE]).sum::<i32>() as f32;
    assert!(floats(&buffers[2]) == (0..SIDE * SIDE).map(product).collect::<Vec<_>>());
}
