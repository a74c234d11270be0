//! The hot-path model of von Seck's thesis (§16.5), fitted to the measurements.
//!
//! A phase takes at least ν + σ + ε + γ: replicas verify a certificate and sign, and the leader moves
//! the votes into a certificate (ε) and combines them (γ). The schemes here do both in one call.
//! Where a certificate is verified ρ times, ν counts ρ times.
//!
//! The thesis's leader verifies no vote in this model. The lab's does, so its own hot path is the
//! thesis's and that verification.

use consensus_shim::{Committee, SignatureScheme, Verification};
use serde::{Deserialize, Serialize};

use super::schemes::Row;
use crate::{
    config::{Line, MAX_SIMULATED_REPLICAS, default_verification},
    numbers::round,
};

/// 3f + 1, as far as the thesis goes.
const SHOWN_REPLICAS: [u16; 9] = [4, 7, 10, 13, 16, 25, 40, 64, 97];

/// One scheme's model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HotPath {
    /// The scheme.
    pub scheme: SignatureScheme,
    /// What the leader verifies: each other vote, the certificate, or nothing as in the thesis.
    pub verify: Option<Verification>,
    /// σ.
    pub sign: Line,
    /// The time to verify one vote.
    pub verify_vote: Line,
    /// ε + γ.
    pub combine: Line,
    /// ν.
    pub verify_certificate: Line,
    /// The smallest n, up to 1,000, from which it is faster than secp256k1 at ρ = 1.
    pub break_even_replicas: Option<u16>,
    /// The model at some sizes.
    pub points: Vec<HotPathPoint>,
}

/// The model at one size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HotPathPoint {
    /// n.
    pub replicas: u16,
    /// n − f.
    pub quorum: usize,
    /// ν + σ + ε + γ, and what the leader verifies.
    pub hot_path_us: f64,
    /// The ρ from which it is faster than secp256k1, if its certificate verifies faster at all.
    pub break_even_verifications: Option<f64>,
}

impl HotPath {
    fn fit(rows: &[Row], scheme: SignatureScheme, verify: Option<Verification>) -> Option<Self> {
        let line = |figure: fn(&Row) -> f64| {
            let own = rows.iter().filter(|row| row.scheme == scheme.to_string());
            Line::fit(&Vec::from_iter(own.map(|row| (row.quorum, figure(row)))))
                .filter(|line| !line.is_from_one_size)
        };
        Some(Self {
            scheme,
            verify,
            sign: line(|row| row.sign_us)?,
            verify_vote: line(|row| row.verify_vote_us)?,
            combine: line(|row| row.combine_us)?,
            verify_certificate: line(|row| row.verify_certificate_us)?,
            break_even_replicas: None,
            points: Vec::new(),
        })
    }

    /// The time to form a QC: all of the hot path but ν.
    fn forming(&self, quorum: usize) -> f64 {
        let verifying = match self.verify {
            None => 0.0,
            Some(Verification::Each) => (quorum - 1) as f64 * self.verify_vote.at(quorum),
            Some(Verification::Combined) => self.verify_certificate.at(quorum),
        };
        self.sign.at(quorum) + self.combine.at(quorum) + verifying
    }

    fn total(&self, quorum: usize) -> f64 {
        self.verify_certificate.at(quorum) + self.forming(quorum)
    }

    fn break_even_verifications(&self, base: &Self, quorum: usize) -> Option<f64> {
        let saving = base.verify_certificate.at(quorum) - self.verify_certificate.at(quorum);
        (saving > 0.0)
            .then(|| round(((self.forming(quorum) - base.forming(quorum)) / saving).max(0.0)))
    }

