//! The retransmission timers of a kernel socket, which are whole ticks.

use std::{os::fd::AsFd, time::Duration};

use libc::{IPPROTO_TCP, c_int};
use profiles::{Protocol, Span, Timers};
use rustix::time::{ClockId, clock_getres};

use crate::{Effective, sockopt};

/// Linux has these three since 6.15.
const TCP_RTO_MAX_MS: c_int = 44;
const TCP_RTO_MIN_US: c_int = 45;
const TCP_DELACK_MAX_US: c_int = 46;

/// The kernel's constants. Those for `min`, `max` and `ack_delay` are also its upper bounds.
const STOCK_INITIAL: Span = Span::from_millis(1_000);
pub const STOCK_MIN: Span = Span::from_millis(200);
const STOCK_MAX: Span = Span::from_millis(120_000);
const STOCK_ACK_DELAY: Span = Span::from_millis(200);

pub fn kernel_tick() -> Duration {
    Duration::try_from(clock_getres(ClockId::MonotonicCoarse)).unwrap_or(Duration::from_millis(4))
}

fn kernel_version() -> [u32; 2] {
    let kernel = rustix::system::uname();
    let release = kernel.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|part| part.parse());
    std::array::from_fn(|_| numbers.next().and_then(Result::ok).unwrap_or(0))
}

/// Sets the timers as far as the kernel allows, and returns the socket's values: `None` for a timer
/// that this kernel has no option for.
pub fn set(socket: &impl AsFd, asked: &Timers) -> Timers {
    let set = |option, unit: Duration, asked: Option<Span>, min: Duration, max: Span| {
        if let Some(Span(asked)) = asked {
            let units = asked.clamp(min, max.0).as_nanos() / unit.as_nanos();
            sockopt::set(socket, IPPROTO_TCP, option, units as u32).ok()?;
        }
        let units: u32 = sockopt::get(socket, IPPROTO_TCP, option).ok()?;
        Some(Span(unit * units))
    };
    let us = Duration::from_micros(1);
    let ms = Duration::from_millis(1);
    let floor = 2 * kernel_tick();
    let delay = asked.ack_delay;
    Timers {
        initial: None,
        min: set(TCP_RTO_MIN_US, us, asked.min, floor, STOCK_MIN),
        max: set(TCP_RTO_MAX_MS, ms, asked.max, 1000 * ms, STOCK_MAX),
        ack_delay: set(TCP_DELACK_MAX_US, us, delay, floor, STOCK_ACK_DELAY),
    }
}

/// Records the timers in force, given those that [`set`] returned and the route's minimum RTO.
pub fn record(effective: &mut Effective, asked: &Timers, socket: Timers, route_min: Option<Span>) {
    let min = route_min.or(socket.min).unwrap_or(STOCK_MIN);
    effective.timers = Timers {
        initial: Some(STOCK_INITIAL),
        min: Some(min),
        max: socket.max.or(Some(STOCK_MAX)),
        ack_delay: socket.ack_delay.or(Some(STOCK_ACK_DELAY)),
    };
    effective.note_timers(Protocol::Tcp, asked, |key| match key {
        "initial" => "the kernel fixes it",
        "min" if route_min.is_some() => "a route takes 2 to 10,000 whole ticks",
        _ if socket.min.is_none() => "a socket can set it only from Linux 6.15 on",
        "max" => "the kernel takes 1s to 120s",
        _ => "the kernel takes whole ticks, from two up to 200ms",
    });
    // From Linux 6.7 on, an ACK is delayed by at most the minimum RTO less one tick.
    let cap = Some(Span(min.0.saturating_sub(kernel_tick())));
    if kernel_version() >= [6, 7] && cap < effective.timers.ack_delay {
        effective.timers.ack_delay = cap;
        let why = "the kernel keeps it a tick below min";
        effective.note(Protocol::Tcp, "ack_delay", asked.ack_delay, cap, why);
    }
}
