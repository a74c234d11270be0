//! Finds the frames that show a packet again: on a second interface, or from a second capture.
//!
//! Equal bytes are not enough, since SCTP resends a packet as it was, and a program may repeat a
//! datagram. So a packet was sent as often as any one capture point saw it.

use std::{collections::HashMap, hash::Hash};

use super::frame::{Frame, hash};
use crate::tshark::nth;

/// A packet takes three entries, so a generation holds at least the last 100,000.
const GENERATION: usize = 400_000;
/// An IP ID wraps after twice as many packets.
const IP_ID_SPAN: u64 = 1 << 15;

/// An approximate LRU map of two generations, so that memory stays bounded.
#[derive(Default)]
struct Recent<T> {
    young: HashMap<u64, T>,
    old: HashMap<u64, T>,
}

impl<T: Default> Recent<T> {
    fn entry(&mut self, key: impl Hash) -> &mut T {
        if self.young.len() >= GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        let key = hash(key);
        let old = &mut self.old;
        self.young
            .entry(key)
            .or_insert_with(|| old.remove(&key).unwrap_or_default())
    }
}

/// How often some bytes were seen, and when last, counted in their sender's packets.
#[derive(Default)]
struct Seen {
    count: u32,
    repeats: u32,
    last_seen: u64,
}

/// What one host has sent to another.
#[derive(Default)]
struct Sender {
    packets: u64,
    last_ip_id: Option<u16>,
    varies_ip_id: bool,
}

pub(super) enum Occurrence {
    First,
    /// The capture has it twice.
    Duplicate,
    /// The capture or the network duplicated it. [`Duplicates::are_repeats_on_the_wire`] decides.
    Repeat,
}

#[derive(Default)]
pub(super) struct Duplicates {
    seen: Recent<Seen>,
    senders: Recent<Sender>,
    /// Packets that no sender sends twice, and how often one capture point showed one again.
    unique: u64,
    unique_repeated: u64,
}

impl Duplicates {
    /// A network duplicates a few packets, and a merge of two hosts' captures nearly all.
    pub fn are_repeats_on_the_wire(&self) -> bool {
        10 * self.unique_repeated < self.unique
    }

    pub fn classify(&mut self, frame: &Frame<'_>) -> Occurrence {
        let identity = identity(frame);
        let point = frame.capture_point;
        // Overlapping captures of one interface may have been merged.
        if !frame.packet.time.is_empty() {
            let at_this_time = self.seen.entry((identity, point, frame.packet.time));
            at_this_time.count += 1;
            if at_this_time.count > 1 {
                return Occurrence::Duplicate;
            }
        }

        let sender = self.senders.entry(frame.addresses);
        sender.packets += 1;
        if let Some((id, last)) = frame.ip_id.zip(sender.last_ip_id) {
            sender.varies_ip_id |= id != last;
        }
        sender.last_ip_id = frame.ip_id.or(sender.last_ip_id);
        let has_own_id = frame.ip_id.is_some() && sender.varies_ip_id;
        let now = sender.packets;

        // mergecap may have put two hosts' captures on one interface.
        let is_doubled = self.unique_repeated > 0 && 3 * self.unique_repeated >= self.unique;
        let here = self.seen.entry((identity, point));
        let is_recent = now.saturating_sub(here.last_seen) < IP_ID_SPAN;
        let is_unique = is_never_repeated(frame) || (has_own_id && (here.count == 0 || is_recent));
        here.last_seen = now;
        if is_unique && here.count > 0 {
            self.unique_repeated += 1;
            return Occurrence::Repeat;
        }
        if is_doubled && here.repeats < here.count {
            here.repeats += 1;
            return Occurrence::Repeat;
        }
        self.unique += u64::from(is_unique);
        here.count += 1;
        let count_here = here.count;

        let anywhere = self.seen.entry(identity);
        if count_here <= anywhere.count {
            return Occurrence::Duplicate;
        }
        anywhere.count = count_here;
        Occurrence::First
    }
}

/// Whether its transport gives each packet a number or a time of its own, a retransmission too.
fn is_never_repeated(frame: &Frame<'_>) -> bool {
    let packet = frame.packet;
    let is_syn = !packet.tcp_mss.is_empty();
    match frame.protocol {
        "quic" => true,
        "rudp" => frame.has("dtls") || !matches!(packet.rudp_number, "" | "0"),
        // Any other segment may be resent within one tick of the timestamp's clock.
        "tcp" => is_syn && !packet.tcp_timestamp.is_empty(),
        _ => false,
    }
}

/// A hash of the fields that do not change along the path. TCP and UDP checksums are left out,
/// since the NIC may fill them in.
fn identity(frame: &Frame<'_>) -> u64 {
    let packet = frame.packet;
    let origin = (packet.section, frame.run());
    if let Some(fragment) = &frame.fragment {
        return hash((origin, fragment));
    }
    let content: &[&str] = match frame.protocol {
        "tcp" => &[
            packet.tcp_sequence,
            packet.tcp_ack,
            packet.tcp_flags,
            packet.tcp_window,
            packet.tcp_options,
            packet.tcp_payload,
        ],
        "icmp" | "icmpv6" => &[packet.icmp_checksum, packet.icmpv6_checksum],
        _ if frame.has("udp") => &[
            nth(packet.udp_bytes, frame.udp_index),
            nth(packet.udp_payload, frame.udp_index),
        ],
        "sctp" => &[
            packet.sctp_tag,
            packet.sctp_checksum,
            packet.sctp_chunks,
            packet.sctp_tsns,
            packet.sctp_ack,
        ],
        other => &[
            other,
            packet.bytes,
            packet.arp_from,
            packet.arp_to,
            packet.esp_sequence,
        ],
    };
    hash((origin, frame.addresses, frame.ports, frame.ip_id, content))
}
