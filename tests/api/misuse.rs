//! Misuse is an error that names the cause, and leaves the module as it was.

use std::cell::{Cell, RefCell};

use warploom::ir::{Atomic, Binary, Builder, Comparison, Element, Op, Ordering, ScaledFormat, Unary, Value};
use warploom::{Error, Module, Options, Pass, Target};

use crate::matmul;

type Misuse = for<'m> fn(&mut Builder<'m>, Values<'m>) -> Result<(), Error>;

#[derive(Clone, Copy)]
struct Values<'m> {
    pointer: Value<'m>,
    int: Value<'m>,
    float: Value<'m>,
    flag: Value<'m>,
    vector: Value<'m>,
    dot: Op<'m>,
    last: Op<'m>,
}

fn values<'m>(b: &mut Builder<'m>) -> Result<Values<'m>, Error> {
    let (params, ops) = (b.params(), b.ops());
    let dot = ops.iter().copied().find(|&op| b.name(op) == "tt.dot").unwrap();
    let (float, vector) = (b.float(Element::F32, 1.0)?, b.range(0, 16)?);
    let flag = b.compare(Comparison::Lt, float, float)?;
    Ok(Values { pointer: params[0], int: params[3], float, flag, vector, dot, last: *ops.last().unwrap() })
}

#[test]
fn each_misuse_is_named() {
    let cases: &[(&str, Misuse)] = &[
        ("not of 12", |b, _| b.pointer_param("p", Element::F32, 12).map(drop)),
        ("not of 0", |b, _| b.scalar_param("p", Element::I32, 0).map(drop)),
        ("divisor must be 1", |b, _| b.scalar_param("p", Element::F32, 2).map(drop)),
        ("but not 3", |b, _| b.program_id(3).map(drop)),
        ("256 does not fit in I8", |b, _| b.int(Element::I8, 256).map(drop)),
        ("F32 is not an integer", |b, _| b.int(Element::F32, 1).map(drop)),
        ("is empty", |b, _| b.range(4, 4).map(drop)),
        ("must be a power of two", |b, _| b.range(0, 48).map(drop)),
        ("more than the limit", |b, _| b.range(i32::MIN, i32::MAX).map(drop)),
        ("more than the limit", |b, v| b.broadcast(v.int, &[1 << 31; 3]).map(drop)),
        ("size of 0", |b, v| b.broadcast(v.int, &[0]).map(drop)),
        ("cannot broadcast the shape [16] to [32]", |b, v| b.broadcast(v.vector, &[32]).map(drop)),
        ("are i32 and f32; `cast`", |b, v| b.binary(Binary::Add, v.int, v.float).map(drop)),
        ("no Xor of f32", |b, v| b.binary(Binary::Xor, v.float, v.float).map(drop)),
        ("`offset` moves a pointer", |b, v| b.binary(Binary::Add, v.pointer, v.int).map(drop)),
        ("no Exp of i32", |b, v| b.unary(Unary::Exp, v.int).map(drop)),
        ("expected pointers", |b, v| b.load(v.vector).map(drop)),
        ("`mask`", |b, v| b.masked_load(v.pointer, v.int, v.float).map(drop)),
        ("`value`", |b, v| b.store(v.pointer, v.float)),
        ("2d or 3d", |b, v| b.dot(v.vector, v.vector, v.vector).map(drop)),
        ("any order", |b, v| b.reduce(Binary::Sub, v.vector, 0).map(drop)),
        ("has no axis 1", |b, v| b.reduce(Binary::Add, v.vector, 1).map(drop)),
        ("`lower`", |b, v| b.for_loop(v.float, v.float, v.float, &[], |_, _, _| Ok(vec![])).map(drop)),
        ("must be positive", |b, v| {
            let zero = b.int(Element::I32, 0)?;
            b.for_loop(zero, v.int, zero, &[], |_, _, _| Ok(vec![])).map(drop)
        }),
        ("its body returns 0", |b, v| b.for_loop(v.int, v.int, v.int, &[v.int], |_, _, _| Ok(vec![])).map(drop)),
        ("type i32 here, not f32", |b, v| {
            b.for_loop(v.int, v.int, v.int, &[v.int], |_, _, _| Ok(vec![v.float])).map(drop)
        }),
        ("scalar Bool, not i32", |b, v| b.if_else(v.int, |_| Ok(vec![]), |_| Ok(vec![])).map(drop)),
        ("scalar Bool, not tensor<16xi1>", |b, v| {
            b.while_loop(&[], |b, _| b.compare(Comparison::Lt, v.vector, v.int), |_, _| Ok(vec![])).map(drop)
        }),
        ("returns (i32), but the other ()", |b, v| b.if_else(v.flag, |_| Ok(vec![v.int]), |_| Ok(vec![])).map(drop)),
        ("returns (i32), but the other (f32)", |b, v| {
            b.if_else(v.flag, |_| Ok(vec![v.int]), |_| Ok(vec![v.float])).map(drop)
        }),
        ("carries 1 values", |b, v| b.while_loop(&[v.int], |_, _| Ok(v.flag), |_, _| Ok(vec![])).map(drop)),
        ("'scf.yield' was made inside a loop, a branch", |b, v| {
            let leaked = Cell::new(v.int);
            let then = |b: &mut _| Builder::program_id(b, 0).inspect(|&made| leaked.set(made)).map(|made| vec![made]);
            b.if_else(v.flag, then, |_| Ok(vec![leaked.get()])).map(drop)
        }),
        ("'arith.negf' was made inside a loop", |b, v| {
            let leaked = Cell::new(v.float);
            let condition = |_: &mut _, carried: &[_]| {
                leaked.set(carried[0]);
                Ok(v.flag)
            };
            b.while_loop(&[v.float], condition, |b, _| Ok(vec![b.unary(Unary::Neg, leaked.get())?])).map(drop)
        }),
        ("'scf.if' was erased while", |b, v| {
            let erase = |b: &mut _| Builder::erase(b, Builder::users(b, v.flag)[0]).map(|()| vec![]);
            b.if_else(v.flag, erase, |_| Ok(vec![])).map(drop)
        }),
        ("made inside a loop", |b, v| b.unary(Unary::Neg, b.results(v.dot)[0]).map(drop)),
        ("does not dominate", |b, v| b.move_before(v.dot).and_then(|()| b.unary(Unary::Neg, v.float).map(drop))),
        ("has been erased", |b, v| {
            b.erase(b.producer(v.vector).unwrap())?;
            b.unary(Unary::Neg, v.vector).map(drop)
        }),
        ("still used by 'scf.yield'", |b, v| b.erase(v.dot)),
        ("must stay at the end", |b, v| b.erase(v.last)),
        ("its own result", |b, v| b.replace(v.dot, &b.results(v.dot))),
        ("has no operand #3", |b, v| b.set_operand(v.dot, 3, v.int)),
        ("must be one of ieee (2)", |b, v| b.set_attribute(v.dot, "inputPrecision", "\"fast\"")),
        ("cannot read `1 :`", |b, v| b.set_attribute(v.dot, "note", "1 :")),
        ("did you mean 'math.erf'", |b, v| b.op("math.erg", &[v.float], &[], &["f32"]).map(drop)),
        ("is not a type", |b, v| b.op("math.erf", &[v.float], &[], &["3"]).map(drop)),
        ("requires 1 regions", |b, v| b.op("tt.reduce", &[v.vector], &[("axis", "0 : i32")], &["i32"]).map(drop)),
        ("ends a block", |b, _| b.op("tt.return", &[], &[], &[]).map(drop)),
    ];
    let mut module = matmul();
    let before = module.to_string();
    for (cause, misuse) in cases {
        let error = module.edit(|b| values(b).and_then(|values| misuse(b, values))).expect_err(cause);
        assert!(error.message().contains(cause), "{cause:?} is not in: {error}");
        assert_eq!(module.to_string(), before);
    }
}

