//! Puts the simulated nodes together.

use std::{
    io,
    path::PathBuf,
    time::{Instant, SystemTime},
};

use consensus_shim::{ClientId, Keys, ReplicaId};
use transports::{
    Clock, Credentials, PeerId, Protocol, Transport,
    datagram::{DatagramProtocol, Driver},
    quic::Quic,
    rudp::Rudp,
};

use super::{
    Charges,
    cpu::Cpu,
    datagrams::{self, Datagrams},
    metered::Metered,
    node::Node,
    pipe::Pipe,
    plug::Plug,
    post::Post,
    signing::{Till, Verdicts},
};
use crate::{
    ClientProto, LabError, RunConfig,
    node::{ClientRole, ReplicaRole, Role, Side, control::Name, transport_config},
    recording::Recorder,
};

/// What all nodes are made from.
pub(super) struct Workshop<'a> {
    config: &'a RunConfig,
    post: &'a Post,
    epoch: (Instant, SystemTime),
    recorder: Recorder,
    charges: Charges,
}

impl<'a> Workshop<'a> {
    pub fn new(
        config: &'a RunConfig,
        post: &'a Post,
        epoch: (Instant, SystemTime),
        recorder: Recorder,
    ) -> Self {
        Self {
            config,
            post,
            epoch,
            recorder,
            charges: config.charges.unwrap_or_default(),
        }
    }

    /// `key_log` is for the capture's secrets.
    pub fn build(&self, keys: Vec<Keys>, key_log: Option<PathBuf>) -> Result<Vec<Node>, LabError> {
        let (config, hosts) = (self.config, self.config.nodes().len() as u16);
        let (roster, verdicts) = (
            keys[0].roster().map_err(io::Error::other)?,
            Verdicts::default(),
        );
        let key_logs = config.transport.key_log.iter().chain(&key_log).cloned();
        let mut all_credentials =
            Credentials::deal((0..hosts).filter(|_| config.transport.tls).map(PeerId))?.into_iter();
        let node = |host: u16| {
            let (cpu, (epoch, wall_epoch)) = (Cpu::new(self.epoch.0), self.epoch);
            let clock = cpu.clone();
            let recorder = self
                .recorder
                .with_clock(host.into(), move || wall_epoch + (clock.now() - epoch));
            let credentials = all_credentials
                .next()
                .map(|own| own.logging_to(key_logs.clone()));
            let join = |side| self.join(side, host, &cpu, &recorder, credentials.as_ref());
            let (name, role): (_, Box<dyn Role>) = if let Some(keys) = keys.get(usize::from(host)) {
                let (charges, quorum) = (self.charges, config.committee().quorum());
                let till = Till {
                    cpu: cpu.clone(),
                    charges,
                    quorum,
                    verdicts: verdicts.clone(),
                };
                let signer =
                    || Ok(till.wrap(roster.signer(keys.clone()).map_err(io::Error::other)?));
                let meter = |inner| {
                    Box::new(Metered {
                        inner,
                        cpu: cpu.clone(),
                        charges,
                    }) as _
                };
                let (id, transports) = (
                    ReplicaId(host),
                    [join(Side::Consensus)?, join(Side::Clients)?].map(meter),
                );
                let role = ReplicaRole::new(
                    config,
                    id,
                    transports,
                    signer,
                    &|| Ok(Box::new(cpu.clone())),
                    recorder.clone(),
                )?;
                (Name::Replica(id), Box::new(role))
            } else {
                let id = ClientId(host - config.replicas);
                let role = ClientRole::new(
                    config,
                    id,
                    join(Side::Clients)?,
                    Box::new(cpu.clone()),
                    recorder.clone(),
                );
                (Name::Client(id), Box::new(role))
            };
            Ok(Node::new(
                name,
                role,
                host,
                cpu,
                self.post.clone(),
                recorder,
            ))
        };
        (0..hosts).map(node).collect()
    }

    fn join(
        &self,
        side: Side,
        host: u16,
        cpu: &Cpu,
        recorder: &Recorder,
        credentials: Option<&Credentials>,
    ) -> Result<Box<dyn Transport>, LabError> {
        let run = self.config;
        let mut config = transport_config(run, side, PeerId(host), datagrams::address, credentials);
        config.seed = run.network.seed;
        let plug = Plug {
            post: self.post.clone(),
            cpu: cpu.clone(),
            side,
            host,
            packet_us: self.charges.packet_us,
        };
        let protocol: Box<dyn DatagramProtocol> = match run.proto {
            _ if side == Side::Clients && run.client_proto == ClientProto::Tcp => {
                return Ok(Box::new(Pipe::new(plug, &config)));
            }
            Protocol::Quic => Box::new(Quic::new(&config, cpu.now())?),
            // No node restarts, so its number tells it apart as well as a nonce would.
            protocol => Box::new(Rudp::new(
                protocol,
                &config,
                config.datagram_bytes(),
                u32::from(host) + 1,
                cpu.now(),
            )?),
        };
        let counts_uplink = side == Side::Consensus || host >= run.replicas;
        let io = Datagrams {
            plug,
            recorder: recorder.clone(),
            counts_uplink,
        };
        Ok(Box::new(Driver::new(
            protocol,
            Box::new(io),
            Box::new(cpu.clone()),
            &config,
        )))
    }
}
