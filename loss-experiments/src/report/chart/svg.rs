//! Draws a chart. Title, plot, axis and legend each get a band of their own, so none covers another.

use maud::{Markup, html};

use super::{
    Chart, Datum, Kind, Series,
    scale::{Fitted, Scale},
    text::{width, wrap},
};

/// On a screen.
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

struct Plot {
    /// Of the whole chart.
    width: f64,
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

fn widest_label(axis: &Fitted) -> f64 {
    let widths = axis.ticks.iter().map(|(_, label)| width(label, SIZE));
    widths.fold(0.0, f64::max)
}

fn with_scale(label: &str, axis: &Fitted) -> String {
    format!("{label}{}", if axis.is_log { ", log" } else { "" })
}

impl Plot {
    fn new(chart: &Chart, width: f64, top: f64) -> Self {
        let xs: Vec<_> = chart.data().map(|datum| datum.x).collect();
        let mut ys: Vec<_> = chart.data().map(|datum| datum.y).collect();
        if let Some((level, _)) = chart.rule {
            ys.push(level);
        }
        let intervals = chart.data().filter_map(|datum| datum.interval);
        let max_interval = intervals.map(|(_, high)| high).fold(0.0, f64::max);
        let x = chart.x.fit(&xs, 0.0);
        let y = chart.y.fit(&ys, max_interval);
        let left = tenths(MARGIN + LINE + widest_label(&y) + 10.0);
        Self {
            left,
            width,
            right: width - 30.0,
            top,
            bottom: top + PLOT_HEIGHT,
            x,
            y,
        }
    }

    fn x_of(&self, value: f64) -> f64 {
        tenths(self.left + self.x.position(value) * (self.right - self.left))
    }

    fn y_of(&self, value: f64) -> f64 {
        tenths(self.bottom - self.y.position(value) * PLOT_HEIGHT)
    }

    /// The labels that have room, each with its x and its lines.
    fn x_labels(&self) -> Vec<(f64, Vec<String>)> {
        let ticks = &self.x.ticks;
        let gaps = ticks
            .windows(2)
            .map(|it| self.x_of(it[1].0) - self.x_of(it[0].0));
        let gap = gaps.fold(self.width / 2.0, f64::min);
        let has_words = ticks.iter().any(|it| it.1.contains(char::is_alphabetic));
        let widest = widest_label(&self.x);
        let needed = if has_words { widest.min(40.0) } else { widest } + 4.0;
        let every = (needed / gap.max(0.1)).ceil().max(1.0);
        let mut labels = Vec::new();
        for (value, text) in ticks.iter().step_by(every as usize) {
            let x = self.x_of(*value);
            if has_words {
                let room = (every * gap - 3.0).min(2.0 * x.min(self.width - x));
                labels.push((x, wrap(text, SIZE, room, 3)));
            } else {
                labels.push((x, vec![text.clone()]));
            }
        }
        labels
    }

    fn frame(&self, y_label: &str) -> Markup {
        let every = (self.y.ticks.len() as f64 * LINE / PLOT_HEIGHT).ceil() as usize;
        html! {
            path d={ @for (value, _) in &self.y.ticks { "M" (self.left) " " (self.y_of(*value)) "H" (self.right) } }
                stroke="#e4e4e4" {}
            path d={
                "M" (self.left) " " (self.top) "V" (self.bottom) "H" (self.right)
                @for (value, _) in &self.x.ticks { "M" (self.x_of(*value)) " " (self.bottom) "v4" }
            } stroke=(FAINT) fill="none" {}
            @for (value, label) in self.y.ticks.iter().step_by(every.max(1)) {
                text x=(self.left - 6.0) y=(tenths(self.y_of(*value) + 4.0)) text-anchor="end" { (label) }
            }
            text transform={ "translate(" (MARGIN + 10.0) " " ((self.top + self.bottom) / 2.0) ") rotate(-90)" }
                text-anchor="middle" { (y_label) }
        }
    }

    /// `shift` keeps the intervals of several series at one value apart.
    fn series(&self, kind: Kind, series: &Series, shift: f64) -> Markup {
        let x_of = |datum: &Datum| tenths(self.x_of(datum.x) + shift);
        let at = |datum: &Datum| format!("{} {}", x_of(datum), self.y_of(datum.y));
        let style = series.style;
        let coordinates: Vec<_> = series.data.iter().map(at).collect();
        let has_markers = matches!(kind, Kind::Lines | Kind::Dots)
            || (kind == Kind::Curve && coordinates.len() == 1);
        html! {
            g.series stroke=(style.colour) fill="none" {
                @if kind == Kind::Scatter {
                    path d={ "M" (coordinates.join("h0M")) "h0" } stroke-width="3" stroke-linecap="round" opacity="0.85" {}
                } @else if kind == Kind::Timeline {
                    @for pair in coordinates.chunks_exact(2) {
                        @let mark = if pair[0] == pair[1] { CROSS } else { DOT };
                        path d={ "M" (pair[0]) "L" (pair[1]) (mark) } stroke-width="1.3"
                            stroke-dasharray=[(pair[0] != pair[1]).then_some(style.dashes)] {}
                    }
                } @else if kind != Kind::Dots {
                    path d={ "M" (coordinates.join("L")) } stroke-width="1.6" stroke-dasharray=(style.dashes) stroke-linejoin="round" {}
                }
                @if has_markers {
                    @for datum in &series.data {
                        @if let Some(interval) = datum.interval {
                            path d=(self.error_bar(x_of(datum), interval)) {}
                        }
                        path d={ "M" (at(datum)) (style.marker) } fill=(if datum.is_hollow() { "#fff" } else { style.colour }) {}
                    }
                }
            }
        }
    }

