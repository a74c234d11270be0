//! The worst stalls of traced runs, as messages between the nodes' timelines.

use std::collections::BTreeSet;

use consensus_shim::wire;

use super::Section;
use crate::{
    explain::{History, Stall},
    report::{
        chart::{Axis, Chart, Datum, Kind, Scale, Series, Style},
        corpus::Corpus,
        numbers::figure,
    },
};

/// Each takes a second or so to read.
const MAX_RUNS: usize = 3;
const STALLS_OF_A_RUN: usize = 4;
const MAX_LANES: usize = 10;
const MAX_MARKS: usize = 150;

pub(super) fn worst(corpus: &Corpus) -> Section {
    let explanation = "A line is a message, from when it was sent to when it was read. The command explain lists every stall.";
    let mut section = Section::new("Worst stalls", explanation, 0);
    section.is_in_pairs = true;
    let mut traced: Vec<_> = corpus.runs().filter(|(_, run)| run.is_traced).collect();
    traced.sort_by(|(_, a), (_, b)| {
        b.values
            .get("max_ms")
            .unwrap_or(f64::MAX)
            .total_cmp(&a.values.get("max_ms").unwrap_or(f64::MAX))
    });
    for (point, run) in traced.into_iter().take(MAX_RUNS) {
        let Some(history) = corpus
            .reload(run)
            .and_then(|result| History::load(&run.folder, &result).ok())
        else {
            continue;
        };
        let mut stalls = history.explain().stalls;
        stalls.sort_by(|a, b| b.duration_ms.total_cmp(&a.duration_ms));
        let charts = stalls
            .iter()
            .take(STALLS_OF_A_RUN)
            .map(|stall| timeline(&history, stall, &point.settings.label()));
        section.charts.extend(charts);
    }
    section
}

fn timeline(history: &History, stall: &Stall, label: &str) -> Chart {
    let (start, length) = (
        (stall.start_s * 1e6) as i64,
        (stall.duration_ms * 1e3) as i64,
    );
    let window = start - length / 20..start + length + length / 20;
    let messages = || {
        let all = history.links.values().flat_map(|link| &link.messages);
        all.filter(|it| it.sent < window.end && it.received.unwrap_or(it.sent) >= window.start)
    };
    let drops = || {
        history
            .links
            .values()
            .flat_map(|link| &link.drops)
            .filter(|it| window.contains(&it.at))
    };
    let is_blamed = |host: &u16| {
        stall
            .link
            .iter()
            .flat_map(|link| link.split("->"))
            .any(|name| history.name(*host).to_string() == name)
    };
    let active: BTreeSet<_> = messages()
        .flat_map(|it| [it.from, it.to])
        .chain(drops().flat_map(|it| [it.from, it.to]))
        .collect();
    let mut lanes: Vec<_> = active.into_iter().collect();
    lanes.sort_by_key(|host| !is_blamed(host));
    lanes.truncate(MAX_LANES);
    lanes.sort_by(|a, b| b.cmp(a));

    let lane = |host| Some(lanes.iter().position(|it| *it == host)? as f64);
    let at = |time: i64, lane: f64| {
        Datum::at(
            (time.clamp(window.start, window.end) - window.start) as f64 / 1e3,
            lane,
        )
    };
    let kind_of = |kind| {
        [wire::Kind::Proposal, wire::Kind::Vote]
            .iter()
            .position(|it| *it == kind)
            .unwrap_or(2)
    };
    let lines = |slot: usize| {
        let line = |it: &crate::explain::Message| {
            Some([
                at(it.sent, lane(it.from)?),
                at(it.received.filter(|at| *at <= window.end)?, lane(it.to)?),
            ])
        };
        let mut lines: Vec<_> = messages()
            .filter(|it| kind_of(it.kind) == slot)
            .filter_map(line)
            .collect();
        lines.sort_by(|a, b| (b[1].x - b[0].x).total_cmp(&(a[1].x - a[0].x)));
        lines.into_iter().take(MAX_MARKS).flatten().collect()
    };
    // Beside the sender's lane, on the side of the receiver.
    let beside = |from: f64, to: f64| from + 0.25 * (to - from).signum();
    let marks = drops().filter_map(|it| Some([at(it.at, beside(lane(it.from)?, lane(it.to)?)); 2]));
    let series = |name: &str, slot, data| Series {
        name: name.to_owned(),
        style: Style::distinct(slot),
        data,
    };
    let names = lanes
        .iter()
        .map(|host| history.name(*host).to_string())
        .collect();
    Chart {
        name: "stall".to_owned(),
        title: format!(
            "Stall of {} ms at {:.3} s: {}",
            figure(Some(stall.duration_ms)),
            stall.start_s,
            stall.cause
        ),
        subtitle: if label.is_empty() {
            stall.detail.clone()
        } else {
            format!("{label}: {}", stall.detail)
        },
        kind: Kind::Timeline,
        x: Axis::new(
            format!("time from {:.3} s on (ms)", window.start as f64 / 1e6),
            Scale::Linear,
        ),
        y: Axis::new("node", Scale::Steps(names)),
        series: vec![
            series("proposal", 0, lines(0)),
            series("vote", 2, lines(1)),
            series("other message", 4, lines(2)),
            series(
                "dropped packet",
                1,
                marks.take(MAX_MARKS).flatten().collect(),
            ),
        ],
        rule: None,
    }
}
