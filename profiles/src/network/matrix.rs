//! Round-trip times between sites, from CSV as a spreadsheet saves it.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{ProfileError, Span, document::Document, names};

/// The round-trip time from each site to each.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Matrix {
    /// The names of the rows, and of the columns.
    pub sites: Vec<String>,
    /// By row and column. The diagonal is for two nodes at one site.
    pub rtt: Vec<Vec<Span>>,
}

struct Row {
    line: usize,
    cells: Vec<String>,
}

impl Matrix {
    /// Reads `csv`, which has `lines_before` lines of `document` before it.
    pub(super) fn parse(
        document: &Document,
        csv: &str,
        lines_before: usize,
    ) -> Result<Self, ProfileError> {
        from_rows(&rows(csv, delimiter(csv)))
            .map_err(|(line, cause)| document.error_at(lines_before + line, cause))
    }

    /// The row and column of the site `name`.
    pub(super) fn index_of(&self, name: &str) -> Option<usize> {
        let name = names::fold(name);
        self.sites.iter().position(|site| names::fold(site) == name)
    }

    pub(super) fn to_csv(&self) -> String {
        let mut csv = csv::Writer::from_writer(Vec::new());
        let header = [&[String::new()][..], &self.sites].concat();
        let rows = self.sites.iter().zip(&self.rtt).map(|(site, times)| {
            let times = times.iter().map(|time| time.millis().to_string());
            [site.clone()].into_iter().chain(times).collect()
        });
        for row in [header].into_iter().chain(rows) {
            csv.write_record(row)
                .expect("the rows are equally long, and memory takes them");
        }
        String::from_utf8_lossy(&csv.into_inner().unwrap_or_default()).into_owned()
    }
}

/// Commas are decimal marks where one of the others is on as many lines.
fn delimiter(csv: &str) -> u8 {
    let lines_with = |mark: &u8| {
        csv.lines()
            .filter(|line| line.as_bytes().contains(mark))
            .count()
    };
    [b',', b'|', b'\t', b';']
        .into_iter()
        .max_by_key(lines_with)
        .unwrap_or(b',')
}

/// The table alone: without comments, titles, empty rows, and empty columns at its left.
fn rows(csv: &str, delimiter: u8) -> Vec<Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All);
    let records = reader.from_reader(csv.as_bytes()).into_records().flatten();
    let row = |record: csv::StringRecord| {
        // A record's position is before the blank lines that the reader skips to reach it.
        let (byte, line) = record
            .position()
            .map_or((0, 1), |at| (at.byte(), at.line()));
        let skipped = csv
            .bytes()
            .skip(byte as usize)
            .take_while(|byte| *byte == b'\n')
            .count();
        let mut cells: Vec<_> = record
            .iter()
            .map(|c| c.trim_matches('"').to_owned())
            .collect();
        while cells.last().is_some_and(String::is_empty) {
            cells.pop();
        }
        Row {
            line: line as usize + skipped,
            cells,
        }
    };
    let mut rows: Vec<_> = records.map(row).collect();
    rows.retain(|row| !row.cells.is_empty() && !row.cells[0].starts_with('#'));
    let is_title = |row: &&Row| row.cells.iter().filter(|cell| !cell.is_empty()).count() < 2;
    rows.drain(..rows.iter().take_while(is_title).count());
    let indent = |row: &Row| row.cells.iter().take_while(|cell| cell.is_empty()).count();
    let margin = rows.iter().map(indent).min().unwrap_or(0);
    rows.iter_mut()
        .for_each(|row| drop(row.cells.drain(..margin)));
    rows
}

