//! The state machines, in virtual time.
#![allow(clippy::unwrap_used)]

mod adversary;
mod chaos;
mod client;
mod cluster;
mod keys;
mod no_commit;
mod payloads;
mod progress;
mod signatures;
mod stage;
mod tree;
mod twins;
mod votes;
mod wire;
