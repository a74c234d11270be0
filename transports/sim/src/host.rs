//! What a simulated node is built from.

use std::io;

use profiles::RtoProfile;
use transports::{Config, Credentials, PeerId, Protocol, SetupError, Transport, link::Impairment};

use crate::{
    cpu::Cpu,
    network::{SimNetwork, Subnet},
    nic::SimNic,
};

/// One machine of a simulation.
pub struct Host<'a> {
    /// Its number, counted from 0.
    pub id: PeerId,
    /// Its clock.
    pub cpu: Cpu,
    /// How often it has restarted.
    pub restarts: u16,
    pub(crate) network: &'a SimNetwork,
    pub(crate) impairment: &'a Impairment,
    /// Of all hosts. Empty until one needs them.
    pub(crate) credentials: &'a mut Vec<Credentials>,
}

impl Host<'_> {
    /// Links with all other hosts by `protocol`, with the timers of `profile`.
    pub fn join(
        &mut self,
        protocol: Protocol,
        profile: &RtoProfile,
    ) -> Result<Box<dyn Transport>, SetupError> {
        let hosts = 0..self.impairment.nodes.len() as u16;
        let members = hosts
            .clone()
            .map(PeerId)
            .map(|id| (id, SimNic::address(id)));
        let mut config = Config::new(self.id, members);
        config.profile = profile.clone();
        config.mtu = self.impairment.profile.mtu;
        config.round_trip = self.impairment.handshake_rtt(self.id.0, hosts);
        config.seed = Some(self.impairment.seed);
        config.restarts = self.restarts;
        if protocol == Protocol::Quic {
            config.credentials = Some(self.credentials()?);
        }
        let subnet = Subnet {
            index: 0,
            is_impaired: true,
        };
        self.nic(subnet).join(protocol, &config)
    }

    /// An interface on `subnet`, for a node that chooses its peers or has several transports.
    pub fn nic(&self, subnet: Subnet) -> SimNic {
        SimNic::new(self.id, self.cpu.clone(), self.network.clone(), subnet)
    }

    /// This host's key and certificate, with the other hosts' certificates pinned.
    pub fn credentials(&mut self) -> io::Result<Credentials> {
        if self.credentials.is_empty() {
            let hosts = 0..self.impairment.nodes.len() as u16;
            *self.credentials = Credentials::deal_for_replay(hosts.map(PeerId))?;
        }
        Ok(self.credentials[usize::from(self.id.0)].clone())
    }
}
