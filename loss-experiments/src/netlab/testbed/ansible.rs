//! Runs a playbook, and reads what it reports of each host.

use std::{fs, path::Path, process::Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tracing::debug;

use crate::{LabError, tools::Tool};

pub(super) const CHECK: &str = include_str!("../../../playbooks/check.yml");
pub(super) const INSTALL: &str = include_str!("../../../playbooks/install.yml");
pub(super) const GROUPS: &str = include_str!("../../../playbooks/groups.yml");
/// The maximum number of concurrent logins. From ten on, sshd drops some by default
/// (`MaxStartups`), and all may go to one machine or through one jump host.
pub(crate) const MAX_LOGINS: usize = 8;
/// A report follows this, in Base64, which no callback plugin alters.
const MARK: &str = "transport-lab:";
/// The playbooks' commands print this first, since a login may print something of its own.
const OUTPUT_MARK: &str = "transport-lab-output";

/// What Ansible registers of a task.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct TaskResult {
    unreachable: bool,
    failed: bool,
    msg: Value,
    stdout: String,
    stderr: String,
    /// The item, if the task is a loop.
    pub item: Value,
}

impl TaskResult {
    pub fn output(&self) -> &str {
        self.stdout.rsplit(OUTPUT_MARK).next().unwrap_or_default()
    }

    /// What went wrong, as the rest of a sentence about the host.
    pub fn problem(&self) -> Option<String> {
        let message = self.msg.as_str().unwrap_or_default();
        if self.unreachable {
            // ssh's last line is often only a consequence of one of these.
            let causes = ["Permission denied", "Host key verification failed"];
            let is_cause = |line: &&str| causes.iter().any(|cause| line.contains(cause));
            let cause = last_line(message.lines().find(is_cause).unwrap_or(message));
            Some(format!("is unreachable: {}", cause.unwrap_or_default()))
        } else if self.failed {
            let texts = [self.output(), &self.stderr, message];
            let cause = texts.into_iter().find_map(last_line);
            Some(format!("says: {}", cause.unwrap_or_default()))
        } else {
            None
        }
    }
}

fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

/// An inventory variable as text, even if it was written as a number. `None` if it is not set.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) if text.is_empty() => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// YAML in which no string is a template, whatever braces it has.
fn as_data(value: &Value) -> String {
    match value {
        Value::String(_) => format!("!unsafe {value}"),
        Value::Object(fields) => {
            let field =
                |(key, field): (&String, _)| format!("{}: {}", Value::from(&**key), as_data(field));
            format!("{{{}}}", fields.iter().map(field).join(", "))
        }
        _ => value.to_string(),
    }
}

/// Runs `playbook` with `job` in the variable `lab_job`, and returns its report on each host.
pub(super) fn play<T: DeserializeOwned>(
    playbook: &str,
    inventory: &Path,
    job: &Value,
) -> Result<Vec<T>, LabError> {
    let folder = tempfile::tempdir()?;
    let playbook_file = folder.path().join("playbook.yml");
    let job_file = folder.path().join("job.yml");
    fs::write(&playbook_file, playbook)?;
    fs::write(&job_file, format!("lab_job: {}", as_data(job)))?;
    let mut command = Tool::ANSIBLE.command()?;
    command
        .arg(format!("--forks={MAX_LOGINS}"))
        .arg("--inventory")
        .arg(std::path::absolute(inventory)?)
        .arg(format!("--extra-vars=@{}", job_file.display()))
        .arg(playbook_file)
        .env("ANSIBLE_STDOUT_CALLBACK", "default")
        .env("ANSIBLE_DISPLAY_OK_HOSTS", "true")
        .env("ANSIBLE_NOCOLOR", "true")
        .env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
        // Ansible insists on UTF-8.
        .env("LC_ALL", "C.UTF-8")
        .stdin(Stdio::null());
    debug!(?command, %job, "running Ansible");
    let output = command.output()?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        let brief = |text: &str| text.split_whitespace().take(120).join(" ");
        let fatal = stdout.lines().filter_map(|it| it.strip_prefix("fatal: "));
        let mut causes: Vec<_> = fatal.map(brief).collect();
        if causes.is_empty() {
            causes.push(brief(&String::from_utf8_lossy(&output.stderr)));
        }
        let causes = causes.join("\n  ");
        refuse!("Ansible cannot use {}: {causes}", inventory.display());
    }
    let reports = stdout
        .split(MARK)
        .skip(1)
        .filter_map(|rest| BASE64_STANDARD.decode(rest.split_once(':')?.0).ok());
    reports
        .map(|json| {
            serde_json::from_str(&String::from_utf8_lossy(&json))
                .map_err(|error| LabError::Failed(format!("cannot read Ansible's report: {error}")))
        })
        .collect()
}
