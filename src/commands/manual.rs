//! `transport-lab manual`, which the package is built with.

use std::path::PathBuf;

use clap::CommandFactory;
use loss_experiments::LabError;

use crate::{Cli, Exit};

/// Writes a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  transport-lab manual ~/.local/share/man/man1")]
pub struct Args {
    /// The folder for them
    folder: PathBuf,
}

pub fn execute(Args { folder }: &Args, json: bool) -> Result<Exit, LabError> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .map_err(|error| {
            LabError::BadInput(format!("cannot write to {}: {error}", folder.display()))
        })?;
    let path = folder.display().to_string();
    crate::output::show(json, &serde_json::json!({ "path": path }), String::new)
        .map(|()| Exit::DONE)
}
