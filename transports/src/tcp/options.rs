//! Applies a profile to a kernel socket, as far as the kernel allows, and reads back the result.

use std::{fs, os::fd::AsFd, time::Duration};

use libc::{IPPROTO_TCP, c_int};
use profiles::{Protocol, Span, Timers, names::UnknownName, rto::TcpSection};
use rustix::time::{ClockId, clock_getres};
use socket2::{SockRef, TcpKeepalive};

use super::buffers;
use crate::{Effective, SetupError, sockopt};

/// Linux has these three since 6.15.
const TCP_RTO_MAX_MS: c_int = 44;
const TCP_RTO_MIN_US: c_int = 45;
const TCP_DELACK_MAX_US: c_int = 46;

pub(super) const IDLE_RESTART: &str = "tcp_slow_start_after_idle";
pub(super) const FRTO: &str = "tcp_frto";
pub(super) const AUTOCORKING: &str = "tcp_autocorking";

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

/// The kernel counts tries, not time. With a short `max`, its usual number is over before a long
/// path has answered. The handshake's own timeout ends the wait.
const MOST_SYN_RETRIES: u32 = 127;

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
    sockopt::set(&*socket, IPPROTO_TCP, libc::TCP_SYNCNT, MOST_SYN_RETRIES)?;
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
    effective.note_timers(Protocol::Tcp, &timers, |key| match key {
        "initial" => "the kernel fixes it",
        "max" if max.is_some() => "the kernel takes 1s to 120s",
        "min" | "ack_delay" if min.is_some() => {
            "the kernel takes whole ticks, from two up to 200ms"
        }
        _ => "a socket can set it only from Linux 6.15 on",
    });
    account_for_min(&mut effective, asked);

    let buffer = buffers::apply(&socket, asked.windows.buffer)?;
    effective.windows.buffer = buffer;
    effective.note(
        Protocol::Tcp,
        "buffer",
        asked.windows.buffer,
        buffer,
        buffers::WHY_NOT,
    );
    read_back_switches(&mut effective, asked);
    effective.set_switch("nodelay", socket.tcp_nodelay()?);

    let congestion = match &asked.congestion {
        Some(name) => set_congestion_control(&socket, name)?,
        None => set_congestion_control(&socket, "cubic").or_else(|cause| {
            let why = cause.to_string();
            effective.note(
                Protocol::Tcp,
                "congestion",
                Some("cubic"),
                Some("reno"),
                &why,
            );
            set_congestion_control(&socket, "reno")
        })?,
    };
    effective.congestion_control = Some(congestion);
    Ok(effective)
}

/// From Linux 6.7 on, an acknowledgement is held a tick less than the minimum RTO at most.
pub(super) fn account_for_min(effective: &mut Effective, asked: &TcpSection) {
    let Timers { min, ack_delay, .. } = effective.timers;
    let cap = min.map(|min| Span(min.0.saturating_sub(kernel_tick())));
    if kernel_version() >= [6, 7] && cap < ack_delay {
        effective.timers.ack_delay = cap;
        let why = "the kernel keeps it a tick below min";
        effective.note(Protocol::Tcp, "ack_delay", asked.timers.ack_delay, cap, why);
    }
}

fn kernel_version() -> [u32; 2] {
    let kernel = rustix::system::uname();
    let release = kernel.release().to_string_lossy();
    let mut numbers = release
        .split(['.', '-'])
        .map(|part| part.parse().unwrap_or(0));
    [numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)]
}

/// The last number of a sysctl under `net.ipv4`, in this thread's network namespace.
pub(super) fn sysctl(name: &str) -> Option<usize> {
    let text = fs::read_to_string(format!("/proc/sys/net/ipv4/{name}")).ok()?;
    text.split_whitespace().last()?.parse().ok()
}

/// No socket can set these: see [`NamespaceSettings`](super::NamespaceSettings).
fn read_back_switches(effective: &mut Effective, asked: &TcpSection) {
    let mut read = |key, name, asked| {
        let actual = sysctl(name).map(|value| value != 0);
        let why = format!("only the sysctl net.ipv4.{name} sets it");
        effective.note(Protocol::Tcp, key, asked, actual, &why);
        actual
    };
    let idle_restart = read("idle_restart", IDLE_RESTART, asked.windows.idle_restart);
    let frto = read("frto", FRTO, asked.frto);
    let autocorking = read("autocorking", AUTOCORKING, asked.autocorking);
    effective.windows.idle_restart = idle_restart;
    for (key, state) in [("frto", frto), ("autocorking", autocorking)] {
        if let Some(is_on) = state {
            effective.set_switch(key, is_on);
        }
    }

    effective.set_switch("quickack", false);
    let why = "only the option quickack of a route sets it for good";
    effective.note(
        Protocol::Tcp,
        "quickack",
        Some(asked.quickack),
        Some(false),
        why,
    );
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
