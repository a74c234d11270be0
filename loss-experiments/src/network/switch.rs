//! The `switch` backend: forwards frames between the ports of a segment, through the link model.
//!
//! Packets queue here and not at the sender, whose kernel would tell TCP when the queue is full.

use std::{
    io,
    task::Context,
    time::{Duration, Instant, SystemTime},
};

use hdrhistogram::Histogram;
use transports::{
    Clock, PeerId, Timer,
    link::{Capacity, Conditions, DelayLine, Fate, Uplink},
};

use super::{
    Carrier, Forwarder, ForwarderCounters, Impairment, Port, Segment,
    layout::ports,
    ring::{Frame, Ring},
};
use crate::{LabError, recording::Sighting};

/// The most frames that are taken in before those that are due go out.
const TURN_FRAMES: usize = 64;

/// The userspace switch. It works while [`Forwarder::turn`] is called.
pub struct Switch {
    ring: Ring,
    arp: Ring,
    segments: Vec<Segment>,
    impairment: Impairment,
    /// By host, whose ports share it.
    uplinks: Vec<Uplink>,
    delayed: DelayLine<(Port, Instant, Vec<u8>)>,
    last_arrival: Instant,
    timer: Timer,
    watcher: Option<Watcher>,
    outlet: Outlet,
}

/// Is shown each IP packet that enters the network.
pub type Watcher = Box<dyn FnMut(Sighting<'_>) + Send>;

/// Sends frames on, and notes how that went.
struct Outlet {
    measured_from: Instant,
    lateness_nanos: Histogram<u64>,
    drops: u64,
}

impl Outlet {
    fn send(&mut self, ring: &Ring, to: Port, due: Instant, frame: &[u8]) {
        if due >= self.measured_from {
            self.lateness_nanos
                .saturating_record(due.elapsed().as_nanos() as u64);
        }
        self.drops += u64::from(ring.send(to.index(), frame).is_err());
    }
}

impl Switch {
    /// Opens the ports with perfect links, from inside the switch's namespace and on a tokio runtime.
    pub fn open(segments: &[Segment]) -> io::Result<Self> {
        Self::watched(segments, None, false)
    }

    /// The same with a `watcher`, which with `sees_bridges` sees what a bridge carries too.
    pub fn watched(
        segments: &[Segment],
        watcher: Option<Watcher>,
        sees_bridges: bool,
    ) -> io::Result<Self> {
        let ethertype = if sees_bridges {
            libc::ETH_P_ALL
        } else {
            libc::ETH_P_IP
        };
        let hosts = segments
            .iter()
            .map(|segment| u16::from(segment.hosts))
            .max()
            .unwrap_or(0);
        let mtu = segments
            .iter()
            .map(|segment| segment.mtu)
            .max()
            .unwrap_or(0);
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
            delayed: DelayLine::default(),
            last_arrival: Instant::now(),
            timer: Timer::new()?,
            watcher,
            outlet: Outlet {
                measured_from: Instant::now(),
                lateness_nanos: Histogram::new_with_max(1 << 42, 2).map_err(io::Error::other)?,
                drops: 0,
            },
        })
    }

    /// Subjects all further frames to what holds of `impairment` while links come up.
    pub fn set_impairment(&mut self, impairment: &Impairment) {
        for (host, uplink) in (0..).zip(&mut self.uplinks) {
            *uplink = impairment.linking_uplink(host);
        }
        self.impairment = impairment.clone();
    }

    /// Only DPDK asks, since kernels have static neighbours. ARP is neither impaired nor counted.
    fn flood_arp(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while self.arp.poll_arrival(cx)?.is_ready() {}
        let flood = |ring: &Ring, frame: Frame<'_>| {
            let (from, to) = ends(&frame);
            let is_wanted = |port: &Port| {
                from.is_some_and(|from| from.segment == port.segment && from != *port)
                    && to.is_none_or(|to| to == *port)
            };
            for port in ports(&self.segments)
                .map(|(port, _)| port)
                .filter(is_wanted)
            {
                // Whoever gets no answer asks again.
                let _ = ring.send(port.index(), frame.bytes);
            }
        };
        if (0..TURN_FRAMES).all(|_| self.arp.receive(flood)) {
            cx.waker().wake_by_ref();
        }
        Ok(())
    }

    /// Decides the fate of the next frame in the ring. False if there is none.
    fn take_in(&mut self, (now, wall_now): (Instant, SystemTime)) -> bool {
        self.ring.receive(|ring, frame| {
            let (Some(from), Some(to)) = ends(&frame) else {
                return;
            };
            let (segment, is_ip) = (
                self.segments[usize::from(from.segment)],
                frame.bytes.get(12..14) == Some(&[8, 0]),
            );
            if !is_ip || from.segment != to.segment || to.host >= segment.hosts {
                return;
            }
            let mut show = |fate| {
                let sighting = Sighting {
                    at: frame.arrived,
                    from,
                    to,
                    fate,
                    is_bare: false,
                    bytes: frame.bytes,
                };
                self.watcher
                    .iter_mut()
                    .for_each(|watcher| watcher(sighting));
            };
            if segment.carrier != Carrier::Switch {
                return show(None);
            }
            // From the kernel's timestamp, so that time in the ring is part of the delay. The two
            // clocks are not read at one moment, which must not reorder frames.
            self.last_arrival =
                self.last_arrival
                    .max(match wall_now.duration_since(frame.arrived) {
                        Ok(age) => now.checked_sub(age).unwrap_or(now),
                        Err(later) => Instant::now().min(now + later.duration()),
                    });
            let (uplink, length) = (&mut self.uplinks[usize::from(from.host)], frame.bytes.len());
            let fate = uplink.admit(PeerId(to.host.into()), length, self.last_arrival);
            show(Some(fate));
            let Fate::Arrives { after, copies } = fate else {
                return;
            };
            for due in std::iter::repeat_n(self.last_arrival + after, copies) {
                let overtakes = self.delayed.deadline().is_some_and(|next| next <= due);
                if after.is_zero() && !overtakes {
                    self.outlet.send(ring, to, due, frame.bytes);
                } else if !self
                    .delayed
                    .push(due, (to, due, frame.bytes.to_vec()), length)
                {
                    self.outlet.drops += 1;
                }
            }
        })
    }
}

