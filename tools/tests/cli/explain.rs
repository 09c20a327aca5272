//! What `explain` says is held to the PTX that `compile` writes, and its advice is tried.

mod advice;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{Folder, SHIFT, assert_contains};

/// Files of this version must stay true to their readers: never edit it, add another.
const VERSION_1: &str = include_str!("inputs/explain-v1.json");

fn with_corpus(name: &str) -> Folder {
    let (folder, path) = (Folder::new(), format!("{}/../tests/corpus/ttir/{name}.ttir", env!("CARGO_MANIFEST_DIR")));
    folder.write("k.ttir", std::fs::read(path).unwrap());
    folder
}

/// `ALIGNED` stands for the promise of a multiple of 16.
fn with_kernel(source: &str) -> Folder {
    let folder = Folder::new();
    folder.write("k.ttir", source.replace("ALIGNED", "{tt.divisibility = 16 : i32}"));
    folder
}

fn explain(folder: &Folder, flags: &str) -> Value {
    serde_json::from_str(&folder.succeeds(&format!("explain k.ttir {flags} --json")).0).unwrap()
}

fn each<'a>(list: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    list.as_array().unwrap().iter().map(move |item| &item[field])
}

/// The bytes that each `ld.global`, `st.global` or `cp.async` of the PTX moves.
fn widths_in(ptx: &str, instruction: &str) -> BTreeSet<u64> {
    let width = |line: &str| {
        let name = line.split_whitespace().find(|word| word.starts_with(instruction))?;
        if instruction == "cp.async.c" {
            return line.split(", ").nth(2).and_then(|bytes| bytes.trim_end_matches(';').parse().ok());
        }
        let lanes = name.split('.').find_map(|part| part.strip_prefix('v')?.parse().ok()).unwrap_or(1);
        Some(lanes * name.rsplit('.').next()?[1..].parse::<u64>().unwrap() / 8)
    };
    ptx.lines().filter_map(width).collect()
}

#[test]
fn it_agrees_with_the_ptx() {
    let cases = [
        ("matmul_bf16_wide", "--num-warps 8"),
        ("matmul_bf16_wide", "--num-warps 8 --no-specialize --num-stages 2"),
        ("matmul_f16_odd", "--target sm_80"),
        ("matmul_f32_ieee", "--target sm_75 --num-stages 1"),
        ("int4_decode", ""),
        ("causal_attention", "--target sm_89 --num-stages 2"),
        ("scaled_mxfp8_mxfp8", "--target sm_100"),
        ("rms_norm", ""),
    ];
    for (name, flags) in cases {
        let folder = with_corpus(name);
        folder.succeeds(&format!("compile k.ttir {flags} -o k.ptx"));
        let (report, ptx) = (explain(&folder, flags), folder.text("k.ptx"));
        let launch: Value = serde_json::from_str(&folder.text("k.json")).unwrap();
        assert_eq!(report["shared_memory"]["bytes"], launch["shared"], "{name}");
        let warps = ["num_warps", "producer_warps"].map(|field| report[field].as_u64().unwrap());
        assert_eq!(launch["num_warps"], warps[0] + warps[1], "{name}");

        let source = folder.text("k.ttir");
        let lines_with =
            |op: &'static str| (1..).zip(source.lines()).filter(move |(_, line)| line.contains(op)).map(|(n, _)| n);
        for (list, op) in [("dots", " tt.dot"), ("loads", " tt.load "), ("stores", " tt.store ")] {
            let lines: Vec<u64> = each(&report[list], "place").map(|place| place["line"].as_u64().unwrap()).collect();
            assert_eq!(lines, lines_with(op).collect::<Vec<u64>>(), "{name}: {list}");
        }
        each(&report["dots"], "instruction").for_each(|it| assert_contains(&ptx, &[it.as_str().unwrap()]));

        let widths = |list: &str, method: &str| -> BTreeSet<u64> {
            let accesses = report[list].as_array().unwrap().iter().filter(|access| access["method"] == method);
            let both = |access: &Value| [access["width_bytes"].as_u64(), access["aligned_width_bytes"].as_u64()];
            accesses.flat_map(both).flatten().collect()
        };
        let uses_tma = each(&report["loads"], "method").any(|method| method == "copy_engine");
        assert_eq!(uses_tma, ptx.contains("cp.async.bulk.tensor"), "{name}");
        if !uses_tma {
            assert_eq!(widths("loads", "threads"), widths_in(&ptx, "ld.global"), "{name}");
            assert_eq!(widths("loads", "cp_async"), widths_in(&ptx, "cp.async.c"), "{name}");
            assert_eq!(widths("stores", "threads"), widths_in(&ptx, "st.global"), "{name}");
        }
    }
}

