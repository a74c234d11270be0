//! The interface that every protocol implements.

use std::{
    future::poll_fn,
    io,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;

use crate::{
    Counters, Effective, Lane, PeerId, SendError, SetupError,
    link::{Fate, Uplink},
    monitor::LinkMonitor,
};

/// The longest message. A sender refuses more, and so does a receiver, before it allocates.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// Something that happened on one of an endpoint's links.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A whole message arrived.
    Message {
        /// The sender.
        from: PeerId,
        /// What it sent.
        message: Bytes,
    },
    /// The link carries messages, for the first time or after a reset.
    LinkUp(PeerId),
    /// The link broke, and messages that were in flight may be lost. It comes back by itself.
    LinkReset(PeerId),
    /// A queue that refused a message has room again.
    Writable(PeerId),
}

/// Observes each outgoing datagram, with its receiver and, under a link model, its fate.
pub type Tap = Box<dyn FnMut(PeerId, &[u8], Option<Fate>) + Send>;

/// An endpoint in a fixed group of peers.
///
/// While both ends of a link live, each message arrives whole and exactly once. Whether in order
/// is stated in [`Effective::ordered`]. Nothing moves, acknowledgements included, unless the
/// endpoint is polled.
pub trait Transport: Send {
    /// The peers that this endpoint links with.
    fn peers(&self) -> Vec<PeerId>;

    /// Queues a message, whether the link is up yet or not. Messages queued before a flush are
    /// coalesced. There is no Nagle-style delay.
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError>;

    /// Like [`send`](Self::send), on any of [`Effective::lanes`].
    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        match lane {
            Lane::Normal => self.send(to, message),
            Lane::Priority | Lane::Unreliable => Err(SendError::NoLane(lane)),
        }
    }

    /// Sends as much as the links take now. `cx` is woken when they take more.
    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()>;

    /// Returns the next event. It flushes before it waits, and now and then while events keep coming.
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>>;

    /// Whether no message is queued or unacknowledged. Call it only when closing: later messages
    /// may arrive out of order.
    fn drain(&mut self) -> bool;

    /// Passes all further outgoing packets through a link model.
    fn impair(&mut self, uplink: Uplink) -> Result<(), SetupError>;

    /// Shows all further outgoing datagrams to `tap`. False if the kernel sends them.
    fn tap(&mut self, _tap: Tap) -> bool {
        false
    }

    /// What holds each link back. `None` if the transport does not tell.
    fn monitor(&mut self) -> Option<&mut LinkMonitor> {
        None
    }

    /// The totals so far.
    fn counters(&self) -> Counters;

    /// The settings in force.
    fn effective(&self) -> &Effective;
}

impl dyn Transport + '_ {
    /// Waits for the next event. Dropping the future loses nothing.
    pub async fn recv(&mut self) -> io::Result<Event> {
        poll_fn(|cx| self.poll_event(cx)).await
    }

    /// Queues a message for every peer, and returns the error of each that refused it.
    pub fn broadcast(&mut self, message: &Bytes) -> Vec<SendError> {
        let peers = self.peers().into_iter();
        peers
            .filter_map(|peer| self.send(peer, message.clone()).err())
            .collect()
    }

    /// Closes once what was sent is acknowledged, or after `grace`, and returns whether it was.
    /// What arrives meanwhile is discarded. Dropping the endpoint closes it at once.
    pub async fn close(mut self: Box<Self>, grace: Duration) -> io::Result<bool> {
        // The kernel wakes nobody when TCP's last acknowledgement comes.
        let mut poll_interval = tokio::time::interval(Duration::from_millis(2));
        let deadline = tokio::time::Instant::now() + grace;
        let resets = self.counters().link_resets;
        while !self.drain() && tokio::time::Instant::now() < deadline {
            tokio::select! {
                event = self.recv() => { event?; }
                _ = poll_interval.tick() => {}
            }
        }
        Ok(self.drain() && self.counters().link_resets == resets)
    }
}
