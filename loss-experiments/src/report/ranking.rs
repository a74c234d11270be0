//! Which should I use? A ranking for each condition, in which a tie is a tie.

use super::{
    Answer,
    corpus::{Corpus, Point},
    measures::{P99, THROUGHPUT},
    numbers::figure,
    settings::{Key, Role},
    statistics::Estimate,
};

pub(super) struct Ranking<'a> {
    pub condition: String,
    /// Best first.
    pub entries: Vec<Entry<'a>>,
    /// At a fixed rate all that keep up have one throughput, so the tail decides.
    pub is_by_tail: bool,
}

pub(super) struct Entry<'a> {
    pub name: String,
    pub point: &'a Point,
    /// From 1, and shared by those that tie. `None` for one that stalled, failed or fell behind.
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
        let is_by_tail = points
            .iter()
            .all(|point| point.rate.is_some() && point.rate == points[0].rate)
            && !points.iter().all(|point| point.falls_behind());
        let places = places(points, is_by_tail);
        let unplaced = points
            .iter()
            .filter(|point| score(point, is_by_tail).is_none());
        let all = places
            .into_iter()
            .map(|(point, place)| (point, Some(place)))
            .chain(unplaced.map(|point| (*point, None)));
        let entries = all
            .map(|(point, place)| Entry {
                name: name(point, keys),
                point,
                place,
            })
            .collect();
        Self {
            condition,
            entries,
            is_by_tail,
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
        let mean =
            |entry: &Entry<'_>, column| figure(entry.point.estimate(column).map(|it| it.mean));
        let mut sentences = match placed[..] {
            [] => Vec::new(),
            [only] => {
                let (rate, tail) = (mean(only, THROUGHPUT), mean(only, P99));
                vec![format!(
                    "{}: {rate} requests/s, with a p99 of {tail} ms.",
                    only.name
                )]
            }
            [first, second, ..]
                if second.place == first.place
                    && [first, second].iter().any(|entry| {
                        entry
                            .point
                            .estimate(THROUGHPUT)
                            .is_none_or(|it| it.count < 2)
                    }) =>
            {
                vec![format!(
                    "{} came first, but a single run cannot tell that from chance: take it as a tie.",
                    first.name
                )]
            }
            _ => [self.is_by_tail, !self.is_by_tail]
                .into_iter()
                .take(if placed[0].point.rate.is_some() { 1 } else { 2 })
                .map(|is_by_tail| self.winners(is_by_tail))
                .collect(),
        };
        for (has_trouble, heading) in [
            (true, "Did not finish well"),
            (false, "Fell behind the rate"),
        ] {
            let unplaced = self
                .entries
                .iter()
                .filter(|it| it.place.is_none() && it.point.has_trouble() == has_trouble);
            let names: Vec<_> = unplaced.map(|entry| entry.name.clone()).collect();
            sentences.extend((!names.is_empty()).then(|| format!("{heading}: {}.", listed(names))));
        }
        sentences.join(" ")
    }

    fn winners(&self, is_by_tail: bool) -> String {
        let points: Vec<_> = self.entries.iter().map(|entry| entry.point).collect();
        let mut best = places(&points, is_by_tail);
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
        let (what, unit) = if is_by_tail {
            ("Lowest p99", "ms")
        } else {
            ("Highest throughput", "requests/s")
        };
        let value = figure(
            best.first()
                .and_then(|(point, _)| score(point, is_by_tail))
                .map(|it| it.mean),
        );
        match &names[..] {
            [winner] => format!("{what}: {winner} ({value} {unit})."),
            all if all.len() > 2 && all.len() == self.entries.len() => format!("{what}: all tie."),
            _ => format!("{what}: a tie between {}.", listed(names)),
        }
    }
}

fn score(point: &Point, is_by_tail: bool) -> Option<Estimate> {
    point
        .estimate(if is_by_tail { P99 } else { THROUGHPUT })
        .filter(|_| !(point.has_trouble() || is_by_tail && point.falls_behind()))
}

/// Each place goes to the best that is left, and to all that cannot be told from it.
fn places<'a>(points: &[&'a Point], is_by_tail: bool) -> Vec<(&'a Point, usize)> {
    let mut left: Vec<_> = points
        .iter()
        .filter_map(|point| Some((*point, score(point, is_by_tail)?)))
        .collect();
    let sign = if is_by_tail { 1.0 } else { -1.0 };
    left.sort_by(|(_, a), (_, b)| (sign * a.mean).total_cmp(&(sign * b.mean)));
    let mut placed = Vec::new();
    while let Some(&(_, best)) = left.first() {
        // One that is behind a clear loser does not tie with the best by being noisy.
        let tied = left
            .iter()
            .take_while(|(_, score)| !score.differs_from(&best))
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
