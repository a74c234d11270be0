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
pub(crate) struct Recorder([Option<Arc<Mutex<Writer>>>; 3]);

pub(super) fn nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos() as u64
}

impl Recorder {
    pub fn open(spools: &Spools) -> io::Result<Self> {
        let mut recorder = Self::default();
        for (kind, path, limit) in &spools.0 {
            recorder.0[*kind as usize] = Some(Arc::new(Mutex::new(Writer::open(path, *limit)?)));
        }
        Ok(recorder)
    }

    pub fn keeps(&self, kind: Kind) -> bool {
        self.0[kind as usize].is_some()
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
        let (what, after) = match fate {
            Some(Fate::Arrives { after, .. }) => (What::Passed, after),
            Some(Fate::Dropped(Cause::Outage)) => (What::Cut, Duration::ZERO),
            Some(Fate::Dropped(Cause::Queue)) => (What::Overflowed, Duration::ZERO),
            Some(Fate::Dropped(_)) => (What::Lost, Duration::ZERO),
            None => (What::Passed, Duration::ZERO),
        };
        if let Some(mut capture) = self.writer(Kind::Capture) {
            capture.push(
                nanos(at),
                &[
                    &[from.segment, from.host, to.host, what as u8, is_bare.into()],
                    bytes,
                ],
            );
        }
        if fate.is_some() {
            let (node, peer, number) = (from.host.into(), to.host.into(), after.as_micros() as u64);
            self.event_at(
                at,
                Event {
                    node,
                    peer,
                    what,
                    number,
                    message: None,
                },
            );
        }
    }

    pub fn event(&self, event: Event) {
        if self.keeps(Kind::Trace) {
            self.event_at(SystemTime::now(), event);
        }
    }

    pub fn sample(&self, client: u16, latency: Duration) {
        if let Some(mut samples) = self.writer(Kind::Samples) {
            let latency = (latency.as_nanos() as u64).to_be_bytes();
            samples.push(nanos(SystemTime::now()), &[&client.to_be_bytes(), &latency]);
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
            self.0[kind as usize]
                .as_ref()?
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }
}
