//! The clients of the preset systems. Each is a program like any user's: it takes the `LAB_`
//! variables, and writes samples.

mod etcd;
mod nats;
mod open_loop;
mod settings;

use std::io;

use profiles::named_enum;
use settings::Settings;

use crate::LabError;

named_enum! {
    /// A system that the lab has a client for.
    pub enum Target("system") {
        /// etcd, by gRPC.
        Etcd = "etcd",
        /// NATS JetStream.
        Nats = "nats",
    }
}

/// Succeeds if the system takes writes, and r0 leads it. Otherwise it moves the system towards that.
pub fn ready(target: Target) -> Result<(), LabError> {
    let settings = Settings::from_environment()?;
    block_on(async {
        let attempt = async {
            match target {
                Target::Etcd => etcd::ready(&settings).await,
                Target::Nats => nats::ready(&settings).await,
            }
        };
        tokio::time::timeout(open_loop::TIMEOUT, attempt).await?
    })
}

/// Offers the load, and writes the samples.
pub fn offer(target: Target) -> Result<(), LabError> {
    let settings = Settings::from_environment()?;
    block_on(async {
        match target {
            Target::Etcd => {
                open_loop::offer::<etcd::Member>(&settings).await?;
                etcd::save_metrics(&settings).await
            }
            Target::Nats => open_loop::offer::<nats::Server>(&settings).await,
        }
    })
}

fn block_on(work: impl Future<Output = io::Result<()>>) -> Result<(), LabError> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build()?;
    Ok(tokio::task::LocalSet::new().block_on(&runtime, work)?)
}
