//! The flags of `tune`: those of `run`, with a list for `--proto`.

use std::path::PathBuf;

use clap::{ArgAction, Args};
use profiles::Span;

use super::measurement::Objective;
use crate::RunConfig;

/// What to tune, and for how long.
#[derive(Debug, Clone, Args)]
#[command(about = None, long_about = None)]
#[command(mut_arg("proto", |flag| flag
    .action(ArgAction::Append)
    .value_delimiter(',')
    .hide_default_value(true)
    .help("The transports to choose from, the baseline's first [default: tcp, quic, sctp and rudp, where they can run]")))]
pub struct TuneFlags {
    /// The baseline.
    #[command(flatten)]
    pub(super) config: RunConfig,
    /// The latency to lower: mean, p50, p90, p99, p999, max
    #[arg(
        long,
        default_value = "p99",
        value_name = "METRIC",
        help_heading = "Search"
    )]
    pub(super) minimize: Objective,
    /// The most real time that it takes; the same command again goes on from there
    #[arg(
        long,
        default_value = "5m",
        value_name = "TIME",
        help_heading = "Search"
    )]
    pub(super) budget: Span,
    /// The folder for best.toml, sysctl.conf and report.html
    #[arg(long, value_name = "DIR", help_heading = "Search")]
    pub(super) out: PathBuf,
}
