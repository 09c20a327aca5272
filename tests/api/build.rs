//! What the builder makes computes what Rust computes.

#[allow(dead_code, reason = "its `main`")]
#[path = "../../examples/front_end.rs"]
mod front_end;

use warploom::ir::{Binary, Builder, Comparison, Element, Unary, Value};
use warploom::{Error, Module, Options, PrintOptions, Target};

use crate::{bytes, check_matmul, floats, matmul, simulate};

/// Each operation, with what Rust computes for it.
type Cases<Operation, Function, const N: usize> = [(Operation, Function); N];

const X: [f32; 8] = [-7.0, -2.0, 0.0, 1.0, 3.0, 6.0, 14.0, 96.0];
const Y: [f32; 8] = [2.0, 3.0, 1.0, 1.0, 5.0, 4.0, 6.0, 2.0];

/// Each result of `body` on the two vectors, cast to `element` and back.
fn evaluate(
    element: Element,
    x: [f32; 8],
    body: impl for<'m> FnOnce(&mut Builder<'m>, Value<'m>, Value<'m>) -> Result<Vec<Value<'m>>, Error>,
) -> Vec<Vec<f32>> {
    let mut count = 0;
    let module = Module::build("k", |b| {
        let (range, eight) = (b.range(0, 8)?, b.int(Element::I32, 8)?);
        let pointers = |name| b.pointer_param(name, Element::F32, 4).and_then(|base| b.offset(base, range));
        let (x, y, mut out) = (pointers("x")?, pointers("y")?, pointers("out")?);
        let [x, y] = [x, y].map(|pointers| b.load(pointers).and_then(|loaded| b.cast(loaded, element)));
        for result in body(b, x?, y?)? {
            let result = b.cast(result, Element::F32)?;
            b.store(out, result)?;
            (out, count) = (b.offset(out, eight)?, count + 1);
        }
        Ok(())
    });
    let kernel = module.unwrap().compile(&Options::new(Target::Sm90).num_warps(1)).unwrap();
    let mut buffers = [bytes(x), bytes(Y), vec![0; 32 * count]];
    simulate(&kernel, 1, &mut buffers, &[]);
    buffers[2].chunks(32).map(floats).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: impl IntoIterator<Item = f32>, what: impl std::fmt::Debug) {
    let expected: Vec<f32> = expected.into_iter().collect();
    let is_close = |(a, b): (&f32, &f32)| a == b || (a - b).abs() <= 1e-5 * b.abs() || a.is_nan() && b.is_nan();
    assert!(found.len() == expected.len() && found.iter().zip(&expected).all(is_close), "{what:?}: {found:?}");
}

#[test]
fn integer_arithmetic_is_signed() {
    use Binary::*;
    let cases: Cases<Binary, fn(i32, i32) -> i32, 12> = [
        (Add, |x, y| x + y),
        (Sub, |x, y| x - y),
        (Mul, |x, y| x * y),
        (Div, |x, y| x / y),
        (Rem, |x, y| x % y),
        (Min, i32::min),
        (Max, i32::max),
        (And, |x, y| x & y),
        (Or, |x, y| x | y),
        (Xor, |x, y| x ^ y),
        (Shl, |x, y| x << y),
        (Shr, |x, y| x >> y),
    ];
    let results = evaluate(Element::I32, X, |b, x, y| cases.iter().map(|case| b.binary(case.0, x, y)).collect());
    for ((operation, expected), found) in cases.into_iter().zip(results) {
        assert_close(&found, X.iter().zip(Y).map(|(&x, y)| expected(x as i32, y as i32) as f32), operation);
    }
    let results = evaluate(Element::I32, X, |b, x, _| Ok(vec![b.unary(Unary::Neg, x)?, b.unary(Unary::Abs, x)?]));
    assert_eq!(results, [X.map(|x| -x), X.map(f32::abs)]);
}

