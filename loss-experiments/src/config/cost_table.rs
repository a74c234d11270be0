//! The table of costs: the part of a result of `bench signatures` that the simulator reads.
//!
//! Counts are read as floats, since some programs rewrite every number with decimals.

use std::path::Path;

use consensus_shim::{SignatureScheme, signature::Variant};
use serde::{Deserialize, Serialize};

use crate::{LabError, files, numbers::round};

pub(crate) const COST_TABLE_FORMAT: u32 = 1;
const BUILT_IN: &str = include_str!("costs.json");

#[derive(Deserialize)]
pub(super) struct CostTable {
    format: f64,
    pub rows: Vec<SchemeRow>,
    #[serde(default)]
    pub no_commit: Vec<NoCommitRow>,
    pub node: NodeCosts,
    #[serde(default)]
    pub interrupted: bool,
}

#[derive(Deserialize)]
pub(super) struct SchemeRow {
    pub scheme: String,
    pub quorum: f64,
    pub sign_us: f64,
    pub verify_vote_us: f64,
    pub combine_us: f64,
    pub verify_certificate_us: f64,
    pub preprocess_us: Option<f64>,
    pub sign_message_us: f64,
    pub verify_message_us: f64,
}

#[derive(Deserialize)]
pub(super) struct NoCommitRow {
    pub signers: f64,
    pub difference_bits: f64,
    pub sign_us: f64,
    pub verify_share_us: f64,
    pub aggregate_us: f64,
    pub verify_us: f64,
}

/// A node's costs, in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeCosts {
    /// Half of sending a full datagram on loopback and receiving it.
    pub packet_us: f64,
    /// To read an empty request, order it, and reply.
    pub request_us: f64,
    /// What a KiB of payload adds to that.
    pub kib_us: f64,
}

impl CostTable {
    /// The table at `path`, or else the built-in one.
    pub fn load(path: Option<&Path>) -> Result<Self, LabError> {
        let Some(path) = path else {
            return Ok(serde_json::from_str(BUILT_IN).map_err(std::io::Error::from)?);
        };
        // A shell's `>` or an editor has written it, in any encoding.
        let text = profiles::text::read(path)
            .map_err(|cause| LabError::BadInput(format!("--costs {}: {cause}", path.display())))?;
        let format_of = |table: &Self| table.format as u32;
        let table = files::parse_json(path, text.as_bytes(), COST_TABLE_FORMAT, format_of)?;
        Ok(table)
    }
}

pub(crate) fn row_name(scheme: SignatureScheme, variant: Option<Variant>) -> String {
    variant.map_or(scheme.to_string(), |variant| format!("{scheme}/{variant}"))
}

/// A time in microseconds, over the quorum.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// What does not depend on it.
    pub fixed_us: f64,
    /// What each signer adds.
    pub per_signer_us: f64,
    /// Whether it is flat only for want of a second size.
    #[serde(skip)]
    pub(crate) is_from_one_size: bool,
}

impl Line {
    /// Least squares of the relative errors, since noise grows with the time. Neither part is negative.
    pub(crate) fn fit(points: &[(usize, f64)]) -> Option<Self> {
        let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            let weighted = |&(x, y): &(usize, f64)| term(x as f64, y) / y.max(1e-3).powi(2);
            points.iter().map(weighted).sum()
        };
        let (first, _) = points.first()?;
        let is_from_one_size = points.iter().all(|(x, _)| x == first);
        let mean_x = sum(&|x, _| x) / sum(&|_, _| 1.0);
        let mean_y = sum(&|_, y| y) / sum(&|_, _| 1.0);
        let slope = sum(&|x, y| (x - mean_x) * (y - mean_y)) / sum(&|x, _| (x - mean_x).powi(2));
        let slope = if is_from_one_size {
            0.0
        } else {
            slope.max(0.0).min(mean_y / mean_x)
        };
        Some(Self {
            fixed_us: round((mean_y - slope * mean_x).max(0.0)),
            per_signer_us: round(slope),
            is_from_one_size,
        })
    }

    /// Its value for so many signers.
    pub fn at(&self, quorum: usize) -> f64 {
        self.fixed_us + self.per_signer_us * quorum as f64
    }
}
