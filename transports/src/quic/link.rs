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
use profiles::{Section, rto::QuicStreams};
use quinn_proto::{
    ClientConfig, DatagramEvent, Endpoint, EndpointConfig, EndpointEvent, Incoming,
    RandomConnectionIdGenerator, ServerConfig,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};
use ring::hmac;

use super::{
    channel::Channel,
    congestion::ProbePermit,
    options::{self, KEEP_ALIVE},
};
use crate::{
    Config, Credentials, Effective, PeerId, SetupError,
    datagram::Output,
    framing::Ended,
    queue::SendQueue,
    security::{PATIENCE, RecentPackets, session::Role},
};

/// The least time between two handshakes with one peer, since each costs a signature.
const COOL_DOWN: Duration = Duration::from_millis(50);
/// As for TCP. It bounds the probes that quinn keeps until they are acknowledged.
const GIVE_UP_AFTER: Duration = Duration::from_secs(15 * 60);
const BURST: usize = 64;

pub struct Link {
    peer: PeerId,
    address: SocketAddr,
    pub queue: SendQueue,
    endpoint: Endpoint,
    /// Only the end with the higher id calls.
    client: Option<ClientConfig>,
    streams: QuicStreams,
    channel: Option<Channel>,
    handshake: Option<Channel>,
    /// When the last handshake began.
    began: Option<Instant>,
    handshake_timeout: Duration,
    /// Resets, refusals and the last words of connections.
    strays: Vec<Bytes>,
    /// On connections that have ended.
    resent_earlier: u64,
    recent: RecentPackets,
    permit: ProbePermit,
    last_heard: Instant,
    next_probe: Instant,
    deadline: Option<Instant>,
    /// Whether a packet or a message has come since the last transmit.
    pub touched: bool,
}

impl Link {
    pub fn new(
        peer: PeerId,
        config: &Config,
        credentials: &Credentials,
        effective: &Effective,
        now: Instant,
    ) -> Result<Self, SetupError> {
        let unusable = |error| SetupError::Invalid(format!("TLS does not suit QUIC: {error}"));
        let permit = ProbePermit::default();
        let transport = options::transport_config(
            &config.profile.quic,
            effective,
            config.datagram_bytes(),
            permit.clone(),
        )?;
        let (mut client, mut server) = (None, None);
        match Role::new(credentials, config.id, peer)? {
            Role::Client(tls) => {
                let tls = QuicClientConfig::try_from(tls).map_err(unusable)?;
                client
                    .insert(ClientConfig::new(Arc::new(tls)))
                    .transport_config(transport);
            }
            Role::Server(tls) => {
                let tls = QuicServerConfig::try_from(tls).map_err(unusable)?;
                let server = server.insert(ServerConfig::with_crypto(Arc::new(tls)));
                server.transport_config(transport).migration(false);
            }
        }
        // The same after a restart, so that the peer believes this end's stateless reset.
        let secret = hmac::Key::new(hmac::HMAC_SHA256, &credentials.key);
        let reset_key = hmac::sign(&secret, &peer.0.to_be_bytes());
        let reset_key = hmac::Key::new(hmac::HMAC_SHA256, reset_key.as_ref());
        let mut endpoint = EndpointConfig::new(Arc::new(reset_key));
        endpoint.cid_generator(|| Box::new(RandomConnectionIdGenerator::new(8)));
        // Wireshark tells QUIC by that bit.
        endpoint.grease_quic_bit(false);
        let longest = config.datagram_bytes() as u16;
        endpoint
            .max_udp_payload_size(longest)
            .map_err(|error| SetupError::Invalid(error.to_string()))?;
        let seed = config.seed.map(|seed| {
            let names = [seed, config.id.0.into(), peer.0.into(), 0].map(u64::to_be_bytes);
            std::array::from_fn(|index| names.as_flattened()[index])
        });
        Ok(Self {
            peer,
            address: config.peers[&peer],
            queue: SendQueue::new(peer, config.send_queue(Section::Quic)),
            endpoint: Endpoint::new(Arc::new(endpoint), server.map(Arc::new), false, seed),
            client,
            streams: config.profile.quic.streams,
            channel: None,
            handshake: None,
            began: None,
            handshake_timeout: config.handshake_timeout(PATIENCE),
            strays: Vec::new(),
            resent_earlier: 0,
            recent: RecentPackets::default(),
            permit,
            last_heard: now,
            next_probe: now,
            deadline: Some(now),
            touched: true,
        })
    }

    /// False if the packet was of no use to any connection, and no duplicate of one that was.
    pub fn handle(&mut self, packet: &[u8], now: Instant, out: &mut Output) -> bool {
        self.touched = true;
        let mut reply = Vec::new();
        let is_sound =
            match self
                .endpoint
                .handle(now, self.address, None, None, packet.into(), &mut reply)
            {
                Some(DatagramEvent::ConnectionEvent(handle, event)) => {
                    let mut channels = self.channel.iter_mut().chain(&mut self.handshake);
                    channels
                        .find(|one| one.handle == handle)
                        .is_some_and(|channel| {
                            let before = frames_received(channel);
                            channel.connection.handle_event(event);
                            channel
                                .retransmissions
                                .on_progress(&channel.connection.stats());
                            frames_received(channel) > before || channel.connection.is_closed()
                        })
                }
                Some(DatagramEvent::NewConnection(incoming)) => {
                    self.answer(incoming, now, &mut reply)
                }
                Some(DatagramEvent::Response(_)) | None => false,
            };
        self.strays
            .extend((!reply.is_empty()).then(|| reply.into()));
        if is_sound {
            self.recent.note(packet);
            self.last_heard = now;
            self.next_probe = now + 2 * KEEP_ALIVE;
        }
        self.settle(now, out);
        is_sound || self.recent.has(packet)
    }

