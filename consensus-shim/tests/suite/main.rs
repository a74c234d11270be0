//! The state machines, in virtual time.
#![allow(clippy::unwrap_used)]

mod adversary;
mod chaos;
mod client;
mod cluster;
mod progress;
mod signatures;
mod wire;
