//! `transport-lab bench signatures`.

use loss_experiments::{
    LabError,
    bench::signatures::{
        self, HotPath, HotPathPoint, NoCommitRow, Row, ShareRow, SignatureBench,
        SignatureBenchConfig,
    },
};

use crate::{
    commands,
    exit::Exit,
    output::{self, figure, grouped},
    progress,
};

/// What each signature scheme costs on one core, and where it breaks even
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab bench signatures --out signatures
  transport-lab bench signatures --sig ed25519,bls-multi --replicas 40
  transport-lab bench signatures --json > costs.json    # for run --backend sim --costs costs.json")]
pub struct Args {
    #[command(flatten)]
    config: SignatureBenchConfig,
}

pub fn execute(Args { config }: &Args, json: bool) -> Result<Exit, LabError> {
    let interrupt = commands::interrupt()?;
    let result = progress::with_bar(|tell| signatures::measure(config, &interrupt, tell))?;
    // Part of a table must not replace a whole one.
    if let (Some(out), false) = (&config.out, result.interrupted) {
        output::note_warnings(result.save(out)?.as_slice());
    }
    output::show(json, &result, || tables(&result))?;
    Ok(Exit::done_unless(result.interrupted))
}

type Column<T> = (&'static str, fn(&T) -> Option<f64>);

const COSTS: &[Column<Row>] = &[
    ("n", |row| Some(row.replicas.into())),
    ("preprocess", |row| row.preprocess_us),
    ("sign", |row| Some(row.sign_us)),
    ("verify vote", |row| Some(row.verify_vote_us)),
    ("combine", |row| Some(row.combine_us)),
    ("verify certificate", |row| Some(row.verify_certificate_us)),
    ("its bytes", |row| Some(row.certificate_bytes as f64)),
];

const LEADER: &[Column<Row>] = &[
    ("n", |row| Some(row.replicas.into())),
    ("star, each", |row| Some(row.leader_each_us)),
    ("star, combined", |row| Some(row.leader_combined_us)),
    ("tree", |row| row.leader_tree_us),
    ("sign ×", |row| Some(row.sign_us / row.bare_sign_us?)),
    ("verify ×", |row| {
        Some(row.verify_vote_us / row.bare_verify_us?)
    }),
];

const MODEL: &[Column<HotPath>] = &[
    ("n = 4", |path| Some(at(path, 4)?.hot_path_us)),
    ("16", |path| Some(at(path, 16)?.hot_path_us)),
    ("97", |path| Some(at(path, 97)?.hot_path_us)),
    ("from n", |path| path.break_even_replicas.map(f64::from)),
    ("ρ at 16", |path| at(path, 16)?.break_even_verifications),
    ("ρ at 97", |path| at(path, 97)?.break_even_verifications),
];

const PROOFS: &[Column<NoCommitRow>] = &[
    ("bits", |row| Some(row.difference_bits.into())),
    ("Wendy", |row| Some(row.verify_us)),
    ("BGLS", |row| Some(row.bgls_verify_us)),
];

const SHARES: &[Column<ShareRow>] = &[
    ("Wendy", |row| Some(row.sign_us)),
    ("BGLS", |row| Some(row.bgls_sign_us)),
];

fn at(path: &HotPath, replicas: u16) -> Option<&HotPathPoint> {
    path.points.iter().find(|point| point.replicas == replicas)
}

/// A table whose first column names each row, unless there are no rows.
fn table<T>(
    title: &str,
    rows: &[T],
    (heading, name): (&str, fn(&T) -> String),
    columns: &[Column<T>],
) -> Option<String> {
    let mut lines = vec![vec![heading.to_owned()]];
    lines[0].extend(columns.iter().map(|(heading, _)| heading.to_string()));
    for row in rows {
        let mut line = vec![name(row)];
        line.extend(columns.iter().map(|(_, value)| match value(row) {
            Some(whole) if whole.fract() == 0.0 => grouped(whole as u64),
            value => figure(value),
        }));
        lines.push(line);
    }
    (!rows.is_empty()).then(|| format!("{title}\n{}", output::table(&lines, 1)))
}

fn tables(result: &SignatureBench) -> String {
    let scheme = |row: &Row| row.scheme.clone();
    let model = |path: &HotPath| match path.verify {
        Some(verify) => format!("{}, verify {verify}", path.scheme),
        None => path.scheme.to_string(),
    };
    let tables = [
        table("Costs, in µs", &result.rows, ("scheme", scheme), COSTS),
        table(
            "The leader's work for a phase, in µs; a vote against the bare library call",
            &result.rows,
            ("scheme", scheme),
            LEADER,
        ),
        table(
            "The hot path in the thesis's model, in µs; from which n, or how many verifications ρ, it beats secp256k1",
            &result.thesis_hot_paths,
            ("scheme", model),
            MODEL,
        ),
        table(
            "The same with the leader's verification of votes",
            &result.hot_paths,
            ("scheme", model),
            MODEL,
        ),
        table(
            "Verifying a no-commit proof, in µs",
            &result.no_commit,
            ("faults", |row| format!("f = {}", row.faults)),
            PROOFS,
        ),
        table(
            "Signing a share, in µs",
            &result.shares,
            ("largest difference", |row| grouped(row.largest_difference)),
            SHARES,
        ),
    ];
    tables.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
