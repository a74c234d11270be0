//! The link with one peer: one connection after another.
//!
//! Each link has a quinn endpoint of its own, so that a packet can only ever reach a connection
//! with the peer that it came from. A handshake runs beside the connection in use, and replaces it
//! only by succeeding.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use profiles::rto::QuicStreams;
use quinn_proto::{
    ClientConfig, DatagramEvent, Endpoint, EndpointConfig, EndpointEvent, Incoming,
    RandomConnectionIdGenerator, ServerConfig,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};
use ring::hmac;
use tracing::debug;

use super::{
    channel::Channel,
    congestion::Shared,
    options::{self, KEEP_ALIVE},
};
use crate::{
    Config, Credentials, PeerId, SetupError,
    config::DEAD_PEER_TIMEOUT,
    datagram::PeerLink,
    framing::StreamEnd,
    monitor::LinkMonitor,
    output::{Handled, Output},
    queue::SendQueue,
    security::{HANDSHAKE_TIMEOUT, duplicates::RecentPackets, tls::session::TlsConfig},
};

/// Rate-limits the handshakes with one peer, since each costs a signature.
const MIN_HANDSHAKE_INTERVAL: Duration = Duration::from_millis(50);

pub struct Link {
    peer: PeerId,
    address: SocketAddr,
    endpoint: Endpoint,
    /// Only the end with the higher id dials.
    client: Option<ClientConfig>,
    streams: QuicStreams,
    channel: Option<Channel>,
    handshake: Option<Channel>,
    /// When the last handshake began.
    began: Option<Instant>,
    handshake_timeout: Duration,
    /// Packets to send that belong to no live connection: resets, refusals and CONNECTION_CLOSE.
    stateless: Vec<Bytes>,
    recent: RecentPackets,
    shared: Arc<Shared>,
    /// The flow-control window.
    buffer: u64,
    last_received: Instant,
    next_probe: Instant,
    now: Instant,
    deadline: Option<Instant>,
    /// Whether a packet or a message has come since the last transmit.
    is_dirty: bool,
}

fn endpoint_config(
    config: &Config,
    key: &[u8],
    peer: PeerId,
) -> Result<EndpointConfig, SetupError> {
    // The same after a restart, so that the peer accepts this end's stateless reset.
    let secret = hmac::Key::new(hmac::HMAC_SHA256, key);
    let reset_key = hmac::sign(&secret, &peer.0.to_be_bytes());
    let reset_key = hmac::Key::new(hmac::HMAC_SHA256, reset_key.as_ref());
    let mut endpoint = EndpointConfig::new(Arc::new(reset_key));
    endpoint
        .cid_generator(|| Box::new(RandomConnectionIdGenerator::new(8)))
        // Wireshark recognises QUIC by that bit.
        .grease_quic_bit(false)
        .max_udp_payload_size(config.datagram_bytes() as u16)
        .map_err(|error| SetupError::Invalid(error.to_string()))?;
    Ok(endpoint)
}

impl Link {
    pub fn new(
        peer: PeerId,
        config: &Config,
        credentials: &Credentials,
        now: Instant,
    ) -> Result<Self, SetupError> {
        let unusable = |error| SetupError::Invalid(format!("TLS does not suit QUIC: {error}"));
        let shared = Arc::<Shared>::default();
        let transport = options::transport_config(config, shared.clone());
        let mut client = None;
        let mut server = None;
        match TlsConfig::new(credentials, config.id, peer)? {
            TlsConfig::Client(tls) => {
                let tls = QuicClientConfig::try_from(tls).map_err(unusable)?;
                let client = client.insert(ClientConfig::new(Arc::new(tls)));
                client.transport_config(transport);
            }
            TlsConfig::Server(tls) => {
                let tls = QuicServerConfig::try_from(tls).map_err(unusable)?;
                let server = server.insert(ServerConfig::with_crypto(Arc::new(tls)));
                server.transport_config(transport).migration(false);
            }
        }
        let endpoint = endpoint_config(config, &credentials.key, peer)?;
        let seed = config.own_seed().map(|seed| {
            let words = [seed, config.id.0.into(), peer.0.into(), 0].map(u64::to_be_bytes);
            std::array::from_fn(|index| words.as_flattened()[index])
        });
        Ok(Self {
            peer,
            address: config.peers[&peer],
            endpoint: Endpoint::new(Arc::new(endpoint), server.map(Arc::new), false, seed),
            client,
            streams: config.profile.quic.streams,
            channel: None,
            handshake: None,
            began: None,
            handshake_timeout: config.handshake_timeout(HANDSHAKE_TIMEOUT),
            stateless: Vec::new(),
            recent: RecentPackets::default(),
            shared,
            buffer: options::buffer(config).into(),
            last_received: now,
            next_probe: now,
            now,
            deadline: Some(now),
            is_dirty: true,
        })
    }

