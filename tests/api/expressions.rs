//! Kernels written as expressions compute what Rust computes, in the interpreter and in the simulator.

#[allow(dead_code, reason = "its `main`")]
#[path = "../../examples/attention.rs"]
mod attention;

use std::array::from_fn;

use warploom::emulator::Argument;
use warploom::ir::Element::*;
use warploom::ir::{
    Atomic, Axis, Binary, Builder, Cache, Comparison, Direction, DotOptions, Eviction, Ordering, Precision,
    ScaledFormat, Scope, Value,
};
use warploom::{Module, Options, Target};

const X: [f32; 8] = [-7.0, 96.0, 0.0, 1.0, 3.0, -2.0, 14.0, 96.0];

/// What the buffer holds after `body` has run on a pointer to it. Both ways of running must agree.
#[track_caller]
fn after(data: &[f32], programs: u32, body: impl for<'m> FnOnce(Builder<'m>, Value<'m>)) -> Vec<f32> {
    let module = Module::build("k", |b| b.pointer_param("data", F32, 16).map(|data| body(*b, data))).unwrap();
    let kernel = module.compile(&Options::new(Target::Sm90)).unwrap();
    let (mut interpreted, mut simulated) = (data.to_vec(), data.to_vec());
    module.interpret([programs, 1, 1], &mut [Argument::output(&mut interpreted)]).unwrap();
    kernel.simulate([programs, 1, 1], &mut [Argument::output(&mut simulated)]).unwrap();
    assert_close(&interpreted, &simulated, "the two ways");
    simulated
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], what: impl std::fmt::Debug) {
    let is_close = |(a, b): (&f32, &f32)| a == b || (a - b).abs() <= 1e-5 * b.abs() || a.is_nan() && b.is_nan();
    let are_close = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(are_close, "{what:?}: {found:?} is not {expected:?}");
}

type Expression = for<'m> fn(Value<'m>) -> Value<'m>;
/// An expression of a vector, and its elements.
type Case = (Expression, [f32; 8]);

#[track_caller]
fn check(x: [f32; 8], cases: &[Case]) {
    let results = after(&x.repeat(cases.len()), 1, |b, data| {
        for (index, case) in (0u32..).zip(cases) {
            let pointers = data + index * 8 + b.arange(8);
            pointers.store(case.0(pointers.load()).to(F32));
        }
    });
    for (index, (found, case)) in results.chunks(8).zip(cases).enumerate() {
        assert_close(found, &case.1, index);
    }
}

fn of_ints(function: fn(i32) -> i32) -> [f32; 8] {
    X.map(|x| function(x as i32) as f32)
}

#[test]
fn attention_is_right_on_each_kind_of_tensor_core() {
    let module = attention::attention().unwrap();
    for (target, instruction) in [(Target::Sm80, "mma.sync"), (Target::Sm90, "wgmma"), (Target::Sm100, "tcgen05")] {
        let kernel = module.compile(&Options::new(target)).unwrap();
        assert!(kernel.dot_instructions().any(|name| name.starts_with(instruction)));
        assert!(attention::errors(&kernel, 2, 70).unwrap().iter().all(|&error| error <= attention::TOLERANCE));
    }
}

