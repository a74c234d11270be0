//! The two ends of a transport benchmark. The first pings and then streams; the second echoes and
//! then counts. Both go by the clock, so messages need no header and any size can be measured.

use std::{
    io,
    ops::Range,
    time::{Duration, Instant},
};

use bytes::Bytes;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use transports::Protocol;

use super::{
    Harness,
    control::{Report, Seat},
    pipe::Pipe,
};
use crate::{LabError, RunConfig, bench::transport::Trial, result::LatencyRecorder};

/// Beyond the round trip, how long a ping that nobody will resend is waited for: so long, and a
/// little more for each byte.
const LOST_AFTER: (Duration, Duration) = (Duration::from_millis(20), Duration::from_nanos(100));

pub(super) async fn serve(
    harness: &mut Harness<'_>,
    config: &RunConfig,
    trial: Trial,
    seat: &Seat,
) -> Result<(), LabError> {
    take_own_core(seat.id.0.into())?;
    let (mut pipe, start) = match trial.baseline {
        Some(baseline) => Pipe::raw(harness, baseline, trial.size, seat).await?,
        None => Pipe::lab(harness, config, seat).await?,
    };
    let [pings, stream] = trial.phases(start);
    let message = Bytes::from(vec![0; trial.size]);
    if seat.id.0 == 0 {
        let patience = (config.proto == Protocol::Udp)
            .then(|| LOST_AFTER.0 + LOST_AFTER.1 * trial.size as u32 + trial.longest_round_trip);
        harness.report(&ping(&mut pipe, &message, &pings, patience).await?)?;
        while Instant::now() < stream.end {
            pipe.send(&message, stream.end).await?;
        }
    } else {
        if pipe.has_missed_a_message() {
            pipe.send(&message, pings.end).await?;
        }
        while pipe.receive(pings.end).await? && Instant::now() < pings.end {
            pipe.send(&message, pings.end).await?;
        }
        harness.report(&Report::Streamed(count(&mut pipe, &stream).await?))?;
    }
    std::future::pending().await
}

/// Two ends that share a core have another round trip than two that do not, and the scheduler
/// would decide that anew for each row.
fn take_own_core(index: usize) -> io::Result<()> {
    let (allowed, mut own) = (sched_getaffinity(None)?, CpuSet::new());
    if let Some(core) = (0..CpuSet::MAX_CPU)
        .filter(|core| allowed.is_set(*core))
        .nth(index)
    {
        own.set(core);
        sched_setaffinity(None, &own)?;
    }
    Ok(())
}

async fn ping(
    pipe: &mut Pipe,
    message: &Bytes,
    measured: &Range<Instant>,
    patience: Option<Duration>,
) -> io::Result<Report> {
    let (mut lost, mut last_wait) = (0, Duration::ZERO);
    let (mut recorder, mut sent) = (LatencyRecorder::default(), Instant::now());
    while sent < measured.end {
        let deadline = patience.map_or(measured.end, |patience| measured.end.min(sent + patience));
        pipe.send(message, deadline).await?;
        let is_answered = pipe.receive(deadline).await?;
        let now = Instant::now();
        if is_answered && measured.contains(&now) {
            recorder.record(Duration::ZERO, now - sent);
        } else if now >= measured.end {
            last_wait = now - sent;
        } else if !is_answered && now >= measured.start {
            lost += 1;
        }
        sent = now;
    }
    Ok(Report::RoundTrips {
        answered: recorder.latencies(),
        lost,
        last_wait,
    })
}

async fn count(pipe: &mut Pipe, measured: &Range<Instant>) -> io::Result<u64> {
    let mut count = 0;
    while pipe.receive(measured.end).await? {
        match Instant::now() {
            now if now >= measured.end => break,
            now => count += u64::from(now >= measured.start),
        }
    }
    Ok(count)
}