    /// Adds its points, and where it breaks even with `base`.
    fn against(mut self, base: Option<&Self>) -> Self {
        for replicas in SHOWN_REPLICAS {
            let quorum = Committee::quorum_of(replicas);
            let break_even = base.and_then(|base| self.break_even_verifications(base, quorum));
            self.points.push(HotPathPoint {
                replicas,
                quorum,
                hot_path_us: round(self.total(quorum)),
                break_even_verifications: break_even,
            });
        }
        let is_faster = |replicas: &u16| {
            let quorum = Committee::quorum_of(*replicas);
            base.is_some_and(|base| self.total(quorum) < base.total(quorum))
        };
        let sizes = (4..=MAX_SIMULATED_REPLICAS).rev();
        self.break_even_replicas = sizes.take_while(is_faster).last();
        self
    }
}

/// Equation 16.1 of the thesis, for each scheme.
pub(super) fn thesis_hot_paths(rows: &[Row]) -> Vec<HotPath> {
    let base = HotPath::fit(rows, SignatureScheme::Secp256k1, None);
    let fit = |scheme: &_| Some(HotPath::fit(rows, *scheme, None)?.against(base.as_ref()));
    SignatureScheme::ALL.iter().filter_map(fit).collect()
}

/// The same with the leader's verification: a scheme's usual one, and both for BLS.
pub(super) fn hot_paths(rows: &[Row]) -> Vec<HotPath> {
    use SignatureScheme::{BlsMulti, BlsThreshold, Secp256k1};
    let base = HotPath::fit(rows, Secp256k1, Some(Verification::Each));
    let mut paths = Vec::new();
    for &scheme in SignatureScheme::ALL {
        for &verify in Verification::ALL {
            if verify == default_verification(scheme) || [BlsMulti, BlsThreshold].contains(&scheme)
            {
                let path = HotPath::fit(rows, scheme, Some(verify));
                paths.extend(path.map(|path| path.against(base.as_ref())));
            }
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(scheme: &str, quorum: usize, [sign, vote, combine, certificate]: [f64; 4]) -> Row {
        let row = serde_json::json!({
            "scheme": scheme, "replicas": 0, "quorum": quorum, "sign_us": sign, "verify_vote_us": vote,
            "combine_us": combine, "verify_certificate_us": certificate, "certificate_bytes": 0,
            "sign_message_us": 0, "verify_message_us": 0, "leader_each_us": 0, "leader_combined_us": 0,
        });
        serde_json::from_value(row).unwrap()
    }

    fn rows() -> [[Row; 2]; 2] {
        [3, 11].map(|quorum| {
            let list = row("secp256k1", quorum, [50.0, 50.0, 1.0, 50.0 * quorum as f64]);
            [
                list,
                row("bls-multi", quorum, [300.0, 1_000.0, 1.0, 1_000.0]),
            ]
        })
    }

    #[test]
    fn the_thesis_counts_no_verification_of_votes() {
        let [list, bls] = &thesis_hot_paths(rows().as_flattened())[..] else {
            panic!("one model for each scheme");
        };
        assert_eq!(list.points[0].hot_path_us, 150.0 + 50.0 + 1.0);
        assert_eq!(bls.points[0].hot_path_us, 1_000.0 + 300.0 + 1.0);
        // At a quorum of 27, making takes 250 µs more, and each verification 350 µs less.
        assert_eq!(bls.points[6].break_even_verifications, Some(0.714));
    }

    #[test]
    fn the_model_finds_where_an_expensive_constant_overtakes_a_cheap_list() {
        let rows = rows();
        let [list, each, combined] = &hot_paths(rows.as_flattened())[..] else {
            panic!("one model for secp256k1, and two for BLS");
        };
        assert_eq!(list.points[0].hot_path_us, 301.0);
        // 2,301 µs against 100 µs for each signer: from a quorum of 24 on.
        assert_eq!(each.break_even_replicas, None);
        assert_eq!(combined.break_even_replicas, Some(35));
        // At a quorum of 27, making takes 24,950 µs more, and each verification 350 µs less.
        assert_eq!(each.points[6].break_even_verifications, Some(71.286));
    }
}
