//! The flags that ease each bottleneck.

use consensus_shim::SignatureScheme;
use profiles::{Bandwidth, ByteSize, Protocol, Span};
use transports::Setting;

use super::capacity::{Busiest, FULL, LinkLoad, Work};
use crate::{
    Backend, ClientProto, RunConfig, RunResult,
    result::{BottleneckKind, LinkResult},
};

/// The one transport here that random loss neither slows nor stalls.
const RUDP_FAST: &str = "--proto rudp --rto Fast";
/// 1 Gbit/s for 250 ms. usrsctp copes with less.
const LARGE_BUFFER: ByteSize = ByteSize(32 << 20);
const LARGE_SCTP_BUFFER: ByteSize = ByteSize(2560 << 10);

fn setting<'a>(result: &'a RunResult, key: &str) -> Option<&'a Setting> {
    result.transport.settings.get(key)?.as_ref()
}

/// Keeps the run's encryption, for which RUDP needs more than the simulator.
fn rudp_fast(config: &RunConfig) -> String {
    let is_simulated = config.network.backend == Backend::Sim;
    let more = match (config.proto == Protocol::Quic, is_simulated) {
        (true, false) => " --tls",
        (false, true) if config.transport.tls => " --backend virtual",
        _ => "",
    };
    format!("{RUDP_FAST}{more}")
}

pub(super) fn drops_encryption(config: &RunConfig, advice: &str) -> bool {
    config.proto == Protocol::Quic && advice == RUDP_FAST
}

pub(super) fn for_link(link: &LinkLoad) -> String {
    let flag = match link.kind {
        BottleneckKind::Downlink => "downlink",
        _ => "bandwidth",
    };
    let bits = link.capacity.bits_per_second().unwrap_or_default();
    let factor = (2.0 * link.share).ceil().max(2.0) as u64;
    format!(
        "--{flag} {}",
        Bandwidth::from_bits_per_second(bits * factor)
    )
}

pub(super) fn for_cpu(config: &RunConfig, cpu: &Busiest) -> Option<String> {
    use SignatureScheme::{Ed25519, Secp256k1};
    match cpu.work {
        Work::Executing => Some(format!("--execute {}", Span(config.execute.0 / 2))),
        Work::Stated => {
            let steps = &config.traffic.traffic_pattern.as_ref()?.steps;
            let step = steps.iter().max_by_key(|step| step.work)?;
            Some(format!(
                "--traffic-set {}.work={}",
                step.name,
                Span(step.work.0 / 2)
            ))
        }
        Work::Computing if config.replacement().is_some() => None,
        Work::Computing => {
            let protocol = &config.protocol;
            let is_cheap = [Ed25519, Secp256k1].contains(&protocol.scheme());
            // Wendy and trees need signatures that add up.
            let may_change =
                config.key_plan().difference_bits.is_none() && protocol.fanout.is_none();
            match (config.rate, config.in_flight) {
                _ if !is_cheap && may_change => Some("--sig secp256k1".to_owned()),
                (Some(rate), _) if cpu.is_full => Some(format!("--rate {}", rate / 2.0)),
                (_, Some(count @ 2..)) if cpu.is_full => Some(format!("--in-flight {}", count / 2)),
                _ => None,
            }
        }
    }
}

pub(super) fn for_congestion_window(result: &RunResult, link: &LinkResult) -> Option<String> {
    let config = &result.config;
    let section = config.proto.section();
    let controller = result.transport.congestion_control.as_deref()?;
    let ignores_loss = ["bbr", "model"].contains(&controller);
    let is_lossy = result.network.observed_loss_percent > Some(0.0);
    let is_paced = link.blocked_ms.pacing > link.blocked_ms.congestion_window;
    let set = |change: &str| Some(format!("--set {section}.{change}"));
    match config.proto {
        Protocol::Sctp if is_lossy => return Some(rudp_fast(config)),
        Protocol::Tcp | Protocol::Quic if is_lossy && !ignores_loss => {
            return set("congestion=bbr");
        }
        Protocol::Rudp | Protocol::Dpdk if is_lossy && !ignores_loss => {
            return set("congestion=model");
        }
        _ => {}
    }
    let restarts = setting(result, "idle_restart") == Some(&Setting::Switch(true))
        && is_often_idle(result, link);
    let limits_bursts = matches!(setting(result, "max_burst"), Some(Setting::Count(1..)));
    match (restarts, limits_bursts) {
        (true, true) => return set("idle_restart=false --set sctp.max_burst=0"),
        (true, false) => return set("idle_restart=false"),
        (false, true) => return set("max_burst=0"),
        (false, false) => {}
    }
    if is_paced && config.proto == Protocol::Quic && !ignores_loss {
        return set("congestion=bbr");
    }
    // A window that never had the time to grow.
    let Some(Setting::Count(packets @ ..100)) = setting(result, "initial_window") else {
        return None;
    };
    set(&format!("initial_window={}", 100.min(10 * packets)))
}

fn is_often_idle(result: &RunResult, link: &LinkResult) -> bool {
    link.blocked_ms.total() < FULL * 1e3 * result.measured_s
}

pub(super) fn for_flow_window(result: &RunResult) -> Option<String> {
    let config = &result.config;
    let section = config.proto.section();
    let large = match config.proto {
        Protocol::Sctp => LARGE_SCTP_BUFFER,
        _ => LARGE_BUFFER,
    };
    let current = match setting(result, "buffer")? {
        Setting::Count(bytes) => *bytes,
        Setting::Switch(_) | Setting::Name(_) => return None,
    };
    let mut flags = format!(
        "--set {section}.buffer={}",
        ByteSize(large.0.max(2 * current))
    );
    let rudp = &config.transport.profile.as_ref()?.rudp;
    if section == profiles::Section::Rudp && rudp.window.is_some() {
        flags += &format!(" --set rudp.window={}", u16::MAX);
    }
    Some(flags)
}

pub(super) fn for_loss(result: &RunResult, link: &LinkResult) -> Option<String> {
    let config = &result.config;
    let is_fast = config.transport.rto == "Fast";
    let is_rudp = config.proto.section() == profiles::Section::Rudp;
    if !link.joins_replicas() && config.client_proto == ClientProto::Tcp {
        return Some(rudp_fast(config) + " --client-proto same");
    }
    // A shorter timer gains nothing where acknowledgements find the losses, or the RTT sets it.
    let timeouts = link.recoveries.rto + link.recoveries.pto;
    let per_timeout = link.blocked_ms.recovery / timeouts.max(1) as f64;
    let rtt = link.rtt_ms.unwrap_or(0.0);
    let waits_for_timers = match config.proto {
        // Its probe timeout has no minimum but the ACK delay.
        Protocol::Quic => timeouts > 0 && result.timers_ms.ack_delay > Some(2.0 * rtt),
        _ => timeouts > 0 && per_timeout > 4.0 * rtt,
    };
    match (is_fast, is_rudp) {
        (true, true) => None,
        (false, true) => Some("--rto Fast".to_owned()),
        (false, false) if waits_for_timers => Some("--rto Fast".to_owned()),
        (_, false) => Some(rudp_fast(config)),
    }
}
