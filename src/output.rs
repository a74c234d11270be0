//! Writes text, tables and JSON to stdout, and notes to stderr.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    time::Duration,
};

use loss_experiments::LabError;
pub use loss_experiments::numbers::{counted, figure, grouped};
use serde::Serialize;

/// Writes to stdout. A reader that closes the pipe, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), LabError> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(LabError::Failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<(), LabError> {
    print(&(serde_json::to_string_pretty(value).map_err(io::Error::from)? + "\n"))
}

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

/// Writes a line to stderr. There is nowhere to report that this failed.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Lines up `rows` in columns: the first `text_columns` to the left, the others to the right.
pub fn table(rows: &[Vec<String>], text_columns: usize) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate() {
            let width = width(column);
            if column < text_columns {
                line += &format!("{cell:<width$}  ");
            } else {
                line += &format!("{cell:>width$}  ");
            }
        }
        text += line.trim_end();
        text += "\n";
    }
    text
}

pub fn row(cells: &[&str]) -> Vec<String> {
    cells.iter().map(ToString::to_string).collect()
}

pub fn warnings(all: &[impl Display]) -> String {
    all.iter()
        .map(|warning| format!("warning: {warning}\n"))
        .collect()
}

pub fn note_warnings(all: &[impl Display]) {
    for warning in all {
        note(&format!("warning: {warning}"));
    }
}

/// To the nearest second, or from ten minutes on to the nearest minute.
pub fn time(time: Duration) -> String {
    let seconds = time.as_secs_f64().round() as u64;
    let minutes = (seconds + 30) / 60;
    match seconds {
        ..100 => format!("{seconds} s"),
        100..600 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ if minutes < 60 => format!("{minutes} min"),
        _ => format!("{} h {} min", minutes / 60, minutes % 60),
    }
}
