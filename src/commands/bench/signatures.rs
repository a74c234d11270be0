//! `transport-lab bench signatures`.

use loss_experiments::{
    LabError,
    bench::signatures::{
        self, HotPath, NoCommitRow, Row, ShareRow, SignatureBench, SignatureBenchConfig,
    },
};

use crate::{
    Exit, commands,
    output::{self, figure, grouped},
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
    let result = super::with_progress(|tell| signatures::measure(config, &interrupt, tell))?;
    output::show(json, &result, || tables(&result))?;
    Ok(Exit::done_unless(result.interrupted))
}

/// The first column is text, and the others are figures.
fn table<T, const N: usize>(
    title: &str,
    heading: &[&str],
    rows: &[T],
    cells: impl Fn(&T) -> (String, [Option<f64>; N]),
) -> Option<String> {
    let number = |value: Option<f64>| {
        value
            .filter(|it| it.fract() == 0.0)
            .map_or(figure(value), |it| grouped(it as u64))
    };
    let cells = rows
        .iter()
        .map(cells)
        .map(|(name, figures)| [&[name][..], &figures.map(number)].concat());
    let all: Vec<_> = [heading.iter().map(ToString::to_string).collect()]
        .into_iter()
        .chain(cells)
        .collect();
    (!rows.is_empty()).then(|| format!("{title}\n{}", output::table(&all, 1)))
}

fn tables(result: &SignatureBench) -> String {
    let costs = |row: &Row| {
        let times = [
            row.sign_us,
            row.verify_vote_us,
            row.combine_us,
            row.verify_certificate_us,
        ]
        .map(Some);
        let [sign, vote, combine, certificate] = times;
        (
            row.scheme.clone(),
            [
                Some(row.replicas.into()),
                row.preprocess_us,
                sign,
                vote,
                combine,
                certificate,
                Some(row.certificate_bytes as f64),
            ],
        )
    };
    let work = |row: &Row| {
        let against = |own: f64, bare: Option<f64>| Some(own / bare?);
        (
            row.scheme.clone(),
            [
                Some(row.replicas.into()),
                Some(row.leader_each_us),
                Some(row.leader_combined_us),
                row.leader_tree_us,
                against(row.sign_us, row.bare_sign_us),
                against(row.verify_vote_us, row.bare_verify_us),
            ],
        )
    };
    let model = |path: &HotPath| {
        let at = |replicas| path.points.iter().find(|point| point.replicas == replicas);
        let [small, medium, large] = [4, 16, 97].map(|n| at(n).map(|point| point.hot_path_us));
        let [few, many] = [16, 97].map(|n| at(n)?.break_even_verifications);
        (
            match path.verify {
                Some(verify) => format!("{}, verify {verify}", path.scheme),
                None => path.scheme.to_string(),
            },
            [
                small,
                medium,
                large,
                path.break_even_replicas.map(f64::from),
                few,
                many,
            ],
        )
    };
    let proof = |row: &NoCommitRow| {
        (
            format!("f = {}", row.faults),
            [
                row.difference_bits.into(),
                row.verify_us,
                row.bgls_verify_us,
            ]
            .map(Some),
        )
    };
    let share = |row: &ShareRow| {
        (
            grouped(row.largest_difference),
            [row.sign_us, row.bgls_sign_us].map(Some),
        )
    };
    let model_columns = [
        "scheme", "n = 4", "16", "97", "from n", "ρ at 16", "ρ at 97",
    ];
    let tables = [
        table(
            "Costs, in µs",
            &[
                "scheme",
                "n",
                "preprocess",
                "sign",
                "verify vote",
                "combine",
                "verify certificate",
                "its bytes",
            ],
            &result.rows,
            costs,
        ),
        table(
            "The leader's work for a phase, in µs; a vote against the bare library call",
            &[
                "scheme",
                "n",
                "star, each",
                "star, combined",
                "tree",
                "sign ×",
                "verify ×",
            ],
            &result.rows,
            work,
        ),
        table(
            "The hot path in the thesis's model, in µs; from which n, or how many verifications ρ, it beats secp256k1",
            &model_columns,
            &result.thesis_hot_paths,
            model,
        ),
        table(
            "The same with the leader's verification of votes",
            &model_columns,
            &result.hot_paths,
            model,
        ),
        table(
            "Verifying a no-commit proof, in µs",
            &["faults", "bits", "Wendy", "BGLS"],
            &result.no_commit,
            proof,
        ),
        table(
            "Signing a share, in µs",
            &["largest difference", "Wendy", "BGLS"],
            &result.shares,
            share,
        ),
    ];
    tables.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
