//! Finds cycles of imports.

use std::{
    collections::{BTreeMap, VecDeque},
    path::{Path, PathBuf},
};

use crate::imports::Import;

/// An edge between two files or folders, and an import that causes it.
#[derive(Clone, PartialEq)]
struct Edge<'a> {
    from: PathBuf,
    to: PathBuf,
    import: &'a Import,
}

/// Describes the cycles among files, and then those among the entries of a folder.
pub fn describe(imports: &[Import]) -> Vec<String> {
    let mut between_files = Vec::new();
    let mut between_siblings = Vec::new();
    for import in imports {
        between_files.push(Edge {
            from: import.from.clone(),
            to: import.to.clone(),
            import,
        });
        between_siblings.push(Edge {
            from: ancestor_apart_from(&import.from, &import.to),
            to: ancestor_apart_from(&import.to, &import.from),
            import,
        });
    }

    let mut descriptions = Vec::new();
    for cycle in disjoint_cycles(between_files) {
        descriptions.push(describe_cycle("files", &cycle));
    }
    for cycle in disjoint_cycles(between_siblings) {
        if cycle.iter().any(|edge| edge.from.is_dir()) {
            descriptions.push(describe_cycle("folders", &cycle));
        }
    }
    descriptions
}

fn describe_cycle(kind: &str, cycle: &[Edge]) -> String {
    let mut text = format!("a cycle of {kind}:");
    for edge in cycle {
        text += &format!("\n  {}", edge.import);
    }
    text
}

/// The outermost folder around `file` that does not hold `other`, or else `file` itself.
fn ancestor_apart_from(file: &Path, other: &Path) -> PathBuf {
    let apart = file
        .ancestors()
        .take_while(|ancestor| !other.starts_with(ancestor));
    apart.last().unwrap().to_owned()
}

/// Cycles that share no edge, shortest first.
fn disjoint_cycles(mut edges: Vec<Edge>) -> Vec<Vec<Edge>> {
    edges.sort_by(|a, b| (&a.from, &a.to).cmp(&(&b.from, &b.to)));
    edges.dedup_by(|a, b| a.from == b.from && a.to == b.to);
    let mut cycles = Vec::new();
    while let Some(cycle) = shortest_cycle(&edges) {
        edges.retain(|edge| !cycle.contains(edge));
        cycles.push(cycle);
    }
    cycles
}

fn shortest_cycle<'a>(edges: &[Edge<'a>]) -> Option<Vec<Edge<'a>>> {
    let mut outgoing: BTreeMap<&Path, Vec<&Edge>> = BTreeMap::new();
    for edge in edges {
        outgoing.entry(&edge.from).or_default().push(edge);
    }
    let cycles = outgoing
        .keys()
        .filter_map(|start| shortest_cycle_from(start, &outgoing));
    Some(cycles.min_by_key(Vec::len)?.into_iter().cloned().collect())
}

/// A breadth-first search for a path back to `start`.
fn shortest_cycle_from<'e, 'a>(
    start: &Path,
    outgoing: &BTreeMap<&Path, Vec<&'e Edge<'a>>>,
) -> Option<Vec<&'e Edge<'a>>> {
    let mut visited = Vec::new();
    let mut queue = VecDeque::from([(start, Vec::new())]);
    while let Some((node, path)) = queue.pop_front() {
        for &edge in outgoing.get(node).into_iter().flatten() {
            let longer = [path.as_slice(), &[edge]].concat();
            if edge.to.as_os_str() == start {
                return Some(longer);
            }
            if !visited.contains(&edge.to.as_os_str()) {
                visited.push(edge.to.as_os_str());
                queue.push_back((&edge.to, longer));
            }
        }
    }
    None
}
