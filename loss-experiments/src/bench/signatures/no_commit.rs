//! Wendy's aggregate signatures beside BGLS, as in its Figure 6.

use std::{sync::atomic::AtomicBool, time::Duration};

use consensus_shim::{
    Claim, Committee, Digest, KeyPlan, Keys, LeaderPolicy, ReplicaId, SignatureScheme, View,
    signature::{DifferenceScheme, baseline::LibraryCalls},
};
use serde::{Deserialize, Serialize};

use super::timing::{invalid, medians, timed};
use crate::{
    LabError,
    workload::consensus::{self, entropy},
};

const VIEW: View = View(1 << 40);

/// A no-commit proof by 2f + 1 replicas with arbitrary differences. Times are in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NoCommitRow {
    /// f.
    pub faults: u16,
    /// 2f + 1.
    pub signers: usize,
    /// The bits in a view difference: those of a small committee under either leader policy.
    pub difference_bits: u8,
    /// To sign a share.
    pub sign_us: f64,
    /// To verify a share.
    pub verify_share_us: f64,
    /// To aggregate the shares.
    pub aggregate_us: f64,
    /// To verify the proof.
    pub verify_us: f64,
    /// To verify a BGLS signature by as many signers.
    pub bgls_verify_us: f64,
}

/// The microseconds to sign a share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShareRow {
    /// The largest view difference that the keys can encode.
    pub largest_difference: u64,
    /// To sign Wendy's share.
    pub sign_us: f64,
    /// To sign a BGLS share, whatever the difference.
    pub bgls_sign_us: f64,
}

type Signers = Vec<Box<dyn DifferenceScheme>>;

fn plan(count: u16, bits: u8) -> KeyPlan {
    KeyPlan {
        difference_bits: Some(bits),
        ..KeyPlan::new(SignatureScheme::Secp256k1, count)
    }
}

fn signers(keys: Vec<Keys>) -> Result<Signers, LabError> {
    let public = keys[0].committee_keys().map_err(|_| invalid("keys"))?;
    let signer = |keys| public.signer(keys).ok()?.differences;
    let signers: Option<_> = keys.into_iter().map(signer).collect();
    signers.ok_or_else(|| invalid("keys"))
}

/// For each leader policy, a committee of the largest f. Some are missing if `interrupt` is set.
pub(super) fn deal(faults: &[u16], interrupt: &AtomicBool) -> Result<Vec<Signers>, LabError> {
    let mut committees = Vec::new();
    if let Some(max_faults) = faults.iter().max() {
        for policy in [LeaderPolicy::Rotating, LeaderPolicy::Fixed] {
            let bits = Committee::new(1, policy).difference_bits();
            match consensus::deal(plan(2 * max_faults + 1, bits), entropy()?, interrupt) {
                Some(keys) => committees.push(signers(keys)?),
                None => break,
            }
        }
    }
    Ok(committees)
}

pub(super) fn measure_proofs(
    faults: &[u16],
    committees: &[Signers],
    time: Duration,
) -> Result<Vec<NoCommitRow>, LabError> {
    let mut rows = Vec::new();
    for signers in committees {
        for f in faults {
            rows.push(measure_proof(*f, signers, time)?);
        }
    }
    Ok(rows)
}

fn measure_proof(faults: u16, signers: &Signers, time: Duration) -> Result<NoCommitRow, LabError> {
    let leader = &signers[0];
    let mut claims = Vec::new();
    let mut shares = Vec::new();
    for signer in (0..=2 * faults).map(ReplicaId) {
        let difference = Digest::of([&signer.0.to_be_bytes()[..]]).fingerprint() % leader.limit();
        claims.push(Claim { signer, difference });
        shares.push(signers[signer.index()].share(VIEW, difference));
    }
    let proof = leader.aggregate(&shares).unwrap_or_default();
    let bgls = LibraryCalls::bgls(claims.len()).ok_or_else(|| invalid("BGLS signature"))?;
    if !leader.verify(VIEW, &claims, &proof) || !(bgls.verify)() {
        return Err(invalid("no-commit proof"));
    }
    let [sign, verify_share, aggregate, verify, bgls_verify] = medians(
        time,
        [
            &mut || timed(|| leader.share(VIEW, claims[0].difference)),
            &mut || timed(|| leader.verify(VIEW, &claims[..1], &shares[0])),
            &mut || timed(|| leader.aggregate(&shares)),
            &mut || timed(|| leader.verify(VIEW, &claims, &proof)),
            &mut || timed(&bgls.verify),
        ],
    );
    Ok(NoCommitRow {
        faults,
        signers: claims.len(),
        difference_bits: leader.limit().ilog2() as u8,
        sign_us: sign,
        verify_share_us: verify_share,
        aggregate_us: aggregate,
        verify_us: verify,
        bgls_verify_us: bgls_verify,
    })
}

pub(super) fn measure_shares(time: Duration) -> Result<Vec<ShareRow>, LabError> {
    let bgls = LibraryCalls::bgls(1).ok_or_else(|| invalid("BGLS signature"))?;
    let row = |bits| {
        let signer = signers(Keys::deal(plan(1, bits), entropy()?))?.remove(0);
        let largest_difference = signer.limit() - 1;
        let mut sign = || timed(|| signer.share(VIEW, largest_difference));
        let [sign_us, bgls_sign_us] = medians(time, [&mut sign, &mut || timed(&bgls.sign)]);
        Ok(ShareRow {
            largest_difference,
            sign_us,
            bgls_sign_us,
        })
    };
    [2, 4, 8, 16, 32].into_iter().map(row).collect()
}
