//! Charges a CPU for each message that its node reads.

use std::{
    io,
    task::{Context, Poll},
};

use bytes::Bytes;
use transports::{
    Counters, Effective, Event, Lane, PeerId, SendError, SetupError, Transport, link::Uplink,
    monitor::LinkMonitor,
};

use crate::cpu::Cpu;

/// A transport whose messages take time to handle.
pub struct Metered {
    /// The transport that delivers them.
    pub inner: Box<dyn Transport>,
    /// The CPU to charge.
    pub cpu: Cpu,
    /// The cost of a message, in microseconds.
    pub message_us: f64,
    /// What each KiB adds to that.
    pub kib_us: f64,
}

impl Transport for Metered {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        let event = self.inner.poll_event(cx);
        if let Poll::Ready(Ok(Event::Message { message, .. })) = &event {
            let for_bytes = self.kib_us * message.len() as f64 / 1024.0;
            self.cpu.charge(self.message_us + for_bytes);
        }
        event
    }

    fn peers(&self) -> Vec<PeerId> {
        self.inner.peers()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.inner.send(to, message)
    }

    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.inner.send_on(lane, to, message)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.inner.flush(cx)
    }

    fn drain(&mut self) -> bool {
        self.inner.drain()
    }

    fn impair(&mut self, uplink: Uplink) -> Result<(), SetupError> {
        self.inner.impair(uplink)
    }

    fn monitor(&mut self) -> Option<&mut LinkMonitor> {
        self.inner.monitor()
    }

    fn counters(&self) -> Counters {
        self.inner.counters()
    }

    fn effective(&self) -> &Effective {
        self.inner.effective()
    }
}
