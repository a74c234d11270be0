//! The lab: a network that loses packets on purpose, the processes of a run, and its result.
//!
//! A [`RunConfig`] describes a run, [`run()`] carries it out, and a [`RunResult`] holds all that
//! came of it. Nodes are copies of the calling program, which hands them to [`serve_as_node`].
//!
//! ```no_run
//! use std::sync::atomic::AtomicBool;
//!
//! use loss_experiments::{Launcher, RunConfig};
//!
//! if std::env::args().nth(1).as_deref() == Some("node") {
//!     return Ok(loss_experiments::serve_as_node(std::io::stdout())?);
//! }
//! let mut config = RunConfig::default();
//! config.network.loss = Some("1%".parse()?);
//! let launcher = Launcher::new(std::env::current_exe()?, ["node"]);
//! let never = AtomicBool::new(false);
//! let result = loss_experiments::run(config, ".".as_ref(), &launcher, &never, |_| {})?;
//! println!("{:?} requests a second", result.throughput_tps);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[macro_use]
mod error;

mod analyze;
pub mod bench;
mod config;
pub mod doctor;
pub mod experiment;
pub mod explain;
mod files;
mod floor;
pub mod load;
mod netlab;
pub mod numbers;
pub mod report;
pub mod result;
mod run;
mod serve;
pub mod sweep;
mod tools;
mod traffic;
pub mod tune;
mod warning;
mod workload;

pub use analyze::analyze;
pub use config::{
    ClientProto, CpuCosts, Fault, Impair, KeyAggregation, NetworkSettings, Plan, ProtocolSettings,
    RunConfig, SystemSettings, Topology, TrafficSettings, TransportSettings,
};
pub use error::LabError;
pub use netlab::{Backend, DpdkDevices, GuestFacts, Launcher, network, uml::kernel};
pub use result::{ResultFolder, RunResult};
pub use run::{Progress, run, run_plan};
pub use serve::serve_as_node;
pub use warning::{Warning, WarningCode, Warnings};
pub use workload::exec;
