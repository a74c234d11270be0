//! What a run's virtual CPUs are charged, from a table that `bench signatures` has measured.

use std::path::Path;

use consensus_shim::{Committee, KeyPlan, SignatureScheme};
use serde::{Deserialize, Serialize};

use super::cost_table::{CostTable, Line, NoCommitRow, SchemeRow, row_name};
use crate::{LabError, numbers::round};

/// Nothing takes so long, and virtual time must not overflow.
const MAX_US: f64 = 1e8;

/// Microseconds, for the scheme and the committee of one run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CpuCosts {
    /// To send a packet, or to receive one.
    pub packet_us: f64,
    /// For each message that a replica reads, and what follows from a request.
    pub request_us: f64,
    /// For each KiB of those messages.
    pub kib_us: f64,
    /// To sign what is not a vote.
    pub sign_message_us: f64,
    /// To verify such a signature.
    pub verify_message_us: f64,
    /// To make the nonces for one vote.
    pub preprocess_us: f64,
    /// To sign a vote.
    pub sign_us: f64,
    /// To verify a vote.
    pub verify_vote_us: f64,
    /// To combine a quorum's votes.
    pub combine_us: f64,
    /// To verify a QC.
    pub verify_certificate_us: f64,
    /// For Wendy: to sign a share.
    pub share_us: f64,
    /// To verify a share.
    pub verify_share_us: f64,
    /// To aggregate a quorum's shares.
    pub aggregate_shares_us: f64,
    /// To verify a no-commit proof.
    pub verify_no_commit_us: f64,
}

impl CpuCosts {
    /// All that a table is looked up by: under one table, this decides the costs.
    pub(crate) fn subject(keys: &KeyPlan) -> String {
        let name = row_name(keys.scheme, keys.variant);
        format!("{name} {} {:?}", keys.replicas, keys.difference_bits)
    }

    /// The costs that one table gives every run alike.
    pub(crate) fn of_node(&self) -> Self {
        Self {
            packet_us: self.packet_us,
            request_us: self.request_us,
            kib_us: self.kib_us,
            ..Self::default()
        }
    }

    /// [`Self::of_node`] by the built-in table.
    pub(crate) fn built_in() -> Result<Self, LabError> {
        Ok(Self::load(None, &KeyPlan::new(SignatureScheme::Secp256k1, 4))?.of_node())
    }

    pub(super) fn load(path: Option<&Path>, keys: &KeyPlan) -> Result<Self, LabError> {
        Self::look_up(&CostTable::load(path)?, keys).map_err(|why| {
            LabError::BadInput(match path {
                Some(path) => format!("--costs {}: {why}", path.display()),
                None => format!("the built-in table of costs: {why}"),
            })
        })
    }

    fn look_up(table: &CostTable, keys: &KeyPlan) -> Result<Self, String> {
        if table.interrupted {
            return Err("its benchmark was interrupted".to_owned());
        }
        let name = row_name(keys.scheme, keys.variant);
        let of_scheme = |cost: fn(&SchemeRow) -> f64| {
            let rows = table.rows.iter().filter(|row| row.scheme == name);
            let measured = rows.map(|row| (row.quorum, cost(row)));
            fit(measured, keys.replicas, &name)
        };
        let mut costs = Self {
            packet_us: checked(table.node.packet_us)?,
            request_us: checked(table.node.request_us)?,
            kib_us: checked(table.node.kib_us)?,
            sign_message_us: of_scheme(|row| row.sign_message_us)?,
            verify_message_us: of_scheme(|row| row.verify_message_us)?,
            sign_us: of_scheme(|row| row.sign_us)?,
            verify_vote_us: of_scheme(|row| row.verify_vote_us)?,
            combine_us: of_scheme(|row| row.combine_us)?,
            verify_certificate_us: of_scheme(|row| row.verify_certificate_us)?,
            ..Self::default()
        };
        // For threshold ECDSA, the dealer has done it.
        if keys.scheme == SignatureScheme::Frost {
            costs.preprocess_us = of_scheme(|row| row.preprocess_us.unwrap_or(0.0))?;
        }
        if let Some(bits) = keys.difference_bits {
            // A large committee's keys have a few more bits, which are seldom set and cost nothing.
            let measured = table.no_commit.iter().map(|row| row.difference_bits);
            let nearest = measured.min_by_key(|it| (it - f64::from(bits)).abs() as u32);
            let mut rows = Vec::from_iter(&table.no_commit);
            rows.retain(|row| Some(row.difference_bits) == nearest);
            let of_wendy = |cost: fn(&NoCommitRow) -> f64| {
                let measured = rows.iter().map(|row| (row.signers, cost(row)));
                fit(measured, keys.replicas, "no-commit proofs")
            };
            costs.share_us = of_wendy(|row| row.sign_us)?;
            costs.verify_share_us = of_wendy(|row| row.verify_share_us)?;
            costs.aggregate_shares_us = of_wendy(|row| row.aggregate_us)?;
            costs.verify_no_commit_us = of_wendy(|row| row.verify_us)?;
        }
        Ok(costs)
    }
}

fn checked(micros: f64) -> Result<f64, String> {
    if !(0.0..=MAX_US).contains(&micros) {
        return Err(format!("nothing takes {micros} µs"));
    }
    Ok(round(micros))
}

/// The cost for a quorum of `replicas`, from the costs that were `measured` for other quorums.
fn fit(
    measured: impl Iterator<Item = (f64, f64)>,
    replicas: u16,
    what: &str,
) -> Result<f64, String> {
    let quorum = Committee::quorum_of(replicas);
    let mut points = Vec::new();
    for (signers, micros) in measured {
        checked(micros)?;
        points.push((signers as usize, micros));
    }
    match Line::fit(&points) {
        Some(line) if !line.is_from_one_size || points[0].0 == quorum => checked(line.at(quorum)),
        _ => Err(format!(
            "it needs {what} at {replicas} replicas, or at two sizes or more"
        )),
    }
}
