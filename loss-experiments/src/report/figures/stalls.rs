//! The worst stalls of traced runs, drawn as messages between the nodes' timelines.

use std::{cmp::Reverse, ops::Range};

use consensus_shim::wire::Kind::{Proposal, Vote};
use itertools::Itertools;

use super::section::Section;
use crate::{
    explain::{Explanation, History, Message, MessageKind, Micros, PacketDrop, Stall},
    numbers::figure,
    report::{
        chart::{Axis, Chart, Datum, Kind, Scale, Series, Style},
        measures::MAX,
        point::{Point, Run},
        result_set::ResultSet,
    },
};

/// Each trace takes about a second to read.
const MAX_RUNS: usize = 3;
const MAX_STALLS_PER_RUN: usize = 4;
const MAX_LANES: usize = 10;
const MAX_MARKS: usize = 150;

pub(super) fn worst(results: &ResultSet) -> Section {
    let explanation = "A line is a message, from when it was sent to when it was read. The command explain lists every stall.";
    let max_latency = |run: &Run| run.values.get(MAX).unwrap_or(f64::MAX);
    let mut traced: Vec<_> = results.runs().filter(|(_, run)| run.is_traced).collect();
    traced.sort_by(|(_, a), (_, b)| max_latency(b).total_cmp(&max_latency(a)));
    traced.truncate(MAX_RUNS);
    let section = Section::new("Worst stalls", explanation, &traced, |(point, run)| {
        charts(results, point, run).unwrap_or_default()
    });
    section.in_two_columns()
}

/// `None` if the run or its trace cannot be read.
fn charts(results: &ResultSet, point: &Point, run: &Run) -> Option<Vec<Chart>> {
    let result = results.reload(run)?;
    let history = History::load(&run.folder, &result).ok()?;
    let mut stalls = Explanation::new(&history, &result).stalls;
    stalls.sort_by(|a, b| b.duration_ms.total_cmp(&a.duration_ms));
    let label = point.settings.label();
    let worst = stalls.iter().take(MAX_STALLS_PER_RUN);
    Some(worst.map(|stall| chart(&history, stall, &label)).collect())
}

fn chart(history: &History, stall: &Stall, label: &str) -> Chart {
    let timeline = Timeline::around(history, stall);
    let series = |name: &str, slot, data| Series {
        name: name.to_owned(),
        style: Style::distinct(slot),
        data,
    };
    let is_traffic = |it: &&Message| matches!(it.kind, MessageKind::Step(_));
    let [first, second] = if timeline.messages.iter().any(is_traffic) {
        let kinds = timeline.messages.iter().map(|it| it.kind).counts();
        let mut kinds = kinds
            .into_iter()
            .sorted_by_key(|(kind, count)| (Reverse(*count), *kind));
        [(); 2].map(|()| kinds.next().map(|(kind, _)| kind))
    } else {
        [Proposal, Vote].map(|kind| Some(MessageKind::Consensus(kind)))
    };
    let of_kind = |(kind, slot): (Option<MessageKind>, _)| {
        let lines = timeline.lines(|it| Some(it.kind) == kind);
        Some(series(history.kind_name(kind?), slot, lines))
    };
    let named = [(first, 0), (second, 2)].into_iter().filter_map(of_kind);
    let others = timeline.lines(|it| ![first, second].contains(&Some(it.kind)));
    let rest = [
        series("other message", 4, others),
        series("dropped packet", 1, timeline.crosses()),
    ];
    let duration = figure(Some(stall.duration_ms));
    let at = stall.start_s;
    let start_s = timeline.window.start as f64 / 1e6;
    let name = |host: &u16| history.name(*host).to_string();
    let names = timeline.lanes.iter().map(name);
    Chart {
        name: "stall".to_owned(),
        title: format!("Stall of {duration} ms at {at:.3} s: {}", stall.cause),
        subtitle: if label.is_empty() {
            stall.detail.clone()
        } else {
            format!("{label}: {}", stall.detail)
        },
        kind: Kind::Timeline,
        x: Axis::new(format!("time from {start_s:.3} s on (ms)"), Scale::Linear),
        y: Axis::new("node", Scale::Steps(names.collect())),
        series: named.chain(rest).collect(),
        rule: None,
    }
}

/// What happened during a stall, and just before and after it.
struct Timeline<'a> {
    window: Range<Micros>,
    messages: Vec<&'a Message>,
    drops: Vec<&'a PacketDrop>,
    /// The host of each lane, from the bottom up.
    lanes: Vec<u16>,
}

impl<'a> Timeline<'a> {
    fn around(history: &'a History, stall: &Stall) -> Self {
        let start = (stall.start_s * 1e6) as Micros;
        let length = (stall.duration_ms * 1e3) as Micros;
        let window = start - length / 20..start + length + length / 20;
        let links = || history.links.values();
        let messages: Vec<_> = links()
            .flat_map(|link| &link.messages)
            .filter(|it| it.sent < window.end && it.received.unwrap_or(it.sent) >= window.start)
            .collect();
        let drops = links().flat_map(|link| &link.drops);
        let drops: Vec<_> = drops.filter(|it| window.contains(&it.at)).collect();

        let mut lanes: Vec<_> = messages.iter().flat_map(|it| [it.from, it.to]).collect();
        lanes.extend(drops.iter().flat_map(|it| [it.from, it.to]));
        // The two ends of the link that is to blame always get a lane.
        let is_blamed = |host| stall.ends.is_some_and(|it| host == it.0 || host == it.1);
        lanes.sort_by_key(|&host| (!is_blamed(host), host));
        lanes.dedup();
        lanes.truncate(MAX_LANES);
        lanes.sort_by(|a, b| b.cmp(a));
        Self {
            window,
            messages,
            drops,
            lanes,
        }
    }

    fn datum(&self, time: Micros, host: u16) -> Option<Datum> {
        let lane = self.lanes.iter().position(|it| *it == host)?;
        let offset = time.clamp(self.window.start, self.window.end) - self.window.start;
        Some(Datum::at(offset as f64 / 1e3, lane as f64))
    }

    /// The two ends of each message that `is_wanted`, slowest first.
    fn lines(&self, is_wanted: impl Fn(&Message) -> bool) -> Vec<Datum> {
        let line = |it: &&Message| {
            let received = it.received.filter(|at| *at <= self.window.end)?;
            Some([self.datum(it.sent, it.from)?, self.datum(received, it.to)?])
        };
        let wanted = self.messages.iter().filter(|message| is_wanted(message));
        let lines = wanted.filter_map(line);
        let lines = lines.sorted_by(|a, b| (b[1].x - b[0].x).total_cmp(&(a[1].x - a[0].x)));
        lines.take(MAX_MARKS).flatten().collect()
    }

    /// A cross for each drop, beside the sender's lane and on the receiver's side of it.
    fn crosses(&self) -> Vec<Datum> {
        let cross = |it: &&PacketDrop| {
            let mut mark = self.datum(it.at, it.from)?;
            mark.y += 0.25 * (self.datum(it.at, it.to)?.y - mark.y).signum();
            Some([mark; 2])
        };
        let crosses = self.drops.iter().filter_map(cross);
        crosses.take(MAX_MARKS).flatten().collect()
    }
}
