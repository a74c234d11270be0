//! How many presignatures the dealer makes for threshold ECDSA.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use consensus_shim::{
    BlockRef, KeyPlan, Keys, ReplicaId, SignatureScheme, Statement, Verification,
};

use super::{costs::CpuCosts, run_config::RunConfig};

/// A lone request takes four views, as does a view change, and some attempts fail.
const MAX_VIEWS_PER_REQUEST: f64 = 8.0;
/// How much quicker than this machine's the cores of real hosts may be.
const HOST_SPEEDUP: f64 = 2.5;

/// The minimum times of ECDSA on this machine, in seconds.
struct EcdsaTimes {
    sign: f64,
    verify: f64,
}

static ECDSA_TIMES: LazyLock<EcdsaTimes> = LazyLock::new(|| {
    let keys = Keys::deal(KeyPlan::new(SignatureScheme::Secp256k1, 1), [1; 32]).remove(0);
    let scheme = keys.into_signer().expect("the keys were just dealt").scheme;
    let statement = Statement::Vote(BlockRef::GENESIS);
    let mut sign = Duration::MAX;
    let mut verify = Duration::MAX;
    for _ in 0..200 {
        let start = Instant::now();
        let signature = scheme.sign(&statement);
        let signed = Instant::now();
        std::hint::black_box(scheme.verify(ReplicaId(0), &statement, &signature));
        verify = verify.min(signed.elapsed());
        sign = sign.min(signed - start);
    }
    EcdsaTimes {
        sign: sign.as_secs_f64(),
        verify: verify.as_secs_f64(),
    }
});

impl RunConfig {
    /// As many as were asked for, or as the run can have views. `None` for other schemes.
    pub(crate) fn presignatures(&self) -> Option<u32> {
        if self.protocol.scheme() != SignatureScheme::ThresholdEcdsa {
            return None;
        }
        let enough = || {
            let seconds = (self.warmup() + self.duration.0).as_secs_f64();
            (100.0 + seconds / self.shortest_view_s()) as u32
        };
        Some(self.protocol.presignatures.unwrap_or_else(enough))
    }

    /// No run has shorter views on average. Each term counts only what a view cannot do without.
    fn shortest_view_s(&self) -> f64 {
        let by_cpu = match &self.charges {
            Some(costs) => self.simulated_work_s(costs),
            None => self.real_work_s(),
        };
        let by_load = self.rate.map_or(0.0, |rate| {
            1.0 / (MAX_VIEWS_PER_REQUEST * (rate + 1.0 / self.view_timeout.0.as_secs_f64()))
        });
        // Of two replicas, the next leader needs only the block and the vote that comes with it.
        let hops = if self.replicas == 2 { 1 } else { 2 };
        let by_network = (hops * self.network_spec().min_delay()).as_secs_f64();
        by_cpu.max(by_load).max(by_network)
    }

    /// What a leader, a follower and the next leader do one after the other.
    fn simulated_work_s(&self, costs: &CpuCosts) -> f64 {
        let mut micros = costs.sign_message_us + costs.sign_us + costs.combine_us;
        if self.replicas > 1 {
            micros += costs.verify_message_us + costs.verify_certificate_us;
            micros += costs.verify_vote_us.min(costs.verify_certificate_us);
            micros += (self.committee().quorum() - 1) as f64 * costs.packet_us;
        }
        micros / 1e6
    }

    /// The same, or the work of all replicas on the cores that they share.
    fn real_work_s(&self) -> f64 {
        let EcdsaTimes { sign, verify } = *ECDSA_TIMES;
        // The leader signs, a follower verifies that and the last certificate, and the leader the next.
        let work_with = |followers: usize| match followers {
            0 if self.protocol.verify == Some(Verification::Each) => sign,
            _ => sign + (2 * followers + 1) as f64 * verify,
        };
        let committee = self.committee();
        let in_series = work_with((committee.size() - 1).min(1));
        if self.inventory.is_some() {
            return in_series / HOST_SPEEDUP;
        }
        let working = if self.fault.is_empty() {
            committee.size()
        } else {
            committee.quorum()
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        in_series.max(work_with(working - 1) / cores as f64)
    }
}
