//! The TOML form of a network profile.

use std::path::Path;

use toml::{Table, Value};

use super::{
    CapacityChanges, ConditionChanges, LinkOverride, MTU_RANGE, NetworkProfile, Node, NodeOverride,
    matrix::MatrixFile,
};
use crate::{
    ByteSize, ProfileError, Span,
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
    if NetworkProfile::is_matrix(&document.name) || Document::is_json(&document.text) {
        profile.matrix = Some(MatrixFile::parse(document, &document.text, 0)?.whole()?);
        return Ok(profile);
    }

    let (mut conditions, mut capacity) = (ConditionChanges::default(), CapacityChanges::default());
    let entries = document.entries(r#"loss = "0.5%""#)?;
    for entry in &entries {
        match entry.key.as_str() {
            "description" => profile.description = document.text_of(entry)?.to_owned(),
            "mtu" => profile.mtu = mtu(document, entry)?,
            // Read together, below.
            "rtt" | "sites" => {}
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
    read_matrix(document, &entries, &mut profile)?;
    Ok(profile)
}

/// Sets the matrix and the sites. Of a matrix with `sites`, only those sites are read.
fn read_matrix(
    document: &Document,
    entries: &[Entry],
    profile: &mut NetworkProfile,
) -> Result<(), ProfileError> {
    let find = |key: &str| entries.iter().find(|entry| entry.key == key);
    let Some(rtt) = find("rtt") else {
        return match find("sites") {
            Some(sites) => Err(document.error_at(sites.line, "sites needs an rtt matrix")),
            None => Ok(()),
        };
    };
    let file = matrix_file(document, rtt)?;
    if let Some(delay) = find("delay") {
        return Err(document.error_at(delay.line, "give delay or rtt, not both"));
    }
    let Some(sites) = find("sites") else {
        profile.matrix = Some(file.whole()?);
        return Ok(());
    };
    for name in document.texts_of(sites)? {
        let site = file
            .find_site(name)
            .map_err(|cause| document.error_at(sites.line, cause))?;
        profile.sites.push(site.to_owned());
    }
    profile.matrix = Some(file.among(&profile.sites)?);
    Ok(())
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
    if !known.contains(&key) {
        return Err(document.error_at(entry.line, unknown()));
    }
    let text = document.text_of(entry)?;
    if key == "delay" {
        Span::parse_delay(text)
            .map_err(|cause| document.error_at(entry.line, format!("delay: {cause}")))?;
    }
    match set(key, text) {
        Ok(true) => Ok(()),
        Ok(false) => Err(document.error_at(entry.line, unknown())),
        Err(cause) => Err(document.error_at(entry.line, cause)),
    }
}

fn mtu(document: &Document, entry: &Entry) -> Result<u16, ProfileError> {
    let (text, (least, most)) = (document.text_of(entry)?, MTU_RANGE.into_inner());
    let bytes = text
        .parse::<ByteSize>()
        .map_err(|cause| document.error_at(entry.line, format!("mtu: {cause}")))?;
    let mtu = u16::try_from(bytes.0)
        .ok()
        .filter(|mtu| MTU_RANGE.contains(mtu));
    let cause = || format!("mtu must be from {least} to {most}, not {text}");
    mtu.ok_or_else(|| document.error_at(entry.line, cause()))
}

/// The value is the CSV itself, or else its path from the profile's folder.
fn matrix_file(document: &Document, entry: &Entry) -> Result<MatrixFile, ProfileError> {
    let text = document.text_of(entry)?;
    if text.contains('\n') {
        return MatrixFile::parse(document, text, entry.line);
    }
    let file = Document::read(
        "RTT matrix",
        &Path::new(&document.name).with_file_name(text),
    );
    let file = file.map_err(|error| document.error_at(entry.line, error))?;
    MatrixFile::parse(&file, &file.text, 0)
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
