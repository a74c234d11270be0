//! An impairment in the words of `ip` and `tc`.

use std::{collections::BTreeSet, ops::Range, time::Duration};

use profiles::{Percent, Span};
use transports::link::Conditions;

use crate::network::{Carrier, Impairment, Port, Segment, layout::ports};

/// The names of the ifb devices begin with this.
pub(super) const UPLINK: &str = "uplink";
/// A UDP packet without payload.
const LEAST_FRAME_BYTES: f64 = 42.0;
/// More than a core can send through a veth.
const MOST_PACKETS_PER_SECOND: f64 = 2e6;

#[derive(Default)]
pub(super) struct Plan {
    /// For `ip`, once.
    pub devices: Vec<String>,
    /// For `tc`.
    pub install: Vec<String>,
    /// For `tc`, to undo that.
    pub remove: Vec<String>,
    pub links: Vec<Link>,
}

/// One netem qdisc, for the packets from some hosts to one.
pub(super) struct Link {
    pub device: String,
    pub handle: String,
    pub conditions: Conditions,
    pub outages: Vec<Range<Duration>>,
    parent: String,
    /// In packets, those that wait out the delay among them.
    limit: u64,
}

impl Link {
    pub fn new(senders: &[Port], to: Port, class: Option<u16>, impairment: &Impairment) -> Self {
        let (from, receiver) = (senders[0].host.into(), to.host.into());
        let conditions = impairment.link(from, receiver);
        let most_packets = |sender: &Port| {
            let bits = impairment
                .capacity(sender.host.into())
                .bandwidth
                .bits_per_second();
            bits.map_or(f64::MAX, |bits| bits as f64 / 8.0 / LEAST_FRAME_BYTES)
                .min(MOST_PACKETS_PER_SECOND)
        };
        let rate: f64 = senders.iter().map(most_packets).sum();
        let held = (conditions.delay.0 + conditions.jitter.0).as_secs_f64();
        // netem counts a full queue as loss, so the limit must be out of reach, duplicates and all.
        let limit = (10_000 + (2.0 * rate * held) as u64).min(i32::MAX as u64);
        Self {
            device: to.switch_interface(),
            handle: format!("{:x}:", class.unwrap_or(1)),
            parent: class.map_or("root".to_owned(), |class| format!("parent 1:{class:x}")),
            conditions,
            outages: impairment.outages_between(from, receiver).collect(),
            limit,
        }
    }

    /// The command that cuts the link, or heals it.
    pub fn change(&self, is_cut: bool) -> String {
        let mut cut = Conditions::default();
        (cut.loss, cut.delay) = (Percent::ALL, self.conditions.delay);
        self.command("change", if is_cut { &cut } else { &self.conditions })
    }

    fn command(&self, verb: &str, conditions: &Conditions) -> String {
        let Self {
            device,
            handle,
            parent,
            limit,
            ..
        } = self;
        let share = |fraction: f64| format!("{:.9}%", 100.0 * fraction);
        let time = |span: Span| format!("{}us", span.0.as_micros());
        let loss = match conditions.bursts() {
            None => format!("random {}", share(conditions.loss.fraction())),
            Some(c) => {
                let chances = [c.enter, c.leave, c.burst_loss, c.calm_loss].map(share);
                format!("gemodel {}", chances.join(" "))
            }
        };
        let [delay, jitter] = [conditions.delay, conditions.jitter].map(time);
        let [reorder, duplicate] =
            [conditions.reorder, conditions.duplicate].map(|p| share(p.fraction()));
        format!(
            "qdisc {verb} dev {device} {parent} handle {handle} netem limit {limit} \
             delay {delay} {jitter} loss {loss} reorder {reorder} duplicate {duplicate}"
        )
    }
}

pub(super) fn plan(segments: &[Segment], impairment: &Impairment) -> Plan {
    let (mut plan, mut uplinks) = (Plan::default(), BTreeSet::new());
    for (port, segment) in ports(segments).filter(|(_, s)| s.carrier == Carrier::Netem) {
        plan.impair_what_reaches(port, segment, impairment);
        let capacity = impairment.capacity(port.host.into());
        let Some(rate) = capacity.bandwidth.bits_per_second() else {
            continue;
        };
        let (uplink, device) = (format!("{UPLINK}{}", port.host), port.switch_interface());
        if uplinks.insert(port.host) {
            let (frame, bytes_in) = (u64::from(segment.mtu) + 14, |s: f64| {
                (rate as f64 / 8.0 * s) as u64
            });
            // Enough for a timer that is a little late, or the bucket would lose that time.
            let burst = (2 * frame).max(bytes_in(250e-6));
            let wait = impairment.longest_wait(port.host.into());
            let limit = (frame + bytes_in(wait.as_secs_f64())).min(i32::MAX as u64);
            plan.devices
                .push(format!("link add {uplink} up mtu {} type ifb", segment.mtu));
            plan.add_root(
                &uplink,
                &format!("tbf rate {rate}bit burst {burst} limit {limit}"),
            );
        }
        plan.install.extend([
            format!("qdisc add dev {device} ingress"),
            format!(
                "filter add dev {device} parent ffff: protocol ip u32 match u32 0 0 \
                 action mirred egress redirect dev {uplink}"
            ),
        ]);
        plan.remove.push(format!("qdisc del dev {device} ingress"));
    }
    plan
}

impl Plan {
    fn add_root(&mut self, device: &str, qdisc: &str) {
        self.install
            .push(format!("qdisc add dev {device} root handle 1: {qdisc}"));
        self.remove.push(format!("qdisc del dev {device} root"));
    }

    pub fn add_link(&mut self, link: Link) {
        self.install.push(link.command("add", &link.conditions));
        self.links.push(link);
    }

    fn impair_what_reaches(&mut self, to: Port, segment: &Segment, impairment: &Impairment) {
        let senders = (0..segment.hosts).filter(|host| *host != to.host);
        let senders: Vec<_> = senders.map(|host| Port { host, ..to }).collect();
        let class = |from: &Port| 2 + u16::from(from.host);
        let own_link = |from: &Port| Link::new(&[*from], to, Some(class(from)), impairment);
        let links: Vec<_> = senders.iter().map(own_link).collect();
        let Some(first) = links.first() else {
            return;
        };
        let is_like_first =
            |link: &Link| (link.conditions, &link.outages) == (first.conditions, &first.outages);
        let device = to.switch_interface();
        if links.iter().all(is_like_first) && first.conditions.bursts().is_none() {
            self.add_link(Link::new(&senders, to, None, impairment));
            self.remove.push(format!("qdisc del dev {device} root"));
            return;
        }
        // htb only sorts here: its rate is out of reach.
        self.add_root(&device, "htb");
        for (from, link) in senders.iter().zip(links) {
            let (class, address) = (class(from), from.address());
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
