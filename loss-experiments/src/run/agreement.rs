//! Checks, as the reports come in, that all replicas commit one chain.

use std::collections::BTreeMap;

use consensus_shim::ReplicaId;

/// The most heights that are remembered for a replica that lags behind.
const MAX_HEIGHTS: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Agreement {
    /// For each height, who reported it first, and the rolling hash of its chain there.
    chain: BTreeMap<u64, (ReplicaId, u64)>,
    /// How far each replica has come that may yet report.
    heights: BTreeMap<ReplicaId, u64>,
    /// The first difference, in words.
    pub violation: Option<String>,
}

impl Agreement {
    pub fn new(replicas: impl Iterator<Item = ReplicaId>) -> Self {
        Self {
            chain: BTreeMap::new(),
            heights: replicas.map(|replica| (replica, 0)).collect(),
            violation: None,
        }
    }

    pub fn record(&mut self, replica: ReplicaId, commits: &[(u64, u64)]) {
        for &(height, hash) in commits {
            let (first, first_hash) = *self.chain.entry(height).or_insert((replica, hash));
            if hash != first_hash {
                self.violation.get_or_insert(format!(
                    "agreement is broken: at height {height}, {first} has the chain \
                     {first_hash:016x} and {replica} has {hash:016x}"
                ));
            }
            self.heights.insert(replica, height);
        }
        let lowest = self.heights.values().copied().min().unwrap_or(0);
        self.chain = self.chain.split_off(&lowest);
        while self.chain.len() > MAX_HEIGHTS {
            self.chain.pop_first();
        }
    }

    pub fn retire(&mut self, replica: ReplicaId) {
        self.heights.remove(&replica);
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
        assert_eq!(agreement.violation, None);
        agreement.record(ReplicaId(2), &[(2, 21)]);
        assert!(agreement.violation.unwrap().contains("at height 2, r0 has"));
    }
}
