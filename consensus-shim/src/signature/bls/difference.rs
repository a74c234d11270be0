//! Wendy's aggregate signatures (Giridharan et al., Algorithm 1).
//!
//! A replica has two keys for each bit of a view difference, and one for all that are out of
//! range. It signs the view with the sum of those that encode its difference in binary. All sign
//! the same message, so any number of shares verify with two pairings.
//!
//! Where it departs from the paper: the dealer checks the proofs of possession, once for the whole
//! committee, and hands out only the keys. With 65 keys for each replica, every replica doing so
//! for itself would take longer than a run.

use std::sync::Arc;

use blst::{MultiPoint, blst_p2_affine};
use blstrs::{G2Affine, G2Projective, Scalar};
use bytes::Bytes;
use chacha::ChaCha20Rng;
use ff::PrimeField;
use group::Group;

use super::{Groups, InG1, registration, sum, verify_registrations};
use crate::{
    Claim, Statement, View,
    signature::{
        DifferenceScheme, KeyPlan,
        plan::{Dealt, SchemeFactory},
        shamir,
    },
};

/// Keys are handed out uncompressed, which spares each reader a square root.
const KEY_BYTES: usize = 192;

/// A replica's keys are those for 0 and for 1 of each bit, then the one for out of range.
pub fn deal(plan: &KeyPlan, bits: u8, rng: &mut ChaCha20Rng) -> Dealt {
    Dealt::each(plan, || {
        let secrets: Vec<Scalar> = (0..=2 * bits).map(|_| shamir::random(rng)).collect();
        let registrations: Vec<_> = secrets.iter().flat_map(registration).collect();
        let keys = verify_registrations(&registrations).expect("the proofs were just made");
        let public = keys.iter().flat_map(G2Affine::to_uncompressed).collect();
        (secrets.iter().flat_map(Scalar::to_repr).collect(), public)
    })
}

pub fn load(plan: &KeyPlan, public: &[u8]) -> Option<SchemeFactory<dyn DifferenceScheme>> {
    let bits = plan.difference_bits.filter(|bits| (1..64).contains(bits))?;
    let count = 2 * usize::from(bits) + 1;
    let read = |key: &[u8]| G2Affine::from_uncompressed_unchecked(key.try_into().ok()?).into();
    let keys: Vec<G2Affine> = public.chunks(KEY_BYTES).map(read).collect::<Option<_>>()?;
    let public: Arc<[_]> = keys.chunks_exact(count).map(PublicKeys::new).collect();
    Some(Box::new(move |_, secret| {
        let secrets: Vec<_> = secret.chunks(32).map(shamir::read).collect::<Option<_>>()?;
        if secrets.len() != count {
            return None;
        }
        Some(Box::new(Differences {
            bits,
            secrets,
            public: public.clone(),
        }))
    }))
}

/// One replica's public keys, arranged so that only a difference's set bits cost an addition.
struct PublicKeys {
    zero: G2Affine,
    /// For each bit, its key for 1 less its key for 0.
    steps: Vec<G2Affine>,
    out_of_range: G2Affine,
}

impl PublicKeys {
    fn new(keys: &[G2Affine]) -> Self {
        let mut zero = G2Projective::identity();
        let mut steps = Vec::new();
        for pair in keys.chunks_exact(2) {
            zero += pair[0];
            steps.push((G2Projective::from(pair[1]) - pair[0]).into());
        }
        Self {
            zero: zero.into(),
            steps,
            out_of_range: keys[keys.len() - 1],
        }
    }

    /// Appends the points that add up to the key for `difference`, which is at most the limit.
    fn push_terms(&self, difference: u64, terms: &mut Vec<blst_p2_affine>) {
        if difference == 1 << self.steps.len() {
            return terms.push(*self.out_of_range.as_ref());
        }
        for (bit, step) in self.steps.iter().enumerate() {
            if (difference >> bit) & 1 == 1 {
                terms.push(*step.as_ref());
            }
        }
        terms.push(*self.zero.as_ref());
    }
}

struct Differences {
    bits: u8,
    secrets: Vec<Scalar>,
    public: Arc<[PublicKeys]>,
}

impl DifferenceScheme for Differences {
    fn limit(&self) -> u64 {
        1 << self.bits
    }

    fn share(&self, view: View, difference: u64) -> Bytes {
        let bits = usize::from(self.bits);
        let key_of = |bit: usize| self.secrets[2 * bit + ((difference >> bit) & 1) as usize];
        let secret = if difference < self.limit() {
            (0..bits).map(key_of).sum()
        } else {
            self.secrets[2 * bits]
        };
        InG1::sign(&secret, &Statement::Entered(view).digest().0)
    }

    fn aggregate(&self, shares: &[Bytes]) -> Option<Bytes> {
        sum(shares.iter())
    }

    fn verify(&self, view: View, claims: &[Claim], signature: &[u8]) -> bool {
        if claims.is_empty() || !claims.is_sorted_by(|one, next| one.signer < next.signer) {
            return false;
        }
        let mut terms = Vec::new();
        for &Claim { signer, difference } in claims {
            match self.public.get(signer.index()) {
                Some(keys) if difference <= self.limit() => keys.push_terms(difference, &mut terms),
                _ => return false,
            }
        }
        let mut key = G2Projective::identity();
        // Added all at once, they share their inversions.
        *key.as_mut() = terms.add();
        InG1::verify(&key, &Statement::Entered(view).digest().0, signature)
    }
}
