//! The `switch` backend: forwards frames between the ports of a segment, through the link model.
//!
//! Packets queue here and not at the sender, whose kernel would tell TCP when the queue is full.

use std::{
    io,
    task::Context,
    time::{Duration, Instant, SystemTime},
};

use hdrhistogram::Histogram;
use tracing::{debug, info};
use transports::{
    Clock, PeerId, Timer,
    link::{Bottleneck, Capacity, Conditions, DelayLine, Fate, Impairment, LinkStats, Uplink},
};

use super::{
    CapturedPacket, Carrier, Forwarder, ForwarderCounters, Port, Segment,
    layout::{host_count, ports},
    ring::{Frame, Ring},
};
use crate::LabError;

/// The maximum number of frames that one poll receives before it sends those that are due.
const POLL_BUDGET: usize = 64;

/// The userspace switch. It forwards while [`Forwarder::poll`] is called.
pub struct Switch {
    ring: Ring,
    arp: Ring,
    segments: Vec<Segment>,
    impairment: Impairment,
    /// By host number. A host's ports share its uplink.
    uplinks: Vec<Uplink>,
    /// Likewise, for the hosts whose downlink is limited.
    downlinks: Vec<Option<Bottleneck>>,
    downlink_drops: u64,
    delayed: DelayLine<Delayed>,
    last_arrival: Instant,
    /// Recordings tell a link's packets apart by their times, so no two get the same.
    last_timestamp: SystemTime,
    timer: Timer,
    observer: Option<PacketObserver>,
    /// Is told of each packet that reaches a limited downlink.
    pub(crate) downlink_observer: Option<DownlinkObserver>,
    egress: Egress,
}

/// Is called with the sender and the receiver of a packet, the time at which it entered, and for how
/// long the downlink held it, unless that dropped it.
type DownlinkObserver = Box<dyn FnMut(u16, u16, SystemTime, Option<Duration>) + Send>;

struct Delayed {
    to: Port,
    due: Instant,
    frame: Vec<u8>,
    /// Its sender and timestamp, while it has yet to pass a downlink.
    origin: Option<(Port, SystemTime)>,
}

