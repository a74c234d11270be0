//! The settings of the transport under test, except its protocol and I/O.

use std::path::PathBuf;

use clap::Args;
use profiles::{Override, Protocol, RtoProfile};
use serde::{Deserialize, Serialize};
use transports::Io;

use super::dimension::{Label, NotADimension, Position};
use crate::{
    LabError, files,
    netlab::{Backend, DpdkDevices, TransportSpec},
};

/// A transport's timers, security and port.
#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
#[command(about = None, long_about = None)]
pub struct TransportSettings {
    /// The timers: Default, TCPmock, S100, S50, Fast, or a profile file
    #[arg(long, default_value = "Default", value_name = "PROFILE")]
    #[arg(help_heading = "Transport", add = Position(4), add = Label::Value)]
    pub rto: String,
    /// Changes one value of the profile, such as min=20ms or sctp.ordered=false; repeatable
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Transport")]
    #[arg(add = Position(5), add = Label::Value)]
    pub set: Vec<Override>,
    /// `rto` with `set` applied, so that a result does not depend on the user's file.
    #[arg(skip)]
    pub profile: Option<RtoProfile>,
    /// TLS 1.3 on tcp and sctp, DTLS 1.2 on udp, rudp and dpdk; quic always has TLS
    #[arg(long, help_heading = "Transport")]
    #[arg(add = Position(3), add = Label::Switch("TLS"))]
    pub tls: bool,
    /// Appends the TLS secrets to this file, for Wireshark [default: $SSLKEYLOGFILE]
    #[arg(long, value_name = "FILE", help_heading = "Transport")]
    #[arg(add = NotADimension)]
    pub key_log: Option<PathBuf>,
    /// memif, af_packet, af_xdp, or a PCI address for each replica, joined by + [default: memif on
    /// loopback, af_packet elsewhere]
    #[arg(long, value_name = "DEVICE", help_heading = "Transport")]
    #[arg(add = Position(14), add = Label::Value)]
    pub dpdk_device: Option<DpdkDevices>,
}

impl TransportSettings {
    /// Loads the profile, applies the flags to it, and checks that `protocol` can use it.
    pub(crate) fn resolve(
        &mut self,
        protocol: Protocol,
        io: Io,
        backend: Backend,
    ) -> Result<(), LabError> {
        self.tls |= protocol == Protocol::Quic;
        self.resolve_key_log()?;
        let profile = match self.profile.take() {
            Some(stored) => stored,
            None => self.load_profile(protocol, backend)?,
        };
        self.rto.clone_from(&profile.name);
        self.profile = Some(profile);
        Ok(self.spec(protocol, io).check()?)
    }

    pub(crate) fn spec(&self, protocol: Protocol, io: Io) -> TransportSpec {
        TransportSpec {
            io,
            profile: self.profile.clone(),
            tls: self.tls,
            key_log: self.key_log.clone(),
            dpdk_devices: self.dpdk_device.clone(),
            ..TransportSpec::new(protocol)
        }
    }

    fn load_profile(&self, protocol: Protocol, backend: Backend) -> Result<RtoProfile, LabError> {
        let mut defaults = Vec::new();
        // A real network may carry other people's traffic.
        if backend == Backend::Hosts && matches!(protocol, Protocol::Rudp | Protocol::Dpdk) {
            let cubic = "rudp.congestion=cubic".parse();
            defaults.push(cubic.expect("a key and its value"));
        }
        let mut profile = RtoProfile::load_over(&self.rto, &defaults)?;
        profile.apply(&self.set);
        Ok(profile)
    }

    fn resolve_key_log(&mut self) -> Result<(), LabError> {
        if self.tls && self.key_log.is_none() {
            let path = std::env::var_os("SSLKEYLOGFILE").filter(|path| !path.is_empty());
            self.key_log = path.map(Into::into);
        }
        let Some(path) = &self.key_log else {
            return Ok(());
        };
        let name = path.display();
        if !self.tls {
            refuse!("--key-log needs --tls");
        }
        // It reaches the nodes in JSON.
        if path.to_str().is_none() {
            refuse!("the key log {name} must have a path that is UTF-8");
        }
        if path.is_dir() || !files::folder_of(path).is_dir() {
            refuse!("the key log {name} must be a file in a folder that exists");
        }
        Ok(())
    }
}
