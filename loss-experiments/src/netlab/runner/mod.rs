//! The runner's side of the backends whose nodes are processes.

mod lab;
mod launcher;
mod placement;
mod processes;
mod real_hosts;
mod restarter;

pub(crate) use lab::{Lab, SUSPENDED_AFTER, run};
pub use launcher::Launcher;
pub(crate) use processes::Halt;
pub(crate) use real_hosts::place_nodes;
