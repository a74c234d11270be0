//! FROST (RFC 9591) on Ed25519, by frost-ed25519.
//!
//! An offer is the commitment to a fresh pair of nonces, and a context is a signer set with one
//! commitment each. A nonce is forgotten as it signs. What is not a vote is signed with plain
//! Ed25519 keys.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use chacha::{
    ChaCha20Rng,
    rand_core::{RngCore, SeedableRng},
};
use frost_ed25519::{
    CheaterDetection, Identifier, SigningPackage, VerifyingKey,
    keys::{
        IdentifierList, KeyPackage, PublicKeyPackage, SigningShare, VerifyingShare,
        generate_with_dealer,
    },
    round1::{self, NonceCommitment, SigningCommitments, SigningNonces},
    round2::{self, SignatureShare},
};

use super::{
    Ballot, KeyPlan, Scheme,
    ed25519::{self, KEY_BYTES},
    plan::{Dealt, SchemeFactory},
};
use crate::{BlockRef, Proof, ReplicaId, Statement};

const OFFER_BYTES: usize = 2 * KEY_BYTES;
/// The size of one signer's entry in a context: its id and its offer.
const ENTRY_BYTES: usize = 2 + OFFER_BYTES;
/// A context uses the latest offers, so older nonces will never be asked for.
const KEPT_NONCES: usize = 8;
const NEVER_INFINITY: &str = "a random point is not at infinity";

fn identifier(replica: ReplicaId) -> Option<Identifier> {
    replica.0.checked_add(1)?.try_into().ok()
}

