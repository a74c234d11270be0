//! Three honest replicas with real keys, and a script that speaks for the Byzantine r0.

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
use consensus_shim::{
    Action, Block, BlockRef, ClientId, Committee, Consensus, Digest, Message, Proof, Proposal,
    QuorumCert, Replica, ReplicaId, Request, Settings, SignatureScheme, SignedTimeout, Statement,
    Timeout, View,
    rules::{Rules, rules_for},
    signature::Signer,
    wire::Wire,
};

use crate::{
    keys::real_signers,
    transcript::{self, MS, Node},
};

pub struct Stage {
    pub honest: BTreeMap<u16, Replica>,
    /// Everyone's, so that the script can say what an honest replica would.
    pub signers: Vec<Signer>,
    pub votes: BTreeMap<BlockRef, Vec<(ReplicaId, Bytes)>>,
    /// All else that honest replicas have sent to one replica, with the sender.
    pub sent: Vec<(u16, Message)>,
    /// The first block that each honest replica committed.
    pub first_commit: BTreeMap<u16, Digest>,
    pub committee: Committee,
    pub now: Instant,
    start: Instant,
    consensus: Consensus,
    /// Jolteon's, for the next proposal after a view change.
    pub timeouts: Vec<SignedTimeout>,
}

impl Stage {
    pub fn new(consensus: Consensus) -> Self {
        Self::with_rules(consensus, |rules| rules)
    }

    pub fn with_rules(
        consensus: Consensus,
        change: impl Fn(Box<dyn Rules>) -> Box<dyn Rules>,
    ) -> Self {
        transcript::start();
        let settings = Settings {
            consensus,
            ..Settings::new(4)
        };
        let signer = real_signers(SignatureScheme::Secp256k1, &settings);
        let replica =
            |id| Replica::with_rules(id, settings, signer(id), change(rules_for(consensus)));
        let now = Instant::now();
        Self {
            honest: (1..4).map(|id| (id, replica(ReplicaId(id)))).collect(),
            signers: settings.committee.members().map(&signer).collect(),
            votes: BTreeMap::new(),
            sent: Vec::new(),
            first_commit: BTreeMap::new(),
            committee: settings.committee,
            now,
            start: now,
            consensus,
            timeouts: Vec::new(),
        }
    }

    pub fn sign(&self, id: u16, statement: Statement) -> Bytes {
        self.signers[usize::from(id)].scheme.sign(&statement)
    }

    /// What honest replicas send each other is lost.
    pub fn deliver(&mut self, from: u16, to: &[u16], message: &Message) {
        transcript::next_step(self.now - self.start);
        for id in to {
            transcript::sent(
                Node::Replica(from),
                Node::Replica(*id),
                message.encode(),
                vec![MS],
            );
        }
        transcript::next_step(self.now - self.start);
        for id in to {
            transcript::enter(Node::Replica(*id));
            let replica = self.honest.get_mut(id).unwrap();
            replica.handle_message(ReplicaId(from), message.encode(), self.now);
            replica.tick(self.now);
            for action in Vec::from_iter(std::iter::from_fn(|| replica.poll_action())) {
                self.observe(*id, action);
            }
        }
    }

    fn observe(&mut self, id: u16, action: Action) {
        match action {
            Action::Send { to, message } => {
                let delays = if to.0 == 0 { vec![MS] } else { vec![] };
                transcript::sent(
                    Node::Replica(id),
                    Node::Replica(to.0),
                    message.clone(),
                    delays,
                );
                match Message::decode(message).unwrap() {
                    Message::Vote(vote) => {
                        let votes = self.votes.entry(vote.block).or_default();
                        votes.push((ReplicaId(id), vote.signature));
                    }
                    other => self.sent.push((id, other)),
                }
            }
            Action::Committed { height: 1, chain } => {
                self.first_commit.insert(id, chain);
            }
            _ => {}
        }
    }

    pub fn proposal(&self, view: View, parent: &QuorumCert, sequence: u64) -> (BlockRef, Message) {
        let request = Request {
            client: ClientId(0),
            sequence,
            payload: Bytes::new(),
        };
        let block = Block::new(view, parent.block, vec![request]);
        let reference = block.reference();
        let mut proposal = Proposal {
            block,
            justify: parent.proof.clone(),
            context: Bytes::new(),
            timeouts: Vec::new(),
            signature: self.sign(0, Statement::Proposal(reference)),
        };
        if self.committee.starts_term(view) {
            proposal.timeouts = self.timeouts.clone();
        }
        (reference, Message::Proposal(proposal))
    }

    /// The timeout of `id`, as in HotStuff and Wendy.
    pub fn timeout(&self, id: u16, view: View) -> Message {
        Message::Timeout(Timeout {
            view,
            high_qc: None,
            signature: self.sign(id, Statement::Timeout(view, View(0))),
        })
    }

    /// r0's own vote and those that it has received.
    pub fn proof(&self, block: BlockRef) -> Proof {
        let mut votes = self.votes.get(&block).cloned().unwrap_or_default();
        votes.push((ReplicaId(0), self.sign(0, Statement::Vote(block))));
        votes.sort();
        self.signers[0]
            .scheme
            .combine(&block.into(), &votes)
            .unwrap()
    }

    /// Proposes `count` blocks in a row, and returns the last one's QC if all got one.
    pub fn extend(
        &mut self,
        first: View,
        mut tip: QuorumCert,
        count: u64,
        to: &[u16],
    ) -> Option<QuorumCert> {
        for view in first.0..first.0 + count {
            let (block, proposal) = self.proposal(View(view), &tip, view % 1_000);
            self.deliver(0, to, &proposal);
            tip = QuorumCert {
                block,
                proof: self.proof(block),
            };
            if 1 + self.voters(block) < self.committee.quorum() {
                return None;
            }
        }
        Some(tip)
    }

    /// The network is slow for four terms, so that r0 leads again. The timeouts are those that
    /// r2 and r3 would send, with `high_qc` as their QC.
    pub fn time_out_until_r0_leads(&mut self, high_qc: &QuorumCert, to: &[u16]) -> View {
        let last = (0..3).fold(View(1), |view, _| self.committee.next_term(view));
        let view = self.committee.end_of_term(last);
        for (from, high_qc) in [(0, &QuorumCert::genesis()), (2, high_qc), (3, high_qc)] {
            let mut timeout = self.timeout(from, view);
            if self.consensus == Consensus::Jolteon {
                let high_qc_view = high_qc.block.view;
                let signature = self.sign(from, Statement::Timeout(view, high_qc_view));
                self.timeouts.push(SignedTimeout {
                    signer: ReplicaId(from),
                    view,
                    high_qc_view,
                    signature: signature.clone(),
                });
                timeout = Message::Timeout(Timeout {
                    view,
                    high_qc: Some(high_qc.clone()),
                    signature,
                });
            }
            let others: Vec<_> = to.iter().copied().filter(|id| *id != from).collect();
            self.deliver(from, &others, &timeout);
        }
        view.next()
    }

    pub fn voters(&self, block: BlockRef) -> usize {
        self.votes.get(&block).map_or(0, Vec::len)
    }

    /// Malformed messages, and bad signatures.
    pub fn rejections(&self, id: u16) -> (u64, u64) {
        let tallies = self.honest[&id].status().tallies;
        (tallies.malformed, tallies.bad_signatures)
    }
}
