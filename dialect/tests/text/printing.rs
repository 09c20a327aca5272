//! The files in `fixtures` are Triton's own output: 3.5.1's, unless the name gives another release.

use warploom_dialect::ops::Opcode;
use warploom_dialect::{PrintOptions, Type, parse, print};

use crate::exercise::{exercise, options};
use crate::{files, reprint, valid_inputs};

fn assert_same_lines(name: &str, ours: &str, theirs: &str) {
    for (number, (ours, theirs)) in ours.lines().zip(theirs.lines()).enumerate() {
        assert_eq!(ours, theirs, "{name}:{}", number + 1);
    }
    assert_eq!(ours.trim_end().lines().count(), theirs.trim_end().lines().count(), "{name}");
}

#[test]
fn prints_what_triton_prints() {
    for (name, text) in files("tests/fixtures").into_iter().filter(|(name, _)| !name.contains("respelled")) {
        let is_located = name.contains("located");
        let generic = name.contains("generic");
        let options = PrintOptions { generic, debug_info: is_located, source_names: is_located, local_scope: false };
        assert_same_lines(&name, &reprint(&text, options).unwrap_or_else(|error| panic!("{name}: {error}")), &text);
    }
}

#[test]
fn generic_and_custom_form_say_the_same() {
    let fixtures = files("tests/fixtures");
    for (name, generic) in fixtures.iter().filter(|(name, _)| name.contains(".generic")) {
        let custom = &fixtures.iter().find(|file| file.0 == name.replace(".generic", "")).unwrap().1;
        assert_same_lines(name, &reprint(generic, PrintOptions::default()).unwrap(), custom);
        assert_same_lines(
            name,
            &reprint(custom, PrintOptions { generic: true, ..Default::default() }).unwrap(),
            generic,
        );
    }
}

#[test]
fn printing_is_a_fixed_point() {
    for (index, (name, text)) in valid_inputs().into_iter().enumerate() {
        for flags in [0, 3, index] {
            assert!(exercise(&text, options(flags)), "{name}");
        }
    }
}

#[test]
fn the_manual_lists_every_op() {
    let manual = include_str!("../../../docs/ir.md");
    for opcode in Opcode::ALL.iter().filter(|&&opcode| opcode != Opcode::Unregistered) {
        let (dialect, name) = opcode.name().split_once('.').unwrap();
        let mut rows = manual.lines().filter(|line| line.starts_with(&format!("| `{dialect}` |")));
        assert!(rows.any(|row| row.contains(&format!("`{name}`"))), "docs/ir.md does not list {}", opcode.name());
    }
}

#[test]
fn later_spellings_become_those_of_3_5() {
    let later = r#"tt.func @f(%p: !tt.ptr<f16, "constant">, %d: !tt.tensordesc<8x16xsi32>) {
        %x = tt.load %p {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_normal>}
            : !tt.ptr<f16, "constant">
        tt.return }"#;
    let printed = reprint(later, PrintOptions::default()).unwrap();
    assert!(printed.contains("(%arg0: !tt.ptr<f16>, %arg1: !tt.tensordesc<tensor<8x16xsi32>>)"), "{printed}");
    assert!(printed.contains("tt.load %arg0 cacheModifier = cg : !tt.ptr<f16>"), "{printed}");
}

#[test]
fn the_steps_of_a_cluster_become_counts() {
    for (steps, ctas, split, order) in [
        ("[0, 1]", [1, 2], [1, 2], [1, 0]),
        ("[1, 0], [2, 0]", [4, 1], [4, 1], [1, 0]),
        ("[0, 0]", [2, 1], [1, 1], [1, 0]),
        ("[1, 0], [0, 1]", [2, 2], [2, 2], [0, 1]),
        ("[0, 0], [1, 0]", [2, 2], [2, 1], [1, 0]),
        ("[0, 1], [0, 0], [1, 0]", [2, 4], [2, 2], [1, 0]),
    ] {
        let shared = "#ttg.nvmma_shared<{swizzlingByteWidth = 0, transposed = false, elementBitWidth = 8";
        let text = format!("module attributes {{a.b = {shared}, CGALayout = [{steps}]}}>}} {{}}");
        let printed = reprint(&text, PrintOptions::default()).unwrap();
        let counts = format!("CTAsPerCGA = {ctas:?}, CTASplitNum = {split:?}, CTAOrder = {order:?}");
        assert!(printed.contains(&counts), "{steps}: {printed}");
    }
}

#[test]
fn a_column_stride_says_whether_each_element_has_a_column() {
    for (element, stride, unpacked) in [("f32", 1, true), ("f16", 2, true), ("f16", 1, false), ("i8", 4, true)] {
        let encoding = format!("#ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = {stride}>");
        let text = format!(
            r#"module attributes {{"ttg.num-warps" = 4 : i32}} {{
                 tt.func @f(%m: !ttg.memdesc<128x64x{element}, {encoding}, #ttng.tensor_memory>) {{ tt.return }} }}"#
        );
        let printed = reprint(&text, PrintOptions::default()).unwrap();
        assert!(printed.contains(&format!("blockN = 64, unpacked = {unpacked}>")), "{printed}");
    }
}

#[test]
fn a_single_thread_block_has_no_order() {
    let shared = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]";
    let text = format!(
        "module attributes {{a.b = {shared}, CTAsPerCGA = [1, 1], CTASplitNum = [1, 1], CTAOrder = [0, 1]}}>}} {{}}"
    );
    assert!(reprint(&text, PrintOptions::default()).unwrap().starts_with(&format!("#shared = {shared}}}>\n")));
}

#[test]
fn every_narrow_float_reads_back() {
    for (ty, bits) in [("f8E4M3FN", 8), ("f8E5M2", 8), ("f8E4M3FNUZ", 8), ("f8E5M2FNUZ", 8), ("f16", 16), ("bf16", 16)]
    {
        let codes = (0..1u64 << bits).step_by(if bits == 8 { 1 } else { 61 });
        let constants: String = codes.clone().map(|code| format!("arith.constant {code:#x} : {ty}\n")).collect();
        let printed = reprint(&format!("tt.func @f() {{ {constants} tt.return }}"), PrintOptions::default()).unwrap();
        let ir = parse(&printed, "").unwrap();
        let results = ir.root().descendants(&ir).into_iter().flat_map(|op| op.results(&ir));
        assert!(results.map(|value| value.constant_bits(&ir).unwrap()).eq(codes), "{ty}");
    }
}

#[test]
fn invalid_ir_prints_in_generic_form() {
    let mut ir = parse("tt.func @f(%a: i32) { %b = arith.addi %a, %a : i32\n tt.return }", "").unwrap();
    let sum = ir.root().descendants(&ir)[1].result(&ir);
    ir.set_type(sum, Type::F32);
    assert!(print(&ir, &PrintOptions::default()).contains("\"arith.addi\"(%arg0, %arg0)"));
}
