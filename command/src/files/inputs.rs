//! The files that this process has read. No output may replace one, under any of its names.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Each input, with the name that it was read under.
static INPUTS: Mutex<Vec<(Identity, PathBuf)>> = Mutex::new(Vec::new());

/// What all the names of a file share: its device and inode, which also covers hard links.
#[cfg(unix)]
type Identity = (u64, u64);
#[cfg(not(unix))]
type Identity = PathBuf;

/// `None` for anything but a regular file, such as a terminal that is both read and written.
fn identity(path: &Path) -> Option<Identity> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file);
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        metadata.map(|metadata| (metadata.dev(), metadata.ino()))
    }
    #[cfg(not(unix))]
    metadata.and_then(|_| fs::canonicalize(path).ok())
}

fn inputs() -> MutexGuard<'static, Vec<(Identity, PathBuf)>> {
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Marks a file as an input. [`read`](super::read) does so itself; this is for files that are read in another way.
pub fn protect(path: &Path) {
    let (Some(file), mut inputs) = (identity(path), inputs()) else { return };
    if inputs.iter().all(|(known, _)| *known != file) {
        inputs.push((file, path.into()));
    }
}

/// The name under which the file at `path` was read, if it was.
pub(super) fn read_as(path: &Path) -> Option<PathBuf> {
    let file = identity(path)?;
    inputs().iter().find(|(known, _)| *known == file).map(|(_, name)| name.clone())
}
