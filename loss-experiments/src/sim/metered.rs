//! Charges a replica for each message that it reads.

use std::{
    io,
    task::{Context, Poll},
};

use bytes::Bytes;
use transports::{
    Counters, Effective, Event, PeerId, SendError, SetupError, Transport, link::Uplink,
};

use super::{Charges, cpu::Cpu};

pub(super) struct Metered {
    pub inner: Box<dyn Transport>,
    pub cpu: Cpu,
    pub charges: Charges,
}

impl Transport for Metered {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        let event = self.inner.poll_event(cx);
        if let Poll::Ready(Ok(Event::Message { message, .. })) = &event {
            self.cpu.charge(
                self.charges.request_us + self.charges.kib_us * message.len() as f64 / 1024.0,
            );
        }
        event
    }

    fn peers(&self) -> Vec<PeerId> {
        self.inner.peers()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.inner.send(to, message)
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

    fn counters(&self) -> Counters {
        self.inner.counters()
    }

    fn effective(&self) -> &Effective {
        self.inner.effective()
    }
}
