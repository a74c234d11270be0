//! Where a driver gets the time from, so that a simulator can run it too.

use std::{io, task::Context, time::Instant};

/// The time, and one alarm. [`Timer`](crate::Timer) is the real one.
pub trait Clock: Send {
    /// The time.
    fn now(&self) -> Instant;

    /// Has `cx` woken at `deadline`, or at once if that has passed.
    fn wake_at(&mut self, cx: &mut Context<'_>, deadline: Option<Instant>) -> io::Result<()>;
}