/// The public keys are the committee's, the shares', and the plain ones. A secret is a share, the
/// seed of its nonces, and a plain key.
pub(super) fn deal(plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Dealt {
    let quorum = plan.quorum() as u16;
    let (shares, group) =
        generate_with_dealer(plan.replicas, quorum, IdentifierList::Default, &mut *rng)
            .expect("FROST is dealt to two replicas or more");
    let plain = ed25519::deal(plan, rng);
    let mut public = group.verifying_key().serialize().expect(NEVER_INFINITY);
    let mut secrets = Vec::new();
    for ((id, share), plain_secret) in shares.iter().zip(plain.secrets) {
        let mut seed = [0; KEY_BYTES];
        rng.fill_bytes(&mut seed);
        secrets.push([share.signing_share().serialize(), seed.into(), plain_secret].concat());
        let verifying_share = group.verifying_shares()[id];
        public.extend(verifying_share.serialize().expect(NEVER_INFINITY));
    }
    public.extend(plain.public);
    Dealt { public, secrets }
}

pub(super) fn load(plan: &KeyPlan, public: Bytes) -> Option<SchemeFactory<dyn Scheme>> {
    let (committee, rest) = public.split_at_checked(KEY_BYTES)?;
    let (encoded_shares, plain) = rest.split_at_checked(plan.size() * KEY_BYTES)?;
    let plain = ed25519::load(plan, public.slice_ref(plain))?;
    let mut shares = BTreeMap::new();
    for (share, id) in encoded_shares.chunks(KEY_BYTES).zip(0..) {
        let share = VerifyingShare::deserialize(share).ok()?;
        shares.insert(identifier(ReplicaId(id))?, share);
    }
    let key = VerifyingKey::deserialize(committee).ok()?;
    let quorum = plan.quorum() as u16;
    let public = Arc::new(PublicKeyPackage::new(shares, key, Some(quorum)));
    let committee = ed25519::public_key(committee)?;
    Some(Box::new(move |id, secret| {
        let (share, rest) = secret.split_at_checked(KEY_BYTES)?;
        let (seed, plain_secret) = rest.split_first_chunk()?;
        let own = identifier(id)?;
        let share = SigningShare::deserialize(share).ok()?;
        let verifying_share = *public.verifying_shares().get(&own)?;
        Some(Box::new(Frost {
            id,
            key: KeyPackage::new(own, share, verifying_share, key, quorum),
            public: public.clone(),
            committee,
            plain: plain(id, secret.slice_ref(plain_secret))?,
            rng: ChaCha20Rng::from_seed(*seed),
            ready: None,
            offered: VecDeque::new(),
            last_ballot: RefCell::default(),
        }))
    }))
}

struct Frost {
    id: ReplicaId,
    key: KeyPackage,
    public: Arc<PublicKeyPackage>,
    committee: ed25519_dalek::VerifyingKey,
    plain: Box<dyn Scheme>,
    rng: ChaCha20Rng,
    /// The next offer, with its nonces.
    ready: Option<(Bytes, SigningNonces)>,
    /// The offers that were sent and are unused.
    offered: VecDeque<(Bytes, SigningNonces)>,
    /// Reading a context costs more than signing, and the leader needs it for each step.
    last_ballot: RefCell<Option<(Ballot, Arc<SigningPackage>)>>,
}

pub(super) fn write_offer(commitments: &SigningCommitments) -> Bytes {
    let points = [commitments.hiding(), commitments.binding()];
    let encoded = points.map(|point| point.serialize().expect(NEVER_INFINITY));
    encoded.concat().into()
}

pub(super) fn read_offer(offer: &[u8]) -> Option<SigningCommitments> {
    let (hiding, binding) = offer.split_at_checked(KEY_BYTES)?;
    let [hiding, binding] = [hiding, binding].map(NonceCommitment::deserialize);
    Some(SigningCommitments::new(hiding.ok()?, binding.ok()?))
}

fn entries(context: &[u8]) -> impl Iterator<Item = (ReplicaId, &[u8])> {
    let signer = |entry: &[u8]| ReplicaId(u16::from_be_bytes([entry[0], entry[1]]));
    let entries = context.chunks_exact(ENTRY_BYTES);
    entries.map(move |entry| (signer(entry), &entry[2..]))
}

impl Frost {
    fn quorum(&self) -> usize {
        (*self.key.min_signers()).into()
    }

    fn package(&self, ballot: &Ballot) -> Option<Arc<SigningPackage>> {
        let mut last = self.last_ballot.borrow_mut();
        if last.as_ref().is_none_or(|(last, _)| last != ballot) {
            if ballot.context.len() != self.quorum() * ENTRY_BYTES {
                return None;
            }
            let read = |(signer, offer)| Some((identifier(signer)?, read_offer(offer)?));
            let commitments = entries(&ballot.context).map(read).collect::<Option<_>>()?;
            let package = SigningPackage::new(commitments, &ballot.statement().digest().0);
            *last = Some((ballot.clone(), Arc::new(package)));
        }
        last.as_ref().map(|(_, package)| package.clone())
    }

    fn share(&mut self, ballot: &Ballot) -> Option<SignatureShare> {
        let (_, asked) = entries(&ballot.context).find(|(signer, _)| *signer == self.id)?;
        let index = self.offered.iter().position(|(offer, _)| offer == asked)?;
        let (_, nonces) = self.offered.remove(index)?;
        round2::sign(&*self.package(ballot)?, &nonces, &self.key).ok()
    }

    fn check_share(&self, signer: ReplicaId, ballot: &Ballot, vote: &[u8]) -> Option<()> {
        let id = identifier(signer)?;
        let share = SignatureShare::deserialize(vote).ok()?;
        let key = self.public.verifying_shares().get(&id)?;
        let package = self.package(ballot)?;
        let group_key = self.public.verifying_key();
        frost_core::verify_signature_share(id, key, &share, &package, group_key).ok()
    }

    fn commit(&mut self) -> (Bytes, SigningNonces) {
        let (nonces, commitments) = round1::commit(self.key.signing_share(), &mut self.rng);
        (write_offer(&commitments), nonces)
    }
}

impl Scheme for Frost {
    fn sign(&self, statement: &Statement) -> Bytes {
        self.plain.sign(statement)
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        self.plain.verify(signer, statement, signature)
    }

    fn vote(&mut self, ballot: &Ballot) -> Bytes {
        let share = self.share(ballot);
        share.map_or_else(Bytes::new, |share| share.serialize().into())
    }

    fn verify_vote(&self, signer: ReplicaId, ballot: &Ballot, vote: &[u8]) -> bool {
        self.check_share(signer, ballot, vote).is_some()
    }

    fn combine(&self, ballot: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        let mut shares = BTreeMap::new();
        for (signer, vote) in votes {
            let share = SignatureShare::deserialize(vote).ok()?;
            shares.insert(identifier(*signer)?, share);
        }
        let package = self.package(ballot)?;
        // The caller finds an invalid share, by `verify_vote`.
        let detection = CheaterDetection::Disabled;
        let signature = frost_ed25519::aggregate_custom(&package, &shares, &self.public, detection);
        Some(Proof::threshold(signature.ok()?.serialize().ok()?.into()))
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        let is_quorum = proof.is_threshold() && quorum <= self.quorum();
        is_quorum && ed25519::verify(&self.committee, &Statement::Vote(block), &proof.signatures)
    }

    fn needs_context(&self) -> bool {
        true
    }

    fn preprocess(&mut self) {
        if self.ready.is_none() {
            self.ready = Some(self.commit());
        }
    }

    fn offer(&mut self) -> Bytes {
        let (offer, nonces) = self.ready.take().unwrap_or_else(|| self.commit());
        if self.offered.len() == KEPT_NONCES {
            self.offered.pop_front();
        }
        self.offered.push_back((offer.clone(), nonces));
        offer
    }

    fn context(&self, offers: &[(ReplicaId, Bytes)]) -> Result<Bytes, ReplicaId> {
        let mut context = Vec::with_capacity(offers.len() * ENTRY_BYTES);
        for (signer, offer) in offers {
            read_offer(offer).ok_or(*signer)?;
            context.extend(signer.0.to_be_bytes());
            context.extend_from_slice(offer);
        }
        Ok(context.into())
    }

    fn is_asked(&self, signer: ReplicaId, context: &[u8]) -> bool {
        entries(context).any(|(asked, _)| asked == signer)
    }
}
