//! One host, and what makes it fit for the lab.

use std::{
    net::{IpAddr, Ipv4Addr},
    process::Command,
    str::FromStr,
};

use serde::Deserialize;
use serde_json::Value;
use transports::dpdk::Device;

use super::{
    ansible::Outcome,
    dpdk::DpdkPort,
    interfaces::Interfaces,
    login::{Login, text},
};
use crate::result::HostResult;

/// Its arguments are an interface and a command. DPDK's XDP program outlives the process, so this
/// detaches it however the command ends. The subshell lives on if the lab kills its own child.
const XDP_GUARD: &str = r#"
(
  trap : HUP INT TERM
  interface=$1
  shift
  "$@"
  status=$?
  PATH=$PATH:/sbin ip link set dev "$interface" xdp off 2>/dev/null
  exit $status
)
exit $?
"#;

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
    pub dpdk_device: Value,
    pub dpdk_address: Value,
    pub dpdk_gateway: Value,
    login: Login,
}

#[derive(Debug)]
pub(crate) struct Host {
    /// Where the other hosts reach it.
    pub address: Ipv4Addr,
    /// The first of three, if the inventory names it.
    pub port: Option<u16>,
    pub dpdk: DpdkPort,
    pub facts: HostResult,
    pub(super) folder: String,
    pub(super) program: String,
    login: Login,
}

pub(super) fn variable<T: FromStr>(
    name: &str,
    value: &Value,
    kind: &str,
) -> Result<Option<T>, String> {
    text(value)
        .map(|text| {
            text.parse()
                .map_err(|_| format!("has the {name} {text:?}, which is not {kind}"))
        })
        .transpose()
}

impl Survey {
    pub fn facts(&self, key: &str) -> impl Iterator<Item = &str> {
        let lines = self.look.output().lines();
        lines.filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
    }

    fn fact(&self, key: &str) -> &str {
        self.facts(key).next().unwrap_or_default().trim()
    }

    /// Where ssh logged in. For a local connection, that is the user's own session.
    pub fn ssh_address(&self) -> Option<IpAddr> {
        let address = self.fact("ssh").split(' ').nth(2)?;
        // A link-local one has its interface after a %.
        address.split('%').next()?.parse().ok()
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
        let logged_in_at = match self.ssh_address() {
            Some(IpAddr::V4(address)) if !self.login.is_local() => Some(address),
            _ => None,
        };
        let named = variable("lab_address", &self.address, "an IPv4 address")?;
        let address = named.or(logged_in_at).ok_or(
            "needs the variable lab_address: the IPv4 address at which the others reach it",
        )?;
        if Interfaces::of(self).lack(address) {
            return Err(format!(
                "has the lab_address {address}, which none of its interfaces has"
            ));
        }
        Ok(address)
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
        Ok(Self {
            address,
            port: survey.port()?,
            dpdk: DpdkPort::of(survey, address)?,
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

    /// Starts the host's copy of the program, which is to open `device`.
    pub fn command(
        &self,
        environment: &[(&str, &str)],
        arguments: &[&str],
        device: Option<&Device>,
    ) -> Command {
        let variables: Vec<_> = environment
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let mut words = Vec::new();
        if let (Some(Device::AfXdp), Some(interface)) = (device, self.dpdk.interface()) {
            words.extend(["sh", "-c", XDP_GUARD, "transport-lab-guard", interface]);
        }
        words.push("env");
        words.extend(variables.iter().map(String::as_str));
        words.push(&self.program);
        words.extend(arguments);
        self.login.command(&words)
    }
}

#[cfg(test)]
impl Host {
    /// A fit host at `address`, with these `lab_dpdk_*`, where the survey also found `look`.
    pub fn sample(
        address: &str,
        [dpdk_address, gateway]: [&str; 2],
        look: &str,
    ) -> Result<Self, String> {
        let machine = rustix::system::uname()
            .machine()
            .to_string_lossy()
            .into_owned();
        let stdout = format!("system=Linux {machine}\niperf3=iperf3\nhome=/\n{look}");
        let survey = serde_json::json!({
            "name": address, "replicas": [], "clients": [], "look": {"stdout": stdout},
            "address": address, "port": "", "folder": "",
            "dpdk_device": "", "dpdk_address": dpdk_address, "dpdk_gateway": gateway,
            "login": {
                "connection": "ssh", "has_password": false, "host": address, "settings": {},
                "become": {"is_on": false, "method": "sudo", "user": null},
            },
        });
        Self::of(&serde_json::from_value(survey).unwrap(), "")
    }
}
