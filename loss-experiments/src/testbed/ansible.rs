//! Runs a playbook, and reads what it reports of each host.

use std::{fs, path::Path, process::Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::MAX_LOGINS;
use crate::{LabError, tools::Tool};

pub(super) const CHECK: &str = include_str!("../../playbooks/check.yml");
pub(super) const INSTALL: &str = include_str!("../../playbooks/install.yml");
/// A report follows this, in Base64, which no callback plugin alters.
const MARK: &str = "transport-lab:";
/// The playbooks' commands print this first, since a login may print something of its own.
const OUTPUT_MARK: &str = "transport-lab-output";

/// What Ansible registers of a task.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Outcome {
    unreachable: bool,
    failed: bool,
    msg: Value,
    stdout: String,
    stderr: String,
    /// Of a loop.
    pub item: Value,
}

impl Outcome {
    /// What the command printed.
    pub fn output(&self) -> &str {
        self.stdout.rsplit(OUTPUT_MARK).next().unwrap_or_default()
    }

    /// What went wrong, in a line.
    pub fn trouble(&self) -> Option<String> {
        let message = self.msg.as_str().unwrap_or_default();
        let last_line = |text: &str| {
            text.lines()
                .rfind(|line| !line.trim().is_empty())
                .map(|line| line.trim().to_owned())
        };
        match (self.unreachable, self.failed) {
            (true, _) => {
                // ssh's last line is often only what followed from the cause.
                let causes = ["Permission denied", "Host key verification failed"];
                let cause = message
                    .lines()
                    .find(|line| causes.iter().any(|it| line.contains(it)));
                Some(format!(
                    "is unreachable: {}",
                    last_line(cause.unwrap_or(message)).unwrap_or_default()
                ))
            }
            (_, true) => Some(format!(
                "says: {}",
                [self.output(), &self.stderr, message]
                    .into_iter()
                    .find_map(last_line)
                    .unwrap_or_default()
            )),
            _ => None,
        }
    }
}

/// YAML in which no string is a template, whatever braces it has.
fn as_data(value: &Value) -> String {
    match value {
        Value::String(_) => format!("!unsafe {value}"),
        Value::Object(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|(key, field)| format!("{}: {}", Value::from(&**key), as_data(field)))
                .collect();
            format!("{{{}}}", fields.join(", "))
        }
        _ => value.to_string(),
    }
}

/// The playbook finds `job` in the variable `lab_job`.
pub(super) fn play<T: DeserializeOwned>(
    playbook: &str,
    inventory: &Path,
    job: &Value,
) -> Result<Vec<T>, LabError> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("playbook.yml"), playbook)?;
    fs::write(
        folder.path().join("job.yml"),
        format!("lab_job: {}", as_data(job)),
    )?;
    let output = Tool::ANSIBLE
        .command()?
        .arg(format!("--forks={MAX_LOGINS}"))
        .arg("--inventory")
        .arg(std::path::absolute(inventory)?)
        .arg(format!(
            "--extra-vars=@{}",
            folder.path().join("job.yml").display()
        ))
        .arg(folder.path().join("playbook.yml"))
        .env("ANSIBLE_STDOUT_CALLBACK", "default")
        .env("ANSIBLE_DISPLAY_OK_HOSTS", "true")
        .env("ANSIBLE_NOCOLOR", "true")
        .env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
        // Ansible insists on UTF-8.
        .env("LC_ALL", "C.UTF-8")
        .stdin(Stdio::null())
        .output()?;
    let [said, complained] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !output.status.success() {
        let brief = |text: &str| Vec::from_iter(text.split_whitespace().take(120)).join(" ");
        let fatal = said.lines().filter_map(|line| line.strip_prefix("fatal: "));
        let mut causes: Vec<_> = fatal.map(brief).collect();
        causes.extend(causes.is_empty().then(|| brief(&complained)));
        let (inventory, causes) = (inventory.display(), causes.join("\n  "));
        return Err(LabError::BadInput(format!(
            "Ansible cannot use {inventory}: {causes}"
        )));
    }
    let reports = said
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
