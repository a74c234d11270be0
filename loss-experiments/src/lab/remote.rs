//! The steps of a set-up that only real hosts need.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use transports::{Io, Protocol, dpdk::Device};

use super::{Halt, Lab, wiring};
use crate::{
    Backend, ClientProto, RunConfig, WarningCode,
    node::control::{Addresses, Directory, Name, Remote, Report, Setup},
    recording,
    result::HostResult,
    testbed::{Host, refuse_any},
};

/// A node's host, and the DPDK port that it is to use there.
pub(crate) struct Place {
    pub host: Arc<Host>,
    pub device: Option<Device>,
}

impl Place {
    /// What node number `node` binds.
    pub fn addresses(&self, config: &RunConfig, node: u8) -> Addresses {
        // A client may share its host with a replica, or with other clients.
        let port = self.host.port.filter(|_| u16::from(node) < config.replicas);
        let at =
            |offset| SocketAddr::from((self.host.address, port.map_or(0, |port| port + offset)));
        let consensus = if matches!(self.device, Some(Device::Pci(_))) {
            wiring::address_on_card(node)
        } else {
            at(0)
        };
        Addresses {
            consensus,
            clients: at(1),
        }
    }

    pub fn result(&self, node: Name) -> HostResult {
        HostResult {
            node: node.to_string(),
            dpdk_device: self.device.as_ref().map(Device::to_string),
            ..self.host.facts.clone()
        }
    }
}

/// Finds a host for each node of `config`, and refuses those that cannot do the run.
pub(crate) fn places(
    lab: &Lab<'_>,
    config: &RunConfig,
    inventory: &Path,
) -> Result<Vec<Place>, Halt> {
    let hosts = lab
        .processes
        .launcher
        .testbed(inventory, (config.replicas, config.clients));
    let hosts = if lab.is_interrupted() {
        Err(Halt::Interrupted)
    } else {
        Ok(hosts?.seat(config))
    }?;
    let uses_dpdk = |node| {
        config.io == Some(Io::Dpdk)
            && (node < config.replicas || config.client_proto == ClientProto::Same)
    };
    let place = |(host, node): (Arc<Host>, u16)| {
        let named = config.transport.dpdk_device.as_ref().map(|all| all.of(0));
        Place {
            device: named
                .or(host.dpdk_device.clone())
                .filter(|_| uses_dpdk(node)),
            host,
        }
    };
    let places: Vec<_> = hosts.into_iter().zip(0..).map(place).collect();
    let trouble = |(place, node): (&Place, u16)| {
        let why = match place.device {
            None | Some(Device::Memif) if uses_dpdk(node) => {
                "needs the variable lab_dpdk_device: a PCI address, af_packet or af_xdp"
            }
            Some(Device::Pci(_)) if config.client_proto == ClientProto::Same => {
                "has a card, which serves no client: leave those on tcp"
            }
            _ => return None,
        };
        Some((place.host.facts.name.clone(), why.to_owned()))
    };
    refuse_any(places.iter().zip(0..).filter_map(trouble))?;
    Ok(places)
}

/// Where real hosts do not do as the settings say.
fn caveats(config: &RunConfig) -> impl Iterator<Item = &'static str> {
    let (is_tcp, network) = (config.proto == Protocol::Tcp, &config.network);
    let caveats = [
        (
            config.host_netem && is_tcp,
            "the hosts keep their segmentation offloads, so one drop by netem can take several of \
             TCP's packets",
        ),
        (
            config.host_netem && network.bandwidth != Some(Default::default()),
            "--queue has no effect with --host-netem, where the queue has no bound",
        ),
        (
            is_tcp && network.profile().mtu != profiles::network::ETHERNET_MTU,
            "--mtu has no effect on TCP, which keeps the hosts' own",
        ),
    ];
    caveats
        .into_iter()
        .filter_map(|(applies, caveat)| applies.then_some(caveat))
}

