//! `transport-lab doctor`.

use loss_experiments::{
    LabError,
    doctor::{self, Diagnosis},
};

use crate::{exit::Exit, output};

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
    output::show(json, &diagnosis, || table(&diagnosis))?;
    Ok(Exit::DONE)
}

fn table(diagnosis: &Diagnosis) -> String {
    let mut rows = Vec::new();
    for (kind, checks) in [
        ("backend", &diagnosis.backends),
        ("transport", &diagnosis.transports),
        ("tool", &diagnosis.tools),
        ("limit", &diagnosis.limits),
    ] {
        for check in checks {
            let state = if check.ok { "ok" } else { "NO" };
            let remark = check.remedy.as_deref().or(check.detail.as_deref());
            let remark = remark.unwrap_or_default();
            rows.push(output::row(&[kind, &check.name, state, remark]));
        }
    }
    output::table(&rows, usize::MAX)
}
