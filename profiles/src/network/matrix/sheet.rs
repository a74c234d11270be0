//! Finds the table in a CSV file: its delimiter, the row and the column that name the sites, and
//! the text around it.

use std::collections::BTreeSet;

use super::{
    MAX_SITES, Refusal, json,
    number::is_number,
    pairs::{Pair, Square},
};
use crate::{document::Document, names::fold, units::time_unit};

const SHAPE: &str = "expected a row that names two or more sites, then a row for each";
/// How far down the header is looked for, and how far right the rows' names.
const MAX_TITLE_ROWS: usize = 32;
const MAX_LEADING_COLUMNS: usize = 4;

pub(super) struct Sheet {
    pub delimiter: u8,
    /// The rows above the table.
    pub titles: Vec<String>,
    /// The rows that begin with `#`.
    pub comments: Vec<String>,
    /// Its name is the corner, and its cells name the columns.
    pub header: Row,
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    pub line: usize,
    pub name: String,
    pub cells: Vec<String>,
    /// The line of each cell, if they are from a list of pairs.
    cell_lines: Vec<usize>,
}

impl Row {
    pub fn line_of(&self, column: usize) -> usize {
        self.cell_lines.get(column).copied().unwrap_or(self.line)
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

struct Record {
    line: usize,
    cells: Vec<String>,
}

impl Record {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn indent(&self) -> usize {
        self.cells.iter().take_while(|cell| cell.is_empty()).count()
    }

    fn is_title(&self) -> bool {
        self.cells.iter().filter(|cell| !cell.is_empty()).count() < 2
    }

    fn text(&self) -> String {
        self.cells[self.indent()..].join(", ")
    }
}

#[derive(Clone, Copy)]
struct Layout {
    header: usize,
    name_column: usize,
    /// The number of rows that have a column of the same name.
    sites: usize,
}

impl Sheet {
    pub fn parse(csv: &str) -> Result<Self, Refusal> {
        if Document::is_json(csv) {
            return Self::of_pairs(&json::pairs(csv)?, "", b',');
        }
        // Of delimiters that find as many sites, and are on as many lines, the last wins: a comma
        // may be a decimal mark.
        let readings = [b',', b'|', b'\t', b';']
            .into_iter()
            .filter(|delimiter| csv.as_bytes().contains(delimiter))
            .filter_map(|delimiter| {
                let (comments, records): (Vec<_>, Vec<_>) = records(csv, delimiter)
                    .into_iter()
                    .partition(|record| record.cells[0].starts_with('#'));
                let (layout, records) = find_table(records)?;
                Some((delimiter, layout, comments, records))
            });
        let (delimiter, layout, comments, records) = readings
            .max_by_key(|(delimiter, layout, ..)| (layout.sites, lines_with(csv, *delimiter)))
            .ok_or((1, SHAPE.to_owned()))?;

        let (titles, table) = records.split_at(layout.header);
        let titles = titles.iter().map(Record::text).collect();
        let comments = comments.iter().map(Record::text).collect();
        if is_list_of_pairs(table, layout) {
            let (heading, pairs) = read_pairs(table, layout.name_column)?;
            return Ok(Self {
                titles,
                comments,
                ..Self::of_pairs(&pairs, heading, delimiter)?
            });
        }
        check_shape(table, layout)?;
        let header = &table[0];
        let row = |record: &Record| Row {
            line: record.line,
            name: record.cell(layout.name_column).to_owned(),
            cells: Vec::from_iter(record.cells.iter().skip(layout.name_column + 1).cloned()),
            cell_lines: Vec::new(),
        };
        let body = table[1..].iter().filter(|it| it.cells != header.cells);
        let rows: Vec<_> = body.map(row).collect();
        Ok(Self {
            delimiter,
            titles,
            comments,
            header: header_row(header, layout.name_column, &rows),
            rows,
        })
    }

    /// `heading` names the times, as the corner of a matrix does.
    fn of_pairs(pairs: &[Pair], heading: &str, delimiter: u8) -> Result<Self, Refusal> {
        let Square { sites, cells } = Square::of(pairs)?;
        let row = |(name, cells): (&String, Vec<(usize, String)>)| {
            let (cell_lines, cells): (Vec<_>, _) = cells.into_iter().unzip();
            Row {
                line: cell_lines[0],
                name: name.clone(),
                cells,
                cell_lines,
            }
        };
        Ok(Self {
            delimiter,
            titles: Vec::new(),
            comments: Vec::new(),
            rows: sites.iter().zip(cells).map(row).collect(),
            header: Row {
                line: 1,
                name: heading.to_owned(),
                cells: sites,
                cell_lines: Vec::new(),
            },
        })
    }
}

/// The heading of the times, if there is one, and the pairs.
fn read_pairs(table: &[Record], from: usize) -> Result<(&str, Vec<Pair>), Refusal> {
    let time = from + 2;
    let (heading, records) = match table[0].cell(time) {
        cell if is_number(cell) => ("", table),
        heading => (heading, &table[1..]),
    };
    let mut pairs = Vec::new();
    for record in records {
        if record
            .cells
            .iter()
            .skip(time + 1)
            .any(|cell| is_number(cell))
        {
            let cause = "this pair has several numbers; keep one column of times, after the sites";
            return Err((record.line, cause.to_owned()));
        }
        if record.is_title() || (!heading.is_empty() && record.cell(time) == heading) {
            continue;
        }
        pairs.push(Pair {
            line: record.line,
            from: record.cell(from).to_owned(),
            to: record.cell(from + 1).to_owned(),
            time: record.cell(time).to_owned(),
        });
    }
    Ok((heading, pairs))
}

/// The rows' names come before their times, or else in the last column.
fn find_table(records: Vec<Record>) -> Option<(Layout, Vec<Record>)> {
    let layout = Layout::find(&records)?;
    let width = records.iter().map(|record| record.cells.len()).max()?;
    let has_pairs = is_list_of_pairs(&records[layout.header..], layout);
    if layout.sites > 0 || has_pairs || width > MAX_SITES + 1 {
        return Some((layout, records));
    }
    let last_first = |record: &Record| {
        let others = record.cells.iter().take(width - 1).cloned();
        let cells = [record.cell(width - 1).to_owned()]
            .into_iter()
            .chain(others);
        Record {
            line: record.line,
            cells: cells.collect(),
        }
    };
    let rotated: Vec<_> = records.iter().map(last_first).collect();
    match Layout::find(&rotated) {
        Some(other) if other.sites > 1 => Some((other, rotated)),
        _ => Some((layout, records)),
    }
}

impl Layout {
    /// The first row of several cells is the header, unless another names more of the rows.
    fn find(records: &[Record]) -> Option<Self> {
        let first = records.iter().position(|record| !record.is_title())?;
        let margin = records[first..].iter().map(Record::indent).min()?;
        let layout = |header: usize, name_column: usize| {
            // Sites may be numbered, but only the plain layout tells their names from times.
            let allows_numbers = header == first && name_column == margin;
            let cells = records[header].cells.iter().skip(name_column);
            let columns: BTreeSet<_> = cells
                .take(MAX_SITES)
                .filter(|cell| allows_numbers || !is_number(cell))
                .flat_map(|cell| [fold(cell), fold(split_unit(cell).0)])
                .filter(|name| !name.is_empty())
                .collect();
            let below = records[header + 1..].iter().take(MAX_SITES);
            let names: BTreeSet<_> = below.map(|record| fold(record.cell(name_column))).collect();
            Self {
                header,
                name_column,
                sites: names.intersection(&columns).count(),
            }
        };
        let mut best = layout(first, margin);
        if best.sites < 2 && is_list_of_pairs(&records[first..], Self { sites: 0, ..best }) {
            return Some(Self { sites: 0, ..best });
        }
        for header in (first..records.len()).take(MAX_TITLE_ROWS) {
            if records[header].is_title() {
                continue;
            }
            for name_column in margin..=margin + MAX_LEADING_COLUMNS {
                let other = layout(header, name_column);
                if other.sites > best.sites.max(1) {
                    best = other;
                }
            }
            if best.sites > 1 {
                break;
            }
        }
        Some(best)
    }
}

/// Refuses a table of times that is not a matrix with named sites.
fn check_shape(table: &[Record], layout: Layout) -> Result<(), Refusal> {
    let header = &table[0];
    let names = &header.cells[layout.name_column.min(header.cells.len())..];
    if names.iter().all(|cell| is_number(cell)) {
        let cause = "the first row must name the sites, and each other row begin with one";
        return Err((header.line, cause.to_owned()));
    }
    let columns = names.len() - 1;
    if columns > MAX_SITES {
        let cause = format!("{columns} sites are above the limit of {MAX_SITES}");
        return Err((header.line, cause));
    }
    Ok(())
}

/// Whether `header` has `from` and `to`, or the like, from `column` on.
fn names_ends(header: &Record, column: usize) -> bool {
    let [from, to] = [column, column + 1].map(|column| fold(header.cell(column)));
    ["from", "source", "src"].contains(&&*from)
        && ["to", "destination", "dst", "target"].contains(&&*to)
}

/// Such as `from,to,rtt_ms`, with or without that header.
fn is_list_of_pairs(table: &[Record], layout: Layout) -> bool {
    let from = layout.name_column;
    let to = from + 1;
    let is_name = |cell: &str| cell.contains(char::is_alphabetic) && !is_number(cell);
    let is_pair = |record: &Record| is_name(record.cell(to)) && is_number(record.cell(to + 1));
    if layout.sites == 0 {
        return names_ends(&table[0], from) || (table.len() > 1 && table[1..].iter().all(is_pair));
    }
    table.iter().all(is_pair)
}

/// Adds the corner that R leaves out, and moves the unit of a column `Oslo (ms)` to the corner.
fn header_row(header: &Record, name_column: usize, rows: &[Row]) -> Row {
    let row_names: BTreeSet<_> = rows.iter().map(|row| fold(&row.name)).collect();
    let is_row = |name: &str| !name.is_empty() && row_names.contains(&fold(name));
    let first = header.cell(name_column);
    let others = &header.cells[name_column + 1..];
    let lacks_corner = is_row(first) && !others.iter().any(|name| fold(name) == fold(first));
    let (corner, columns) = header
        .cells
        .split_at(name_column + usize::from(!lacks_corner));

    let mut corner = corner.join(" ");
    let mut cells = Vec::new();
    for column in columns {
        let (name, unit) = split_unit(column);
        if !is_row(column) && is_row(name) {
            corner = format!("{corner} {unit}");
            cells.push(name.to_owned());
        } else {
            cells.push(column.clone());
        }
    }
    Row {
        line: header.line,
        name: corner,
        cells,
        cell_lines: Vec::new(),
    }
}

/// `Oslo (ms)` as `Oslo` and `(ms)`.
fn split_unit(name: &str) -> (&str, &str) {
    let (site, unit) = name.split_at(name.rfind(['(', '[']).unwrap_or(name.len()));
    match time_unit(unit.trim_matches(['(', '[', ']', ')'])) {
        Some(_) => (site.trim_end(), unit),
        None => (name, ""),
    }
}

/// A tab beside a comma or a semicolon only aligns the columns.
fn lines_with(csv: &str, delimiter: u8) -> usize {
    let has_tab = |cell: &str| cell.trim().contains('\t');
    let has_delimiter = |line: &&str| match delimiter {
        b'\t' => line.split([',', ';']).any(has_tab),
        _ => line.as_bytes().contains(&delimiter),
    };
    csv.lines().filter(has_delimiter).count()
}

fn records(csv: &str, delimiter: u8) -> Vec<Record> {
    let csv = unpad_quotes(csv, char::from(delimiter));
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(csv.as_bytes());
    let mut records = Vec::new();
    for record in reader.into_records().flatten() {
        let unquote = |cell: &str| cell.trim_matches('"').to_owned();
        let mut cells: Vec<_> = record.iter().map(unquote).collect();
        while cells.last().is_some_and(String::is_empty) {
            cells.pop();
        }
        if cells.is_empty() {
            continue;
        }
        let position = record.position().expect("the reader sets it");
        // A record's position is before the blank lines that the reader skips to reach it.
        let from_there = csv.as_bytes().iter().skip(position.byte() as usize);
        let skipped = from_there.take_while(|byte| **byte == b'\n').count();
        records.push(Record {
            line: position.line() as usize + skipped,
            cells,
        });
    }
    records
}

/// The reader recognises a quote only if it directly follows the delimiter.
fn unpad_quotes(csv: &str, delimiter: char) -> String {
    let mut unpadded = String::new();
    for piece in csv.split_inclusive([delimiter, '\n']) {
        let trimmed = piece.trim_start_matches([' ', '\t']);
        unpadded += if trimmed.starts_with('"') {
            trimmed
        } else {
            piece
        };
    }
    unpadded
}
