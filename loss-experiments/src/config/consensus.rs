//! Which settings of consensus go together, and what they mean for the replicas and the clients.

use consensus_shim::{
    Consensus, KeyPlan, LeaderPolicy, Load, ReplicaId, Settings, SignatureScheme, Verification,
    byzantine::Misbehaviour,
    signature::{Variant, presignature_bytes},
};
use profiles::{ByteSize, Span};
use serde::{Deserialize, Serialize};

use super::{
    costs::CpuCosts,
    fault::{Fault, compile_faults},
    limits::within,
    protocol::{KeyAggregation, Topology, default_verification},
    run_config::RunConfig,
};
use crate::LabError;

/// What a level of a tree may take beside the RTT, for its signatures and the scheduler.
const TREE_ALLOWANCE: Span = Span::from_millis(20);
/// Every replica holds every request that is in flight.
const MAX_BYTES_IN_FLIGHT: ByteSize = ByteSize(1 << 30);
const MAX_PRESIGNATURE_BYTES: ByteSize = ByteSize(256 << 20);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ConsensusPlan {
    pub settings: Settings,
    pub keys: KeyPlan,
    pub byzantine: Vec<(ReplicaId, Misbehaviour)>,
    /// All zero in real time.
    pub costs: CpuCosts,
}

impl RunConfig {
    pub(crate) fn key_plan(&self) -> KeyPlan {
        let protocol = &self.protocol;
        let mut plan = KeyPlan::new(protocol.scheme(), self.replicas);
        plan.presignatures = self.presignatures().unwrap_or(0);
        if protocol.key_aggregation == KeyAggregation::Plain {
            plan.variant = Some(Variant::PlainKeys);
        }
        if protocol.consensus == Consensus::Wendy {
            plan.difference_bits = Some(self.committee().difference_bits());
        }
        plan
    }

    pub(crate) fn byzantine(&self) -> Vec<(ReplicaId, Misbehaviour)> {
        self.fault.iter().filter_map(Fault::misbehaviour).collect()
    }

    /// Enough to fill a batch in each phase.
    pub(crate) fn default_in_flight(&self) -> usize {
        self.batch.saturating_mul(4)
    }

    /// `None` in a star.
    pub(crate) fn default_tree_wait(&self) -> Option<Span> {
        self.protocol.tree_fanout()?;
        let impairment = self.network_spec().impairment();
        let pairs = (0..self.replicas).flat_map(|from| (0..from).map(move |to| (from, to)));
        let max_rtt = pairs.map(|(from, to)| impairment.max_rtt(from, to)).max();
        Some(Span(max_rtt.unwrap_or_default() + TREE_ALLOWANCE.0))
    }

    /// Needs all else resolved.
    pub(super) fn consensus_plan(&self) -> Result<ConsensusPlan, LabError> {
        let keys = self.key_plan();
        let count = self.presignatures().unwrap_or(1);
        within("presignatures", count, 1..=u32::MAX)?;
        let bytes = presignature_bytes(&keys);
        if bytes > MAX_PRESIGNATURE_BYTES.0 {
            refuse!(
                "{count} presignatures would take {} MiB in each replica, and the limit is \
                 {MAX_PRESIGNATURE_BYTES}; shorten the run, or lower --presignatures",
                bytes >> 20
            );
        }
        Ok(ConsensusPlan {
            settings: self.consensus_settings(),
            keys,
            byzantine: self.byzantine(),
            costs: self.charges.unwrap_or_default(),
        })
    }

    pub(super) fn resolve_load(&mut self) -> Result<(), LabError> {
        match (self.rate, self.in_flight) {
            (Some(_), Some(_)) => refuse!("give --rate or --in-flight, not both"),
            (Some(rate), None) => within("rate", rate, 0.001..=1e8)?,
            (None, Some(count)) => within("in-flight", count, 1..=Load::MAX_IN_FLIGHT)?,
            (None, None) => self.in_flight = Some(self.default_in_flight()),
        }
        let settings = self.consensus_settings();
        let Self { batch, payload, .. } = *self;
        if !settings.blocks_fit_a_message() {
            refuse!(
                "--batch {batch} with --payload {payload} makes blocks above the limit of 16MiB \
                 for a message"
            );
        }
        let in_flight = usize::from(self.clients) * settings.window();
        if in_flight * (payload.0 + 128) > MAX_BYTES_IN_FLIGHT.0 {
            refuse!(
                "{in_flight} requests of {payload} in flight would take more than the limit of \
                 {MAX_BYTES_IN_FLIGHT} in each replica; lower --in-flight, --clients or --payload"
            );
        }
        Ok(())
    }

    /// Needs the network resolved.
    pub(super) fn resolve_protocol(&mut self) -> Result<(), LabError> {
        let scheme = self.protocol.scheme();
        self.protocol.sig = Some(scheme);
        self.protocol
            .verify
            .get_or_insert(default_verification(scheme));
        self.check_signatures()?;
        self.protocol.tree_wait = self.protocol.tree_wait.or(self.default_tree_wait());
        self.check_tree()?;
        self.check_byzantine()?;
        self.check_restarts()?;
        self.protocol.fanout = self.protocol.tree_fanout();
        Ok(())
    }

