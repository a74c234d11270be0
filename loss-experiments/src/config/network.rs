//! The settings of the lab network, which every command that uses it shares.

use clap::{ArgAction, Args};
use profiles::{
    Bandwidth, ByteSize, NetworkProfile, Percent, Span,
    network::{Burst, CapacityChanges, ConditionChanges, Conditions, MTU_RANGE, Node, Queue},
};
use serde::{Deserialize, Deserializer, Serialize};

use super::{
    dimension::{Label, NotADimension, Position, Unit},
    limits::{MAX_NODES_OF_A_KIND, within},
};
use crate::{
    LabError, WarningCode, Warnings,
    netlab::{Backend, LabSpec},
};

/// What the lab network is, and does to packets. A value left open comes from the profile.
#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Network")]
pub struct NetworkSettings {
    /// What the flags below start from: lan, wan-aws, wan-wendy, wan-global, a profile file or a table
    /// of round trips
    #[arg(id = "network", long, default_value = "lan", value_name = "PROFILE")]
    #[serde(rename = "network")]
    #[arg(add = Position(1), add = Label::Value)]
    pub name: String,
    /// Packets lost in each direction of each link, such as 0.5%
    #[arg(long, value_name = "PERCENT", add = Position(2))]
    pub loss: Option<Percent>,
    /// Has them lost in bursts of so many packets on average, or none
    #[arg(long, value_name = "PACKETS")]
    #[arg(add = Position(3), add = Unit::Count("packets"))]
    pub burst: Option<Burst>,
    /// The time that each direction of each link takes, such as 10ms
    #[arg(long, value_name = "TIME", value_parser = Span::parse_delay)]
    #[arg(add = Position(4))]
    pub delay: Option<Span>,
    /// Each packet takes up to so much more or less, and keeps its place on its link
    #[arg(long, value_name = "TIME", add = Position(5))]
    pub jitter: Option<Span>,
    /// Has jitter delay each packet on its own, so that it may overtake others
    #[arg(long, action = ArgAction::SetTrue)]
    #[serde(default)]
    #[arg(add = Position(6))]
    pub jitter_reorders: Option<bool>,
    /// Packets that skip the delay, and so overtake others
    #[arg(long, value_name = "PERCENT", add = Position(7))]
    pub reorder: Option<Percent>,
    /// Packets that arrive twice
    #[arg(long, value_name = "PERCENT", add = Position(8))]
    pub duplicate: Option<Percent>,
    /// How fast each node can send, such as 100mbit
    #[arg(long, value_name = "RATE", add = Position(9))]
    pub bandwidth: Option<Bandwidth>,
    /// How fast each node can receive
    #[arg(long, value_name = "RATE", add = Position(9))]
    pub downlink: Option<Bandwidth>,
    /// The longest that a packet waits for either [default: the longest round trip, and
    /// at least 100ms]
    #[arg(long, value_name = "TIME", add = Position(10))]
    pub queue: Option<Queue>,
    /// The longest IP packet, from 1280 to 9000 [default: 1500]
    #[arg(long, value_name = "BYTES", add = Position(11), add = Unit::Bytes)]
    pub mtu: Option<u16>,
    /// The profile with those flags applied, so that a result does not depend on the user's file.
    #[arg(skip)]
    pub network_profile: Option<NetworkProfile>,
    /// Under `--from`: what the flags start from, in place of the profile that is named.
    #[arg(skip)]
    #[serde(skip)]
    pub base_profile: Option<NetworkProfile>,
    /// What the network is made of: auto, netem, switch, loopback, sim, uml, virtual (sim, else uml);
    /// hosts goes with --inventory
    #[arg(long, default_value = "auto", add = Position(14))]
    pub backend: Backend,
    /// Decides which packets of each link are lost [default: random, and recorded]
    #[arg(long, value_name = "N", add = NotADimension)]
    pub seed: Option<u64>,
    /// For --backend uml: the guest's memory [default: 1GiB, and 128MiB for each node]
    #[arg(long, value_name = "SIZE", add = NotADimension)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guest_memory: Option<ByteSize>,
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
        // Nor did it limit any downlink.
        if settings.bandwidth.is_some() {
            settings.downlink.get_or_insert(Bandwidth::UNLIMITED);
        }
        Ok(settings)
    }

    /// A lab of so many hosts on this network, which is a perfect one until it is resolved.
    pub(crate) fn lab_spec(&self, replicas: u16, clients: u16) -> LabSpec {
        let profile = self.network_profile.clone().unwrap_or_default();
        LabSpec {
            seed: self.seed,
            guest_memory: self.guest_memory,
            ..LabSpec::new(self.backend, replicas, clients, profile)
        }
    }

    /// Takes over the backend and the seed that a run of `spec` has settled on.
    pub(crate) fn settle(&mut self, spec: &LabSpec) {
        self.backend = spec.backend;
        self.seed = spec.seed;
    }

    /// Loads the profile for the nodes of `hosts`, applies the flags, and fills in the others.
    pub(crate) fn resolve(&mut self, hosts: &LabSpec) -> Result<Warnings, LabError> {
        let nodes = hosts.nodes();
        let mut warnings = Warnings::default();
        let profile = match self.network_profile.take() {
            Some(stored) => stored,
            None => {
                let base = self.base_profile.take();
                let base = base.map_or_else(|| NetworkProfile::load(&self.name), Ok)?;
                let profile = self.apply_flags(base, &nodes, &mut warnings);
                warn_of_unused_entries(&profile, hosts, &mut warnings);
                profile
            }
        };
        if let Some(memory) = self.guest_memory {
            within(
                "guest-memory",
                memory,
                ByteSize(64 << 20)..=ByteSize(256 << 30),
            )?;
            warnings.extend(self.unused_guest_memory());
        }
        within("mtu", profile.mtu, MTU_RANGE)?;
        profile.check(&nodes)?;

        let common = profile.conditions;
        self.name.clone_from(&profile.name);
        self.loss = Some(common.loss);
        self.burst = Some(common.burst);
        self.delay = profile.matrix.is_none().then_some(common.delay);
        self.jitter = Some(common.jitter);
        self.jitter_reorders = Some(common.jitter_reorders);
        self.reorder = Some(common.reorder);
        self.duplicate = Some(common.duplicate);
        self.bandwidth = Some(profile.capacity.bandwidth);
        self.downlink = Some(profile.capacity.downlink);
        self.queue = Some(profile.capacity.queue);
        self.mtu = Some(profile.mtu);
        self.network_profile = Some(profile);
        Ok(warnings)
    }

    pub(super) fn unused_guest_memory(&self) -> Warnings {
        let mut warnings = Warnings::default();
        if self.guest_memory.is_some() && !matches!(self.backend, Backend::Uml | Backend::Virtual) {
            let text = "--guest-memory has no effect without --backend uml";
            warnings.add(WarningCode::NoEffect, text);
        }
        warnings
    }

    /// For what runs on sockets, which the simulator lacks.
    pub(crate) fn take_uml_for_virtual(&mut self) {
        if self.backend == Backend::Virtual {
            self.backend = Backend::Uml;
        }
    }

    /// For a benchmark of one link: resolves for `replicas` hosts, and any more that the profile names.
    pub(crate) fn resolve_for_link(
        &mut self,
        replicas: u16,
    ) -> Result<(LabSpec, Warnings), LabError> {
        self.take_uml_for_virtual();
        let profile = NetworkProfile::load(&self.name)?;
        if let Some(change) = profile.changes.first() {
            let Self { name, .. } = self;
            refuse!(
                "{name}, line {}: a benchmark measures a link that does not change",
                change.line
            );
        }
        let mut hosts = self.lab_spec(replicas, 0);
        for (_, node) in profile.named_nodes() {
            let (count, index) = match node {
                Node::Replica(index) => (&mut hosts.replicas, index),
                Node::Client(index) => (&mut hosts.clients, index),
            };
            *count = (*count).max(index.min(MAX_NODES_OF_A_KIND - 1) + 1);
        }
        let warnings = self.resolve(&hosts)?;
        Ok((self.lab_spec(hosts.replicas, hosts.clients), warnings))
    }

    fn apply_flags(
        &self,
        mut profile: NetworkProfile,
        nodes: &[Node],
        warnings: &mut Warnings,
    ) -> NetworkProfile {
        let conditions = ConditionChanges {
            loss: self.loss,
            burst: self.burst,
            delay: self.delay,
            jitter: self.jitter,
            // Without the flag, the file's value stands.
            jitter_reorders: self.jitter_reorders.filter(|is_given| *is_given),
            reorder: self.reorder,
            duplicate: self.duplicate,
            ..ConditionChanges::default()
        };
        let capacity = CapacityChanges {
            bandwidth: self.bandwidth,
            downlink: self.downlink,
            queue: self.queue,
        };
        profile.conditions = profile.conditions.with(&conditions);
        profile.capacity = profile.capacity.with(&capacity);
        profile.mtu = self.mtu.unwrap_or(profile.mtu);
        if let (Some(delay), Some(_)) = (self.delay, &profile.matrix) {
            let name = &profile.name;
            let text = format!("--delay {delay} replaces the RTT matrix of {name}");
            warnings.add(WarningCode::NoEffect, text);
            profile.matrix = None;
            profile.sites.clear();
        }
        warn_of_overrides(&profile, nodes, &conditions, &capacity, warnings);

        let stages = profile.at_all_times();
        let any_link =
            |has: fn(Conditions) -> bool| stages.iter().any(|it| it.links_among(nodes).any(has));
        if any_link(|link| link.jitter > link.delay) {
            let text = "jitter is above delay on some links, so their mean delay is longer than \
                        set: no packet takes less than no time";
            warnings.add(WarningCode::SettingChanged, text);
        }
        if self.burst.is_some_and(|it| it != Burst::NONE)
            && !any_link(|link| link.bursts().is_some())
        {
            warnings.add(WarningCode::NoEffect, "--burst has no effect without loss");
        }
        if conditions.jitter_reorders.is_some() && !any_link(|link| link.jitter != Span::ZERO) {
            let text = "--jitter-reorders has no effect without jitter";
            warnings.add(WarningCode::NoEffect, text);
        }
        let is_unlimited = |node: &Node| stages.iter().all(|it| it.uplink(*node).is_unlimited());
        if self.queue.is_some() && nodes.iter().all(is_unlimited) {
            let text = "--queue has no effect without a bandwidth";
            warnings.add(WarningCode::NoEffect, text);
        }
        profile
    }
}

