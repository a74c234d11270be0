//! Network profiles: what each link does to packets, and how fast each node can send.

mod change;
mod conditions;
mod file;
mod matrix;
mod node;

use std::collections::BTreeSet;

pub use change::Change;
pub use conditions::{
    Burst, Capacity, CapacityChanges, ConditionChanges, Conditions, ETHERNET_MTU, GilbertElliott,
    LinkOverride, MTU_RANGE, NodeOverride, Queue,
};
pub use matrix::Matrix;
use matrix::{Grid, Path};
pub use node::Node;
use serde::{Deserialize, Serialize};

use crate::{
    ProfileError, Result, Span,
    document::{Document, FORMAT},
};

const BUILT_IN: &[(&str, &str)] = &[
    ("lan", include_str!("../../network/lan.toml")),
    ("wan-aws", include_str!("../../network/wan-aws.toml")),
    ("wan-wendy", include_str!("../../network/wan-wendy.toml")),
    ("wan-global", include_str!("../../network/wan-global.toml")),
];

/// The top-level keys, beside those of the conditions and the capacity.
const TOP_KEYS: &[&str] = &[
    "format",
    "description",
    "mtu",
    "rtt",
    "delay_matrix",
    "sites",
    "link",
    "node",
    "change",
];

/// A named network. The default impairs no packet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkProfile {
    /// A built-in name, or the path of the file.
    pub name: String,
    /// What the profile is for.
    pub description: String,
    /// The maximum size of an IP packet.
    pub mtu: u16,
    /// The conditions on each direction of each link.
    pub conditions: Conditions,
    /// The uplink and the downlink of each node.
    pub capacity: Capacity,
    /// Gives each direction half of its round-trip time, in place of the common delay.
    pub matrix: Option<Matrix>,
    /// The matrix's sites at which nodes are placed round-robin. Empty for all, in its order.
    pub sites: Vec<String>,
    /// Changes for single links. A later one wins.
    pub links: Vec<LinkOverride>,
    /// Changes for single nodes. A later one wins.
    pub nodes: Vec<NodeOverride>,
    /// What changes during a run, in the order of time. Only [`Self::stages`] applies them.
    pub changes: Vec<Change>,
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
            changes: Vec::new(),
        }
    }
}

impl NetworkProfile {
    /// The names of the profiles that the binary carries.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Loads a built-in profile by its name in any letter case, or else a file by its path. A
    /// `.csv`, `.tsv`, `.txt` or `.json` file is an RTT matrix alone.
    pub fn load(name_or_path: &str) -> Result<Self> {
        Self::from_document(&Document::load("network profile", name_or_path, BUILT_IN)?)
    }

    /// Whether a file of this name is read as an RTT matrix alone.
    pub fn is_matrix(path: &str) -> bool {
        [".csv", ".tsv", ".txt", ".json"]
            .iter()
            .any(|end| path.to_lowercase().ends_with(end))
    }

