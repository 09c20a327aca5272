//! Random programs print the same before and after the general passes.

use std::fmt::Write;

use fastrand::Rng;
use warploom_passes::driver::registry::Pass;

use super::{assert_same, parse, random, seeds, text, transformed};

#[test]
fn index_arithmetic_survives_each_pass_and_all_together() {
    use Pass::*;
    let all = [
        ScalarizePointers,
        FoldRanges,
        Canonicalize,
        Cse,
        SimplifyConditions,
        Licm,
        Dce,
        ExpandDivisions,
        ExpandShapes,
        Canonicalize,
    ];
    for seed in seeds(160) {
        let random::Program { ir, numbers, .. } = random::program(seed, seed % 3 == 0, 3);
        for passes in [&all[seed as usize % all.len()..][..1], &all] {
            assert_same(&ir, &transformed(&ir, passes), &[vec![0; 2]], &numbers);
        }
    }
}

#[test]
fn canonicalizing_twice_changes_nothing() {
    for seed in seeds(100) {
        let once = transformed(&random::program(seed, true, 3).ir, &[Pass::Canonicalize]);
        assert_eq!(text(&once), text(&transformed(&once, &[Pass::Canonicalize])), "seed {seed}");
    }
}

/// A function of `count` blocks with random forward branches, called in a loop for each pattern of its conditions.
fn branching(rng: &mut Rng, count: usize) -> String {
    let mut blocks = String::new();
    for block in 0..count {
        let (arg, mut later) = (format!("%v{block}"), || rng.usize(block + 1..count.max(block + 2)));
        let [first, second] = [later(), later()];
        let exit = match rng.usize(..6) {
            choice if choice == 0 || block + 1 == count => format!("tt.return %w{block} : i32"),
            1 => format!("cf.br ^b{first}(%w{block} : i32)"),
            _ => format!("cf.cond_br %c{block}, ^b{first}(%w{block} : i32), ^b{second}({arg} : i32)"),
        };
        writeln!(
            blocks,
            "^b{block}({arg}: i32):
            %bit{block} = arith.constant {} : i32
            %w{block} = arith.addi {arg}, %bit{block} : i32
            %on{block} = arith.andi %w0, %bit{block} : i32
            %c{block} = arith.cmpi eq, %on{block}, %bit{block} : i32
            tt.print \" {block} \" {{hex = false, isSigned = array<i32: 1>}} : {arg} : i32
            {exit}",
            1 << block
        )
        .unwrap();
    }
    format!(
        "tt.func private @f(%x: i32) -> i32 {{
            cf.br ^b0(%x : i32)
            {blocks}
        }}
        tt.func public @kernel(%lower: i32, %upper: i32, %step: i32) {{
            scf.for %i = %lower to %upper step %step : i32 {{
                %y = tt.call @f(%i) : (i32) -> i32
                tt.print \" result \" {{hex = false, isSigned = array<i32: 1>}} : %y : i32
            }}
            tt.return
        }}"
    )
}

#[test]
fn any_forward_branches_become_conditionals() {
    for seed in seeds(60) {
        let count = 2 + seed as usize % 6;
        let ir = parse(&branching(&mut Rng::with_seed(seed), count));
        for passes in [&[Pass::StructureBranches][..], &[Pass::Inline, Pass::Canonicalize]] {
            let structured = transformed(&ir, passes);
            assert!(!text(&structured).contains(" cf."));
            assert_same(&ir, &structured, &[], &[0, 1 << count, 1]);
        }
    }
}

#[test]
fn float_constants_fold_to_what_the_interpreter_computes() {
    let numbers = ["0.0", "-0.0", "1.0", "-3.5", "0.1", "6.0e4", "1.0e-7"];
    let mut body = String::new();
    let mut case = 0;
    let mut print = |lines: String, ty: &str| {
        case += 1;
        let lines = format!("{lines}\ntt.print \" {case} \" {{hex = true, isSigned = array<i32: 0>}} : %r : {ty}\n");
        body += &lines.replace('%', &format!("%case{case}"));
    };
    for ty in ["f16", "bf16", "f32", "f64"] {
        for a in numbers {
            let a = format!("%a = arith.constant {a} : {ty}");
            print(format!("{a}\n%r = arith.negf %a : {ty}"), ty);
            print(format!("{a}\n%r = arith.fptosi %a : {ty} to i32"), "i32");
            for b in numbers {
                let both = format!("{a}\n%b = arith.constant {b} : {ty}");
                for op in ["addf", "subf", "mulf", "divf"] {
                    print(format!("{both}\n%r = arith.{op} %a, %b : {ty}"), ty);
                }
                for predicate in ["oeq", "one", "olt", "uge", "uno"] {
                    let quotient = format!("{both}\n%q = arith.divf %a, %b : {ty}");
                    print(format!("{quotient}\n%r = arith.cmpf {predicate}, %q, %b : {ty}"), "i1");
                }
            }
        }
    }
    let ir = parse(&format!("tt.func public @kernel() {{\n{body}tt.return\n}}"));
    let folded = transformed(&ir, &[Pass::Canonicalize]);
    assert!(!text(&folded).contains("arith.mulf"));
    assert_same(&ir, &folded, &[], &[]);
}
