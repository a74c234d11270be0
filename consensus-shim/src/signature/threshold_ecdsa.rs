//! Threshold ECDSA on secp256k1, with presignatures from the dealer.
//!
//! ECDSA signs m with s = m·a + b, where a = 1/k and b = r·x/k do not depend on m. The dealer
//! shares out a and b, so a vote is one multiplication, and any quorum's votes interpolate to s.
//! That is the online step of GG20 and CGGMP; the dealer stands in for their interactive
//! presigning. It also publishes each share times the generator, by which a vote is checked.
//!
//! Two signatures from one presignature give away the key. A context is the number of one, and a
//! replica signs with rising numbers only. So a faulty replica can waste them, but not reuse one.
//! What is not a vote is signed with plain ECDSA keys.

use bytes::Bytes;
use chacha::ChaCha20Rng;
use ff::PrimeField;
use k256::{Scalar, elliptic_curve::ops::Reduce};
use secp256k1::{PublicKey, SecretKey, ecdsa::Signature};

use super::{
    Ballot, KeyPlan, Scheme,
    plan::{Dealt, SchemeFactory},
    secp256k1::{self as plain, CONTEXT, POINT_BYTES, SECRET_BYTES},
    shamir,
};
use crate::{BlockRef, Proof, ReplicaId, Statement};

/// How many presignatures a context skips beyond what f + 1 offers vouch for.
const MAX_SKIPPED: u32 = 16;
const NEVER_ZERO: &str = "a random scalar is not zero";

/// What is public of a presignature: r, then each replica's two points.
fn public_bytes(replicas: usize) -> usize {
    SECRET_BYTES + 2 * POINT_BYTES * replicas
}

/// The size of one replica's presignatures.
pub fn presignature_bytes(plan: &KeyPlan) -> usize {
    (public_bytes(plan.size()) + 2 * SECRET_BYTES) * plan.presignatures as usize
}

fn times_generator(scalar: &Scalar) -> Option<PublicKey> {
    let secret = SecretKey::from_byte_array(scalar.to_repr().into()).ok()?;
    Some(secret.public_key(&CONTEXT))
}

fn reduced(bytes: [u8; 32]) -> Scalar {
    <Scalar as Reduce<k256::U256>>::reduce_bytes(&bytes.into())
}

