//! Charts: what they show, and how that is drawn.

mod pdf;
mod scale;
mod style;
mod svg;
mod text;

pub(crate) use scale::{Axis, Scale};
pub(crate) use style::Style;

#[derive(Debug, Clone)]
pub(crate) struct Chart {
    /// The stem of its file names.
    pub name: String,
    pub title: String,
    pub subtitle: String,
    pub kind: Kind,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// The y value of a horizontal reference line, and its label.
    pub rule: Option<(f64, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Markers with intervals, joined.
    Lines,
    /// The same, not joined.
    Dots,
    /// A line through many values.
    Curve,
    /// Many small dots.
    Scatter,
    /// The data come in pairs: a line with a dot at its end or, if the two are equal, a cross.
    Timeline,
}

#[derive(Debug, Clone)]
pub(crate) struct Series {
    pub name: String,
    pub style: Style,
    pub data: Vec<Datum>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Datum {
    pub x: f64,
    pub y: f64,
    pub interval: Option<(f64, f64)>,
    /// Whether a run behind it stalled or failed.
    pub ended_badly: bool,
    /// Whether one was overloaded, distorted, suspended or unsteady.
    pub is_flawed: bool,
}

impl Datum {
    fn is_hollow(&self) -> bool {
        self.ended_badly || self.is_flawed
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
