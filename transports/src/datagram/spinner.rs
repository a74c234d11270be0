//! Busy polling, for packet I/O without interrupts.

use std::{
    io,
    task::{Context, Poll},
};

/// After this many empty polls in a row, the task has done all its other work.
const IDLE_POLLS: u32 = 2;

/// Polls without ever sleeping, and yields its core whenever it is idle.
///
/// A plain spin would keep the core for a whole time slice, so with more nodes than cores each
/// hop would take milliseconds. Where each node has a core, yielding returns at once.
#[derive(Debug, Default)]
pub(crate) struct Spinner {
    empty_polls: u32,
}

impl Spinner {
    /// Sending counts as activity too.
    pub fn on_sent(&mut self, packets: usize) {
        if packets > 0 {
            self.empty_polls = 0;
        }
    }

    /// Runs `receive`, which returns how many packets it got. If none, `cx` is woken at once.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        receive: impl FnOnce() -> io::Result<usize>,
    ) -> Poll<io::Result<()>> {
        if self.empty_polls == IDLE_POLLS {
            rustix::thread::sched_yield();
        }
        if receive()? > 0 {
            self.empty_polls = 0;
            return Poll::Ready(Ok(()));
        }
        self.empty_polls = IDLE_POLLS.min(self.empty_polls + 1);
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
