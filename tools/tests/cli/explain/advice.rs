//! Advice is given where following it helps, and only there.

use serde_json::{Value, json};

use super::{each, explain, with_kernel};
use crate::assert_contains;

fn changes(report: &Value) -> Vec<&str> {
    each(&report["advice"], "change").map(|change| change.as_str().unwrap()).collect()
}

/// A loop with no dot over rows of `%x`. Its `body` reads `%at` under `%mask`, and makes `%v`.
fn row_loop(body: &str, attributes: &str) -> Value {
    let kernel = format!(
        "tt.func public @k(%x: !tt.ptr<f32> ALIGNED, %y: !tt.ptr<f32> ALIGNED, %n: i32 ALIGNED) {{
          %c0 = arith.constant 0 : i32
          %step = arith.constant 4096 : i32
          %zero = arith.constant dense<0.0> : ROW
          %one = arith.constant dense<1.0> : ROW
          %range = tt.make_range {{start = 0 : i32, end = 4096 : i32}} : tensor<4096xi32>
          %ns = tt.splat %n : i32 -> tensor<4096xi32>
          %xs = tt.splat %x : !tt.ptr<f32> -> POINTERS
          %product = scf.for %i = %c0 to %n step %step iter_args(%so_far = %one) -> ROW : i32 {{
            %is = tt.splat %i : i32 -> tensor<4096xi32>
            %offsets = arith.addi %is, %range : tensor<4096xi32>
            %mask = arith.cmpi slt, %offsets, %ns : tensor<4096xi32>
            %at = tt.addptr %xs, %offsets : POINTERS, tensor<4096xi32>
            {body}
            %next = arith.mulf %so_far, %v : ROW
            scf.yield %next : ROW
          }} {attributes}
          %ys = tt.splat %y : !tt.ptr<f32> -> POINTERS
          %to = tt.addptr %ys, %range : POINTERS, tensor<4096xi32>
          tt.store %to, %product : POINTERS
          tt.return
        }}"
    );
    let kernel = kernel.replace("ROW", "tensor<4096xf32>").replace("POINTERS", "tensor<4096x!tt.ptr<f32>>");
    explain(&with_kernel(&kernel), "")
}

const STAGES: &str = "{tt.num_stages = 3 : i32}";

#[test]
fn a_fill_is_moved_out_of_the_load_before_the_loop_gets_stages() {
    for attributes in ["", STAGES] {
        let filled = row_loop("%v = tt.load %at, %mask, %one : POINTERS", attributes);
        assert_eq!(changes(&filled), ["load with other=0, then fill with tl.where"]);
    }
    let selected = "%raw = tt.load %at, %mask, %zero : POINTERS
        %v = arith.select %mask, %raw, %one : tensor<4096xi1>, ROW";
    assert_eq!(changes(&row_loop(selected, "")), ["give the loop a `num_stages` of its own, as with tl.range"]);
    assert_eq!(row_loop(selected, STAGES)["loads"][0]["pipelining"], "ring");
}

#[test]
fn stages_let_a_scalar_run_ahead_of_stores() {
    let scalar = "%p = tt.addptr %y, %i : !tt.ptr<f32>, i32
        %s = tt.load %p : !tt.ptr<f32>
        %v = tt.splat %s : f32 -> ROW
        tt.store %at, %v : POINTERS";
    assert_contains(&changes(&row_loop(scalar, "")).concat(), &["give the loop a `num_stages` of its own"]);
    assert_eq!(row_loop(scalar, STAGES)["loads"][0]["pipelining"], "registers");
}

#[test]
fn stages_are_not_advised_where_they_would_change_nothing() {
    for (body, reason) in [
        ("%v = tt.load %at : POINTERS\ntt.store %at, %so_far : POINTERS", "the loop writes the memory that it reads"),
        ("%v = tt.load %at : POINTERS\ngpu.barrier", "the loop synchronises"),
        ("%v = tt.load %at {isVolatile = true} : POINTERS", "it is volatile"),
    ] {
        let report = row_loop(body, "");
        assert_contains(&report["loads"][0]["remarks"].to_string(), &[reason]);
        assert_eq!(report["advice"], json!([]), "{body}");
        assert_eq!(row_loop(body, STAGES)["loads"][0]["pipelining"], "none");
    }
}

