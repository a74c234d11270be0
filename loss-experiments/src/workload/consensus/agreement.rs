//! Checks, as the reports come in, that all honest replicas commit one chain.

use std::collections::BTreeMap;

use consensus_shim::ReplicaId;
use itertools::Itertools;
use profiles::network::Node;

use crate::{config::ConsensusPlan, netlab::Record, result::ForkedChain};

const SHOWN_HEIGHTS: usize = 8;
/// The most heights that are remembered for a replica that lags behind.
const MAX_HEIGHTS: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Agreement {
    /// For each height, who reported it first, and the rolling hash of its chain there.
    chain: BTreeMap<u64, (ReplicaId, u64)>,
    /// How far each replica has come that may yet report.
    heights: BTreeMap<ReplicaId, u64>,
    /// The first difference: its height, and the two chains there.
    pub fork: Option<(u64, [ForkedChain; 2])>,
}

impl Agreement {
    pub fn of(plan: &ConsensusPlan) -> Self {
        let is_honest = |id: &ReplicaId| plan.byzantine.iter().all(|(other, _)| other != id);
        Self::new(plan.settings.committee.members().filter(is_honest))
    }

    /// Takes the new commits out of `record`, and stops waiting for replicas that have crashed.
    pub fn update(&mut self, record: &mut Record) {
        for (node, commits) in record.commits.drain(..) {
            if let Node::Replica(index) = node {
                self.record(ReplicaId(index), &commits);
            }
        }
        for (node, _) in record.nodes().filter(|(_, process)| process.crashed) {
            if let Node::Replica(index) = node {
                self.heights.remove(&ReplicaId(index));
            }
        }
    }

    fn new(replicas: impl Iterator<Item = ReplicaId>) -> Self {
        Self {
            chain: BTreeMap::new(),
            heights: replicas.map(|replica| (replica, 0)).collect(),
            fork: None,
        }
    }

    pub fn violation(&self) -> Option<String> {
        let (height, chains) = self.fork.as_ref()?;
        let [one, other] = chains.each_ref().map(|chain| {
            let first = chain.hashes.iter().take(3);
            let mut hashes = first.map(|(height, hash)| format!("{height}:{hash}"));
            format!("{} has the chain {}", chain.replica, hashes.join(" "))
        });
        Some(format!(
            "agreement is broken: at height {height}, {one}, and {other}"
        ))
    }

    fn record(&mut self, replica: ReplicaId, commits: &[(u64, u64)]) {
        if !self.heights.contains_key(&replica) {
            return;
        }
        for (index, &(height, hash)) in commits.iter().enumerate() {
            let (first, first_hash) = *self.chain.entry(height).or_insert((replica, hash));
            if hash != first_hash && self.fork.is_none() {
                let later = self.chain.range(height..);
                let others = later.filter(|(_, (who, _))| *who == first);
                let others = others.map(|(height, (_, hash))| (*height, *hash));
                let own = commits[index..].iter().copied();
                self.fork = Some((height, [excerpt(first, others), excerpt(replica, own)]));
            }
            self.heights.insert(replica, height);
        }
        let lowest = self.heights.values().copied().min().unwrap_or(0);
        self.chain = self.chain.split_off(&lowest);
        while self.chain.len() > MAX_HEIGHTS {
            self.chain.pop_first();
        }
    }
}

fn excerpt(replica: ReplicaId, commits: impl Iterator<Item = (u64, u64)>) -> ForkedChain {
    let hashes = commits
        .take(SHOWN_HEIGHTS)
        .map(|(height, hash)| (height, format!("{hash:016x}")));
    ForkedChain {
        replica: replica.to_string(),
        hashes: hashes.collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_found_however_far_its_replica_lags() {
        let mut agreement = Agreement::new((0..3).map(ReplicaId));
        agreement.record(ReplicaId(0), &[(1, 10), (2, 20), (3, 30)]);
        agreement.record(ReplicaId(1), &[(1, 10), (3, 30)]);
        agreement.record(ReplicaId(2), &[(1, 10)]);
        assert_eq!(agreement.violation(), None);
        agreement.record(ReplicaId(2), &[(2, 21)]);
        assert!(
            agreement
                .violation()
                .unwrap()
                .contains("at height 2, r0 has")
        );
    }
}
