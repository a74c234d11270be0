//! Lays a list of pairs out as a matrix.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::{MAX_SITES, Refusal};
use crate::names::fold;

pub(super) struct Pair {
    pub line: usize,
    pub from: String,
    pub to: String,
    pub time: String,
}

pub(super) struct Square {
    /// In the order in which they first send, and then those that only receive.
    pub sites: Vec<String>,
    /// By sender and receiver: the line and the time.
    pub cells: Vec<Vec<(usize, String)>>,
}

impl Square {
    /// A pair that is given one way holds both ways. One of a site with itself is 0 unless given.
    pub fn of(pairs: &[Pair]) -> Result<Self, Refusal> {
        let mut sites = IndexMap::new();
        let mut times = BTreeMap::new();
        let senders = pairs.iter().map(|pair| (&pair.from, pair.line));
        for (site, line) in senders.chain(pairs.iter().map(|pair| (&pair.to, pair.line))) {
            if site.is_empty() {
                return Err((line, "this pair lacks the name of a site".to_owned()));
            }
            sites.entry(fold(site)).or_insert((site.clone(), line));
        }
        if !(2..=MAX_SITES).contains(&sites.len()) {
            let cause = format!(
                "a table has from 2 to {MAX_SITES} sites, not {}",
                sites.len()
            );
            return Err((1, cause));
        }
        for pair in pairs {
            let ends = [&pair.from, &pair.to].map(|site| sites.get_index_of(&fold(site)));
            if let Some(first) = times.insert(ends, pair).filter(|it| it.time != pair.time) {
                let Pair { from, to, line, .. } = first;
                let cause = format!("line {line} has another time from {from} to {to}");
                return Err((pair.line, cause));
            }
        }
        let cell = |from: usize, to: usize| {
            let given = |ends: [usize; 2]| times.get(&ends.map(Some));
            match given([from, to]).or(given([to, from])) {
                Some(pair) => (pair.line, pair.time.clone()),
                None if from == to => (sites[from].1, "0".to_owned()),
                None => (sites[from].1, String::new()),
            }
        };
        let row = |from| (0..sites.len()).map(|to| cell(from, to)).collect();
        Ok(Self {
            cells: (0..sites.len()).map(row).collect(),
            sites: sites.values().map(|(name, _)| name.clone()).collect(),
        })
    }
}
