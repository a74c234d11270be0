//! Translates an impairment into `ip` and `tc` commands.

use std::{collections::BTreeSet, ops::Range, time::Duration};

use profiles::{Bandwidth, Percent, Span};
use transports::link::{Conditions, Impairment, frame_bytes};

use super::statistics::Statistics;
use crate::netlab::network::{Carrier, Port, Segment, layout::ports};

/// The names of the ifb devices begin with this.
pub(super) const UPLINK: &str = "uplink";
/// The handle of the qdisc on such a device that counts the packets dropped by a full queue.
pub(super) const QUEUE_HANDLE: &str = "ffff:";
/// A UDP packet without payload.
const MIN_FRAME_BYTES: f64 = 42.0;
/// More than a core can send through a veth.
const MAX_PACKETS_PER_SECOND: f64 = 2e6;

#[derive(Default)]
pub(super) struct Plan {
    /// The `ip` commands that create the ifb devices.
    pub devices: Vec<String>,
    /// The `tc` commands that add the qdiscs and filters.
    pub install: Vec<String>,
    pub links: Vec<Link>,
}

/// One netem qdisc, for the packets of one link or of several that are alike.
#[derive(Default)]
pub(super) struct Link {
    pub device: String,
    pub handle: String,
    pub conditions: Conditions,
    /// Those from each of these times on.
    pub changes: Vec<(Duration, Conditions)>,
    pub outages: Vec<Range<Duration>>,
    /// Whether an earlier qdisc applies the loss.
    pub has_early_loss: bool,
    pub is_cut: bool,
    /// The counters as they were last read.
    pub seen: Statistics,
    parent: String,
    /// In packets, including those that netem holds for their delay.
    limit: u64,
}

impl Link {
    pub fn new(senders: &[Port], to: Port, class: Option<u16>, impairment: &Impairment) -> Self {
        let from = senders[0].host.into();
        let receiver = to.host.into();
        let conditions = impairment.link(from, receiver);
        let max_packet_rate = |sender: &Port| {
            let bandwidth = impairment.capacity(sender.host.into()).bandwidth;
            let bits = bandwidth.bits_per_second();
            bits.map_or(f64::MAX, |bits| bits as f64 / 8.0 / MIN_FRAME_BYTES)
                .min(MAX_PACKETS_PER_SECOND)
        };
        let rate: f64 = senders.iter().map(max_packet_rate).sum();
        let stages = impairment.stages().into_iter();
        let changes: Vec<_> = stages
            .map(|(at, it)| (at, it.link(from, receiver)))
            .collect();
        let longest = |link: &Conditions| (link.delay.0 + link.jitter.0).as_secs_f64();
        let later = changes.iter().map(|(_, link)| longest(link));
        let held = later.fold(longest(&conditions), f64::max);
        Self {
            device: to.switch_interface(),
            handle: format!("{:x}:", class.unwrap_or(1)),
            parent: class.map_or("root".to_owned(), |class| format!("parent 1:{class:x}")),
            conditions,
            changes,
            outages: impairment.outages_between(from, receiver).collect(),
            limit: limit_beyond(rate * held),
            ..Self::default()
        }
    }

    /// The command that leaves only what holds while links come up.
    pub fn change_for_linking(&self) -> String {
        self.command("change", &self.conditions.while_linking())
    }

    /// Its conditions and whether it is cut, at that time after the start.
    pub fn state_at(&self, time: Duration) -> (Conditions, bool) {
        let last = self.changes.iter().rfind(|(at, _)| *at <= time);
        let is_cut = self.outages.iter().any(|outage| outage.contains(&time));
        (last.map_or(self.conditions, |(_, it)| *it), is_cut)
    }

    pub fn change(&self, (conditions, is_cut): (Conditions, bool)) -> String {
        let cut = Conditions {
            loss: Percent::ALL,
            delay: conditions.delay,
            ..Conditions::default()
        };
        self.command("change", if is_cut { &cut } else { &conditions })
    }

    fn command(&self, verb: &str, conditions: &Conditions) -> String {
        let share = |fraction: f64| format!("{:.9}%", 100.0 * fraction);
        let time = |span: Span| format!("{}us", span.0.as_micros());
        let loss = match conditions.bursts() {
            None => format!("random {}", share(conditions.loss.fraction())),
            Some(c) => {
                let chances = [c.enter, c.leave, c.burst_loss, c.calm_loss].map(share);
                format!("gemodel {}", chances.join(" "))
            }
        };
        let delay = time(conditions.delay);
        let jitter = time(conditions.jitter);
        let reorder = share(conditions.reorder.fraction());
        let duplicate = share(conditions.duplicate.fraction());
        // With any rate, netem lets no packet leave before the one ahead of it.
        let order = if conditions.has_ordered_jitter() {
            "rate 1000gbit"
        } else {
            ""
        };
        format!(
            "qdisc {verb} dev {} {} handle {} netem limit {} \
             delay {delay} {jitter} loss {loss} reorder {reorder} duplicate {duplicate} {order}",
            self.device, self.parent, self.handle, self.limit
        )
    }
}

/// A limit for a netem that holds up to `packets`. netem counts a full queue as loss, so the limit
/// must never be reached, even with duplicates.
fn limit_beyond(packets: f64) -> u64 {
    (10_000 + (2.0 * packets) as u64).min(i32::MAX as u64)
}

