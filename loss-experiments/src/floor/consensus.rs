//! Consensus on an ideal transport.
//!
//! Signatures take no time, a leader never waits for its batch to fill, and no request waits for
//! room in a block. A leader sends its proposal to one replica after another, at its full bandwidth.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    time::Duration,
};

use consensus_shim::{Consensus, Load, ReplicaId, Settings, Tree, View};
use transports::link::Impairment;

const MAX_VIEWS: usize = 2_000;
/// Bounds the work for a large committee, in views times replicas.
const MAX_VOTES: usize = 200_000;
/// A fast open loop is sampled so often in a view. It is no whole number, so that all phases occur.
const SAMPLES_PER_VIEW: f64 = 16.18;

/// How many views have a QC after a block's own, and including it, when it is committed.
fn commit_depth(consensus: Consensus) -> usize {
    match consensus {
        Consensus::HotStuff => 3,
        Consensus::Jolteon | Consensus::Wendy => 2,
    }
}

/// One more than the commit rule needs, for the wait for a proposal and for the replies.
pub(crate) fn views_per_request(consensus: Consensus) -> usize {
    commit_depth(consensus) + 1
}

pub(crate) struct IdealConsensus<'a> {
    settings: Settings,
    network: &'a Impairment,
    impairs_clients: bool,
    /// What a request adds to a proposal.
    request_bytes: usize,
    delays: HashMap<(u16, u16), Duration>,
}

/// Both count from the proposal.
struct ViewTimes {
    /// Until the next leader has the QC.
    certified: Duration,
    /// Until the client has f + 1 replies for what this proposal commits.
    replied: Duration,
}

impl<'a> IdealConsensus<'a> {
    pub fn new(
        settings: Settings,
        network: &'a Impairment,
        impairs_clients: bool,
        request_bytes: usize,
    ) -> Self {
        Self {
            settings,
            network,
            impairs_clients,
            request_bytes,
            delays: HashMap::new(),
        }
    }

    /// Those of the requests that complete in the `measured` time, or else of the last that it gets to.
    pub fn latencies(&mut self, measured: Range<Duration>) -> Vec<Duration> {
        let Settings {
            committee, batch, ..
        } = self.settings;
        let depth = commit_depth(self.settings.consensus);
        let empty_view = self.view_times(View(1), 0).certified;
        let mut load = Arrivals::new(&self.settings, empty_view);
        let mut chain = VecDeque::from(vec![Vec::new(); depth]);
        let mut now = Duration::ZERO;
        let mut completed = Vec::new();
        let views = 1..=MAX_VIEWS.min(MAX_VOTES / committee.size()) as u64;
        for view in views.map(View) {
            let to_leader = self.delay(self.client(), committee.leader(view).0);
            if chain.iter().all(Vec::is_empty) {
                now = now.max(load.next_start() + to_leader);
            }
            let committed = chain.pop_front().unwrap_or_default();
            let (starts, requests) = load.take(now.checked_sub(to_leader));
            chain.push_back(starts);
            let times = self.view_times(view, requests.min(batch) * self.request_bytes);
            let end = now + times.replied;
            for start in committed {
                completed.push((end, end - start));
                load.on_completion(end);
            }
            now += times.certified;
            if now > measured.end && !completed.is_empty() {
                break;
            }
        }
        let first = completed.iter().position(|(end, _)| measured.contains(end));
        let latencies = completed.iter().map(|(_, latency)| *latency);
        latencies
            .skip(first.unwrap_or(completed.len() / 2))
            .collect()
    }

    fn client(&self) -> u16 {
        self.settings.committee.size() as u16
    }

    fn delay(&mut self, from: u16, to: u16) -> Duration {
        let is_spared = !self.impairs_clients && from.max(to) >= self.client();
        if from == to || is_spared {
            return Duration::ZERO;
        }
        let delay = self.delays.entry((from, to));
        *delay.or_insert_with(|| self.network.link(from, to).delay.0)
    }

    /// How long the proposal takes that `from` sends after so many `others`.
    fn transit(&mut self, from: u16, to: u16, bytes: usize, others: u32) -> Duration {
        let sending = self.network.capacity(from).bandwidth.time_for(bytes);
        let receiving = self.network.capacity(to).downlink.time_for(bytes);
        others * sending + sending.max(receiving) + self.delay(from, to)
    }

