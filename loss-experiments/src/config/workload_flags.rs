//! The flags that mean nothing once `--traffic` or `--system` has replaced consensus.

use clap::{Arg, ArgMatches, Command, parser::ValueSource};

/// The headings of the flags that consensus takes.
const CONSENSUS_HEADINGS: [&str; 3] = ["Consensus", "Signatures", "Load"];

/// What runs in place of consensus.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replacement {
    Traffic,
    System,
}

impl Replacement {
    fn flag(self) -> &'static str {
        match self {
            Self::Traffic => "traffic",
            Self::System => "system",
        }
    }

    fn takes(self, flag: &Arg) -> bool {
        let heading = flag.get_help_heading().unwrap_or_default();
        match (self, flag.get_id().as_str()) {
            (_, "replicas") | (Self::System, "clients" | "rate" | "payload") => true,
            (_, "client_proto") | (Self::Traffic, "impair") => false,
            (Self::System, "io" | "tls" | "key_log" | "dpdk_device" | "costs" | "trace") => false,
            (Self::System, "traffic" | "traffic_set") => false,
            _ => !CONSENSUS_HEADINGS.contains(&heading),
        }
    }

    /// The names of the flags of `run` that mean nothing to it.
    pub fn unused_flags(self, run: &Command) -> impl Iterator<Item = &str> {
        let unused = run.get_arguments().filter(move |flag| !self.takes(flag));
        unused.map(|flag| flag.get_id().as_str())
    }

    /// Why `what`, such as `--batch`, is refused.
    pub fn refusal(self, what: &str) -> String {
        match self {
            Self::Traffic => format!("{what} is for consensus, which --traffic replaces"),
            Self::System => format!("{what} is for the lab's own nodes, which --system replaces"),
        }
    }

    pub fn refusal_of_flag(self, name: &str) -> String {
        let refusal = self.refusal(&format!("--{}", name.replace('_', "-")));
        match self {
            Self::Traffic => format!("{refusal}; --traffic-set changes the pattern"),
            Self::System => refusal,
        }
    }
}

pub(crate) fn is_given(matches: &ArgMatches, flag: &str) -> bool {
    matches.value_source(flag) == Some(ValueSource::CommandLine)
}

/// Refuses a flag that the workload does not take, even at its default: `--leader fixed` would
/// otherwise run with a pattern's rotating leader. `matches` are of the command `run`.
pub(crate) fn check_workload_flags(run: &Command, matches: &ArgMatches) -> Result<(), String> {
    for workload in [Replacement::System, Replacement::Traffic] {
        let mut unused = workload.unused_flags(run);
        match unused.find(|flag| is_given(matches, flag)) {
            Some(flag) if is_given(matches, workload.flag()) => {
                return Err(workload.refusal_of_flag(flag));
            }
            _ => {}
        }
    }
    Ok(())
}
