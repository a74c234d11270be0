//! The command, as a user runs it.
#![allow(clippy::unwrap_used)]

mod af_xdp;
mod bad_input;
mod bench;
mod browser;
mod capture;
mod dependencies;
mod exec;
mod explain;
mod faults;
mod inventory;
mod kernel;
mod lifecycle;
mod link;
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
mod transports;
mod verdicts;
