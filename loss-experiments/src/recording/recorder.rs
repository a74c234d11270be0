//! What one process records of a run.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use transports::link::{Cause, Fate};

use super::{
    Kind,
    spool::Writer,
    trace::{Event, What},
};
use crate::network::Port;

/// Where each kind of record goes, and the most bytes for it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spools(pub Vec<(Kind, PathBuf, u64)>);

/// A packet on its way into a link.
#[derive(Debug, Clone, Copy)]
pub struct Sighting<'a> {
    /// When.
    pub at: SystemTime,
    /// Who sent it.
    pub from: Port,
    /// For whom.
    pub to: Port,
    /// `None` on a link that is not impaired.
    pub fate: Option<Fate>,
    /// Whether `bytes` are a UDP payload alone, and not an Ethernet frame.
    pub is_bare: bool,
    /// The packet.
    pub bytes: &'a [u8],
}

/// Clones share their files. One that has none costs next to nothing.
#[derive(Clone, Default)]
pub(crate) struct Recorder {
    writers: [Option<Arc<Mutex<Writer>>>; 3],
    /// In place of the real one.
    clock: Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>,
}

pub(crate) fn nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos() as u64
}

fn outcome(fate: Fate) -> (What, Duration) {
    match fate {
        Fate::Arrives { after, .. } => (What::Passed, after),
        Fate::Dropped(Cause::Outage) => (What::Cut, Duration::ZERO),
        Fate::Dropped(Cause::Queue) => (What::Overflowed, Duration::ZERO),
        Fate::Dropped(_) => (What::Lost, Duration::ZERO),
    }
}

impl Recorder {
    pub fn open(spools: &Spools) -> io::Result<Self> {
        let mut recorder = Self::default();
        for (kind, path, limit) in &spools.0 {
            recorder.writers[*kind as usize] =
                Some(Arc::new(Mutex::new(Writer::open(path, *limit)?)));
        }
        Ok(recorder)
    }

    /// One on the same files with another clock. No other may have its `name`.
    pub fn with_clock(
        &self,
        name: u32,
        clock: impl Fn() -> SystemTime + Send + Sync + 'static,
    ) -> Self {
        let sibling = |kind| Some(Arc::new(Mutex::new(self.writer(kind)?.sibling(name))));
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

    pub fn keeps(&self, kind: Kind) -> bool {
        self.writers[kind as usize].is_some()
    }

    pub fn packet(&self, packet: Sighting<'_>) {
        let Sighting {
            at,
            from,
            to,
            fate,
            is_bare,
            bytes,
        } = packet;
        if let Some(mut capture) = self.writer(Kind::Capture) {
            let what = fate.map_or(What::Passed, |fate| outcome(fate).0);
            capture.push(
                nanos(at),
                &[
                    &[from.segment, from.host, to.host, what as u8, is_bare.into()],
                    bytes,
                ],
            );
        }
        if let Some(fate) = fate {
            self.crossing(at, from.host.into(), to.host.into(), fate);
        }
    }

    /// Traces a packet on an impaired link, without capturing it.
    pub fn crossing(&self, at: SystemTime, node: u16, peer: u16, fate: Fate) {
        let (what, after) = outcome(fate);
        self.event_at(
            at,
            Event {
                node,
                peer,
                what,
                number: after.as_micros() as u64,
                message: None,
            },
        );
    }

    pub fn event(&self, event: Event) {
        if self.keeps(Kind::Trace) {
            self.event_at(self.now(), event);
        }
    }

    pub fn sample(&self, client: u16, latency: Duration) {
        if let Some(mut samples) = self.writer(Kind::Samples) {
            let latency = (latency.as_nanos() as u64).to_be_bytes();
            samples.push(nanos(self.now()), &[&client.to_be_bytes(), &latency]);
        }
    }

    /// Writes out what has been gathered, and says why each recording that has stopped did.
    pub fn flush(&self) -> Vec<(Kind, String)> {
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
        Some(
            self.writers[kind as usize]
                .as_ref()?
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }
}
