//! SCTP by Linux, directly on IP.
//!
//! Both ends of a link start the handshake, so that whichever has restarted is noticed at once. Each
//! dials from the address at which it listens, and that address identifies it.

mod association;
mod ffi;
mod options;
mod progress;

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
    net::SocketAddr,
    task::{Context, Poll},
    time::Instant,
};

use association::{Association, raise_rto, register};
use bytes::Bytes;
use profiles::{Protocol, Timers};
use socket2::{Domain, Socket};
use tokio::io::{Interest, unix::AsyncFd};
use tracing::debug;

use super::{
    association::READ_BYTES,
    channel::{Channel, Read},
    settings::{self, REOPEN_AFTER},
};
use crate::{
    Clock, Config, Counters, Effective, Event, Lane, PeerId, SendError, SetupError, Timer,
    Transport, link::Uplink, monitor::LinkMonitor, output::Output,
};

const BACKLOG: i32 = 1_024;
/// The most reads from one association before the others have theirs.
const READ_BUDGET: usize = 32;

/// Binds `address`. It listens only once it has the options that its associations inherit.
pub(crate) fn bind(address: SocketAddr) -> Result<Socket, SetupError> {
    let socket = options::socket(Domain::for_address(address))?;
    socket.bind(&address.into())?;
    // After binding, so that an address that is in use is refused.
    socket.set_reuse_port(true)?;
    Ok(socket)
}

/// The settings that `config` gives, as far as a socket without an association knows.
pub(crate) fn preview(config: &Config) -> Result<Effective, SetupError> {
    settings::check(config)?;
    let socket = options::socket(Domain::IPV4)?;
    options::apply(&socket, config)?;
    Ok(options::read_back(&socket, config)?)
}

struct Link {
    channel: Channel,
    association: Option<Association>,
    /// When to dial, while there is no association.
    dial_at: Instant,
}

impl Link {
    fn replace(&mut self, new: Option<Association>, out: &mut Output) {
        if let Some(old) = std::mem::replace(&mut self.association, new) {
            out.counters += old.wire_counters();
        }
        self.dial_at = Instant::now() + REOPEN_AFTER;
    }
}

pub(crate) struct KernelSctp {
    config: Config,
    listener: AsyncFd<Socket>,
    links: BTreeMap<PeerId, Link>,
    dial_timer: Timer,
    /// For the monitor alone.
    clock: Box<dyn Clock>,
    scratch: Box<[u8]>,
    /// Its counters lack the packets and bytes of the associations that are open.
    out: Output,
    effective: Effective,
    is_read_back: bool,
}

impl KernelSctp {
    pub fn new(
        listener: Socket,
        config: Config,
        clock: Box<dyn Clock>,
    ) -> Result<Self, SetupError> {
        let effective = preview(&config)?;
        prepare(&listener, &config, &effective.timers)?;
        listener.listen(BACKLOG)?;
        let mut links = BTreeMap::new();
        for &peer in config.peers.keys() {
            let link = Link {
                channel: Channel::new(&config, &effective, peer)?,
                association: None,
                dial_at: Instant::now(),
            };
            links.insert(peer, link);
        }
        Ok(Self {
            config,
            listener: register(listener, Interest::READABLE)?,
            links,
            dial_timer: Timer::new()?,
            clock,
            scratch: vec![0; READ_BYTES].into(),
            out: Output::default(),
            effective,
            is_read_back: false,
        })
    }