#[test]
fn float_arithmetic_and_functions() {
    use {Binary::*, Unary::*};
    let x = [-7.25, -2.5, 0.0, 1.5, 3.0, 6.75, 14.0, f32::NAN];
    let cases: Cases<Binary, fn(f32, f32) -> f32, 7> = [
        (Add, |x, y| x + y),
        (Sub, |x, y| x - y),
        (Mul, |x, y| x * y),
        (Div, |x, y| x / y),
        (Rem, |x, y| x % y),
        (Min, f32::min),
        (Max, f32::max),
    ];
    let results = evaluate(Element::F32, x, |b, x, y| cases.iter().map(|case| b.binary(case.0, x, y)).collect());
    for ((operation, expected), found) in cases.into_iter().zip(results) {
        assert_close(&found, x.iter().zip(Y).map(|(&x, y)| expected(x, y)), operation);
    }
    let cases: Cases<Unary, fn(f32) -> f32, 10> = [
        (Neg, |x| -x),
        (Abs, f32::abs),
        (Floor, f32::floor),
        (Ceil, f32::ceil),
        (Sqrt, f32::sqrt),
        (Exp, f32::exp),
        (Log, f32::ln),
        (Sin, f32::sin),
        (Cos, f32::cos),
        (Tanh, f32::tanh),
    ];
    let results = evaluate(Element::F32, x, |b, x, _| cases.iter().map(|case| b.unary(case.0, x)).collect());
    for ((function, expected), found) in cases.into_iter().zip(results) {
        assert_close(&found, x.map(expected), function);
    }
}

#[test]
fn comparisons_of_each_kind_of_number() {
    use Comparison::*;
    let cases: Cases<Comparison, fn(&f32, &f32) -> bool, 6> =
        [(Eq, f32::eq), (Ne, f32::ne), (Lt, f32::lt), (Le, f32::le), (Gt, f32::gt), (Ge, f32::ge)];
    let with_nan = [-7.0, f32::NAN, 0.0, 1.0, 3.0, 6.0, 14.0, 96.0];
    for (element, x) in [(Element::I16, X), (Element::F16, with_nan), (Element::Bool, X)] {
        let seen = |number: f32| if element == Element::Bool { f32::from(number != 0.0) } else { number };
        let results = evaluate(element, x, |b, x, y| cases.iter().map(|case| b.compare(case.0, x, y)).collect());
        for ((comparison, holds), found) in cases.into_iter().zip(results) {
            let expected = x.iter().zip(Y).map(|(&x, y)| holds(&seen(x), &seen(y)).into());
            assert_close(&found, expected, (element, comparison));
        }
    }
}

#[test]
fn every_type_casts_to_every_other() {
    use Element::*;
    let all = [Bool, I8, I16, I32, I64, F8E4M3, F8E5M2, F16, BF16, F32, F64];
    for from in all {
        // Every type but `Bool` holds `X` exactly.
        let results = evaluate(from, X, |b, x, _| all.iter().map(|&to| b.cast(x, to)).collect());
        for (to, found) in all.into_iter().zip(results) {
            assert_close(
                &found,
                X.map(|x| if from == Bool || to == Bool { f32::from(x != 0.0) } else { x }),
                (from, to),
            );
        }
    }
}

#[test]
fn operands_are_broadcast_and_either_axis_reduces() {
    let results = evaluate(Element::F32, X, |b, x, y| {
        let column = b.expand_dims(x, 1)?;
        let (table, zero) = (b.binary(Binary::Mul, column, y)?, b.float(Element::F32, 0.0)?);
        let is_positive = b.compare(Comparison::Gt, table, zero)?;
        let table = b.select(is_positive, table, zero)?;
        Ok(vec![b.reduce(Binary::Add, table, 0)?, b.reduce(Binary::Max, table, 1)?, b.reduce(Binary::Min, x, 0)?])
    });
    assert_eq!(results, [Y.map(|y| y * 120.0), X.map(|x| x.max(0.0) * 6.0), [-7.0; 8]]);
}

