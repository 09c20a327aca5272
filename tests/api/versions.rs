//! A kernel declares the lowest PTX version that has its target and its instructions. The expected ones are the PTX manual's.

use warploom::{Options, Target};

/// `body` may use `%p`, which points to f32, and `%x`, which it loads from there.
fn version(body: &str, target: Target) -> String {
    // Memory that is loaded through pointers gets no tensor map.
    let load = if body.contains("%x") { "%x = tt.load %p : !tt.ptr<f32>" } else { "" };
    let text = format!(
        "tt.func public @k(%p: !tt.ptr<f32> {{tt.divisibility = 16 : i32}}) {{
           {load}
           {body}
           tt.return
         }}"
    );
    let kernel = warploom::compile(&text, &Options::new(target)).unwrap();
    kernel.ptx().lines().find_map(|line| line.strip_prefix(".version ")).unwrap().into()
}

fn assembly(text: &str) -> String {
    format!(
        r#"%y = tt.elementwise_inline_asm "{text}" {{constraints = "=r,r", packed_element = 1 : i32, pure = true}} %x : f32 -> f32
           tt.store %p, %y : !tt.ptr<f32>"#
    )
}

#[test]
fn a_plain_kernel_needs_only_its_target() {
    use Target::*;
    let versions = [Sm75, Sm80, Sm86, Sm89, Sm90, Sm100, Sm103, Sm110, Sm120, Sm121].map(|target| version("", target));
    assert_eq!(versions, ["6.3", "7.0", "7.1", "7.8", "8.0", "8.6", "8.8", "9.0", "8.7", "8.8"]);
}

#[test]
fn only_instructions_that_are_written_count() {
    let narrowed = "%byte = tt.fp_to_fp %x, rounding = rtne : f32 -> f8E4M3FN
                    %bytes = tt.bitcast %p : !tt.ptr<f32> -> !tt.ptr<f8E4M3FN>";
    let stored = format!("{narrowed}\n tt.store %bytes, %byte : !tt.ptr<f8E4M3FN>");
    assert_eq!(version(narrowed, Target::Sm89), "7.8");
    assert_eq!(version(&stored, Target::Sm89), "8.1");
    assert_eq!(version(&stored, Target::Sm90), "8.0");
    assert_eq!(version("tt.store %p, %x evictionPolicy = evict_last : !tt.ptr<f32>", Target::Sm80), "7.4");
}

/// The `ptxas` of PTX 8.3 and 8.4 takes the stride of a tensor map in another unit.
#[test]
fn a_tensor_map_with_a_stride_needs_8_5() {
    let body = "%zero = arith.constant 0 : i32
        %size = arith.constant 64 : i32
        %stride = arith.constant 64 : i64
        %unit = arith.constant 1 : i64
        %map = tt.make_tensor_descriptor %p, [%size, %size], [%stride, %unit] : <f32>, <tensor<64x64xf32>>
        %ones = arith.constant dense<1.0> : tensor<64x64xf32>
        tt.descriptor_store %map[%zero, %zero], %ones : !tt.tensordesc<tensor<64x64xf32>>, tensor<64x64xf32>";
    assert_eq!(version(body, Target::Sm90), "8.5");
}

#[test]
fn assembly_gets_tritons_version_unless_it_is_known_to_be_older() {
    let plain = assembly("{ .reg .b32 t; mov.u32 t, %tid.x; tanh.approx.f32 $0, $1; }");
    assert_eq!(version(&plain, Target::Sm80), "8.0");
    assert_eq!(version(&plain, Target::Sm100), "8.7");
    assert_eq!(version(&assembly("cvt.rna.satfinite.tf32.f32 $0, $1;"), Target::Sm80), "8.1");
    assert_eq!(version(&assembly("{ .reg .b128 wide; } mov.b32 $0, $1;"), Target::Sm80), "8.3");
    assert_eq!(version(&assembly("mov.b32 $0, $1; again:fence.acquire.gpu;"), Target::Sm90), "8.7");
}
