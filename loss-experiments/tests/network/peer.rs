//! An endpoint on a thread of its own, which a test directs.

use std::{
    net::SocketAddr,
    sync::mpsc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use transports::{Config, Counters, Event, PeerId, SendError, Socket, Stack, Transport};

use crate::TIMEOUT;

/// A message that differs from those of other `tag`s, and within itself.
pub fn message(tag: usize, length: usize) -> Bytes {
    let tag = (tag as u32).to_le_bytes();
    (0..length).map(|i| tag[i % 4] ^ (i / 251) as u8).collect()
}

type Job = Box<dyn FnOnce(&mut dyn Transport) + Send>;

enum Command {
    Job(Job),
    End(Ending),
}

#[derive(Clone, Copy)]
pub enum Ending {
    /// Waits until all is acknowledged.
    Close,
    /// Tells the peers, without waiting.
    Drop,
}

pub struct Peer {
    commands: UnboundedSender<Command>,
    events: mpsc::Receiver<Event>,
    thread: JoinHandle<()>,
}

impl Peer {
    /// The thread starts in the caller's network namespace.
    pub fn start(stack: Stack, address: SocketAddr, config: Config) -> Self {
        let (commands, mut pending) = unbounded_channel();
        let (report, events) = mpsc::channel();
        let serve = async move {
            let mut transport = Socket::bind(stack, address).unwrap().join(config).unwrap();
            loop {
                tokio::select! {
                    command = pending.recv() => match command {
                        Some(Command::Job(job)) => job(&mut *transport),
                        Some(Command::End(Ending::Close)) => return assert!(transport.close(TIMEOUT).await.unwrap()),
                        _ => return,
                    },
                    event = transport.recv() => drop(report.send(event.unwrap())),
                }
            }
        };
        let thread = std::thread::spawn(|| crate::runtime().block_on(serve));
        Self {
            commands,
            events,
            thread,
        }
    }

    fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Transport) -> T + Send + 'static,
    ) -> mpsc::Receiver<T> {
        let (reply, result) = mpsc::channel();
        let job = Command::Job(Box::new(move |transport| drop(reply.send(job(transport)))));
        assert!(self.commands.send(job).is_ok());
        result
    }

    pub fn with<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Transport) -> T + Send + 'static,
    ) -> T {
        self.submit(job).recv().unwrap()
    }

    /// The endpoint is not polled until what this gives is dropped.
    pub fn freeze(&self) -> impl Sized + use<> {
        let (guard, thaw) = mpsc::channel::<()>();
        let (frozen, is_frozen) = mpsc::channel();
        self.submit(move |_| frozen.send(()).is_ok() && thaw.recv().is_ok());
        is_frozen.recv().unwrap();
        guard
    }

    pub fn end(self, ending: Ending) {
        assert!(self.commands.send(Command::End(ending)).is_ok());
        self.thread.join().unwrap();
    }

    pub fn try_send(&self, to: u16, message: Bytes) -> Result<(), SendError> {
        self.with(move |transport| transport.send(PeerId(to), message))
    }

    /// Sends, and waits for room if it has to.
    pub fn send(&self, to: u16, message: &Bytes) {
        while let Err(error) = self.try_send(to, message.clone()) {
            assert_eq!(error, SendError::QueueFull(PeerId(to)));
            self.expect(Event::Writable(PeerId(to)));
        }
    }

    pub fn counters(&self) -> Counters {
        self.with(|transport| transport.counters())
    }

    pub fn wait_until(&self, holds: impl Fn(Counters) -> bool) {
        let start = Instant::now();
        while !holds(self.counters()) {
            assert!(start.elapsed() < TIMEOUT, "{:?}", self.counters());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn next_event(&self) -> Event {
        self.events
            .recv_timeout(TIMEOUT)
            .unwrap_or_else(|_| panic!("{:?}", self.counters()))
    }

    pub fn events_so_far(&self) -> Vec<Event> {
        self.events.try_iter().collect()
    }

    /// Waits for `expected`. No message may come first.
    pub fn expect(&self, expected: Event) {
        loop {
            match self.next_event() {
                event if event == expected => return,
                Event::Message { .. } => panic!("a message came before {expected:?}"),
                _ => {}
            }
        }
    }

    /// The next message. No reset may come first.
    pub fn receive(&self) -> Bytes {
        loop {
            match self.next_event() {
                Event::Message { message, .. } => return message,
                Event::LinkReset(peer) => panic!("the link with {peer} was reset"),
                _ => {}
            }
        }
    }

    /// Receives exactly `sent`, in order if the transport promises that.
    pub fn expect_messages(&self, mut sent: Vec<Bytes>) {
        let mut received: Vec<_> = sent.iter().map(|_| self.receive()).collect();
        if !self.with(|transport| transport.effective().ordered) {
            sent.sort();
            received.sort();
        }
        assert!(received == sent, "the messages differ");
    }
}