/// The cause, the line of this file that the error must name, and the misuse.
type Mistake = (&'static str, u32, for<'m> fn(Builder<'m>, Values<'m>));

#[test]
fn a_mistake_in_an_expression_names_its_cause_and_its_line() {
    use Element::*;
    let cases: &[Mistake] = &[
        ("shape [16] to [32]", line!(), |b, v| _ = (v.vector + b.arange(32)).exp().sum(0).split()),
        ("are f16 and bf16", line!(), |_, v| _ = v.float.to(F16) + v.float.to(BF16)),
        ("300 does not fit in I8", line!(), |_, v| _ = 300 * v.int.to(I8)),
        ("200 does not fit in a signed", line!(), |_, v| _ = v.int.to(I8).lt(200)),
        ("no Shl of f32", line!(), |_, v| _ = v.float << 1),
        ("`!` needs integers", line!(), |_, v| _ = !v.float),
        ("expected numbers", line!(), |_, v| _ = v.pointer * 2),
        ("moves by integers", line!(), |_, v| _ = v.pointer - v.float),
        ("must be a power of two", line!(), |b, _| _ = b.arange(48)),
        ("size of 0", line!(), |b, _| _ = b.table::<i32>(I32, [])),
        ("I32 is not a float", line!(), |b, _| _ = b.full(&[4], I32, 0.5)),
        ("has no axis 1", line!(), |_, v| _ = v.vector.sum(1)),
        ("has no axis 2", line!(), |_, v| _ = v.vector.argmax(2)),
        ("has no axis 1", line!(), |_, v| _ = v.vector.transposed()),
        ("no Add of i1", line!(), |_, v| _ = v.vector.lt(3).cumsum(0)),
        ("last dimension of size 2", line!(), |_, v| _ = v.int.split()),
        ("elements", line!(), |_, v| _ = v.vector.reshape(&[4, 8])),
        ("2d or 3d", line!(), |_, v| _ = v.vector.dot(v.vector, 0)),
        ("convert it with `to`", line!(), |_, v| v.pointer.store(v.float)),
        ("shape [16] to []", line!(), |_, v| v.pointer.store(v.vector.to(F16))),
        ("no atomic Xor of f16", line!(), |_, v| _ = v.pointer.access().atomic(Atomic::Xor, 1)),
        ("but not `Release`", line!(), |_, v| _ = v.pointer.access().ordering(Ordering::Release).load()),
        ("but not `AcqRel`", line!(), |_, v| v.pointer.access().ordering(Ordering::AcqRel).store(0)),
        ("are f16 and bf16", line!(), |_, v| _ = v.float.to(F16).fma(v.float.to(BF16), 1)),
        ("can have no mask", line!(), |_, v| _ = v.pointer.access().mask(v.flag).compare_exchange(0, 1)),
        ("one stride fewer", line!(), |_, v| _ = v.pointer.descriptor(&[v.int], &[], &[8, 8]).load(&[])),
        ("not among the functions", line!(), |_, v| _ = v.float.libdevice("__nv_frob", &[])),
        ("takes (f32) and gives f32", line!(), |_, v| _ = v.int.libdevice("__nv_atanf", &[])),
        ("part of its declaration", line!(), |_, v| _ = v.int.multiple_of(16)),
        ("bounds must be integers", line!(), |b, v| b.for_range(0, v.float, 1, (), |_, ()| ())),
        ("type i32 here, not f32", line!(), |b, v| _ = b.for_range(0, 4, 1, v.int, |_, sum| sum * 0.5)),
        ("its body returns 0", line!(), |b, v| _ = b.for_range(0, 4, 1, vec![v.int], |_, _| vec![])),
        ("type i32 here, not i1", line!(), |_, v| _ = v.vector.reduce(0, Value::lt)),
        ("no tensor to combine", line!(), |b, _| b.reduce_with((), 0, |(), ()| ())),
        ("scalar Bool, not i32", line!(), |_, v| _ = v.int.if_else(|| v.int.exp(), || v.int)),
        ("but the other (f32)", line!(), |_, v| _ = v.flag.if_else(|| v.int, || v.float)),
        ("made inside a loop", line!(), |b, v| _ = leaked(b, v) + 1),
    ];
    let mut module = matmul();
    for &(cause, line, mistake) in cases {
        let error = module.edit(|b| values(b).map(|values| mistake(*b, values))).expect_err(cause);
        assert!(error.message().contains(cause), "{cause:?} is not in: {error}");
        assert!(error.to_string().starts_with(&format!("{}:{line}:", file!())), "line {line}: {error}");
    }
}

