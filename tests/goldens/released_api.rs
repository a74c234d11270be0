//! Programs that follow the docs of release 0.1.0, which must go on compiling: the example at the
//! top of each crate, the channel API, and the traits that users implement.

use std::{
    error::Error,
    io,
    net::SocketAddr,
    sync::atomic::AtomicBool,
    task::{Context, Poll},
    time::Instant,
};

use bytes::Bytes;
use consensus_shim::{
    Action, Block, BlockRef, BlockTree, ClientId, ClientMessage, KeyPlan, Keys, Proof, Replica,
    ReplicaId, Request, Settings, SignatureScheme, Statement, View,
    rules::{Evidence, Rules},
    signature::{Ballot, Scheme},
    wire::Wire,
};
use loss_experiments::{Launcher, RunConfig};
use profiles::RtoProfile;
use transports::{
    Config, Counters, Credentials, Effective, Event, PeerId, Protocol, SendError, SetupError,
    Socket, Tap, Transport,
    datagram::{DatagramProtocol, PacketIo},
    link::Uplink,
};

type TestResult = Result<(), Box<dyn Error>>;

#[tokio::test]
async fn two_peers_exchange_messages_as_the_docs_show() -> TestResult {
    let ids = [PeerId(0), PeerId(1)];
    let protocol: Protocol = "rudp".parse()?;
    let bind = || Socket::bind(protocol, ([127, 0, 0, 1], 0).into());
    let sockets = [bind()?, bind()?];
    let group = [
        (ids[0], sockets[0].address()),
        (ids[1], sockets[1].address()),
    ];
    let mut peers = Vec::new();
    for ((id, socket), credentials) in ids.into_iter().zip(sockets).zip(Credentials::deal(ids)?) {
        let mut config = Config::new(id, group);
        config.credentials = Some(credentials);
        peers.push(socket.join(config)?);
    }
    let mut second = peers.remove(1);
    let mut first = peers.remove(0);

    first.send(PeerId(1), "hello".into())?;
    first.broadcast(&"all".into());
    tokio::spawn(async move { while first.recv().await.is_ok() {} });

    assert_eq!(second.recv().await?, Event::LinkUp(PeerId(0)));
    for text in ["hello", "all"] {
        let expected = Event::Message {
            from: PeerId(0),
            message: text.into(),
        };
        assert_eq!(second.recv().await?, expected);
    }
    Ok(())
}

#[test]
fn a_replica_commits_a_request_as_the_docs_show() -> TestResult {
    let settings = Settings::new(1);
    let keys = Keys::deal(KeyPlan::new(SignatureScheme::Secp256k1, 1), [7; 32]).remove(0);
    let mut replica = Replica::new(ReplicaId(0), settings, keys.into_signer()?);

    let request = Request {
        client: ClientId(0),
        sequence: 0,
        payload: "".into(),
    };
    let mut now = Instant::now();
    replica.handle_request(ClientId(0), ClientMessage::Request(request).encode(), now);

    while !std::iter::from_fn(|| replica.poll_action()).any(|a| matches!(a, Action::Reply { .. })) {
        now = replica.deadline().unwrap_or(now);
        replica.tick(now);
    }
    assert_eq!(replica.status().tallies.proposals, 4);
    Ok(())
}

#[test]
fn a_profile_takes_an_override_as_the_docs_show() -> TestResult {
    let mut profile = RtoProfile::load("s50")?;
    profile.apply(&["min=20ms".parse()?]);

    let timers = profile.timers(profiles::Protocol::Sctp.section());
    assert_eq!(timers.min, Some("20ms".parse()?));
    assert_eq!(timers.max, Some("50ms".parse()?));
    Ok(())
}

// The rest is only compiled.

#[expect(dead_code)]
fn needs_another_attempt(event: &Event, error: &SendError) -> bool {
    matches!(event, Event::LinkReset(_) | Event::Writable(_))
        || matches!(error, SendError::QueueFull(_))
}

#[expect(dead_code)]
fn list_retransmissions() -> Result<Vec<String>, dissectors::DissectorError> {
    let analysis = dissectors::analyze("capture.pcapng".as_ref())?;
    let flows = analysis.flows.iter();
    Ok(flows
        .map(|flow| {
            format!(
                "{} > {}: {} resent",
                flow.from, flow.to, flow.retransmissions
            )
        })
        .collect())
}