    fn accept_all(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while let Poll::Ready(mut ready) = self.listener.poll_read_ready(cx)? {
            let (socket, address) = match ready.get_inner().accept() {
                Ok(accepted) => accepted,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ready.clear_ready();
                    continue;
                }
                Err(error) => {
                    // Out of descriptors, or the peer is gone: the next poll tries again.
                    debug!(%error, "SCTP association not accepted");
                    self.out.counters.rejected += 1;
                    cx.waker().wake_by_ref();
                    break;
                }
            };
            let mut peers = self.config.peers.iter();
            let Some((peer, &address)) = peers.find(|(_, it)| Some(**it) == address.as_socket())
            else {
                debug!(address = ?address.as_socket(), "SCTP association rejected: from no peer");
                self.out.counters.rejected += 1;
                continue;
            };
            socket.set_nonblocking(true)?;
            // It is not inherited, and without it no later dial could bind the address.
            socket.set_reuse_port(true)?;
            let _span = peer.span();
            let link = self.links.get_mut(peer).expect("each peer has a link");
            link.channel.close("the peer reconnected", &mut self.out);
            link.replace(Some(Association::new(socket, address)?), &mut self.out);
        }
        Ok(())
    }

    fn dial_all(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        for (peer, link) in &mut self.links {
            if link.association.is_none() && link.dial_at <= Instant::now() {
                let _span = peer.span();
                let listener = self.listener.get_ref();
                let dialled = dial(listener, *peer, &self.config, &self.effective.timers);
                if let Err(error) = &dialled {
                    debug!(%error, "SCTP dial failed");
                }
                link.replace(dialled.ok(), &mut self.out);
            }
        }
        let waiting = self.links.values().filter(|it| it.association.is_none());
        let next = waiting.map(|link| link.dial_at).min();
        self.dial_timer.wake_at(cx, next)
    }

    /// Reads a little from each association, so that no peer starves another. True if any had data.
    fn read_all(&mut self, cx: &mut Context<'_>) -> bool {
        let round_trips = self.config.profile.sctp.min_round_trips;
        let mut has_read = false;
        let mut now = None;
        for (peer, link) in &mut self.links {
            let _span = peer.span();
            for _ in 0..READ_BUDGET {
                let Some(association) = &mut link.association else {
                    break;
                };
                let polled = &mut association.polled(cx);
                match link.channel.read(polled, &mut self.scratch, &mut self.out) {
                    Read::Nothing => break,
                    Read::Closed => link.replace(None, &mut self.out),
                    Read::Something if round_trips > 0 => {
                        let now = *now.get_or_insert_with(Instant::now);
                        association.raise_rto_to_srtt(&self.effective.timers, round_trips, now);
                    }
                    Read::Something => {}
                }
                has_read = true;
            }
        }
        has_read
    }

    fn probe_all(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let monitor = &mut self.out.monitor;
        if !monitor.is_on() {
            return Ok(());
        }
        let now = self.clock.now();
        let probe = |(peer, link): (&PeerId, &mut Link)| match &mut link.association {
            Some(association) => association.probe(*peer, !link.channel.is_flushed(), monitor, now),
            None => {
                monitor.on_close(*peer, now);
                None
            }
        };
        let next = self.links.iter_mut().filter_map(probe).min();
        self.clock.wake_at(cx, next)
    }

    /// Takes the settings in force from the first association that is up.
    fn read_back(&mut self) {
        let open = self.links.values().find(|link| link.channel.is_open());
        let Some(socket) = open.and_then(|link| Some(link.association.as_ref()?.socket())) else {
            return;
        };
        let stated = self.effective.timers;
        let rtt = self.config.round_trip;
        raise_rto(socket, &stated, 0, rtt);
        // Without an initial window, the association has ended already.
        match options::read_back(socket, &self.config) {
            Ok(effective) if effective.windows.initial_window.is_some() => {
                self.effective = effective;
                self.is_read_back = true;
            }
            _ => {}
        }
        raise_rto(
            socket,
            &stated,
            self.config.profile.sctp.min_round_trips,
            rtt,
        );
    }
}

fn prepare(socket: &Socket, config: &Config, stated: &Timers) -> io::Result<()> {
    let asked = &config.profile.sctp;
    options::apply(socket, config)?;
    // Until there is an SRTT, which a timeout below the round trip would prevent.
    raise_rto(socket, stated, asked.min_round_trips, config.round_trip);
    Ok(())
}

fn dial(
    listener: &Socket,
    peer: PeerId,
    config: &Config,
    stated: &Timers,
) -> Result<Association, SetupError> {
    debug!("SCTP handshake started");
    let address = config.peers[&peer];
    let own = listener.local_addr()?;
    let socket = options::socket(own.domain())?;
    prepare(&socket, config, stated)?;
    socket.set_reuse_port(true)?;
    socket.bind(&own)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error.into()),
        _ => Ok(Association::new(socket, address)?),
    }
}

impl Transport for KernelSctp {
    fn peers(&self) -> Vec<PeerId> {
        self.links.keys().copied().collect()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.send_on(Lane::Normal, to, message)
    }

    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let link = self.links.get_mut(&to).ok_or(SendError::UnknownPeer(to))?;
        link.channel.queue.push(lane, message, &mut self.out)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let events = self.out.events.len();
        for (peer, link) in &mut self.links {
            if let Some(association) = &mut link.association {
                let _span = peer.span();
                // The kernel reads SACKs meanwhile, so there is no need to stop before the buffer is full.
                while link
                    .channel
                    .write(&mut association.polled(cx), &mut self.out)
                {}
            }
        }
        if self.out.events.len() > events {
            cx.waker().wake_by_ref();
        }
        self.probe_all(cx)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        while self.out.events.is_empty() {
            self.flush(cx)?;
            self.accept_all(cx)?;
            self.dial_all(cx)?;
            if !self.read_all(cx) {
                break;
            }
            if !self.is_read_back {
                self.read_back();
            }
        }
        let event = self.out.events.pop_front();
        event.map_or(Poll::Pending, |event| Poll::Ready(Ok(event)))
    }

    fn drain(&mut self) -> bool {
        self.links.values().all(|link| {
            link.channel.is_flushed() && link.association.iter().all(Association::is_drained)
        })
    }

    fn impair(&mut self, _: Uplink) -> Result<(), SetupError> {
        Err(SetupError::CannotImpair(Protocol::Sctp))
    }

    fn monitor(&mut self) -> Option<&mut LinkMonitor> {
        Some(&mut self.out.monitor)
    }

    fn counters(&self) -> Counters {
        let open = self.links.values().flat_map(|link| &link.association);
        self.out.counters + open.map(Association::wire_counters).sum()
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
