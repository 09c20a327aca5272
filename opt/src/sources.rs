//! The Python source that a location in the IR names.

use std::path::Path;

use warploom_command::files;
use warploom_dialect::FilePosition;

const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// The text of the line, if the file is there. The IR chooses the path, so only ordinary `.py` files are read.
pub fn python_line(position: &FilePosition) -> Option<String> {
    let path = Path::new(&position.file);
    let metadata = path.metadata().ok()?;
    if path.extension()? != "py" || !metadata.is_file() || metadata.len() > MAX_SOURCE_BYTES {
        return None;
    }
    files::protect(path);
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().nth((position.line as usize).checked_sub(1)?).map(str::to_owned)
}
