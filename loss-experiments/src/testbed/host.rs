//! One host, and what makes it fit for the lab.

use std::{net::Ipv4Addr, process::Command, str::FromStr};

use serde::Deserialize;
use serde_json::Value;
use transports::dpdk::Device;

use super::{
    ansible::Outcome,
    login::{Login, text},
};
use crate::result::HostResult;

/// What `check.yml` reports.
#[derive(Debug, Deserialize)]
pub(super) struct Survey {
    pub name: String,
    /// The two groups.
    pub replicas: Vec<String>,
    pub clients: Vec<String>,
    look: Outcome,
    address: Value,
    port: Value,
    folder: Value,
    dpdk_device: Value,
    login: Login,
}

#[derive(Debug)]
pub(crate) struct Host {
    /// Where the other hosts reach it.
    pub address: Ipv4Addr,
    /// The first of three, if the inventory names it.
    pub port: Option<u16>,
    pub dpdk_device: Option<Device>,
    pub facts: HostResult,
    pub(super) folder: String,
    pub(super) program: String,
    login: Login,
}

fn variable<T: FromStr>(name: &str, value: &Value, kind: &str) -> Result<Option<T>, String> {
    text(value)
        .map(|text| {
            text.parse()
                .map_err(|_| format!("has the {name} {text:?}, which is not {kind}"))
        })
        .transpose()
}

impl Host {
    /// `build` tells this program from others. An error goes on from the host's name.
    pub(super) fn of(survey: &Survey, build: &str) -> Result<Self, String> {
        survey
            .login
            .obstacle()
            .or(survey.look.trouble())
            .map_or(Ok(()), Err)?;
        let fact = |key: &str| {
            let mut values = survey
                .look
                .stdout
                .lines()
                .filter_map(|line| line.strip_prefix(key)?.strip_prefix('='));
            values.next().unwrap_or_default().trim()
        };
        let own = format!(
            "Linux {}",
            rustix::system::uname().machine().to_string_lossy()
        );
        if fact("system") != own {
            return Err(format!(
                "is {}, and this program is for {own}",
                fact("system")
            ));
        }
        if fact("iperf3").is_empty() {
            return Err("lacks iperf3; on Debian: sudo apt-get install iperf3".to_owned());
        }
        let logged_in_at = fact("ssh")
            .split(' ')
            .nth(2)
            .filter(|_| !survey.login.is_local())
            .and_then(|it| it.parse().ok());
        let address = variable("lab_address", &survey.address, "an IPv4 address")?.or(logged_in_at);
        let address: Ipv4Addr = address.ok_or(
            "needs the variable lab_address: the IPv4 address at which the others reach it",
        )?;
        let port = variable::<u16>("lab_port", &survey.port, "a port")?;
        if port.is_some_and(|port| !(1..=65_533).contains(&port)) {
            return Err(
                "needs a lab_port from 1 to 65533, since the next two are used too".to_owned(),
            );
        }
        let dpdk_device: Option<Device> = variable(
            "lab_dpdk_device",
            &survey.dpdk_device,
            "a PCI address, af_packet or af_xdp",
        )?;
        let folder =
            text(&survey.folder).unwrap_or(format!("{}/.cache/transport-lab", fact("home")));
        if !folder.starts_with('/') || folder.contains(['$', '=']) {
            return Err(format!(
                "needs a lab_folder that is absolute and has no $ or =, not {folder:?}"
            ));
        }
        let facts = HostResult {
            name: survey.name.clone(),
            address: address.to_string(),
            kernel: fact("kernel").to_owned(),
            cores: fact("cores").parse().ok(),
            ..HostResult::default()
        };
        Ok(Self {
            address,
            port,
            dpdk_device,
            facts,
            program: format!("{folder}/transport-lab-{build}"),
            folder,
            login: survey.login.clone(),
        })
    }

    /// Starts the host's copy of the program.
    pub fn command(&self, environment: &[(&str, &str)], arguments: &[&str]) -> Command {
        let variables: Vec<_> = environment
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let words = ["env"]
            .into_iter()
            .chain(variables.iter().map(String::as_str))
            .chain([&*self.program]);
        self.login
            .command(&Vec::from_iter(words.chain(arguments.iter().copied())))
    }
}
