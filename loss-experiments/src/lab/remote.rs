//! The steps of a set-up that only real hosts need.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    path::Path,
    time::{Duration, SystemTime},
};

use transports::Protocol;

use super::{
    Halt, Lab,
    place::{Place, places},
};
use crate::{
    Backend, RunConfig, WarningCode,
    node::control::{Directory, Name, Remote, Report, Setup},
    recording,
    testbed::{MAX_LOGINS, refuse_any},
};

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
        if config.lacks_congestion_control() {
            let text = format!(
                "{} ran without congestion control, and so may have crowded out other traffic",
                config.proto
            );
            self.warnings.add(WarningCode::NoCongestionControl, text);
        }
        Ok(())
    }

    /// Starts these processes on their hosts, a few at a time, and says how each one's clock is.
    pub(super) fn log_in(&mut self, names: &[Name]) -> Result<Vec<Remote>, Halt> {
        for batch in names.chunks(MAX_LOGINS) {
            for &name in batch {
                let place = self.place_of(name).cloned();
                self.processes.spawn(name, place.as_ref())?;
                self.processes.set_up(name, &Setup::WhatTime);
            }
            self.gather(batch, "log in", |report| {
                matches!(report, Report::Time(_)).then_some(())
            })?;
        }
        self.compare_clocks(names)
    }

    /// Asks processes the time. Each answer bounds how far its clock is ahead, and a clock is
    /// corrected by no more than those bounds demand: it may well be better than they are.
    fn compare_clocks(&mut self, names: &[Name]) -> Result<Vec<Remote>, Halt> {
        let nanos = |time| recording::nanos(time) as i64;
        let mut bounds = vec![(i64::MIN, i64::MAX); names.len()];
        for _ in 0..3 {
            let asked = nanos(SystemTime::now());
            names
                .iter()
                .for_each(|name| self.processes.set_up(*name, &Setup::WhatTime));
            let answers = self.gather(names, "tell the time", |report| match report {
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
        for ((name, nodes), remote) in names.iter().zip(machines).zip(self.log_in(&names)?) {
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

    fn place_of(&self, name: Name) -> Option<&Place> {
        let node = match name {
            Name::Porter(node) => node.into(),
            _ => self.nodes.iter().position(|node| *node == name)?,
        };
        self.places.get(node)
    }

    /// A process with its host, if that is another machine.
    pub fn describe(&self, name: Name) -> String {
        match (name, self.place_of(name)) {
            (Name::Porter(_), Some(place)) => place.host.facts.name.clone(),
            (_, Some(place)) => format!("{name} on {}", place.host.facts.name),
            _ => name.to_string(),
        }
    }

    /// What to add to the news that a process was late.
    pub(super) fn hint(&self, late: Name) -> &'static str {
        match self.place_of(late) {
            Some(place) if place.has_card() => {
                "; unless all cards are on one Ethernet that takes any address, set \
                 lab_dpdk_address and lab_dpdk_gateway"
            }
            Some(_) => "; if a firewall is in the way, set lab_port and open that",
            None => "",
        }
    }
}
