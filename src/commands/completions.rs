//! `transport-lab completions`.

use clap_complete::Shell;
use loss_experiments::LabError;

use crate::{exit::Exit, output};

/// Prints a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(transport-lab completions bash)
  transport-lab completions fish > ~/.config/fish/completions/transport-lab.fish")]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn execute(args: &Args, mut root: clap::Command, json: bool) -> Result<Exit, LabError> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut root, "transport-lab", &mut script);
    let script = String::from_utf8_lossy(&script);
    let value = serde_json::json!({ "script": script });
    output::show(json, &value, || script.into_owned())?;
    Ok(Exit::DONE)
}
