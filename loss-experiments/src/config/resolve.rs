//! Refuses what cannot work before anything starts, and fills in what was left open.

use std::{fmt::Display, ops::RangeInclusive};

use consensus_shim::Load;
use profiles::{ByteSize, NetworkProfile, RtoProfile, Span, network::Node};
use transports::{Io, Protocol, SetupError, dpdk::Device};

use super::{Backend, ClientProto, DpdkDevices, Impair, RunConfig, TransportSettings};
use crate::{LabError, WarningCode, sim::Charges};

pub(crate) const MAX_NODES_OF_A_KIND: u16 = 64;
pub(crate) const MAX_SIMULATED_REPLICAS: u16 = 1_000;
/// Every replica holds every request that is under way.
const MAX_BYTES_UNDER_WAY: ByteSize = ByteSize(1 << 30);

pub(super) fn refuse(reason: String) -> Result<(), LabError> {
    Err(LabError::BadInput(reason))
}

pub(crate) fn within<T: PartialOrd + Display>(
    flag: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), LabError> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    refuse(format!(
        "--{flag} must be from {least} to {most}, not {value}"
    ))
}

impl RunConfig {
    /// Checks the settings, and fills in all that does not depend on the backend.
    pub fn resolve(mut self) -> Result<Self, LabError> {
        self.resolve_inventory()?;
        self.check_ranges()?;
        self.check_load()?;
        self.io = Some(self.stack(0).io);
        self.resolve_security()?;
        self.resolve_profile()?;
        self.resolve_network()?;
        self.resolve_protocol()?;
        self.warmup = Some(Span(self.warmup()));
        self.backends()?;
        self.resolve_charges()?;
        self.check_presignatures()?;
        self.check_dpdk()?;
        if let Load::Closed { in_flight } = self.consensus_settings().load {
            self.in_flight = Some(in_flight);
        }
        Ok(self)
    }

    /// For a benchmark of one link: adds the nodes that the profile names, so that it can be used.
    pub(crate) fn seat_named_nodes(&mut self) -> Result<(), LabError> {
        for (_, node) in NetworkProfile::load(&self.network.name)?.named_nodes() {
            let (count, number) = match node {
                Node::Replica(number) => (&mut self.replicas, number),
                Node::Client(number) => (&mut self.clients, number),
            };
            *count = (*count).max(number.min(MAX_NODES_OF_A_KIND - 1) + 1);
        }
        Ok(())
    }

    pub(crate) fn resolve_network(&mut self) -> Result<(), LabError> {
        self.check_faults()?;
        let is_new = self.network.network_profile.is_none();
        self.network.resolve(&self.nodes())?;
        let (profile, impaired) = (self.network.profile(), self.impaired_nodes());
        let idle = profile
            .named_nodes()
            .find(|(_, node)| is_new && !impaired.contains(node));
        if let Some((line, node)) = idle {
            let name = &profile.name;
            let note = format!("{name}, line {line}, has no effect on {node} without --impair all");
            self.network.notes.add(WarningCode::NoEffect, note);
        }
        if is_new {
            self.note_unused_sites(&profile);
        }
        Ok(self.stack(0).check_mtu(profile.mtu)?)
    }

    fn note_unused_sites(&mut self, profile: &NetworkProfile) {
        let mut unused = Vec::new();
        for site in profile.unused_sites(&self.impaired_nodes()) {
            if matches!(site.parse(), Ok(Node::Client(_))) && self.impair != Impair::All {
                let note = format!("the RTT matrix has no effect on {site} without --impair all");
                self.network.notes.add(WarningCode::NoEffect, note);
            } else {
                unused.push(site);
            }
        }
        if !unused.is_empty() {
            let note = format!(
                "no node is at {} of the sites of {}, which are unused: {}; `sites` in a network \
                 file chooses where the nodes are",
                unused.len(),
                profile.name,
                unused.join(", ")
            );
            self.network.notes.add(WarningCode::NoEffect, note);
        }
    }