#[test]
fn a_masked_store_and_the_grid() {
    let module = Module::build("k", |b| {
        let (out, count) = (b.pointer_param("out", Element::F32, 4)?, b.scalar_param("count", Element::I32, 1)?);
        let (program, programs) = (b.program_id(0)?, b.num_programs(0)?);
        let (pointer, inside) = (b.offset(out, program)?, b.compare(Comparison::Lt, program, count)?);
        let value = b.cast(programs, Element::F32)?;
        b.masked_store(pointer, value, inside)
    });
    let mut buffers = [bytes([0.0; 3])];
    simulate(&module.unwrap().compile(&Options::new(Target::Sm75)).unwrap(), 3, &mut buffers, &[2]);
    assert_eq!(floats(&buffers[0]), [3.0, 3.0, 0.0]);
}

#[test]
fn only_one_branch_runs() {
    let module = Module::build("k", |b| {
        let (data, out) = (b.pointer_param("data", Element::F32, 4)?, b.pointer_param("out", Element::F32, 4)?);
        let (count, program) = (b.scalar_param("count", Element::I32, 1)?, b.program_id(0)?);
        let (range, eight) = (b.range(0, 8)?, b.int(Element::I32, 8)?);
        let first = b.binary(Binary::Mul, program, eight)?;
        let indices = b.binary(Binary::Add, first, range)?;
        let (data, out) = (b.offset(data, indices)?, b.offset(out, indices)?);
        let inside = b.compare(Comparison::Lt, program, count)?;
        // The simulator refuses the load of a program that is not inside.
        let chosen = b.if_else(
            inside,
            |b| b.load(data).and_then(|x| Ok(vec![x, b.reduce(Binary::Max, x, 0)?])),
            |b| Ok(vec![b.cast(indices, Element::F32)?, b.float(Element::F32, 0.5)?]),
        )?;
        let (product, one) = (b.binary(Binary::Mul, chosen[0], chosen[1])?, b.int(Element::I32, 1)?);
        let is_written = b.compare(Comparison::Ne, program, one)?;
        b.if_else(is_written, |b| b.store(out, product).map(|()| vec![]), |_| Ok(vec![])).map(drop)
    });
    let mut buffers = [bytes(X), bytes([-1.0; 24])];
    simulate(&module.unwrap().compile(&Options::new(Target::Sm90)).unwrap(), 3, &mut buffers, &[1]);
    let outside = std::array::from_fn(|index| (16 + index) as f32 * 0.5);
    assert_eq!(floats(&buffers[1]), [X.map(|x| x * 96.0), [-1.0; 8], outside].concat());
}

#[test]
fn a_while_loop_with_a_branch_follows_collatz() {
    fn collatz(mut number: i32) -> (i32, i32) {
        let (mut steps, mut peak) = (0, number);
        while number > 1 {
            number = if number % 2 == 1 { 3 * number + 1 } else { number / 2 };
            (steps, peak) = (steps + 1, peak.max(number));
        }
        (steps, peak)
    }
    let module = Module::build("k", |b| {
        let (out, program) = (b.pointer_param("out", Element::F32, 4)?, b.program_id(0)?);
        let [zero, one, two, three] = [0, 1, 2, 3].map(|number| b.int(Element::I32, number).unwrap());
        let last = b.while_loop(
            &[program, zero, program],
            |b, now| b.compare(Comparison::Gt, now[0], one),
            |b, now| {
                let is_odd = b.binary(Binary::Rem, now[0], two).and_then(|rest| b.cast(rest, Element::Bool))?;
                let next = b.if_else(
                    is_odd,
                    |b| b.binary(Binary::Mul, now[0], three).and_then(|x| Ok(vec![b.binary(Binary::Add, x, one)?])),
                    |b| Ok(vec![b.binary(Binary::Div, now[0], two)?]),
                )?[0];
                Ok(vec![next, b.binary(Binary::Add, now[1], one)?, b.binary(Binary::Max, now[2], next)?])
            },
        )?;
        let mut out = b.binary(Binary::Mul, program, two).and_then(|first| b.offset(out, first))?;
        for &result in &last[1..] {
            b.cast(result, Element::F32).and_then(|result| b.store(out, result))?;
            out = b.offset(out, one)?;
        }
        Ok(())
    })
    .unwrap();
    assert_eq!(Module::parse(&module.to_string(), "k.ttir").unwrap().to_string(), module.to_string());
    assert!(!module.to_string().contains("false"), "the condition's stand-in is left");
    let mut buffers = [bytes([-1.0; 56])];
    simulate(&module.compile(&Options::new(Target::Sm80)).unwrap(), 28, &mut buffers, &[]);
    let expected: Vec<f32> = (0..28).map(collatz).flat_map(|(steps, peak)| [steps as f32, peak as f32]).collect();
    assert_eq!(floats(&buffers[0]), expected);
}

