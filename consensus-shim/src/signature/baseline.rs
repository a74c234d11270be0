//! The baselines that `bench signatures` measures the schemes against. Nothing here takes part in a run.

use std::{collections::BTreeMap, hint::black_box};

use blst::{BLST_ERROR::BLST_SUCCESS, min_sig};
use chacha::{ChaCha20Rng, rand_core::SeedableRng};
use ed25519_dalek::{Signer, Verifier};
use frost_ed25519::{SigningPackage, keys, round1, round2};

use super::{
    KeyPlan, SignatureScheme, Variant,
    bls::{Groups, InG1, InG2},
    frost,
    secp256k1::CONTEXT,
};

const MESSAGE: [u8; 32] = [1; 32];
const SECRET: [u8; 32] = [2; 32];

/// One signature and its verification by a library alone, from and to bytes as on the wire.
pub struct LibraryCalls {
    /// Signs it.
    pub sign: Box<dyn Fn()>,
    /// Verifies it.
    pub verify: Box<dyn Fn() -> bool>,
}

impl LibraryCalls {
    /// `None` for `threshold-ecdsa`, whose vote is no library's call.
    pub fn of(plan: &KeyPlan) -> Option<Self> {
        macro_rules! bls {
            ($module:ident, $tag:expr) => {{
                let secret = blst::$module::SecretKey::from_bytes(&SECRET).ok()?;
                let key = secret.sk_to_pk();
                Self::new(
                    move || secret.sign(&MESSAGE, $tag, &[]).compress(),
                    move |bytes| {
                        blst::$module::Signature::uncompress(bytes).is_ok_and(|it| {
                            it.verify(true, &MESSAGE, $tag, &[], &key, false) == BLST_SUCCESS
                        })
                    },
                )
            }};
        }
        Some(match plan.scheme {
            SignatureScheme::Secp256k1 => Self::secp256k1()?,
            SignatureScheme::Ed25519 => Self::ed25519(),
            SignatureScheme::BlsThreshold if plan.variant == Some(Variant::SignaturesInG2) => {
                bls!(min_pk, InG2::TAG)
            }
            SignatureScheme::BlsMulti | SignatureScheme::BlsThreshold => bls!(min_sig, InG1::TAG),
            SignatureScheme::Frost => Self::frost(plan)?,
            SignatureScheme::ThresholdEcdsa => return None,
        })
    }

    /// A BGLS aggregate signature (Boneh, Gentry, Lynn and Shacham, 2003), the baseline of Wendy's
    /// no-commit proof. Each signer has a message of its own, and so costs a pairing. `sign` makes
    /// one share, and `verify` checks the aggregate.
    pub fn bgls(signers: usize) -> Option<Self> {
        let messages: Vec<_> = (0..signers as u64).map(u64::to_be_bytes).collect();
        let mut keys = Vec::new();
        let mut shares = Vec::new();
        for message in &messages {
            let secret = min_sig::SecretKey::key_gen(&SECRET, message).ok()?;
            keys.push(secret.sk_to_pk());
            shares.push(secret.sign(message, InG1::TAG, &[]));
        }
        let aggregate = min_sig::AggregateSignature::aggregate(&Vec::from_iter(&shares), false);
        let aggregate = aggregate.ok()?.to_signature();
        let secret = min_sig::SecretKey::key_gen(&SECRET, &[]).ok()?;
        Some(Self::new(
            move || secret.sign(&[0; 8], InG1::TAG, &[]).compress(),
            move |_| {
                let messages: Vec<_> = messages.iter().map(|message| &message[..]).collect();
                let keys = Vec::from_iter(&keys);
                aggregate.aggregate_verify(true, &messages, InG1::TAG, &keys, false) == BLST_SUCCESS
            },
        ))
    }

    fn new<T: 'static>(
        sign: impl Fn() -> T + 'static,
        verify: impl Fn(&T) -> bool + 'static,
    ) -> Self {
        let signature = sign();
        Self {
            sign: Box::new(move || {
                black_box(sign());
            }),
            verify: Box::new(move || verify(black_box(&signature))),
        }
    }

    fn secp256k1() -> Option<Self> {
        let secret = secp256k1::SecretKey::from_byte_array(SECRET).ok()?;
        let key = secret.public_key(&CONTEXT);
        let message = secp256k1::Message::from_digest(MESSAGE);
        Some(Self::new(
            move || CONTEXT.sign_ecdsa(message, &secret).serialize_compact(),
            move |bytes| {
                let signature = secp256k1::ecdsa::Signature::from_compact(bytes);
                signature.is_ok_and(|it| CONTEXT.verify_ecdsa(message, &it, &key).is_ok())
            },
        ))
    }

    fn ed25519() -> Self {
        let secret = ed25519_dalek::SigningKey::from_bytes(&SECRET);
        let key = secret.verifying_key();
        Self::new(
            move || secret.sign(&MESSAGE),
            move |signature| key.verify(&MESSAGE, signature).is_ok(),
        )
    }

    fn frost(plan: &KeyPlan) -> Option<Self> {
        let mut rng = ChaCha20Rng::from_seed(SECRET);
        let ids = keys::IdentifierList::Default;
        let dealt = keys::generate_with_dealer(plan.replicas, plan.quorum() as u16, ids, &mut rng);
        let (shares, public) = dealt.ok()?;
        let mut offers = Vec::new();
        let mut last_signer = None;
        for (id, share) in shares.into_iter().take(plan.quorum()) {
            let (nonces, commitments) = round1::commit(share.signing_share(), &mut rng);
            offers.push((id, frost::write_offer(&commitments)));
            last_signer = Some((id, share, nonces));
        }
        let read_package = move || {
            let mut commitments = BTreeMap::new();
            for (id, offer) in &offers {
                commitments.insert(*id, frost::read_offer(offer)?);
            }
            Some(SigningPackage::new(commitments, &MESSAGE))
        };
        let (id, share, nonces) = last_signer?;
        let package = read_package()?;
        let secret = keys::KeyPackage::try_from(share).ok()?;
        let key = *public.verifying_shares().get(&id)?;
        let group_key = *public.verifying_key();
        Some(Self::new(
            move || round2::sign(&read_package()?, &nonces, &secret).ok(),
            move |share| {
                share.is_some_and(|share| {
                    frost_core::verify_signature_share(id, &key, &share, &package, &group_key)
                        .is_ok()
                })
            },
        ))
    }
}
