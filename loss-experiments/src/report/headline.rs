//! The sentence that a report opens with.

use itertools::Itertools;

use super::{
    measures::{LONGEST_GAP, P50, THROUGHPUT},
    point::{Point, list},
    ranking::{Entry, Metric, Ranking},
};
use crate::numbers::figure;

pub(super) struct Headline<'a> {
    pub sentence: String,
    /// The figure and the point that it is about, for the chart that shows it.
    pub subject: Option<(Metric, &'a Point)>,
}

/// A condition with at least two ranked points.
struct Contest<'a, 'b> {
    ranking: &'b Ranking<'a>,
    /// In the first place.
    winners: Vec<&'b Entry<'a>>,
    /// The worst of the others, if any is told apart from them.
    last: Option<&'b Entry<'a>>,
}

pub(super) fn of<'a>(rankings: &[Ranking<'a>]) -> Headline<'a> {
    let contests = Vec::from_iter(rankings.iter().filter_map(Contest::of));
    if !contests.is_empty() {
        return of_contests(&contests);
    }
    let placed = rankings.iter().filter_map(|ranking| {
        let entry = ranking.entries.iter().find(|it| it.place.is_some())?;
        Some((ranking, entry))
    });
    let placed = Vec::from_iter(placed);
    let (first, last) = match placed[..] {
        [] => return without_a_good_run(rankings),
        [only] => (only, None),
        [first, .., last] => (first, Some(last)),
    };
    let tails = placed.iter().map(|(ranking, _)| ranking.tail);
    let tail = tails
        .reduce(Metric::lower_percentile)
        .unwrap_or(Metric::MEDIAN);
    let mut sentence = match last {
        Some(last) if last.1.name == first.1.name => trend(first, last, tail),
        _ => figures(first, tail),
    };
    let points = rankings.iter().flat_map(|ranking| &ranking.entries);
    match points.filter(|entry| entry.place.is_none()).count() {
        0 => {}
        1 => sentence += "; 1 other point did not finish well or is flawed",
        count => sentence += &format!("; {count} other points did not finish well or are flawed"),
    }
    Headline {
        sentence: sentence + ".",
        subject: Some((tail, first.1.point)),
    }
}

fn at(ranking: &Ranking<'_>) -> String {
    match ranking.condition.as_str() {
        "" => String::new(),
        condition => format!(" at {condition}"),
    }
}

fn mean(entry: &Entry<'_>, column: &str) -> String {
    figure(entry.point.estimate(column).map(|it| it.mean))
}

type Placed<'a, 'b> = (&'b Ranking<'a>, &'b Entry<'a>);

fn figures((ranking, entry): Placed<'_, '_>, tail: Metric) -> String {
    let mut sentence = format!(
        "{} completes {} {}{}, with a median latency of {} ms",
        entry.name,
        mean(entry, THROUGHPUT),
        ranking.throughput_unit(),
        at(ranking),
        mean(entry, P50)
    );
    if tail != Metric::MEDIAN {
        sentence += &format!(" and a {} of {} ms", tail.name, mean(entry, tail.column));
    }
    if let percent @ 1e-9.. = 100.0 * entry.point.failed_share() {
        let gap = mean(entry, LONGEST_GAP);
        sentence += &format!(
            "; {}% of the requests failed, and the longest gap was {gap} ms",
            figure(Some(percent))
        );
    }
    sentence
}

fn trend((from, first): Placed<'_, '_>, (to, last): Placed<'_, '_>, tail: Metric) -> String {
    let change = |column| match [first, last].map(|entry| mean(entry, column)) {
        [before, after] if before == after => format!("stays at {before}"),
        [before, after] => format!("goes from {before} to {after}"),
    };
    let mut sentence = format!(
        "Between {} and {}, the {} latency of {} {} ms, and its throughput {} {}",
        from.condition,
        to.condition,
        tail.name,
        first.name,
        change(tail.column),
        change(THROUGHPUT),
        from.throughput_unit()
    );
    if let percent @ 1e-9.. = 100.0 * last.point.failed_share() {
        sentence += &format!(", where {}% of the requests fail", figure(Some(percent)));
    }
    sentence
}

