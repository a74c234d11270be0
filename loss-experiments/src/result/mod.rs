//! What a run leaves behind: `run.json`. A value that is not known is `None`, never 0.

mod check;
mod folder;
mod links;
mod network;
mod schema;
mod summaries;

pub use folder::ResultFolder;
pub(crate) use folder::{FILE_NAME, NODES, unusable};
pub use links::{BlockedMs, Bottleneck, BottleneckKind, LinkResult, Recoveries};
pub(crate) use network::Observed;
pub use schema::*;
pub(crate) use summaries::{falls_behind, mib};

pub use crate::netlab::testbed::HostFacts;