    fn accept(
        &mut self,
        incoming: Incoming,
        now: Instant,
        refusal: &mut Vec<u8>,
        out: &mut Output,
    ) -> bool {
        if matches!(self.began, Some(last) if now < last + MIN_HANDSHAKE_INTERVAL) {
            self.endpoint.ignore(incoming);
            return false;
        }
        self.began = Some(now);
        let Ok(accepted) = self.endpoint.accept(incoming, now, refusal, None) else {
            return false;
        };
        debug!("accepting a QUIC handshake");
        let channel = Channel::new(accepted, self.streams);
        if let Some(unfinished) = self.handshake.replace(channel) {
            self.retire(unfinished, now, out);
        }
        true
    }

    fn process_events(&mut self, now: Instant, out: &mut Output) {
        if let Some(failed) = self.handshake.take_if(|new| new.connection.is_closed()) {
            out.reject("failed handshake");
            self.retire(failed, now, out);
        }
        if let Some(confirmed) = self.handshake.take_if(|new| new.is_confirmed()) {
            self.close("the peer reconnected", now, out);
            self.channel = Some(confirmed);
            out.link_up(self.peer);
        }
        for channel in self.channel.iter_mut().chain(&mut self.handshake) {
            while let Some(event) = channel.connection.poll_endpoint_events() {
                if let Some(event) = self.endpoint.handle_event(channel.handle, event) {
                    channel.connection.handle_event(event);
                }
            }
        }
        let Some(channel) = &mut self.channel else {
            return;
        };
        if let Err(end) = channel.read(|message| out.deliver(self.peer, message)) {
            if end == StreamEnd::Malformed {
                out.reject("malformed stream");
            }
            self.close("the connection ended", now, out);
        }
    }

    fn close(&mut self, reason: &str, now: Instant, out: &mut Output) {
        if let Some(channel) = self.channel.take() {
            out.link_reset(self.peer, reason);
            out.monitor.on_close(self.peer, now);
            self.retire(channel, now, out);
        }
    }

    /// Sends CONNECTION_CLOSE once, and forgets the connection. Its late packets get a stateless reset.
    fn retire(&mut self, mut channel: Channel, now: Instant, out: &mut Output) {
        channel.connection.close(now, 0u8.into(), Bytes::new());
        channel.transmit(now, out, |packet| self.stateless.push(packet));
        let drained = EndpointEvent::drained();
        self.endpoint.handle_event(channel.handle, drained);
    }

    /// When the handshake times out, or it is time to dial again.
    fn handshake_deadline(&self, now: Instant) -> Option<Instant> {
        let wait = match &self.handshake {
            Some(_) => self.handshake_timeout,
            None if self.client.is_some() && self.channel.is_none() => MIN_HANDSHAKE_INTERVAL,
            None => return None,
        };
        Some(self.began.map_or(now, |began| began + wait))
    }

    fn on_handshake_deadline(&mut self, now: Instant, out: &mut Output) {
        if let Some(overdue) = self.handshake.take() {
            debug!("QUIC handshake timed out");
            self.retire(overdue, now, out);
        }
        if let (Some(client), None) = (self.client.clone(), &self.channel) {
            debug!("dialling by QUIC");
            self.began = Some(now);
            if let Ok(dialled) = self.endpoint.connect(now, client, self.address, "0.0.0.0") {
                self.handshake = Some(Channel::new(dialled, self.streams));
            }
        }
    }