    pub(super) fn consensus_settings(&self) -> Settings {
        let protocol = &self.protocol;
        let defaults = Settings::new(self.replicas);
        let in_flight = self.in_flight.unwrap_or(self.default_in_flight());
        Settings {
            consensus: protocol.consensus,
            committee: self.committee(),
            clients: self.clients,
            load: self
                .rate
                .map_or(Load::Closed { in_flight }, |rate| Load::Open { rate }),
            batch: self.batch,
            payload: self.payload.0,
            blocks: protocol.blocks,
            batch_wait: self.batch_wait.0,
            verification: protocol.verify.unwrap_or(defaults.verification),
            vote_wait: protocol.vote_wait.0,
            tree_wait: protocol.tree_wait.map_or(defaults.tree_wait, |wait| wait.0),
            view_timeout: self.view_timeout.0,
            execute: self.execute.0,
            ..defaults
        }
    }

    fn check_signatures(&self) -> Result<(), LabError> {
        use SignatureScheme::{BlsMulti, Frost, ThresholdEcdsa};
        let protocol = &self.protocol;
        let scheme = protocol.scheme();
        let has_plain_keys = protocol.key_aggregation == KeyAggregation::Plain;
        let has_presignatures = protocol.presignatures.is_some();
        for (flag, is_set, owner) in [
            ("vote-wait", protocol.vote_wait != Span::ZERO, BlsMulti),
            ("key-aggregation", has_plain_keys, BlsMulti),
            ("presignatures", has_presignatures, ThresholdEcdsa),
        ] {
            if is_set && scheme != owner {
                refuse!("--{flag} is for --sig {owner}, and means nothing to {scheme}");
            }
        }
        let wait = protocol.vote_wait;
        let timeout = self.view_timeout;
        if wait >= timeout {
            refuse!("--vote-wait ({wait}) must be below --view-timeout ({timeout})");
        }
        if scheme == Frost && self.replicas < 2 {
            refuse!("--sig frost needs two replicas or more, since it shares a key among them");
        }
        Ok(())
    }

    fn check_tree(&self) -> Result<(), LabError> {
        let protocol = &self.protocol;
        let Some(fanout) = protocol.tree_fanout() else {
            if protocol.fanout.is_some() || protocol.tree_wait.is_some() {
                refuse!("--fanout and --tree-wait need --topology tree");
            }
            return Ok(());
        };
        within("fanout", fanout, 2..=1_000)?;
        if let Some(wait) = protocol.tree_wait.filter(|wait| *wait > self.view_timeout) {
            let timeout = self.view_timeout;
            refuse!(
                "--view-timeout ({timeout}) must not be below --tree-wait, which comes to {wait}"
            );
        }
        let why = if protocol.scheme() != SignatureScheme::BlsMulti {
            "needs --sig bls-multi, whose votes can be added up on the way"
        } else if protocol.leader == LeaderPolicy::Rotating {
            "needs --leader fixed: a tree stays until it fails"
        } else if protocol.verify == Some(Verification::Combined) {
            "has each node verify each child's sum, so --verify combined does not apply"
        } else if protocol.vote_wait != Span::ZERO {
            "waits for votes by --tree-wait, not --vote-wait"
        } else {
            return Ok(());
        };
        refuse!("--topology tree {why}")
    }

    /// A restarted replica has lost its state, and so counts as faulty until it has caught up.
    fn check_restarts(&self) -> Result<(), LabError> {
        let scheme = self.protocol.scheme();
        let f = self.committee().faults();
        let downtimes = compile_faults(&self.fault).downtimes;
        for fault in &self.fault {
            let Fault::Restart(_, during) = fault else {
                continue;
            };
            let all = downtimes.values().flatten();
            let down = all.filter(|it| it.start <= during.start.0 && during.start.0 <= it.end);
            if scheme.is_preprocessed() {
                refuse!("--fault {fault}: it would use a nonce or presignature of {scheme} again");
            } else if down.count() > f {
                refuse!(
                    "--fault {fault}: a restarted replica has lost its state, so at most f = {f} \
                     can be down for a restart at once"
                );
            }
        }
        Ok(())
    }

    fn check_byzantine(&self) -> Result<(), LabError> {
        let all = self.byzantine();
        let scheme = self.protocol.scheme();
        for (index, (replica, misbehaviour)) in all.iter().enumerate() {
            let signs = *misbehaviour != Misbehaviour::Silent;
            let why = if all[..index].iter().any(|(other, _)| other == replica) {
                format!("{replica} is Byzantine in another way already")
            } else if all.len() >= self.replicas.into() {
                "no honest replica is left".to_owned()
            } else if *misbehaviour == Misbehaviour::Equivocate
                && all.len() + 1 == usize::from(self.replicas)
            {
                "it needs two honest replicas to tell different things".to_owned()
            } else if signs && scheme.is_preprocessed() {
                format!(
                    "it signs twice, and a nonce or presignature of {scheme} may sign only once"
                )
            } else if signs && self.protocol.topology == Topology::Tree {
                "it picks who gets a proposal, which the root of a tree cannot".to_owned()
            } else {
                continue;
            };
            refuse!("--fault {misbehaviour}:{replica}: {why}");
        }
        Ok(())
    }
}
