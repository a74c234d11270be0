//! The hidden lock of Wendy's Figure 1.
//!
//! As the leader, it shows its newest QC to one honest replica alone, and proposes no more.
//! In a view change it reports no QC, and it never votes. The lock stays hidden only if
//! that replica is slower than the others, so it picks a slow one if there is any, or else the last.

use tracing::debug;

use super::context::{AdversaryContext, Outbox};
use crate::{BlockRef, Message, NewView, QuorumCert, ReplicaId, Statement, Timeout, View};

pub(super) struct LockHider {
    context: AdversaryContext,
    victim: Option<ReplicaId>,
    /// The end of the last term in which the victim got a proposal.
    attacked_until: View,
}

impl LockHider {
    pub fn new(context: AdversaryContext) -> Self {
        let honest = context.honest().into_iter();
        Self {
            victim: honest.max_by_key(|id| context.slow.contains(id)),
            context,
            attacked_until: View(0),
        }
    }

    pub fn on_send(&mut self, to: ReplicaId, message: Message, out: &mut Outbox) {
        let signer = &self.context.signer;
        let lie = match message {
            Message::Proposal(ref proposal)
                if Some(to) == self.victim && proposal.block.view() > self.attacked_until =>
            {
                debug!(victim = %to, "showed a QC to one replica alone");
                self.attacked_until = self.context.committee.end_of_term(proposal.block.view());
                message
            }
            Message::Timeout(Timeout { view, high_qc, .. }) => Message::Timeout(Timeout {
                view,
                high_qc: high_qc.map(|_| QuorumCert::genesis()),
                signature: signer.scheme.sign(&Statement::Timeout(view, View(0))),
            }),
            Message::NewView(NewView { view, .. }) => Message::NewView(NewView {
                view,
                high_qc: QuorumCert::genesis(),
                signature: match &signer.differences {
                    Some(differences) => differences.share(view, view.0),
                    None => signer
                        .scheme
                        .sign(&Statement::NewView(view, BlockRef::GENESIS)),
                },
            }),
            Message::Fetch { .. } => message,
            _ => return,
        };
        out.push((to, lie));
    }
}
