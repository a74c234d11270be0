//! The settings of the lab network, which every command that uses it shares.

use clap::{ArgAction, Args};
use profiles::{
    Bandwidth, NetworkProfile, Percent, Span, named_enum,
    network::{Burst, CapacityChanges, ConditionChanges, MTU_RANGE, Node, Queue},
};
use serde::{Deserialize, Deserializer, Serialize};

use super::within;
use crate::{LabError, WarningCode, Warnings};

named_enum! {
    /// What the lab network is made of.
    pub enum Backend("backend") {
        /// The first of the next three that can do what is asked.
        Auto = "auto",
        /// A namespace for each node, joined by a bridge with the kernel's netem on its ports.
        Netem = "netem",
        /// A namespace for each node, joined by the lab's own switch.
        Switch = "switch",
        /// Processes on 127.0.0.1, each of which impairs its own datagrams.
        Loopback = "loopback",
        /// One process in virtual time, with a virtual CPU for each node.
        Sim = "sim",
        /// The real hosts of an Ansible inventory.
        Hosts = "hosts",
    }
}

/// What the lab network is, and does to packets. A value left open comes from the profile.
#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[command(about = None, long_about = None, next_help_heading = "Network")]
pub struct NetworkSettings {
    /// What the flags below start from: lan, wan-aws, wan-wendy, a profile file or an RTT matrix
    #[arg(id = "network", long, default_value = "lan", value_name = "PROFILE")]
    #[serde(rename = "network")]
    pub name: String,
    /// Packets lost in each direction of each link, such as 0.5%
    #[arg(long, value_name = "PERCENT")]
    pub loss: Option<Percent>,
    /// Has them lost in bursts of so many packets on average, or none
    #[arg(long, value_name = "PACKETS")]
    pub burst: Option<Burst>,
    /// The time that each direction of each link takes, such as 10ms
    #[arg(long, value_name = "TIME", value_parser = Span::parse_delay)]
    pub delay: Option<Span>,
    /// Each packet takes up to so much more or less, and keeps its place on its link
    #[arg(long, value_name = "TIME")]
    pub jitter: Option<Span>,
    /// Has jitter delay each packet on its own, so that it may overtake others
    #[arg(long, action = ArgAction::SetTrue)]
    #[serde(default)]
    pub jitter_reorders: Option<bool>,
    /// Packets that skip the delay, and so overtake others
    #[arg(long, value_name = "PERCENT")]
    pub reorder: Option<Percent>,
    /// Packets that arrive twice
    #[arg(long, value_name = "PERCENT")]
    pub duplicate: Option<Percent>,
    /// How fast each node can send, such as 100mbit
    #[arg(long, value_name = "RATE")]
    pub bandwidth: Option<Bandwidth>,
    /// The longest that a packet waits for that bandwidth [default: the longest round trip, and
    /// at least 100ms]
    #[arg(long, value_name = "TIME")]
    pub queue: Option<Queue>,
    /// The longest IP packet, from 1280 to 9000 [default: 1500]
    #[arg(long, value_name = "BYTES")]
    pub mtu: Option<u16>,
    /// The profile with those flags applied, so that a result does not depend on the user's file.
    #[arg(skip)]
    pub network_profile: Option<NetworkProfile>,
    /// What the network is made of: auto, netem, switch, loopback, sim; hosts goes with --inventory
    #[arg(long, default_value = "auto")]
    pub backend: Backend,
    /// Decides which packets of each link are lost [default: random, and recorded]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Settings that will not take effect as written, until the lab turns them into warnings.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) notes: Warnings,
}

impl NetworkSettings {
    /// Reads stored settings. Version 0.1 had no `jitter_reorders`, and its jitter always did.
    pub(super) fn from_stored<'de, D: Deserializer<'de>>(stored: D) -> Result<Self, D::Error> {
        let mut settings = Self::deserialize(stored)?;
        if settings.jitter_reorders.is_none() {
            let mut reorders = false;
            if let Some(profile) = &mut settings.network_profile {
                let on_links = profile.links.iter().filter_map(|link| link.changes.jitter);
                reorders = on_links
                    .chain([profile.conditions.jitter])
                    .any(|jitter| jitter != Span::ZERO);
                profile.conditions.jitter_reorders = reorders;
            }
            settings.jitter_reorders = Some(reorders);
        }
        Ok(settings)
    }

    /// The network as resolved; before that, a perfect one.
    pub(crate) fn profile(&self) -> NetworkProfile {
        self.network_profile.clone().unwrap_or_default()
    }

