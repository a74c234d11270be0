//! What `check.yml` reports of a host, and whether the lab can use it.
//!
//! Each error of a [`Survey`] is the rest of a sentence that begins with the host's name.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::Path,
    str::FromStr,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ansible::{self, TaskResult, text},
    interfaces::Interfaces,
    login::Login,
};
use crate::LabError;

#[derive(Debug, Deserialize)]
pub(super) struct Survey {
    pub name: String,
    #[serde(flatten)]
    pub groups: Groups,
    /// A shell command that prints a `key=value` line for each fact.
    probe: TaskResult,
    address: Value,
    port: Value,
    folder: Value,
    pub dpdk_device: Value,
    pub dpdk_address: Value,
    pub dpdk_gateway: Value,
    pub login: Login,
}

/// Parses the inventory variable `name`, if it is set. `expected` describes a valid value.
pub(super) fn variable<T: FromStr>(
    name: &str,
    value: &Value,
    expected: &str,
) -> Result<Option<T>, String> {
    let Some(text) = text(value) else {
        return Ok(None);
    };
    let invalid = |_| format!("has the {name} {text:?}, which is not {expected}");
    text.parse().map(Some).map_err(invalid)
}

impl Survey {
    fn facts(&self, key: &str) -> impl Iterator<Item = &str> {
        let lines = self.probe.output().lines();
        lines.filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn fact(&self, key: &str) -> &str {
        self.facts(key).next().unwrap_or_default().trim()
    }

    pub fn interfaces(&self) -> Interfaces {
        let [addresses, links, sysfs] = ["address", "link", "sysfs"].map(|key| self.facts(key));
        Interfaces::parse(addresses, links, sysfs)
    }

    /// The address that ssh connected to. For a local connection, it is that of the user's session.
    pub fn ssh_address(&self) -> Option<IpAddr> {
        let address = self.fact("ssh").split(' ').nth(2)?;
        // A link-local address has its interface after a %.
        address.split('%').next()?.parse().ok()
    }

    /// Checks that the lab can log in, and that the host can run the program.
    pub fn check(&self) -> Result<(), String> {
        if let Some(problem) = self.login.obstacle().or(self.probe.problem()) {
            return Err(problem);
        }
        let uname = rustix::system::uname();
        let own = format!("Linux {}", uname.machine().to_string_lossy());
        let system = self.fact("system");
        if system != own {
            return Err(format!("is {system}, and this program is for {own}"));
        }
        if self.fact("iperf3").is_empty() {
            return Err("lacks iperf3; on Debian: sudo apt-get install iperf3".to_owned());
        }
        let sudo = self.fact("sudo");
        match self.login.become_user() {
            Some(user) if !sudo.ends_with("works") => {
                Err(format!("cannot become {user} by sudo: {sudo}"))
            }
            _ => Ok(()),
        }
    }

    pub fn address(&self) -> Result<Ipv4Addr, String> {
        let logged_in_at = match self.ssh_address() {
            Some(IpAddr::V4(address)) if !self.login.is_local() => Some(address),
            _ => None,
        };
        let named = variable("lab_address", &self.address, "an IPv4 address")?;
        let address = named.or(logged_in_at).ok_or(
            "needs the variable lab_address: the IPv4 address at which the others reach it",
        )?;
        if self.interfaces().lack(address) {
            return Err(format!(
                "has the lab_address {address}, which none of its interfaces has"
            ));
        }
        Ok(address)
    }

    pub fn port(&self) -> Result<Option<u16>, String> {
        match variable("lab_port", &self.port, "a port")? {
            Some(0 | 65_534..) => {
                Err("needs a lab_port from 1 to 65533, since the next two are used too".to_owned())
            }
            port => Ok(port),
        }
    }

    pub fn folder(&self) -> Result<String, String> {
        let named = text(&self.folder).unwrap_or("~/.cache/transport-lab".to_owned());
        let folder = match named.strip_prefix("~/") {
            Some(rest) => format!("{}/{rest}", self.fact("home")),
            None => named,
        };
        if !folder.starts_with('/') || folder.contains(['$', '=']) {
            return Err(format!(
                "needs a lab_folder that begins with / or ~/ and has no $ or =, not {folder:?}"
            ));
        }
        Ok(folder)
    }
}

/// The names of the hosts in each of the inventory's two groups.
#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct Groups {
    pub replicas: Vec<String>,
    pub clients: Vec<String>,
}

/// Checks that `inventory` has hosts for `replicas` and a client, without contacting any.
pub(crate) fn check_groups(inventory: &Path, replicas: u16) -> Result<(), LabError> {
    let mut reports: Vec<Groups> = ansible::play(ansible::GROUPS, inventory, &json!({}))?;
    let groups = reports.pop().unwrap_or_default();
    groups.require(inventory, replicas)
}

impl Groups {
    pub fn require(&self, inventory: &Path, replicas: u16) -> Result<(), LabError> {
        for (group, names, needed) in [
            ("replicas", &self.replicas, replicas),
            ("clients", &self.clients, 1),
        ] {
            if names.len() < needed.into() {
                refuse!(
                    "the group {group} of {} needs {needed} or more hosts, and has {}: [{}]",
                    inventory.display(),
                    names.len(),
                    names.join(", ")
                );
            }
        }
        Ok(())
    }
}