impl Lab<'_> {
    /// Settles `config` on the hosts of `inventory`.
    pub(super) fn find_hosts(
        &mut self,
        config: &mut RunConfig,
        inventory: &Path,
    ) -> Result<(), Halt> {
        config.settle_on(Backend::Hosts)?;
        self.places = places(self, config, inventory)?;
        let unmeasured = self
            .places
            .iter()
            .map(|place| &place.host.facts)
            .filter(|host| {
                host.name != self.places[0].host.facts.name && host.link_mbit_per_s.is_none()
            });
        let unmeasured: Vec<_> = unmeasured.map(|host| &*host.name).collect();
        if !unmeasured.is_empty() {
            let names = unmeasured.join(", ");
            self.warnings.add(
                WarningCode::NotMeasured,
                format!("iperf3 could not measure the link to {names}"),
            );
        }
        for caveat in caveats(config) {
            self.warnings.add(WarningCode::NoEffect, caveat);
        }
        Ok(())
    }

    /// Asks processes the time. Each answer bounds how far its clock is ahead, and a clock is
    /// corrected by no more than those bounds demand: it may well be better than they are.
    pub(super) fn compare_clocks(&mut self, names: &[Name]) -> Result<Vec<Remote>, Halt> {
        let nanos = |time| recording::nanos(time) as i64;
        let mut bounds = vec![(i64::MIN, i64::MAX); names.len()];
        for _ in 0..4 {
            let asked = nanos(SystemTime::now());
            names
                .iter()
                .for_each(|name| self.processes.set_up(*name, &Setup::WhatTime));
            let answers = self.gather(names, "log in", |report| match report {
                Report::Time(theirs) => Some((
                    nanos(theirs) - nanos(SystemTime::now()),
                    nanos(theirs) - asked,
                )),
                _ => None,
            })?;
            bounds
                .iter_mut()
                .zip(answers)
                .for_each(|(known, new)| *known = (known.0.max(new.0), known.1.min(new.1)));
        }
        let errors = bounds
            .iter()
            .map(|(least, most)| Duration::from_nanos(least.abs_diff(*most)));
        self.clock_error = errors.fold(self.clock_error, Duration::max);
        let writer = |name: &Name| match name {
            Name::Replica(id) => u32::from(id.0),
            Name::Client(id) => (1 << 16) | u32::from(id.0),
            Name::Porter(host) => (2 << 16) | u32::from(*host),
            Name::Switch => u32::MAX,
        };
        let remote = |((least, most), name): (&(i64, i64), _)| Remote {
            ahead_nanos: 0.max(*least).min(*most),
            writer: writer(name),
        };
        Ok(bounds.iter().zip(names).map(remote).collect())
    }

    /// One on each machine, if the run needs them.
    pub(super) fn spawn_porters(
        &mut self,
        config: &RunConfig,
        directory: &Directory,
    ) -> Result<(), Halt> {
        let count = match config.host_netem {
            true => config.impaired_nodes().len(),
            false if config.capture && config.proto == Protocol::Tcp => config.replicas.into(),
            false => 0,
        };
        let mut machines = BTreeMap::<Ipv4Addr, Vec<u16>>::new();
        for (place, node) in self.places.iter().zip(0..).take(count) {
            machines.entry(place.host.address).or_default().push(node);
        }
        let mut machines: Vec<_> = machines.into_values().collect();
        machines.sort();
        let crowded = machines
            .iter()
            .filter(|nodes| nodes.get(1).is_some_and(|second| *second < config.replicas));
        let why = "has several replicas at one address, whose packets cannot be told apart";
        refuse_any(crowded.map(|nodes| {
            (
                &self.places[usize::from(nodes[0])].host.facts.name,
                why.to_owned(),
            )
        }))?;

        let names: Vec<_> = machines
            .iter()
            .map(|nodes| Name::Porter(nodes[0]))
            .collect();
        for (name, nodes) in names.iter().zip(&machines) {
            self.processes
                .spawn(*name, Some(&self.places[usize::from(nodes[0])].host))?;
        }
        for ((name, nodes), remote) in names.iter().zip(machines).zip(self.compare_clocks(&names)?)
        {
            let (config, directory) = (Box::new(config.clone()), directory.clone());
            self.processes.set_up(
                *name,
                &Setup::Porter {
                    config,
                    nodes,
                    directory,
                    remote,
                },
            );
        }
        self.gather(&names, "get ready", |report| {
            matches!(report, Report::Linked(_)).then_some(())
        })
        .map(drop)
    }

    /// A process with its host, if that is another machine.
    pub fn describe(&self, name: Name) -> String {
        let node = match name {
            Name::Porter(node) => Some(node.into()),
            _ => self.nodes.iter().position(|node| *node == name),
        };
        match (name, node.and_then(|node| self.places.get(node))) {
            (Name::Porter(_), Some(place)) => place.host.facts.name.clone(),
            (_, Some(place)) => format!("{name} on {}", place.host.facts.name),
            _ => name.to_string(),
        }
    }
}
