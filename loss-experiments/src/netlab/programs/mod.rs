//! Hosts on the lab network, for programs that are not the lab's own.

mod host;
mod hosts;
mod program;
mod tcp;

pub(crate) use host::{Host, address};
pub(crate) use hosts::Hosts;
pub(crate) use program::{POLL_INTERVAL, Program, terminate};
pub use tcp::TcpInForce;
