//! From the flags of a benchmark to its cases.

use std::{fmt, str::FromStr, time::Duration};

use clap::Args;
use profiles::{ByteSize, Override, Span, names::UnknownName, serde_as_text};
use transports::{Io, MAX_MESSAGE_BYTES, Protocol, Stack, datagram::datagram_bytes};

use crate::{
    Backend, CpuCosts, LabError, NetworkSettings, TransportSettings, WarningCode, Warnings,
    config::within,
    netlab::{LabSpec, TransportSpec, backend},
    workload::ping::{Baseline, Ping},
};

/// What a row measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// A baseline.
    Raw(Baseline),
    /// A transport.
    Lab(Protocol),
}

impl Subject {
    fn all() -> impl Iterator<Item = Self> {
        let baselines = Baseline::ALL.iter().copied().map(Self::Raw);
        baselines.chain(Protocol::ALL.iter().copied().map(Self::Lab))
    }
}

impl FromStr for Subject {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        let known = text.parse().map(Self::Raw).or(text.parse().map(Self::Lab));
        known.map_err(|_| UnknownName::new("protocol", text, Self::all()))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Raw(baseline) => baseline.fmt(f),
            Self::Lab(protocol) => protocol.fmt(f),
        }
    }
}

serde_as_text!(Subject);

/// The settings of a transport benchmark.
#[derive(Debug, Clone, Args)]
#[command(about = None, long_about = None)]
pub struct BenchConfig {
    /// The transports, with commas; raw-tcp and raw-udp stand beside them [default: all]
    #[arg(long, value_delimiter = ',')]
    pub proto: Vec<Subject>,
    /// What carries their packets: socket, poll, dpdk, with commas [default: each one's own]
    #[arg(long, value_delimiter = ',')]
    pub io: Vec<Io>,
    /// The bytes in a message, with commas, up to 16MiB
    #[arg(long, value_delimiter = ',', default_value = "128")]
    pub size: Vec<ByteSize>,
    /// How long to ping, and then how long to stream, in each repeat [default: 250ms; 2s on an
    /// impaired network]
    #[arg(long, value_name = "TIME")]
    pub duration: Option<Span>,
    /// How often each row is measured
    #[arg(long, default_value_t = 3, value_name = "N")]
    pub repeats: u16,
    /// Their timers and their security.
    #[command(flatten)]
    pub transport: TransportSettings,
    /// What the link does to packets.
    #[command(flatten)]
    pub network: NetworkSettings,
}

pub(super) struct Case {
    pub spec: LabSpec,
    pub ping: Ping,
}

impl BenchConfig {
    /// The cases, and why others are left out. One that was asked for by name is never left out.
    pub(super) fn plan(&self) -> Result<(Vec<Case>, Warnings), LabError> {
        within("repeats", self.repeats, 1..=1_000)?;
        if let Some(duration) = self.duration {
            let durations = Span::from_millis(1)..=Span::from_millis(3_600_000);
            within("duration", duration, durations)?;
        }
        let (mut link, mut warnings) = self.network.clone().resolve_for_link(2)?;
        link.replicas = 2;
        link.clients = 0;
        // Whatever is wrong with the shared settings is wrong for all rows.
        let is_quic = self.proto == [Subject::Lab(Protocol::Quic)];
        let probe = if is_quic {
            Protocol::Quic
        } else {
            Protocol::Rudp
        };
        self.case(&link, Subject::Lab(probe), Io::Socket, 0)?;
        let mut cases = Vec::new();
        let stacks = self.stacks(&mut warnings)?;
        for &size in &self.size {
            within("size", size, ByteSize(0)..=ByteSize(MAX_MESSAGE_BYTES))?;
            for &(subject, io) in &stacks {
                match self.case(&link, subject, io, size.0) {
                    Ok(case) => cases.push(case),
                    Err(error) if self.proto.contains(&subject) || self.is_named(subject, io) => {
                        return Err(error);
                    }
                    Err(error) => {
                        let text = format!("no row for {subject} at {size}: {error}");
                        warnings.add(WarningCode::NotMeasured, text);
                    }
                }
            }
        }
        if self.transport.dpdk_device.is_some() && stacks.iter().all(|(_, io)| *io != Io::Dpdk) {
            let text = "--dpdk-device has no effect, since no row uses DPDK";
            warnings.add(WarningCode::NoEffect, text);
        }
        let tested = cases.iter().filter(|case| case.ping.baseline.is_none());
        let sections: Vec<_> = tested
            .map(|case| case.spec.transport.protocol.section())
            .collect();
        let is_idle = |one: &&Override| one.section().is_some_and(|own| !sections.contains(&own));
        for one in self.transport.set.iter().filter(is_idle) {
            let text = format!("--set {one} has no effect on any row");
            warnings.add(WarningCode::NoEffect, text);
        }
        if sections.is_empty() && self.transport != TransportSettings::default() {
            let text = "timers and TLS have no effect on raw sockets";
            warnings.add(WarningCode::NoEffect, text);
        }
        Ok((cases, warnings))
    }

