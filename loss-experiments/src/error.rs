//! Why something could not be done, by whose move it is.

use dissectors::DissectorError;
use serde::{Deserialize, Serialize};
use transports::SetupError;

/// An error, in words for the user. It crosses process boundaries, so it holds no source.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum LabError {
    /// What was asked for is wrong.
    #[error("{0}")]
    BadInput(String),
    /// This machine lacks something; the text says what to install or enable.
    #[error("{0}")]
    Unavailable(String),
    /// Something broke on the way.
    #[error("{0}")]
    Failed(String),
}

impl LabError {
    /// The remedy, if `error` comes of a limit on resources and not of what was tried.
    pub(crate) fn of_limit(error: &std::io::Error) -> Option<Self> {
        let remedy = match error.raw_os_error()? {
            libc::EMFILE => "raise the limit on open files, with `ulimit -n`",
            libc::ENFILE => "as root, raise the sysctl fs.file-max",
            libc::ENOMEM => "free some memory, or raise the limit on it",
            _ => return None,
        };
        Some(Self::Unavailable(format!("{error}; {remedy}")))
    }
}

impl From<std::io::Error> for LabError {
    fn from(error: std::io::Error) -> Self {
        Self::of_limit(&error).unwrap_or_else(|| Self::Failed(error.to_string()))
    }
}

impl From<profiles::ProfileError> for LabError {
    fn from(error: profiles::ProfileError) -> Self {
        Self::BadInput(error.to_string())
    }
}

impl From<DissectorError> for LabError {
    fn from(error: DissectorError) -> Self {
        match error {
            DissectorError::BadCapture(cause) | DissectorError::InTheWay(cause) => {
                Self::BadInput(cause)
            }
            DissectorError::Unavailable(remedy) => Self::Unavailable(remedy),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<SetupError> for LabError {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Io(error) => error.into(),
            SetupError::Unavailable(remedy) => Self::Unavailable(remedy),
            _ => Self::BadInput(error.to_string()),
        }
    }
}
