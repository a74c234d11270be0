//! Finds the slow views, and the steps of each one's critical path.

use std::ops::Range;

use consensus_shim::{View, wire::Kind};

use super::{
    Cause, Finding, History,
    history::{Message, Micros, Proposal, clipped, within},
    transit::{MOMENT, ms},
};

/// Below this, a delay is the scheduler's everyday noise.
pub(super) const LEAST_STALL: Micros = 10_000;

pub(super) fn threshold(usual: Option<Micros>) -> Micros {
    LEAST_STALL.max(3 * usual.unwrap_or(0))
}

pub(super) struct SlowView {
    pub view: u64,
    pub start: Micros,
    pub end: Micros,
    /// Each slow step with its length.
    pub steps: Vec<(Micros, Finding)>,
    pub detail: String,
}

type Steps = Vec<(Micros, Finding)>;

/// A part of a critical path, and what would explain that, or some of it, if it were slow.
pub(super) type Step<'a> = (Range<Micros>, Box<dyn Fn(Range<Micros>) -> Finding + 'a>);

impl History {
    /// The median time from a proposal to its certificate.
    pub(super) fn usual_view(&self) -> Option<Micros> {
        let time = |pair: &[Proposal]| {
            Some(self.node(pair[1].leader).certified.get(&pair[0].view)? - pair[0].at)
        };
        let mut times: Vec<_> = self.proposals.windows(2).filter_map(time).collect();
        times.sort_unstable();
        times.get(times.len().saturating_sub(1) / 2).copied()
    }

    /// The views that took longer than `threshold` within `during`.
    pub(super) fn slow_views(&self, threshold: Micros, during: Range<Micros>) -> Vec<SlowView> {
        let slow = |(index, proposal): (usize, &Proposal)| {
            let next = self.proposals.get(index + 1);
            let whole = proposal.at..next.map_or(self.end, |next| next.at);
            let measured = whole.start.max(during.start)..whole.end.min(during.end);
            // Nobody is held up while no client waits.
            let awaited =
                clipped(&self.waiting, measured).max_by_key(|span| span.end - span.start)?;
            let Range { start, end } =
                Some(awaited).filter(|span| span.end - span.start > threshold)?;
            let steps = self.steps(proposal, next, start..end, threshold);
            let texts: Vec<_> = steps
                .iter()
                .map(|(_, finding)| finding.text.as_str())
                .collect();
            let until = if next.is_some() {
                ""
            } else {
                ", until the end"
            };
            let detail = format!(
                "{} waited {}{until}: {}",
                View(proposal.view),
                ms(end - start),
                texts.join("; then ")
            );
            let detail = detail + &self.others_missed(proposal, next, start..end);
            Some(SlowView {
                view: proposal.view,
                start,
                end,
                steps,
                detail,
            })
        };
        self.proposals.iter().enumerate().filter_map(slow).collect()
    }

    pub(super) fn message(
        &self,
        from: u16,
        to: u16,
        kind: Kind,
        proposal: &Proposal,
    ) -> Option<&Message> {
        let later = within(
            &self.link(from, to).messages,
            proposal.at..Micros::MAX,
            |it| it.sent,
        );
        let no_higher = later
            .iter()
            .take_while(|it| it.kind != kind || it.view <= proposal.view);
        no_higher
            .take(10_000)
            .find(|it| it.kind == kind && it.view == proposal.view)
    }

    pub(super) fn replicas(&self) -> impl Iterator<Item = u16> {
        (0..)
            .zip(&self.names)
            .filter(|(_, name)| matches!(name, profiles::network::Node::Replica(_)))
            .map(|(host, _)| host)
    }

    /// The vote that made the quorum, and when its collector had the certificate.
    fn deciding_vote(&self, proposal: &Proposal, collector: u16) -> Option<(&Message, Micros)> {
        let certified = *self.node(collector).certified.get(&proposal.view)?;
        let votes = self
            .replicas()
            .filter_map(|voter| self.message(voter, collector, Kind::Vote, proposal));
        let in_time = votes.filter(|vote| vote.received.is_some_and(|at| at <= certified));
        Some((in_time.max_by_key(|vote| vote.received)?, certified))
    }

    fn steps(
        &self,
        proposal: &Proposal,
        next: Option<&Proposal>,
        stall: Range<Micros>,
        threshold: Micros,
    ) -> Steps {
        let follows = next.filter(|next| next.view == proposal.view + 1);
        let Some(mut path) = follows.and_then(|next| self.critical_path(proposal, next)) else {
            return vec![(
                stall.end - stall.start,
                self.breakdown(proposal, next, stall),
            )];
        };
        for (span, _) in &mut path {
            *span =
                span.start.clamp(stall.start, stall.end)..span.end.clamp(stall.start, stall.end);
        }
        let longest = path
            .iter()
            .map(|(span, _)| span.end - span.start)
            .max()
            .unwrap_or(0);
        let slow = path
            .into_iter()
            .filter(|(span, _)| span.end - span.start >= longest.min(threshold / 2));
        slow.map(|(span, explain)| (span.end - span.start, explain(span)))
            .collect()
    }