#[test]
fn a_row_that_is_loaded_once_is_described_for_buffers_that_are_apart() {
    let report = explain(&with_kernel(include_str!("../../../tests/lit/rows/load-early.mlir")), "");
    let (loads, store) = (report["loads"].as_array().unwrap(), &report["stores"][0]);
    assert!(loads.iter().chain([store]).all(|access| access["pipelining"] == "none"), "{report}");
    assert_eq!([&loads[0]["loop_depth"], &store["loop_depth"]], [0, 0]);
    assert_contains(&loads[1]["remarks"].to_string(), &["only runs where buffers may overlap"]);
    // Stages would only keep the loop from being unrolled.
    assert!(!report["advice"].to_string().contains("num_stages"), "{report}");
}

#[test]
fn fma_operands_are_where_the_ptx_has_them() {
    for (name, storage) in [("matmul_tf32", "shared_memory"), ("matmul_f16_tn", "registers")] {
        let (folder, flags) = (with_corpus(name), "--target sm_75 --num-stages 2");
        // Turing has tensor cores for f16, and none for bf16.
        folder.write("k.ttir", folder.text("k.ttir").replace("f16", "bf16"));
        let (report, ptx) = (explain(&folder, flags), folder.succeeds(&format!("compile k.ttir {flags}")).0);
        let dot = &report["dots"][0];
        // Operands in registers have every multiplication written out.
        let products = dot["accumulator"]["registers"].as_u64().unwrap() * dot["k"].as_u64().unwrap();
        let is_rolled = (ptx.matches("fma.rn.f32").count() as u64) < products;
        assert_eq!(is_rolled, storage == "shared_memory", "{name}");
        for operand in [&dot["a"], &dot["b"]] {
            assert_eq!((&operand["storage"], operand["registers"] == 0), (&json!(storage), is_rolled), "{name}");
        }
        assert_eq!(report.to_string().contains("ldmatrix"), ptx.contains("ldmatrix"), "{name}");
        assert!(!is_rolled || each(&report["conversions"], "users").all(|users| users[0] != "tt.dot"));
    }
    let text = with_corpus("matmul_f32_ieee").succeeds("explain k.ttir").0;
    assert_contains(&text, &["A in shared memory, B in shared memory, accumulator in 32 registers"]);
}

#[test]
fn atomics_are_as_wide_as_in_the_ptx() {
    for (kind, ty, target, bytes) in [
        ("fadd", "f32", "sm_90", 16),
        ("fadd", "f32", "sm_80", 4),
        ("fadd", "f16", "sm_90", 16),
        ("fadd", "f16", "sm_80", 4),
        ("fadd", "f64", "sm_90", 8),
        ("max", "i32", "sm_90", 4),
    ] {
        let folder = with_kernel(&format!(
            "tt.func public @k(%x: !tt.ptr<{ty}> ALIGNED, %value: {ty}) {{
              %range = tt.make_range {{start = 0 : i32, end = 1024 : i32}} : tensor<1024xi32>
              %xs = tt.splat %x : !tt.ptr<{ty}> -> tensor<1024x!tt.ptr<{ty}>>
              %at = tt.addptr %xs, %range : tensor<1024x!tt.ptr<{ty}>>, tensor<1024xi32>
              %values = tt.splat %value : {ty} -> tensor<1024x{ty}>
              %old = tt.atomic_rmw {kind}, relaxed, gpu, %at, %values
                : (tensor<1024x!tt.ptr<{ty}>>, tensor<1024x{ty}>) -> tensor<1024x{ty}>
              tt.return
            }}"
        ));
        let report = explain(&folder, &format!("--target {target}"));
        let atomic = &report["atomics"][0];
        assert_eq!((&atomic["operation"], &atomic["width_bytes"]), (&json!(kind), &json!(bytes)));
        assert_eq!((&report["stores"], &report["advice"]), (&json!([]), &json!([])));
        let ptx = folder.succeeds(&format!("compile k.ttir --target {target}")).0;
        assert_eq!(
            ptx.matches("red.").count() * bytes,
            ty[1..].parse::<usize>().unwrap(),
            "8 elements in each thread: {ptx}"
        );
        let text = folder.succeeds(&format!("explain k.ttir --target {target}")).0;
        assert_contains(&text, &[&format!("1024 {ty} in `"), &format!("atomic {kind}, {bytes} bytes at a time")]);
    }
}

