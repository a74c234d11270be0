//! Round-trip times between sites, from CSV as a spreadsheet saves it, a list of pairs, or JSON.

mod grid;
mod heading;
mod json;
mod number;
mod pairs;
mod sheet;
mod sites;
mod summary;

pub(super) use grid::Grid;
pub(super) use heading::Path;
use serde::{Deserialize, Serialize};

use crate::{Span, names};

const MAX_SITES: usize = 1_000;

/// A line of the CSV, and what is wrong there.
type Refusal = (usize, String);

/// The round-trip time from each site to each.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matrix {
    /// The names of the rows, and of the columns.
    pub sites: Vec<String>,
    /// By row and column. The diagonal is for two nodes at one site.
    pub rtt: Vec<Vec<Span>>,
}

impl Matrix {
    pub(super) fn index_of(&self, name: &str) -> Option<usize> {
        let name = names::fold(name);
        self.sites.iter().position(|site| names::fold(site) == name)
    }

    pub(super) fn to_csv(&self) -> String {
        let mut csv = csv::Writer::from_writer(Vec::new());
        let header = [&["RTT (ms)".to_owned()][..], &self.sites].concat();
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
