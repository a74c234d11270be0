//! What signatures cost on one core. The result is also the simulator's table of costs.

mod model;
mod no_commit;
mod node;
mod output;
mod schemes;
mod timing;

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use consensus_shim::{KeyPlan, SignatureScheme, signature::Variant};
pub use model::{HotPath, HotPathPoint};
pub use no_commit::{NoCommitRow, ShareRow};
pub use output::{FORMAT, SignatureBench};
use profiles::Span;
pub use schemes::Row;
use tracing::info;

pub use crate::config::{Line, NodeCosts};
use crate::{
    LabError,
    config::{MAX_SIMULATED_REPLICAS, within},
    result::Machine,
};

const DEFAULT_FAULTS: [u16; 4] = [1, 4, 16, 64];
const MAX_DURATION: Span = Span::from_millis(60_000);

/// What to measure.
#[derive(Debug, Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct SignatureBenchConfig {
    /// The schemes, each with its variants [default: all]
    #[arg(long, value_delimiter = ',')]
    pub sig: Vec<SignatureScheme>,
    /// The sizes of the committee
    #[arg(short = 'n', long, value_delimiter = ',', value_name = "N")]
    #[arg(default_value = "4,7,15,31,40,63")]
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

impl SignatureBenchConfig {
    /// The schemes at one size are measured together, so that the machine's drift affects them alike.
    fn plans(&self) -> Result<Vec<KeyPlan>, LabError> {
        let mut plans = Vec::new();
        for &replicas in BTreeSet::from_iter(&self.replicas) {
            within("replicas", replicas, 2..=MAX_SIMULATED_REPLICAS)?;
            for &scheme in SignatureScheme::ALL {
                if self.sig.is_empty() || self.sig.contains(&scheme) {
                    let plan = KeyPlan::new(scheme, replicas);
                    plans.push(plan);
                    let variants = Variant::ALL.iter().filter(|it| it.scheme() == scheme);
                    plans.extend(variants.map(|variant| KeyPlan {
                        variant: Some(*variant),
                        ..plan
                    }));
                }
            }
        }
        Ok(plans)
    }
}

/// Runs the benchmark, and tells `on_progress` how many steps are done, and of how many.
pub fn measure(
    config: &SignatureBenchConfig,
    interrupt: &AtomicBool,
    on_progress: impl Fn(usize, usize),
) -> Result<SignatureBench, LabError> {
    let plans = config.plans()?;
    let mut faults = &config.faults[..];
    if faults.is_empty() && config.sig.is_empty() {
        faults = &DEFAULT_FAULTS;
    }
    for f in faults {
        within("faults", *f, 0..=(MAX_SIMULATED_REPLICAS - 1) / 3)?;
    }
    within("duration", config.duration, Span::ZERO..=MAX_DURATION)?;
    if let Some(out) = &config.out {
        output::check(out)?;
        std::fs::create_dir_all(out)
            .map_err(|error| LabError::BadInput(format!("--out {}: {error}", out.display())))?;
    }
    within("repeats", config.repeats, 1..=100)?;

    let time = config.duration.0;
    let is_interrupted = || interrupt.load(Ordering::Relaxed);
    let steps = plans.len() + 1;
    let committees = no_commit::deal(faults, interrupt)?;
    let mut passes = Vec::new();
    for pass in 0..config.repeats {
        info!(pass, "measuring signatures");
        let mut rows = Vec::new();
        for (done, plan) in plans.iter().enumerate().take_while(|_| !is_interrupted()) {
            on_progress(pass * steps + done, config.repeats * steps);
            rows.push(schemes::measure(*plan, time)?);
        }
        let mut proofs = Vec::new();
        let mut shares = Vec::new();
        if !faults.is_empty() && !is_interrupted() {
            proofs = no_commit::measure_proofs(faults, &committees, time)?;
            shares = no_commit::measure_shares(time)?;
        }
        passes.push((rows, proofs, shares, node::measure(time)?));
        if is_interrupted() {
            break;
        }
    }
    let best = passes.into_iter().reduce(timing::min_of_passes);
    let (rows, no_commit, shares, node) = best.expect("there is a pass");
    Ok(SignatureBench {
        format: FORMAT,
        thesis_hot_paths: model::thesis_hot_paths(&rows),
        hot_paths: model::hot_paths(&rows),
        rows,
        no_commit,
        shares,
        node,
        machine: Machine::this(),
        interrupted: is_interrupted(),
    })
}
