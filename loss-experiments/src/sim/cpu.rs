//! A node's virtual CPU, which is its clock too.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Wake, Waker},
    time::{Duration, Instant},
};

use transports::Clock;

const NEVER: u64 = u64::MAX;

/// Times are nanoseconds from the epoch. They are atomic only because transports must be `Send`.
#[derive(Debug)]
struct State {
    epoch: Instant,
    now: AtomicU64,
    alarm: AtomicU64,
    busy: AtomicU64,
    is_charged: AtomicBool,
}

impl Wake for State {
    fn wake(self: Arc<Self>) {
        self.alarm.store(0, Relaxed);
    }
}

/// Clones are the same CPU.
#[derive(Debug, Clone)]
pub(super) struct Cpu(Arc<State>);

impl Cpu {
    pub fn new(epoch: Instant) -> Self {
        Self(Arc::new(State {
            epoch,
            now: 0.into(),
            alarm: NEVER.into(),
            busy: 0.into(),
            is_charged: false.into(),
        }))
    }

    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    /// Until this, work is free: handshakes differ by chance, and must not move any clock.
    pub fn begin_charging(&self) {
        self.0.is_charged.store(true, Relaxed);
    }

    pub fn charge(&self, micros: f64) {
        if self.0.is_charged.load(Relaxed) {
            let nanos = (micros * 1e3) as u64;
            self.0.now.fetch_add(nanos, Relaxed);
            self.0.busy.fetch_add(nanos, Relaxed);
        }
    }

    pub fn busy(&self) -> Duration {
        Duration::from_nanos(self.0.busy.load(Relaxed))
    }

    pub fn idle_until(&self, at: Instant) {
        self.0.now.fetch_max(self.nanos(at), Relaxed);
    }

    /// The earliest that was set since the last call. Each turn sets its alarms anew.
    pub fn take_alarm(&self) -> Option<Instant> {
        let alarm = self.0.alarm.swap(NEVER, Relaxed);
        (alarm != NEVER).then(|| self.0.epoch + Duration::from_nanos(alarm))
    }

    fn nanos(&self, time: Instant) -> u64 {
        (time - self.0.epoch).as_nanos().try_into().unwrap_or(NEVER)
    }
}

impl Clock for Cpu {
    fn now(&self) -> Instant {
        self.0.epoch + Duration::from_nanos(self.0.now.load(Relaxed))
    }

    fn wake_at(&mut self, _: &mut Context<'_>, deadline: Option<Instant>) -> io::Result<()> {
        self.0
            .alarm
            .fetch_min(deadline.map_or(NEVER, |at| self.nanos(at)), Relaxed);
        Ok(())
    }
}