    /// Reads the text of a profile file. `name` names the profile and its errors.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        Self::from_document(&Document::new(name, text))
    }

    fn from_document(document: &Document) -> Result<Self> {
        let mut profile = Self {
            name: document.name.clone(),
            ..Self::default()
        };
        if Self::is_matrix(&document.name) || Document::is_json(&document.text) {
            let matrix = Grid::parse(&document.text, Path::RoundTrip).and_then(|grid| grid.whole());
            profile.matrix = Some(matrix.map_err(|(line, cause)| document.error_at(line, cause))?);
            return Ok(profile);
        }

        let mut conditions = ConditionChanges::default();
        let mut capacity = CapacityChanges::default();
        let entries = document.entries(r#"loss = "0.5%""#)?;
        for entry in &entries {
            match entry.key.as_str() {
                "description" => profile.description = document.text_of(entry)?.to_owned(),
                "mtu" => profile.mtu = file::mtu(document, entry)?,
                // Read together, below.
                "rtt" | "delay_matrix" | "sites" => {}
                "change" | "changes" => {
                    for table in document.tables_of(entry)? {
                        let change = Change::read(document, entry.line, table, &profile.changes)?;
                        profile.changes.push(change);
                    }
                }
                "link" | "links" => {
                    for table in document.tables_of(entry)? {
                        profile
                            .links
                            .extend(file::links(document, entry.line, table)?);
                    }
                }
                "node" | "nodes" => {
                    for table in document.tables_of(entry)? {
                        profile.nodes.push(file::node(document, entry.line, table)?);
                    }
                }
                _ => {
                    let known = [TOP_KEYS, ConditionChanges::KEYS, CapacityChanges::KEYS];
                    file::set(document, entry, &known, |key, text| {
                        conditions.set(key, text)?;
                        capacity.set(key, text)
                    })?;
                }
            }
        }
        profile.conditions = profile.conditions.with(&conditions);
        profile.capacity = profile.capacity.with(&capacity);
        (profile.matrix, profile.sites) = file::matrix_and_sites(document, &entries)?;
        Ok(profile)
    }

    /// The profile as a file that [`NetworkProfile::parse`] reads back.
    pub fn to_toml(&self) -> String {
        let mut top = file::to_table(&self.conditions);
        top.extend(file::to_table(&self.capacity));
        top.insert("mtu".to_owned(), i64::from(self.mtu).into());
        if let Some(matrix) = &self.matrix {
            top.remove("delay");
            top.insert("rtt".to_owned(), matrix.to_csv().into());
        }
        if !self.sites.is_empty() {
            top.insert("sites".to_owned(), self.sites.clone().into());
        }
        let description = toml::Value::from(self.description.as_str());
        let mut text = format!("format = {FORMAT}\ndescription = {description}\n\n{top}");
        for link in &self.links {
            text += &format!("\n[[link]]\n{}", file::to_table(link));
        }
        for node in &self.nodes {
            text += &format!("\n[[node]]\n{}", file::to_table(node));
        }
        for change in &self.changes {
            text += &format!("\n[[change]]\n{}", file::to_table(change));
        }
        text
    }

    /// The network after each time at which it changes, with that time. These have no changes left.
    pub fn stages(&self) -> Vec<(Span, Self)> {
        let mut stages: Vec<(Span, Self)> = Vec::new();
        for changes in self.changes.chunk_by(|one, next| one.at == next.at) {
            let mut stage = stages.last().map_or(self, |(_, last)| last).clone();
            stage.changes.clear();
            for change in changes {
                stage.links.extend(change.links());
                stage.nodes.push(change.nodes());
            }
            stages.push((changes[0].at, stage));
        }
        stages
    }

    /// This network, and then each of its [`Self::stages`].
    pub fn at_all_times(&self) -> Vec<Self> {
        let later = self.stages().into_iter().map(|(_, stage)| stage);
        [self.clone()].into_iter().chain(later).collect()
    }

    /// The conditions for packets from one node to another.
    pub fn link(&self, from: Node, to: Node) -> Conditions {
        let mut common = self.conditions;
        if let Some(rtt) = self.matrix_rtt(from, to) {
            common.delay = Span(rtt.0 / 2);
        }
        let overrides = self.links.iter().filter(|one| one.covers(from, to));
        overrides.fold(common, |conditions, one| conditions.with(&one.changes))
    }

    /// The uplink of `node`, and its downlink.
    pub fn uplink(&self, node: Node) -> Capacity {
        let covers = |one: &&NodeOverride| one.name.is_empty() || one.name.contains(&node);
        let overrides = self.nodes.iter().filter(covers);
        overrides.fold(self.capacity, |capacity, one| capacity.with(&one.changes))
    }

    /// Whether packets among `nodes` pass untouched.
    pub fn is_perfect(&self, nodes: &[Node]) -> bool {
        self.changes.is_empty()
            && self.links_among(nodes).all(|link| link.is_perfect())
            && nodes.iter().all(|node| self.uplink(*node).is_unlimited())
    }

    /// The conditions on each direction of each link among `nodes`.
    pub fn links_among(&self, nodes: &[Node]) -> impl Iterator<Item = Conditions> {
        pairs(nodes).map(|(from, to)| self.link(from, to))
    }

    /// Each node that an override names, with the override's line.
    pub fn named_nodes(&self) -> impl Iterator<Item = (usize, Node)> {
        let links = self.links.iter();
        let ends = links.flat_map(|one| [(one.line, &one.from), (one.line, &one.to)]);
        let lists = ends.chain(self.nodes.iter().map(|one| (one.line, &one.name)));
        let in_changes = self.changes.iter();
        let in_changes = in_changes.flat_map(|one| one.named_nodes().map(|node| (one.line, node)));
        let named = lists.flat_map(|(line, nodes)| nodes.iter().map(move |node| (line, *node)));
        named.chain(in_changes)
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
    pub fn check(&self, nodes: &[Node]) -> Result<()> {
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
        let lacks_row = |node: &&Node| self.matrix.is_some() && self.site(**node).is_none();
        if let Some(node) = nodes.iter().find(lacks_row) {
            return refuse(None, format!("the RTT matrix has no row for {node}"));
        }
        for (from, to) in pairs(nodes) {
            if let Some(cause) = self.link(from, to).contradiction() {
                let message = format!("from {from} to {to}, {cause}");
                if self.conditions.contradiction() == Some(cause) {
                    return refuse(None, message);
                }
                let last = self.links.iter().rfind(|one| one.covers(from, to));
                return refuse(last.map(|one| one.line), message);
            }
        }
        let mut stages = self.stages().into_iter();
        stages.try_for_each(|(_, stage)| stage.check(nodes))
    }

    fn matrix_rtt(&self, from: Node, to: Node) -> Option<Span> {
        let row = self.matrix.as_ref()?.rtt.get(self.site(from)?)?;
        row.get(self.site(to)?).copied()
    }

    /// The row of the matrix for `node`. Where rows are named for nodes, a client without one is
    /// with the replica of its number.
    fn site(&self, node: Node) -> Option<usize> {
        let matrix = self.matrix.as_ref()?;
        let (Node::Replica(number) | Node::Client(number)) = node;
        let round_robin = |sites: &[String]| usize::from(number).checked_rem(sites.len());
        if let Some(index) = round_robin(&self.sites) {
            return matrix.index_of(&self.sites[index]);
        }
        let index = round_robin(&matrix.sites)?;
        let is_node = |site: &String| site.parse::<Node>().is_ok();
        if !matrix.sites.iter().any(is_node) {
            return Some(index);
        }
        let row = |node| matrix.sites.iter().position(|it| it.parse() == Ok(node));
        match node {
            Node::Replica(_) => row(node),
            Node::Client(_) => row(node).or(row(Node::Replica(index as u16))),
        }
    }
}

fn pairs(nodes: &[Node]) -> impl Iterator<Item = (Node, Node)> {
    let all = nodes
        .iter()
        .flat_map(move |from| nodes.iter().map(move |to| (*from, *to)));
    all.filter(|(from, to)| from != to)
}