/// An error is a line and a cause.
fn from_rows(rows: &[Row]) -> Result<Matrix, (usize, String)> {
    let Some((header, rows)) = rows.split_first() else {
        return Err((
            1,
            "expected a row that names two or more sites, then a row for each".into(),
        ));
    };
    if header.cells.iter().all(|cell| time(cell, '.').is_ok()) && !header.cells[0].is_empty() {
        return Err((
            header.line,
            "the first row must name the sites, and each other row begin with one".into(),
        ));
    }
    let mut times = rows.iter().flat_map(|row| &row.cells[1..]);
    let has_decimal_comma =
        times.any(|cell| cell.contains(',') && !could_mark_thousands(cell, ','));
    let decimal_mark = if has_decimal_comma { ',' } else { '.' };
    let is_a_site = |name: &String| rows.iter().any(|row| row.cells[0] == *name);
    let lacks_corner = header.cells.len() == rows.len() && is_a_site(&header.cells[0]);
    let mut matrix = Matrix {
        sites: header.cells[usize::from(!lacks_corner)..].to_vec(),
        rtt: Vec::new(),
    };
    let (count, mut seen) = (matrix.sites.len(), BTreeSet::new());
    if count > 1_000 {
        return Err((
            header.line,
            format!("{count} sites are above the limit of 1000"),
        ));
    }
    if let Some(site) = matrix
        .sites
        .iter()
        .find(|s| s.is_empty() || !seen.insert(names::fold(s)))
    {
        return Err((
            header.line,
            format!("the column {site:?} needs a name of its own"),
        ));
    }

    let mut cells = vec![None; count];
    for row in rows {
        let (site, refuse) = (&row.cells[0], |cause| Err((row.line, cause)));
        match matrix.index_of(site) {
            None => {
                return refuse(format!(
                    "the row {site:?} has no column in line {}",
                    header.line
                ));
            }
            Some(index) if cells[index].is_some() => return refuse(format!("{site} has two rows")),
            Some(_) if row.cells.len() > 1 + count => {
                return refuse(format!("{site} has more times than the {count} sites"));
            }
            Some(index) => {
                let times =
                    (1..=count).map(|at| time(row.cells.get(at).map_or("", |c| c), decimal_mark));
                let times = times
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(|e| (row.line, e))?;
                cells[index] = Some((row.line, times));
            }
        }
    }
    let with_row =
        |(row, site): (Option<_>, _)| row.ok_or((header.line, format!("{site} has no row")));
    let cells = cells.into_iter().zip(&matrix.sites).map(with_row);
    matrix.rtt = complete(&cells.collect::<Result<Vec<_>, _>>()?, &matrix.sites)?;
    Ok(matrix)
}

/// A whole triangle may be left blank, and so may the whole diagonal. A single cell may not.
fn complete(
    rows: &[(usize, Vec<Option<Span>>)],
    sites: &[String],
) -> Result<Vec<Vec<Span>>, (usize, String)> {
    let (cell, all) = (|from: usize, to: usize| rows[from].1[to], || 0..rows.len());
    let is_blank = |part| all().all(|a| all().all(|b| a.cmp(&b) != part || cell(a, b).is_none()));
    let blank_parts = [0, 1, 2]
        .map(|column| column.cmp(&1))
        .map(|p| is_blank(p).then_some(p));
    let time = |from: usize, to: usize| {
        let stand_in = if from == to {
            Some(Span::ZERO)
        } else {
            cell(to, from)
        };
        let time =
            cell(from, to).or(stand_in.filter(|_| blank_parts.contains(&Some(from.cmp(&to)))));
        let cause = || format!("the time from {} to {} is missing", sites[from], sites[to]);
        time.ok_or_else(|| (rows[from].0, cause()))
    };
    all()
        .map(|from| all().map(|to| time(from, to)).collect())
        .collect()
}

fn could_mark_thousands(cell: &str, mark: char) -> bool {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    cell.split_once(mark)
        .is_some_and(|(whole, rest)| whole != "0" && digits(rest) == 3)
}

/// A bare number is milliseconds.
fn time(cell: &str, decimal_mark: char) -> Result<Option<Span>, String> {
    if ["", "-", "–", "—", "na", "n/a", "#n/a"].contains(&cell.to_lowercase().as_str()) {
        return Ok(None);
    }
    if could_mark_thousands(cell, if decimal_mark == ',' { '.' } else { ',' }) {
        return Err(format!(
            "{cell:?} could have thousands or decimals; write 1200 or 1{decimal_mark}2"
        ));
    }
    let text = cell.replace(',', ".");
    match text.parse::<f64>() {
        Ok(millis @ 0.0..=1e9) => Ok(Some(Span(Duration::from_nanos(
            (millis * 1e6).round() as u64
        )))),
        _ => text.parse().map(Some).map_err(|error| format!("{error}")),
    }
}
