//! The lab network of the `netem` and `switch` backends.
//!
//! A [`Fabric`] gives each host a network namespace, with one veth link for each [`Segment`] that
//! it is on. The other ends are in one more namespace, where a [`Forwarder`] carries frames between
//! them. No namespace has a name or a route out, and each lasts only as long as a process holds it.

mod fabric;
mod flows;
mod forwarder;
mod layout;
pub(crate) mod namespace;
mod netem;
mod offload;
mod ring;
mod sniffer;
mod switch;

pub use fabric::Fabric;
pub(crate) use flows::Flow;
pub use forwarder::{CapturedPacket, Forwarder, ForwarderCounters};
pub use layout::{Carrier, Port, Segment};
pub use namespace::Namespace;
pub use netem::Netem;
pub(crate) use sniffer::Sniffer;
pub use switch::{PacketObserver, Switch};
