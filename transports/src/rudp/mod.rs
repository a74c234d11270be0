//! RUDP: reliable, unordered messages in UDP, in which the reply is the acknowledgement. A lost
//! packet delays only its own messages: there is no head-of-line blocking.
//!
//! It follows von Seck, *Robustness and Performance of Fault-Tolerant Consensus* (TUM, 2025),
//! §8.1.5, §9.4 and §10.3. Each peer has an RTO from its smoothed RTT, first estimated by a ping,
//! with Karn's rule and backoff and without bounds. A timeout, or a NACK for a damaged message,
//! retransmits the whole message. There is no congestion control.
//!
//! Where it departs from the thesis:
//!
//! - It knows nothing of votes. Every packet acknowledges, and carries its ACK delay so that
//!   RTT samples exclude it. A bare ACK goes out only if nothing else does within `ack_delay`.
//! - Every message is retransmitted, not proposals alone.
//! - It segments to the MTU itself, and the receiver keeps the segments that it has, or a large
//!   message would never finish under loss.
//! - Windows bound the memory at both ends, backoff has a cap, and only the oldest message is
//!   retransmitted to a silent peer.
//!
//! A profile can add what the thesis lacks. Each is an option of its own, and off by default:
//! selective retransmission (`sender`), fast retransmit and tail loss probes (`recovery`), copies
//! of a flight's last packets (`redundancy`), erasure coding (`repair`), pacing (`pacer`), and
//! congestion control (`cubic` or `model`).
//!
//! It has no socket, clock or random source. Without retransmission it is the `udp` transport.

mod bandwidth;
mod congestion;
mod cubic;
mod link;
mod model;
mod pacer;
mod packet;
mod path;
mod random_loss;
mod received;
mod receiver;
mod recovery;
mod redundancy;
mod repair;
mod rtt;
mod sender;
mod session;
mod settings;

use std::time::Instant;

use link::Link;
use pacer::Uplink;
use profiles::{Protocol, Section};
use settings::Settings;

use crate::{Config, SetupError, datagram::Links};

/// RUDP, or plain UDP in RUDP's packets, as a datagram protocol.
pub type Rudp = Links<Link>;

impl Rudp {
    /// Starts to ping each peer in `config`. [`Protocol::Udp`] turns retransmission off.
    ///
    /// `packet_bytes` is the longest packet, at least 1,000. `nonce` distinguishes this endpoint
    /// from its earlier incarnations, so it must be random.
    pub fn new(
        protocol: Protocol,
        config: &Config,
        packet_bytes: usize,
        nonce: u32,
        now: Instant,
    ) -> Result<Self, SetupError> {
        if packet_bytes < 1_000 {
            let why = format!("RUDP needs packets of 1,000 bytes or more, not {packet_bytes}");
            return Err(SetupError::Invalid(why));
        }
        if protocol.section() != Section::Rudp {
            let why = format!("{protocol} is not a variant of RUDP");
            return Err(SetupError::Invalid(why));
        }
        config.profile.check(Section::Rudp)?;
        let (settings, effective) = Settings::resolve(protocol, config, packet_bytes);
        let uplink = Uplink::default();
        let link = |peer| Ok(Link::new(peer, settings, uplink.clone(), nonce, now));
        Self::start(config, effective, link)
    }
}