#[test]
fn a_built_kernel_is_explained_by_its_rust_lines() {
    let explanation = attention::attention().unwrap().explain(&Options::new(Target::Sm90)).unwrap();
    let text = explanation.to_string();
    assert!(text.contains("wgmma") && text.contains("attention.rs:"), "{text}");
    assert!(explanation.to_json().contains(r#""kernel": "attention""#));
}

#[test]
fn a_pass_finds_parameters_by_name() {
    let found = attention::attention().unwrap().edit(|b| {
        let added = b.scalar_param("added", I32, 1)?;
        assert_eq!([b.find_param("v"), b.find_param("added")], [Some(b.params()[2]), Some(added)]);
        Ok(b.find_param("w").is_some())
    });
    assert!(!found.unwrap());
}

#[test]
fn operators_take_literals_on_either_side_and_promote() {
    check(
        X,
        &[
            (|x| 1.0 - x * 2 / 4.0, X.map(|x| 1.0 - x / 2.0)),
            (|x| -(100 - x.to(I32)) % 7, of_ints(|x| (x - 100) % 7)),
            (|x| (!x.to(I32) >> 1 ^ 5) << 2 | 1, of_ints(|x| (!x >> 1 ^ 5) << 2 | 1)),
            (|x| x.to(I8) * 0.5, X.map(|x| x * 0.5)),
            (|x| x.to(I8) * x.to(I32), X.map(|x| x * x)),
            (|x| x.to(F16) + x.to(I64), X.map(|x| x + x)),
            (|x| x.gt(0) + 2, X.map(|x| if x > 0.0 { 3.0 } else { 2.0 })),
            (|x| (!x.lt(1) & x.differs(3)).select(1, x), X.map(|x| if x >= 1.0 && x != 3.0 { 1.0 } else { x })),
            (|x| x.equals(96).select(0.5, 2), X.map(|x| if x == 96.0 { 0.5 } else { 2.0 })),
            (|x| x.to(I32).abs().div_ceil(5), of_ints(|x| (x.abs() + 4) / 5)),
            (|x| x.to(I32).abs().div_rem(5).1, of_ints(|x| x.abs() % 5)),
        ],
    );
}

#[test]
fn integers_can_be_read_as_unsigned() {
    check(
        X,
        &[
            (|x| x.to(I32).unsigned_shr(28), of_ints(|x| (x as u32 >> 28) as i32)),
            (|x| x.to(I32).binary(Binary::UnsignedRem, 10), of_ints(|x| (x as u32 % 10) as i32)),
            (|x| x.to(I32).binary(Binary::UnsignedMin, 10), of_ints(|x| (x as u32).min(10) as i32)),
            (|x| x.to(I32).binary(Binary::UnsignedMulHigh, 9), of_ints(|x| ((u64::from(x as u32) * 9) >> 32) as i32)),
            (|x| x.to(I32).unsigned_lt(4), of_ints(|x| (0..4).contains(&x).into())),
            (|x| x.to(I8).compare(Comparison::UnsignedGe, 200), of_ints(|x| (x as u8 >= 200).into())),
            (|x| x.to(I8).unsigned_to(F32), of_ints(|x| (x as u8).into())),
            (|x| (x.abs() * 2).to_unsigned(I8).unsigned_to(I32), X.map(|x| x.abs() * 2.0)),
            (|x| x.to(I64).count_ones(), of_ints(|x| i64::from(x).count_ones() as i32)),
            (|x| x.bitcast(I32) >> 23, X.map(|x| (x.to_bits() as i32 >> 23) as f32)),
        ],
    );
}

#[test]
fn math_functions_and_nans() {
    let x = [-7.25, -2.5, 0.125, 1.5, 3.0, 6.75, 14.0, f32::NAN];
    check(
        x,
        &[
            (|x| x.exp2(), x.map(f32::exp2)),
            (|x| x.log2(), x.map(f32::log2)),
            (|x| x.rsqrt(), x.map(|x| 1.0 / x.sqrt())),
            (|x| x.erf(), x.map(libm::erff)),
            (|x| x.round_even(), x.map(f32::round_ties_even)),
            (|x| x.trunc(), x.map(f32::trunc)),
            (|x| x.sigmoid(), x.map(|x| 1.0 / (1.0 + (-x).exp()))),
            (|x| x.fma(x.to(F16), 1), x.map(|x| x.mul_add(x, 1.0))),
            (|x| x.max(1), x.map(|x| x.max(1.0))),
            (|x| x.maximum(1), x.map(|x| if x < 1.0 { 1.0 } else { x })),
            (|x| x.minimum(1), x.map(|x| if x > 1.0 { 1.0 } else { x })),
            (|x| x.clamp(-3, 3), x.map(|x| if x.is_nan() { -3.0 } else { x.clamp(-3.0, 3.0) })),
            (|x| x.binary(Binary::PreciseDiv, 3), x.map(|x| x / 3.0)),
            (|x| x.libdevice("__nv_atan2f", &[x.builder().constant(2.0)]), x.map(|x| x.atan2(2.0))),
            (|x| (x / 3).narrow_toward_zero(BF16), x.map(|x| f32::from_bits((x / 3.0).to_bits() & !0xffff))),
        ],
    );
}

#[test]
fn reductions_and_scans_take_a_combiner() {
    let running = |combine: fn(f32, f32) -> f32| from_fn(|end| X[..=end].iter().copied().reduce(combine).unwrap());
    // `state = gate * state + x` with gates of one half, from the last element.
    let recurrence = from_fn(|start| X[start..].iter().rfold(0.0, |state, x| 0.5 * state + x));
    check(
        X,
        &[
            (|x| x.sum(0), [X.iter().sum(); 8]),
            (|x| x.min_along(0), [-7.0; 8]),
            (|x| x.argmax(0), [1.0; 8]),
            (|x| x.log().argmin(0), [2.0; 8]),
            (|x| x.reshape(&[2, 4]).argmax(1).sum(0), [1.0 + 3.0; 8]),
            (|x| x.to(I32).reduce(0, |a, b| a ^ b), [X.iter().fold(0, |a, &b| a ^ b as i32) as f32; 8]),
            (|x| x.cumsum(0), running(|a, b| a + b)),
            (|x| x.scan(0, Value::max), running(f32::max)),
            (
                |x| {
                    let gates = x.builder().constant(0.5);
                    x.builder().scan_with((gates, x), 0, Direction::Backward, |a, b| (a.0 * b.0, a.1 * b.0 + b.1)).1
                },
                recurrence,
            ),
            (|x| (x.to(I32) & 7).histogram(8, Some(x.ge(0))), [3.0, 1.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0]),
        ],
    );
}

#[test]
fn elements_move_as_asked() {
    check(
        X,
        &[
            (|x| x.reshape(&[2, 4]).transposed().reshape(&[8]), from_fn(|at| X[at % 2 * 4 + at / 2])),
            (|x| x.reshape(&[2, 2, 2]).permute(&[1, 0, 2]).reshape(&[8]), [0, 1, 4, 5, 2, 3, 6, 7].map(|at| X[at])),
            (
                |x| {
                    let [even, odd] = x.reshape(&[4, 2]).split();
                    odd.join(even).reshape(&[8])
                },
                from_fn(|at| X[at ^ 1]),
            ),
            (|x| x.gather(7 - x.builder().arange(8), 0), from_fn(|at| X[7 - at])),
            (
                |x| x.builder().table(F32, [0.5, 2.5]).gather(x.gt(0).to(I32), 0),
                X.map(|x| if x > 0.0 { 2.5 } else { 0.5 }),
            ),
            (|x| x.cat_unordered(x * 2).sum(0), [3.0 * X.iter().sum::<f32>(); 8]),
            (|x| x.sum(0).expand_dims(0).reshape(&[]), [X.iter().sum(); 8]),
        ],
    );
}

#[test]
fn loops_and_branches_carry_tuples() {
    let results = after(&[0.0; 12], 12, |b, data| {
        let program = b.program_index(Axis::X);
        let (_, steps) = b.repeat_while(
            (program + 1, b.constant(0)),
            |(number, _)| number.gt(1),
            |(number, steps)| ((number & 1).equals(1).if_else(|| 3 * number + 1, || number / 2), steps + 1),
        );
        let total = b.for_range(1, 4, 1, steps, |index, mut total| {
            total += index * b.program_count(Axis::X);
            total
        });
        program.differs(3).when(|| (data + 11 - program).store(total.to(F32)));
    });
    // The steps that the numbers from 12 down to 1 take to reach 1 in Collatz's sequence.
    let steps = [9, 14, 6, 19, 3, 16, 8, 5, 2, 7, 1, 0];
    assert_eq!(results, from_fn::<_, 12, _>(|at| if at == 8 { 0.0 } else { (steps[at] + 72) as f32 }));
}

#[test]
fn accesses_take_masks_hints_and_atomics() {
    let results = after(&[X.as_slice(), &[0.0, -50.0, 50.0, -50.0, 4.0, 0.0, 0.0, 0.0]].concat(), 8, |b, data| {
        let program = b.program_index(Axis::X);
        b.assume(program.ge(0));
        let source = (data + program).address().to_pointer(F32).access().cache(Cache::Global).volatile();
        let x = source.mask(program.lt(7)).load_or(-100);
        let out = data + 8;
        out.access().ordering(Ordering::Relaxed).scope(Scope::System).atomic(Atomic::Add, x);
        (out + 1).access().atomic(Atomic::Max, x);
        (out + 2).access().atomic(Atomic::Min, x);
        (out + 3).access().mask(x.lt(0)).atomic(Atomic::Max, x);
        (out + 4).bitcast(I32).access().compare_exchange(4f32.to_bits(), 9f32.to_bits());
        b.barrier();
        (out + 5).access().mask(program.equals(1)).evict(Eviction::Last).store(x);
    });
    assert_eq!(results[8..14], [5.0, 96.0, -100.0, -2.0, 9.0, 96.0]);
}

#[test]
fn an_ordering_makes_loads_and_stores_atomic() {
    let body: for<'m> fn(Builder<'m>, Value<'m>) = |b, data| {
        let indices = b.arange(4);
        let x = (data + indices + indices.gt(1)).access().mask(indices.gt(0)).ordering(Ordering::Acquire).load_or(-1);
        (data + 8 + indices).access().ordering(Ordering::Release).store(x);
    };
    assert_eq!(after(&X.repeat(2), 1, body)[8..12], [-1.0, X[1], X[3], X[4]]);
    let module = Module::build("k", |b| b.pointer_param("data", F32, 16).map(|data| body(*b, data))).unwrap();
    let kernel = module.compile(&Options::new(Target::Sm80)).unwrap();
    assert!(kernel.ptx().contains("acquire") && kernel.ptx().contains("release"));
}

#[test]
fn descriptors_clip_their_blocks() {
    let matrix: Vec<f32> = (0..12 * 32).map(|at| at as f32).collect();
    let results = after(&matrix, 1, |b, data| {
        let (sizes, strides) = ([b.constant(12), b.constant(32)], [b.constant(32)]);
        let [zero, eight, middle] = [0, 8, 16].map(|index| b.constant(index));
        let blocks = data.descriptor(&sizes, &strides, &[8, 16]);
        blocks.store(&[zero, zero], blocks.load(&[eight, zero]));
        blocks.atomic(Atomic::Add, &[eight, middle], b.full(&blocks.block_shape(), F32, 0.5));
        let rows = data.descriptor(&sizes, &strides, &[1, 16]);
        rows.scatter(7 - b.arange(8), middle, rows.gather(b.arange(8), middle));
    });
    let expected = |at: usize| match (at / 32, at % 32) {
        (..4, ..16) => matrix[at + 8 * 32],
        (..8, ..16) => 0.0,
        (row @ ..8, column) => matrix[(7 - row) * 32 + column],
        (_, ..16) => matrix[at],
        _ => matrix[at] + 0.5,
    };
    assert_eq!(results, (0..12 * 32).map(expected).collect::<Vec<_>>());
}

#[test]
fn dots_take_a_precision_or_scales() {
    const SIDE: usize = 32;
    let matrix: Vec<f32> = (0..SIDE * SIDE).map(|at| (at * at % 7) as f32 - 3.0).collect();
    let square =
        |at: usize| (0..SIDE).map(|k| matrix[at / SIDE * SIDE + k] * matrix[k * SIDE + at % SIDE]).sum::<f32>();
    let cases: [(Expression, f32); 3] = [
        (|x| x.dot_with(x, 0, DotOptions::default().precision(Precision::Tf32)), 1.0),
        (|x| x.to(I8).dot(x.to(I8), 0), 1.0),
        (
            |x| {
                let fours = x.builder().full(&[32, 1], I8, 129);
                let lhs = x.to(F8E4M3).scaled(ScaledFormat::E4M3, Some(fours));
                lhs.dot(x.to(BF16).scaled(ScaledFormat::BF16, None), 0)
            },
            4.0,
        ),
    ];
    for (product, factor) in cases {
        let results = after(&matrix, 1, |b, data| {
            let pointers = data + b.arange(32).column() * 32 + b.arange(32);
            pointers.store(product(pointers.load()).to(F32));
        });
        assert_eq!(results, (0..SIDE * SIDE).map(|at| factor * square(at)).collect::<Vec<_>>());
    }
}

#[test]
fn promises_widen_accesses_and_inline_assembly_is_kept() {
    let ptx = |promises: bool| {
        let module = Module::build("k", |b| {
            let (data, indices) = (b.pointer_param("data", F32, 16)?, b.pointer_param("indices", I32, 4)?);
            let indices = (indices + b.arange(512)).load();
            let pointers = data + if promises { indices.multiple_of(4).max_contiguous(4) } else { indices };
            pointers.store(b.inline_asm("tanh.approx.f32 $0, $1;", "=f,f", &[pointers.load()], F32));
            Ok(())
        });
        module.unwrap().compile(&Options::new(Target::Sm80)).unwrap().ptx().to_owned()
    };
    assert!(ptx(true).contains("st.global.v4") && !ptx(false).contains("st.global.v4"));
    assert!(ptx(true).contains("tanh.approx.f32"));
}
