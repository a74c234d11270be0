//! The CPU of a node in a guest, where computing takes no time and a system call is dear.
//!
//! As in the simulator, the node's clock is a [`Cpu`] that moves on by the work that it is charged.
//! It is set from the kernel's once a poll, and the node sleeps off its lead before it sends.

use std::{
    collections::BTreeMap,
    io,
    num::NonZeroU64,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use transports::{
    Clock, Counters, Effective, Event, Lane, PeerId, SendError, SetupError, Timer, Transport,
    datagram::datagram_bytes, link::Uplink, monitor::LinkMonitor,
};
use transports_sim::Cpu;

use crate::netlab::spec::LabSpec;

/// How early a node may read, and so acknowledge. Sleeping before every read would double the calls.
const MAX_READ_LEAD: Duration = Duration::from_micros(50);
/// How early a message may leave. The lead is carried over, so no work goes uncharged.
const MAX_SEND_LEAD: Duration = Duration::from_micros(10);

/// Clones are the same.
#[derive(Clone)]
pub(super) struct Pacer {
    pub cpu: Cpu,
    /// The kernel's time, as last read or slept to.
    kernel_time: Arc<Mutex<Instant>>,
}

impl Pacer {
    pub fn new() -> io::Result<Self> {
        // Or each sleep would last 50 µs longer.
        rustix::thread::set_current_timer_slack(NonZeroU64::new(1))?;
        let now = Instant::now();
        Ok(Self {
            cpu: Cpu::new(now),
            kernel_time: Arc::new(Mutex::new(now)),
        })
    }

    pub fn begin_poll(&self, now: Instant) {
        self.cpu.idle_until(now);
        *self.kernel_time() = now;
    }

    /// Sets `timer` for the earliest deadline of the poll.
    pub fn end_poll(&self, cx: &mut Context<'_>, timer: &mut Timer) -> io::Result<()> {
        match self.cpu.take_alarm() {
            Some(alarm) => timer.wake_by(cx, alarm, *self.kernel_time()),
            None => Ok(()),
        }
    }

    fn kernel_time(&self) -> MutexGuard<'_, Instant> {
        self.kernel_time
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Sleeps until the kernel's clock has caught up, if it is more than `allowed` behind.
    fn catch_up(&self, allowed: Duration) {
        let mut kernel_time = self.kernel_time();
        let lead = self.cpu.now() - *kernel_time;
        if lead > allowed {
            thread::sleep(lead);
            *kernel_time += lead;
        }
    }
}

/// Counts the packets that messages fill, if those of one poll are coalesced. The kernel's own count
/// would cost a system call for each connection.
struct Packets {
    capacity: usize,
    /// The room in the last packet of each peer.
    room: BTreeMap<PeerId, usize>,
}

impl Packets {
    /// How many more packets a message of `bytes` begins.
    fn add(&mut self, peer: PeerId, bytes: usize) -> usize {
        let bytes = bytes.max(1);
        let room = self.room.entry(peer).or_default();
        let count = bytes.saturating_sub(*room).div_ceil(self.capacity);
        *room = *room + count * self.capacity - bytes;
        count
    }
}

/// A transport that charges for its packets, and sends none before the work that led to it is over.
pub(super) struct Paced {
    inner: Box<dyn Transport>,
    pacer: Pacer,
    packet_us: f64,
    sent: Packets,
    received: Packets,
}

impl Paced {
    pub fn new(inner: Box<dyn Transport>, pacer: Pacer, spec: &LabSpec) -> Self {
        let packets = || Packets {
            capacity: datagram_bytes(spec.network.mtu),
            room: BTreeMap::new(),
        };
        Self {
            inner,
            pacer,
            packet_us: spec.packet_us,
            sent: packets(),
            received: packets(),
        }
    }

    fn before_io(&mut self) {
        if self.sent.room.is_empty() {
            self.pacer.catch_up(MAX_READ_LEAD);
        } else {
            self.pacer.catch_up(MAX_SEND_LEAD);
            self.sent.room.clear();
        }
    }
}

impl Transport for Paced {
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.send_on(Lane::Normal, to, message)
    }

    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let bytes = message.len();
        self.inner.send_on(lane, to, message)?;
        let packets = self.sent.add(to, bytes);
        self.pacer.cpu.charge(self.packet_us * packets as f64);
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.before_io();
        self.inner.flush(cx)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        self.before_io();
        let event = self.inner.poll_event(cx);
        if let Poll::Ready(Ok(Event::Message { from, message })) = &event {
            let packets = self.received.add(*from, message.len());
            self.pacer.cpu.charge(self.packet_us * packets as f64);
        } else {
            self.received.room.clear();
        }
        event
    }

    fn peers(&self) -> Vec<PeerId> {
        self.inner.peers()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_messages_share_a_packet_and_large_ones_take_several() {
        let mut packets = Packets {
            capacity: 1_000,
            room: BTreeMap::new(),
        };
        let counts = [400, 600, 0, 2_999, 1].map(|bytes| packets.add(PeerId(1), bytes));
        assert_eq!(counts, [1, 0, 1, 2, 1]);
        assert_eq!(packets.add(PeerId(2), 1), 1);
    }
}
