//! What happened in the scenario on this thread: each message sent, and each line that a node logged.
//! A test that fails prints the end of it.

use std::{
    cell::RefCell,
    collections::VecDeque,
    fmt::{self, Debug, Display, Write},
    panic,
    sync::Once,
    time::Duration,
};

use bytes::Bytes;
use consensus_shim::{
    Message, QuorumCert, ReplicaId,
    wire::{Kind, Wire},
};
use tracing::{Event, Level, Metadata, Subscriber, field::Field, span, subscriber::Interest};

/// The delay of a link, unless a scenario says otherwise.
pub const MS: Duration = Duration::from_millis(1);
const MAX_ENTRIES: usize = 500;

/// A replica's number is its index in the cluster, which for a twin is not its id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    Replica(u16),
    Client(u16),
}

impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replica(index) => write!(f, "r{index}"),
            Self::Client(index) => write!(f, "c{index}"),
        }
    }
}

enum Entry {
    Text(String),
    /// The receiver, the message, and the delay of each copy that arrives.
    Sent(Node, Bytes, Vec<Duration>),
}

/// Within a step, no node affects another, so their entries can be grouped by node.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    step: u64,
    time: Duration,
    /// `None` for the scenario's own remarks.
    node: Option<Node>,
}

#[derive(Default)]
struct Transcript {
    entries: VecDeque<(Position, Entry)>,
    position: Position,
    is_verbose: bool,
    is_truncated: bool,
}

thread_local! {
    static TRANSCRIPT: RefCell<Transcript> = RefCell::default();
}

/// Begins an empty transcript.
pub fn start() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing::subscriber::set_global_default(Recorder).unwrap();
        let report_panic = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            eprint_transcript();
            report_panic(info);
        }));
    });
    TRANSCRIPT.take();
}

#[allow(clippy::print_stderr)]
fn eprint_transcript() {
    eprint!("{}", take());
}

/// Records the `trace` lines too: each proposal, vote, QC and commit.
pub fn be_verbose() {
    TRANSCRIPT.with_borrow_mut(|transcript| transcript.is_verbose = true);
}

pub fn next_step(time: Duration) {
    TRANSCRIPT.with_borrow_mut(|transcript| {
        transcript.position.step += 1;
        transcript.position.time = time;
    });
}

/// Attributes what follows to `node`.
pub fn enter(node: Node) {
    TRANSCRIPT.with_borrow_mut(|transcript| transcript.position.node = Some(node));
}

pub fn sent(from: Node, to: Node, message: Bytes, delays: Vec<Duration>) {
    enter(from);
    push(Entry::Sent(to, message, delays));
}

/// Says what the scenario does next.
pub fn remark(text: &str) {
    TRANSCRIPT.with_borrow_mut(|transcript| {
        transcript.position.step += 1;
        transcript.position.node = None;
    });
    push(Entry::Text(text.to_owned()));
}

fn push(entry: Entry) {
    TRANSCRIPT.with_borrow_mut(|transcript| {
        if transcript.entries.len() == MAX_ENTRIES {
            transcript.entries.pop_front();
            transcript.is_truncated = true;
        }
        transcript.entries.push_back((transcript.position, entry));
    });
}

/// The transcript so far, as text. It is empty afterwards.
pub fn take() -> String {
    let transcript = TRANSCRIPT.take();
    let mut entries = Vec::from(transcript.entries);
    entries.sort_by_key(|(position, _)| *position);
    let mut lines = Vec::new();
    if transcript.is_truncated {
        lines.push(format!("(the last {MAX_ENTRIES} events)"));
    }
    let mut last_sent = None;
    let mut last_position = None;
    for (position, entry) in &entries {
        let mut margin = String::new();
        if let Some(node) = position.node.filter(|_| last_position != Some(position)) {
            margin = format!("{:.1} ms  {node}", position.time.as_secs_f64() * 1e3);
        }
        last_position = Some(position);
        match entry {
            Entry::Text(text) if position.node.is_none() => lines.push(format!("# {text}")),
            Entry::Text(text) => lines.push(format!("{margin:>12}  {text}")),
            Entry::Sent(to, message, delays) => {
                let receiver = describe_receiver(*to, delays);
                if last_sent.replace((position, message)) == Some((position, message)) {
                    write!(lines.last_mut().unwrap(), ", {receiver}").unwrap();
                } else {
                    lines.push(format!("{margin:>12}  {} -> {receiver}", describe(message)));
                }
            }
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

fn describe_receiver(to: Node, delays: &[Duration]) -> String {
    match delays {
        [MS] => to.to_string(),
        [] => format!("{to} (lost)"),
        delays => format!("{to} {delays:.1?}"),
    }
}

fn describe(encoded: &Bytes) -> String {
    let Some((kind, view)) = Kind::peek(encoded) else {
        return "GARBAGE".to_owned();
    };
    let qc = |qc: &QuorumCert| format!("high_qc={}", qc.block.view.0);
    let ids = |ids: Vec<ReplicaId>| Vec::from_iter(ids.iter().map(ToString::to_string)).join(",");
    let mut words = vec![kind.name().to_uppercase()];
    if kind.has_view() {
        words.push(format!("view={}", view.0));
    }
    match Message::decode(encoded.clone()) {
        Ok(Message::Proposal(proposal)) => {
            words.push(format!("justify={}", proposal.block.parent().view.0));
            let signers = Vec::from_iter(proposal.timeouts.iter().map(|it| it.signer));
            if !signers.is_empty() {
                words.push(format!("tc={}", ids(signers)));
            }
        }
        Ok(Message::Vote(vote)) if !vote.offer.is_empty() => {
            words.push(format!("attempt={}", vote.attempt));
            words.push(format!("signed={}", !vote.signature.is_empty()));
        }
        Ok(Message::Timeout(timeout)) => words.extend(timeout.high_qc.as_ref().map(qc)),
        Ok(Message::NewView(new_view)) => words.push(qc(&new_view.high_qc)),
        Ok(Message::Nack(nack)) => words.push(qc(&nack.high_qc)),
        Ok(Message::SignAgain(request)) => words.push(format!("attempt={}", request.attempt)),
        Ok(Message::Aggregate(aggregate)) => {
            let signers = aggregate.proof.signers;
            if let consensus_shim::SignerSet::Signers(bitmap) = signers {
                words.push(format!("signers={}", ids(bitmap.iter().collect())));
            }
        }
        Ok(Message::NoCommit(proof)) => {
            let signers = proof.claims.iter().map(|claim| claim.signer);
            words.push(format!("signers={}", ids(signers.collect())));
        }
        _ => {}
    }
    words.join(" ")
}

/// Appends each log line to the transcript of the thread that logs it.
struct Recorder;

impl Subscriber for Recorder {
    fn register_callsite(&self, _: &Metadata<'_>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= Level::DEBUG || TRANSCRIPT.with_borrow(|it| it.is_verbose)
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => write!(line, "{value:?}").unwrap(),
            name => write!(line, " {name}={value:?}").unwrap(),
        });
        push(Entry::Text(line));
    }

    // The state machines open no spans.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
