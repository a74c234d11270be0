//! The traffic workload: nodes that send a pattern as opaque bytes, and an observer, in the place
//! of a client, that times their rounds.

mod endpoint;
mod fragments;
mod observer;
mod sender;
mod spec;
mod totals;

pub(crate) use observer::ObserverReadings;
pub(crate) use spec::TrafficSpec;
pub(crate) use totals::steps;
