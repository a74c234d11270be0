//! What packet I/O without interrupts does when nothing comes.

use std::{
    io,
    task::{Context, Poll},
};

/// Empty polls in a row after which the task has surely done all its other work.
const SETTLED: u32 = 2;

/// Polls without ever sleeping, and offers its core to others whenever it is idle.
///
/// A plain spin would keep the core for a whole time slice, so with more nodes than cores each
/// hop would take milliseconds. Where each node has a core, yielding returns at once.
#[derive(Debug, Default)]
pub(crate) struct Spinner {
    empty_polls: u32,
}

impl Spinner {
    /// Notes that so many packets came or went.
    pub fn note(&mut self, packets: usize) {
        if packets > 0 {
            self.empty_polls = 0;
        }
    }

    /// Runs `receive`, which says how many packets it got. If none, `cx` is woken at once.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        receive: impl FnOnce() -> io::Result<usize>,
    ) -> Poll<io::Result<()>> {
        if self.empty_polls == SETTLED {
            rustix::thread::sched_yield();
        }
        if receive()? > 0 {
            self.empty_polls = 0;
            return Poll::Ready(Ok(()));
        }
        self.empty_polls = SETTLED.min(self.empty_polls + 1);
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
