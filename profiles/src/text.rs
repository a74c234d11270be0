//! Reads a user's file as the text that they saw in their editor.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

/// The largest file that is read.
pub const MAX_FILE_BYTES: u64 = 1 << 20;

/// Why a file could not be read as text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    /// The system refused.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// The file is longer than [`MAX_FILE_BYTES`].
    #[error("the file is larger than the limit of 1MiB")]
    TooLarge,
    /// The file is binary, or in an encoding that does not announce itself.
    #[error("the file is not text; save it as UTF-8")]
    NotText,
}

/// Reads UTF-8, UTF-16 with a byte-order mark, or a legacy code page such as Windows-1252, with any
/// kind of line end. Which code page it is, the library guesses as a browser does.
pub fn read(path: &Path) -> Result<String, TextError> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(TextError::TooLarge);
    }
    let text = auto_encoder::auto_encode_bytes(&bytes);
    if text.contains('\0') {
        return Err(TextError::NotText);
    }
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\u{a0}', " "))
}
