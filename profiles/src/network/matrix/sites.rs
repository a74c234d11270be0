//! Decides which rows and columns of a sheet are sites.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Matrix, Refusal,
    grid::{Grid, Site},
    heading::{Heading, Path},
    number::{Notation, is_blank, is_number},
    sheet::{Row, Sheet},
    summary::{self, Sample, is_summary_name},
};
use crate::names::{UnknownName, fold};

const UNLESS_A_SITE: &str = "if it is no site, delete it, or list the sites in a network file";

impl Grid {
    /// The times are for `path`, unless the file says that they are one-way.
    pub fn parse(csv: &str, path: Path) -> Result<Self, Refusal> {
        let sheet = Sheet::parse(csv)?;
        let header = sheet.header;

        let columns: BTreeSet<_> = header.cells.iter().map(|name| fold(name)).collect();
        let (rows, notes): (Vec<_>, Vec<_>) = sheet.rows.into_iter().partition(|row| {
            let has_column = !row.name.is_empty() && columns.contains(&fold(&row.name));
            has_column || row.cells.iter().any(|cell| is_number(cell))
        });
        let mut remarks = sheet.comments;
        for note in notes {
            remarks.push(format!("{}, {}", note.name, note.cells.join(", ")));
        }
        let heading = Heading::read(&header.name, &sheet.titles, &remarks)
            .map_err(|cause| (header.line, cause))?;

        if (path, heading.path) == (Path::OneWay, Some(Path::RoundTrip)) {
            let cause = "delay_matrix takes one-way delays, and this table says that it has round \
                         trips; name it as rtt";
            return Err((header.line, cause.to_owned()));
        }

        let sites = pair_up(&header, &rows)?;
        let cells = sites
            .iter()
            .flat_map(|from| sites.iter().map(|to| rows[from.row].cell(to.column)));
        let notation = Notation::infer(cells, sheet.delimiter, heading.unit);
        let mut grid = Self {
            header,
            rows,
            sites,
            notation,
            path: heading.path.unwrap_or(path),
        };
        grid.sites = grid.without_summaries();
        Ok(grid)
    }

    /// The matrix of all sites. Every other row and column must be a summary or a note.
    pub fn whole(&self) -> Result<Matrix, Refusal> {
        self.check_extras()?;
        self.matrix(&self.sites)
    }

    /// The matrix of the sites with these names, as [`Self::find_site`] gives them.
    pub fn among(&self, names: &[String]) -> Result<Matrix, Refusal> {
        let mut missing: BTreeSet<_> = names.iter().map(|name| fold(name)).collect();
        let mut sites = self.sites.clone();
        sites.retain(|site| missing.remove(&fold(self.name_of(*site))));
        if let Some(name) = names.iter().find(|name| missing.contains(&fold(name))) {
            return Err(match self.rows.iter().find(|row| row.name == *name) {
                Some(row) => self.no_column(row),
                None => (self.header.line, format!("{name} has no row")),
            });
        }
        self.matrix(&sites)
    }

    /// The site that is called `name`, or else the only one whose name has those words.
    pub fn find_site(&self, name: &str) -> Result<&str, String> {
        let row_names = self.rows.iter().map(|row| &row.name);
        let mut seen = BTreeSet::new();
        let known: Vec<_> = (self.header.cells.iter().chain(row_names))
            .map(String::as_str)
            .filter(|site| !site.is_empty() && seen.insert(fold(site)))
            .filter(|site| !is_summary_name(site) || self.is_site(site))
            .collect();
        if let Some(site) = known.iter().find(|site| fold(site) == fold(name)) {
            return Ok(site);
        }
        let wanted = spaced_words(name);
        let mut holders = known.clone();
        holders.retain(|site| spaced_words(site).contains(&wanted));
        match holders[..] {
            [] => Err(UnknownName::new("site", name, known).to_string()),
            [site] => Ok(site),
            _ => Err(format!(
                "the site {name:?} could be {}",
                holders.join(" or ")
            )),
        }
    }