/// Is called with each IP packet that enters the network.
pub type PacketObserver = Box<dyn FnMut(CapturedPacket<'_>) + Send>;

/// Sends frames, and counts their lateness and the drops that the link model did not ask for.
struct Egress {
    measured_from: Instant,
    lateness_nanos: Histogram<u64>,
    drops: u64,
}

impl Egress {
    fn hold(&mut self, line: &mut DelayLine<Delayed>, delayed: Delayed) {
        let to = delayed.to.host;
        let length = delayed.frame.len();
        if !line.push(delayed.due, delayed, length) {
            debug!(to, "dropped a frame, since the delay line is full");
            self.drops += 1;
        }
    }

    fn send(&mut self, ring: &Ring, to: Port, due: Instant, frame: &[u8]) {
        if due >= self.measured_from {
            self.lateness_nanos
                .saturating_record(due.elapsed().as_nanos() as u64);
        }
        if let Err(error) = ring.send(to.index(), frame) {
            debug!(to = to.host, %error, "dropped a frame that its port refused");
            self.drops += 1;
        }
    }
}

impl Switch {
    /// Opens the ports with perfect links, from inside the switch's namespace and on a tokio runtime.
    /// With `sees_bridges`, the `observer` sees bridged segments too.
    pub fn with_observer(
        segments: &[Segment],
        observer: Option<PacketObserver>,
        sees_bridges: bool,
    ) -> io::Result<Self> {
        let ethertype = if sees_bridges {
            libc::ETH_P_ALL
        } else {
            libc::ETH_P_IP
        };
        let hosts = u16::from(host_count(segments));
        let mtu = segments.iter().map(|it| it.mtu).max().unwrap_or(0);
        info!(hosts, mtu, "starting the switch");
        let perfect = |from| {
            let links = (0..hosts).map(|to| (PeerId(to), Conditions::default()));
            Uplink::new(0, PeerId(from), Capacity::default(), links)
        };
        Ok(Self {
            ring: Ring::open(ethertype as u16, 32 << 20, mtu)?,
            arp: Ring::open(libc::ETH_P_ARP as u16, 1 << 20, 128)?,
            segments: segments.to_vec(),
            impairment: Impairment::default(),
            uplinks: (0..hosts).map(perfect).collect(),
            downlinks: vec![None; hosts.into()],
            downlink_drops: 0,
            downlink_observer: None,
            last_timestamp: SystemTime::UNIX_EPOCH,
            delayed: DelayLine::default(),
            last_arrival: Instant::now(),
            timer: Timer::new()?,
            observer,
            egress: Egress {
                measured_from: Instant::now(),
                lateness_nanos: Histogram::new_with_max(1 << 42, 2).map_err(io::Error::other)?,
                drops: 0,
            },
        })
    }

    /// Applies the delay and bandwidth of `impairment`. The rest waits for [`Forwarder::begin_loss`].
    pub fn set_impairment(&mut self, impairment: &Impairment) {
        for (host, uplink) in (0..).zip(&mut self.uplinks) {
            *uplink = impairment.linking_uplink(host);
            self.downlinks[usize::from(host)] = impairment.downlink(host);
        }
        self.impairment = impairment.clone();
    }

    /// Only DPDK sends ARP, since the kernels have static neighbours. ARP is neither impaired nor counted.
    fn flood_arp(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while self.arp.poll_arrival(cx)?.is_ready() {}
        let flood = |ring: &Ring, frame: Frame<'_>| {
            let (Some(from), to) = ends(&frame) else {
                return;
            };
            for (port, _) in ports(&self.segments) {
                if port.segment == from.segment && port != from && to.is_none_or(|to| to == port) {
                    // ARP repeats a request that gets no answer.
                    let _ = ring.send(port.index(), frame.bytes);
                }
            }
        };
        if (0..POLL_BUDGET).all(|_| self.arp.receive(flood)) {
            cx.waker().wake_by_ref();
        }
        Ok(())
    }

    /// Passes the next frame in the ring through the link model. Returns false if there is none.
    fn receive(&mut self, now: Instant, wall_now: SystemTime) -> bool {
        self.ring.receive(|ring, frame| {
            let (Some(from), Some(to)) = ends(&frame) else {
                return;
            };
            let segment = self.segments[usize::from(from.segment)];
            let is_ipv4 = frame.bytes.get(12..14) == Some(&[8, 0]);
            if !is_ipv4 || from.segment != to.segment || to.host >= segment.hosts {
                return;
            }
            let timestamp = frame
                .arrived
                .max(self.last_timestamp + Duration::from_nanos(1));
            self.last_timestamp = timestamp;
            let mut observe = |fate| {
                if let Some(observer) = &mut self.observer {
                    observer(CapturedPacket {
                        at: timestamp,
                        from,
                        to,
                        fate,
                        is_udp_payload: false,
                        bytes: frame.bytes,
                    });
                }
            };
            if segment.carrier != Carrier::Switch {
                observe(None);
                return;
            }
            // The kernel's timestamp counts, so that time in the ring is part of the delay.
            let arrival = match wall_now.duration_since(frame.arrived) {
                Ok(age) => now.checked_sub(age).unwrap_or(now),
                Err(later) => Instant::now().min(now + later.duration()),
            };
            // The two clocks are not read at the same moment, which must not reorder frames.
            self.last_arrival = self.last_arrival.max(arrival);
            let length = frame.bytes.len();
            let uplink = &mut self.uplinks[usize::from(from.host)];
            let fate = uplink.admit(PeerId(to.host.into()), length, self.last_arrival);
            observe(Some(fate));
            let Fate::Arrives { after, copies } = fate else {
                return;
            };
            let due = self.last_arrival + after;
            let has_downlink = self.downlinks[usize::from(to.host)].is_some();
            for _ in 0..copies {
                let overtakes = self.delayed.deadline().is_some_and(|next| next <= due);
                if after.is_zero() && !overtakes && !has_downlink {
                    self.egress.send(ring, to, due, frame.bytes);
                    continue;
                }
                let delayed = Delayed {
                    to,
                    due,
                    frame: frame.bytes.to_vec(),
                    origin: has_downlink.then_some((from, timestamp)),
                };
                self.egress.hold(&mut self.delayed, delayed);
            }
        })
    }

    /// Sends a frame that is due, or first has it wait for its receiver's downlink.
    fn release(&mut self, mut delayed: Delayed) {
        let to = delayed.to;
        let downlink = self.downlinks[usize::from(to.host)].as_mut();
        let Some((downlink, (from, timestamp))) = downlink.zip(delayed.origin.take()) else {
            return self
                .egress
                .send(&self.ring, to, delayed.due, &delayed.frame);
        };
        let passed = downlink.admit(delayed.frame.len(), delayed.due);
        if let Some(observer) = &mut self.downlink_observer {
            let wait = passed.map(|at| at - delayed.due);
            observer(from.host.into(), to.host.into(), timestamp, wait);
        }
        if let Some(due) = passed {
            return self
                .egress
                .hold(&mut self.delayed, Delayed { due, ..delayed });
        }
        debug!(
            from = from.host,
            to = to.host,
            "packet dropped at a downlink"
        );
        self.downlink_drops += 1;
    }
}

