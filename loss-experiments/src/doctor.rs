//! Finds out what works on this machine, by trying it.

use std::sync::atomic::AtomicBool;

use consensus_shim::Keys;
use profiles::ByteSize;
use serde::Serialize;
use transports::{Protocol, datagram::UdpIo};

use crate::{
    Backend, LabError, Launcher, RunConfig,
    lab::{Halt, Lab, entropy},
    result::Machine,
    run::parts,
    tools::Tool,
};

/// What works here.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Each was built, with two replicas on it. `sim` needs nothing, and `hosts` only tools.
    pub backends: Vec<Check>,
    /// Each linked two replicas, with TLS.
    pub transports: Vec<Check>,
    /// Each was looked for.
    pub tools: Vec<Check>,
    /// The sysctls that can hold a run back.
    pub limits: Vec<Check>,
    /// This machine.
    pub machine: Machine,
}

/// One thing that was tried.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// As a flag or a shell has it.
    pub name: String,
    /// Whether it works.
    pub ok: bool,
    /// More about one that does.
    pub detail: Option<String>,
    /// Why one does not, and what to do about that.
    pub remedy: Option<String>,
}

impl Check {
    fn new(name: impl ToString, outcome: Result<Option<String>, LabError>) -> Self {
        Self {
            name: name.to_string(),
            ok: outcome.is_ok(),
            remedy: outcome.as_ref().err().map(LabError::to_string),
            detail: outcome.ok().flatten(),
        }
    }
}

/// Tries every backend, transport and tool.
pub fn diagnose(launcher: &Launcher) -> Diagnosis {
    let backend = |&backend: &Backend| {
        let mut config = RunConfig {
            proto: Protocol::Udp,
            ..RunConfig::default()
        };
        // What asks the most of netem's kernel.
        config.network.name = "wan-aws".to_owned();
        config.network.bandwidth = "1gbit".parse().ok();
        Check::new(backend, link_up(config, backend, launcher).map(|_| None))
    };
    let transport = |&proto: &Protocol| {
        let mut config = RunConfig {
            proto,
            ..RunConfig::default()
        };
        config.transport.tls = true;
        Check::new(proto, link_up(config, Backend::Loopback, launcher))
    };
    let tool = |tool: &Tool| {
        let found = tool
            .find()
            .map(|path| format!("{}, for {}", path.display(), tool.needed_for));
        Check::new(tool.name, found.map(Some))
    };
    Diagnosis {
        backends: Backend::ALL
            .iter()
            .filter(|one| !matches!(one, Backend::Auto | Backend::Sim | Backend::Hosts))
            .map(backend)
            .collect(),
        transports: Protocol::ALL.iter().map(transport).collect(),
        tools: Tool::ALL.iter().map(tool).collect(),
        limits: vec![Check::new("net.core.rmem_max", socket_buffer())],
        machine: Machine::this(),
    }
}

fn socket_buffer() -> Result<Option<String>, LabError> {
    let buffer = UdpIo::usual_buffer()?;
    match buffer.remedy() {
        Some(remedy) => Err(LabError::Unavailable(format!(
            "large blocks will be dropped: {remedy}"
        ))),
        None => Ok(Some(format!(
            "a UDP socket gets its {}",
            ByteSize(buffer.granted)
        ))),
    }
}

/// Says what secured the link.
fn link_up(
    mut config: RunConfig,
    backend: Backend,
    launcher: &Launcher,
) -> Result<Option<String>, LabError> {
    (config.replicas, config.network.backend) = (2, backend);
    let (mut config, never) = (config.resolve()?, AtomicBool::new(false));
    config.transport.key_log = None;
    let parts = parts(&config, Keys::deal(config.key_plan(), entropy()?));
    match Lab::new(launcher, &never).bring_up(&mut config, parts) {
        Ok(effective) => Ok(effective
            .and_then(|one| one.security)
            .map(|one| format!("with {one}"))),
        Err(Halt::Error(error)) => Err(error),
        Err(Halt::Interrupted) => Err(LabError::Failed("interrupted".to_owned())),
    }
}
