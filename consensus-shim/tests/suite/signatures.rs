//! What every signature scheme must accept and refuse.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective};
use bytes::Bytes;
use consensus_shim::{
    BlockRef, Digest, KeyPlan, Keys, Proof, ReplicaId, SignatureScheme, SignerSet, Statement, View,
    signature::{Ballot, Scheme, Variant},
};
use group::Group;

const BLOCK: BlockRef = BlockRef {
    view: View(3),
    id: Digest([1; 32]),
};
const OTHERS: [BlockRef; 2] = [
    BlockRef {
        view: View(4),
        ..BLOCK
    },
    BlockRef {
        id: Digest([2; 32]),
        ..BLOCK
    },
];

type Votes = Vec<(ReplicaId, Bytes)>;

struct Committee {
    plan: KeyPlan,
    keys: Vec<Keys>,
    schemes: Vec<Box<dyn Scheme>>,
}

impl Committee {
    fn of(scheme: SignatureScheme, variant: Option<Variant>) -> Self {
        let mut plan = KeyPlan::new(scheme, 4);
        plan.variant = variant;
        plan.presignatures = 8;
        let keys = Keys::deal(plan, [9; 32]);
        let schemes = keys
            .iter()
            .map(|keys| keys.clone().into_signer().unwrap().scheme)
            .collect();
        Self {
            plan,
            keys,
            schemes,
        }
    }

    fn all() -> impl Iterator<Item = Self> {
        use SignatureScheme::{BlsMulti, BlsThreshold};
        let variants = [
            (BlsMulti, Variant::PlainKeys),
            (BlsThreshold, Variant::CachedCoefficients),
            (BlsThreshold, Variant::SignaturesInG2),
        ];
        let variants = variants.map(|(scheme, variant)| Self::of(scheme, Some(variant)));
        SignatureScheme::ALL
            .iter()
            .map(|scheme| Self::of(*scheme, None))
            .chain(variants)
    }

    fn ballot(&mut self, signers: &[u16]) -> Ballot {
        let offers: Votes = signers
            .iter()
            .map(|id| (ReplicaId(*id), self.schemes[usize::from(*id)].offer()))
            .collect();
        Ballot {
            block: BLOCK,
            context: self.schemes[0].context(&offers).unwrap(),
        }
    }

    fn vote(&mut self, signers: &[u16]) -> (Ballot, Votes) {
        let ballot = self.ballot(signers);
        let votes = signers
            .iter()
            .map(|id| (ReplicaId(*id), self.schemes[usize::from(*id)].vote(&ballot)))
            .collect();
        (ballot, votes)
    }

    fn proof(&mut self) -> Proof {
        let (ballot, votes) = self.vote(&[0, 1, 2]);
        self.schemes[0].combine(&ballot, &votes).unwrap()
    }

    fn accepts(&self, proof: &Proof) -> bool {
        self.schemes[3].verify_proof(BLOCK, proof, 3)
    }

    fn certifies(&self, ballot: &Ballot, votes: &[(ReplicaId, Bytes)]) -> bool {
        self.schemes[0]
            .combine(ballot, votes)
            .is_some_and(|proof| self.accepts(&proof))
    }
}

#[test]
fn any_quorum_verifies() {
    for mut four in Committee::all() {
        for signers in [[0, 1, 2], [0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]] {
            let (ballot, votes) = four.vote(&signers);
            assert!(
                votes
                    .iter()
                    .all(|(id, vote)| four.schemes[0].verify_vote(*id, &ballot, vote))
            );
            assert!(four.certifies(&ballot, &votes), "{:?}", four.plan);
        }
    }
}

#[test]
fn too_few_repeated_or_renamed_signers_do_not_verify() {
    for mut four in Committee::all() {
        let (ballot, votes) = four.vote(&[0, 1, 2]);
        let claiming = |claims: &[(u16, usize)]| {
            Vec::from_iter(
                claims
                    .iter()
                    .map(|(id, of)| (ReplicaId(*id), votes[*of].1.clone())),
            )
        };
        for claims in [
            &[(0, 0), (1, 1)][..],
            &[(0, 0), (1, 1), (1, 1)],
            &[(0, 0), (1, 1), (2, 1)],
            &[(0, 0), (1, 1), (3, 2)],
            &[(0, 0), (1, 1), (9, 2)],
        ] {
            assert!(
                !four.certifies(&ballot, &claiming(claims)),
                "{:?}: {claims:?}",
                four.plan
            );
        }
        assert!(!four.schemes[3].verify_proof(
            BLOCK,
            &four.schemes[0].combine(&ballot, &votes).unwrap(),
            4
        ));
        assert!(!four.accepts(&Proof::default()));
    }
}

