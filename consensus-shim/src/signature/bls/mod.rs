//! BLS signatures on BLS12-381, by blst, in the IETF draft's suites with proofs of possession.

pub(super) mod difference;
pub(super) mod multi;
pub(super) mod threshold;

use blst::{BLST_ERROR::BLST_SUCCESS, blst_scalar, min_sig};
use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use bytes::Bytes;
use group::{Group, GroupEncoding};

use crate::{Digest, signature::shamir::repr};

const POSSESSION_TAG: &[u8] = b"BLS_POP_BLS12381G1_XMD:SHA-256_SSWU_RO_POP_";

/// Which of the two groups holds the signatures. The other holds the keys.
pub(super) trait Groups: 'static {
    type Signature: Group<Scalar = Scalar> + GroupEncoding;
    type Key: Group<Scalar = Scalar> + GroupEncoding;
    const TAG: &[u8];

    fn sign(secret: &Scalar, message: &[u8]) -> Bytes;

    /// Refuses infinity, and a signature outside the subgroup. Keys were checked when they were read.
    fn verify(key: &Self::Key, message: &[u8], signature: &[u8]) -> bool;

    fn weighted_sum(points: &[Self::Signature], weights: &[Scalar]) -> Self::Signature;
}

macro_rules! groups {
    ($name:ident: $module:ident, $signature:ty, $key:ty, $affine_key:ty, $tag:literal) => {
        pub(super) struct $name;

        impl Groups for $name {
            type Signature = $signature;
            type Key = $key;
            const TAG: &[u8] = $tag;

            fn sign(secret: &Scalar, message: &[u8]) -> Bytes {
                encode(&(<$signature>::hash_to_curve(message, Self::TAG, &[]) * secret))
            }

            fn verify(key: &$key, message: &[u8], signature: &[u8]) -> bool {
                let key = blst::$module::PublicKey::from(*<$affine_key>::from(key).as_ref());
                blst::$module::Signature::uncompress(signature).is_ok_and(|signature| {
                    signature.validate(true).is_ok()
                        && signature.verify(false, message, Self::TAG, &[], &key, false)
                            == BLST_SUCCESS
                })
            }

            fn weighted_sum(points: &[$signature], weights: &[Scalar]) -> $signature {
                <$signature>::multi_exp(points, weights)
            }
        }
    };
}

groups!(InG1: min_sig, G1Projective, G2Projective, G2Affine, b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_POP_");
groups!(InG2: min_pk, G2Projective, G1Projective, G1Affine, b"BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_");

fn encode<P: GroupEncoding>(point: &P) -> Bytes {
    Bytes::copy_from_slice(point.to_bytes().as_ref())
}

/// A point in the subgroup, and not at infinity.
fn read_key<P: Group + GroupEncoding>(bytes: &[u8]) -> Option<P> {
    Option::<P>::from(P::from_bytes(&repr(bytes)?)).filter(|key| !bool::from(key.is_identity()))
}

/// A point on the curve. The subgroup check is done once, on the sum that it goes into.
fn read_point<P: GroupEncoding>(bytes: &[u8]) -> Option<P> {
    P::from_bytes_unchecked(&repr(bytes)?).into()
}

fn sum<'a>(signatures: impl Iterator<Item = &'a Bytes>) -> Option<Bytes> {
    let terms = signatures.map(|signature| read_point::<G1Projective>(signature));
    terms.sum::<Option<G1Projective>>().map(|sum| encode(&sum))
}

const KEY_BYTES: usize = 96;
/// A key, then its proof of possession.
const REGISTRATION_BYTES: usize = KEY_BYTES + 48;

fn registration(secret: &Scalar) -> Vec<u8> {
    let key = encode(&(G2Projective::generator() * secret));
    let proof = G1Projective::hash_to_curve(&key, POSSESSION_TAG, &[]) * secret;
    [key, encode(&proof)].concat()
}

/// The keys, if each has a valid proof of possession. That rules out a rogue key,
/// which is made from the others' so as to cancel them in a sum.
fn verify_registrations(registrations: &[u8]) -> Option<Vec<G2Affine>> {
    let mut messages = Vec::new();
    let mut proofs = Vec::new();
    let mut keys = Vec::new();
    let mut public = Vec::new();
    for registration in registrations.chunks(REGISTRATION_BYTES) {
        let (encoded_key, proof) = registration.split_at_checked(KEY_BYTES)?;
        let key = G2Affine::from(read_key::<G2Projective>(encoded_key)?);
        messages.push(encoded_key);
        proofs.push(min_sig::Signature::sig_validate(proof, true).ok()?);
        keys.push(key);
        public.push(min_sig::PublicKey::from(*key.as_ref()));
    }

    // Weights that depend on all proofs, so that no two bad ones can be made to cancel.
    let all = Digest::of([registrations]);
    let weight = |index: usize| blst_scalar {
        b: Digest::of([&all.0[..], &index.to_be_bytes()]).0,
    };
    let verdict = min_sig::Signature::verify_multiple_aggregate_signatures(
        &messages,
        POSSESSION_TAG,
        &Vec::from_iter(&public),
        false,
        &Vec::from_iter(&proofs),
        false,
        &Vec::from_iter((0..keys.len()).map(weight)),
        128,
    );
    (verdict == BLST_SUCCESS).then_some(keys)
}
