//! What the commands may replace, and what they leave behind.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::mm::{floats, holding};
use crate::{Folder, SHIFT, assert_contains, streams_of_success};

impl Folder {
    /// Runs a line of `sh`, in which `$0` is the command.
    fn shell(&self, line: &str) -> std::process::Output {
        Command::new("sh").args(["-c", line, env!("CARGO_BIN_EXE_warploom")]).current_dir(&self.0).output().unwrap()
    }

    fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o7777
    }

    fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }
}

#[test]
fn no_command_replaces_its_input_under_any_name() {
    let folder = holding(&[("a", floats(&[1, 1], &[2])), ("b", floats(&[1, 1], &[3]))]);
    symlink("shift.ttir", folder.path("soft")).unwrap();
    fs::hard_link(folder.path("shift.ttir"), folder.path("hard")).unwrap();
    fs::create_dir(folder.path("sub")).unwrap();
    for name in ["shift.ttir", "sub/../shift.ttir", "soft", "hard"] {
        for command in ["compile shift.ttir -o", "explain shift.ttir --json", "explain shift.ttir --html"] {
            folder.fails(&format!("{command} {name}"), &["it is the input shift.ttir"]);
        }
        let mut opt = Command::new(env!("CARGO_BIN_EXE_warploom-opt"));
        let done = opt.args(["shift.ttir", "-o", name]).current_dir(&folder.0).output().unwrap();
        assert_eq!(done.status.code(), Some(1));
    }
    assert_eq!(folder.shell("$0 compile - -o shift.ttir < shift.ttir").status.code(), Some(1));
    assert_eq!(folder.text("shift.ttir"), SHIFT);
    folder.fails("mm --args in --out in --device interp", &["it is the input in"]);
    folder.write("report", include_str!("inputs/bench-v1.json"));
    folder.fails("bench --from report --chart report", &["it is the input report"]);
}

#[test]
fn two_outputs_do_not_share_a_file() {
    let folder = Folder::new();
    folder.fails("explain shift.ttir --json out --html ./out", &["another output goes there too"]);
    folder.fails("bench mm --json out --chart out", &["another output goes there too"]);
}

#[test]
fn a_file_that_was_not_named_is_replaced_only_by_its_maker() {
    let folder = Folder::new();
    for foreign in [r#"{"model_type": "llama", "version": 1}"#, include_str!("inputs/foreign.json"), ""] {
        folder.write("config.json", foreign);
        folder.fails("compile shift.ttir -o config.ptx", &["config.json: error", "did not make it"]);
    }
    folder.succeeds("compile shift.ttir -o k.ptx");
    folder.succeeds("compile shift.ttir -o k.ptx --num-warps 2");
    assert_contains(&folder.text("k.json"), &["\"num_warps\": 2"]);

    let fuzz = "fuzz --count 1 --keep --out .";
    folder.write("0.safetensors", "mine");
    folder.fails(fuzz, &["0.safetensors: error", "did not make it"]);
    fs::remove_file(folder.path("0.safetensors")).unwrap();
    folder.succeeds(fuzz);
    folder.succeeds(fuzz);
}

#[test]
fn an_output_keeps_its_mode_and_a_read_only_one_is_refused() {
    let (folder, compile) = (Folder::new(), "compile shift.ttir -o k.ptx");
    streams_of_success(folder.shell(&format!("umask 027; $0 {compile}")));
    assert_eq!(folder.mode("k.ptx"), 0o640);
    folder.set_mode("k.ptx", 0o600);
    folder.set_mode("k.json", 0o775);
    folder.succeeds(compile);
    assert_eq!([folder.mode("k.ptx"), folder.mode("k.json")], [0o600, 0o775]);
    folder.set_mode("k.json", 0o444);
    folder.fails(&format!("{compile} --num-warps 2"), &["k.json: error", "read-only"]);
}

#[test]
fn links_keep_what_they_mean() {
    let folder = Folder::new();
    folder.write("backup", "old");
    fs::hard_link(folder.path("backup"), folder.path("k.ptx")).unwrap();
    folder.succeeds("compile shift.ttir -o k.ptx");
    assert_eq!(folder.text("backup"), "old");
    symlink("new", folder.path("link")).unwrap();
    folder.succeeds("compile shift.ttir -o link");
    assert_eq!(folder.text("new"), folder.text("k.ptx"));
    symlink("circle", folder.path("circle")).unwrap();
    folder.fails("compile shift.ttir -o circle", &["circle: error: cannot write"]);
}

#[test]
fn streams_are_written_through() {
    let folder = Folder::new();
    let (ptx, _) = folder.succeeds("compile shift.ttir");
    symlink("/dev/stdout", folder.path("link")).unwrap();
    for (output, descriptor) in [("/dev/stdout", 1), ("link", 1), ("/dev/stderr", 2), ("/proc/self/fd/5", 5)] {
        folder.write("log", "before\n");
        streams_of_success(folder.shell(&format!("$0 compile shift.ttir -o {output} {descriptor}>>log")));
        assert_eq!(folder.text("log"), format!("before\n{ptx}"), "{output}");
    }
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 3);

    streams_of_success(folder.shell("mkfifo pipe"));
    let mut writer = folder.command("compile shift.ttir -o pipe").spawn().unwrap();
    assert_eq!(std::io::read_to_string(File::open(folder.path("pipe")).unwrap()).unwrap(), ptx);
    assert!(writer.wait().unwrap().success() && fs::metadata(folder.path("pipe")).unwrap().file_type().is_fifo());
}

#[test]
fn a_write_that_is_cut_short_leaves_nothing() {
    let folder = Folder::new();
    folder.write("page", "old");
    let before = folder.contents();
    // The limit on the size of a file ends the process with a signal, in the middle of the write.
    for name in ["page", "new"] {
        let done = folder.shell(&format!("ulimit -c 0; ulimit -f 1; exec $0 explain shift.ttir --html {name}"));
        assert!(done.status.signal().is_some() || done.status.code() == Some(1));
        assert!(folder.contents() == before);
    }
}