    /// quinn's PTO backs off without bound, and its keep-alives wait for the congestion window. So
    /// after a long partition, it would stay silent for about as long again.
    fn probe_if_silent(&mut self, now: Instant, out: &mut Output) {
        let channel = match &mut self.channel {
            Some(channel) if self.next_probe <= now => channel,
            _ => return,
        };
        // This also bounds the probes that quinn keeps until they are acknowledged.
        if now > self.last_received + DEAD_PEER_TIMEOUT {
            return self.close("the peer is silent", now, out);
        }
        debug!("probing a silent peer");
        self.next_probe = now + KEEP_ALIVE;
        self.shared.permit_probe();
        channel.connection.ping();
    }

    fn report(&mut self, queue: &SendQueue, now: Instant, monitor: &mut LinkMonitor) {
        let Some(channel) = &mut self.channel else {
            return;
        };
        if std::mem::take(&mut channel.has_lost_data) {
            if let Some((how, waited)) = channel.status.recovery(&self.shared, now) {
                monitor.recover(self.peer, how, waited, now);
            }
        }
        // A burst has ended, and the next follows at once.
        if self.deadline.is_some_and(|at| at <= now) {
            return;
        }
        let buffer = channel.has_backlog(queue).then_some(self.buffer);
        let in_flight = self.shared.in_flight();
        let link = (self.peer, monitor);
        channel
            .status
            .report(link, &channel.connection, in_flight, buffer, now);
    }
}

impl PeerLink for Link {
    fn on_send(&mut self) {
        self.is_dirty = true;
    }

    fn handle(&mut self, packet: &[u8], now: Instant, out: &mut Output) -> Handled {
        self.is_dirty = true;
        let mut reply = Vec::new();
        let event = self
            .endpoint
            .handle(now, self.address, None, None, packet.into(), &mut reply);
        let is_accepted = match event {
            Some(DatagramEvent::ConnectionEvent(handle, event)) => {
                let mut channels = self.channel.iter_mut().chain(&mut self.handshake);
                let channel = channels.find(|channel| channel.handle == handle);
                channel.is_some_and(|channel| channel.handle_datagram(event))
            }
            Some(DatagramEvent::NewConnection(incoming)) => {
                self.accept(incoming, now, &mut reply, out)
            }
            Some(DatagramEvent::Response(_)) | None => false,
        };
        if !reply.is_empty() {
            self.stateless.push(reply.into());
        }
        if is_accepted {
            self.recent.insert(packet);
            self.last_received = now;
            self.next_probe = now + 2 * KEEP_ALIVE;
        }
        self.process_events(now, out);
        if !is_accepted && !self.recent.contains(packet) {
            return Err("no connection accepts the packet");
        }
        Ok(())
    }

    fn transmit(
        &mut self,
        queue: &mut SendQueue,
        now: Instant,
        out: &mut Output,
        mut emit: impl FnMut(Bytes),
    ) {
        self.now = now;
        if !std::mem::take(&mut self.is_dirty) && self.deadline.is_none_or(|at| at > now) {
            return;
        }
        self.probe_if_silent(now, out);
        if self.handshake_deadline(now).is_some_and(|at| at <= now) {
            self.on_handshake_deadline(now, out);
        }
        for channel in self.channel.iter_mut().chain(&mut self.handshake) {
            channel.connection.handle_timeout(now);
        }
        self.process_events(now, out);
        if let Some(channel) = &mut self.channel {
            channel.write(queue);
        }
        for packet in self.stateless.drain(..) {
            emit(packet);
        }
        let handshake = self.handshake_deadline(now);
        let probe = self.channel.is_some().then_some(self.next_probe);
        let channels = self.channel.iter_mut().chain(&mut self.handshake);
        let timers = channels.filter_map(|channel| channel.transmit(now, out, &mut emit));
        self.deadline = timers.chain(handshake).chain(probe).min();
        self.report(queue, now, &mut out.monitor);
    }

    fn deadline(&self, _: &SendQueue) -> Option<Instant> {
        self.deadline
    }

    fn drain(&mut self) -> bool {
        self.is_dirty = true;
        self.channel.iter_mut().all(Channel::drain)
    }

    fn abort(&mut self, out: &mut Output, emit: impl FnMut(Bytes)) {
        self.close("closed locally", self.now, out);
        self.stateless.drain(..).for_each(emit);
    }
}
