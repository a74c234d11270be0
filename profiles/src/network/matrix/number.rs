//! The times in a matrix's cells, with either mark for decimals and the other for thousands.

use std::time::Duration;

use crate::{
    Span,
    units::{could_mark_thousands, join_thousands, time_unit},
};

/// U+0096 and U+0097 are the dashes of Windows-1252, read as Latin-1.
const BLANKS: &[&str] = &[
    "", "-", "--", "–", "—", "−", "\u{96}", "\u{97}", "x", "na", "n/a", "#n/a", "nan", "null",
    "none",
];

/// How one file writes its numbers, as far as its cells show it.
pub(super) struct Notation {
    /// The unit of a bare number.
    unit: Duration,
    /// The mark for decimals, if the cells agree on one.
    decimal: Option<char>,
    /// The mark for thousands, if some cell can be read in no other way.
    thousands: Option<char>,
}

struct Number {
    /// With its points and commas.
    digits: String,
    unit: Option<Duration>,
}

enum Marks {
    None,
    /// `0,5`, `1.25`
    Decimal(char),
    /// `1,310.25`, `1.310,25`, `1,000,000`
    Thousands(char),
    /// `1.210`
    Either(char),
}

pub(super) fn is_blank(cell: &str) -> bool {
    BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

pub(super) fn is_number(cell: &str) -> bool {
    Number::parse(cell).is_some()
}

fn other(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

impl Notation {
    pub fn infer<'a>(cells: impl Iterator<Item = &'a str>, delimiter: u8, unit: Duration) -> Self {
        let mut decimals = Vec::new();
        let mut thousands = None;
        for number in cells.filter_map(Number::parse) {
            match number.marks() {
                Marks::Decimal(mark) => decimals.push(mark),
                Marks::Thousands(mark) => {
                    decimals.push(other(mark));
                    thousands = Some(mark);
                }
                Marks::Either(mark) if number.is_too_long_as_thousands(mark, unit) => {
                    decimals.push(mark);
                }
                Marks::Either(_) | Marks::None => {}
            }
        }
        decimals.dedup();
        let decimal = match decimals[..] {
            [mark] => Some(mark),
            // Where commas are for decimals, spreadsheets separate the cells by something else.
            [] if delimiter == b',' => Some('.'),
            _ => None,
        };
        Self {
            unit,
            decimal,
            thousands: thousands.filter(|_| decimal.is_some()),
        }
    }

    /// `None` for a blank.
    pub fn time(&self, cell: &str) -> Result<Option<Span>, String> {
        if is_blank(cell) {
            return Ok(None);
        }
        let Some(number) = Number::parse(cell) else {
            return cell.parse().map(Some);
        };
        let decimal = match number.marks() {
            Marks::None => '.',
            Marks::Decimal(mark) => mark,
            Marks::Thousands(mark) => other(mark),
            Marks::Either(mark) if self.decimal == Some(mark) => mark,
            Marks::Either(mark) if self.thousands == Some(mark) => other(mark),
            Marks::Either(mark) => {
                let digits = &number.digits;
                let whole = digits.replace(mark, "");
                return Err(format!(
                    "{cell:?} could have thousands or decimals; write {whole} or {digits}0"
                ));
            }
        };
        let nanos = number.nanos(decimal, self.unit).round();
        if nanos > Span::MAX.0.as_nanos() as f64 {
            return Err(format!("{cell:?} is above the limit of 30 days"));
        }
        Ok(Some(Span(Duration::from_nanos(nanos as u64))))
    }
}

impl Number {
    fn parse(cell: &str) -> Option<Self> {
        let cell = join_thousands(cell.strip_prefix('+').unwrap_or(cell));
        let digits = cell.trim_end_matches(char::is_alphabetic);
        let unit = match &cell[digits.len()..] {
            "" => None,
            name => Some(time_unit(name)?),
        };
        let number = Self {
            digits: digits.trim_end().to_owned(),
            unit,
        };
        let is_valid = match number.marks() {
            Marks::Thousands(mark) => number.has_groups_of_three(mark),
            _ => number.digits.replace(',', ".").parse::<f64>().is_ok(),
        };
        (is_valid && !digits.starts_with('-')).then_some(number)
    }

    fn marks(&self) -> Marks {
        let mut marks = self.digits.chars().filter(|c| ['.', ','].contains(c));
        match (marks.next(), marks.next()) {
            (None, _) => Marks::None,
            (Some(mark), Some(_)) => Marks::Thousands(mark),
            (Some(mark), None) if could_mark_thousands(&self.digits, mark) => Marks::Either(mark),
            (Some(mark), None) => Marks::Decimal(mark),
        }
    }

    fn has_groups_of_three(&self, mark: char) -> bool {
        let digits = self.digits.as_str();
        let (whole, fraction) = digits.split_once(other(mark)).unwrap_or((digits, ""));
        let joined = join_thousands(&whole.replace(mark, " "));
        (joined + fraction).chars().all(|c| c.is_ascii_digit())
    }

    /// ping prints `12.345`, and nobody means 12 s by it. A comma is taken for a decimal mark
    /// only if the other reading is longer than any link's RTT can be.
    fn is_too_long_as_thousands(&self, mark: char, unit: Duration) -> bool {
        let longest_s = if mark == '.' { 10.0 } else { 120.0 };
        self.nanos(other(mark), unit) > longest_s * 1e9
    }

    fn nanos(&self, decimal: char, unit: Duration) -> f64 {
        let ungrouped = self.digits.replace(other(decimal), "");
        let plain = ungrouped.replace(decimal, ".");
        let value: f64 = plain.parse().expect("`parse` checked the digits");
        value * self.unit.unwrap_or(unit).as_nanos() as f64
    }
}