/// Two dots of `m` rows in a loop, of which the first feeds the second.
fn chained_dots(m: u32, flags: &str) -> Value {
    let kernel = format!(
        "tt.func public @k(%a: !tt.ptr<f16>, %b: !tt.ptr<f16>, %out: !tt.ptr<f32>, %n: i32) {{
          %c0 = arith.constant 0 : i32
          %c1 = arith.constant 1 : i32
          %zero = arith.constant dense<0.0> : tensor<{m}x32xf32>
          %as = tt.splat %a : !tt.ptr<f16> -> tensor<{m}x32x!tt.ptr<f16>>
          %q = tt.load %as : tensor<{m}x32x!tt.ptr<f16>>
          %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %zero) -> tensor<{m}x32xf32> : i32 {{
            %at = tt.addptr %b, %i : !tt.ptr<f16>, i32
            %bs = tt.splat %at : !tt.ptr<f16> -> tensor<32x32x!tt.ptr<f16>>
            %k = tt.load %bs : tensor<32x32x!tt.ptr<f16>>
            %s = tt.dot %q, %k, %zero : tensor<{m}x32xf16> * tensor<32x32xf16> -> tensor<{m}x32xf32>
            %p = arith.truncf %s : tensor<{m}x32xf32> to tensor<{m}x32xf16>
            %next = tt.dot %p, %k, %acc : tensor<{m}x32xf16> * tensor<32x32xf16> -> tensor<{m}x32xf32>
            scf.yield %next : tensor<{m}x32xf32>
          }}
          %outs = tt.splat %out : !tt.ptr<f32> -> tensor<{m}x32x!tt.ptr<f32>>
          tt.store %outs, %sum : tensor<{m}x32x!tt.ptr<f32>>
          tt.return
        }}"
    );
    explain(&with_kernel(&kernel), &format!("--target sm_80 {flags}"))
}

#[test]
fn a_conversion_between_dots_is_free_once_the_warps_are_along_m() {
    let route = |report: &Value| {
        let mut conversions = report["conversions"].as_array().unwrap().iter();
        conversions.find(|it| it["place"]["op"] == "arith.truncf").map_or(json!("renaming"), |it| it["method"].clone())
    };
    let short = chained_dots(16, "");
    assert_eq!(route(&short), "shared_memory");
    assert_eq!(changes(&short).last(), Some(&"make the tile's M at least 32, or use --num-warps 1"));
    assert_eq!([chained_dots(32, ""), chained_dots(16, "--num-warps 1")].map(|it| route(&it)), ["renaming"; 2]);
}

#[test]
fn a_gather_is_not_told_to_use_a_stride_of_one() {
    // The columns are `%stride` apart, and the loaded indices lie along the rows or along the columns.
    let load = |axis: u32, shape: &str| {
        let kernel = format!(
            "tt.func public @k(%x: !tt.ptr<f32> ALIGNED, %table: !tt.ptr<i32> ALIGNED, %stride: i32) {{
              %range = tt.make_range {{start = 0 : i32, end = 64 : i32}} : tensor<64xi32>
              %tables = tt.splat %table : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
              %entries = tt.addptr %tables, %range : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
              %loaded = tt.load %entries : tensor<64x!tt.ptr<i32>>
              %line = tt.expand_dims %loaded {{axis = {axis} : i32}} : tensor<64xi32> -> tensor<{shape}xi32>
              %indices = tt.broadcast %line : tensor<{shape}xi32> -> tensor<64x64xi32>
              %strides = tt.splat %stride : i32 -> tensor<64xi32>
              %spread = arith.muli %range, %strides : tensor<64xi32>
              %row = tt.expand_dims %spread {{axis = 0 : i32}} : tensor<64xi32> -> tensor<1x64xi32>
              %columns = tt.broadcast %row : tensor<1x64xi32> -> tensor<64x64xi32>
              %offsets = arith.addi %indices, %columns : tensor<64x64xi32>
              %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
              %at = tt.addptr %xs, %offsets : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
              %v = tt.load %at : tensor<64x64x!tt.ptr<f32>>
              tt.store %at, %v : tensor<64x64x!tt.ptr<f32>>
              tt.return
            }}"
        );
        explain(&with_kernel(&kernel), "")["loads"][1]["remarks"][0].clone()
    };
    let gathered = load(0, "1x64");
    assert_contains(gathered["text"].as_str().unwrap(), &["the addresses come from loaded data"]);
    assert_eq!(gathered["change"], json!(null));
    assert_contains(&load(1, "64x1")["change"].to_string(), &["a stride of the constant 1"]);
}