#[test]
fn a_call_into_triton_is_placed_in_the_users_code() {
    let library = r#""inner"("lib/triton/language/standard.py":1:2)"#;
    for (loc, name, source) in [
        (format!(r#"callsite({library} at "total"("k.py":3:4))"#), "total", "k.py:3:4"),
        (format!(r#"callsite({library} at callsite("part"("own.py":5:6) at "k.py":3:4))"#), "part", "own.py:5:6"),
        (format!(r#"callsite(callsite({library} at "part"("own.py":5:6)) at "k.py":3:4)"#), "part", "own.py:5:6"),
        (library.into(), "inner", "lib/triton/language/standard.py:1:2"),
    ] {
        let store = format!("tt.store %x, %v : !tt.ptr<f32> loc({loc})");
        let folder = with_kernel(&format!("tt.func public @k(%x: !tt.ptr<f32>, %v: f32) {{\n{store}\ntt.return\n}}"));
        let place = &explain(&folder, "")["stores"][0]["place"];
        assert_eq!((&place["name"], &place["source"]), (&json!(name), &json!(source)));
    }
}

#[test]
fn each_load_that_keeps_tma_away_says_why() {
    let report = explain(&with_corpus("matmul_f16_odd"), "");
    assert_eq!(each(&report["loads"], "remarks").filter(|it| it.to_string().contains("no producer warp")).count(), 2);
}

#[test]
fn each_kind_of_pipelining_is_told_apart() {
    let folder = with_corpus("matmul_f16_nn");
    for (flags, pipelining, slots) in [
        ("--num-stages 4", "producer", json!(4)),
        ("--num-stages 4 --no-specialize", "ring", json!(4)),
        ("--num-stages 4 --target sm_80", "ring", json!(3)),
        ("--num-stages 1", "none", json!(null)),
    ] {
        let load = &explain(&folder, flags)["loads"][0];
        assert_eq!(
            (&load["pipelining"], &load["slots"], &load["parameter"]),
            (&json!(pipelining), &slots, &json!("a"))
        );
    }
    assert_contains(&folder.succeeds("explain k.ttir --num-stages 1").0, &["not pipelined", "--num-stages 2"]);
    assert!(each(&explain(&with_corpus("block_fp8"), "")["loads"], "pipelining").any(|it| it == "registers"));
}

#[test]
fn a_slower_instruction_has_its_reason() {
    for (name, flags, phrases) in [
        ("matmul_f16_nn", "--num-warps 2", &["wgmma is not used: it needs 4 warps, not 2", "--num-warps 4"][..]),
        ("matmul_f32_ieee", "", &["fma.rn.f32", "rounds f32 to tf32", "tf32x3"]),
        ("matmul_f64", "", &["mma.sync", "wgmma is not used: it has no form for f64"]),
        ("matmul_f64", "--target sm_86 --num-stages 2", &["no faster for f64"]),
        ("matmul_tf32", "--target sm_75 --num-stages 1", &["only f16 and int8"]),
        ("matmul_tf32x3", "", &["split into 3 products"]),
        (
            "scaled_mxfp4_bf16",
            "--target sm_100",
            &["block scaling in tcgen05.mma is not used", "convert the operands to bf16"],
        ),
        ("scaled_mxfp4_mxfp4", "--target sm_100 --num-ctas 2", &["only outside clusters", "use --num-ctas 1"]),
        (
            "scaled_mxfp4_bf16",
            "--target sm_120 --num-stages 2",
            &["block scaling in mma.sync is not used: it needs two matrices of fp8 or fp4"],
        ),
        ("int4_decode", "", &["wgmma", "computed transposed"]),
    ] {
        assert_contains(&with_corpus(name).succeeds(&format!("explain k.ttir {flags}")).0, phrases);
    }
}

#[test]
fn a_descriptor_that_loses_tma_says_why() {
    let folder = with_corpus("persistent_bf16");
    assert_contains(&folder.succeeds("explain k.ttir --num-warps 8 --target sm_80").0, &["this GPU has no TMA"]);
    folder.write(
        "k.ttir",
        folder.text("k.ttir").replacen("%dc_1[%12, %13]", "%dc_1[%12, %M]", 1).replacen(
            "%M: i32 {tt.divisibility = 16 : i32}",
            "%M: i32",
            1,
        ),
    );
    let report = explain(&folder, "--num-warps 8");
    assert_eq!(
        (&report["loads"][0]["method"], &report["stores"][0]["method"]),
        (&json!("copy_engine"), &json!("threads"))
    );
    assert_contains(&report["advice"].to_string(), &["use tl.multiple_of on the last index"]);
}

#[test]
fn the_promises_that_it_asks_for_are_enough_and_needed() {
    let folder = with_corpus("matmul_f16_odd");
    let (source, load) =
        (folder.text("k.ttir"), |folder: &Folder| explain(folder, "--target sm_80")["loads"][0].clone());
    let narrow = load(&folder);
    assert_eq!(narrow["width_bytes"], 2);
    let change = each(&narrow["remarks"], "change").find_map(Value::as_str).unwrap();
    let names: Vec<&str> = change.split('`').skip(1).step_by(2).collect();
    assert_eq!(names, ["K", "a_m"]);
    for promised in [&names[..], &names[..1], &names[1..]] {
        let promise = |text: String, name| {
            text.replacen(&format!("%{name}: i32"), &format!("%{name}: i32 {{tt.divisibility = 16 : i32}}"), 1)
        };
        folder.write("k.ttir", promised.iter().fold(source.clone(), promise));
        assert_eq!(load(&folder)["width_bytes"], if promised == names { 16 } else { 2 });
    }
}

#[test]
fn a_kernel_that_overflows_is_explained() {
    let (folder, flags) = (with_corpus("matmul_bf16_wide"), "--num-warps 8 --num-stages 8 --no-specialize");
    folder.fails(&format!("compile k.ttir {flags}"), &["shared memory"]);
    let report = explain(&folder, flags);
    assert_eq!(
        (&report["shared_memory"]["fits"], &report["shared_memory"]["limit"]),
        (&json!(false), &json!(227 * 1024))
    );
    let rings: Vec<_> = each(&report["shared_memory"]["buffers"], "bytes").take(2).collect();
    assert_eq!(rings, [8 * 128 * 64 * 2, 8 * 64 * 256 * 2]);
    assert_contains(report["dots"][0]["instruction"].as_str().unwrap(), &["m64n256k16"]);
    assert_contains(report["advice"][0]["change"].as_str().unwrap(), &["--num-stages 4"]);
    folder.succeeds("compile k.ttir --num-warps 8 --num-stages 4 --no-specialize");
    assert_contains(&folder.succeeds(&format!("explain k.ttir {flags} --html")).0, &["the limit, 227 KiB"]);
}

/// PTX manual, "Matrix Fragments for mma.m16n8k16": lane `4 * g + t` holds row `g`, columns `2 * t` and `2 * t + 1` in
/// its first two registers, and the same of row `g + 8` in the next two.
#[test]
fn the_accumulator_is_drawn_as_the_manual_has_it() {
    let folder = with_corpus("matmul_f16_nn");
    let report = explain(&folder, "--target sm_80");
    let number = report["dots"][0]["accumulator"]["layout"].as_u64().unwrap();
    let layout = &report["layouts"][number as usize];
    assert_eq!(layout["lane"], json!([[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]]));
    assert_eq!(layout["register"].as_array().unwrap()[..2], [json!([0, 1]), json!([8, 0])]);

    let page = folder.succeeds("explain k.ttir --target sm_80 --html").0;
    let figure = page.split(&format!("<figure id=\"layout-{number}\">")).nth(1).unwrap();
    for (row, line) in figure.lines().filter(|line| line.starts_with("<tr>")).take(16).enumerate() {
        for (pair, cell) in line.split("<td").skip(1).take(4).enumerate() {
            let first = row / 8 * 2;
            assert_contains(cell, &[&format!(">T{}<small>r{first}–{}<", row % 8 * 4 + pair, first + 1)]);
        }
    }
    assert!(figure.contains("<tr><th>15<td"));
}

#[test]
fn a_conversion_has_its_route_and_its_scratch_space() {
    let report = explain(&with_corpus("matmul_f16_nn"), "--target sm_80");
    let conversion = report["conversions"].as_array().unwrap().last().unwrap();
    assert_eq!((&conversion["method"], &conversion["users"]), (&json!("shared_memory"), &json!(["tt.store"])));
    assert_eq!(conversion["from"], report["dots"][0]["accumulator"]["layout"]);
    assert_eq!(conversion["to"], report["stores"][0]["layout"]);
    let scratch = report["shared_memory"]["buffers"].as_array().unwrap().last().unwrap();
    assert_eq!((&scratch["purpose"], &scratch["bytes"]), (&json!("conversion"), &conversion["scratch_bytes"]));
}

#[test]
fn names_stay_text() {
    let hostile = r#"</title></style><script>alert(1)</script><img src=x onerror='a&b'>\22\1B[2J\0A\E2\80\AE"#;
    let folder = with_corpus("matmul_f16_odd");
    let plain = folder.succeeds("explain k.ttir --html").0;
    let source = folder.text("k.ttir").replace("loc(\"", &format!("loc(\"{hostile}"));
    folder.write("<b>&.ttir", &source);

    let page = folder.succeeds("explain <b>&.ttir --html").0;
    assert_contains(&page, &["&lt;script&gt;alert(1)", "onerror=&#39;a&amp;b&#39;&gt;&quot;", "&lt;b&gt;&amp;.ttir"]);
    let markup = |page: &str| page.matches(['<', '>', '"', '\'']).collect::<String>();
    assert!(markup(&page) == markup(&plain));
    assert!(!["<script", "src=\"", "url(", "href=\"h"].iter().any(|fetch| page.contains(fetch)));

    let text = folder.succeeds("explain <b>&.ttir").0;
    assert!(text.contains("<script>") && !text.contains(['\u{1b}', '\u{202e}']));
    assert_eq!(text.lines().count(), folder.succeeds("explain k.ttir").0.lines().count());
    let report: Value = serde_json::from_str(&folder.succeeds("explain <b>&.ttir --json").0).unwrap();
    assert!(report["loads"][0]["parameter"].as_str().unwrap().ends_with("\"\u{1b}[2J\n\u{202e}a"));
}

/// The path and the type of each value that is not null.
fn fields(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| fields(item, &format!("{path}[]"), found)),
        Value::Object(items) => items.iter().for_each(|(key, item)| fields(item, &format!("{path}.{key}"), found)),
        Value::Null => {}
        _ => _ = found.insert(format!("{path}: {:?}", std::mem::discriminant(value))),
    }
}

#[test]
fn version_1_keeps_its_fields() {
    let (mut then, mut now) = (BTreeSet::new(), BTreeSet::new());
    fields(&serde_json::from_str(VERSION_1).unwrap(), "", &mut then);
    let report = explain(&with_corpus("matmul_f16_odd"), "--target sm_80");
    fields(&report, "", &mut now);
    assert_eq!((&report["version"], then.difference(&now).next()), (&json!(1), None));
}

#[test]
fn files_are_written_whole_or_not_at_all() {
    let folder = Folder::new();
    assert_eq!(folder.succeeds("explain shift.ttir --json k.json --html k.html").0, "");
    assert_eq!(folder.text("k.json"), folder.succeeds("explain shift.ttir --json").0);
    assert!(folder.text("k.html").ends_with("</html>\n"));

    folder.fails("explain shift.ttir --json --html", &["the same place"]);
    folder.fails("explain shift.ttir --num-warps 3 --html new.html", &["power of two"]);
    // An error from deep in the pipeline still has its own line.
    let unlowerable = SHIFT.replace("tt.return", "%unit = arith.constant 1.0 : f32\n%odd = tt.extern_elementwise %unit {libname = \"\", libpath = \"\", pure = false, symbol = \"unheard_of\"} : (f32) -> f32\ntt.return");
    let line = 1 + unlowerable.lines().position(|line| line.contains("unheard_of")).unwrap();
    folder.write("bad.ttir", unlowerable);
    folder.fails("explain bad.ttir --html new.html", &[&format!("bad.ttir:{line}:"), "unheard_of"]);
}
