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

mod analyze;
pub mod bench;
mod config;
mod dealer;
pub mod doctor;
mod error;
pub mod exec;
pub mod experiment;
pub mod explain;
mod files;
mod hosts;
mod lab;
pub mod network;
mod node;
mod recording;
pub mod report;
pub mod result;
mod run;
mod sim;
pub mod sweep;
mod testbed;
mod tools;
mod warning;

pub use analyze::analyze;
pub use config::{
    Backend, ClientProto, DpdkDevices, Fault, Impair, KeyAggregation, NetworkSettings,
    ProtocolSettings, RunConfig, Topology, TransportSettings,
};
pub use error::LabError;
pub use lab::Launcher;
pub use node::serve_as_node;
pub use result::{ResultFolder, RunResult};
pub use run::{Progress, run};
pub use sim::Charges;
pub use warning::{Warning, WarningCode, Warnings};
