//! Colour-blind-safe colours. Markers and dashes tell the series apart in grey too.

/// Okabe and Ito's, with their yellow darkened to show on white.
const DISTINCT: [&str; 8] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9", "#8f8500",
];
/// Viridis, without its lightest end: for values that have an order.
const ORDERED: [&str; 8] = [
    "#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#a0c431",
];
/// Around the origin: a circle, a square, triangles and a diamond.
const MARKERS: [&str; 5] = [
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3.1-3.1h6.2v6.2h-6.2z",
    "m0-4.2l4 7h-8z",
    "m0-4.4l4.4 4.4l-4.4 4.4l-4.4-4.4z",
    "m0 4.2l4-7h-8z",
];
const DASHES: [&str; 7] = [
    "none",
    "6 2.5",
    "1.5 2",
    "6 2 1.5 2",
    "3 3",
    "11 3",
    "6 2 1.5 2 1.5 2",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Style {
    pub colour: &'static str,
    pub marker: &'static str,
    pub dashes: &'static str,
}

impl Style {
    /// One for each slot. The three lists differ in length, so no combination comes again soon.
    pub fn distinct(slot: usize) -> Self {
        Self {
            colour: DISTINCT[slot % DISTINCT.len()],
            marker: MARKERS[slot % MARKERS.len()],
            dashes: DASHES[slot % DASHES.len()],
        }
    }

    /// For the value at `index` of `count`, in rising order.
    pub fn ordered(index: usize, count: usize) -> Self {
        let shade = index * (ORDERED.len() - 1) / count.saturating_sub(1).max(1);
        Self {
            colour: ORDERED[shade],
            marker: MARKERS[index % MARKERS.len()],
            dashes: DASHES[index % DASHES.len()],
        }
    }
}
