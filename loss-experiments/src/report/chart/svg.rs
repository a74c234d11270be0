//! Draws a chart. Title, plot, axis and legend each get a band of their own, so none covers another.

use maud::{Markup, html};

use super::{
    Chart, Datum, Kind, Series,
    scale::Fitted,
    text::{width, wrap},
};

const WIDTH: f64 = 440.0;
const PLOT_HEIGHT: f64 = 200.0;
const MARGIN: f64 = 8.0;
const SIZE: f64 = 12.0;
const TITLE_SIZE: f64 = 14.0;
const LINE: f64 = 16.0;
const CROSS: &str = "m-4-4l8 8m0-8l-8 8";
const DOT: &str = "m-1.2 0a1.2 1.2 0 1 0 2.4 0a1.2 1.2 0 1 0-2.4 0";
const INK: &str = "#222";
const FAINT: &str = "#555";

/// The plot's rectangle, and the axes along it.
struct Plot {
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
    x: Fitted,
    y: Fitted,
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

impl Plot {
    fn new(chart: &Chart, top: f64) -> Self {
        let xs: Vec<_> = chart.data().map(|datum| datum.x).collect();
        let ys: Vec<_> = chart
            .data()
            .map(|datum| datum.y)
            .chain(chart.rule.as_ref().map(|it| it.0))
            .collect();
        let reach = chart
            .data()
            .filter_map(|datum| datum.interval)
            .map(|it| it.1)
            .fold(0.0, f64::max);
        let (x, y) = (chart.x.fit(&xs, 0.0), chart.y.fit(&ys, reach));
        let widest = y
            .ticks
            .iter()
            .map(|(_, label)| width(label, SIZE))
            .fold(0.0, f64::max);
        let left = tenths(MARGIN + LINE + widest + 10.0);
        Self {
            left,
            right: WIDTH - 30.0,
            top,
            bottom: top + PLOT_HEIGHT,
            x,
            y,
        }
    }

    fn x_of(&self, value: f64) -> f64 {
        tenths(self.left + self.x.place(value) * (self.right - self.left))
    }

    fn y_of(&self, value: f64) -> f64 {
        tenths(self.bottom - self.y.place(value) * PLOT_HEIGHT)
    }

    /// The labels that have room, each with its place and its lines.
    fn x_labels(&self) -> Vec<(f64, Vec<String>)> {
        let places: Vec<_> = self
            .x
            .ticks
            .iter()
            .map(|(value, _)| self.x_of(*value))
            .collect();
        let gap = places
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .fold(WIDTH / 2.0, f64::min);
        let widest = self
            .x
            .ticks
            .iter()
            .map(|(_, label)| width(label, SIZE))
            .fold(0.0, f64::max);
        let is_numeric = self
            .x
            .ticks
            .iter()
            .all(|(_, label)| !label.contains(char::is_alphabetic));
        let wanted = if is_numeric { widest } else { widest.min(40.0) } + 4.0;
        let every = (wanted / gap.max(0.1)).ceil().max(1.0);
        let label = |(at, (_, text)): (f64, &(f64, String))| {
            let room = (every * gap - 3.0).min(2.0 * at.min(WIDTH - at));
            (
                at,
                if is_numeric {
                    vec![text.clone()]
                } else {
                    wrap(text, SIZE, room, 3)
                },
            )
        };
        places
            .into_iter()
            .zip(&self.x.ticks)
            .step_by(every as usize)
            .map(label)
            .collect()
    }

    fn frame(&self, y_label: &str) -> Markup {
        let Self {
            left,
            right,
            top,
            bottom,
            ..
        } = *self;
        let grid: String = self
            .y
            .ticks
            .iter()
            .map(|(at, _)| format!("M{left} {}H{right}", self.y_of(*at)))
            .collect();
        let ticks: String = self
            .x
            .ticks
            .iter()
            .map(|(at, _)| format!("M{} {bottom}v4", self.x_of(*at)))
            .collect();
        let every = (self.y.ticks.len() as f64 * LINE / PLOT_HEIGHT).ceil() as usize;
        html! {
            path d=(grid) stroke="#e4e4e4" {}
            path d={ "M" (left) " " (top) "V" (bottom) "H" (right) (ticks) } stroke=(FAINT) fill="none" {}
            @for (value, label) in self.y.ticks.iter().step_by(every.max(1)) {
                text x=(left - 6.0) y=(tenths(self.y_of(*value) + 4.0)) text-anchor="end" { (label) }
            }
            text transform={ "translate(" (MARGIN + 10.0) " " ((top + bottom) / 2.0) ") rotate(-90)" }
                text-anchor="middle" { (y_label) }
        }
    }

