//! Ranks the points within each condition. Points that no t-test tells apart share a place.

use itertools::Itertools;
use serde::Serialize;

use super::{
    key::Key,
    measures::{P50, P90, P99, THROUGHPUT},
    point::{FLAWS, Point, group_by, list, throughput_unit},
    result_set::ResultSet,
};
use crate::{config::dimension::Category, numbers::figure};

/// The outcome of one ranking.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Answer {
    /// The settings that its candidates share; empty if all runs do.
    pub condition: String,
    /// The winner, or all that tie for first place.
    pub best: Vec<String>,
    /// The same in words.
    pub verdict: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Metric {
    pub column: &'static str,
    pub name: &'static str,
}

impl Metric {
    pub const THROUGHPUT: Self = Self::new(THROUGHPUT, "throughput");
    pub const P99: Self = Self::new(P99, "p99");
    pub const MEDIAN: Self = Self::new(P50, "median");
    /// Highest first.
    const PERCENTILES: [Self; 3] = [Self::P99, Self::new(P90, "p90"), Self::MEDIAN];

    const fn new(column: &'static str, name: &'static str) -> Self {
        Self { column, name }
    }

    /// Of two percentiles, the one that needs fewer requests.
    pub fn lower_percentile(self, other: Self) -> Self {
        let mut lowest_first = Self::PERCENTILES.into_iter().rev();
        let lower = lowest_first.find(|it| [self, other].contains(it));
        lower.unwrap_or(self)
    }

    fn of(self, point: &Point) -> Option<f64> {
        point.estimate(self.column).map(|it| it.mean)
    }

    /// Lower is better. `None` for a point that cannot be ranked.
    fn cost(self, point: &Point) -> Option<f64> {
        if !point.is_rankable() {
            return None;
        }
        let sign = if self == Self::THROUGHPUT { -1.0 } else { 1.0 };
        Some(sign * self.of(point)?)
    }
}

pub(super) struct Ranking<'a> {
    pub condition: String,
    /// Best first.
    pub entries: Vec<Entry<'a>>,
    /// At a fixed rate, all that keep up have the same throughput, so the tail decides.
    pub metric: Metric,
    /// The highest percentile that every ranked run had enough requests for.
    pub tail: Metric,
}

#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub name: String,
    pub point: &'a Point,
    /// From 1, and shared by those that tie. `None` for one that stalled, failed or is flawed.
    pub place: Option<usize>,
}

/// Ranks the choices or, if none varies, the workloads, within each condition.
pub(super) fn all(results: &ResultSet) -> Vec<Ranking<'_>> {
    let category = if results.varying.iter().any(|key| key.is_choice()) {
        Category::Choice
    } else {
        Category::Workload
    };
    let mut keys = results.varying.clone();
    keys.retain(|key| key.category == category);
    group_by(&results.points, &results.varying_except(&keys))
        .into_iter()
        .map(|(condition, points)| Ranking::new(condition.label(), &points, &keys))
        .collect()
}

impl<'a> Ranking<'a> {
    fn new(condition: String, points: &[&'a Point], keys: &[Key]) -> Self {
        let rankable = || points.iter().filter(|point| point.is_rankable());
        let is_known = |metric: &Metric| rankable().all(|point| point.always_has(metric.column));
        let highest = Metric::PERCENTILES.into_iter().find(is_known);
        let tail = highest.unwrap_or(Metric::MEDIAN);
        let rates = points.iter().map(|point| point.rate).all_equal_value();
        let has_one_rate = matches!(rates, Ok(Some(_)));
        let metric = if has_one_rate {
            tail
        } else {
            Metric::THROUGHPUT
        };
        let entries = points.iter().map(|point| Entry {
            name: point.name(keys),
            point,
            place: None,
        });
        let mut entries: Vec<_> = entries.collect();
        rank(&mut entries, metric);
        Self {
            condition,
            entries,
            metric,
            tail,
        }
    }

    pub fn answer(&self) -> Answer {
        Answer {
            condition: self.condition.clone(),
            best: self.names(|entry| entry.place == Some(1)),
            verdict: self.verdict(),
        }
    }

    pub fn verdict(&self) -> String {
        let placed = Vec::from_iter(self.entries.iter().filter(|it| it.place.is_some()));
        let has_one_run = |entry: &Entry<'_>| {
            let estimate = entry.point.estimate(self.metric.column);
            estimate.is_none_or(|it| it.count < 2)
        };
        let mut sentences = match placed[..] {
            [] if self.entries.len() > 1 => vec!["None is recommended.".to_owned()],
            [] => Vec::new(),
            [only] => vec![format!(
                "{}: {} {}, with a {} of {} ms.",
                only.name,
                figure(Metric::THROUGHPUT.of(only.point)),
                self.throughput_unit(),
                self.tail.name,
                figure(self.tail.of(only.point)),
            )],
            [first, second, ..]
                if second.place == first.place && (has_one_run(first) || has_one_run(second)) =>
            {
                vec![format!(
                    "{} came first, but a single run cannot tell that from chance: take it as a tie.",
                    first.name
                )]
            }
            [first, ..] if first.point.rate.is_some() => vec![self.winners(self.metric)],
            _ => vec![self.winners(self.metric), self.winners(self.tail)],
        };
        let mut add_unranked = |heading: &str, names: Vec<String>| {
            if !names.is_empty() {
                sentences.push(format!("{heading}: {}.", list(names)));
            }
        };
        let ended_badly = self.names(|it| it.point.ended_badly());
        add_unranked("Did not finish well", ended_badly);
        for (flaw, heading) in FLAWS {
            let names = self.names(|it| !it.point.ended_badly() && it.point.flaw() == Some(flaw));
            add_unranked(heading, names);
        }
        sentences.join(" ")
    }

    pub fn throughput_unit(&self) -> String {
        throughput_unit(self.entries.iter().map(|entry| entry.point))
    }

    fn names(&self, is_wanted: impl Fn(&Entry<'_>) -> bool) -> Vec<String> {
        let entries = self.entries.iter().filter(|entry| is_wanted(entry));
        entries.map(|entry| entry.name.clone()).collect()
    }

    /// A sentence that names the best by `metric`.
    fn winners(&self, metric: Metric) -> String {
        let mut best = self.entries.clone();
        rank(&mut best, metric);
        best.retain(|entry| entry.place == Some(1));
        let names = self.names(|entry| best.iter().any(|it| std::ptr::eq(it.point, entry.point)));
        let (title, unit) = if metric == Metric::THROUGHPUT {
            ("Highest throughput".to_owned(), self.throughput_unit())
        } else {
            (format!("Lowest {}", metric.name), "ms".to_owned())
        };
        let value = figure(best.first().and_then(|entry| metric.of(entry.point)));
        match &names[..] {
            [winner] => format!("{title}: {winner} ({value} {unit})."),
            all if all.len() > 2 && all.len() == self.entries.len() => format!("{title}: all tie."),
            _ => format!("{title}: a tie between {}.", list(names)),
        }
    }
}

/// Sorts `entries` and gives each place to the best that is left, and to all that tie with it.
fn rank(entries: &mut [Entry<'_>], metric: Metric) {
    let cost = |entry: &Entry<'_>| metric.cost(entry.point).unwrap_or(f64::INFINITY);
    entries.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    let mut best = 0;
    for index in 0..entries.len() {
        let point = entries[index].point;
        // A noisy point that is behind a clear loser does not tie with the best.
        if point.differs_from(entries[best].point, metric.column) {
            best = index;
        }
        entries[index].place = metric.cost(point).map(|_| best + 1);
    }
}
