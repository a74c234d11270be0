//! HotStuff, Jolteon and Wendy as state machines, with drivers that run them on any transport.
//!
//! A [`Replica`] and a [`Client`] have no socket, clock, thread or random source: messages and
//! the time go in, messages and a deadline come out. The [`driver`]s connect them to a network.
//! `replica/mod.rs` follows the HotStuff paper's algorithm. Here the caller drives a committee of one:
//!
//! ```
//! use std::time::Instant;
//!
//! use consensus_shim::{Action, ClientId, Keys, Replica, ReplicaId, Settings, wire::Wire};
//! use consensus_shim::{ClientMessage, KeyPlan, Request, SignatureScheme};
//!
//! let settings = Settings::new(1);
//! let keys = Keys::deal(KeyPlan::new(SignatureScheme::Secp256k1, 1), [7; 32]).remove(0);
//! let mut replica = Replica::new(ReplicaId(0), settings, keys.into_signer()?);
//!
//! let request = Request { client: ClientId(0), sequence: 0, payload: "".into() };
//! let mut now = Instant::now();
//! replica.handle_request(ClientId(0), ClientMessage::Request(request).encode(), now);
//!
//! // The batch is not full, so the leader waits a moment before it proposes.
//! while !std::iter::from_fn(|| replica.poll_action()).any(|a| matches!(a, Action::Reply { .. })) {
//!     now = replica.deadline().unwrap_or(now);
//!     replica.tick(now);
//! }
//! // Its block, and three empty ones that flush the pipeline.
//! assert_eq!(replica.status().tallies.proposals, 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod block;
pub mod byzantine;
mod certificate;
mod checkpoint;
mod client;
mod committee;
pub mod driver;
mod ids;
mod message;
mod replica;
mod settings;
pub mod signature;
mod tree;
pub mod wire;

pub use block::{Block, BlockRef, Request};
pub use certificate::{Bitmap, Proof, QuorumCert, SignerSet, Statement};
pub use checkpoint::{Checkpoint, Executed};
pub use client::{Client, Unfinished};
pub use committee::{Committee, LeaderPolicy};
pub use ids::{ClientId, Digest, ReplicaId, View};
pub use message::{
    Checkpoints, Claim, ClientMessage, Message, Nack, NewView, NoCommit, Outcome, Proposal, Reply,
    SignAgain, SignedTimeout, Timeout, Vote, Want,
};
pub use replica::{Action, Awaited, BlockTree, Replica, Status, Tallies, Wait};
pub use settings::{BlockContents, Consensus, Load, Settings, Verification};
pub use signature::{KeyPlan, Keys, SignatureScheme};
pub use tree::Tree;

/// The voting rule and the commit rule of each protocol, and the trait for others.
pub mod rules {
    pub use crate::replica::{Evidence, HotStuff, Jolteon, Rules, Wendy, rules_for};
}
