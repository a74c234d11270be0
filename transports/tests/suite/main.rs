//! What is particular to each protocol, with the packets carried by hand. What they all promise
//! is tested on the lab network, in `loss-experiments/tests/network`.
#![allow(clippy::unwrap_used)]

mod damage;
mod driver;
mod dumbbell;
mod example;
mod link;
mod pair;
mod quic;
mod rudp;
mod rudp_fast;
mod rudp_long_links;
mod sctp;
mod security;
mod settings;
mod windows;