/// Warns where the file keeps its own value against a flag. An override that spares a link or a
/// node needs no warning, as long as the flags reach another.
fn warn_of_overrides(
    profile: &NetworkProfile,
    nodes: &[Node],
    conditions: &ConditionChanges,
    capacity: &CapacityChanges,
    warnings: &mut Warnings,
) {
    let mut warn = |line, key: &str| {
        let flag = key.replace('_', "-");
        let name = &profile.name;
        let text = format!("--{flag} does not apply where {name}, line {line}, has its own");
        warnings.add(WarningCode::NoEffect, text);
    };
    let reaches_a_link = profile
        .links_among(nodes)
        .any(|link| link.with(conditions) == link);
    for link in &profile.links {
        let own = if reaches_a_link {
            link.changes.without_defaults()
        } else {
            link.changes
        };
        for key in own.shared_keys(conditions) {
            warn(link.line, key);
        }
    }
    let mut uplinks = nodes.iter().map(|node| profile.uplink(*node));
    let reaches_a_node = uplinks.any(|uplink| uplink.with(capacity) == uplink);
    for node in &profile.nodes {
        let own = if reaches_a_node {
            node.changes.without_defaults()
        } else {
            node.changes
        };
        for key in own.shared_keys(capacity) {
            warn(node.line, key);
        }
    }
}

