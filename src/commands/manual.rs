//! `transport-lab manual`, which the package is built with.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use clap::Command;
use clap_mangen::Man;
use loss_experiments::LabError;

use crate::{exit::Exit, output};

/// Writes a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  transport-lab manual ~/.local/share/man/man1")]
pub struct Args {
    /// The folder for them
    folder: PathBuf,
}

pub fn execute(Args { folder }: &Args, root: Command, json: bool) -> Result<Exit, LabError> {
    let mut root = root.disable_help_subcommand(true);
    root.build();
    refuse_users_files(&root, folder)?;
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(root, folder))
        .map_err(|error| {
            LabError::BadInput(format!("cannot write to {}: {error}", folder.display()))
        })?;
    let path = folder.display().to_string();
    output::show(json, &serde_json::json!({ "path": path }), String::new)?;
    Ok(Exit::DONE)
}

/// Fails if the page of `command`, or of one under it, would replace a file of the user's.
fn refuse_users_files(command: &Command, folder: &Path) -> Result<(), LabError> {
    let page = Man::new(command.clone());
    let path = folder.join(page.get_filename());
    if let Ok(metadata) = path.symlink_metadata() {
        let opening = opening(&page)?;
        if !metadata.is_file() || !fs::read(&path).is_ok_and(|old| old.starts_with(&opening)) {
            return Err(LabError::BadInput(format!(
                "{} was not written by transport-lab, and is left as it is; move it away first",
                path.display()
            )));
        }
    }
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        refuse_users_files(subcommand, folder)?;
    }
    Ok(())
}

/// How `page` begins in every version: the generator's preamble, and the title up to the version.
fn opening(page: &Man) -> io::Result<Vec<u8>> {
    let mut title = Vec::new();
    page.render_title(&mut title)?;
    let version = title.iter().position(|byte| *byte == b'"');
    title.truncate(version.unwrap_or(title.len()));
    Ok(title)
}
