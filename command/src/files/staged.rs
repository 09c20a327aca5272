//! A file that is written in full before it gets its name.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

pub struct Staged<'a> {
    file: File,
    /// A temporary name, where the system has no files without one. Those vanish however the process ends.
    name: Option<TempPath>,
    destination: &'a Path,
}

impl<'a> Staged<'a> {
    /// Nothing is synced to the disk: that would take longer than a compile.
    pub fn write(destination: &'a Path, contents: &[u8]) -> io::Result<Self> {
        let earlier = fs::metadata(destination).ok();
        let (mut file, name) = match system::create_unnamed(folder_of(destination)) {
            Some(file) => (file, None),
            None => {
                let (file, name) = with_temporary_name(destination, |name| File::create_new(name))?.into_parts();
                (file, Some(name))
            }
        };
        if let Some(earlier) = earlier {
            take_over_access(&file, &earlier)?;
        }
        file.write_all(contents)?;
        Ok(Self { file, name, destination })
    }

    pub fn put_in_place(self) -> io::Result<()> {
        let Self { file, name, destination } = self;
        let name = match name {
            Some(name) => name,
            None => match system::link(&file, destination) {
                // A link replaces nothing, so the finished file has a temporary name for the moment of the rename.
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                    with_temporary_name(destination, |name| system::link(&file, name))?.into_temp_path()
                }
                outcome => return outcome,
            },
        };
        // On ext4, renaming over a file starts writing the new one out, which takes as long as a compile. Swapping the
        // two names is as atomic and does not; the old contents then go with the temporary name.
        if destination.is_file() && system::exchange(&name, destination) {
            return Ok(());
        }
        name.persist(destination).map_err(|refusal| refusal.error)
    }
}

fn folder_of(destination: &Path) -> &Path {
    destination.parent().unwrap_or(Path::new("."))
}

/// tempfile only picks the name: its own files are private to their owner, and its errors name the temporary path.
fn with_temporary_name<T>(beside: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".warploom-").make_in(folder_of(beside), make)
}

/// Gives `file` the mode of the one that it replaces, and its group and owner as far as this user may.
fn take_over_access(file: &File, earlier: &fs::Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        _ = fchown(file, None, Some(earlier.gid()));
        _ = fchown(file, Some(earlier.uid()), None);
    }
    // Some file systems have one mode for all files, and refuse to set it.
    if file.metadata()?.permissions() == earlier.permissions() {
        return Ok(());
    }
    file.set_permissions(earlier.permissions())
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsRawFd;
    use std::path::PathBuf;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, linkat, open, renameat_with};

    use super::{File, Path, io};

    /// `None` if the file system has no `O_TMPFILE`, or if there is no `/proc` to link the file from.
    pub fn create_unnamed(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        descriptor_path(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(CWD, descriptor_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    pub fn exchange(first: &Path, second: &Path) -> bool {
        renameat_with(CWD, first, CWD, second, RenameFlags::EXCHANGE).is_ok()
    }

    fn descriptor_path(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

/// Other systems have neither unnamed files nor an exchange of names.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::{File, Path, io};

    pub fn create_unnamed(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn exchange(_: &Path, _: &Path) -> bool {
        false
    }
}
