//! Reading inputs, and writing outputs so that nobody sees half of one and no input is lost. The path `-` is a standard
//! stream.

mod destination;
mod inputs;
mod staged;

use std::fmt::Display;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use warploom_dialect::limits::MAX_TEXT_BYTES;

use crate::failure::{Failure, Result};
use destination::Destination;
pub use inputs::protect;
use staged::Staged;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_up_to(path, u64::MAX)
}

fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>> {
    // The shell may have opened a file as standard input.
    protect(if is_dash(path) { Path::new("/dev/stdin") } else { path });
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

/// Writes all the files in full, and only then gives them their names.
pub fn write_together(files: &[(&Path, &[u8])]) -> Result<()> {
    let destinations = destinations(files.iter().map(|file| file.0))?;
    let mut staged = Vec::new();
    for (&(path, contents), destination) in files.iter().zip(&destinations) {
        let outcome = match destination {
            Destination::Stdout => write_through(io::stdout().lock(), contents),
            Destination::Stderr => write_through(io::stderr().lock(), contents),
            // Appending keeps what is in a file that the shell opened with `>>`.
            Destination::Stream(stream) => {
                fs::File::options().append(true).open(stream).and_then(|stream| write_through(stream, contents))
            }
            Destination::File(file) => Staged::write(file, contents).map(|file| staged.push((path, file))),
        };
        outcome.map_err(|cause| cannot_write(path, cause))?;
    }
    staged.into_iter().try_for_each(|(path, file)| file.put_in_place().map_err(|cause| cannot_write(path, cause)))
}

/// Refuses now what [`write_together`] would refuse, for a command that has long work to do first.
pub fn check_outputs<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    destinations(paths).map(drop)
}

/// For an output whose name the command chose, and not the user: it may replace only what the command made earlier.
/// `is_own` tells that from the first bytes of the file. `way_out` says what would go there, and how to avoid it.
pub fn check_unasked(path: &Path, is_own: impl FnOnce(&[u8]) -> bool, way_out: impl Display) -> Result<()> {
    const INSPECTED_BYTES: u64 = 1 << 20;
    let mut start = Vec::new();
    let mut read_start = || fs::File::open(path)?.take(INSPECTED_BYTES).read_to_end(&mut start);
    let is_free = fs::symlink_metadata(path).is_err();
    if is_free || path.is_file() && read_start().is_ok() && is_own(&start) {
        return Ok(());
    }
    Err(cannot_write(path, format_args!("this command did not make it, and was not told to replace it; {way_out}")))
}

/// Whether `path` is something to write through and not to replace, like `-`, a pipe or `/dev/null`.
pub fn is_stream(path: &Path) -> bool {
    Destination::of(path).is_ok_and(|destination| !matches!(destination, Destination::File(_)))
}

fn destinations<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<Vec<Destination>> {
    let mut destinations = Vec::new();
    for path in paths {
        let destination = Destination::of(path).map_err(|cause| cannot_write(path, cause))?;
        destination.check().map_err(|cause| cannot_write(path, cause))?;
        if matches!(destination, Destination::File(_)) && destinations.contains(&destination) {
            return Err(cannot_write(path, "another output goes there too; give each its own file"));
        }
        destinations.push(destination);
    }
    Ok(destinations)
}

fn write_through(mut stream: impl Write, contents: &[u8]) -> io::Result<()> {
    stream.write_all(contents).and_then(|()| stream.flush())
}

fn cannot_write(path: &Path, cause: impl Display) -> Failure {
    Failure::at(path.display(), format_args!("cannot write the file: {cause}"))
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}
