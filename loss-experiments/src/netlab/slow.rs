//! The `slow` fault: a transport whose messages leave late.

use std::{
    io,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use transports::{
    Clock, Counters, Effective, Event, Lane, PeerId, SendError, SetupError, Transport,
    link::{DelayLine, Uplink},
    monitor::LinkMonitor,
};

pub(super) struct Slowed {
    inner: Box<dyn Transport>,
    delay: Duration,
    held: DelayLine<(Lane, PeerId, Bytes)>,
    refused: u64,
    clock: Box<dyn Clock>,
}

impl Slowed {
    pub fn new(inner: Box<dyn Transport>, delay: Duration, clock: Box<dyn Clock>) -> Self {
        Self {
            inner,
            delay,
            held: DelayLine::default(),
            refused: 0,
            clock,
        }
    }
}

impl Transport for Slowed {
    fn peers(&self) -> Vec<PeerId> {
        self.inner.peers()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.send_on(Lane::Normal, to, message)
    }

    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let length = message.len();
        let due = self.clock.now() + self.delay;
        if !self.held.push(due, (lane, to, message), length) {
            self.refused += 1;
            return Err(SendError::QueueFull(to));
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let now = self.clock.now();
        while let Some((lane, to, message)) = self.held.pop_due(now) {
            // What a full queue refuses is lost, and the queue counts it.
            let _ = self.inner.send_on(lane, to, message);
        }
        self.clock.wake_at(cx, self.held.deadline())?;
        self.inner.flush(cx)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        let event = self.inner.poll_event(cx);
        if event.is_pending() {
            self.flush(cx)?;
        }
        event
    }

    fn drain(&mut self) -> bool {
        self.held.deadline().is_none() && self.inner.drain()
    }

    fn impair(&mut self, uplink: Uplink) -> Result<(), SetupError> {
        self.inner.impair(uplink)
    }

    fn monitor(&mut self) -> Option<&mut LinkMonitor> {
        self.inner.monitor()
    }

    fn counters(&self) -> Counters {
        let mut counters = self.inner.counters();
        counters.queue_full += self.refused;
        counters
    }

    fn effective(&self) -> &Effective {
        self.inner.effective()
    }
}