    fn is_named(&self, subject: Subject, io: Io) -> bool {
        matches!(subject, Subject::Lab(_)) && io == Io::Dpdk && self.io.contains(&io)
    }

    fn stacks(&self, warnings: &mut Warnings) -> Result<Vec<(Subject, Io)>, LabError> {
        let baselines = Baseline::ALL.iter().copied().map(Subject::Raw);
        let mut stacks: Vec<_> = baselines.map(|raw| (raw, Io::Socket)).collect();
        for &protocol in Protocol::ALL {
            let subject = Subject::Lab(protocol);
            let is_named = self.proto.contains(&subject);
            if !is_named && !self.proto.is_empty() {
                continue;
            }
            let mut stack = Stack::from(protocol);
            let ios = if !self.io.is_empty() {
                self.io.clone()
            } else if protocol == Protocol::Rudp && !is_named {
                // The control, without which DPDK's row would claim what polling alone gains.
                vec![Io::Socket, Io::Poll]
            } else {
                vec![stack.io]
            };
            let before = stacks.len();
            for io in ios {
                stack.io = io;
                match stack.check() {
                    Ok(()) => stacks.push((subject, io)),
                    Err(error) if is_named => {
                        let text = format!("no row for {subject} on {io}: {error}");
                        warnings.add(WarningCode::NotMeasured, text);
                    }
                    Err(_) => {}
                }
            }
            if is_named && stacks.len() == before {
                stack.check()?;
            }
        }
        Ok(stacks)
    }

    fn case(
        &self,
        link: &LabSpec,
        subject: Subject,
        io: Io,
        size: usize,
    ) -> Result<Case, LabError> {
        let mut spec = link.clone();
        let mut ping = Ping {
            baseline: None,
            size,
            duration: Duration::from_millis(if link.is_impaired() { 2_000 } else { 250 }),
            max_rtt: link.impairment().max_rtt(0, 1),
            message_us: 0.0,
        };
        if link.backend.is_simulated() {
            let costs = CpuCosts::built_in()?;
            spec.packet_us = costs.packet_us;
            ping.message_us = costs.request_us;
        }
        if let Some(duration) = self.duration {
            ping.duration = duration.0;
        }
        match subject {
            Subject::Lab(protocol) => {
                let mut transport = self.transport.clone();
                transport.dpdk_device.take_if(|_| io != Io::Dpdk);
                transport.resolve(protocol, io, link.backend)?;
                spec.transport = transport.spec(protocol, io);
            }
            Subject::Raw(baseline) => {
                check_baseline(link, baseline, size)?;
                ping.baseline = Some(baseline);
                spec.transport = TransportSpec::new(match baseline {
                    Baseline::Tcp => Protocol::Tcp,
                    Baseline::Udp => Protocol::Udp,
                });
            }
        }
        // A switch that has nothing to do would only add its own time to every row.
        let is_direct = !spec.is_impaired() && Backend::Loopback.obstacle(&spec).is_none();
        if spec.backend == Backend::Auto && is_direct {
            spec.backend = Backend::Loopback;
        }
        backend::check(&spec)?;
        Ok(Case { spec, ping })
    }
}

fn check_baseline(link: &LabSpec, baseline: Baseline, size: usize) -> Result<(), LabError> {
    let longest = datagram_bytes(link.network.mtu);
    match baseline {
        _ if link.is_impaired() && link.backend == Backend::Loopback => {
            refuse!("the loopback backend cannot impair a bare socket")
        }
        _ if link.backend == Backend::Uml => {
            refuse!("a bare socket is charged no work, and so has no limit in virtual time")
        }
        Baseline::Tcp if size == 0 => refuse!("a bare stream has no empty messages"),
        Baseline::Udp if size > longest => refuse!("a bare datagram holds {longest} bytes"),
        _ => Ok(()),
    }
}
