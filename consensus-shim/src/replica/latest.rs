//! One slot for each replica's latest word, so that no flood takes more room than that.

use crate::{Committee, ReplicaId, View};

#[derive(Debug)]
pub(super) struct Latest<T>(Vec<Option<(View, T)>>);

impl<T> Latest<T> {
    pub fn new(committee: &Committee) -> Self {
        Self(committee.members().map(|_| None).collect())
    }

    /// Whether a word from `replica` about `view` would replace its last.
    pub fn is_news(&self, replica: ReplicaId, view: View) -> bool {
        let last = self.0[replica.index()].as_ref();
        last.is_none_or(|(last, _)| *last < view)
    }

    pub fn record(&mut self, replica: ReplicaId, view: View, word: T) {
        if self.is_news(replica, view) {
            self.0[replica.index()] = Some((view, word));
        }
    }

    /// In rising order of the replicas.
    pub fn iter(&self) -> impl Iterator<Item = (ReplicaId, View, &T)> {
        let slots = self.0.iter().zip(0..);
        slots.filter_map(|(slot, id)| {
            slot.as_ref()
                .map(|(view, word)| (ReplicaId(id), *view, word))
        })
    }

    /// The words about `view`.
    pub fn about(&self, view: View) -> impl Iterator<Item = (ReplicaId, &T)> {
        let about = self.iter().filter(move |(_, about, _)| *about == view);
        about.map(|(replica, _, word)| (replica, word))
    }

    /// The highest view that `count` replicas have reached.
    pub fn reached_by(&self, count: usize) -> Option<View> {
        let mut views: Vec<_> = self.iter().map(|(_, view, _)| view).collect();
        views.sort_unstable();
        views.into_iter().nth_back(count - 1)
    }

    /// The replicas that have not reached `view`.
    pub fn short_of(&self, view: View) -> Vec<ReplicaId> {
        let replicas = (0..self.0.len() as u16).map(ReplicaId);
        replicas.filter(|id| self.is_news(*id, view)).collect()
    }
}