    fn is_site(&self, name: &str) -> bool {
        let name = fold(name);
        self.sites
            .iter()
            .any(|site| fold(self.name_of(*site)) == name)
    }

    /// The rows of `sites`, each with its time in the column of `summary`.
    fn samples(&self, sites: &[Site], summary: Site) -> Vec<Sample> {
        let millis = |from, to| Some(self.time(from, to).ok()??.millis());
        let sample = |from: &Site| {
            Some(Sample {
                times: sites.iter().filter_map(|to| millis(*from, *to)).collect(),
                summary: millis(*from, summary)?,
            })
        };
        sites.iter().filter_map(sample).collect()
    }

    /// A host may be called `max`, so there the times decide.
    fn without_summaries(&self) -> Vec<Site> {
        let mut plain = self.sites.clone();
        plain.retain(|site| !is_summary_name(self.name_of(*site)));
        let mut sites = self.sites.clone();
        sites.retain(|site| match fold(self.name_of(*site)).as_str() {
            "min" | "max" => !summary::is_min_or_max(&self.samples(&plain, *site)),
            name => !is_summary_name(name),
        });
        sites
    }

    /// Refuses what could be a site that lacks its row or its column, and what could be none.
    fn check_extras(&self) -> Result<(), Refusal> {
        let site_rows: BTreeSet<_> = self.sites.iter().map(|site| site.row).collect();
        for (index, row) in self.rows.iter().enumerate() {
            if !site_rows.contains(&index) && !is_summary_name(&row.name) {
                return Err(self.no_column(row));
            }
        }
        let site_columns: BTreeSet<_> = self.sites.iter().map(|site| site.column).collect();
        for (column, name) in self.header.cells.iter().enumerate() {
            if site_columns.contains(&column) || name.is_empty() || is_summary_name(name) {
                continue;
            }
            let cells = || site_rows.iter().map(|row| self.rows[*row].cell(column));
            if cells().any(is_number) || cells().all(is_blank) {
                let cause = format!("{name} has no row; {UNLESS_A_SITE}");
                return Err((self.header.line, cause));
            }
        }
        let Some((last, others)) = self.sites.split_last() else {
            let cause = "no site has a row and a column".to_owned();
            return Err((self.header.line, cause));
        };
        if summary::is_mean_or_sum(&self.samples(others, *last)) {
            let name = self.name_of(*last);
            let cause = format!(
                "{name} holds the means or sums of the other columns; delete its row and column, \
                 or list the sites in a network file"
            );
            return Err((self.header.line, cause));
        }
        Ok(())
    }

    fn no_column(&self, row: &Row) -> Refusal {
        let Row { name, line, .. } = row;
        let header = self.header.line;
        let cause = format!("the row {name:?} has no column in line {header}; {UNLESS_A_SITE}");
        (*line, cause)
    }
}

fn pair_up(header: &Row, rows: &[Row]) -> Result<Vec<Site>, Refusal> {
    let mut row_of = BTreeMap::new();
    let mut seen = BTreeSet::new();
    for name in header.cells.iter().filter(|name| !name.is_empty()) {
        if !seen.insert(fold(name)) {
            let cause = format!("the column {name:?} needs a name of its own");
            return Err((header.line, cause));
        }
    }
    for (index, row) in rows.iter().enumerate() {
        let name = fold(&row.name);
        if seen.contains(&name) && row_of.insert(name, index).is_some() {
            return Err((row.line, format!("{} has two rows", row.name)));
        }
    }
    let site = |(column, name): (usize, &String)| {
        let row = *row_of.get(&fold(name))?;
        Some(Site { row, column })
    };
    Ok(header.cells.iter().enumerate().filter_map(site).collect())
}

/// `EU (Paris) eu-west-3` as ` eu paris eu_west_3 `, in which to look for whole words.
fn spaced_words(name: &str) -> String {
    let name = fold(name);
    let words = name.split(|c: char| !c.is_alphanumeric() && c != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    format!(" {} ", words.join(" "))
}
