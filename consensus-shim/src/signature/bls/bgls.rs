//! What Wendy's no-commit proof is measured against. It takes no part in a run.

use std::hint::black_box;

use blst::{BLST_ERROR::BLST_SUCCESS, min_sig};

use super::{InG1, Placement};

/// A BGLS aggregate signature (Boneh, Gentry, Lynn and Shacham, 2003), in which each signer has
/// a message of its own, and so costs a pairing.
pub struct Bgls {
    secrets: Vec<min_sig::SecretKey>,
    keys: Vec<min_sig::PublicKey>,
    messages: Vec<[u8; 8]>,
    signature: min_sig::Signature,
}

impl Bgls {
    /// One by so many signers, if that is more than none.
    pub fn new(signers: usize) -> Option<Self> {
        let messages: Vec<_> = (0..signers as u64).map(u64::to_be_bytes).collect();
        let secrets = messages
            .iter()
            .map(|name| min_sig::SecretKey::key_gen(&[2; 32], name).ok());
        let secrets: Vec<_> = secrets.collect::<Option<_>>()?;
        let shares = secrets
            .iter()
            .zip(&messages)
            .map(|(secret, message)| secret.sign(message, InG1::TAG, &[]));
        let sum =
            min_sig::AggregateSignature::aggregate(&Vec::from_iter(&Vec::from_iter(shares)), false);
        Some(Self {
            signature: sum.ok()?.to_signature(),
            keys: secrets.iter().map(min_sig::SecretKey::sk_to_pk).collect(),
            secrets,
            messages,
        })
    }

    /// Makes one signer's share again.
    pub fn sign(&self) {
        black_box(
            self.secrets[0]
                .sign(&self.messages[0], InG1::TAG, &[])
                .compress(),
        );
    }

    /// Verifies it.
    pub fn verify(&self) -> bool {
        let messages: Vec<_> = self.messages.iter().map(|message| &message[..]).collect();
        let keys = Vec::from_iter(&self.keys);
        self.signature
            .aggregate_verify(true, &messages, InG1::TAG, &keys, false)
            == BLST_SUCCESS
    }
}