    fn resolve_inventory(&mut self) -> Result<(), LabError> {
        match (&self.inventory, self.network.backend) {
            (Some(path), _) if !path.exists() => {
                refuse(format!("there is no inventory {}", path.display()))?
            }
            (Some(_), Backend::Auto | Backend::Hosts) => self.network.backend = Backend::Hosts,
            (Some(_), Backend::Netem) => refuse(
                "with --inventory, ask for netem by --host-netem, which changes the hosts"
                    .to_owned(),
            )?,
            (Some(_), other) => refuse(format!(
                "--backend {other} runs on this machine, and --inventory on others"
            ))?,
            (None, backend) if backend == Backend::Hosts || self.host_netem => {
                refuse("--backend hosts and --host-netem need --inventory".to_owned())?
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn resolve_charges(&mut self) -> Result<(), LabError> {
        match self.network.backend {
            Backend::Sim if self.charges.is_none() => self.charges = Some(Charges::of(self)?),
            Backend::Sim => {}
            _ if self.costs.is_some() => refuse("--costs needs --backend sim".to_owned())?,
            _ => self.charges = None,
        }
        Ok(())
    }

    fn resolve_security(&mut self) -> Result<(), LabError> {
        let TransportSettings { tls, key_log, .. } = &mut self.transport;
        *tls |= self.proto == Protocol::Quic;
        if *tls && key_log.is_none() {
            *key_log = std::env::var_os("SSLKEYLOGFILE")
                .filter(|path| !path.is_empty())
                .map(Into::into);
        }
        match key_log {
            Some(_) if !*tls => refuse("--key-log needs --tls".to_owned()),
            // The nodes are told it in JSON.
            Some(path) if path.to_str().is_none() => refuse(format!(
                "the key log {} must have a path that is UTF-8",
                path.display()
            )),
            Some(path) if path.is_dir() || !crate::files::folder_of(path).is_dir() => {
                refuse(format!(
                    "the key log {} must be a file in a folder that exists",
                    path.display()
                ))
            }
            _ => Ok(()),
        }
    }

    fn resolve_profile(&mut self) -> Result<(), LabError> {
        let profile = match self.transport.profile.take() {
            Some(stored) => stored,
            None => {
                let mut profile =
                    RtoProfile::load_over(&self.transport.rto, &self.profile_defaults())?;
                profile.apply(&self.transport.set);
                profile
            }
        };
        match self.stack(0).preview(&profile, self.transport.tls) {
            // The nodes find out: in their namespaces they may have rights that are missing here.
            Ok(_) | Err(SetupError::Unavailable(_)) => {}
            Err(error) => return Err(error.into()),
        }
        self.transport.rto.clone_from(&profile.name);
        self.transport.profile = Some(profile);
        Ok(())
    }

    fn check_dpdk(&self) -> Result<(), LabError> {
        let named = self.transport.dpdk_device.as_ref();
        if self.io != Some(Io::Dpdk) {
            return named.map_or(Ok(()), |_| {
                refuse("--dpdk-device needs --proto dpdk or --io dpdk".to_owned())
            });
        }
        if self.network.backend == Backend::Hosts {
            return match named.map(|all| all.of(0)) {
                Some(Device::Memif | Device::Pci(_)) => refuse("on real hosts, --dpdk-device is af_packet or af_xdp; name each one's card in its lab_dpdk_device".to_owned()),
                _ => Ok(()),
            };
        }
        for host in 0..self.replicas {
            self.stack(host).device.check()?;
        }
        let (cards, replicas) = (named.map_or(0, DpdkDevices::cards), self.replicas);
        if cards > 0 && (cards != usize::from(replicas) || self.client_proto == ClientProto::Same) {
            refuse(format!(
                "a network card serves one replica and no client: name {replicas} PCI addresses, \
                 joined by +, and leave the clients on tcp"
            ))?;
        }
        Ok(())
    }

    fn check_ranges(&self) -> Result<(), LabError> {
        let (milli, hour) = (Span::from_millis(1), Span::from_millis(3_600_000));
        let most = if self.network.backend == Backend::Sim {
            MAX_SIMULATED_REPLICAS
        } else {
            MAX_NODES_OF_A_KIND
        };
        if !(1..=most).contains(&self.replicas) {
            refuse(format!(
                "--replicas must be from 1 to {MAX_NODES_OF_A_KIND}, or to {MAX_SIMULATED_REPLICAS} with --backend sim, not {}",
                self.replicas
            ))?;
        }
        within("clients", self.clients, 1..=MAX_NODES_OF_A_KIND)?;
        within("batch", self.batch, 1..=100_000)?;
        within("duration", self.duration, milli..=Span::MAX)?;
        within("view-timeout", self.view_timeout, milli..=hour)?;
        within(
            "payload",
            self.payload,
            ByteSize(0)..=ByteSize(transports::MAX_MESSAGE_BYTES),
        )?;
        within(
            "capture-limit",
            self.capture_limit,
            ByteSize(64 << 10)..=ByteSize(1 << 40),
        )?;
        within("execute", self.execute, Span::ZERO..=hour)?;
        if self.batch_wait >= self.view_timeout {
            refuse(format!(
                "--batch-wait ({}) must be below --view-timeout ({}), or a leader that waits for \
                 a batch is taken for dead",
                self.batch_wait, self.view_timeout
            ))?;
        }
        Ok(())
    }

    fn check_load(&self) -> Result<(), LabError> {
        match (self.rate, self.in_flight) {
            (Some(_), Some(_)) => refuse("give --rate or --in-flight, not both".to_owned())?,
            (Some(rate), None) => within("rate", rate, 0.001..=1e8)?,
            (None, Some(count)) => within("in-flight", count, 1..=Load::MAX_IN_FLIGHT)?,
            (None, None) => {}
        }
        let (settings, batch, payload) = (self.consensus_settings(), self.batch, self.payload);
        if !settings.blocks_fit_a_message() {
            refuse(format!(
                "--batch {batch} with --payload {payload} makes blocks above the limit of 16MiB \
                 for a message"
            ))?;
        }
        let under_way = usize::from(self.clients) * settings.window();
        if under_way * (payload.0 + 128) > MAX_BYTES_UNDER_WAY.0 {
            refuse(format!(
                "{under_way} requests of {payload} under way would take more than the limit of \
                 {MAX_BYTES_UNDER_WAY} in each replica; lower --in-flight, --clients or --payload"
            ))?;
        }
        Ok(())
    }

    fn check_faults(&self) -> Result<(), LabError> {
        for fault in &self.fault {
            let (last, duration) = (self.replicas - 1, self.duration);
            if fault.replicas().iter().any(|replica| replica.0 > last) {
                refuse(format!("--fault {fault}: the replicas are r0 to r{last}"))?;
            }
            if fault.begins().is_some_and(|at| at >= duration) {
                refuse(format!("--fault {fault}: the run ends at {duration}"))?;
            }
            if fault.outage().is_some() && fault.replicas().len() == self.impaired_nodes().len() {
                refuse(format!(
                    "--fault {fault}: no node is left on the other side"
                ))?;
            }
        }
        Ok(())
    }
}