    /// An end that is out of view has no cap.
    fn error_bar(&self, x: f64, (low, high): (f64, f64)) -> String {
        let low = self.y_of(low);
        let high = self.y_of(high);
        let mut path = format!("M{x} {low}V{high}");
        for y in [low, high] {
            if self.top < y && y < self.bottom {
                path += &format!("M{} {y}h5", tenths(x - 2.5));
            }
        }
        path
    }
}

impl Chart {
    pub fn to_svg(&self) -> Markup {
        self.to_svg_of_width(WIDTH)
    }

    pub(super) fn to_svg_of_width(&self, width: f64) -> Markup {
        let room = width - 2.0 * MARGIN;
        // Bold is wider.
        let title = wrap(&self.title, 1.12 * TITLE_SIZE, room, 2);
        let subtitle = wrap(&self.subtitle, SIZE, room, 7);
        let line_at = |index: usize| MARGIN + 13.0 + (LINE + 1.0) * index as f64;
        let plot = Plot::new(self, width, line_at(title.len() + subtitle.len()) + 2.0);

        let x_labels = plot.x_labels();
        let line_counts = x_labels.iter().map(|(_, lines)| lines.len());
        let tick_lines = line_counts.max().unwrap_or(1);
        let below = |line: usize| plot.bottom + 3.0 + LINE * line as f64;
        let (legend, height) = self.legend(width, below(tick_lines + 2) + 8.0);
        let x_label = with_scale(&self.x.label, &plot.x);
        let x_label = wrap(&x_label, SIZE, plot.right - plot.left, 1).concat();
        html! {
            svg xmlns="http://www.w3.org/2000/svg" data-figure=(self.name) role="img" width=(width) height=(height)
                viewBox={ "0 0 " (width) " " (height) } font-family="Helvetica, Arial, sans-serif" font-size=(SIZE) fill=(INK) {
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

    /// How far series number `index` is moved sideways, where all series share their x values.
    fn shift(&self, index: usize, plot: &Plot) -> f64 {
        if !matches!(self.x.scale, Scale::Steps(_) | Scale::Marked(_)) {
            return 0.0;
        }
        let count = self.series.len() as f64;
        let max_gap = if self.kind == Kind::Dots { 12.0 } else { 3.0 };
        let room = (plot.right - plot.left) / plot.x.ticks.len() as f64 * 0.6;
        (index as f64 - (count - 1.0) / 2.0) * (room / count).min(max_gap)
    }

    /// The legend from the baseline `y` on, and the height of the chart with it.
    fn legend(&self, chart_width: f64, mut y: f64) -> (Markup, f64) {
        const SAMPLE: f64 = 26.0;
        let mut entries = Vec::new();
        for series in &self.series {
            entries.push((series.name.as_str(), self.sample(series)));
        }
        if self.data().any(Datum::is_hollow) {
            let sample = html! { circle cx="10" r="3.5" fill="#fff" stroke=(INK) {} };
            entries.push(("hollow: a run stalled, broke or is flawed", sample));
        }
        if let Some((_, name)) = &self.rule {
            let sample = html! { path d="M0 0h20" stroke=(FAINT) stroke-dasharray="4 3" {} };
            entries.push((name, sample));
        }
        let mut x = MARGIN;
        let mut drawn = Vec::new();
        for (name, sample) in entries {
            let lines = wrap(name, SIZE, chart_width - 2.0 * MARGIN - SAMPLE, 2);
            let length = SAMPLE + width(name, SIZE);
            if x > MARGIN && x + length > chart_width - MARGIN {
                x = MARGIN;
                y += LINE;
            }
            drawn.push(html! {
                g transform={ "translate(" (tenths(x)) " " (y - 4.0) ")" } { (sample) }
                @for (index, line) in lines.iter().enumerate() {
                    text x=(tenths(x + SAMPLE)) y=(y + LINE * index as f64) { (line) }
                }
            });
            x = x + length + 8.0;
            y += LINE * lines.len().saturating_sub(1) as f64;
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
                Kind::Scatter => circle cx="10" r="2" fill=(style.colour) {},
                Kind::Timeline => {
                    @let is_cross = matches!(data[..], [first, second, ..] if first == second);
                    path d={ @if is_cross { "M10 0" (CROSS) } @else { "M0 0h18" (DOT) } } stroke=(style.colour) stroke-width="1.3"
                        stroke-dasharray=[(!is_cross).then_some(style.dashes)] {}
                },
                Kind::Curve => {},
            }
        }
    }
}