    fn answer(&mut self, incoming: Incoming, now: Instant, refusal: &mut Vec<u8>) -> bool {
        if self.began.is_some_and(|last| now < last + COOL_DOWN) {
            self.endpoint.ignore(incoming);
            return false;
        }
        self.began = Some(now);
        let Ok(accepted) = self.endpoint.accept(incoming, now, refusal, None) else {
            return false;
        };
        let unfinished = self.handshake.replace(Channel::new(accepted, self.streams));
        self.retire(unfinished, now);
        true
    }

    /// Acts on all that the connections have to report.
    fn settle(&mut self, now: Instant, out: &mut Output) {
        if let Some(failed) = self.handshake.take_if(|one| one.connection.is_closed()) {
            out.counters.rejected += 1;
            self.retire(Some(failed), now);
        }
        if let Some(confirmed) = self.handshake.take_if(|one| one.is_confirmed()) {
            self.close(now, out);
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
        let read = self
            .channel
            .as_mut()
            .map(|one| one.read(|message| out.deliver(self.peer, message)));
        if let Some(Err(why)) = read {
            out.counters.rejected += u64::from(why == Ended::Garbage);
            self.close(now, out);
        }
    }

    pub fn close(&mut self, now: Instant, out: &mut Output) {
        if let Some(channel) = self.channel.take() {
            out.link_reset(self.peer);
            self.retire(Some(channel), now);
        }
    }

    /// Says goodbye once, and forgets the connection. Its late packets get a stateless reset.
    fn retire(&mut self, channel: Option<Channel>, now: Instant) {
        let Some(mut channel) = channel else {
            return;
        };
        self.resent_earlier += channel.retransmissions.count;
        channel.connection.close(now, 0u8.into(), Bytes::new());
        channel.transmit(BURST, now, |packet| self.strays.push(packet));
        self.endpoint
            .handle_event(channel.handle, EndpointEvent::drained());
    }

    /// When the handshake is given up, or a new call is due.
    fn handshake_deadline(&self, now: Instant) -> Option<Instant> {
        let wait = match &self.handshake {
            Some(_) => self.handshake_timeout,
            None if self.client.is_some() && self.channel.is_none() => COOL_DOWN,
            None => return None,
        };
        Some(self.began.map_or(now, |began| began + wait))
    }

    fn call(&mut self, now: Instant) {
        let overdue = self.handshake.take();
        self.retire(overdue, now);
        if let Some(client) = self.client.clone().filter(|_| self.channel.is_none()) {
            self.began = Some(now);
            let call = self.endpoint.connect(now, client, self.address, "0.0.0.0");
            self.handshake = call.ok().map(|call| Channel::new(call, self.streams));
        }
    }

    /// quinn's probe timeout backs off without bound, and its keep-alives wait for the congestion
    /// window. So after a long partition, it would stay silent for about as long again.
    fn probe_if_silent(&mut self, now: Instant, out: &mut Output) {
        let Some(channel) = self.channel.as_mut().filter(|_| self.next_probe <= now) else {
            return;
        };
        if now > self.last_heard + GIVE_UP_AFTER {
            return self.close(now, out);
        }
        self.next_probe = now + KEEP_ALIVE;
        self.permit.grant();
        channel.connection.ping();
    }

    pub fn transmit(&mut self, now: Instant, out: &mut Output, mut emit: impl FnMut(Bytes)) {
        if !std::mem::take(&mut self.touched) && self.deadline.is_none_or(|at| at > now) {
            return;
        }
        self.probe_if_silent(now, out);
        if self.handshake_deadline(now).is_some_and(|at| at <= now) {
            self.call(now);
        }
        for channel in self.channel.iter_mut().chain(&mut self.handshake) {
            channel.connection.handle_timeout(now);
        }
        self.settle(now, out);
        if let Some(channel) = &mut self.channel {
            channel.write(&mut self.queue);
            out.note_room(&mut self.queue);
        }
        self.take_strays(&mut emit);
        let call = self.handshake_deadline(now);
        let probe = self.channel.is_some().then_some(self.next_probe);
        let channels = self.channel.iter_mut().chain(&mut self.handshake);
        let timers = channels.filter_map(|channel| match channel.transmit(BURST, now, &mut emit) {
            BURST => Some(now),
            _ => channel.connection.poll_timeout(),
        });
        self.deadline = timers.chain(call).chain(probe).min();
    }

    pub fn take_strays(&mut self, emit: impl FnMut(Bytes)) {
        self.strays.drain(..).for_each(emit);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn drain(&mut self) -> bool {
        self.touched = true;
        self.queue.is_empty() && self.channel.iter_mut().all(|channel| channel.drain())
    }

    pub fn retransmissions(&self) -> u64 {
        let current = self.channel.iter().map(|one| one.retransmissions.count);
        self.resent_earlier + current.sum::<u64>()
    }
}

/// quinn drops a forged or replayed packet in silence. This shows it by not growing.
fn frames_received(channel: &Channel) -> u64 {
    let rx = channel.connection.stats().frame_rx;
    let common = rx.acks + rx.stream + rx.crypto + rx.ping + u64::from(rx.handshake_done);
    let credit = rx.max_data + rx.max_stream_data + rx.max_streams_uni;
    let blocked = rx.data_blocked + rx.stream_data_blocked + rx.streams_blocked_uni;
    let upkeep = rx.new_connection_id + rx.retire_connection_id + rx.new_token;
    common + credit + blocked + upkeep + rx.ack_frequency + rx.immediate_ack
}