fn leaked<'m>(b: Builder<'m>, values: Values<'m>) -> Value<'m> {
    let mut leaked = values.int;
    b.for_range(0, 4, 1, (), |index, ()| leaked = index);
    leaked
}

/// One expression on values drawn from all that there have been. Many are refused.
fn random_expression<'m>(b: Builder<'m>, rng: &mut fastrand::Rng, values: &mut Vec<Value<'m>>) -> Value<'m> {
    let [x, y, z] = [(); 3].map(|()| values[rng.usize(..values.len())]);
    let (axis, size) = (rng.usize(..3), rng.choice([0, 1, 2, 3, 16, u32::MAX]).unwrap());
    let choice = rng.u8(..22);
    let mut inner = |seen: &[Value<'m>]| {
        values.extend(seen);
        random_expression(b, rng, values)
    };
    let made = match choice {
        0 => x - y * size,
        1 => x.select(y, -1.5).fma(z, 2),
        2 => x.reshape(&[size, 2][axis..]),
        3 => x.permute(&[axis, 0]),
        4 => x.join(y).split()[1],
        5 => x.gather(y, axis),
        6 => x.cat_unordered(y),
        7 => x.histogram(size, Some(y)),
        8 => x.argmin(axis),
        9 => x.dot(y, 0),
        10 => x.scaled(ScaledFormat::E2M1, Some(z)).dot(y.scaled(ScaledFormat::F16, None), 0),
        11 => x.access().mask(y).atomic(Atomic::Max, z),
        12 => x.descriptor(&[y, y], &[z], &[size, 16]).gather(z, y),
        13 => x.descriptor(&[y], &[], &[size]).load(&[z]),
        14 => x.bitcast(Element::I32).address(),
        15 => x.narrow_toward_zero(Element::F8E5M2),
        16 => b.inline_asm("", "=r", &[x, y][axis..], Element::I32),
        17 => x.expand_dims(axis).multiple_of(size),
        18 => x.reduce(axis, |lhs, rhs| inner(&[lhs, rhs])),
        19 => b.for_range(0, x, 1, y, |index, carried| inner(&[index, carried])),
        20 => x.equals(y).if_else(|| inner(&[]), || z),
        _ => b.repeat_while(x, |_| y, |carried| inner(&[carried])),
    };
    values.push(made);
    made
}

