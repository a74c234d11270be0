//! Wendy's aggregate signatures beside BGLS, as in its Figure 6.

use std::{sync::atomic::AtomicBool, time::Duration};

use consensus_shim::{
    Claim, Committee, Digest, KeyPlan, Keys, LeaderPolicy, ReplicaId, SignatureScheme, View,
    signature::{DifferenceScheme, baseline::Bgls},
};
use serde::{Deserialize, Serialize};

use super::{
    broken,
    timing::{medians, timed},
};
use crate::{LabError, dealer, lab::entropy};

const VIEW: View = View(1 << 40);

/// A no-commit proof by 2f + 1 replicas with arbitrary differences. Times are in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NoCommitRow {
    /// f.
    pub faults: u16,
    /// 2f + 1.
    pub signers: usize,
    /// In a view difference: as many as a small committee has under a rotating leader, or under a fixed one.
    pub difference_bits: u8,
    /// For a share.
    pub sign_us: f64,
    /// For one.
    pub verify_share_us: f64,
    /// For all.
    pub aggregate_us: f64,
    /// For the proof.
    pub verify_us: f64,
    /// For a BGLS signature by as many.
    pub bgls_verify_us: f64,
}

/// The microseconds to sign a share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShareRow {
    /// That the keys can spell.
    pub largest_difference: u64,
    /// Wendy's.
    pub sign_us: f64,
    /// BGLS's, which does not depend on that.
    pub bgls_sign_us: f64,
}

type Signers = Vec<Box<dyn DifferenceScheme>>;

fn plan(count: u16, bits: u8) -> KeyPlan {
    let mut plan = KeyPlan::new(SignatureScheme::Secp256k1, count);
    plan.difference_bits = Some(bits);
    plan
}

fn signers(keys: Vec<Keys>) -> Result<Signers, LabError> {
    let roster = keys[0].roster().map_err(|_| broken("keys"))?;
    let signers = keys
        .into_iter()
        .map(|keys| roster.signer(keys).ok()?.differences);
    signers.collect::<Option<_>>().ok_or_else(|| broken("keys"))
}

/// Keys for the largest f, of which the smaller ones use some.
pub(super) struct Committees<'a> {
    faults: &'a [u16],
    by_bits: Vec<(u8, Signers)>,
}

impl<'a> Committees<'a> {
    /// Some keys are missing if `interrupt` is set.
    pub fn deal(faults: &'a [u16], interrupt: &AtomicBool) -> Result<Self, LabError> {
        let mut by_bits = Vec::new();
        if let Some(most) = faults.iter().max() {
            for policy in [LeaderPolicy::Rotating, LeaderPolicy::Fixed] {
                let bits = Committee::new(1, policy).difference_bits();
                let Some(keys) = dealer::deal(plan(2 * most + 1, bits), entropy()?, interrupt)
                else {
                    break;
                };
                by_bits.push((bits, signers(keys)?));
            }
        }
        Ok(Self { faults, by_bits })
    }

    pub fn measure(&self, time: Duration) -> Result<(Vec<NoCommitRow>, Vec<ShareRow>), LabError> {
        match self.faults {
            [] => Ok(Default::default()),
            faults => Ok((proofs(faults, &self.by_bits, time)?, shares(time)?)),
        }
    }
}

fn proofs(
    faults: &[u16],
    by_bits: &[(u8, Signers)],
    time: Duration,
) -> Result<Vec<NoCommitRow>, LabError> {
    let mut rows = Vec::new();
    for &(difference_bits, ref all) in by_bits {
        let claim = |id: u16| Claim {
            signer: ReplicaId(id),
            difference: Digest::of([&id.to_be_bytes()[..]]).fingerprint() % all[0].limit(),
        };
        for &faults in faults {
            let (claims, leader): (Vec<_>, _) = ((0..=2 * faults).map(claim).collect(), &all[0]);
            let shares: Vec<_> = claims
                .iter()
                .zip(all)
                .map(|(claim, signer)| signer.share(VIEW, claim.difference))
                .collect();
            let sum = leader
                .aggregate(&shares)
                .filter(|sum| leader.verify(VIEW, &claims, sum));
            let bgls = Bgls::new(claims.len()).filter(Bgls::verify);
            let (sum, bgls) = sum.zip(bgls).ok_or_else(|| broken("no-commit proof"))?;
            let [
                sign_us,
                verify_share_us,
                aggregate_us,
                verify_us,
                bgls_verify_us,
            ] = medians(
                time,
                [
                    &mut || timed(|| leader.share(VIEW, claims[0].difference)),
                    &mut || timed(|| leader.verify(VIEW, &claims[..1], &shares[0])),
                    &mut || timed(|| leader.aggregate(&shares)),
                    &mut || timed(|| leader.verify(VIEW, &claims, &sum)),
                    &mut || timed(|| bgls.verify()),
                ],
            );
            rows.push(NoCommitRow {
                faults,
                signers: claims.len(),
                difference_bits,
                sign_us,
                verify_share_us,
                aggregate_us,
                verify_us,
                bgls_verify_us,
            });
        }
    }
    Ok(rows)
}

fn shares(time: Duration) -> Result<Vec<ShareRow>, LabError> {
    let bgls = Bgls::new(1).ok_or_else(|| broken("BGLS signature"))?;
    let row = |bits| {
        let signer = signers(Keys::deal(plan(1, bits), entropy()?))?.remove(0);
        let largest_difference = signer.limit() - 1;
        let [sign_us, bgls_sign_us] = medians(
            time,
            [
                &mut || timed(|| signer.share(VIEW, largest_difference)),
                &mut || timed(|| bgls.sign()),
            ],
        );
        Ok(ShareRow {
            largest_difference,
            sign_us,
            bgls_sign_us,
        })
    };
    [2, 4, 8, 16, 32].into_iter().map(row).collect()
}
