//! Charts: what they show, apart from how that is drawn.

mod scale;
mod style;
mod svg;
mod text;

pub(super) use scale::{Axis, Scale};
pub(super) use style::Style;

#[derive(Debug, Clone)]
pub(super) struct Chart {
    /// Of its files.
    pub name: String,
    pub title: String,
    pub subtitle: String,
    pub kind: Kind,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// A level to draw a line at, and what it is.
    pub rule: Option<(f64, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Markers with intervals, joined.
    Lines,
    /// The same, not joined.
    Dots,
    /// A line through many values.
    Curve,
    /// Many small dots.
    Cloud,
    /// The data come in pairs: a line with a dot at its end or, if the two are one, a cross.
    Timeline,
}

#[derive(Debug, Clone)]
pub(super) struct Series {
    pub name: String,
    pub style: Style,
    pub data: Vec<Datum>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Datum {
    pub x: f64,
    pub y: f64,
    /// Of `y`.
    pub interval: Option<(f64, f64)>,
    /// Whether a run behind it stalled or failed.
    pub has_trouble: bool,
    /// Whether one was overloaded, distorted, suspended or unsteady.
    pub is_flawed: bool,
}

impl Datum {
    fn is_hollow(&self) -> bool {
        self.has_trouble || self.is_flawed
    }

    pub fn at(x: f64, y: f64) -> Self {
        Self {
            x,
            y,
            ..Self::default()
        }
    }
}

impl Chart {
    fn data(&self) -> impl Iterator<Item = &Datum> {
        self.series.iter().flat_map(|series| &series.data)
    }
}
