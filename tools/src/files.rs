//! Reading inputs, and writing outputs so that nobody sees half of one. The path `-` is a standard stream.

use std::fmt::Display;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use warploom_dialect::limits::MAX_TEXT_BYTES;

use crate::failure::{Failure, Result};

pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_up_to(path, u64::MAX)
}

fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(32 * 1024);
    let outcome = match is_dash(path) {
        true => io::stdin().take(limit).read_to_end(&mut bytes),
        false => fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    outcome.map_err(|cause| Failure::at(path.display(), format_args!("cannot read the file: {cause}")))?;
    Ok(bytes)
}

/// Reads UTF-8 text, without the byte order mark that some editors add, and with `\n` at the end of each line.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_up_to(path, MAX_TEXT_BYTES as u64 + 1)?;
    if bytes.len() > MAX_TEXT_BYTES {
        let cause = format_args!("the file is larger than the limit of {} MiB; split it", MAX_TEXT_BYTES >> 20);
        return Err(Failure::at(path.display(), cause));
    }
    let mut text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        Failure::at(format_args!("{}:{line}", path.display()), "this is not UTF-8 text")
    })?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// Writes to standard output. Unlike `print!`, it does not panic if that is closed.
pub fn print(text: impl Display) -> Result<()> {
    write(Path::new("-"), text.to_string().as_bytes())
}

pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    write_together(&[(path, contents)])
}

/// Writes all the files under temporary names, and only then renames them. Nothing is synced to the disk: that would
/// take longer than a compile.
pub fn write_together(files: &[(&Path, &[u8])]) -> Result<()> {
    let failure = |path: &Path, cause| Failure::at(path.display(), format_args!("cannot write the file: {cause}"));
    let mut staged = Vec::new();
    for &(path, contents) in files {
        staged.push(stage(path, contents).map_err(|cause| failure(path, cause))?);
    }
    for ((path, _), staged) in files.iter().zip(staged) {
        if let Some((file, destination)) = staged {
            put_in_place(file, &destination).map_err(|cause| failure(path, cause))?;
        }
    }
    Ok(())
}

/// On ext4, renaming over a file starts writing the new one out, which takes as long as a compile. Swapping the two
/// names is as atomic and does not; the old contents then go with the temporary name.
fn put_in_place(file: NamedTempFile, destination: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if destination.is_file() && renameat_with(CWD, file.path(), CWD, destination, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    file.persist(destination).map(drop).map_err(|refusal| refusal.error)
}

/// Whether `path` is something to write through and not to replace, like `-`, a pipe or `/dev/null`.
pub fn is_stream(path: &Path) -> bool {
    is_dash(path) || path.starts_with("/dev/fd") || path == "/dev/stdout" || is_special(path)
}

fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Returns the temporary file and where it belongs. A stream is written at once.
fn stage(path: &Path, contents: &[u8]) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    if is_dash(path) {
        let mut stdout = io::stdout().lock();
        return stdout.write_all(contents).and_then(|()| stdout.flush()).map(|()| None);
    }
    if is_stream(path) {
        return fs::write(path, contents).map(|()| None);
    }
    let destination = if path.is_symlink() { fs::canonicalize(path)? } else { path.to_owned() };
    let folder = destination.parent().unwrap_or(Path::new("."));
    // Made here and not by tempfile, whose files only their owner may read and whose errors name the temporary path.
    let mut file = tempfile::Builder::new().prefix(".warploom-").make_in(folder, |name| fs::File::create_new(name))?;
    file.as_file_mut().write_all(contents)?;
    Ok(Some((file, destination)))
}
