//! What `--json` writes. It is written again after each row, so that it outlives a candidate that ends the process.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde_json::Value;
use warploom_harness::failure::{Failure, Result};
use warploom_harness::files;

/// Raise it when a field goes or changes its meaning.
pub const VERSION: u32 = 1;

/// Its clones share one report, since the thread that watches for a hang writes it too.
#[derive(Clone)]
pub struct Report {
    contents: Arc<Mutex<Contents>>,
    path: Option<PathBuf>,
}

#[derive(Serialize)]
struct Contents {
    version: u32,
    warploom: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    culprit: Option<Culprit>,
    /// One for each suite, by its name.
    #[serde(flatten)]
    tables: serde_json::Map<String, Value>,
}

/// The candidate that ended the run.
#[derive(Serialize)]
pub struct Culprit {
    pub candidate: String,
    pub kind: Mishap,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mishap {
    /// Its row is the last, and has failed.
    Fault,
    /// Its row is missing.
    Hang,
}

impl Report {
    pub fn new(path: Option<&Path>) -> Self {
        let contents =
            Contents { version: VERSION, warploom: env!("CARGO_PKG_VERSION"), culprit: None, tables: <_>::default() };
        Self { contents: Arc::new(Mutex::new(contents)), path: path.map(Path::to_owned) }
    }

    pub fn set(&self, name: &str, table: &impl Serialize) -> Result<()> {
        let table = serde_json::to_value(table).map_err(Failure::new)?;
        self.contents().tables.insert(name.into(), table);
        Ok(())
    }

    pub fn table(&self, name: &str) -> Option<Value> {
        self.contents().tables.get(name).cloned()
    }

    pub fn blame(&self, culprit: Culprit) {
        self.contents().culprit = Some(culprit);
    }

    /// Writes what there is so far, unless that would send a stream two reports.
    pub fn checkpoint(&self) -> Result<()> {
        if self.path.as_deref().is_some_and(files::is_stream) { Ok(()) } else { self.write() }
    }

    pub fn write(&self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let json = serde_json::to_string_pretty(&*self.contents()).map_err(Failure::new)?;
        files::write(path, (json + "\n").as_bytes())
    }

    pub fn failures(&self) -> usize {
        let contents = self.contents();
        let rows = contents.tables.values().filter_map(|table| table["rows"].as_array()).flatten();
        rows.filter(|row| row.get("failure").is_some()).count()
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn another_thread_adds_its_culprit_to_the_rows_so_far() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("report.json");
        let read = || serde_json::from_slice::<Value>(&std::fs::read(&path).unwrap()).unwrap();
        let (report, table) = (Report::new(Some(&path)), json!({"rows": [{"kernel": "bf16"}]}));
        report.set("mm", &table).unwrap();
        report.checkpoint().unwrap();
        assert_eq!(read().get("culprit"), None);

        let watchdogs = report.clone();
        let watchdog = std::thread::spawn(move || {
            watchdogs.blame(Culprit { candidate: "128x256".into(), kind: Mishap::Hang });
            watchdogs.write()
        });
        watchdog.join().unwrap().unwrap();
        assert_eq!((&read()["culprit"], &read()["mm"]), (&json!({"candidate": "128x256", "kind": "hang"}), &table));
    }
}
