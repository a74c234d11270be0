//! Applies a profile to a kernel socket, as far as the kernel allows, and reads back the result.

use std::{os::fd::AsFd, time::Duration};

use libc::{IPPROTO_TCP, c_int};
use profiles::{Protocol, Span, Timers, names::UnknownName, rto::TcpSection};
use rustix::time::{ClockId, clock_getres};
use socket2::{SockRef, TcpKeepalive};

use crate::{Effective, SetupError, sockopt};

/// Linux has these three since 6.15.
const TCP_RTO_MAX_MS: c_int = 44;
const TCP_RTO_MIN_US: c_int = 45;
const TCP_DELACK_MAX_US: c_int = 46;

/// The kernel's constants. Those for `min`, `max` and `ack_delay` are also the most it takes.
const STOCK_INITIAL: Span = Span::from_millis(1_000);
const STOCK_MIN: Span = Span::from_millis(200);
const STOCK_MAX: Span = Span::from_millis(120_000);
const STOCK_ACK_DELAY: Span = Span::from_millis(200);

/// An idle link is probed after this long, or its caller would never learn that the peer's machine
/// has restarted, and never call again.
const PROBE_AFTER: Duration = Duration::from_secs(10);

/// How long stock TCP retransmits. Left alone, that time shrinks with the timers.
const GIVE_UP_AFTER: Duration = Duration::from_secs(15 * 60);

/// What Linux ships, so that a slip of the pen can be told from a missing module.
const CONGESTION_CONTROLS: &[&str] = &[
    "bbr",
    "bic",
    "cdg",
    "cubic",
    "dctcp",
    "highspeed",
    "htcp",
    "hybla",
    "illinois",
    "lp",
    "nv",
    "reno",
    "scalable",
    "vegas",
    "veno",
    "westwood",
    "yeah",
];

/// The kernel's tick. TCP's timers are whole ticks.
pub(super) fn kernel_tick() -> Duration {
    Duration::try_from(clock_getres(ClockId::MonotonicCoarse)).unwrap_or(Duration::from_millis(4))
}

pub(super) fn apply(socket: &impl AsFd, asked: &TcpSection) -> Result<Effective, SetupError> {
    let socket = SockRef::from(socket);
    socket.set_tcp_nodelay(asked.nodelay)?;
    socket.set_tcp_user_timeout(Some(GIVE_UP_AFTER))?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new()
            .with_time(PROBE_AFTER)
            .with_interval(PROBE_AFTER),
    )?;

    let (timers, two_ticks) = (asked.timers, 2 * kernel_tick());
    let (micro, milli) = (Duration::from_micros(1), Duration::from_millis(1));
    let set = |option, unit: Duration, asked: Option<Span>, least: Duration, most: Span| {
        if let Some(Span(asked)) = asked {
            let units = asked.clamp(least, most.0).as_nanos() / unit.as_nanos();
            sockopt::set(&*socket, IPPROTO_TCP, option, units as u32).ok()?;
        }
        let units = sockopt::get(&*socket, IPPROTO_TCP, option).ok()?;
        Some(Span(unit * u32::from_ne_bytes(units)))
    };
    let min = set(TCP_RTO_MIN_US, micro, timers.min, two_ticks, STOCK_MIN);
    let max = set(TCP_RTO_MAX_MS, milli, timers.max, 1000 * milli, STOCK_MAX);
    let ack_delay = set(
        TCP_DELACK_MAX_US,
        micro,
        timers.ack_delay,
        two_ticks,
        STOCK_ACK_DELAY,
    );

    let mut effective = Effective {
        timers: Timers {
            initial: Some(STOCK_INITIAL),
            min: min.or(Some(STOCK_MIN)),
            max: max.or(Some(STOCK_MAX)),
            ack_delay: ack_delay.or(Some(STOCK_ACK_DELAY)),
        },
        ordered: true,
        ..Effective::default()
    };
    effective.note_departures(Protocol::Tcp, &timers, |key| match key {
        "initial" => "the kernel fixes it",
        "max" if max.is_some() => "the kernel takes 1s to 120s",
        "min" | "ack_delay" if min.is_some() => {
            "the kernel takes whole ticks, from two up to 200ms"
        }
        _ => "a socket can set it only from Linux 6.15 on",
    });
    let congestion = match &asked.congestion {
        Some(name) => set_congestion_control(&socket, name)?,
        None => set_congestion_control(&socket, "cubic").or_else(|cause| {
            let note = format!("tcp: congestion is reno, not cubic: {cause}");
            effective.departures.push(note);
            set_congestion_control(&socket, "reno")
        })?,
    };
    effective.congestion_control = Some(congestion);
    Ok(effective)
}

fn set_congestion_control(socket: &SockRef<'_>, name: &str) -> Result<String, SetupError> {
    let Err(error) = socket.set_tcp_congestion(name.as_bytes()) else {
        return Ok(name.to_owned());
    };
    Err(match error.raw_os_error() {
        Some(libc::EPERM) => SetupError::Unavailable(format!(
            "{name} is for privileged users here; add it to the sysctl \
             net.ipv4.tcp_allowed_congestion_control"
        )),
        Some(libc::ENOENT) if CONGESTION_CONTROLS.contains(&name) => SetupError::Unavailable(
            format!("this kernel has no {name} loaded; as root, run: modprobe tcp_{name}"),
        ),
        Some(libc::ENOENT) => {
            UnknownName::new("congestion control", name, CONGESTION_CONTROLS).into()
        }
        _ => error.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_link_is_probed() {
        let socket =
            socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        apply(&socket, &TcpSection::default()).unwrap();
        assert!(socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap().as_secs(), 10);
    }
}