    /// `shift` keeps the intervals of several series at one value apart.
    fn series(&self, kind: Kind, series: &Series, shift: f64) -> Markup {
        let x_of = |datum: &Datum| tenths(self.x_of(datum.x) + shift);
        let at = |datum: &Datum| format!("{} {}", x_of(datum), self.y_of(datum.y));
        let (style, places) = (series.style, series.data.iter().map(at).collect::<Vec<_>>());
        let has_markers =
            matches!(kind, Kind::Lines | Kind::Dots) || (kind == Kind::Curve && places.len() == 1);
        html! {
            g.series stroke=(style.colour) fill="none" {
                @if kind == Kind::Cloud {
                    path d={ "M" (places.join("h0M")) "h0" } stroke-width="3" stroke-linecap="round" opacity="0.6" {}
                } @else if kind == Kind::Timeline {
                    @for pair in places.chunks_exact(2) {
                        @let mark = if pair[0] == pair[1] { CROSS } else { DOT };
                        path d={ "M" (pair[0]) "L" (pair[1]) (mark) } stroke-width="1.3" {}
                    }
                } @else if kind != Kind::Dots {
                    path d={ "M" (places.join("L")) } stroke-width="1.6" stroke-dasharray=(style.dashes) stroke-linejoin="round" {}
                }
                @for (datum, place) in series.data.iter().zip(&places).filter(|_| has_markers) {
                    @if let Some(interval) = datum.interval {
                        path d=(self.error_bar(x_of(datum), interval)) {}
                    }
                    path d={ "M" (place) (style.marker) } fill=(if datum.is_hollow() { "#fff" } else { style.colour }) {}
                }
            }
        }
    }

    /// An end that is out of view has no cap.
    fn error_bar(&self, x: f64, (low, high): (f64, f64)) -> String {
        let (low, high) = (self.y_of(low), self.y_of(high));
        let in_view = [low, high]
            .into_iter()
            .filter(|y| self.top < *y && *y < self.bottom);
        let caps: String = in_view
            .map(|y| format!("M{} {y}h5", tenths(x - 2.5)))
            .collect();
        format!("M{x} {low}V{high}{caps}")
    }
}

impl Chart {
    pub fn to_svg(&self) -> Markup {
        let room = WIDTH - 2.0 * MARGIN;
        // Bold is wider.
        let title = wrap(&self.title, 1.12 * TITLE_SIZE, room, 2);
        let subtitle = wrap(&self.subtitle, SIZE, room, 7);
        let line_at = |index: usize| MARGIN + 13.0 + (LINE + 1.0) * index as f64;
        let plot = Plot::new(self, line_at(title.len() + subtitle.len()) + 2.0);

        let x_labels = plot.x_labels();
        let tick_lines = x_labels
            .iter()
            .map(|(_, lines)| lines.len())
            .max()
            .unwrap_or(1);
        let below = |line: usize| plot.bottom + 3.0 + LINE * line as f64;
        let (legend, height) = self.legend(below(tick_lines + 2) + 8.0);
        let with_scale = |label: &str, axis: &Fitted| {
            format!("{label}{}", if axis.is_log { ", log" } else { "" })
        };
        let x_label = wrap(
            &with_scale(&self.x.label, &plot.x),
            SIZE,
            plot.right - plot.left,
            1,
        )
        .concat();
        html! {
            svg xmlns="http://www.w3.org/2000/svg" data-figure=(self.name) role="img" width=(WIDTH) height=(height)
                viewBox={ "0 0 " (WIDTH) " " (height) } font-family="Helvetica, Arial, sans-serif" font-size=(SIZE) fill=(INK) {
                title { (self.title) ": " (self.subtitle) }
                rect width="100%" height="100%" fill="#fff" {}
                @for (index, line) in title.iter().enumerate() {
                    text x=(MARGIN) y=(line_at(index)) font-size=(TITLE_SIZE) font-weight="bold" { (line) }
                }
                @for (index, line) in subtitle.iter().enumerate() {
                    text x=(MARGIN) y=(line_at(title.len() + index)) fill=(FAINT) { (line) }
                }
                (plot.frame(&with_scale(&self.y.label, &plot.y)))
                @for (x, lines) in &x_labels {
                    @for (index, line) in lines.iter().enumerate() {
                        text x=(x) y=(below(index + 1) + 1.0) text-anchor="middle" { (line) }
                    }
                }
                text x=(tenths((plot.left + plot.right) / 2.0)) y=(below(tick_lines + 1) + 4.0) text-anchor="middle" { (x_label) }
                @if let Some((level, _)) = &self.rule {
                    path d={ "M" (plot.left) " " (plot.y_of(*level)) "H" (plot.right) } stroke=(FAINT) stroke-dasharray="4 3" {}
                }
                @for (index, series) in self.series.iter().enumerate() {
                    (plot.series(self.kind, series, self.shift(index, &plot)))
                }
                (legend)
            }
        }
    }

