//! A route's `rto_min`: the older way to set the minimum RTO, and the only one above 200 ms.
//! It wins over the socket's. Setting it is up to whoever owns the network.

use profiles::{Protocol, RtoProfile, Span};

use super::options::kernel_tick;
use crate::Effective;

/// `asked` in the kernel's whole ticks, if a socket here cannot be given that.
pub fn min_rto_for_route(asked: Span) -> Option<Span> {
    let tick = kernel_tick();
    let ticks = asked
        .0
        .as_nanos()
        .div_ceil(tick.as_nanos())
        .clamp(2, 10_000);
    let wanted = Span(tick * ticks as u32);
    let mut profile = RtoProfile::default();
    profile.tcp.timers.min = Some(asked);
    let by_socket = super::preview(&profile).ok()?.timers.min;
    Some(wanted).filter(|wanted| by_socket != Some(*wanted))
}

/// Corrects what a socket reports, given that its route has the minimum RTO `by_route`.
pub fn account_for_route(effective: &mut Effective, asked: Span, by_route: Span) {
    effective.timers.min = Some(by_route);
    let why = "a route takes 2 to 10,000 whole ticks";
    effective.correct(Protocol::Tcp, "min", [asked, by_route], why);
}
