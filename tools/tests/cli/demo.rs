//! The commands that bring their own kernels.

use crate::{Folder, assert_contains, gpu_for, streams_of_success};

#[test]
fn the_demo_names_the_instruction_of_its_target() {
    let folder = Folder::new();
    let (hopper, device) = folder.succeeds("demo");
    assert_contains(&device, &["running on the simulator"]);
    assert_contains(&hopper, &["sm_90", "wgmma.mma_async", "e-3 against float64", "compile time"]);
    assert_contains(&folder.succeeds("demo --device sim --target sm_80").0, &["mma.sync.aligned.m16n8k16"]);
}

#[test]
fn bench_runs_what_it_can_without_a_gpu() {
    let folder = Folder::new();
    let (table, notes) = folder.succeeds("bench --tile 64x128x64:4:2 --json report.json");
    assert_contains(&table, &["64x128x64:4:2", "bytes of PTX"]);
    assert_contains(&notes, &["skipped"]);
    let report: serde_json::Value = serde_json::from_str(&folder.text("report.json")).unwrap();
    assert!(report["compile"]["rows"][0]["milliseconds"].as_f64().unwrap() > 0.0);
    assert!(report.get("dense").is_none());

    folder.fails("bench dense", &["no GPU is available"]);
    folder.fails("bench compile --tile 64x128x64:3:2", &["1 of the rows above failed"]);
    folder.fails("bench dense --shape 100x128x128", &["multiples of 16"]);
    folder.fails("bench dense --tile 32x32x32:4:3", &["128x256x64"]);
}

#[test]
fn bench_checks_a_kernel_before_it_times_it() {
    if !gpu_for("bench_checks_a_kernel_before_it_times_it") {
        return;
    }
    let folder = Folder::new();
    let bench = |choice: &str| folder.command(&format!("bench dense --shape 256x256x128 {choice}")).output().unwrap();
    assert_contains(&streams_of_success(bench("--tile 64x128x64:4:2")).0, &["TFLOP/s"]);

    // With the wrong block the grid is too small, and part of C is never written.
    folder.write("k.ttir", include_str!("../../../bench/kernels/matmul_bf16_64x128x64.ttir"));
    folder.succeeds("compile k.ttir --target sm_80 -o k.ptx");
    let wrong = bench("--variant 128x128=k.ptx");
    assert_eq!(wrong.status.code(), Some(1));
    assert_contains(&String::from_utf8_lossy(&wrong.stdout), &["never written"]);
}
