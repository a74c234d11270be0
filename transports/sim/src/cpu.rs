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

/// A node's one core. Its clock moves on by the work that it is charged, and packets that arrive
/// meanwhile wait. Clones are the same CPU.
#[derive(Debug, Clone)]
pub struct Cpu(Arc<State>);

impl Cpu {
    /// An idle CPU whose clock shows `epoch`.
    pub fn new(epoch: Instant) -> Self {
        Self(Arc::new(State {
            epoch,
            now: 0.into(),
            alarm: NEVER.into(),
            busy: 0.into(),
            is_charged: false.into(),
        }))
    }

    pub(crate) fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    /// Work is free until then, since handshakes use random keys and must not move any clock.
    pub fn begin_charging(&self) {
        self.0.is_charged.store(true, Relaxed);
    }

    /// Accounts for `micros` microseconds of work.
    pub fn charge(&self, micros: f64) {
        if self.0.is_charged.load(Relaxed) {
            let nanos = (micros * 1e3) as u64;
            self.0.now.fetch_add(nanos, Relaxed);
            self.0.busy.fetch_add(nanos, Relaxed);
        }
    }

    /// The sum of all charges.
    pub fn busy(&self) -> Duration {
        Duration::from_nanos(self.0.busy.load(Relaxed))
    }

    /// The virtual time since its epoch.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.0.now.load(Relaxed))
    }

    /// Moves the clock on to `at`, unless work has taken it further.
    pub fn idle_until(&self, at: Instant) {
        self.0.now.fetch_max(self.nanos(at), Relaxed);
    }

    /// The earliest deadline since the last call. Each poll sets its deadlines anew.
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
        self.0.epoch + self.elapsed()
    }

    fn wake_at(&mut self, _: &mut Context<'_>, deadline: Option<Instant>) -> io::Result<()> {
        if let Some(deadline) = deadline {
            self.0.alarm.fetch_min(self.nanos(deadline), Relaxed);
        }
        Ok(())
    }
}
