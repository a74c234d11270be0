//! Reads a user's file as the text that they saw in their editor.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Why a file could not be read as text.
#[derive(Debug, thiserror::Error)]
pub enum TextError {
    /// The file cannot be opened or read.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// The file is longer than 1 MiB.
    #[error("the file is larger than the limit of 1MiB")]
    TooLarge,
    /// The file is binary, or UTF-16 without a byte-order mark.
    #[error("the file is not text; save it as UTF-8")]
    NotText,
}

/// Reads UTF-8, Latin-1 or UTF-16 with a byte-order mark, with any kind of line end.
pub fn read(path: &Path) -> Result<String, TextError> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(TextError::TooLarge);
    }
    let text = decode(&bytes).filter(|text| !text.contains('\0'));
    Ok(text
        .ok_or(TextError::NotText)?
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\u{a0}', " "))
}

/// The whole file has one encoding: a few bytes of Latin-1 can be valid UTF-8 by chance.
fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
        char::decode_utf16(units).map(Result::ok).collect()
    };
    match bytes {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => Some(match std::str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => bytes.iter().copied().map(char::from).collect(),
        }),
    }
}
