//! Wireshark dissectors for HotStuff and RUDP, and what tshark makes of a capture with them.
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
mod tshark;

pub use analysis::{Analysis, Count, Flow, Spread, Traffic, analyze, analyze_lines};
pub use script::{cached_path, install, script};

/// How the comment on a captured packet begins if the lab dropped it.
pub const DROPPED: &str = "dropped by the lab";

/// The name of the interface in the lab's own captures.
pub const INTERFACE: &str = "lab";

/// Why the dissectors could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DissectorError {
    /// The file is no capture, or cannot be read.
    #[error("{0}")]
    BadCapture(String),
    /// A file of the user's is where the dissectors would go.
    #[error("{0}")]
    InTheWay(String),
    /// tshark is missing or cannot do it; the text says what to install.
    #[error("{0}")]
    Unavailable(String),
    /// Something broke on the way.
    #[error("{0}")]
    Failed(String),
}

impl From<std::io::Error> for DissectorError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
