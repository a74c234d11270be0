//! What holds each link back: its windows, its pacer, and the recovery of lost packets.

mod probe;
mod report;

use std::{
    collections::BTreeMap,
    fmt,
    time::{Duration, Instant},
};

pub(crate) use probe::{Probe, Reading};
pub use report::{Gauges, Limit, LinkEvent, LinkObserver, LinkTotals, Mean, Recovery};

use crate::PeerId;

/// Gauges are read four times in a round trip, but no more often than this.
const MIN_GAUGE_INTERVAL: Duration = Duration::from_millis(10);

/// Keeps totals for each link that carries data, once it is started.
#[derive(Default)]
pub struct LinkMonitor {
    is_on: bool,
    links: BTreeMap<PeerId, Link>,
    observer: Option<LinkObserver>,
}

struct Link {
    totals: LinkTotals,
    /// What holds data back, and since when.
    limit: Option<(Limit, Instant)>,
    /// Losses overlap, and no time counts twice.
    counted_until: Instant,
    next_gauges: Instant,
}

impl Link {
    fn new(now: Instant) -> Self {
        Self {
            totals: LinkTotals::default(),
            limit: None,
            counted_until: now,
            next_gauges: now,
        }
    }

    fn totals(&self, now: Instant) -> LinkTotals {
        let mut totals = self.totals;
        if let Some((limit, since)) = self.limit {
            totals.blocked[limit as usize] += now - since;
        }
        totals
    }
}

impl fmt::Debug for LinkMonitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LinkMonitor").finish_non_exhaustive()
    }
}

impl LinkMonitor {
    /// Begins to keep totals, and to show `observer` each event.
    pub fn start(&mut self, observer: Option<LinkObserver>) {
        self.is_on = true;
        self.observer = observer;
    }

    /// Has the totals count from `now`.
    pub fn reset(&mut self, now: Instant) {
        for link in self.links.values_mut() {
            *link = Link {
                limit: link.limit.map(|(limit, _)| (limit, now)),
                ..Link::new(now)
            };
        }
    }

    /// Those of each link that has carried data.
    pub fn totals(&self, now: Instant) -> impl Iterator<Item = (PeerId, LinkTotals)> {
        let all = self
            .links
            .iter()
            .map(move |(peer, link)| (*peer, link.totals(now)));
        all.filter(|(_, totals)| *totals != LinkTotals::default())
    }

    pub(crate) fn is_on(&self) -> bool {
        self.is_on
    }

    /// Notes the state of a link that has sent what it can. `gauges` is asked only now and then,
    /// and only if the link `is_busy`: if it has data that is unsent or unacknowledged.
    pub(crate) fn update(
        &mut self,
        peer: PeerId,
        limit: Option<Limit>,
        is_busy: bool,
        now: Instant,
        gauges: impl FnOnce() -> Gauges,
    ) {
        if !self.is_on || (!is_busy && !self.links.contains_key(&peer)) {
            return;
        }
        let link = self.links.entry(peer).or_insert_with(|| Link::new(now));
        let mut observe = |event| {
            if let Some(observer) = &mut self.observer {
                observer(peer, event);
            }
        };
        if link.limit.map(|(limit, _)| limit) != limit {
            link.totals = link.totals(now);
            link.limit = limit.map(|limit| (limit, now));
            observe(LinkEvent::Limited(limit));
        }
        if is_busy && now >= link.next_gauges {
            let gauges = gauges();
            link.next_gauges = now + MIN_GAUGE_INTERVAL.max(gauges.rtt.unwrap_or_default() / 4);
            link.totals.add_gauges(gauges);
            observe(LinkEvent::Gauged(gauges));
        }
    }

    /// Notes that nothing holds a link back any more, since it has broken.
    pub(crate) fn on_close(&mut self, peer: PeerId, now: Instant) {
        self.update(peer, None, false, now, Gauges::default);
    }

    /// Notes that data which was sent `waited` ago is lost, and that the link now makes up for it.
    pub(crate) fn recover(&mut self, peer: PeerId, how: Recovery, waited: Duration, now: Instant) {
        if !self.is_on {
            return;
        }
        let link = self.links.entry(peer).or_insert_with(|| Link::new(now));
        let sent = now.checked_sub(waited).unwrap_or(now);
        let from = sent.max(std::mem::replace(&mut link.counted_until, now));
        let mut until = now;
        match (&mut link.limit, how) {
            // The window was full of lost packets, so the loss is to blame and not its size.
            (Some((limit, since)), Recovery::Rto | Recovery::Pto) => {
                link.totals.blocked[*limit as usize] += from - *since;
                *since = now;
            }
            // The link went on at the pace of its window.
            (Some((_, since)), Recovery::FastRetransmit | Recovery::Fec) => until = *since,
            (None, _) => {}
        }
        link.totals.recovering += until - from;
        link.totals.recoveries[how as usize] += 1;
        if let Some(observer) = &mut self.observer {
            observer(peer, LinkEvent::Recovered(how, waited));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_moment_has_one_cause_and_a_timeout_is_not_the_windows_fault() {
        let start = Instant::now();
        let ms = Duration::from_millis;
        let peer = PeerId(1);
        let mut monitor = LinkMonitor::default();
        monitor.start(None);
        let limit = |monitor: &mut LinkMonitor, limit, at| {
            monitor.update(peer, limit, true, start + ms(at), Gauges::default);
        };
        limit(&mut monitor, Some(Limit::CongestionWindow), 0);
        monitor.recover(peer, Recovery::FastRetransmit, ms(50), start + ms(80));
        monitor.recover(peer, Recovery::Rto, ms(200), start + ms(300));
        limit(&mut monitor, Some(Limit::FlowWindow), 310);
        limit(&mut monitor, None, 400);
        monitor.recover(peer, Recovery::FastRetransmit, ms(50), start + ms(500));
        monitor.recover(peer, Recovery::FastRetransmit, ms(50), start + ms(510));

        let (_, totals) = monitor.totals(start + ms(600)).next().unwrap();
        assert_eq!(totals.blocked, [ms(110), ms(90), ms(0)]);
        assert_eq!(totals.recovering, ms(260));
        assert_eq!(totals.recoveries, [1, 0, 3, 0]);
        monitor.reset(start + ms(600));
        assert_eq!(monitor.totals(start + ms(700)).count(), 0);
    }
}
