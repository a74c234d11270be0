//! Real hosts, from an Ansible inventory.
//!
//! Ansible checks them, copies the program and measures the links, once for a run or a sweep. Each
//! node is then that program under ssh, and takes its orders and its keys as a local one does.

mod ansible;
mod dpdk;
mod groups;
mod host;
mod interfaces;
mod login;

use std::{collections::BTreeMap, fs::File, io, path::Path, sync::Arc};

use ansible::Outcome;
pub(crate) use groups::check_groups;
pub(crate) use host::Host;
use host::Survey;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    LabError, RunConfig,
    result::{HostResult, round},
};

/// The most logins that are under way at once. From ten on, sshd drops some by default
/// (`MaxStartups`), and all may go to one machine or through one jump host.
pub(crate) const MAX_LOGINS: usize = 8;

/// Hosts that have the program, in the inventory's order.
#[derive(Debug)]
pub(crate) struct Testbed {
    replicas: Vec<Arc<Host>>,
    /// Clients take these in turn, if there are more of them.
    clients: Vec<Arc<Host>>,
    /// The most replicas and clients.
    pub prepared_for: (u16, u16),
}

#[derive(Deserialize)]
struct Installation {
    name: String,
    copy: Outcome,
    trial: Outcome,
    links: Vec<Outcome>,
}

/// One line for each host that has something wrong.
pub(crate) fn refuse_any(
    troubles: impl IntoIterator<Item = (impl AsRef<str>, String)>,
) -> Result<(), LabError> {
    let lines: Vec<_> = troubles
        .into_iter()
        .map(|(host, trouble)| format!("\n  {} {trouble}", host.as_ref()))
        .collect();
    match lines.is_empty() {
        true => Ok(()),
        false => Err(LabError::Unavailable(format!(
            "not all hosts are fit:{}",
            lines.concat()
        ))),
    }
}

impl Testbed {
    /// Readies the first hosts of each group for so many replicas and clients.
    pub fn prepare(
        inventory: &Path,
        program: &Path,
        (replicas, clients): (u16, u16),
    ) -> Result<Self, LabError> {
        let surveys: Vec<Survey> = ansible::play(
            ansible::CHECK,
            inventory,
            &json!({ "replicas": replicas, "clients": clients }),
        )?;
        let groups = surveys
            .first()
            .map(|any| [any.replicas.clone(), any.clients.clone()])
            .unwrap_or_default();
        groups::require(inventory, &groups, replicas)?;
        let mut hash = Sha256::new();
        io::copy(&mut File::open(program)?, &mut hash)?;
        let (build, mut hosts, mut troubles) = (
            format!("{:x}", hash.finalize()),
            BTreeMap::new(),
            Vec::new(),
        );
        for survey in surveys {
            match Host::of(&survey, &build[..16]) {
                Ok(host) => hosts.extend([(survey.name, host)]),
                Err(trouble) => troubles.push((survey.name, trouble)),
            }
        }
        refuse_any(troubles)?;
        install(inventory, program, &groups[0][0], &mut hosts)?;

        let hosts: BTreeMap<_, _> = hosts
            .into_iter()
            .map(|(name, host)| (name, Arc::new(host)))
            .collect();
        let pick = |names: &[String], count: u16| {
            let host = |name| {
                hosts
                    .get(name)
                    .cloned()
                    .ok_or_else(|| LabError::Failed(format!("Ansible told nothing of {name}")))
            };
            names
                .iter()
                .take(count.into())
                .map(host)
                .collect::<Result<_, _>>()
        };
        Ok(Self {
            replicas: pick(&groups[0], replicas)?,
            clients: pick(&groups[1], clients)?,
            prepared_for: (replicas, clients),
        })
    }

    /// Where each node of `config` goes.
    pub fn seat(&self, config: &RunConfig) -> Vec<Arc<Host>> {
        let replicas = self.replicas.iter().take(config.replicas.into());
        replicas
            .chain(self.clients.iter().cycle().take(config.clients.into()))
            .cloned()
            .collect()
    }
}

fn install(
    inventory: &Path,
    program: &Path,
    first: &str,
    hosts: &mut BTreeMap<String, Host>,
) -> Result<(), LabError> {
    let job = |((name, host), index): ((&String, &Host), u16)| {
        // Hosts may be names for one machine, so each has a port of its own unless it names one.
        let iperf_port = host.port.map_or(28_710 + index, |port| port + 2);
        let Host {
            folder,
            program,
            address,
            ..
        } = host;
        (
            name.clone(),
            json!({ "name": name, "is_first": name == first, "folder": folder, "program": program, "address": address, "iperf_port": iperf_port }),
        )
    };
    let all: serde_json::Map<_, _> = hosts.iter().zip(0..).map(job).collect();
    let job = json!({ "program": program.to_string_lossy(), "first": first, "hosts": all });
    let reports: Vec<Installation> = ansible::play(ansible::INSTALL, inventory, &job)?;
    let trouble = |report: &Installation| {
        let lacks_library = report.trial.output().contains("shared libraries");
        let remedy = if lacks_library {
            "; on Debian: sudo apt-get install libusrsctp2 libssl3"
        } else {
            ""
        };
        Some((
            report.name.clone(),
            report.copy.trouble().or(report.trial.trouble())? + remedy,
        ))
    };
    refuse_any(reports.iter().filter_map(trouble))?;
    for link in reports.iter().flat_map(|report| &report.links) {
        let end = &serde_json::from_str::<Value>(link.output()).unwrap_or_default()["end"];
        let figure = |pointer, unit: f64| Some(round(end.pointer(pointer)?.as_f64()? / unit));
        if let Some(Host { facts, .. }) = link.item["name"]
            .as_str()
            .and_then(|name| hosts.get_mut(name))
        {
            let HostResult {
                link_mbit_per_s,
                link_rtt_ms,
                ..
            } = facts;
            (*link_mbit_per_s, *link_rtt_ms) = (
                figure("/sum_received/bits_per_second", 1e6),
                figure("/streams/0/sender/min_rtt", 1e3),
            );
        }
    }
    Ok(())
}
