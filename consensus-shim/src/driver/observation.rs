//! What a driver can tell of a replica's work as it happens.

use crate::{ClientId, ReplicaId, View, wire::Kind};

/// One step of a replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Observation {
    /// A message was queued for a replica. One that has no view is given view 0.
    Sent(ReplicaId, Kind, View),
    /// One was read, and is about to be handled.
    Received(ReplicaId, Kind, View),
    /// A run of requests from one client begins.
    Requests(ClientId),
    /// The replica has a certificate of a higher view.
    Certified(View),
    /// As the leader, it begins to wait for a batch to fill.
    Batching,
}

/// Is told each [`Observation`].
pub type Observer = Box<dyn FnMut(Observation) + Send>;
