//! Writes to the terminal, or to whatever stands in for it.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    time::Duration,
};

use loss_experiments::LabError;
pub use loss_experiments::report::{counted, figure, grouped};
use serde::Serialize;

/// Writes to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), LabError> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(LabError::Failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<(), LabError> {
    print(&(serde_json::to_string_pretty(value).map_err(io::Error::from)? + "\n"))
}

/// Prints `value` as JSON, or else its `text`.
pub fn show(
    json: bool,
    value: &impl Serialize,
    text: impl FnOnce() -> String,
) -> Result<(), LabError> {
    if json {
        print_json(value)
    } else {
        print(&text())
    }
}

/// Writes a line to stderr, if anyone is still there.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Lines up `rows` in columns: the first `text_columns` to the left, the others to the right.
pub fn table(rows: &[Vec<String>], text_columns: usize) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| match width(column) {
                width if column < text_columns => format!("{cell:<width$}"),
                width => format!("{cell:>width$}"),
            });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn warnings(all: &[impl Display]) -> String {
    all.iter()
        .map(|warning| format!("warning: {warning}\n"))
        .collect()
}

pub fn note_warnings(all: &[impl Display]) {
    all.iter()
        .for_each(|warning| note(&format!("warning: {warning}")));
}

/// To the nearest second, or minute if that is more to the point.
pub fn time(time: Duration) -> String {
    match time.as_secs_f64().round() as u64 {
        seconds @ ..100 => format!("{seconds} s"),
        seconds @ ..600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ ..3_570 => format!("{} min", (seconds + 30) / 60),
        seconds => format!(
            "{} h {} min",
            (seconds + 30) / 3_600,
            (seconds + 30) / 60 % 60
        ),
    }
}
