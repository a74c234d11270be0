//! Finds a run's capture, for the dissectors.

use std::path::Path;

use crate::{LabError, experiment::refuse_sweep_folder, netlab::recording::Kind};

/// Analyses a capture file, or that of the run in a folder.
pub fn analyze(path: &Path) -> Result<dissectors::Analysis, LabError> {
    refuse_sweep_folder(path)?;
    if !path.is_dir() {
        return Ok(dissectors::analyze(path)?);
    }
    let capture = path.join(Kind::Capture.to_string());
    if !capture.exists() {
        let folder = path.display();
        refuse!("{folder} has no capture; run it again with --capture");
    }
    Ok(dissectors::analyze(&capture)?)
}
