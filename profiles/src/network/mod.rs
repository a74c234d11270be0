//! Network profiles: what each link does to packets, and how fast each node can send.

mod conditions;
mod file;
mod matrix;
mod node;

use std::{collections::BTreeSet, ops::RangeInclusive};

pub use conditions::{
    Burst, Capacity, CapacityChanges, ConditionChanges, Conditions, GilbertElliott, Queue,
};
pub use matrix::Matrix;
pub use node::Node;
use serde::{Deserialize, Serialize};

use crate::{Bandwidth, ProfileError, Span, document::Document};

const BUILT_IN: &[(&str, &str)] = &[
    ("lan", include_str!("../../network/lan.toml")),
    ("wan-aws", include_str!("../../network/wan-aws.toml")),
    ("wan-wendy", include_str!("../../network/wan-wendy.toml")),
];

/// The longest IP packet on plain Ethernet.
pub const ETHERNET_MTU: u16 = 1500;
/// From the least that QUIC and IPv6 can live with, to jumbo frames.
pub const MTU_RANGE: RangeInclusive<u16> = 1280..=9000;

/// A network, under one name. The default touches no packet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NetworkProfile {
    /// A built-in name, or the path of the file.
    pub name: String,
    /// What the profile is for.
    pub description: String,
    /// The longest IP packet.
    pub mtu: u16,
    /// For each direction of each link.
    pub conditions: Conditions,
    /// For each node.
    pub capacity: Capacity,
    /// Gives each direction half of its round-trip time, in place of the common delay.
    pub matrix: Option<Matrix>,
    /// The matrix's sites at which nodes are placed in turn. Empty for all, in its order.
    pub sites: Vec<String>,
    /// Changes for single links. A later one wins.
    pub links: Vec<LinkOverride>,
    /// Changes for single nodes. A later one wins.
    pub nodes: Vec<NodeOverride>,
}

/// Changes for the links from some nodes to some others.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LinkOverride {
    /// Where it is in the file.
    pub line: usize,
    /// Empty for all nodes.
    pub from: Vec<Node>,
    /// Empty for all nodes.
    pub to: Vec<Node>,
    /// What differs.
    #[serde(flatten)]
    pub changes: ConditionChanges,
}

/// Changes for the uplinks of some nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NodeOverride {
    /// Where it is in the file.
    pub line: usize,
    /// Whose.
    pub name: Vec<Node>,
    /// What differs.
    #[serde(flatten)]
    pub changes: CapacityChanges,
}

impl LinkOverride {
    fn covers(&self, from: Node, to: Node) -> bool {
        let has = |nodes: &[Node], node| nodes.is_empty() || nodes.contains(&node);
        has(&self.from, from) && has(&self.to, to)
    }
}

impl Default for NetworkProfile {
    fn default() -> Self {
        Self {
            name: String::new(),
            description: String::new(),
            mtu: ETHERNET_MTU,
            conditions: Conditions::default(),
            capacity: Capacity::default(),
            matrix: None,
            sites: Vec::new(),
            links: Vec::new(),
            nodes: Vec::new(),
        }
    }
}

impl NetworkProfile {
    /// The names of the profiles that the binary carries.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Loads a built-in profile by its name in any letter case, or else a file by its path. A
    /// `.csv`, `.tsv` or `.txt` file is an RTT matrix alone.
    pub fn load(name_or_path: &str) -> Result<Self, ProfileError> {
        file::parse(&Document::load("network profile", name_or_path, BUILT_IN)?)
    }

    /// Whether a file of this name is read as an RTT matrix alone.
    pub fn is_matrix(path: &str) -> bool {
        [".csv", ".tsv", ".txt"]
            .iter()
            .any(|end| path.to_lowercase().ends_with(end))
    }

    /// Reads the text of a profile file. `name` names the profile and its errors.
    pub fn parse(name: &str, text: &str) -> Result<Self, ProfileError> {
        file::parse(&Document::new(name, text))
    }

    /// The profile as a file that [`NetworkProfile::parse`] reads back.
    pub fn to_toml(&self) -> String {
        file::write(self)
    }

    /// The conditions for packets from one node to another.
    pub fn link(&self, from: Node, to: Node) -> Conditions {
        let mut common = self.conditions;
        let round_trip = || {
            self.matrix
                .as_ref()?
                .rtt
                .get(self.site(from)?)?
                .get(self.site(to)?)
        };
        common.delay = round_trip().map_or(common.delay, |time| Span(time.0 / 2));
        let overrides = self.links.iter().filter(|one| one.covers(from, to));
        overrides.fold(common, |conditions, one| conditions.with(&one.changes))
    }

