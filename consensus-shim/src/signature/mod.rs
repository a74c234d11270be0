//! Signature schemes: how votes are signed, and how they become a QC.
//!
//! The curves, hashes and single signatures are their libraries'. These modules deal keys, and
//! combine signatures. `scheme.rs` has the trait, and `keys.rs` the table of its implementations.

pub mod baseline;
mod bls;
mod ed25519;
mod frost;
mod keys;
mod list;
mod plan;
mod scheme;
mod secp256k1;
mod shamir;
mod threshold_ecdsa;

pub use keys::{CommitteeKeys, InvalidKeys, Keys};
pub use plan::{KeyPlan, SignatureScheme, Variant};
pub use scheme::{Ballot, DifferenceScheme, Scheme, Signer};
pub use threshold_ecdsa::presignature_bytes;
