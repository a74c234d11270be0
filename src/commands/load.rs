//! `transport-lab load`, which the preset systems run.

use loss_experiments::{
    LabError,
    load::{self, Target},
};

use crate::exit::Exit;

/// The client of a preset system, for a system file to run
#[derive(clap::Args)]
pub struct Args {
    /// etcd or nats
    system: Target,
    /// Only checks that the system takes writes, with r0 as its leader
    #[arg(long)]
    ready: bool,
}

pub fn execute(args: &Args) -> Result<Exit, LabError> {
    if args.ready {
        load::ready(args.system)?;
    } else {
        load::offer(args.system)?;
    }
    Ok(Exit::DONE)
}
