//! The state machines, in virtual time.
#![allow(clippy::unwrap_used)]

mod adversary;
mod chaos;
mod client;
mod cluster;
mod kauri;
mod keys;
mod payloads;
mod progress;
mod scenarios;
mod signatures;
mod stage;
mod transcript;
mod twins;
mod votes;
mod wendy;
mod wire;
