//! The `transport-lab` command: flags in, text out.

mod commands;
mod output;
mod summary;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use loss_experiments::LabError;

/// Runs consensus over real transports on a network that loses packets on purpose.
#[derive(Parser)]
#[command(version, args_override_self = true, max_term_width = 100, after_help = AFTER_HELP)]
struct Cli {
    /// Prints one JSON document on stdout, in place of text
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Examples:
  transport-lab run --proto sctp --rto S50
  transport-lab run --proto sctp --rto S50 --loss 1%
  transport-lab sweep quick
  transport-lab bench transport
  transport-lab doctor

Exit status:
  0 done; 1 the run stalled, failed or broke agreement; 2 bad usage or input;
  3 this machine lacks something; 130 interrupted";

#[derive(Subcommand)]
enum Command {
    Run(Box<commands::run::Args>),
    Sweep(Box<commands::sweep::Args>),
    Report(commands::report::Args),
    Analyze(commands::analyze::Args),
    Explain(commands::explain::Args),
    #[command(subcommand)]
    Bench(commands::bench::Subject),
    Exec(Box<commands::exec::Args>),
    Profiles(commands::profiles::Args),
    #[command(subcommand)]
    Dissectors(commands::dissectors::Action),
    Doctor(commands::doctor::Args),
    Completions(commands::completions::Args),
    #[command(hide = true)]
    Manual(commands::manual::Args),
    /// One process of a run, which `run` starts.
    #[command(hide = true)]
    Node {
        /// Only for `ps` to show.
        name: String,
    },
}

/// The exit statuses, which scripts rely on.
#[derive(Clone, Copy)]
struct Exit(u8);

impl Exit {
    const DONE: Self = Self(0);
    const FAILED: Self = Self(1);
    const BAD_INPUT: Self = Self(2);
    const UNAVAILABLE: Self = Self(3);
    const INTERRUPTED: Self = Self(130);

    fn done_unless(interrupted: bool) -> Self {
        if interrupted {
            Self::INTERRUPTED
        } else {
            Self::DONE
        }
    }
}

fn main() -> ExitCode {
    let Cli { json, command } = Cli::parse();
    let outcome = match command {
        Command::Run(args) => commands::run::execute(*args, json),
        Command::Sweep(args) => commands::sweep::execute(&args, json),
        Command::Report(args) => commands::report::execute(&args, json),
        Command::Analyze(args) => commands::analyze::execute(&args, json),
        Command::Explain(args) => commands::explain::execute(&args, json),
        Command::Dissectors(action) => commands::dissectors::execute(&action, json),
        Command::Bench(subject) => commands::bench::execute(&subject, json),
        Command::Exec(args) => commands::exec::execute(&args, json),
        Command::Doctor(_) => commands::doctor::execute(json),
        Command::Profiles(args) => commands::profiles::execute(&args, json),
        Command::Completions(args) => commands::completions::execute(&args, json),
        Command::Manual(args) => commands::manual::execute(&args, json),
        Command::Node { .. } => {
            loss_experiments::serve_as_node(std::io::stdout()).map(|()| Exit::DONE)
        }
    };
    let exit = outcome.unwrap_or_else(|error| {
        output::note(&format!("error: {error}"));
        match error {
            LabError::BadInput(_) => Exit::BAD_INPUT,
            LabError::Unavailable(_) => Exit::UNAVAILABLE,
            LabError::Failed(_) => Exit::FAILED,
        }
    });
    ExitCode::from(exit.0)
}