    /// From one proposal to the next.
    fn critical_path<'a>(
        &'a self,
        proposal: &'a Proposal,
        next: &Proposal,
    ) -> Option<Vec<Step<'a>>> {
        let leader = next.leader;
        let certified = *self.node(leader).certified.get(&proposal.view)?;
        let mut path = self
            .chain(proposal, leader, certified)
            .or_else(|| self.round_trip(proposal, leader))?;
        let batching = within(&self.node(leader).batching, certified..next.at, |at| *at).first();
        let batching = batching.copied().unwrap_or(next.at);
        // The last step is the leader's, and lasts until it could propose.
        path.last_mut()?.0.end = batching;
        path.push((
            batching..next.at,
            Box::new(move |during| self.batching(leader, during)),
        ));
        Some(path)
    }

    /// The proposal to the replica whose vote made the quorum, that replica, its vote, and the leader.
    fn round_trip<'a>(&'a self, proposal: &Proposal, leader: u16) -> Option<Vec<Step<'a>>> {
        let (vote, certified) = self.deciding_vote(proposal, leader)?;
        let offer = self.message(proposal.leader, vote.from, Kind::Proposal, proposal);
        let offered = offer
            .and_then(|it| it.received)
            .unwrap_or(proposal.at)
            .min(vote.sent);
        let (counted, voter) = (vote.received.unwrap_or(certified), move |during| {
            self.hesitation(vote.from, during)
        });
        Some(vec![
            (
                proposal.at..offered,
                Box::new(move |during| {
                    offer.map_or_else(|| voter(during), |it| self.transit(it, offered))
                }),
            ),
            (offered..vote.sent, Box::new(voter)),
            (
                vote.sent..counted,
                Box::new(move |_| self.transit(vote, counted)),
            ),
            (
                counted..certified,
                Box::new(move |during| self.hesitation(leader, during)),
            ),
        ])
    }

    /// A wait that is far longer than the leader was told to make is not for the batch.
    pub(super) fn batching(&self, leader: u16, during: Range<Micros>) -> Finding {
        let time = during.end - during.start;
        if time > 2 * self.batch_wait + MOMENT {
            return self.hesitation(leader, during);
        }
        Finding::new(
            Cause::Batching,
            format!(
                "{} waited {} for its batch to fill",
                self.name(leader),
                ms(time)
            ),
        )
    }

    /// The replicas whose votes might have stood in for the late one, and why they did not.
    fn others_missed(
        &self,
        proposal: &Proposal,
        next: Option<&Proposal>,
        stall: Range<Micros>,
    ) -> String {
        const MOST: usize = 2;
        let Some((vote, certified)) =
            next.and_then(|next| self.deciding_vote(proposal, next.leader))
        else {
            return String::new();
        };
        let others = self
            .replicas()
            .filter(|host| ![vote.from, vote.to, proposal.leader].contains(host));
        let why = |host: u16| {
            let own = self.message(host, vote.to, Kind::Vote, proposal);
            let offer = self.message(proposal.leader, host, Kind::Proposal, proposal)?;
            let is_late =
                |message: &Message| message.received.is_none_or(|at| at + MOMENT > certified);
            let (name, behind) = (self.name(host), self.backlog_before(offer).view);
            Some(match own {
                Some(own) if !is_late(own) => return None,
                _ if self.node(host).crashed.is_some_and(|at| at < stall.end) => {
                    format!("; {name} had crashed")
                }
                _ if !self.are_connected(proposal.leader, host, stall.start) => {
                    format!("; {name} was cut off")
                }
                _ if clipped(&self.node(host).paused, stall.clone())
                    .next()
                    .is_some() =>
                {
                    format!("; {name} was paused")
                }
                _ if is_late(offer) && behind < proposal.view => {
                    format!("; {name} was still recovering from {}", View(behind))
                }
                _ if is_late(offer) => format!("; {name} had not got the proposal either"),
                _ => format!("; the vote of {name} had not come either"),
            })
        };
        let has_waited_for_votes = 2 * (certified - stall.start) > stall.end - stall.start;
        others
            .filter(|_| has_waited_for_votes)
            .filter_map(why)
            .take(MOST)
            .collect()
    }
}
