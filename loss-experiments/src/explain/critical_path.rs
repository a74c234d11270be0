//! The steps from one proposal to the next, in a view that formed its QC.

use consensus_shim::wire::Kind;

use super::{
    finding::{Cause, Finding},
    history::{History, Message, MessageKind, Proposal},
    processing::{batching, processing_delay},
    time::{Interval, Micros, TOLERANCE, length, ms, within},
    transit::{off_cpu, transit},
};

pub(super) enum Step<'a> {
    /// A message is in flight, until the time given.
    Transit(&'a Message, Micros),
    /// A replica acts on a message.
    Processing(u16),
    /// The same, but it may also be waiting for a peer that does not answer.
    Waiting(u16, &'a Proposal),
    /// The leader waits for its batch to fill.
    Batching(u16),
}

type Path<'a> = Vec<(Interval, Step<'a>)>;

impl Step<'_> {
    /// Why the step took all of `during`.
    pub fn explain(&self, history: &History, during: &Interval) -> Finding {
        match *self {
            Self::Transit(message, arrived) => transit(history, message, arrived),
            Self::Processing(host) => processing_delay(history, host, during),
            Self::Waiting(host, proposal) => off_cpu(history, host, during)
                .or_else(|| unanswered(history, host, proposal, during))
                .unwrap_or_else(|| processing_delay(history, host, during)),
            Self::Batching(leader) => batching(history, leader, during),
        }
    }
}

/// `None` unless `next` follows from a QC for `proposal`.
pub(super) fn critical_path<'a>(
    history: &'a History,
    proposal: &'a Proposal,
    next: &Proposal,
) -> Option<Path<'a>> {
    if next.view != proposal.view + 1 {
        return None;
    }
    let leader = history.node(next.leader);
    let certified = *leader.certified.get(&proposal.view)?;
    let mut path = multi_hop(history, proposal, next.leader, certified)
        .or_else(|| round_trip(history, proposal, next.leader))?;
    let batching = within(&leader.batching, certified..next.at, |at| *at).first();
    let batching = batching.copied().unwrap_or(next.at);
    // The last step is the leader's, and lasts until it could propose.
    path.last_mut()?.0.end = batching;
    path.push((batching..next.at, Step::Batching(next.leader)));
    Some(path)
}

/// The vote that completed the quorum, and when `collector` had the QC.
pub(super) fn deciding_vote<'a>(
    history: &'a History,
    proposal: &Proposal,
    collector: u16,
) -> Option<(&'a Message, Micros)> {
    let certified = *history.node(collector).certified.get(&proposal.view)?;
    let vote = history
        .replicas()
        .filter_map(|voter| history.message(voter, collector, Kind::Vote, proposal))
        .filter(|vote| !vote.is_missing_at(certified))
        .max_by_key(|vote| vote.received)?;
    Some((vote, certified))
}

/// The proposal to the replica with the deciding vote, that replica, its vote, and the collector.
fn round_trip<'a>(history: &'a History, proposal: &Proposal, collector: u16) -> Option<Path<'a>> {
    let (vote, certified) = deciding_vote(history, proposal, collector)?;
    let message = history.proposal_to(vote.from, proposal);
    let received = message.and_then(|it| it.received);
    let read = received.unwrap_or(proposal.at).min(vote.sent);
    let counted = vote.received.unwrap_or(certified);
    let first = message.map_or(Step::Processing(vote.from), |it| Step::Transit(it, read));
    Some(vec![
        (proposal.at..read, first),
        (read..vote.sent, Step::Processing(vote.from)),
        (vote.sent..counted, Step::Transit(vote, counted)),
        (counted..certified, Step::Processing(collector)),
    ])
}

/// The hops beyond a proposal and a vote: in a tree, in a new attempt to sign, or in a no-commit proof.
fn is_extra_hop(kind: MessageKind) -> bool {
    let extra = [Kind::Aggregate, Kind::SignAgain, Kind::Nack, Kind::NoCommit];
    extra.map(MessageKind::Consensus).contains(&kind)
}

fn is_hop(message: &Message, proposal: &Proposal) -> bool {
    message.view == proposal.view
        && (is_extra_hop(message.kind)
            || message.kind == Kind::Proposal
            || message.kind == Kind::Vote)
}

/// Walks back from the QC, each time to the last message that the sender had read. `None` if the
/// view had no extra hop.
fn multi_hop<'a>(
    history: &'a History,
    proposal: &'a Proposal,
    collector: u16,
    certified: Micros,
) -> Option<Path<'a>> {
    let mut path = Vec::new();
    let mut host = collector;
    let mut until = certified;
    let mut has_extra_hop = false;
    while let Some((read, message)) = history
        .last_read(host, proposal.at..until + 1)
        .find(|(_, message)| is_hop(message, proposal) && message.sent < until)
    {
        path.push((read..until, Step::Waiting(host, proposal)));
        path.push((message.sent..read, Step::Transit(message, read)));
        has_extra_hop |= is_extra_hop(message.kind);
        host = message.from;
        until = message.sent;
    }
    path.push((proposal.at..until, Step::Waiting(host, proposal)));
    path.reverse();
    has_extra_hop.then_some(path)
}

/// A finding if `host` let a timer run for a peer whose message had not arrived.
fn unanswered(
    history: &History,
    host: u16,
    proposal: &Proposal,
    during: &Interval,
) -> Option<Finding> {
    let sent = |from, to| history.sent(from, to, proposal.at..during.end - TOLERANCE);
    let findings = history.replicas().filter_map(|peer| {
        let mut messages = sent(host, peer).iter().chain(sent(peer, host));
        let late = messages.find(|it| is_hop(it, proposal) && it.is_missing_at(during.end))?;
        let finding = if history.crashed_before(peer, during.end) {
            Finding::new(Cause::Cpu, "it had crashed")
        } else {
            transit(history, late, during.end)
        };
        let [host, peer] = [host, peer].map(|it| history.name(it));
        Some(finding.leading_to(&format!("{host} waited {} for {peer}", ms(length(during)))))
    });
    findings.min_by_key(|finding| finding.cause)
}
