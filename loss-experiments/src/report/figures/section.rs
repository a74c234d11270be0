//! The charts under one heading, and the limit on their number.

use itertools::Itertools;

use crate::report::chart::Chart;

/// The most panels of one kind. Nobody reads more, and `summary.csv` has every point.
const MAX_PANELS: usize = 24;

pub(in crate::report) struct Section {
    pub heading: String,
    pub explanation: String,
    pub charts: Vec<Chart>,
    pub has_two_columns: bool,
}

impl Section {
    /// With the `charts` of at most [`MAX_PANELS`] of `panels`: the first, the last, and others
    /// evenly spaced between them.
    pub(super) fn new<T, C: IntoIterator<Item = Chart>>(
        heading: &str,
        explanation: &str,
        panels: &[T],
        charts: impl Fn(&T) -> C,
    ) -> Self {
        let count = panels.len();
        let mut explanation = explanation.to_owned();
        if count > MAX_PANELS {
            explanation +=
                &format!(" These are {MAX_PANELS} of {count} panels; summary.csv has every point.");
        }
        let indices = (0..MAX_PANELS).map(|step| step * count.saturating_sub(1) / (MAX_PANELS - 1));
        let shown = indices.dedup().filter_map(|index| panels.get(index));
        Self {
            heading: heading.to_owned(),
            explanation,
            charts: shown.flat_map(charts).collect(),
            has_two_columns: false,
        }
    }

    pub(super) fn in_two_columns(mut self) -> Self {
        self.has_two_columns = true;
        self
    }
}
