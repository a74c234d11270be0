//! What signatures cost on one core. The result is also the simulator's table of costs.

mod model;
mod no_commit;
mod node;
mod schemes;
mod timing;

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use consensus_shim::{KeyPlan, SignatureScheme, signature::Variant};
pub use model::{HotPath, HotPathPoint, Line};
pub use no_commit::{NoCommitRow, ShareRow};
pub use node::NodeCosts;
use profiles::Span;
pub use schemes::Row;
use serde::{Deserialize, Serialize};

use crate::{
    LabError,
    config::{MAX_SIMULATED_REPLICAS, within},
    report,
    result::Machine,
};

/// The version of the result.
pub const FORMAT: u32 = 1;
const USUAL_FAULTS: [u16; 4] = [1, 4, 16, 64];

/// What to measure.
#[derive(Debug, Clone, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct SignatureBenchConfig {
    /// The schemes, each with its variants [default: all]
    #[arg(long, value_delimiter = ',')]
    pub sig: Vec<SignatureScheme>,
    /// The sizes of the committee
    #[arg(
        short = 'n',
        long,
        value_delimiter = ',',
        value_name = "N",
        default_value = "4,7,15,31,40,63"
    )]
    pub replicas: Vec<u16>,
    /// The values of f for Wendy's no-commit proof [default: 1,4,16,64, unless --sig is given]
    #[arg(long, value_delimiter = ',', value_name = "F")]
    pub faults: Vec<u16>,
    /// How many passes there are over all rows; each figure is its least
    #[arg(long, default_value_t = 3, value_name = "N")]
    pub repeats: usize,
    /// About how long each figure is measured for in a pass, or until it has 200 samples
    #[arg(long, default_value = "10ms", value_name = "TIME")]
    pub duration: Span,
    /// A folder for signatures.json and the figures
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

/// Each time is in microseconds: the least median of the passes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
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

pub(crate) fn row_name(scheme: SignatureScheme, variant: Option<Variant>) -> String {
    variant.map_or(scheme.to_string(), |variant| format!("{scheme}/{variant}"))
}

fn variants(scheme: SignatureScheme) -> &'static [Option<Variant>] {
    match scheme {
        SignatureScheme::BlsMulti => &[None, Some(Variant::PlainKeys)],
        SignatureScheme::BlsThreshold => &[
            None,
            Some(Variant::CachedCoefficients),
            Some(Variant::SignaturesInG2),
        ],
        _ => &[None],
    }
}

impl SignatureBenchConfig {
    /// Sizes take the outer turns, so that the schemes at one size meet the same drift.
    fn plans(&self) -> Result<Vec<KeyPlan>, LabError> {
        let schemes = SignatureScheme::ALL
            .iter()
            .filter(|one| self.sig.is_empty() || self.sig.contains(one));
        let (mut plans, mut sizes) = (Vec::new(), self.replicas.clone());
        sizes.sort_unstable();
        sizes.dedup();
        for replicas in sizes {
            within("replicas", replicas, 2..=MAX_SIMULATED_REPLICAS)?;
            for (scheme, variant) in schemes
                .clone()
                .flat_map(|one| variants(*one).iter().map(move |it| (one, it)))
            {
                let mut plan = KeyPlan::new(*scheme, replicas);
                plan.variant = *variant;
                plans.push(plan);
            }
        }
        Ok(plans)
    }
}

/// Measures, and tells `on_progress` how many steps are done, and of how many.
pub fn measure(
    config: &SignatureBenchConfig,
    interrupt: &AtomicBool,
    on_progress: impl Fn(usize, usize),
) -> Result<SignatureBench, LabError> {
    let (plans, time) = (config.plans()?, config.duration.0);
    let faults = if config.faults.is_empty() && config.sig.is_empty() {
        &USUAL_FAULTS[..]
    } else {
        &config.faults
    };
    faults
        .iter()
        .try_for_each(|f| within("faults", *f, 0..=(MAX_SIMULATED_REPLICAS - 1) / 3))?;
    within(
        "duration",
        config.duration,
        Span::ZERO..=Span::from_millis(60_000),
    )?;
    if let Some(out) = &config.out {
        report::check_signatures_folder(out)?;
        std::fs::create_dir_all(out)
            .map_err(|error| LabError::BadInput(format!("--out {}: {error}", out.display())))?;
    }

    within("repeats", config.repeats, 1..=100)?;
    let (goes_on, steps) = (|| !interrupt.load(Ordering::Relaxed), plans.len() + 1);
    let (committees, mut best) = (no_commit::Committees::deal(faults, interrupt)?, None);
    for pass in 0..config.repeats {
        let mut rows = Vec::new();
        for (done, plan) in plans.iter().enumerate().take_while(|_| goes_on()) {
            on_progress(pass * steps + done, config.repeats * steps);
            rows.push(schemes::measure(*plan, time)?);
        }
        let (no_commit, shares) = if goes_on() {
            committees.measure(time)?
        } else {
            Default::default()
        };
        let figures = (rows, no_commit, shares, node::measure(time)?);
        best = Some(match best {
            Some(best) => timing::least(best, &figures),
            None => figures,
        });
        if !goes_on() {
            break;
        }
    }
    let (rows, no_commit, shares, node) = best.expect("there is a pass");
    let thesis_hot_paths = model::thesis_hot_paths(&rows);
    let hot_paths = model::hot_paths(&rows);
    let result = SignatureBench {
        format: FORMAT,
        rows,
        no_commit,
        shares,
        thesis_hot_paths,
        hot_paths,
        node,
        machine: Machine::this(),
        interrupted: !goes_on(),
    };
    // Part of a table must not replace a whole one.
    if let Some(out) = config.out.as_ref().filter(|_| !result.interrupted) {
        report::write_signatures(&result, out)?;
    }
    Ok(result)
}

/// For what only a fault in this program could bring about.
fn broken(what: &str) -> LabError {
    LabError::Failed(format!("the benchmark's own {what} did not verify"))
}