    fn view_times(&mut self, view: View, bytes: usize) -> ViewTimes {
        let committee = self.settings.committee;
        // When each replica has the proposal.
        let mut arrivals = vec![Duration::ZERO; committee.size()];
        // When the collector has the votes of so many replicas.
        let mut votes = match committee.tree(view) {
            Some(tree) => self.votes_in_tree(tree, tree.root(), bytes, &mut arrivals),
            None => self.votes_in_star(view, bytes, &mut arrivals),
        };
        votes.sort();
        let mut voters = 0;
        let quorum = votes.into_iter().find(|(_, count)| {
            voters += count;
            voters >= committee.quorum()
        });
        let has_block = arrivals[committee.leader(view.next()).index()];
        let client = self.client();
        let reply = |(arrival, id): (&Duration, u16)| *arrival + self.delay(id, client);
        let mut replies: Vec<_> = arrivals.iter().zip(0..).map(reply).collect();
        replies.sort();
        ViewTimes {
            certified: quorum.unwrap_or_default().0.max(has_block),
            replied: replies[committee.faults()] + self.settings.execute,
        }
    }

    fn votes_in_star(
        &mut self,
        view: View,
        bytes: usize,
        arrivals: &mut [Duration],
    ) -> Vec<(Duration, usize)> {
        let committee = self.settings.committee;
        let [leader, collector] = [view, view.next()].map(|it| committee.leader(it).0);
        let mut followers = Vec::from_iter(
            committee
                .members()
                .map(|it| it.0)
                .filter(|it| *it != leader),
        );
        followers.sort_by_cached_key(|it| self.delay(leader, *it) + self.delay(*it, collector));
        let mut votes = vec![(self.delay(leader, collector), 1)];
        for (follower, others) in followers.into_iter().zip(0..) {
            let arrival = self.transit(leader, follower, bytes, others);
            arrivals[usize::from(follower)] = arrival;
            votes.push((arrival + self.delay(follower, collector), 1));
        }
        votes
    }

    /// Those that reach `node`: its own, and each child's subtree once that is complete.
    fn votes_in_tree(
        &mut self,
        tree: Tree,
        node: ReplicaId,
        bytes: usize,
        arrivals: &mut [Duration],
    ) -> Vec<(Duration, usize)> {
        let own = arrivals[node.index()];
        let mut votes = vec![(own, 1)];
        for (child, others) in tree.children(node).zip(0..) {
            arrivals[child.index()] = own + self.transit(node.0, child.0, bytes, others);
            let below = self.votes_in_tree(tree, child, bytes, arrivals);
            let (complete, _) = below.into_iter().max().unwrap_or_default();
            votes.push((
                complete + self.delay(child.0, node.0),
                tree.subtree_size(child),
            ));
        }
        votes
    }
}

/// The requests that are timed. Each stands for several.
enum Arrivals {
    Open {
        next: Duration,
        period: Duration,
        weight: f64,
    },
    /// A block's worth each, and no more of them than the pipeline holds.
    Closed {
        starts: VecDeque<Duration>,
        weight: usize,
    },
}

impl Arrivals {
    fn new(settings: &Settings, view: Duration) -> Self {
        match settings.load {
            Load::Open { rate } => {
                let period =
                    Duration::from_secs_f64(rate.recip()).max(view.div_f64(SAMPLES_PER_VIEW));
                Self::Open {
                    next: Duration::ZERO,
                    period,
                    weight: rate * period.as_secs_f64(),
                }
            }
            Load::Closed { in_flight } => {
                let requests = in_flight * usize::from(settings.clients);
                let blocks = requests.div_ceil(settings.batch);
                let blocks = blocks.min(views_per_request(settings.consensus));
                Self::Closed {
                    starts: vec![Duration::ZERO; blocks].into(),
                    weight: requests / blocks,
                }
            }
        }
    }

    fn next_start(&self) -> Duration {
        match self {
            Self::Open { next, .. } => *next,
            Self::Closed { starts, .. } => starts.front().copied().unwrap_or_default(),
        }
    }

    /// The starts of those for the next block, which began by `latest`, and how many they stand for.
    fn take(&mut self, latest: Option<Duration>) -> (Vec<Duration>, usize) {
        let mut taken = Vec::new();
        let has_begun = |start: Duration| Some(start) <= latest;
        let requests = match self {
            Self::Open {
                next,
                period,
                weight,
            } => {
                // A view that the bandwidth has made far longer needs no more samples.
                let due = latest.unwrap_or_default().saturating_sub(*next);
                let step = (*period).max(due.div_f64(4.0 * SAMPLES_PER_VIEW));
                while has_begun(*next) {
                    taken.push(*next);
                    *next += step;
                }
                (taken.len() as f64 * *weight * step.div_duration_f64(*period)).round() as usize
            }
            Self::Closed { starts, weight } => {
                if starts.front().is_some_and(|start| has_begun(*start)) {
                    taken.extend(starts.pop_front());
                }
                taken.len() * *weight
            }
        };
        (taken, requests)
    }

    fn on_completion(&mut self, end: Duration) {
        if let Self::Closed { starts, .. } = self {
            starts.push_back(end);
        }
    }
}
