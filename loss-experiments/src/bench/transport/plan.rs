//! From the flags of a benchmark to its cases.

use std::{fmt, str::FromStr};

use clap::Args;
use profiles::{ByteSize, Override, Span, named_enum, names::UnknownName, serde_as_text};
use transports::{Io, MAX_MESSAGE_BYTES, Protocol, Stack, datagram::datagram_bytes};

use super::Trial;
use crate::{
    Backend, LabError, NetworkSettings, RunConfig, TransportSettings, WarningCode, Warnings,
    config::within,
};

named_enum! {
    /// A blocking kernel socket with one system call for each message, and nothing on top.
    pub enum Baseline("baseline") {
        /// TCP.
        Tcp = "raw-tcp",
        /// UDP.
        Udp = "raw-udp",
    }
}

/// What a row measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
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
#[non_exhaustive]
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

/// One row to be.
pub(super) struct Case {
    pub config: RunConfig,
    pub trial: Trial,
}

impl BenchConfig {
    /// The cases, and why others are left out. One that was asked for by name is never left out.
    pub(super) fn plan(&self) -> Result<(Vec<Case>, Warnings), LabError> {
        within("repeats", self.repeats, 1..=1_000)?;
        if let Some(duration) = self.duration {
            within(
                "duration",
                duration,
                Span::from_millis(1)..=Span::from_millis(3_600_000),
            )?;
        }
        // Whatever is wrong with the shared settings is wrong for all rows.
        let is_quic = self.proto == [Subject::Lab(Protocol::Quic)];
        let usual = if is_quic {
            Protocol::Quic
        } else {
            Protocol::Rudp
        };
        self.case(Subject::Lab(usual), Io::Socket, 0)?;
        let mut cases = Vec::new();
        let mut warnings = Warnings::default();
        let stacks = self.stacks(&mut warnings)?;
        for &size in &self.size {
            within("size", size, ByteSize(0)..=ByteSize(MAX_MESSAGE_BYTES))?;
            for &(subject, io) in &stacks {
                match self.case(subject, io, size.0) {
                    Ok(case) => cases.push(case),
                    Err(error) if self.proto.contains(&subject) || self.is_named(subject, io) => {
                        return Err(error);
                    }
                    Err(error) => warnings.add(
                        WarningCode::NotMeasured,
                        format!("no row for {subject} at {size}: {error}"),
                    ),
                }
            }
        }
        if self.transport.dpdk_device.is_some() && stacks.iter().all(|(_, io)| *io != Io::Dpdk) {
            warnings.add(
                WarningCode::NoEffect,
                "--dpdk-device has no effect, since no row uses DPDK",
            );
        }
        let tested = cases.iter().filter(|case| case.trial.baseline.is_none());
        let sections: Vec<_> = tested.map(|case| case.config.proto.section()).collect();
        let is_idle = |one: &&Override| one.section().is_some_and(|own| !sections.contains(&own));
        for one in self.transport.set.iter().filter(is_idle) {
            warnings.add(
                WarningCode::NoEffect,
                format!("--set {one} has no effect on any row"),
            );
        }
        if sections.is_empty() && self.transport != TransportSettings::default() {
            warnings.add(
                WarningCode::NoEffect,
                "timers and TLS have no effect on raw sockets",
            );
        }
        Ok((cases, warnings))
    }

    fn is_named(&self, subject: Subject, io: Io) -> bool {
        matches!(subject, Subject::Lab(_)) && io == Io::Dpdk && self.io.contains(&io)
    }

    fn stacks(&self, warnings: &mut Warnings) -> Result<Vec<(Subject, Io)>, LabError> {
        let mut stacks: Vec<_> = Baseline::ALL
            .iter()
            .map(|raw| (Subject::Raw(*raw), Io::Socket))
            .collect();
        for &protocol in Protocol::ALL {
            let (subject, mut stack) = (Subject::Lab(protocol), Stack::from(protocol));
            let ios = match (&self.io[..], self.proto.is_empty(), protocol) {
                _ if !self.proto.is_empty() && !self.proto.contains(&subject) => continue,
                // The control, without which DPDK's row would claim what polling alone gains.
                ([], true, Protocol::Rudp) => vec![Io::Socket, Io::Poll],
                ([], ..) => vec![stack.io],
                (named, ..) => named.to_vec(),
            };
            let (before, mut refusal) = (stacks.len(), Ok(()));
            for io in ios {
                stack.io = io;
                refusal = stack.check().map(|()| stacks.push((subject, io)));
                if let (Err(error), true) = (&refusal, self.proto.contains(&subject)) {
                    warnings.add(
                        WarningCode::NotMeasured,
                        format!("no row for {subject} on {io}: {error}"),
                    );
                }
            }
            if stacks.len() == before && self.proto.contains(&subject) {
                refusal?;
            }
        }
        Ok(stacks)
    }

    fn case(&self, subject: Subject, io: Io, size: usize) -> Result<Case, LabError> {
        let mut config = RunConfig::of_hosts(2, &self.network);
        (config.io, config.clients) = (Some(io), 1);
        config.seat_named_nodes()?;
        config.resolve_network()?;
        let baseline = match subject {
            Subject::Lab(protocol) => {
                (config.proto, config.transport) = (protocol, self.transport.clone());
                config.transport.dpdk_device.take_if(|_| io != Io::Dpdk);
                None
            }
            Subject::Raw(baseline) => {
                config.proto = if baseline == Baseline::Tcp {
                    Protocol::Tcp
                } else {
                    Protocol::Udp
                };
                check_baseline(&config, baseline, size)?;
                Some(baseline)
            }
        };
        // A switch that has nothing to do would only add its own time to every row.
        let is_direct = !config.is_impaired() && config.obstacle(Backend::Loopback).is_none();
        if self.network.backend == Backend::Auto && is_direct {
            config.network.backend = Backend::Loopback;
        }
        let trial = Trial {
            baseline,
            size,
            duration: self
                .duration
                .unwrap_or(Span::from_millis(if config.is_impaired() {
                    2_000
                } else {
                    250
                }))
                .0,
            longest_round_trip: config.impairment().longest_round_trip(0, 1),
        };
        Ok(Case {
            config: config.resolve()?,
            trial,
        })
    }
}

fn check_baseline(config: &RunConfig, baseline: Baseline, size: usize) -> Result<(), LabError> {
    let longest = datagram_bytes(config.network.profile().mtu);
    Err(LabError::BadInput(match baseline {
        _ if config.is_impaired() && config.network.backend == Backend::Loopback => {
            "the loopback backend cannot impair a bare socket".to_owned()
        }
        Baseline::Tcp if size == 0 => "a bare stream has no empty messages".to_owned(),
        Baseline::Udp if size > longest => format!("a bare datagram holds {longest} bytes"),
        _ => return Ok(()),
    }))
}
