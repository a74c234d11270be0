//! What the schemes are measured against. Nothing here takes part in a run.

use std::{collections::BTreeMap, hint::black_box};

use blst::BLST_ERROR::BLST_SUCCESS;
use chacha::{ChaCha20Rng, rand_core::SeedableRng};
use ed25519_dalek::{Signer, Verifier};
use frost_ed25519::{SigningPackage, keys, round1, round2};

pub use super::bls::bgls::Bgls;
use super::{
    KeyPlan, SignatureScheme, Variant,
    bls::{InG1, InG2, Placement},
    frost,
    secp256k1::CONTEXT,
};

const MESSAGE: [u8; 32] = [1; 32];
const SECRET: [u8; 32] = [2; 32];

/// One vote by a scheme's library alone, from and to bytes as the network has them.
pub struct BareCalls {
    /// Signs it.
    pub sign: Box<dyn Fn()>,
    /// Verifies it.
    pub verify: Box<dyn Fn() -> bool>,
}

impl BareCalls {
    /// `None` for `threshold-ecdsa`, whose vote is no library's call.
    pub fn of(plan: &KeyPlan) -> Option<Self> {
        macro_rules! bls {
            ($module:ident, $tag:expr) => {{
                let secret = blst::$module::SecretKey::from_bytes(&SECRET).ok()?;
                let key = secret.sk_to_pk();
                Self::new(
                    move || secret.sign(&MESSAGE, $tag, &[]).compress(),
                    move |bytes| {
                        let signature = blst::$module::Signature::uncompress(bytes).ok()?;
                        (signature.verify(true, &MESSAGE, $tag, &[], &key, false) == BLST_SUCCESS)
                            .then_some(())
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

    fn new<T: 'static>(
        sign: impl Fn() -> T + 'static,
        verify: impl Fn(&T) -> Option<()> + 'static,
    ) -> Self {
        let signature = sign();
        Self {
            sign: Box::new(move || drop(black_box(sign()))),
            verify: Box::new(move || verify(black_box(&signature)).is_some()),
        }
    }

    fn secp256k1() -> Option<Self> {
        let secret = secp256k1::SecretKey::from_byte_array(SECRET).ok()?;
        let (key, message) = (
            secret.public_key(&CONTEXT),
            secp256k1::Message::from_digest(MESSAGE),
        );
        Some(Self::new(
            move || CONTEXT.sign_ecdsa(message, &secret).serialize_compact(),
            move |bytes| {
                let signature = secp256k1::ecdsa::Signature::from_compact(bytes).ok()?;
                CONTEXT.verify_ecdsa(message, &signature, &key).ok()
            },
        ))
    }

    fn ed25519() -> Self {
        let secret = ed25519_dalek::SigningKey::from_bytes(&SECRET);
        let key = secret.verifying_key();
        Self::new(
            move || secret.sign(&MESSAGE),
            move |signature| key.verify(&MESSAGE, signature).ok(),
        )
    }

    fn frost(plan: &KeyPlan) -> Option<Self> {
        let (mut rng, quorum) = (ChaCha20Rng::from_seed(SECRET), plan.quorum());
        let (shares, public) = keys::generate_with_dealer(
            plan.replicas,
            quorum as u16,
            keys::IdentifierList::Default,
            &mut rng,
        )
        .ok()?;
        let (mut offers, mut last) = (BTreeMap::new(), None);
        for (id, share) in shares.into_iter().take(quorum) {
            let (nonces, commitments) = round1::commit(share.signing_share(), &mut rng);
            offers.insert(id, frost::write_offer(&commitments));
            last = Some((id, share, nonces));
        }
        let read = move || {
            let commitments = offers
                .iter()
                .map(|(id, offer)| Some((*id, frost::read_offer(offer)?)));
            Some(SigningPackage::new(
                commitments.collect::<Option<_>>()?,
                &MESSAGE,
            ))
        };
        let ((id, share, nonces), package) = (last?, read()?);
        let secret = keys::KeyPackage::try_from(share).ok()?;
        Some(Self::new(
            move || round2::sign(&read()?, &nonces, &secret).ok(),
            move |share| {
                let key = public.verifying_shares().get(&id)?;
                frost_core::verify_signature_share(
                    id,
                    key,
                    share.as_ref()?,
                    &package,
                    public.verifying_key(),
                )
                .ok()
            },
        ))
    }
}