/// The port that a frame came through, and the one that it is addressed to.
fn ends(frame: &Frame<'_>) -> (Option<Port>, Option<Port>) {
    (
        Port::of_index(frame.interface),
        frame.bytes.get(..6).and_then(Port::of_mac),
    )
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
        }
        self.outlet.measured_from = measured_from;
        self.outlet.lateness_nanos.reset();
    }

    fn turn(&mut self, cx: &mut Context<'_>) -> Result<(), LabError> {
        // Before the ring is read, so that a frame that comes after that wakes the task.
        while self.ring.poll_arrival(cx)?.is_ready() {}
        self.flood_arp(cx)?;
        let clocks = (Instant::now(), SystemTime::now());
        if (0..TURN_FRAMES).all(|_| self.take_in(clocks)) {
            cx.waker().wake_by_ref();
        }
        let now = Instant::now();
        while let Some((to, due, frame)) = self.delayed.pop_due(now) {
            self.outlet.send(&self.ring, to, due, &frame);
        }
        Ok(self.timer.wake_at(cx, self.delayed.deadline())?)
    }

    fn counters(&mut self) -> Result<ForwarderCounters, LabError> {
        self.outlet.drops += self.ring.take_overflows()?;
        let nanos = &self.outlet.lateness_nanos;
        let at = |quantile| Duration::from_nanos(nanos.value_at_quantile(quantile));
        Ok(ForwarderCounters {
            links: self.uplinks.iter().map(Uplink::tally).sum(),
            buffer_drops: self.outlet.drops,
            outage_lateness: Duration::ZERO,
            lateness: (!nanos.is_empty()).then(|| [0.5, 0.99, 1.0].map(at)),
        })
    }
}
