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

impl Survey {
    fn fact(&self, key: &str) -> &str {
        let mut values = self
            .look
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        values.next().unwrap_or_default().trim()
    }

    fn lack(&self) -> Option<String> {
        let own = format!(
            "Linux {}",
            rustix::system::uname().machine().to_string_lossy()
        );
        if self.fact("system") != own {
            Some(format!(
                "is {}, and this program is for {own}",
                self.fact("system")
            ))
        } else if self.fact("iperf3").is_empty() {
            Some("lacks iperf3; on Debian: sudo apt-get install iperf3".to_owned())
        } else {
            let (user, said) = (self.login.becomes()?, self.fact("sudo"));
            (!said.ends_with("works")).then(|| format!("cannot become {user} by sudo: {said}"))
        }
    }

    fn address(&self) -> Result<Ipv4Addr, String> {
        let logged_in_at = self
            .fact("ssh")
            .split(' ')
            .nth(2)
            .filter(|_| !self.login.is_local());
        let named = variable("lab_address", &self.address, "an IPv4 address")?;
        let address: Ipv4Addr = named
            .or(logged_in_at.and_then(|it| it.parse().ok()))
            .ok_or(
                "needs the variable lab_address: the IPv4 address at which the others reach it",
            )?;
        // Empty where there is no `ip`.
        let listing = self.fact("addresses");
        let is_listed = listing
            .split([' ', '/'])
            .any(|word| word == address.to_string());
        (is_listed || listing.is_empty() || address.is_loopback())
            .then_some(address)
            .ok_or_else(|| {
                format!("has the lab_address {address}, which none of its interfaces has")
            })
    }

    fn port(&self) -> Result<Option<u16>, String> {
        match variable("lab_port", &self.port, "a port")? {
            Some(0 | 65_534..) => {
                Err("needs a lab_port from 1 to 65533, since the next two are used too".to_owned())
            }
            port => Ok(port),
        }
    }

    fn folder(&self) -> Result<String, String> {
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

impl Host {
    /// `build` tells this program from others. An error goes on from the host's name.
    pub(super) fn of(survey: &Survey, build: &str) -> Result<Self, String> {
        let trouble = survey
            .login
            .obstacle()
            .or(survey.look.trouble())
            .or(survey.lack());
        trouble.map_or(Ok(()), Err)?;
        let (address, folder) = (survey.address()?, survey.folder()?);
        let devices = "a PCI address, af_packet or af_xdp";
        Ok(Self {
            address,
            port: survey.port()?,
            dpdk_device: variable("lab_dpdk_device", &survey.dpdk_device, devices)?,
            facts: HostResult {
                name: survey.name.clone(),
                address: address.to_string(),
                kernel: survey.fact("kernel").to_owned(),
                cores: survey.fact("cores").parse().ok(),
                ..HostResult::default()
            },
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
