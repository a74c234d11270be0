//! Reads and writes the entries of a network profile's TOML file.

use std::path::Path;

use toml::Table;

use super::{
    CapacityChanges, ConditionChanges, LinkOverride, MTU_RANGE, Matrix, Node, NodeOverride,
    matrix::{Grid, Path as Way},
};
use crate::{
    ByteSize, Result, Span,
    document::{Document, Entry},
    names::UnknownName,
};

/// Reads `rtt` or `delay_matrix`, and `sites`. If there are `sites`, the matrix has only those.
pub(super) fn matrix_and_sites(
    document: &Document,
    entries: &[Entry],
) -> Result<(Option<Matrix>, Vec<String>)> {
    let find = |key: &str| entries.iter().find(|entry| entry.key == key);
    let (rtt, way) = match (find("rtt"), find("delay_matrix"), find("sites")) {
        (Some(rtt), None, _) => (rtt, Way::RoundTrip),
        (None, Some(delays), _) => (delays, Way::OneWay),
        (Some(_), Some(delays), _) => {
            return Err(document.error_at(delays.line, "give rtt or delay_matrix, not both"));
        }
        (None, None, Some(sites)) => {
            return Err(document.error_at(sites.line, "sites needs an rtt matrix"));
        }
        (None, None, None) => return Ok((None, Vec::new())),
    };
    let (csv, lines_before) = matrix_csv(document, rtt)?;
    let in_csv = |(line, cause): (usize, String)| csv.error_at(lines_before + line, cause);
    let grid = Grid::parse(&csv.text, way).map_err(in_csv)?;
    if let Some(delay) = find("delay") {
        let cause = format!("give delay or {}, not both", rtt.key);
        return Err(document.error_at(delay.line, cause));
    }
    let Some(sites) = find("sites") else {
        return Ok((Some(grid.whole().map_err(in_csv)?), Vec::new()));
    };
    let mut names = Vec::new();
    for name in document.texts_of(sites)? {
        let site = grid
            .find_site(name)
            .map_err(|cause| document.error_at(sites.line, cause))?;
        names.push(site.to_owned());
    }
    Ok((Some(grid.among(&names).map_err(in_csv)?), names))
}

/// Calls `set` with the key and the text of `entry`. Fails unless the key is among `known`.
pub(super) fn set(
    document: &Document,
    entry: &Entry,
    known: &[&[&str]],
    set: impl FnOnce(&str, &str) -> Result<(), String>,
) -> Result<()> {
    let key = entry.key.as_str();
    let known = known.concat();
    if !known.contains(&key) {
        return Err(document.error_at(entry.line, UnknownName::new("key", key, known)));
    }
    let text = document.text_of(entry)?;
    if key == "delay" {
        Span::parse_delay(text)
            .map_err(|cause| document.error_at(entry.line, format!("delay: {cause}")))?;
    }
    set(key, text).map_err(|cause| document.error_at(entry.line, cause))
}

pub(super) fn mtu(document: &Document, entry: &Entry) -> Result<u16> {
    let text = document.text_of(entry)?;
    let bytes = text
        .parse::<ByteSize>()
        .map_err(|cause| document.error_at(entry.line, format!("mtu: {cause}")))?;
    match u16::try_from(bytes.0) {
        Ok(mtu) if MTU_RANGE.contains(&mtu) => Ok(mtu),
        _ => {
            let (min, max) = MTU_RANGE.into_inner();
            let cause = format!("mtu must be from {min} to {max}, not {text}");
            Err(document.error_at(entry.line, cause))
        }
    }
}

/// The CSV, and how many lines of its file come before it. The value of `entry` is the CSV itself,
/// or else its path from the profile's folder.
fn matrix_csv(document: &Document, entry: &Entry) -> Result<(Document, usize)> {
    let text = document.text_of(entry)?;
    if text.contains('\n') {
        return Ok((Document::new(&document.name, text), entry.line));
    }
    let path = Path::new(&document.name).with_file_name(text);
    let csv = Document::read("RTT matrix", &path);
    let csv = csv.map_err(|error| document.error_at(entry.line, error))?;
    Ok((csv, 0))
}

pub(super) fn nodes(document: &Document, entry: &Entry) -> Result<Vec<Node>> {
    let names = document.texts_of(entry)?.into_iter();
    let nodes: Result<_, String> = names.map(str::parse).collect();
    nodes.map_err(|cause| document.error_at(entry.line, cause))
}

/// One override for `from` and `to`, and for `between` one for each direction.
pub(super) fn links(
    document: &Document,
    line: usize,
    table: &[Entry],
) -> Result<Vec<LinkOverride>> {
    let mut link = LinkOverride {
        line: table.first().map_or(line, |entry| entry.line),
        ..LinkOverride::default()
    };
    let mut between = Vec::new();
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
    let names_no_node = link.from.is_empty() && link.to.is_empty() && between.is_empty();
    let unnamed = names_no_node.then_some("this link names no node; give it from, to or between");
    match unnamed.or(LinkOverride::flaw(&link.from, &link.to, &between)) {
        Some(cause) => Err(document.error_at(link.line, cause)),
        None => Ok(link.with_between(&between)),
    }
}

pub(super) fn node(document: &Document, line: usize, table: &[Entry]) -> Result<NodeOverride> {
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
    if node.name.is_empty() {
        return Err(document.error_at(node.line, r#"this node needs a name, as in name = "r0""#));
    }
    Ok(node)
}

/// `value` as a TOML table, without its line number and its empty lists.
pub(super) fn to_table(value: &impl serde::Serialize) -> Table {
    let mut table = Table::try_from(value).expect("TOML can hold strings and numbers");
    table.retain(|key, value| key != "line" && value.as_array().is_none_or(|a| !a.is_empty()));
    table
}
