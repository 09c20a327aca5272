//! `warploom fuzz`

use crate::{Folder, assert_contains, gpu_for, streams_of_success};

#[test]
fn generated_kernels_agree_in_the_simulator() {
    assert_contains(&Folder::new().succeeds("fuzz --seed 0 --count 300").0, &["300 of 300 kernels agree"]);
}

#[test]
fn generated_kernels_agree_on_the_gpu() {
    if gpu_for("generated_kernels_agree_on_the_gpu") {
        let output = Folder::new().command("fuzz --seed 0 --count 50 --device gpu").output().unwrap();
        assert_contains(&streams_of_success(output).0, &["50 of 50 kernels agree"]);
    }
}

#[test]
fn a_saved_kernel_runs_by_its_command() {
    let folder = Folder::new();
    folder.succeeds("fuzz --seed 7 --count 1 --target sm_80 --keep --out saved");
    let command = folder.text("saved/7.sh");
    assert_contains(&command, &["--target sm_80"]);
    folder.succeeds(command.strip_prefix("warploom").unwrap());
    assert!(folder.path("saved/7.out.safetensors").exists());
}

#[test]
fn the_command_of_a_saved_kernel_has_its_aliases() {
    let folder = Folder::new();
    folder.output("fuzz --seed 7 --count 1 --only aliased --keep --out saved");
    let command = folder.text("saved/7.sh");
    assert_contains(&command, &["--alias "]);
    folder.succeeds(command.strip_prefix("warploom").unwrap());
}