#[test]
fn a_forged_bitmap_does_not_verify() {
    let bitmap = |ids: &[u16]| ids.iter().copied().map(ReplicaId).collect();
    for mut four in Committee::all() {
        let proof = four.proof();
        let signers = [
            &[0, 1, 3][..],
            &[0, 1, 2, 3],
            &[0, 1, 2, 4],
            &[0, 1, 2, 900],
            &[],
        ]
        .map(|ids| SignerSet::Signers(bitmap(ids)));
        let absent =
            [&[][..], &[2], &[3, 4], &[0, 1, 2, 3]].map(|ids| SignerSet::Absent(bitmap(ids)));
        for signers in signers
            .into_iter()
            .chain(absent)
            .chain([SignerSet::Threshold])
            .filter(|signers| *signers != proof.signers)
        {
            let forged = Proof {
                signers,
                ..proof.clone()
            };
            assert!(!four.accepts(&forged), "{:?}: {forged:?}", four.plan);
        }
    }
}

#[test]
fn a_signature_covers_the_signer_the_kind_the_view_and_the_block() {
    for mut four in Committee::all() {
        let proof = four.proof();
        let (ballot, votes) = four.vote(&[0, 1, 2]);
        let verifier = &four.schemes[3];
        let vote = &votes[0].1;
        assert!(
            !verifier.verify_vote(ReplicaId(2), &ballot, vote)
                && !verifier.verify_vote(ReplicaId(9), &ballot, vote)
        );
        assert!(!verifier.verify_vote(ReplicaId(0), &ballot, &vote[1..]));
        assert!(!verifier.verify(ReplicaId(0), &Statement::Proposal(BLOCK), vote));
        let proposal = four.schemes[0].sign(&Statement::Proposal(BLOCK));
        assert!(verifier.verify(ReplicaId(0), &Statement::Proposal(BLOCK), &proposal));
        for block in OTHERS {
            assert!(!verifier.verify_vote(
                ReplicaId(0),
                &Ballot {
                    block,
                    ..ballot.clone()
                },
                vote
            ));
            assert!(!verifier.verify(ReplicaId(0), &Statement::Proposal(block), &proposal));
            assert!(!verifier.verify_proof(block, &proof, 3), "{:?}", four.plan);
        }
    }
}

/// On the curve, and outside the subgroup.
fn off_subgroup_g1() -> G1Affine {
    let candidate = |x: u8| {
        G1Affine::from_compressed_unchecked(&std::array::from_fn(|at| [0x80, x, 0][at.min(2)]))
            .into()
    };
    (0..)
        .filter_map(candidate)
        .find(|point: &G1Affine| !bool::from(point.is_torsion_free()))
        .unwrap()
}

fn off_subgroup_g2() -> G2Affine {
    let candidate = |x: u8| {
        G2Affine::from_compressed_unchecked(&std::array::from_fn(|at| [0x80, x, 0][at.min(2)]))
            .into()
    };
    (0..)
        .filter_map(candidate)
        .find(|point: &G2Affine| !bool::from(point.is_torsion_free()))
        .unwrap()
}

/// Infinity and a point outside the subgroup, in the encoding of that length. secp256k1 has only
/// one group, and no encoding of infinity but zeros.
fn bad_points(length: usize) -> Vec<Vec<u8>> {
    let padded = |first: u8| [&[first][..], &vec![0; length - 1]].concat();
    match length {
        48 => vec![padded(0xc0), off_subgroup_g1().to_compressed().into()],
        96 => vec![padded(0xc0), off_subgroup_g2().to_compressed().into()],
        // For Ed25519, zeros are a point of order 4.
        _ => vec![padded(1), padded(0)],
    }
}

#[test]
fn a_signature_at_infinity_or_outside_the_subgroup_does_not_verify() {
    for mut four in Committee::all() {
        let proof = four.proof();
        let (ballot, mut votes) = four.vote(&[0, 1, 2]);
        for bad in bad_points(votes[1].1.len()) {
            assert!(
                !four.schemes[3].verify_vote(ReplicaId(1), &ballot, &bad),
                "{:?}",
                four.plan
            );
            votes[1].1 = bad.into();
            assert!(!four.certifies(&ballot, &votes), "{:?}", four.plan);
        }
        for bad in bad_points(proof.signatures.len()) {
            assert!(
                !four.accepts(&Proof {
                    signatures: bad.into(),
                    ..proof.clone()
                }),
                "{:?}",
                four.plan
            );
        }
    }
}

/// The pairing cannot see what is added here, so only the check of the subgroup refuses it.
#[test]
fn a_valid_bls_signature_with_a_part_outside_the_subgroup_does_not_verify() {
    let off_subgroup = G1Projective::from(off_subgroup_g1());
    let torsion = off_subgroup * -blstrs::Scalar::from(1) + off_subgroup;
    assert!(!bool::from(torsion.is_identity()));
    for scheme in [SignatureScheme::BlsMulti, SignatureScheme::BlsThreshold] {
        let mut four = Committee::of(scheme, None);
        let proof = four.proof();
        let point =
            G1Projective::from_compressed(proof.signatures[..].try_into().unwrap()).unwrap();
        assert!(!four.accepts(&Proof {
            signatures: (point + torsion).to_compressed().to_vec().into(),
            ..proof
        }));
    }
}

