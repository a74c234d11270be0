//! What a replica tells of itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Replica;
use crate::{ReplicaId, View};

/// What a replica has counted since it started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tallies {
    /// Blocks that it proposed.
    pub proposals: u64,
    /// Times that it skipped to another term because a quorum had given up.
    pub view_changes: u64,
    /// Times that it asked other signers, because one had not signed.
    pub signing_retries: u64,
    /// Votes that it cast against its lock, on a no-commit proof.
    pub unlocks: u64,
    /// Blocks that it fetched, for themselves or for their requests.
    pub blocks_fetched: u64,
    /// Times that it was too far behind to fetch, and adopted a checkpoint.
    pub checkpoints_adopted: u64,
    /// Requests that it did not execute, since an earlier block had committed them too.
    pub repeated_requests: u64,
    /// Messages that did not decode, or that no honest node would send.
    pub malformed: u64,
    /// Messages whose signature or certificate did not verify.
    pub bad_signatures: u64,
}

/// The kind of message that a replica waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Awaited {
    /// As the next leader, for a certificate.
    Votes,
    /// As a new leader, to open its term.
    NewViews,
    /// From the leader.
    Proposal,
    /// For a view change.
    Timeouts,
}

/// Something that a view cannot end without.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wait {
    /// What is missing.
    pub awaited: Awaited,
    /// The view.
    pub view: View,
    /// Who has not sent it.
    pub from: Vec<ReplicaId>,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let awaited = match self.awaited {
            Awaited::Votes => "votes",
            Awaited::NewViews => "new-view messages",
            Awaited::Proposal => "a proposal",
            Awaited::Timeouts => "timeouts",
        };
        let from: Vec<_> = self.from.iter().map(ReplicaId::to_string).collect();
        write!(
            f,
            "{} waited for {awaited} from {}",
            self.view,
            from.join(", ")
        )
    }
}

/// Where a replica stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The view that it is in.
    pub view: View,
    /// How many blocks it has committed.
    pub height: u64,
    /// The size of the signatures and the signer set in its highest certificate, if it has one.
    pub certificate_bytes: Option<usize>,
    /// Who has sent it a bad vote.
    pub bad_voters: Vec<ReplicaId>,
    /// What it waits for.
    pub waits: Vec<Wait>,
    /// What it has counted.
    pub tallies: Tallies,
}

impl Replica {
    /// Where this replica stands.
    pub fn status(&self) -> Status {
        Status {
            view: self.pacemaker.view(),
            height: self.ledger.state().height,
            certificate_bytes: Some(self.highest.proof.bytes()).filter(|bytes| *bytes > 0),
            bad_voters: self
                .settings
                .committee
                .members()
                .filter(|id| self.collector.votes.is_culprit(*id))
                .collect(),
            waits: self.waits(),
            tallies: self.tallies,
        }
    }

    /// The view of its highest certificate.
    pub fn certified_view(&self) -> View {
        self.highest.block.view
    }

    /// Whether it would propose now if its batch were full.
    pub fn is_batching(&self) -> bool {
        self.leader.batch_deadline.is_some()
    }

    /// Whether it has used all its presignatures, and can never vote again.
    pub fn is_exhausted(&self) -> bool {
        self.scheme.is_exhausted()
    }

    fn waits(&self) -> Vec<Wait> {
        let (view, committee) = (self.pacemaker.view(), self.settings.committee);
        let wait = |awaited, view, from| Wait {
            awaited,
            view,
            from,
        };
        let proposal_view = self.voted.view.next().max(view);
        let leader = committee.leader(proposal_view);
        let mut waits = Vec::new();
        if leader != self.id {
            waits.push(wait(Awaited::Proposal, proposal_view, vec![leader]));
        } else if self.voted.view == view {
            let is_in_tree = |id| {
                self.relays
                    .get(&view)
                    .is_some_and(|relay| relay.has_vote_of(id))
            };
            let has_voted = |id| {
                committee
                    .tree(view)
                    .map_or(self.collector.votes.has_voted(id, view), |_| is_in_tree(id))
            };
            waits.push(wait(
                Awaited::Votes,
                view,
                committee.members().filter(|id| !has_voted(*id)).collect(),
            ));
        } else if !self.may_extend_highest() && !self.certifies_timeouts() {
            waits.push(wait(
                Awaited::NewViews,
                view,
                self.leader.new_views.short_of(view),
            ));
        }
        if self.pacemaker.has_given_up() {
            waits.push(wait(
                Awaited::Timeouts,
                view,
                self.pacemaker.timeouts.short_of(view),
            ));
        }
        waits
    }
}