/// One netem cannot do both: it lets a duplicate stand in for a lost packet, and draws loss again
/// for each copy. So loss then comes first, on the sender's uplink, all of whose links are alike.
fn loses_and_duplicates(conditions: &Conditions) -> bool {
    conditions.loss != Percent::ZERO && conditions.duplicate != Percent::ZERO
}

pub(super) fn plan(segments: &[Segment], impairment: &Impairment) -> Plan {
    let mut plan = Plan::default();
    let mut uplinks = BTreeSet::new();
    for (port, segment) in ports(segments).filter(|(_, s)| s.carrier == Carrier::Netem) {
        plan.impair_port(port, segment, impairment);
        let host = u16::from(port.host);
        let early_loss = (0..u16::from(segment.hosts))
            .find(|peer| *peer != host)
            .map(|peer| impairment.link(host, peer))
            .filter(loses_and_duplicates)
            .map(|link| link.loss);
        if impairment.capacity(host).bandwidth == Bandwidth::UNLIMITED && early_loss.is_none() {
            continue;
        }
        let uplink = format!("{UPLINK}{host}");
        if uplinks.insert(host) {
            plan.add_uplink(&uplink, host, impairment);
            if let Some(loss) = early_loss {
                plan.add_early_loss(&uplink, loss);
            }
        }
        let device = port.switch_interface();
        plan.install.extend([
            format!("qdisc add dev {device} ingress"),
            format!(
                "filter add dev {device} parent ffff: protocol ip u32 match u32 0 0 \
                 action mirred egress redirect dev {uplink}"
            ),
        ]);
    }
    plan
}

impl Plan {
    /// netem's `rate` charges each frame its time, where tbf lets a burst pass for free. It also
    /// detaches a packet from its socket, which would else stop sending long before the queue is
    /// full. But its limit is in packets. So a policer of the same rate stands before it, whose
    /// missing tokens are the bytes in netem's queue.
    fn add_uplink(&mut self, device: &str, host: u16, impairment: &Impairment) {
        let mtu = impairment.profile.mtu;
        self.devices
            .push(format!("link add {device} up mtu {mtu} type ifb"));
        let netem = format!("qdisc add dev {device} root handle 1: netem");
        let Some(rate) = impairment.capacity(host).bandwidth.bits_per_second() else {
            self.install
                .push(format!("{netem} limit {}", limit_beyond(0.0)));
            return;
        };
        // tc rounds the bucket down to whole microseconds.
        let wait = impairment.max_queue_delay(host) + Duration::from_micros(1);
        let frame = frame_bytes(mtu);
        let bytes = frame as f64 + rate as f64 / 8.0 * wait.as_secs_f64();
        let limit = limit_beyond(bytes / MIN_FRAME_BYTES);
        let bucket = bytes.ceil().min(i32::MAX.into());
        self.install.extend([
            format!("{netem} limit {limit} rate {rate}bit"),
            format!("qdisc add dev {device} clsact"),
            format!(
                "filter add dev {device} egress protocol ip u32 match u32 0 0 \
                 action police rate {rate}bit burst {bucket} mtu {frame} conform-exceed drop/ok"
            ),
        ]);
    }

    fn add_early_loss(&mut self, uplink: &str, loss: Percent) {
        let conditions = Conditions {
            loss,
            ..Conditions::default()
        };
        self.add_link(Link {
            device: uplink.to_owned(),
            handle: "2:".to_owned(),
            parent: "parent 1:1".to_owned(),
            conditions,
            limit: i32::MAX as u64,
            ..Link::default()
        });
    }

    pub fn add_link(&mut self, link: Link) {
        self.install.push(link.command("add", &link.conditions));
        self.links.push(link);
    }

    fn impair_port(&mut self, to: Port, segment: &Segment, impairment: &Impairment) {
        let senders = (0..segment.hosts).filter(|host| *host != to.host);
        let senders: Vec<_> = senders.map(|host| Port { host, ..to }).collect();
        let class = |from: &Port| 2 + u16::from(from.host);
        let own_link = |from: &Port| Link::new(&[*from], to, Some(class(from)), impairment);
        let links: Vec<_> = senders.iter().map(own_link).collect();
        let Some(first) = links.first() else {
            return;
        };
        let is_like_first = |link: &Link| {
            (link.conditions, &link.changes, &link.outages)
                == (first.conditions, &first.changes, &first.outages)
        };
        let has_memory =
            first.conditions.has_memory() || first.changes.iter().any(|(_, it)| it.has_memory());
        let device = to.switch_interface();
        if links.iter().all(is_like_first) && !has_memory {
            let mut shared = Link::new(&senders, to, None, impairment);
            if loses_and_duplicates(&shared.conditions) {
                shared.conditions.loss = Percent::ZERO;
                shared.has_early_loss = true;
                // They leave this link as it is, or the backend would have refused them.
                shared.changes.clear();
            }
            self.add_link(shared);
            return;
        }
        // htb only classifies here: its rate is never reached.
        self.install
            .push(format!("qdisc add dev {device} root handle 1: htb"));
        for (from, link) in senders.iter().zip(links) {
            let class = class(from);
            let address = from.address();
            self.install.extend([
                format!(
                    "class add dev {device} parent 1: classid 1:{class:x} htb rate 30gbit \
                     burst 8mb cburst 8mb quantum 60000"
                ),
                format!(
                    "filter add dev {device} parent 1: protocol ip prio 1 u32 \
                     match ip src {address}/32 flowid 1:{class:x}"
                ),
            ]);
            self.add_link(link);
        }
    }
}
