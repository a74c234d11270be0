//! Times and intervals in a trace.

use std::ops::Range;

use crate::{netlab::recording::trace::MAX_MICROS, numbers::figure};

/// Microseconds. A point in time counts from the end of warm-up.
pub(crate) type Micros = i64;
pub(super) type Interval = Range<Micros>;

/// Events this close count as simultaneous: one poll of a node takes no longer, unless it is held up.
pub(super) const TOLERANCE: Micros = 1_000;

/// A length of time from a result, clamped to what a trace can hold.
pub(super) fn micros(seconds: f64) -> Micros {
    ((seconds * 1e6).round() as Micros).clamp(0, MAX_MICROS as Micros)
}

pub(super) fn millis(time: Micros) -> f64 {
    time as f64 / 1e3
}

pub(super) fn ms(time: Micros) -> String {
    format!("{} ms", figure(Some(millis(time))))
}

pub(super) fn seconds(time: Micros) -> String {
    format!("{:.3} s", time as f64 / 1e6)
}

pub(super) fn length(interval: &Interval) -> Micros {
    interval.end - interval.start
}

/// The items whose time is within `during`, of a list that is sorted by time.
pub(super) fn within<T>(items: &[T], during: Interval, time: impl Fn(&T) -> Micros) -> &[T] {
    let start = items.partition_point(|item| time(item) < during.start);
    let end = items.partition_point(|item| time(item) < during.end);
    &items[start..end.max(start)]
}

/// The parts of `intervals`, which are sorted and disjoint, that fall within `during`.
pub(super) fn clipped(intervals: &[Interval], during: Interval) -> impl Iterator<Item = Interval> {
    let first = intervals.partition_point(|it| it.end <= during.start);
    intervals[first..]
        .iter()
        .take_while(move |it| it.start < during.end)
        .map(move |it| it.start.max(during.start)..it.end.min(during.end))
}