/// The port that a frame came through, and the one that it is addressed to.
fn ends(frame: &Frame<'_>) -> (Option<Port>, Option<Port>) {
    let from = Port::from_index(frame.interface);
    let to = frame.bytes.get(..6).and_then(Port::from_mac);
    (from, to)
}

impl Forwarder for Switch {
    fn begin_loss(&mut self) -> Result<(), LabError> {
        for (host, uplink) in (0..).zip(&mut self.uplinks) {
            let linking = std::mem::replace(uplink, self.impairment.uplink(host));
            uplink.continue_from(&linking);
        }
        Ok(())
    }

    fn start(&mut self, start: Instant, measured_from: Instant) {
        for (host, uplink) in (0..).zip(&mut self.uplinks) {
            self.impairment.schedule(host, uplink, start);
            if let Some(downlink) = &mut self.downlinks[usize::from(host)] {
                self.impairment.schedule_downlink(host, downlink, start);
            }
        }
        self.egress.measured_from = measured_from;
        self.egress.lateness_nanos.reset();
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Result<(), LabError> {
        // Before the ring is read, so that a frame that comes after that wakes the task.
        while self.ring.poll_arrival(cx)?.is_ready() {}
        self.flood_arp(cx)?;
        let now = Instant::now();
        let wall_now = SystemTime::now();
        if (0..POLL_BUDGET).all(|_| self.receive(now, wall_now)) {
            cx.waker().wake_by_ref();
        }
        let now = Instant::now();
        while let Some(delayed) = self.delayed.pop_due(now) {
            self.release(delayed);
        }
        Ok(self.timer.wake_at(cx, self.delayed.deadline())?)
    }

    fn counters(&mut self) -> Result<ForwarderCounters, LabError> {
        self.egress.drops += self.ring.take_overflows()?;
        let nanos = &self.egress.lateness_nanos;
        let at = |quantile| Duration::from_nanos(nanos.value_at_quantile(quantile));
        let mut links: LinkStats = self.uplinks.iter().map(Uplink::stats).sum();
        links.overflowed_downlink = self.downlink_drops;
        Ok(ForwarderCounters {
            links,
            buffer_drops: self.egress.drops,
            outage_lateness: Duration::ZERO,
            lateness: (!nanos.is_empty()).then(|| [0.5, 0.99, 1.0].map(at)),
        })
    }
}
