//! Which settings become the series of a chart, and which its panels.

use std::collections::{BTreeMap, BTreeSet};

use super::{Panel, spread};
use crate::report::{
    chart::{Datum, Series, Style},
    corpus::Corpus,
    point::Point,
    ranking,
    settings::{Key, Role, Settings},
};

const MAX_SERIES: usize = 12;

pub(super) struct Layout<'a> {
    corpus: &'a Corpus,
    keys: Vec<Key>,
    /// Over the whole report, so that a series looks the same in every chart.
    styles: BTreeMap<Settings, Style>,
    panel_keys: Vec<Key>,
}

impl<'a> Layout<'a> {
    /// For charts that have the setting `along` on an axis, if any. The series are the choices or,
    /// if none is left, one other setting.
    pub fn new(corpus: &'a Corpus, along: Option<&Key>) -> Self {
        let mut rest = corpus.varying_but(along.map_or(&[], std::slice::from_ref));
        let mut keys: Vec<Key> = Vec::new();
        for key in &rest {
            let is_wanted = keys.is_empty() || key.role() == Role::Choice;
            let with_it = [&keys[..], std::slice::from_ref(key)].concat();
            if is_wanted && Corpus::group(&corpus.points, &with_it).len() <= MAX_SERIES {
                keys = with_it;
            }
        }
        rest.retain(|key| !keys.contains(key));
        let all: Vec<_> = Corpus::group(&corpus.points, &keys).into_keys().collect();
        let styles = match keys.first().map(Key::role) {
            Some(Role::Choice) | None => distinct(&all),
            Some(_) => (0..all.len())
                .map(|index| Style::ordered(index, all.len()))
                .collect(),
        };
        Self {
            corpus,
            keys,
            styles: all.into_iter().zip(styles).collect(),
            panel_keys: rest,
        }
    }

    /// Those to draw of the panels that `is_worth` it, and how many they are in all.
    pub fn panels(&self, is_worth: impl Fn(&[&Point]) -> bool) -> (Vec<Panel<'a>>, usize) {
        let mut groups = Corpus::group(&self.corpus.points, &self.panel_keys);
        groups.retain(|_, points| is_worth(points));
        let (count, corpus) = (groups.len(), self.corpus);
        let panel = |(shared, points)| Panel {
            corpus,
            shared,
            points,
        };
        (spread(groups).into_iter().map(panel).collect(), count)
    }

    /// The series of `points`, each with the data that `data` makes of its own.
    pub fn series(&self, points: &[&Point], data: impl Fn(&[&Point]) -> Vec<Datum>) -> Vec<Series> {
        let series = |(settings, points): (Settings, Vec<&Point>)| Series {
            name: ranking::name(points[0], &self.keys),
            style: self.styles[&settings],
            data: data(&points),
        };
        Corpus::group(points.iter().copied(), &self.keys)
            .into_iter()
            .map(series)
            .collect()
    }
}

/// A built-in protocol or profile has its own colour in every report, where that is free.
fn distinct(all: &[Settings]) -> Vec<Style> {
    let mut taken = BTreeSet::new();
    let own = |settings: &Settings| {
        settings
            .0
            .values()
            .find_map(|value| value.rank)
            .filter(|slot| taken.insert(*slot))
    };
    let own: Vec<_> = all.iter().map(own).collect();
    let mut free = (0..).filter(|slot| !taken.contains(slot));
    own.into_iter()
        .map(|slot| Style::distinct(slot.or_else(|| free.next()).unwrap_or(0)))
        .collect()
}

/// The mean of `column` over the repeats of `point`, at `x`.
pub(super) fn datum(point: &Point, x: f64, column: &str) -> Option<Datum> {
    let estimate = point.estimate(column)?;
    Some(Datum {
        x,
        y: estimate.mean,
        interval: estimate.interval(),
        has_trouble: point.has_trouble(),
        is_flawed: point.flaw().is_some(),
    })
}