    /// Loads the profile for a network of `nodes`, applies the flags, and fills in the others.
    pub(crate) fn resolve(&mut self, nodes: &[Node]) -> Result<(), LabError> {
        let profile = match self.network_profile.take() {
            Some(stored) => stored,
            None => self.with_flags(NetworkProfile::load(&self.name)?, nodes),
        };
        within("mtu", profile.mtu, MTU_RANGE)?;

        profile.check(nodes)?;
        let (common, capacity) = (profile.conditions, profile.capacity);
        self.name.clone_from(&profile.name);
        (self.loss, self.burst) = (Some(common.loss), Some(common.burst));
        self.delay = profile.matrix.is_none().then_some(common.delay);
        (self.jitter, self.reorder) = (Some(common.jitter), Some(common.reorder));
        self.jitter_reorders = Some(common.jitter_reorders);
        (self.duplicate, self.mtu) = (Some(common.duplicate), Some(profile.mtu));
        (self.bandwidth, self.queue) = (Some(capacity.bandwidth), Some(capacity.queue));
        self.network_profile = Some(profile);
        Ok(())
    }

    fn with_flags(&mut self, mut profile: NetworkProfile, nodes: &[Node]) -> NetworkProfile {
        let Self {
            burst,
            delay,
            queue,
            ..
        } = *self;
        let (mut conditions, mut capacity) =
            (ConditionChanges::default(), CapacityChanges::default());
        (conditions.loss, conditions.burst) = (self.loss, burst);
        (conditions.delay, conditions.jitter) = (delay, self.jitter);
        // Without the flag, the file's value stands.
        conditions.jitter_reorders = self.jitter_reorders.filter(|is_given| *is_given);
        (conditions.reorder, conditions.duplicate) = (self.reorder, self.duplicate);
        (capacity.bandwidth, capacity.queue) = (self.bandwidth, queue);
        profile.conditions = profile.conditions.with(&conditions);
        profile.capacity = profile.capacity.with(&capacity);
        profile.mtu = self.mtu.unwrap_or(profile.mtu);

        let name = &profile.name;
        if let Some(delay) = delay.filter(|_| profile.matrix.is_some()) {
            self.notes.add(
                WarningCode::NoEffect,
                format!("--delay {delay} replaces the RTT matrix of {name}"),
            );
            (profile.matrix, profile.sites) = (None, Vec::new());
        }
        self.note_overrides(&profile, nodes, &conditions, &capacity);
        if profile
            .links_among(nodes)
            .any(|link| link.jitter > link.delay)
        {
            let note = "jitter is above delay on some links, so their mean delay is longer than \
                        set: no packet takes less than no time";
            self.notes.add(WarningCode::SettingChanged, note);
        }
        if burst.is_some_and(|it| it != Burst::NONE)
            && profile
                .links_among(nodes)
                .all(|link| link.bursts().is_none())
        {
            self.notes
                .add(WarningCode::NoEffect, "--burst has no effect without loss");
        }
        if conditions.jitter_reorders.is_some()
            && profile
                .links_among(nodes)
                .all(|link| link.jitter == Span::ZERO)
        {
            self.notes.add(
                WarningCode::NoEffect,
                "--jitter-reorders has no effect without jitter",
            );
        }
        if queue.is_some()
            && nodes
                .iter()
                .all(|n| profile.uplink(*n).bandwidth == Bandwidth::UNLIMITED)
        {
            self.notes.add(
                WarningCode::NoEffect,
                "--queue has no effect without a bandwidth",
            );
        }
        profile
    }

    /// Notes where the file keeps its own value against a flag. To spare a link or a node is what
    /// an override is for, and goes without saying as long as the flags reach another.
    fn note_overrides(
        &mut self,
        profile: &NetworkProfile,
        nodes: &[Node],
        conditions: &ConditionChanges,
        capacity: &CapacityChanges,
    ) {
        let mut kept = Vec::new();
        let reaches_a_link = profile
            .links_among(nodes)
            .any(|link| link.with(conditions) == link);
        for link in &profile.links {
            let mut own = link.changes;
            if reaches_a_link {
                own = own.without_defaults();
            }
            kept.push((link.line, own.shared_keys(conditions)));
        }
        let mut uplinks = nodes.iter().map(|node| profile.uplink(*node));
        let reaches_a_node = uplinks.any(|uplink| uplink.with(capacity) == uplink);
        for node in &profile.nodes {
            let mut own = node.changes;
            if reaches_a_node {
                own = own.without_defaults();
            }
            kept.push((node.line, own.shared_keys(capacity)));
        }
        let name = &profile.name;
        for (line, keys) in kept {
            for key in keys {
                let flag = key.replace('_', "-");
                let note =
                    format!("--{flag} does not apply where {name}, line {line}, has its own");
                self.notes.add(WarningCode::NoEffect, note);
            }
        }
    }
}
