//! The disk cache: one file for each entry, which is either whole or ignored.
//!
//! A file is a line with the format's version, a line with the checksum of the rest, a line with the key, and the
//! value. It is written under another name and then renamed, so processes need no lock: two that make the same entry
//! both succeed. It is not synced, since the checksum catches what a power cut leaves.
//!
//! The time of a file's last change is that of its last use, by which [`trim`] keeps the cache within its limit.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{fs, str};

use twox_hash::XxHash3_128;

/// Each version has a folder of its own, so releases that share a cache leave each other's entries alone.
const VERSION: u32 = 1;
/// An unfinished file that is this old was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);
/// Measuring the cache reads all its folders, so it is done only when so large a part of the limit has been written.
const SLACK_DIVISOR: u64 = 16;

pub fn fingerprint(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

/// In the order of eviction: a tuning result is a thousandth of a kernel's size, and slower to make again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Code,
    Tuning,
}

impl Kind {
    fn folder(self) -> &'static str {
        match self {
            Self::Code => "code",
            Self::Tuning => "tuning",
        }
    }
}

pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
    /// The bytes that may still be written before the cache is measured again.
    slack: AtomicU64,
    has_warned: AtomicBool,
}

fn header(body: &[u8]) -> String {
    format!("warploom cache {VERSION}\n{:032x}\n", fingerprint(body))
}

impl Cache {
    pub fn new(root: Option<PathBuf>, limit: u64) -> Self {
        let folder = root.map(|root| root.join(format!("v{VERSION}")));
        Self { folder, limit, slack: AtomicU64::new(0), has_warned: AtomicBool::new(false) }
    }

    fn path(&self, kind: Kind, key: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(kind.folder()).join(format!("{:032x}", fingerprint(key.as_bytes()))))
    }

    pub fn get(&self, kind: Kind, key: &str) -> Option<Vec<u8>> {
        let file = read_and_mark_used(&self.path(kind, key)?).ok()?;
        let (found, body) = file.split_at_checked(header(&[]).len())?;
        let value = body.strip_prefix(key.as_bytes())?.strip_prefix(b"\n")?;
        (found == header(body).as_bytes()).then(|| value.to_vec())
    }

    /// Gives a warning the first time that it fails.
    pub fn put(&self, kind: Kind, key: &str, value: &[u8]) -> Option<String> {
        let (folder, path) = (self.folder.as_ref()?, self.path(kind, key)?);
        let body = [key.as_bytes(), b"\n", value].concat();
        let contents = [header(&body).as_bytes(), &body].concat();
        let Err(cause) = write(&folder.join("unfinished"), &path, &contents) else {
            self.keep_within_limit(folder, contents.len() as u64);
            return None;
        };
        let warning = || format!("cannot write to the cache in {}, so nothing is kept: {cause}", folder.display());
        (!self.has_warned.swap(true, Ordering::Relaxed)).then(warning)
    }

    /// Trimming leaves room for what this process writes until it trims again.
    fn keep_within_limit(&self, folder: &Path, written: u64) {
        if self.slack.try_update(Ordering::Relaxed, Ordering::Relaxed, |slack| slack.checked_sub(written)).is_err() {
            let slack = self.limit / SLACK_DIVISOR;
            trim(folder, self.limit - slack);
            self.slack.store(slack, Ordering::Relaxed);
        }
    }
}

fn read_and_mark_used(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut contents) = (fs::File::open(path)?, Vec::new());
    file.read_to_end(&mut contents)?;
    // A cache that is another user's, or read-only, still serves.
    let _ = file.set_modified(SystemTime::now());
    Ok(contents)
}

/// Removes entries until they take at most `bytes`: by their kind, and then those that were used longest ago.
fn trim(folder: &Path, bytes: u64) {
    let mut entries = Vec::new();
    for kind in [Kind::Code, Kind::Tuning] {
        for file in fs::read_dir(folder.join(kind.folder())).into_iter().flatten().flatten() {
            let is_entry = file.file_name().to_str().is_some_and(is_fingerprint);
            if let Some(metadata) = file.metadata().ok().filter(|metadata| is_entry && metadata.is_file()) {
                entries.push((kind, metadata.modified().ok(), metadata.len(), file.path()));
            }
        }
    }
    entries.sort_unstable();
    let mut total: u64 = entries.iter().map(|&(_, _, size, _)| size).sum();
    for (_, _, size, path) in entries {
        if total <= bytes {
            break;
        }
        // Another process may have removed it first.
        let _ = fs::remove_file(path);
        total -= size;
    }
}