#[expect(dead_code, clippy::print_stdout)]
fn run_the_lab() -> TestResult {
    if std::env::args().nth(1).as_deref() == Some("node") {
        return Ok(loss_experiments::serve_as_node(std::io::stdout())?);
    }
    let mut config = RunConfig::default();
    config.network.loss = Some("1%".parse()?);
    let launcher = Launcher::new(std::env::current_exe()?, ["node"]);
    let never = AtomicBool::new(false);
    let result = loss_experiments::run(config, ".".as_ref(), &launcher, &never, |_| {})?;
    println!("{:?} requests a second", result.throughput_tps);
    Ok(())
}

/// Implements each trait, with the methods that the release had, by forwarding to its field.
#[expect(dead_code)]
struct Wrapper<T>(T);

impl<T: Transport> Transport for Wrapper<T> {
    fn peers(&self) -> Vec<PeerId> {
        self.0.peers()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.0.send(to, message)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.0.flush(cx)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        self.0.poll_event(cx)
    }

    fn drain(&mut self) -> bool {
        self.0.drain()
    }

    fn impair(&mut self, uplink: Uplink) -> Result<(), SetupError> {
        self.0.impair(uplink)
    }

    fn tap(&mut self, tap: Tap) -> bool {
        self.0.tap(tap)
    }

    fn counters(&self) -> Counters {
        self.0.counters()
    }

    fn effective(&self) -> &Effective {
        self.0.effective()
    }
}

impl<T: DatagramProtocol> DatagramProtocol for Wrapper<T> {
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.0.send(to, message)
    }

    fn handle_packet(&mut self, from: PeerId, packet: &[u8], now: Instant) {
        self.0.handle_packet(from, packet, now)
    }

    fn poll_transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>) {
        self.0.poll_transmit(now, packets)
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.0.poll_event()
    }

    fn deadline(&self) -> Option<Instant> {
        self.0.deadline()
    }

    fn drain(&mut self) -> bool {
        self.0.drain()
    }

    fn abort(&mut self, packets: &mut Vec<(PeerId, Bytes)>) {
        self.0.abort(packets)
    }

    fn counters(&self) -> Counters {
        self.0.counters()
    }

    fn effective(&self) -> &Effective {
        self.0.effective()
    }
}

impl<T: PacketIo> PacketIo for Wrapper<T> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> Poll<io::Result<()>> {
        self.0.poll_receive(cx, deliver)
    }

    fn transmit(&mut self, datagrams: &[(SocketAddr, Bytes)]) {
        self.0.transmit(datagrams)
    }

    fn counters(&self) -> Counters {
        self.0.counters()
    }
}

impl<T: Rules> Rules for Wrapper<T> {
    fn may_vote(&self, block: &Block, reported: Option<View>) -> bool {
        self.0.may_vote(block, reported)
    }

    fn on_certified(&mut self, block: &Block, tree: &BlockTree) -> Option<BlockRef> {
        self.0.on_certified(block, tree)
    }

    fn evidence(&self) -> Evidence {
        self.0.evidence()
    }
}

impl<T: Scheme> Scheme for Wrapper<T> {
    fn sign(&self, statement: &Statement) -> Bytes {
        self.0.sign(statement)
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        self.0.verify(signer, statement, signature)
    }

    fn vote(&mut self, ballot: &Ballot) -> Bytes {
        self.0.vote(ballot)
    }

    fn verify_vote(&self, signer: ReplicaId, ballot: &Ballot, vote: &[u8]) -> bool {
        self.0.verify_vote(signer, ballot, vote)
    }

    fn combine(&self, ballot: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        self.0.combine(ballot, votes)
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        self.0.verify_proof(block, proof, quorum)
    }

    fn merge(&self, proofs: &[Proof]) -> Option<Proof> {
        self.0.merge(proofs)
    }

    fn needs_context(&self) -> bool {
        self.0.needs_context()
    }

    fn preprocess(&mut self) {
        self.0.preprocess()
    }

    fn offer(&mut self) -> Bytes {
        self.0.offer()
    }

    fn context(&self, offers: &[(ReplicaId, Bytes)]) -> Result<Bytes, ReplicaId> {
        self.0.context(offers)
    }

    fn is_asked(&self, signer: ReplicaId, context: &[u8]) -> bool {
        self.0.is_asked(signer, context)
    }

    fn is_exhausted(&self) -> bool {
        self.0.is_exhausted()
    }
}
