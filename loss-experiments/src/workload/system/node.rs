//! What a replica and a client have in common: a host, a folder, and a command with its variables.

use std::{
    ffi::OsString,
    io,
    net::{IpAddr, SocketAddr},
    path::Path,
    task::Context,
    time::{Duration, Instant},
};

use itertools::Itertools;
use profiles::network::Node;
use transports::{Clock, Counters, Effective};

use super::{
    node_folder::{Log, NodeFolder},
    summary::Summary,
};
use crate::{
    Backend, LabError, WarningCode, Warnings,
    config::SystemPlan,
    netlab::{
        NodeEnv, Subnet, Usage,
        programs::{Isolation, ProcessTree, net_stats, tcp},
    },
    tools,
};

/// How often a command is checked for having ended.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// For a client that needs a rate, where neither the run nor the file gives one.
const DEFAULT_RATE: f64 = 100.0;

pub(super) struct SystemNode {
    name: Node,
    /// Before the folder, so that it is dropped first.
    pub command: Option<ProcessTree>,
    pub folder: NodeFolder,
    pub environment: Vec<(String, OsString)>,
    pub effective: Option<Effective>,
    pub clock: Box<dyn Clock>,
    next_check: Instant,
    isolation: Isolation,
    pub warnings: Warnings,
}

impl SystemNode {
    /// Readies the host, and learns where the others are.
    pub fn new(
        plan: &SystemPlan,
        run_folder: &Path,
        run_id: u64,
        env: &mut NodeEnv<'_>,
    ) -> Result<Self, LabError> {
        let spec = env.spec;
        let name = spec.nodes()[usize::from(env.host)];
        let mut own = env.platform.own_address()?;
        let mut warnings = Warnings::default();
        let mut effective = None;
        let folder = if spec.backend == Backend::Hosts {
            let text = "a node's bytes and retransmissions are those of its whole host";
            warnings.add(WarningCode::NotMeasured, text);
            NodeFolder::on_real_host(name, run_id)?
        } else {
            let (in_force, notes) = tcp::apply_to_node(spec, env.host, &plan.profile)?;
            effective = Some(in_force);
            warnings.extend(notes);
            own.set_ip(subnet_of(name).port(env.host).address().into());
            NodeFolder::in_run_folder(name, run_folder)?
        };
        let isolation = Isolation::probe()?;
        let addresses = env.platform.exchange_addresses(own)?;
        let addresses = Vec::from_iter(addresses.iter().map(SocketAddr::ip));
        let clock = env.platform.clock()?;
        Ok(Self {
            name,
            command: None,
            environment: variables(plan, env, &addresses, &folder)?,
            folder,
            effective,
            next_check: clock.now(),
            clock,
            isolation,
            warnings,
        })
    }

    pub fn start(&mut self, script: &str, log: &Log) -> Result<(), LabError> {
        self.command = None;
        let tree = ProcessTree::start(&self.isolation, script, &self.environment, log.open()?)?;
        self.command = Some(tree);
        Ok(())
    }

    /// Whether it is time to check the command again. `cx` is woken for the next time.
    pub fn is_check_due(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        let now = self.clock.now();
        let is_due = now >= self.next_check;
        if is_due {
            self.next_check = now + CHECK_INTERVAL;
        }
        self.clock.wake_at(cx, Some(self.next_check))?;
        Ok(is_due)
    }

    /// The exit status of the command, once it has ended.
    pub fn status(&mut self) -> io::Result<Option<u8>> {
        self.command.as_mut().map_or(Ok(None), ProcessTree::status)
    }

    /// An error that says `what` happened, with the end of the node's log.
    pub fn failure(&self, what: &str) -> io::Error {
        io::Error::other(match self.folder.log().tail() {
            Some(tail) => format!("{what}; its log {tail}"),
            None => what.to_owned(),
        })
    }

    pub fn counters(&self) -> io::Result<[Counters; 2]> {
        net_stats::counters(subnet_of(self.name))
    }

    pub fn usage(&mut self) -> Option<Usage> {
        self.command.as_mut().map(ProcessTree::usage)
    }

    pub fn summary(&self) -> Summary {
        Summary {
            node: self.name,
            warnings: self.warnings.clone(),
            log: self.folder.log_to_upload(),
            failed: None,
            longest_gap: None,
        }
    }
}

fn subnet_of(node: Node) -> Subnet {
    match node {
        Node::Replica(_) => Subnet::Replicas,
        Node::Client(_) => Subnet::Clients,
    }
}

/// `addresses` are by host number.
fn variables(
    plan: &SystemPlan,
    env: &NodeEnv<'_>,
    addresses: &[IpAddr],
    folder: &NodeFolder,
) -> io::Result<Vec<(String, OsString)>> {
    let spec = env.spec;
    let replicas = &addresses[..spec.replicas.into()];
    let rate = plan.rate.unwrap_or(DEFAULT_RATE) / f64::from(spec.clients);
    let seconds = (spec.warmup + spec.duration).as_secs_f64();
    let texts = [
        ("LAB_HOST", env.host.to_string()),
        ("LAB_ADDR", addresses[usize::from(env.host)].to_string()),
        ("LAB_ADDRS", replicas.iter().join(" ")),
        ("LAB_REPLICAS", spec.replicas.to_string()),
        ("LAB_RATE", rate.to_string()),
        ("LAB_DURATION", seconds.to_string()),
        ("LAB_PAYLOAD", plan.payload.to_string()),
    ];
    let paths = [
        ("LAB_DIR", folder.path().into()),
        ("LAB_SCRATCH", folder.scratch().into()),
        ("LAB_SAMPLES", folder.samples().into()),
        ("LAB_PROGRAM", std::env::current_exe()?.into()),
        ("PATH", tools::search_path()),
    ];
    let texts = texts.map(|(name, text)| (name, text.into()));
    let named = texts.into_iter().chain(paths);
    let mut all = Vec::from_iter(named.map(|(name, value)| (name.to_owned(), value)));
    for (host, address) in addresses.iter().enumerate() {
        all.push((format!("LAB_ADDR_{host}"), address.to_string().into()));
    }
    Ok(all)
}