fn is_fingerprint(name: &str) -> bool {
    name.len() == 32 && name.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn write(unfinished: &Path, path: &Path, contents: &[u8]) -> io::Result<()> {
    [unfinished].into_iter().chain(path.parent()).try_for_each(fs::create_dir_all)?;
    for entry in fs::read_dir(unfinished)?.flatten() {
        let changed = entry.metadata().and_then(|metadata| metadata.modified());
        if changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED)) {
            let _ = fs::remove_file(entry.path());
        }
    }
    // Made here and not by tempfile, whose files only their owner may read.
    let mut file = tempfile::Builder::new().make_in(unfinished, |name| fs::File::create_new(name))?;
    file.write_all(contents)?;
    file.persist(path).map(drop).map_err(|refusal| refusal.error)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache() -> (tempfile::TempDir, Cache) {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(root.path().into()), u64::MAX);
        (root, cache)
    }

    /// Entries of this version must stay readable: never edit the folder, add another.
    #[test]
    fn version_1_is_read_and_written() {
        let kept = Cache::new(Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/cache")), u64::MAX);
        assert_eq!(kept.get(Kind::Tuning, "some key").unwrap(), br#"{"external":"mine"}"#);

        let (_root, fresh) = cache();
        assert_eq!(fresh.put(Kind::Tuning, "some key", br#"{"external":"mine"}"#), None);
        let [kept, fresh] = [kept, fresh].map(|cache| fs::read(cache.path(Kind::Tuning, "some key").unwrap()).unwrap());
        assert_eq!(fresh, kept);
    }

    #[test]
    fn any_damage_is_a_miss_and_is_written_over() {
        let (_root, cache) = cache();
        cache.put(Kind::Code, "key", b"\0value\n");
        let path = cache.path(Kind::Code, "key").unwrap();
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.get(Kind::Code, "key"), None);
            }
        }
        cache.put(Kind::Code, "key", b"again");
        assert_eq!(cache.get(Kind::Code, "key").unwrap(), b"again");
    }

    #[test]
    fn an_entry_under_another_name_is_a_miss() {
        let (_root, cache) = cache();
        cache.put(Kind::Code, "key 2", b"value");
        fs::copy(cache.path(Kind::Code, "key 2").unwrap(), cache.path(Kind::Code, "key").unwrap()).unwrap();
        assert_eq!(cache.get(Kind::Code, "key"), None);
    }

    #[test]
    fn readers_see_whole_values_while_others_write() {
        let (root, cache) = cache();
        cache.put(Kind::Code, "key", &[0; 10_000]);
        std::thread::scope(|scope| {
            for byte in 1..4 {
                let cache = Cache::new(Some(root.path().into()), u64::MAX);
                scope.spawn(move || {
                    for _ in 0..20 {
                        assert_eq!(cache.put(Kind::Code, "key", &[byte; 10_000]), None);
                        let value = cache.get(Kind::Code, "key").unwrap();
                        assert_eq!(value, [value[0]; 10_000]);
                    }
                });
            }
        });
    }

    #[test]
    fn what_a_killed_writer_left_is_removed_once_it_is_old() {
        let (root, cache) = cache();
        let unfinished = root.path().join("v1/unfinished");
        fs::create_dir_all(&unfinished).unwrap();
        fs::File::create(unfinished.join("old")).unwrap().set_modified(SystemTime::now() - 2 * ABANDONED).unwrap();
        fs::File::create(unfinished.join("new")).unwrap();
        cache.put(Kind::Code, "key", b"value");
        let left: Vec<_> = fs::read_dir(unfinished).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(left, ["new"]);
    }

    #[test]
    fn a_full_cache_drops_the_code_that_was_used_longest_ago() {
        // There is room for three of these, and for a small tuning result.
        let (root, value) = (tempfile::tempdir().unwrap(), [0; 1000]);
        let cache = Cache::new(Some(root.path().into()), 3800);
        let entries = [(Kind::Tuning, "tuned"), (Kind::Code, "used"), (Kind::Code, "oldest"), (Kind::Code, "old")];
        for ((kind, key), seconds) in entries.into_iter().zip(1..) {
            cache.put(kind, key, if kind == Kind::Code { &value } else { b"" });
            let file = fs::File::open(cache.path(kind, key).unwrap()).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        let notes = root.path().join("v1/code/notes.txt");
        fs::write(&notes, [0; 5000]).unwrap();
        cache.get(Kind::Code, "used");
        cache.put(Kind::Code, "new", &value);
        assert_eq!(entries.map(|(kind, key)| cache.get(kind, key).is_some()), [true, true, false, true]);
        assert!(cache.get(Kind::Code, "new").is_some() && notes.exists());
    }

    #[test]
    fn the_cache_is_never_left_above_its_limit() {
        const LIMIT: u64 = 20_000;
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(root.path().into()), LIMIT);
        for size in (0..600).step_by(5).chain([2 * LIMIT as usize]) {
            cache.put(Kind::Code, &size.to_string(), &vec![0; size]);
            let files = fs::read_dir(root.path().join("v1/code")).unwrap();
            assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() <= LIMIT);
        }
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_warned_of_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = Cache::new(Some(file.path().into()), u64::MAX);
        assert!(cache.put(Kind::Code, "key", b"value").unwrap().contains("cannot write to the cache"));
        assert_eq!((cache.put(Kind::Code, "key", b"value"), cache.get(Kind::Code, "key")), (None, None));
    }
}
