//! The command, as a user runs it.
//!
//! `make test-full` runs the ignored tests in groups, by the name of the module that holds them:
//! `kernel` on a kernel with netem and SCTP, which may be a guest in virtual time; `guest` once
//! `kernel build` is done; `exclusive` with nothing else running; `as_root` only for root; and the
//! rest one at a time beside `kernel` and `guest`.
#![allow(clippy::unwrap_used)]

mod af_xdp;
mod bad_input;
mod bench;
mod bottleneck;
mod browser;
mod capture;
mod changes;
mod compare;
mod dependencies;
mod exec;
mod explain;
mod faults;
mod guest;
mod inventory;
mod kernel;
mod lifecycle;
mod link;
mod logs;
mod long_links;
mod network;
mod package;
mod profiles;
mod protocols;
mod report;
mod report_files;
mod report_judgement;
mod runs;
mod secrets;
mod signatures;
mod simulation;
mod support;
mod sweep;
mod system;
mod traffic;
mod traffic_input;
mod transports;
mod tune;
mod uml;
mod verdicts;
