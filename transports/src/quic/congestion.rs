//! quinn's congestion controllers, with two things that they lack: a restart after idle, and room
//! for a probe when the window is full of packets that were lost in a partition.

use std::{
    any::Any,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use quinn_proto::{
    RttEstimator,
    congestion::{Controller, ControllerFactory},
};
use tracing::debug;

/// A link is idle after a round trip and this without data, as under Linux's stock RTO.
const IDLE_AFTER: Duration = Duration::from_millis(200);
/// A longer datagram carries more than an ACK or a keep-alive.
const MAX_CONTROL_BYTES: u64 = 64;

/// What a link and its controller tell each other, since quinn keeps the controller to itself.
#[derive(Debug, Default)]
pub(super) struct Shared {
    may_probe: AtomicBool,
    in_flight: AtomicU64,
    last_lost: Mutex<Option<Instant>>,
}

impl Shared {
    /// Exempts the next datagram from the congestion window.
    pub fn permit_probe(&self) {
        self.may_probe.store(true, Ordering::Relaxed);
    }

    /// In bytes, without ACKs and keep-alives.
    pub fn in_flight(&self) -> u64 {
        self.in_flight.load(Ordering::Relaxed)
    }

    /// When the last packet was sent that quinn has declared lost.
    pub fn last_lost(&self) -> Option<Instant> {
        *self
            .last_lost
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Factory {
    pub inner: Arc<dyn ControllerFactory + Send + Sync>,
    pub idle_restart: bool,
    pub shared: Arc<Shared>,
}

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        Box::new(Wrapper {
            inner: self.inner.clone().build(now, mtu),
            shared: self.shared.clone(),
            restart: self.idle_restart.then_some(IdleRestart {
                last_data: now,
                smoothed_rtt: Duration::ZERO,
                cwnd: u64::MAX,
            }),
        })
    }
}

/// RFC 5681, §4.1: after idle, slow start from the initial window up to the old one.
#[derive(Clone, Copy)]
struct IdleRestart {
    last_data: Instant,
    smoothed_rtt: Duration,
    cwnd: u64,
}

struct Wrapper {
    inner: Box<dyn Controller>,
    shared: Arc<Shared>,
    restart: Option<IdleRestart>,
}

impl Controller for Wrapper {
    fn on_sent(&mut self, now: Instant, bytes: u64, last_packet_number: u64) {
        self.shared.may_probe.store(false, Ordering::Relaxed);
        if bytes > MAX_CONTROL_BYTES {
            let in_flight = self.shared.in_flight() + bytes;
            self.shared.in_flight.store(in_flight, Ordering::Relaxed);
        }
        match &mut self.restart {
            Some(restart) if bytes > MAX_CONTROL_BYTES => {
                if now > restart.last_data + restart.smoothed_rtt + IDLE_AFTER {
                    debug!("slow start after idle");
                    restart.cwnd = self.inner.initial_window();
                }
                restart.last_data = now;
            }
            _ => {}
        }
        self.inner.on_sent(now, bytes, last_packet_number);
    }

    fn on_ack(
        &mut self,
        now: Instant,
        sent: Instant,
        bytes: u64,
        mut app_limited: bool,
        rtt: &RttEstimator,
    ) {
        if let Some(restart) = &mut self.restart {
            restart.smoothed_rtt = rtt.get();
            restart.cwnd = restart.cwnd.saturating_add(bytes);
            // The controller's own window is not in use, so it must not grow.
            app_limited |= restart.cwnd < self.inner.window();
        }
        self.inner.on_ack(now, sent, bytes, app_limited, rtt);
    }

    fn on_end_acks(
        &mut self,
        now: Instant,
        in_flight: u64,
        app_limited: bool,
        largest_acked: Option<u64>,
    ) {
        self.shared.in_flight.store(in_flight, Ordering::Relaxed);
        self.inner
            .on_end_acks(now, in_flight, app_limited, largest_acked);
    }

    fn on_congestion_event(
        &mut self,
        now: Instant,
        sent: Instant,
        is_persistent: bool,
        lost_bytes: u64,
    ) {
        self.inner
            .on_congestion_event(now, sent, is_persistent, lost_bytes);
        let shared = &self.shared;
        let in_flight = shared.in_flight().saturating_sub(lost_bytes);
        shared.in_flight.store(in_flight, Ordering::Relaxed);
        *shared
            .last_lost
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(sent);
        let cwnd = self.inner.window();
        debug!(lost_bytes, is_persistent, cwnd, "congestion event");
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.inner.on_mtu_update(mtu);
    }

    fn window(&self) -> u64 {
        if self.shared.may_probe.load(Ordering::Relaxed) {
            return u64::MAX;
        }
        let after_idle = self.restart.map_or(u64::MAX, |restart| restart.cwnd);
        self.inner.window().min(after_idle)
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(Self {
            inner: self.inner.clone_box(),
            shared: self.shared.clone(),
            ..*self
        })
    }

    fn initial_window(&self) -> u64 {
        self.inner.initial_window()
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