    /// The uplink of `node`.
    pub fn uplink(&self, node: Node) -> Capacity {
        let overrides = self.nodes.iter().filter(|one| one.name.contains(&node));
        overrides.fold(self.capacity, |capacity, one| capacity.with(&one.changes))
    }

    /// Whether packets among `nodes` pass untouched.
    pub fn is_perfect(&self, nodes: &[Node]) -> bool {
        pairs(nodes).all(|(from, to)| self.link(from, to).is_perfect())
            && nodes
                .iter()
                .all(|node| self.uplink(*node).bandwidth == Bandwidth::UNLIMITED)
    }

    /// The conditions on each direction of each link among `nodes`.
    pub fn links_among(&self, nodes: &[Node]) -> impl Iterator<Item = Conditions> {
        pairs(nodes).map(|(from, to)| self.link(from, to))
    }

    /// Each node that an override names, with the line of that.
    pub fn named_nodes(&self) -> impl Iterator<Item = (usize, Node)> {
        let ends = self
            .links
            .iter()
            .flat_map(|one| [(one.line, &one.from), (one.line, &one.to)]);
        let lists = ends.chain(self.nodes.iter().map(|one| (one.line, &one.name)));
        lists.flat_map(|(line, nodes)| nodes.iter().map(move |node| (line, *node)))
    }

    /// The sites that a user's file offers for nodes, and at which none of `nodes` is placed. A
    /// built-in network has none, since it is made for any number of nodes.
    pub fn unused_sites(&self, nodes: &[Node]) -> Vec<&str> {
        let Some(matrix) = &self.matrix else {
            return Vec::new();
        };
        if Self::built_in_names().any(|name| name == self.name) {
            return Vec::new();
        }
        let used: BTreeSet<_> = nodes.iter().filter_map(|node| self.site(*node)).collect();
        let sites = matrix.sites.iter().enumerate();
        sites
            .filter(|(index, _)| !used.contains(index))
            .map(|(_, site)| site.as_str())
            .collect()
    }

    /// Checks that the profile describes a network of `nodes`, and names no others.
    pub fn check(&self, nodes: &[Node]) -> Result<(), ProfileError> {
        let refuse = |line, cause| {
            let name = self.name.clone();
            Err(match line {
                Some(line) => ProfileError::Line { name, line, cause },
                None => ProfileError::Invalid { name, cause },
            })
        };
        if let Some((line, node)) = self.named_nodes().find(|(_, node)| !nodes.contains(node)) {
            let all: Vec<_> = nodes.iter().map(Node::to_string).collect();
            let cause = format!("there is no node {node}; the nodes are {}", all.join(", "));
            return refuse(Some(line), cause);
        }
        if let Some(node) = nodes
            .iter()
            .find(|n| self.matrix.is_some() && self.site(**n).is_none())
        {
            return refuse(None, format!("the RTT matrix has no row for {node}"));
        }
        for (from, to) in pairs(nodes) {
            if let Some(cause) = self.link(from, to).contradiction() {
                let last = self.links.iter().rfind(|one| one.covers(from, to));
                let is_its_own = self.conditions.contradiction().as_ref() != Some(&cause);
                return refuse(
                    last.filter(|_| is_its_own).map(|one| one.line),
                    format!("from {from} to {to}, {cause}"),
                );
            }
        }
        Ok(())
    }

    /// The row of the matrix for `node`. Where rows are named for nodes, a client without one is
    /// with the replica of its number.
    fn site(&self, node: Node) -> Option<usize> {
        let matrix = self.matrix.as_ref()?;
        let (Node::Replica(number) | Node::Client(number)) = node;
        let turn = |count: usize| usize::from(number).checked_rem(count);
        if !self.sites.is_empty() {
            matrix.index_of(&self.sites[turn(self.sites.len())?])
        } else if matrix.sites.iter().any(|site| site.parse::<Node>().is_ok()) {
            let row = |node| {
                matrix
                    .sites
                    .iter()
                    .position(|site| site.parse() == Ok(node))
            };
            let beside = Node::Replica(turn(matrix.sites.len())? as u16);
            row(node).or(row(beside).filter(|_| matches!(node, Node::Client(_))))
        } else {
            turn(matrix.sites.len())
        }
    }
}

fn pairs(nodes: &[Node]) -> impl Iterator<Item = (Node, Node)> {
    let all = nodes
        .iter()
        .flat_map(move |from| nodes.iter().map(move |to| (*from, *to)));
    all.filter(|(from, to)| from != to)
}
