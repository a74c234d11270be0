//! Virtual time, CPUs and faults, seen by a role that only keeps a timer.

use std::{
    io,
    task::Context,
    time::{Duration, Instant},
};

use profiles::{NetworkProfile, RtoProfile};
use transports::{Clock, PeerId, Protocol, link::Impairment};
use transports_sim::{Cpu, Phases, ProcessFaults, Role, SimError, Simulation};

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Works for `work_us`, sleeps for 10 ms, and so on.
struct Ticker {
    cpu: Cpu,
    work_us: f64,
    is_linked: bool,
    start: Option<Instant>,
    due: Duration,
    ticks_ms: Vec<u128>,
}

impl Role for Ticker {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let Some(start) = self.start else {
            return Ok(());
        };
        if self.cpu.now() >= start + self.due {
            self.ticks_ms.push((self.cpu.now() - start).as_millis());
            self.cpu.charge(self.work_us);
            self.due = self.cpu.now() - start + ms(10);
        }
        self.cpu.wake_at(cx, Some(start + self.due))
    }

    fn is_linked(&self) -> bool {
        self.is_linked
    }

    fn start(&mut self, phases: &Phases) -> io::Result<()> {
        self.start = Some(phases.start);
        Ok(())
    }
}

fn tickers() -> Simulation<Ticker> {
    let network = Impairment::new(NetworkProfile::default(), 3, 1);
    let simulation = Simulation::new(network, |host| {
        io::Result::Ok(Ticker {
            cpu: host.cpu.clone(),
            work_us: 0.0,
            is_linked: true,
            start: None,
            due: Duration::ZERO,
            ticks_ms: Vec::new(),
        })
    });
    simulation.unwrap()
}

#[test]
fn work_a_pause_and_a_crash_each_hold_up_their_own_node() {
    let mut simulation = tickers();
    simulation.role_mut(PeerId(0)).work_us = 15_000.0;
    let faults = ProcessFaults {
        crash: Some(ms(50)),
        pauses: vec![ms(5)..ms(33)],
    };
    simulation.set_faults(PeerId(1), faults);
    simulation.run(ms(60)).unwrap();

    let ticks: Vec<_> = simulation.roles().map(|role| &role.ticks_ms[..]).collect();
    assert_eq!(ticks[0], [0, 25, 50]);
    assert_eq!(ticks[1], [0, 33, 43]);
    assert_eq!(ticks[2], [0, 10, 20, 30, 40, 50]);
}

#[test]
fn a_node_that_never_links_up_is_named() {
    let mut simulation = tickers();
    simulation.role_mut(PeerId(2)).is_linked = false;
    let error = simulation.run(ms(10)).unwrap_err();
    assert!(matches!(error, SimError::NotLinked(..)));
    assert_eq!(error.to_string(), "r2 did not link up in 60s");
}

#[test]
fn a_transport_that_keeps_real_time_is_refused() {
    let mut profile = RtoProfile::default();
    profile.sctp.stack = profiles::rto::SctpStack::Kernel;
    for protocol in [Protocol::Tcp, Protocol::Sctp, Protocol::Dpdk] {
        let network = Impairment::new(NetworkProfile::default(), 2, 1);
        let simulation = Simulation::<Ticker>::new(network, |host| {
            Err(host.join(protocol, &profile).err().unwrap())
        });
        let error = simulation.err().unwrap().to_string();
        assert!(error.contains("cannot be simulated"), "{error}");
    }
}