fn without_a_good_run<'a>(rankings: &[Ranking<'a>]) -> Headline<'a> {
    let entries = || rankings.iter().flat_map(|ranking| &ranking.entries);
    let flaws = entries().filter_map(|entry| match entry.point.flaw() {
        _ if entry.point.ended_badly() => Some("stalled, failed or interrupted".to_owned()),
        flaw => flaw.map(|flaw| flaw.to_string()),
    });
    let flaws = flaws.unique().join(" or ");
    // Such as one run with a fault, whose figures are the answer.
    if let (Ok(only), [ranking]) = (entries().exactly_one(), rankings) {
        if !only.point.ended_badly() && only.point.failed_share() > 0.0 {
            return Headline {
                sentence: figures((ranking, only), ranking.tail) + ".",
                subject: Some((Metric::THROUGHPUT, only.point)),
            };
        }
    }
    Headline {
        sentence: format!(
            "Nothing can be recommended, since every point has a run that was {flaws}."
        ),
        subject: entries().next().map(|it| (Metric::THROUGHPUT, it.point)),
    }
}

fn of_contests<'a>(contests: &[Contest<'a, '_>]) -> Headline<'a> {
    let widest = contests.iter().max_by(|a, b| a.lead().total_cmp(&b.lead()));
    let widest = widest.expect("there is a contest");
    let subject = Some((widest.ranking.metric, widest.winners[0].point));
    let Some(last) = widest.last else {
        let entries = contests.iter().flat_map(|contest| &contest.winners);
        let names = list(entries.clone().map(|it| it.name.clone()).unique().collect());
        let sentence = if entries.clone().any(|it| it.point.runs.len() < 2) {
            format!("A single run of each cannot tell {names} apart.")
        } else {
            format!("The repeats show no difference between {names}.")
        };
        return Headline { sentence, subject };
    };
    let wins =
        |contest: &Contest<'_, '_>, name: &str| contest.winners.iter().any(|it| it.name == name);
    let mut always = widest.winners.clone();
    always.retain(|entry| contests.iter().all(|contest| wins(contest, &entry.name)));
    let sentence = match always[..] {
        [] => {
            let other = contests
                .iter()
                .find(|it| !wins(it, &widest.winners[0].name));
            let other = other.expect("it does not win them all");
            format!(
                "The best choice depends on the conditions: {}{}, and {}{}.",
                other.winners[0].name,
                at(other.ranking),
                widest.winners[0].name,
                at(widest.ranking)
            )
        }
        [best, ..] => {
            let names = list(always.iter().map(|it| it.name.clone()).collect());
            let verb = if always.len() > 1 {
                "tie for first"
            } else {
                "does best"
            };
            let mut scope = match contests.len() {
                1 => String::new(),
                2 => " under both conditions".to_owned(),
                count => format!(" under all {count} conditions"),
            };
            if contests.iter().any(|it| it.winners.len() != always.len()) {
                scope += ", in some of them tied";
            }
            let metric = widest.ranking.metric;
            let [best_value, last_value] = [best, last].map(|it| mean(it, metric.column));
            let value = if metric == Metric::THROUGHPUT {
                format!("{best_value} {}", widest.ranking.throughput_unit())
            } else {
                format!("a {} of {best_value} ms", metric.name)
            };
            let at = at(widest.ranking);
            format!(
                "{names} {verb}{scope}, with {value}{at} against {last_value} for {}.",
                last.name
            )
        }
    };
    Headline { sentence, subject }
}

impl<'a, 'b> Contest<'a, 'b> {
    fn of(ranking: &'b Ranking<'a>) -> Option<Self> {
        let placed = ranking.entries.iter().filter(|it| it.place.is_some());
        let (winners, others): (Vec<_>, Vec<_>) = placed.partition(|it| it.place == Some(1));
        (winners.len() + others.len() > 1).then(|| Self {
            ranking,
            winners,
            last: others.last().copied(),
        })
    }

    /// The ratio between the first and the last, or 0 if all tie.
    fn lead(&self) -> f64 {
        let value =
            |entry: &Entry<'_>| Some(entry.point.estimate(self.ranking.metric.column)?.mean);
        let values = value(self.winners[0]).zip(self.last.and_then(value));
        values.map_or(0.0, |(first, last)| (first / last).max(last / first))
    }
}
