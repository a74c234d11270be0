//! Why a user's file cannot be used.

use crate::{names::UnknownName, text};

/// Why a profile cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    /// Neither a built-in name nor a file.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    /// The file could not be read.
    #[error("cannot read the {kind} {path}: {cause}")]
    Unreadable {
        /// What the file should have been, such as a "network profile".
        kind: &'static str,
        /// The file.
        path: String,
        /// What went wrong.
        cause: text::TextError,
    },
    /// A line of the file is wrong.
    #[error("{name}, line {line}: {cause}")]
    Line {
        /// The file.
        name: String,
        /// The line's number, from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// The profile is wrong as a whole.
    #[error("profile {name}: {cause}")]
    Invalid {
        /// The profile.
        name: String,
        /// What is wrong.
        cause: String,
    },
}

/// A result whose error is a [`ProfileError`] by default.
pub type Result<T, E = ProfileError> = std::result::Result<T, E>;
