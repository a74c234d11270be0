//! What every signature scheme must accept and refuse.

use consensus_shim::{
    BlockRef, Digest, Keys, Proof, ReplicaId, SignatureScheme, Statement, View, signature::Scheme,
};

const BLOCK: BlockRef = BlockRef {
    view: View(3),
    id: Digest([1; 32]),
};
const VOTE: Statement = Statement::Vote(BLOCK);

fn committees() -> impl Iterator<Item = Vec<Box<dyn Scheme>>> {
    SignatureScheme::ALL.iter().map(|scheme| {
        let keys = Keys::deal(*scheme, 4, [9; 32]).into_iter();
        keys.map(|keys| keys.into_scheme().unwrap()).collect()
    })
}

fn proof(committee: &[Box<dyn Scheme>], signers: &[u16]) -> Proof {
    let vote = |id: &u16| (ReplicaId(*id), committee[usize::from(*id)].sign(&VOTE));
    committee[0].combine(&Vec::from_iter(signers.iter().map(vote)))
}

#[test]
fn any_quorum_verifies() {
    for committee in committees() {
        for signers in [
            &[0, 1, 2][..],
            &[0, 1, 3],
            &[0, 2, 3],
            &[1, 2, 3],
            &[0, 1, 2, 3],
        ] {
            assert!(committee[1].verify_proof(&VOTE, &proof(&committee, signers), 3));
        }
    }
}

#[test]
fn too_few_repeated_or_invented_signers_do_not() {
    for committee in committees() {
        let claiming = |signed: &[u16], claimed: &[u16]| Proof {
            signers: claimed.iter().copied().map(ReplicaId).collect(),
            ..proof(&committee, signed)
        };
        for bad in [
            proof(&committee, &[0, 1]),
            proof(&committee, &[0, 1, 1]),
            claiming(&[0, 1, 1], &[0, 1, 2]),
            claiming(&[0, 1], &[0, 1, 2]),
            claiming(&[0, 1, 2], &[0, 1, 9]),
            Proof::default(),
        ] {
            assert!(!committee[1].verify_proof(&VOTE, &bad, 3), "{bad:?}");
        }
    }
}

#[test]
fn a_signature_covers_the_signer_the_kind_the_view_and_the_block() {
    for committee in committees() {
        let (signature, proof) = (committee[0].sign(&VOTE), proof(&committee, &[0, 1, 2]));
        assert!(committee[1].verify(ReplicaId(0), &VOTE, &signature));
        assert!(!committee[1].verify(ReplicaId(2), &VOTE, &signature));
        assert!(!committee[1].verify(ReplicaId(0), &VOTE, &signature[1..]));
        for other in [
            Statement::Proposal(BLOCK),
            Statement::Vote(BlockRef {
                view: View(4),
                ..BLOCK
            }),
            Statement::Vote(BlockRef {
                id: Digest([2; 32]),
                ..BLOCK
            }),
        ] {
            assert!(!committee[1].verify(ReplicaId(0), &other, &signature));
            assert!(!committee[1].verify_proof(&other, &proof, 3));
        }
    }
}