/// Whether a replica takes its keys from a dealer that has put `public` among them.
fn accepts_keys(keys: &Keys, public: &[u8]) -> bool {
    let mut json = serde_json::to_value(keys).unwrap();
    json["votes"]["public"] = hex::encode(public).into();
    let keys: Keys = serde_json::from_value(json).unwrap();
    assert_eq!(keys.public(), public);
    keys.into_signer().is_ok()
}

#[test]
fn a_key_at_infinity_or_outside_the_subgroup_is_refused() {
    use SignatureScheme::*;
    for four in Committee::all() {
        let length = match four.plan.scheme {
            Secp256k1 | ThresholdEcdsa => 33,
            Ed25519 | Frost => 32,
            _ if four.plan.variant == Some(Variant::SignaturesInG2) => 48,
            BlsMulti | BlsThreshold => 96,
        };
        for bad in bad_points(length) {
            let public = [&bad, &four.keys[0].public()[length..]].concat();
            assert!(!accepts_keys(&four.keys[1], &public), "{:?}", four.plan);
        }
    }
}

#[test]
fn a_rogue_key_is_refused() {
    let four = Committee::of(SignatureScheme::BlsMulti, None);
    let mut public = four.keys[0].public().to_vec();
    let key = |id: usize| {
        G2Projective::from_compressed(public[144 * id..][..96].try_into().unwrap()).unwrap()
    };
    // With it, all four keys add up to r0's real one, so r0 could sign for everyone.
    let rogue = key(0) - key(1) - key(2) - key(3);
    public[..96].copy_from_slice(&rogue.to_compressed());
    assert!(!accepts_keys(&four.keys[1], &public));
}

#[test]
fn threshold_signatures_verify_under_an_ordinary_verifier() {
    let message = Statement::Vote(BLOCK).digest().0;
    let made = |scheme, key_bytes| {
        let mut four = Committee::of(scheme, None);
        (
            four.keys[0].public().slice(..key_bytes),
            four.proof().signatures,
        )
    };

    let (key, signature) = made(SignatureScheme::BlsThreshold, 96);
    let key = blst::min_sig::PublicKey::from_bytes(&key).unwrap();
    let tag = b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_POP_";
    let verdict = blst::min_sig::Signature::from_bytes(&signature)
        .unwrap()
        .verify(true, &message, tag, &[], &key, true);
    assert_eq!(verdict, blst::BLST_ERROR::BLST_SUCCESS);

    let (key, signature) = made(SignatureScheme::Frost, 32);
    let key = ed25519_dalek::VerifyingKey::try_from(&key[..]).unwrap();
    assert!(
        key.verify_strict(&message, &signature[..].try_into().unwrap())
            .is_ok()
    );

    let (key, signature) = made(SignatureScheme::ThresholdEcdsa, 33);
    let key = secp256k1::PublicKey::from_slice(&key).unwrap();
    let signature = secp256k1::ecdsa::Signature::from_compact(&signature).unwrap();
    assert!(
        secp256k1::Secp256k1::new()
            .verify_ecdsa(secp256k1::Message::from_digest(message), &signature, &key)
            .is_ok()
    );
}

#[test]
fn a_nonce_or_a_presignature_signs_once() {
    for mut four in Committee::all().filter(|four| four.plan.scheme.is_preprocessed()) {
        let (ballot, _) = four.vote(&[0, 1, 2]);
        for block in [BLOCK, OTHERS[1]] {
            assert!(
                four.schemes[1]
                    .vote(&Ballot {
                        block,
                        ..ballot.clone()
                    })
                    .is_empty()
            );
        }
        assert_eq!(
            four.schemes[0].context(&[(ReplicaId(2), Bytes::from(vec![0; 64]))]),
            Err(ReplicaId(2))
        );
    }
}

#[test]
fn presignatures_run_out_and_commitments_do_not() {
    for (scheme, lasts) in [
        (SignatureScheme::ThresholdEcdsa, 8),
        (SignatureScheme::Frost, 20),
    ] {
        let mut four = Committee::of(scheme, None);
        let mut polls = (0..20).map(|_| {
            (
                four.schemes[0].is_exhausted(),
                four.vote(&[0, 1, 2]).1[0].1.is_empty(),
            )
        });
        assert!(
            polls
                .by_ref()
                .take(lasts)
                .all(|poll| poll == (false, false))
        );
        assert!(polls.all(|poll| poll == (true, true)));
    }
}

#[test]
fn one_offer_cannot_waste_all_presignatures() {
    let offers = [(0, 3u32), (1, 4), (2, u32::MAX)]
        .map(|(id, next)| (ReplicaId(id), next.to_be_bytes().to_vec().into()));
    let context = Committee::of(SignatureScheme::ThresholdEcdsa, None).schemes[0].context(&offers);
    assert_eq!(context.unwrap(), 20u32.to_be_bytes()[..]);
}

#[test]
fn keys_show_no_secret() {
    assert_eq!(
        format!("{:?}", Committee::of(SignatureScheme::Frost, None).keys[1]),
        "Keys(frost, r1)"
    );
}
