//! Sets of times, from which each cause takes its part.

use super::time::{Interval, Micros, clipped, length};

/// Sorted and disjoint.
#[derive(Debug, Default, Clone)]
pub(super) struct Spans(Vec<Interval>);

impl Spans {
    /// It joins those that it touches, which are the last.
    pub fn add(&mut self, mut span: Interval) {
        if span.is_empty() {
            return;
        }
        while let Some(last) = self.0.last().filter(|last| last.end >= span.start) {
            span = span.start.min(last.start)..span.end.max(last.end);
            self.0.pop();
        }
        self.0.push(span);
    }

    pub fn as_slice(&self) -> &[Interval] {
        &self.0
    }

    pub fn length(&self) -> Micros {
        self.0.iter().map(length).sum()
    }

    /// Removes the times that are in `other` when they are `later` by so much, and returns their length.
    pub fn take(&mut self, other: &[Interval], later: Micros) -> Micros {
        if other.is_empty() {
            return 0;
        }
        let before = self.length();
        let mut rest = Vec::new();
        for mut span in std::mem::take(&mut self.0) {
            for taken in clipped(other, span.start + later..span.end + later) {
                rest.push(span.start..taken.start - later);
                span.start = taken.end - later;
            }
            rest.push(span);
        }
        rest.retain(|span| !span.is_empty());
        self.0 = rest;
        before - self.length()
    }
}

impl From<Interval> for Spans {
    fn from(span: Interval) -> Self {
        let mut spans = Self::default();
        spans.add(span);
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_time_is_taken_twice() {
        let mut spans = Spans::from(0..100);
        assert_eq!(spans.take(&[-5..10, 40..50, 95..200], 0), 25);
        assert_eq!(spans.take(&[0..5, 10..1_045], 1_000), 30);
        spans.add(90..120);
        assert_eq!(spans.as_slice(), std::slice::from_ref(&(50..120)));
    }
}
