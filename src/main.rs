//! The `transport-lab` command: flags in, text out.

mod commands;
mod exit;
mod logging;
mod output;
mod progress;
mod summary;
mod timeline;

use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};
use exit::Exit;
use loss_experiments::LabError;

/// Runs consensus over real transports on a network that loses packets on purpose.
#[derive(Parser)]
#[command(version, args_override_self = true, max_term_width = 100, after_help = AFTER_HELP)]
struct Cli {
    /// Prints one JSON document on stdout, in place of text
    #[arg(long, global = true)]
    json: bool,
    /// Logs each decision on stderr; -vv logs each packet too
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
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
    Compare(commands::compare::Args),
    Analyze(commands::analyze::Args),
    Explain(commands::explain::Args),
    Tune(Box<commands::tune::Args>),
    #[command(subcommand)]
    Bench(commands::bench::Subject),
    Exec(Box<commands::exec::Args>),
    Profiles(commands::profiles::Args),
    #[command(subcommand)]
    Dissectors(commands::dissectors::Action),
    #[command(subcommand)]
    Kernel(commands::kernel::Action),
    Doctor(commands::doctor::Args),
    Completions(commands::completions::Args),
    #[command(hide = true)]
    Manual(commands::manual::Args),
    #[command(hide = true)]
    Load(commands::load::Args),
    /// One process of a run, which `run` starts.
    #[command(hide = true)]
    Node {
        /// For `ps` and the logs to show.
        name: String,
        /// The runner's filter for logs.
        #[arg(long)]
        log: Option<String>,
    },
}

fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let Cli {
        json,
        verbose,
        command,
    } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let _span = match &command {
        Command::Node { name, log } => logging::start(log.clone(), name),
        _ => logging::start(logging::filter_for(verbose), "runner"),
    };
    let (_, flags) = matches.subcommand().expect("a command is required");
    let outcome = match command {
        Command::Run(args) => commands::run::execute(&args, flags, json),
        Command::Compare(args) => commands::compare::execute(&args, json),
        Command::Load(args) => commands::load::execute(&args),
        Command::Sweep(args) => commands::sweep::execute(&args, json),
        Command::Report(args) => commands::report::execute(&args, json),
        Command::Analyze(args) => commands::analyze::execute(&args, json),
        Command::Explain(args) => commands::explain::execute(&args, json),
        Command::Tune(args) => commands::tune::execute(&args, flags, json),
        Command::Dissectors(action) => commands::dissectors::execute(&action, json),
        Command::Bench(subject) => commands::bench::execute(&subject, json),
        Command::Exec(args) => commands::exec::execute(&args, json),
        Command::Kernel(action) => commands::kernel::execute(&action, json),
        Command::Doctor(_) => commands::doctor::execute(json),
        Command::Profiles(args) => commands::profiles::execute(&args, json),
        Command::Completions(args) => commands::completions::execute(&args, Cli::command(), json),
        Command::Manual(args) => commands::manual::execute(&args, Cli::command(), json),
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
