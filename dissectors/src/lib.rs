//! Wireshark dissectors for HotStuff and RUDP, and an analysis of captures by tshark.
//!
//! ```no_run
//! let analysis = dissectors::analyze("capture.pcapng".as_ref())?;
//! for flow in &analysis.flows {
//!     println!("{} > {}: {} resent", flow.from, flow.to, flow.retransmissions);
//! }
//! # Ok::<(), dissectors::DissectorError>(())
//! ```

mod analysis;
mod script;
mod summary;
mod tshark;

pub use analysis::{analyze, analyze_lines};
pub use script::{cached_path, install, script};
pub use summary::{Analysis, Count, Flow, Spread, Traffic};

/// The prefix of the pcapng comment on a packet that the lab dropped.
pub const DROPPED: &str = "dropped by the lab";

/// The name of the interface in the lab's own captures.
pub const INTERFACE: &str = "lab";

/// Why the dissectors could not be used.
#[derive(Debug, thiserror::Error)]
pub enum DissectorError {
    /// The file is not a capture, or cannot be read.
    #[error("{0}")]
    BadCapture(String),
    /// Installing the dissectors would overwrite a file that the lab did not write.
    #[error("{0}")]
    InTheWay(String),
    /// tshark is missing or too old. The text says what to install.
    #[error("{0}")]
    Unavailable(String),
    /// An I/O error, or tshark failed.
    #[error("{0}")]
    Failed(String),
}

impl From<std::io::Error> for DissectorError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
