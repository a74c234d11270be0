//! The link model: what the network does to a packet.
//!
//! A packet first waits for its node's uplink, and then crosses the link to its peer. That is a
//! pure function of the packets and their times, so the same seed loses the same packets of the
//! same sequence wherever it runs: in a switch or inside an endpoint. Last, it may wait for the
//! peer's downlink, in the order of arrival.

mod bottleneck;
mod delay_line;
mod impairment;
mod path;
mod stats;
mod uplink;

pub use bottleneck::{Bottleneck, frame_bytes};
pub use delay_line::DelayLine;
pub use impairment::{Impairment, Outage};
pub use profiles::network::{Capacity, Conditions};
pub use stats::LinkStats;
pub use uplink::{DropReason, Fate, Uplink};
