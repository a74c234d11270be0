//! The times between a file's sites, including those that follow from a half-filled matrix.

use std::{cmp::Ordering, collections::BTreeMap};

use super::{
    Matrix, Refusal,
    heading::Path,
    number::{Notation, is_number},
    sheet::Row,
};
use crate::Span;

/// If the way back takes longer than this, a zero cannot be a rounded time.
const MAX_BESIDE_ZERO: Span = Span::from_millis(2);

/// A matrix as its file has it, which may be incomplete at the sites that nobody uses.
pub(in crate::network) struct Grid {
    pub(super) header: Row,
    /// Without the notes.
    pub(super) rows: Vec<Row>,
    /// The names that have a row and a column, in the columns' order.
    pub(super) sites: Vec<Site>,
    pub(super) notation: Notation,
    pub(super) path: Path,
}

#[derive(Clone, Copy)]
pub(super) struct Site {
    pub row: usize,
    pub column: usize,
}

impl Grid {
    pub(super) fn name_of(&self, site: Site) -> &str {
        self.header.cell(site.column)
    }

    /// The time in one cell. `None` if it is blank.
    pub(super) fn time(&self, from: Site, to: Site) -> Result<Option<Span>, Refusal> {
        let row = &self.rows[from.row];
        let time = self.notation.time(row.cell(to.column));
        time.map_err(|cause| (row.line_of(to.column), cause))
    }

    /// The times among `sites`. A triangle may be all blanks or zeros, and the diagonal all blanks.
    /// A single cell may not.
    pub(super) fn matrix(&self, sites: &[Site]) -> Result<Matrix, Refusal> {
        for site in sites {
            self.check_width(&self.rows[site.row])?;
        }
        let unused = self.unused_parts();
        let mut rtt = Vec::new();
        for from in sites {
            let row = sites.iter().map(|to| self.rtt(*from, *to, &unused));
            rtt.push(row.collect::<Result<_, _>>()?);
        }
        let names = sites.iter().map(|site| self.name_of(*site).to_owned());
        let sites = names.collect();
        Ok(Matrix { sites, rtt })
    }

    /// A time in an unnamed column may be the second half of `1,5`, which would shift the rest.
    fn check_width(&self, row: &Row) -> Result<(), Refusal> {
        let mut cells = row.cells.iter().enumerate();
        if cells.any(|(column, cell)| self.header.cell(column).is_empty() && is_number(cell)) {
            let header = self.header.line;
            let cause = format!("{} has more times than line {header} has names", row.name);
            return Err((row.line, cause));
        }
        Ok(())
    }

    /// Which of the two triangles and the diagonal hold no data. Each is identified by how the
    /// columns of its cells' two sites compare.
    fn unused_parts(&self) -> Vec<Ordering> {
        let mut longest = BTreeMap::new();
        for from in &self.sites {
            for to in &self.sites {
                if let Ok(Some(time)) = self.time(*from, *to) {
                    let part = longest.entry(from.column.cmp(&to.column)).or_insert(time);
                    *part = time.max(*part);
                }
            }
        }
        let mut parts = vec![Ordering::Less, Ordering::Equal, Ordering::Greater];
        parts.retain(|part| match longest.get(part) {
            None => true,
            Some(&Span::ZERO) => longest.get(&part.reverse()) > Some(&Span::ZERO),
            Some(_) => false,
        });
        parts
    }

    fn rtt(&self, from: Site, to: Site, unused: &[Ordering]) -> Result<Span, Refusal> {
        let part = from.column.cmp(&to.column);
        let there = self.time(from, to)?;
        let time = if !unused.contains(&part) {
            there
        } else if part == Ordering::Equal {
            Some(Span::ZERO)
        } else {
            self.time(to, from)?
        };
        let refuse = |fault: String| {
            let names = [from, to].map(|site| self.name_of(site));
            let cause = format!("the time from {} is {fault}", names.join(" to "));
            Err((self.rows[from.row].line_of(to.column), cause))
        };
        let Some(time) = time else {
            return refuse("missing".to_owned());
        };
        if time == Span::ZERO {
            if let Some(back) = self.time(to, from)?.filter(|back| *back > MAX_BESIDE_ZERO) {
                return refuse(format!(
                    "0, but {back} the other way; fill it in, or write 1us if it takes no time"
                ));
            }
        }
        Ok(match self.path {
            Path::RoundTrip => time,
            Path::OneWay => Span(2 * time.0),
        })
    }
}
