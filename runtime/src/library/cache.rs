//! The disk cache: one file for each entry, which is either whole or ignored.
//!
//! A file is a line with the format's version, a line with the checksum of the rest, a line with the key, and the
//! value. It is written under another name and then renamed, so processes need no lock: two that make the same entry
//! both succeed. It is not synced, since the checksum catches what a power cut leaves.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, str};

use twox_hash::XxHash3_128;

/// Each version has a folder of its own, so releases that share a cache leave each other's entries alone.
const VERSION: u32 = 1;
/// An unfinished file that is this old was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

pub fn fingerprint(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

#[derive(Clone, Copy)]
pub enum Kind {
    Code,
    Tuning,
}

pub struct Cache {
    folder: Option<PathBuf>,
    has_warned: AtomicBool,
}

fn header(body: &[u8]) -> String {
    format!("warploom cache {VERSION}\n{:032x}\n", fingerprint(body))
}

impl Cache {
    pub fn new(root: Option<PathBuf>) -> Self {
        Self { folder: root.map(|root| root.join(format!("v{VERSION}"))), has_warned: AtomicBool::new(false) }
    }

    fn path(&self, kind: Kind, key: &str) -> Option<PathBuf> {
        let kind = match kind {
            Kind::Code => "code",
            Kind::Tuning => "tuning",
        };
        Some(self.folder.as_ref()?.join(kind).join(format!("{:032x}", fingerprint(key.as_bytes()))))
    }

    pub fn get(&self, kind: Kind, key: &str) -> Option<Vec<u8>> {
        let file = fs::read(self.path(kind, key)?).ok()?;
        let (found, body) = file.split_at_checked(header(&[]).len())?;
        let value = body.strip_prefix(key.as_bytes())?.strip_prefix(b"\n")?;
        (found == header(body).as_bytes()).then(|| value.to_vec())
    }

    /// Gives a warning the first time that it fails.
    pub fn put(&self, kind: Kind, key: &str, value: &[u8]) -> Option<String> {
        let (folder, path) = (self.folder.as_ref()?, self.path(kind, key)?);
        let body = [key.as_bytes(), b"\n", value].concat();
        let cause = write(&folder.join("unfinished"), &path, &[header(&body).as_bytes(), &body].concat()).err()?;
        let warning = || format!("cannot write to the cache in {}, so nothing is kept: {cause}", folder.display());
        (!self.has_warned.swap(true, Ordering::Relaxed)).then(warning)
    }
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
    use std::time::SystemTime;

    use super::*;

    fn cache() -> (tempfile::TempDir, Cache) {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(root.path().into()));
        (root, cache)
    }

    /// Entries of this version must stay readable: never edit the folder, add another.
    #[test]
    fn version_1_is_read_and_written() {
        let kept = Cache::new(Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/cache")));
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
                let cache = Cache::new(Some(root.path().into()));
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
    fn a_folder_that_cannot_be_made_is_warned_of_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = Cache::new(Some(file.path().into()));
        assert!(cache.put(Kind::Code, "key", b"value").unwrap().contains("cannot write to the cache"));
        assert_eq!((cache.put(Kind::Code, "key", b"value"), cache.get(Kind::Code, "key")), (None, None));
    }
}
