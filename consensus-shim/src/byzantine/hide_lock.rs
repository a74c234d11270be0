//! The hidden lock of Wendy's Figure 1.
//!
//! As the leader, it shows its newest certificate to one honest replica alone, and proposes no more.
//! In a view change it reports no certificate, and it never votes. The lock stays hidden only if
//! that replica is slower than the others, so it picks a slow one if there is any, or else the last.

use super::{Behaviour, Outbox, Plot};
use crate::{BlockRef, Certificate, Message, ReplicaId, Statement, View};

pub(super) struct LockHider {
    plot: Plot,
    victim: Option<ReplicaId>,
    /// The end of the last term in which the victim got a proposal.
    struck: View,
}

impl LockHider {
    pub fn new(plot: Plot) -> Self {
        let honest = plot.honest().into_iter();
        Self {
            victim: honest.max_by_key(|id| plot.slow.contains(id)),
            plot,
            struck: View(0),
        }
    }
}

impl Behaviour for LockHider {
    fn on_send(&mut self, to: ReplicaId, message: Message, out: &mut Outbox) {
        let signer = &self.plot.signer;
        let lie = match message {
            Message::Proposal(ref proposal)
                if Some(to) == self.victim && proposal.block.view() > self.struck =>
            {
                self.struck = self.plot.committee.end_of_term(proposal.block.view());
                message
            }
            Message::Timeout {
                view, certificate, ..
            } => Message::Timeout {
                view,
                certificate: certificate.map(|_| Certificate::genesis()),
                signature: signer.scheme.sign(&Statement::Timeout(view, View(0))),
            },
            Message::NewView { view, .. } => Message::NewView {
                view,
                certificate: Certificate::genesis(),
                signature: match &signer.differences {
                    Some(differences) => differences.share(view, view.0),
                    None => signer
                        .scheme
                        .sign(&Statement::NewView(view, BlockRef::GENESIS)),
                },
            },
            Message::Fetch { .. } => message,
            _ => return,
        };
        out.push((to, lie));
    }
}
