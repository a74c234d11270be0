//! The TOML form of a network profile.

use std::path::Path;

use toml::{Table, Value};

use super::{
    CapacityChanges, ConditionChanges, LinkOverride, MTU_RANGE, Matrix, NetworkProfile, Node,
    NodeOverride,
};
use crate::{
    ProfileError,
    document::{Document, Entry, FORMAT},
    names::UnknownName,
};

const TOP_KEYS: &[&str] = &[
    "format",
    "description",
    "mtu",
    "rtt",
    "sites",
    "link",
    "node",
];

pub(super) fn parse(document: &Document) -> Result<NetworkProfile, ProfileError> {
    let mut profile = NetworkProfile {
        name: document.name.clone(),
        ..NetworkProfile::default()
    };
    if NetworkProfile::is_matrix(&document.name) {
        profile.matrix = Some(Matrix::parse(document, &document.text, 0)?);
        return Ok(profile);
    }

    let (mut conditions, mut capacity) = (ConditionChanges::default(), CapacityChanges::default());
    let entries = document.entries(r#"loss = "0.5%""#)?;
    for entry in &entries {
        match entry.key.as_str() {
            "description" => profile.description = document.text_of(entry)?.to_owned(),
            "mtu" => profile.mtu = mtu(document, entry)?,
            "rtt" => profile.matrix = Some(matrix(document, entry)?),
            "sites" => profile
                .sites
                .extend(document.texts_of(entry)?.into_iter().map(Into::into)),
            "link" | "links" => {
                for table in document.tables_of(entry)? {
                    profile.links.extend(links(document, entry.line, table)?);
                }
            }
            "node" | "nodes" => {
                for table in document.tables_of(entry)? {
                    profile.nodes.push(node(document, entry.line, table)?);
                }
            }
            _ => {
                let known = [TOP_KEYS, ConditionChanges::KEYS, CapacityChanges::KEYS];
                set(document, entry, &known, |key, text| {
                    Ok(conditions.set(key, text)? || capacity.set(key, text)?)
                })?;
            }
        }
    }
    profile.conditions = profile.conditions.with(&conditions);
    profile.capacity = profile.capacity.with(&capacity);
    for entry in &entries {
        if let Some(cause) = clash(&profile, &entry.key) {
            return Err(document.error_at(entry.line, cause));
        }
    }
    Ok(profile)
}

/// Why `key` does not go with the rest of the profile, if it does not.
fn clash(profile: &NetworkProfile, key: &str) -> Option<String> {
    match (key, &profile.matrix) {
        ("delay", Some(_)) => Some("give delay or rtt, not both".to_owned()),
        ("sites", None) => Some("sites needs an rtt matrix".to_owned()),
        ("sites", Some(matrix)) => {
            let unknown = profile
                .sites
                .iter()
                .find(|site| matrix.index_of(site).is_none())?;
            Some(UnknownName::new("site", unknown, &matrix.sites).to_string())
        }
        _ => None,
    }
}

/// Hands `entry` to `set`, if its key is one of `known`.
fn set(
    document: &Document,
    entry: &Entry,
    known: &[&[&str]],
    set: impl FnOnce(&str, &str) -> Result<bool, String>,
) -> Result<(), ProfileError> {
    let (key, known) = (entry.key.as_str(), known.concat());
    let unknown = || UnknownName::new("key", key, &known).to_string();
    let outcome = match known.contains(&key) {
        true => set(key, document.text_of(entry)?),
        false => Ok(false),
    };
    let outcome = outcome.and_then(|is_set| is_set.then_some(()).ok_or_else(unknown));
    outcome.map_err(|cause| document.error_at(entry.line, cause))
}

fn mtu(document: &Document, entry: &Entry) -> Result<u16, ProfileError> {
    let (text, (least, most)) = (document.text_of(entry)?, MTU_RANGE.into_inner());
    let mtu = text
        .trim()
        .parse()
        .ok()
        .filter(|mtu| MTU_RANGE.contains(mtu));
    let cause = || format!("mtu must be from {least} to {most}, not {text}");
    mtu.ok_or_else(|| document.error_at(entry.line, cause()))
}

/// The value is the CSV itself, or else its path from the profile's folder.
fn matrix(document: &Document, entry: &Entry) -> Result<Matrix, ProfileError> {
    let text = document.text_of(entry)?;
    if text.contains('\n') {
        return Matrix::parse(document, text, entry.line);
    }
    let file = Document::read(
        "RTT matrix",
        &Path::new(&document.name).with_file_name(text),
    );
    let file = file.map_err(|error| document.error_at(entry.line, error))?;
    Matrix::parse(&file, &file.text, 0)
}

fn nodes(document: &Document, entry: &Entry) -> Result<Vec<Node>, ProfileError> {
    let names = document.texts_of(entry)?.into_iter();
    let nodes: Result<_, String> = names.map(str::parse).collect();
    nodes.map_err(|cause| document.error_at(entry.line, cause))
}

/// One override for `from` and `to`, and for `between` one for each direction.
fn links(
    document: &Document,
    line: usize,
    table: &[Entry],
) -> Result<Vec<LinkOverride>, ProfileError> {
    let (mut link, mut between) = (LinkOverride::default(), Vec::new());
    link.line = table.first().map_or(line, |entry| entry.line);
    for entry in table {
        match entry.key.as_str() {
            "from" => link.from = nodes(document, entry)?,
            "to" => link.to = nodes(document, entry)?,
            "between" => between = nodes(document, entry)?,
            _ => {
                let known = [&["from", "to", "between"], ConditionChanges::KEYS];
                set(document, entry, &known, |key, text| {
                    link.changes.set(key, text)
                })?;
            }
        }
    }
    let directed = |from: &[Node], to: &[Node]| LinkOverride {
        from: from.to_vec(),
        to: to.to_vec(),
        ..link
    };
    let cause = match (&link.from[..], &link.to[..], &between[..]) {
        ([], [], []) => "this link names no node; give it from, to or between",
        ([], [], one @ [_]) => return Ok(vec![directed(one, &[]), directed(&[], one)]),
        ([from], [to], []) | ([], [], [from, to]) if from == to => "a node has no link to itself",
        ([], [], all) => return Ok(vec![directed(all, all)]),
        (_, _, []) => return Ok(vec![link]),
        _ => "give between, or from and to, not both",
    };
    Err(document.error_at(link.line, cause))
}

fn node(document: &Document, line: usize, table: &[Entry]) -> Result<NodeOverride, ProfileError> {
    let mut node = NodeOverride {
        line: table.first().map_or(line, |entry| entry.line),
        ..NodeOverride::default()
    };
    for entry in table {
        if entry.key == "name" {
            node.name = nodes(document, entry)?;
        } else {
            let known = [&["name"], CapacityChanges::KEYS];
            set(document, entry, &known, |key, text| {
                node.changes.set(key, text)
            })?;
        }
    }
    match node.name.is_empty() {
        true => Err(document.error_at(node.line, r#"this node needs a name, as in name = "r0""#)),
        false => Ok(node),
    }
}

pub(super) fn write(profile: &NetworkProfile) -> String {
    fn table(value: &impl serde::Serialize) -> Table {
        let mut table = Table::try_from(value).expect("TOML can hold strings and numbers");
        table.retain(|key, value| key != "line" && value.as_array().is_none_or(|a| !a.is_empty()));
        table
    }
    let mut top = table(&profile.conditions);
    top.extend(table(&profile.capacity));
    top.insert("mtu".to_owned(), i64::from(profile.mtu).into());
    if let Some(matrix) = &profile.matrix {
        top.remove("delay");
        top.insert("rtt".to_owned(), matrix.to_csv().into());
    }
    if !profile.sites.is_empty() {
        top.insert("sites".to_owned(), profile.sites.clone().into());
    }
    let description = Value::from(profile.description.as_str());
    let mut text = format!("format = {FORMAT}\ndescription = {description}\n\n{top}");
    text.extend(
        profile
            .links
            .iter()
            .map(|one| format!("\n[[link]]\n{}", table(one))),
    );
    text.extend(
        profile
            .nodes
            .iter()
            .map(|one| format!("\n[[node]]\n{}", table(one))),
    );
    text
}
