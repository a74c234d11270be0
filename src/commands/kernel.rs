//! `transport-lab kernel`.

use std::{path::PathBuf, time::Duration};

use loss_experiments::{
    LabError,
    kernel::{self, Stage},
};
use serde_json::json;

use crate::{exit::Exit, output, progress};

/// Builds and finds the Linux kernel that --backend uml runs
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  transport-lab kernel build
  transport-lab kernel path")]
pub enum Action {
    /// Builds the kernel into ~/.cache/transport-lab, unless it is there
    #[command(after_help = "\
Examples:
  transport-lab kernel build
  transport-lab kernel build --source linux-6.12.60.tar.xz

It takes about five minutes on two cores. It installs nothing, and names any package that is missing.")]
    Build {
        /// A tree or a tarball of Linux 6.12 or later, whose kernel replaces the one in the cache
        /// [default: Debian's linux-source-6.12]
        #[arg(long, value_name = "PATH")]
        source: Option<PathBuf>,
    },
    /// Prints where the kernel is, or exits 3 if it has not been built
    #[command(after_help = "\
Examples:
  transport-lab kernel path")]
    Path,
}

pub fn execute(action: &Action, json: bool) -> Result<Exit, LabError> {
    let path = match action {
        Action::Path => Some(kernel::path()?),
        Action::Build { source } => {
            let interrupt = super::interrupt()?;
            let bar = progress::bar("{bar:30} {elapsed} {msg}");
            bar.set_length(1);
            bar.enable_steady_tick(Duration::from_secs(1));
            let built = kernel::build(source.as_deref(), &interrupt, |stage| {
                if let Stage::Compiling { done, steps } = stage {
                    bar.set_length(steps as u64);
                    bar.set_position(done as u64);
                }
                bar.set_message(describe(stage));
            });
            bar.finish_and_clear();
            built?
        }
    };
    let Some(path) = path else {
        return Ok(Exit::INTERRUPTED);
    };
    let path = path.to_string_lossy();
    output::show(json, &json!({ "path": path }), || format!("{path}\n"))?;
    Ok(Exit::DONE)
}

fn describe(stage: Stage) -> &'static str {
    match stage {
        Stage::Waiting => "waiting for another build",
        Stage::Unpacking => "unpacking the source",
        Stage::Configuring => "configuring",
        Stage::Compiling { .. } => "compiling",
    }
}
