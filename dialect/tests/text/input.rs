//! What does not change the meaning of a text.

use warploom_dialect::{PrintOptions, parse, verify_all};

use crate::{refusal, reprint};

const KERNEL: &str = include_str!("../../../tests/corpus/ttir/route.ttir");

fn plain(text: &str) -> String {
    reprint(text, PrintOptions::default()).unwrap()
}

#[test]
fn line_ends_marks_and_comments_change_nothing() {
    let variants = [
        KERNEL.replace('\n', "\r\n"),
        format!("\u{feff}{KERNEL}"),
        KERNEL.replace("  ", "\t"),
        KERNEL.replace('\n', " // größer ≥ 矩阵 \"\n"),
        KERNEL.trim_end().to_owned(),
        format!("{KERNEL}// no line break"),
        KERNEL.replace('\n', " "),
        format!("{KERNEL}{{-# external_resources: {{ pipeline: \"a(b{{c}}) #-}}\" }} #-}}"),
    ];
    for variant in variants {
        assert_eq!(plain(&variant), plain(KERNEL));
    }
}

#[test]
fn strings_keep_their_bytes() {
    let printed = plain("tt.func @f(%c: i1) { tt.assert %c, \"é\\\"\\\\\\n\\41\" : i1\n tt.return }");
    assert!(printed.contains(r#""\C3\A9\22\\\0AA""#), "{printed}");
}

#[test]
fn a_module_is_implied_around_anything_but_one_module() {
    assert_eq!(plain(""), "module {\n}\n");
    assert_eq!(plain("tt.func private @f()"), "module {\n  tt.func private @f()\n}\n");
    assert_eq!(plain("module @a {} module {}"), "module {\n  module @a {\n  }\n  module {\n  }\n}\n");
}

#[test]
fn an_op_without_a_location_gets_its_own_place() {
    let text = "\u{feff}tt.func @f() {\r\n\t%a = arith.constant 1 : i32\r\n  tt.return loc(\"k.py\":7:4)\r\n}";
    let ir = parse(text, "in.mlir").unwrap();
    let places: Vec<_> = (ir.root().descendants(&ir).into_iter())
        .map(|op| {
            let (location, position) = (op.location(&ir), op.location(&ir).loc.file_position(&ir).unwrap());
            assert!(text[location.offset.unwrap() as usize..].starts_with(op.name(&ir)));
            format!("{}:{}:{}", position.file, position.line, position.column)
        })
        .collect();
    assert_eq!(places, ["in.mlir:1:1", "in.mlir:2:7", "k.py:7:4"]);
}

#[test]
fn a_verifier_error_names_the_source_line() {
    let error = refusal(&KERNEL.replace("{end = 16 : i32", "{end = 15 : i32"));
    assert_eq!(error.origin.map(|origin| (origin.file, origin.line)), Some(("kernels.py".into(), 171)));
}

#[test]
fn each_function_reports_its_own_error() {
    let ir = parse("tt.func @a() -> i1 { tt.return } tt.func @b() { tt.return } tt.func @c() -> i8 { tt.return }", "");
    assert_eq!(verify_all(&ir.unwrap()).unwrap_err().len(), 2);
}

/// A value from block `from` may be used in block `to` exactly when removing `from` cuts `to` off from the entry.
#[test]
fn dominance_agrees_with_its_definition() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let count = random.usize(3..9);
        let edges: Vec<[usize; 2]> = (0..count).map(|_| [(); 2].map(|()| random.usize(1..count))).collect();
        let reaches = |to: usize, without: Option<usize>| {
            let mut seen = vec![0];
            for index in 0..count {
                for next in seen.get(index).map_or([0; 2], |&block| edges[block]) {
                    seen.extend(Some(next).filter(|next| Some(*next) != without && !seen.contains(next)));
                }
            }
            seen.contains(&to)
        };
        let (from, to) = (random.usize(1..count), random.usize(1..count));
        if from == to || !reaches(to, None) {
            continue;
        }
        let mut text = String::from("tt.func @f(%c: i1) {\n");
        for (block, [yes, no]) in edges.iter().enumerate() {
            let label = if block == 0 { String::new() } else { format!("^b{block}:") };
            let used = if block == to { format!("%v{from}") } else { "%c".into() };
            text += &format!("{label} %v{block} = arith.xori {used}, %c : i1 cf.cond_br %c, ^b{yes}, ^b{no}\n");
        }
        text += "}";
        assert_eq!(reprint(&text, PrintOptions::default()).is_ok(), !reaches(to, Some(from)), "{text}");
    }
}