    fn shift(&self, index: usize, plot: &Plot) -> f64 {
        let (count, most) = (
            self.series.len() as f64,
            if self.kind == Kind::Dots { 12.0 } else { 3.0 },
        );
        let room = (plot.right - plot.left) / plot.x.ticks.len() as f64 * 0.6;
        let is_at_set_values = matches!(
            self.x.scale,
            super::Scale::Steps(_) | super::Scale::Marked(_)
        );
        if is_at_set_values {
            (index as f64 - (count - 1.0) / 2.0) * (room / count).min(most)
        } else {
            0.0
        }
    }

    /// The legend from the baseline `y` on, and where the chart then ends.
    fn legend(&self, mut y: f64) -> (Markup, f64) {
        const SAMPLE: f64 = 26.0;
        let mut entries: Vec<_> = self
            .series
            .iter()
            .map(|series| (series.name.as_str(), self.sample(series)))
            .collect();
        if self.data().any(Datum::is_hollow) {
            entries.push((
                "hollow: a run stalled, broke or is flawed",
                html! { circle cx="10" r="3.5" fill="#fff" stroke=(INK) {} },
            ));
        }
        if let Some((_, name)) = &self.rule {
            entries.push((
                name,
                html! { path d="M0 0h20" stroke=(FAINT) stroke-dasharray="4 3" {} },
            ));
        }
        let (mut x, mut drawn) = (MARGIN, Vec::new());
        for (name, sample) in entries {
            let lines = wrap(name, SIZE, WIDTH - 2.0 * MARGIN - SAMPLE, 2);
            let length = SAMPLE + width(name, SIZE);
            if x > MARGIN && x + length > WIDTH - MARGIN {
                (x, y) = (MARGIN, y + LINE);
            }
            drawn.push(html! {
                g transform={ "translate(" (tenths(x)) " " (y - 4.0) ")" } { (sample) }
                @for (index, line) in lines.iter().enumerate() {
                    text x=(tenths(x + SAMPLE)) y=(y + LINE * index as f64) { (line) }
                }
            });
            (x, y) = (
                x + length + 8.0,
                y + LINE * lines.len().saturating_sub(1) as f64,
            );
        }
        (html! { @for entry in drawn { (entry) } }, y + MARGIN + 2.0)
    }

    fn sample(&self, Series { style, data, .. }: &Series) -> Markup {
        html! {
            @if matches!(self.kind, Kind::Lines | Kind::Curve) {
                path d="M0 0h20" stroke=(style.colour) stroke-width="1.6" stroke-dasharray=(style.dashes) {}
            }
            @match self.kind {
                Kind::Lines | Kind::Dots => path d={ "M10 0" (style.marker) } fill=(style.colour) {},
                Kind::Cloud => circle cx="10" r="2" fill=(style.colour) {},
                Kind::Timeline => {
                    @let is_cross = matches!(data[..], [first, second, ..] if (first.x, first.y) == (second.x, second.y));
                    path d={ @if is_cross { "M10 0" (CROSS) } @else { "M0 0h18" (DOT) } } stroke=(style.colour) stroke-width="1.3" {}
                },
                Kind::Curve => {},
            }
        }
    }
}
