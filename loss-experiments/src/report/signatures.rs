//! The files and figures of `bench signatures`.

use std::path::Path;

use consensus_shim::Verification;

use super::{
    chart::{Axis, Chart, Datum, Kind, Scale, Series, Style},
    checksums::Contents,
    figure_files,
    output::{self, SIGNATURES},
};
use crate::{
    LabError,
    bench::signatures::{HotPath, HotPathPoint, Row, SignatureBench},
    files::{self, file_name},
};

/// A name, and a point of its series if that has one there.
type Entry = (String, f64, Option<f64>);

fn chart(title: &str, [x, y]: [&str; 2], entries: impl IntoIterator<Item = Entry>) -> Chart {
    let mut series: Vec<Series> = Vec::new();
    for (name, x, y) in entries {
        if series.iter().all(|one| one.name != name) {
            series.push(Series {
                name: name.clone(),
                style: Style::distinct(series.len()),
                data: Vec::new(),
            });
        }
        let own = series.iter_mut().filter(|one| one.name == name);
        own.for_each(|one| one.data.extend(y.map(|y| Datum::at(x, y))));
    }
    series.retain(|one| !one.data.is_empty());
    let (x, y) = (Axis::new(x, Scale::Either), Axis::new(y, Scale::Either));
    Chart {
        name: file_name(title),
        title: title.to_owned(),
        subtitle: String::new(),
        kind: Kind::Lines,
        x,
        y,
        series,
        rule: None,
    }
}

/// Refuses a folder in which a file of the user's is in the way of [`write_signatures`].
pub(crate) fn check_signatures_folder(out: &Path) -> Result<(), LabError> {
    output::check(out, Contents::Signatures, &[SIGNATURES])
}

/// Writes `signatures.json` and the figures.
pub(crate) fn write_signatures(result: &SignatureBench, out: &Path) -> Result<(), LabError> {
    let charts = charts(result);
    let mut all = figure_files(charts.iter().filter(|chart| !chart.series.is_empty()));
    all.insert(SIGNATURES.to_owned(), files::to_json(result).into_bytes());
    output::write(out, Contents::Signatures, &all).map(drop)
}

fn charts(result: &SignatureBench) -> Vec<Chart> {
    const TIME: &str = "time (µs)";
    let schemes = || result.rows.iter().filter(|row| !row.scheme.contains('/'));
    let of_rows = |title, unit, figure: fn(&Row) -> f64| {
        chart(
            title,
            ["replicas", unit],
            schemes().map(|row| (row.scheme.clone(), row.replicas.into(), Some(figure(row)))),
        )
    };
    let of_model = |title, unit, paths: &[HotPath], figure: fn(&HotPathPoint) -> Option<f64>| {
        let entries = paths.iter().flat_map(|path| {
            let name = format!(
                "{}{}",
                path.scheme,
                if path.verify == Some(Verification::Combined) {
                    ", combined"
                } else {
                    ""
                }
            );
            path.points
                .iter()
                .map(move |point| (name.clone(), point.replicas.into(), figure(point)))
        });
        chart(title, ["replicas", unit], entries)
    };
    let leaders = schemes()
        .filter(|row| row.scheme.starts_with("bls"))
        .flat_map(|row| {
            let ways = [
                ("star", Some(row.leader_each_us)),
                ("star, combined", Some(row.leader_combined_us)),
                ("tree", row.leader_tree_us),
            ];
            ways.map(|(way, time)| (format!("{}, {way}", row.scheme), row.replicas.into(), time))
        });
    let proofs = result.no_commit.iter().flat_map(|row| {
        let bgls = Some(row.bgls_verify_us)
            .filter(|_| row.difference_bits == result.no_commit[0].difference_bits);
        let both = [
            (
                format!("Wendy, {} bits", row.difference_bits),
                Some(row.verify_us),
            ),
            ("BGLS".to_owned(), bgls),
        ];
        both.map(|(name, time)| (name, row.faults.into(), time))
    });
    let shares = result.shares.iter().flat_map(|row| {
        let bits = f64::from(row.largest_difference.count_ones());
        [("Wendy", row.sign_us), ("BGLS", row.bgls_sign_us)]
            .map(|(name, time)| (name.to_owned(), bits, Some(time)))
    });
    vec![
        of_rows("Signing a vote", TIME, |row| row.sign_us),
        of_rows("Verifying a vote", TIME, |row| row.verify_vote_us),
        of_rows("Combining a quorum", TIME, |row| row.combine_us),
        of_rows("Verifying a certificate", TIME, |row| {
            row.verify_certificate_us
        }),
        of_rows("Size of a certificate", "size (bytes)", |row| {
            row.certificate_bytes as f64
        }),
        chart(
            "Work of the leader for a phase",
            ["replicas", TIME],
            leaders,
        ),
        of_model(
            "Hot path as modelled",
            TIME,
            &result.thesis_hot_paths,
            |point| Some(point.hot_path_us),
        ),
        of_model(
            "Hot path with votes verified",
            TIME,
            &result.hot_paths,
            |point| Some(point.hot_path_us),
        ),
        of_model(
            "Break-even with secp256k1",
            "verifications of a certificate",
            &result.thesis_hot_paths,
            |point| Some(point.break_even_verifications?.max(1.0)),
        ),
        chart(
            "Verifying a no-commit proof",
            ["faults tolerated, f", TIME],
            proofs,
        ),
        chart(
            "Signing a share",
            ["largest view difference (bits)", TIME],
            shares,
        ),
    ]
}
