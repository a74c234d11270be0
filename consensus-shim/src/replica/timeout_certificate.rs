//! Jolteon's timeout certificate, in a committee whose view changes skip the rest of a term.
//!
//! It must show that no block of that rest is ever certified. Within a term, each block extends
//! that of the view before, so one view in which a quorum has not voted and never will is enough.
//! A replica can therefore give up on a few views only, and vote again if the others go on.

use super::{Offence, Replica, require};
use crate::{Committee, SignedTimeout, Statement, View, rules::Evidence};

/// How many views after its own a replica gives up on. It has not voted in the first of them, and
/// the second is one in which a replica that is a view ahead has not voted either.
const HORIZON_VIEWS: u64 = 2;

/// Whether a timeout for `given_up` counts in a certificate that leads to `view`, and in which
/// `reported` is the highest certified view.
fn closes_term(committee: &Committee, given_up: View, reported: View, view: View) -> bool {
    if given_up.next() >= view {
        return true;
    }
    // But for a term's first view, whoever has voted in a view reports the one before it.
    let has_no_votes = reported.next() < given_up && !committee.starts_term(given_up);
    has_no_votes && committee.next_term(given_up) == view
}

impl Replica {
    pub(super) fn certifies_timeouts(&self) -> bool {
        self.rules.evidence() == Evidence::TimeoutCertificate
    }

    /// The last view to give up on when `failed` has failed.
    pub(super) fn timeout_horizon(&self, failed: View) -> View {
        if !self.certifies_timeouts() {
            return failed;
        }
        View(failed.0 + HORIZON_VIEWS).min(self.settings.committee.end_of_term(failed))
    }

    /// The one that this replica has made, as the leader of `view`.
    pub(super) fn timeout_certificate(&self, view: View) -> Option<&[SignedTimeout]> {
        let (leads_to, timeouts) = self.leader.timeout_certificate.as_ref()?;
        (*leads_to == view).then_some(timeouts)
    }

    /// Keeps the first that this leader can make for its view, whatever it learns later.
    pub(super) fn certify_timeouts(&mut self) {
        let view = self.pacemaker.view();
        let committee = self.settings.committee;
        let opens_its_term = committee.starts_term(view) && committee.leader(view) == self.id;
        if !self.certifies_timeouts() || !opens_its_term || self.timeout_certificate(view).is_some()
        {
            return;
        }
        let mut timeouts = Vec::new();
        for (signer, given_up, (certified, signature)) in self.pacemaker.timeouts.iter() {
            // None reports more than this replica's highest, since it has learned each.
            if closes_term(&committee, given_up, self.highest.block.view, view) {
                timeouts.push(SignedTimeout {
                    signer,
                    view: given_up,
                    certified: *certified,
                    signature: signature.clone(),
                });
            }
            if timeouts.len() == committee.quorum() {
                self.leader.timeout_certificate = Some((view, timeouts));
                return;
            }
        }
    }

    /// Verifies the timeout certificate in a proposal for `view`, if it has one, and follows it
    /// there. Gives the highest certified view that it reports.
    pub(super) fn on_timeout_certificate(
        &mut self,
        view: View,
        timeouts: &[SignedTimeout],
    ) -> Result<Option<View>, Offence> {
        let Some(reported) = timeouts.iter().map(|one| one.certified).max() else {
            return Ok(None);
        };
        let committee = self.settings.committee;
        require(
            self.certifies_timeouts()
                && committee.starts_term(view)
                && timeouts.len() == committee.quorum()
                && timeouts.is_sorted_by(|one, next| one.signer < next.signer),
        )?;
        for one in timeouts {
            require(closes_term(&committee, one.view, reported, view))?;
            let statement = Statement::Timeout(one.view, one.certified);
            self.verify(one.signer, statement, &one.signature)?;
        }
        if view > self.pacemaker.view() {
            self.enter_term(view);
        }
        Ok(Some(reported))
    }
}
