//! Hosts on the lab network, for programs that are not the lab's own.

mod host;
mod hosts;
pub(crate) mod net_stats;
mod process_tree;
mod program;
pub(crate) mod tcp;

pub(crate) use host::{Host, address};
pub(crate) use hosts::Hosts;
pub(crate) use process_tree::{Isolation, ProcessTree};
pub(crate) use program::{POLL_INTERVAL, Program, terminate};
pub use tcp::TcpInForce;
