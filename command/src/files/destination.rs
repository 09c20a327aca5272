//! What the path of an output stands for, and whether it may be written.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use super::{inputs, is_dash};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(PartialEq)]
pub enum Destination {
    Stdout,
    Stderr,
    /// A pipe, a device or an open descriptor, which is written through and not replaced.
    Stream(PathBuf),
    /// A regular file or a free name, with all symbolic links followed.
    File(PathBuf),
}

impl Destination {
    /// Links are followed one at a time, since `/dev/stdout` leads to a descriptor and only then to the file that the
    /// shell opened. That file must be written through the descriptor, and not replaced.
    pub fn of(path: &Path) -> io::Result<Self> {
        if is_dash(path) {
            return Ok(Self::Stdout);
        }
        // `Path` drops a last slash, with which the name can only be that of a folder.
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
            let folder = fs::canonicalize(folder)?;
            let resolved = folder.join(name);
            if fs::canonicalize("/dev/fd").is_ok_and(|descriptors| descriptors == folder) {
                return Ok(match name.to_str() {
                    Some("1") => Self::Stdout,
                    Some("2") => Self::Stderr,
                    _ => Self::Stream(resolved),
                });
            }
            match fs::symlink_metadata(&resolved) {
                Ok(found) if found.is_symlink() => path = folder.join(fs::read_link(&resolved)?),
                Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
                Ok(found) if !found.is_file() => return Ok(Self::Stream(resolved)),
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
                _ => return Ok(Self::File(resolved)),
            }
        }
        Err(io::Error::other("its symbolic links go round in a circle"))
    }

    /// Refuses an input, and a file that its owner protects.
    pub fn check(&self) -> io::Result<()> {
        let (Self::File(path) | Self::Stream(path)) = self else { return Ok(()) };
        if let Some(name) = inputs::read_as(path) {
            return Err(io::Error::other(format!("it is the input {}; name another output", name.display())));
        }
        let Some(earlier) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else { return Ok(()) };
        if earlier.permissions().readonly() {
            return Err(io::Error::other("it is read-only; make it writable, or name another output"));
        }
        // A rename needs only the right to write the folder, so the right to write the file is asked for here.
        OpenOptions::new().append(true).open(path).map(drop)
    }
}
