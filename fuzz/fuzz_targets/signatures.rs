//! Votes, offers, contexts and proofs, under every scheme.
#![no_main]

use std::cell::RefCell;

use bytes::Bytes;
use consensus_shim::{
    Bitmap, BlockRef, KeyPlan, Keys, Proof, ReplicaId, SignatureScheme, SignerSet,
    signature::{Ballot, Scheme},
};

/// A scheme; a context, a bitmap and signatures; and votes, each with its voter.
type Input<'a> = (u8, [&'a [u8]; 3], Vec<(u8, &'a [u8])>);

thread_local! {
    static SCHEMES: RefCell<Vec<Box<dyn Scheme>>> = {
        let keys = SignatureScheme::ALL.iter().map(|scheme| Keys::deal(KeyPlan::new(*scheme, 4), [1; 32]).remove(0));
        RefCell::new(keys.map(|keys| keys.into_signer().unwrap().scheme).collect())
    };
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| SCHEMES.with_borrow_mut(|schemes| {
    let scheme = &mut schemes[usize::from(input.0) % SignatureScheme::ALL.len()];
    let [context, bitmap, signatures] = input.1.map(Bytes::copy_from_slice);
    let vote = |(id, vote): (u8, &[u8])| (ReplicaId(id.into()), Bytes::copy_from_slice(vote));
    let votes: Vec<_> = input.2.into_iter().map(vote).collect();
    let ballot = Ballot {
        block: BlockRef::GENESIS,
        context,
    };
    scheme.vote(&ballot);
    let _ = scheme.context(&votes);
    assert!(
        !votes
            .iter()
            .any(|(id, vote)| scheme.verify_vote(*id, &ballot, vote))
    );
    let signer_sets = [
        SignerSet::Threshold,
        SignerSet::Signers(Bitmap(bitmap.clone())),
        SignerSet::Absent(Bitmap(bitmap)),
    ];
    let proofs = signer_sets.map(|signers| Proof {
        signers,
        signatures: signatures.clone(),
    });
    let made = [scheme.combine(&ballot, &votes), scheme.merge(&proofs[1..])];
    assert!(
        !proofs
            .iter()
            .chain(made.iter().flatten())
            .any(|proof| scheme.verify_proof(ballot.block, proof, 1))
    );
}));
