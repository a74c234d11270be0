//! Takes a role through a run: link, warm up, measure, suffer the faults, and report.

use std::{
    future::poll_fn,
    io::{self, Write},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use rustix::process::{Signal, getpid, kill_process};
use tokio::sync::mpsc::UnboundedReceiver;
use transports::{Clock, Timer};

use super::{
    Role, Schedule,
    control::{Addresses, Directory, Order, Report, Sample, write_line},
    usage::Usage,
};
use crate::{
    Fault, LabError, RunConfig,
    recording::{
        Kind, Luggage, Recorder,
        trace::{Event, What},
    },
};

/// A turn that takes longer is traced.
pub(crate) const LONG_TURN: Duration = Duration::from_millis(2);

pub(super) struct Harness<'a> {
    orders: UnboundedReceiver<Order>,
    output: &'a mut dyn Write,
    timer: Timer,
    pub recorder: Recorder,
    /// `None` for all but nodes.
    host: Option<u16>,
    luggage: Option<Luggage>,
    /// The end of the last pause that was traced.
    paused_until: Option<Instant>,
}

fn out_of_turn() -> LabError {
    LabError::Failed("an order came out of turn".to_owned())
}

impl<'a> Harness<'a> {
    pub fn new(
        orders: UnboundedReceiver<Order>,
        output: &'a mut dyn Write,
        recorder: Recorder,
        host: Option<u16>,
        luggage: Option<Luggage>,
    ) -> io::Result<Self> {
        let timer = Timer::new()?;
        Ok(Self {
            orders,
            output,
            timer,
            recorder,
            host,
            luggage,
            paused_until: None,
        })
    }

    pub fn report(&mut self, report: &Report) -> io::Result<()> {
        write_line(&mut self.output, report)
    }

    fn say_last(&mut self, last_word: &Report) -> io::Result<()> {
        self.recorder.flush();
        if let Some(luggage) = self.luggage.take() {
            luggage.hand_in(|kind, text| self.report(&Report::Recorded(kind, text)))?;
        }
        self.report(last_word)
    }

    /// Tells the runner where this node is, and learns where the others are.
    pub async fn exchange(&mut self, own: Addresses) -> Result<Directory, LabError> {
        self.report(&Report::Bound(own))?;
        match self.orders.recv().await {
            Some(Order::Join(directory)) => Ok(directory),
            _ => Err(out_of_turn()),
        }
    }

    /// Calls `turn` until the runner says that all nodes are linked.
    pub async fn until_told_to_impair(
        &mut self,
        mut turn: impl FnMut(&mut Context<'_>) -> Result<(), LabError>,
    ) -> Result<(), LabError> {
        poll_fn(|cx| match self.orders.poll_recv(cx) {
            Poll::Ready(Some(Order::Impair)) => Poll::Ready(Ok(())),
            Poll::Ready(_) => Poll::Ready(Err(out_of_turn())),
            Poll::Pending => {
                turn(cx).map_or_else(|error| Poll::Ready(Err(error)), |()| Poll::Pending)
            }
        })
        .await
    }

    pub async fn run(
        &mut self,
        mut role: impl Role,
        config: &RunConfig,
        faults: impl IntoIterator<Item = &Fault>,
    ) -> Result<(), LabError> {
        let start = self
            .link(|cx| {
                role.turn(cx)?;
                Ok(role.is_linked().then(|| Report::Linked(role.effective())))
            })
            .await?;
        let schedule = Schedule::new(start, config, faults.into_iter());
        role.start(start, schedule.measured_from..schedule.end)?;

        let (mut due, mut stopped) = (start, false);
        loop {
            let is_last = stopped || due == schedule.end;
            if is_last || due == schedule.measured_from || role.has_series() {
                self.report_progress(&mut role, &schedule)?;
            }
            if is_last {
                break;
            }
            due = schedule.report_after(due);
            stopped = self.work_until(&mut role, &schedule, due).await?;
        }
        if schedule.crashes && !stopped {
            self.trace(What::Crashed, Duration::ZERO);
            self.say_last(&Report::Crashing)?;
            kill_process(getpid(), Signal::KILL).map_err(io::Error::from)?;
        }
        self.say_last(&Report::Finished(role.latencies()))?;
        // The links stay open until the runner ends all processes, so that none counts a reset.
        std::future::pending().await
    }

    /// Calls `turn`, which gives a report once all links are up, until the runner says when to start.
    pub async fn link(
        &mut self,
        mut turn: impl FnMut(&mut Context<'_>) -> io::Result<Option<Report>>,
    ) -> Result<Instant, LabError> {
        let mut has_reported = false;
        let order = poll_fn(|cx| {
            if let Poll::Ready(order) = self.orders.poll_recv(cx) {
                return Poll::Ready(io::Result::Ok(order));
            }
            if let Some(linked) = turn(cx)?.filter(|_| !has_reported) {
                has_reported = true;
                self.report(&linked)?;
            }
            Poll::Pending
        });
        let Some(Order::Start(at)) = order.await? else {
            return Err(out_of_turn());
        };
        let now = Instant::now();
        Ok(match self.recorder.now().duration_since(at) {
            Ok(ago) => now.checked_sub(ago).unwrap_or(now),
            Err(ahead) => now + ahead.duration(),
        })
    }

    /// True if the runner stopped the run before `due`.
    async fn work_until(
        &mut self,
        role: &mut impl Role,
        schedule: &Schedule,
        due: Instant,
    ) -> io::Result<bool> {
        poll_fn(|cx| {
            let now = Instant::now();
            if now >= due {
                return Poll::Ready(Ok(false));
            }
            if self.orders.poll_recv(cx).is_ready() {
                return Poll::Ready(Ok(true));
            }
            let (is_paused, change) = schedule.pause_at(now);
            self.timer
                .wake_at(cx, Some(change.map_or(due, |change| change.min(due))))?;
            if !is_paused {
                role.turn(cx)?;
                if self.recorder.keeps(Kind::Trace) && now.elapsed() > LONG_TURN {
                    self.trace(What::Busy, now.elapsed());
                }
            } else if let Some(until) =
                change.filter(|until| self.paused_until.replace(*until) != Some(*until))
            {
                self.trace(What::Paused, until - now);
            }
            Poll::Pending
        })
        .await
    }

    fn trace(&self, what: What, time: Duration) {
        if let Some(host) = self.host {
            self.recorder
                .event(Event::of(host, what, time.as_micros() as u64));
        }
    }

    fn report_progress(&mut self, role: &mut impl Role, schedule: &Schedule) -> io::Result<()> {
        let now = Instant::now();
        if let Some(at) = now.checked_duration_since(schedule.measured_from) {
            let (usage, readings) = (Usage::now(), role.read(now)?);
            self.report(&Report::Sample(Box::new(Sample {
                at,
                usage,
                readings,
                stopped: self.recorder.flush(),
            })))?;
        }
        match role.take_commits() {
            commits if commits.is_empty() => Ok(()),
            commits => self.report(&Report::Committed(commits)),
        }
    }
}
