//! Three honest replicas with real keys, and a script that speaks for the Byzantine r0.

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
use consensus_shim::{
    Action, Block, BlockRef, Certificate, ClientId, Committee, Consensus, Digest, Message, Proof,
    Proposal, Replica, ReplicaId, Request, Settings, SignatureScheme, SignedTimeout, Statement,
    View, Vote, rules::Rules, signature::Signer, wire::Wire,
};

use crate::keys::real_signers;

pub struct Stage {
    pub honest: BTreeMap<u16, Replica>,
    /// Everyone's, so that the script can say what an honest replica would.
    pub signers: Vec<Signer>,
    pub votes: BTreeMap<BlockRef, Vec<(ReplicaId, Bytes)>>,
    /// All else that honest replicas have sent to one replica, with the sender.
    pub heard: Vec<(u16, Message)>,
    /// The first block that each honest replica committed.
    pub first_commit: BTreeMap<u16, Digest>,
    pub committee: Committee,
    pub now: Instant,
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
        let mut settings = Settings::new(4);
        settings.consensus = consensus;
        let signer = real_signers(SignatureScheme::Secp256k1, &settings);
        let replica = |id| Replica::with_rules(id, settings, signer(id), change(consensus.rules()));
        Self {
            honest: (1..4).map(|id| (id, replica(ReplicaId(id)))).collect(),
            signers: settings.committee.members().map(&signer).collect(),
            votes: BTreeMap::new(),
            heard: Vec::new(),
            first_commit: BTreeMap::new(),
            committee: settings.committee,
            now: Instant::now(),
            consensus,
            timeouts: Vec::new(),
        }
    }

    pub fn sign(&self, id: u16, statement: Statement) -> Bytes {
        self.signers[usize::from(id)].scheme.sign(&statement)
    }

    /// What honest replicas send each other is lost.
    pub fn deliver(&mut self, from: u16, to: &[u16], message: &Message) {
        for id in to {
            let replica = self.honest.get_mut(id).unwrap();
            replica.handle_message(ReplicaId(from), message.encode(), self.now);
            replica.tick(self.now);
            while let Some(action) = replica.poll_action() {
                match action {
                    Action::Send { message, .. } => match Message::decode(message).unwrap() {
                        Message::Vote(Vote {
                            block, signature, ..
                        }) => self
                            .votes
                            .entry(block)
                            .or_default()
                            .push((ReplicaId(*id), signature)),
                        other => self.heard.push((*id, other)),
                    },
                    Action::Committed { height: 1, chain } => {
                        self.first_commit.extend([(*id, chain)])
                    }
                    _ => {}
                }
            }
        }
    }

    pub fn proposal(&self, view: View, parent: &Certificate, sequence: u64) -> (BlockRef, Message) {
        let block = Block::new(
            view,
            parent.block,
            vec![Request {
                client: ClientId(0),
                sequence,
                payload: Bytes::new(),
            }],
        );
        let (reference, proof) = (block.reference(), parent.proof.clone());
        let signature = self.sign(0, Statement::Proposal(reference));
        let timeouts = self
            .timeouts
            .iter()
            .filter(|_| self.committee.starts_term(view))
            .cloned()
            .collect();
        (
            reference,
            Message::Proposal(Proposal {
                block,
                proof,
                context: Bytes::new(),
                timeouts,
                signature,
            }),
        )
    }

    /// r0's own vote and those that it has heard.
    pub fn proof(&self, block: BlockRef) -> Proof {
        let mut votes = self.votes.get(&block).cloned().unwrap_or_default();
        votes.push((ReplicaId(0), self.sign(0, Statement::Vote(block))));
        votes.sort();
        self.signers[0]
            .scheme
            .combine(&block.into(), &votes)
            .unwrap()
    }

    /// Proposes `count` blocks in a row, and gives the last one's certificate if all got one.
    pub fn extend(
        &mut self,
        first: View,
        mut tip: Certificate,
        count: u64,
        to: &[u16],
    ) -> Option<Certificate> {
        for view in first.0..first.0 + count {
            let (block, proposal) = self.proposal(View(view), &tip, view % 1_000);
            self.deliver(0, to, &proposal);
            tip = Certificate {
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
    /// r2 and r3 would send, with `highest` as their certificate.
    pub fn time_out_until_r0_leads(&mut self, highest: &Certificate, to: &[u16]) -> View {
        let last = (0..3).fold(View(1), |view, _| self.committee.next_term(view));
        let (view, is_certified) = (
            self.committee.end_of_term(last),
            self.consensus == Consensus::Jolteon,
        );
        for from in [0, 2, 3] {
            let certificate = is_certified.then(|| {
                if from == 0 {
                    Certificate::genesis()
                } else {
                    highest.clone()
                }
            });
            let certified = certificate.as_ref().map_or(View(0), |it| it.block.view);
            let signature = self.sign(from, Statement::Timeout(view, certified));
            let signed = SignedTimeout {
                signer: ReplicaId(from),
                view,
                certified,
                signature: signature.clone(),
            };
            self.timeouts.extend(is_certified.then_some(signed));
            let others: Vec<_> = to.iter().copied().filter(|id| *id != from).collect();
            self.deliver(
                from,
                &others,
                &Message::Timeout {
                    view,
                    certificate,
                    signature,
                },
            );
        }
        view.next()
    }

    pub fn voters(&self, block: BlockRef) -> usize {
        self.votes.get(&block).map_or(0, Vec::len)
    }

    /// Malformed messages, and bad signatures.
    pub fn offences(&self, id: u16) -> (u64, u64) {
        let tallies = self.honest[&id].status().tallies;
        (tallies.malformed, tallies.bad_signatures)
    }
}
