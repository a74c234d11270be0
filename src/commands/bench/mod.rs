//! `transport-lab bench`.

mod link;
mod signatures;
mod transport;

use loss_experiments::LabError;

use crate::exit::Exit;

/// Measures one part by itself
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  transport-lab bench transport
  transport-lab bench signatures
  transport-lab bench link --loss 1% --delay 10ms")]
pub enum Subject {
    Transport(Box<transport::Args>),
    Signatures(Box<signatures::Args>),
    Link(Box<link::Args>),
}

pub fn execute(subject: &Subject, json: bool) -> Result<Exit, LabError> {
    match subject {
        Subject::Transport(args) => transport::execute(args, json),
        Subject::Signatures(args) => signatures::execute(args, json),
        Subject::Link(args) => link::execute(args, json),
    }
}
