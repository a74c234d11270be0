//! What one process records of a run.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use transports::{
    link::{DropReason, Fate},
    monitor::LinkEvent,
};

use super::{
    kind::{Kind, RecordingSpec},
    late_drops,
    spool::{StopReason, Writer},
    trace::{Event, EventKind},
};
use crate::{files::fd_path, netlab::network::CapturedPacket};

/// The spool of each kind of recording, with its size limit in bytes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spools(Vec<(Kind, PathBuf, u64)>);

impl Spools {
    pub(super) fn of(files: &BTreeMap<Kind, File>, spec: &RecordingSpec) -> Self {
        let spool = |(&kind, file)| (kind, fd_path(file), spec.limit(kind).0 as u64);
        Self(files.iter().map(spool).collect())
    }
}

/// Appends records to the spools. Clones share their buffers, and the default records nothing.
#[derive(Clone, Default)]
pub(crate) struct Recorder {
    /// By [`Kind`].
    writers: [Option<Arc<Mutex<Writer>>>; 3],
    /// Replaces the system clock.
    clock: Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>,
}

/// Nanoseconds since the Unix epoch.
pub(crate) fn nanos(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_nanos() as u64
}

/// The trace event for a packet's fate, and the packet's delay.
fn outcome(fate: Fate) -> (EventKind, Duration) {
    match fate {
        Fate::Arrives { after, .. } => (EventKind::Passed, after),
        Fate::Dropped(DropReason::Outage) => (EventKind::Cut, Duration::ZERO),
        Fate::Dropped(DropReason::Queue) => (EventKind::Overflowed, Duration::ZERO),
        Fate::Dropped(DropReason::Loss) => (EventKind::Lost, Duration::ZERO),
    }
}

impl Recorder {
    pub fn open(spools: &Spools) -> io::Result<Self> {
        let mut recorder = Self::default();
        for (kind, path, limit) in &spools.0 {
            let writer = Writer::open(path, *limit)?;
            recorder.writers[*kind as usize] = Some(Arc::new(Mutex::new(writer)));
        }
        Ok(recorder)
    }

    /// A recorder on the same spools with another clock. `writer_id` must be unique in the run.
    pub fn with_clock(
        &self,
        writer_id: u32,
        clock: impl Fn() -> SystemTime + Send + Sync + 'static,
    ) -> Self {
        let sibling = |kind| Some(Arc::new(Mutex::new(self.writer(kind)?.sibling(writer_id))));
        Self {
            writers: std::array::from_fn(|index| sibling(Kind::ALL[index])),
            clock: Some(Arc::new(clock)),
        }
    }

    pub fn now(&self) -> SystemTime {
        self.clock
            .as_ref()
            .map_or_else(SystemTime::now, |clock| clock())
    }

    pub fn records(&self, kind: Kind) -> bool {
        self.writers[kind as usize].is_some()
    }

    /// Captures a packet, and traces it if its link is impaired.
    pub fn packet(&self, packet: CapturedPacket<'_>) {
        let CapturedPacket { at, from, to, .. } = packet;
        if let Some(mut capture) = self.writer(Kind::Capture) {
            let kind = packet.fate.map_or(EventKind::Passed, |it| outcome(it).0);
            let is_udp_payload = packet.is_udp_payload.into();
            let header = [from.segment, from.host, to.host, kind as u8, is_udp_payload];
            capture.push(nanos(at), &[&header, packet.bytes]);
        }
        if let Some(fate) = packet.fate {
            self.trace_packet(at, from.host.into(), to.host.into(), fate);
        }
    }

    pub fn trace_packet(&self, at: SystemTime, node: u16, peer: u16, fate: Fate) {
        let (kind, delay) = outcome(fate);
        let event = Event::local(node, kind, delay.as_micros() as u64);
        self.event_at(at, Event { peer, ..event });
    }

    /// Notes that a downlink has dropped the packet that was recorded `at` that time.
    pub fn late_drop(&self, at: SystemTime, from: u16, to: u16) {
        for kind in [Kind::Capture, Kind::Trace] {
            if let Some(mut writer) = self.writer(kind) {
                writer.push(nanos(at), &[&late_drops::record(from, to)]);
            }
        }
    }

    /// Notes that a packet from `from` has reached the downlink of `to`, and takes `wait` to pass it.
    pub fn downlink(&self, at: SystemTime, from: u16, to: u16, wait: Duration) {
        let event = Event::local(to, EventKind::Downlink, wait.as_micros() as u64);
        self.event_at(
            at,
            Event {
                peer: from,
                ..event
            },
        );
    }

    /// Traces what the transport of `node` says of its link to `peer`.
    pub fn link_event(&self, node: u16, peer: u16, event: LinkEvent) {
        let trace = |kind, number| {
            self.event(Event {
                peer,
                ..Event::local(node, kind, number)
            })
        };
        match event {
            LinkEvent::Limited(limit) => trace(EventKind::of_limit(limit), 0),
            LinkEvent::Recovered(how, waited) => {
                trace(EventKind::of_recovery(how), waited.as_micros() as u64);
            }
            LinkEvent::Gauged(gauges) => {
                if let Some(cwnd) = gauges.cwnd {
                    trace(EventKind::Cwnd, cwnd);
                }
                if let Some(rtt) = gauges.rtt {
                    trace(EventKind::Rtt, rtt.as_micros() as u64);
                }
                trace(EventKind::InFlight, gauges.in_flight);
            }
        }
    }

    pub fn event(&self, event: Event) {
        if self.records(Kind::Trace) {
            self.event_at(self.now(), event);
        }
    }

    pub fn sample(&self, client: u16, latency: Duration) {
        if self.records(Kind::Samples) {
            self.sample_at(self.now(), client, latency);
        }
    }

    pub fn sample_at(&self, at: SystemTime, client: u16, latency: Duration) {
        if let Some(mut samples) = self.writer(Kind::Samples) {
            let latency = (latency.as_nanos() as u64).to_be_bytes();
            samples.push(nanos(at), &[&client.to_be_bytes(), &latency]);
        }
    }

    /// Writes out the buffered records. Returns the recordings that have stopped, with the reasons.
    pub fn flush(&self) -> Vec<(Kind, StopReason)> {
        let flush = |kind: &Kind| {
            let mut writer = self.writer(*kind)?;
            writer.flush();
            Some((*kind, writer.failure.clone()?))
        };
        Kind::ALL.iter().filter_map(flush).collect()
    }

    fn event_at(&self, at: SystemTime, event: Event) {
        if let Some(mut trace) = self.writer(Kind::Trace) {
            trace.push(nanos(at), &[&event.encode()]);
        }
    }

    fn writer(&self, kind: Kind) -> Option<MutexGuard<'_, Writer>> {
        let writer = self.writers[kind as usize].as_ref()?;
        Some(writer.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
