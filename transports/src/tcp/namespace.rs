//! What only a network namespace can set for its TCP: sysctls, and options of a route. The owner of
//! the namespace applies them.

use profiles::{ByteSize, Span, Timers, rto::TcpSection};
use serde::{Deserialize, Serialize};

use super::{options::scratch_socket, sysctl, timers};
use crate::{Effective, Setting};

/// The part of a profile for a namespace. `None` leaves the kernel's value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamespaceSettings {
    /// It wins over the socket's, and is the only way above 200 ms or before Linux 6.15.
    min_rto: Option<Span>,
    initial_window: Option<u16>,
    quickack: bool,
    buffer: Option<ByteSize>,
    idle_restart: Option<bool>,
    frto: Option<bool>,
    autocorking: Option<bool>,
}

impl NamespaceSettings {
    /// For programs that set nothing on their sockets.
    pub fn for_any_socket(asked: &TcpSection) -> Self {
        Self {
            min_rto: asked.timers.min.map(in_whole_ticks),
            initial_window: asked.windows.initial_window,
            quickack: asked.quickack,
            buffer: asked.windows.buffer,
            idle_restart: asked.windows.idle_restart,
            frto: asked.frto,
            autocorking: asked.autocorking,
        }
    }

    /// For this crate's sockets, which set the minimum RTO themselves where they can.
    pub fn for_own_sockets(asked: &TcpSection) -> Self {
        let mut settings = Self::for_any_socket(asked);
        if settings.min_rto == socket_timers(asked).min.or(Some(timers::STOCK_MIN)) {
            settings.min_rto = None;
        }
        settings
    }

    /// The words to append to `ip route add`.
    pub fn route_options(&self) -> String {
        let mut words = Vec::new();
        if let Some(min) = self.min_rto {
            words.push(format!("rto_min {}ms", min.0.as_millis()));
        }
        if let Some(packets) = self.initial_window {
            words.push(format!("initcwnd {packets}"));
        }
        if self.quickack {
            words.push("quickack 1".to_owned());
        }
        words.join(" ")
    }

    /// Each sysctl under `net.ipv4`, with its value.
    pub fn sysctls(&self) -> Vec<(&'static str, String)> {
        let mut sysctls = Vec::new();
        if let Some(ByteSize(buffer)) = self.buffer {
            sysctls.push((sysctl::WMEM, format!("4096 16384 {buffer}")));
            // The receive window is open from the start, as those of SCTP and QUIC are.
            sysctls.push((sysctl::RMEM, format!("4096 {0} {0}", 2 * buffer)));
        }
        for (name, state, on) in [
            (sysctl::IDLE_RESTART, self.idle_restart, "1"),
            (sysctl::FRTO, self.frto, "2"),
            (sysctl::AUTOCORKING, self.autocorking, "1"),
        ] {
            if let Some(is_on) = state {
                sysctls.push((name, if is_on { on } else { "0" }.to_owned()));
            }
        }
        sysctls
    }

    /// Corrects what a socket reports, since it cannot see the options of its route.
    pub fn account_for_route(&self, effective: &mut Effective, asked: &TcpSection) {
        if self.min_rto.is_some() {
            timers::record(effective, &asked.timers, socket_timers(asked), self.min_rto);
        }
        if self.quickack {
            effective.set("quickack", Setting::Switch(true));
            effective.departures.remove("quickack");
        }
    }
}

/// The timers that a socket on this machine takes.
fn socket_timers(asked: &TcpSection) -> Timers {
    let timers = scratch_socket().map(|socket| timers::set(&socket, &asked.timers));
    timers.unwrap_or_default()
}

fn in_whole_ticks(asked: Span) -> Span {
    let tick = timers::kernel_tick();
    let ticks = asked.0.as_nanos().div_ceil(tick.as_nanos());
    Span(tick * ticks.clamp(2, 10_000) as u32)
}
