//! What a traffic pattern means among n nodes, without I/O. The same [`TrafficNode`] runs on real
//! transports, and on the ideal one that gives the floor. Times count from the start of warm-up.

mod check;
mod ideal;
mod load;
mod message;
mod node;
mod plan;
mod rounds;

pub(crate) use check::check;
pub(crate) use ideal::ideal_latencies;
pub(crate) use load::Load;
pub(crate) use message::{Header, Notice};
pub(crate) use node::{Action, TrafficNode};
pub(crate) use plan::{Pace, TrafficPlan};
pub(crate) use rounds::Rounds;
