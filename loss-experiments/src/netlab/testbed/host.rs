//! A real host that the lab can use, and the command that starts a node on it.

use std::{net::Ipv4Addr, process::Command};

use serde::{Deserialize, Serialize};
use tracing::debug;
use transports::dpdk::Device;

use super::{dpdk::DpdkPort, login::Login, survey::Survey};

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

/// A node's real host, as a result describes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostFacts {
    /// The node, such as `r0`.
    pub node: String,
    /// The host's name in the inventory.
    pub name: String,
    /// The address at which the other hosts reached it.
    pub address: String,
    /// The kernel's release.
    pub kernel: String,
    /// The number of cores.
    pub cores: Option<usize>,
    /// The port that DPDK used.
    pub dpdk_device: Option<String>,
    /// iperf3's TCP throughput to it from the first host, before any impairment.
    pub link_mbit_per_s: Option<f64>,
    /// The minimum RTT of that transfer.
    pub link_rtt_ms: Option<f64>,
}

#[derive(Debug)]
pub(crate) struct Host {
    /// Where the other hosts reach it.
    pub address: Ipv4Addr,
    /// The first of its three ports, if the inventory sets `lab_port`.
    pub port: Option<u16>,
    pub dpdk: DpdkPort,
    pub facts: HostFacts,
    pub(super) folder: String,
    pub(super) program: String,
    login: Login,
}

impl Host {
    /// `build` identifies this build of the program. An error follows the host's name.
    pub(super) fn new(survey: &Survey, build: &str) -> Result<Self, String> {
        survey.check()?;
        let address = survey.address()?;
        let folder = survey.folder()?;
        Ok(Self {
            address,
            port: survey.port()?,
            dpdk: DpdkPort::new(survey, address)?,
            facts: HostFacts {
                name: survey.name.clone(),
                address: address.to_string(),
                kernel: survey.fact("kernel").to_owned(),
                cores: survey.fact("cores").parse().ok(),
                ..HostFacts::default()
            },
            program: format!("{folder}/transport-lab-{build}"),
            folder,
            login: survey.login.clone(),
        })
    }

    /// The command that starts the host's copy of the program, which will open `device`.
    pub fn command(
        &self,
        environment: &[(&str, &str)],
        arguments: &[&str],
        device: Option<&Device>,
    ) -> Command {
        let assignment = |(name, value): &(_, _)| format!("{name}={value}");
        let variables: Vec<_> = environment.iter().map(assignment).collect();
        let mut words = Vec::new();
        if let (Some(Device::AfXdp), Some(interface)) = (device, self.dpdk.interface()) {
            words.extend(["sh", "-c", XDP_GUARD, "transport-lab-guard", interface]);
        }
        words.push("env");
        words.extend(variables.iter().map(String::as_str));
        words.push(&self.program);
        words.extend(arguments);
        let command = self.login.command(&words);
        debug!(host = self.facts.name, ?command, "starting a process");
        command
    }
}

#[cfg(test)]
impl Host {
    /// A fit host at `address`, with these `lab_dpdk_*`, whose probe also printed `facts`.
    pub fn sample(
        address: &str,
        [dpdk_address, gateway]: [&str; 2],
        facts: &str,
    ) -> Result<Self, String> {
        let uname = rustix::system::uname();
        let machine = uname.machine().to_string_lossy();
        let stdout = format!("system=Linux {machine}\niperf3=iperf3\nhome=/\n{facts}");
        let survey = serde_json::json!({
            "name": address, "replicas": [], "clients": [], "probe": {"stdout": stdout},
            "address": address, "port": "", "folder": "",
            "dpdk_device": "", "dpdk_address": dpdk_address, "dpdk_gateway": gateway,
            "login": {
                "connection": "ssh", "has_password": false, "host": address, "settings": {},
                "become": {"is_on": false, "method": "sudo", "user": null},
            },
        });
        Self::new(&serde_json::from_value(survey).unwrap(), "")
    }
}