/// Warns of the nodes and the sites in `profile` that no impaired link has.
fn warn_of_unused_entries(profile: &NetworkProfile, hosts: &LabSpec, warnings: &mut Warnings) {
    let name = &profile.name;
    let impaired = hosts.impaired_nodes();
    if impaired.len() < 2 && !profile.is_perfect(&hosts.nodes()) {
        let text =
            "no link is impaired: one replica has only its clients' links, which take --impair all";
        warnings.add(WarningCode::NoEffect, text);
    }
    let mut named = profile.named_nodes();
    if let Some((line, node)) = named.find(|(_, node)| !impaired.contains(node)) {
        let text = format!("{name}, line {line}, has no effect on {node} without --impair all");
        warnings.add(WarningCode::NoEffect, text);
    }
    if let Some(late) = profile.changes.iter().find(|it| it.at.0 >= hosts.duration) {
        let end = Span(hosts.duration);
        let text = format!(
            "{name}, line {}, has no effect: the run ends at {end}",
            late.line
        );
        warnings.add(WarningCode::NoEffect, text);
    }
    let mut unused = Vec::new();
    for site in profile.unused_sites(&impaired) {
        if matches!(site.parse(), Ok(Node::Client(_))) && !hosts.impairs_clients {
            let text = format!("the RTT matrix has no effect on {site} without --impair all");
            warnings.add(WarningCode::NoEffect, text);
        } else {
            unused.push(site);
        }
    }
    if !unused.is_empty() {
        let text = format!(
            "no node is at {} of the sites of {name}, which are unused: {}; `sites` in a network \
             file chooses where the nodes are",
            unused.len(),
            unused.join(", ")
        );
        warnings.add(WarningCode::NoEffect, text);
    }
}
