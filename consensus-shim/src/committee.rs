//! Who the replicas are, how many make a quorum, and who leads when.

use profiles::named_enum;
use serde::{Deserialize, Serialize};

use crate::{ReplicaId, Tree, View};

named_enum! {
    /// How long a leader leads.
    pub enum LeaderPolicy("leader policy") {
        /// Until it fails.
        Fixed = "fixed",
        /// For a few views, then the next replica takes over.
        Rotating = "rotating",
    }
}

/// The replicas of a run.
///
/// Views come in *terms*. Each term has one leader, the replicas lead terms round-robin, and a view
/// change skips to the start of the next term. So the leader follows from the view alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Committee {
    size: u16,
    term_views: u64,
    fanout: Option<u16>,
    script: Option<[u8; 16]>,
}

impl Committee {
    /// A committee of `size` replicas.
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    pub fn new(size: u16, policy: LeaderPolicy) -> Self {
        assert!(size > 0, "a committee needs a replica");
        let term_views = match policy {
            LeaderPolicy::Fixed => View::FIXED_TERM,
            // Three blocks and a fourth that carries their last QC: the fewest with
            // which a leader commits although its neighbours in the order are down.
            LeaderPolicy::Rotating => 4,
        };
        Self {
            size,
            term_views,
            fanout: None,
            script: None,
        }
    }

    /// The same with Kauri's trees: a term for each bin of inner nodes, then stars under f + 1
    /// leaders, and so on. The bins guarantee a good tree only with fewer faults than bins.
    ///
    /// # Panics
    ///
    /// If `fanout` is 0.
    pub fn with_trees(self, fanout: u16) -> Self {
        assert!(fanout > 0, "a tree needs a fanout");
        Self {
            fanout: Some(fanout),
            ..self
        }
    }

    /// The same, except that term i has the leader and the tree of term `terms[i]`. For tests.
    pub fn scripted(self, terms: [u8; 16]) -> Self {
        Self {
            script: Some(terms),
            ..self
        }
    }

    /// n: the number of replicas.
    pub fn size(&self) -> usize {
        self.size.into()
    }

    /// f: how many replicas may fail.
    pub fn faults(&self) -> usize {
        (self.size() - 1) / 3
    }

    /// n − f. Two sets of 2f + 1 need not share an honest replica unless n is 3f + 1.
    pub fn quorum(&self) -> usize {
        self.size() - self.faults()
    }

    /// The quorum of any committee of so many replicas.
    pub fn quorum_of(replicas: u16) -> usize {
        Self::new(replicas, LeaderPolicy::Fixed).quorum()
    }

    /// Every replica.
    pub fn members(&self) -> impl Iterator<Item = ReplicaId> + use<> {
        (0..self.size).map(ReplicaId)
    }

    /// The replica after `replica`, in a ring.
    pub(crate) fn successor(&self, replica: ReplicaId) -> ReplicaId {
        ReplicaId((replica.0 + 1) % self.size)
    }

    /// getLeader: the replica that proposes in `view`, and collects the votes of the view before.
    pub fn leader(&self, view: View) -> ReplicaId {
        self.configuration(view).0
    }

    /// The replicas that need the payloads during `view`: its leader, and the next if that soon takes over.
    pub(crate) fn proposers(&self, view: View) -> impl Iterator<Item = ReplicaId> + use<> {
        let rotates = self.term_views < View::FIXED_TERM;
        let next = rotates.then(|| self.leader(self.next_term(view)));
        std::iter::once(self.leader(view)).chain(next)
    }

    pub(crate) fn has_trees(&self) -> bool {
        self.fanout.is_some()
    }

    /// The tree of `view`, unless it has a star.
    pub fn tree(&self, view: View) -> Option<Tree> {
        self.configuration(view).1
    }

    fn configuration(&self, view: View) -> (ReplicaId, Option<Tree>) {
        let term = self.term(view) as usize;
        let scripted = self.script.as_ref().and_then(|script| script.get(term));
        let term = scripted.map_or(term, |term| (*term).into());
        let star = |index: usize| (ReplicaId((index % self.size()) as u16), None);
        let Some(fanout) = self.fanout.map(usize::from) else {
            return star(term);
        };
        let bins = Tree::bins(self.size(), fanout);
        match term % (bins + self.faults() + 1) {
            bin if bin < bins => {
                let tree = Tree::of_bin(self.size(), fanout, bin);
                (tree.root(), Some(tree))
            }
            index => star(index - bins + 1),
        }
    }

    /// The bits of a view difference that Wendy's keys encode. They span n terms, which is more
    /// than faulty leaders can fail in a row (Theorems 4 and 5 of the paper).
    pub fn difference_bits(&self) -> u8 {
        let views = u64::from(self.size.max(4)) * self.term_views;
        views.next_power_of_two().ilog2().max(8) as u8
    }

    /// The view that a view change from `view` leads to.
    pub fn next_term(&self, view: View) -> View {
        View((self.term(view) + 1) * self.term_views + 1)
    }

    /// The last view of the term that `view` is in.
    pub fn end_of_term(&self, view: View) -> View {
        View(self.next_term(view).0 - 1)
    }

    /// Whether a view change can lead to `view`.
    pub fn starts_term(&self, view: View) -> bool {
        view.0 % self.term_views == 1
    }

    fn term(&self, view: View) -> u64 {
        view.0.saturating_sub(1) / self.term_views
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_quorums_share_an_honest_replica() {
        for size in 1..=100 {
            let committee = Committee::new(size, LeaderPolicy::Fixed);
            assert!(2 * committee.quorum() - committee.size() > committee.faults());
        }
    }

    #[test]
    fn after_a_tree_for_each_bin_come_stars_under_f_plus_one_leaders() {
        let committee = Committee::new(7, LeaderPolicy::Fixed).with_trees(2);
        let views = std::iter::successors(Some(View(1)), |view| Some(committee.next_term(*view)));
        let terms: Vec<_> = views
            .take(6)
            .map(|view| (committee.leader(view).0, committee.tree(view).is_some()))
            .collect();
        assert_eq!(
            terms,
            [
                (0, true),
                (3, true),
                (1, false),
                (2, false),
                (3, false),
                (0, true)
            ]
        );
    }

    #[test]
    fn wendys_keys_span_a_term_for_each_replica() {
        for policy in LeaderPolicy::ALL {
            for size in [1, 4, 13, 97, 1_000] {
                let committee = Committee::new(size, *policy);
                let view = (0..size).fold(View(1), |view, _| committee.next_term(view));
                assert!(view.0 - 1 <= 1 << committee.difference_bits(), "{size}");
            }
        }
    }

    #[test]
    fn a_rotating_leader_holds_four_views() {
        let committee = Committee::new(2, LeaderPolicy::Rotating);
        let leaders: Vec<_> = (1..=9).map(|view| committee.leader(View(view)).0).collect();
        assert_eq!(leaders, [0, 0, 0, 0, 1, 1, 1, 1, 0]);
        assert_eq!(committee.next_term(View(4)), View(5));
        assert_eq!(committee.next_term(View(5)), View(9));
    }
}
