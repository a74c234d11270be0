//! The lab's error type. Each variant has its own exit status.

use dissectors::DissectorError;
use serde::{Deserialize, Serialize};
use transports::SetupError;

/// Returns [`LabError::BadInput`], with a message as for `format!`.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::LabError::BadInput(format!($($message)+)))
    };
}

/// An error with a message for the user. It crosses process boundaries, so it holds no source.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum LabError {
    /// A flag or a file is wrong.
    #[error("{0}")]
    BadInput(String),
    /// This machine lacks something; the text says what to install or enable.
    #[error("{0}")]
    Unavailable(String),
    /// The input was valid, but the work failed.
    #[error("{0}")]
    Failed(String),
}

impl LabError {
    /// The error with its remedy, if `error` means that a resource limit was reached.
    pub(crate) fn from_resource_limit(error: &std::io::Error) -> Option<Self> {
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
        Self::from_resource_limit(&error).unwrap_or_else(|| Self::Failed(error.to_string()))
    }
}

impl From<getrandom::Error> for LabError {
    fn from(error: getrandom::Error) -> Self {
        Self::Failed(error.to_string())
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
            DissectorError::Failed(cause) => Self::Failed(cause),
        }
    }
}

impl From<SetupError> for LabError {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Io(error) => error.into(),
            SetupError::Unavailable(remedy) => Self::Unavailable(remedy),
            SetupError::NotCompiled(_) => Self::Unavailable(error.to_string()),
            SetupError::Profile(_)
            | SetupError::Unknown(_)
            | SetupError::Invalid(_)
            | SetupError::CannotImpair(_) => Self::BadInput(error.to_string()),
        }
    }
}
