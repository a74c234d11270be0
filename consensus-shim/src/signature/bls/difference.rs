//! Wendy's aggregate signatures (Giridharan et al., Algorithm 1).
//!
//! A replica has two keys for each bit of a view difference, and one for all that are out of
//! range. It signs the view with the sum of those that spell its difference. All sign the same
//! message, so any number of shares verify with two pairings.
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

use super::{InG1, Placement, admit, registration, sum};
use crate::{
    Claim, Statement, View,
    signature::{
        DifferenceScheme, KeyPlan,
        keys::{Dealt, Seats},
        shamir,
    },
};

/// Keys are handed out uncompressed, which spares each reader a square root.
const KEY_BYTES: usize = 192;

/// A replica's keys are those for 0 and for 1 of each bit in turn, then the one for out of range.
pub fn deal(plan: &KeyPlan, bits: u8, rng: &mut ChaCha20Rng) -> Dealt {
    let mut dealt = Dealt::new(plan.size());
    for own in &mut dealt.secrets {
        let secrets: Vec<Scalar> = (0..=2 * bits).map(|_| shamir::random(rng)).collect();
        own.extend(secrets.iter().flat_map(Scalar::to_repr));
        let registrations: Vec<_> = secrets.iter().flat_map(registration).collect();
        let keys = admit(&registrations).expect("the proofs were made from the secrets");
        dealt
            .public
            .extend(keys.iter().flat_map(G2Affine::to_uncompressed));
    }
    dealt
}

pub fn load(plan: &KeyPlan, public: &[u8]) -> Option<Seats<dyn DifferenceScheme>> {
    let bits = plan.difference_bits.filter(|bits| (1..64).contains(bits))?;
    let count = 2 * usize::from(bits) + 1;
    let read = |key: &[u8]| G2Affine::from_uncompressed_unchecked(key.try_into().ok()?).into();
    let keys: Vec<G2Affine> = public.chunks(KEY_BYTES).map(read).collect::<Option<_>>()?;
    let public: Arc<[_]> = keys.chunks_exact(count).map(Speller::new).collect();
    Some(Box::new(move |_, secret| {
        let secrets: Vec<_> = secret.chunks(32).map(shamir::read).collect::<Option<_>>()?;
        (secrets.len() == count).then_some(())?;
        Some(Box::new(Differences {
            bits,
            secrets,
            public: public.clone(),
        }))
    }))
}

/// One replica's public keys, arranged so that only a difference's set bits cost an addition.
struct Speller {
    zero: G2Affine,
    /// For each bit, its key for 1 less its key for 0.
    steps: Vec<G2Affine>,
    out_of_range: G2Affine,
}

impl Speller {
    fn new(keys: &[G2Affine]) -> Self {
        let pairs = || keys.chunks_exact(2);
        Self {
            zero: pairs()
                .fold(G2Projective::identity(), |sum, pair| sum + pair[0])
                .into(),
            steps: pairs()
                .map(|pair| (G2Projective::from(pair[1]) - pair[0]).into())
                .collect(),
            out_of_range: keys[keys.len() - 1],
        }
    }

    /// Appends the points that add up to the key for `difference`, if there is one.
    fn spell(&self, difference: u64, terms: &mut Vec<blst_p2_affine>) -> Option<()> {
        let limit = 1 << self.steps.len();
        let base = if difference < limit {
            &self.zero
        } else {
            &self.out_of_range
        };
        let set = self
            .steps
            .iter()
            .zip(0..)
            .filter(|(_, bit)| (difference >> bit) & 1 == 1);
        terms.extend(
            set.map(|(step, _)| step)
                .chain([base])
                .map(G2Affine::as_ref),
        );
        (difference <= limit).then_some(())
    }
}

struct Differences {
    bits: u8,
    secrets: Vec<Scalar>,
    public: Arc<[Speller]>,
}

impl DifferenceScheme for Differences {
    fn limit(&self) -> u64 {
        1 << self.bits
    }

    fn share(&self, view: View, difference: u64) -> Bytes {
        let bits = usize::from(self.bits);
        let secret = match difference < self.limit() {
            true => (0..bits)
                .map(|bit| self.secrets[2 * bit + ((difference >> bit) & 1) as usize])
                .sum(),
            false => self.secrets[2 * bits],
        };
        InG1::sign(&secret, &Statement::Entered(view).digest().0)
    }

    fn aggregate(&self, shares: &[Bytes]) -> Option<Bytes> {
        sum(shares.iter())
    }

    fn verify(&self, view: View, claims: &[Claim], signature: &[u8]) -> bool {
        let (mut terms, mut key) = (Vec::new(), G2Projective::identity());
        let spell = |claim: &Claim| {
            self.public
                .get(claim.signer.index())?
                .spell(claim.difference, &mut terms)
        };
        let is_spelled = claims.is_sorted_by(|one, next| one.signer < next.signer)
            && claims.iter().try_for_each(spell).is_some();
        if !is_spelled || terms.is_empty() {
            return false;
        }
        // All at once, they share their inversions.
        *key.as_mut() = terms.add();
        InG1::verify(&key, &Statement::Entered(view).digest().0, signature)
    }
}
