//! The shape of Kauri's trees. `replica/kauri.rs` sends proposals and votes along them.

use std::iter::successors;

use crate::ReplicaId;

/// The replicas in a complete tree, level by level in their order, from the root on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tree {
    size: usize,
    fanout: usize,
    root: usize,
}

impl Tree {
    /// How many trees there are that share no inner node.
    pub(crate) fn bins(size: usize, fanout: usize) -> usize {
        size / Self::inner_nodes(size, fanout)
    }

    /// The tree whose inner nodes are those of `bin`.
    pub(crate) fn of_bin(size: usize, fanout: usize, bin: usize) -> Self {
        Self {
            size,
            fanout,
            root: bin * Self::inner_nodes(size, fanout),
        }
    }

    fn inner_nodes(size: usize, fanout: usize) -> usize {
        (size - 1).div_ceil(fanout).max(1)
    }

    fn position(&self, replica: ReplicaId) -> usize {
        (replica.index() + self.size - self.root) % self.size
    }

    fn at(&self, position: usize) -> ReplicaId {
        ReplicaId(((position + self.root) % self.size) as u16)
    }

    /// The leader.
    pub fn root(&self) -> ReplicaId {
        self.at(0)
    }

    /// The parent of `replica`, unless that is the root.
    pub fn parent(&self, replica: ReplicaId) -> Option<ReplicaId> {
        Some(self.at(self.position(replica).checked_sub(1)? / self.fanout))
    }

    /// The children of `replica`.
    pub fn children(self, replica: ReplicaId) -> impl Iterator<Item = ReplicaId> {
        let first = self.position(replica) * self.fanout + 1;
        (first..self.size.min(first + self.fanout)).map(move |position| self.at(position))
    }

    /// The levels below `replica`.
    pub fn height(&self, replica: ReplicaId) -> u32 {
        let first_child = |parent: &ReplicaId| self.children(*parent).next();
        successors(first_child(&replica), first_child).count() as u32
    }

    /// Whether `replica` is `top`, or below it.
    pub fn is_in_subtree(&self, replica: ReplicaId, top: ReplicaId) -> bool {
        successors(Some(replica), |below| self.parent(*below)).any(|one| one == top)
    }

    /// The number of replicas in the subtree of `top`, itself included.
    pub fn subtree_size(&self, top: ReplicaId) -> usize {
        let subtrees = self.children(top).map(|child| self.subtree_size(child));
        1 + subtrees.sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bins_tree_spans_all_replicas_and_has_inner_nodes_of_its_own() {
        for (size, fanout) in (1..40).flat_map(|size| [2, 3, 6].map(|fanout| (size, fanout))) {
            let mut is_inner = vec![false; size];
            for bin in 0..Tree::bins(size, fanout) {
                let tree = Tree::of_bin(size, fanout, bin);
                assert_eq!(tree.subtree_size(tree.root()), size);
                for replica in (0..size as u16)
                    .map(ReplicaId)
                    .filter(|one| tree.height(*one) > 0)
                {
                    assert!(!std::mem::replace(&mut is_inner[replica.index()], true));
                    assert!(
                        tree.children(replica)
                            .all(|child| tree.parent(child) == Some(replica))
                    );
                }
            }
        }
    }
}
