//! Logs on stderr, for `-v`, `-vv` and `RUST_LOG`.

use std::sync::OnceLock;

use tracing::span::EnteredSpan;
use tracing_subscriber::{
    filter::{LevelFilter, Targets, filter_fn},
    fmt,
    prelude::*,
};

use crate::output;

/// Prefixes of the targets that have logs. `-v` and `-vv` turn on the first three, the lab's own.
const LOGGING_CRATES: [&str; 4] = ["consensus_shim", "loss_experiments", "transports", "quinn"];

static FILTER: OnceLock<String> = OnceLock::new();

/// The filter for so many `-v`, or without any, the one in `RUST_LOG`.
pub fn filter_for(verbosity: u8) -> Option<String> {
    let level = match verbosity {
        0 => return std::env::var("RUST_LOG").ok().filter(|it| !it.is_empty()),
        1 => "debug",
        _ => "trace",
    };
    Some(LOGGING_CRATES.map(|name| format!("{name}={level}"))[..3].join(","))
}

/// The filter in force, which a run passes on to its nodes.
pub fn filter() -> Option<&'static str> {
    FILTER.get().map(String::as_str)
}

/// Logs what `filter` lets through, under the `name` of this process while the span lasts.
pub fn start(filter: Option<String>, name: &str) -> EnteredSpan {
    if let Some(filter) = filter {
        subscribe(filter);
    }
    tracing::info_span!("node", %name).entered()
}

fn subscribe(filter: String) {
    let targets: Targets = match filter.parse() {
        Ok(targets) => targets,
        // The variable may be meant for the programs of `exec`, which know a wider syntax.
        Err(error) => return output::note(&format!("RUST_LOG is ignored: {error}")),
    };
    let logs_here = |target: &str| {
        LOGGING_CRATES
            .iter()
            .any(|name| target.starts_with(name) || name.starts_with(target))
    };
    let named = targets.iter().filter(|(target, _)| logs_here(target));
    let max_level = named
        .map(|(_, level)| level)
        .chain(targets.default_level())
        .max();
    // The lab logs nothing above that level, and a subscriber would only slow it down.
    let Some(max_level) = max_level.filter(|level| *level >= LevelFilter::INFO) else {
        return;
    };
    FILTER.get_or_init(|| filter);
    // Spans name the node, the peer and the run's time, so they are on for any target.
    let is_enabled = filter_fn(move |it| {
        *it.level() <= max_level && (it.is_span() || targets.would_enable(it.target(), it.level()))
    });
    let lines = fmt::layer().without_time().with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(lines.with_filter(is_enabled.with_max_level_hint(max_level)))
        .init();
}
