//! The folders of this crate have no cycle: each imports only those before it.

use std::fs;
use std::path::{Path, PathBuf};

/// Later folders may import earlier ones.
const ORDER: [&str; 7] = ["analysis", "driver", "legalize", "simplify", "layout", "schedule", "place"];
/// These parts of `driver` list or run the passes of all stages, so they count as coming after the last.
const AFTER_ALL: [&str; 3] = ["manager", "pipeline", "registry"];

/// The place of a module in the order, by its path from the crate's root. `None` if the path does not settle that.
fn rank(module: &[&str]) -> Option<usize> {
    match module {
        ["driver", part, ..] if AFTER_ALL.contains(part) => Some(ORDER.len()),
        [folder, ..] => ORDER.iter().position(|name| name == folder),
        [] => None,
    }
}

/// The paths in `source` that start with `crate` or `super`, with a path for each name in a pair of braces.
fn local_paths(source: &str) -> Vec<String> {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_in_path = |c: char| is_in_name(c) || c == ':';
    let starts = source.match_indices("crate::").chain(source.match_indices("super::"));
    let mut paths = Vec::new();
    for (start, _) in starts.filter(|&(start, _)| !source[..start].ends_with(is_in_path)) {
        let after = source[start..].trim_start_matches(is_in_path);
        let prefix = &source[start..source.len() - after.len()];
        match after.strip_prefix('{').and_then(|list| list.split_once(';')) {
            Some((list, _)) => {
                let names = list.split(|c| !is_in_path(c)).filter(|name| !name.is_empty());
                paths.extend(names.map(|name| format!("{prefix}{name}")));
            }
            None => paths.push(prefix.to_owned()),
        }
    }
    paths
}

/// What `path` names, from the crate's root, when it is written in `module`.
fn resolve<'a>(module: &[&'a str], path: &'a str) -> Vec<&'a str> {
    let mut resolved = module.to_vec();
    for segment in path.split("::") {
        match segment {
            "crate" => resolved.clear(),
            "super" => drop(resolved.pop()),
            name => resolved.push(name),
        }
    }
    resolved
}

/// The paths in the source of `module` that lead to a later folder.
fn forbidden_paths(module: &[&str], source: &str) -> Vec<String> {
    let own = rank(module).unwrap_or_else(|| panic!("{module:?} is in no stage"));
    let mut paths = local_paths(source);
    paths.retain(|path| rank(&resolve(module, path)).is_none_or(|other| other > own));
    paths
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

#[test]
fn no_stage_imports_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut faults = Vec::new();
    for file in rust_files(&root).into_iter().filter(|file| *file != root.join("lib.rs")) {
        let relative = file.strip_prefix(&root).unwrap().with_extension("");
        let module: Vec<&str> =
            relative.iter().map(|part| part.to_str().unwrap()).filter(|&part| part != "mod").collect();
        let paths = forbidden_paths(&module, &fs::read_to_string(&file).unwrap());
        faults.extend(paths.iter().map(|path| format!("{} uses {path}", file.display())));
    }
    assert!(faults.is_empty(), "move what these share to `analysis` or an earlier stage:\n{}", faults.join("\n"));
}

#[test]
fn each_way_to_name_a_later_stage_is_found() {
    let forbidden = |source: &str| forbidden_paths(&["layout", "coalesce"], source);
    assert_eq!(forbidden("use crate::schedule::tma;"), ["crate::schedule::tma"]);
    assert_eq!(forbidden("use crate::{analysis, place};"), ["crate::place"]);
    assert_eq!(forbidden("use crate::driver::{dce, registry::Pass};"), ["crate::driver::registry::Pass"]);
    assert_eq!(forbidden("super::super::place::run(ir);"), ["super::super::place::run"]);
    assert_eq!(forbidden("use crate::*;"), ["crate::"]);
    assert!(forbidden("use super::to_gpu; use crate::simplify::cse;").is_empty());
}
