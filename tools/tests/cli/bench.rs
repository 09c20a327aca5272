//! The library's suites of `warploom bench`.

use crate::{Folder, assert_contains, gpu_for, streams_of_success};

/// Reports of this version must stay readable: never edit it, add another.
const VERSION_1: &str = include_str!("inputs/bench-v1.json");

#[test]
fn a_report_is_drawn() {
    let folder = Folder::new();
    folder.write("report.json", VERSION_1);
    folder.succeeds("bench --from report.json --chart mm.svg");
    let chart = folder.text("mm.svg");
    assert_contains(&chart, &["GPU &lt;of a test>", ">500<", ">400<", ">1.25×<", ">failed<", ">int8<"]);
    assert_contains(&chart, &[r#"width="225.0""#, r#"width="180.0""#]);

    folder.write("later.json", VERSION_1.replace("\"version\": 1", "\"version\": 2"));
    folder.fails("bench --from later.json --chart other.svg", &["later.json", "upgrade"]);
    folder.write("empty.json", "{}");
    folder.fails("bench --from empty.json --chart other.svg", &["no results of mm"]);
    folder.fails("bench compile --chart other.svg", &["needs that suite"]);
    folder.fails("bench mm --chart other.svg", &["no GPU is available"]);
}

#[test]
fn mm_records_every_candidate() {
    if !gpu_for("mm_records_every_candidate") {
        return;
    }
    let folder = Folder::new();
    let mut command = folder.command("bench mm --type int8 --shape 17x32x48 --candidates 2 --json report.json");
    streams_of_success(command.env("WARPLOOM_CACHE", "").output().unwrap());
    let report: serde_json::Value = serde_json::from_str(&folder.text("report.json")).unwrap();
    let row = &report["mm"]["rows"][0];
    assert_eq!(row["error"], 0.0);
    let candidates = row["candidates"].as_array().unwrap();
    assert!(candidates.iter().any(|candidate| candidate["name"] == row["choice"]));
    for key in ["predicted_microseconds", "microseconds"] {
        assert_eq!(candidates.iter().filter(|candidate| candidate[key].as_f64().unwrap() > 0.0).count(), 2);
    }
}
