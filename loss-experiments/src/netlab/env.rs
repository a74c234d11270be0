//! What a role is built from: transports, clocks and a recorder, on any backend.

use std::{io, net::SocketAddr};

use transports::{Clock, Config, Tap, Transport};
use transports_sim::Cpu;

use super::{
    network::CapturedPacket,
    recording::{Kind, Recorder},
    slow::Slowed,
    spec::{LabSpec, Subnet},
};
use crate::LabError;

/// What differs between a process and a simulated host.
pub(crate) trait Platform {
    /// A clock has one alarm, so each user needs its own.
    fn clock(&self) -> io::Result<Box<dyn Clock>>;

    /// The CPU to charge for work, in virtual time.
    fn cpu(&self) -> Option<Cpu> {
        None
    }

    /// The node's id, its peers on `subnet` with their addresses, and its credentials.
    fn config(&mut self, subnet: Subnet) -> Result<Config, LabError>;

    fn join(&mut self, subnet: Subnet, config: Config) -> Result<Box<dyn Transport>, LabError>;

    /// Where a role binds a kernel socket of its own, on the replicas' subnet.
    fn own_address(&self) -> Result<SocketAddr, LabError> {
        Err(no_sockets())
    }

    /// Announces where that socket is bound, and returns the same of every host.
    fn exchange_addresses(&mut self, _own: SocketAddr) -> Result<Vec<SocketAddr>, LabError> {
        Err(no_sockets())
    }
}

fn no_sockets() -> LabError {
    LabError::BadInput("this backend has no sockets".to_owned())
}

pub(crate) struct NodeEnv<'a> {
    pub host: u16,
    /// How often the node has restarted.
    pub restarts: u16,
    pub spec: &'a LabSpec,
    pub recorder: Recorder,
    pub platform: &'a mut dyn Platform,
}

impl NodeEnv<'_> {
    /// Links with the node's peers on `subnet`. `tune` may change the settings.
    pub fn join(
        &mut self,
        subnet: Subnet,
        tune: impl FnOnce(&mut Config),
    ) -> Result<Box<dyn Transport>, LabError> {
        let spec = self.spec;
        let mut config = self.platform.config(subnet)?;
        config.mtu = spec.network.mtu;
        config.restarts = self.restarts;
        if spec.impairs(subnet) {
            let peers = spec.peers(subnet, self.host);
            config.round_trip = spec.impairment().handshake_rtt(self.host, peers);
        }
        if spec.transport.is_on(subnet) {
            config.profile = spec.transport.profile.clone().unwrap_or_default();
        } else {
            config.credentials = None;
        }
        if subnet == Subnet::Clients {
            // The workload sizes these queues by its load.
            let section = spec.transport.protocol.section();
            config.profile.windows_mut(section).send_queue = None;
        }
        tune(&mut config);
        let transport = self.platform.join(subnet, config)?;
        Ok(match spec.faults.send_delays.get(&self.host) {
            Some(delay) if !delay.is_zero() => {
                Box::new(Slowed::new(transport, *delay, self.platform.clock()?))
            }
            _ => transport,
        })
    }
}

/// Records the datagrams that `host` sends on `subnet`, where no switch sees them.
pub(super) fn recording_tap(recorder: Recorder, subnet: Subnet, host: u16) -> Tap {
    Box::new(move |peer, bytes, fate| {
        if recorder.records(Kind::Capture) {
            recorder.packet(CapturedPacket {
                at: recorder.now(),
                from: subnet.port(host),
                to: subnet.port(peer.0),
                fate,
                is_udp_payload: true,
                bytes,
            });
        } else if let Some(fate) = fate {
            // A simulation may have more hosts than a segment has ports.
            recorder.trace_packet(recorder.now(), host, peer.0, fate);
        }
    })
}
