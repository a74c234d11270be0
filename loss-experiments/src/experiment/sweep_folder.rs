//! How the folder of a sweep is known.

use std::path::Path;

use crate::LabError;

/// The file that names the experiment that a folder belongs to.
pub(crate) const MANIFEST: &str = "sweep.json";

/// For the commands that read one run, which are easily given the folder above it.
pub(crate) fn refuse_sweep_folder(folder: &Path) -> Result<(), LabError> {
    if !folder.join(MANIFEST).exists() {
        return Ok(());
    }
    let run = folder.join("point-N-repeat-N");
    let [folder, run] = [folder, &run].map(Path::display);
    refuse!("{folder} holds a sweep; name the folder of one of its runs: {run}")
}
