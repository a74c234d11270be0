//! What every Byzantine behaviour works with.

use crate::{Committee, Message, ReplicaId, signature::Signer};

/// What a Byzantine replica knows.
pub struct AdversaryContext {
    /// Its own id.
    pub id: ReplicaId,
    /// The committee.
    pub committee: Committee,
    /// All Byzantine replicas, itself included.
    pub coalition: Vec<ReplicaId>,
    /// The replicas that it knows to be slow.
    pub slow: Vec<ReplicaId>,
    /// A second signer with its keys. That rules out the schemes whose nonces sign only once.
    pub signer: Signer,
}

impl AdversaryContext {
    pub(super) fn honest(&self) -> Vec<ReplicaId> {
        let members = self.committee.members();
        members.filter(|id| !self.coalition.contains(id)).collect()
    }
}

/// The messages that a behaviour sends, each with its receiver.
pub(super) type Outbox = Vec<(ReplicaId, Message)>;
