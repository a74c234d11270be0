//! `transport-lab dissectors`.

use loss_experiments::LabError;

use crate::{exit::Exit, output};

/// Gives you the Wireshark dissectors for HotStuff and RUDP
#[derive(clap::Subcommand)]
#[command(
    after_help = "Examples:\n  transport-lab dissectors install\n  transport-lab dissectors path"
)]
pub enum Action {
    /// Prints the path of the Lua file, which it puts into your cache
    #[command(after_help = "\
Examples:
  tshark -X lua_script:\"$(transport-lab dissectors path)\" -r capture.pcapng -Y rudp.retransmission")]
    Path,
    /// Puts the Lua file among your Wireshark plugins
    #[command(
        after_help = "Examples:\n  transport-lab dissectors install && wireshark capture.pcapng"
    )]
    Install,
}

pub fn execute(action: &Action, json: bool) -> Result<Exit, LabError> {
    let (path, verb) = match action {
        Action::Path => (dissectors::cached_path()?, ""),
        Action::Install => (dissectors::install()?, "installed "),
    };
    let path = path.display().to_string();
    output::show(json, &serde_json::json!({ "path": path }), || {
        format!("{verb}{path}\n")
    })?;
    Ok(Exit::DONE)
}
