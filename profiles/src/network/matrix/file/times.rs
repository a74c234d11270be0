//! The times between a file's sites, with the cells filled in that it leaves out.

use std::{cmp::Ordering, collections::BTreeMap};

use super::{Matrix, MatrixFile, Path, Refusal, Row, Site, is_number};
use crate::Span;

/// A zero beside a longer time than this for the way back is no rounding.
const MAX_BESIDE_ZERO: Span = Span::from_millis(2);

impl MatrixFile {
    /// The times among `sites`. A triangle may be all blanks or zeros, and the diagonal all blanks.
    /// A single cell may not.
    pub(super) fn matrix(&self, sites: &[Site]) -> Result<Matrix, Refusal> {
        for site in sites {
            self.check_width(&self.rows[site.row])?;
        }
        let unused = self.unused_parts();
        let mut rtt = Vec::new();
        for from in sites {
            let row: Result<_, _> = sites
                .iter()
                .map(|to| self.rtt(*from, *to, &unused))
                .collect();
            rtt.push(row?);
        }
        Ok(Matrix {
            sites: sites
                .iter()
                .map(|site| self.name_of(*site).to_owned())
                .collect(),
            rtt,
        })
    }

    /// A time under no name may be the half of `1,5`, which would shift the rest.
    fn check_width(&self, row: &Row) -> Result<(), Refusal> {
        let mut cells = row.cells.iter().enumerate();
        if cells.any(|(column, cell)| self.header.cell(column).is_empty() && is_number(cell)) {
            let cause = format!(
                "{} has more times than line {} has names",
                row.name, self.header.line
            );
            return Err((row.line, cause));
        }
        Ok(())
    }

    /// Of the triangles and the diagonal, those that hold no data. Each goes by how the columns of
    /// its cells' two sites compare.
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
            let cause = format!(
                "the time from {} to {} is {fault}",
                self.name_of(from),
                self.name_of(to)
            );
            Err((self.rows[from.row].line, cause))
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
