//! What a run's virtual CPUs are charged, from a table that `bench signatures` has measured.

use std::path::Path;

use consensus_shim::{Consensus, SignatureScheme};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    LabError, RunConfig,
    bench::signatures::{FORMAT, Line, NoCommitRow, Row, SignatureBench, row_name},
    files,
    result::round,
};

const BUILT_IN: &str = include_str!("costs.json");
/// Nothing takes so long, and virtual time must not overflow.
const MOST_US: f64 = 1e8;

/// Microseconds, for the scheme and the committee of one run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Charges {
    /// To send a packet, or to receive one.
    pub packet_us: f64,
    /// For each message that a replica reads, and what follows from a request.
    pub request_us: f64,
    /// For each KiB of those.
    pub kib_us: f64,
    /// To sign what is not a vote.
    pub sign_message_us: f64,
    /// To verify that.
    pub verify_message_us: f64,
    /// To make an offer.
    pub preprocess_us: f64,
    /// To sign a vote.
    pub sign_us: f64,
    /// To verify one.
    pub verify_vote_us: f64,
    /// To combine a quorum's.
    pub combine_us: f64,
    /// To verify a certificate.
    pub verify_certificate_us: f64,
    /// For Wendy: to sign a share.
    pub share_us: f64,
    /// To verify one.
    pub verify_share_us: f64,
    /// To add a quorum's up.
    pub aggregate_shares_us: f64,
    /// To verify the sum.
    pub verify_no_commit_us: f64,
}

/// As any file that a user names, since a shell's `>` or an editor has written it.
fn read_table(path: &Path) -> Result<SignatureBench, LabError> {
    let text = profiles::text::read(path)
        .map_err(|cause| LabError::BadInput(format!("--costs {}: {cause}", path.display())))?;
    let format_of = |table: &SignatureBench| table.format;
    files::parse_json(path, text.as_bytes(), FORMAT, format_of).or_else(|error| {
        let mut json = serde_json::from_str(&text).unwrap_or_default();
        drop_zero_decimals(&mut json);
        let table = serde_json::from_value(json).ok();
        // The first error, since it has the line.
        table
            .filter(|it| format_of(it) == FORMAT)
            .ok_or(error.into())
    })
}

/// Some programs write every number with decimals, counts too.
fn drop_zero_decimals(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(drop_zero_decimals),
        Value::Object(fields) => fields.values_mut().for_each(drop_zero_decimals),
        _ => {
            if let Some(number) = json.as_f64().filter(|it| *it == *it as u64 as f64) {
                *json = (number as u64).into();
            }
        }
    }
}

impl Charges {
    /// All that [`Self::of`] looks a table up by: under one table, these decide the charges.
    pub(crate) fn subject(config: &RunConfig) -> String {
        let plan = config.key_plan();
        let mut subject = format!(
            "{} {}",
            row_name(plan.scheme, plan.variant),
            config.replicas
        );
        if config.protocol.consensus == Consensus::Wendy {
            subject += &format!(" {}", config.committee().difference_bits());
        }
        subject
    }

    /// Those that one table gives every run alike.
    pub(crate) fn of_node(&self) -> Self {
        Self {
            packet_us: self.packet_us,
            request_us: self.request_us,
            kib_us: self.kib_us,
            ..Self::default()
        }
    }

    pub(crate) fn of(config: &RunConfig) -> Result<Self, LabError> {
        let table: SignatureBench = match &config.costs {
            Some(path) => read_table(path)?,
            None => serde_json::from_str(BUILT_IN).map_err(std::io::Error::from)?,
        };
        let (plan, committee) = (config.key_plan(), config.committee());
        let (name, quorum) = (row_name(plan.scheme, plan.variant), committee.quorum());
        let refuse = |why: String| {
            LabError::BadInput(match &config.costs {
                Some(file) => format!("--costs {}: {why}", file.display()),
                None => format!("the built-in table of costs: {why}"),
            })
        };
        if table.interrupted {
            return Err(refuse("its benchmark was interrupted".to_owned()));
        }
        let checked = |micros: f64| match (0.0..=MOST_US).contains(&micros) {
            true => Ok(round(micros)),
            false => Err(refuse(format!("nothing takes {micros} µs"))),
        };
        let fitted = |points: Vec<(usize, f64)>, what: &str| {
            points
                .iter()
                .try_for_each(|(_, micros)| checked(*micros).map(drop))?;
            let line =
                Line::fit(&points).filter(|line| !line.is_from_one_size || points[0].0 == quorum);
            let why = || {
                refuse(format!(
                    "it needs {what} at {} replicas, or at two sizes or more",
                    config.replicas
                ))
            };
            checked(line.ok_or_else(why)?.at(quorum))
        };
        let price = |figure: fn(&Row) -> f64| {
            let rows = table.rows.iter().filter(|row| row.scheme == name);
            fitted(rows.map(|row| (row.quorum, figure(row))).collect(), &name)
        };
        let wendy = |figure: fn(&NoCommitRow) -> f64| {
            // A large committee's keys have a few more bits, which are seldom set and cost nothing.
            let measured = table.no_commit.iter().map(|row| row.difference_bits);
            let bits = measured.min_by_key(|bits| bits.abs_diff(committee.difference_bits()));
            let rows = table
                .no_commit
                .iter()
                .filter(|row| Some(row.difference_bits) == bits);
            match config.protocol.consensus {
                Consensus::Wendy => fitted(
                    rows.map(|row| (row.signers, figure(row))).collect(),
                    "no-commit proofs",
                ),
                _ => Ok(0.0),
            }
        };
        Ok(Self {
            packet_us: checked(table.node.packet_us)?,
            request_us: checked(table.node.request_us)?,
            kib_us: checked(table.node.kib_us)?,
            sign_message_us: price(|row| row.sign_message_us)?,
            verify_message_us: price(|row| row.verify_message_us)?,
            // The dealer has done it, for threshold ECDSA.
            preprocess_us: if plan.scheme == SignatureScheme::Frost {
                price(|row| row.preprocess_us.unwrap_or(0.0))?
            } else {
                0.0
            },
            sign_us: price(|row| row.sign_us)?,
            verify_vote_us: price(|row| row.verify_vote_us)?,
            combine_us: price(|row| row.combine_us)?,
            verify_certificate_us: price(|row| row.verify_certificate_us)?,
            share_us: wendy(|row| row.sign_us)?,
            verify_share_us: wendy(|row| row.verify_share_us)?,
            aggregate_shares_us: wendy(|row| row.aggregate_us)?,
            verify_no_commit_us: wendy(|row| row.verify_us)?,
        })
    }
}
