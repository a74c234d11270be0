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
    keys::{Dealt, Seats},
    secp256k1::{self as plain, CONTEXT, POINT_BYTES, SECRET_BYTES},
    shamir,
};
use crate::{BlockRef, Proof, ReplicaId, Statement};

/// How far a context follows an offer that no honest replica is known to have come near.
const MOST_SKIPPED: u32 = 16;

/// What is public of a presignature: r, then each replica's two points.
fn public_bytes(replicas: usize) -> usize {
    SECRET_BYTES + 2 * POINT_BYTES * replicas
}

pub(super) fn bytes_of_one(replicas: usize) -> usize {
    public_bytes(replicas) + 2 * SECRET_BYTES
}

fn times_generator(scalar: &Scalar) -> Option<PublicKey> {
    Some(
        SecretKey::from_byte_array(scalar.to_repr().into())
            .ok()?
            .public_key(&CONTEXT),
    )
}

fn reduced(bytes: [u8; 32]) -> Scalar {
    <Scalar as Reduce<k256::U256>>::reduce_bytes(&bytes.into())
}

/// The public keys are the committee's and the plain ones, and a secret is a plain key. The
/// presignatures follow both.
pub(super) fn deal(plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Dealt {
    let point = |scalar: &Scalar| {
        times_generator(scalar)
            .expect("a random scalar is not zero")
            .serialize()
    };
    let (key, mut dealt) = (shamir::random(rng), plain::deal(plan, rng));
    dealt.public.splice(..0, point(&key));
    for _ in 0..plan.presignatures {
        let nonce: Scalar = shamir::random(rng);
        let [_, x @ ..] = point(&nonce);
        let (r, a) = (
            reduced(x),
            nonce.invert().expect("a random scalar is not zero"),
        );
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

pub(super) fn load(plan: &KeyPlan, mut public: Bytes) -> Option<Seats<dyn Scheme>> {
    let (plan, count) = (*plan, plan.presignatures as usize);
    let key_bytes = POINT_BYTES * (1 + plan.size());
    (public.len() == key_bytes + count * public_bytes(plan.size())).then_some(())?;
    let committee = PublicKey::from_slice(&public.split_to(POINT_BYTES)).ok()?;
    let plain = plain::load(&plan, public.split_to(key_bytes - POINT_BYTES))?;
    Some(Box::new(move |id, mut secret| {
        (secret.len() == SECRET_BYTES * (1 + 2 * count)).then_some(())?;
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
    /// The two parts of the presignatures.
    public: Bytes,
    secret: Bytes,
    /// The lowest that may still be used.
    next: u32,
}

fn number(bytes: &[u8]) -> Option<u32> {
    bytes.try_into().ok().map(u32::from_be_bytes)
}

impl ThresholdEcdsa {
    /// Its r, and its points.
    fn presignature(&self, ballot: &Ballot) -> Option<(&[u8], &[u8])> {
        let mut all = self.public.chunks(public_bytes(self.plan.size()));
        Some(
            all.nth(number(&ballot.context)? as usize)?
                .split_at(SECRET_BYTES),
        )
    }

    fn share(&mut self, ballot: &Ballot) -> Option<Scalar> {
        let number = number(&ballot.context).filter(|number| *number >= self.next)?;
        let (a, b) = self
            .secret
            .chunks(2 * SECRET_BYTES)
            .nth(number as usize)?
            .split_at(SECRET_BYTES);
        self.next = number + 1;
        Some(
            reduced(ballot.statement().digest().0) * shamir::read::<Scalar>(a)?
                + shamir::read::<Scalar>(b)?,
        )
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
        self.share(ballot)
            .map(|share| share.to_repr().to_vec())
            .unwrap_or_default()
            .into()
    }

    fn verify_vote(&self, signer: ReplicaId, ballot: &Ballot, vote: &[u8]) -> bool {
        let claimed = shamir::read(vote).as_ref().and_then(times_generator);
        claimed.is_some() && claimed == self.point_of_share(signer, ballot)
    }

    fn combine(&self, ballot: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        let votes = votes.get(..self.plan.quorum())?;
        let weights =
            shamir::coefficients::<Scalar>(&Vec::from_iter(votes.iter().map(|vote| vote.0)))?;
        let terms = votes
            .iter()
            .zip(weights)
            .map(|((_, vote), weight)| Some(shamir::read::<Scalar>(vote)? * weight));
        let (s, (r, _)) = (terms.sum::<Option<Scalar>>()?, self.presignature(ballot)?);
        let mut signature = Signature::from_compact(&[r, &s.to_repr()].concat()).ok()?;
        signature.normalize_s();
        Some(Proof::of_committee(
            signature.serialize_compact().to_vec().into(),
        ))
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        let signature = proof
            .committee_signature()
            .filter(|_| quorum <= self.plan.quorum());
        signature.is_some_and(|signature| {
            plain::verify(&self.committee, Statement::Vote(block).digest(), signature)
        })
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
        let [highest, vouched] =
            [0, faults].map(|skipped| numbers.iter().nth_back(skipped).copied().unwrap_or(0));
        Ok(highest
            .min(vouched.saturating_add(MOST_SKIPPED))
            .to_be_bytes()
            .to_vec()
            .into())
    }

    fn is_asked(&self, _: ReplicaId, context: &[u8]) -> bool {
        !context.is_empty()
    }

    fn is_exhausted(&self) -> bool {
        self.next >= self.plan.presignatures
    }
}
