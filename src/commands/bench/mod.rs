//! `transport-lab bench`.

mod link;
mod signatures;
mod transport;

use indicatif::ProgressBar;
use loss_experiments::LabError;

use crate::Exit;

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

/// Shows a bar while `work` goes on, which says how many steps are done, and of how many.
fn with_progress<T>(work: impl FnOnce(&dyn Fn(usize, usize)) -> T) -> T {
    let bar = ProgressBar::no_length();
    let outcome = work(&|done, steps| {
        bar.set_length(steps as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    outcome
}
