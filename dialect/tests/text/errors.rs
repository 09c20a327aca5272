//! Each line of `errors.txt` is wrong input, then ` ==> ` and part of the message. `§` marks where the error points.

use crate::refusal;

const ALIASES: &str = "
#row = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>
#column = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#v2 = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 8]}>
#v3 = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
#nvmma = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#tmem = #ttng.tensor_memory_encoding<blockM = 64, blockN = 64, unpacked = true>
#smem = #ttg.shared_memory
!v = tensor<4xf32>
!m = tensor<4x8xf32>
!block = !tt.ptr<tensor<4x8xf32>>
!desc = !tt.tensordesc<tensor<4x8xf32>>
!rows = tensor<64x64xf16, #row>
!acc = tensor<64x64xf32, #v3>
!tile = !ttg.memdesc<64x64xf16, #nvmma, #smem>
!plain = !ttg.memdesc<64x64xf16, #plain, #smem, mutable>
!ring = !ttg.memdesc<3x64x64xf16, #nvmma, #smem, mutable>
!tmem = !ttg.memdesc<64x64xf32, #tmem, #ttng.tensor_memory>
";

/// The text around a case, by the heading of its section.
fn frame(section: &str) -> (&str, &str) {
    match section {
        "top level" => ("", ""),
        "in a TTIR function" => (
            "tt.func @f(%c: i1, %i: i32, %l: i64, %x: f32, %p: !tt.ptr<f32>, %v: !v, %m: !m, %k: tensor<4xi32>, \
             %bytes: tensor<32x32xi8>, %block: !block, %desc: !desc) {\n",
            "\ntt.return }",
        ),
        "in a TTGIR function" => (
            "module attributes {\"ttg.num-warps\" = 4 : i32} { tt.func @f(%c: i1, %i: i32, %rows: !rows, %acc: !acc, \
             %bytes: tensor<64x64xi8, #row>, %tile: !tile, %plain: !plain, %ring: !ring, %tmem: !tmem) {\n",
            "\ntt.return } }",
        ),
        _ => panic!("no such section: {section}"),
    }
}

#[test]
fn each_fault_has_its_place_and_its_cause() {
    let (mut before, mut after) = frame("top level");
    let mut wrong = Vec::new();
    for line in include_str!("errors.txt").lines().filter(|line| !line.is_empty()) {
        if let Some(section) = line.strip_prefix("== ") {
            (before, after) = frame(section);
            continue;
        }
        let (case, expected) = line.split_once(" ==> ").expect(line);
        let marked = format!("{ALIASES}{before}{case}{after}");
        let error = refusal(&marked.replace('§', ""));
        let offset = marked.find('§').expect(line) as u32;
        if !error.message.contains(expected) || error.offset != Some(offset) {
            wrong.push(format!(
                "{line}\n  gave, {:?} bytes off: {error}",
                error.offset.map(|at| at as i32 - offset as i32)
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
