//! The worst stalls of traced runs, or else their slowest views, drawn as messages between the nodes' timelines.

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
    let mut explanation = Explanation::new(&history, &result);
    explanation
        .stalls
        .sort_by(|a, b| b.duration_ms.total_cmp(&a.duration_ms));
    let worst = explanation.stalls.iter().take(MAX_STALLS_PER_RUN);
    let mut subjects = Vec::from_iter(worst.map(Subject::of_stall));
    if subjects.is_empty() {
        subjects.extend(Subject::of_slowest(&explanation));
    }
    let label = point.settings.label();
    Some(
        subjects
            .iter()
            .map(|it| chart(&history, it, &label))
            .collect(),
    )
}

/// The time that a chart shows.
struct Subject {
    name: &'static str,
    title: String,
    detail: String,
    start_s: f64,
    duration_ms: f64,
    /// The hosts at the ends of the link that is to blame.
    ends: Option<(u16, u16)>,
}

impl Subject {
    fn of_stall(stall: &Stall) -> Self {
        let duration = figure(Some(stall.duration_ms));
        Self {
            name: "stall",
            title: format!(
                "Stall of {duration} ms at {:.3} s: {}",
                stall.start_s, stall.cause
            ),
            detail: stall.detail.clone(),
            start_s: stall.start_s,
            duration_ms: stall.duration_ms,
            ends: stall.ends,
        }
    }

    fn of_slowest(explanation: &Explanation) -> Option<Self> {
        let slowest = explanation.slowest.as_ref()?;
        let unit = explanation.unit;
        let [duration, usual] = [Some(slowest.duration_ms), explanation.usual_view_ms].map(figure);
        Some(Self {
            name: "slowest",
            title: format!(
                "The slowest {unit}: {duration} ms at {:.3} s",
                slowest.start_s
            ),
            detail: format!("no stall, since a {unit} usually takes {usual} ms"),
            start_s: slowest.start_s,
            duration_ms: slowest.duration_ms,
            ends: None,
        })
    }
}

fn chart(history: &History, subject: &Subject, label: &str) -> Chart {
    let timeline = Timeline::around(history, subject);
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
    let start_s = timeline.window.start as f64 / 1e6;
    let name = |host: &u16| history.name(*host).to_string();
    let names = timeline.lanes.iter().map(name);
    Chart {
        name: subject.name.to_owned(),
        title: subject.title.clone(),
        subtitle: if label.is_empty() {
            subject.detail.clone()
        } else {
            format!("{label}: {}", subject.detail)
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
    fn around(history: &'a History, subject: &Subject) -> Self {
        let start = (subject.start_s * 1e6) as Micros;
        let length = (subject.duration_ms * 1e3) as Micros;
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
        let is_blamed = |host| subject.ends.is_some_and(|it| host == it.0 || host == it.1);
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
            let [mut start, end] = [self.datum(it.sent, it.from)?, self.datum(received, it.to)?];
            // One that was sent before the window is already on its way.
            let before = (self.window.start - it.sent).max(0) as f64;
            start.y += (end.y - start.y) * before / (received - it.sent).max(1) as f64;
            Some([start, end])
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
