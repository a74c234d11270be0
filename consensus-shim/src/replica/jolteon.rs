//! Jolteon (Gelashvili, Kokoris-Kogias, Sonnino, Spiegelman and Xiang, 2021): a two-chain commits,
//! and a new leader shows every replica a timeout certificate (TC).
//!
//! Where it departs from the paper:
//!
//! - A view change skips to the next term, so a TC must show that the rest of the old term can get
//!   no QC. Within a term each block extends that of the view before, so it takes one view in which
//!   a quorum has not voted and never will. A timeout therefore covers the next two views as well.
//! - A replica that enters a term sends its leader one more timeout, for all of the old term. The
//!   leader needs those only if the first ones were for views too far apart.
//! - A timeout for a later view counts too: it promises as much, and reports no less.
//! - Only the leader sends a TC, with its first proposal.

use tracing::debug;

use super::{
    block_tree::BlockTree,
    hotstuff::ViewChange,
    rules::{Evidence, Rules},
    state::{Checked, State, require},
    status::Awaited,
};
use crate::{
    Block, BlockRef, Committee, Message, QuorumCert, SignedTimeout, Statement, Timeout, View,
};

/// How many views after its own a replica times out of. It has not voted in the first of them, and
/// a replica that is one view ahead has not voted in the second.
const HORIZON_VIEWS: u64 = 2;

/// The rules of Jolteon. It keeps no lock, since each timeout reports its sender's highest QC.
#[derive(Debug, Default)]
pub struct Jolteon;

impl Rules for Jolteon {
    fn may_vote(&self, block: &Block, reported: Option<View>) -> bool {
        let qc_view = block.parent().view;
        let extends_previous_view = qc_view.next() == block.view();
        let extends_timeout_cert = reported.is_some_and(|highest| qc_view >= highest);
        extends_previous_view || extends_timeout_cert
    }

    fn explain_refusal(&self, block: &Block, reported: Option<View>) -> String {
        let qc_view = block.parent().view;
        match reported {
            Some(highest) => format!("its QC is of {qc_view}, and its TC reports one of {highest}"),
            None => format!("its QC is of {qc_view}, and no TC justifies the gap"),
        }
    }

    /// The commit rule: a two-chain of consecutive views commits its first block.
    fn on_certified(&mut self, block: &Block, _: &BlockTree) -> Option<BlockRef> {
        let is_two_chain = block.parent().view.next() == block.view();
        is_two_chain.then_some(block.parent())
    }

    fn evidence(&self) -> Evidence {
        Evidence::TimeoutCertificate
    }
}

#[derive(Default)]
pub(super) struct TimeoutCerts {
    /// The last view for which this replica, as its leader, has formed a TC.
    view: View,
    timeouts: Vec<SignedTimeout>,
}

/// Whether a timeout for `timed_out` counts in a TC that leads to `view`, and whose highest QC is
/// of view `reported`.
fn closes_term(committee: &Committee, timed_out: View, reported: View, view: View) -> bool {
    if timed_out.next() >= view {
        return true;
    }
    // Except in a term's first view, whoever has voted in a view reports the one before it.
    let has_no_votes = reported.next() < timed_out && !committee.starts_term(timed_out);
    has_no_votes && committee.next_term(timed_out) == view
}

impl ViewChange for TimeoutCerts {
    fn timeout_horizon(&self, state: &State, failed: View) -> View {
        View(failed.0 + HORIZON_VIEWS).min(state.committee.end_of_term(failed))
    }

    fn timeout_qc(&self, state: &State) -> Option<QuorumCert> {
        Some(state.high_qc.clone())
    }

    /// A leader that has its TC need not verify more.
    fn needs_timeout(&self, state: &State, timeout: &Timeout) -> Checked<bool> {
        require(timeout.high_qc.is_some(), "its timeout carries no QC")?;
        Ok(self.view != state.committee.next_term(timeout.view))
    }

    /// Keeps the first TC that this leader can form for its view, whatever it learns later.
    fn on_timeouts(&mut self, state: &State) {
        let view = state.view();
        if !state.committee.starts_term(view) || !state.leads(view) || self.view == view {
            return;
        }
        let mut timeouts = Vec::new();
        for (signer, timed_out, (high_qc_view, signature)) in state.pacemaker.timeouts.iter() {
            // No timeout reports more than `high_qc`, which each of them has updated.
            if closes_term(&state.committee, timed_out, state.high_qc.block.view, view) {
                timeouts.push(SignedTimeout {
                    signer,
                    view: timed_out,
                    high_qc_view: *high_qc_view,
                    signature: signature.clone(),
                });
            }
            if timeouts.len() == state.committee.quorum() {
                debug!(view = view.0, "formed a timeout certificate");
                *self = Self { view, timeouts };
                return;
            }
        }
    }

    /// The timeouts that led to `view` may not form a TC, but a quorum of these does.
    fn new_view_message(&self, state: &mut State, view: View) -> Message {
        state.sign_timeout(View(view.0 - 1), self.timeout_qc(state))
    }

    fn first_proposal_needs(&self, state: &State) -> Option<Awaited> {
        (self.view != state.view()).then_some(Awaited::Timeouts)
    }

    fn on_first_proposal(&mut self, _: &State) -> Vec<SignedTimeout> {
        self.timeouts.clone()
    }

    /// A valid TC also takes this replica to `view`.
    fn verify_timeout_cert(
        &self,
        state: &mut State,
        view: View,
        timeouts: &[SignedTimeout],
    ) -> Checked<Option<View>> {
        let Some(reported) = timeouts.iter().map(|timeout| timeout.high_qc_view).max() else {
            return Ok(None);
        };
        let committee = state.committee;
        require(committee.starts_term(view), "its TC starts no term")?;
        let is_quorum = timeouts.len() == committee.quorum()
            && timeouts.is_sorted_by(|one, next| one.signer < next.signer);
        require(is_quorum, "the signers of its TC are no quorum")?;
        for timeout in timeouts {
            let counts = closes_term(&committee, timeout.view, reported, view);
            require(counts, "its TC leaves the last term open")?;
            let statement = Statement::Timeout(timeout.view, timeout.high_qc_view);
            state.verify(timeout.signer, statement, &timeout.signature)?;
        }
        if view > state.view() {
            state.enter_term(view);
        }
        Ok(Some(reported))
    }
}