#[test]
fn no_expression_panics() {
    let (original, options) = (matmul(), Options::new(Target::Sm90));
    let mut accepted = 0;
    for seed in 0..3000 {
        let (mut rng, mut module) = (fastrand::Rng::with_seed(seed), original.clone());
        let edited = module.edit(|b| {
            let outside_loops = b.ops().into_iter().filter(|&op| b.parent(op).is_none());
            let mut values = outside_loops.flat_map(|op| b.results(op)).chain(b.params()).collect();
            for _ in 0..=seed % 2 {
                b.print("x", &[random_expression(*b, &mut rng, &mut values)]);
            }
            Ok(())
        });
        accepted += usize::from(edited.is_ok());
        if edited.is_ok() && accepted % 8 == 0 {
            _ = module.compile(&options);
        }
    }
    assert!(accepted > 100, "{accepted}");
}

#[test]
fn passes_that_cannot_run_say_why() {
    assert!(Pass::new("unroll", "").unwrap_err().message().contains("the passes are inline, "));
    assert!(Pass::new("convert-triton-to-tritongpu", "num-warps=x").unwrap_err().message().contains("num-warps"));

    let mut module = matmul();
    let before = module.to_string();
    assert!(module.lower().unwrap_err().message().contains("`default_passes`"));
    assert!(module.run(&Pass::new("tritongpu-coalesce", "").unwrap()).unwrap_err().message().contains("needs TTGIR"));
    assert!(module.default_passes(&Options::new(Target::Sm80).num_warps(3)).is_err());
    assert_eq!(module.to_string(), before);

    for name in ["two words", "inlined_at", "function_name"] {
        let error = Module::build(name, |_| Ok(())).unwrap().compile(&Options::new(Target::Sm80)).unwrap_err();
        assert!(error.message().contains("cannot be the name of a PTX kernel"));
    }
}

#[test]
fn parameters_must_fit_a_launch() {
    let compile = |pointers: usize, target| {
        let parameters: Vec<_> = (0..pointers).map(|index| format!("%p{index}: !tt.ptr<f32>")).collect();
        let text = format!("tt.func public @many({}) {{ tt.return }}", parameters.join(", "));
        warploom::compile(&text, &Options::new(target))
    };
    // CUDA passes 4,096 bytes, or 32,764 from PTX 8.1 on. Two more pointers follow the kernel's own.
    for (pointers, version) in [(510, ".version 7.0"), (511, ".version 8.1"), (4093, ".version 8.1")] {
        assert!(compile(pointers, Target::Sm80).unwrap().ptx().contains(version));
    }
    assert!(compile(4094, Target::Sm90).unwrap_err().message().contains("the parameters take"));
}

