//! Finds a run's capture, for the dissectors.

use std::path::Path;

use crate::{LabError, recording::Kind, sweep::manifest::refuse_a_sweep};

/// Analyses a capture file, or that of the run in a folder.
pub fn analyze(path: &Path) -> Result<dissectors::Analysis, LabError> {
    refuse_a_sweep(path)?;
    let capture = if path.is_dir() {
        path.join(Kind::Capture.to_string())
    } else {
        path.to_owned()
    };
    if path.is_dir() && !capture.exists() {
        return Err(LabError::BadInput(format!(
            "{} has no capture; run it again with --capture",
            path.display()
        )));
    }
    Ok(dissectors::analyze(&capture)?)
}