#[test]
fn a_while_loop_carries_tensors() {
    let results = evaluate(Element::F32, X, |b, x, y| {
        let limit = b.float(Element::F32, 1000.0)?;
        b.while_loop(
            &[x, y],
            |b, now| b.reduce(Binary::Max, now[0], 0).and_then(|most| b.compare(Comparison::Lt, most, limit)),
            |b, now| Ok(vec![now[1], b.binary(Binary::Add, now[0], now[1])?]),
        )
    });
    let (mut x, mut y) = (X, Y);
    while x.iter().all(|&x| x < 1000.0) {
        (x, y) = (y, std::array::from_fn(|index| x[index] + y[index]));
    }
    assert_eq!(results, [x, y]);
}

#[test]
fn a_built_matmul_gets_tensor_cores_and_a_pipeline() {
    for (target, instruction) in [(Target::Sm80, "mma.sync"), (Target::Sm90, "wgmma"), (Target::Sm100, "tcgen05")] {
        let kernel = matmul().compile(&Options::new(target)).unwrap();
        assert!(
            kernel.dot_instructions().all(|name| name.starts_with(instruction)) && kernel.ptx().contains("cp.async")
        );
        check_matmul(&kernel);
    }
}

#[test]
fn each_printed_form_is_the_same_kernel() {
    let (module, options) = (matmul(), Options::new(Target::Sm80));
    let kernel = module.compile(&options).unwrap();
    assert!(kernel.launch_json().contains(r#""name": "k""#));
    for generic in [false, true] {
        let text = module.print(&PrintOptions::new().generic(generic).locations(true));
        assert_eq!(text.contains("\"scf.for\""), generic);
        assert_eq!(Module::parse(&text, "k.ttir").unwrap().to_string(), module.to_string());
        let again = warploom::compile(&text, &options).unwrap();
        assert_eq!((again.ptx(), again.launch_json()), (kernel.ptx(), kernel.launch_json()));
    }
}

#[test]
fn the_toy_front_end_computes_softmax() {
    let kernel = front_end::translate("x x max - exp dup sum /").unwrap().compile(&Options::new(Target::Sm90)).unwrap();
    let x: Vec<f32> = (0..2 * front_end::COLUMNS).map(|index| (index as f32).sin() * 3.0).collect();
    let mut buffers = [bytes(x.clone()), vec![0; 4 * x.len()]];
    simulate(&kernel, 2, &mut buffers, &[]);
    let softmax = |row: &[f32]| {
        let sum: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        row.iter().map(|&x| (f64::from(x).exp() / sum) as f32).collect::<Vec<_>>()
    };
    assert_close(&floats(&buffers[1]), x.chunks(x.len() / 2).flat_map(softmax), "softmax");

    let error = front_end::translate("x sum sum").unwrap_err().to_string();
    assert!(error.contains("f32 has no axis 0") && error.contains("formula:1:7"), "{error}");
}