/// The public keys are the committee's and the plain ones, and a secret is a plain key. The
/// presignatures follow both.
pub(super) fn deal(plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Dealt {
    let point = |scalar: &Scalar| times_generator(scalar).expect(NEVER_ZERO).serialize();
    let key = shamir::random(rng);
    let mut dealt = plain::deal(plan, rng);
    dealt.public.splice(..0, point(&key));
    for _ in 0..plan.presignatures {
        let nonce: Scalar = shamir::random(rng);
        let [_, x @ ..] = point(&nonce);
        let r = reduced(x);
        let a = nonce.invert().expect(NEVER_ZERO);
        dealt.public.extend(r.to_repr());
        for shares in [a, a * r * key].map(|secret| shamir::split(secret, plan, rng)) {
            for (share, own) in shares.iter().zip(&mut dealt.secrets) {
                own.extend(share.to_repr());
                dealt.public.extend(point(share));
            }
        }
    }
    dealt
}

pub(super) fn load(plan: &KeyPlan, mut public: Bytes) -> Option<SchemeFactory<dyn Scheme>> {
    let plan = *plan;
    let count = plan.presignatures as usize;
    let key_bytes = POINT_BYTES * (1 + plan.size());
    if public.len() != key_bytes + count * public_bytes(plan.size()) {
        return None;
    }
    let committee = PublicKey::from_slice(&public.split_to(POINT_BYTES)).ok()?;
    let plain = plain::load(&plan, public.split_to(key_bytes - POINT_BYTES))?;
    Some(Box::new(move |id, mut secret| {
        if secret.len() != SECRET_BYTES * (1 + 2 * count) {
            return None;
        }
        let plain = plain(id, secret.split_to(SECRET_BYTES))?;
        Some(Box::new(ThresholdEcdsa {
            plan,
            committee,
            plain,
            public: public.clone(),
            secret,
            next: 0,
        }))
    }))
}

struct ThresholdEcdsa {
    plan: KeyPlan,
    committee: PublicKey,
    plain: Box<dyn Scheme>,
    /// The public and the secret parts of the presignatures.
    public: Bytes,
    secret: Bytes,
    /// The number of the lowest presignature that may still be used.
    next: u32,
}

fn number(bytes: &[u8]) -> Option<u32> {
    bytes.try_into().ok().map(u32::from_be_bytes)
}

impl ThresholdEcdsa {
    /// The r and the points of the presignature that `ballot` names.
    fn presignature(&self, ballot: &Ballot) -> Option<(&[u8], &[u8])> {
        let mut all = self.public.chunks(public_bytes(self.plan.size()));
        let presignature = all.nth(number(&ballot.context)? as usize)?;
        Some(presignature.split_at(SECRET_BYTES))
    }

    fn share(&mut self, ballot: &Ballot) -> Option<Scalar> {
        let number = number(&ballot.context)?;
        let is_spent = number < self.next;
        if is_spent {
            return None;
        }
        let shares = self.secret.chunks(2 * SECRET_BYTES).nth(number as usize)?;
        let (a, b) = shares.split_at(SECRET_BYTES);
        self.next = number + 1;
        let message = reduced(ballot.statement().digest().0);
        Some(message * shamir::read::<Scalar>(a)? + shamir::read::<Scalar>(b)?)
    }

    fn point_of_share(&self, signer: ReplicaId, ballot: &Ballot) -> Option<PublicKey> {
        let (_, points) = self.presignature(ballot)?;
        let read = |points: &[u8]| {
            PublicKey::from_slice(points.chunks(POINT_BYTES).nth(signer.index())?).ok()
        };
        let (a, b) = points.split_at(points.len() / 2);
        let message = reduced(ballot.statement().digest().0).to_repr().into();
        let scaled = read(a)?.mul_tweak(&CONTEXT, &secp256k1::Scalar::from_be_bytes(message).ok()?);
        scaled.ok()?.combine(&read(b)?).ok()
    }
}

impl Scheme for ThresholdEcdsa {
    fn sign(&self, statement: &Statement) -> Bytes {
        self.plain.sign(statement)
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        self.plain.verify(signer, statement, signature)
    }

    fn vote(&mut self, ballot: &Ballot) -> Bytes {
        let share = self.share(ballot);
        share.map_or_else(Bytes::new, |share| share.to_repr().to_vec().into())
    }

    fn verify_vote(&self, signer: ReplicaId, ballot: &Ballot, vote: &[u8]) -> bool {
        let claimed = shamir::read(vote).as_ref().and_then(times_generator);
        claimed.is_some() && claimed == self.point_of_share(signer, ballot)
    }

    fn combine(&self, ballot: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        let votes = votes.get(..self.plan.quorum())?;
        let signers = Vec::from_iter(votes.iter().map(|(signer, _)| *signer));
        let mut s = Scalar::ZERO;
        for ((_, vote), weight) in votes.iter().zip(shamir::coefficients::<Scalar>(&signers)?) {
            s += shamir::read::<Scalar>(vote)? * weight;
        }
        let (r, _) = self.presignature(ballot)?;
        let mut signature = Signature::from_compact(&[r, &s.to_repr()].concat()).ok()?;
        signature.normalize_s();
        let signature = signature.serialize_compact();
        Some(Proof::threshold(signature.to_vec().into()))
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        let digest = Statement::Vote(block).digest();
        let is_quorum = proof.is_threshold() && quorum <= self.plan.quorum();
        is_quorum && plain::verify(&self.committee, digest, &proof.signatures)
    }

    fn needs_context(&self) -> bool {
        true
    }

    fn offer(&mut self) -> Bytes {
        self.next.to_be_bytes().to_vec().into()
    }

    fn context(&self, offers: &[(ReplicaId, Bytes)]) -> Result<Bytes, ReplicaId> {
        let numbers = offers
            .iter()
            .map(|(signer, offer)| number(offer).ok_or(*signer));
        let mut numbers = numbers.collect::<Result<Vec<_>, _>>()?;
        numbers.sort_unstable();
        let faults = self.plan.size() - self.plan.quorum();
        let highest = numbers.last().copied().unwrap_or(0);
        let vouched = numbers.iter().nth_back(faults).copied().unwrap_or(0);
        let number = highest.min(vouched.saturating_add(MAX_SKIPPED));
        Ok(number.to_be_bytes().to_vec().into())
    }

    fn is_asked(&self, _: ReplicaId, context: &[u8]) -> bool {
        !context.is_empty()
    }

    fn is_exhausted(&self) -> bool {
        self.next >= self.plan.presignatures
    }
}
