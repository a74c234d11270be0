//! The fields of `run.json`.

use std::collections::BTreeMap;

use profiles::named_enum;
use serde::{Deserialize, Serialize};
use transports::Setting;

use super::links::{Bottleneck, LinkResult};
use crate::{GuestFacts, RunConfig, Warnings, netlab::testbed::HostFacts};

/// The version of `run.json`.
pub const FORMAT: u32 = 1;

named_enum! {
    /// How a run ended.
    pub enum RunStatus("status") {
        /// It measured what it was asked to, however slow that was.
        Ok = "ok",
        /// Nothing completed, or it ended without a live quorum or in a long silence.
        Stalled = "stalled",
        /// A process broke, or agreement did.
        Failed = "failed",
        /// The user ended it early.
        Interrupted = "interrupted",
    }
}

/// One run. Counts cover the measured time, which begins when warm-up ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    /// [`FORMAT`], as of when the result was written.
    pub format: u32,
    /// How the run ended.
    pub status: RunStatus,
    /// Why, unless it is `ok`.
    pub reason: Option<String>,
    /// When it was started, in RFC 3339.
    pub started_at: String,
    /// The time from then to the first request.
    pub setup_s: Option<f64>,
    /// The measured time.
    pub measured_s: f64,
    /// Whether the figures are from virtual time.
    #[serde(default)]
    pub simulated: bool,
    /// Of the `sim` backend: a hash of everything that happened.
    pub fingerprint: Option<String>,
    /// Every setting, resolved.
    pub config: RunConfig,
    /// The timers that took effect between replicas.
    pub timers_ms: TimersMs,
    /// How many requests completed, and how many did not.
    pub requests: Requests,
    /// Requests completed a second.
    pub throughput_tps: Option<f64>,
    /// Over every completed request, with no outlier dropped.
    pub latency_ms: LatencyMs,
    /// The median latency on an ideal transport, from delay, bandwidth and stated work alone.
    pub floor_ms: Option<f64>,
    /// What holds the run back. Results of version 0.1 lack it.
    pub bottleneck: Option<Bottleneck>,
    /// Of `--traffic`, where a request is a round: each step of the pattern.
    #[serde(default)]
    pub steps: Vec<StepResult>,
    /// Requests completed in each second. The last may be part of a second.
    pub per_second: Vec<u64>,
    /// What the protocol did, unless this was `--traffic` or `--system`.
    pub consensus: Option<ConsensusTotals>,
    /// What the transport between replicas did.
    pub transport: TransportTotals,
    /// What the impaired links carried.
    pub network: NetworkTotals,
    /// The replicas, then the clients.
    pub nodes: Vec<NodeResult>,
    /// The impaired links that carried data: up to 1,024, the longest held back first.
    #[serde(default)]
    pub links: Vec<LinkResult>,
    /// The real host of each node, under `--inventory`.
    #[serde(default)]
    pub hosts: Vec<HostFacts>,
    /// The guest, on the `uml` backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guest: Option<GuestFacts>,
    /// The switch's process, if there was one.
    pub switch: Option<ProcessUsage>,
    /// Where the run took place.
    pub machine: Machine,
    /// What a reader must know before trusting the figures.
    #[serde(flatten)]
    pub warnings: Warnings,
    /// The upper bound in milliseconds and the count of each bucket that is not empty. A bucket
    /// is at most 0.1% wide.
    pub latency_histogram: Vec<(f64, u64)>,
    /// A coarser histogram for each second: the second, the middle of a bucket in milliseconds,
    /// and its count. A bucket is at most 6% wide.
    #[serde(default)]
    pub latency_by_second: Vec<(usize, f64, u64)>,
    /// Its place in a sweep, if it was part of one.
    pub sweep: Option<SweepPlace>,
}

/// Which run of which sweep a result is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SweepPlace {
    /// Of the experiment, as in `sweep.json`.
    pub fingerprint: String,
    /// Counted from 1.
    pub point: usize,
    /// Counted from 1.
    pub repeat: u32,
}

/// Declares parts of the result, which all derive the same.
macro_rules! parts {
    ($($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)+ })+) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)+
        }
    )+};
}

