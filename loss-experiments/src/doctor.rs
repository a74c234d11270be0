//! Finds out what works on this machine, by trying it.

use std::sync::atomic::AtomicBool;

use profiles::ByteSize;
use serde::Serialize;
use tracing::info;
use transports::{Protocol, datagram::UdpIo};

use crate::{
    Backend, LabError, Launcher, RunConfig, result::Machine, tools::Tool, workload::ping::Ping,
};

/// What works here.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Diagnosis {
    /// Each was started with two replicas. `sim` needs nothing, and `hosts` needs only tools.
    pub backends: Vec<Check>,
    /// Each linked two replicas, with TLS.
    pub transports: Vec<Check>,
    /// Whether each external program is installed.
    pub tools: Vec<Check>,
    /// The sysctls that can limit a run.
    pub limits: Vec<Check>,
    /// This machine.
    pub machine: Machine,
}

/// One thing that was tried.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Check {
    /// The name, as a flag or a shell takes it.
    pub name: String,
    /// Whether it works.
    pub ok: bool,
    /// Details, if it works.
    pub detail: Option<String>,
    /// The cause and the remedy, if it does not work.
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
        // These settings need the most of netem's kernel modules.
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
    let is_local = |it: &&Backend| {
        !matches!(
            it,
            Backend::Auto | Backend::Sim | Backend::Virtual | Backend::Hosts
        )
    };
    let local = Backend::ALL.iter().filter(is_local);
    Diagnosis {
        backends: local.map(backend).collect(),
        transports: Protocol::ALL.iter().map(transport).collect(),
        tools: Tool::ALL.iter().map(tool).collect(),
        limits: vec![Check::new("net.core.rmem_max", socket_buffer())],
        machine: Machine::this(),
    }
}

fn socket_buffer() -> Result<Option<String>, LabError> {
    let buffer = UdpIo::default_buffer()?;
    if let Some(remedy) = buffer.remedy() {
        let why = format!("large blocks will be dropped: {remedy}");
        return Err(LabError::Unavailable(why));
    }
    let granted = ByteSize(buffer.granted);
    Ok(Some(format!("a UDP socket gets its {granted}")))
}

/// Links two replicas. Returns the security protocol that they used, if any.
fn link_up(
    mut config: RunConfig,
    backend: Backend,
    launcher: &Launcher,
) -> Result<Option<String>, LabError> {
    info!(%backend, proto = %config.proto, "linking two replicas");
    config.replicas = 2;
    config.network.backend = backend;
    let mut spec = config.resolve()?.lab;
    spec.transport.key_log = None;
    let record = Ping::default().run(spec, launcher, &AtomicBool::new(false))?;
    let security = record.and_then(|record| record.effective?.security);
    Ok(security.map(|name| format!("with {name}")))
}