/// One call with arguments drawn from all that the builder has ever given. Most are refused.
fn random_call<'m>(
    b: &mut Builder<'m>,
    rng: &mut fastrand::Rng,
    values: &mut Vec<Value<'m>>,
    ops: &mut Vec<Op<'m>>,
) -> Result<(), Error> {
    use Element::*;
    let [x, y, z] = [(); 3].map(|()| values[rng.usize(..values.len())]);
    let (op, axis) = (ops[rng.usize(..ops.len())], rng.usize(..3));
    let element = rng.choice([Bool, I8, I32, I64, F8E5M2, F16, F32, F64]).unwrap();
    let operation = rng.choice([Binary::Add, Binary::Max, Binary::Xor, Binary::Div]).unwrap();
    let made = match rng.u8(..23) {
        0 => b.binary(operation, x, y)?,
        1 => b.unary(rng.choice([Unary::Neg, Unary::Exp]).unwrap(), x)?,
        2 => b.compare(Comparison::Le, x, y)?,
        3 => b.select(x, y, z)?,
        4 => b.cast(x, element)?,
        5 => b.expand_dims(x, axis)?,
        6 => b.broadcast(x, &[rng.u32(..3), 16, 64][axis..])?,
        7 => b.offset(x, y)?,
        8 => b.load(x)?,
        9 => b.masked_load(x, y, z)?,
        10 => b.dot(x, y, z)?,
        11 => b.reduce(operation, x, axis)?,
        12 => b.pointer_param("p", element, 16)?,
        13 => b.for_loop(x, x, x, &[y], |b, index, carried| {
            values.extend([index, carried[0]]);
            ops.extend(b.ops());
            (0..5).for_each(|_| _ = random_call(b, rng, values, ops));
            Ok(carried.to_vec())
        })?[0],
        14 => return b.store(x, y),
        15 => return b.erase(op),
        16 => return b.replace(op, &[x]),
        17 => return b.set_operand(op, axis, x),
        18 => return b.move_before(op),
        19 => return b.move_after(op),
        choice @ (20 | 21) => {
            let (flag, state) = (b.compare(Comparison::Le, x, x)?, RefCell::new((&mut *rng, &mut *values, &mut *ops)));
            let region = |b: &mut Builder<'m>, args: &[Value<'m>]| {
                let (rng, values, ops) = &mut *state.borrow_mut();
                values.extend(args);
                ops.extend(b.ops());
                (0..3).for_each(|_| _ = random_call(b, rng, values, ops));
                Ok(vec![if rng.bool() { y } else { values[values.len() - 1] }])
            };
            match choice {
                20 => b.if_else(flag, |b| region(b, &[]), |b| region(b, &[]))?[0],
                _ => b.while_loop(&[y], |b, args| region(b, args).map(|_| flag), region)?[0],
            }
        }
        _ => return b.set_attribute(op, ["value", "axis", "start"][axis], "1 : i32"),
    };
    let _ = (b.constant_int(x), b.constant_float(x), b.users(x), b.parent(op), b.operands(op));
    values.push(made);
    ops.extend(b.producer(made));
    Ok(())
}

#[test]
fn no_sequence_of_calls_panics() {
    let (ttir, options) = (matmul(), Options::new(Target::Sm80));
    let mut ttgir = ttir.clone();
    ttir.default_passes(&options).unwrap().iter().for_each(|pass| ttgir.run(pass).unwrap());
    let mut compiled = 0;
    for seed in 0..400 {
        let (mut rng, mut module) = (fastrand::Rng::with_seed(seed), [&ttir, &ttgir][seed as usize % 2].clone());
        let edited = module.edit(|b| {
            let mut ops = b.ops();
            let mut values = ops.iter().flat_map(|&op| b.results(op)).chain(b.params()).collect();
            (0..rng.u8(..60)).for_each(|_| _ = random_call(b, &mut rng, &mut values, &mut ops));
            Ok(())
        });
        compiled += usize::from(edited.is_ok() && seed % 8 == 0 && module.compile(&options).is_ok());
    }
    assert!(compiled > 0);
}
