//! The result of `bench signatures`, and the files and figures that `--out` makes of it.

use std::path::Path;

use consensus_shim::Verification;
use serde::{Deserialize, Serialize};

use super::{
    model::{HotPath, HotPathPoint},
    no_commit::{NoCommitRow, ShareRow},
    schemes::Row,
};
use crate::{
    LabError,
    config::NodeCosts,
    files::{self, file_name},
    report::{
        Contents, Format, OutputFolder,
        chart::{Axis, Chart, Datum, Kind, Scale, Series, Style},
        figure_files,
    },
    result::Machine,
};

/// The version of the result's format.
pub const FORMAT: u32 = crate::config::COST_TABLE_FORMAT;
const RESULT: &str = "signatures.json";
const TIME: &str = "time (µs)";

/// The result. Each time is in microseconds, and is the lowest median of the passes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SignatureBench {
    /// [`FORMAT`], as of when it was written.
    pub format: u32,
    /// For each scheme and size.
    pub rows: Vec<Row>,
    /// Wendy's proof, over f.
    #[serde(default)]
    pub no_commit: Vec<NoCommitRow>,
    /// Wendy's share, over the largest view difference.
    #[serde(default)]
    pub shares: Vec<ShareRow>,
    /// The thesis's model, fitted to `rows`. It needs two sizes or more.
    #[serde(default)]
    pub thesis_hot_paths: Vec<HotPath>,
    /// The same with the leader's verification of votes, which the thesis leaves out.
    #[serde(default)]
    pub hot_paths: Vec<HotPath>,
    /// A node's other work, for the simulator.
    pub node: NodeCosts,
    /// Where it was measured.
    #[serde(default)]
    pub machine: Machine,
    /// Whether rows are missing because the user stopped it.
    #[serde(default)]
    pub interrupted: bool,
}

fn folder(path: &Path) -> OutputFolder<'_> {
    OutputFolder {
        path,
        contents: Contents::Signatures,
        recognises: |_, text| serde_json::from_str::<SignatureBench>(text).is_ok(),
        optional: &[],
    }
}

/// Refuses a folder in which a file of the user's is in the way of [`SignatureBench::save`].
pub(super) fn check(out: &Path) -> Result<(), LabError> {
    folder(out).check(&[RESULT])
}

impl SignatureBench {
    /// Writes `signatures.json` and the figures. Returns a warning if it moved files aside.
    pub fn save(&self, out: &Path) -> Result<Option<String>, LabError> {
        let mut charts = Vec::from(scheme_charts(self));
        charts.extend(model_charts(self));
        charts.extend(no_commit_charts(self));
        for chart in &mut charts {
            chart.series.retain(|series| !series.data.is_empty());
        }
        let charts = charts.iter().filter(|chart| !chart.series.is_empty());
        let mut files = figure_files(charts, &[Format::Svg])?;
        files.insert(RESULT.to_owned(), files::to_json(self).into_bytes());
        folder(out).write(&files)
    }
}

fn line_chart(title: &str, x: &str, y: &str) -> Chart {
    Chart {
        name: file_name(title),
        title: title.to_owned(),
        subtitle: String::new(),
        kind: Kind::Lines,
        x: Axis::new(x, Scale::Auto),
        y: Axis::new(y, Scale::Auto),
        series: Vec::new(),
        rule: None,
    }
}

/// Adds a value to the series `name`. A series without values still takes its colour.
fn plot(chart: &mut Chart, name: &str, x: impl Into<f64>, y: Option<f64>) {
    let known = chart.series.iter().position(|series| series.name == name);
    let index = known.unwrap_or(chart.series.len());
    if known.is_none() {
        chart.series.push(Series {
            name: name.to_owned(),
            style: Style::distinct(index),
            data: Vec::new(),
        });
    }
    if let Some(y) = y {
        chart.series[index].data.push(Datum::at(x.into(), y));
    }
}

fn scheme_charts(result: &SignatureBench) -> [Chart; 6] {
    let without_variants = || result.rows.iter().filter(|row| !row.scheme.contains('/'));
    let chart = |title, unit, value: fn(&Row) -> f64| {
        let mut chart = line_chart(title, "replicas", unit);
        for row in without_variants() {
            plot(&mut chart, &row.scheme, row.replicas, Some(value(row)));
        }
        chart
    };
    let mut leader = line_chart("Work of the leader for a phase", "replicas", TIME);
    for row in without_variants().filter(|row| row.scheme.starts_with("bls")) {
        for (topology, time) in [
            ("star", Some(row.leader_each_us)),
            ("star, combined", Some(row.leader_combined_us)),
            ("tree", row.leader_tree_us),
        ] {
            let name = format!("{}, {topology}", row.scheme);
            plot(&mut leader, &name, row.replicas, time);
        }
    }
    [
        chart("Signing a vote", TIME, |row| row.sign_us),
        chart("Verifying a vote", TIME, |row| row.verify_vote_us),
        chart("Combining a quorum", TIME, |row| row.combine_us),
        chart("Verifying a certificate", TIME, |row| {
            row.verify_certificate_us
        }),
        chart("Size of a certificate", "size (bytes)", |row| {
            row.certificate_bytes as f64
        }),
        leader,
    ]
}

fn model_charts(result: &SignatureBench) -> [Chart; 3] {
    let chart = |title, unit, paths: &[HotPath], value: fn(&HotPathPoint) -> Option<f64>| {
        let mut chart = line_chart(title, "replicas", unit);
        for path in paths {
            let mut name = path.scheme.to_string();
            if path.verify == Some(Verification::Combined) {
                name += ", combined";
            }
            for point in &path.points {
                plot(&mut chart, &name, point.replicas, value(point));
            }
        }
        chart
    };
    let verified = &result.hot_paths;
    let thesis = &result.thesis_hot_paths;
    let time = |point: &HotPathPoint| Some(point.hot_path_us);
    [
        chart("Hot path as modelled", TIME, thesis, time),
        chart("Hot path with votes verified", TIME, verified, time),
        chart(
            "Break-even with secp256k1",
            "verifications of a certificate",
            thesis,
            |point| Some(point.break_even_verifications?.max(1.0)),
        ),
    ]
}

fn no_commit_charts(result: &SignatureBench) -> [Chart; 2] {
    let mut proofs = line_chart("Verifying a no-commit proof", "faults tolerated, f", TIME);
    for row in &result.no_commit {
        let name = format!("Wendy, {} bits", row.difference_bits);
        plot(&mut proofs, &name, row.faults, Some(row.verify_us));
        // BGLS does not depend on the bits, so it is drawn once.
        if row.difference_bits == result.no_commit[0].difference_bits {
            plot(&mut proofs, "BGLS", row.faults, Some(row.bgls_verify_us));
        }
    }
    let mut shares = line_chart("Signing a share", "largest view difference (bits)", TIME);
    for row in &result.shares {
        let bits = row.largest_difference.count_ones();
        plot(&mut shares, "Wendy", bits, Some(row.sign_us));
        plot(&mut shares, "BGLS", bits, Some(row.bgls_sign_us));
    }
    [proofs, shares]
}
