//! Which should I use? A ranking for each condition, in which a tie is a tie.

use super::{
    Answer,
    corpus::Corpus,
    measures::{P50, P90, P99, THROUGHPUT},
    numbers::figure,
    point::{Flaw, Point},
    settings::{Key, Role},
};

/// What points are ranked by.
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

    fn of(self, point: &Point) -> Option<f64> {
        point.estimate(self.column).map(|it| it.mean)
    }

    /// Less is better.
    fn cost(self, point: &Point) -> f64 {
        match self.of(point) {
            Some(rate) if self == Self::THROUGHPUT => -rate,
            Some(latency) => latency,
            None => f64::INFINITY,
        }
    }
}

pub(super) struct Ranking<'a> {
    pub condition: String,
    /// Best first.
    pub entries: Vec<Entry<'a>>,
    /// At a fixed rate all that keep up have one throughput, so the tail decides.
    pub metric: Metric,
    /// The highest percentile that every ranked run had enough requests for.
    pub tail: Metric,
}

pub(super) struct Entry<'a> {
    pub name: String,
    pub point: &'a Point,
    /// From 1, and shared by those that tie. `None` for one that stalled, failed or is flawed.
    pub place: Option<usize>,
}

/// The settings that are ranked: those to choose or, if none varies, those of the workload.
pub(super) fn candidates(corpus: &Corpus) -> Vec<Key> {
    let of = |role| {
        corpus
            .varying
            .iter()
            .filter(|key| key.role() == role)
            .cloned()
            .collect::<Vec<_>>()
    };
    Some(of(Role::Choice))
        .filter(|keys| !keys.is_empty())
        .unwrap_or_else(|| of(Role::Workload))
}

/// What `point` is called where `keys` tell it from others.
pub(super) fn name(point: &Point, keys: &[Key]) -> String {
    match keys {
        [] => point.resolved.only(&["proto", "rto"].map(Key::new)).label(),
        _ => point.settings.only(keys).label(),
    }
}

pub(super) fn all(corpus: &Corpus) -> Vec<Ranking<'_>> {
    let keys = candidates(corpus);
    let groups = Corpus::group(&corpus.points, &corpus.varying_but(&keys));
    groups
        .into_iter()
        .map(|(condition, points)| Ranking::new(condition.label(), &points, &keys))
        .collect()
}

impl<'a> Ranking<'a> {
    fn new(condition: String, points: &[&'a Point], keys: &[Key]) -> Self {
        let sound = || points.iter().filter(|point| point.is_sound());
        let tail = Metric::PERCENTILES
            .into_iter()
            .find(|it| sound().all(|point| point.always_has(it.column)))
            .unwrap_or(Metric::MEDIAN);
        let has_one_rate = points
            .iter()
            .all(|point| point.rate.is_some() && point.rate == points[0].rate);
        let metric = if has_one_rate {
            tail
        } else {
            Metric::THROUGHPUT
        };
        let entry = |point, place| Entry {
            name: name(point, keys),
            point,
            place,
        };
        let mut entries: Vec<_> = places(points, metric)
            .into_iter()
            .map(|(point, place)| entry(point, Some(place)))
            .collect();
        let unplaced = points.iter().filter(|point| !is_ranked(point, metric));
        entries.extend(unplaced.map(|point| entry(point, None)));
        Self {
            condition,
            entries,
            metric,
            tail,
        }
    }

    pub fn answer(&self) -> Answer {
        let best = self.entries.iter().filter(|entry| entry.place == Some(1));
        Answer {
            condition: self.condition.clone(),
            best: best.map(|entry| entry.name.clone()).collect(),
            verdict: self.verdict(),
        }
    }

    pub fn verdict(&self) -> String {
        let placed: Vec<_> = self
            .entries
            .iter()
            .filter(|entry| entry.place.is_some())
            .collect();
        let has_one_run = |entry: &Entry<'_>| {
            let estimate = entry.point.estimate(self.metric.column);
            estimate.is_none_or(|it| it.count < 2)
        };
        let mut sentences = match placed[..] {
            [] if self.entries.len() > 1 => vec!["None is recommended.".to_owned()],
            [] => Vec::new(),
            [only] => vec![format!(
                "{}: {} requests/s, with a {} of {} ms.",
                only.name,
                figure(Metric::THROUGHPUT.of(only.point)),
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
        let mut name_all = |heading: &str, is_meant: &dyn Fn(&Point) -> bool| {
            let meant = self.entries.iter().filter(|entry| is_meant(entry.point));
            let names: Vec<_> = meant.map(|entry| entry.name.clone()).collect();
            if !names.is_empty() {
                sentences.push(format!("{heading}: {}.", listed(names)));
            }
        };
        name_all("Did not finish well", &Point::has_trouble);
        for flaw in Flaw::ALL {
            name_all(flaw.heading(), &|point| {
                !point.has_trouble() && point.flaw() == Some(flaw)
            });
        }
        sentences.join(" ")
    }

    fn winners(&self, metric: Metric) -> String {
        let points: Vec<_> = self.entries.iter().map(|entry| entry.point).collect();
        let mut best = places(&points, metric);
        best.retain(|(_, place)| *place == 1);
        let is_best = |entry: &&Entry<'_>| {
            best.iter()
                .any(|(point, _)| std::ptr::eq(*point, entry.point))
        };
        let names: Vec<_> = self
            .entries
            .iter()
            .filter(is_best)
            .map(|entry| entry.name.clone())
            .collect();
        let (what, unit) = if metric == Metric::THROUGHPUT {
            ("Highest throughput".to_owned(), "requests/s")
        } else {
            (format!("Lowest {}", metric.name), "ms")
        };
        let value = figure(best.first().and_then(|(point, _)| metric.of(point)));
        match &names[..] {
            [winner] => format!("{what}: {winner} ({value} {unit})."),
            all if all.len() > 2 && all.len() == self.entries.len() => format!("{what}: all tie."),
            _ => format!("{what}: a tie between {}.", listed(names)),
        }
    }
}

fn is_ranked(point: &Point, metric: Metric) -> bool {
    point.is_sound() && metric.of(point).is_some()
}

/// Each place goes to the best that is left, and to all that cannot be told from it.
fn places<'a>(points: &[&'a Point], metric: Metric) -> Vec<(&'a Point, usize)> {
    let mut left: Vec<_> = points
        .iter()
        .filter(|point| is_ranked(point, metric))
        .map(|point| (*point, metric.cost(point)))
        .collect();
    left.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut placed = Vec::new();
    while let Some(&(best, _)) = left.first() {
        // One that is behind a clear loser does not tie with the best by being noisy.
        let tied = left
            .iter()
            .take_while(|(point, _)| !point.differs_from(best, metric.column))
            .count();
        let place = placed.len() + 1;
        placed.extend(left.drain(..tied).map(|(point, _)| (point, place)));
    }
    placed
}

fn listed(mut names: Vec<String>) -> String {
    const MOST: usize = 6;
    let last = match names.len() {
        count if count > MOST => format!("{} more", names.split_off(MOST - 1).len()),
        _ => names.pop().unwrap_or_default(),
    };
    let mark = if names.iter().any(|name| name.contains(',')) {
        "; "
    } else {
        ", "
    };
    if names.is_empty() {
        last
    } else {
        format!("{} and {last}", names.join(mark))
    }
}
