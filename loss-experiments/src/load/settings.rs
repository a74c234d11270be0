//! What the lab tells a client, in its environment.

use std::{env, net::IpAddr, path::PathBuf, str::FromStr, time::Duration};

use bytes::Bytes;

use crate::LabError;

pub(super) struct Settings {
    pub replicas: Vec<IpAddr>,
    pub rate: f64,
    pub duration: Duration,
    pub payload: Bytes,
    pub folder: PathBuf,
    pub samples: PathBuf,
}

impl Settings {
    pub fn from_environment() -> Result<Self, LabError> {
        let address = |host| variable(&format!("LAB_ADDR_{host}"));
        let path = |name| {
            env::var_os(name)
                .map(PathBuf::from)
                .ok_or_else(|| lacks(name))
        };
        let duration = Duration::try_from_secs_f64(variable("LAB_DURATION")?);
        Ok(Self {
            replicas: (0..variable::<std::num::NonZeroU16>("LAB_REPLICAS")?.get())
                .map(address)
                .collect::<Result<_, _>>()?,
            rate: variable("LAB_RATE")?,
            duration: duration.map_err(|_| lacks("LAB_DURATION"))?,
            payload: vec![b'x'; variable("LAB_PAYLOAD")?].into(),
            folder: path("LAB_DIR")?,
            samples: path("LAB_SAMPLES")?,
        })
    }
}

fn variable<T: FromStr>(name: &str) -> Result<T, LabError> {
    let value = env::var(name).ok().and_then(|text| text.parse().ok());
    value.ok_or_else(|| lacks(name))
}

fn lacks(name: &str) -> LabError {
    LabError::BadInput(format!(
        "{name} is not set as the lab sets it; this command is for a system file"
    ))
}
