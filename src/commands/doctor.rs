//! `transport-lab doctor`.

use loss_experiments::{
    LabError,
    doctor::{self, Check},
};

use crate::{Exit, output};

/// Says which backends, transports and tools work here, and what to do about the others
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab doctor
  transport-lab doctor --json | jq '.backends[] | select(.ok).name'

It exits 0 whatever it finds.")]
pub struct Args {}

pub fn execute(json: bool) -> Result<Exit, LabError> {
    let diagnosis = doctor::diagnose(&super::launcher()?);
    output::show(json, &diagnosis, || {
        let groups = [
            ("backend", &diagnosis.backends),
            ("transport", &diagnosis.transports),
            ("tool", &diagnosis.tools),
            ("limit", &diagnosis.limits),
        ];
        let rows = groups
            .iter()
            .flat_map(|(kind, checks)| checks.iter().map(|one| row(kind, one)));
        output::table(&rows.collect::<Vec<_>>(), usize::MAX)
    })?;
    Ok(Exit::DONE)
}

fn row(kind: &str, check: &Check) -> Vec<String> {
    let more = check
        .remedy
        .as_ref()
        .or(check.detail.as_ref())
        .map_or("", String::as_str);
    [kind, &check.name, if check.ok { "ok" } else { "NO" }, more]
        .map(String::from)
        .into()
}