parts! {
    /// Timers in milliseconds.
    TimersMs {
        /// The timeout before any round trip has been measured.
        initial: Option<f64>,
        /// The shortest timeout.
        min: Option<f64>,
        /// The longest timeout.
        max: Option<f64>,
        /// The longest that an acknowledgement is held.
        ack_delay: Option<f64>,
    }

    /// Requests of all clients.
    Requests {
        /// With f + 1 matching replies.
        completed: u64,
        /// Due and not complete at the end. They are in no percentile.
        unfinished: Option<u64>,
        /// The age of the oldest of those.
        oldest_unfinished_ms: Option<f64>,
        /// Of `--system`: those of the unfinished that its client gave up on.
        failed: Option<u64>,
        /// Of `--system`: the longest that a client had a request due, and none completed.
        longest_gap_ms: Option<f64>,
    }

    /// Latency in milliseconds. The mean and the maximum are exact, the rest within 0.1%. A
    /// percentile needs enough requests that one lies beyond it.
    LatencyMs {
        /// The mean.
        mean: Option<f64>,
        /// The median.
        p50: Option<f64>,
        /// The 90th percentile.
        p90: Option<f64>,
        /// The 99th percentile.
        p99: Option<f64>,
        /// The 99.9th percentile.
        p999: Option<f64>,
        /// The slowest request.
        max: Option<f64>,
    }

    /// One step of a traffic pattern. A message's latency is from when its origin was to send it
    /// until a receiver has all of it.
    StepResult {
        /// As in the pattern.
        name: String,
        /// Messages that arrived whole, one for each receiver.
        messages: u64,
        /// Their bytes.
        bytes: u64,
        /// The bytes that were sent for them, with all pieces and forwarded copies, and those lost.
        sent_bytes: u64,
        /// The median latency.
        p50_ms: Option<f64>,
        /// The 99th percentile, or the maximum of fewer than 100.
        p99_ms: Option<f64>,
    }

    /// What the protocol did.
    ConsensusTotals {
        /// By how many blocks the chain grew, empty ones among them.
        blocks: u64,
        /// The most view changes that any replica went through.
        view_changes: u64,
        /// Whether all honest replicas had the same chain at every height, warm-up included.
        agreement: Option<bool>,
        /// If not, two chains from where they part.
        fork: Option<[ForkedChain; 2]>,
        /// The signatures and the signer set of a certificate.
        certificate_bytes: Option<usize>,
        /// What replicas sent each other, by type, one for each receiver; warm-up included.
        messages_sent: BTreeMap<String, u64>,
        /// Blocks that replicas had to fetch, for themselves or for their requests.
        blocks_fetched: u64,
        /// Times that a replica skipped ahead to a checkpoint.
        checkpoints_adopted: u64,
        /// The most requests that one replica found committed a second time, and skipped.
        repeated_requests: u64,
        /// Messages dropped as garbage.
        malformed: u64,
        /// Messages dropped for a signature or a certificate.
        bad_signatures: u64,
        /// Who sent a vote that did not verify.
        bad_voters: Vec<String>,
        /// Times that a leader asked other signers, because one had not signed.
        signing_retries: u64,
        /// Votes that were cast against a lock, on a no-commit proof.
        unlocks: u64,
        /// What the dealer made ahead of the run, for `threshold-ecdsa`.
        presignatures: Option<Presignatures>,
    }

    /// One side of a broken agreement.
    ForkedChain {
        /// Who committed it.
        replica: String,
        /// Its first heights, each with the rolling hash there.
        hashes: Vec<(u64, String)>,
    }

    /// Work that is in no other figure.
    Presignatures {
        /// Who made them: `dealer`.
        source: String,
        /// How many.
        count: u32,
        /// The time that it took.
        dealer_s: f64,
        /// What they take in each replica.
        mib_per_replica: f64,
    }

    /// What the transport between replicas did.
    TransportTotals {
        /// Packets that carried data again, whether or not it had been lost.
        retransmissions: u64,
        /// Packets that the replicas sent each other.
        packets: u64,
        /// Those of them that carried nothing but an acknowledgement. Known for RUDP.
        bare_acks: Option<u64>,
        /// Those that repeated another unasked, in case it is lost. Known for RUDP.
        copies: Option<u64>,
        /// Those of an erasure code. Known for RUDP.
        repairs: Option<u64>,
        /// Retransmissions on the clients' links, in both directions.
        client_retransmissions: u64,
        /// Links that broke, counted at each end that lived to see it.
        link_resets: u64,
        /// Messages and replies that a replica dropped because their queue was full.
        queue_full: u64,
        /// Packets, frames and connections dropped as garbage, on either network.
        rejected: u64,
        /// The congestion control in force.
        congestion_control: Option<String>,
        /// The buffers, windows and options in force, by their keys in a profile.
        settings: BTreeMap<String, Option<Setting>>,
        /// What secured the links, such as `TLS 1.3`.
        security: Option<String>,
    }

    /// What the impaired links carried.
    NetworkTotals {
        /// Packets sent, the dropped ones among them.
        packets: Option<u64>,
        /// Their bytes, from the Ethernet header on.
        bytes: Option<u64>,
        /// Packets that the link model dropped.
        dropped: Option<u64>,
        /// Those of them that met a blackout, a partition or a cut.
        outage_drops: Option<u64>,
        /// The loss that the links were told, weighted by the packets that each carried.
        configured_loss_percent: Option<f64>,
        /// The loss that came of it, apart from outages and full buffers.
        observed_loss_percent: Option<f64>,
        /// Packets that full buffers dropped: the sum of the next three.
        unintended_drops: Option<u64>,
        /// At the queue of a limited uplink or downlink.
        queue_drops: Option<u64>,
        /// In the switch: at its ring, its delay line or a port.
        switch_drops: Option<u64>,
        /// In the nodes: at a UDP socket or a DPDK port.
        socket_drops: Option<u64>,
        /// How much later than due the switch sent packets on.
        late_ms: Option<LateMs>,
        /// Whether any of this departs from what was asked. The warnings say how.
        distorted: bool,
    }

    /// Lateness in milliseconds, within 1%.
    LateMs {
        /// The median.
        p50: f64,
        /// The 99th percentile.
        p99: f64,
        /// The most.
        max: f64,
    }

    /// What a process used of the machine, for as long as it lived.
    ProcessUsage {
        /// Time on a CPU; 100 is one core.
        cpu_percent: Option<f64>,
        /// Time spent ready to run while no core was free.
        cpu_wait_percent: Option<f64>,
        /// The most memory that it ever held.
        max_rss_mib: Option<f64>,
    }

    /// A replica or a client. Bytes cover both networks, from the Ethernet header on.
    NodeResult {
        /// Such as `r0` or `c0`.
        name: String,
        /// CPU and memory.
        #[serde(flatten)]
        usage: ProcessUsage,
        /// Bytes sent.
        tx_bytes: Option<u64>,
        /// Bytes received.
        rx_bytes: Option<u64>,
        /// The rate of sending in its busiest second: through its uplink, if that is limited.
        peak_tx_mbit_per_s: Option<f64>,
        /// The rate of receiving in its busiest second.
        peak_rx_mbit_per_s: Option<f64>,
        /// The length of a replica's committed chain at the end, warm-up included.
        height: Option<u64>,
        /// How often it started again after a `restart` fault.
        restarts: usize,
        /// Whether it ended before the run did.
        crashed: bool,
        /// Whether that was because its real host was lost, and not for a `crash` fault.
        lost: bool,
        /// The same, second by second.
        per_second: NodeSeries,
    }

    /// A node's seconds.
    NodeSeries {
        /// Time on a CPU; 100 is one core.
        cpu_percent: Vec<f64>,
        /// Memory held at the end of the second.
        rss_mib: Vec<Option<f64>>,
        /// Bytes sent.
        tx_bytes: Vec<u64>,
        /// Bytes received.
        rx_bytes: Vec<u64>,
        /// The mean congestion window of its links to replicas, while they had data.
        cwnd_bytes: Vec<Option<f64>>,
        /// Their mean smoothed RTT.
        rtt_ms: Vec<Option<f64>>,
    }

    /// Where a run took place.
    Machine {
        /// Of transport-lab.
        version: String,
        /// The kernel's release.
        kernel: String,
        /// The processor's model.
        cpu: Option<String>,
        /// How many cores the run could use.
        cores: Option<usize>,
    }
}
