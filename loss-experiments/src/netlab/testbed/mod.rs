//! Real hosts, from an Ansible inventory.
//!
//! Ansible checks them, copies the program and measures the links, once for a run or a sweep. Each
//! node is then that program under ssh, and gets its commands and its keys as a local one does.

mod ansible;
mod dpdk;
mod host;
mod interfaces;
mod login;
mod survey;

use std::{collections::BTreeMap, fs::File, io, path::Path, sync::Arc};

pub(crate) use ansible::MAX_LOGINS;
use ansible::TaskResult;
pub(crate) use host::Host;
pub use host::HostFacts;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use survey::Survey;
pub(crate) use survey::check_groups;
use tracing::info;

use crate::{LabError, numbers::round};

/// The first port for iperf3, on hosts that have no `lab_port`.
const IPERF_PORT: u16 = 28_710;

/// Hosts that have the program, in the inventory's order.
#[derive(Debug)]
pub(crate) struct Testbed {
    replicas: Vec<Arc<Host>>,
    /// Clients are placed on these round-robin.
    clients: Vec<Arc<Host>>,
    /// The maximum numbers of replicas and of clients.
    pub prepared_for: (u16, u16),
}

/// What `install.yml` reports of a host.
#[derive(Deserialize)]
struct Installation {
    name: String,
    copy: TaskResult,
    trial: TaskResult,
    links: Vec<TaskResult>,
}

/// Fails if there are any `problems`, with a line for each that begins with its host's name.
pub(crate) fn refuse_unfit(
    problems: impl IntoIterator<Item = (impl AsRef<str>, String)>,
) -> Result<(), LabError> {
    let lines: String = problems
        .into_iter()
        .map(|(host, problem)| format!("\n  {} {problem}", host.as_ref()))
        .collect();
    if lines.is_empty() {
        return Ok(());
    }
    let why = format!("not all hosts are fit:{lines}");
    Err(LabError::Unavailable(why))
}

impl Testbed {
    /// Checks the first `replicas` and `clients` hosts of the two groups, and installs `program`.
    pub fn prepare(
        inventory: &Path,
        program: &Path,
        (replicas, clients): (u16, u16),
    ) -> Result<Self, LabError> {
        info!(inventory = %inventory.display(), replicas, clients, "checking the hosts");
        let job = json!({ "replicas": replicas, "clients": clients });
        let surveys: Vec<Survey> = ansible::play(ansible::CHECK, inventory, &job)?;
        let groups = surveys.first().map(|any| any.groups.clone());
        let groups = groups.unwrap_or_default();
        groups.require(inventory, replicas)?;

        let mut hash = Sha256::new();
        io::copy(&mut File::open(program)?, &mut hash)?;
        let build = format!("{:x}", hash.finalize());
        let mut hosts = BTreeMap::new();
        let mut problems = Vec::new();
        for survey in surveys {
            match Host::new(&survey, &build[..16]) {
                Ok(host) => {
                    hosts.insert(survey.name, host);
                }
                Err(problem) => problems.push((survey.name, problem)),
            }
        }
        refuse_unfit(problems)?;
        install(inventory, program, &groups.replicas[0], &mut hosts)?;

        let shared = |(name, host)| (name, Arc::new(host));
        let hosts: BTreeMap<_, _> = hosts.into_iter().map(shared).collect();
        let host = |name: &String| {
            let missing = || LabError::Failed(format!("Ansible reported nothing about {name}"));
            hosts.get(name).cloned().ok_or_else(missing)
        };
        let first = |names: &[String], count: u16| -> Result<_, _> {
            names.iter().take(count.into()).map(host).collect()
        };
        Ok(Self {
            replicas: first(&groups.replicas, replicas)?,
            clients: first(&groups.clients, clients)?,
            prepared_for: (replicas, clients),
        })
    }

    pub fn hosts_for(&self, replicas: u16, clients: u16) -> impl Iterator<Item = Arc<Host>> {
        let replicas = self.replicas.iter().take(replicas.into());
        let clients = self.clients.iter().cycle().take(clients.into());
        replicas.chain(clients).cloned()
    }
}

/// Copies `program` to the hosts, and measures the link to each from the host named `first`.
fn install(
    inventory: &Path,
    program: &Path,
    first: &str,
    hosts: &mut BTreeMap<String, Host>,
) -> Result<(), LabError> {
    info!(
        hosts = hosts.len(),
        "copying the program and measuring the links"
    );
    let mut job = json!({ "program": program.to_string_lossy(), "first": first, "hosts": {} });
    for ((name, host), index) in hosts.iter().zip(0..) {
        job["hosts"][name] = json!({
            "name": name,
            "is_first": name == first,
            "folder": host.folder,
            "program": host.program,
            "address": host.address,
            // Several hosts may be one machine, so each has its own port.
            "iperf_port": host.port.map_or(IPERF_PORT + index, |port| port + 2),
        });
    }
    let reports: Vec<Installation> = ansible::play(ansible::INSTALL, inventory, &job)?;
    refuse_unfit(reports.iter().filter_map(|report| {
        let mut problem = report.copy.problem().or(report.trial.problem())?;
        if report.trial.output().contains("shared libraries") {
            problem += "; on Debian: sudo apt-get install libusrsctp2 libssl3";
        }
        Some((&report.name, problem))
    }))?;
    for link in reports.iter().flat_map(|report| &report.links) {
        let name = link.item["name"].as_str().unwrap_or_default();
        let Some(Host { facts, .. }) = hosts.get_mut(name) else {
            continue;
        };
        let iperf: Value = serde_json::from_str(link.output()).unwrap_or_default();
        let figure = |pointer, unit: f64| Some(round(iperf.pointer(pointer)?.as_f64()? / unit));
        facts.link_mbit_per_s = figure("/end/sum_received/bits_per_second", 1e6);
        facts.link_rtt_ms = figure("/end/streams/0/sender/min_rtt", 1e3);
        info!(
            host = name,
            facts.link_mbit_per_s, facts.link_rtt_ms, "measured a link"
        );
    }
    Ok(())
}
