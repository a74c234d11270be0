//! Both ends go by the clock, so messages need no header and any size can be measured.

use std::{
    io,
    ops::Range,
    sync::atomic::AtomicBool,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use bytes::Bytes;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};
use transports::{Clock, Protocol, Transport};
use transports_sim::{Cpu, Phases, Role};

use super::channel::{Baseline, Channel};
use crate::{
    LabError, Launcher,
    netlab::{
        self, AbortReason, Backend, LabSpec, Latencies, LatencyRecorder, NodeEnv, NodeRole,
        Readings, Record, RoleSpec, Subnet,
    },
};

/// How long beyond the RTT a ping over plain UDP is waited for, and what each byte adds to that.
const LOSS_TIMEOUT: Duration = Duration::from_millis(20);
const LOSS_TIMEOUT_PER_BYTE: Duration = Duration::from_nanos(100);
/// How long one poll may last, so that the node still hears its runner.
const POLL_BUDGET: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Ping {
    /// `None` is the transport under test.
    pub baseline: Option<Baseline>,
    pub size: usize,
    /// Of each of the two measurements.
    pub duration: Duration,
    pub max_rtt: Duration,
    /// In virtual time: what it costs to send or read a message, in microseconds.
    pub message_us: f64,
}

impl Ping {
    /// Runs between hosts 0 and 1 of `spec`. `None` if it is interrupted.
    pub fn run(
        self,
        mut spec: LabSpec,
        launcher: &Launcher,
        interrupt: &AtomicBool,
    ) -> Result<Option<Record>, LabError> {
        if spec.backend == Backend::Sim {
            refuse!("the sim backend runs consensus alone, and no benchmark; uml does");
        }
        let now = Instant::now();
        spec.warmup = Duration::ZERO;
        spec.duration = self.phases(now)[1].end - now;
        let mut record = Record::new(spec);
        let ends = [self, self];
        netlab::run(&mut record, &ends, launcher, interrupt, &mut |_, _| {})?;
        match &record.aborted {
            None => Ok(Some(record)),
            Some(AbortReason::Interrupted) => Ok(None),
            Some(AbortReason::Failed(cause)) => Err(LabError::Failed(cause.clone())),
        }
    }

    /// The measured times of pinging and of streaming. Each follows a warm-up, in which links fill
    /// and congestion windows open.
    fn phases(&self, start: Instant) -> [Range<Instant>; 2] {
        let after = |from: Instant, rtts: u32| {
            let begin = from + self.duration / 4 + rtts * self.max_rtt;
            begin..begin + self.duration
        };
        let pings = after(start, 12);
        // Slow start overfills the queue, and a stream takes as long again to recover from that.
        let stream = after(pings.end, 40);
        [pings, stream]
    }
}

impl RoleSpec for Ping {
    const WORKLOAD: &str = "ping";

