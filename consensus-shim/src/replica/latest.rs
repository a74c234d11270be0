//! Each replica's latest message of one kind. One slot for each bounds what a flood can take.

use crate::{Committee, ReplicaId, View};

/// A message replaces the last if its key is higher.
#[derive(Debug)]
pub(super) struct Latest<T, K = View>(Vec<Option<(K, T)>>);

impl<T, K: Copy + Ord> Latest<T, K> {
    pub fn new(committee: &Committee) -> Self {
        Self(committee.members().map(|_| None).collect())
    }

    pub fn is_newer(&self, replica: ReplicaId, key: K) -> bool {
        let last = self.0[replica.index()].as_ref();
        last.is_none_or(|(last, _)| *last < key)
    }

    pub fn record(&mut self, replica: ReplicaId, key: K, message: T) -> bool {
        let is_newer = self.is_newer(replica, key);
        if is_newer {
            self.0[replica.index()] = Some((key, message));
        }
        is_newer
    }

    pub fn get_mut(&mut self, replica: ReplicaId) -> Option<&mut T> {
        self.0[replica.index()].as_mut().map(|(_, message)| message)
    }

    /// The messages, in rising order of their senders.
    pub fn iter(&self) -> impl Iterator<Item = (ReplicaId, K, &T)> {
        self.0.iter().zip(0..).filter_map(|(slot, id)| {
            let (key, message) = slot.as_ref()?;
            Some((ReplicaId(id), *key, message))
        })
    }
}

impl<T> Latest<T> {
    pub fn in_view(&self, view: View) -> impl Iterator<Item = (ReplicaId, &T)> {
        let in_view = self.iter().filter(move |(_, own, _)| *own == view);
        in_view.map(|(replica, _, message)| (replica, message))
    }

    /// The highest view that `count` replicas have reached.
    pub fn reached_by(&self, count: usize) -> Option<View> {
        let mut views: Vec<_> = self.iter().map(|(_, view, _)| view).collect();
        views.sort_unstable();
        views.into_iter().nth_back(count - 1)
    }

    pub fn behind(&self, view: View) -> Vec<ReplicaId> {
        let replicas = (0..self.0.len() as u16).map(ReplicaId);
        replicas.filter(|id| self.is_newer(*id, view)).collect()
    }
}
