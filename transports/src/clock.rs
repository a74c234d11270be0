//! Where a driver gets the time from, so that a simulator can run it too.

use std::{
    io,
    os::fd::OwnedFd,
    task::{Context, Poll, ready},
    time::Instant,
};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::{Interest, unix::AsyncFd};

/// A source of time with one timer. [`Timer`] is the real one.
pub trait Clock: Send {
    /// The current time.
    fn now(&self) -> Instant;

    /// Wakes `cx` at `deadline`, or at once if that has passed.
    fn wake_at(&mut self, cx: &mut Context<'_>, deadline: Option<Instant>) -> io::Result<()>;
}

/// Wakes a task at a deadline that may move at every poll. It uses a timerfd, since tokio's timer
/// rounds up to whole milliseconds.
#[derive(Debug)]
pub struct Timer {
    fd: AsyncFd<OwnedFd>,
    armed_for: Option<Instant>,
}

impl Timer {
    /// Makes a timer on the current tokio runtime.
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let fd = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        #[allow(unsafe_code)]
        // SAFETY: an `OwnedFd` stays open and the same for as long as the `AsyncFd` owns it.
        let fd = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE)? };
        Ok(Self {
            fd,
            armed_for: None,
        })
    }

    /// Ready once `deadline` has passed, and never for `None`.
    pub fn poll_until(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Option<Instant>,
    ) -> Poll<io::Result<()>> {
        let Some(deadline) = deadline else {
            return Poll::Pending;
        };
        loop {
            let now = Instant::now();
            if deadline <= now {
                return Poll::Ready(Ok(()));
            }
            self.arm(deadline, now)?;
            ready!(self.fd.poll_read_ready(cx))?.clear_ready();
        }
    }

    /// Wakes `cx` at `deadline` or before, without reading the clock, which showed `now`.
    pub fn wake_by(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Instant,
        now: Instant,
    ) -> io::Result<()> {
        while let Poll::Ready(mut fired) = self.fd.poll_read_ready(cx)? {
            fired.clear_ready();
            self.armed_for = None;
        }
        if deadline <= now {
            cx.waker().wake_by_ref();
            return Ok(());
        }
        self.arm(deadline, now)
    }

    fn arm(&mut self, deadline: Instant, now: Instant) -> io::Result<()> {
        // Deadlines mostly move later, and one early wake-up is cheaper than rearming each time.
        if self.armed_for.is_none_or(|at| at <= now || deadline < at) {
            let once = Itimerspec {
                it_interval: Timespec::default(),
                it_value: Timespec::try_from(deadline - now).map_err(io::Error::other)?,
            };
            timerfd_settime(self.fd.get_ref(), TimerfdTimerFlags::empty(), &once)?;
            self.armed_for = Some(deadline);
        }
        Ok(())
    }
}

impl Clock for Timer {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn wake_at(&mut self, cx: &mut Context<'_>, deadline: Option<Instant>) -> io::Result<()> {
        if self.poll_until(cx, deadline)?.is_ready() {
            cx.waker().wake_by_ref();
        }
        Ok(())
    }
}