    fn build(&self, env: &mut NodeEnv<'_>) -> Result<Box<dyn NodeRole>, LabError> {
        pin_to_core(env.host.into())?;
        let loss_timeout = LOSS_TIMEOUT + LOSS_TIMEOUT_PER_BYTE * self.size as u32 + self.max_rtt;
        let is_first = env.host == 0;
        Ok(Box::new(PingRole {
            spec: *self,
            channel: Channel::open(env, self.baseline, self.size)?,
            clock: env.platform.clock()?,
            cpu: env.platform.cpu(),
            message: vec![0; self.size].into(),
            loss_timeout: (env.spec.transport.protocol == Protocol::Udp).then_some(loss_timeout),
            phases: None,
            is_first,
            has_to_send: is_first,
            sent_at: None,
            rtts: LatencyRecorder::default(),
            readings: PingReadings::default(),
        }))
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct PingReadings {
    pub lost: u64,
    /// How long the last ping had waited when pinging ended.
    pub last_wait: Duration,
    pub streamed: u64,
}

struct PingRole {
    spec: Ping,
    channel: Channel,
    clock: Box<dyn Clock>,
    cpu: Option<Cpu>,
    message: Bytes,
    /// Only where the transport does not retransmit.
    loss_timeout: Option<Duration>,
    phases: Option<[Range<Instant>; 2]>,
    is_first: bool,
    /// Whether a ping or its echo is due.
    has_to_send: bool,
    sent_at: Option<Instant>,
    rtts: LatencyRecorder,
    readings: PingReadings,
}

impl PingRole {
    /// Sends the message that is due, if any, and reads the next.
    fn exchange(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.has_to_send {
            ready!(self.channel.poll_send(cx, &self.message))?;
            self.has_to_send = false;
        }
        ready!(self.channel.poll_receive(cx))?;
        self.has_to_send = true;
        Poll::Ready(Ok(()))
    }

    fn ping(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        measured: &Range<Instant>,
    ) -> Poll<io::Result<()>> {
        let sent_at = *self.sent_at.get_or_insert(now);
        if self.exchange(cx)?.is_ready() {
            let now = self.clock.now();
            if measured.contains(&now) {
                self.rtts.record(Duration::ZERO, now - sent_at);
            }
        } else if self
            .loss_deadline()
            .is_some_and(|at| at <= self.clock.now())
        {
            self.readings.lost += u64::from(measured.contains(&now));
            self.has_to_send = true;
        } else {
            return Poll::Pending;
        }
        self.sent_at = None;
        Poll::Ready(Ok(()))
    }

    fn loss_deadline(&self) -> Option<Instant> {
        Some(self.sent_at? + self.loss_timeout?)
    }

    fn stream(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        measured: &Range<Instant>,
    ) -> Poll<io::Result<()>> {
        if let Some(sent_at) = self.sent_at.take() {
            self.readings.last_wait = now - sent_at;
        }
        if self.is_first {
            return self.channel.poll_send(cx, &self.message);
        }
        ready!(self.channel.poll_receive(cx))?;
        self.readings.streamed += u64::from(measured.contains(&self.clock.now()));
        Poll::Ready(Ok(()))
    }
}

impl Role for PingRole {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let Some([pings, stream]) = self.phases.clone() else {
            // The first ping may overtake the command to start.
            while matches!(self.channel, Channel::Lab { .. })
                && self.channel.poll_receive(cx)?.is_ready()
            {
                self.has_to_send = true;
            }
            return Ok(());
        };
        let mut now = self.clock.now();
        let yield_at = now + POLL_BUDGET;
        while now < yield_at {
            let step = if now >= pings.end {
                self.stream(cx, now, &stream)
            } else if self.is_first {
                self.ping(cx, now, &pings)
            } else {
                self.exchange(cx)
            };
            if step?.is_pending() {
                let deadline = self.loss_deadline().unwrap_or(pings.end).min(pings.end);
                let deadline = (now < pings.end).then_some(deadline);
                return self.clock.wake_at(cx, deadline);
            }
            if let Some(cpu) = &self.cpu {
                cpu.charge(self.spec.message_us);
            }
            now = self.clock.now();
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    fn is_linked(&self) -> bool {
        match self.channel {
            Channel::Lab { is_linked, .. } => is_linked,
            Channel::RawTcp { .. } | Channel::RawUdp { .. } => true,
        }
    }

    fn start(&mut self, phases: &Phases) -> io::Result<()> {
        self.phases = Some(self.spec.phases(phases.start));
        Ok(())
    }
}

impl NodeRole for PingRole {
    fn transport(&mut self, subnet: Subnet) -> Option<&mut dyn Transport> {
        match (&mut self.channel, subnet) {
            (Channel::Lab { transport, .. }, Subnet::Replicas) => Some(&mut **transport),
            _ => None,
        }
    }

    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        Ok(Readings::of_workload(&self.readings)?)
    }

    fn is_read_each_second(&self) -> bool {
        false
    }

    fn latencies(&self) -> Option<Latencies> {
        Some(self.rtts.latencies())
    }
}

/// Two ends that share a core have another RTT than two that do not, and the scheduler would decide
/// that anew for each row.
fn pin_to_core(index: usize) -> io::Result<()> {
    let allowed = sched_getaffinity(None)?;
    let mut cores = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core));
    if let Some(core) = cores.nth(index) {
        let mut own = CpuSet::new();
        own.set(core);
        sched_setaffinity(None, &own)?;
    }
    Ok(())
}
